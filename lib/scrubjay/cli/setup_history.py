"""The step of `scrubjay setup` that offers to take in a server's history."""

import click

from scrubjay.cli.answers import Answers
from scrubjay.cli.display import one_line
from scrubjay.cli.intake import checked_settings, take_in
from scrubjay.layout import folders_with_log
from scrubjay.platforms.platform import PlatformError
from scrubjay.runtime import Runtime
from scrubjay.turn.services import Services


def offer_history(answers: Answers) -> None:
    """Asks only while the workspace has no log of that platform, and the bot has something to read."""
    config = answers.config
    if not (config.discord_token or config.slack_bot_token):
        return
    click.echo(
        "\nThe bot can search only what it has logged. Once it is invited, this stores the history of "
        "every public channel:\n  scrubjay backfill --server ID"
    )
    if not answers.may_ask:
        return
    services = Runtime(config).services
    folders = folders_with_log(services.store.list(""))
    for platform, backlog in services.backlogs.items():
        if not any(map(backlog.channel_id, folders)):
            try:
                _offer(services, platform)
            except PlatformError as fault:
                click.echo(f"The history was not fetched. {one_line(fault)}", err=True)


def _offer(services: Services, platform: str) -> None:
    backlog, settings = services.backlogs[platform], checked_settings(services)
    for server, name in backlog.servers().items():
        question = f"Store that of {one_line(name)} ({server}) in {services.config.workspace} now?"
        if any(not each.fault for each in backlog.public_places(server, settings)) and click.confirm(
            question
        ):
            take_in(services, platform, server)
