"""All that a turn reads, side by side: first what decides whether it may run, then what the model is told.

The second part makes the writes that cannot wait for the answer. It counts the question against the hourly
limit, saves its files and opens a Letta conversation. The question is logged while the model reads it.
"""

import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial

from scrubjay import policy
from scrubjay.agents.agent import Cancelled, Description
from scrubjay.chat import Channel, Incoming, Message, Place, Trigger, now
from scrubjay.errors import Denied
from scrubjay.history.attachments import save_attachments
from scrubjay.history.log import ChannelLog
from scrubjay.history.recap import Recap, read_recap
from scrubjay.history.recent import RecentMessages
from scrubjay.history.revisions import withdrawal_job
from scrubjay.layout import ConversationRef, MessageRef
from scrubjay.memory.audience import Audience
from scrubjay.platforms.access import Access
from scrubjay.platforms.directory import DIRECTORY
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.settings import Settings, load_settings
from scrubjay.text.time_zones import zone_named
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.ahead import ReadAhead
from scrubjay.turn.at_once import join_running
from scrubjay.turn.character import as_set
from scrubjay.turn.conversation import CONVERSATIONS, AgentConversation
from scrubjay.turn.files import files_of_earlier, files_of_question, save_files_to_read
from scrubjay.turn.fitting import latest_that_fit
from scrubjay.turn.material import Material, Said
from scrubjay.turn.model_limits import limits_of
from scrubjay.turn.pending import PendingTurn, PendingTurns
from scrubjay.turn.recall import leave_for_learning, recall
from scrubjay.turn.services import Services
from scrubjay.turn.state import Standing, Turn
from scrubjay.turn.tools.memory import may_edit_workspace
from scrubjay.turn.tools.tool import Asking
from scrubjay.turn.tools.toolbox import offered
from scrubjay.turn.usage import LIMITS, NO_SERVER, USAGE, LastHour

MAY_STILL_BE_STREAMING = timedelta(minutes=30)
FULLER_COPY_SECONDS = 1.5
DOWNLOADS_AT_ONCE = 8


def load_standing(services: Services, trigger: Trigger, pending: PendingTurn | None = None) -> Standing:
    """Only reads, so it may start before the turn is known to be next."""
    store = services.store
    platform = services.platforms[trigger.channel.platform]
    usage, last_hour = USAGE.at(store, now().date()), LIMITS.at(store, trigger.sender)
    with ThreadPoolExecutor(7) as pool:
        # First, because more calls wait for it.
        configured = pool.submit(load_settings, store)
        spent, tombstones = pool.submit(usage.read), pool.submit(TOMBSTONES.at(store).read)
        completing = pool.submit(lambda: _with_files(services, pending) if pending else trigger)
        counted = pool.submit(last_hour.read)
        settings = configured.result()
        access = platform.access(trigger.destination, settings)
        is_guest, reaching = pool.submit(access.is_guest), pool.submit(_can_reach, access, trigger)
        asker = pool.submit(load_asker, services, settings, trigger)
        place = platform.place(trigger.channel, settings)
    if place.is_guess and not trigger.said and reaching.result():
        raise Unavailable("A reminder waits, because its channel's visibility is unknown.")
    audience = Audience.of(trigger, place, is_guest.result(), access.sees_past(place))
    situation = policy.Situation(
        policy.LogRule(settings, tombstones.result(), now()),
        place,
        audience.books,
        asker.result(),
        can_reach=reaching.result(),
        tokens_today=spent.result().spent(settings, trigger.channel.server),
        askers_tokens_today=spent.result().spent_by(trigger.sender.id, settings, trigger.channel.server),
        recent_turns=counted.result().besides(trigger.ref),
        is_resumed=bool(
            pending
            and (pending.posted or pending.tool_results or (pending.attempts > 1 and not trigger.said))
        ),
    )
    return Standing(completing.result(), audience, situation, usage, last_hour)


def load_asker(services: Services, settings: Settings, trigger: Trigger) -> policy.Asker:
    asked = trigger.destination
    roles: Collection[str] | None = ()
    if settings.allow.roles or settings.deny.roles:
        try:
            roles = services.platforms[asked.channel.platform].access(asked, settings).roles()
        except Unavailable:
            raise
        except PlatformError:
            roles = None
    is_admin = services.is_admin(asked.person.id, settings, asked.channel.server)
    return policy.Asker(asked.person.id, is_admin, asked.outside_team, roles)


def is_allowed(services: Services, settings: Settings, trigger: Trigger, place: Place) -> bool:
    """By the access lists alone, for work that is no turn."""
    return policy.is_open(settings, place) and policy.may_ask(
        settings, load_asker(services, settings, trigger)
    )


