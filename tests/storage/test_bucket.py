"""What is particular to a bucket: its rate limit, its failures and its bill."""

import io
import time

import pytest

from scrubjay.core.errors import ConfigError
from scrubjay.storage.bucket import MAX_CONNECTIONS, REWRITE_BYTES, BucketStore
from scrubjay.storage.store import ABSENT, DRAFTS, Conflict, StoreError
from tests.standins.cloud_storage import BUCKET, PREFIX
from tests.storage.stores import at_once

CALLS = {
    "read": lambda store: store.read("file"),
    "read_range": lambda store: store.read_range("file", 0, 1),
    "stat": lambda store: store.stat("file"),
    "list": lambda store: store.list(""),
    "write": lambda store: store.write("file", b"x"),
    "upload": lambda store: store.upload("file", io.BytesIO(b"x")),
    "create": lambda store: store.append("file", b"x", expect=ABSENT),
    "append": lambda store: store.append("file", b"x", expect="1"),
    "delete": lambda store: store.delete("file"),
}


@pytest.mark.parametrize(("suffix", "name"), [("", "file"), ("/", "file"), ("/a/b/", "a/b/file")])
def test_the_url_gives_the_prefix(storage, open_bucket, suffix, name):
    store = open_bucket(f"gs://{BUCKET}{suffix}")
    store.write("file", b"")
    assert (list(storage.objects), store.list("")) == ([name], ["file"])


@pytest.mark.parametrize("url", ["gs://", "gs:///a", "gs://Bucket", "gs://bucket/../a", "gs://a bucket"])
def test_a_malformed_url_names_the_setting(open_bucket, url):
    with pytest.raises(ConfigError, match="SCRUBJAY_WORKSPACE"):
        open_bucket(url)


@pytest.mark.parametrize("write_interval", [1.0])
def test_a_write_waits_out_the_services_limit(storage):
    one, other = (BucketStore(storage.env["SCRUBJAY_WORKSPACE"]) for _ in range(2))
    version = one.write("file", b"2", expect=one.write("file", b"1"))
    assert [call.status for call in storage.calls] == [200, 200]
    other.write("file", b"3", expect=version)
    assert storage.read("file") == b"3"


@pytest.mark.parametrize("write_interval", [60])
def test_an_append_does_not_wait(storage, bucket, open_bucket):
    version = bucket.write("file", b"1")
    for store in (bucket, open_bucket()):
        with pytest.raises(Conflict):
            store.append("file", b"2", expect=version)
    assert [call.status for call in storage.calls_to("/compose/")] == [429]
    assert (storage.paths(), storage.read("file")) == (["file"], b"1")


@pytest.mark.parametrize("status", [429, 503, None])
def test_passing_failures_are_retried(storage, bucket, monkeypatch, status):
    monkeypatch.setattr("scrubjay.storage.bucket.REWRITE_BYTES", 0)
    storage.write("log", b"1")
    for operation in ("upload/file", "upload/.state", "download", "stat", "list", "delete", "chunk"):
        storage.fail(f"/{operation}", status)
    storage.fail("/compose/", None if status == 429 else status)
    bucket.write("file", b"x", expect=ABSENT)
    bucket.upload("big", io.BytesIO(b"x" * 3_000_000))
    bucket.append("log", b"2", expect=bucket.stat("log").version)
    assert bucket.read("log").data == b"12"
    assert bucket.list("") == storage.paths() == ["big", "file", "log"]
    assert storage.read("big") == b"x" * 3_000_000


@pytest.mark.parametrize("status", [503, None])
def test_a_write_whose_reply_is_lost_succeeds_once(storage, bucket, status):
    storage.fail("/upload/", status, after=True)
    version = bucket.write("file", b"mine", expect=ABSENT)
    assert [call.status for call in storage.calls_to("/upload/")] == [status, 412]
    assert bucket.read("file") == (b"mine", version)


def test_a_lost_refusal_is_not_taken_for_success(storage, bucket):
    storage.write("file", b"theirs")
    storage.fail("/upload/", None, after=True)
    with pytest.raises(Conflict):
        bucket.write("file", b"mine", expect=ABSENT)


