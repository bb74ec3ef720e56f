"""Events wake the agent on time, once, and only where they were made."""

import json
import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from scrubjay.app.jobs.listen import FASTEST_SECONDS
from scrubjay.core.clock import REMINDER_RETRY_SECONDS
from scrubjay.storage.queues import failed
from scrubjay.tools.calendar import next_time
from tests.letta_peer.agent import call, newest_user_message, returned, script
from tests.processes import wait_until
from tests.standins.discord_world import VIEW_CHANNEL


def soon(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def calendars(bot):
    files = {path: bot.store.read(path) for path in bot.store.list(".state/events")}
    return {path: json.loads(file.data) for path, file in files.items() if file}


def said(chat, channel):
    """The channel's messages, each without the line that pings a reminder's owner."""
    return [re.sub(r"^<@\w+>\n\n", "", text) for text in chat.public_texts(channel)]


def test_a_reminder_posts_once_and_not_early(chat, bot, letta):
    channel, at = chat.channel(), soon(10)
    reminder = call("schedule_event", text="wake up" + script({"say": "Tea time!"}), at=at)
    question = chat.ask(bot, channel, chat.user(), "remind us in ten seconds" + script(reminder))
    bot.run_schedule()
    bot.pass_time(10)
    wait_until(lambda: not calendars(bot) and not bot.store.list(".state/inbox"))
    bot.run_schedule()
    assert said(chat, channel).count("Tea time!") == 1
    assert "This is a GENERIC " in newest_user_message(letta.model.requests()[-1])
    (posted,) = [line for line in bot.lines(chat.folder(channel)) if line["text"].endswith("Tea time!")]
    assert datetime.fromisoformat(posted["date"]) > datetime.fromisoformat(at) - timedelta(seconds=1)
    assert posted.get("threadTs") == (question.ts if chat.name == "slack" else None)
    assert not any(line["text"].startswith("wake up") for line in bot.lines(chat.folder(channel)))


def test_missed_repeats_collapse_and_a_silent_one_leaves_the_channel_untouched(chat, bot, letta):
    channel, text = chat.channel(), "periodic" + script({"say": "[SILENT]", "sleep": 2.5})
    chat.ask(
        bot,
        channel,
        chat.user(),
        script(call("schedule_event", text=text, cron="0 3 1 * *", timezone="Asia/Tokyo")),
    )
    ((path, calendar),) = calendars(bot).items()
    (event,) = calendar["events"].values()
    next_due, event["due"] = event["due"], soon(-100 * 86_400)
    bot.store.write(path, json.dumps(calendar).encode())
    writes = len(chat.service.calls_to("^(POST|PATCH|DELETE) /(channels|chat|assistant)"))

    bot.post("/scheduled")
    bot.post("/scheduled")
    wait_until(lambda: calendars(bot)[path]["events"][event["id"]]["due"] == next_due)
    # The second run's copy of the job may move the date on while the first still has the turn.
    wait_until(lambda: not bot.store.list(".state/inbox"))
    bot.idle()
    assert len(letta.model.requests("> periodic")) == 1
    assert len(chat.service.calls_to("^(POST|PATCH|DELETE) /(channels|chat|assistant)")) == writes


def test_an_event_from_a_private_question_never_posts_in_public(chat, bot, letta):
    channel, ada = chat.channel(), chat.user()
    reminder = call("schedule_event", text="hush" + script({"say": "hush-reminder"}), at=soon(1))
    chat.ask(bot, channel, ada, script(reminder), private=True)
    bot.pass_time(1)
    wait_until(lambda: not calendars(bot))
    assert chat.public_texts(chat.dm(ada)) == ["hush-reminder"]
    assert chat.public_texts(channel) == []
    own = "private/", f".state/unlearned/{chat.name}/{ada}."
    assert all(path.startswith(own) for path in bot.files_holding("hush-reminder"))


def test_a_reply_to_a_private_reminder_is_heard_in_the_dm(on_discord, discord, bot):
    bot.configure(listenMinutes=5)
    channel, ada = discord.channel(), discord.user()
    reminder = call("schedule_event", text=script({"say": "Tea time!"}), at=soon(1))
    on_discord.ask(bot, channel, ada, script(reminder), private=True)
    bot.pass_time(1)
    wait_until(lambda: not calendars(bot))
    dm = discord.dm(ada)
    assert {job["payload"]["channel"]["id"] for job in bot.jobs() if job["kind"] == "listen"} == {dm}

    discord.say(dm, ada, "thanks")
    bot.pass_time(FASTEST_SECONDS)
    wait_until(lambda: on_discord.public_texts(dm) == ["Tea time!", "thanks", "ok"])


@pytest.mark.parametrize("hidden", [False, True])
def test_an_event_is_refused_where_the_bot_could_not_post_it(chat, bot, letta, hidden):
    if chat.name == "slack":
        channel = chat.channel(private=hidden, member=False)
    else:
        channel = chat.channel(private=hidden)
        chat.service.overwrite(channel, chat.bot_id, deny=VIEW_CHANNEL)
    ada, reminder = chat.user(), script(call("schedule_event", text="x", at=soon(600)))

    def result(private):
        chat.send(bot, chat.command_question(channel, ada, reminder, private=private))
        bot.idle()
        return returned(letta.model.requests()[-1])[-1]

    assert "cannot post here later" in result(private=False).get("error", "")
    assert calendars(bot) == {}
    assert "id" in result(private=True)


@pytest.mark.parametrize("private", [False, True])
def test_an_event_in_a_deleted_thread_calls_no_model_and_fails_no_job(
    on_discord, discord, bot, letta, private
):
    thread = discord.thread(discord.channel(private=private))
    on_discord.ask(
        bot, thread, discord.user(), script(call("schedule_event", text="x", at="2999-01-01T00:00Z"))
    )
    ((path, calendar),) = calendars(bot).items()
    next(iter(calendar["events"].values()))["due"] = soon(-5)
    bot.store.write(path, json.dumps(calendar).encode())
    del discord.channels[thread]
    asked = len(letta.model.requests())

    bot.post("/scheduled")
    wait_until(lambda: not calendars(bot) or any(job["failures"] for job in bot.jobs()))
    assert (calendars(bot), len(letta.model.requests())) == ({}, asked)


@pytest.mark.slow
def test_events_are_listed_cancelled_and_limited(on_discord, bot, letta):
    channel, ada = on_discord.channel(), on_discord.user()
    bot.configure(maxToolSteps=50)

    def use(*calls, place=channel):
        on_discord.ask(bot, place, ada, script(*calls))
        return returned(letta.model.requests()[-1])

    mistakes = {
        "either at": {},
        "ISO 8601": {"at": "tomorrow"},
        "offset": {"at": "2999-01-01T00:00:00"},
        "too early": {"at": "2001-01-01T00:00:00Z"},
        "five fields": {"cron": "often", "timezone": "UTC"},
        "IANA": {"cron": "0 9 * * *", "timezone": "../Mars"},
        "too often": {"cron": "0,1 9 * * *", "timezone": "UTC"},
    }
    results = use(*(call("schedule_event", text="x", **arguments) for arguments in mistakes.values()))
    assert [
        words for words, result in zip(mistakes, results, strict=True) if words not in result["error"]
    ] == []
    *made, refused = use(*(call("schedule_event", text=str(n), at="2999-01-01T00:00:00Z") for n in range(26)))
    assert "Cancel one first" in refused["error"]
    cancel = call("cancel_event", event_id=made[0]["id"])
    elsewhere, denied = use(call("list_events"), cancel, place=on_discord.channel())
    assert (elsewhere, "error" in denied) == ({"events": []}, True)
    assert all(each.pop("notifies only") == ["the user"] for each in made)
    assert use(cancel, call("list_events"))[1] == {"events": made[1:]}


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * *", "2027-03-13T14:00Z", ["2027-03-14T13:00Z", "2027-03-15T13:00Z"]),
        ("30 2 * * *", "2027-03-13T08:00Z", ["2027-03-14T07:00Z", "2027-03-15T06:30Z"]),
        ("30 1 * * *", "2027-11-06T06:00Z", ["2027-11-07T05:30Z", "2027-11-08T06:30Z"]),
    ],
    ids=["keeps local time", "a skipped time runs once", "a repeated time runs once"],
)
def test_daylight_saving(cron, after, expected):
    first = next_time(cron, "America/New_York", datetime.fromisoformat(after))
    assert [first, next_time(cron, "America/New_York", first)] == list(map(datetime.fromisoformat, expected))


