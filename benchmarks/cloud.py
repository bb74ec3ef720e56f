"""On a bucket and a task queue: a turn's first words, and what a turn, an idle month and listening cost."""

import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from statistics import median

from benchmarks.rig import LATENCY_SECONDS, rig, shown_after
from benchmarks.rounds import interleaved, report, report_limit
from scrubjay.app.jobs.agenda import AGENDA
from scrubjay.app.jobs.schedule import REPEAT_SECONDS
from scrubjay.storage.bucket import REWRITE_BYTES
from tests.bot import bot_process
from tests.processes import wait_until

ROUNDS = 15
# US dollars in us-central1, before the free tier.
CLASS_A, CLASS_B, TASK_OPERATION, REQUEST = 0.005 / 1000, 0.0004 / 1000, 0.40 / 1e6, 0.40 / 1e6
INSTANCE_SECOND = 0.000024 + 0.0000025 / 2
ASSUMED_ACK_SECONDS, ASSUMED_TURN_SECONDS, ASSUMED_SMALL_JOB_SECONDS = 0.3, 20, 1
ASSUMED_POLL_SECONDS = 0.3
RUNS_A_MONTH = 30 * 24 * 4
BUSY_RUNS_A_MONTH = 30 * 24 * 3600 // REPEAT_SECONDS


@contextmanager
def counting(storage, tasks):
    """Class A operations, Class B operations, task operations and deliveries."""

    def totals():
        return storage.class_a, storage.class_b, tasks.operations.total(), tasks.operations["deliver"]

    before, used = totals(), []
    yield used
    used += [after - earlier for after, earlier in zip(totals(), before, strict=True)]


def operations_cost(class_a, class_b, task_operations, deliveries):
    return class_a * CLASS_A + class_b * CLASS_B + task_operations * TASK_OPERATION + deliveries * REQUEST


def turns(bench, bot, storage, tasks):
    counts = defaultdict(list)
    places = {chat: (chat.channel(), chat.user()) for chat in (bench.discord, bench.slack)}

    def turn(chat):
        # An object rests for a second after a write, and people do not ask sooner than that.
        time.sleep(1)
        with counting(storage, tasks) as used:
            seconds = shown_after(chat, bot, *places[chat], 1)[0]
            bot.idle()
        counts[chat].append(used)
        return seconds

    conversation = bench.conversation()
    contenders = {chat: partial(turn, chat) for chat in places}
    results = interleaved(ROUNDS, contenders | {"bare": lambda: bench.bare_stream(conversation, 1)[0]})
    for chat, (channel, _) in places.items():
        report(f"First words, 1 s model, 30 ms a call: {chat.name}", results[chat], results["bare"], (1.2,))
        used = [median(column) for column in zip(*counts[chat][1:], strict=True)]
        report_limit(f"Class A operations of a turn: {chat.name}", used[0], "", 10)
        fixed = 1000 * (operations_cost(*used) + REQUEST + ASSUMED_ACK_SECONDS * INSTANCE_SECOND)
        waiting = 1000 * ASSUMED_TURN_SECONDS * INSTANCE_SECOND
        print(
            f"  {used[1]:g} Class B, {used[2]:g} Tasks. 1,000 turns of {ASSUMED_TURN_SECONDS} s: "
            f"${fixed + waiting:.2f} one at a time, ${fixed + waiting / 8:.2f} eight at a time"
        )
        for path in (f"{chat.folder(channel)}/{name}.jsonl" for name in ("log", "context")):
            lines = storage.read(path)
            storage.write(path, lines * (REWRITE_BYTES // len(lines) + 1))
        turn(chat)
        print(f"  Once its files are too long to be written again: {counts[chat][-1][0]} Class A")


def idle_month(bench, bot, storage, tasks):
    """Each run meets a new process, as it does after a quarter of an hour."""

    def cost_of_a_run(name):
        scheduled = bench.enter(bot_process(bot.env, bench.folder, "scheduled"))
        time.sleep(1)
        with counting(storage, tasks) as used:
            response = scheduled.post("/")
            response.raise_for_status()
            bot.idle()
        own = response.elapsed.total_seconds()
        print(
            f"{name} over two channels: {used[0]} Class A, {used[1]} Class B, {used[2]} Tasks, "
            f"{used[3]} jobs, and {own:.1f} s itself"
        )
        seconds = max(own, ASSUMED_SMALL_JOB_SECONDS) + used[3] * ASSUMED_SMALL_JOB_SECONDS
        return operations_cost(*used) + REQUEST + seconds * INSTANCE_SECOND

    # So that no learning pass is counted as a run's work.
    tasks.advance(3600)
    tasks.idle(300)
    for _ in range(2):
        bot.run_schedule()
    idle = cost_of_a_run("An idle run")
    bot.store.delete(AGENDA.path())
    month = (
        BUSY_RUNS_A_MONTH * cost_of_a_run("A run with everything due")
        + (RUNS_A_MONTH - BUSY_RUNS_A_MONTH) * idle
    )
    report_limit(f"{RUNS_A_MONTH:,} runs, {BUSY_RUNS_A_MONTH} with everything due", 100 * month, "cents", 20)


def listening_window(bench, bot, storage, tasks):
    """Count from the end of a turn until no task is left. Each poll is brought forward when the last ends."""

    def is_over():
        tasks.idle(within=0)
        if waiting := tasks.pending():
            tasks.advance(min(task.due for task in waiting) - time.time())
        return not waiting

    chat = bench.discord
    bot.store.write("settings.json", b"{}")
    chat.ask(bot, chat.channel(), chat.user(), "hello")
    chat.service.calls.clear()
    with counting(storage, tasks) as used:
        wait_until(is_over, 300)
    assert used[3] and all(task.state == "done" and not task.job["failures"] for task in tasks.tasks.values())
    dollars = 1000 * (operations_cost(*used) + used[3] * ASSUMED_POLL_SECONDS * INSTANCE_SECOND)
    print(
        f"A quiet listening window: {used[3]} polls, {len(chat.service.calls)} Discord calls, "
        f"{used[0]} Class A, {used[1]} Class B, {used[2]} Tasks, none left. 1,000 windows: ${dollars:.2f}"
    )


def main():
    with rig() as bench:
        bot, storage, tasks = bench.cloud_bot()
        for service in (storage, tasks, bench.discord.service, bench.slack.service):
            service.latency = LATENCY_SECONDS
        turns(bench, bot, storage, tasks)
        idle_month(bench, bot, storage, tasks)
        listening_window(bench, bot, storage, tasks)


if __name__ == "__main__":
    main()
