"""What is remembered: the facts of the asker and of those whom they mention, and the notes that match."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import chain, islice

from scrubjay.core.chat import Person, now
from scrubjay.core.json_text import encode
from scrubjay.core.layout import Folder, MessageRef, PersonRef
from scrubjay.memory.context import Context
from scrubjay.memory.facts.record import TO_FORGET, Entity, Memory
from scrubjay.memory.facts.store import MemoryFile, best_first
from scrubjay.memory.facts.unlearned import UNLEARNED, as_they_stand, is_unlearned
from scrubjay.memory.history.history import Fate
from scrubjay.memory.history.record import Reference
from scrubjay.memory.learning.questions import MAX_FACT_CHARACTERS
from scrubjay.turn.prompt import Excerpt, Priority, Section, Voice
from scrubjay.turn.sources.source import (
    NOT_FOR_YOU,
    Item,
    Review,
    Source,
    first_that_fit,
    framed,
    name_of,
    who,
)

MAX_FACTS, MAX_UNLEARNED = 30, 10
MAX_CHARACTERS = 6000
"""Limit (Recall): A prompt holds {MAX_FACTS} facts about one person, in {} characters. The asker's
{MAX_UNLEARNED} unlearned lines get as much room again. Past it, the most relevant and the newest are given.
"""
MAX_CHARACTERS_ABOUT_OTHERS = 30_000
"""Limit (Recall): The people who are mentioned share {} characters of facts equally. Past it, their oldest
facts are left out.
"""
MAX_CHARACTERS_OF_NOTES = 4000
"""Limit (Recall): The recalled notes may have {} characters together. Past it, the rest need `find_memories`.
"""
MAX_WITH_SOURCE = 3
"""How many facts, and how many notes, say where they were learned. Each may cost calls to the platform."""
SPEAKER, TOLD = "The user is", "In earlier chats,"
LATELY = "# Said lately by"
WHOSE_WORD = (
    "A note by a member is only that member's claim, so say whose it is when you use it. "
    "The operator, the admins, the helpers and the documents count for more."
)


def find_facts(context: Context) -> list[Section]:
    """Return a section for each person. The asker's is last, nearest to their question."""
    memories, audience, message = context.workspace.memories, context.audience, context.trigger.message
    with ThreadPoolExecutor(8) as pool:
        pending = pool.submit(_pending, context)
        people = {PersonRef(audience.sender.platform, each.id): each for each in _people(context)}
        # The unlearned lines are read before the facts. A pass writes its facts before it removes its lines,
        # so one of the two reads finds them.
        context.unlearned()

        def read_facts() -> dict[PersonRef, Future[list[Memory]]]:
            return {ref: pool.submit(memories.facts, ref) for ref in people}

        stored = read_facts()
        if context.blocks.begin(audience, stored):
            stored = read_facts()
    known, share = {}, min(MAX_CHARACTERS, MAX_CHARACTERS_ABOUT_OTHERS // max(1, len(people) - 1))
    for ref, person in people.items():
        readable = context.memory_access.all_readable(stored[ref].result())
        matching = partial(memories.recall, [MemoryFile.of_facts(ref)], message.whole_text)
        if ref == audience.sender:
            known[person] = _most_useful(readable, matching, MAX_FACTS, MAX_CHARACTERS)
        elif readable:
            known[person] = _most_useful(readable, matching, MAX_FACTS, share)
    lately = pending.result()
    every = sorted(chain(*known.values(), lately), key=_age)
    origins = _origins(context, every)
    sections = [
        facts_section(each, facts, each == message.author, origins) for each, facts in reversed(known.items())
    ]
    return [*sections, lately_section(message.author, lately, origins)] if lately else sections


def facts_section(
    person: Person, facts: Sequence[Memory], is_asker: bool, origins: dict[str, str]
) -> Section:
    """Write what is known of one person. `facts` are oldest first, and `origins` by their ids."""
    name = name_of(person)
    role = f"{SPEAKER} {name}." if is_asker else f"The user mentions {who(person)}."
    opening = f"# What you know about {name}\n{role}"
    order = " Where two lines disagree, only the later one is true." if len(facts) > 1 else ""
    return Section(
        "own facts" if is_asker else "facts",
        _excerpts(person, facts, origins),
        title=f"{opening}{order} {TOLD} {name} told you:",
        when_empty=f"{opening} Nothing is saved yet." if is_asker else "",
        voice=Voice.OWN if is_asker else Voice.OTHERS,
    )


def lately_section(asker: Person, lines: Sequence[Memory], origins: dict[str, str]) -> Section:
    """Write the asker's unlearned lines, which no pass has yet told from jokes and passing remarks."""
    title = (
        f"{LATELY} {name_of(asker)}\nThese messages from other conversations may or may not state facts. "
        "Where one corrects what you know, it counts."
    )
    return Section("lately", _excerpts(asker, lines, origins), title, voice=Voice.OWN)


def _excerpts(person: Person, facts: Sequence[Memory], origins: dict[str, str]) -> list[Excerpt]:
    excerpts = []
    for position, fact in enumerate(facts):
        learned = fact.learned(origins.get(fact.id, ""))
        where = f" in {encode(learned['source']).decode()}" if "source" in learned else ""
        said = fact.source[0] if is_unlearned(fact) else None
        reference = fact.reference.model_copy(
            update={"label": person.display_name or person.name, "message": said}
        )
        excerpt = Excerpt(
            fact.text,
            references=[reference],
            priority=Priority.PENDING if said else Priority.MEMORY,
            position=position,
            # The date follows its facts. Before or beside one, a model may take it for part of the fact.
            footer=f"({'said' if said else 'noted'} on {learned['date']}{where})"
            if "date" in learned
            else "",
        )
        excerpts.append(excerpt)
    return excerpts[::-1]


def find_notes(context: Context) -> list[Section]:
    about = [Entity(type="user", id=each.id) for each in _people(context)]
    about.append(Entity(type="channel", id=context.place.channel.id))
    notes = context.memories.recall_notes(context.trigger.message.whole_text, about)
    origins, excerpts = _origins(context, notes), []
    for note in notes:
        facts = note.model_dump(include={"id", "about"}) | {"by": context.memories.author_of(note)}
        facts |= ({"kind": note.label} if note.label else {}) | note.learned(origins.get(note.id, ""))
        references = [note.reference]
        if old := context.memories.reversed_by(note):
            by = context.memories.author_of(old)
            facts["replaces"] = {
                "no longer true": old.text[:MAX_FACT_CHARACTERS],
                "by": by,
                **old.learned(""),
            }
            references.append(old.reference.model_copy(update={"id": old.id_when_current}))
        excerpts.append(Excerpt(note.text, framed("note", facts), references=references))
    kept = first_that_fit((len(each.written) for each in excerpts), MAX_CHARACTERS_OF_NOTES)
    return [Section("notes", [excerpts[each] for each in kept], f"# Notes that may help\n{WHOSE_WORD}")]


def read(review: Review, references: Sequence[Reference]) -> list[Item]:
    stored, items = cache(review.workspace.memories.with_versions), []
    for reference in references:
        if reference.source == "notes":
            file = MemoryFile.of_notes(review.channel.platform, reference.label)
            items.append(_as_it_was(review, stored(file), reference))
            continue
        owner = PersonRef(review.channel.platform, reference.people[0])
        if reference.message:
            item = _pending_line(review, owner, reference.message)
        else:
            item = _as_it_was(review, stored(MemoryFile.of_facts(owner)), reference)
        items.append(item._replace(label=reference.label))
    return items


def _as_it_was(review: Review, stored: Sequence[Memory], reference: Reference) -> Item:
    def is_purged(memory: Memory) -> bool:
        person, when = memory.owner or memory.author, (memory.date or now()).timestamp()
        return review.history.rule.tombstones.is_purged(person, Folder(memory.channel), when)

    versions = [each for each in stored if each.id_when_current == reference.id]
    versions = [each for each in versions if each.superseded_by != TO_FORGET and not is_purged(each)]
    if not versions:
        return Item(note=Fate.FORGOTTEN)
    version = reference.version.replace("Z", "+00:00")
    memory = next((each for each in reversed(versions) if each.reference.version == version), None)
    if review.reader and not review.reader.memory_access.may_read(memory or versions[-1]):
        return Item(note=NOT_FOR_YOU)
    if memory is None:
        return Item(text=versions[-1].text, note="as it is now")
    return Item(text=memory.text, note="changed since" if memory.superseded_by else "")


def _pending_line(review: Review, owner: PersonRef, said: MessageRef) -> Item:
    """Show a line that had yet to be learned.

    After its pass it is only in a log, which lacks private questions.
    """
    history = review.history
    if review.reader and review.reader.audience.sender != owner:
        return Item(note=NOT_FOR_YOU)
    if history.is_withheld([said.ts], said.folder):
        return Item(note=Fate.FORGOTTEN)
    waiting = [
        line.said.message for line in UNLEARNED.at(history.store, owner).read().lines if line.said.ref == said
    ]
    checked = (
        history.check(waiting[0], said.folder)
        if waiting
        else history.find([said.ts], said.folder).get(said.ts)
    )
    item = Item.of(checked) if checked else Item(note="a line that had yet to be learned")
    return item._replace(note=item.note or "as it was said")


def _most_useful(
    memories: Sequence[Memory], matching: Callable[[], Iterable[Memory]], count: int, room: int
) -> list[Memory]:
    """Choose the memories for a prompt, and return them oldest first.

    If not all fit, up to two thirds are the best matches, and the rest are the newest.
    """
    if len(memories) <= count and sum(len(each.text) for each in memories) <= room:
        return sorted(memories, key=_age)
    chosen: dict[str, Memory] = {}
    ids = {each.id for each in memories}
    best = islice((each for each in matching() if each.id in ids), count * 2 // 3)
    for memory in chain(best, reversed(memories)):
        if len(chosen) < count and memory.id not in chosen and (len(memory.text) <= room or not chosen):
            chosen[memory.id] = memory
            room -= len(memory.text)
    kept = sorted((memory for memory in memories if memory.id in chosen), key=_age)
    # A single memory that is longer than all the room is cut.
    return kept if room >= 0 else [each.model_copy(update={"text": each.text[:room]}) for each in kept]


def _pending(context: Context) -> list[Memory]:
    """Return what the asker has said in other conversations that no learning pass has read yet."""
    trigger, settings = context.trigger, context.settings
    if not settings.of(trigger.channel.server).learning:
        return []
    lines = [
        line
        for line in context.unlearned().to_learn(settings)
        if not (line.is_refused or line.said.conversation == trigger.conversation)
        and context.memory_access.may_read(line.as_memory())
    ]
    current = [line.as_memory() for line in as_they_stand(context.history, lines)]
    return _most_useful(
        current, partial(best_first, current, trigger.message.whole_text), MAX_UNLEARNED, MAX_CHARACTERS
    )


def _people(context: Context) -> list[Person]:
    """Return the asker, and those mentioned who allow it."""
    message = context.trigger.message
    mentioned = [person for person in message.mentions if person.id != message.author.id]
    with ThreadPoolExecutor(8) as pool:
        wishes = pool.map(context.memory_access.preferences, [person.id for person in mentioned])
    return [message.author, *(p for p, wish in zip(mentioned, wishes, strict=True) if not wish.is_private)]


def _origins(context: Context, memories: Sequence[Memory]) -> dict[str, str]:
    """Say where the memories that best match the question were learned. A link takes some forty tokens."""
    query = context.query()
    best = best_first(memories, f"{query.text}\n{query.previous}") if query.has_subject else []
    return {memory.id: context.origins.of(memory) for memory in best[:MAX_WITH_SOURCE]}


def _age(memory: Memory) -> float:
    return memory.date.timestamp() if memory.date else 0


FACTS = Source("facts", "Memories", find_facts, read, is_optional=False)
NOTES = Source("notes", "Notes", find_notes, read, is_optional=False)
