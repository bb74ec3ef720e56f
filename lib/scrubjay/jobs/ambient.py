"""In `ambientChannels`, the agent is given ordinary chatter too, a few seconds' worth at a time."""

from pydantic import BaseModel

from scrubjay.chat import Incoming, Message
from scrubjay.jobs.kind import Delivery
from scrubjay.jobs.turns import queue_turn
from scrubjay.queues.queue import Job
from scrubjay.storage.collection import HOUR_SECONDS, nothing_personal
from scrubjay.storage.records import Records
from scrubjay.turn.services import Services

BATCH_SECONDS = 10
SETTLE_SECONDS = 3
"""For the batch's last messages to be polled and logged."""
_KEPT_BATCHES = 50


class _Batches(BaseModel):
    last: dict[int, tuple[int, int, str]] = {}
    """The order of each batch's last message that may take a turn."""

    def add(self, message: Message) -> None:
        self.last[_batch(message)] = max(message.order, self.last.get(_batch(message), message.order))
        self.last = dict(sorted(self.last.items())[-_KEPT_BATCHES:])


BATCHES = Records("ambient", nothing_personal, _Batches, keep_seconds=HOUR_SECONDS)


def queue_batch(services: Services, incoming: Incoming) -> None:
    """For a message whose sender may ask. Anyone else's must not keep those before it from their turn."""
    incoming = incoming.model_copy(update={"answer_thread": incoming.message.thread})
    job = Job(
        f"ambient/{incoming.conversation}/{incoming.message.ts}", "ambient", incoming.model_dump(mode="json")
    )
    wait = (_batch(incoming.message) + 1) * BATCH_SECONDS - services.clock.time()
    services.queue.put(job, min(max(wait, 0), BATCH_SECONDS) + SETTLE_SECONDS)
    BATCHES.at(services.store, incoming.conversation).update(lambda batches: batches.add(incoming.message))


def run_batch(delivery: Delivery, incoming: Incoming) -> None:
    """Only a batch's last message takes a turn, and the rest come as its context."""
    message, batches = incoming.message, BATCHES.at(delivery.services.store, incoming.conversation).read()
    if message.order >= batches.last.get(_batch(message), message.order):
        queue_turn(delivery.services, incoming)


def _batch(message: Message) -> int:
    return int(message.date.timestamp() // BATCH_SECONDS)
