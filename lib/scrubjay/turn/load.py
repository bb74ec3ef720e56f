"""Loads all the sections of a turn's prompt in parallel, and makes the writes that cannot wait.

Those writes count the question against the limits, save its files, log it, and store it for learning.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from itertools import islice, pairwise
from typing import Any

from scrubjay.core.chat import Channel, Incoming, Message, Place, Trigger, now
from scrubjay.core.errors import ConfigError, Denied
from scrubjay.core.layout import ConversationRef, MessageRef
from scrubjay.memory.context import Context
from scrubjay.memory.facts.unlearned import Asked, Line, leave_line
from scrubjay.memory.history.attachments import save_attachments
from scrubjay.memory.history.conversation import Conversation, Entry, read_conversation, recent_messages
from scrubjay.memory.history.history import History
from scrubjay.memory.history.log import ChannelLog
from scrubjay.memory.history.revisions import Edit, withdrawal_job
from scrubjay.memory.workspace import Workspace
from scrubjay.models.agent import Cancelled
from scrubjay.models.usage import LastHour
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.storage.queues.queue import QueueError
from scrubjay.text.statements import closing_question, statements_in
from scrubjay.turn import help_desk
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.files import files_of_earlier, files_of_question, save_files_to_read
from scrubjay.turn.pending import PendingTurn, PendingTurns, join_running
from scrubjay.turn.prompt import Section, Slot
from scrubjay.turn.sources import gather
from scrubjay.turn.sources.conversation import (
    File,
    excerpt_of,
    files_section,
    history_section,
    question_section,
    quoted_section,
    reactions_section,
)
from scrubjay.turn.state import Turn

logger = logging.getLogger(__name__)

MAY_STILL_BE_STREAMING = timedelta(minutes=30)
FULLER_COPY_SECONDS = 1.5
DOWNLOADS_AT_ONCE = 8
NEW_BYTES_PER_TOKEN = 2
"""That is about half of the setting.

