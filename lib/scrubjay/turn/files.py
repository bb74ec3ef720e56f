"""Which files a turn reads, and what comes of each."""

import time
from collections.abc import Callable, Iterable, Sequence

from scrubjay.core.chat import Attachment, Message, Trigger
from scrubjay.memory.history.attachments import FileText, read_for_model
from scrubjay.memory.history.conversation import Entry
from scrubjay.storage.store import Store
from scrubjay.turn.sources.conversation import File

MAX_FILES_OF_QUESTION = 10
"""Limit (Files): The model is shown the last {} files of the question and the message that it quotes, and as
many of the last question that had files. Past it, it gets only their names. The answer says so of the
question's own.
"""
MAX_EARLIER_FILES = 2
"""Limit (Files): The model is shown {} files of other earlier messages. Past it, it gets only their names."""
READING_SECONDS = 60
"""No further file is begun after this, so that ten slow ones cannot hold an answer for minutes.

Limit (Files): The question's files are read for {} seconds, and earlier files for as long again. Past it, no
further file is begun, and each is named as unread.
"""


def files_of_question(store: Store, trigger: Trigger) -> list[File]:
    """Read the files of the question and of the message that it quotes. One that is not read has a reason."""
    own = trigger.message.attachments
    copied = {file.url for file in own}
    quoted = [
        file for file in (trigger.quoted.attachments if trigger.quoted else ()) if file.url not in copied
    ]
    files = [*quoted, *own]
    spare = [file for file in files if file.local and not file.hearing][:-MAX_FILES_OF_QUESTION]
    too_many = {"problem": f"I read only {MAX_FILES_OF_QUESTION} files at a time"}
    # A recording whose words have become the message's own text has nothing more to give.
    files = [file for file in files if not file.hearing or any(vars(file.hearing).values())]
    return list(_read(store, [file.model_copy(update=too_many) if file in spare else file for file in files]))


def files_of_earlier(store: Store, told: Sequence[Entry], quoted: Message | None) -> list[File]:
    """Read the conversation's files: those of the last question that had any, and the latest others."""
    with_files = [entry for entry in told if _to_read(entry.message, quoted) and not entry.message.is_own]
    asked = [entry for entry in with_files if entry.turn and entry.turn.id == entry.message.ts][-1:]
    of_question = [file for entry in asked for file in _to_read(entry.message, quoted) if file.local]
    others = [file for entry in with_files if entry not in asked for file in _to_read(entry.message, quoted)]
    kept = [file for file in others if file.local][-MAX_EARLIER_FILES:]
    unkept = [file for file in others[-MAX_EARLIER_FILES:] if file.problem]
    # An image that the model once refused would be refused in every later turn.
    refused_until = max(
        (i for i, e in enumerate(told) if e.turn and e.turn.record and e.turn.record.images_refused),
        default=-1,
    )
    refused = {file.local for entry in told[: refused_until + 1] for file in entry.message.attachments}
    chosen = [*of_question[-MAX_FILES_OF_QUESTION:], *kept, *unkept]
    return [
        (name, content)
        for file, (name, content) in zip(chosen, _read(store, chosen), strict=True)
        if isinstance(content, FileText) or file.local not in refused
    ]


def save_files_to_read(
    earlier: Sequence[Message], quoted: Message | None, save_all: Callable[[list[Message]], Iterable[Message]]
) -> dict[str, Message]:
    """Download as far back as `files_of_earlier` will look, and return those messages by `ts`."""
    waiting, kept = [message for message in earlier if _to_read(message, quoted)], 0
    saved: dict[str, Message] = {}
    while waiting and kept < MAX_EARLIER_FILES:
        waiting, latest = waiting[:-MAX_EARLIER_FILES], waiting[-MAX_EARLIER_FILES:]
        for message in save_all(latest):
            saved[message.ts] = message
            kept += sum(bool(file.local) for file in _to_read(message, quoted))
    return saved


def _to_read(message: Message, quoted: Message | None) -> list[Attachment]:
    """List the files that count as earlier ones. A quoted message's are read with the question's."""
    if quoted and message.ts == quoted.ts:
        return []
    return [file for file in message.attachments if not (message.spoken and file.is_audio)]


def _read(store: Store, files: Sequence[Attachment]) -> Iterable[File]:
    deadline = time.monotonic() + READING_SECONDS
    for file in files:
        if heard := file.hearing:
            yield file.name, FileText(heard.words, heard.is_cut, heard.problem)
        elif time.monotonic() >= deadline and not file.problem:
            yield file.name, FileText(problem="I ran out of time")
        else:
            yield file.name, read_for_model(store, file)
