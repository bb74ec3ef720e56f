"""A turn beside a million logged lines or 10,000 notes, and the cost of many facts. The model is instant."""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from benchmarks.rig import interleaved, mebibytes, report, report_limit, rig, server_of, shown_after
from scrubjay.core.layout import MessageRef, PersonRef
from scrubjay.memory.facts.record import Scope, fact
from scrubjay.memory.facts.store import MemoryFile
from scrubjay.storage.journal import timestamp
from tests.letta_peer.agent import call, remember, script
from tests.processes import wait_until

WORDS = [f"word{number}" for number in range(3000)]
QUESTION = "what about word1 and word2 and the garden?"


def write_log(path, count):
    path.parent.mkdir(parents=True)
    start = datetime.now(UTC) - timedelta(seconds=count + 60)
    with path.open("w") as log:
        for number in range(count):
            line = {"date": timestamp(start + timedelta(seconds=number)), "ts": str(number), "user": "1"}
            line |= {
                "userName": "ada",
                "text": f"an ordinary line, number {number}",
                "attachments": [],
                "isBot": False,
            }
            log.write(json.dumps(line) + "\n")


def write_notes(path, count, words=20):
    path.parent.mkdir(parents=True, exist_ok=True)
    dice = random.Random(1)
    with path.open("w") as notes:
        for number in range(count):
            content = " ".join(dice.choices([*WORDS, *["garden"] * 60], k=words))[:2000]
            entity = {"type": "character", "id": f"char_{number % 500}"}
            notes.write(json.dumps({"id": f"m{number}", "content": content, "attached_to": [entity]}) + "\n")


def full_books(bench):
    """The largest book that the tools allow, in each of three servers, with a note added to each."""
    chat, bot, memory = bench.discord, bench.bot(), []
    for _ in range(3):
        guild = chat.service.guild()
        write_notes(bot.workspace / f"notes/discord/{guild}.jsonl", 24_999, words=300)
        text = QUESTION + script(call("create_memory", content="one more"), call("find_memories"))
        chat.send(bot, chat.question(chat.channel(guild=guild), chat.user(), text))
        wait_until(lambda: memory.append(mebibytes(bot.process)) or not bot.jobs(), seconds=300, every=0.05)
    report_limit("Worker's peak, with 25,000 notes of 2,000 characters a book", max(memory), "MiB", 512)


def with_facts(bench, count):
    """A new bot, and a person who has told it this many facts, each in a logged message of its own."""
    chat, bot, dice = bench.discord, bench.bot(), random.Random(1)
    channel, user = chat.channel(), chat.user()
    folder, owner = chat.folder(channel), PersonRef("discord", user)
    start, lines, facts = datetime.now(UTC) - timedelta(seconds=count + 60), [], []
    for number in range(1, count + 1):
        text, date = f"I keep {' and '.join(dice.sample(WORDS, 3))}", start + timedelta(seconds=number)
        line = {"date": timestamp(date), "ts": str(number), "user": user, "userName": "ada", "text": text}
        lines.append(json.dumps(line | {"attachments": [], "isBot": False}))
        learned = fact(owner, Scope(kind="server", book=chat.server), text, "learned", date)
        origin = {"author": user, "channel": folder, "source": (MessageRef(folder, str(number)),)}
        facts.append(learned.model_copy(update=origin).model_dump_json())
    for path, rows in (f"{folder}/log.jsonl", lines), (MemoryFile.of_facts(owner).path, facts):
        bot.store.write(path, "\n".join([*rows, ""]).encode())
    # This turn pays for the imports, and fills the person's block.
    chat.ask(bot, channel, user, "hello")
    return bot, channel, user


def timed(bot, name, work, *arguments):
    """Print the wall time until the bot is idle again, and the CPU time that its process has used."""
    server = server_of(bot.process)
    start, cpu = time.monotonic(), sum(server.cpu_times()[:2])
    work(bot, *arguments)
    bot.idle(600)
    wall, cpu = time.monotonic() - start, sum(server.cpu_times()[:2]) - cpu
    print(f"{name:52} {wall:6.2f} s  CPU {cpu:6.2f} s", flush=True)


def many_facts(bench):
    """Saving one fact beside many, and forgetting them all. Both should grow no faster than their number."""
    chat = bench.discord
    for count in 1000, 2000, 4000, 8000:
        bot, channel, user = with_facts(bench, count)
        stored = partial(bot.lines, ".state/people/discord", f"{user}.jsonl")
        saving = "hello" + script(remember("I ski"))
        timed(bot, f"A turn that saves one fact beside {count:,}", chat.ask, channel, user, saving)
        assert len(stored()) == count + 1
        warning = chat.command(bot, channel, user, "memory forget")[-1]
        timed(bot, f"Forgetting all of {count:,} facts", chat.click, warning, user)
        assert stored() == []


def main():
    with rig() as bench:
        chat = bench.discord
        bots = {name: bench.bot() for name in ("empty", "a million logged lines", "10,000 notes")}
        channels = {name: chat.channel() for name in bots}
        big = "a million logged lines"
        write_log(bots[big].workspace / chat.folder(channels[big]) / "log.jsonl", 1_000_000)
        write_notes(bots["10,000 notes"].workspace / f"notes/discord/{chat.service.guild_id}.jsonl", 10_000)

        def turn(name):
            user = chat.user()

            def run():
                start = time.monotonic()
                seconds = shown_after(chat, bots[name], channels[name], user, 0, QUESTION)[1]
                bots[name].idle()
                return seconds, time.monotonic() - start

            return run

        results = interleaved(15, {name: turn(name) for name in bots})
        for name in list(bots)[1:]:
            for index, stage in enumerate(("to the last words", "to the job's end")):
                ours, floor = ([times[index] for times in results[each]] for each in (name, "empty"))
                report(f"With {name}, {stage}", ours, floor, (1.2,))
        print("Memory:", ", ".join(f"{name} {mebibytes(bot.process):.1f} MiB" for name, bot in bots.items()))
        full_books(bench)
        many_facts(bench)


if __name__ == "__main__":
    main()
