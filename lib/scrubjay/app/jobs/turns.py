"""The jobs for turns that no question started: a stored trigger, a lost turn, and ambient chatter."""

from pydantic import BaseModel

from scrubjay.app.jobs.kind import Delivery, Payload
from scrubjay.core.chat import Incoming, Message
from scrubjay.core.clock import ABANDONED_SECONDS
from scrubjay.core.layout import ConversationRef
from scrubjay.storage.collection import HOUR_SECONDS, nothing_personal
from scrubjay.storage.queues.queue import Job, Later
from scrubjay.storage.records import Records
from scrubjay.storage.store import Files
from scrubjay.turn.drain import drain, submit
from scrubjay.turn.pending import PENDING, AnyTrigger, PendingTurn, conversation_at
from scrubjay.turn.services import Services

BATCH_SECONDS = 10
"""In `ambientChannels` the agent is given ordinary chatter too, this many seconds' worth at a time."""
SETTLE_SECONDS = 3
"""How long a batch waits for its last messages to be polled and logged."""
_KEPT_BATCHES = 50


class TurnPayload(Payload):
    trigger: AnyTrigger


class Drain(Payload):
    conversation: str


def queue_turn(services: Services, trigger: AnyTrigger) -> None:
    """Queue a turn. The job holds the whole trigger, so no later change can keep it from being repeated."""
    name = f"turn/{trigger.conversation}/{trigger.message.ts}"
    services.queue.put(Job(name, "turn", TurnPayload(trigger=trigger).model_dump(mode="json")))


def run_turn(delivery: Delivery, turn: TurnPayload) -> Later | None:
    return submit(delivery.services, PendingTurn(job=delivery.job, trigger=turn.trigger))


def run_drain(delivery: Delivery, payload: Drain) -> Later | None:
    return drain(delivery.services, ConversationRef.parse(payload.conversation))


def abandoned(services: Services, files: Files) -> set[ConversationRef]:
    old = PENDING.unchanged_since(files, services.clock.time() - ABANDONED_SECONDS)
    return {conversation_at(path) for path, _ in old}


def revive(services: Services) -> None:
    """Queue a job for each conversation with a pending turn whose own job seems to be lost."""
    now = services.clock.time()
    for conversation in abandoned(services, services.store):
        services.queue.put(
            Job(f"drain/{conversation}/{now:.0f}", "drain", {"conversation": str(conversation)})
        )


class _Batches(BaseModel):
    last: dict[int, tuple[int, int, str]] = {}
    """For each batch, the `Message.order` of its last message whose sender may ask."""

    def add(self, message: Message) -> None:
        self.last[_batch(message)] = max(message.order, self.last.get(_batch(message), message.order))
        self.last = dict(sorted(self.last.items())[-_KEPT_BATCHES:])


BATCHES = Records("ambient", nothing_personal, _Batches, keep_seconds=HOUR_SECONDS)
"""The batches of messages in `ambientChannels`. If it is lost, those are not answered."""


def queue_batch(services: Services, incoming: Incoming) -> None:
    """Add an ambient message to its batch.

    Its sender must be allowed to ask, or a refused last message would cost the whole batch its turn.
    """
    incoming = incoming.model_copy(update={"answer_thread": incoming.message.thread})
    job = Job(
        f"ambient/{incoming.conversation}/{incoming.message.ts}", "ambient", incoming.model_dump(mode="json")
    )
    wait = (_batch(incoming.message) + 1) * BATCH_SECONDS - services.clock.time()
    services.queue.put(job, min(max(wait, 0), BATCH_SECONDS) + SETTLE_SECONDS)
    BATCHES.at(services.store, incoming.conversation).update(lambda batches: batches.add(incoming.message))


def run_batch(delivery: Delivery, incoming: Incoming) -> None:
    """Queue a turn if this is its batch's last message. The others come as its context."""
    message, batches = incoming.message, BATCHES.at(delivery.services.store, incoming.conversation).read()
    if message.order >= batches.last.get(_batch(message), message.order):
        queue_turn(delivery.services, incoming)


def _batch(message: Message) -> int:
    return int(message.date.timestamp() // BATCH_SECONDS)
