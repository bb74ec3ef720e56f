"""`scrubjay migrate`"""

import click

from scrubjay.agents.agent import AgentError
from scrubjay.chat import now
from scrubjay.cli.environment import open_runtime
from scrubjay.errors import ConfigError, ScrubjayError
from scrubjay.migration import import_from_letta, old_blocks, upgrade
from scrubjay.storage.format import FORMAT_VERSION, UPGRADED, stored_format
from scrubjay.turn.services import Services


@click.command()
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
def command(dry_run: bool) -> None:
    """Bring the workspace to this release's format. The first process to meet an older one does so too."""
    with open_runtime() as runtime:
        services, store = runtime.services, runtime.store
        version = stored_format(store) or FORMAT_VERSION
        if version == FORMAT_VERSION and not UPGRADED.at(store).read().awaits_letta:
            return click.echo(f"The workspace has format {FORMAT_VERSION}. There is nothing to do.")
        click.echo(f"Moving from format 1 to format {FORMAT_VERSION} makes a record of each person's facts:")
        click.echo(f"{sum(len(block.facts) for block in old_blocks(services)):>9,}  in .state/blocks")
        click.echo(_in_letta(services))
        if dry_run:
            return click.echo("Nothing was changed.")
        if not upgrade(services):
            import_from_letta(services)
        if UPGRADED.at(store).read().awaits_letta:
            raise ScrubjayError("The workspace is moved, but Letta could not be read. Run this again.")
    click.echo("Done.")


def _in_letta(services: Services) -> str:
    if not services.config.letta_agent_id:
        return "        0  in Letta's blocks, which the embedded server does not have"
    try:
        blocks = services.mirror.everyones()
    except (AgentError, ConfigError) as error:
        return f"        ?  in Letta's blocks. {error}"
    count = sum(len(ref.facts_in(block.value, "migrated", now())) for block, ref in blocks.items())
    return f"{count:>9,}  in Letta's blocks, which stay as a mirror"
