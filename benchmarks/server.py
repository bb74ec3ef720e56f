"""A search of 300 channels with a million lines, beside one channel of that size, and cold in a bucket."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.generated import Chatter, as_log, log_line
from benchmarks.rounds import interleaved, report, report_limit
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import Channel, Destination, Person, now
from scrubjay.core.config import read_config
from scrubjay.memory.archive import Archive, Wanted
from scrubjay.memory.history.history import History
from scrubjay.memory.search.query import Query
from scrubjay.rules.settings import Settings
from tests.standins.cloud_storage import CloudStorage
from tests.standins.discord import Discord

CHANNELS, LINES, ROUNDS, TARGET = 300, 1_000_000, 40, 3


def searcher(env, server, channel_id, user):
    """All that `search_history` does, the calls to Discord included."""
    services = Runtime(read_config(env)).services
    discord, channel = (
        services.platforms["discord"],
        Channel(platform="discord", id=channel_id, server=server, is_dm=False),
    )
    asked = Destination(
        channel=channel, person=Person(id=user, name="ada"), ts="1", date=now(), follows="message"
    )
    history, place = History(services.store), discord.place(channel, Settings())
    own = {channel.folder: place}
    return lambda query: Archive(services, history, asked, server, own).search(Query(query), 10, Wanted())


def search_cold(*arguments):
    """Runs in a process of its own."""
    *where, query = arguments
    search, start = searcher(os.environ, *where), time.perf_counter()
    assert search(query)
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([time.perf_counter() - start, int(status["VmHWM"].split()[0]) / 1024]))


def warm(env, root, chatter, places):
    searches = {name: searcher(env, *where) for name, (where, _) in places.items()}
    kinds = {
        "a question": chatter.question,
        "a common word": iter(chatter.words).__next__,
        "a rare word": iter(chatter.words[10_000:]).__next__,
    }
    number, found = iter(range(LINES, 2 * LINES)), []

    def timed(name, queries, is_appended):
        if is_appended:
            with (root / places[name][1]).open("ab") as log:
                log.write(as_log([log_line(next(number), "person0", "one more line")]))
        # Discord allows 50 calls a second.
        time.sleep(0.1)
        query, start = next(queries), time.perf_counter()
        found.append({each.folder for each in searches[name](query)})
        return time.perf_counter() - start

    for kind, is_appended in [*((kind, False) for kind in kinds), ("a question", True)]:
        queries = [kinds[kind]() for _ in range(ROUNDS + 1)]
        seconds = interleaved(
            ROUNDS, {name: partial(timed, name, iter(queries), is_appended) for name in places}
        )
        report(f"Warm, {kind}{' after a new line' * is_appended}", seconds["many"], seconds["one"], (TARGET,))
    # A question of stop words alone finds nothing.
    assert sum(map(bool, found)) > 0.9 * len(found)
    assert len(set().union(*found)) > CHANNELS / 10, "The search must reach the other channels."


def cold(env, logs, where, chatter):
    with CloudStorage() as storage:
        for path, data in logs.items():
            storage.write(path, data)
        for case in "no index yet", "index stored", "after a new line in 20 channels":
            for path in list(logs)[:20] if "new line" in case else ():
                storage.write(path, logs[path] + as_log([log_line(LINES, "person0", "one more line")]))
            storage.calls.clear()
            storage.downloaded_bytes = 0
            command = [
                sys.executable,
                "-m",
                "benchmarks.server",
                *where,
                f"{chatter.question()} {chatter.words[0]}",
            ]
            seconds, peak = json.loads(subprocess.check_output(command, env=os.environ | env | storage.env))
            calls = f"{storage.class_a} Class A and {storage.class_b} Class B calls"
            print(f"Cold, {case}: {seconds:.1f} s, {calls}, {storage.downloaded_bytes / 2**20:.0f} MiB read")
            report_limit("  The process's peak", peak, "MiB", 512)


def main():
    os.environ.pop("DISCORD_OPENAPI", None)
    chatter, dice = Chatter(), random.Random(0)
    with tempfile.TemporaryDirectory(prefix="scrubjay-bench-") as folder, Discord() as discord:
        root, user, big, small = Path(folder), discord.user(), discord.guild_id, discord.guild()
        channels, alone = [discord.channel() for _ in range(CHANNELS)], discord.channel(guild=small)
        lines = as_log(chatter.lines(LINES)).splitlines(keepends=True)
        # As in a real server, a few channels have most of the lines.
        homes = dice.choices(channels, [1 / rank for rank in range(1, CHANNELS + 1)], k=LINES)
        by_channel = {channel: [] for channel in channels}
        for home, line in zip(homes, lines, strict=True):
            by_channel[home].append(line)
        logs = {f"discord/{big}/{channel}/log.jsonl": b"".join(own) for channel, own in by_channel.items()}
        one = f"discord/{small}/{alone}/log.jsonl"
        for path, data in (*logs.items(), (one, b"".join(lines))):
            (root / path).parent.mkdir(parents=True)
            (root / path).write_bytes(data)
        del lines, by_channel
        env = discord.env | {"SCRUBJAY_WORKSPACE": folder}
        places = {"many": ((big, channels[0], user), next(iter(logs))), "one": ((small, alone, user), one)}
        warm(env, root, chatter, places)
        cold(env, logs, places["many"][0], chatter)


if __name__ == "__main__":
    search_cold(*sys.argv[1:]) if sys.argv[1:] else main()
