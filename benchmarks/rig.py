"""What the benchmarks share: the product's surroundings, interleaved rounds, and one way to report."""

import os
import random
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil

from tests.bot import KEY, bot_process
from tests.chats import DiscordChat, SlackChat
from tests.letta_peer.agent import RestAgentUnderTest, script
from tests.letta_peer.peer import letta_peer
from tests.processes import wait_until
from tests.standins.cloud_storage import CloudStorage
from tests.standins.cloud_tasks import CloudTasks
from tests.standins.discord import Discord
from tests.standins.slack import Slack

ANSWER = "Scrub jays remember thousands of hiding places."


class Rig:
    def __init__(self, stack):
        # Checking each request against Discord's schema would be charged to the product.
        os.environ.pop("DISCORD_OPENAPI", None)
        self.enter = stack.enter_context
        self.folder = Path(self.enter(tempfile.TemporaryDirectory(prefix="scrubjay-bench-")))
        self.letta = RestAgentUnderTest(self.enter(letta_peer()))
        self.discord, self.slack = DiscordChat(self.enter(Discord())), SlackChat(self.enter(Slack()))
        self.env = {
            **self.letta.env,
            **self.discord.service.env,
            **self.slack.service.env,
            "SCRUBJAY_KEY": KEY,
        }

    def bot(self, target="app", **changes):
        env = self.env | {"SCRUBJAY_WORKSPACE": tempfile.mkdtemp(dir=self.folder), "THREADS": "16"} | changes
        bot = self.enter(bot_process(env, self.folder, target))
        bot.configure(turnsPerUserPerHour=100_000, dailyTokenBudget=10**12)
        return bot

    def cloud_bot(self, **changes):
        """A webhook process and a worker process, with a bucket and a task queue between them."""
        storage, tasks = self.enter(CloudStorage()), self.enter(CloudTasks())
        os.environ.update(storage.env)
        cloud = storage.env | tasks.env | {"SCRUBJAY_WORKER_URL": "http://127.0.0.1/worker"} | changes
        worker = self.bot("worker", **cloud | {"THREADS": "64", "MALLOC_ARENA_MAX": "1"})
        tasks.workers.append(worker.url)
        bot = self.bot(**cloud)
        bot.idle = lambda seconds=120: wait_until(
            lambda: all(task.job["kind"] == "learn" for task in tasks.pending()), seconds, every=0.05
        )
        bot.worker = worker
        return bot, storage, tasks

    def bare_stream(self, conversation, model_seconds):
        """Seconds to the first words and to the last, with nothing of ours in between."""
        start, times = time.monotonic(), []
        messages = [{"role": "user", "content": "hello" + script({"say": ANSWER, "sleep": model_seconds})}]
        for event in self.letta.client.conversations.messages.create(
            conversation, messages=messages, stream_tokens=True
        ):
            if event.message_type == "assistant_message":
                times.append(time.monotonic() - start)
        return times[0], times[-1]

    def conversation(self):
        return self.letta.client.conversations.create(agent_id=self.letta.id).id


@contextmanager
def rig():
    with ExitStack() as stack:
        yield Rig(stack)


def shown_after(chat, bot, channel, user, model_seconds, text="hello"):
    """Seconds from sending a question to its first words on screen, and to its last."""
    question = chat.question(channel, user, text + script({"say": ANSWER, "sleep": model_seconds}))
    start = time.monotonic()
    chat.send(bot, question)
    wait_until(lambda: "".join(question.texts).startswith(ANSWER), every=0.1)
    versions = question.answer()[0].versions
    return tuple(
        next(v.time for v in versions if v.text.startswith(words)) - start for words in ("Scrub", ANSWER)
    )


def interleaved(rounds, contenders, warm_up=1):
    """Each contender's result in each round. The order changes from round to round."""
    results, dice = {name: [] for name in contenders}, random.Random(1)
    for _ in range(warm_up + rounds):
        for name in dice.sample(list(contenders), len(contenders)):
            results[name].append(contenders[name]())
    return {name: values[warm_up:] for name, values in results.items()}


def report(name, seconds, floor, targets=()):
    ratio = median(ours / theirs for ours, theirs in zip(seconds, floor, strict=True))
    verdicts = "".join(f"  {target}x {'met' if ratio <= target else 'MISSED'}" for target in targets)
    print(
        f"{name:52} {median(seconds):6.3f} s  floor {median(floor):6.3f} s  {ratio:4.2f}x{verdicts}",
        flush=True,
    )


def report_limit(name, value, unit, limit):
    print(f"{name:52} {value:6.1f} {unit}  limit {limit} {'met' if value <= limit else 'MISSED'}", flush=True)


def server_of(process):
    """The larger of gunicorn's two processes, which is the one that serves."""
    parent = psutil.Process(process.pid)
    return max([parent, *parent.children()], key=lambda each: each.memory_info().rss)


def mebibytes(process):
    return server_of(process).memory_info().rss / 2**20
