"""The files of memories, and the room that their cache takes."""

import json
import tracemalloc

import pytest

from scrubjay.memory.facts.store import Memories, MemoryFile
from scrubjay.storage.folder import FolderStore

BOOK = MemoryFile.of_notes("slack", "T1")


def line(number, text, **fields):
    return json.dumps({"id": f"m{number}", "content": text, "attached_to": [], **fields}).encode()


@pytest.mark.slow
def test_the_cache_stays_within_its_bytes_however_many_books_are_read(tmp_path):
    store, books = FolderStore(tmp_path), [MemoryFile.of_notes("slack", f"T{number}") for number in range(8)]
    text = " ".join(f"w{number}" for number in range(400))[:2000]
    for book in books:
        store.write(book.path, b"\n".join(line(number, text) for number in range(60)))
    memories = Memories(store, cache_bytes=500_000)
    memories.read(books[0])
    tracemalloc.start()
    try:
        assert [len(list(memories.recall([book], "w7"))) for book in books] == [60] * 8
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 200_000 < held < 600_000


def test_an_operators_lines_are_read_as_saved_and_cannot_widen_their_scope(tmp_path):
    store = FolderStore(tmp_path)
    lines = [
        b"\xef\xbb\xbf" + line(1, "dated by hand", date="last week", source="wiki", mine=1) + b"\r",
        b"not json",
        line(2, "copied in", owner="U1", scope={"kind": "server", "book": None}),
    ]
    store.write(BOOK.path, b"\n\n".join(lines))
    memories = Memories(store)
    found = [(note.text, note.scope.book, note.owner) for note in memories.find([BOOK], None, "")]
    assert found == [("copied in", "T1", ""), ("dated by hand", "T1", "")]
    memories.change(BOOK, lambda _: {"m2": None})
    assert store.read(BOOK.path).data == b"\n".join([*lines[:2], b""])