@pytest.mark.parametrize("rewrite_bytes", [0, REWRITE_BYTES])
def test_an_append_whose_reply_is_lost_is_not_repeated(storage, bucket, monkeypatch, rewrite_bytes):
    monkeypatch.setattr("scrubjay.storage.bucket.REWRITE_BYTES", rewrite_bytes)
    storage.write("log", b"1")
    for operation in ("upload", "compose", "delete"):
        storage.fail(f"/{operation}/", None, after=True)
    with pytest.raises(Conflict):
        bucket.append("log", b"2", expect=bucket.stat("log").version)
    assert (storage.paths(), storage.read("log")) == (["log"], b"12")


def test_a_draft_that_cannot_be_deleted_does_not_fail_the_append(storage, bucket, monkeypatch):
    monkeypatch.setattr("scrubjay.storage.bucket.REWRITE_BYTES", 0)
    storage.write("log", b"1")
    storage.fail("/delete/", 403)
    bucket.append("log", b"2", expect=bucket.stat("log").version)
    assert (bucket.list(""), len(bucket.list(DRAFTS)), storage.read("log")) == (["log"], 1, b"12")


@pytest.mark.parametrize(
    ("status", "advice"),
    [(403, "roles/storage.objectUser"), (400, "SCRUBJAY_WORKSPACE"), (503, "try again"), (None, "try again")],
)
def test_a_lasting_failure_names_the_fix(storage, open_bucket, status, advice):
    store = open_bucket(retry_seconds=0.05)
    storage.fail("", status, times=None)
    for call in CALLS.values():
        with pytest.raises(StoreError, match=advice):
            call(store)


def test_refused_credentials_name_the_fix(storage, bucket):
    storage.fail("", 401, times=None)
    with pytest.raises(StoreError, match="credentials"):
        bucket.read("file")


@pytest.mark.parametrize("call", CALLS)
def test_a_missing_bucket_is_not_taken_for_a_missing_file(open_bucket, call):
    with pytest.raises(StoreError, match="other-bucket does not exist"):
        CALLS[call](open_bucket("gs://other-bucket"))


def test_a_listing_follows_pages_and_skips_folder_markers(storage, bucket):
    storage.page_size = 2
    for path in ("a/", "a/1", "a/2", "a/3", "a/4"):
        storage.write(path, b"")
    assert bucket.list("a") == ["a/1", "a/2", "a/3", "a/4"]
    assert storage.operations == {"list": 3}


def test_each_call_is_one_operation_and_an_append_is_two_of_class_a(storage, bucket):
    assert bucket.read("missing") is bucket.stat("missing") is None
    version = bucket.write("log", b"1", expect=ABSENT)
    time.sleep(bucket.write_interval)
    bucket.append("log", b"2", expect=version)
    assert storage.operations == {"download": 1, "stat": 1, "upload": 2, "compose": 1, "delete": 1}
    assert (storage.class_a, storage.class_b) == (3, 2)


def test_objects_have_a_content_type_that_survives_appends(storage, bucket):
    storage.write("log.jsonl", b"")
    bucket.append("log.jsonl", b"{}\n", expect=bucket.stat("log.jsonl").version)
    bucket.write("settings.json", b"{}")
    bucket.write("lease", b"")
    bucket.upload("photo.PNG", io.BytesIO(b"x" * 3_000_000))
    assert {name.removeprefix(PREFIX): found.content_type for name, found in storage.objects.items()} == {
        "log.jsonl": "application/x-ndjson",
        "settings.json": "application/json",
        "lease": "application/octet-stream",
        "photo.PNG": "image/png",
    }


def test_as_many_threads_as_the_pool_holds_keep_their_connections(storage, bucket, caplog):
    storage.latency = 0.3
    at_once(bucket.stat, ["file"] * MAX_CONNECTIONS)
    assert "pool is full" not in caplog.text


@pytest.mark.parametrize(("size", "writes"), [(REWRITE_BYTES, 1), (REWRITE_BYTES + 1, 2)])
def test_only_a_small_file_is_written_again_to_append_to_it(storage, bucket, size, writes):
    storage.write("log", b"x" * size)
    bucket.append("log", b"y", expect=bucket.stat("log").version)
    assert (storage.class_a, storage.read("log")) == (writes, b"x" * size + b"y")


@pytest.mark.parametrize("other", [b"theirs", None])
def test_a_small_file_that_changed_or_went_since_it_was_seen_is_not_appended_to(storage, bucket, other):
    storage.write("log", b"1")
    seen = bucket.stat("log")
    storage.write("log", other) if other else bucket.delete("log")
    with pytest.raises(Conflict):
        bucket.append("log", b"2", expect=seen.version)
    assert storage.read("log") == other
