"""Backfill in a terminal: of one channel to its end, or of all that is public in a server."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import click

from scrubjay.cli.display import one_line
from scrubjay.history.backfill import MAX_PAGES
from scrubjay.jobs.backfill import Outcome, Target, backfill, is_up_to_date
from scrubjay.platforms.backlog import Listed
from scrubjay.platforms.platform import PlatformError, RateLimited
from scrubjay.platforms.upkeep import Upkeep
from scrubjay.policy import is_open
from scrubjay.settings import Settings, load_settings
from scrubjay.storage.format import require_known_format
from scrubjay.storage.lease import Busy, LeaseLost
from scrubjay.turn.services import Services

PAGES_A_STEP = 20
"""More than a job takes, since each step also costs a lease, a look for new messages and a write."""
NAMES_SHOWN = 10
_STILL_BEHIND = "A worker is reading or answering there. Run this again, or leave it to the scheduled run."


def checked_settings(services: Services) -> Settings:
    require_known_format(services.store)
    settings = load_settings(services.store)
    settings.require_valid()
    return settings


def fetch(
    services: Services, target: Target, to_the_end: bool, on_step: Callable[[int], object] = lambda _: None
) -> Outcome:
    """`on_step` is told how many messages each step logged."""
    logged = waited = 0
    pages = PAGES_A_STEP if to_the_end else MAX_PAGES
    while True:
        try:
            # A terminal may have no way to reach the queue.
            outcome = backfill(services, target, os.urandom(8).hex(), answers=False, pages=pages)
        except (Busy, LeaseLost):
            # Long enough for the lease of a command that was killed to run out.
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


def take_in(services: Services, platform: str, server: str) -> bool:
    """False if anything could not be read."""
    settings = checked_settings(services)
    click.echo("Listing the public channels and threads. Ctrl-C is safe: the same command carries on.")
    # A channel is listed again if its threads cannot be, and is then still read itself.
    listed = list(services.backlogs[platform].public_places(server, settings))
    wanted = [each for each in listed if is_open(settings, each.place)]
    readable = list({each.place.channel.id: each for each in wanted if not each.fault}.values())
    unread = {each.place.channel.id: (each, str(each.fault)) for each in wanted if each.fault}
    # Lines keep the names that were known when they were logged.
    if isinstance(upkeep := services.platforms[platform], Upkeep):
        with suppress(PlatformError):
            upkeep.load_directory()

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
    where = counted(len(read) - threads, "channel") + f" and {counted(threads, 'thread')}" * bool(threads)
    click.echo(f"{counted(total, 'message')} logged in {where}.")
    if closed := {each.place.channel.id for each in listed} - {each.place.channel.id for each in wanted}:
        click.echo(f"{len(closed):,} left out, because the settings close them.")
    _report(list(unread.values()))
    return not unread


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _report(unread: list[tuple[Listed, str]]) -> None:
    by_reason = defaultdict(list)
    for each, reason in unread:
        by_reason[reason].append(_name(each))
    if unread:
        click.echo(f"{len(unread):,} could not be read:")
    for reason, names in by_reason.items():
        more = f" and {len(names) - NAMES_SHOWN:,} more" * (len(names) > NAMES_SHOWN)
        click.echo(f"  {', '.join(names[:NAMES_SHOWN])}{more}\n    {one_line(reason)}")


def _name(listed: Listed) -> str:
    return one_line(f"#{listed.place.name or listed.place.channel.id}")
