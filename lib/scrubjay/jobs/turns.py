"""The jobs that carry turns: one for a trigger that no platform sent, and one that revives a conversation."""

from scrubjay.deadlines import ABANDONED_SECONDS
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.layout import ConversationRef
from scrubjay.queues.queue import Job, Later
from scrubjay.storage.store import Files
from scrubjay.turn.drain import drain, submit
from scrubjay.turn.pending import PENDING, AnyTrigger, PendingTurn, conversation_at
from scrubjay.turn.services import Services


class TurnPayload(Payload):
    trigger: AnyTrigger


class Drain(Payload):
    conversation: str


def queue_turn(services: Services, trigger: AnyTrigger) -> None:
    """The job holds the whole trigger, so nothing that changes later can keep it from being repeated."""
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
    """A pending turn is some job's to answer, unless the queue has lost that job."""
    now = services.clock.time()
    for conversation in abandoned(services, services.store):
        services.queue.put(
            Job(f"drain/{conversation}/{now:.0f}", "drain", {"conversation": str(conversation)})
        )
