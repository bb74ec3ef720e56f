"""Memory going in and out of a turn: what its prompt is given, and the line that it leaves to be learned."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache, partial
from itertools import chain, islice

from scrubjay.chat import Incoming, Person, Revision, now
from scrubjay.errors import ConfigError
from scrubjay.history.log import RECENT_BYTES
from scrubjay.history.revisions import Revisions, revised, withdrawal_job
from scrubjay.layout import MessageRef, PersonRef
from scrubjay.memory.record import Entity, Memory
from scrubjay.memory.statements import statements_in
from scrubjay.memory.store import MemoryFile, best_first
from scrubjay.memory.unlearned import UNLEARNED, Line, forget_job, leave_line
from scrubjay.memory.workspace_memory import read_workspace_memory
from scrubjay.policy import LogRule
from scrubjay.queues.queue import QueueError
from scrubjay.settings import EVERY_PLACE
from scrubjay.storage.store import Store
from scrubjay.turn.ahead import ReadAhead
from scrubjay.turn.material import Recalled
from scrubjay.turn.prompt import Remembered, Rule
from scrubjay.turn.state import Turn

logger = logging.getLogger(__name__)

MAX_FACTS, MAX_UNLEARNED = 30, 10
MAX_CHARACTERS = 6000
"""Of one person's facts, and again of the sender's unlearned lines."""
MAX_WITH_SOURCE = 3
"""Of facts, and again of notes. Each may cost calls to the platform."""
_ASKS_FOR_SOURCE = re.compile(
    r"(?i)\b(?:where|when|how|who)\b.{0,60}\b(?:know|learn(?:ed|t)?|hear|heard|tell|told|say|said|"
    r"mention(?:ed)?|get that|find out)\b|\b(?:source|link)s?\b"
)


def recall(turn: Turn, ahead: ReadAhead, held: Collection[str]) -> Recalled:
    """`held` has the messages that the turn's Letta conversation holds already."""
    services, pool, audience, place = turn.services, turn.pool, turn.audience, turn.standing.situation.place
    servers = None, *filter(None, [turn.lookup.server])
    pages = {server: pool.submit(read_workspace_memory, services.store, server) for server in servers}
    unlearned = pool.submit(_unlearned, turn, ahead, held)
    people = {PersonRef(audience.sender.platform, person.id): person for person in _people(turn)}
    about = [*(Entity(type="user", id=ref.id) for ref in people), Entity(type="channel", id=place.channel.id)]
    text = turn.trigger.message.text
    passages, lines = (
        pool.submit(turn.lookup.passages_about, text),
        pool.submit(turn.lookup.lines_about, text),
    )
    notes = pool.submit(turn.memories.recall_notes, text, about)
    # A pass that ends just now has written its facts before it removes its lines.
    ahead.unlearned.result()

    def read_facts() -> dict[PersonRef, Future[list[Memory]]]:
        return {ref: pool.submit(services.memories.facts, ref) for ref in people}

    facts = read_facts()
    facts = read_facts() if turn.blocks.begin(audience, facts) else facts
    known, waiting = [], unlearned.result()
    for ref, person in people.items():
        readable = turn.memories.access.all_readable(facts[ref].result())
        matching = partial(services.memories.recall, [MemoryFile.of_facts(ref)], text)
        chosen = most_useful(readable, matching, MAX_FACTS)
        known.append(Remembered(person, chosen + waiting * (ref == audience.sender)))
    rules = [Rule("memory", server or EVERY_PLACE, page.result()) for server, page in pages.items()]
    places = dict.fromkeys(filter(None, [EVERY_PLACE, place.channel.server, place.parent, place.channel.id]))
    rules += [Rule("instructions", each, turn.settings.instructions.get(each, "")) for each in places]
    recalled = Recalled(known, notes.result(), [rule for rule in rules if rule.text])
    return recalled._replace(
        sources=_sources(turn, recalled),
        authors={note.id: turn.memories.author_of(note) for note in recalled.notes},
        has_knowledge=passages.result() is not None,
        passages=passages.result() or (),
        lines=lines.result(),
    )


