"""The withdraw job: what was learned from a message goes when it is deleted, or edited not to say it."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from scrubjay.chat import Channel, Id
from scrubjay.erasure.forget import Choice, Forget
from scrubjay.errors import Malformed
from scrubjay.history.log import RECENT_BYTES, ChannelLog
from scrubjay.history.revisions import Revisions
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.layout import MessageRef, PersonRef
from scrubjay.memory.record import Memory
from scrubjay.memory.statements import share_told
from scrubjay.memory.store import Changes, Contents, MemoryFile
from scrubjay.memory.unlearned import UNLEARNED, is_unlearned
from scrubjay.settings import load_settings
from scrubjay.text.json_text import Json, encode
from scrubjay.turn.services import Services


class Withdrawn(Payload):
    channel: Channel
    ts: Id


def run_withdrawal(delivery: Delivery, payload: Withdrawn) -> None:
    services, channel = delivery.services, payload.channel
    if not (platform := services.platforms.get(channel.platform)):
        raise Malformed("The job names no platform that is set up.")
    overlay = Revisions(services.store, channel.folder).typed_overlay(RECENT_BYTES)
    line = _logged(services, channel, payload.ts) if payload.ts in overlay else None
    if not line or line.get("isBot"):
        return
    before, after = str(line.get("text")), overlay[payload.ts]

    def is_unsaid(memory: Memory) -> bool:
        if after is None:
            return True
        # A pass reads an edited line as it stands.
        told = 0 if is_unlearned(memory) else share_told(memory.text, before)
        return bool(told) and share_told(memory.text, after) <= told / 2

    person = PersonRef(channel.platform, str(line.get("user")))
    # The channel may have been public or private when the message was said.
    books = {channel.id, channel.server, platform.locate(channel, load_settings(services.store)).parent}
    notes = [MemoryFile.of_notes(person.platform, book) for book in books if book]
    _withdraw(services, person, MessageRef(channel.folder, payload.ts), notes, is_unsaid)


def _logged(services: Services, channel: Channel, ts: str) -> Json | None:
    """The message's line. A deletion does not say whose message it was."""
    backlog = services.backlogs.get(channel.platform)
    if not (backlog and (position := backlog.position_of(ts))):
        return None
    for stretch in ChannelLog(services.store, channel.folder).stretches():
        if line := next((each for each in stretch.holding(encode(ts)) if each.get("ts") == ts), None):
            return line
        # No line was added to the log before it was said.
        if stretch.back_to < services.clock.time():
            added = datetime.fromtimestamp(max(stretch.back_to, 0), UTC)
            if backlog.position_at(added) < position:
                break
    return None


def _withdraw(
    services: Services,
    person: PersonRef,
    message: MessageRef,
    notes: list[MemoryFile],
    is_unsaid: Callable[[Memory], bool],
) -> None:
    """Take the message from the sources of the person's memories, and forget those that have no other."""

    def rests_on_it(memory: Memory) -> bool:
        return message in memory.source and memory.is_by(person.id) and is_unsaid(memory)

    def is_lost(memory: Memory) -> bool:
        return len(memory.source) == 1 and rests_on_it(memory)

    files = [MemoryFile.of_facts(person), *notes]
    # The lines first: a pass that ends just now has written its memories before it removes its line.
    waiting = [line.as_memory() for line in UNLEARNED.at(services.store, person).read().lines]
    stored = [
        memory
        for file in (*files, *(each.versions for each in files))
        for memory in services.memories.of_person(file, person.id)
    ]
    if any(map(is_lost, [*waiting, *stored])):
        # People delete a message to post it again without its typo, so what repeats it stays.
        choice = Choice(is_lost, takes_along=lambda earlier: False, takes_repeats=False)
        Forget(services, person).run(files, choice)
    if any(map(rests_on_it, stored)):
        for file in files:
            services.memories.change(file, partial(_without_source, message, rests_on_it))


def _without_source(message: MessageRef, rests_on_it: Callable[[Memory], bool], now: Contents) -> Changes:
    return {
        each.id: each.model_copy(update={"source": tuple(ref for ref in each.source if ref != message)})
        for each in now.oldest_first()
        if rests_on_it(each)
    }
