"""The console in Chromium beside 100,000 turns, against the same beside one page of them."""

import json
import os
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from benchmarks.rig import interleaved, report, rig
from scrubjay.admin.console.turns import PAGE_SIZE
from scrubjay.storage.journal import timestamp
from tests.browser import chromium
from tests.review.console import console_on

TURNS, CHANNELS, SECONDS_APART = 100_000, 300, 60
QUESTION = "Does anyone know how the jays find their acorns again in the winter, when there is snow? " * 2


def write_turns(workspace, turn, count):
    """Copies of a real turn. A third are in one channel, and only the oldest has failed."""
    start, files = datetime.now(UTC) - timedelta(seconds=SECONDS_APART * count), {}
    for number in range(count):
        date, ts = start + timedelta(seconds=SECONDS_APART * number), str(10**17 + number)
        path = workspace / f"discord/1/{number % (CHANNELS - 1) + 1 if number % 3 else 0}/context.jsonl"
        lines = [
            line | {"turn": ts, "loggedAt": timestamp(date)} | ({"ts": ts} if "ts" in line else {})
            for line in turn
        ]
        lines[-1]["record"] = lines[-1]["record"] | ({} if number else {"fault": "AgentError"})
        files.setdefault(path, []).append(
            ("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in lines), date)
        )
    for path, turns in files.items():
        path.parent.mkdir(parents=True)
        path.write_text("".join(text for text, _ in turns))
        os.utime(path, (turns[-1][1].timestamp(),) * 2)
    return sum(path.stat().st_size for path in files)


def main():
    with rig() as bench, chromium() as browser, ExitStack() as stack:
        chat, bot = bench.discord, bench.bot()
        chat.ask(bot, channel := chat.channel(), chat.user(), QUESTION)
        turn, consoles = bot.context(chat.folder(channel)), {}
        for count in TURNS, PAGE_SIZE:
            folder = Path(tempfile.mkdtemp(dir=bench.folder))
            print(f"{count:,} turns take {write_turns(folder / 'workspace', turn, count) / 2**20:.0f} MiB")
            consoles[count] = stack.enter_context(console_on(folder, {}))

        def opening(console, view=""):
            with browser.new_context() as context:
                page, start = context.new_page(), time.monotonic()
                page.goto(console.url + view)
                page.locator(".why").first.wait_for()
                return time.monotonic() - start

        print(f"The first opening after the command starts: {opening(consoles[TURNS]):.2f} s")
        results = interleaved(
            15, {count: lambda c=console: opening(c) for count, console in consoles.items()}
        )
        report(f"Opening beside {TURNS:,} turns", results[TURNS], results[PAGE_SIZE], ())
        seconds = median(opening(consoles[TURNS], "#turns?failed=true") for _ in range(3))
        print(f"Finding the one failed turn, which is the oldest: {seconds:.2f} s")


if __name__ == "__main__":
    main()
