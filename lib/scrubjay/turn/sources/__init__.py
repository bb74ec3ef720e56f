"""The table of sources that a prompt draws on, and the gathering of their sections."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import replace

from scrubjay.core.errors import ScrubjayError
from scrubjay.core.layout import MessageRef
from scrubjay.memory.archive import queue_indexing
from scrubjay.memory.context import Context
from scrubjay.turn.prompt import Excerpt, Section
from scrubjay.turn.sources.documents import DOCUMENTS
from scrubjay.turn.sources.memories import FACTS, NOTES
from scrubjay.turn.sources.past import PAST
from scrubjay.turn.sources.rules import RULES
from scrubjay.turn.sources.source import Source

logger = logging.getLogger(__name__)

SOURCES = [RULES, DOCUMENTS, PAST, NOTES, FACTS]
"""In the order of the prompt."""

WAIT_SECONDS = 10
"""An optional source that takes longer is building its index. That is left to a job."""


def gather(context: Context, in_conversation: Callable[[], Collection[MessageRef]]) -> list[Section]:
    """Ask all sources at once. What is out of scope, withheld or in the conversation is left out."""
    deadline = time.monotonic() + WAIT_SECONDS
    searches = [(source, _start(source, context)) for source in SOURCES]
    sections = [each for source, search in searches for each in _result(source, search, context, deadline)]
    places = {
        r.place for each in sections for excerpt in each.excerpts for r in excerpt.references if r.place
    }
    readable, told = context.archive().may_read(places) if places else set(), in_conversation()

    def is_wanted(excerpt: Excerpt) -> bool:
        messages = [each.message for each in excerpt.references if each.message]
        if any(each in told or context.history.is_withheld([each.ts], each.folder) for each in messages):
            return False
        return all(each.place in (None, *readable) for each in excerpt.references)

    return [replace(each, excerpts=list(filter(is_wanted, each.excerpts))) for each in sections]


def _start(source: Source, context: Context) -> Future[Sequence[Section]]:
    found: Future[Sequence[Section]] = Future()

    def run() -> None:
        try:
            found.set_result(source.find(context))
        except Exception as error:
            found.set_exception(error)

    # Not on the turn's pool, which the turn would wait for at its end.
    threading.Thread(target=run, name=source.name, daemon=True).start()
    return found


def _result(
    source: Source, search: Future[Sequence[Section]], context: Context, deadline: float
) -> Sequence[Section]:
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
    return []
