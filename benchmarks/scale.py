"""A turn beside a million logged lines, or 10,000 notes, against a turn beside none. The model is instant."""

import json
import random
import time
from datetime import UTC, datetime, timedelta

from benchmarks.rig import interleaved, mebibytes, report, report_limit, rig, shown_after
from scrubjay.storage.journal import timestamp
from tests.letta_peer.agent import call, script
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


if __name__ == "__main__":
    main()
