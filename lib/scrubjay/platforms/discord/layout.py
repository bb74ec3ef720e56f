"""Markdown as Discord messages, and each of those as a request. No I/O."""

from typing import Any

from scrubjay.platforms.discord.messages import NO_PREVIEWS
from scrubjay.platforms.discord.webhook import NO_PINGS
from scrubjay.platforms.platform import Piece
from scrubjay.text.json_text import Json, encode
from scrubjay.text.split import split
from scrubjay.text.tables import redraw_tables
from scrubjay.text.unfinished import settled

LIMIT_CHARACTERS = 2000
USER_INSTALL_MESSAGES = 5
"""The response and four of its five follow-ups. The last is kept for a notice or a repeat."""
OVERFLOW_NAME = "rest-of-the-answer.md"


def lay_out(text: str, running: bool, user_install: bool = False, has_response: bool = True) -> list[Piece]:
    text = redraw_tables(text, running)
    texts = split(settled(text) if running else text, LIMIT_CHARACTERS)
    most = USER_INSTALL_MESSAGES if has_response else USER_INSTALL_MESSAGES - 1
    count = min(len(texts), most) if user_install else len(texts)
    pieces = [Piece(text=text) for text in texts[:count]]
    if pieces:
        # The file waits for the end, so that it is uploaded once.
        overflow = "" if running else "\n\n".join(texts[count:])
        pieces[-1] = Piece(text=pieces[-1].text, running=running, overflow=overflow)
    return pieces


def request_for(piece: Piece, buttons: list[Json], shows_previews: bool = False, **fields: Any) -> Json:
    """Return the keywords of `DiscordApi.call`. By default nobody is pinged, and no link is previewed."""
    if not shows_previews:
        fields["flags"] = fields.get("flags", 0) | NO_PREVIEWS
    # An edit forgets the earlier allowed_mentions, and keeps the buttons unless told otherwise.
    body = {"content": piece.text, "allowed_mentions": NO_PINGS, "components": buttons, **fields}
    if piece.file:
        return _with_file(body, piece.file.name, piece.file.content, "text/plain")
    if piece.overflow:
        return _with_file(body, OVERFLOW_NAME, piece.overflow, "text/markdown")
    return {"body": body}


def _with_file(body: Json, name: str, text: str, media_type: str) -> Json:
    body = body | {"attachments": [{"id": "0", "filename": name}]}
    file = name, text.encode(errors="replace"), f"{media_type}; charset=utf-8"
    return {"files": {"payload_json": (None, encode(body), "application/json"), "files[0]": file}}
