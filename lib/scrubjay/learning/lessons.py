"""What one line changes in memory: first decided with the model, and then applied by code alone."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice

from scrubjay.chat import Incoming
from scrubjay.learning import questions
from scrubjay.learning.questions import Question, Verdict
from scrubjay.memory.audience import Audience
from scrubjay.memory.record import Entity, Memory, fact, note_id
from scrubjay.memory.store import Changes, Contents, Memories, MemoryFile
from scrubjay.memory.unlearned import Lesson
from scrubjay.text.json_text import Json

MAX_RELATED, MAX_CANDIDATES = 5, 10
"""A new fact is compared with those that share its words, and with the newest of the rest."""

Ask = Callable[[Question], Json]


def decide(
    memories: Memories, said: Incoming, audience: Audience, is_admin: Callable[[str], bool], ask: Ask
) -> list[Lesson]:
    """Reads, and writes nothing. The model is shown only what this audience may change."""
    files = MemoryFile.of_facts(said.sender), MemoryFile.of_notes(said.sender.platform, audience.book)
    # A turn that is repeated after a crash hands in its line again.
    if any(_is_learned_from(said, each) for each in islice(memories.find(files[:1], None, ""), 100)):
        return []
    found = questions.read_extraction(ask(questions.extraction(said.message)), said.message)
    # Where nobody else can read it, what they say of their group is just something about them.
    is_note = found.is_about_group and not audience.is_personal
    lessons = []
    for text in found.facts:
        new = _memory(said, audience, text, is_note)
        candidates = _candidates(memories, files[is_note], new, audience)
        match _compare(new, candidates, ask):
            case "same", Memory() as old:
                lessons.append(Lesson(memory=new, same_as=old.id))
            case "replaces", Memory() as old:
                # A note with no author was written into its file by hand.
                if old.owner or (old.author and old.may_be_replaced_by(new.author, is_admin)):
                    lessons.append(Lesson(memory=new, replaces=old.id))
            case _:
                lessons.append(Lesson(memory=new))
    return lessons


def apply(memories: Memories, said: Incoming, lesson: Lesson) -> None:
    new = lesson.memory
    file = MemoryFile.of_notes(said.sender.platform, str(new.scope.book))
    memories.change(MemoryFile.of_facts(said.sender) if new.owner else file, partial(_changes, lesson))


def _changes(lesson: Lesson, contents: Contents) -> Changes:
    new = lesson.memory
    same = contents.get(new.id) or (lesson.same_as and contents.get(lesson.same_as))
    if same:
        # Forgetting it must withhold this message too.
        again = same.with_sources(*new.source)
        return {} if again == same else {same.id: again}
    if not (lesson.replaces and (old := contents.get(lesson.replaces))):
        return {new.id: new}
    # While the line waited, a tool, an operator or a later line may have corrected it.
    if old.date and new.date and old.date > new.date and old.source[:1] != new.source:
        return {new.id: new.closed_by(old.id)}
    return {old.id: old.closed_by(new.id), new.id: new}


def _memory(said: Incoming, audience: Audience, text: str, is_note: bool) -> Memory:
    made = fact(said.sender, audience.fact_scope, text, "learned", said.message.date)
    fields: dict[str, object] = {"author": said.sender.id, "channel": audience.folder, "source": (said.ref,)}
    if is_note:
        about = (Entity(type="book", id=audience.book),)
        fields |= {
            "id": note_id(str(said.ref), text),
            "owner": "",
            "about": about,
            "scope": audience.note_scope,
        }
    return made.model_copy(update=fields)


def _candidates(memories: Memories, file: MemoryFile, new: Memory, audience: Audience) -> list[Memory]:
    """Of the same scope only, or a DM could change what a public channel hears."""

    def is_rival(old: Memory) -> bool:
        return old.scope.book == new.scope.book and audience.may_change(old)

    related = islice(filter(is_rival, memories.recall([file], new.text, ())), MAX_RELATED)
    newest = islice(filter(is_rival, memories.find([file], None, "")), MAX_CANDIDATES)
    return list({old.id: old for old in chain(related, newest)}.values())[:MAX_CANDIDATES]


def _compare(new: Memory, candidates: list[Memory], ask: Ask) -> tuple[str, Memory | None]:
    if same := next((old for old in candidates if _plain(old.text) == _plain(new.text)), None):
        return "same", same
    texts, verdict = [old.text for old in candidates], Verdict()
    if candidates:
        verdict = questions.read_verdict(ask(questions.reconciliation(texts, new.text)), texts, new.text)
    return verdict.kind, candidates[verdict.old] if candidates else None


def _is_learned_from(said: Incoming, memory: Memory) -> bool:
    return memory.origin == "learned" and said.ref in memory.source


def _plain(text: str) -> str:
    return text.casefold().rstrip(".!")
