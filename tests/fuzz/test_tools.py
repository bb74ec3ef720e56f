"""Whatever arguments the model writes, it gets a result or a refusal that it can read."""

import json

import pytest

from scrubjay.tools.runner import TOOLS, has_run
from tests.fuzz.mutations import damaged, markup, mutated, rounds
from tests.fuzz.rig import call_tool, tools_of

CRON_FIELDS = [
    "*",
    "0",
    "9",
    "*/5",
    "*/0",
    "1-",
    "31",
    "2",
    "L",
    "LW",
    "5L",
    "1#5",
    "mon",
    "²",
    "-1",
    "1,,",
    "9" * 30,
]
ZONES = ["UTC", "Europe/Paris", "Europe", "../UTC", "tzdata.zi", "__init__.py", "a.b/c", "Pacific/Apia"]


def valid_calls(tools, chance):
    entity = {"type": "term", "id": "jay"}
    note = json.loads(call_tool(tools, "create_memory", {"content": "a jay"}).content)["id"]
    cron = " ".join(chance.choices(CRON_FIELDS, [20, 20, *[1] * 15], k=chance.choice([5, 5, 5, 6])))
    return [
        (
            "update_user_memory",
            {"content": markup(chance)[:50], "replaces": chance.choice(["", "a", "> ", "\0"])},
        ),
        ("edit_workspace_memory", {"content": markup(chance)[:50], "replaces": chance.choice(["", "a"])}),
        ("create_memory", {"content": markup(chance), "attached_to": [entity]}),
        ("update_memory", {"memory_id": note, "content": "b", "attached_to": [entity]}),
        ("find_memories", {"entity": entity, "query": markup(chance)}),
        ("delete_memory", {"memory_id": note}),
        ("search_history", {"query": f"jay {markup(chance)} in may 2024", "limit": 5}),
        (
            "search_history",
            {"query": "jay", "channel": chance.choice(["C1", markup(chance)]), "until": "2030-01-01"},
        ),
        (
            "read_history",
            {"since": chance.choice(["2024-05-01", "0001-01-01T00:00+14:00"]), "until": "9999-12-31"},
        ),
        ("search_knowledge", {"query": f"jay {markup(chance)}"}),
        ("schedule_event", {"text": "t", "at": "2099-01-01T00:00:00", "timezone": chance.choice(ZONES)}),
        ("schedule_event", {"text": "t", "cron": cron, "timezone": chance.choice(ZONES)}),
        (
            "schedule_event",
            {"text": "t", "at": "2099-01-01T00:00Z", "channel": markup(chance), "digest": True},
        ),
        ("fetch_url", {"url": markup(chance) or "a.example"}),
        ("list_channels", {}),
        ("find_tools", {"query": "jay"}),
        ("send_file", {"name": markup(chance)[:50], "content": f"a{markup(chance)}"}),
        ("list_events", {}),
        ("cancel_event", {"event_id": "event-1"}),
    ]


@pytest.mark.slow
def test_any_arguments_give_a_result_or_a_refusal(rig, findings):
    line = {"ts": "1", "date": "2024-05-01T00:00:00Z", "user": "U1", "text": "a jay"}
    rig.store.write("C1/log.jsonl", json.dumps(line).encode() + b"\n")
    outcomes = set()
    for number, chance in enumerate(rounds(25)):
        tools = tools_of(rig, f"1.{number}")
        for name, arguments in valid_calls(tools, chance):
            text = json.dumps(mutated(arguments, chance)[0] if chance.random() < 0.6 else arguments)
            if chance.random() < 0.1:
                text = damaged(text.encode(), chance).decode(errors="surrogateescape")
            with findings.trying(f"{name} {text[:150]}"):
                result = call_tool(tools, name, text)
                assert result.ok != ("error" in json.loads(result.content.encode()))
                outcomes.add((name, has_run(result)))
        rig.store.delete(".state/events/C1.json")
    assert not findings.found, repr(findings)
    assert {name for name, ok in outcomes if ok} == set(TOOLS) - {"cancel_event", "use_tool"}
    assert rig.damage() == []
