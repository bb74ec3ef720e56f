"""Finds past turns in the `context.jsonl` files, reading each from its end and no further than needed."""

import heapq
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import NamedTuple

from scrubjay.core.json_text import encode
from scrubjay.core.layout import Folder, asker_of, context_path, folder_of, is_in_private, may_be_in
from scrubjay.core.threads import side_by_side
from scrubjay.memory.history.context_file import ContextFile, PastTurn
from scrubjay.memory.history.record import TurnRecord
from scrubjay.storage.journal import ByteRange
from scrubjay.storage.store import Store

_RECORD = b'"record":{'


def context_folders(store: Store) -> dict[Folder, float]:
    """List the folders that have a context, each with the Unix time of its last change."""
    found = store.find(context_path(Folder("**")))
    return {folder: stat.modified for path, stat in found.items() if (folder := folder_of(path))}


class TurnFilter(NamedTuple):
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
        return [*map(encode, ids), b'"fault":' if self.only_failed else _RECORD]

    def matches(self, record: TurnRecord) -> bool:
        return (
            self.server in ("", record.channel.server)
            and self.channel in ("", record.channel.folder)
            and self.person in ("", record.person.id)
            and (record.has_failed or not self.only_failed)
            and (self.with_private or not record.is_private)
        )


def recent_turns(store: Store, wanted: TurnFilter) -> Iterator[PastTurn | None]:
    """Yield turns newest first, and None after each read so that a caller can pause.

    A turn may lack its first lines.
    """
    order, changed = count(), context_folders(store)
    folders = sorted(filter(wanted.may_be_in, changed), key=lambda folder: -changed[folder])
    opened = _opened(store, folders)
    # A file's key in the heap is the latest time that its unread part can hold.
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
                    whole = PastTurn.ending_with(folder, line, byte_range.holding(encode(line["turn"])))
                    heapq.heappush(heap, (-whole.written, next(order), whole))
            heapq.heappush(heap, (-byte_range.back_to, next(order), (folder, byte_ranges)))
        yield None


def _opened(store: Store, folders: list[Folder]) -> Iterator[Iterator[ByteRange]]:
    """Each folder's byte ranges, in order. The first read takes three calls, so several are made together."""

    def open_one(folder: Folder) -> Iterator[ByteRange]:
        byte_ranges = ContextFile(store, folder).byte_ranges()
        return chain(list(islice(byte_ranges, 1)), byte_ranges)

    return side_by_side(open_one, folders)
