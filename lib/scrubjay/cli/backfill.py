"""`scrubjay backfill`: the scheduled run's backfill, from a terminal."""

import os
import time

import click

from scrubjay.cli.environment import open_runtime
from scrubjay.jobs.backfill import Outcome, Target, backfill, find_targets
from scrubjay.layout import folders_with_log
from scrubjay.platforms.platform import RateLimited
from scrubjay.settings import load_settings
from scrubjay.storage.format import require_known_format
from scrubjay.storage.lease import Busy, LeaseLost
from scrubjay.turn.services import Services


@click.command()
@click.option("--all", "to_the_end", is_flag=True, help="Repeat until every log is whole.")
def command(to_the_end: bool) -> None:
    """Log what was said while the bot was away: up to 3 pages in each channel that has a log."""
    with open_runtime() as runtime:
        services = runtime.services
        require_known_format(services.store)
        settings = load_settings(services.store)
        settings.require_valid()
        targets = find_targets(services, folders_with_log(services.store.list("")), settings)
        with click.progressbar(
            targets, label="Backfill", show_pos=True, item_show_func=lambda target: target and target.name
        ) as bar:
            outcomes = {target: _backfill(services, target, to_the_end) for target in bar}
    for target, outcome in outcomes.items():
        click.echo(f"{target.name}: {_count(outcome.logged, 'message')} logged. {_remark(outcome)}".strip())
    total = sum(outcome.logged for outcome in outcomes.values())
    click.echo(f"{_count(total, 'message')} logged in {_count(len(targets), 'channel')}.")
    if not targets:
        click.echo(
            "No channel of a platform that is set up has a log. Talk to the bot, or set watchChannels."
        )
    if any(outcome.fault for outcome in outcomes.values()):
        raise SystemExit(1)


def _backfill(services: Services, target: Target, to_the_end: bool) -> Outcome:
    logged = 0
    while True:
        try:
            # A terminal may have no way to reach the queue.
            outcome = backfill(services, target, os.urandom(8).hex(), answers=False)
        except (Busy, LeaseLost):
            return Outcome(logged, is_behind=True)
        logged = outcome.logged = logged + outcome.logged
        if to_the_end and isinstance(outcome.fault, RateLimited):
            time.sleep(outcome.fault.retry_after)
        elif not (to_the_end and outcome.is_behind and outcome.has_moved):
            return outcome


def _remark(outcome: Outcome) -> str:
    if outcome.fault:
        return str(outcome.fault)
    if outcome.is_closed:
        return "The settings close this channel."
    return "More is waiting: run this again, or with --all." if outcome.is_behind else ""


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
