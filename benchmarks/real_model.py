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
from scrubjay.agents.app_server.blocks import WorkspaceBlocks
from scrubjay.memory import entries
from tests.bot import served_bot
from tests.chats import DiscordChat
from tests.standins.discord import Discord

HERE = Path(__file__).parent / "smol"
SETS = {name: json.loads((HERE / f"{name}.json").read_text()) for name in ("cases", "more_cases")}
TARGET = 9
TURN_SECONDS = 900


class Community:
    def __init__(self, chat, bot):
        self.chat, self.bot, self.blocks = chat, bot, WorkspaceBlocks(bot.store)

    def label(self, user):
        return f"/{self.bot.letta['LETTA_AGENT_ID']}/discord/users/{user}"

    def store(self, user, lines):
        """Each line as it was said and in that order, so a corrected fact is there twice."""
        book = self.chat.folder(self.chat.channel()).split("/")[1]
        value = entries.render(entries.Entry(book, line) for line in lines)
        self.blocks.write(self.blocks.create(self.label(user)), value)

    def memory(self, user):
        return "".join(block.value for block in self.blocks.find([self.label(user)]).values())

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


def saved_by_itself(place, cases, chatter):
    def memory_after(lines):
        user, channel = place.chat.user(), place.chat.channel()
        for line in lines:
            print(f"  {line}  ->  {place.ask(channel, user, line)[:160]}", flush=True)
        return place.memory(user)

    saved = sum(bool(re.search(case["right"], memory_after(case["say"]), re.IGNORECASE)) for case in cases)
    print(f"smol saved {saved} of {len(cases)} facts by tool call", flush=True)
    needless = sum(bool(memory_after([line])) for line in chatter)
    print(f"smol saved something for {needless} of {len(chatter)} lines of chatter")


def main():
    scores = []
    with ollama() as url:
        for model in "smol-plain", "smol":
            with community(url, model) as place:
                for name, content in SETS.items():
                    right, seconds = recalled(place, content["cases"])
                    scores += [right] * (name == "cases")
                    verdict = f"  {TARGET} {'met' if right >= TARGET else 'MISSED'}" * (name == "cases")
                    count = len(content["cases"])
                    print(
                        f"{model}, {name}: {right} of {count} right, {seconds:.0f} s each{verdict}",
                        flush=True,
                    )
                if model == "smol":
                    saved_by_itself(place, SETS["cases"]["cases"], SETS["cases"]["chatter"])
    return min(scores) < TARGET


if __name__ == "__main__":
    sys.exit(main())
