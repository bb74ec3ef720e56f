"""What was said in a channel and is not in its log yet."""

from datetime import UTC, datetime, timedelta

import pytest

from scrubjay.core.chat import Channel, Revision
from scrubjay.memory.history.revisions import Revisions
from tests.jobs.test_backfill import HISTORY
from tests.search.test_catch_up import catch_up

HOUR = 3600


def say_many(here, channel, count, hours=9, user=None):
    said = [f"remark {number}" for number in range(count)]
    for number, text in enumerate(said):
        here.chat.say(channel, user or here.bob, text, age=hours * HOUR - number * 10)
    return said


def read(here, hours=10, **arguments):
    since = (datetime.now(UTC) - timedelta(hours=hours)).isoformat()
    return here.use("read_history", **{"since": since, **arguments})


def texts(result):
    return [line.partition(" bob: ")[2] for line in result["lines"] if " bob: " in line]


def test_the_first_question_in_a_channel_reads_all_of_a_period(here):
    here.chat.say(here.general, here.bob, "too early", age=11 * HOUR)
    said = say_many(here, here.general, 200)
    result = read(here)
    assert texts(result) == said and len(result["lines"]) == 200
    assert "more" not in result and "Messages from before" not in result.get("incomplete", "")


def test_a_gap_in_another_channels_log_is_read_page_by_page(here):
    here.log(here.dev, "logged", age=9.5 * HOUR)
    said = say_many(here, here.dev, 900)
    here.log(here.dev, "logged too", age=60)
    result, found = read(here, channel="dev"), []
    while True:
        found += texts(result)
        if "more" not in result:
            break
        result = read(here, channel="dev", since=result["more"]["call again with since"])
    assert found == ["logged", *said, "logged too"]
    until = (datetime.now(UTC) - timedelta(hours=9, seconds=-1000)).isoformat()
    assert 100 < len(early := texts(read(here, channel="dev", until=until))) < 200
    assert early == found[: len(early)]


def test_a_whole_log_is_not_called_incomplete(here):
    say_many(here, here.general, 30)
    here.request("hello")
    here.bot.run_schedule()
    assert "incomplete" not in read(here)
    assert "incomplete" not in str(here.use("search_history", query="remark"))


@pytest.mark.parametrize("cause", ["refused", "too many", "historyDays"])
def test_it_says_from_when_a_period_is_whole(here, monkeypatch, cause):
    said = say_many(here, here.dev, 30)
    here.log(here.dev, "logged", age=60)
    if cause == "refused":
        here.service.fail(HISTORY[here.chat.name], 403, {"ok": False, "code": 50001}, times=None)
    elif cause == "too many":
        monkeypatch.setattr("scrubjay.memory.history.fetched._COUNTS", (5, 6))
    else:
        here.configure(historyDays=0)
    result = read(here, channel="dev")
    assert texts(result) == [*(said[-10:] if cause == "too many" else []), "logged"]
    assert "Messages from before 20" in result["incomplete"]


def test_the_platform_brings_back_nothing_that_is_withheld_and_a_purge_finds_what_it_gave(
    here, scrubjay, monkeypatch
):
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 0)
    troll = here.chat.user("troll")
    here.configure(deny={"users": [troll]})
    here.log(here.dev, "logged", age=9 * HOUR, user=here.ada)
    [deleted] = here.log(here.dev, "deleted", age=HOUR, user=here.ada)
    here.service.history[here.dev][deleted["ts"]].deleted = True
    # The platform has told of this one's deletion, and its history lags behind.
    ts = here.chat.id_of(here.chat.say(here.dev, here.ada, "withdrawn", age=300))
    channel = Channel(platform=here.chat.name, id=here.dev, server=here.id, is_dm=False)
    with Revisions(here.bot.store, channel.folder) as revisions:
        revisions.record([Revision(channel=channel, ts=ts, text=None, date=datetime.now(UTC))])
    here.chat.say(here.dev, troll, "trolling", age=200)
    here.chat.say(here.dev, here.bob, "quokka", age=100)
    assert [line.rpartition(" ")[2] for line in read(here, channel="dev")["lines"]] == ["logged", "quokka"]

    scrubjay("purge", "--user", here.bob, "--yes", env=here.bot.env)
    assert here.bot.files_holding("quokka") == []
    assert "quokka" not in str(read(here, channel="dev"))


def test_a_search_says_where_the_log_begins(here):
    say_many(here, here.general, 200)
    *found, note = here.use("search_history", query="remark")
    begins = min(line["date"] for line in here.bot.lines(here.chat.folder(here.general)))
    assert found and note["incomplete"] and f"log begins at {begins}" in note["text"]
    assert "incomplete" not in str(here.use("search_history", query="remark", since=begins))


def test_a_catch_up_reads_the_platform_whatever_the_context_is_and_says_what_it_lacks(here, start):
    here.bot = start(LETTA_CONTEXT_MESSAGE_COUNT="0")
    here.configure(historyDays=0)
    say_many(here, here.dev, 200)
    told = catch_up(here, period="10h")
    assert "200 messages in that time" in told
    assert ("replies in threads may be missing" in told) == (here.chat.name == "slack")


def test_only_where_history_leaves_out_replies_does_a_read_say_that_they_may_be_missing(here):
    say_many(here, here.general, 200)
    result = read(here)
    assert result["lines"] and ("Replies in threads" in str(result)) == (here.chat.name == "slack")
