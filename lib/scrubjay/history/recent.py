"""The messages that came before a question, from the platform and the channel's log together."""

import logging
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Executor, Future
from itertools import islice
from typing import NamedTuple

from scrubjay.chat import MAX_THREAD_MESSAGES, Message, Place, Revision, Trigger, now
from scrubjay.errors import Malformed
from scrubjay.history.log import ChannelLog
from scrubjay.history.revisions import Overlay, Revisions, revised
from scrubjay.platforms.platform import Platform, PlatformError
from scrubjay.policy import LogRule
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS

logger = logging.getLogger(__name__)

MAX_LOOKUPS = 5
"""Of messages that may have been deleted, in one turn."""
# To make up for lines that turn out to be deleted or withheld.
_SPARE_LINES = 100
_UNREADABLE = (Malformed, *SHAPE_ERRORS)


class Recent(NamedTuple):
    messages: list[Message]
    """Oldest first."""
    is_question_deleted: bool = False
    revisions: Sequence[Revision] = ()
    """The edits and deletions that only this fetch has shown."""


class RecentMessages(NamedTuple):
    """Only the log has slash commands, and only the platform has what was said while nobody listened."""

    store: Store
    log: Future[ChannelLog]
    overlay: Future[Overlay]
    platform: Platform
    rule: LogRule
    pool: Executor

    def before(self, trigger: Trigger, place: Place, count: int, known: Collection[str]) -> Recent:
        """The last `count` of a channel, or all of a thread. Edits and deletions that show are recorded."""
        if not count:
            return Recent([])
        question, channel = trigger.message, trigger.channel
        in_thread = place.is_thread or question.thread is not None
        wanted = MAX_THREAD_MESSAGES if in_thread else count
        fetching = self.pool.submit(self._fetch, trigger, None if in_thread else count, known)
        lines = list(islice(self._logged_before(question), wanted + _SPARE_LINES))
        ours = {message.ts for message, is_ours in lines if is_ours}
        bot_id, overlay, shown = self.platform.bot().id, self.overlay.result(), fetching.result()
        logged = {
            m.ts: m.model_copy(update={"is_own": m.author.id == bot_id})
            for m in revised([m for m, _ in lines], overlay)
        }
        fetched = {
            m.ts: m.saying(logged[m.ts].spoken if m.ts in logged else "")
            for m in shown or ()
            if not m.is_blank and overlay.get(m.ts, "") is not None
        }

        missing = _missing(logged, shown or ())
        deleted = _passed_over(missing, shown or ())
        if shown is not None and len(shown) < count:
            # The history ended early. The bot may just not be allowed to read it, so each one is looked up.
            doubtful = [m for m in missing if m not in deleted and m.ts in ours][:MAX_LOOKUPS]
            answers = self.pool.map(lambda m: self.platform.is_deleted(channel, m.ts), doubtful)
            deleted += [message for message, is_gone in zip(doubtful, answers, strict=True) if is_gone]
        edited = [
            m for ts, m in fetched.items() if ts in logged and not m.is_bot and m.text != logged[ts].text
        ]
        changes = [Revision.to(m, channel, now()) for m in edited if self.rule.may_record(channel.folder, m)]
        gone = [Revision(channel=channel, ts=m.ts, text=None, date=now()) for m in deleted if m.ts in ours]
        with Revisions(self.store, channel.folder) as revisions:
            revisions.record(changes + gone)

        merged = [m for m in _merge(logged, fetched, deleted) if self.rule.may_record(channel.folder, m)]
        kept = merged[:1] + merged[1:][-wanted:] if in_thread else merged[-wanted:]
        return Recent(kept, overlay.get(question.ts, "") is None, changes + gone)

    def _fetch(self, trigger: Trigger, count: int | None, known: Collection[str]) -> list[Message] | None:
        try:
            return self.platform.history(trigger.destination, count, known)
        except PlatformError as error:
            logger.warning("The context comes from the log alone. %s", error)
        except _UNREADABLE as error:
            logger.warning(
                "The context comes from the log alone, as history is malformed (%s).", type(error).__name__
            )
        return None

    def _logged_before(self, question: Message) -> Iterator[tuple[Message, bool]]:
        for message, is_ours in self.log.result().recent_with_origin():
            is_root = message.ts == question.thread
            if message.order < question.order and (is_root or message.thread == question.thread):
                yield message, is_ours
            if is_root:
                return


def _missing(logged: dict[str, Message], shown: Collection[Message]) -> list[Message]:
    """Logged messages that the platform's history could have shown, and did not."""
    ids = {message.ts for message in shown}
    return [m for m in logged.values() if m.ts not in ids and not (m.is_command or m.is_own)]


def _passed_over(missing: list[Message], shown: Collection[Message]) -> list[Message]:
    # The first may be a thread's opening message, which paging need not have reached.
    unbroken_from = sorted(message.order for message in shown)[1:2]
    return [message for message in missing if unbroken_from and message.order > unbroken_from[0]]


def _merge(logged: dict[str, Message], fetched: dict[str, Message], deleted: list[Message]) -> list[Message]:
    gone = {message.ts for message in deleted}
    merged = {ts: _naming_unsaved_files(message) for ts, message in logged.items() if ts not in gone}
    for ts, message in fetched.items():
        # The platform's copy can fetch a file that the log only names.
        files = logged[ts].attachments if ts in logged else None
        is_saved = files is not None and all(file.local for file in files)
        merged[ts] = message.model_copy(update={"attachments": files}) if is_saved else message
    return sorted(merged.values(), key=lambda message: message.order)


def _naming_unsaved_files(message: Message) -> Message:
    """The log has no address for them, so they must not look like files that can be downloaded."""
    names = [f"(file) {file.name}" for file in message.attachments if not file.local]
    saved = tuple(file for file in message.attachments if file.local)
    text = "\n".join(filter(None, [message.text, *names]))
    return message.model_copy(update={"text": text, "attachments": saved}) if names else message
