"""The contract that every store keeps."""

import io
import random
import time
from contextlib import suppress

import pytest

from scrubjay.core.errors import Malformed
from scrubjay.storage.store import ABSENT, DRAFTS, Conflict
from tests.storage.stores import at_once

MIB = 1024 * 1024


def rest(store):
    time.sleep(store.write_interval)


def test_a_missing_file_reads_as_nothing(store):
    store.write("folder/file", b"x")
    for path in ("missing", "folder", "folder/file/below"):
        assert (store.read(path), store.stat(path), store.read_range(path, 0, 9)) == (None, None, b"")
        store.delete(path)
    assert store.list("missing") == store.list("folder/file") == []
    assert store.list("") == ["folder/file"]


@pytest.mark.parametrize("data", [b"", b"text\r\n", bytes(range(256))], ids=["empty", "text", "binary"])
def test_a_write_is_seen_at_once_by_another_process(store, open_store, data):
    before = time.time()
    version = store.write("a/b.json", data)
    other = open_store()
    assert other.read("a/b.json") == (data, version)
    assert other.stat("a/b.json") == (len(data), version, pytest.approx(before, abs=60))


def test_each_write_makes_a_new_version_even_of_the_same_bytes(store, open_store):
    versions = [store.write("file", b"x"), store.write("file", b"x"), open_store().write("file", b"x")]
    store.delete("file")
    assert len({*versions, store.write("file", b"x"), ABSENT}) == 5


def test_an_append_moves_the_time_of_change(store):
    version = store.write("file", b"x")
    before = store.stat("file").modified
    time.sleep(store.write_interval + 0.01)
    store.append("file", b"y", expect=version)
    assert store.stat("file").modified > before


def test_a_stale_version_changes_nothing(store):
    stale = store.write("file", b"one", expect=ABSENT)
    current = store.write("file", b"two", expect=stale)
    rest(store)
    for expect in (stale, ABSENT):
        with pytest.raises(Conflict):
            store.write("file", b"two", expect=expect)
        with pytest.raises(Conflict):
            store.append("file", b"more", expect=expect)
        with pytest.raises(Conflict):
            store.delete("file", expect=expect)
    assert store.read("file") == (b"two", current)
    assert store.list(DRAFTS) == []


def test_a_deleted_file_is_not_revived_by_its_old_version(store):
    version = store.write("file", b"one")
    store.delete("file", expect=version)
    store.delete("file", expect=version)
    rest(store)
    with pytest.raises(Conflict):
        store.write("file", b"two", expect=version)
    with pytest.raises(Conflict):
        store.append("file", b"two", expect=version)
    assert store.list("") == []


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("method", ["write", "append"])
def test_one_of_many_racing_writers_wins(store, open_store, method, exists):
    version = store.write("file", b"") if exists else ABSENT
    rest(store)
    stores = [open_store() for _ in range(8)]

    def race(number):
        with suppress(Conflict):
            getattr(stores[number], method)("file", b"%d" % number, expect=version)
            return b"%d" % number

    assert [won for won in at_once(race, range(8)) if won] == [store.read("file").data]


def test_appends_create_and_extend_a_file(store):
    store.append("log.jsonl", b"one\n", expect=ABSENT)
    for data in (b"two\n", b"three\n"):
        rest(store)
        store.append("log.jsonl", data, expect=store.stat("log.jsonl").version)
    assert store.read("log.jsonl").data == b"one\ntwo\nthree\n"
    assert (store.list(""), store.list(DRAFTS)) == (["log.jsonl"], [])


@pytest.mark.parametrize(
    ("start", "end"), [(0, 1), (0, 10), (3, 7), (9, 99), (10, 20), (50, 60), (4, 4), (7, 3)]
)
def test_a_range_is_a_slice(store, start, end):
    store.write("file", b"0123456789")
    assert store.read_range("file", start, end) == b"0123456789"[start:end]


def test_a_listing_is_sorted_deep_and_stops_at_the_folder(store):
    for path in ("a/z", "ab/c", "a/b/c", "a.txt", ".state/format", f"{DRAFTS}/left"):
        store.write(path, b"")
    assert store.list("a") == ["a/b/c", "a/z"]
    assert store.list(".state") == [".state/format"]
    assert store.list("") == [".state/format", "a.txt", "a/b/c", "a/z", "ab/c"]
    assert store.list(DRAFTS) == [f"{DRAFTS}/left"]


@pytest.mark.parametrize("name", ["a b+c", "50%2F", "what?x=1#y", "日本語 🐦.png", "compose", "é" * 127])
def test_a_name_stays_a_name(store, name):
    version = store.write(f"{name}/{name}", b"x")
    rest(store)
    store.append(f"{name}/{name}", b"y", expect=version)
    assert store.list(name) == [f"{name}/{name}"]
    assert store.read(f"{name}/{name}").data == b"xy"
    store.delete(f"{name}/{name}")
    assert store.list("") == []


def test_a_path_that_is_unsafe_or_too_long_is_refused(store):
    for path in ("../x", "/x", "a//b", "a/./b", "a\\b", "a\nb", "a\0", "\ud800", "é" * 128, "a/" * 400 + "b"):
        for call in (
            store.read,
            store.stat,
            store.delete,
            store.list,
            lambda path: store.read_range(path, 0, 1),
            lambda path: store.write(path, b""),
            lambda path: store.upload(path, io.BytesIO()),
            lambda path: store.append(path, b"", expect=ABSENT),
        ):
            with pytest.raises(Malformed):
                call(path)


@pytest.mark.parametrize("size", [0, 100, 4 * MIB, 5 * MIB + 1])
def test_an_upload_replaces_the_file_in_bounded_reads(store, size):
    class Source(io.BytesIO):
        largest_read = 0

        def read(self, size=-1):
            data = super().read(size)
            self.largest_read = max(self.largest_read, len(data))
            return data

    store.write("photo.png", b"old")
    source = Source()
    source.write(random.Random(size).randbytes(size))
    store.upload("photo.png", source)
    assert store.read("photo.png").data == source.getvalue()
    assert source.largest_read <= 2 * MIB
    assert store.list(DRAFTS) == []


@pytest.mark.parametrize("size", [100, 3 * MIB])
def test_an_upload_can_require_a_version(store, size):
    stale = store.write("log", b"one")
    current = store.write("log", b"two")
    with pytest.raises(Conflict):
        store.upload("log", io.BytesIO(bytes(size)), expect=stale)
    assert store.read("log").data == b"two"
    store.upload("log", io.BytesIO(bytes(size)), expect=current)
    assert store.stat("log").size == size


def test_find_gives_the_files_that_fit_a_pattern(store):
    for path in "s/1/log", "s/22/log", "s/1/files/log", "s/1/log.old", "s/log", "t/1/log", "C1/log", "D1/log":
        store.write(path, path.encode())
    assert store.find("s/*/log") == {path: store.stat(path) for path in ("s/1/log", "s/22/log")}
    assert list(store.find("C*/log")) == ["C1/log"]
    assert list(store.find("s/1/l*")) == ["s/1/log", "s/1/log.old"]
    assert sorted(store.find("**/log")) == [
        "C1/log",
        "D1/log",
        "s/1/files/log",
        "s/1/log",
        "s/22/log",
        "s/log",
        "t/1/log",
    ]
    assert store.find("missing/*") == store.find("s/log/*") == {}
    with pytest.raises(Malformed):
        store.find("../*")
