import re

import pytest
import requests

from scrubjay.admin.cli.probe import Findings, _Answer
from scrubjay.models.agent import AgentError, Usage
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.queues.failed import set_aside
from scrubjay.storage.queues.queue import Job
from tests.bot import Bot
from tests.cli.setting_up import marked
from tests.extensions.servers import TOKEN, mcp_env, shop  # noqa: F401
from tests.letta_peer.agent import RestAgentUnderTest
from tests.letta_peer.app_server import MODEL, AppServerUnderTest, app_server_peer
from tests.standins.cloud_tasks import CloudTasks
from tests.standins.server import Reply, StandIn
from tests.standins.transcriber import Transcriber


class DropsInstructions(StandIn):
    """A Letta server that knows nothing of override_system."""

    def __init__(self, letta_url):
        self.letta_url = letta_url
        super().__init__()

    def handle(self, call):
        body = call.body and {key: value for key, value in call.body.items() if key != "override_system"}
        headers = {"Authorization": call.headers["Authorization"]}
        reply = requests.request(call.method, self.letta_url + call.target, json=body, headers=headers)
        return Reply(reply.status_code, reply.content, {"Content-Type": reply.headers["Content-Type"]})


def left_behind(letta):
    blocks = letta.client.blocks.list(label_search=f"{letta.id}/doctor").items
    return [*blocks, *letta.client.conversations.list(agent_id=letta.id), *letta.attached_people()]


@pytest.mark.server
def test_a_sound_install_passes_and_keeps_nothing_of_the_test(scrubjay, doctor, env, letta, discord):
    scrubjay("register", env=env)
    discord.interactions_url = "https://bot.example/discord"
    letta.model.follow(attentive=True)
    checks = doctor(env)
    assert marked(checks, "ok") == set(checks)
    assert {"discord intent", "slack scopes", "queue", "tools", "instructions", "privacy"} <= set(checks)
    assert {"model", "memory", "tool call"} <= set(checks)
    assert len(letta.model.requests()) == 5
    assert left_behind(letta) == []
    assert FolderStore(env["SCRUBJAY_WORKSPACE"]).list("") == [".state/format", "settings.json"]


def test_a_model_that_is_sent_its_memory_and_does_not_read_it_fails(doctor, letta):
    checks = doctor(letta.env, exits=1)
    assert marked(checks, "FAIL") == {"memory"}
    assert {"model", "instructions", "privacy"} <= marked(checks, "ok")
    assert re.match("warn .*called no tool", checks["tool call"])


def test_a_model_that_refuses_tools_passes_with_a_warning(doctor, letta):
    letta.model.follow(attentive=True, no_tools=True)
    checks = doctor(letta.env)
    assert {"model", "memory"} <= marked(checks, "ok")
    assert re.match("warn .*does not support tools", checks["tool call"])


@pytest.mark.server
def test_the_demo_passes_each_proof(doctor):
    assert {"model", "memory", "tool call", "instructions", "privacy"} <= marked(doctor({}), "ok")


def test_a_server_that_ignores_override_system_fails_the_proofs(doctor, letta, peer):
    with DropsInstructions(peer["url"]) as proxy:
        checks = doctor(letta.env | {"LETTA_BASE_URL": proxy.url}, exits=1)
    assert marked(checks, "FAIL") == {"memory", "instructions", "privacy"}
    assert re.search(r"reached another's prompt: it added [\d,]+ tokens", checks["privacy"])
    assert left_behind(letta) == []


def test_without_token_counts_the_proofs_rest_on_the_code_words():
    def findings(first, second):
        return Findings(*(_Answer(text, Usage(0, 0)) for text in (first, second, "none")), "told", "canary")

    assert "stayed out" in findings("told", "told").privacy()
    with pytest.raises(AgentError, match="repeated its code word"):
        findings("told", "canary").privacy()
    with pytest.raises(AgentError, match="cannot be proved"):
        findings("ok", "ok").privacy()


def test_each_fault_names_its_fix(scrubjay, env, peer, discord, slack):
    leaky = RestAgentUnderTest(peer, include_base_tools=True)
    discord.message_content_intent = False
    slack.scopes.remove("files:read")
    Bot(None, env).configure(showTool=True)
    set_aside(FolderStore(env["SCRUBJAY_WORKSPACE"]), Job("a", "ping", {}), "It broke.")
    printed = scrubjay("doctor", "--no-model", env=env | leaky.env, exits=1).stdout
    for line in (
        "warn  settings .*Did you mean showTools",
        "warn  discord intent .*Commands, mentions and DMs work",
        "warn  tools .*conversation_search.*detach",
        "FAIL  discord commands .*scrubjay register",
        "FAIL  slack scopes .*files:read",
        "FAIL  failedJobs .*scrubjay jobs",
    ):
        assert re.search(line, printed)
    assert leaky.model.requests() == []