def test_a_late_run_in_the_repeated_hour_does_not_fire_again():
    second_one_oclock = datetime.fromisoformat("2027-11-07T06:10Z")
    assert next_time("30 1 * * *", "America/New_York", second_one_oclock) == datetime.fromisoformat(
        "2027-11-08T06:30Z"
    )


def test_an_event_that_an_event_made_stops_when_the_budget_is_spent(on_discord, bot, letta):
    following = call("schedule_event", text="second-link", at=soon(600))
    on_discord.ask(
        bot,
        on_discord.channel(),
        on_discord.user(),
        script(call("schedule_event", text=script(following), at=soon(1))),
    )
    wait_until(
        lambda: (
            len(letta.model.requests()) == 4
            and all(
                '"is_chained": true' in json.dumps(c) and len(c["events"]) == 1
                for c in calendars(bot).values()
            )
        )
    )
    bot.configure(dailyTokenBudget=1)
    ((path, calendar),) = calendars(bot).items()
    next(iter(calendar["events"].values()))["due"] = soon(-5)
    bot.store.write(path, json.dumps(calendar).encode())
    bot.run_schedule()
    wait_until(lambda: not calendars(bot))
    assert len(letta.model.requests()) == 4


def fall_due(bot):
    ((path, calendar),) = calendars(bot).items()
    next(iter(calendar["events"].values()))["due"] = soon(-5)
    bot.store.write(path, json.dumps(calendar).encode())
    bot.run_schedule()
    wait_until(
        lambda: not any(job["kind"] == "event" and job["payload"]["due"] < time.time() for job in bot.jobs())
    )
    bot.idle()


