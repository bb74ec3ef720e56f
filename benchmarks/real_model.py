"""Whether a small real model answers from its memory, on the default set-up, and what it saves by itself."""

import json
import re
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.smol.ollama import ollama
from scrubjay.chat import now
from scrubjay.layout import PersonRef
from scrubjay.memory.record import Scope, fact
from scrubjay.memory.store import Memories, MemoryFile
from tests.bot import served_bot
from tests.chats import DiscordChat
from tests.standins.discord import Discord

HERE = Path(__file__).parent / "smol"
SETS = {name: json.loads((HERE / f"{name}.json").read_text()) for name in ("cases", "more_cases")}
MODELS = "smol", "smol-plain"
TARGET = 9
TURN_SECONDS = 900


class Community:
    def __init__(self, chat, bot):
        self.chat, self.bot, self.memories = chat, bot, Memories(bot.store)

    def store(self, user, lines):
        """Each line as it was said and in that order, so a corrected fact is there twice."""
        owner, scope = PersonRef("discord", user), Scope(kind="server", book=self.chat.service.guild_id)
        facts = [fact(owner, scope, line, "operator", now()) for line in lines]
        self.memories.change(MemoryFile.of_facts(owner), lambda _: {each.id: each for each in facts})

    def memory(self, user):
        return "\n".join(each.text for each in self.memories.facts(PersonRef("discord", user)))

    def ask(self, channel, user, text):
        question = self.chat.send(self.bot, self.chat.question(channel, user, text))
        self.bot.idle(TURN_SECONDS)
        return " ".join(" ".join(question.texts).split())


@contextmanager
def community(url, model):
    with tempfile.TemporaryDirectory(prefix="scrubjay-bench-") as folder, Discord() as discord:
        env = discord.env | {"SCRUBJAY_MODEL": f"ollama/{model}", "OLLAMA_BASE_URL": url}
        with served_bot(env, folder) as bot:
            bot.configure(stallSeconds=600, maxAnswerTokens=200)
            yield Community(DiscordChat(discord), bot)


def is_right(case, text):
    is_wrong = "wrong" in case and re.search(case["wrong"], text, re.IGNORECASE)
    return bool(re.search(case["right"], text, re.IGNORECASE)) and not is_wrong


def recalled(place, cases):
    """Each question comes from a new person in a new channel, so only their memory can answer it."""
    right, seconds = 0, []
    for case in cases:
        place.store(user := place.chat.user(), case["say"])
        start = time.monotonic()
        answer = place.ask(place.chat.channel(), user, case["ask"])
        seconds.append(time.monotonic() - start)
        right += is_right(case, answer)
        print(
            f"  {'right' if is_right(case, answer) else 'WRONG'}  {case['ask']}  {answer[:160]}", flush=True
        )
    return right, median(seconds)


def saved_by_itself(place, cases):
    saved = 0
    for case in cases:
        user, channel = place.chat.user(), place.chat.channel()
        for line in case["say"]:
            print(f"  {line}  ->  {place.ask(channel, user, line)[:160]}", flush=True)
        saved += bool(re.search(case["right"], place.memory(user), re.IGNORECASE))
    return saved


def score(url, model, name):
    with community(url, model) as place:
        right, seconds = recalled(place, SETS[name]["cases"])
    print(f"{model}, {name}: {right} of {len(SETS[name]['cases'])} right, {seconds:.0f} s each", flush=True)
    return right


def main():
    cases = SETS["cases"]["cases"]
    with ollama() as url:
        is_met = min(score(url, model, "cases") for model in MODELS) >= TARGET
        print(f"At least {TARGET} right with each model: {'met' if is_met else 'MISSED'}", flush=True)
        with community(url, "smol") as place:
            print(
                f"smol saved {saved_by_itself(place, cases)} of {len(cases)} facts by tool call", flush=True
            )
        for model in MODELS:
            score(url, model, "more_cases")
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
