"""An event's worker dies in mid-turn, and things have changed by the time that another takes over."""

import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from scrubjay.storage.queues.queue import Job
from tests.faults.gate import Gate
from tests.faults.workers import MessageTasks, gated_worker
from tests.letta_peer.agent import call, script
from tests.processes import wait_until

pytestmark = pytest.mark.server


def events(bot):
    calendars = [json.loads(bot.store.read(path).data) for path in bot.store.list(".state/events")]
    return [event for calendar in calendars for event in calendar["events"].values()]


@pytest.fixture
def interrupted(on_discord, start, env, letta):
    """The block runs during a yearly event's turn. Then its worker dies, and another takes over."""

    @contextmanager
    def run(channel, user):
        words = {"say": ["Tea ", "time", "!"], "gate": letta.model.gate(), "after": 2}
        yearly = call("schedule_event", text="yearly" + script(words), cron="0 3 1 1 *", timezone="UTC")
        with MessageTasks() as tasks, gated_worker(env | tasks.env, gate := Gate()) as doomed:
            bot = start(**tasks.env)
            tasks.workers = [f"{bot.url}/worker"]
            on_discord.send(bot, on_discord.question(channel, user, script(yearly)))
            tasks.idle()
            (path,), (event,) = bot.store.list(".state/events"), events(bot)
            event["due"] = datetime.fromtimestamp(int(time.time()), UTC).isoformat()
            bot.store.write(path, json.dumps({"events": {event["id"]: event}}).encode())

            tasks.workers = [doomed]
            bot.post("/worker", data=Job("chores", "chores", {}).encode())
            wait_until(lambda: letta.model.requests("> yearly"))
            (running,) = tasks.pending(0)
            tasks.hold()
            yield bot, Job.decode(running.body)
            gate.dead = True
            letta.model.open()
            tasks.workers = [f"{bot.url}/worker"]
            tasks.release()
            tasks.idle()
        assert bot.store.list(".state/inbox") == []

    return run


@pytest.mark.parametrize("meanwhile", ["a copy of its job runs", "it is cancelled", "the budget runs out"])
def test_a_successor_finishes_the_answer(on_discord, interrupted, letta, meanwhile):
    channel, ada = on_discord.channel(), on_discord.user()
    with interrupted(channel, ada) as (bot, job):
        if meanwhile == "a copy of its job runs":
            bot.post("/worker", data=job._replace(name="copy").encode())
        elif meanwhile == "it is cancelled":
            bot.store.delete(*bot.store.list(".state/events"))
        else:
            bot.configure(dailyTokenBudget=1)

    assert on_discord.public_texts(channel)[1:] == [f"<@{ada}>\n\nTea time!"]
    assert on_discord.service.pinged == [ada]
    assert letta.attached_people() == []
    dates = [event["due"][4:16] for event in events(bot)]
    assert dates == ([] if meanwhile == "it is cancelled" else ["-01-01T03:00"])


def test_a_successor_says_nothing_in_a_channel_that_has_become_public(
    on_discord, discord, interrupted, letta
):
    ada = discord.user()
    channel = discord.channel(private=True, members=[ada])
    with interrupted(channel, ada):
        discord.channels[channel]["permission_overwrites"] = []

    assert on_discord.public_texts(channel)[1:] == []
    assert len(letta.model.requests("> yearly")) == 1
