"""Files that people send: kept in `attachments/`, and read back for the model."""

import logging
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import NamedTuple

import filetype

from scrubjay.core.chat import Attachment, Message
from scrubjay.core.layout import Folder, attachments_path
from scrubjay.documents import ATTACHED, HTML_SUFFIXES, Unreadable, read_document
from scrubjay.models.agent import Image
from scrubjay.platforms.platform import Platform, PlatformError, Unavailable, retry_briefly
from scrubjay.storage.store import Store

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = ATTACHED.file_bytes
"""Limit (Files): A message's file may have {} MiB. Past it, the file is not kept, and the answer says so."""
MAX_FILES_PER_MESSAGE = 20
"""Limit (Files): A message may have {} files. Past it, the rest are not kept, and the answer says so."""
MAX_IMAGE_BYTES = 5 * 1024 * 1024
"""The largest image that all the large model providers accept.

Limit (Files): An image may have {} MiB. Past it, the model gets only its name, and the answer says so.
"""
SMALL_FILE_BYTES = 1024 * 1024
LARGE_DOWNLOADS_AT_ONCE = 2
_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_TOO_LARGE = f"it is over {MAX_FILE_BYTES // 2**20} MiB"
_GONE = "it is no longer kept"
# The log keeps only a file's name and path, so the path says that it is a page.
_PAGE_SUFFIX = ".page.html"

# All of a worker's jobs share its memory, and on Cloud Run a temporary file is memory too.
_large_download = threading.Semaphore(LARGE_DOWNLOADS_AT_ONCE)
_large_read = threading.Lock()


class FileText(NamedTuple):
    text: str = ""
    is_cut: bool = False
    problem: str = ""
    """Why the file was not read, in words for its sender.

    If there is a text too, only a part was not read.
    """


def save_attachments(store: Store, platform: Platform, folder: Folder, message: Message) -> Message:
    """Download a message's files. Each ends up with `local` set, or with a `problem`."""
    saved = []
    for index, file in enumerate(message.attachments):
        name = _safe_name(file.name)
        if file.is_page:
            name += _PAGE_SUFFIX
        path = f"{attachments_path(folder)}/{message.ts}_{index}_{name}"
        if file.local or store.stat(path):
            problem, path = "", file.local or path
        elif file.problem:
            problem = file.problem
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


def possible_messages(folder: Folder, path: str) -> list[str]:
    """List each `ts` that a kept file may belong to.

    Its name starts with a `ts`, which may have an underscore.
    """
    name = path.removeprefix(f"{attachments_path(folder)}/")
    return [name[: found.start()] for found in re.finditer("_", name)] if name != path else []


def read_for_model(store: Store, file: Attachment) -> Image | FileText:
    """Read a kept file as an image or as text, judged by its content. Nothing derived from it is stored."""
    if file.problem or not file.local or not (stat := store.stat(file.local)):
        return FileText(problem=file.problem or _GONE)
    with _large_read if stat.size > SMALL_FILE_BYTES else nullcontext():
        return _content(store.read_range(file.local, 0, MAX_FILE_BYTES + 1), file.local)


@contextmanager
def held_in_memory(store: Store, file: Attachment) -> Iterator[bytes]:
    """Read a kept file whole, to send it on. It counts as a download meanwhile. Raises Unreadable."""
    if file.problem or not file.local or not (stat := store.stat(file.local)):
        raise Unreadable(file.problem or _GONE)
    with _large_download if stat.size > SMALL_FILE_BYTES else nullcontext():
        yield store.read_range(file.local, 0, MAX_FILE_BYTES)


def _content(data: bytes, path: str) -> Image | FileText:
    if data and (media_type := filetype.guess_mime(data)) in _IMAGE_TYPES:
        if len(data) > MAX_IMAGE_BYTES:
            return FileText(problem=f"it is an image over {MAX_IMAGE_BYTES // 2**20} MiB")
        return Image(media_type, data)
    # Whoever attaches a small web page, or reStructuredText, may well ask about its source.
    is_web_page = path.lower().endswith(HTML_SUFFIXES) and not path.endswith(_PAGE_SUFFIX)
    is_source = (is_web_page and len(data) <= ATTACHED.characters) or path.lower().endswith(".rst")
    name = "source.txt" if is_source else path
    try:
        document = read_document(data, name, ATTACHED)
    except Unreadable as reason:
        return FileText(problem=str(reason))
    return FileText(document.markdown, document.is_cut, document.left_out)


@retry_briefly
def _download(store: Store, platform: Platform, file: Attachment, path: str) -> str:
    with ExitStack() as room, tempfile.TemporaryFile() as copy, closing(platform.download(file)) as chunks:
        has_room = file.size > SMALL_FILE_BYTES and room.enter_context(_large_download)
        for chunk in chunks:
            copy.write(chunk)
            if copy.tell() > MAX_FILE_BYTES:
                return _TOO_LARGE
            # A size may be missing, or understated.
            has_room = has_room or (copy.tell() > SMALL_FILE_BYTES and room.enter_context(_large_download))
        copy.seek(0)
        store.upload(path, copy)
    return ""


def _safe_name(name: str) -> str:
    # The end is kept, for its extension. 40 characters take at most 160 of a file name's 255 bytes.
    return re.sub(r"\.{2,}", ".", re.sub(r"[^\w.-]+", "_", name))[-40:].strip(".") or "file"
