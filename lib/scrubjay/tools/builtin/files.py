"""Hands the people who are asking a file."""

import re

from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json
from scrubjay.platforms.platform import FollowUp, SentFile
from scrubjay.tools.tool import Arguments, ToolContext

KEY = "file"
MAX_FILES = 5
"""Limit (Built-in tools): `send_file` may send {} files with one answer. Past it, the answer says that the
others were left out.
"""
MAX_FILE_BYTES = 64_000
"""Four times what `maxAnswerTokens` lets a model write by default.

Limit (Built-in tools): A file for `send_file` may have {} bytes. Past it, the tool refuses it.
"""
MAX_NAME_CHARACTERS = 40


class File(Arguments):
    name: str
    content: str


def send_file(context: ToolContext, arguments: File) -> Json:
    """Attach a text file, if asked for one.

    It posts a text file after the answer.
    """
    data = arguments.content.encode(errors="replace")
    if not data.strip():
        raise ToolError("The file is empty. Pass its whole text as content.")
    if len(data) > MAX_FILE_BYTES:
        raise ToolError(f"A file may have {MAX_FILE_BYTES:,} bytes. Shorten it, or split it in several.")
    file = File(name=safe_name(arguments.name), content=data.decode())
    context.send(context.new_id(KEY, file), FollowUp(file=SentFile(name=file.name, content=file.content)))
    return {"attached": file.name, "note": "It follows your answer. Do not repeat its content."}


def safe_name(name: str) -> str:
    """Make a file name safe: it has an extension, and no folder, markup or leading dot."""
    plain = re.sub(r"\.{2,}", ".", re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])).strip("._-")
    stem, dot, extension = plain.rpartition(".")
    if not (dot and len(extension) <= 10):
        stem, extension = plain or "file", "txt"
    return f"{stem[: MAX_NAME_CHARACTERS - len(extension) - 1].rstrip('.')}.{extension}"
