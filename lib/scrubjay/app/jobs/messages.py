"""The message job: it logs what was said, and starts a turn if it was said to the bot."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, partial

from cachetools import LRUCache

from scrubjay.app.jobs.commands import run_command
from scrubjay.app.jobs.exchanges import queue_reading
from scrubjay.app.jobs.help_places import as_help_question, help_place_of
from scrubjay.app.jobs.helpers_replies import is_with_helper, keep_replies
from scrubjay.app.jobs.kind import Delivery, Payload
from scrubjay.app.jobs.threads import forum_of, in_own_thread, note_moved, with_its_thread
from scrubjay.app.jobs.turns import queue_batch, queue_turn
from scrubjay.core.chat import Command, Incoming, Message, MessageType, Revision
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.core.layout import ConversationRef, log_path
from scrubjay.memory.context import load_asker
from scrubjay.memory.history.revisions import Revisions, withdrawal_job
from scrubjay.platforms.backlog import Entry
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.queues.queue import Job, Later
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.drain import stop, submit
from scrubjay.turn.load import is_open_to_log, log_message
from scrubjay.turn.pending import PendingTurn, PendingTurns, asked_at
from scrubjay.turn.services import Services
from scrubjay.turn.voice import spoken_in


class Received(Payload):
    platform: str
    event: Json


class Messages:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._threads_without_bot: LRUCache[ConversationRef, bool] = LRUCache(10_000)
        self._lock = threading.Lock()

    def run(self, delivery: Delivery, payload: Received) -> Later | None:
        services, job, let_next_start = delivery
        match receive(services, job):
            case Command() as command:
                let_next_start()
                run_command(services, command)
            case Revision() as revision:
                for each in with_its_thread(services, revision):
                    self._revise(each, is_original=each is revision)
            case Incoming() as incoming:
                settings = cache(partial(load_settings, services.store))
                question = _as_question(services, settings, incoming)
                if question := question or self._overhear(delivery, settings(), incoming):
                    if job.can_wait and not incoming.expects_answer:
                        # The job came as chatter, and a turn must not hold up the chatter behind it.
                        queue_turn(services, question)
                        return None
                    placed = in_own_thread(services, question)
                    later = submit(services, PendingTurn(job=job, trigger=placed), let_next_start)
                    if later is None and placed.channel != question.channel:
                        note_moved(services, question)
                    return later
        return None

    def _overhear(self, delivery: Delivery, settings: Settings, incoming: Incoming) -> Incoming | None:
        """Logs the message. Returns it as a question if it turns out to be one."""
        services, message = self._services, incoming.message
        as_question = incoming.model_copy(update={"replies_to_bot": True})
        in_help_place = not message.is_bot and help_place_of(services, settings, incoming.channel)

        def is_reply_to_bot() -> bool:
            is_in_thread = not in_help_place and self._bot_is_in_thread(incoming)
            return is_in_thread and not is_with_helper(services, lambda: settings, incoming)

        # A spoken question is logged by its turn, once it has been transcribed.
        if message.has_audio and not message.is_bot and is_reply_to_bot():
            return as_question
        # A reply in a thread may turn out to be a question, so the channel's next message waits for it.
        log_message(
            services, settings, incoming, (lambda: None) if message.thread else delivery.let_next_start
        )
        if message.is_bot or message.is_blank:
            return None
        keep_replies(services, settings, incoming.channel, [message])
        queue_reading(services, settings, incoming.channel)
        if is_reply_to_bot():
            return as_question
        ambient = () if in_help_place else settings.ambient_channels
        is_ambient = ambient and (
            incoming.channel.id in ambient or forum_of(services, incoming.channel) in ambient
        )
        if is_ambient and policy.may_ask(settings, load_asker(services, settings, incoming)):
            queue_batch(services, incoming)
        return None

    def _revise(self, revision: Revision, is_original: bool) -> None:
        store, folder = self._services.store, revision.channel.folder
        if revision.text is None:
            for pending in PendingTurns(store).each(ts=revision.ts):
                if pending.trigger.channel.folder == folder:
                    stop(self._services, pending, withdraw=True)
        settings = load_settings(store)
        # Without a log, only a deletion in an open channel is kept: its message may still be in the queue.
        is_kept = store.stat(log_path(folder)) or (
            is_original
            and revision.text is None
            and is_open_to_log(self._services, settings, revision.channel)
        )
        is_kept = is_kept and not TOMBSTONES.at(store).read().cover_edit(revision)
        if is_kept and not policy.is_ignored(settings, revision.author):
            if revision.has_audio:
                revision = revision.saying(spoken_in(store, folder, revision.ts))
            with Revisions(store, folder) as revisions:
                revisions.record([revision])
            self._services.queue.put(withdrawal_job(revision))

    def _bot_is_in_thread(self, incoming: Incoming) -> bool:
        if incoming.message.thread is None:
            return False
        services, conversation = self._services, incoming.conversation
        # Pending turns are read first, so that a turn that ends meanwhile shows in the record.
        if PendingTurns(services.store).paths(conversation):
            return True
        if CONVERSATIONS.at(services.store, conversation).read().own_messages:
            return True
        # Only the platform knows of threads that are older than the workspace. It is asked once for each.
        with self._lock:
            if conversation in self._threads_without_bot or not services.config.context_message_count:
                return False
        try:
            thread = services.platforms[incoming.channel.platform].history(incoming.destination, None)
        except Unavailable:
            raise
        except PlatformError:
            return False
        if any(message.is_own for message in thread):
            return True
        with self._lock:
            self._threads_without_bot[conversation] = True
        return False


def question_in(services: Services, job: Job) -> Incoming | None:
    """The job's message, if it is addressed to the bot."""
    received = receive(services, job) if job.kind == "message" else None
    settings = cache(partial(load_settings, services.store))
    return _as_question(services, settings, received) if isinstance(received, Incoming) else None