Limit (The conversation): The messages since the last turn may take {} bytes for each token of
`contextTokenLimit`. Past it, the model gets the first and the latest, and `read_history` reaches the rest.
"""


def load_context(services: Workspace, pending: PendingTurn, pool: Executor) -> Context:
    """Load a turn's context and its question's files, and begin the reads that follow."""
    fuller = pool.submit(_with_files, services, pending)
    context = Context(services, pending.trigger, prefetch_on=pool)
    context.trigger = fuller.result()
    return context


def load_sections(turn: Turn) -> tuple[list[Section], list[File]]:
    """Return the prompt's sections, and the question's files. The question is logged whatever else fails."""
    services, context, pool = turn.services, turn.context, turn.pool
    turn.finish_logging()
    stored = pool.submit(_stored_conversation, turn)
    context.previous = lambda: _followed_up(turn, stored.result())
    reading, counting, zone = (
        pool.submit(_read_conversation, turn, stored),
        pool.submit(_count, turn),
        pool.submit(context.zone),
    )

    def in_conversation() -> set[MessageRef]:
        reading.result()
        told = turn.report.conversation.told
        return {
            MessageRef(each.turn.channel if each.turn else turn.trigger.channel.folder, each.message.ts)
            for each in told
        }

    writes: list[Future[Any]] = [reading, counting]
    try:
        services.config.require_valid()
        writes.append(opening := pool.submit(turn.model.profile))
        recalled, turn.report.missed = gather(context, in_conversation)
    finally:
        # These tasks write to the store, so they must end before the commit, even after a failure.
        for writing in writes:
            writing.exception()
        if not (turn.learning or isinstance(counting.exception(), Denied)):
            turn.learning = pool.submit(_leave_for_learning, turn)
    counting.result()
    recent, trigger, conversation = reading.result(), turn.trigger, turn.report.conversation
    if turn.report.is_withdrawn:
        raise Cancelled("The question was deleted.")
    opening.result()
    starts_session = conversation.quiet_for or not conversation.turns
    place = context.place.model_copy(update={"name": context.history.name_of(context.place)})
    return [
        # Earlier files stand before the history, which grows, so that they stay in the provider's cached
        # prefix.
        files_section(files_of_earlier(services.store, conversation.told, trigger.quoted), Slot.HISTORY),
        history_section(conversation, keeps_first=place.is_thread or bool(trigger.message.thread)),
        reactions_section(recent if starts_session and turn.settings.reaction_summaries else ()),
        *recalled,
        *help_desk.sections_for(context, [each.message for each in conversation.told], pool),
        quoted_section(trigger.quoted),
        question_section(trigger, place, zone.result()),
    ], files_of_question(services.store, trigger)


def _read_conversation(turn: Turn, stored: Future[Conversation]) -> list[Message]:
    """Put the conversation in the turn's report, and return the channel's recent messages."""
    services, context, trigger, history = turn.services, turn.context, turn.trigger, turn.context.history
    # An unasked question that opens a thread stands alone. What others were saying is not about it.
    stands_alone = context.is_unasked and trigger.answer_thread == trigger.message.ts
    count = services.config.context_message_count if turn.audience.sees_past and not stands_alone else 0
    folder = trigger.channel.folder
    save = partial(save_attachments, services.store, turn.platform, turn.log.folder)
    saving, fresh = turn.pool.submit(save, trigger.message), turn.pool.submit(_fresh_since, turn)
    recent: list[Message] = []
    if count:
        recent, revisions = recent_messages(
            history, turn.platform, trigger, context.place, count, stored.result, turn.pool
        )
        for revision in revisions:
            services.queue.put(withdrawal_job(revision))
        if revisions and stored.result().summary:
            # The summary was judged before these came to light, and may stand for what they changed.
            stored = turn.pool.submit(_stored_conversation, turn)
    turn.report.is_withdrawn |= history.edits(folder).get(trigger.message.ts) == Edit(None)

    conversation = turn.report.conversation = stored.result()
    quoted = next(map(save, history.current(filter(None, [trigger.quoted]), folder)), None)
    lacking = conversation.lacking(recent, folder)
    saved = save_files_to_read(lacking, quoted, partial(turn.pool.map, save))
    turn.trigger = trigger.model_copy(update={"message": saving.result(), "quoted": quoted})
    since = fresh.result()
    new = [Entry(saved.get(each.ts, each), (each.ts,)) for each in lacking if not since or each.date > since]
    kept = _latest(new, turn.settings.context_token_limit * NEW_BYTES_PER_TOKEN)
    conversation.told = conversation.entries(history, turn.platform.bot()) + kept
    conversation.omitted = len(new) - len(kept)
    spell = quiet_spell(turn.state.last_turn, recent, trigger.message, services.config.context_message_count)
    conversation.quiet_for = _in_words(spell) if spell > timedelta(minutes=turn.settings.idle_minutes) else ""

    taint = turn.pending.taint
    for message in *filter(None, [turn.trigger.said, quoted]), *conversation.new:
        # Outside a DM, the bot's own messages may repeat what anyone has told it.
        if not (message.is_own and trigger.channel.is_dm):
            taint.note_heard(message)
    for message in reversed(recent):
        taint.note_message(message)
    turn.logging = turn.pool.submit(_log, turn, lacking, lambda each: saved.get(each.ts) or save(each))
    return recent


def _stored_conversation(turn: Turn) -> Conversation:
    # A thread that has had no turn has no stored history, so its channel's context is not searched.
    if not (turn.state.last_turn or turn.trigger.answer_thread is None):
        return Conversation()
    history, audience = turn.context.history, turn.audience
    return read_conversation(
        history, audience.folder, turn.trigger.conversation, audience.key, turn.state.fresh_since
    )


def _followed_up(turn: Turn, conversation: Conversation) -> str:
    """Return the last question, which outside a thread must be the asker's, and any quoted message."""
    trigger, history = turn.trigger, turn.context.history
    in_thread = turn.context.place.is_thread or trigger.message.thread
    since = trigger.message.date - timedelta(minutes=turn.settings.idle_minutes)
    earlier = (
        message
        for each in reversed(conversation.turns)
        for message in history.current(filter(None, [each.question]), each.folder, each.channel)
        if in_thread or (message.author.id == trigger.sender.id and message.date > since)
    )
    quoted = history.current(filter(None, [trigger.quoted]), trigger.channel.folder)
    return "\n".join(each.whole_text for each in (*islice(earlier, 1), *quoted) if not each.is_own)


def _latest(entries: Sequence[Entry], room: int) -> list[Entry]:
    """Keep the first entry, which may open a thread, and as many of the last as fit in `room` bytes."""
    room -= sum(excerpt_of(entry).size for entry in entries[:1])
    count = 0
    while count < len(entries) - 1 and (room := room - excerpt_of(entries[-1 - count]).size) >= 0:
        count += 1
    return [*entries[:1], *entries[len(entries) - count :]]


def quiet_spell(
    last_turn: datetime | None, around: Sequence[Message], question: Message, window: int
) -> timedelta:
    """Return the longest silence between the last turn and the question.

    If there was no earlier turn, it is the time since the last message.
    """
    dates = [message.date for message in around]
    if last_turn is None:
        dates = dates[-1:]
    elif not dates or len(dates) < window or dates[0] <= last_turn:
        # `around` reaches back to the last turn, so no message is missing between the two.
        dates = [last_turn, *(date for date in dates if date > last_turn)]
    return max((later - earlier for earlier, later in pairwise([*dates, question.date])), default=timedelta())


def _in_words(spell: timedelta) -> str:
    seconds = round(spell.total_seconds())
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length)} {unit}"
    return f"{seconds} seconds"


def _log(turn: Turn, earlier: Sequence[Message], save: Callable[[Message], Message]) -> None:
    """Log the question and what came before it, with the files that the model was not given."""
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        saved = {message.ts: message for message in pool.map(save, earlier)}
    told = turn.report.conversation.told
    told[:] = [
        entry._replace(message=saved[entry.ids[0]]) if entry.ids[0] in saved else entry for entry in told
    ]
    transcribes, lately = bool(turn.services.config.transcribe_url), now() - MAY_STILL_BE_STREAMING

    def is_settled(message: Message) -> bool:
        """Whether a message is final, and so may be logged now.

        An answer that is still streaming, or a recording with no words yet, is logged by its own turn.
        """
        return message.date < lately or not (message.is_own or (transcribes and message.has_audio))

    settled = [] if turn.trigger.private else [m for m in saved.values() if not m.is_blank and is_settled(m)]
    turn.log.record(
        [*settled, *filter(None, [turn.trigger.said])], turn.context.history.rule, skip_if_unsure=True
    )


