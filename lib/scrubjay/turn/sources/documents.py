"""The passages of a server's documents that match the question."""

from collections.abc import Sequence

from scrubjay.core.json_text import encode
from scrubjay.memory.context import Context
from scrubjay.memory.history.record import Reference
from scrubjay.memory.knowledge.library import KNOWLEDGE, Library, Passage, by_section
from scrubjay.memory.knowledge.passages import without_relative_links
from scrubjay.memory.search.corpus import IN_BACKGROUND
from scrubjay.turn.prompt import Excerpt, Section, Voice
from scrubjay.turn.sources.source import NOT_FOR_YOU, Item, Review, Source, address, first_that_fit

MAX_PASSAGES = 16
"""Limit (Recall): A prompt holds {} passages of documents, in {MAX_CHARACTERS} characters. Past it, the rest
need `search_knowledge`.
"""
MAX_CHARACTERS = 6000
SHARE = 0.6
"""Limit (The context window): Passages may take {}%. Past it, what does not fit is skipped."""
ADVICE = "If these answer the user, answer from them, and give the link of each one that you use."
LOOSE = "None of them has most of the question's words, so they may well be about something else."


def find(context: Context) -> list[Section]:
    if not (context.library and context.has_knowledge() and context.query().has_subject):
        return []
    return [section_of(context.library.about(context.query(), MAX_PASSAGES, context.effort(IN_BACKGROUND)))]


def section_of(found: Sequence[Passage]) -> Section:
    """Join the passages under each heading. The best are written last, nearest to the question."""
    kept = [
        found[each]
        for each in first_that_fit((len(_excerpt(each).written) for each in found), MAX_CHARACTERS)
    ]
    excerpts = [
        _excerpt(whole, [each for each in kept if each[:2] == whole[:2]], -rank)
        for rank, whole in enumerate(by_section(kept))
    ]
    advice = ADVICE if any(each.is_close for each in kept) else f"{ADVICE} {LOOSE}"
    return Section("documents", excerpts, "# From the documents", advice, voice=Voice.DOCUMENTS, share=SHARE)


def read(review: Review, references: Sequence[Reference]) -> list[Item]:
    workspace, server = review.workspace, review.channel.server
    if review.reader:
        server = server or review.reader.dm_server
        if not server or review.reader.knowledge_server != server:
            return [Item(note=NOT_FOR_YOU)]
    # A DM that belongs to no server may have had any server's documents.
    servers = [server] if server else KNOWLEDGE.keys(workspace.store)
    links = {each.id for each in references}
    found = [each for name in servers for each in Library(workspace.store, workspace.search, name).at(links)]
    texts = {(each.link, each.reference.version): each.text for each in found}
    items = []
    for reference in references:
        if text := texts.get((reference.id, reference.version)):
            items.append(Item(reference.label, text, link=reference.id))
        elif review.reader:
            items.append(Item(note=NOT_FOR_YOU))
        else:
            items.append(Item(reference.label, note="changed or removed since", link=reference.id))
    return items


def _excerpt(passage: Passage, parts: Sequence[Passage] = (), position: int = 0) -> Excerpt:
    heading = f"{encode(passage.title).decode()}, at {address(passage.link)}, says:"
    return Excerpt(
        without_relative_links(passage.text),
        heading,
        passage.link,
        [each.reference for each in parts],
        position=position,
        is_close=any(each.is_close for each in parts),
    )


DOCUMENTS = Source("documents", "Documents", find, read)
