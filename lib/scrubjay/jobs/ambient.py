"""In `ambientChannels`, the agent hears ordinary chatter too, a few seconds' worth at a time."""

from collections.abc import Callable
from itertools import islice

from pydantic import ValidationError

from scrubjay.chat import Channel, Incoming, Message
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
    wait = (_batch(incoming.message) + 1) * BATCH_SECONDS - services.clock.time()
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
    later = [other for other in batch if other.order > message.order]
    is_last = not (later and _any_has_job(services, incoming.channel, later))
    if is_last or Inbox(services.store, incoming.conversation).read(ticket.path):
        take_turn(services, ticket, free_lane)


def _any_has_job(services: Services, channel: Channel, messages: list[Message]) -> bool:
    """A message that can take no turn must not keep those before it from theirs."""
    settings = load_settings(services.store)
    # One for each person, since asking may cost a call for their roles.
    by_person = {m.author.id: m for m in messages if not (m.is_bot or m.is_blank)}
    return any(may_ask(services, settings, Incoming(channel=channel, message=m)) for m in by_person.values())


def _batch(message: Message) -> float:
    return message.date.timestamp() // BATCH_SECONDS