def may_await_answer(services: Services, entry: Entry) -> bool:
    """Whether a message of the platform's history is a question whose job should be queued.

    That job skips what this workspace has answered. One that was restored from a backup does not know all
    that the bot has said, so a later message of the bot's that it does not know is taken for the answer.
    """
    if not (entry.job and (question := question_in(services, entry.job))):
        return False
    if entry.has_reply_of_bot:
        thread = ConversationRef(question.channel.folder, question.message.ts)
        is_pending = PendingTurns(services.store).paths(thread)
        if not (is_pending or CONVERSATIONS.at(services.store, thread).read().own_messages):
            return False
    # A private reminder or card comes by DM, and is recorded with the private questions.
    unknown = _not_from(services, question.conversation, entry.followed_by)
    return not _not_from(services, question.private_conversation, unknown)


def _not_from(services: Services, conversation: ConversationRef, own: Sequence[Message]) -> list[Message]:
    """Return the bot's messages that no turn of this conversation has posted, or may be posting now."""
    if not own:
        return []
    # Pending turns are read first, so that a turn that ends meanwhile shows in the record.
    asked = list(map(asked_at, PendingTurns(services.store).paths(conversation)))
    known = CONVERSATIONS.at(services.store, conversation).read().own_messages
    return [each for each in own if each.ts not in known and not (asked and each.order[0] >= min(asked))]


def _as_question(services: Services, settings: Callable[[], Settings], incoming: Incoming) -> Incoming | None:
    if incoming.message.is_bot:
        return None
    if incoming.type is MessageType.REPLY:
        return None if is_with_helper(services, settings, incoming) else incoming
    return incoming if incoming.expects_answer else as_help_question(services, settings(), incoming)


def receive(services: Services, job: Job) -> Incoming | Command | Revision | None:
    try:
        received = services.platforms[job.payload["platform"]].receive(job.payload["event"])
        # `model_copy` checks nothing, and a pending turn that cannot be read back would wait for ever.
        return received and received.model_validate(received.model_dump(warnings=False))
    except SHAPE_ERRORS as error:
        # The error's own text may quote the payload, token and all.
        raise Malformed(
            f"The job's event is malformed, or its platform is not set up ({type(error).__name__})."
        ) from None
