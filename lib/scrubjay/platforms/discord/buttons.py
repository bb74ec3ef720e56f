"""The buttons on the bot's messages, and what a click on each means. No I/O."""

import re
from collections.abc import Sequence

from scrubjay.commands import COMMANDS, Button, Given
from scrubjay.text.json_text import Json

_TARGET = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,94}")
_ROW, _BUTTON = 1, 2
_GREY, _RED = 2, 4
_PER_ROW = 5


def stop_button(question_ts: str) -> list[Json]:
    """Nothing if the id is too long for a button, which would cost the whole message."""
    return rows_of([Button("Stop", "stop", question_ts)]) if _TARGET.fullmatch(question_ts) else []


def rows_of(buttons: Sequence[Button]) -> list[Json]:
    each = [
        {
            "type": _BUTTON,
            "label": button.label,
            "style": _RED if button.is_dangerous else _GREY,
            "custom_id": f"{button.command}:{button.target}".removesuffix(":"),
        }
        for button in buttons
    ]
    return [{"type": _ROW, "components": each[at : at + _PER_ROW]} for at in range(0, len(each), _PER_ROW)]


def read_click(custom_id: str) -> Given | None:
    name, has_target, target = custom_id.partition(":")
    if name in COMMANDS and (_TARGET.fullmatch(target) if has_target else not COMMANDS[name].description):
        return Given(name, target=target or None)
    return None
