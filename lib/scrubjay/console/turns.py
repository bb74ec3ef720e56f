"""The console's list of turns, a page at a time."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from cachetools import TTLCache

from scrubjay.console.names import Names
from scrubjay.errors import Malformed
from scrubjay.layout import PRIVATE, MessageRef
from scrubjay.review.explanation import explain, place_of, question_of
from scrubjay.review.spending import UNKNOWN_SERVER, sums_of
from scrubjay.review.texts import Texts
from scrubjay.review.turns import OPENED_AT_ONCE, PastTurn, Wanted, find_turn, recent_turns
from scrubjay.storage.journal import timestamp
from scrubjay.text.json_text import Json
from scrubjay.text.split import clipped
from scrubjay.turn.record import TurnRecord
from scrubjay.turn.services import Services
from scrubjay.turn.usage import ANONYMOUS, NO_SERVER, Day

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

    def page(self, wanted: Wanted, after: str) -> Json:
        """`after` is the `more` of the page before."""
        with self._lock:
            search = self._searches.pop(after, None) if after else recent_turns(self._store, wanted)
        if search is None:
            raise Malformed("This list is out of date. Reload the page.")
        texts, deadline, found, more = Texts(self._services), time.monotonic() + SEARCH_SECONDS, [], ""
        for turn in search:
            if turn and turn.record and not texts.is_purged(turn.folder, turn.record):
                found.append((turn, turn.record))
            if len(found) == PAGE_SIZE or time.monotonic() > deadline:
                with self._lock:
                    self._searches[more := secrets.token_hex(8)] = search
                break
        with ThreadPoolExecutor(OPENED_AT_ONCE) as pool:
            rows = list(pool.map(lambda each: self._row(texts, *each), found))
        return {"turns": rows, "more": more}

    def record(self, message: MessageRef, with_private: bool) -> Json | None:
        turn = find_turn(self._store, message)
        if not (turn and turn.record) or (turn.record.is_private and not with_private):
            return None
        return explain(Texts(self._services), turn).as_json()

    def choices(self, days: dict[str, Day]) -> Json:
        """For the filters: whoever and whatever has had a turn on these days."""
        names = self._names
        spoken = {
            (folder, person)
            for day in days.values()
            for folder, people in day.channels.items()
            for person in people
        }

        def named(ids: Iterable[str], name: Callable[[str], str]) -> list[Json]:
            real = set(ids) - {ANONYMOUS, NO_SERVER, PRIVATE, UNKNOWN_SERVER}
            return sorted(
                ({"id": each, "name": name(each)} for each in real), key=lambda c: c["name"].lower()
            )

        return {
            "server": named(sums_of(days, learning=False)["server"], names.server),
            "channel": named((folder for folder, _ in spoken), names.channel),
            "person": named((person for _, person in spoken), names.person),
        }

    def _row(self, texts: Texts, turn: PastTurn, record: TurnRecord) -> Json:
        self._names.learn(record)
        question = question_of(texts, turn)
        return {
            "folder": turn.folder,
            "ts": turn.ref.ts,
            "date": timestamp(record.date),
            "person": record.person.display_name or record.person.name,
            "place": place_of(record),
            "server": self._names.server(record.channel.server) if record.channel.server else "",
            "question": clipped(question.text, MAX_QUESTION_CHARACTERS) or f"({question.note or 'no words'})",
            "fault": record.fault if record.has_failed else "",
            "private": record.is_private,
        }
