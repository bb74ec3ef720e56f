"""Which files a turn reads, and what comes of each."""

import time
from collections.abc import Sequence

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
    unquoted = [m for m in earlier if not (said.quoted and m.ts == said.quoted.ts)]
    files = [file for m in unquoted for file in m.attachments if not (m.spoken and file.is_audio)]
    # One that was not kept takes no place from one that was.
    latest = [file for file in files if file.local][-MAX_EARLIER_FILES:]
    return _read(store, latest + [file for file in files[-MAX_EARLIER_FILES:] if not file.local])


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
