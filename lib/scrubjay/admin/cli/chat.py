"""`scrubjay chat`"""

import logging
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import suppress

import click

from scrubjay.admin.cli.display import one_line, server_named, warn
from scrubjay.admin.cli.environment import open_runtime
from scrubjay.admin.playground.terminal import Terminal
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.logs import redact
from scrubjay.core.threads import in_thread

STOP_SECONDS = 5


@click.command()
@click.argument("text", nargs=-1)
@click.option(
    "--server", metavar="ID", help="Whose documents and persona to use. Default: dmServer, or sandbox."
)
def chat(text: tuple[str, ...], server: str | None) -> None:
    """Talk to the bot in the terminal.

    With TEXT, print one answer and exit. Without it, answer each line of standard input.
    /new and /memory show, forget, private or pause work as they do in a chat.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = server_named(server) if server else ""
    is_interactive = not text and sys.stdin.isatty()
    with open_runtime(with_agent=True, needs_workspace=False) as runtime:
        terminal = Terminal(runtime, click.open_file("-", "w", errors="replace"), server)
        logging.basicConfig(handlers=[terminal.log_handler], force=True)
        extensions = runtime.services.extensions
        for problem in extensions.load(logs_problems=False).problems:
            warn(problem)
        extensions.warm_up()
        for kept in extensions.load().lists:
            if fault := kept.current.fault:
                warn(f"The MCP server {kept.server.name} failed. {fault}")
        for line in [" ".join(text)] if text else _prompted() if is_interactive else _piped():
            try:
                _say(terminal, line)
            except KeyboardInterrupt:
                if not is_interactive:
                    raise
            except ScrubjayError as error:
                reason = one_line(redact(str(error), runtime.config.secrets))
                if not is_interactive:
                    raise click.ClickException(reason) from None
                click.echo(f"Error: {reason}", err=True)


def _say(terminal: Terminal, line: str) -> None:
    """Run one turn on a thread of its own, so that Ctrl-C stops it as /stop would."""
    outcome = in_thread(lambda: terminal.say(line))
    try:
        outcome.result()
    except KeyboardInterrupt:
        terminal.stop()
        if wait([outcome], STOP_SECONDS).not_done:
            terminal.abandon()
            raise click.Abort from None
        raise


def _piped() -> Iterator[str]:
    return filter(str.strip, click.open_file("-", encoding="utf-8-sig", errors="replace"))


def _prompted() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401 (gives `input` line editing and history)
    click.echo("Type a message. Ctrl-C stops an answer, and Ctrl-D leaves.", err=True)
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if line := input("\n> ").strip():
                yield line
    click.echo()
