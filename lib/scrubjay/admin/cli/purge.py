"""`scrubjay purge`: erase one person or one channel everywhere."""

import click

from scrubjay.admin.cli.environment import open_runtime
from scrubjay.admin.playground.world import as_id
from scrubjay.app.jobs.catalog import COLLECTIONS
from scrubjay.app.migration import finish_in_letta, upgrade
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.installation import manual_page
from scrubjay.models.agent import UnfitAgent
from scrubjay.privacy.plan import Subject, channel_named, either_named, person_named
from scrubjay.privacy.purge import Findings, Purge
from scrubjay.storage.formats import FORMAT_VERSION, stored_format
from scrubjay.storage.lease import LeaseLost
from scrubjay.storage.store import Conflict, Store

_OUT_OF_REACH = {
    "user": "what other people wrote about them or quoted, and memory.md",
    "channel": "facts from format 1, which record only their server, and memory.md",
}


@click.command()
@click.argument("name", required=False)
@click.option("--user", metavar="ID", help="The person's id on their platform.")
@click.option("--channel", metavar="PATH", help="The channel's folder in the workspace, or its id.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Only show what would be erased.")
def command(name: str | None, user: str | None, channel: str | None, yes: bool, dry_run: bool) -> None:
    """Erase one person or one channel from the workspace and from Letta. Run it again to resume."""
    if sum(given is not None for given in (name, user, channel)) != 1:
        raise click.UsageError("Name one person with --user ID, or one channel with --channel PATH.")
    with open_runtime(with_agent=True) as runtime:
        services = runtime.services
        if not dry_run:
            upgrade(services)
        elif (stored_format(services.store) or FORMAT_VERSION) < FORMAT_VERSION:
            raise ScrubjayError("A dry run cannot count in an older format. Run `scrubjay migrate` first.")
        purge = Purge(services, _subject(services.store, name, user, channel), COLLECTIONS)
        try:
            services.models.agent.check()
        except UnfitAgent as error:
            click.echo(f"Warning: {error}", err=True)
        _show(purge, purge.scan())
        if dry_run:
            return click.echo("Nothing was erased.")
        if not yes:
            click.confirm("This cannot be undone. Go ahead?", abort=True)
        try:
            finish_in_letta(services, must=True)
            purge.run(click.echo)
        except ScrubjayError as error:
            raise ScrubjayError(f"{error} The purge is unfinished: run this command again.") from None
        except (Conflict, LeaseLost):
            raise ScrubjayError("The workspace stayed busy. Run this command again.") from None
    click.echo("Done.")


def _subject(store: Store, name: str | None, user: str | None, channel: str | None) -> Subject:
    if user is not None:
        return person_named(as_id(user))
    return channel_named(store, channel) if channel is not None else either_named(store, as_id(name or ""))


def _show(purge: Purge, findings: Findings) -> None:
    subject = purge.plan.subject
    verb = "Resuming the purge of" if purge.is_resumed else "Purging"
    click.echo(f"{verb} the {subject.kind} {subject.name} erases:")
    for kind, count in (+findings.counts).items():
        click.echo(f"{count:>9,}  {kind}")
    if not findings.counts.total():
        click.echo(
            "  No line or memory was found. If you expected some, check that this is the id, not a name."
        )
    click.echo("With them go edits, the search index, and their entries in usage, limits and the directory.")
    click.echo(f"It cannot tell apart, and leaves: {_OUT_OF_REACH[subject.kind]}.")
    for path, count in findings.unreadable.items():
        click.echo(f"Unreadable lines stay in {path}: {count:,}. Look at them yourself.")
    click.echo(f"The messages on the platform stay, and so do backups. See {manual_page('privacy')}.")
