"""What is special about a model, as data: what the settings say, and what its calls have shown."""

import hashlib
import logging
import re
from dataclasses import dataclass

from pydantic import BaseModel

from scrubjay.models.agent import ASSUMED_WINDOW, Description
from scrubjay.storage.collection import DAY_SECONDS, nothing_personal
from scrubjay.storage.records import Record, Records
from scrubjay.storage.store import Store

logger = logging.getLogger(__name__)

TRUSTED_SECONDS = DAY_SECONDS
"""How long what was learned holds. An operator may change the model's server without changing its name."""
ANSWER_SHARE = 0.25
"""Some servers refuse a prompt that leaves less to the answer.

Limit (The context window): The prompt must leave {}% of the window to the answer, with a token counted as
{BYTES_PER_TOKEN} bytes. Past it, its parts are cut to the shares below. The agent's own instructions and
blocks are never cut: if they leave no room for a question, the turn fails and the log says why.
"""
BYTES_PER_TOKEN = 3
"""English takes about four. No tokenizer is at hand, so the guess errs towards a prompt that fits."""
MOST_BILLIONS_IF_SMALL = 9
THINKING_TOKENS = 12_288
NO_TOOLS = (
    "The model does not support tools, so it is asked without them. It still learns and remembers, "
    "but cannot search history or set a reminder. For those, choose a model with tools."
)


@dataclass(frozen=True)
class Profile:
    window: int = ASSUMED_WINDOW
    """In tokens."""
    takes_tools: bool = True
    takes_added_schemas: bool = True
    """If not, the provider has refused an added tool's schema, and the model reads those as text."""
    is_small: bool = False
    """It gets the help in turn/small_model.py, which would make a capable model's answers worse."""
    begins_in_reasoning: bool = False
    """Its template opens the reasoning, so the first words of a stream are not yet the answer."""

    @property
    def prompt_bytes(self) -> int:
        return int(self.window * (1 - ANSWER_SHARE)) * BYTES_PER_TOKEN


class Learned(BaseModel):
    """What calls to one model have shown, kept so that no later turn has to fail for it."""

    model: str = ""
    declared_window: int | None = None
    time: float = 0
    window: int | None = None
    refuses_tools: bool = False
    begins_in_reasoning: bool = False

    def is_about(self, agent: Description) -> bool:
        return (self.model, self.declared_window) == (agent.model, agent.context_window)

    def if_current(self, agent: Description, now: float) -> "Learned":
        if self.is_about(agent) and now < self.time + TRUSTED_SECONDS:
            return self
        return Learned(model=agent.model, declared_window=agent.context_window, time=now)


MODEL = Records("model", nothing_personal, Learned)
"""What calls have shown about each model, such as its window. If it is lost, it is learned again."""


def learned_of(store: Store, chosen: str) -> Record[Learned]:
    """Return the record of what is known of a model.

    `chosen` is a server's `model`, or empty for the agent's own.
    """
    return MODEL.at(store, hashlib.sha256(chosen.encode()).hexdigest()[:16] if chosen else None)


def profile_of(agent: Description, setting: str, learned: Learned, now: float) -> Profile:
    """Build a model's profile. `setting` is the value of `modelProfile`."""
    known = learned.if_current(agent, now)
    return Profile(
        window=known.window or agent.context_window or ASSUMED_WINDOW,
        takes_tools=not known.refuses_tools,
        is_small=looks_small(agent.model) if setting == "auto" else setting == "small",
        begins_in_reasoning=known.begins_in_reasoning,
    )


def looks_small(handle: str) -> bool:
    """Whether a model is small, by the size in its name.

    Ollama's default tags name none, and count as small.
    """
    if size := re.search(r"(?i)(?<![\dx.])(\d+(?:\.\d+)?)([bm])(?![a-z])", handle):
        return size[2] in "mM" or float(size[1]) <= MOST_BILLIONS_IF_SMALL
    return handle.startswith("ollama/") and handle.endswith(":latest")


def thinking_tokens(handle: str) -> int:
    """Return the tokens to add to a call's limit, which Claude spends on thinking from version 5."""
    return THINKING_TOKENS if re.search(r"claude-[a-z]+-([5-9]|\d\d)\b", handle) else 0


def checks_calls(handle: str) -> bool:
    """Whether the provider fails a request in which the model's tool call does not match its schema."""
    return handle.startswith("groq/")


def learn(record: Record[Learned], agent: Description, now: float, facts: dict[str, object]) -> None:
    """Store these fields of Learned, and tell the operator of a limit that is new."""
    before = record.read()
    record.update(lambda saved: vars(saved).update(vars(saved.if_current(agent, now)) | facts))
    known = before if before.is_about(agent) else Learned()
    if facts.get("refuses_tools") and not known.refuses_tools:
        logger.warning("%s", NO_TOOLS)
    if (window := facts.get("window")) and window != known.window:
        logger.warning("The model takes %s tokens. Longer prompts are cut to fit from now on.", f"{window:,}")


def forget_learned(store: Store) -> None:
    for key in None, *MODEL.keys(store):
        store.delete(MODEL.path(key))
