"""Has the model sum up messages for a catch-up or a digest, and counts what that spends."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scrubjay.core.chat import Message, now
from scrubjay.core.clock import CATCH_UP_SECONDS
from scrubjay.core.layout import MessageRef
from scrubjay.models.agent import AgentError
from scrubjay.models.profiles import BYTES_PER_TOKEN
from scrubjay.models.usage import USAGE, Account, Tally
from scrubjay.rules.settings import Settings
from scrubjay.turn.digest import INSTRUCTIONS, Digest, digest
from scrubjay.turn.services import Services

MAX_MESSAGES = 5000
"""Limit (Catch-ups and digests): A catch-up or a digest reads {} messages. Past it, the oldest are left out,
and the answer says so.
"""
MAX_STEP_BYTES = 24_000
"""The most text that one model call is given, since models miss more of a longer text."""
MAX_ANSWER_CHARACTERS = 3000


class Payer(NamedTuple):
    account: Account
    turn: MessageRef
    """Names the summary in the day's counts, where it is one turn."""
    is_spent: Callable[[int], object]
    """Whether a limit is reached once the summary has taken this many tokens."""


def sum_up(
    services: Services,
    settings: Settings,
    server: str | None,
    messages: Sequence[Message],
    payer: Payer,
    guard: Callable[[], None],
) -> Digest:
    """Sum the messages up, leaving out the first ones if a limit is met. `guard` runs before each call."""
    started, failed = time.monotonic(), True

    def ask(text: str) -> str:
        guard()
        said = model.ask(INSTRUCTIONS, text, lambda answer: len(answer) > MAX_ANSWER_CHARACTERS).answer
        if not said:
            raise AgentError("The model wrote no summary.")
        return said

    def may_go_on() -> bool:
        return not payer.is_spent(model.spent.tokens) and time.monotonic() < started + CATCH_UP_SECONDS

    with services.models.open(settings, server, payer.account.person) as model:
        try:
            room = min(MAX_STEP_BYTES, model.profile().window * BYTES_PER_TOKEN // 2)
            summary, failed = digest(messages[-MAX_MESSAGES:], ask, room, may_go_on), False
        finally:
            tally = model.spent + Tally(turns=1, errors=failed)
            USAGE.at(services.store, now().date()).update(
                lambda day: day.count(payer.turn, payer.account, tally)
            )
    return summary
