"""The buttons on the bot's messages, and what a click on each means. No I/O."""

import re

from scrubjay.commands import COMMANDS
from scrubjay.text.json_text import Json

_STOP = re.compile(r"stop:([A-Za-z0-9][A-Za-z0-9_.-]{0,94})")
_ROW, _BUTTON = 1, 2
_GREY, _RED = 2, 4


def stop_button(question_ts: str) -> list[Json]:
    """Nothing if the id is too long for a button, which would cost the whole message."""
    custom_id = f"stop:{question_ts}"
    return _row("Stop", _GREY, custom_id) if _STOP.fullmatch(custom_id) else []


def confirm_button(command: str) -> list[Json]:
    return _row("Yes, erase it", _RED, command)


def read_click(custom_id: str) -> tuple[str, str | None] | None:
    """The command's name and its target."""
    if stop := _STOP.fullmatch(custom_id):
        return "stop", stop[1]
    return (custom_id, None) if custom_id in COMMANDS and not COMMANDS[custom_id].description else None


def _row(label: str, style: int, custom_id: str) -> list[Json]:
    button = {"type": _BUTTON, "label": label, "style": style, "custom_id": custom_id}
    return [{"type": _ROW, "components": [button]}]
