import shutil
import subprocess
import sys
from contextlib import nullcontext

import pytest

from scrubjay.storage.queues.cloud_tasks import MAX_DELAY_SECONDS, MAX_JOB_BYTES
from scrubjay.storage.queues.queue import Job, QueueError
from tests.queues.carriers import KEY, Worker, tasks_queue
from tests.standins.cloud_tasks import BACKGROUND_QUEUE, INVOKER, QUEUE, error

JOB = Job("slack/1772442900.000100", "turn", {})


def test_a_task_has_a_hashed_name_both_guards_and_the_longest_deadline(tasks, worker):
    tasks_queue(tasks).put(JOB)
    tasks.idle()
    task, (call,) = tasks.tasks[QUEUE, JOB.id], worker.calls
    assert (task.oidc, task.deadline_seconds) == (
        {"serviceAccountEmail": INVOKER, "audience": worker.url},
        1800,
    )
    assert (call.path, call.headers["X-Scrubjay-Key"], call.body["name"]) == ("/worker", KEY, JOB.name)
    assert tasks.operations == {"create": 1, "deliver": 1}


@pytest.mark.parametrize(
    ("url", "audience"),
    [
        ("https://worker.example.run.app/", "https://worker.example.run.app"),
        ("https://example.cloudfunctions.net/worker/x", "https://example.cloudfunctions.net/worker"),
    ],
)
def test_the_audience_is_the_services_own_address(tasks, url, audience):
    tasks.hold()
    tasks_queue(tasks, SCRUBJAY_WORKER_URL=url).put(JOB)
    assert tasks.tasks[QUEUE, JOB.id].oidc["audience"] == audience


def test_without_an_invoker_there_is_no_oidc_token(tasks):
    tasks_queue(tasks, SCRUBJAY_INVOKER="").put(JOB)
    assert tasks.tasks[QUEUE, JOB.id].oidc is None


def test_a_finished_job_is_not_run_again(tasks, inbox):
    for _ in range(2):
        tasks_queue(tasks).put(JOB)
        tasks.idle()
    assert ([call.status for call in tasks.calls], inbox.jobs) == ([200, 409], [JOB])


@pytest.mark.parametrize(("token_seconds", "fetches"), [(3599, 1), (30, 3)])
def test_the_token_is_kept_until_near_its_expiry(tasks, token_seconds, fetches):
    tasks.metadata.token_seconds = token_seconds
    queue = tasks_queue(tasks)
    for name in "abc":
        queue.put(JOB._replace(name=name))
    assert len(tasks.metadata.calls) == fetches


def test_a_refused_token_is_replaced(tasks):
    queue = tasks_queue(tasks)
    queue.put(JOB)
    tasks.metadata.revoke()
    queue.put(JOB._replace(round=1))
    assert [call.status for call in tasks.calls] == [200, 401, 200]


@pytest.mark.parametrize("after", [False, True], ids=["refused", "reply lost"])
@pytest.mark.parametrize("status", [429, 500, 503, None])
def test_a_passing_failure_gets_a_second_try(tasks, inbox, status, after):
    tasks.fail("", status, after=after)
    tasks_queue(tasks).put(JOB)
    tasks.idle()
    assert ([call.status for call in tasks.calls], inbox.jobs) == ([status, 409 if after else 200], [JOB])


@pytest.mark.parametrize(("status", "body"), [(503, None), (None, None), (200, "<html>")])
def test_the_metadata_server_gets_a_second_try_and_is_then_named(tasks, status, body):
    tasks.metadata.fail("", status, body, times=3)
    with pytest.raises(QueueError, match="metadata server"):
        tasks_queue(tasks).put(JOB)
    tasks_queue(tasks).put(JOB)
    assert list(tasks.tasks) == [(QUEUE, JOB.id)]


@pytest.mark.slow
@pytest.mark.parametrize("slow", ["tasks", "metadata"])
def test_a_call_that_hangs_is_overtaken_and_two_are_given_up(tasks, slow):
    (tasks if slow == "tasks" else tasks.metadata).delay("", 600, times=3)
    with pytest.raises(QueueError):
        tasks_queue(tasks).put(JOB)
    tasks_queue(tasks).put(JOB)
    assert list(tasks.tasks) == [(QUEUE, JOB.id)]


