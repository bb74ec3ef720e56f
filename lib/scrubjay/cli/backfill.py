"""`scrubjay backfill`: the scheduled run's backfill, from a terminal."""

import click

from scrubjay.cli.display import one_line
from scrubjay.cli.environment import open_runtime
from scrubjay.cli.intake import checked_settings, counted, fetch, take_in
from scrubjay.errors import ConfigError
from scrubjay.history.cursor import cursor_record
from scrubjay.jobs.backfill import Outcome, Target, awaits_invitation, channels_within, find_targets
from scrubjay.layout import folders_with_log
from scrubjay.platforms.spec import platform_of
from scrubjay.turn.services import Services


@click.command()
@click.option("--all", "to_the_end", is_flag=True, help="Repeat until every log is whole.")
@click.option(
    "--server",
    metavar="ID",
    help="Take in all the history of every public channel and thread of a Discord server or Slack workspace.",
)
def command(to_the_end: bool, server: str | None) -> None:
    """Log what the bot has missed, then what came before: up to 3 pages in each channel that has a log."""
    with open_runtime(needs_workspace=server is None) as runtime:
        services = runtime.services
        if server is not None:
            server = server.strip().upper()
            raise SystemExit(0 if take_in(services, _platform_of(services, server), server) else 1)
        settings = checked_settings(services)
        store = services.store
        folders = [
            folder
            for folder in folders_with_log(store.list(""))
            if not (
                cursor_record(store, folder).read().is_outsider and awaits_invitation(store, settings, folder)
            )
        ]
        targets = []
        for target in find_targets(services.backlogs, folders, settings):
            posts = channels_within(services, target)
            targets += [target] if posts is None else [Target(target.platform, post) for post in posts]
        with click.progressbar(
            targets, label="Backfill", show_pos=True, item_show_func=lambda target: target and target.name
        ) as bar:
            outcomes = {target: fetch(services, target, to_the_end) for target in bar}
    for target, outcome in outcomes.items():
        click.echo(f"{target.name}: {counted(outcome.logged, 'message')} logged. {_remark(outcome)}".strip())
    total = sum(outcome.logged for outcome in outcomes.values())
    click.echo(f"{counted(total, 'message')} logged in {counted(len(targets), 'channel')}.")
    if not targets:
        click.echo(
            "No channel of a platform that is set up has a log. "
            "Talk to the bot, set watchChannels, or use --server."
        )
    if any(outcome.fault for outcome in outcomes.values()):
        raise SystemExit(1)


def _platform_of(services: Services, server: str) -> str:
    if (platform := platform_of(server)) in services.backlogs:
        return str(platform)
    if platform:
        raise ConfigError(
            f"{server} is an id on {platform.title()}, which is not set up. Run `scrubjay setup`."
        )
    known = [f"{id} ({name})" for each in services.backlogs.values() for id, name in each.servers().items()]
    advice = f"The bot is in: {', '.join(known)}." if known else "The bot is in none yet."
    raise ConfigError(one_line(f"--server takes a server's id, not {server[:60]!r}. {advice}"))


def _remark(outcome: Outcome) -> str:
    if outcome.fault:
        return str(outcome.fault)
    if outcome.is_closed:
        return "The settings close this channel."
    return "More is waiting: run this again, or with --all." if outcome.is_behind else ""
