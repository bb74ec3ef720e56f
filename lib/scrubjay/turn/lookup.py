"""What a turn looks up before the model is asked: passages of the documents, and lines from the past."""

import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from scrubjay.chat import Destination, Place
from scrubjay.errors import ScrubjayError
from scrubjay.memory.audience import Audience
from scrubjay.memory.knowledge.library import Library, Passage
from scrubjay.platforms.backlog import Threaded
from scrubjay.policy import LogRule
from scrubjay.queues.queue import Job, QueueError
from scrubjay.turn.access import standpoint_of
from scrubjay.turn.archive import Archive, Found, Wanted
from scrubjay.turn.readable import Standpoint
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

MAX_PASSAGES = 12
MAX_LINES = 18
"""More than a prompt takes, since some are among its recent messages."""
MAX_QUERY_CHARACTERS = 2000
EMBED_SECONDS = 3
WAIT_SECONDS = 10
"""An index that takes longer to build or to load is left to a job, and the turn goes without."""
_JOB_EVERY_SECONDS = 600
_ASKS_ABOUT_THE_PAST = re.compile(
    r"(?i)\b(?:wh(?:at|o|en|ere|y|ich)|how)\b.{0,60}\b(?:did|was|were|had|said|told|decided|agreed|mentioned|"
    r"suggested|recommended|proposed|posted|shared|asked|wrote|happened|chose|picked)\b"
    r"|(?:^|[.!?,] )\W*(?:did(?:n.t)?|was(?:n.t)?|were(?:n.t)?|ha(?:s|ve)(?:n.t)? (?:we|any\w+|some\w+)) "
    r"|\b(?:remind me (?:wh\w+|how)|(?:remember|recall) (?:wh\w+|how|if))\b"
    r"|\bwe (?:discussed|talked about|decided|agreed)\b"
    r"|\b(?:earlier|previously|ago|yesterday|last (?:time|week|month|year))\b.{0,200}\?"
)

Item = TypeVar("Item")


class Lookup:
    """All that one asker may look up from one place."""

    def __init__(
        self, services: Services, rule: LogRule, audience: Audience, place: Place, asked: Destination
    ) -> None:
        self._services, self._place = services, place
        standpoint = standpoint_of(audience, place, asked)
        server = standpoint.server
        self.server = server
        """The one whose own memory, documents and public channels may be read here."""
        self.archive = archive_of(services, rule, standpoint, self._queue_indexing)
        self._library = Library(services.store, services.search, server) if server else None

    def search_knowledge(self, query: str, limit: int) -> list[Passage]:
        seconds = Wanted.embed_seconds
        return self._library.search(query, limit, seconds, self._queue_indexing) if self._library else []

    def passages_about(self, text: str) -> list[Passage] | None:
        """None if there are no documents to read here."""
        if not (self._library and self._library.exists()):
            return None
        return self._in_time(
            partial(self._library.about, text, MAX_PASSAGES, EMBED_SECONDS, self._queue_indexing)
        )

    def lines_about(self, text: str) -> list[Found]:
        """Empty unless the text plainly asks about the past. Best first."""
        if not asks_about_the_past(query := text[:MAX_QUERY_CHARACTERS]):
            return []
        # The bot's own answers, and the same question from others, would crowd out what was really said.
        wanted = Wanted(without_bots=True, embed_seconds=EMBED_SECONDS)
        found = self._in_time(partial(self.archive.search, query, MAX_LINES, wanted))
        return [each for each in found if not _is_only_such_a_question(str(each.line.get("text")))]

    def _in_time(self, look: Callable[[], list[Item]]) -> list[Item]:
        """The answer does not depend on it, so no failure here fails the turn."""
        found: Future[list[Item]] = Future()

        def run() -> None:
            try:
                found.set_result(look())
            except Exception as error:
                found.set_exception(error)

        # Not on the turn's pool, which the turn would wait for at its end.
        threading.Thread(target=run, name="lookup", daemon=True).start()
        try:
            return found.result(WAIT_SECONDS)
        except TimeoutError:
            logger.warning("A turn went without a lookup, as its index is not ready.")
            self._queue_indexing()
        except ScrubjayError as error:
            logger.warning("A turn went without a lookup. %s", error)
        except Exception:
            logger.exception("A turn went without a lookup.")
        return []

    def _queue_indexing(self) -> None:
        channel, spell = self._place.channel, int(self._services.clock.time() // _JOB_EVERY_SECONDS)
        try:
            self._services.queue.put(
                Job(f"index/{channel.folder}/{spell}", "index", {"channel": channel.model_dump()})
            )
        except QueueError as error:
            logger.warning("Indexing was not queued. %s", error)


def archive_of(
    services: Services,
    rule: LogRule,
    standpoint: Standpoint,
    when_behind: Callable[[], object] = lambda: None,
) -> Archive:
    platform = services.platforms[standpoint.platform]
    omits_replies = isinstance(services.backlogs.get(standpoint.platform), Threaded)
    return Archive(
        services.store,
        services.search,
        services.overlays,
        platform,
        rule,
        standpoint,
        omits_replies,
        when_behind,
    )


def asks_about_the_past(text: str) -> bool:
    """In English."""
    return bool(_ASKS_ABOUT_THE_PAST.search(text))


def _is_only_such_a_question(text: str) -> bool:
    return bool(re.fullmatch(r"[^.!?\n]{1,200}\?\W*", text)) and asks_about_the_past(text)
