import json
from datetime import timedelta

import pytest

from scrubjay.chat import Person, now
from scrubjay.platforms.directory import Directory
from scrubjay.storage.folder import FolderStore
from scrubjay.turn.usage import USAGE, Tally


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path / "workspace")


def count(store, days_ago, turn, channel, person, tokens, seconds=None):
    failed = seconds is None
    tally = Tally(
        turns=1, tokens=tokens, errors=failed, timed_turns=not failed, seconds_to_first_words=seconds or 0
    )
    record = USAGE.at(store, now().date() - timedelta(days=days_ago))
    record.update(lambda day: day.count(turn, channel, person, tally))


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