def load_material(turn: Turn, ahead: ReadAhead | None = None) -> Material:
    """Logs the question and leaves it to be learned, whatever else fails."""
    services, pool, trigger, settings = turn.services, turn.pool, turn.trigger, turn.settings
    store, place = services.store, turn.standing.situation.place
    if not (ahead and ahead.is_fresh):
        turn.finish_logging()
        ahead = ReadAhead(store, trigger, pool)
    existing = turn.state.by_audience.get(turn.audience.key)
    usable = (
        existing if existing and existing.id and existing.agent == services.config.letta_agent_id else None
    )
    held = set(usable.holds if usable else ())
    opening = pool.submit(lambda: usable or _open_conversation(turn, needs_recap=existing is not None))
    describing = pool.submit(_describe, turn)
    saying, counting = pool.submit(_said, turn, ahead, held), pool.submit(_count, turn)
    fresh = pool.submit(_fresh_since, turn)
    learned = pool.submit(limits_of(store, turn.own_settings.model).read)
    zone = pool.submit(turn.platform.time_zone, trigger.message.author)
    try:
        services.config.require_valid()
        recalled, agent = recall(turn, ahead, held), describing.result()
    finally:
        # These write, so none may outlast the commit that follows a failure.
        for writing in saying, counting, opening:
            writing.exception()
        if not (turn.learning or isinstance(counting.exception(), Denied)):
            turn.learning = pool.submit(leave_for_learning, turn)
    counting.result()
    said, conversation, recap = saying.result(), opening.result(), Recap()
    if turn.report.is_withdrawn:
        raise Cancelled("The question was deleted.")
    if fresh_since := fresh.result():
        said = said._replace(unheld=[message for message in said.unheld if message.date > fresh_since])
    if conversation.needs_recap:
        rule, key = turn.standing.situation.log_rule, turn.audience.key
        recap = read_recap(store, rule, turn.audience.folder, trigger.conversation, key, turn.platform.bot())
    earlier = latest_that_fit(said.unheld, settings.context_token_limit)
    asking = Asking(trigger, turn.audience, turn.standing.situation.asker.is_admin, recalled.has_knowledge)
    return Material(
        trigger=trigger,
        place=place,
        settings=settings,
        agent=agent,
        limits=learned.result().limits(agent, services.clock.time()),
        said=said,
        recalled=recalled.besides({MessageRef(trigger.channel.folder, m.ts) for m in earlier}),
        conversation=conversation,
        tools=offered(asking),
        may_edit_other_servers=may_edit_workspace(asking) and _is_in_several_servers(turn),
        recap=recap,
        last_turn=turn.state.last_turn,
        context_count=services.config.context_message_count,
        zone=zone_named(zone.result()) if zone.result() else None,
        earlier_files=files_of_earlier(store, said, earlier),
        files=files_of_question(store, said),
    )


def is_open_to_log(services: Services, settings: Settings, channel: Channel) -> bool:
    # Only the platform knows a thread's parent, and most installs have no list that it could be on.
    lists_channels = settings.allow.channels or settings.deny.channels
    platform = services.platforms[channel.platform]
    place = platform.place(channel, settings) if lists_channels else Place.private(channel)
    return policy.is_open(settings, place)


def log_message(
    services: Services, settings: Settings, trigger: Trigger, once_safe: Callable[[], object]
) -> None:
    """Log a message outside a turn, if the policy allows."""
    store, channel, message = services.store, trigger.channel, trigger.message
    platform = services.platforms[channel.platform]
    is_open = is_open_to_log(services, settings, channel)
    rule = policy.LogRule(settings, TOMBSTONES.at(store).read(), now())
    with ChannelLog(store, channel.folder) as log:
        if not message.is_blank and is_open and rule.may_record(log.folder, message):
            log.record([save_attachments(store, platform, log.folder, message)], rule)
        once_safe()


def log_waiting(services: Services, pending: PendingTurn) -> None:
    """A question that has to wait is logged at once, so that the log keeps the order of the chat."""
    if pending.trigger.said and not pending.trigger.private:
        trigger = _with_files(services, pending)
        # A recording has no words until its turn.
        if not (services.config.transcribe_url and trigger.message.has_audio):
            log_message(services, load_settings(services.store), trigger, lambda: None)


def _can_reach(access: Access, trigger: Trigger) -> bool:
    if trigger.said:
        return True
    return access.can_see() if trigger.private else access.has_bot()


