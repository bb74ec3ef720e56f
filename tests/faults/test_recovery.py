"""A worker dies, stalls or keeps failing, and the conversation goes on."""

import os
import signal
import time

import pytest

from scrubjay.storage.queues import failed
from scrubjay.storage.queues.queue import Job
from scrubjay.turn.drain import MAX_ATTEMPTS
from scrubjay.turn.endings import APOLOGY
from tests.faults.gate import KILL_BEFORE, Gate, Point
from tests.faults.proxy import Proxy
from tests.faults.workers import MessageTasks, gated_worker
from tests.letta_peer.agent import remember, script
from tests.processes import kill, wait_until

pytestmark = pytest.mark.server

DAY = 24 * 3600


@pytest.fixture
def tasks():
    with MessageTasks() as tasks:
        yield tasks
    assert tasks.violations == []


def half_answered(chat, bot, letta):
    """A question whose answer has begun to show, and waits for `letta.model.open()`."""
    words = {"say": ["One ", "two ", "three"], "gate": letta.model.gate(), "after": 2}
    question = chat.question(chat.channel(), chat.user(), "count" + script(remember("likes acorns"), words))
    chat.send(bot, question)
    wait_until(lambda: any(text.startswith("One") for text in question.texts))
    return question


def assert_answered_once(chat, bot, letta, question):
    assert question.texts == ["One two three"]
    assert [line["text"][:5] for line in bot.lines(chat.folder(question.channel))] == ["count", "One t"]
    assert len(letta.model.requests()) == 2
    assert [b.value.count("acorns") for b in letta.blocks(letta.label(chat.name, question.user))] == [1]
    assert letta.attached_people() == []
    assert bot.store.list(".state/inbox") == []


def test_after_kill_9_mid_stream_a_new_process_finishes_the_answer(on_slack, spawn, letta):
    first = spawn(SCRUBJAY_LEASE_SECONDS="6")
    question = half_answered(on_slack, first, letta)
    kill(first.process)
    letta.model.open()
    assert question.texts != ["One two three"]

    second = spawn(SCRUBJAY_LEASE_SECONDS="6")
    second.health()
    second.idle()
    assert_answered_once(on_slack, second, letta, question)
    assert not on_slack.service.streams


def test_a_worker_that_was_paused_past_its_lease_writes_nothing_more(
    on_discord, discord, spawn, start, letta, tasks
):
    paused = spawn("worker", **tasks.env, SCRUBJAY_LEASE_SECONDS="6")
    other = start(**tasks.env)
    tasks.workers = [paused.url]
    question = half_answered(on_discord, other, letta)
    # With an edit still due, the pause could fall between its check of the lease and its call.
    wait_until(lambda: question.texts[0].startswith("One two"))
    wait_until(lambda: b'"posted":[{' in other.store.read(other.store.list(".state/inbox")[0]).data)
    (task,) = tasks.pending()
    with other.store._locked():  # A process that stopped while holding the folder's lock would stop us all.
        os.killpg(paused.process.pid, signal.SIGSTOP)
    try:
        letta.model.open()
        tasks.workers = [f"{other.url}/worker"]
        other.post("/worker", data=task.body)
        wait_until(lambda: tasks.pending() == [task])
        assert_answered_once(on_discord, other, letta, question)
        calls, files = len(discord.calls_to("PATCH|POST|DELETE")), versions(other.store)
    finally:
        os.killpg(paused.process.pid, signal.SIGCONT)
    tasks.idle()
    assert task.deliveries == [(paused.url, 200)]
    assert len(discord.calls_to("PATCH|POST|DELETE")) == calls
    assert versions(other.store) == files


def versions(store):
    return {path: store.stat(path).version for path in store.list("")}


def test_a_turn_that_keeps_failing_is_set_aside_with_one_apology_and_can_be_retried(
    chat, start, letta, tasks
):
    bot, ada = start(**tasks.env), chat.user()
    tasks.workers, channel = [f"{bot.url}/worker"], chat.dm(ada)
    obstacle = bot.workspace / "memory.md"
    obstacle.symlink_to(obstacle)  # Reading it fails, as a store that refuses one file would.
    question = chat.send(bot, chat.question(channel, ada, "first" + script({"say": "at last"})))
    wait_until(lambda: tasks.advance(1) or not tasks.pending(), every=0.1)
    assert question.texts == [APOLOGY]
    (aside,) = failed.failed_jobs(bot.store)
    assert aside.reason.startswith(f"Its turn failed {MAX_ATTEMPTS} times. The workspace cannot be used")
    assert {status for task in tasks.tasks.values() for _, status in task.deliveries} == {200}
    assert letta.attached_people() == []

    obstacle.unlink()
    following = chat.send(bot, chat.question(channel, ada, "second"))
    tasks.idle()
    assert following.texts == ["ok"]
    failed.retry(bot.store, bot.runtime.queue, aside)
    tasks.idle()
    said = chat.public_texts(channel)
    assert (said.count("at last"), said.count("ok")) == (1, 1)
    assert list(failed.failed_jobs(bot.store)) == []


