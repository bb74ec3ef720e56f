"""Finds the subcommand, and turns expected failures into one line."""

import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from scrubjay.core.errors import ScrubjayError
from scrubjay.core.installation import build_id, manual_folder

COMMANDS = {
    "serve": "serve:serve",
    "chat": "chat:chat",
    "setup": "setup:setup",
    "doctor": "doctor:doctor",
    "register": "setup:register",
    "settings": "settings:settings_group",
    "backfill": "backfill:backfill_logs",
    "import": "archives:import_messages",
    "relay": "connections:relay",
    "why": "why:command",
    "gaps": "gaps:command",
    "eval": "evaluate:command",
    "console": "console:command",
    "search": "search:command",
    "mcp": "mcp:command",
    "knowledge": "knowledge:knowledge",
    "memory": "memory:memory_group",
    "learn": "learn:learn",
    "usage": "review:usage",
    "jobs": "review:jobs_group",
    "export": "archives:export_user",
    "purge": "purge:command",
    "migrate": "migrate:command",
}
"""Where each command is in this package. Only the one that is run is imported."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(f"{__package__}.{COMMANDS[cmd_name]}") if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands from their source, since importing them all takes a second."""
        room = formatter.width - 6 - max(map(len, COMMANDS))
        commands = {name: click.Command(name, help=_docstring(place)) for name, place in COMMANDS.items()}
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(room)) for name, each in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ScrubjayError as error:
            raise click.ClickException(str(error)) from None


def _docstring(place: str) -> str | None:
    module, _, function = place.partition(":")
    source = Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    found = re.search(rf'(?ms)^def {function}\(.*?"""(.*?)"""', source)
    return found and found[1]


def _print_version(context: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        click.echo(f"scrubjay, version {version('scrubjay')}+{build_id()}")
        context.exit()


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=f"\b\nThe manual is in {manual_folder()}.",
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version.",
)
def main() -> None:
    """A Discord and Slack bot with a long memory. Every command reads .env in the current folder."""
