"""Makes one attempt's whole prompt out of what a turn has loaded. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from scrubjay.agents.agent import UserMessage
from scrubjay.chat import Message
from scrubjay.history.recap import Recap
from scrubjay.turn import prompt
from scrubjay.turn.conversation import AgentConversation
from scrubjay.turn.fitting import Background, Fitted, fit, latest_that_fit
from scrubjay.turn.material import Files, Material


@dataclass(frozen=True)
class Attempt:
    """How much one try at a turn gives the model. The first gives all."""

    window: int | None = None
    """Smaller than the one that was known when the turn began."""
    tools: bool = True
    images: bool = True
    unlearned: bool = True
    """The sender's lines from elsewhere that wait for a learning pass."""
    background: bool = True
    """The recent messages, and what a rebuilt conversation is told of the old one."""
    memory: bool = True
    """People's facts, and notes."""
    is_rebuilt: bool = False
    """In a new Letta conversation."""
    is_guess: bool = False
    """The provider did not say what it objects to, and it may not be the prompt at all."""


@dataclass(frozen=True)
class Prompt:
    material: Material
    """As this attempt has it."""
    window: int
    fitted: Fitted
    starts_session: bool
    has_background: bool

    @property
    def conversation(self) -> AgentConversation:
        return self.material.conversation

    @property
    def instructions(self) -> str:
        return self.fitted.instructions

    @property
    def messages(self) -> list[UserMessage]:
        return self.fitted.messages


def compose(material: Material, attempt: Attempt) -> Prompt:
    said, settings = material.said, material.settings
    spell = quiet_spell(material.last_turn, said.recent, said.question, material.context_count)
    was_idle = spell > timedelta(minutes=settings.idle_minutes)
    starts_session = was_idle or not material.conversation.holds
    reactions = prompt.reactions(said.recent) if starts_session and settings.reaction_summaries else ""
    signs = [prompt.session(in_words(spell)) if was_idle else "", reactions]
    earlier = latest_that_fit(said.unheld, settings.context_token_limit)
    background = Background(earlier, signs) if attempt.background else Background()
    has_background = attempt.background and bool(earlier or reactions or any(material.recap))

    material = _within(material, attempt)
    window = attempt.window or material.limits.window
    fitted = fit(material, background, window)
    withheld = {
        "what you told me lately": not attempt.unlearned and attempt.memory,
        "the earlier messages": not attempt.background,
        "what I remember": not attempt.memory,
    }
    fitted.cuts.extend(words for words, is_withheld in withheld.items() if is_withheld)
    return Prompt(material, window, fitted, starts_session, has_background)


def quiet_spell(
    last_turn: datetime | None, around: Sequence[Message], question: Message, window: int
) -> timedelta:
    """The longest time without activity since the last turn. With none, the time since the last message."""
    dates = [message.date for message in around]
    if last_turn is None:
        dates = dates[-1:]
    elif not dates or len(dates) < window or dates[0] <= last_turn:
        # Otherwise more was said since the last turn than the context shows.
        dates = [last_turn, *(date for date in dates if date > last_turn)]
    return max((later - earlier for earlier, later in pairwise([*dates, question.date])), default=timedelta())


def in_words(spell: timedelta) -> str:
    seconds = round(spell.total_seconds())
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length)} {unit}"
    return f"{seconds} seconds"


def _within(material: Material, attempt: Attempt) -> Material:
    if not (attempt.tools and material.limits.takes_tools):
        material = replace(material, tools=())
    if not attempt.unlearned:
        material = replace(material, recalled=material.recalled.without(material.recalled.unlearned_ids))
    if not attempt.memory:
        material = replace(material, recalled=material.recalled.without_memory())
    if not attempt.images:
        files, earlier_files = Files(material.files.texts), Files(material.earlier_files.texts)
        material = replace(material, files=files, earlier_files=earlier_files)
    if not attempt.background:
        material = replace(material, recap=Recap(), earlier_files=Files())
    return material
