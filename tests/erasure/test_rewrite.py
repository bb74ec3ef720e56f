import json
import tempfile
import tracemalloc
from unittest import mock

import pytest

from scrubjay.storage.folder import FolderStore
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.rewrite import remove_lines

LOG = "C1/log.jsonl"


def line(ts, user):
    return json.dumps({"date": "2026-01-01T00:00:00Z", "ts": ts, "user": user}).encode() + b"\n"


def remove_adas(store, doomed=lambda line: line.get("user") == "ada"):
    remove_lines(store, LOG, "ts", doomed, 30)


def test_all_else_is_kept_byte_for_byte(store):
    odd = [b'{ "user" : "bob", "new": "\\u00e9\xff" }\r\n', b"\n", b"not json\n", b"[1]\n", b'{"user": "ad']
    store.write(LOG, b"\xef\xbb\xbf" + line(1, "ada") + line(2, "ada").join(odd))
    remove_adas(store)
    assert store.read(LOG).data == b"".join(odd)


def test_a_file_with_nothing_to_remove_is_not_written(store):
    version = store.write(LOG, line(1, "bob"))
    remove_adas(store)
    assert store.stat(LOG).version == version


def test_lines_that_wait_to_be_folded_in_are_judged_too(store):
    store.write(f".state/unfolded/{LOG}/1-a", line(1, "ada") + line(2, "bob"))
    remove_adas(store)
    assert store.list("") == [LOG]
    assert json.loads(store.read(LOG).data)["user"] == "bob"


def test_appends_during_a_rewrite_are_kept_and_only_they_are_read_again(store, open_store):
    other, judged = open_store(), []
    store.write(LOG, line(1, "ada") + line(2, "bob") + b'{"torn')
    appends = {1: b"\n" + line(3, "bob") + line(4, "ada"), 4: line(5, "bob")}

    def doomed(line):
        judged.append(line["ts"])
        if data := appends.get(line["ts"]):
            retry_conflicts(lambda: other.append(LOG, data, expect=other.stat(LOG).version))()
        return line["user"] == "ada"

    remove_adas(store, doomed)
    assert store.read(LOG).data == line(2, "bob") + b'{"torn\n' + line(3, "bob") + line(5, "bob")
    assert judged == [1, 2, 3, 4, 5]


def test_a_file_that_is_replaced_meanwhile_is_read_from_its_start(store, open_store):
    store.write(LOG, line(1, "ada") + line(2, "bob"))

    def doomed(judged):
        if judged["ts"] == 1:
            open_store().write(LOG, line(7, "bob") + line(8, "ada") + line(9, "bob"))
        return judged["user"] == "ada"

    remove_adas(store, doomed)
    assert store.read(LOG).data == line(7, "bob") + line(9, "bob")


@pytest.mark.slow
def test_a_large_file_is_never_held_in_memory(tmp_path):
    store, kept = FolderStore(tmp_path), line("x" * 10_000, "bob")
    store.write(LOG, (kept + line(1, "ada")) * 4000)
    tracemalloc.start()
    remove_adas(store)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20
    assert store.read(LOG).data == kept * 4000


def test_no_copy_is_made_and_short_ranges_are_read_together(store, monkeypatch):
    store.write(
        LOG, b"".join(line(ts, "ada") + line(-ts, "bob") for ts in range(1, 500)) + line(0, "ada")[:-2]
    )
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    with monkeypatch.context() as patch:
        patch.setattr(store, "read_range", reads := mock.Mock(wraps=store.read_range))
        remove_adas(store)
    assert store.read(LOG).data == b"".join(line(-ts, "bob") for ts in range(1, 500))
    assert sum(call.args[0] == LOG for call in reads.call_args_list) < 20
