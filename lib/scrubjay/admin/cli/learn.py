"""`scrubjay learn`"""

import math
import sys
from datetime import datetime

import click

from scrubjay.admin.cli.backfill import fetch
from scrubjay.admin.cli.display import counted, warn, with_progress
from scrubjay.admin.cli.environment import open_runtime
from scrubjay.admin.playground.platform import Playground
from scrubjay.app.jobs.backfill import Target, channels_within, find_targets
from scrubjay.app.jobs.exchanges import FAULTS, folders_to_read, listed_channels
from scrubjay.app.migration import upgrade
from scrubjay.core.chat import now
from scrubjay.core.clock import WORKER_SECONDS
from scrubjay.core.errors import ConfigError, Denied, Malformed, ScrubjayError
from scrubjay.core.layout import PersonRef, folders_with_log, platform_in
from scrubjay.memory.facts.unlearned import UNLEARNED
from scrubjay.memory.history.cursor import cursor_record
from scrubjay.memory.learning import exchanges
from scrubjay.memory.learning.channel_pass import LOOKS_BACK, ChannelPass
from scrubjay.memory.learning.exchanges import Exchange
from scrubjay.memory.learning.passes import Outcome, Pass
from scrubjay.memory.learning.questions import Unreadable
from scrubjay.models.agent import AgentError
from scrubjay.models.call import CHARACTERS_PER_TOKEN
from scrubjay.platforms.platform import PlatformError
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.text.periods import EXAMPLES, start_of
from scrubjay.turn.services import Services

ANSWER_TOKENS = 20
Plan = list[tuple[ChannelPass, Exchange]]


@click.command()
@click.option("--since", metavar="PERIOD", help="Read the learnFrom channels this far back, such as 90d.")
@click.option("--yes", "-y", is_flag=True, help="Start without asking, after the estimate.")
def learn(since: str | None, yes: bool) -> None:
    """Run every waiting learning pass now, and return when they are done. The bot can keep running."""
    start = now() - LOOKS_BACK if since is None else start_of(since, now())
    if not start:
        raise Malformed(f"--since takes a period such as {EXAMPLES}.")
    with open_runtime(with_agent=True) as runtime:
        services, store = runtime.services, runtime.store
        upgrade(services)
        (settings := load_settings(store)).require_valid()
        if not any(settings.of(server).learning for server in (None, *settings.servers)):
            return click.echo("Learning is off in settings.json, so no pass was run.")
        Playground().join(runtime)
        if since is not None:
            _fetch_back_to(services, settings, start)
        plan, outcomes = _plan(services, settings, start)
        if since is not None:
            click.echo(_estimate(plan))
            if plan and not yes and sys.stdin.isatty():
                click.confirm("Start? Ctrl-C is safe: the same command carries on.", default=True, abort=True)
        outcomes += _read(plan)
        for person in map(PersonRef.parse, UNLEARNED.keys(store)):
            outcomes.append(Pass(services, settings, person).run(math.inf, WORKER_SECONDS, seconds=math.inf))
    lines, memories = sum(each.lines for each in outcomes), sum(each.memories for each in outcomes)
    click.echo(f"Messages read: {lines}. Memories stored: {memories}.")
    if faults := [each.fault for each in outcomes if each.fault]:
        raise ScrubjayError(f"{faults[0]} Passes that wait to be tried again: {len(faults)}.")


def _fetch_back_to(services: Services, settings: Settings, start: datetime) -> None:
    """Fetch what the logs of the `learnFrom` channels lack of the period."""
    if not (listed := listed_channels(settings)):
        raise ConfigError("No channel is learned from. List some under learnFrom in settings.json.")
    folders = folders_to_read(services, settings, folders_with_log(services.store.list("")))
    for found in find_targets(services.backlogs, folders, settings):
        if found.name not in (*folders, *listed):
            continue
        backlog, posts = services.backlogs[found.platform], channels_within(services, found)
        for target in [found] if posts is None else [Target(found.platform, post) for post in posts]:
            while (outcome := fetch(services, target, to_the_end=False)).is_behind and outcome.has_moved:
                cursor = cursor_record(services.store, backlog.channel(target.name).folder).read()
                if cursor.reaches_back_to <= backlog.position_at(start) and not cursor.old_threads:
                    break
            if outcome.fault:
                warn(f"Only what is logged of {target.name} is read. {outcome.fault}")


def _plan(services: Services, settings: Settings, start: datetime) -> tuple[Plan, list[Outcome]]:
    """List the unread exchanges of every channel, oldest first, and the channels that failed."""
    plan: Plan = []
    failed = []
    folders = folders_with_log(services.store.list("")) if listed_channels(settings) else []
    for folder in folders_to_read(services, settings, folders):
        try:
            reader = ChannelPass(services, settings, services.backlogs[platform_in(folder)].channel(folder))
            plan += [(reader, exchange) for exchange in reader.unread_since(start)]
        except PlatformError as fault:
            failed.append(Outcome(fault=fault))
    return sorted(plan, key=lambda each: each[1].unread[0].order), failed


def _estimate(plan: Plan) -> str:
    asked = [exchanges.question(exchange) for _, exchange in plan if exchange.may_settle_anything]
    tokens = sum(len("".join(each).encode()) // CHARACTERS_PER_TOKEN + ANSWER_TOKENS for each in asked)
    return (
        f"To read: {counted(len(asked), 'exchange')}, for about {counted(tokens, 'token')}. "
        "Each note that is found takes about 500 more."
    )


def _read(plan: Plan) -> list[Outcome]:
    """Read the exchanges in turn. A fault that the next one would meet too ends that server's part."""
    outcomes, stopped = [], set()
    for reader, exchange in with_progress(plan, "Learning") if plan else ():
        if reader.channel.server in stopped:
            continue
        try:
            outcomes.append(Outcome(len(exchange.unread), reader.read(exchange, WORKER_SECONDS)))
        except (Denied, *FAULTS) as fault:
            outcomes.append(Outcome(fault=fault))
            if not (
                isinstance(fault, Unreadable) or (isinstance(fault, AgentError) and fault.may_be_the_prompt)
            ):
                stopped.add(reader.channel.server)
    return outcomes
