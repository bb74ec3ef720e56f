"""Letta Cloud's refusals reach the operator with their reason, and an agent with git memory is not used."""

import json

import pytest

from scrubjay.models.agent import AccountLimit, AgentError, AgentUnavailable
from scrubjay.models.letta_rest.agent import RestAgent, create_agent
from scrubjay.turn.endings import NOT_SET_UP
from tests.agents.turns import request, said
from tests.cli.commands import scrubjay  # noqa: F401
from tests.standins.letta_cloud import ATTACH, MESSAGES, LettaCloud

GIT = "git-memory-enabled"


def refused(*reasons, **fields):
    return {"error": "Rate limited", "reasons": list(reasons), **fields}


@pytest.fixture
def cloud():
    with LettaCloud() as service:
        yield service
    assert service.violations == []


@pytest.fixture
def agent(cloud):
    return RestAgent(cloud.url, cloud.key, cloud.id)


@pytest.mark.parametrize("wrap", [lambda body: body, lambda body: {"error": body}], ids=["top", "nested"])
@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (402, refused("not-enough-credits"), "not-enough-credits.*Buy credits"),
        (402, refused("basic-usage-exceeded", "not-enough-credits", reason_text="$0 left"), r"\$0 left.*Buy"),
        (402, {"error": "You have reached your limit for agents"}, "limit for agents.*delete an agent"),
        (402, {}, "gave no reason.*Check the plan"),
        (429, refused("model-unknown"), "model-unknown.*another model"),
        (429, refused("agents-limit-exceeded"), "agents-limit-exceeded.*delete an agent"),
        (429, refused("exceeded-quota"), "exceeded-quota.*until it resets"),
        (429, refused("Premium-Usage-Exceeded"), "quota is used up"),
        (429, refused("context-window-size-not-supported"), "Lower the agent's context window"),
        (403, refused("byok-not-available-on-free-tier"), "free plan cannot use"),
    ],
)
def test_a_limit_of_the_account_is_final_and_names_the_fix(cloud, agent, wrap, status, body, words):
    cloud.fail("POST", status, wrap(body), times=None)
    with pytest.raises(AccountLimit, match=words):
        list(agent.open("turn").run(request()))
    with pytest.raises(AccountLimit, match=words):
        create_agent(cloud.url, cloud.key, "letta/auto")
    assert len(cloud.calls_to("POST")) == 2


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (429, refused("requests"), AgentUnavailable, "busy"),
        (429, "<html>Slow down</html>", AgentUnavailable, "busy"),
        (503, refused("model-unknown"), AgentUnavailable, "failing"),
        (401, {"error": "Unauthorized"}, AgentError, "Set LETTA_API_KEY"),
        (403, {"error": "Not your project"}, AgentError, "LETTA_API_KEY.*Not your project"),
        (400, {"error": {"message": f"Bad\n{LettaCloud.key}"}, "reasons": 7}, AgentError, r"Bad \[secret\]$"),
    ],
)
def test_other_refusals_keep_their_kind(cloud, agent, status, body, kind, words):
    cloud.fail(MESSAGES, status, body)
    with pytest.raises(AgentError, match=words) as caught:
        list(agent.open("turn").run(request()))
    assert caught.type is kind


def test_a_passing_rate_limit_is_still_tried_again(cloud, agent):
    cloud.fail("POST", 429, refused("requests"), {"Retry-After-Ms": "1"})
    assert said(agent.open("turn").run(request())) == "ok"


def test_with_no_credits_the_asker_is_told_after_one_try_and_the_log_says_why(on_slack, start, cloud, caplog):
    cloud.fail(MESSAGES, 429, refused("not-enough-credits"), times=None)
    assert on_slack.ask(start(**cloud.env), on_slack.channel(), on_slack.user(), "hi").texts == [NOT_SET_UP]
    assert len(cloud.calls_to(MESSAGES)) == 1
    assert "Buy credits" in caplog.text


def test_an_agent_with_git_memory_gets_no_block_and_no_question(on_slack, start, cloud, caplog):
    cloud.tags = ["origin:letta-code", GIT]
    bot, channel, ada = start(**cloud.env), on_slack.channel(), on_slack.user()
    assert on_slack.ask(bot, channel, ada, "hi").texts == [NOT_SET_UP]
    assert cloud.calls_to(f"{ATTACH}|{MESSAGES}") == []
    assert GIT in caplog.text
    assert GIT in bot.health().json()["checks"]["letta"]["detail"]
    cloud.tags = []
    assert on_slack.ask(bot, channel, ada, "hi").texts == ["ok"]
    cloud.tags = [GIT]
    assert on_slack.ask(bot, channel, ada, "hi").texts == [NOT_SET_UP]


def test_doctor_and_setup_refuse_an_agent_with_git_memory(scrubjay, cloud):  # noqa: F811
    cloud.tags = [GIT]
    check = json.loads(scrubjay("doctor", "--json", env=cloud.env, exits=1).stdout)["checks"]["letta"]
    assert not check["ok"] and GIT in check["detail"]
    assert GIT in scrubjay("setup", env=cloud.env, exits=1).output


def test_an_agent_with_git_memory_can_still_forget_and_be_purged(scrubjay, on_slack, start, cloud):  # noqa: F811
    cloud.tags = [GIT]
    bot, channel, ada = start(**cloud.env), on_slack.channel(), on_slack.user()
    block = cloud.add_block(f"/{cloud.id}/slack/users/{ada}", "Keeps bees")
    on_slack.click(bot, on_slack.command(bot, channel, ada, "memory forget")[0], ada)
    bot.idle()
    assert block["value"] == ""
    assert GIT in scrubjay("purge", "--user", ada, "--yes", env=bot.env).stderr
    assert cloud.blocks == {}
