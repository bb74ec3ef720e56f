"""On both stores: bursts of Slack events, what 5,000 turns leave behind, and a minute without Letta.

python -m benchmarks.load [folder] [bucket] [burst] [soak] [outage]

A burst sends Slack messages over five channels, 50 at a time, with learning off, and then asks a question.
The soak asks questions on Discord with an instant model, 20 at a time, and reads the worker's memory, threads
and open files. On the bucket, a webhook process and a worker run with two queues, as deployed.
"""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import requests

from benchmarks.generated import Chatter
from benchmarks.rig import mebibytes, rig, server_of, shown_after
from benchmarks.rounds import chosen, report_limit
from scrubjay.turn.endings import APOLOGY
from tests.faults.gate import Gate
from tests.faults.proxy import Proxy
from tests.processes import wait_until
from tests.standins.cloud_tasks import BACKGROUND_QUEUE, QUEUE
from tests.standins.server import Reply, StandIn

DEPLOYED_DISPATCHES = {QUEUE: 32, BACKGROUND_QUEUE: 16}
BURSTS = 500, 5000
READINGS = 500, 1000, 3000, 5000
"""The numbers of turns after which the soak reads the worker. The last is held against the first."""
RECORDED_TURNS, OUTAGE_SECONDS = 40, 60
NOISE_IN_TIME, NOISE_IN_MEMORY = 1.1, 1.02
"""A figure that is within this factor of an earlier one has not grown."""


class Replay(StandIn):
    """Passes calls on to Letta. Once `is_replaying`, it repeats its last reply to each, which is sooner."""

    def __init__(self, target):
        self.target, self.is_replaying, self.replies = target, False, {}
        super().__init__()

    def serve(self, call):
        key = call.method, call.target
        if not (self.is_replaying and key in self.replies):
            headers = {name: call.headers[name] for name in ("Authorization", "Content-Type")}
            got = requests.request(
                call.method, self.target + call.target, data=call.raw, headers=headers, timeout=300
            )
            self.replies[key] = Reply(
                got.status_code, got.content, {"Content-Type": got.headers["Content-Type"]}
            )
        return self.replies[key]


def install(bench, store, **changes):
    """The bot, the process that runs its jobs, and a function that lists those."""
    if store == "folder":
        bot = bench.bot(**changes)
        return bot, bot.process, partial(bot.store.list, ".state/queue")
    bot, _, tasks = bench.cloud_bot(**changes)
    tasks.max_concurrent_dispatches = DEPLOYED_DISPATCHES
    return bot, bot.worker.process, tasks.pending


def burst(bench, store):
    chat, (bot, worker, jobs) = bench.slack, install(bench, store)
    bot.configure(learning=False)

    def first_words():
        return shown_after(bench.discord, bot, bench.discord.channel(), bench.discord.user(), 1)[0]

    alone = min(first_words() for _ in range(3))

    def send(message):
        response = chat.service.deliver(f"{bot.url}/slack", message.payloads[0])
        response.raise_for_status()
        return response.elapsed.total_seconds()

    each, peaks = [], []
    for count in BURSTS:
        channels, ada = [chat.channel() for _ in range(5)], chat.user()
        messages = [chat.question(channels[n % 5], ada, f"line {n}", mention=False) for n in range(count)]
        start, memory = time.monotonic(), []
        with ThreadPoolExecutor(50) as pool:
            slowest = max(pool.map(send, messages))
        waiting, asked = len(jobs()), first_words()
        print(f"A question behind {waiting:,} jobs: first words in {asked:.1f} s, and alone in {alone:.1f} s")
        # Seldom, because looking at a long queue takes the CPU from the worker.
        while memory.append(mebibytes(worker)) or jobs():
            time.sleep(count / 5000)
        seconds = time.monotonic() - start
        logged = Counter(line["ts"] for channel in channels for line in bot.lines(channel))
        assert logged == Counter(message.ts for message in messages)
        report_limit(f"{count:,} events: slowest ack", slowest, "s", 3)
        each.append(1000 * seconds / count)
        peaks.append(max(memory))
        print(f"  each logged once, in {seconds:.1f} s: {each[-1]:.1f} ms each, at most {peaks[-1]:.0f} MiB")
    report_limit("Time for each event, against the first burst", each[-1], "ms", each[0] * NOISE_IN_TIME)
    report_limit("The worker's peak, against the first burst", peaks[-1], "MiB", peaks[0] * NOISE_IN_MEMORY)


def soak(bench, store):
    letta, chatter = bench.enter(Replay(bench.env["LETTA_BASE_URL"])), Chatter()
    chat, (bot, worker, _) = bench.discord, install(bench, store, LETTA_BASE_URL=letta.url)
    places, readings, answers = [(chat.channel(), chat.user()) for _ in range(20)], [], Counter()
    for done in range(len(places), READINGS[-1] + 1, len(places)):
        # A greeting would skip the search, which is most of what a worker keeps in memory.
        questions = [chat.send(bot, chat.question(*place, chatter.question())) for place in places]
        bot.idle(600)
        answers.update("|".join(question.texts) for question in questions)
        assert all(text.partition("\n\n_(")[0] == "ok" for text in answers), answers
        letta.is_replaying = done >= RECORDED_TURNS
        if done in READINGS:
            time.sleep(6)  # Longer than the server keeps a finished request's connection.
            server = server_of(worker)
            readings.append(now := (mebibytes(worker), server.num_threads(), server.num_fds()))
            print(
                f"After {done:,} turns: {now[0]:.0f} MiB, {now[1]} threads, {now[2]} open files, "
                f"{len(bot.store.list('.state'))} files in .state/"
            )
    print("Answers:", dict(answers))
    limits = readings[0][0] * NOISE_IN_MEMORY, *readings[0][1:]
    for unit, last, limit in zip(("MiB", "threads", "open files"), readings[-1], limits, strict=True):
        report_limit(f"After {READINGS[-1]:,} turns, against {READINGS[0]:,}", last, unit, limit)


def outage(bench, store):
    proxy = bench.enter(Proxy("letta", bench.env["LETTA_BASE_URL"], gate := Gate()))
    bot, _, jobs = install(bench, store, LETTA_BASE_URL=proxy.url)
    people = [(chat, chat.user()) for chat in (bench.discord, bench.slack)]
    places = [(chat, chat.dm(user), user) for chat, user in people]

    def seconds_to(expected):
        start = time.monotonic()
        questions = [chat.send(bot, chat.question(dm, user, "hello")) for chat, dm, user in places]
        wait_until(lambda: all(question.texts == [expected] for question in questions))
        seconds = time.monotonic() - start
        wait_until(lambda: not jobs())
        assert all(question.texts == [expected] for question in questions)
        return seconds

    seconds_to("ok")
    gate.dead, end, told = True, time.monotonic() + OUTAGE_SECONDS, []
    while time.monotonic() < end:
        told.append(seconds_to(APOLOGY))
    gate.dead = False
    print(
        f"Letta down for {OUTAGE_SECONDS} s: each of {len(told) * len(places)} questions got an apology, "
        f"within {max(told):.1f} s. The next were answered in {seconds_to('ok'):.1f} s"
    )


def main():
    parts = {"burst": burst, "soak": soak, "outage": outage}
    sys.stdout.reconfigure(line_buffering=True)
    for part, store in product(*chosen(parts, ("folder", "bucket"))):
        print(f"-- {part}, {store}")
        with rig() as bench:
            parts[part](bench, store)


if __name__ == "__main__":
    main()