@pytest.mark.both_agents
@pytest.mark.parametrize("repeats", [False, True])
def test_a_private_reminder_reads_nothing_of_a_channel_that_its_owner_has_left(chat, bot, letta, repeats):
    ada, bob = chat.user(), chat.user()
    room = chat.channel(private=True, **{"members": [ada, bob]} if chat.name == "discord" else {})
    when = {"cron": "0 3 1 1 *", "timezone": "UTC"} if repeats else {"at": "2999-01-01T00:00Z"}
    chat.ask(bot, room, ada, script(call("schedule_event", text="Water the ferns", **when)), private=True)
    if chat.name == "discord":
        chat.service.overwrite(room, ada, deny=VIEW_CHANNEL)
    else:
        chat.service.absent.add((room, ada))
    chat.say(room, bob, "hush", age=10)
    fall_due(bot)
    assert chat.public_texts(chat.dm(ada)) == ([] if repeats else ["Water the ferns"])
    assert len(letta.model.requests()) == 2


@pytest.mark.parametrize("change", ["it is public now", "the bot is out of it"])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_single_reminder_that_its_channel_cannot_take_goes_to_its_owner(chat, bot, change, repeats):
    ada = chat.user()
    room = chat.channel(private=True, **{"members": [ada]} if chat.name == "discord" else {})
    when = {"cron": "0 3 1 1 *", "timezone": "UTC"} if repeats else {"at": "2999-01-01T00:00Z"}
    chat.ask(bot, room, ada, script(call("schedule_event", text="Water the ferns", **when)))
    before, is_public = chat.public_texts(room), change == "it is public now"
    if chat.name == "slack":
        chat.service.channels[room]["is_private" if is_public else "is_member"] = False
    elif is_public:
        chat.service.channels[room]["permission_overwrites"] = []
    else:
        chat.service.overwrite(room, chat.bot_id, deny=VIEW_CHANNEL)
    fall_due(bot)
    assert chat.public_texts(chat.dm(ada)) == ([] if repeats else ["Water the ferns"])
    assert (chat.public_texts(room), chat.service.pinged) == (before, [])


