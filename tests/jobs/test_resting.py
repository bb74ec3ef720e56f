"""Whole and quiet channels cost a scheduled run little."""

import re

import pytest

from scrubjay.jobs import resting
from scrubjay.jobs.since import LAST_RUN
from tests.cli.commands import scrubjay as scrubjay
from tests.jobs.test_backfill import DAY, HISTORY


@pytest.fixture
def rooms(chat, bot, scrubjay):
    """Eight that have been taken in. On Discord they are archived threads."""
    service, ada, parent = chat.service, chat.user("ada"), chat.channel()
    rooms = [
        service.archive(service.thread(parent)) if chat.name == "discord" else chat.channel()
        for _ in range(8)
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


def test_a_run_visits_only_a_few_until_more_history_is_wanted(chat, bot, rooms, monkeypatch):
    monkeypatch.setattr(resting, "VISITS_A_RUN", 2)
    assert len(polled_by_a_run(chat, bot)) == 2

    bot.configure()
    assert polled_by_a_run(chat, bot) == set(rooms)
    assert all(len(bot.lines(chat.folder(room))) == 2 for room in rooms)
    assert len(polled_by_a_run(chat, bot)) == 2


def test_retention_still_reaches_every_resting_log_but_not_in_every_run(chat, bot, rooms, monkeypatch):
    monkeypatch.setattr(resting, "VISITS_A_RUN", 0)
    bot.configure(historyDays=30, retentionDays=10.5)
    kinds, put = [], bot.runtime.queue.put
    monkeypatch.setattr(
        bot.runtime.queue, "put", lambda job, *delay: kinds.append(job.kind) or put(job, *delay)
    )
    bot.run_schedule()
    bot.run_schedule()
    assert kinds.count("retention") == len(rooms)

    LAST_RUN.at(bot.store).update(lambda last: setattr(last, "full", last.full - 7 * 3600))
    bot.run_schedule()
    assert kinds.count("retention") == 2 * len(rooms)

    bot.configure(historyDays=30, retentionDays=5)
    bot.run_schedule()
    assert [line for room in rooms for line in bot.lines(chat.folder(room))] == []


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_a_mention_in_a_resting_thread_is_answered_by_the_next_run(chat, discord, bot, rooms, monkeypatch):
    monkeypatch.setattr(resting, "VISITS_A_RUN", 0)
    discord.channels[rooms[0]]["thread_metadata"]["archived"] = False
    discord.say(rooms[0], discord.user("bob"), f"<@{discord.bot_id}> still true?")

    assert polled_by_a_run(chat, bot) == {rooms[0]}
    assert chat.public_texts(rooms[0])[-1] == "ok"
    assert not [
        path for path in bot.store.list(f".state/backfill/{chat.folder(rooms[0])}") if "resting" in path
    ]
