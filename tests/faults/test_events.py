"""An event whose turn has begun is answered, whatever becomes of its worker and of its calendar."""

import json
import time
from datetime import UTC, datetime

import pytest

from scrubjay.queues.queue import Job
from tests.faults.gate import Gate
from tests.faults.workers import MessageTasks, gated_worker
from tests.letta_peer.agent import call, script
from tests.processes import wait_until


@pytest.mark.parametrize("meanwhile", ["a copy of its job runs", "it is cancelled", "the budget runs out"])
def test_a_successor_finishes_an_events_answer(on_discord, start, env, letta, meanwhile):
    words = {"say": ["Tea ", "time", "!"], "gate": letta.model.gate(), "after": 2}
    yearly = call("schedule_event", text="yearly" + script(words), cron="0 3 1 1 *", timezone="UTC")
    channel, gate = on_discord.channel(), Gate()
    with (
        MessageTasks() as tasks,
        gated_worker(env | tasks.env | {"SCRUBJAY_LEASE_SECONDS": "6"}, gate) as doomed,
    ):
        bot = start(**tasks.env)
        tasks.workers = [f"{bot.url}/worker"]
        on_discord.send(bot, on_discord.question(channel, on_discord.user(), script(yearly)))
        tasks.idle()
        (path,) = bot.store.list(".state/events")
        calendar, due = json.loads(bot.store.read(path).data), int(time.time())
        (event,) = calendar["events"].values()
        event["due"] = datetime.fromtimestamp(due, UTC).isoformat()
        bot.store.write(path, json.dumps(calendar).encode())

        tasks.workers = [doomed]
        bot.post("/worker", data=Job("chores", "chores", {}).encode())
        wait_until(lambda: letta.model.requests("> yearly"), 20)
        (running,) = tasks.pending(0)
        tasks.hold()
        if meanwhile == "a copy of its job runs":
            bot.post("/worker", data=Job.decode(running.body)._replace(name="copy").encode())
        elif meanwhile == "it is cancelled":
            bot.store.delete(path)
        else:
            bot.configure(dailyTokenBudget=1)
        gate.dead = True
        letta.model.open()
        tasks.workers = [f"{bot.url}/worker"]
        tasks.release()
        tasks.idle()

    assert on_discord.public_texts(channel)[1:] == ["Tea time!"]
    assert bot.store.list(".state/inbox") == []
    assert letta.attached_people() == []
    dates = [e["due"] for p in bot.store.list(".state/events") for e in events_in(bot, p)]
    assert [date[4:16] for date in dates] == ([] if meanwhile == "it is cancelled" else ["-01-01T03:00"])


def events_in(bot, path):
    return json.loads(bot.store.read(path).data)["events"].values()
