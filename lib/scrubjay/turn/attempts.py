"""When the model refuses a turn: what to give it instead, or whether to give up. No I/O."""

from dataclasses import replace
from typing import NamedTuple

from scrubjay.agents.agent import (
    SMALLEST_WINDOW,
    AgentError,
    ContextOverflow,
    ConversationLost,
    ToolsUnsupported,
)
from scrubjay.turn.compose import Attempt, Prompt
from scrubjay.turn.fitting import ANSWER_SHARE
from scrubjay.turn.transcript import Transcript

_SHRINK = 0.6


class CallWrittenAsText(AgentError):
    """In place of an answer, the model wrote a tool call that its server did not parse."""


class NoRoom(ContextOverflow):
    """By our own count, before the model is asked."""


class Tried(NamedTuple):
    """What a failed attempt turned out to hold."""

    window: int
    tokens: int
    has_tools: bool
    has_images: bool
    has_background: bool
    has_memory: bool
    has_history: bool
    has_begun: bool
    """The model had already written something, or called a tool."""
    has_unlearned: bool = False


def tried(prompt: Prompt, transcript: Transcript) -> Tried:
    return Tried(
        window=prompt.window,
        tokens=prompt.fitted.tokens,
        has_tools=bool(prompt.fitted.tools),
        has_images=any(message.images for message in prompt.messages),
        has_background=prompt.has_background,
        has_memory=prompt.material.recalled.has_memory,
        has_history=bool(prompt.conversation.holds),
        has_begun=bool(transcript.steps),
        has_unlearned=bool(prompt.material.recalled.unlearned_ids),
    )


def next_attempt(attempt: Attempt, fault: AgentError, tried: Tried) -> Attempt | None:
    """Each gives less than the last or is the one rebuilding, so the attempts come to an end."""
    if isinstance(fault, ConversationLost):
        return None if attempt.is_rebuilt else replace(attempt, is_rebuilt=True)
    if isinstance(fault, ToolsUnsupported):
        return replace(attempt, tools=False) if tried.has_tools else None
    if isinstance(fault, CallWrittenAsText):
        # Rebuilt, because a model that sees such a call in its history writes more of them.
        return replace(attempt, tools=False, is_rebuilt=True) if tried.has_tools else None
    if isinstance(fault, ContextOverflow):
        return _smaller(attempt, fault.window, tried)
    if fault.may_be_the_prompt and not tried.has_begun:
        return _plainer(replace(attempt, is_guess=True), tried)
    return None


def _smaller(attempt: Attempt, told: int | None, tried: Tried) -> Attempt | None:
    if told and told < tried.window:
        return replace(attempt, window=told, is_rebuilt=attempt.is_rebuilt or tried.has_begun)
    attempt = replace(attempt, is_guess=attempt.is_guess or not told)
    # With no count of tokens, the limit may be one of bytes, and images are the most of those.
    may_rebuild = told or tried.has_begun or not tried.has_images
    if (tried.has_history or tried.has_begun) and may_rebuild and not attempt.is_rebuilt:
        return replace(attempt, is_rebuilt=True)
    if tried.has_images:
        return replace(attempt, images=False)
    window = int(_SHRINK * min(tried.window, tried.tokens / (1 - ANSWER_SHARE)))
    return replace(attempt, window=window) if window >= SMALLEST_WINDOW else None


def _plainer(attempt: Attempt, tried: Tried) -> Attempt | None:
    """Loses as little as it can: first what is new, then how the old was stored, and last the old itself."""
    if tried.has_images:
        return replace(attempt, images=False)
    if tried.has_unlearned:
        return replace(attempt, unlearned=False)
    if tried.has_background:
        return replace(attempt, background=False)
    if tried.has_memory:
        return replace(attempt, memory=False)
    if tried.has_history and not attempt.is_rebuilt:
        return replace(attempt, background=True, memory=True, is_rebuilt=True)
    return None
