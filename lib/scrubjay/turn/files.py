"""Which files a turn reads, and what comes of each."""

import time
from collections.abc import Callable, Iterable, Sequence

from scrubjay.agents.agent import Image
from scrubjay.chat import Attachment, Message
from scrubjay.history.attachments import FileText, read_for_model
from scrubjay.storage.store import Store
from scrubjay.turn.material import Files, Said

MAX_FILES_OF_QUESTION = 10
MAX_EARLIER_FILES = 2
READING_SECONDS = 60
"""No further file is begun after this, so that ten slow ones cannot hold an answer for minutes."""


def files_of_question(store: Store, said: Said) -> Files:
    """A question about a message is about its files too. Each is read, or has a reason."""
    own = said.question.attachments
    copied = {file.url for file in own}
    quoted = [file for file in (said.quoted.attachments if said.quoted else ()) if file.url not in copied]
    files = [*quoted, *own]
    spare = [file for file in files if file.local and not file.hearing][:-MAX_FILES_OF_QUESTION]
    too_many = {"problem": f"I read only {MAX_FILES_OF_QUESTION} files at a time"}
    return _read(store, [file.model_copy(update=too_many) if file in spare else file for file in files])


def files_of_earlier(store: Store, said: Said, earlier: Sequence[Message]) -> Files:
    files = [file for message in earlier for file in _to_read(message, said.quoted)]
    # One that was not kept takes no place from one that was.
    latest = [file for file in files if file.local][-MAX_EARLIER_FILES:]
    return _read(store, latest + [file for file in files[-MAX_EARLIER_FILES:] if not file.local])


def save_files_to_read(
    earlier: Sequence[Message], quoted: Message | None, save_all: Callable[[list[Message]], Iterable[Message]]
) -> dict[str, Message]:
    """By `ts`, the latest messages with files, as far back as `files_of_earlier` will look."""
    waiting, kept = [message for message in earlier if _to_read(message, quoted)], 0
    saved: dict[str, Message] = {}
    while waiting and kept < MAX_EARLIER_FILES:
        waiting, latest = waiting[:-MAX_EARLIER_FILES], waiting[-MAX_EARLIER_FILES:]
        for message in save_all(latest):
            saved[message.ts] = message
            kept += sum(bool(file.local) for file in _to_read(message, quoted))
    return saved


def _to_read(message: Message, quoted: Message | None) -> list[Attachment]:
    """A quoted message's files are read with the question's."""
    if quoted and message.ts == quoted.ts:
        return []
    return [file for file in message.attachments if not (message.spoken and file.is_audio)]


def _read(store: Store, files: Sequence[Attachment]) -> Files:
    images, texts = [], []
    deadline = time.monotonic() + READING_SECONDS
    for file in files:
        if heard := file.hearing:
            if heard.words or heard.is_cut or heard.problem:
                texts.append((file.name, FileText(heard.words, heard.is_cut, heard.problem)))
            continue
        is_late = time.monotonic() >= deadline and not file.problem
        content = FileText(problem="I ran out of time") if is_late else read_for_model(store, file)
        if isinstance(content, Image):
            images.append(content)
        else:
            texts.append((file.name, content))
    return Files(texts, images)