@pytest.mark.parametrize(
    ("status", "advice", "tries"),
    [
        (400, "SCRUBJAY_WORKER_URL", 1),
        (401, "service account", 2),
        (403, "roles/cloudtasks.enqueuer", 1),
        (404, "Create the queue", 1),
        (503, "Try again", 2),
    ],
)
def test_a_refusal_names_the_fix_and_no_secret(tasks, status, advice, tries):
    queue = tasks_queue(tasks)
    queue.put(JOB._replace(name="first"))
    (token,) = tasks.metadata.tokens
    echo = f"Bad {KEY}" if status == 401 else f"Bad {KEY} {token}"
    tasks.fail("", status, error(status, "REFUSED", echo), times=None)
    with pytest.raises(QueueError, match=advice) as raised:
        queue.put(JOB)
    assert "Bad [secret]" in str(raised.value)
    assert KEY not in str(raised.value) and token not in str(raised.value)
    assert len(tasks.calls) == 1 + tries


def test_the_largest_job_and_longest_delay_are_accepted_and_more_is_refused_without_a_call(tasks):
    queue = tasks_queue(tasks)
    room = MAX_JOB_BYTES - len(JOB._replace(payload={"text": ""}).encode())
    with pytest.raises(QueueError, match="limit of 700,000"):
        queue.put(JOB._replace(payload={"text": "x" * (room + 1)}))
    with pytest.raises(QueueError, match="30 days"):
        queue.put(JOB, 30 * 24 * 3600)
    queue.put(JOB._replace(payload={"text": "x" * room}), MAX_DELAY_SECONDS)
    assert [call.status for call in tasks.calls] == [200]


def test_each_check_sends_a_ping_of_its_own_to_each_queue(tasks, inbox):
    queue = tasks_queue(tasks)
    assert QUEUE in queue.check()
    queue.check()
    tasks.idle()
    assert [job.kind for job in inbox.jobs] == ["ping"] * 4
    assert {task.queue for task in tasks.tasks.values()} == {QUEUE, BACKGROUND_QUEUE}
    with pytest.raises(QueueError, match="Queue does not exist"):
        tasks_queue(tasks, SCRUBJAY_QUEUE=f"{QUEUE}-other").check()


def test_the_stand_in_can_deliver_to_two_workers_and_retries_until_one_accepts(tasks, worker, inbox):
    with Worker(inbox) as other:
        tasks.workers.append(other.url)
        tasks.twice = True
        worker.fail("", 404)
        other.fail("", None)
        tasks_queue(tasks).put(JOB, 3600)
        tasks.advance(3600)
        tasks.idle()
    assert inbox.jobs == [JOB, JOB]
    assert [call.headers["X-CloudTasks-TaskRetryCount"] for call in other.calls] == ["0", "1"]


def test_it_imports_only_the_standard_library():
    script = """if True:
        import sys
        before = set(sys.modules)
        import scrubjay.storage.queues.cloud_tasks
        print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["scrubjay"]


@pytest.mark.parametrize("trusted_by", ["folder", "bundle", "nothing"])
def test_the_services_certificate_is_verified(tasks, tmp_path, monkeypatch, trusted_by):
    certificate, folder = tasks.use_tls(tmp_path), tmp_path / "trusted"
    folder.mkdir()
    if trusted_by != "nothing":
        shutil.copy(certificate, folder / f"{trusted_by}.pem")
    if trusted_by == "folder":
        subprocess.run(["openssl", "rehash", folder], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "bundle.pem"))
    with pytest.raises(QueueError, match="SSLCertVerif") if trusted_by == "nothing" else nullcontext():
        tasks_queue(tasks).put(JOB)
    assert len(tasks.calls) == (trusted_by != "nothing")


def test_an_aborted_call_is_not_taken_for_a_duplicate(tasks, inbox):
    tasks.fail("", 409, error(409, "ABORTED", "The operation was aborted."))
    tasks_queue(tasks).put(JOB)
    tasks.idle()
    assert inbox.jobs == [JOB]