@pytest.mark.server
def test_a_broken_link_is_reported_once(doctor, env):
    wrong = dict.fromkeys(["LETTA_API_KEY", "DISCORD_TOKEN", "SLACK_BOT_TOKEN"], "wrong-secret")
    checks = doctor(env | wrong, exits=1)
    assert marked(checks, "FAIL") == {"letta", "discord", "slack"}
    assert "wrong-secret" not in str(checks)


@pytest.mark.server
def test_in_the_cloud_a_job_must_reach_a_worker_with_the_same_bucket_and_key(doctor, letta, start, storage):
    with CloudTasks() as tasks:
        cloud = letta.env | tasks.env | storage.env | {"SCRUBJAY_WORKER_URL": "http://127.0.0.1:9"}
        worker = start(**cloud)
        cloud |= {"SCRUBJAY_WORKER_URL": f"{worker.url}/worker", "SCRUBJAY_KEY": worker.env["SCRUBJAY_KEY"]}
        assert {"store", "queue", "worker"} <= marked(doctor(cloud, "--no-model"), "ok")
        checks = doctor(cloud | {"SCRUBJAY_KEY": "another"}, "--no-model", "--wait", "1", exits=1)
    assert marked(checks, "FAIL") == {"worker"}
    assert worker.runtime.store.list(".state/receipts") == []


@pytest.mark.server
def test_an_agent_that_setup_made_on_an_app_server_passes(scrubjay, doctor):
    with app_server_peer() as server:
        flags = ["--letta-base-url", server.url, "--letta-api-key", server.key]
        assert MODEL in scrubjay("setup", *flags, "--model", "mistyped/model", exits=1).stderr
        assert "Choose one of the server's models" in scrubjay("setup", exits=1).stderr
        assert "Created the agent" in scrubjay("setup", "--model", MODEL).stdout
        requests.post(f"{server.model_url}/_rules/Scrubjay", json={"attentive": True})
        assert {"letta", "memory", "tool call", "instructions", "privacy"} <= marked(doctor({}), "ok")
    assert FolderStore("workspace").list(".state/blocks") == []


def test_lists_added_tools_and_warns_of_open_writes(doctor, env, shop, tmp_path):  # noqa: F811
    (tmp_path / ".env").write_text(f"SHOP_TOKEN={TOKEN}\nSCRUBJAY_TOOLS=tools.py\n")
    (tmp_path / "tools.py").write_text("import no_such_module")
    entry = shop.entry | {"headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}}
    guard = {"approvers": "admins", "allow": {"servers": ["T1"]}}
    servers = {"open": entry, "guarded": entry | guard, "typo": entry | {"alow": ["U1"]}}
    mcp_env(tmp_path, **servers, stranger={"url": entry["url"]})
    checks = doctor(env, "--no-model", exits=1)

    assert checks["mcp guarded"] == "ok Tools: stock, order, fail, hang, ramble. Offered in servers T1."
    assert checks["mcp open"].startswith("warn Anyone who can ask may approve these, which may write: order,")
    assert checks["mcp stranger"].startswith("FAIL It refused the credentials (401)")
    assert checks["mcp.json"].startswith("FAIL The server typo")
    assert checks["own tools"].startswith("FAIL tools.py does not import at line 1")


@pytest.mark.server
@pytest.mark.parametrize("back_end", ["rest", "app server"])
def test_each_servers_own_model_is_tried(doctor, env, letta, app_server, back_end):
    env = env | (letta if back_end == "rest" else AppServerUnderTest(app_server)).env
    Bot(None, env).configure(servers={"1": {"model": "second"}, "2": {"model": "nobody/nothing"}})
    checks = doctor(env, exits=1)
    assert "model of 1" in marked(checks, "ok")
    assert "servers.2.model" in str(checks["model of 2"])


def test_the_speech_model_is_tried(doctor, letta):
    letta.model.follow(attentive=True)
    with Transcriber() as speech:
        assert doctor(letta.env | speech.env)["transcription"].startswith("ok")
        gone = doctor(letta.env | speech.env | {"SCRUBJAY_TRANSCRIBE_MODEL": "gone"}, exits=1)
    assert re.match("FAIL .*404.*SCRUBJAY_TRANSCRIBE_MODEL", gone["transcription"])
