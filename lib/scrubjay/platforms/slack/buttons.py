"""Buttons that send a Command. A button's action is the command's name."""

from collections.abc import Sequence

from scrubjay.commands import Button
from scrubjay.text.json_text import Json


def actions(buttons: Sequence[Button], thread: str | None) -> Json:
    elements = [
        {
            "type": "button",
            # Slack wants each action of a block to differ.
            "action_id": button.command + f"#{index}" * bool(index),
            "text": {"type": "plain_text", "text": button.label},
            # A click on an ephemeral message does not say which thread it is in, so the value does.
            "value": f"{thread or ''}/{button.target}",
            **({"style": "danger"} if button.is_dangerous else {}),
        }
        for index, button in enumerate(buttons)
    ]
    return {"type": "actions", "elements": elements}


def thread_and_target(value: str) -> tuple[str | None, str | None]:
    thread, _, target = value.partition("/")
    return thread or None, target or None
