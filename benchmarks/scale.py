"""What a full workspace costs a worker. The model is instant.

python -m benchmarks.scale [beside] [books] [facts] [past]
"""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice

from benchmarks.generated import Chatter, as_log, log_line, write_documents
from benchmarks.rig import asker, mebibytes, peak_mebibytes, report_given, rig, scrubjay, server_of
from benchmarks.rounds import chosen, interleaved, report, report_limit
from scrubjay.core.layout import Folder, MessageRef, PersonRef
from scrubjay.memory.facts.record import Scope, fact
from scrubjay.memory.facts.store import MemoryFile
from scrubjay.memory.history.backfill import BATCH_SIZE
from scrubjay.memory.history.log import ChannelLog
from scrubjay.storage.folder import FolderStore
from tests.letta_peer.agent import call, remember, script

LINES, NOTES, MEGABYTES, ROUNDS = 1_000_000, 10_000, 20, 25
FULL_BOOK = 25_000
FACTS, PAST_LINES = (1000, 8000), (10_000, 100_000, 400_000)
CONTEXT_LINES = 120


def beside(bench):
    """Time the same questions beside a long log, many notes, many documents, and nothing."""
    chat, chatter = bench.discord, Chatter()
    names = {"past": f"{LINES:,} lines", "notes": f"{NOTES:,} notes", "documents": f"{MEGABYTES} MB of pages"}
    bots = {source: bench.bot() for source in (*names, "nothing")}
    channels = {source: chat.channel() for source in bots}
    lines = chatter.lines(LINES, start=datetime.now(UTC) - timedelta(minutes=LINES))
    bots["past"].store.write(f"{chat.folder(channels['past'])}/log.jsonl", as_log(lines))
    scrubjay(bots["past"].env, bench.folder, "search", chat.folder(channels["past"]), "index them all")
    bots["notes"].store.write(f"notes/discord/{chat.server}.jsonl", as_log(chatter.notes(NOTES)))
    write_documents(bench.folder / "docs", chatter, MEGABYTES)
    scrubjay(bots["documents"].env, bench.folder, "knowledge", "add", "docs", "--server", chat.server)

    words = chatter.words
    texts = [f"How do I {words[n]} {words[n + 50]} the {words[n + 500]}?" for n in range(ROUNDS + 2)]
    contenders = {source: asker(chat, bots[source], 0, texts, channels[source]) for source in bots}
    results = interleaved(ROUNDS, contenders, warm_up=2)
    for source, name in names.items():
        for field, stage in ("last_words", "to the last words"), ("end", "to the job's end"):
            ours, floor = ([getattr(each, field) for each in results[side]] for side in (source, "nothing"))
            report(f"A turn beside {name}, {stage}", ours, floor, (1.2,))
        assert report_given(bots[source].context(chat.folder(channels[source])), source) > ROUNDS / 2
    memory = {source: mebibytes(bot.process) for source, bot in bots.items()}
    print("Memory:", ", ".join(f"{names.get(side, side)} {size:.0f} MiB" for side, size in memory.items()))
    report_limit(f"Memory beside {names['past']}, against nothing", memory["past"], "MiB", memory["nothing"])


def books(bench):
    """Fill the largest book that the tools allow, in each of three servers, and search it."""
    chat, chatter, bot = bench.discord, Chatter(), bench.bot()
    book = as_log(chatter.notes(FULL_BOOK - 1, length=400))
    steps = script(call("create_memory", content="one more"), call("find_memories", query=chatter.words[0]))
    for _ in range(3):
        channel = chat.channel(guild=(guild := chat.service.guild()))
        bot.store.write(f"notes/discord/{guild}.jsonl", book)
        chat.send(bot, chat.question(channel, chat.user(), chatter.question() + steps))
        bot.idle(300)
        results = [line for line in bot.context(chat.folder(channel)) if line["type"] == "tool_result"]
        assert [line["ok"] for line in results] == [True, True], results
    peak = peak_mebibytes(server_of(bot.process).pid)
    report_limit(f"The worker's peak, with {FULL_BOOK:,} notes of 2,000 characters", peak, "MiB", 512)


