"""The attempts at one turn, for a provider that refuses every one of them in the same way."""

import pytest

from scrubjay.agents.agent import Cancelled, ContextOverflow, ConversationLost, ToolsUnsupported
from scrubjay.agents.model_failures import model_failure, silent_model
from scrubjay.turn.attempts import Tried, next_attempt
from scrubjay.turn.compose import Attempt

REFUSED, KEY, BUSY = (model_failure(f"{status} no") for status in (400, 401, 503))
SHRINKING = ["window=4800", "window=2880", "window=1728", "window=1036"]


def attempts(fault, images=False, history=True, background=True, memory=False, begun=False):
    """Each later attempt, as what it changes."""
    attempt, changes = Attempt(), []
    while True:
        window = attempt.window or 8000
        tried = Tried(
            window=window,
            tokens=window * 3 // 4,
            has_tools=attempt.tools,
            has_images=images and attempt.images,
            has_background=attempt.background and (background or attempt.is_rebuilt),
            has_memory=memory and attempt.memory,
            has_history=history and not attempt.is_rebuilt,
            has_begun=begun,
        )
        if not (following := next_attempt(attempt, fault, tried)):
            return changes
        new = vars(following).items() - vars(attempt).items() - {("is_guess", True)}
        changes.append(" ".join(f"{name}={value}" for name, value in sorted(new)))
        attempt = following


@pytest.mark.parametrize(
    ("fault", "turn", "expected"),
    [
        (KEY, {"images": True}, []),
        (silent_model(50), {"images": True}, []),
        (REFUSED, {"history": False, "memory": True}, ["background=False", "memory=False"]),
        (ContextOverflow(""), {"images": True}, ["images=False", "is_rebuilt=True", *SHRINKING]),
        (BUSY, {"images": True}, []),
        (Cancelled(), {"images": True}, []),
        (ConversationLost(), {}, ["is_rebuilt=True"]),
        (ToolsUnsupported(), {}, ["tools=False"]),
        (REFUSED, {"history": False, "background": False}, []),
        (REFUSED, {"begun": True}, []),
        (REFUSED, {"background": False}, ["is_rebuilt=True", "background=False"]),
        (
            REFUSED,
            {"images": True},
            ["images=False", "background=False", "background=True is_rebuilt=True", "background=False"],
        ),
        (ContextOverflow("", 2000), {}, ["window=2000", "is_rebuilt=True", "window=1200"]),
        (ContextOverflow("", 1500), {"begun": True}, ["is_rebuilt=True window=1500"]),
        (ContextOverflow(""), {"history": False}, SHRINKING),
    ],
)
def test_each_attempt_gives_less_until_none_is_left(fault, turn, expected):
    assert attempts(fault, **turn) == expected
