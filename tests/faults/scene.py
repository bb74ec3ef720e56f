"""One turn that does a bit of everything, and what must be true once it is over."""

import json
import re
import uuid
from collections import Counter
from contextlib import ExitStack

from tests.bot import KEY, bot_in_process
from tests.chats import DiscordChat, SlackChat
from tests.faults.workers import MessageTasks, gated_worker
from tests.letta_peer.agent import RestAgentUnderTest, call, everything, remember, script
from tests.processes import wait_until
from tests.standins.discord import Discord
from tests.standins.slack import Slack

PLATFORMS = {"discord": (Discord, DiscordChat, 130), "slack": (Slack, SlackChat, 700)}
"""The last is the words in a third of an answer that takes two messages."""
CHATTER = "the code word is pelican"
NOTICE_IN_DOUBT = re.compile(
    r"chat\.postEphemeral|POST /api/v10/webhooks/\*/\* #2|/conversations/.* in commit"
)
"""An ephemeral notice cannot be read back, so a fault before the turn is noted as over may repeat it."""


def play(platform, peer, folder, gate):
    """A worker behind `gate` gets the job first. Every later delivery goes to another."""
    standin, chat_type, words = PLATFORMS[platform]
    with ExitStack() as stack:
        service, tasks = stack.enter_context(standin()), stack.enter_context(MessageTasks())
        chat, letta = chat_type(service), RestAgentUnderTest(peer)
        env = letta.env | service.env | tasks.env | {"SCRUBJAY_KEY": KEY, "SCRUBJAY_LEASE_SECONDS": "12"}
        env["SCRUBJAY_WORKSPACE"] = str(folder / uuid.uuid4().hex)
        bot = stack.enter_context(bot_in_process(env))
        tasks.workers = [stack.enter_context(gated_worker(env, gate))]

        channel, ada = chat.channel(), chat.user()
        chatter = chat.id_of(chat.say(channel, ada, CHATTER))
        where = {"thread": chatter} if platform == "slack" else {}
        thirds = ["".join(f"{letter}{n:04} " for n in range(words)) for letter in "abc"]
        steps = (
            remember("likes acorns"),
            call("create_memory", content="Oaks mast in autumn."),
            {"say": thirds, "drip": 0.5},
        )
        question = chat.question(channel, ada, "tell me" + script(*steps), **where)
        # Slack's second copy of a mention comes later, so that it cannot stand in for a lost job.
        chat.send(bot, question._replace(payloads=question.payloads[:1]))
        wait_until(lambda: gate.counts)
        tasks.workers = [f"{bot.url}/worker"]
        settle(tasks)
        chat.send(bot, question._replace(payloads=question.payloads[1:]))
        settle(tasks)

        _check_answer(chat, question, "".join(thirds), gate.point)
        _check_effects(chat, question, bot, letta)
        _check_files(chat, question, bot, chatter, "".join(thirds))
        following = chat.send(bot, chat.question(channel, ada, "and then?", **where))
        settle(tasks)
        assert following.texts == ["ok"], f"the next message got {following.texts}"
        (request,) = letta.model.requests("and then?")
        told = [everything(request).count(text) for text in (CHATTER, "tell me")]
        assert told == [1, 1], f"the agent holds the chatter and the question {told} times"
        assert service.violations + tasks.violations == [], service.violations + tasks.violations


def settle(tasks):
    wait_until(lambda: not tasks.pending(), seconds=240, every=0.1)


def _check_answer(chat, question, answer, point):
    texts = question.texts
    assert " ".join(texts).split() == answer.split(), f"the answer is {[(t[:40], len(t)) for t in texts]}"
    assert len(texts) == 2, f"the answer has {len(texts)} messages"
    assert not any(map(chat.service.buttons, question.answer())), "a Stop button is left"
    if chat.name == "discord":
        assert chat.public_texts(question.channel) == [CHATTER, *texts], "the channel differs"
        notices = len(question.answer()) - len(texts)
    else:
        assert not chat.service.streams, "a stream is left open"
        notices = len(chat.service.ephemeral(question.user))
    assert 1 <= notices <= 1 + bool(NOTICE_IN_DOUBT.search(str(point))), f"the notice came {notices} times"


def _check_effects(chat, question, bot, letta):
    blocks = [block.value for block in letta.blocks(letta.label(chat.name, question.user))]
    assert [value.count("likes acorns") for value in blocks] == [1], f"the blocks are {blocks}"
    notes = b"".join(bot.store.read(path).data for path in bot.store.list("notes"))
    assert notes.count(b"Oaks mast") == 1, f"the notes are {notes}"
    assert letta.attached_people() == [], "a block is still attached"
    assert (paid := len(letta.model.requests())) == 3, f"the model was called {paid} times"
    left = [path for name in ("inbox", "failed", "unfolded") for path in bot.store.list(f".state/{name}")]
    assert left == [], f"{left} is left"


def _check_files(chat, question, bot, chatter, answer):
    folder = chat.folder(question.channel)
    log, context = bot.lines(folder), bot.context(folder)
    replies = [chat.id_of(message) for message in question.answer() if message.text in question.texts]
    # A job that has to wait logs its question at once, and so before the context.
    logged = sorted(line["ts"] for line in log)
    assert logged == sorted([chatter, question.ts, *replies]), [line["text"][:20] for line in log]
    assert [line["text"] for line in log if line["isBot"]] == question.texts, "the log differs from the chat"
    kinds = Counter(line.get("role") or line["type"] for line in context)
    assert kinds == {"session": 1, "user": 2, "tool_call": 2, "tool_result": 2, "assistant": 1}, kinds
    assert all(line["ok"] for line in context if line["type"] == "tool_result"), json.dumps(context)[:2000]
    assert context[-1]["text"] == answer, "context.jsonl differs from the answer"
