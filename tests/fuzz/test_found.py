"""The values that deep runs and reading have found."""

import json

import pytest

from scrubjay.core.json_text import decode
from scrubjay.memory.history.cursor import starting_point
from scrubjay.memory.history.revisions import Revisions
from scrubjay.models.agent import Reasoning, Text, ToolCall, ToolResult
from scrubjay.platforms.slack.layout import mrkdwn_messages
from scrubjay.storage.queues.queue import Job
from scrubjay.text.terms import terms
from tests.fuzz.payloads import DiscordPayloads, SlackPayloads
from tests.fuzz.rig import call_tool, tools_of


@pytest.mark.parametrize("name", ["memory.md", "notes", "private"])
def test_no_channel_takes_a_name_that_the_workspace_uses(rig, name):
    envelope = SlackPayloads(rig.services["slack"]).events()[0]()
    envelope["event"]["channel"] = name
    assert rig.deliver("slack", envelope).status_code == 200
    assert not (rig.workspace / name).exists()


def test_jobs_that_can_never_succeed_are_dropped_at_once(rig):
    slack, discord = SlackPayloads(rig.services["slack"]), DiscordPayloads(rig.services["discord"])
    command = {"command": slack.commands()[0](), "prompt": "hi", "private": "a/b", "received": 1e9}
    edit = discord.relayed()[2]()["d"] | {"edited_timestamp": "0001-01-01T00:00:00+23:59"}
    rig.deliver("relay", discord.relayed()[0]())
    channel = {"platform": "discord", "id": "1", "server": None, "is_dm": True, "folder": "discord/dm/1"}
    chain = {"channel": channel, "started": 1e10, "window": 60, "after": 1}
    incoming = tools_of(rig)().context.trigger.model_dump(mode="json")
    rig.store.write("C1/log.jsonl", b'{"ts":"1","date":"2024-05-01T00:00:00Z","user":"U1","text":"a"}\n')
    rig.queue.clear()
    for kind, payload in [
        ("message", {"platform": "slack", "event": command}),
        ("message", {"platform": "discord", "event": {"edited": edit}}),
        ("event", {"folder": "C1", "id": "event-1", "due": 10**400}),
        ("listen", chain | {"due": 10**400}),
        ("listen", chain | {"window": 1e308}),
        ("ambient", incoming | {"channel": incoming["channel"] | {"platform": "../x"}}),
    ]:
        rig.work(Job("job", kind, payload))
        assert rig.queue == []


def test_a_response_url_that_cannot_be_called_is_refused(rig):
    command = SlackPayloads(rig.services["slack"]).commands()[0]()
    assert rig.deliver("slack", command | {"response_url": "https://\0"}).status_code == 400


def test_odd_ids_and_roles_in_an_interaction_cost_no_answer(rig):
    interaction = DiscordPayloads(rig.services["discord"]).interactions()[1]()
    interaction["member"]["roles"] = 1
    rig.deliver("discord", interaction | {"application_id": "("})
    assert [message.text for message in rig.services["discord"].answer(interaction)] == ["ok"]


@pytest.mark.parametrize("platform", ["discord", "slack"])
def test_a_malformed_message_in_history_is_left_out(rig, platform):
    payloads = (DiscordPayloads if platform == "discord" else SlackPayloads)(rig.services[platform])
    payloads.message("odd", poll="x", files=[{"size": "x"}])
    payloads.message("sound")
    rig.deliver(platform, (payloads.interactions() if platform == "discord" else payloads.commands())[0]())
    told = rig.agent.requests[0].background
    assert "> sound" in told and "> odd" not in told


@pytest.mark.parametrize("platform", ["discord", "slack"])
@pytest.mark.parametrize("rest", ["", ', "messages": [1]', ', "messages": ' + "[" * 70 + "]" * 70])
def test_a_malformed_page_of_history_costs_no_answer(rig, platform, rest):
    service = rig.services[platform]
    payloads = (DiscordPayloads if platform == "discord" else SlackPayloads)(service)
    service.fail("GET .*/messages$|conversations.history", 200, json.loads(f'{{"ok": true{rest}}}'))
    rig.deliver(platform, (payloads.interactions() if platform == "discord" else payloads.commands())[0]())
    assert service.messages(payloads.channel)[-1].text == "ok"


def test_odd_lines_are_passed_over(rig):
    lines = [{"ts": "1", "text": "kept"}, {"ts": "2"}, {"ts": 3, "text": "a"}, {"ts": "4", "text": True}]
    data = "\n".join(json.dumps(line | {"date": "2024-05-01"}) for line in lines) + '\n{"date": 1}'
    rig.store.write(".state/revisions/C1.jsonl", data.encode())
    assert Revisions(rig.store, "C1").overlay() == {"1": "kept"}
    rig.store.write("C1/log.jsonl", b'{"date": "0001-01-01T00:00:00+23:59"}')
    assert starting_point(rig.store, "C1", rig.runtime.backlogs["slack"]) == 0


@pytest.mark.parametrize("replaces", ["> ", "\0"])
def test_replacing_nothing_is_refused(rig, replaces):
    result = call_tool(tools_of(rig), "update_user_memory", {"content": "a", "replaces": replaces})
    assert "Copy it exactly" in result.content


def test_numbers_that_json_lacks_become_null():
    assert decode("[NaN, -Infinity, 1e999]") == [None] * 3


def test_emphasis_nested_too_deep_to_convert_is_sent_as_it_is():
    text = "*" * 1500 + "b" + "*" * 1500
    assert mrkdwn_messages(text, 3900) == [text]


def test_a_pile_of_marks_is_cut_before_it_is_normalised():
    assert terms("a" + "\u0f71" * 10_000) == terms("a" + "\u0f71" * 30)


@pytest.mark.parametrize("platform", ["discord", "slack"])
def test_half_a_character_from_the_model_or_a_tool_is_replaced(rig, platform):
    service = rig.services[platform]
    rig.configure(showReasoning=True, showTools=True)
    rig.agent.events = [
        Reasoning("0", "\udc00"),
        ToolCall("1", "web", "\ud800"),
        ToolResult("1", "\ud800", ok=True),
        Text("2", "a\ud800b \ud83d"),
        Text("2", "\udc26"),
    ]
    payloads = (DiscordPayloads if platform == "discord" else SlackPayloads)(service)
    rig.deliver(platform, (payloads.interactions() if platform == "discord" else payloads.commands())[0]())
    assert service.messages(payloads.channel)[-1].text.endswith("a\ufffdb 🐦")
    assert rig.damage() == []
