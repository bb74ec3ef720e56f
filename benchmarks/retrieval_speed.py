"""The `speed` part of benchmarks.retrieval. Its lines are those of help-chat, repeated up to each size."""

import json
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle

from benchmarks.communities import FIRST_ID, REWORDINGS, lines_of, path_of, write_history
from benchmarks.generated import as_log
from benchmarks.rig import LATENCY_SECONDS, build_index, report_given, rig, shown_after
from benchmarks.rounds import interleaved, report, report_limit
from benchmarks.search import Fts5
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.corpus import Corpus, SearchFilter
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.journal import timestamp
from tests.bot import bot_process
from tests.processes import wait_until
from tests.standins.cloud_storage import CloudStorage
from tests.standins.cloud_tasks import CloudTasks

WARM_LINES, COLD_LINES, CHANNELS = 100_000, 1_000_000, 50
MODEL_SECONDS, MAX_WAIT_SECONDS = 1, 1.5


def real_lines(count):
    talks = json.loads(path_of("help-chat").read_bytes())["conversations"]
    said = lines_of(message for talk in talks for message in talk["messages"]).values()
    start = datetime.now(UTC) - timedelta(days=1, minutes=count)
    for number, line in zip(range(count), cycle(said)):
        yield line | {"ts": str(FIRST_ID + number), "date": timestamp(start + timedelta(minutes=number))}


def fill(store, chat, count):
    lines = real_lines(count)
    write_history(store, chat, ([next(lines) for _ in range(count // CHANNELS)] for _ in range(CHANNELS)))


def warm(name, count, rounds, target, is_deployed):
    with rig() as bench:
        chat, services, bots = bench.discord, [bench.discord.service], {}
        for side in "full", "empty":
            bots[side], *own = bench.cloud_bot() if is_deployed else [bench.bot()]
            services += own
        fill(bots["full"].store, chat, count)
        build_index(bots["full"].env, bench.folder, chat)
        for service in services if is_deployed else ():
            service.latency = LATENCY_SECONDS
        channels, questions = (
            {side: chat.channel() for side in bots},
            {s: cycle(REWORDINGS.values()) for s in bots},
        )

        def turn(side):
            # An object rests for a second after a write, and people do not ask sooner than that.
            time.sleep(is_deployed)
            bot, text = bots[side], next(questions[side])
            seconds = shown_after(chat, bot, channels[side], chat.user(), MODEL_SECONDS, text)[0]
            bot.idle()
            return seconds

        results = interleaved(rounds, {side: partial(turn, side) for side in bots}, warm_up=2)
        report(f"First words beside {count:,} lines, {name}", results["full"], results["empty"], (target,))
        assert report_given(bots["full"].context(chat.folder(channels["full"])), "past")


def cold(count, rounds):
    """The wait is how much later the first words show than on a worker as cold, in an empty workspace."""
    with rig() as bench:
        chat, questions = bench.discord, cycle(REWORDINGS.values())
        buckets = {side: bench.enter(CloudStorage()) for side in ("full", "empty")}
        for bucket in buckets.values():
            bucket.write("settings.json", b'{"listenMinutes": 0}')
        fill(buckets["full"], chat, count)

        def turn(side, channels):
            with ExitStack() as stack:
                tasks = stack.enter_context(CloudTasks())
                env = (
                    bench.env
                    | buckets[side].env
                    | tasks.env
                    | {"SCRUBJAY_WORKER_URL": "http://127.0.0.1/worker"}
                )
                tasks.workers.append(stack.enter_context(bot_process(env, bench.folder, "worker")).url)
                bot, channel = stack.enter_context(bot_process(env, bench.folder)), chat.channel()
                for service in tasks, buckets[side], chat.service:
                    service.latency = LATENCY_SECONDS
                channels.append(channel)
                seconds = shown_after(chat, bot, channel, chat.user(), MODEL_SECONDS, next(questions))[0]
                wait_until(lambda: all(task.job["kind"] in ("learn", "index") for task in tasks.pending()))
                buckets[side].latency = 0
                return seconds

        # The first is timed once, since its worker starts on the index.
        for case, times in ("no index yet", 1), ("index stored", rounds):
            if case == "index stored":
                build_index(bench.env | buckets["full"].env, bench.folder, chat)
            channels = {side: [] for side in buckets}
            results = interleaved(times, {s: partial(turn, s, channels[s]) for s in buckets}, warm_up=0)
            report(f"Cold worker beside {count:,} lines, {case}", results["full"], results["empty"])
            waits = [full - empty for full, empty in zip(results["full"], results["empty"], strict=True)]
            report_limit("  The longest wait", max(waits), "s", MAX_WAIT_SECONDS)
            files = (buckets["full"].read(f"{chat.folder(each)}/context.jsonl") for each in channels["full"])
            report_given((json.loads(line) for file in files for line in file.splitlines()), "past")


def indexing(count, rounds):
    """In seconds of processor. Ours reads a log and stores its index, and FTS5 works in memory."""
    lines = list(real_lines(count))
    log = as_log(lines)

    def timed(build):
        start = time.process_time()
        build()
        return time.process_time() - start

    def ours():
        with tempfile.TemporaryDirectory(prefix="scrubjay-bench-") as folder:
            (store := FolderStore(folder)).write("C1/log.jsonl", log)
            return timed(lambda: HistorySearch(store).prepare(Corpus.of_channel("C1"), SearchFilter()))

    results = interleaved(rounds, {"ours": ours, "FTS5": lambda: timed(lambda: Fts5(lines))})
    report(f"Indexing {count:,} lines, against FTS5", results["ours"], results["FTS5"], (1.5,))


def main(is_small):
    shrink, many, few = (100, 2, 1) if is_small else (1, 15, 5)
    print(
        f"\nWith a {MODEL_SECONDS} s model, and as deployed {LATENCY_SECONDS * 1000:.0f} ms a call",
        flush=True,
    )
    indexing(WARM_LINES // shrink, few)
    warm("on a folder", WARM_LINES // shrink, many, 1.05, is_deployed=False)
    warm("as deployed", WARM_LINES // shrink, many, 1.1, is_deployed=True)
    cold(COLD_LINES // shrink, few)
