"""A scheduled run with nothing due does almost nothing, and still misses nothing."""

import os
import time
from datetime import timedelta

import pytest

from scrubjay.app.jobs import schedule
from scrubjay.app.jobs.schedule import REPEAT_SECONDS
from tests.jobs.test_backfill import HISTORY
from tests.letta_peer.agent import call, script


def settled(chat, bot):
    """A channel whose log is whole."""
    channel = chat.channel()
    bot.configure(learning=False)
    chat.ask(bot, channel, chat.user(), "hello")
    for _ in range(2):
        bot.run_schedule()
    return channel


def jobs_of_a_run(bot):
    jobs, put = [], bot.runtime.queue.put
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bot.runtime.queue, "put", lambda job, *delay: jobs.append(job) or put(job, *delay))
        assert bot.run_schedule().status_code == 200
    return {job.payload.get("only") or job.kind for job in jobs}


@pytest.mark.slow
def test_an_idle_run_lists_the_bucket_once_and_changes_nothing(on_discord, on_slack, bucket, start):
    bot = start(**bucket.env)
    bot.configure(learning=False)
    for chat in on_discord, on_slack:
        chat.ask(bot, chat.channel(), chat.user(), "hello")
    bot.run_schedule()
    bucket.calls.clear()
    assert bot.post("/scheduled").status_code == 200
    billed = [made.path for made in bucket.calls if made.operation not in ("download", "stat")]
    # The embedded queue's own threads list its folder on a timer, and may still be releasing a job's lease.
    billed = [path for path in billed if "/queue/" not in path]
    assert [path for path in billed if "/receipts/" not in path] == ["/list/"]


def test_a_message_that_was_missed_ends_the_quiet(chat, bot):
    channel = settled(chat, bot)
    assert jobs_of_a_run(bot) == set()
    chat.say(channel, chat.user(), "missed")
    assert jobs_of_a_run(bot) == {"backfill"}
    assert bot.lines(chat.folder(channel))[-1]["text"] == "missed"
    assert [jobs_of_a_run(bot), jobs_of_a_run(bot)] == [{"maintenance"}, set()]


def test_a_missed_reply_in_a_slack_thread_is_found(on_slack, slack, bot):
    channel = settled(on_slack, bot)
    slack.say(channel, slack.user(), "late reply", thread_ts=bot.lines(channel)[0]["ts"])
    bot.run_schedule()
    assert bot.lines(channel)[-1]["text"] == "late reply"


def test_more_channels_than_a_run_can_check_get_a_later_job(chat, bot, monkeypatch):
    channels = [settled(chat, bot) for _ in range(2)]
    monkeypatch.setattr(bot.runtime.backlogs[chat.name], "channels_at_once", (1, 0.05))
    monkeypatch.setattr(schedule, "RATE_WINDOW_SECONDS", 0.05)
    assert jobs_of_a_run(bot) == {"backfill"}
    for channel in channels:
        chat.say(channel, chat.user(), "missed")
    bot.run_schedule()
    assert [bot.lines(chat.folder(channel))[-1]["text"] for channel in channels] == ["missed"] * 2


@pytest.mark.parametrize("trouble", ["slow", "failing"])
def test_a_channel_that_cannot_be_looked_at_gets_its_backfill(chat, bot, monkeypatch, trouble):
    settled(chat, bot)
    if trouble == "slow":
        monkeypatch.setattr(schedule, "CHECK_SECONDS", 0)
        chat.service.delay(HISTORY[chat.name], 0.5, times=1)
    else:
        chat.service.fail(HISTORY[chat.name], 503, times=None)
    assert jobs_of_a_run(bot) == {"backfill"}


def test_a_closed_channel_is_not_looked_at(chat, bot):
    channel = settled(chat, bot)
    bot.configure(deny={"channels": [channel]})
    bot.run_schedule()
    chat.service.calls.clear()
    assert (jobs_of_a_run(bot), chat.service.calls_to(HISTORY[chat.name])) == (set(), [])


def test_repeating_chores_are_due_after_some_hours_or_a_change_of_settings(on_slack, bot, clock):
    settled(on_slack, bot)
    clock.advance(REPEAT_SECONDS)
    assert [jobs_of_a_run(bot), jobs_of_a_run(bot)] == [{"reminders", "maintenance", "expiry"}, set()]
    bot.configure(profile={"name": "Jay"})
    assert jobs_of_a_run(bot) == {"reminders", "maintenance"}


def test_a_file_that_has_had_its_time_goes_in_the_next_run(on_slack, bot):
    settled(on_slack, bot)
    bot.store.write(".state/drafts/left", b"x")
    os.utime(bot.workspace / ".state/drafts/left", (0, time.time() - 7 * 24 * 3600))
    assert jobs_of_a_run(bot) == {"expiry"}
    assert bot.store.list(".state/drafts") == []


def test_a_reminder_whose_job_was_lost_is_queued_before_its_time(chat, bot, clock):
    channel, at = settled(chat, bot), clock.now() + timedelta(hours=3)
    chat.ask(bot, channel, chat.user(), script(call("schedule_event", text="tea", at=at.isoformat())))
    for _ in range(2):
        bot.run_schedule()
    assert jobs_of_a_run(bot) == set()
    clock.advance(2.5 * 3600)
    assert {"reminders", "event"} <= jobs_of_a_run(bot)


def test_a_file_with_a_date_to_come_hides_no_change(on_slack, bot):
    channel = settled(on_slack, bot)
    bot.store.write("memory.md", b"Be brief.")
    os.utime(bot.workspace / "memory.md", (0, time.time() + 365 * 24 * 3600))
    bot.run_schedule()
    on_slack.ask(bot, channel, on_slack.user(), "hello")
    assert "maintenance" in jobs_of_a_run(bot)


def test_a_folder_made_in_googles_console_is_no_file(bucket, start):
    bucket.write(".state/inbox/", b"")
    bucket.objects["workspace/.state/inbox/"].updated = 0
    assert start(**bucket.env).run_schedule().status_code == 200
