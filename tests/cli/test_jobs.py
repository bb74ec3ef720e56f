import json

import pytest

from scrubjay.storage.folder import FolderStore
from scrubjay.storage.queues.failed import FOLDER, failed_jobs, set_aside
from scrubjay.storage.queues.queue import Job
from tests.bot import KEY
from tests.standins.cloud_tasks import CloudTasks

FIRST, SECOND = (Job(f"discord/{n}", "message", {"token": "reply-token"}) for n in (1, 2))


@pytest.fixture
def store(tmp_path):
    store = FolderStore(tmp_path / "workspace")
    set_aside(store, FIRST, f"Refused {KEY} at /webhooks/1/reply-token \x1b]0;title\x07")
    set_aside(store, SECOND, "Letta cannot be reached.")
    return store


def left(store):
    return [each.job for each in failed_jobs(store)]


def test_a_list_shows_reasons_and_no_secret(scrubjay, store):
    env = {"SCRUBJAY_KEY": KEY}
    text, as_json = scrubjay("jobs", env=env).stdout, scrubjay("jobs", "list", "--json", env=env).stdout
    assert SECOND.id[:10] in text and "Letta cannot be reached." in text
    assert {row["id"] for row in json.loads(as_json)} == {FIRST.id, SECOND.id}
    assert [secret for secret in ("reply-token", KEY, "\x1b") if secret in text + as_json] == []


def test_only_the_named_jobs_are_retried_or_discarded(scrubjay, store):
    assert "--all" in scrubjay("jobs", "discard", exits=2).stderr
    for wrong in ("zz", ""):
        assert "No jobs have an id" in scrubjay("jobs", "discard", FIRST.id, wrong, exits=1).stderr
    scrubjay("jobs", "retry", FIRST.id[:10].upper())
    [queued] = store.list(".state/queue")
    assert json.loads(json.loads(store.read(queued).data)["job"])["name"] == FIRST.name
    assert left(store) == [SECOND]

    store.write(f"{FOLDER}/abc", b"{")
    assert "jobs discard abc" in scrubjay("jobs", "retry", "--all", exits=1).stderr
    assert left(store) == [None]
    scrubjay("jobs", "discard", "--all")
    assert scrubjay("jobs").stdout == "No job is set aside.\n"


def test_a_laptop_reaches_cloud_tasks_with_the_operators_own_login(scrubjay, store, tmp_path):
    with CloudTasks(["http://127.0.0.1:9/worker"]) as tasks:
        tasks.hold()
        env = tasks.env | {"SCRUBJAY_KEY": KEY, "GCE_METADATA_HOST": None}
        assert "gcloud auth login" in scrubjay("jobs", "retry", "--all", env=env, exits=1).stderr
        assert len(left(store)) == 2

        # A token that is still good, so that Google is not asked for another.
        login = {"type": "authorized_user", "token": "own", "expiry": "2999-01-01T00:00:00Z"}
        login |= dict.fromkeys(["client_id", "client_secret", "refresh_token", "quota_project_id"], "mine")
        (tmp_path / "google.json").write_text(json.dumps(login))
        tasks.metadata.tokens["own"] = float("inf")
        scrubjay("jobs", "retry", "--all", env=env)
    assert sorted(task.job["name"] for task in tasks.tasks.values()) == [FIRST.name, SECOND.name]
    assert {call.headers["X-Goog-User-Project"] for call in tasks.calls} == {"mine"}
    assert (left(store), tasks.metadata.calls, tasks.violations) == ([], [], [])


def test_a_buckets_job_is_not_moved_to_a_queue_that_the_cloud_never_reads(scrubjay, storage):
    scrubjay("settings", "set", "showTools", "true", env=storage.env)
    result = scrubjay("jobs", "retry", "--all", env=storage.env, exits=1)
    assert "SCRUBJAY_QUEUE is not set" in result.stderr
