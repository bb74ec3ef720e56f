"""In Cloud Tasks and on a box, a question does not wait behind what nobody is waiting for."""

import threading

import pytest

from scrubjay.platforms.discord.webhook import read_event
from scrubjay.platforms.slack.webhook import read_envelope
from scrubjay.storage.queues.embedded import MAX_BACKGROUND_JOBS
from scrubjay.storage.queues.queue import Job
from tests.letta_peer.agent import call, script
from tests.processes import wait_until
from tests.standins.cloud_tasks import BACKGROUND_QUEUE, QUEUE, CloudTasks


@pytest.fixture
def tasks():
    with CloudTasks(["http://127.0.0.1/worker"]) as tasks:
        yield tasks
    assert tasks.violations == []


def hear(chat, bot, message):
    if chat.name == "discord":
        bot.post("/discord", json=chat.service.event(message)).raise_for_status()
    else:
        for envelope in chat.service.events(message):
            chat.service.deliver(f"{bot.url}/slack", envelope).raise_for_status()


def test_a_question_is_answered_while_logging_and_backfill_stand_still(chat, start, tasks):
    bot, channel, ada = start(**tasks.env), chat.channel(), chat.user()
    bot.configure(watchChannels=[channel], learning=False)
    tasks.workers, tasks.max_concurrent_dispatches = [f"{bot.url}/worker"], {QUEUE: 1, BACKGROUND_QUEUE: 0}
    for number in range(3):
        hear(chat, bot, chat.service.say(channel, ada, f"chatter {number}"))
    bot.post("/scheduled").raise_for_status()
    waiting = tasks.pending()
    assert {"message", "backfill"} <= {task.job["kind"] for task in waiting}
    assert {task.queue for task in waiting} == {BACKGROUND_QUEUE}

    question = chat.send(bot, chat.question(channel, ada, "hello"))
    wait_until(lambda: question.texts == ["ok"])
    tasks.max_concurrent_dispatches[BACKGROUND_QUEUE] = 4
    tasks.idle()
    assert question.texts == ["ok"]
    logged = sorted(line["text"] for line in bot.lines(chat.folder(channel)))
    assert logged == ["chatter 0", "chatter 1", "chatter 2", "hello", "ok"]


@pytest.mark.parametrize("is_left_by_another_process", [False, True])
def test_on_a_box_a_question_is_answered_while_seventy_passes_are_due(
    chat, start, monkeypatch, is_left_by_another_process
):
    bot, begun, may_end = start(), [], threading.Event()
    run = bot.runtime.worker.run

    def hold_passes(job, free_lane):
        if job.kind != "learn":
            return run(job, free_lane)
        begun.append(job.name)
        may_end.wait(120)

    monkeypatch.setattr(bot.runtime.worker, "run", hold_passes)
    bot.configure(learning=False)
    queue = (start() if is_left_by_another_process else bot).runtime.queue
    for number in range(70):
        queue.put(Job(f"learn/{number}", "learn", {}))
    bot.runtime.queue.resume()
    wait_until(lambda: len(begun) >= MAX_BACKGROUND_JOBS)

    channel, ada = chat.channel(), chat.user()
    hear(chat, bot, chat.service.say(channel, ada, "chatter"))
    assert chat.ask(bot, channel, ada, "hello").texts == ["ok"]
    assert [line["text"] for line in bot.lines(chat.folder(channel))] == ["chatter", "hello", "ok"]
    assert len(begun) == MAX_BACKGROUND_JOBS
    may_end.set()
    wait_until(lambda: not bot.jobs())
    assert len(begun) == 70


def test_without_a_second_queue_every_job_takes_the_first(on_slack, slack, start, tasks):
    tasks.hold()
    bot = start(**tasks.env | {"SCRUBJAY_BACKGROUND_QUEUE": ""})
    hear(on_slack, bot, slack.say(slack.channel(), slack.user(), "chatter"))
    assert [task.queue for task in tasks.pending()] == [QUEUE]


@pytest.mark.parametrize(
    ("fields", "can_wait"),
    [
        ({}, True),
        ({"guild_id": None}, False),
        ({"mentions": [{"id": "9"}]}, False),
        ({"mention_roles": ["9"]}, False),
        ({"message_reference": {"message_id": "9"}}, False),
        ({"id": "2"}, False),
    ],
)
def test_which_discord_messages_can_wait(fields, can_wait):
    message = {"id": "1", "channel_id": "2", "guild_id": "3", "mentions": []} | fields
    assert read_event({"t": "MESSAGE_CREATE", "d": message}).job.can_wait is can_wait


@pytest.mark.parametrize(
    ("fields", "can_wait"),
    [
        ({}, True),
        ({"files": [{}]}, True),
        ({"type": "app_mention"}, False),
        ({"channel_type": "im"}, False),
        ({"thread_ts": "1.1"}, False),
        ({"text": "<@U9> look", "files": [{}]}, False),
    ],
)
def test_which_slack_messages_can_wait(fields, can_wait):
    event = {"type": "message", "channel": "C1", "user": "U1", "ts": "2.2", "text": "hi"} | fields
    envelope = {"type": "events_api", "payload": {"type": "event_callback", "event": event}}
    assert read_envelope(envelope).job.can_wait is can_wait


def test_a_message_that_is_deleted_before_it_is_logged_reaches_no_prompt(
    on_slack, slack, start, letta, tasks
):
    bot, channel, ada = start(**tasks.env), slack.channel(), slack.user()
    tasks.workers, tasks.max_concurrent_dispatches[BACKGROUND_QUEUE] = [f"{bot.url}/worker"], 0
    hear(on_slack, bot, regretted := slack.say(channel, ada, "my password"))
    slack.deliver(f"{bot.url}/slack", slack.delete(regretted))
    wait_until(lambda: bot.store.list(".state/revisions"))
    tasks.max_concurrent_dispatches[BACKGROUND_QUEUE] = 1
    tasks.idle()
    on_slack.send(bot, on_slack.question(channel, ada, script(call("search_history", query="PASSWORD"))))
    tasks.idle()
    assert "password" not in str(letta.model.requests()[-1])
