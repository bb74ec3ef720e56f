"""Finds past turns in the `context.jsonl` files, reading each from its end and no further than needed."""

import heapq
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import NamedTuple

from pydantic import ValidationError

from scrubjay.history.context_file import ContextFile
from scrubjay.layout import Folder, MessageRef, asker_of, context_path, folder_of, is_in_private, may_be_in
from scrubjay.storage.journal import ByteRange, seconds_of
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS, Json, encode
from scrubjay.turn.record import TurnRecord

TURN_SECONDS = 3600
"""A turn's lines are written within this of each other, unless an operator runs it again."""
OPENED_AT_ONCE = 10
_RECORD = b'"record":{'


@dataclass(frozen=True)
class PastTurn:
    folder: Folder
    lines: list[Json]
    """Oldest first. The last names the replies and has the record."""

    @property
    def ref(self) -> MessageRef:
        return MessageRef(self.folder, str(self.lines[-1]["turn"]))

    @property
    def replies(self) -> list[str]:
        replies = self.lines[-1].get("replies")
        return list(map(str, replies)) if isinstance(replies, list) else []

    @cached_property
    def record(self) -> TurnRecord | None:
        """None for a turn in format 1."""
        with suppress(ValidationError):
            return TurnRecord.model_validate(self.lines[-1].get("record"))
        return None

    @property
    def question(self) -> Json:
        """Empty for a turn that never reached the model."""
        said = (line for line in self.lines if line.get("type") == "message")
        return next((line for line in said if str(line.get("ts")) == self.ref.ts), {})


def find_turn(store: Store, message: MessageRef, since: float = 0) -> PastTurn | None:
    """The turn that answered this message, or posted it. The search goes back to the Unix time `since`."""
    last: Json | None = None
    before: list[Json] = []
    for byte_range in ContextFile(store, message.folder).byte_ranges():
        ends = (line for line in byte_range.holding(encode(message.ts)) if _ends_turn_of(line, message.ts))
        if last := last or next(ends, None):
            before += _of_turn(byte_range, last)
            since = seconds_in(last, "loggedAt") - TURN_SECONDS
        # The question comes before all that the agent did.
        if byte_range.back_to < since or any(line.get("ts") == line["turn"] for line in before):
            break
    return PastTurn(message.folder, [*reversed(before), last]) if last else None


def _ends_turn_of(line: Json, ts: str) -> bool:
    replies = line.get("replies")
    return "turn" in line and isinstance(replies, list) and ts in (line["turn"], *replies)


def _of_turn(byte_range: ByteRange, last: Json) -> list[Json]:
    lines = byte_range.holding(encode(last["turn"]))
    return [line for line in lines if line.get("turn") == last["turn"] and line != last]


def seconds_in(line: Json, field: str = "date") -> float:
    """0 for a line that has no date."""
    with suppress(*SHAPE_ERRORS):
        return seconds_of(line.get(field) or line["date"])
    return 0


def context_folders(store: Store) -> dict[Folder, float]:
    """Each with the Unix time of its last change."""
    found = store.find(context_path(Folder("**")))
    return {folder: stat.modified for path, stat in found.items() if (folder := folder_of(path))}


class Wanted(NamedTuple):
    """An empty value matches every turn."""

    server: str = ""
    channel: str = ""
    """Its folder."""
    person: str = ""
    only_failed: bool = False
    with_private: bool = False

    def may_be_in(self, folder: Folder) -> bool:
        if is_in_private(folder) and not self.with_private:
            return False
        if asker := asker_of(folder):
            return self.person in ("", asker)
        return self.channel in ("", folder) and (not self.server or may_be_in(folder, self.server))

    @property
    def needles(self) -> list[bytes]:
        """What the line of such a turn must hold. Most lines are then never parsed."""
        ids = filter(None, [self.server, self.person])
        return [*map(encode, ids), *[b'"fault":'] * self.only_failed, _RECORD]

    def matches(self, record: TurnRecord) -> bool:
        return (
            self.server in ("", record.channel.server)
            and self.channel in ("", record.channel.folder)
            and self.person in ("", record.person.id)
            and (record.has_failed or not self.only_failed)
            and (self.with_private or not record.is_private)
        )


def recent_turns(store: Store, wanted: Wanted) -> Iterator[PastTurn | None]:
    """Newest first. One may lack its first lines. None follows each read, so that a caller can pause."""
    order, changed = count(), context_folders(store)
    folders = sorted(filter(wanted.may_be_in, changed), key=lambda folder: -changed[folder])
    opened = _opened(store, folders)
    # A file stands in the heap at the latest time that what is left of it can hold.
    heap: list[tuple[float, int, PastTurn | tuple[Folder, Iterator[ByteRange] | None]]]
    heap = [(-changed[folder], next(order), (folder, None)) for folder in folders]
    while heap:
        if isinstance(first := heapq.heappop(heap)[2], PastTurn):
            yield first
            continue
        folder, byte_ranges = first[0], first[1] or next(opened)
        if byte_range := next(byte_ranges, None):
            for line in byte_range.holding(*wanted.needles):
                turn = PastTurn(folder, [line])
                if "turn" in line and turn.record and wanted.matches(turn.record):
                    whole = PastTurn(folder, [*_of_turn(byte_range, line)[::-1], line])
                    heapq.heappush(heap, (-seconds_in(line, "loggedAt"), next(order), whole))
            heapq.heappush(heap, (-byte_range.back_to, next(order), (folder, byte_ranges)))
        yield None


def _opened(store: Store, folders: list[Folder]) -> Iterator[Iterator[ByteRange]]:
    """Each folder's byte ranges, in order. The first read takes three calls, so several are made together."""

    def open_one(folder: Folder) -> Iterator[ByteRange]:
        byte_ranges = ContextFile(store, folder).byte_ranges()
        return chain(list(islice(byte_ranges, 1)), byte_ranges)

    for start in range(0, len(folders), OPENED_AT_ONCE):
        with ThreadPoolExecutor(OPENED_AT_ONCE) as pool:
            batch = list(pool.map(open_one, folders[start : start + OPENED_AT_ONCE]))
        yield from batch
