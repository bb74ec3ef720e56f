"""What the benchmarks share: the product's surroundings, its commands, and a timed turn."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.bot import KEY, TIMERS, bot_process
from tests.chats import DiscordChat, SlackChat
from tests.letta_peer.agent import RestAgentUnderTest, script
from tests.letta_peer.peer import letta_peer
from tests.processes import wait_until
from tests.standins.cloud_storage import CloudStorage
from tests.standins.cloud_tasks import CloudTasks
from tests.standins.discord import Discord
from tests.standins.slack import Slack

ANSWER = "Scrub jays remember thousands of hiding places."
LATENCY_SECONDS = 0.03
"""What a call to Storage, Tasks or a platform is taken to cost once deployed."""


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
        bot.idle = lambda seconds=600: wait_until(
            lambda: all(task.job["kind"] in TIMERS for task in tasks.pending()), seconds, every=0.05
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


class Times(NamedTuple):
    first_words: float
    last_words: float
    end: float


def asker(chat, bot, model_seconds, texts=None, channel=None):
    """Return a contender: one person, who asks the next of the texts in one channel at each call."""
    channel, user, texts = channel or chat.channel(), chat.user(), iter(texts or repeat("hello"))

    def ask():
        start = time.monotonic()
        first, last = shown_after(chat, bot, channel, user, model_seconds, next(texts))
        bot.idle()
        return Times(first, last, time.monotonic() - start)

    return ask


def report_given(lines, source):
    """Print how many of a context's turns had this source. A turn is quick for no good reason without it."""
    records = [line["record"] for line in lines if "record" in line]
    given = sum(any(each["source"] == source for each in record["given"]) for record in records)
    print(f"  {given} of {len(records)} turns were given excerpts from {source!r}", flush=True)
    return given


def scrubjay(env, folder, *words):
    """Run a command in `folder`, where there is no `.env`."""
    kept = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "HOME", "PATH"))}
    command = [sys.executable, "-m", "scrubjay", *words]
    subprocess.run(command, env=kept | env, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def build_index(env, folder, chat):
    """The command waits for the whole index and every vector, as a turn does not."""
    scrubjay(env, folder, "search", chat.server, "index them all")


def server_of(process):
    """The larger of gunicorn's two processes, which is the one that serves."""
    parent = psutil.Process(process.pid)
    return max([parent, *parent.children()], key=lambda each: each.memory_info().rss)


def mebibytes(process):
    return server_of(process).memory_info().rss / 2**20


def peak_mebibytes(pid="self"):
    """The most that a process has held. Unlike `ru_maxrss`, it leaves out the memory of its parent."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024
