import base64
import json
import sys
from contextlib import contextmanager

import psutil
import pytest

from scrubjay.admin.local.embedded import embedded_letta
from scrubjay.admin.local.model_choice import choose_model
from scrubjay.core.errors import ConfigError
from scrubjay.models.agent import AgentError, Image, Usage, UserMessage
from scrubjay.models.app_server.agent import AppServerAgent
from tests.agents.turns import only, request, said
from tests.local.model_servers import KEY, Caching, Keyed, LlamaCpp, Ollama, Vllm, serving
from tests.processes import running, wait_until

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
HOLD_A_SERVER = """
import pathlib, sys, time
from scrubjay.admin.local.embedded import embedded_letta
with embedded_letta({}, pathlib.Path(sys.argv[1])):
    print("ready", flush=True)
    time.sleep(300)
"""


def agent_of(letta, **changes):
    env = {**letta.env, **changes}
    return AppServerAgent(env["LETTA_BASE_URL"], env["LETTA_API_KEY"], env["LETTA_AGENT_ID"])


def servers(workspace):
    processes = psutil.process_iter(["cwd", "cmdline"])
    return [process for process in processes if str(process.info["cwd"]).startswith(str(workspace))]


@contextmanager
def another_process(workspace):
    with running([sys.executable, "-c", HOLD_A_SERVER, workspace], workspace / "holder.log") as process:
        wait_until(lambda: "ready" in process.log.read_text(), process=process)
        yield process


@pytest.mark.server
def test_the_server_is_private_and_stops_on_exit(tmp_path, monkeypatch):
    monkeypatch.setenv("DISCORD_TOKEN", "the-bots-token")
    with embedded_letta({}, tmp_path) as letta:
        assert "no AI" in letta.model
        assert letta.env["LETTA_AGENT_ID"] in agent_of(letta).check()
        with pytest.raises(AgentError, match="token"):
            agent_of(letta, LETTA_API_KEY="").check()
        server = min(servers(tmp_path), key=psutil.Process.create_time)
        assert {socket.laddr.ip for socket in server.net_connections()} == {"127.0.0.1"}
        assert "DISCORD_TOKEN" not in server.environ()
        assert server.environ()["HOME"] == str(tmp_path / ".state/letta")
        assert letta.env["LETTA_API_KEY"] not in " ".join(server.cmdline()) + repr(letta)
        assert (tmp_path / ".state/letta").stat().st_mode & 0o077 == 0
    assert servers(tmp_path) == []


@pytest.mark.server
def test_a_restart_keeps_the_agent_and_moves_it_to_the_new_model(tmp_path):
    with embedded_letta({}, tmp_path) as letta:
        first = agent_of(letta)
        assert "no AI" in said(first.open("turn").run(request()))
    with serving(Keyed) as url:
        settings = {"SCRUBJAY_MODEL_URL": url, "SCRUBJAY_MODEL_KEY": KEY, "SCRUBJAY_MODEL": "org/second"}
        with embedded_letta(settings, tmp_path) as letta:
            assert letta.env["LETTA_AGENT_ID"] == first.id
            assert letta.model == f"org/second at {url}/v1"
            assert said(agent_of(letta).open("turn").run(request())) == "I am org/second"
    with embedded_letta({}, tmp_path) as letta:
        assert "no AI" in said(agent_of(letta).open("turn").run(request()))


@pytest.mark.server
def test_an_ollama_model_keeps_its_own_settings_and_sees_the_pictures_that_are_sound(tmp_path):
    with (
        serving(Ollama) as url,
        embedded_letta({"SCRUBJAY_MODEL": "ollama/seer", "OLLAMA_BASE_URL": url}, tmp_path) as letta,
    ):
        agent = agent_of(letta)
        message = UserMessage("look", [Image("image/png", PIXEL), Image("image/png", b"no picture")])
        assert said(agent.open("turn").run(request(messages=[message]))) == "seer:latest sees 1"
        turn = request({"settings": True}, max_answer_tokens=1000)
        assert json.loads(said(agent.open("turn").run(turn))) == [0.15, 0.9, 1000]
        assert agent.describe().context_window == 4096


@pytest.mark.parametrize(
    ("server", "window"), [(LlamaCpp, 8192), (Vllm, 16384), (Ollama, 4096), (Caching, None)]
)
def test_the_window_is_learned_from_a_server_that_tells(server, window):
    with serving(server) as url:
        assert choose_model({"SCRUBJAY_MODEL_URL": url}).served.window == window


@pytest.mark.server
def test_cached_tokens_count_as_part_of_the_prompt(tmp_path):
    with serving(Caching) as url, embedded_letta({"SCRUBJAY_MODEL_URL": url}, tmp_path) as letta:
        agent = agent_of(letta)
        assert only(Usage, agent.open("turn").run(request())) == [Usage(1000, 5, 900, 70)]


@pytest.mark.server
def test_a_second_process_joins_the_running_server_or_is_told_why_not(tmp_path):
    with another_process(tmp_path):
        before = servers(tmp_path)
        with embedded_letta({}, tmp_path) as letta:
            assert set(servers(tmp_path)) <= set(before)
        agent = agent_of(letta)
        assert "no AI" in said(agent.open("turn").run(request()))
        with pytest.raises(ConfigError, match="Another scrubjay"), embedded_letta({}, tmp_path, join=False):
            pass


@pytest.mark.server
def test_killing_the_parent_leaves_no_server_and_a_usable_workspace(tmp_path):
    with another_process(tmp_path) as parent:
        assert servers(tmp_path)
        parent.kill()
        wait_until(lambda: not servers(tmp_path))
    with embedded_letta({}, tmp_path, join=False) as letta:
        assert "scrubjay" in agent_of(letta).check()


def test_a_missing_extra_gets_the_install_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "letta_code", None)
    with pytest.raises(ConfigError, match=r'pip install -e "\.\[local\]"'), embedded_letta({}, tmp_path):
        pass


def test_a_workspace_that_is_a_file_gets_one_line(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="SCRUBJAY_WORKSPACE"), embedded_letta({}, tmp_path / "file"):
        pass
