import json
from datetime import timedelta

import pytest

from scrubjay.core.chat import Person, now
from scrubjay.models.usage import USAGE, Account, Tally
from scrubjay.platforms.directory import Directory
from scrubjay.storage.folder import FolderStore
from tests.letta_peer.agent import script


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path / "workspace")


def count(store, days_ago, turn, channel, person, tokens, seconds=None):
    failed = seconds is None
    tally = Tally(
        turns=1, tokens=tokens, errors=failed, timed_turns=not failed, seconds_to_first_words=seconds or 0
    )
    record = USAGE.at(store, now().date() - timedelta(days=days_ago))
    record.update(lambda day: day.count(turn, Account("T1", channel, person), tally))


def test_it_sums_by_day_channel_and_person_and_averages_only_turns_that_spoke(scrubjay, store):
    count(store, 40, "a", "C1", "U1", 7, 9.0)
    count(store, 2, "b", "C1", "U1", 1000, 1.0)
    count(store, 0, "c", "C1", "U1", 2000, 2.0)
    count(store, 0, "d", "discord/1/2", "3", 5000)
    Directory(store, "slack").add([Person(id="U1", name="ada", display_name="A\x1b[2J\nda")], {})
    Directory(store, "discord").add([], {"2": "general"})

    report = json.loads(scrubjay("usage", "--json").stdout)
    assert report["total"] == {"turns": 3, "tokens": 8000, "errors": 1, "secondsToFirstWords": 1.5}
    assert [(row["turns"], row["tokens"]) for row in report["day"]] == [(1, 1000), (2, 7000)]
    assert [list(row.values()) for row in report["channel"]] == [
        ["discord/1/2", "general", 1, 5000, 1, None],
        ["C1", None, 2, 3000, 0, 1.5],
    ]
    assert scrubjay("usage", "--by", "person", "--days", "41").stdout.splitlines() == [
        "Person         Turns  Tokens  Errors  First words",
        "3                  1   5,000       1            -",
        "A\ufffd[2J da (U1)      3   3,007       0        4.0 s",
        "Total              4   8,007       1        4.0 s",
    ]


def test_a_real_turn_is_counted(scrubjay, bot, on_slack):
    assert "No turns" in scrubjay("usage", env=bot.env).stdout
    person = on_slack.user("ada")
    on_slack.ask(bot, on_slack.channel("general"), person, "hello")
    [row] = json.loads(scrubjay("usage", "--json", env=bot.env).stdout)["person"]
    assert (row["id"], row["turns"], row["errors"]) == (person, 1, 0)
    assert min(row["tokens"], row["secondsToFirstWords"]) > 0


def test_by_server_it_has_names_and_input_apart_from_output(scrubjay, bot, on_slack, on_discord):
    step = script({"say": "hi", "prompt_tokens": 700})
    for chat in on_slack, on_discord, on_discord:
        chat.ask(bot, chat.channel(), chat.user(), "hello" + step, private=chat is on_slack)
    bot.run_schedule()
    rows = json.loads(scrubjay("usage", "--by", "server", "--json", env=bot.env).stdout)["server"]
    assert [(r["id"], r["name"], r["turns"], r["inputTokens"], r["outputTokens"]) for r in rows] == [
        (on_discord.server, "Aviary", 2, 1400, 10),
        (on_slack.server, "Aviary", 1, 700, 5),
    ]
    heading, first, _, total = scrubjay("usage", "--by", "server", env=bot.env).stdout.splitlines()
    assert heading.split()[-2:] == ["Input", "Output"] and total.split()[-2:] == ["2,100", "15"]
    assert first.startswith(f"Aviary ({on_discord.server})")


def test_a_day_in_format_1_is_by_server_as_far_as_its_folders_say(scrubjay, store):
    old = {"discord/1/2": {"3": {"turns": 1, "tokens": 50}}, "C1": {"U1": {"turns": 2, "tokens": 20}}}
    for days_ago in 0, 1:
        store.write(
            USAGE.path(now().date() - timedelta(days=days_ago)), json.dumps({"channels": old}).encode()
        )
    count(store, 0, "a", "C1", "U1", 7)
    rows = json.loads(scrubjay("usage", "--json").stdout)["server"]
    assert [(row["id"], row["tokens"]) for row in rows] == [("unknown", 90), ("1", 50), ("T1", 7)]
