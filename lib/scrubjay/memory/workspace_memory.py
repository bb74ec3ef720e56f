"""`memory.md`: what every turn is told. Each server has one of its own beside it."""

import logging
import re

from scrubjay.core.errors import ToolError
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Store

logger = logging.getLogger(__name__)

PATH = "memory.md"
MAX_CHARACTERS = 30_000
"""Limit (Memory): A `memory.md` may have {} characters. Past it, the tool refuses an edit. Of a longer file
the model sees the start, and the log has a warning.
"""
SERVERS = "servers"
_NOT_UTF8 = "%s is not valid UTF-8, so it cannot be edited. An operator must save it again in that encoding."


def path_of(server: str | None) -> str:
    return f"{SERVERS}/{server}/{PATH}" if server else PATH


def read_workspace_memory(store: Store, server: str | None = None) -> str:
    path = path_of(server)
    try:
        text = _read(store, path)[0].strip()
    except ToolError:
        logger.error(_NOT_UTF8, path)
        text = _salvaged(store, path).strip()
    if len(text) > MAX_CHARACTERS:
        logger.warning("The agent sees only the first %d characters of %s. Shorten it.", MAX_CHARACTERS, path)
    return text[:MAX_CHARACTERS]


@retry_conflicts
def edit_workspace_memory(store: Store, content: str, replaces: str, server: str | None = None) -> None:
    """Append to `memory.md`, or replace a part of it. Making the same edit twice changes nothing more."""
    before, version = _read(store, path := path_of(server))
    content, replaces = _with_plain_line_ends(content), _with_plain_line_ends(replaces)
    if not (content.strip() or replaces.strip()):
        raise ToolError("Give the text to add in content.")
    if replaces.strip():
        # Where the new text holds the old, the old one is still found after the edit.
        rest = before.replace(content, "\0") if replaces in content else before
        if content.strip() and content in before and replaces not in rest:
            return
        if replaces not in before:
            raise ToolError(
                f"The text in replaces is not in {path}. Copy it exactly, try the other scope, "
                "or leave it out to append."
            )
        if before.count(replaces) > 1:
            raise ToolError(
                f"The text in replaces is in {path} more than once. Copy more around the one meant."
            )
        after = before.replace(replaces, content)
    elif f"\n{content.strip()}\n" in f"\n{before}\n":
        return
    else:
        after = f"{before.rstrip()}\n{content.strip()}\n".lstrip("\n")
    if len(after) > max(len(before), MAX_CHARACTERS):
        raise ToolError(f"{path} is full. Condense it first, with replaces and a shorter content.")
    store.write(path, after.encode(), expect=version)


def _read(store: Store, path: str) -> tuple[str, str]:
    stored = store.read(path)
    try:
        text = stored.data.decode("utf-8-sig") if stored else ""
    except UnicodeDecodeError:
        raise ToolError(_NOT_UTF8 % path) from None
    return _with_plain_line_ends(text), stored.version if stored else ABSENT


def _salvaged(store: Store, path: str) -> str:
    """Read a file that has a damaged byte or another encoding, as an attachment would be read."""
    # Imported here because few turns need the guesser of encodings.
    from scrubjay.documents.document import Unreadable
    from scrubjay.documents.plain import decode

    try:
        return _with_plain_line_ends(decode(stored.data)) if (stored := store.read(path)) else ""
    except Unreadable:
        return ""


def _with_plain_line_ends(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)
