"""In `ambientChannels`, the agent hears ordinary chatter too, a few seconds' worth at a time."""

import time
from collections.abc import Callable
from itertools import islice

from pydantic import ValidationError

from scrubjay.chat import Incoming, Message
from scrubjay.errors import Malformed
from scrubjay.history.log import ChannelLog
from scrubjay.queues.queue import Job
from scrubjay.settings import load_settings
from scrubjay.turn.access import may_ask
from scrubjay.turn.inbox import Inbox, Ticket
from scrubjay.turn.order import take_turn
from scrubjay.turn.services import Services

BATCH_SECONDS = 10
SETTLE_SECONDS = 3
"""For the batch's last messages to be polled and logged."""
_SEARCHED_LINES = 200


def queue_batch(services: Services, incoming: Incoming) -> None:
    incoming = incoming.model_copy(update={"answer_thread": incoming.message.thread})
    job = Job(
        f"ambient/{incoming.conversation}/{incoming.message.ts}", "ambient", incoming.model_dump(mode="json")
    )
    wait = (_batch(incoming.message) + 1) * BATCH_SECONDS - time.time()
    services.queue.put(job, min(max(wait, 0), BATCH_SECONDS) + SETTLE_SECONDS)


def run_batch(services: Services, job: Job, free_lane: Callable[[], None]) -> None:
    """Only a batch's last message takes a turn, and the rest come as its context."""
    try:
        ticket = Ticket(job=job, incoming=Incoming.model_validate(job.payload))
    except ValidationError:
        raise Malformed("An ambient job needs a message.") from None
    incoming, message = ticket.incoming, ticket.incoming.message
    if incoming.channel.platform not in services.platforms:
        raise Malformed("The job's platform is not set up.")
    recent = islice(ChannelLog(services.store, incoming.channel.folder).recent(), _SEARCHED_LINES)
    batch = (m for m in recent if m.thread == message.thread and _batch(m) == _batch(message))
    is_last = not any(other.order > message.order and _has_job(services, incoming, other) for other in batch)
    if is_last or Inbox(services.store, incoming.conversation).read(ticket.path):
        take_turn(services, ticket, free_lane)


def _has_job(services: Services, beside: Incoming, message: Message) -> bool:
    """A message that can take no turn must not keep those before it from theirs."""
    if message.is_bot or message.is_blank:
        return False
    incoming = Incoming(channel=beside.channel, message=message)
    return may_ask(services, load_settings(services.store), incoming)


def _batch(message: Message) -> float:
    return message.date.timestamp() // BATCH_SECONDS