@pytest.mark.parametrize(
    "call", ["store write .state/conversations/*/* in give_up", "slack POST /api/chat.postMessage"]
)
def test_a_worker_that_dies_while_apologising_leaves_one_apology(on_slack, start, env, tasks, call):
    class DiesLate(Gate):
        def choose(self, name, occurrence):
            return {"store": KILL_BEFORE, "slack": "kill after"}[call[:5]] if name == call else None

    bot, gate = start(**tasks.env), DiesLate()
    (bot.workspace / "memory.md").symlink_to("memory.md")
    with gated_worker(env | tasks.env | {"SCRUBJAY_LEASE_SECONDS": "6"}, gate) as url:
        tasks.workers = [url]
        question = on_slack.send(bot, on_slack.question(on_slack.channel(), on_slack.user(), "hello"))
        wait_until(lambda: tasks.advance(1) or gate.dead, every=0.1)
        tasks.workers = [f"{bot.url}/worker"]
        tasks.idle()
    assert question.texts == [APOLOGY]


def test_an_edit_of_a_persons_memory_that_is_repeated_after_a_kill_takes_effect_once(
    on_discord, start, env, letta, tasks
):
    bot, ada = start(**tasks.env), on_discord.user()
    gate = Gate(Point("kill after", "store write .state/people/discord/* in _write", 2))
    steps = remember("has a cat"), remember("a cat and a dog", replaces="a cat")
    with gated_worker(env | tasks.env | {"SCRUBJAY_LEASE_SECONDS": "6"}, gate) as url:
        tasks.workers = [url]
        on_discord.send(bot, on_discord.question(on_discord.channel(), ada, script(*steps)))
        wait_until(lambda: gate.dead)
        tasks.workers = [f"{bot.url}/worker"]
        tasks.idle()
    (block,) = letta.blocks(letta.label("discord", ada))
    assert block.value.endswith("] has a cat and a dog")


def test_a_job_for_a_busy_conversation_is_put_back_and_a_malformed_one_dropped_both_with_2xx(
    on_discord, start, letta, tasks
):
    bot = start(**tasks.env)
    tasks.workers = [f"{bot.url}/worker"]
    running = half_answered(on_discord, bot, letta)
    waiting = on_discord.send(bot, on_discord.question(running.channel, running.user, "next"))
    (put_back, *_) = wait_until(lambda: [task for task in tasks.pending() if task.job["round"]])
    assert waiting.ts in put_back.job["name"]
    letta.model.open()
    tasks.idle()
    assert (running.texts, waiting.texts) == (["One two three"], ["ok"])
    assert {status for task in tasks.tasks.values() for _, status in task.deliveries} == {200}

    queued = len(tasks.tasks)
    jobs = Job("a", "no such kind", {}), Job("b", "message", {"platform": "discord", "event": {"id": 1}})
    for body in (b"", b"[]", b'{"name": "a"}', *(job.encode() for job in jobs)):
        assert bot.post("/worker", data=body).status_code == 200
    assert len(tasks.tasks) == queued


def test_a_newer_format_is_refused_and_the_message_waits_for_the_upgrade(on_discord, start, tasks, caplog):
    bot = start(**tasks.env)
    tasks.workers = [f"{bot.url}/worker"]
    bot.store.write(".state/format", b"4\n")
    files = versions(bot.store)
    question = on_discord.send(bot, on_discord.question(on_discord.channel(), on_discord.user(), "hello"))
    (task,) = tasks.tasks.values()
    wait_until(lambda: task.deliveries)
    assert task.deliveries[0][1] == 503
    assert "A newer release wrote it: upgrade Scrubjay." in caplog.text
    assert versions(bot.store) == files

    bot.store.write(".state/format", b"1\n")
    tasks.idle()
    assert question.texts == ["ok"]