@pytest.mark.parametrize("repeats", [False, True])
def test_a_repeating_event_does_not_move_to_the_dm_of_an_owner_who_can_still_see_its_channel(
    on_slack, slack, bot, repeats
):
    channel, ada = slack.channel(), slack.user()
    when = {"cron": "0 3 1 1 *", "timezone": "UTC"} if repeats else {"at": "2999-01-01T00:00Z"}
    on_slack.ask(bot, channel, ada, script(call("schedule_event", text="Ferns", **when)))
    slack.channels[channel]["is_member"] = False
    fall_due(bot)
    assert on_slack.public_texts(slack.im(ada)) == ([] if repeats else ["ok"])


def test_a_private_reminder_in_a_private_thread_needs_its_owner_in_the_thread(
    on_discord, discord, bot, letta
):
    ada, thread = discord.user(), discord.thread(discord.channel(), private=True)
    for is_member, text in (True, "ok"), (False, "Ferns"):
        on_discord.ask(
            bot, thread, ada, script(call("schedule_event", text="Ferns", at=soon(999))), private=True
        )
        discord.absent = set() if is_member else {(thread, ada)}
        fall_due(bot)
        assert on_discord.public_texts(discord.dm(ada))[-1] == text


def test_a_reminder_is_posted_as_it_is_when_the_model_keeps_failing(chat, bot, letta, clock):
    channel, text = chat.channel(), "Water the ferns" + script({"status": 429})
    chat.ask(bot, channel, chat.user(), script(call("schedule_event", text=text, at=soon(999))))
    started = clock.monotonic()
    fall_due(bot)
    assert said(chat, channel)[-1] == text
    assert len(letta.model.requests("> Water")) > 1
    assert clock.monotonic() - started >= REMINDER_RETRY_SECONDS


def test_a_reminder_is_answered_when_letta_comes_back_in_time(on_discord, bot, letta, clock, monkeypatch):
    channel, key, sleep = on_discord.channel(), letta.env["LETTA_API_KEY"], clock.sleep
    reminder = call("schedule_event", text=script({"say": "Tea time!"}), at=soon(999))
    on_discord.ask(bot, channel, on_discord.user(), script(reminder))
    letta.env["LETTA_API_KEY"] = "another"
    monkeypatch.setattr(clock, "sleep", lambda seconds: letta.env.update(LETTA_API_KEY=key) or sleep(seconds))
    fall_due(bot)
    assert said(on_discord, channel)[1:] == ["Tea time!"]


def test_a_reminder_whose_platform_is_gone_is_set_aside_and_runs_when_retried(on_slack, start):
    channel, reminder = on_slack.channel(), call("schedule_event", text=script({"say": "Tea!"}), at=soon(999))
    on_slack.ask(first := start(), channel, on_slack.user(), script(reminder))
    first.runtime.queue.close()
    fall_due(without := start(SLACK_BOT_TOKEN="", SLACK_SIGNING_SECRET=""))
    without.runtime.queue.close()
    (job,) = failed.failed_jobs(without.store)
    assert ("slack, is not set up" in job.reason, without.store.list(".state/inbox")) == (True, [])

    failed.retry((bot := start()).store, bot.runtime.queue, job)
    bot.run_schedule()
    assert said(on_slack, channel)[-1] == "Tea!"


def test_a_reminder_outlasts_an_outage_of_its_platform(on_slack, slack, bot):
    channel, reminder = slack.channel(), call("schedule_event", text=script({"say": "Tea!"}), at=soon(100))
    on_slack.ask(bot, channel, slack.user(), script(reminder))
    slack.fail("conversations.info", 503, times=None)
    bot.pass_time(300)
    assert (len(calendars(bot)), on_slack.public_texts(channel)[2:]) == (1, [])
    slack.heal()
    bot.run_schedule()
    wait_until(lambda: said(on_slack, channel)[2:] == ["Tea!"])
