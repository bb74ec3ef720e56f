"""The public data sets as communities: their history or documents, their questions, and the evidence."""

import json
import os
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from benchmarks.generated import as_log, log_line
from benchmarks.rig import scrubjay

CASES = Path(__file__).parent / "cases"
REWORDINGS = json.loads((CASES / "rewordings.json").read_bytes())["questions"]
SMALL_TALK = json.loads((CASES / "small_talk.json").read_bytes())["lines"]
VARIABLES = {
    "help-chat": "HELP_CHAT_JSON",
    "locomo": "LOCOMO_JSON",
    "cloud-chats": "CLOUD_CHATS_ZIP",
    "aws-docs": "AWS_DOCS_ZIP",
}
DOCUMENTS_URL = "https://example.com/"
FIRST_ID = 10**18
"""Ids are as long as Discord's, since they take room in a prompt."""


class Question(NamedTuple):
    text: str
    evidence: tuple = ()
    """Any one of these lines or documents will do."""
    before: str = ""
    """What the same person asked just before."""
    answer: str = ""
    """If given, one excerpt of the document must also have every word of this."""


class Community(NamedTuple):
    lines: list
    """As in a log. A document has its file's name as `ts`, and no speaker."""
    questions: dict
    """By the row of the table."""
    is_chat: bool = True


def path_of(data_set):
    return Path(os.environ[VARIABLES[data_set]])


def lines_of(messages):
    """By each message's id. Only the speaker, text and date are taken, so no label reaches the product."""
    users, lines = {}, {}
    for number, message in enumerate(messages):
        line = log_line(number, message["speaker"], message["text"])
        user = users.setdefault(message["speaker"], str(FIRST_ID // 2 + len(users)))
        own = {"ts": str(FIRST_ID + number), "user": user, "date": message.get("date", line["date"])}
        lines[message["id"]] = line | own
    return lines


def help_chat():
    """Each channel comes twice, so that no rewording is asked where the bot has just had the original."""
    for talk in json.loads(path_of("help-chat").read_bytes())["conversations"]:
        lines = lines_of(talk["messages"])
        same = [Question(q["question"], tuple(map(lines.get, q["evidence"]))) for q in talk["questions"]]
        others = [REWORDINGS[q["asked_in"]] for q in talk["questions"]]
        reworded = [each._replace(text=text) for each, text in zip(same, others, strict=True)]
        yield Community(list(lines.values()), {"help-chat, word for word": same} | small_talk("help-chat"))
        yield Community(list(lines.values()), {"help-chat, in other words": reworded})


def locomo():
    """The small talk is shared out among the conversations, which are much alike."""
    talks = json.loads(path_of("locomo").read_bytes())
    for number, talk in enumerate(talks):
        lines = lines_of(talk["messages"])
        asked = [Question(q["question"], tuple(map(lines.get, q["evidence"]))) for q in talk["questions"]]
        rows = {"locomo": asked} | small_talk("locomo", SMALL_TALK[number :: len(talks)])
        yield Community(list(lines.values()), rows)


def cloud_chats():
    """The questions that are labelled unanswerable have no passage, and are left out."""
    with ZipFile(path_of("cloud-chats")) as archive:
        names = [name for name in archive.namelist() if name.endswith(".md")]
        texts = {Path(name).name: archive.read(name).decode() for name in names}
        cases = json.loads(archive.read("questions.json"))
    documents = {name: {"ts": name, "userName": "", "text": text} for name, text in texts.items()}
    asked = [
        Question(
            case["question"],
            tuple(map(documents.get, case["documents"])),
            next((turn["text"] for turn in reversed(case["history"]) if turn["speaker"] == "user"), ""),
        )
        for case in cases
        if case["documents"]
    ]
    rows = {"cloud-chats": asked} | small_talk("cloud-chats")
    yield Community(list(documents.values()), rows, is_chat=False)


def aws_docs():
    with ZipFile(path_of("aws-docs")) as archive:
        names = [name for name in archive.namelist() if name.endswith(".md")]
        texts = {name.removeprefix("docs/"): archive.read(name).decode() for name in names}
        cases = json.loads(archive.read("questions.json"))
    documents = {name: {"ts": name, "userName": "", "text": text} for name, text in texts.items()}
    asked = [Question(case["question"], tuple(map(documents.get, case["documents"]))) for case in cases]
    answered = [each._replace(answer=case["answer"]) for each, case in zip(asked, cases, strict=True)]
    rows = {"aws-docs, the page": asked, "aws-docs, the answer": answered} | small_talk("aws-docs")
    yield Community(list(documents.values()), rows, is_chat=False)


def small_talk(data_set, lines=SMALL_TALK):
    return {f"small talk beside {data_set}": list(map(Question, lines))}


DATA_SETS = {"help-chat": help_chat, "locomo": locomo, "cloud-chats": cloud_chats, "aws-docs": aws_docs}


def write_history(store, chat, channels):
    """Give each list of lines a new public channel."""
    for number, lines in enumerate(channels):
        store.write(f"{chat.folder(chat.channel(f'help-{number}'))}/log.jsonl", as_log(lines))


def add_documents(env, folder, chat, documents):
    (docs := folder / "docs").mkdir()
    for document in documents:
        (docs / document["ts"]).parent.mkdir(parents=True, exist_ok=True)
        (docs / document["ts"]).write_text(document["text"], encoding="utf-8")
    scrubjay(env, folder, "knowledge", "add", docs, "--server", chat.server, "--base-url", DOCUMENTS_URL)
