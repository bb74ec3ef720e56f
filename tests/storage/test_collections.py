"""Stored data declares itself. The `env` fixture also checks every test's workspace for unclaimed paths."""

import json
import os
import pkgutil
import time
from importlib import import_module

import pytest

import scrubjay
from scrubjay.app.jobs.catalog import COLLECTIONS
from scrubjay.storage import folder
from scrubjay.storage.collection import Collection
from tests.claims import is_claimed
from tests.letta_peer.agent import call, script
from tests.processes import wait_until


@pytest.mark.slow
def test_every_collection_in_the_package_is_in_the_catalog():
    names = [each.name for each in pkgutil.walk_packages(scrubjay.__path__, "scrubjay.")]
    modules = [import_module(name) for name in names if not name.endswith("__main__")]
    declared = {
        id(v): v.name for module in modules for v in vars(module).values() if isinstance(v, Collection)
    }
    assert sorted(declared.values()) == sorted(collection.name for collection in COLLECTIONS)


@pytest.mark.parametrize(
    ("path", "claimed"),
    [
        ("discord/1/2/log.jsonl", True),
        ("private/slack/T1/U1/attachments/1_0_a.png", True),
        (".state/usage/2027-01-01.json", True),
        (".state/erased.json", True),
        (".state/wishes/slack/U1.json", False),
        (".state/usage/notes.txt", False),
        (".state/wishes/C1/log.jsonl", False),
        ("C1/summaries.jsonl", False),
    ],
)
def test_a_path_is_claimed_only_by_what_declares_it(path, claimed):
    assert is_claimed(path) == claimed


def test_what_has_had_its_time_is_deleted(bot):
    for name, age in (
        ("limits/slack/old.json", 7200),
        ("limits/slack/new.json", 60),
        ("events/C1.json", 10**8),
    ):
        bot.store.write(f".state/{name}", b"{}")
        os.utime(bot.workspace / ".state" / name, (0, time.time() - age))
    bot.run_schedule()
    assert bot.store.list(".state/limits") + bot.store.list(".state/events") == [
        ".state/limits/slack/new.json",
        ".state/events/C1.json",
    ]


def test_a_damaged_file_harms_only_itself_and_is_reported(on_slack, bot):
    channel, ada = on_slack.channel(), on_slack.user()
    reminder = call("schedule_event", text=script({"say": "Tea time!"}), at="2999-01-01T00:00Z")
    on_slack.ask(bot, channel, ada, script(reminder))
    (usage,), (path,) = bot.store.list(".state/usage"), bot.store.list(".state/events")
    calendar = json.loads(bot.store.read(path).data)
    next(iter(calendar["events"].values()))["due"] = "2026-01-01T00:00Z"
    bot.store.write(path, json.dumps(calendar).encode())
    for damaged in usage, ".state/events/AAA.json":
        bot.store.write(damaged, b'{"cut')

    assert on_slack.ask(bot, on_slack.channel(), ada, "hi").texts == ["ok"]
    bot.run_schedule()
    wait_until(lambda: f"<@{ada}>\n\nTea time!" in on_slack.public_texts(channel))

    assert [bot.store.read(kept).data for kept in bot.store.list(".state/damaged")] == [b'{"cut'] * 2
    assert "events, usage" in bot.health().json()["checks"]["store"]["detail"]
    assert not bot.run_schedule().json()["checks"]["damagedFiles"]["ok"]


@pytest.mark.parametrize("cause", ["No space left on device", "Read-only file system"])
def test_health_fails_with_the_cause_when_nothing_can_be_written(bot, monkeypatch, cause):
    def refuse(*_):
        raise OSError(1, cause)

    assert bot.health().status_code == 200
    with monkeypatch.context() as patch:
        patch.setattr(folder.shutil, "copyfileobj", refuse)
        response = bot.health()
    assert (response.status_code, cause in response.json()["checks"]["store"]["detail"]) == (503, True)
    assert bot.health().status_code == 200
