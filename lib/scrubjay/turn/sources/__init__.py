"""The table of sources that a prompt draws on, and the gathering of their sections."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

from scrubjay.core.errors import ScrubjayError
from scrubjay.core.layout import MessageRef
from scrubjay.core.threads import in_thread
from scrubjay.memory.archive import queue_indexing
from scrubjay.memory.context import Context
from scrubjay.turn.prompt import Excerpt, Section, size_of
from scrubjay.turn.sources.answers import ANSWERS
from scrubjay.turn.sources.documents import DOCUMENTS
from scrubjay.turn.sources.memories import FACTS, NOTES
from scrubjay.turn.sources.past import PAST
from scrubjay.turn.sources.rules import RULES
from scrubjay.turn.sources.source import Source

logger = logging.getLogger(__name__)

SOURCES = [RULES, ANSWERS, PAST, DOCUMENTS, NOTES, FACTS]
"""The sources in the order of the prompt. The later ones get their share of LOOKUP_BYTES first."""

LOOKUP_BYTES = 9000
"""What the optional sources may take together.

Limit (Recall): Passages and older messages may take {} bytes together. Past it, the passages come first, and
the weakest matches are left out.
"""
WAIT_SECONDS = 1.5
"""How long a turn waits for an optional source once the rest is loaded. A slow one is building its index.

Limit (Recall): A turn waits {} seconds for an index that is being built. Past it, the turn goes without and
says so, and a job finishes the index. A tool waits for the whole build.
"""


def gather(
    context: Context, in_conversation: Callable[[], Collection[MessageRef]]
) -> tuple[list[Section], list[str]]:
    """Ask all sources at once. Return their sections, and the titles of those that were slow or failed.

    What is out of scope, withheld or in the conversation already is left out. A kept answer stays whole even
    so, since the conversation does not say what it solves, or whose word it is.
    """
    searches = [(source, in_thread(partial(_find, source, context))) for source in SOURCES]
    wait(search for source, search in searches if not source.is_optional)
    told = set(in_conversation())
    deadline = time.monotonic() + WAIT_SECONDS + context.workspace.extra_lookup_seconds
    results = [(source, _result(source, search, context, deadline)) for source, search in searches]
    found = [(source, each) for source, sections in results for each in sections or ()]
    references = (r for _, each in found for excerpt in each.excerpts for r in excerpt.references)
    places = {each.place for each in references if each.place}
    readable = context.archive().may_read(places) if places else set()

    def is_wanted(source: Source, excerpt: Excerpt) -> bool:
        messages = [each.message for each in excerpt.references if each.message]
        if not (source.goes_first or told.isdisjoint(messages)):
            return False
        if any(context.history.is_withheld([each.ts], each.folder) for each in messages):
            return False
        return all(each.place in (None, *readable) for each in excerpt.references)

    sections, room = [section for _, section in found], LOOKUP_BYTES
    for index in sorted(range(len(found)), key=lambda each: (found[each][0].goes_first, each), reverse=True):
        source, section = found[index]
        kept = replace(section, excerpts=list(filter(partial(is_wanted, source), section.excerpts)))
        if source.is_optional:
            kept = kept.within(room / 2 if source.goes_first else room)
            room -= size_of(kept.written)
        if source.goes_first:
            told.update(each.message for one in kept.excerpts for each in one.references if each.message)
        sections[index] = kept
    return sections, [source.title.lower() for source, result in results if result is None]


def _find(source: Source, context: Context) -> Sequence[Section]:
    # An optional source gets its second try here. For any other, the whole turn is tried again.
    if source.is_optional:
        with suppress(ScrubjayError):
            return source.find(context)
    return source.find(context)


def _result(
    source: Source, search: Future[Sequence[Section]], context: Context, deadline: float
) -> Sequence[Section] | None:
    if not source.is_optional:
        return search.result()
    try:
        return search.result(max(0, deadline - time.monotonic()))
    except TimeoutError:
        logger.warning("A turn went without a lookup, as its index is not ready.")
        queue_indexing(context.workspace, context.trigger.channel)
    except ScrubjayError as error:
        logger.warning("A turn went without a lookup. %s", error)
    except Exception:
        logger.exception("A turn went without a lookup.")
    return None
