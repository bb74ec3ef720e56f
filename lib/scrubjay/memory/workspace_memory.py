"""`memory.md`: what every turn in every server is told."""

import logging
import re

from scrubjay.errors import ToolError
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Store

logger = logging.getLogger(__name__)

PATH = "memory.md"
MAX_CHARACTERS = 30_000
_NOT_UTF8 = f"{PATH} is not UTF-8, so it is left out. An operator must save it again with that encoding."


def read_workspace_memory(store: Store) -> str:
    try:
        text = _read(store)[0].strip()
    except ToolError:
        logger.error(_NOT_UTF8)
        return ""
    if len(text) > MAX_CHARACTERS:
        logger.warning("The agent sees only the first %d characters of %s. Shorten it.", MAX_CHARACTERS, PATH)
    return text[:MAX_CHARACTERS]


@retry_conflicts
def edit_workspace_memory(store: Store, content: str, replaces: str) -> None:
    """Making the same edit twice changes nothing more."""
    before, version = _read(store)
    content, replaces = _with_plain_line_ends(content), _with_plain_line_ends(replaces)
    if not (content.strip() or replaces.strip()):
        raise ToolError("Give the text to add in content.")
    if replaces.strip():
        if content.strip() and content in before and replaces not in before.replace(content, "\0"):
            return
        if replaces not in before:
            raise ToolError(
                f"The text in replaces is not in {PATH}. Copy it exactly, or leave it out to append."
            )
        after = before.replace(replaces, content, 1)
    elif f"\n{content.strip()}\n" in f"\n{before}\n":
        return
    else:
        after = f"{before.rstrip()}\n{content.strip()}\n".lstrip("\n")
    if len(after) > max(len(before), MAX_CHARACTERS):
        raise ToolError(f"{PATH} is full. Condense it first, with replaces and a shorter content.")
    store.write(PATH, after.encode(), expect=version)


def _read(store: Store) -> tuple[str, str]:
    stored = store.read(PATH)
    try:
        text = stored.data.decode("utf-8-sig") if stored else ""
    except UnicodeDecodeError:
        raise ToolError(_NOT_UTF8) from None
    return _with_plain_line_ends(text), stored.version if stored else ABSENT


def _with_plain_line_ends(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)
