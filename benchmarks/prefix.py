"""How much of a prompt repeats the start of the last one, which is what a provider's cache can reuse.

Three people, each with their own facts and passages, take turns in one channel. With `smol` as its argument
it also times the first words of a real 3B model, which spends most of that time reading the prompt.
"""

import json
import sys
import time
from contextlib import ExitStack
from itertools import pairwise, takewhile
from pathlib import Path
from statistics import mean, median

from benchmarks.real_model import SETTINGS, TURN_SECONDS, Community, community
from benchmarks.rig import rig
from benchmarks.rounds import verdict
from benchmarks.smol.ollama import ollama
from tests.letta_peer.agent import text_of

DOCS = Path(__file__).parent.parent / "docs"
FACTS = [
    ["I run a Discord server about birds.", "I live in Porto.", "I use a Mac.", "I keep bees."],
    ["I manage a support team on Slack.", "I live in Oslo.", "I use Linux.", "I play the cello."],
    ["I teach a class of forty.", "I live in Lagos.", "I use Windows.", "I am learning Korean."],
]
QUESTIONS = [
    "How do I import a Slack export?",
    "What does a purge erase?",
    "How do I add an MCP server?",
    "Which permissions does the Discord bot need?",
    "How do I limit the tokens that it spends in a day?",
    "Can it read PDF files?",
    "How do I deploy it to Google Cloud?",
    "How long is history kept?",
    "How do I add our documentation?",
    "What does the console show?",
    "How do reminders work?",
    "Can I use a local model?",
]
MEASURED = slice(7, 12)
LEAST_REPEATED, MOST_FOR_TOOLS = 0.8, 3500
ANSWER = "That is covered in the manual, which gives the command and the setting that you need. " * 8


def converse(place):
    """Return the seconds to the first words of each turn."""
    discord, seconds = place.chat.service, []
    people, channel = [discord.user(name) for name in ("ada", "bo", "cy")], discord.channel()
    place.scrubjay("knowledge", "add", DOCS, "--server", discord.guild_id)
    for person, facts in zip(people, FACTS, strict=True):
        for fact in facts:
            place.scrubjay("memory", "add", "--user", person, "--server", discord.guild_id, fact)
    place.bot.configure(**SETTINGS, maxAnswerTokens=60)
    for number, text in enumerate(QUESTIONS):
        start = time.monotonic()
        question = place.chat.send(place.bot, place.chat.question(channel, people[number % 3], text))
        place.bot.idle(TURN_SECONDS)
        seconds.append(next(each.time for each in question.answer()[0].versions if each.text) - start)
    return seconds


def as_read(request):
    """The request in the order in which a model reads it: the tools, and then each message."""
    return json.dumps(request["tools"], separators=(",", ":")) + "".join(map(text_of, request["messages"]))


def share_repeated(last, prompt):
    same = takewhile(lambda pair: pair[0] == pair[1], zip(last, prompt, strict=False))
    return sum(1 for _ in same) / len(prompt)


def main():
    with ExitStack() as stack:
        if "smol" in sys.argv:
            env = {"SCRUBJAY_MODEL": "ollama/smol", "OLLAMA_BASE_URL": stack.enter_context(ollama())}
            seconds = converse(stack.enter_context(community(env)))
            print(f"First words of smol in turns 8 to 12, median {median(seconds[MEASURED]):.1f} s")
            return
        bench = stack.enter_context(rig())
        bench.letta.model.follow(otherwise={"say": ANSWER})
        converse(Community(bench.discord, bench.bot()))
        requests = bench.letta.model.requests()
    assert len(requests) == len(QUESTIONS), "Each turn must be one request, or the wrong ones are compared."
    prompts = list(map(as_read, requests))
    shares = [0] + [share_repeated(*pair) for pair in pairwise(prompts)]
    share, size = mean(shares[MEASURED]), mean(map(len, prompts[MEASURED]))
    target = f"Target {LEAST_REPEATED:.0%} {verdict(share >= LEAST_REPEATED)}"
    print(f"Repeated start in turns 8 to 12: {share:.0%} of {size:,.0f} characters. {target}")
    tools = json.dumps(requests[-1]["tools"], separators=(",", ":"))
    target = f"Target {MOST_FOR_TOOLS:,} {verdict(len(tools) <= MOST_FOR_TOOLS)}"
    print(f"The {len(requests[-1]['tools'])} tools, as sent: {len(tools):,} characters. {target}")


if __name__ == "__main__":
    main()
