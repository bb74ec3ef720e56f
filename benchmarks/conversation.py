"""How long people wait: for a plain Discord message, and for `/stop`. The model is instant."""

import random
import re
import time

from benchmarks.rig import rig
from benchmarks.rounds import report_limit
from tests.letta_peer.agent import newest_user_message, script
from tests.processes import wait_until

ROUNDS = 3


def plain_message(bench, bot, label, pause):
    chat, discord = bench.discord, bench.discord.service
    ada = chat.user()
    channel = chat.dm(ada) if label == "DM" else chat.channel()
    (answer,) = chat.ask(bot, channel, ada, "hello").answer()
    time.sleep(pause)
    start = time.monotonic()
    text = (f"<@{chat.bot_id}> " if label == "MENTION" else "") + ada + script({"say": "heard"})
    discord.say(channel, ada, text, reply_to=answer if label == "REPLY" else None)
    wait_until(lambda: "heard" in chat.public_texts(channel))
    seconds = time.monotonic() - start
    assert re.search(rf"This is a {label} ", newest_user_message(bench.letta.model.requests(f"> {ada}")[0]))
    return seconds


def stop(bench, chat, bot, other):
    channel, ada, letta = chat.channel(), chat.user(), bench.letta
    question = chat.send(
        bot, chat.question(channel, ada, script({"say": "word ", "times": 300, "drip": 0.1}))
    )
    wait_until(lambda: "word" in "".join(question.texts))
    start = time.monotonic()
    chat.command(other, channel, ada, "stop")
    wait_until(lambda: not letta.client.runs.list(agent_id=letta.id, active=True).items)
    seconds = time.monotonic() - start
    bot.idle()
    assert question.texts[-1].endswith("(Stopped.)_")
    return seconds


def main():
    with rig() as bench:
        bot, dice = bench.bot(), random.Random(1)
        other = bench.bot(SCRUBJAY_WORKSPACE=str(bot.workspace))
        for chat in (bench.discord, bench.slack):
            # The first is not counted: it makes the second process import its worker.
            seconds = [stop(bench, chat, bot, other) for _ in range(ROUNDS + 1)][1:]
            report_limit(f"Stop from another process, slowest: {chat.name}", max(seconds), "s", 2)
        bot.configure(listenMinutes=5)
        for label in ("REPLY", "MENTION", "DM"):
            seconds = [plain_message(bench, bot, label, dice.uniform(0, 2)) for _ in range(ROUNDS)]
            report_limit(f"A plain message answered, slowest: {label}", max(seconds), "s", 6)


if __name__ == "__main__":
    main()
