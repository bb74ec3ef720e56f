import json
import signal
import socket
from datetime import UTC, datetime, timedelta

import pytest
import requests

from scrubjay.admin.browser import render_markdown
from tests.bot import KEY
from tests.letta_peer.agent import script
from tests.playground.served import logged, only_error, processes_in, run, serving
from tests.processes import wait_until
from tests.standins.cloud_tasks import CloudTasks

TUNNEL = {"Host": "bot.example", "X-Forwarded-For": "192.0.2.1"}


@pytest.mark.server
def test_with_no_setting_it_is_healthy_shares_its_workspace_and_leaves_nothing_running(tmp_path):
    with serving(tmp_path) as served:
        assert "Model: the built-in demo" in served.output()
        assert requests.get(f"{served.url}/health", headers=TUNNEL).json()["ok"] is True
        assert requests.get(served.url, headers=TUNNEL).status_code == 403
        for webhook in ("discord", "slack"):
            assert requests.post(f"{served.url}/{webhook}", headers=TUNNEL).status_code == 401

        turn = served.ask("ada", "planning", "remember that I hid the key", private=True)["turn"]
        assert served.trace("cy", "planning", turn) is None
        assert "I keep bees" in run(tmp_path, "chat", stdin="remember that I keep bees\nwho am I\n").stdout
        assert "I keep bees" in served.messages("guest", "dm-guest")[-1]["html"]
        assert "Another scrubjay process" in only_error(run(tmp_path, "serve", PORT="0"))

        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(30) == 0
        assert processes_in(tmp_path) == []
        lines = [json.loads(line) for line in served.output().splitlines() if line.startswith("{")]
        assert len(lines) == len(served.output().splitlines()) - 3
        assert {line["severity"] for line in lines} == {"INFO"}

    with serving(tmp_path) as served:
        assert [message["turn"] for message in served.messages("ada", "planning")] == ["", turn]
        trace = served.trace("ada", "planning", turn)
        sections = {each["title"]: each["items"] for each in trace["sections"]}
        assert sections["Tool calls"][0]["label"] == "Called update_user_memory" and sections["Model"]
        assert "hid the key" in served.ask("ada", "dm-ada", "what do you know about me?")["html"]
    assert served.process.returncode == 0
    assert processes_in(tmp_path) == []


@pytest.mark.server
def test_a_start_finishes_a_killed_turn_and_an_event_posts_unasked(letta, tmp_path):
    env = {**letta.env, "SCRUBJAY_LEASE_SECONDS": "3"}
    with serving(tmp_path, **env) as served:
        served.send("bo", "general", "go" + script({"say": "a b c", "gate": letta.model.gate(), "after": 1}))
        wait_until(letta.model.requests)
        served.process.kill()
    letta.model.open()
    with serving(tmp_path, **env) as served:
        wait_until(lambda: [line["text"] for line in logged(tmp_path, "general")][1:] == ["a b c"])

        at = (datetime.now(UTC) + timedelta(seconds=5)).isoformat()
        event = {"text": "remind" + script({"say": "Tea time"}), "at": at}
        served.ask("bo", "dm-bo", "later" + script({"calls": [["schedule_event", event]]}, {"say": "Set"}))
        wait_until(
            lambda: served.messages("bo", "dm-bo")[-1]["html"] == render_markdown("Tea time"), every=0.2
        )


def test_a_cloud_queue_gets_the_scheduled_run_and_none_of_the_pages_messages(letta, spawn, tmp_path):
    with CloudTasks([spawn("worker").url]) as tasks:
        with serving(tmp_path, **letta.env, **tasks.env, SCRUBJAY_KEY=KEY) as served:
            assert served.ask("ada", "general", "hello")["html"] == render_markdown("ok")
            wait_until(lambda: tasks.tasks)
        assert [task.job["kind"] for task in tasks.tasks.values()] == ["chores"]


@pytest.mark.slow
def test_a_port_in_use_is_one_line_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (tmp_path / ".env").write_text(f"PORT={port}\n")
        assert f"Port {port} is in use" in only_error(run(tmp_path, "serve"))
    assert not (tmp_path / "workspace").exists()
    assert "PORT is malformed" in only_error(run(tmp_path, "serve", PORT="eighty"))


@pytest.mark.server
def test_a_wrong_token_is_one_line(letta, tmp_path):
    line = only_error(run(tmp_path, "serve", "--port", "0", **letta.env | {"LETTA_API_KEY": "wrong-token"}))
    assert "LETTA_API_KEY" in line
    assert "wrong-token" not in line


def test_the_deployed_app_has_no_page(bot):
    assert {requests.get(bot.url + path).status_code for path in ("/", "/playground/world")} == {404}
