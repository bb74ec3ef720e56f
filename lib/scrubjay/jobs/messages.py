"""The message job: log what was said, and queue up for a turn if it was said to the bot."""

import threading
from collections.abc import Callable

from cachetools import LRUCache

from scrubjay.chat import Command, Incoming, Revision
from scrubjay.errors import Malformed
from scrubjay.history.revisions import Revisions
from scrubjay.jobs.ambient import queue_batch
from scrubjay.jobs.commands import run_command
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.queues.queue import Job
from scrubjay.settings import load_settings
from scrubjay.text.json_text import SHAPE_ERRORS
from scrubjay.turn.access import may_ask
from scrubjay.turn.conversation import conversation_record
from scrubjay.turn.hearing import log_message
from scrubjay.turn.inbox import Inbox, Ticket
from scrubjay.turn.order import take_turn
from scrubjay.turn.services import Services


class Messages:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._threads_without_bot: LRUCache[str, bool] = LRUCache(10_000)
        self._lock = threading.Lock()

    def run(self, job: Job, free_lane: Callable[[], None]) -> None:
        services = self._services
        match receive(services, job):
            case Command() as command:
                free_lane()
                run_command(services, command)
            case Revision() as revision:
                self._revise(revision)
            case Incoming() as incoming if incoming.expects_answer and not incoming.message.is_bot:
                take_turn(services, Ticket(job=job, incoming=incoming), free_lane)
            case Incoming() as incoming if job.round and (begun := self._ticket_of(job, incoming)):
                # It was for the bot when it was first read: the message that it replies to has gone since.
                take_turn(services, Ticket(job=job, incoming=begun.incoming), free_lane)
            case Incoming() as incoming:
                self._overhear(job, incoming, free_lane)

    def _ticket_of(self, job: Job, incoming: Incoming) -> Ticket | None:
        path = Ticket(job=job, incoming=incoming).path
        return Inbox(self._services.store, incoming.conversation).read(path)

    def _overhear(self, job: Job, incoming: Incoming, free_lane: Callable[[], None]) -> None:
        services, message = self._services, incoming.message
        settings = load_settings(services.store)
        # A reply in a thread may turn out to need its place in the inbox before the next message.
        log_message(services, settings, incoming, once_safe=(lambda: None) if message.thread else free_lane)
        if message.is_bot or message.is_blank:
            return
        if self._bot_is_in_thread(incoming):
            reply = incoming.model_copy(update={"replies_to_bot": True})
            take_turn(services, Ticket(job=job, incoming=reply), free_lane)
        elif incoming.channel.id in settings.ambient_channels and may_ask(services, settings, incoming):
            queue_batch(services, incoming)

    def _revise(self, revision: Revision) -> None:
        store, folder = self._services.store, revision.channel.folder
        # A channel with no log may be one that is closed to the bot.
        if store.stat(f"{folder}/log.jsonl"):
            with Revisions(store, folder) as revisions:
                revisions.record([revision])

    def _bot_is_in_thread(self, incoming: Incoming) -> bool:
        if incoming.message.thread is None:
            return False
        services, conversation = self._services, incoming.conversation
        # The inbox first: a turn that ends meanwhile then shows in the record.
        if Inbox(services.store, conversation).waiting():
            return True
        if conversation_record(services.store, conversation).read().own_messages:
            return True
        # Only the platform knows of threads that are older than the workspace. It is asked once for each.
        with self._lock:
            if conversation in self._threads_without_bot or not services.config.context_message_count:
                return False
        try:
            thread = services.platforms[incoming.channel.platform].history(incoming, None)
        except Unavailable:
            raise
        except PlatformError:
            return False
        if any(message.is_own for message in thread):
            return True
        with self._lock:
            self._threads_without_bot[conversation] = True
        return False


def receive(services: Services, job: Job) -> Incoming | Command | Revision | None:
    try:
        received = services.platforms[job.payload["platform"]].receive(job.payload["event"])
        # `model_copy` checks nothing, and a ticket that cannot be read back would wait for ever.
        return received and received.model_validate(received.model_dump(warnings=False))
    except SHAPE_ERRORS as error:
        # The error's own text may quote the payload, token and all.
        raise Malformed(
            f"The job's event is malformed, or its platform is not set up ({type(error).__name__})."
        ) from None
