"""`scrubjay migrate`"""

import click

from scrubjay.admin.cli.environment import open_runtime
from scrubjay.app.migration import finish_in_letta, old_blocks, old_conversations, upgrade
from scrubjay.core.chat import now
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.models.agent import AgentError
from scrubjay.storage.formats import FORMAT_VERSION, UPGRADED, stored_format
from scrubjay.turn.services import Services


@click.command()
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
def command(dry_run: bool) -> None:
    """Bring the workspace to this release's format. The first process to meet an older one does so too."""
    with open_runtime() as runtime:
        services, store = runtime.services, runtime.store
        version = stored_format(store) or FORMAT_VERSION
        if version == FORMAT_VERSION and not UPGRADED.at(store).read().has_work_in_letta:
            return click.echo(f"The workspace has format {FORMAT_VERSION}. There is nothing to do.")
        if version == 1 or UPGRADED.at(store).read().awaits_letta:
            click.echo("Moving from format 1 makes a record of each person's facts:")
            click.echo(f"{sum(len(block.facts) for block in old_blocks(services)):>9,}  in .state/blocks")
            click.echo(_in_letta(services))
        count = len(
            old_conversations(store) if version < FORMAT_VERSION else UPGRADED.at(store).read().conversations
        )
        click.echo(f"Format {FORMAT_VERSION} keeps all history in the workspace, and deletes Letta's copies:")
        click.echo(f"{count:>9,}  conversations")
        if dry_run:
            return click.echo("Nothing was changed.")
        upgrade(services)
        try:
            finish_in_letta(services, must=True)
        except (AgentError, ConfigError) as error:
            raise ScrubjayError(
                f"The workspace is moved, but Letta could not be read. {error} Run this again."
            ) from None
        if UPGRADED.at(store).read().conversations:
            click.echo("The embedded server's copies go once `scrubjay serve` runs.")
    click.echo("Done.")


def _in_letta(services: Services) -> str:
    if not services.config.letta_agent_id:
        return "        0  in Letta's blocks, which the embedded server does not have"
    try:
        blocks = services.mirror.all_blocks()
    except (AgentError, ConfigError) as error:
        return f"        ?  in Letta's blocks. {error}"
    count = sum(len(ref.facts_in(block.value, "migrated", now())) for block, ref in blocks.items())
    return f"{count:>9,}  in Letta's blocks, which stay as a mirror"
