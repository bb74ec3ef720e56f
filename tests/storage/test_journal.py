import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from scrubjay.core.errors import Malformed
from scrubjay.storage import journal as journal_module
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.journal import ByteRange, Journal, timestamp
from scrubjay.storage.store import StoreError
from tests.processes import wait_until
from tests.storage.stores import at_once

LOG = "C1/log.jsonl"
PARTS = f".state/unfolded/{LOG}"


def line(ts, days_ago=0, **fields):
    return {"date": timestamp(datetime.now(UTC) - timedelta(days_ago)), "ts": str(ts), **fields}


def jsonl(*lines):
    return b"".join(json.dumps(line).encode() + b"\n" for line in lines)


def add(store, *lines, **options):
    with Journal(store, LOG, "ts") as journal:
        journal.add(lines, **options)


def in_file(store, field="ts"):
    return [json.loads(text)[field] for text in store.read(LOG).data.decode().splitlines()]


def read(store, **options):
    return [line["ts"] for line in Journal(store, LOG, "ts").newest_first(**options)]


def leave_part(store, *lines, seconds_ago=0):
    store.write(f"{PARTS}/{time.time_ns() - seconds_ago * 10**9}-0", jsonl(*lines))


def test_lines_are_kept_in_order_and_once(store):
    assert read(store) == []
    add(store, line(1), line(12), line(1))
    add(store, line(12), line(2, text='"ts":"3"'))
    add(store, line(3))
    add(store)
    assert in_file(store) == read(store)[::-1] == ["1", "12", "2", "3"]
    assert store.list("") == [LOG]


def test_one_writers_lines_never_overtake_each_other(store):
    date = line(0)["date"]
    with Journal(store, LOG, "ts") as journal:
        for number in range(25):
            journal.add([line(number, date=date)])
            time.sleep(store.write_interval / 5)
    assert in_file(store) == [str(number) for number in range(25)]


