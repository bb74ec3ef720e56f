"""A conversation as a turn is told it: the last summary, the turns after it, and what was said since."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from scrubjay.core.chat import MAX_THREAD_MESSAGES, Message, Person, Place, Revision, Trigger, now
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import SHAPE_ERRORS, encode
from scrubjay.core.layout import ConversationRef, Folder
from scrubjay.memory.history.context_file import PastTurn, Step, Summary
from scrubjay.memory.history.history import Fate, History
from scrubjay.memory.history.record import digest_of
from scrubjay.memory.history.revisions import Edit, Revisions
from scrubjay.platforms.platform import Platform, PlatformError
from scrubjay.rules.policy import is_ignored
from scrubjay.text.control import SILENT

logger = logging.getLogger(__name__)

SEARCH_BYTES = 8 * 1024 * 1024
"""Limit (The conversation): A conversation is looked for in the last {} MiB of `context.jsonl`. Past it,
older turns are not given. A thread's messages still come from the platform.
"""
MAX_LOOKUPS = 5
"""Limit (The conversation): A turn asks the platform about {} messages that may have been deleted. Past it,
the rest wait for a later turn.
"""
_SPARE_LINES = 100
"""Read from the log beyond those wanted, to make up for lines that turn out to be deleted or withheld."""
_UNREADABLE = (Malformed, *SHAPE_ERRORS)


class Entry(NamedTuple):
    """A message of the conversation, or the agent's answer with the tool calls that led to it."""

    message: Message
    ids: tuple[str, ...]
    """The message's `ts`. An answer has an id of its own, and those of the messages that posted it."""
    turn: PastTurn | None = None
    """The stored turn that holds it, or None for what was said since the last turn."""
    tool_steps: Sequence[Step] = ()


@dataclass
class Conversation:
    """The history of one conversation.

    Of its messages, only those in `told` are checked by `History` and reach a prompt.
    """

    summary: Summary | None = None
    turns: list[PastTurn] = field(default_factory=list)
    """As they are stored, oldest first."""
    told: list[Entry] = field(default_factory=list)
    """What stands after the summary, and then what was said since the last turn."""
    omitted: int = 0
    """How many of the messages since the last turn were too many to be told."""
    quiet_for: str = ""
    """Set if the turn begins a session, after a quiet spell of this length."""

    @property
    def new(self) -> list[Message]:
        return [entry.message for entry in self.told if not entry.turn]

    @property
    def ids(self) -> set[str]:
        """The ids of all the messages that the stored turns and the summary cover."""
        said = (ts for turn in self.turns for ts in (*(each.ts for each in turn.messages), *turn.replies))
        return {*said, *(self.summary.covers if self.summary else ())}

    def entries(self, history: History, bot: Person) -> list[Entry]:
        """Return what stands after the summary, oldest first."""
        seen, found = set(self.summary.covers if self.summary else ()), []
        for entry in (entry for turn in self.turns for entry in entries_of(history, turn, bot)):
            if entry.ids[0] not in seen:
                seen.update(entry.ids)
                found.append(entry)
        return found

    def lacking(self, recent: Sequence[Message], channel: Folder) -> list[Message]:
        """Return the recent messages that are new to it. One that an earlier turn left out stays out."""
        asked = [turn.question.order for turn in self.turns if turn.question and turn.channel == channel]
        known = self.ids
        return [each for each in recent if each.ts not in known and not (asked and each.order < max(asked))]


def read_conversation(
    history: History, folder: Folder, name: ConversationRef, audience: str, fresh_since: datetime | None
) -> Conversation:
    """Read a conversation's stored turns, back to its start or to the newest summary that is still true.

    `audience` is an Audience's key.
    """
    found = Conversation()
    for turn in history.context(folder).turns_of(name, audience, SEARCH_BYTES):
        asked = turn.question.date.timestamp() if turn.question else turn.written
        if fresh_since and asked <= fresh_since.timestamp():
            break
        # A turn that failed before the model said anything is told again as recent messages.
        if turn.error and not turn.steps:
            continue
        found.turns.insert(0, turn)
        if not found.summary and turn.summary and _still_holds(history, turn, turn.summary):
            found.summary = turn.summary
        if turn.session.get("fresh") or (found.summary and found.summary.keeps_from in ("", turn.id)):
            break
    return found


