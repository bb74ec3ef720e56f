"""A turn beside 20 MB of documents, against a turn beside none. The model is instant."""

import subprocess
import sys
import time

from benchmarks.rig import interleaved, mebibytes, report, rig, shown_after
from benchmarks.search import Chatter
from tests.letta_peer.agent import system_prompt

FILES, FILE_BYTES = 1000, 20_000


def write_documents(folder, chatter, files=FILES):
    folder.mkdir()
    for number in range(files):
        page = f"# Page {number}\n"
        while len(page) < FILE_BYTES:
            page += f"\n## {chatter.text(4)}\n\n{chatter.text(60)}.\n\n{chatter.text(60)}.\n"
        (folder / f"page-{number}.md").write_text(page)


def main():
    with rig() as bench:
        chat, chatter = bench.discord, Chatter()
        bots = {"with": bench.bot(), "without": bench.bot()}
        write_documents(docs := bench.folder / "docs", chatter)
        add = [sys.executable, "-m", "scrubjay", "knowledge", "add", docs, "--server", chat.service.guild_id]
        for case in "at first", "again":
            start = time.monotonic()
            subprocess.run(
                [*add, "--base-url", "https://example.com"],
                env=bots["with"].env,
                cwd=bench.folder,
                check=True,
            )
            print(f"Adding them {case}: {time.monotonic() - start:.1f} s")

        def turn(name):
            user, channel = chat.user(), chat.channel()
            questions = (
                f"How do I {' '.join(chatter.words[n : n + 2])} the {chatter.words[n + 500]}?"
                for n in range(99)
            )

            def run():
                start = time.monotonic()
                seconds = shown_after(chat, bots[name], channel, user, 0, next(questions))[1]
                bots[name].idle()
                return seconds, time.monotonic() - start

            return run

        results = interleaved(25, {name: turn(name) for name in bots})
        assert (
            sum("# From the documents" in system_prompt(each) for each in bench.letta.model.requests()) >= 25
        )
        for index, stage in enumerate(("to the last words", "to the job's end")):
            ours, floor = ([times[index] for times in results[name]] for name in bots)
            report(f"With 20 MB of documents, {stage}", ours, floor, (1.2,))
        print("Memory:", ", ".join(f"{name} {mebibytes(bot.process):.1f} MiB" for name, bot in bots.items()))


if __name__ == "__main__":
    main()
