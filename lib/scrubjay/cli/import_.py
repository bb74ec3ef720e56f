"""`scrubjay import`"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import click

from scrubjay.cli.display import one_line
from scrubjay.cli.environment import open_runtime
from scrubjay.erasure.subject import person_named
from scrubjay.errors import ScrubjayError
from scrubjay.importing.export import Export
from scrubjay.importing.files import BadExport, open_export
from scrubjay.importing.importer import Importer
from scrubjay.importing.recognise import read_export
from scrubjay.importing.spool import open_spool
from scrubjay.importing.summary import Fate, Summary
from scrubjay.storage.format import require_known_format

Item = TypeVar("Item")


@click.command("import")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--bot", metavar="ID", help="This bot's own user id, if its answers are taken for another's.")
@click.option("--dms", is_flag=True, help="Also store DMs between people. The bot cannot search them.")
def command(file: Path, bot: str | None, dms: bool) -> None:
    """Log the messages of a Slack export or of DiscordChatExporter's JSON.

    FILE is a zip, a folder, or one of DiscordChatExporter's files. Running it again adds only what is new.
    """
    bot_id = person_named(bot).id if bot else None
    with open_runtime(needs_workspace=False) as runtime, open_spool() as spool:
        store, config = runtime.store, runtime.config
        require_known_format(store)
        importer = Importer(store, spool, config.lease_seconds, with_dms=dms)
        try:
            with open_export(file) as files:
                export = read_export(str(file), files, store, bot_id, config.discord_app_id)
                for part in _with_progress(export.parts, "Reading"):
                    importer.read(part)
        except BadExport as error:
            # It may quote a name from the archive.
            raise ScrubjayError(f"{one_line(error)} Nothing was imported.") from None
        for channel in _with_progress(list(importer.channels.values()), "Logging"):
            importer.write(channel)
    _report(importer.summary, export)


def _with_progress(items: Sequence[Item], label: str) -> Iterator[Item]:
    hidden = not sys.stderr.isatty()
    with click.progressbar(items, label=label, show_pos=True, file=sys.stderr, hidden=hidden) as bar:
        yield from bar


def _report(summary: Summary, export: Export) -> None:
    counts, channels = summary.counts, len({part.place.channel.folder for part in export.parts})
    click.echo(
        f"{_count(channels, 'channel')}: {_count(counts[Fate.NEW], 'new line')}, "
        f"{counts[Fate.PRESENT]:,} already there."
    )
    if left_out := [fate for fate in Fate if counts[fate] and fate not in (Fate.NEW, Fate.PRESENT)]:
        click.echo("\n".join(["Left out:", *(f"{counts[fate]:>9,}  {fate}" for fate in left_out)]))
    if counts[Fate.OTHER_BOT] and not summary.knows_own:
        click.echo("If this bot is one of those bots, run this again with --bot and its user id.")
    if summary.first_malformed:
        where = one_line(summary.first_malformed)
        click.echo(f"Warning: the first that could not be read is {where}.", err=True)
    if export.unread:
        click.echo(
            f"Warning: {_count(len(export.unread), 'file')} of another format or of no listed channel "
            f"went unread, such as {one_line(export.unread[0].path)}.",
            err=True,
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
