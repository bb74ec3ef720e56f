"""How often a question's evidence is in the model's first request, and what looking it up costs.

python -m benchmarks.retrieval [words] [meaning] [speed] [help-chat] [locomo] [cloud-chats] [aws-docs] [small]

HELP_CHAT_JSON, LOCOMO_JSON, CLOUD_CHATS_ZIP and AWS_DOCS_ZIP name the data. Only `speed` needs Letta, and
`small` runs it at a hundredth of its size, to see that it works.

Each question is a signed /ask by a new member in a new channel, and stays in the workspace afterwards. The
settings are the defaults, except that the bot does not go on listening. The model always answers "ok".
The baselines get the question alone, and fill what a prompt with no excerpt leaves of MAX_CHARACTERS.
"""

import logging
import os
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks import communities, retrieval_speed
from benchmarks.communities import DATA_SETS, DOCUMENTS_URL, VARIABLES, Community, Question
from benchmarks.rig import build_index
from benchmarks.rounds import verdict
from benchmarks.search import Fts5
from scrubjay.app.runtime import Runtime
from scrubjay.memory.search.models import embedder_for
from tests.bot import KEY, Bot, bot_in_process
from tests.chats import DiscordChat
from tests.letta_peer.agent import text_of
from tests.processes import wait_until
from tests.scripted.agent import ScriptedAgent, ScriptedAgentUnderTest
from tests.standins.discord import Discord

MAX_CHARACTERS = 12_000
LEAST_FOUND = {
    "help-chat, word for word": 0.90,
    "help-chat, in other words": 0.75,
    "locomo": 0.87,
    "cloud-chats": 0.96,
    "aws-docs, the page": 0.92,
    "aws-docs, the answer": 0.78,
}
MOST_FOR_SMALL_TALK = 0.1
SHORT_LINE_CHARACTERS = 30
BASELINE_HITS, NEIGHBOURS = 200, 2
EXCERPT_START = re.compile(rf'(?m)^(?:".*", at )?{re.escape(DOCUMENTS_URL)}|^#')
MODEL = embedder_for("", "local", "")


class Prompt(NamedTuple):
    text: str
    """Without the tools."""
    given: list
    """The id of each message, and the link of each passage, that was looked up for it."""

    def succeeds(self, question):
        """Whether it holds the evidence. For small talk, whether it holds any excerpt."""
        if question.answer:
            pages = tuple(each["ts"] for each in question.evidence)
            excerpts = [each for each in EXCERPT_START.split(self.text) if each.startswith(pages)]
            return any(words_of(question.answer) <= words_of(each.partition(" ")[2]) for each in excerpts)
        return any(map(self._holds, question.evidence)) if question.evidence else bool(self.given)

    def _holds(self, line):
        # A prompt has parts of a document, under its link.
        if not line["userName"]:
            return DOCUMENTS_URL + line["ts"] in self.text
        # A short line's words may be there by chance.
        is_sure = len(line["text"]) >= SHORT_LINE_CHARACTERS or line["ts"] in self.given
        return is_sure and unquoted(line["text"]) in unquoted(self.text)


def words_of(text):
    return set(re.findall("[a-z0-9]+", text.lower()))


@lru_cache(20_000)
def unquoted(text):
    return " ".join(re.sub(r"(?m)^(> ?)+", "", text).split())


@contextmanager
def bot_in(community, **variables):
    """A bot that has this community's history or documents, indexed, with its platform and its model."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scrubjay-bench-")))
        chat, letta = DiscordChat(stack.enter_context(Discord())), ScriptedAgentUnderTest()
        env = letta.env | chat.service.env | variables
        env |= {"SCRUBJAY_WORKSPACE": str(folder / "workspace"), "SCRUBJAY_KEY": KEY}
        agent = ScriptedAgent(env["LETTA_BASE_URL"], env["LETTA_API_KEY"], letta.id, letta)
        stack.enter_context(patch.object(Runtime, "_build_agent", return_value=agent))
        # Nothing here is timed, or has to outlive a power cut.
        stack.enter_context(patch.object(os, "fsync", lambda descriptor: None))
        (unstarted := Bot(None, env)).configure()
        if not community.is_chat:
            communities.add_documents(env, folder, chat, community.lines)
        elif community.lines:
            communities.write_history(unstarted.store, chat, [community.lines])
            build_index(env, folder, chat)
        yield stack.enter_context(bot_in_process(env)), chat, letta.model


def ask(bot, chat, channel, user, text):
    """Return the turn's record."""

    def records():
        return [line["record"] for line in bot.context(chat.folder(channel)) if "record" in line]

    earlier = len(records())
    chat.send(bot, chat.question(channel, user, text))
    (record,) = wait_until(lambda: records()[earlier:], every=0.01)
    assert not record.get("fault"), record
    return record


def from_scrubjay(community, questions, **variables):
    with bot_in(community, **variables) as (bot, chat, model):
        records, scored = [], []
        for number, question in enumerate(questions):
            place = chat.channel(f"room-{number}"), chat.user(f"member{number}")
            records += [ask(bot, chat, *place, text) for text in (question.before, question.text) if text]
            scored.append(len(records) - 1)
        # The model calls no tool, so each turn is one request.
        turns = list(zip(model.requests(), records, strict=True))
    return [prompt_of(*turns[number]) for number in scored]


