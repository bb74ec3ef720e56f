import signal
import subprocess

import pytest

from scrubjay.platforms.webhook import message_job
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.queues.embedded import EmbeddedQueue
from tests.bot import Bot
from tests.letta_peer.agent import script
from tests.playground.served import SCRUBJAY, bare_environment, logged, only_error, run
from tests.processes import free_port, wait_until

pytestmark = pytest.mark.server


def started(folder, text, env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [*SCRUBJAY, "chat", text], cwd=folder, env=bare_environment(folder, **env), **pipes
    )


def queued_messages(folder):
    jobs = Bot(None, {"SCRUBJAY_WORKSPACE": str(folder / "workspace")}).jobs()
    return [job["name"] for job in jobs if job["kind"] == "message"]


def test_each_piped_line_is_answered_harmlessly_and_other_jobs_are_left_alone(letta, tmp_path):
    EmbeddedQueue(FolderStore(str(tmp_path / "workspace")), None, 30).put(message_job("slack", "1", "C1", {}))
    escapes = "a\x1b]0;title\x07b\x9b2Jc\rd"
    lines = f"\ufeffone{script({'say': [escapes]})}\r\n\r\ntwo{script({'say': 'x' * 2500})}\n/memory forget\n"

    result = run(tmp_path, "chat", stdin=lines, **letta.env)

    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith(f"a\ufffd]0;title\ufffdb\ufffd2Jc\nd\n{'x' * 2500}\n")
    assert result.stdout.endswith("To go ahead, say: /memory forget confirm\n")
    log = logged(tmp_path, "dm-guest")
    assert [(line["text"][:3], line["isBot"]) for line in log] == [
        ("one", False),
        (escapes[:3], True),
        ("two", False),
        ("xxx", True),
    ]
    assert queued_messages(tmp_path) == ["slack/C1/1"]


def test_an_answer_streams_and_ctrl_c_stops_it(letta, tmp_path):
    steps = script({"say": "first words and the rest", "gate": letta.model.gate(), "after": 2})
    with started(tmp_path, f"go{steps}", letta.env) as chat:
        assert chat.stdout.read(11) == b"first words"
        chat.send_signal(signal.SIGINT)
        rest, complaint = chat.communicate(timeout=60)
    letta.model.open()
    assert (chat.returncode, rest.strip(), complaint.strip()) == (1, b"_(Stopped.)_", b"Aborted!")
    assert queued_messages(tmp_path) == []
    assert list((tmp_path / "workspace/.state/inbox").rglob("*.json")) == []


def test_a_reader_may_leave_early(letta, tmp_path):
    with started(tmp_path, "hello", letta.env) as chat:
        chat.stdout.close()
        assert (chat.stderr.read(), chat.wait(60)) == (b"", 0)
    assert logged(tmp_path, "dm-guest")[-1]["text"] == "ok"


def test_two_at_once_each_print_their_own_answer(letta, tmp_path):
    steps = script({"say": "one done", "gate": letta.model.gate(), "after": 1})
    with started(tmp_path, f"1{steps}", letta.env) as first:
        assert first.stdout.read(3) == b"one"
        with started(tmp_path, "2" + script({"say": "two"}), letta.env) as second:
            wait_until(lambda: len(logged(tmp_path, "dm-guest")) == 2)
            letta.model.open()
            assert second.communicate(timeout=60) == (b"two\n", b"")
        assert first.communicate(timeout=60) == (b" done\n", b"")
    assert (first.returncode, second.returncode) == (0, 0)


def test_each_failure_is_one_line(letta, tmp_path):
    def failure(text="hello", **env):
        return only_error(run(tmp_path, "chat", text, **env))

    assert "LETTA_API_KEY" in failure(**letta.env | {"LETTA_API_KEY": "wrong-token"})
    assert "model" in failure("hello" + script({"status": 401}), **letta.env)
    assert "cannot be reached" in failure(SCRUBJAY_MODEL_URL=f"http://127.0.0.1:{free_port()}/v1")
    assert "needs a folder" in failure(SCRUBJAY_WORKSPACE="gs://bucket")
    assert "empty" in failure(" ", **letta.env)
