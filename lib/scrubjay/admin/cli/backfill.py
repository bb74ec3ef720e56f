"""`scrubjay backfill`: of the channels that have a log, or of all that is public in a server."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import compress

import click

from scrubjay.admin.cli.display import counted, one_line, where_joined
from scrubjay.admin.cli.environment import open_runtime
from scrubjay.app.jobs.backfill import (
    Outcome,
    Target,
    awaits_invitation,
    backfill,
    channels_within,
    find_targets,
    is_up_to_date,
)
from scrubjay.core.errors import ConfigError
from scrubjay.core.layout import folders_with_log
from scrubjay.core.threads import side_by_side
from scrubjay.memory.history.backfill import MAX_PAGES
from scrubjay.memory.history.cursor import cursor_record
from scrubjay.platforms.backlog import Joinable, Listed
from scrubjay.platforms.platform import Maintenance, PlatformError, RateLimited
from scrubjay.platforms.spec import platform_of
from scrubjay.rules.policy import is_open
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.storage.formats import require_known_format
from scrubjay.storage.lease import Busy, LeaseLost
from scrubjay.storage.listing import Listing
from scrubjay.turn.services import Services

PAGES_A_STEP = 20
"""More pages than a job fetches, since each step also costs a lease, a fresh look and a write."""
NAMES_SHOWN = 10
_STILL_BEHIND = "A worker is reading or answering there. Run this again, or leave it to the scheduled run."


@click.command("backfill")
@click.option("--all", "to_the_end", is_flag=True, help="Repeat until every log is whole.")
@click.option(
    "--server",
    metavar="ID",
    help="Take in all the history of every public channel and thread of a Discord server or Slack workspace.",
)
@click.option(
    "--join",
    "joins",
    is_flag=True,
    help="With --server on Slack, first join the public channels that the bot is not in. Members see that.",
)
def backfill_logs(to_the_end: bool, server: str | None, joins: bool) -> None:
    """Log what the bot has missed, then what came before: up to 3 pages in each channel that has a log."""
    if joins and server is None:
        raise click.UsageError("--join needs --server and the Slack workspace's id.")
    with open_runtime(needs_workspace=server is None) as runtime:
        services = runtime.services
        if server is not None:
            server = server.strip().upper()
            raise SystemExit(0 if take_in(services, _platform_of(services, server), server, joins) else 1)
        settings = checked_settings(services)
        store = services.store
        files = Listing(store)
        logged = folders_with_log(files.list(""))
        unsure = [folder for folder in logged if awaits_invitation(files, settings, folder)]
        left_out = set(
            compress(unsure, side_by_side(lambda f: cursor_record(store, f).read().is_outsider, unsure))
        )
        folders = [folder for folder in logged if folder not in left_out]
        targets = []
        for target in find_targets(services.backlogs, folders, settings):
            posts = channels_within(services, target)
            targets += [target] if posts is None else [Target(target.platform, post) for post in posts]
        # A bucket makes each channel wait for its own files, and a folder does not.
        each_of = side_by_side if store.write_interval else map
        fetched = each_of(lambda target: fetch(services, target, to_the_end), targets)
        with click.progressbar(
            targets, label="Backfill", show_pos=True, item_show_func=lambda target: target and target.name
        ) as bar:
            outcomes = dict(zip(bar, fetched, strict=True))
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
    known = {id: name for each in services.backlogs.values() for id, name in each.servers().items()}
    raise ConfigError(one_line(f"--server takes a server's id, not {server[:60]!r}. {where_joined(known)}"))


def _remark(outcome: Outcome) -> str:
    if outcome.fault:
        return str(outcome.fault)
    if outcome.is_closed:
        return "The settings close this channel."
    return "More is waiting: run this again, or with --all." if outcome.is_behind else ""


def checked_settings(services: Services) -> Settings:
    require_known_format(services.store)
    settings = load_settings(services.store)
    settings.require_valid()
    return settings


def fetch(
    services: Services, target: Target, to_the_end: bool, on_step: Callable[[int], object] = lambda _: None
) -> Outcome:
    """Backfill one channel. `on_step` is told how many messages each step logged."""
    logged = waited = 0
    pages = PAGES_A_STEP if to_the_end else MAX_PAGES
    while True:
        try:
            # A terminal may have no way to reach the queue.
            outcome = backfill(services, target, os.urandom(8).hex(), answers=False, pages=pages)
        except (Busy, LeaseLost):
            # Wait until the lease of a command that was killed has run out.
            if not to_the_end or (waited := waited + 1) > services.config.lease_seconds:
                return Outcome(logged, is_behind=True)
            services.clock.sleep(1)
            continue
        on_step(outcome.logged)
        logged = outcome.logged = logged + outcome.logged
        if to_the_end and isinstance(outcome.fault, RateLimited):
            services.clock.sleep(outcome.fault.retry_after)
        elif not (to_the_end and outcome.is_behind and outcome.has_moved):
            return outcome


def take_in(services: Services, platform: str, server: str, joins: bool = False) -> bool:
    """Backfill every public channel and thread of a server. Returns False if any could not be read."""
    settings = checked_settings(services)
    click.echo("Listing the public channels and threads. Ctrl-C is safe: the same command carries on.")
    # A channel is listed again if its threads cannot be, and is then still read itself.
    listed = list(services.backlogs[platform].public_places(server, settings))
    wanted = [each for each in listed if is_open(settings, each.place)]
    if joins and isinstance(backlog := services.backlogs[platform], Joinable):
        wanted = _join(backlog, wanted)
    readable = list({each.place.channel.id: each for each in wanted if not each.fault}.values())
    unread = {each.place.channel.id: (each, str(each.fault)) for each in wanted if each.fault}
    # Lines keep the names that were known when they were logged.
    if isinstance(maintenance := services.platforms[platform], Maintenance):
        with suppress(PlatformError):
            maintenance.load_directory()

    total = 0
    with click.progressbar(
        readable,
        label="Backfill",
        show_pos=True,
        item_show_func=lambda each: each and f"{counted(total, 'message')}, {_name(each)[:24]}",
    ) as bar:

        def show(logged: int) -> None:
            nonlocal total
            total += logged
            bar.render_progress()

        for each in bar:
            channel = each.place.channel
            if is_up_to_date(services, settings, each):
                continue
            outcome = fetch(services, Target(platform, channel.folder), True, show)
            if outcome.fault or outcome.is_behind:
                unread[channel.id] = each, str(outcome.fault or _STILL_BEHIND)

    read = [each for each in readable if each.place.channel.id not in unread]
    threads = sum(each.place.is_thread for each in read)
    where = counted(len(read) - threads, "channel")
    if threads:
        where += f" and {counted(threads, 'thread')}"
    click.echo(f"{counted(total, 'message')} logged in {where}.")
    if closed := {each.place.channel.id for each in listed} - {each.place.channel.id for each in wanted}:
        click.echo(f"{len(closed):,} left out, because the settings close them.")
    _report(list(unread.values()))
    if platform == "discord":
        click.echo(
            "Discord does not list a channel that the bot cannot view. If one is missing, let it in there."
        )
    return not unread


def _join(backlog: Joinable, listed: list[Listed]) -> list[Listed]:
    """Join the channels that need it. Returns them all, each with the fault that it still has."""
    faults: dict[str, PlatformError | None] = {}
    with click.progressbar([each for each in listed if each.can_join], label="Join", show_pos=True) as bar:
        for each in bar:
            faults[each.place.channel.id] = None
            try:
                backlog.join(each.place.channel)
            except PlatformError as fault:
                if fault.code == "missing_scope":
                    raise
                faults[each.place.channel.id] = fault
    click.echo(f"Joined {counted(sum(fault is None for fault in faults.values()), 'channel')}.")
    return [each._replace(fault=faults.get(each.place.channel.id, each.fault)) for each in listed]


def _report(unread: list[tuple[Listed, str]]) -> None:
    by_reason = defaultdict(list)
    for each, reason in unread:
        by_reason[reason].append(_name(each))
    if unread:
        click.echo(f"{len(unread):,} could not be read:")
    for reason, names in by_reason.items():
        more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
        click.echo(f"  {', '.join(names[:NAMES_SHOWN])}{more}\n    {one_line(reason)}")


def _name(listed: Listed) -> str:
    return one_line(f"#{listed.place.name or listed.place.channel.id}")