def entries_of(history: History, turn: PastTurn, bot: Person) -> Iterator[Entry]:
    """Yield a turn's messages and its answer, as they stand."""
    folders = turn.folder, turn.channel
    for message in history.current(turn.messages, *folders):
        yield Entry(message, (message.ts,), turn)
    text = "\n\n".join(step.text for step in turn.steps if step.kind == "message" and step.text != SILENT)
    tool_steps = [step for step in turn.steps if step.tool]
    # The tools' arguments repeat the question as it was first written.
    if not turn.question or history.check(turn.question, *folders).fate is not Fate.UNCHANGED:
        tool_steps = []
    date = turn.record.date if turn.record else turn.question and turn.question.date
    if date and (text or tool_steps) and not history.is_withheld([turn.answer_id], *folders):
        answer = Message(ts="answer", date=date, author=bot, text=text, is_bot=True, is_own=True)
        posted = [answer, *(answer.model_copy(update={"ts": ts}) for ts in turn.replies)]
        if len(history.current(posted, *folders)) == len(posted):
            yield Entry(answer, (turn.answer_id, *turn.replies), turn, tool_steps)


def edits_digest(history: History, ids: Collection[str], channels: Sequence[Folder]) -> str:
    edits = (history.edits(channel) for channel in channels)
    return digest_of(
        encode([(ts, each[ts].whole_text) for each in edits for ts in ids if ts in each]).decode()
    )


def _still_holds(history: History, turn: PastTurn, summary: Summary) -> bool:
    """Whether nothing that the summary stands for has been edited, deleted, erased, denied or has expired."""
    rule, folders = history.rule, {turn.folder, *summary.channels}
    days = rule.settings.retention_days
    since = summary.since.timestamp() if summary.since else turn.written
    # A summary of format 2 does not say what it stands for, so any edit or denial may have outdated it.
    if not summary.covers and (rule.settings.deny.users or history.edits(turn.channel)):
        return False
    return not (
        history.is_withheld([turn.summary_id, *summary.covers], *folders)
        or any(is_ignored(rule.settings, person) for person in summary.people)
        or any(rule.tombstones.is_purged(p, f, turn.written) for p in summary.people for f in folders)
        or (days and since < (rule.now - timedelta(days=days)).timestamp())
        or (summary.edits and summary.edits != edits_digest(history, summary.covers, summary.channels))
    )