@pytest.mark.slow
@pytest.mark.parametrize("write_interval", [1.0])
def test_a_burst_delivered_twice_is_in_the_file_once_when_its_writers_end(open_store, write_interval):
    stores, lines = [open_store(), open_store()], [line(number) for number in range(40)]
    at_once(lambda number: add(stores[number % 2], lines[number // 2]), range(80))
    assert sorted(in_file(stores[0]), key=int) == [line["ts"] for line in lines]
    assert stores[0].list("") == [LOG]


@pytest.mark.slow
@pytest.mark.parametrize("write_interval", [1.0])
def test_a_burst_costs_about_one_write_a_line(storage, bucket):
    storage.write(LOG, jsonl(line("old")))
    storage.latency = 0.03
    at_once(lambda number: add(bucket, line(number)), range(40))
    assert len(in_file(bucket)) == 41
    assert storage.class_a <= 60


@pytest.mark.slow
def test_two_processes_share_a_journal_in_a_folder(tmp_path):
    script = """if True:
        import sys
        from tests.storage.test_journal import FolderStore, add, at_once, line
        store = FolderStore(sys.argv[1])
        at_once(lambda first: [add(store, line(first + step)) for step in range(25)], range(0, 200, 25))
    """
    at_once(lambda _: subprocess.run([sys.executable, "-c", script, tmp_path], check=True), range(2))
    assert sorted(map(int, in_file(FolderStore(tmp_path)))) == list(range(200))
    assert FolderStore(tmp_path).list("") == [LOG]


@pytest.mark.parametrize("write_interval", [1.0])
def test_a_waiting_line_is_read_at_once_and_folded_with_no_further_call(storage, bucket, open_bucket):
    with Journal(bucket, LOG, "ts") as journal:
        journal.add([line(1)])
        storage.fail(f"/upload/{LOG}", 429, times=None)
        journal.add([line(2)])
        assert (read(open_bucket()), in_file(bucket)) == (["2", "1"], ["1"])
        storage.heal()
        wait_until(lambda: storage.paths() == [LOG])
        assert in_file(bucket) == ["1", "2"]


def test_readers_see_unfolded_lines_once_and_in_order(store):
    add(store, line(1, 3))
    leave_part(store, line(3, 1))
    leave_part(store, line(2, 2), line(3, 1), {"damaged": True})
    assert read(store) == ["3", "2", "1"]


def test_a_crash_between_folding_and_deleting_repeats_and_reorders_nothing(store):
    add(store, line(1), line(2), line(3))
    leave_part(store, line(2))
    assert read(store) == ["3", "2", "1"]
    Journal(store, LOG, "ts").flush()
    assert (in_file(store), store.list("")) == (["1", "2", "3"], [LOG])


def test_a_reader_folds_what_a_dead_writer_left(store):
    leave_part(store, line(1), seconds_ago=11)
    assert read(store) == in_file(store) == ["1"]
    assert store.list("") == [LOG]


@pytest.mark.parametrize("after", [False, True], ids=["refused", "reply lost"])
@pytest.mark.parametrize(
    ("call", "rewrite_bytes"),
    [
        *((call, 0) for call in ("upload/C1", "upload/.state/drafts", "upload/.state/unfolded", "compose")),
        ("delete/.state/unfolded", 0),
        ("upload/C1", 1000),
    ],
)
def test_a_failed_call_neither_repeats_nor_drops_a_line(
    storage, bucket, monkeypatch, call, rewrite_bytes, after
):
    monkeypatch.setattr("scrubjay.storage.bucket.REWRITE_BYTES", rewrite_bytes)
    storage.fail(f"/{call}", None, after=after)
    add(bucket, line(1))
    time.sleep(bucket.write_interval)
    if rewrite_bytes:
        storage.fail(f"/{call}", None, after=after)
    storage.fail("/compose/", 429)
    add(bucket, line(2))
    assert None in [made.status for made in storage.calls]
    assert (in_file(bucket), storage.paths()) == (["1", "2"], [LOG])


def test_a_file_that_stays_busy_is_reported_and_loses_nothing(storage, bucket, monkeypatch):
    monkeypatch.setattr(journal_module, "FLUSH_TIMEOUT_SECONDS", 0.2)
    storage.write(LOG, jsonl(line(1)))
    storage.fail(f"/upload/{LOG}", 429, times=None)
    with pytest.raises(StoreError, match="stayed busy"):
        add(bucket, line(2))
    assert read(bucket) == ["2", "1"]


@pytest.fixture(scope="module")
def big_log():
    return jsonl(*(line(f"old{number}", 50 - number / 1000, text="x" * 1000) for number in range(10_000)))


def test_a_turn_reads_only_the_end_of_a_big_log(store, big_log, monkeypatch):
    store.write(LOG, big_log)
    time.sleep(store.write_interval)
    sizes, read_range = [], store.read_range
    monkeypatch.setattr(store, "read", None)
    monkeypatch.setattr(store, "write", None)
    monkeypatch.setattr(store, "read_range", lambda *a: sizes.append(a[2] - a[1]) or read_range(*a))
    add(store, line("new"))
    add(store, line("new"))
    newest = [line["ts"] for line in islice(Journal(store, LOG, "ts").newest_first(), 2)]
    assert newest == ["new", "old9999"]
    assert sum(sizes) <= 3 * 32 * 1024


def test_an_old_line_is_searched_for_as_far_back_as_its_date(store, big_log):
    store.write(LOG, big_log)
    lines = [json.loads(raw) for raw in big_log.splitlines()]
    add(store, lines[5000])
    add(store, lines[0], line("missed", 41), line("last", 60), skip_if_unsure=True)
    assert sorted(in_file(store)[10_000:]) == ["last", "missed"]


def test_lines_longer_than_a_read_stay_whole(store):
    add(store, line(1), line(2, text="é" * 200_000), line(3))
    add(store, line(2))
    assert read(store) == ["3", "2", "1"]
    assert read(store, max_bytes=1000) == ["3"]
    assert read(store, max_bytes=0) == []


def test_a_file_saved_by_an_editor_reads_like_a_clean_one(store):
    first, second = line(1, mood={"unknown": True}), line("é")
    saved = b"\xef\xbb\xbf" + (jsonl(first) + b"\n  \n[]\n" + jsonl(second)).replace(b"\n", b"\r\n").rstrip()
    store.write(LOG, saved)
    add(store, first, second, line(3))
    third, *others = Journal(store, LOG, "ts").newest_first()
    assert (third["ts"], others) == ("3", [second, first])
    assert store.read(LOG).data.startswith(saved + b"\n{")


def test_a_torn_last_line_is_passed_over_and_written_again(store):
    store.write(LOG, jsonl(line(1), line(2, text="cut short"))[:-6])
    assert read(store) == ["1"]
    add(store, line(2))
    assert read(store) == ["2", "1"]


def test_any_text_stays_on_its_line_and_any_key_is_found_again(store):
    texts = ["a\u2028b\u2029\x85", "\0\r\n\x1c", '"\\', "🐦", "\ud83d"]
    for _ in range(2):
        add(store, *(line(text, text=text) for text in texts))
    assert in_file(store, "text") == [*texts[:-1], "?"]


@pytest.mark.parametrize("bad", [{"ts": "2"}, {"date": "2026-01-01T00:00:00Z"}, {"ts": "2", "date": "today"}])
def test_a_line_without_its_key_or_date_is_refused(store, bad):
    with pytest.raises(Malformed, match="needs a ts"):
        add(store, line(1), bad)
    assert store.list("") == []


@pytest.mark.parametrize(
    ("block", "numbers"),
    [
        (b'{"ts":"1","n":1}\n{"ts":"12","n":2}\n{"n":3, "ts" : "2"}', [3, 1]),
        (b'\xef\xbb\xbf{"ts":"1","n":1}\r\n', [1]),
        (b'{"ts":"3","n":1,"text":"\\"ts\\":\\"1\\"","quoted":{"ts":"2"}}\n', []),
        (b'{"n":1,"ts":"1\n{"ts":"2","n":2}\n{"ts":"1","n"', [2]),
    ],
)
def test_lines_are_picked_by_their_own_field_alone(block, numbers):
    assert [each["n"] for each in ByteRange(block, 0).with_any("ts", ["1", "2"])] == numbers
