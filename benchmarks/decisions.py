"""What a small real model keeps of a team's exchanges, and what that costs.

    python -m benchmarks.decisions [exchanges] [help-chat] [FILE.json]

`exchanges` scores cases/exchanges.json, and FILE.json cases of your own in that form. `help-chat` reads 500
messages of HELP_CHAT_JSON, with the five busiest speakers as helpers. With no argument, both are run.
"""

import json
import os
import re
import sys
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.real_model import SETTINGS, community, show
from benchmarks.smol.ollama import ollama
from scrubjay.admin.cli.backfill import fetch
from scrubjay.app.jobs.backfill import Target
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.memory.facts.store import MemoryFile
from scrubjay.memory.learning.channel_pass import ChannelPass
from scrubjay.memory.learning.passes import TRIES
from scrubjay.memory.learning.questions import Unreadable
from scrubjay.models.usage import USAGE, Tally
from scrubjay.rules.settings import load_settings

CASES = Path(__file__).parent / "cases/exchanges.json"
LEAST_KEPT, LEAST_REVERSED = 0.8, 0.8
MESSAGES, HELPERS = 500, 5
AGE_SECONDS = 30 * 86_400
"""Older than the running bot looks back, so that only this script's passes read them."""


class Server:
    """A server of the stand-in's, whose channels are read as `scrubjay learn --since` reads them."""

    def __init__(self, place, speakers, helpers):
        self.bot, self.discord = place.bot, place.chat.service
        self.services = Runtime(read_config(self.bot.env | self.bot.letta)).services
        self.id, self.users = (
            self.discord.guild(),
            {n: self.discord.user(n) for n in sorted({*speakers, *helpers})},
        )
        self.helpers = [self.users[name] for name in helpers]

    def read(self, lines):
        """Say (speaker, text, age) lines in a new channel. Yields each exchange, with its notes."""
        channel = self.discord.channel(guild=self.id)
        for speaker, text, age in lines:
            self.discord.say(channel, self.users[speaker], text, age=age)
        self.bot.configure(**SETTINGS, maxAnswerTokens=200, helpers=self.helpers, learnFrom=[channel])
        fetch(self.services, Target("discord", channel), to_the_end=True)
        settings, backlog = load_settings(self.services.store), self.services.backlogs["discord"]
        reader = ChannelPass(self.services, settings, backlog.channel(channel))
        for exchange in reader.unread_since(datetime(2016, 1, 1, tzinfo=UTC)):
            for _ in range(TRIES):
                with suppress(Unreadable):
                    reader.read(exchange)
                    break
            said = {each.ts for each in exchange.unread}
            yield exchange, [note for note in self.notes() if note.source[0].ts in said]

    def notes(self):
        return self.services.memories.with_versions(MemoryFile.of_notes("discord", self.id))

    def current(self):
        return {note.id for note in self.notes() if not note.superseded_by}.difference(
            *(note.reverses for note in self.notes() if not note.superseded_by)
        )

    def cost(self):
        days = (USAGE.at(self.services.store, key).read() for key in USAGE.keys(self.services.store))
        spent = sum((day.servers_learning.get(self.id, Tally()) for day in days), Tally())
        return f"{spent.turns} calls read {spent.input_tokens:,} tokens and wrote {spent.output_tokens:,}"


def matches(pattern, notes):
    return [note for note in notes if re.search(pattern, note.text, re.IGNORECASE)]


def score_exchanges(place, path):
    given = json.loads(path.read_bytes())
    scripts = {case["id"]: [line.split(": ", 1) for line in case["lines"]] for case in given["exchanges"]}
    server = Server(place, {name for lines in scripts.values() for name, _ in lines}, given["helpers"])
    kept, count, said = {}, Counter(), 0
    for case in given["exchanges"]:
        lines = [(*line, AGE_SECONDS - 60 * (said + n)) for n, line in enumerate(scripts[case["id"]])]
        before, said = server.current(), said + len(lines)
        notes = [note for _, found in server.read(lines) for note in found]
        ended, kind = before - server.current(), case["kind"]
        kept[case["id"]] = {note.id for note in matches(case["right"], notes)} if "right" in case else set()
        outdated = kept.get(case.get("reverses"), set())
        if kind == "reversal":
            is_right = bool(kept[case["id"]] & server.current()) and not outdated & server.current()
            count["reversals of nothing"] += is_right and not outdated
        elif kind == "decision":
            is_right = bool(kept[case["id"]])
        else:
            is_right = not matches(case.get("wrong", ""), notes)
        count.update({kind: 1, f"{kind} right": is_right, "kept": bool(kept[case["id"]])})
        count["wrongly ended"] += len((ended - outdated) & set().union(*kept.values()))
        texts = [f"{note.label}: {note.text}" for note in notes]
        show(f"  {'right' if is_right else 'WRONG'}  {kind}  {case['id']}  {texts}  ended {len(ended)}")
    decisions, dropped = count["decision"] + count["reversal"], count["dropped"] - count["dropped right"]
    show(
        f"Kept {count['kept']} of {decisions} decisions, "
        f"and {dropped} of {count['dropped']} dropped proposals. "
        f"The later one is current in {count['reversal right']} of {count['reversal']} reversals, "
        f"{count['reversals of nothing']} of them with no earlier one kept. "
        f"{count['wrongly ended']} decisions were ended by another subject's. "
        f"{count['chatter'] - count['chatter right']} of {count['chatter']} chats left a note. "
        f"{server.cost()}."
    )
    is_reversed = count["reversal right"] >= LEAST_REVERSED * count["reversal"]
    is_met = count["kept"] >= LEAST_KEPT * decisions and not dropped and is_reversed
    show(f"80% of decisions, no dropped proposal, and 4 of 5 reversals: {'met' if is_met else 'MISSED'}")
    return is_met


def read_help_chat(place):
    """The first messages of the first conversation. Only their speakers, texts and pauses are taken."""
    talk = json.loads(Path(os.environ["HELP_CHAT_JSON"]).read_bytes())["conversations"][0]
    messages = talk["messages"][:MESSAGES]
    speakers = Counter(each["speaker"] for each in messages)
    server = Server(place, speakers, [name for name, _ in speakers.most_common(HELPERS)])
    lines, age, last = [], AGE_SECONDS, datetime.fromisoformat(messages[0]["date"])
    for message in messages:
        date = datetime.fromisoformat(message["date"])
        age, last = age - min(max((date - last).total_seconds(), 1), 3600), date
        lines.append((message["speaker"], message["text"], age))
    for number, (exchange, notes) in enumerate(server.read(lines), 1):
        show(f"  {number}  {len(exchange.messages)} messages  {[f'{n.label}: {n.text}' for n in notes]}")
    show(
        f"From {len(messages)} messages of {talk['id']}: {len(server.notes())} notes, "
        f"{len(server.current())} of them current. {server.cost()}."
    )
    return True


def main():
    with ollama() as url, community({"SCRUBJAY_MODEL": "ollama/smol", "OLLAMA_BASE_URL": url}) as place:
        results = [
            read_help_chat(place)
            if part == "help-chat"
            else score_exchanges(place, CASES if part == "exchanges" else Path(part))
            for part in sys.argv[1:] or ["exchanges", "help-chat"]
        ]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
