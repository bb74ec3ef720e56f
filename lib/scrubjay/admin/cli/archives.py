"""`scrubjay import` and `scrubjay export`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import click

from scrubjay.admin.cli.display import counted, one_line, warn, with_progress
from scrubjay.admin.cli.environment import open_runtime, open_services
from scrubjay.admin.importing.files import BadExport, Export, open_export
from scrubjay.admin.importing.importer import Importer, read_export
from scrubjay.admin.importing.writer import Fate, Summary, open_spool
from scrubjay.admin.playground.world import as_id
from scrubjay.app.jobs.catalog import COLLECTIONS
from scrubjay.core.errors import ScrubjayError
from scrubjay.privacy.export import export_person
from scrubjay.privacy.plan import person_named
from scrubjay.storage.formats import require_known_format


@click.command("import")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--bot", metavar="ID", help="This bot's own user id, if its answers are taken for another's.")
@click.option("--dms", is_flag=True, help="Also store DMs between people. The bot cannot search them.")
def import_messages(file: Path, bot: str | None, dms: bool) -> None:
    """Log the messages of a Slack export or of DiscordChatExporter's JSON.

    FILE is a zip, a folder, or one of DiscordChatExporter's files. Running it again adds only what is new.
    Messages wait in a temporary file under TMPDIR.
    """
    bot_id = person_named(bot).id if bot else None
    with open_runtime(needs_workspace=False) as runtime, open_spool() as spool:
        store, config = runtime.store, runtime.config
        require_known_format(store)
        importer = Importer(store, spool, config.lease_seconds, with_dms=dms)
        try:
            with open_export(file) as files:
                export = read_export(str(file), files, store, bot_id, config.discord_app_id)
                for part in with_progress(export.parts, "Reading"):
                    importer.read(part)
        except BadExport as error:
            # It may quote a name from the archive.
            raise ScrubjayError(f"{one_line(error)} Nothing was imported.") from None
        for channel in with_progress(list(importer.channels.values()), "Logging"):
            importer.write(channel)
    _report(importer.summary, export)


def _report(summary: Summary, export: Export) -> None:
    counts, channels = summary.counts, len({part.place.channel.folder for part in export.parts})
    click.echo(
        f"{counted(channels, 'channel')}: {counted(counts[Fate.NEW], 'new line')}, "
        f"{counts[Fate.PRESENT]:,} already there."
    )
    if left_out := [fate for fate in Fate if counts[fate] and fate not in (Fate.NEW, Fate.PRESENT)]:
        click.echo("\n".join(["Left out:", *(f"{counts[fate]:>9,}  {fate}" for fate in left_out)]))
    if counts[Fate.OTHER_BOT] and not summary.knows_own:
        click.echo("If this bot is one of those bots, run this again with --bot and its user id.")
    if summary.first_malformed:
        warn(f"the first that could not be read is {summary.first_malformed}.")
    if export.unread:
        warn(
            f"{counted(len(export.unread), 'file')} of another format or of no listed channel "
            f"went unread, such as {export.unread[0].path}."
        )


@click.command("export")
@click.option("--user", metavar="ID", required=True, help="The person's id on their platform.")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def export_user(user: str, file: Path) -> None:
    """Write all that is kept about one person to a zip FILE, with nothing private of anyone else's."""
    subject = person_named(as_id(user))
    with open_services() as services:
        try:
            # The draft is written beside the file, so that the file appears whole or not at all.
            with TemporaryDirectory(dir=file.parent) as folder:
                with ZipFile(draft := Path(folder, "export.zip"), "w", ZIP_DEFLATED) as archive:
                    counts = export_person(services, subject, COLLECTIONS, archive)
                draft.chmod(0o600)
                draft.replace(file)
        except OSError as error:
            raise ScrubjayError(
                f"{file} cannot be written ({error.strerror}). Choose another place."
            ) from None
    for name, count in counts.items():
        click.echo(f"{count:>9,}  {name}")
    advice = "" if any(counts.values()) else " Nothing was found: check that this is their id, not a name."
    click.echo(f"Wrote {file}.{advice}")
