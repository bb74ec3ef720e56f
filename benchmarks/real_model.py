"""What a small real model learns from things said in passing, on the default set-up, beside mem0.

`smol` is SmolLM3-3B with its tool template, and `smol-plain` the same with no tools. Each case's lines are
said with /ask, and `scrubjay learn` runs after each. The question then comes in a new channel, and its answer
is right if it matches the case's pattern. Calls and tokens are those of learning alone. A run takes about 80
minutes, and the first installs 10 GB.

mem0 has its default prompt, a window of 16,384 tokens, no telemetry, and neither spaCy nor BM25. Its answers
come from a short prompt with all of the person's memories.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from pathlib import Path

from uv import find_uv_bin

from benchmarks.smol.ollama import ollama
from tests.bot import served_bot
from tests.chats import DiscordChat
from tests.standins.discord import Discord

HERE = Path(__file__).parent
SETS = {name: json.loads((HERE / f"smol/{name}.json").read_text()) for name in ("cases", "more_cases")}
RUNS = ("smol", "cases"), ("smol-plain", "cases"), ("smol", "more_cases")
"""A pass offers no tools, so the two models learn alike, and the longer set is run on one."""
LEAST_RIGHT, MOST_FROM_CHATTER = 9, 1
TURN_SECONDS, MEM0_SECONDS = 900, 3600
SETTINGS = {"stallSeconds": 600, "learnAfterSeconds": 86_400, "turnsPerUserPerHour": 0}


@dataclass
class Score:
    asked: int = 0
    right: int = 0
    chatter: int = 0
    from_chatter: int = 0
    messages: int = 0
    calls: int = 0
    tokens: int = 0

    def mark(self, case, stored, answer):
        is_wrong = "wrong" in case and re.search(case["wrong"], answer, re.IGNORECASE)
        is_right = bool(re.search(case["right"], answer, re.IGNORECASE)) and not is_wrong
        self.asked, self.right = self.asked + 1, self.right + is_right
        show(
            f"  {'right' if is_right else 'WRONG'}  {stored}  {case['ask']}  {' '.join(answer.split())[:160]}"
        )

    def __str__(self):
        calls, tokens = (figure / max(1, self.messages) for figure in (self.calls, self.tokens))
        return (
            f"{self.right} of {self.asked} right, {self.from_chatter} stored from {self.chatter} lines of "
            f"chatter. For each of {self.messages} messages: {calls:.2f} model calls, {tokens:,.0f} tokens"
        )


def show(text):
    print(text, flush=True)


class Community:
    def __init__(self, chat, bot):
        self.chat, self.bot = chat, bot

    def say(self, channel, user, text, most_tokens):
        self.bot.configure(**SETTINGS, maxAnswerTokens=most_tokens)
        question = self.chat.send(self.bot, self.chat.question(channel, user, text))
        self.bot.idle(TURN_SECONDS)
        self.bot.configure(**SETTINGS, maxAnswerTokens=200)
        return " ".join(question.texts)

    def scrubjay(self, *words):
        command, folder = [sys.executable, "-m", "scrubjay", *words], self.bot.workspace.parent
        return subprocess.run(
            command, env=self.bot.env, cwd=folder, stdout=subprocess.PIPE, check=True
        ).stdout

    def memories(self, user):
        lines = self.scrubjay("memory", "list", "--user", user, "--json").splitlines()
        return [json.loads(line)["text"] for line in lines]


@contextmanager
def community(model_env):
    with (
        tempfile.TemporaryDirectory(prefix="scrubjay-bench-") as folder,
        Discord() as discord,
        served_bot(discord.env | model_env, folder) as bot,
    ):
        yield Community(DiscordChat(discord), bot)


def score_scrubjay(model_env, cases, chatter):
    """Each case has a person and a server to itself. The question comes in a new channel, after the pass."""
    with community(model_env) as place:
        discord, score = place.chat.service, Score(chatter=len(chatter))
        people = [(discord.user(), discord.guild()) for _ in range(len(cases) + len(chatter))]
        scripts = [case["say"] for case in cases] + [[line] for line in chatter]
        channels = [discord.channel(guild=server) for _, server in people]
        for lines in zip_longest(*scripts):
            for (user, _), channel, line in zip(people, channels, lines, strict=True):
                if line:
                    # What it answers is not scored, and is cut short to save time.
                    place.say(channel, user, line, most_tokens=16)
                    score.messages += 1
            place.scrubjay("learn")
        spent = json.loads(place.scrubjay("usage", "--json"))["learning"]["total"]
        score.calls, score.tokens = spent["calls"], spent["tokens"]
        for (user, _), line in zip(people[len(cases) :], chatter, strict=True):
            score.from_chatter += len(stored := place.memories(user))
            show(f"  chatter  {stored}  {line}")
        for (user, server), case in zip(people, cases, strict=False):
            answer = place.say(discord.channel(guild=server), user, case["ask"], most_tokens=200)
            score.mark(case, place.memories(user), answer)
    return score


@contextmanager
def mem0(url, model):
    """In an environment of its own, since its dependencies are many."""
    with tempfile.TemporaryDirectory(prefix="scrubjay-bench-") as folder:
        command = [find_uv_bin(), "run", "-q", HERE / "peers/mem0_memory.py", url, model, folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def call(**request):
                print(json.dumps(request), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield call


def score_mem0(call, cases, chatter):
    """The questions come last, since each would push mem0's long instructions out of Ollama's cache."""
    score, deadline = Score(), time.monotonic() + MEM0_SECONDS

    def say(user, line):
        reply = call(user=user, say=line)
        score.messages += 1
        score.calls, score.tokens = score.calls + reply["calls"], score.tokens + reply["tokens"]
        return reply["stored"]

    def in_time(items):
        return takewhile(lambda _: time.monotonic() < deadline, enumerate(items))

    told = [[text for line in case["say"] for text in say(f"case-{n}", line)] for n, case in in_time(cases)]
    for number, line in in_time(chatter):
        stored = say(f"chatter-{number}", line)
        score.chatter, score.from_chatter = score.chatter + 1, score.from_chatter + len(stored)
        show(f"  chatter  {stored}  {line}")
    for number, stored in enumerate(told):
        score.mark(cases[number], stored, call(user=f"case-{number}", ask=cases[number]["ask"])["answer"])
    return score


def main():
    is_met = True
    with ollama() as url:
        with mem0(url, "smol") as call:
            show(f"mem0, smol, cases: {score_mem0(call, SETS['cases']['cases'], SETS['cases']['chatter'])}")
        for model, name in RUNS:
            model_env = {"SCRUBJAY_MODEL": f"ollama/{model}", "OLLAMA_BASE_URL": url}
            score = score_scrubjay(model_env, SETS[name]["cases"], SETS[name]["chatter"])
            show(f"Scrubjay, {model}, {name}: {score}")
            if name == "cases":
                is_met &= score.right >= LEAST_RIGHT and score.from_chatter <= MOST_FROM_CHATTER
    goal = f"At least {LEAST_RIGHT} right and at most {MOST_FROM_CHATTER} from chatter, with each model"
    show(f"{goal}: {'met' if is_met else 'MISSED'}")
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
