"""An odd line in a workspace file is passed over, and odd settings are named."""

import json
from contextlib import suppress

import pytest

from scrubjay.core.errors import ConfigError
from scrubjay.memory.history.cursor import starting_point
from scrubjay.models.agent import Compaction, Text
from scrubjay.privacy.provenance import Follower, Trail
from scrubjay.rules.settings import Settings, parse_settings
from scrubjay.storage.queues.queue import Job
from scrubjay.text.wordings import wording_of
from tests.fuzz.mutations import damaged, mutated, rounds
from tests.fuzz.payloads import SlackPayloads
from tests.fuzz.rig import call_tool, tools_of


def odd_lines(lines, chance):
    changed = [json.dumps(mutated(chance.choice(lines), chance)[0]).encode() for _ in range(12)]
    return b"\n".join(damaged(line, chance) if chance.random() < 0.1 else line for line in changed)


@pytest.mark.slow
def test_odd_lines_cost_neither_an_answer_nor_a_search(rig, findings):
    slack, store = rig.services["slack"], rig.store
    rig.agent.events = [Compaction(), Text("1", "ok")]
    rig.configure(retentionDays=1000)
    for number, chance in enumerate(rounds(10)):
        payloads = SlackPayloads(slack)
        folder, ask = payloads.channel, payloads.commands()[0]
        message = payloads.rich("a jay")
        for payload in (ask(), slack.edit(message, "a jay!")):
            rig.deliver("slack", payload)
        call_tool(tools_of(rig), "create_memory", {"content": "hi jay"})
        notes = f"notes/slack/{slack.team_id}.jsonl"
        store.write(notes, store.read("notes/slack/T1.jsonl").data)
        for path in (
            f"{folder}/log.jsonl",
            f"{folder}/context.jsonl",
            f".state/revisions/{folder}.jsonl",
            notes,
        ):
            sound = store.read(path).data
            store.write(path, sound + odd_lines([json.loads(line) for line in sound.splitlines()], chance))
        with findings.trying(f"{number} turn"):
            rig.agent.requests.clear()
            slack.fail("conversations.history", 200, {"ok": False, "error": "missing_scope"})
            rig.deliver("slack", ask())
            assert ["Summarise" in each.system for each in rig.agent.requests] in ([False], [False, True])
        tools = tools_of(rig, folder=folder, book=slack.team_id)
        for name in ("search_history", "find_memories", "create_memory"):
            with findings.trying(f"{number} {name}"):
                arguments = {"content": "more"} if name == "create_memory" else {"query": "jay hi ok"}
                assert call_tool(tools, name, arguments).ok
        with findings.trying(f"{number} provenance"):
            Follower(store, Trail(repeats={wording_of("a jay")}), "U1").follow([folder], ["ada"])
        with findings.trying(f"{number} cursor"):
            starting_point(store, folder, rig.runtime.backlogs["slack"])
        with findings.trying(f"{number} memory"):
            rig.deliver("slack", payloads.commands()[2]())
        with findings.trying(f"{number} retention"):
            rig.work(Job(f"r{number}", "retention", {"folder": folder}))
    assert not findings.found, repr(findings)


def test_any_settings_are_read_or_refused_in_words(findings):
    sound = Settings().model_dump(mode="json", by_alias=True) | {
        "admins": ["<@U1>"],
        "instructions": {"C1": "a"},
    }
    read = 0
    for chance in rounds(500):
        document, changes = mutated(sound, chance)
        data = json.dumps(document).encode()
        with findings.trying(changes), suppress(ConfigError):
            settings, _ = parse_settings(damaged(data, chance) if chance.random() < 0.2 else data)
            settings.model_dump_json()
            read += 1
    assert not findings.found, repr(findings)
    assert read