def run_chores(bot, monkeypatch, seconds_later):
    later = time.time() + seconds_later
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        assert bot.post("/worker", data=Job("chores", "chores", {}).encode()).status_code == 200


def test_records_outlast_slacks_day_of_retries_and_then_go(on_slack, slack, start, letta, tasks, monkeypatch):
    bot, channel, ada = start(**tasks.env), slack.channel(), slack.user()
    tasks.workers = [f"{bot.url}/worker"]
    question = on_slack.send(bot, on_slack.question(channel, ada, "hello"))
    on_slack.command(bot, channel, ada, "new")
    tasks.idle()
    jobs, said = [task.body for task in tasks.tasks.values()], len(slack.ephemeral(ada))
    assert bot.store.list(".state/commands")

    run_chores(bot, monkeypatch, DAY + 3600)
    for job in jobs:  # The queue has forgotten their names by now.
        assert bot.post("/worker", data=job).status_code == 200
    assert (question.texts, len(slack.ephemeral(ada)), len(letta.model.requests())) == (["ok"], said, 1)

    run_chores(bot, monkeypatch, 3 * DAY)
    kept = {path.split("/")[1] for path in bot.store.list(".state")}
    assert kept <= {"conversations", "directory", "format", "usage"}


def test_chores_detach_a_dead_workers_block_and_revive_its_message(
    on_discord, start, env, letta, tasks, monkeypatch
):
    bot, gate = start(**tasks.env), Gate()
    tasks.max_attempts = 1  # The queue loses the job, so no successor tidies up.
    with gated_worker(env | tasks.env | {"SCRUBJAY_LEASE_SECONDS": "6"}, gate) as url:
        tasks.workers, text = [url], script({"say": "ok", "gate": letta.model.gate()})
        question = on_discord.send(bot, on_discord.question(on_discord.channel(), on_discord.user(), text))
        wait_until(letta.attached_people)
        gate.dead = True
        letta.model.open()
        tasks.idle()
    tasks.hold()
    run_chores(bot, monkeypatch, 60)
    assert letta.attached_people() == [letta.label("discord", question.user)]
    assert tasks.pending() == []

    run_chores(bot, monkeypatch, 3600)
    assert letta.attached_people() == []
    tasks.workers = [f"{bot.url}/worker"]
    tasks.advance(3600)
    tasks.release()
    tasks.idle()
    assert question.texts == ["ok"]


def test_a_revived_reply_is_answered_though_the_message_it_replies_to_has_gone(
    on_discord, discord, start, env, tasks, monkeypatch
):
    bot, gate = start(**tasks.env), Gate(Point(KILL_BEFORE, "letta POST /v1/conversations/*/messages", 1))
    channel, tasks.max_attempts = discord.channel(), 1
    own = discord.say(channel, on_discord.bot_id, "mine")
    event = discord.event(discord.say(channel, discord.user(), "really?", reply_to=own))
    del event["d"]["referenced_message"]
    with gated_worker(env | tasks.env | {"SCRUBJAY_LEASE_SECONDS": "6"}, gate) as url:
        tasks.workers = [url]
        bot.post("/discord", json=event).raise_for_status()
        tasks.idle()
    del discord.history[channel][own["id"]]
    tasks.hold()
    run_chores(bot, monkeypatch, 3600)
    tasks.workers = [f"{bot.url}/worker"]
    tasks.advance(3600)
    tasks.release()
    tasks.idle()
    assert (on_discord.public_texts(channel), bot.store.list(".state/inbox")) == (["really?", "ok"], [])


def test_while_letta_is_down_people_are_told_and_afterwards_it_recovers_alone(
    on_discord, on_slack, start, letta
):
    with Proxy("letta", letta.env["LETTA_BASE_URL"], gate := Gate()) as proxy:
        bot = start(LETTA_BASE_URL=proxy.url)
        interrupted = half_answered(on_discord, bot, letta)
        gate.dead = True
        ada = on_slack.user()
        during = on_slack.ask(bot, on_slack.dm(ada), ada, "anyone there?")
        assert (interrupted.texts, during.texts) == ([APOLOGY], [APOLOGY])
        assert bot.health().status_code == 503

        letta.model.open()
        gate.dead = False
        assert on_discord.ask(bot, interrupted.channel, interrupted.user, "and now?").texts == ["ok"]
        assert on_slack.ask(bot, during.channel, ada, "and now?").texts == ["ok"]
        assert letta.attached_people() == []
        assert bot.health().status_code == 200