def _count(turn: Turn) -> None:
    """Note the turn in its asker's last hour, with one write. Raises Denied or TooManyAtOnce."""
    trigger, settings = turn.trigger, turn.settings
    is_hourly = trigger.expects_answer and settings.turns_per_user_per_hour
    has_share = policy.share_of(settings, trigger.channel.server, turn.context.asker)

    names_others = trigger.said and trigger.named and not turn.audience.is_personal

    def count(hour: LastHour) -> None:
        if is_hourly:
            hour.count(trigger.ref, settings, now())
        if has_share:
            join_running(turn.services.store, hour, turn.pending.path)
        if names_others:
            hour.note_named(trigger)

    if is_hourly or has_share or names_others:
        turn.context.last_hour.update(count)


def _fresh_since(turn: Turn) -> datetime | None:
    """Return when the conversation started afresh. A question that opens a thread goes by its channel's."""
    trigger = turn.trigger
    if turn.state.fresh_since or trigger.answer_thread != trigger.message.ts:
        return turn.state.fresh_since
    of_channel = CONVERSATIONS.at(turn.services.store, ConversationRef(trigger.channel.folder))
    return of_channel.read().fresh_for(trigger.message.date)


def _leave_for_learning(turn: Turn) -> None:
    """Store what the asker has said of themselves, at once, so that a question in another place finds it."""
    said, services = turn.trigger, turn.services
    if not (
        turn.settings.of(said.channel.server).learning and isinstance(said, Incoming) and said.expects_answer
    ):
        return
    typed = said.message.text if said.typed is None else said.typed
    if not (text := statements_in(typed)):
        return
    message = said.message.model_copy(update={"text": text, "title": "", "attachments": (), "spoken": ""})
    line = Line(
        said=said.model_copy(update={"message": message, "quoted": None, "typed": None}),
        place=turn.context.place,
        is_guest=turn.audience.is_guest,
        asked=_answered(turn),
    )
    try:
        if not turn.context.memory_access.preferences(said.sender.id).is_paused:
            leave_line(services.store, services.queue, line, turn.settings, services.clock.time())
    except (ConfigError, QueueError) as error:
        logger.warning("A learning pass was not queued. %s", error)


def _answered(turn: Turn) -> Asked | None:
    """Return the question that ends the bot's message which the asker quotes, or its last answer to them."""
    quoted, told = turn.trigger.quoted, turn.report.conversation.told
    if quoted:
        entry = Entry(quoted, (quoted.ts,))
    else:
        theirs = (each for each in reversed(told) if _is_with(each, turn.trigger.sender.id))
        if not (last := next(theirs, None)) or turn.report.conversation.quiet_for:
            return None
        entry = last
    text = closing_question(entry.message.text) if entry.message.is_own else ""
    return Asked(text=text, ids=entry.ids) if text else None


def _is_with(entry: Entry, person: str) -> bool:
    """Whether an entry is the person's message, or the answer to one."""
    said = entry.turn.question if entry.turn and entry.message.is_own else entry.message
    return said is not None and said.author.id == person


def _with_files(services: Workspace, pending: PendingTurn) -> Trigger:
    """Return the trigger with its files. Slack sends a mention twice, and one copy may lack them."""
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


def is_open_to_log(services: Workspace, settings: Settings, channel: Channel) -> bool:
    # Only the platform knows a thread's parent, and most installs have no list that it could be on.
    lists_channels = settings.allow.channels or settings.deny.channels
    platform = services.platforms[channel.platform]
    place = platform.place(channel, settings) if lists_channels else Place.private(channel)
    return policy.is_open(settings, place)


def log_message(
    services: Workspace, settings: Settings, trigger: Trigger, once_logged: Callable[[], object]
) -> None:
    """Log a message outside a turn, if the policy allows."""
    store, channel, message = services.store, trigger.channel, trigger.said or trigger.message
    platform = services.platforms[channel.platform]
    is_open = is_open_to_log(services, settings, channel)
    rule = History(store, settings).rule
    with ChannelLog(store, channel.folder) as log:
        if not message.is_blank and is_open and rule.may_record(log.folder, message):
            log.record([save_attachments(store, platform, log.folder, message)], rule)
        once_logged()


def log_waiting(services: Workspace, pending: PendingTurn) -> None:
    """Log a question that has to wait, so that the log keeps the order of the chat."""
    if pending.trigger.said and not pending.trigger.private:
        trigger = _with_files(services, pending)
        # A recording has no words until its turn.
        if not (services.config.transcribe_url and trigger.message.has_audio):
            log_message(services, load_settings(services.store), trigger, lambda: None)