def prompt_of(request, record):
    given = [each for each in record["given"] if each["source"] in ("past", "documents")]
    ids = [each["message"]["ts"] if each.get("message") else each["id"] for each in given]
    return Prompt("\n".join(map(text_of, request["messages"])), ids)


@cache
def bare_characters():
    """The size of a prompt with no excerpt, without its question."""
    return len(from_scrubjay(Community([], {}), [Question("?")])[0].text)


def filled(question, lines):
    """A baseline's prompt: as many of the lines as fit, best first."""
    text, given = " " * bare_characters() + question.text, []
    for line in lines:
        heading = (
            f"{line['date'][:10]} {line['userName']}" if line["userName"] else DOCUMENTS_URL + line["ts"]
        )
        written = f"\n{heading}: {unquoted(line['text'])}"
        if line["ts"] not in given and len(text) + len(written) <= MAX_CHARACTERS:
            text += written
            given.append(line["ts"])
    return Prompt(text, given)


def from_fts5(community, questions):
    lines, reach = community.lines, NEIGHBOURS if community.is_chat else 0
    index, numbers = Fts5(lines), {line["ts"]: number for number, line in enumerate(lines)}
    for question in questions:
        hits = [numbers[hit["ts"]] for hit in index.search(question.text, limit=BASELINE_HITS)]
        yield filled(question, (line for n in hits for line in lines[max(0, n - reach) : n + reach + 1]))


@cache
def vector_of(text):
    (vector,) = MODEL.embed([text])
    return vector / np.linalg.norm(vector)


def from_vectors(community, questions):
    vectors = np.array([vector_of(line["text"]) for line in community.lines])
    for question in questions:
        nearest = np.argsort(-vectors @ vector_of(question.text))[:BASELINE_HITS]
        yield filled(question, (community.lines[number] for number in nearest))


PARTS = {
    "words": {"By words": from_scrubjay, "FTS5 with neighbours": from_fts5},
    "meaning": {
        "With meaning": partial(from_scrubjay, SCRUBJAY_EMBED_MODEL="local"),
        "Nearest vectors": from_vectors,
    },
}


def measure(data_set, contenders):
    """For each row and contender, whether each prompt succeeded, and its size."""
    rows = defaultdict(lambda: defaultdict(list))
    for community in DATA_SETS[data_set]():
        asked = [(row, question) for row, own in community.questions.items() for question in own]
        for name, prompts_for in contenders.items():
            prompts = prompts_for(community, [question for _, question in asked])
            for (row, question), prompt in zip(asked, prompts, strict=True):
                rows[row][name].append((prompt.succeeds(question), len(prompt.text)))
    return rows


def print_cells(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_row(row, results):
    """The target is for Scrubjay by words alone."""
    means = {name: tuple(map(mean, zip(*own, strict=True))) for name, own in results.items()}
    least = LEAST_FOUND.get(row)
    target = f"{least:.2f}" if least else f"at most {MOST_FOR_SMALL_TALK}"
    if "By words" in means:
        share, size = means["By words"]
        is_met = (share >= least if least else share <= MOST_FOR_SMALL_TALK) and size <= MAX_CHARACTERS
        target += f" {verdict(is_met)}"
    cells = [f"{share:.3f} in {size:,.0f}" for share, size in means.values()]
    print_cells(row, len(next(iter(results.values()))), *cells, target)


def print_quality(parts, data_sets):
    contenders = {name: each for part in parts for name, each in PARTS[part].items()}
    print("The share of prompts with the evidence, or for small talk with any excerpt, in mean characters")
    print_cells("Data", "Questions", *contenders, "Target")
    print("|---" * (len(contenders) + 3) + "|")
    for data_set in data_sets:
        for row, results in sorted(
            measure(data_set, contenders).items(), key=lambda r: r[0] not in LEAST_FOUND
        ):
            print_row(row, results)


def main(arguments):
    if unknown := set(arguments) - set(choices := [*PARTS, "speed", *DATA_SETS, "small"]):
        sys.exit(f"Unknown part {min(unknown)!r}. Choose from {', '.join(choices)}.")
    # Checking each request against Discord's schema would only take time.
    os.environ.pop("DISCORD_OPENAPI", None)
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    named = [name for name in DATA_SETS if name in arguments]
    parts = [part for part in (*PARTS, "speed") if part in arguments] or [
        *PARTS,
        *([] if named else ["speed"]),
    ]
    data_sets = [name for name in named or DATA_SETS if os.environ.get(VARIABLES[name])]
    for name in sorted(set(named or DATA_SETS) - set(data_sets)):
        print(f"{VARIABLES[name]} is not set, so what needs {name} is left out.")
    if data_sets and (quality := [part for part in parts if part in PARTS]):
        print_quality(quality, data_sets)
    if "speed" in parts and os.environ.get(VARIABLES["help-chat"]):
        retrieval_speed.main(is_small="small" in arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