def _with_files(services: Services, pending: PendingTurn) -> Trigger:
    """Slack sends a mention twice, in either order, and one copy may lack its files."""
    trigger = pending.trigger
    if not (isinstance(trigger, Incoming) and trigger.may_lack_files):
        return trigger
    platform = services.platforms[trigger.channel.platform]
    if services.config.context_message_count and (files := platform.files_of(trigger)) is not None:
        return trigger.model_copy(
            update={"message": trigger.message.model_copy(update={"attachments": files})}
        )
    turns, deadline = PendingTurns(services.store), time.monotonic() + FULLER_COPY_SECONDS
    while not trigger.message.attachments and time.monotonic() < deadline:
        time.sleep(0.1)
        trigger = (turns.read(pending.path) or pending).trigger
    return trigger


def _describe(turn: Turn) -> Description:
    turn.services.config.require_valid()
    return as_set(turn.services.agent.describe(), turn.settings, turn.trigger.channel.server)


def _said(turn: Turn, ahead: ReadAhead, held: Collection[str]) -> Said:
    store, trigger, situation = turn.services.store, turn.trigger, turn.standing.situation
    rule, folder = situation.log_rule, trigger.channel.folder
    save = partial(save_attachments, store, turn.platform, turn.log.folder)
    saving = turn.pool.submit(save, trigger.message)
    count = turn.services.config.context_message_count if turn.audience.sees_past else 0
    recent = RecentMessages(store, ahead.log, ahead.overlay, turn.platform, rule, turn.pool).before(
        trigger, situation.place, count, held
    )
    turn.report.is_withdrawn |= recent.is_question_deleted
    for revision in recent.revisions:
        turn.services.queue.put(withdrawal_job(revision))
    quoted = save(trigger.quoted) if trigger.quoted and rule.may_record(folder, trigger.quoted) else None
    unheld = [message for message in recent.messages if message.ts not in held]
    saved = save_files_to_read(unheld, quoted, partial(turn.pool.map, save))
    said = Said(saving.result(), recent.messages, [saved.get(m.ts, m) for m in unheld], quoted)
    turn.logging = turn.pool.submit(_log, turn, said, lambda m: saved.get(m.ts) or save(m))
    return said


def _log(turn: Turn, said: Said, save: Callable[[Message], Message]) -> None:
    """The question and what came before it, with the files that the model is not given."""
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        unheld = list(pool.map(save, said.unheld))
    turn.report.kept_files |= {message.ts: message.attachments for message in unheld}
    # The turn that is writing one of the bot's messages logs it, once it is whole. So does one that listens.
    listens, lately = bool(turn.services.config.transcribe_url), now() - MAY_STILL_BE_STREAMING
    settled = [
        m
        for m in unheld
        if not m.is_blank and (m.date < lately or not (m.is_own or (listens and m.has_audio)))
    ]
    typed, rule = [said.question] if turn.trigger.said else [], turn.standing.situation.log_rule
    turn.log.record(typed if turn.trigger.private else settled + typed, rule, skip_if_unsure=True)


def _is_in_several_servers(turn: Turn) -> bool:
    """By the scheduled run's list, and for a server that is newer than that by today's turns."""
    store, channel = turn.services.store, turn.trigger.channel
    listed = DIRECTORY.at(store, channel.platform).read().server_names
    servers = {channel.server, *listed, *turn.settings.servers, *turn.standing.usage.read().servers}
    return len(turn.services.backlogs) > 1 or len(servers - {NO_SERVER}) > 1


def _count(turn: Turn) -> None:
    """Notes the turn in its asker's last hour, with one write. Raises Denied or TooManyAtOnce."""
    trigger, settings = turn.trigger, turn.settings
    is_hourly = trigger.expects_answer and settings.turns_per_user_per_hour
    has_share = policy.share_of(settings, trigger.channel.server, turn.standing.situation.asker)

    names_others = trigger.said and trigger.named and not turn.audience.is_personal

    def count(hour: LastHour) -> None:
        if is_hourly:
            hour.count(trigger.ref, settings, now())
        if has_share:
            join_running(turn.services.store, hour, turn.pending.path)
        if names_others:
            hour.note_named(trigger)

    if is_hourly or has_share or names_others:
        turn.standing.last_hour.update(count)


def _fresh_since(turn: Turn) -> datetime | None:
    """A question that opens a thread gets the channel's messages, so `/new` in the channel applies to it."""
    trigger = turn.trigger
    if turn.state.fresh_since or trigger.answer_thread != trigger.message.ts:
        return turn.state.fresh_since
    of_channel = CONVERSATIONS.at(turn.services.store, ConversationRef(trigger.channel.folder))
    return of_channel.read().fresh_for(trigger.message.date)


def _open_conversation(turn: Turn, needs_recap: bool) -> AgentConversation:
    turn.services.config.require_valid()
    agent = turn.services.agent
    conversation = AgentConversation(id=agent.new_conversation(), agent=agent.id, needs_recap=needs_recap)
    # Saved before the run, so that a second attempt finds the first one's run.
    turn.record.update(lambda state: state.begin(turn.audience.key, conversation))
    return conversation