def recent_messages(
    history: History,
    platform: Platform,
    trigger: Trigger,
    place: Place,
    count: int,
    stored: Callable[[], Conversation],
    pool: Executor,
) -> tuple[list[Message], list[Revision]]:
    """Return the last `count` messages of a channel or all of a thread, and the revisions that they reveal.

    Only the log has slash commands, and only the platform has what was said while nobody listened.
    """
    question, channel, folder = trigger.message, trigger.channel, trigger.channel.folder
    in_thread = place.is_thread or question.thread is not None
    wanted = MAX_THREAD_MESSAGES if in_thread else count
    fetching = pool.submit(_fetch, platform, trigger, None if in_thread else count, stored)
    lines = list(islice(_logged_before(history, trigger), wanted + _SPARE_LINES))
    ours = {message.ts for message, is_ours in lines if is_ours}
    bot_id, shown = platform.bot().id, fetching.result()
    logged = {
        m.ts: m.model_copy(update={"is_own": m.author.id == bot_id})
        for m in history.current((m for m, _ in lines), folder)
    }
    fetched = {
        m.ts: m.saying(logged[m.ts].spoken if m.ts in logged else "") for m in shown or () if not m.is_blank
    }

    # A private question's context has messages that no log has.
    told = (m for turn in stored().turns if turn.channel == folder for m in turn.messages if m.ts != turn.id)
    missing = _missing({m.ts: m for m in told if m.thread == question.thread} | logged, shown or (), question)
    deleted = _passed_over(missing, shown or ())
    if shown is not None and len(shown) < count:
        # The history ended early. The bot may just not be allowed to read it, so each one is looked up.
        doubtful = [m for m in missing if m not in deleted and m.ts in ours][:MAX_LOOKUPS]
        answers = pool.map(lambda m: platform.is_deleted(channel, m.ts), doubtful)
        deleted += [message for message, is_gone in zip(doubtful, answers, strict=True) if is_gone]

    edited = [m for ts, m in fetched.items() if ts in logged and not m.is_bot and _differs(m, logged[ts])]
    revisions = [Revision.to(m, channel, now()) for m in edited if history.rule.may_record(folder, m)]
    revisions += [Revision(channel=channel, ts=m.ts, text=None, date=now()) for m in deleted if m.ts in ours]
    with Revisions(history.store, folder) as recorded:
        recorded.record(revisions)
    edits = history.edits(folder)
    edits.update({each.ts: Edit.to(each) for each in revisions})
    still_there = (m for m in fetched.values() if not m.is_bot and edits.get(m.ts, m).text is not None)
    history.note_seen(folder, {m.ts: Edit.to(m) for m in still_there if not m.has_audio})
    history.note_seen(folder, {m.ts: Edit(None) for m in deleted})

    merged = history.current(_merge(logged, fetched), folder)
    return (merged[:1] + merged[1:][-wanted:] if in_thread else merged[-wanted:]), revisions


def _differs(shown: Message, logged: Message) -> bool:
    return Edit.to(shown).applied_to(logged).whole_text != logged.whole_text


def _fetch(
    platform: Platform, trigger: Trigger, count: int | None, stored: Callable[[], Conversation]
) -> list[Message] | None:
    # A thread may have many pages, of which the conversation knows most.
    known = () if count else stored().ids
    try:
        return platform.history(trigger.destination, count, known)
    except PlatformError as error:
        logger.warning("The context comes from the log alone. %s", error)
    except _UNREADABLE as error:
        logger.warning(
            "The context comes from the log alone, as history is malformed (%s).", type(error).__name__
        )
    return None


def _logged_before(history: History, trigger: Trigger) -> Iterator[tuple[Message, bool]]:
    question = trigger.message
    for message, is_ours in history.log(trigger.channel.folder).recent_with_origin():
        is_root = message.ts == question.thread
        if message.order < question.order and (is_root or message.thread == question.thread):
            yield message, is_ours
        if is_root:
            return


def _missing(known: dict[str, Message], shown: Collection[Message], question: Message) -> list[Message]:
    """Return the known messages that the platform's history could have shown, and did not."""
    ids = {message.ts for message in shown}
    return [
        m
        for m in known.values()
        if m.ts not in ids and m.order < question.order and not (m.is_command or m.is_own)
    ]


def _passed_over(missing: list[Message], shown: Collection[Message]) -> list[Message]:
    # The first may be a thread's opening message, which paging need not have reached.
    unbroken_from = sorted(message.order for message in shown)[1:2]
    return [message for message in missing if unbroken_from and message.order > unbroken_from[0]]


def _merge(logged: dict[str, Message], fetched: dict[str, Message]) -> list[Message]:
    merged = {ts: _naming_unsaved_files(message) for ts, message in logged.items()}
    for ts, message in fetched.items():
        # The platform's copy can fetch a file that the log only names.
        files = logged[ts].attachments if ts in logged else None
        is_saved = files is not None and all(file.local for file in files)
        merged[ts] = message.model_copy(update={"attachments": files}) if is_saved else message
    return sorted(merged.values(), key=lambda message: message.order)


def _naming_unsaved_files(message: Message) -> Message:
    """Turn unsaved files into text. The log has no address for them, so they cannot be downloaded."""
    names = [f"(file) {file.name}" for file in message.attachments if not file.local]
    saved = tuple(file for file in message.attachments if file.local)
    text = "\n".join(filter(None, [message.text, *names]))
    return message.model_copy(update={"text": text, "attachments": saved}) if names else message