def with_facts(bench, count):
    """A new bot, and a person who has told it this many facts, each in a logged message of its own."""
    chat, bot, dice, words = bench.discord, bench.bot(), random.Random(1), Chatter().words[:3000]
    channel, user = chat.channel(), chat.user()
    folder, owner = chat.folder(channel), PersonRef("discord", user)
    start, lines, facts = datetime.now(UTC) - timedelta(minutes=count + 1), [], []
    for number in range(1, count + 1):
        text, date = f"I keep {' and '.join(dice.sample(words, 3))}", start + timedelta(minutes=number)
        lines.append(json.dumps(log_line(number, "ada", text, start) | {"user": user}))
        learned = fact(owner, Scope(kind="server", book=chat.server), text, "learned", date)
        origin = {"author": user, "channel": folder, "source": (MessageRef(folder, str(number)),)}
        facts.append(learned.model_copy(update=origin).model_dump_json())
    for path, rows in (f"{folder}/log.jsonl", lines), (MemoryFile.of_facts(owner).path, facts):
        bot.store.write(path, "\n".join([*rows, ""]).encode())
    # This turn pays for the imports, and fills the person's block.
    chat.ask(bot, channel, user, "hello")
    return bot, channel, user


def timed(bot, name, work, *arguments):
    """Print the wall time until the bot is idle again. Returns the processor time of its process."""
    server = server_of(bot.process)
    start, cpu = time.monotonic(), sum(server.cpu_times()[:2])
    work(bot, *arguments)
    bot.idle(600)
    wall, cpu = time.monotonic() - start, sum(server.cpu_times()[:2]) - cpu
    print(f"{name:60} {wall:7.2f} s  CPU {cpu:6.2f} s", flush=True)
    return cpu


def facts(bench):
    """Save one fact beside many, and forget them all. Both should grow no faster than their number."""
    chat, seconds = bench.discord, {"Saving": [], "Forgetting": []}
    for count in FACTS:
        bot, channel, user = with_facts(bench, count)
        stored = partial(bot.lines, ".state/people/discord", f"{user}.jsonl")
        saving = "hello" + script(remember("I ski"))
        seconds["Saving"].append(
            timed(bot, f"Saving a fact beside {count:,}", chat.ask, channel, user, saving)
        )
        assert len(stored()) == count + 1
        warning = chat.command(bot, channel, user, "memory forget")[-1]
        seconds["Forgetting"].append(timed(bot, f"Forgetting {count:,} facts", chat.click, warning, user))
        assert stored() == []
    for name, (few, many) in seconds.items():
        report_limit(f"{name}: growth in processor time", many / few, "x", FACTS[1] / FACTS[0])


class CountingStore(FolderStore):
    bytes_read = 0

    def read_range(self, path, start, end):
        self.bytes_read += end - start
        return super().read_range(path, start, end)


def past(bench):
    """Append a channel's past page by page, newest first, and count what a turn then reads of the log."""
    store, channel, count = CountingStore(bench.folder / "past"), Folder("C1"), PAST_LINES[-1]
    first, started = datetime.now(UTC) - timedelta(minutes=count), time.process_time()
    for done in range(BATCH_SIZE, count + 1, BATCH_SIZE):
        page = range(count - done, count - done + BATCH_SIZE)
        with ChannelLog(store, channel) as log:
            log.add(
                log.lacking([log_line(n, "ada", "some words about a database " * 3, first) for n in page])
            )
        if done in PAST_LINES:
            seconds, store.bytes_read = time.process_time() - started, 0
            latest = list(islice(ChannelLog(store, channel).recent(), CONTEXT_LINES))
            assert latest[0].ts == str(count - 1) and store.bytes_read
            print(
                f"A past of {done:,} lines: {seconds:.1f} s of CPU. A turn reads {store.bytes_read >> 10} KiB"
            )


def main():
    parts = {part.__name__: part for part in (beside, books, facts, past)}
    for name in chosen(parts)[0]:
        with rig() as bench:
            parts[name](bench)


if __name__ == "__main__":
    main()
