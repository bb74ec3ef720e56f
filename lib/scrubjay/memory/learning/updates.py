"""What a new memory changes: first decided with the model, and then applied by code alone."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice

from scrubjay.core.chat import Incoming
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.access import Authority, MemoryAccess
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.record import Entity, Memory, fact, note_id
from scrubjay.memory.facts.store import Changes, Contents, Memories, MemoryFile
from scrubjay.memory.facts.unlearned import MemoryUpdate
from scrubjay.memory.learning import questions
from scrubjay.memory.learning.questions import Ask, Verdict
from scrubjay.text.terms import terms

MAX_RELATED, MAX_CANDIDATES = 5, 10
"""A new fact is compared with those that share its words, and with the newest of the rest."""
MAX_REPLACED = 3
MAX_REVERSED = 20


def is_learned(memories: Memories, said: Incoming) -> bool:
    """Whether one of the speaker's latest facts was learned from this message."""
    latest = islice(memories.find([MemoryFile.of_facts(said.sender)], None, ""), 100)
    return any(each.origin == "learned" and said.ref in each.source for each in latest)


def new_fact(said: Incoming, audience: Audience, text: str) -> Memory:
    made = fact(said.sender, audience.fact_scope, text, "learned", said.message.date)
    return made.model_copy(update={"author": said.sender.id, "source": (said.ref,), **audience.origin})


def new_note(said: Incoming, audience: Audience, text: str, authority: Authority) -> Memory:
    fields = {
        "id": note_id(str(said.ref), text),
        "owner": "",
        "author_name": said.message.author.display_name or said.message.author.name,
        "by_helper": authority.helps_by_group(said.sender.id),
        "about": (Entity(type="book", id=audience.book),),
        "scope": audience.note_scope,
    }
    return new_fact(said, audience, text).model_copy(update=fields)


def reconcile(
    memories: Memories, new: Memory, access: MemoryAccess, authority: Authority, ask: Ask
) -> list[MemoryUpdate]:
    """Decide what a new memory repeats or replaces, and write nothing.

    The model is shown only what the speaker may change from there.
    """
    candidates = _candidates(memories, _file_of(new, access.audience.sender.platform), new, access, authority)
    # The agent may have saved it by tool in its turn, and left standing what it corrects.
    twin = next((c.id for c in candidates if c.source[:1] == new.source and _is_close(c, new)), None)
    others = [each for each in candidates if each.source[:1] != new.source]
    ended: list[Memory] = []
    # "I eat meat and fish again" ends two facts, so the model is asked again about the rest.
    for _ in range(MAX_REPLACED):
        kind, old = _compare(new, others, ask)
        if not old or kind == "new":
            break
        may_change = authority.may_change(new.author, old)
        if kind == "same" and old.is_by(new.author):
            twin = old.id
            break
        if kind == "same" and not may_change:
            if not ended:
                return []
            break
        # From here on, a repeat is a senior's, who makes the note their own word.
        if not _is_later(old, new):
            ended += [old] if may_change or authority.may_reverse(new.author, old) else []
        # A junior's later word stands beside it, as it would have if they had been read in their order.
        elif old.is_by(new.author) or not may_change:
            return [MemoryUpdate(memory=new, same_as=twin, replaces=old.id)]
        others.remove(old)
    new = _ending(new, ended)
    replaced: list[str | None] = [old.id for old in ended if authority.may_change(new.author, old)]
    return [MemoryUpdate(memory=new, same_as=twin, replaces=each) for each in replaced or [None]]


def count_new(updates: Iterable[MemoryUpdate]) -> int:
    return len({each.memory.id for each in updates if not each.same_as})


def apply(memories: Memories, platform: str, updates: Sequence[MemoryUpdate]) -> None:
    """Make the updates, with one write to each file. It is safe to repeat."""
    for file in dict.fromkeys(_file_of(each.memory, platform) for each in updates):
        its_own = [each for each in updates if _file_of(each.memory, platform) == file]
        memories.change(file, partial(_all_changes, its_own))


def _ending(new: Memory, ended: Sequence[Memory]) -> Memory:
    """Have a decision name what it ends. A note that ends a decision is one too."""
    if not (label := new.label or next((old.label for old in ended if old.label), None)):
        return new
    ids = [*(old.id for old in ended), *(each for old in ended for each in old.reverses)]
    return new.model_copy(update={"label": label, "reverses": tuple(dict.fromkeys(ids))[:MAX_REVERSED]})


def _file_of(memory: Memory, platform: str) -> MemoryFile:
    if memory.owner:
        return MemoryFile.of_facts(PersonRef(platform, memory.owner))
    return MemoryFile.of_notes(platform, str(memory.scope.book))


def _all_changes(updates: Sequence[MemoryUpdate], contents: Contents) -> Changes:
    changes: dict[str, Memory | None] = {}

    def current(name: str | None) -> Memory | None:
        memory = changes.get(name or "") or contents.get(name or "")
        return None if memory and memory.superseded_by else memory

    for update in updates:
        changes |= _changes(update, current)
    return changes


def _changes(update: MemoryUpdate, current: Callable[[str | None], Memory | None]) -> Changes:
    new, stored = update.memory, current(update.memory.id)
    same = stored if stored and stored.text == new.text else current(update.same_as)
    # Forgetting it must withhold this message too.
    kept = same.with_sources(*new.source) if same else new
    if same and new.reverses:
        reverses = tuple(dict.fromkeys((*new.reverses, *same.reverses)))[:MAX_REVERSED]
        kept = kept.model_copy(update={"label": new.label, "reverses": reverses})
    if same and same.id != update.same_as:
        # The pass was not shown these very words, since their place has closed. They now come from here.
        kept = kept.model_copy(update={"channel": new.channel, "parent": new.parent})
    changes = {} if kept == same else {kept.id: kept}
    if not (old := current(update.replaces)) or old.id == kept.id:
        return changes
    # While the line waited, a tool, an operator or a later line may have corrected it.
    if _is_later(old, new):
        if same:
            return changes
        if new.label and new.id not in old.reverses:
            told = {"label": old.label or new.label, "reverses": (*old.reverses, new.id)[:MAX_REVERSED]}
            changes[old.id] = old.model_copy(update=told)
        return {**changes, new.id: new.closed_by(old.id)}
    return {old.id: old.closed_by(kept.id), **changes}


def _candidates(
    memories: Memories, file: MemoryFile, new: Memory, access: MemoryAccess, authority: Authority
) -> list[Memory]:
    """Find what the new memory may repeat or replace, in its own scope, so that no DM changes a public fact.

    The word of an equal or a senior is left out, so that a different claim is kept beside it. Only what
    the team has settled is compared with all else that it has.
    """
    ended = memories.read(file).reversed_ids

    def is_rival(old: Memory) -> bool:
        is_in_scope = old.scope.book == new.scope.book and access.audience.may_change(old)
        is_teams = bool(old.label) and authority.is_team(new.author)
        return is_in_scope and old.id not in ended and (is_teams or authority.may_change(new.author, old))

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


def _is_later(one: Memory, other: Memory) -> bool:
    return bool(one.date and other.date and one.date > other.date)


def _plain(text: str) -> str:
    return text.casefold().rstrip(".!")
