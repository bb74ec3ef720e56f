"""Whole and quiet channels are postponed, and so cost a scheduled run little."""

import json
import re

import pytest

from scrubjay.app.jobs import schedule
from scrubjay.app.jobs.schedule import REPEAT_SECONDS
from tests.cli.commands import scrubjay as scrubjay
from tests.jobs.test_backfill import DAY, HISTORY
from tests.jobs.test_idle import jobs_of_a_run


@pytest.fixture
def rooms(chat, bot, scrubjay):
    """Four that have been taken in. On Discord they are archived threads."""
    service, ada, parent = chat.service, chat.user("ada"), chat.channel()
    rooms = [
        service.archive(service.thread(parent)) if chat.name == "discord" else chat.channel()
        for _ in range(4)
    ]
    for room in rooms:
        chat.say(room, ada, "older", age=90 * DAY)
        chat.say(room, ada, "old", age=10 * DAY)
    bot.configure(historyDays=30)
    service.limits.pop("conversations.history", None)
    scrubjay("backfill", "--server", getattr(service, "guild_id", None) or service.team_id, env=bot.env)
    return rooms


def polled_by_a_run(chat, bot):
    before = len(chat.service.calls_to(HISTORY[chat.name]))
    bot.run_schedule()
    calls = chat.service.calls_to(HISTORY[chat.name])[before:]
    return {re.sub(r"\D", "", c.path) or (c.query | (c.body or {}))["channel"] for c in calls}


def test_quiet_channels_wait_for_their_time_or_until_more_history_is_wanted(chat, bot, rooms, clock):
    assert [polled_by_a_run(chat, bot), polled_by_a_run(chat, bot)] == [set(rooms), set()]
    clock.advance(REPEAT_SECONDS)
    assert [polled_by_a_run(chat, bot), polled_by_a_run(chat, bot)] == [set(rooms), set()]

    bot.configure()
    assert polled_by_a_run(chat, bot) == set(rooms)
    assert all(len(bot.lines(chat.folder(room))) == 2 for room in rooms)
    bot.run_schedule()
    assert polled_by_a_run(chat, bot) == set()


def test_among_many_channels_a_quiet_one_waits_longer(chat, bot, rooms, clock, monkeypatch):
    monkeypatch.setattr(schedule, "QUIET_CHANNELS_AN_HOUR", len(rooms) / 24)
    bot.run_schedule()
    clock.advance(11 * 3600)
    assert polled_by_a_run(chat, bot) == set()
    clock.advance(13 * 3600)
    assert polled_by_a_run(chat, bot) == set(rooms)


def test_a_workspace_with_no_agenda_and_older_cursors_fetches_only_what_it_lacks(chat, bot, rooms):
    for room in rooms:
        path = bot.workspace / f".state/backfill/{chat.folder(room)}/cursor.json"
        new_fields = "fault_is_lasting", "is_behind", "is_outsider"
        path.write_text(
            json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k not in new_fields})
        )
    chat.say(rooms[0], chat.user("bob"), "missed")

    bot.run_schedule()

    texts = [[line["text"] for line in bot.lines(chat.folder(room))] for room in rooms]
    assert texts == [["old", "missed"], ["old"], ["old"], ["old"]]


def test_a_fault_that_passes_postpones_nothing_and_a_lasting_one_does(chat, bot, rooms):
    chat.service.fail(HISTORY[chat.name], 503, times=None)
    for _ in range(3):
        assert "backfill" in jobs_of_a_run(bot)

    chat.service.heal()
    chat.service.fail(HISTORY[chat.name], 403, {"ok": False, "code": 50001}, times=None)
    for _ in range(2):
        bot.run_schedule()
    assert polled_by_a_run(chat, bot) == set()


def test_retention_still_reaches_every_quiet_log_but_not_in_every_run(chat, bot, rooms, monkeypatch, clock):
    bot.configure(historyDays=30, retentionDays=10.5)
    kinds, put = [], bot.runtime.queue.put
    monkeypatch.setattr(
        bot.runtime.queue, "put", lambda job, *delay: kinds.append(job.kind) or put(job, *delay)
    )
    bot.run_schedule()
    bot.run_schedule()
    assert kinds.count("retention") == len(rooms)

    clock.advance(7 * 3600)
    bot.run_schedule()
    assert kinds.count("retention") == 2 * len(rooms)

    bot.configure(historyDays=30, retentionDays=5)
    bot.run_schedule()
    assert [line for room in rooms for line in bot.lines(chat.folder(room))] == []


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_a_mention_in_a_quiet_thread_is_answered_by_the_next_run(chat, discord, bot, rooms):
    bot.run_schedule()
    assert jobs_of_a_run(bot) == set()
    discord.channels[rooms[0]]["thread_metadata"]["archived"] = False
    discord.say(rooms[0], discord.user("bob"), f"<@{discord.bot_id}> still true?")

    assert polled_by_a_run(chat, bot) == {rooms[0]}
    assert chat.public_texts(rooms[0])[-1] == "ok"
    assert [polled_by_a_run(chat, bot) for _ in range(3)] == [{rooms[0]}] * 3


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_an_event_in_a_quiet_channel_makes_it_due(chat, slack, bot, rooms):
    bot.run_schedule()
    slack.say(rooms[0], slack.user("bob"), "its event was lost")
    chat.ask(bot, rooms[0], slack.user("cy"), "hello")
    assert polled_by_a_run(chat, bot) == {rooms[0]}
    assert "its event was lost" in [line["text"] for line in bot.lines(rooms[0])]


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_a_reply_to_an_old_root_in_a_long_quiet_channel_is_found_in_its_time(
    chat, slack, bot, clock, scrubjay
):
    slack.page_size, slack.limits = 10, {}
    channel, ada = chat.channel(), chat.user()
    roots = [slack.say(channel, ada, f"line {number}", age=20 * DAY - number) for number in range(35)]
    scrubjay("backfill", "--server", slack.team_id, env=bot.env)
    for _ in range(2):
        bot.run_schedule()
    slack.say(channel, ada, "late", thread_ts=roots[0]["ts"])
    assert jobs_of_a_run(bot) == set()

    for _ in range(3):
        clock.advance(REPEAT_SECONDS)
        bot.run_schedule()
    assert bot.lines(channel)[-1]["text"] == "late"
