"""Files that people send: kept in `attachments/`, and read back for the model."""

import codecs
import logging
import re
import tempfile
from contextlib import closing, suppress
from typing import NamedTuple

import filetype

from scrubjay.agents.agent import Image
from scrubjay.chat import Attachment, Message
from scrubjay.layout import Folder, attachments_path
from scrubjay.platforms.platform import Platform, PlatformError, Unavailable, retry_briefly
from scrubjay.storage.store import Store

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 25 * 1024 * 1024
MAX_FILES_PER_MESSAGE = 20
MAX_IMAGE_BYTES = 5 * 1024 * 1024
"""The least that the large model providers accept."""
MAX_TEXT_CHARACTERS = 20_000
_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_TOO_LARGE = f"it is over {MAX_FILE_BYTES // 2**20} MiB"


class FileText(NamedTuple):
    text: str
    is_cut: bool


def save_attachments(store: Store, platform: Platform, folder: Folder, message: Message) -> Message:
    """Each file ends up with `local` set, or with a `problem`."""
    saved = []
    for index, file in enumerate(message.attachments):
        path = f"{attachments_path(folder)}/{message.ts}_{index}_{_safe_name(file.name)}"
        if file.local or store.stat(path):
            problem, path = "", file.local or path
        elif index >= MAX_FILES_PER_MESSAGE:
            problem = f"only {MAX_FILES_PER_MESSAGE} files of a message are kept"
        elif file.size > MAX_FILE_BYTES:
            problem = _TOO_LARGE
        else:
            try:
                problem = _download(store, platform, file, path)
            except PlatformError as error:
                logger.log(
                    logging.WARNING if isinstance(error, Unavailable) else logging.ERROR,
                    "A file was not downloaded. %s",
                    error,
                )
                problem = "it could not be downloaded"
        saved.append(file.model_copy(update={"problem": problem, "local": None if problem else path}))
    return message.model_copy(update={"attachments": tuple(saved)})


def read_for_model(store: Store, file: Attachment) -> Image | FileText | None:
    """Judged by content, since a name or a declared type can be wrong. None for other kinds of file."""
    if not file.local:
        return None
    start = store.read_range(file.local, 0, MAX_TEXT_CHARACTERS * 4 + 4)
    if media_type := filetype.guess_mime(start) if start else None:
        if media_type in _IMAGE_TYPES:
            data = store.read_range(file.local, 0, MAX_IMAGE_BYTES + 1)
            return Image(media_type, data) if len(data) <= MAX_IMAGE_BYTES else None
        if media_type == "application/pdf":
            return None
    with suppress(UnicodeDecodeError):
        # Incremental, because the range may end inside a character.
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(start)
        if text and "\0" not in text:
            return FileText(text[:MAX_TEXT_CHARACTERS], len(text) > MAX_TEXT_CHARACTERS)
    return None


@retry_briefly
def _download(store: Store, platform: Platform, file: Attachment, path: str) -> str:
    with tempfile.TemporaryFile() as copy, closing(platform.download(file)) as chunks:
        for chunk in chunks:
            copy.write(chunk)
            if copy.tell() > MAX_FILE_BYTES:
                return _TOO_LARGE
        copy.seek(0)
        store.upload(path, copy)
    return ""


def _safe_name(name: str) -> str:
    # Its end, to keep the extension. 40 characters take at most 160 of a file name's 255 bytes.
    return re.sub(r"\.{2,}", ".", re.sub(r"[^\w.-]+", "_", name))[-40:].strip(".") or "file"
