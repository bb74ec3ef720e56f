"""What one line changes in memory: first decided with the model, and then applied by code alone."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice

from scrubjay.core.chat import Incoming
from scrubjay.core.json_text import Json
from scrubjay.memory.facts.access import Authority, MemoryAccess
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.record import Entity, Memory, fact, note_id
from scrubjay.memory.facts.store import Changes, Contents, Memories, MemoryFile
from scrubjay.memory.facts.unlearned import MemoryUpdate
from scrubjay.memory.learning import questions
from scrubjay.memory.learning.questions import Question, Verdict
from scrubjay.text.statements import is_about_speaker
from scrubjay.text.terms import terms

MAX_RELATED, MAX_CANDIDATES = 5, 10
"""A new fact is compared with those that share its words, and with the newest of the rest."""

Ask = Callable[[Question], Json]


def decide(
    memories: Memories, said: Incoming, access: MemoryAccess, authority: Authority, ask: Ask
) -> list[MemoryUpdate]:
    """Decide what a line changes, and write nothing.

    The model is shown only what the speaker may change from there.
    """
    audience, author = access.audience, said.message.author
    files = MemoryFile.of_facts(said.sender), MemoryFile.of_notes(said.sender.platform, audience.book)
    # A turn that is repeated after a crash hands in its line again.
    if any(_is_learned_from(said, each) for each in islice(memories.find(files[:1], None, ""), 100)):
        return []
    found = questions.read_extraction(ask(questions.extraction(said.message)), said.message)
    updates = []
    for text in found.facts:
        # Where nobody else can read it, what they say of their group is just something about them.
        is_personal = audience.is_personal or is_about_speaker(text, author.name, author.display_name)
        is_note = found.is_about_group and not is_personal
        new = _memory(said, audience, text, is_note)
        candidates = _candidates(memories, files[is_note], new, access, authority)
        # The agent may have saved it by tool in its turn, and left standing what it corrects.
        twin = next((c.id for c in candidates if c.source[:1] == new.source and _is_close(c, new)), None)
        kind, old = _compare(new, [each for each in candidates if each.source[:1] != new.source], ask)
        # An admin who repeats a member's note makes it their own word.
        if kind == "same" and old and not old.is_by(new.author):
            kind = "replaces"
        if not old or kind == "new":
            updates.append(MemoryUpdate(memory=new, same_as=twin))
        elif kind == "same":
            updates.append(MemoryUpdate(memory=new, same_as=old.id))
        else:
            updates.append(MemoryUpdate(memory=new, same_as=twin, replaces=old.id))
    return updates


def apply(memories: Memories, said: Incoming, update: MemoryUpdate) -> None:
    new = update.memory
    file = MemoryFile.of_notes(said.sender.platform, str(new.scope.book))
    memories.change(MemoryFile.of_facts(said.sender) if new.owner else file, partial(_changes, update))


def _changes(update: MemoryUpdate, contents: Contents) -> Changes:
    new, stored = update.memory, contents.get(update.memory.id)
    same = stored if stored and stored.text == new.text else contents.get(update.same_as or "")
    # Forgetting it must withhold this message too.
    kept = same.with_sources(*new.source) if same else new
    if same and same.id != update.same_as:
        # The pass was not shown these very words, since their place has closed. They now come from here.
        kept = kept.model_copy(update={"channel": new.channel, "parent": new.parent})
    changes = {} if kept == same else {kept.id: kept}
    if not (old := contents.get(update.replaces or "")) or old.id == kept.id:
        return changes
    # While the line waited, a tool, an operator or a later line may have corrected it.
    if old.date and new.date and old.date > new.date:
        return changes if same else {new.id: new.closed_by(old.id)}
    return {old.id: old.closed_by(kept.id), **changes}


def _memory(said: Incoming, audience: Audience, text: str, is_note: bool) -> Memory:
    made = fact(said.sender, audience.fact_scope, text, "learned", said.message.date)
    fields: dict[str, object] = {"author": said.sender.id, "source": (said.ref,), **audience.origin}
    if is_note:
        about = (Entity(type="book", id=audience.book),)
        fields |= {
            "id": note_id(str(said.ref), text),
            "owner": "",
            "author_name": said.message.author.display_name or said.message.author.name,
            "about": about,
            "scope": audience.note_scope,
        }
    return made.model_copy(update=fields)


def _candidates(
    memories: Memories, file: MemoryFile, new: Memory, access: MemoryAccess, authority: Authority
) -> list[Memory]:
    """Find what the new memory may repeat or replace, in its own scope, so that no DM changes a public fact.

    Someone else's word is left out, so that a different claim is kept beside it.
    """

    def is_rival(old: Memory) -> bool:
        is_in_scope = old.scope.book == new.scope.book and access.audience.may_change(old)
        return is_in_scope and authority.may_change(new.author, old)

    related = islice(access.readable(filter(is_rival, memories.recall([file], new.text))), MAX_RELATED)
    newest = islice(access.readable(filter(is_rival, memories.find([file], None, ""))), MAX_CANDIDATES)
    return list({old.id: old for old in chain(related, newest)}.values())[:MAX_CANDIDATES]


def _compare(new: Memory, candidates: list[Memory], ask: Ask) -> tuple[str, Memory | None]:
    if same := next((old for old in candidates if _plain(old.text) == _plain(new.text)), None):
        return "same", same
    texts, verdict = [old.text for old in candidates], Verdict()
    if candidates:
        verdict = questions.read_verdict(ask(questions.reconciliation(texts, new.text)), texts, new.text)
    return verdict.kind, candidates[verdict.old] if candidates else None


def _is_close(one: Memory, other: Memory) -> bool:
    words = set(terms(one.text)), set(terms(other.text))
    return 2 * len(words[0] & words[1]) >= max(1, min(map(len, words)))


def _is_learned_from(said: Incoming, memory: Memory) -> bool:
    return memory.origin == "learned" and said.ref in memory.source


def _plain(text: str) -> str:
    return text.casefold().rstrip(".!")
