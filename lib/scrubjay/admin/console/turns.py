"""The console's list of turns, a page at a time."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from cachetools import TTLCache

from scrubjay.admin.console.names import Names
from scrubjay.app.review.explanation import explain, in_words, place_of, question_of
from scrubjay.app.review.spending import UNKNOWN_SERVER, by_server
from scrubjay.app.review.turns import TurnFilter, recent_turns
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import PRIVATE, MessageRef
from scrubjay.core.threads import side_by_side
from scrubjay.memory.history.context_file import ContextFile, PastTurn
from scrubjay.memory.history.history import History
from scrubjay.memory.history.record import TurnRecord
from scrubjay.models.usage import ANONYMOUS, NO_SERVER, Day
from scrubjay.storage.journal import timestamp
from scrubjay.text.split import clipped
from scrubjay.turn.services import Services

PAGE_SIZE = 30
SEARCH_SECONDS = 3
"""A filter that few turns match gets this long for a page, and the operator decides whether to go on."""
KEEP_SECONDS = 600
MAX_QUESTION_CHARACTERS = 200


class Turns:
    def __init__(self, services: Services, names: Names) -> None:
        self._services, self._store, self._names = services, services.store, names
        self._searches: TTLCache[str, Iterator[PastTurn | None]] = TTLCache(8, KEEP_SECONDS)
        self._lock = threading.Lock()

    def page(self, wanted: TurnFilter, after: str) -> Json:
        """`after` is the `more` of the page before."""
        with self._lock:
            search = self._searches.pop(after, None) if after else recent_turns(self._store, wanted)
        if search is None:
            raise Malformed("This list is out of date. Reload the page.")
        history = History(self._store, edit_bytes=None)
        deadline, found, more = time.monotonic() + SEARCH_SECONDS, [], ""
        for turn in search:
            # A purge may have begun since the turn was read.
            if (
                turn
                and (record := turn.record)
                and not history.rule.tombstones.is_purged(
                    record.person.id, turn.folder, record.date.timestamp()
                )
            ):
                found.append((turn, record))
            if len(found) == PAGE_SIZE or time.monotonic() > deadline:
                with self._lock:
                    self._searches[more := secrets.token_hex(8)] = search
                break
        rows = list(side_by_side(lambda each: self._row(history, *each), found))
        return {"turns": rows, "more": more}

    def record(self, message: MessageRef, ending: str, with_private: bool) -> Json | None:
        turn = ContextFile(self._store, message.folder).find_turn(message.ts, ending=ending)
        if not (turn and turn.record) or (turn.record.is_private and not with_private):
            return None
        return explain(self._services, turn).as_json()

    def choices(self, days: dict[str, Day]) -> Json:
        """For the filters: whoever and whatever has had a turn on these days."""
        names = self._names
        spoken = {
            (folder, person)
            for day in days.values()
            for folder, people in day.channels.items()
            for person in people
        }
        servers = (server for day in days.values() for server, _ in by_server(day, learning=False))

        def named(ids: Iterable[str], name: Callable[[str], str]) -> list[Json]:
            real = set(ids) - {ANONYMOUS, NO_SERVER, PRIVATE, UNKNOWN_SERVER}
            return sorted(
                ({"id": each, "name": name(each)} for each in real), key=lambda c: c["name"].lower()
            )

        return {
            "server": named(servers, names.server),
            "channel": named((folder for folder, _ in spoken), names.channel),
            "person": named((person for _, person in spoken), names.person),
        }

    def _row(self, history: History, turn: PastTurn, record: TurnRecord) -> Json:
        self._names.learn(record)
        question = question_of(history, turn)
        return {
            "folder": turn.folder,
            "ts": turn.ref.ts,
            "ending": turn.ending,
            "date": timestamp(record.date),
            "person": record.person.display_name or record.person.name,
            "place": place_of(record),
            "server": self._names.server(record.channel.server) if record.channel.server else "",
            "question": clipped(question.text, MAX_QUESTION_CHARACTERS) or f"({question.note or 'no words'})",
            "fault": in_words(record.fault) if record.has_failed else "",
            "private": record.is_private,
        }