def most_useful(
    memories: Sequence[Memory], matching: Callable[[], Iterable[Memory]], count: int
) -> list[Memory]:
    """Up to two thirds for being first in `matching`, and the rest for being new. Oldest first."""
    if len(memories) <= count and sum(len(each.text) for each in memories) <= MAX_CHARACTERS:
        return sorted(memories, key=_age)
    chosen: dict[str, Memory] = {}
    room, ids = MAX_CHARACTERS, {each.id for each in memories}
    best = islice((each for each in matching() if each.id in ids), count * 2 // 3)
    for memory in chain(best, reversed(memories)):
        if len(chosen) < count and memory.id not in chosen and (len(memory.text) <= room or not chosen):
            chosen[memory.id] = memory
            room -= len(memory.text)
    return sorted((memory for memory in memories if memory.id in chosen), key=_age)


def leave_for_learning(turn: Turn) -> None:
    """Runs beside the turn, so that the line is there for a question that comes at once in another place."""
    said, services = turn.trigger, turn.services
    if not (turn.own_settings.learning and isinstance(said, Incoming) and said.expects_answer):
        return
    typed = said.message.text if said.typed is None else said.typed
    if not (text := statements_in(typed)):
        return
    message = said.message.model_copy(update={"text": text, "attachments": (), "spoken": ""})
    line = Line(
        said=said.model_copy(update={"message": message, "quoted": None, "typed": None}),
        place=turn.standing.situation.place,
        is_guest=turn.audience.is_guest,
    )
    try:
        if not turn.memories.access.preferences(said.sender.id).is_paused:
            leave_line(services.store, services.queue, line, turn.settings, services.clock.time())
    except (ConfigError, QueueError) as error:
        logger.warning("A learning pass was not queued. %s", error)


def take_back_from_learning(turn: Turn) -> None:
    """Drop the lines whose facts a tool has ended. What it has erased is then forgotten, as if by command."""
    said, memories = turn.trigger, turn.memories
    lines = set(memories.outdated)
    # A request to forget has been carried out, and a pass must not apply it to another line.
    if turn.report.is_withdrawn or memories.has_erased_facts:
        lines.add(said.ref)
    if lines:
        UNLEARNED.at(turn.services.store, said.sender).update(lambda saved: saved.remove(*lines))
    if turn.report.is_withdrawn:
        # The deletion's own job may have run before a tool saved something from the message.
        deletion = Revision(channel=said.channel, ts=said.message.ts, text=None, date=now())
        turn.services.queue.put(withdrawal_job(deletion))
    if memories.has_erased_facts:
        turn.services.queue.put(forget_job(said))


def as_they_stand(
    store: Store, rule: LogRule, lines: Sequence[Line], unflushed: Sequence[str]
) -> Iterator[Line]:
    """After any edit, and without those whose message has been deleted, erased or forgotten."""
    overlay_of = cache(
        lambda folder: Revisions(store, folder).read_ahead(unflushed).typed_overlay(RECENT_BYTES)
    )
    for line in lines:
        said, folder = line.said, line.said.channel.folder
        for message in revised([said.message], overlay_of(folder)):
            text = statements_in(message.text)
            if text and rule.may_record(folder, message):
                edited = said.model_copy(update={"message": message.model_copy(update={"text": text})})
                yield line if message.text == said.message.text else line.model_copy(update={"said": edited})


def _unlearned(turn: Turn, ahead: ReadAhead, held: Collection[str]) -> list[Memory]:
    """Those that the conversation holds stay out, so that a provider can reuse its cached prompt."""
    if not turn.own_settings.learning:
        return []
    rule, trigger = turn.standing.situation.log_rule, turn.trigger
    given = {MessageRef(trigger.channel.folder, ts) for ts in (*held, trigger.message.ts)}
    lines = [
        line
        for line in ahead.unlearned.result().to_learn(turn.settings)
        if not (line.is_refused or line.said.ref in given) and turn.memories.access.may_read(line.as_memory())
    ]
    current = as_they_stand(turn.services.store, rule, lines, ahead.unflushed.result())
    standing = [line.as_memory() for line in current]
    return most_useful(standing, partial(best_first, standing, trigger.message.text), MAX_UNLEARNED)


def _people(turn: Turn) -> list[Person]:
    """The sender, and those mentioned who allow it."""
    message = turn.trigger.message
    mentioned = [person for person in message.mentions if person.id != message.author.id]
    wishes = turn.pool.map(turn.memories.access.preferences, [person.id for person in mentioned])
    return [message.author, *(p for p, wish in zip(mentioned, wishes, strict=True) if not wish.is_private)]


def _sources(turn: Turn, recalled: Recalled) -> dict[str, str]:
    """A link is some forty tokens, so a turn has them only when it is asked. `find_memories` has them too."""
    text = turn.trigger.message.text
    if not _ASKS_FOR_SOURCE.search(text):
        return {}
    facts = sorted((fact for known in recalled.people for fact in known.facts), key=_age)
    likeliest = {each.id: each for each in chain(best_first(facts, text), reversed(facts))}
    asked_about = [*islice(likeliest.values(), MAX_WITH_SOURCE), *recalled.notes[:MAX_WITH_SOURCE]]
    return {memory.id: turn.sources.of(memory) for memory in asked_about}


def _age(memory: Memory) -> float:
    return memory.date.timestamp() if memory.date else 0
