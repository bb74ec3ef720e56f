"""`scrubjay console`"""

import secrets
import signal
import sys
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from scrubjay.admin.cli.environment import open_runtime, operator_queue, read_environment, uses_embedded_letta
from scrubjay.admin.cli.serve import address, listening
from scrubjay.app.health import run_checks
from scrubjay.app.runtime import Runtime
from scrubjay.core.errors import ConfigError
from scrubjay.core.json_text import Json
from scrubjay.storage.formats import FORMAT_VERSION, stored_format
from scrubjay.storage.queues.queue import Queue
from scrubjay.storage.store import Files


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(port: int, no_browser: bool) -> None:
    """Open a page on this machine with the workspace's turns, memories, waiting work, use and health.

    The bot need not be running. The address holds a token, so keep it to yourself.
    """
    from scrubjay.admin.console.routes import Operator, create_app

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), open_runtime() as runtime, listening("127.0.0.1", port) as server:
        # A look at a bucket must not upgrade it under a deployment that still runs the older release.
        if stored_format(runtime.store) not in (None, FORMAT_VERSION):
            raise ConfigError(
                "This workspace is in an older format. Upgrade the bot, or run `scrubjay migrate`."
            )
        token, operator = (
            secrets.token_urlsafe(24),
            Operator(partial(_queue, runtime), partial(_health, runtime)),
        )
        server.wsgi_app = create_app(runtime.services, operator, token)
        threading.Thread(target=server.serve, name="http", daemon=True).start()
        url = f"{address(*server.bind_addr[:2])}{token}/"
        click.echo(f"The console is at {url}\nCtrl-C stops it.")
        if sys.stdout.isatty() and not no_browser:
            webbrowser.open(url)
        threading.Event().wait()


def _queue(runtime: Runtime) -> Queue:
    if runtime.config.workspace.startswith("gs://") and not runtime.config.queue:
        raise ConfigError(
            "SCRUBJAY_QUEUE is not set, so no cloud worker would see the job. "
            "Start the console with the variables that the deploy printed."
        )
    return operator_queue(runtime)


def _health(runtime: Runtime, files: Files) -> Json:
    from scrubjay.admin.local.embedded import check_running
    from scrubjay.app.health import scheduled_checks

    checks = scheduled_checks(runtime.services, files)
    if uses_embedded_letta(read_environment()):
        checks["letta"] = partial(check_running, Path(runtime.config.workspace))
    return run_checks(checks, runtime.config.secrets)
