"""What Scrubjay needs from a Letta agent, whichever server runs it.

Letta keeps no history for us. Each request gets a conversation of its own, which is deleted afterwards.
"""

import base64
import hashlib
import sys
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.json_text import Json

BLOCK_LIMIT = 100_000
"""Limit (Memory): A person's Letta block holds {} characters. Past it, it shows the newest facts."""
MAX_ANSWER_TOKENS = 4096
ASSUMED_WINDOW = 128_000
"""Limit (The context window): The window is taken to be {} tokens, unless Letta or the model's server says
otherwise. Past it, the prompt is cut to fit.
"""
SMALLEST_WINDOW = 1000
COMPACT_SECONDS = 180
"""How long a summary may take, be it ours or one that Letta makes of a full conversation.

Limit (The conversation): Writing a summary may take {} seconds. Past it, it is cut.
"""
MARK = "scrubjay-call-"
"""Starts the summary field of each conversation that we create, so that leftovers can be found."""
STOP_SECONDS = 2
"""A run that goes on this long after it was cancelled is waiting for a silent model."""


class AgentError(ScrubjayError):
    """Letta or its model failed."""

    may_be_the_prompt = False
    """Whether the provider may have refused because of the prompt, so that sending less may help."""
    is_server_error = False
    """The provider blames itself, with HTTP 500 or above."""
    outage = ""
    """Why the model gave no answer, in fixed words, since a provider's own can quote what a person said."""
    may_pass = False
    """The outage can end with nothing done by the operator."""


class AgentUnavailable(AgentError):
    """A passing fault. The same request may be tried again with `resume` set."""


class ContextOverflow(AgentError):
    """The prompt is more than the model takes."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window
        """The model's context window in tokens, if its server said."""


class ToolsUnsupported(AgentError):
    """The model's server refuses any request that offers tools."""


class SchemaRefused(AgentError):
    """The provider refuses the whole request for the schema of one of its tools."""


class BadToolCall(AgentUnavailable):
    """The provider checked the model's tool call itself, and failed the request instead of passing it on."""


class TooManyToolSteps(AgentError):
    """The model asked for another tool after the last step allowed."""


class Cancelled(AgentError):
    """Someone cancelled the run."""


class AccountLimit(AgentError, ConfigError):
    """The plan or the credits of the Letta account forbid the request."""

    outage = "The plan or the credits of the Letta account forbid a request. Check the account."


class UnfitAgent(AgentError, ConfigError):
    """The agent exists, but must not be given people's memory. What it holds can still be erased."""


@dataclass(frozen=True)
class Block:
    id: str
    label: str
    value: str
    limit: int = BLOCK_LIMIT


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes


@dataclass(frozen=True)
class UserMessage:
    text: str
    images: Sequence[Image] = ()

    def content(self) -> list[Json]:
        """Return the message in the form that both Letta servers take."""
        sources = (
            {"type": "base64", "media_type": image.media_type, "data": base64.b64encode(image.data).decode()}
            for image in self.images
        )
        return [{"type": "text", "text": self.text}, *({"type": "image", "source": each} for each in sources)]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Text:
    """More of the answer. A new `message_id` starts a new paragraph."""

    message_id: str
    delta: str


@dataclass(frozen=True)
class Reasoning:
    message_id: str
    delta: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    """Unique in its turn, even where the model gave two calls the same id."""
    name: str
    arguments: str
    """As the model wrote them, so not always valid JSON."""


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    content: str
    ok: bool


@dataclass(frozen=True)
class Compaction:
    """Letta found the prompt too large for the window that it knows, and summarised it after answering."""


@dataclass(frozen=True)
class Truncated:
    """The model call that has just ended was cut at its token limit."""


@dataclass(frozen=True)
class Usage:
    """The tokens of one model call, or of several."""

    prompt_tokens: int
    completion_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    """What the provider read from its cache, and wrote to it. Both are part of `prompt_tokens`."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in vars(self).items()})


Event = Text | Reasoning | ToolCall | ToolResult | Compaction | Truncated | Usage


def no_tools(call: ToolCall) -> ToolResult:
    return ToolResult(call.id, '{"error": "There are no tools here."}', ok=False)


@dataclass(frozen=True)
class Request:
    """A whole prompt. The model is given nothing else."""

    system: str
    messages: Sequence[UserMessage]
    background: str = ""
    """The history and what was recalled. It stands between `system` and the messages."""
    tools: Sequence[ToolSpec] = ()
    call_tool: Callable[[ToolCall], ToolResult] = no_tools
    max_tool_steps: int = 12
    stall_seconds: float = 50
    """A run that makes no progress for this long is cancelled, and raises AgentError."""
    max_answer_tokens: int = MAX_ANSWER_TOKENS
    """The most that one model call may write."""
    model: str = ""
    """The handle of a model to use in place of the agent's own."""

    @property
    def characters(self) -> int:
        return len(self.system) + len(self.background) + sum(len(each.text) for each in self.messages)


@dataclass(frozen=True)
class Description:
    """How the operator has set the agent up."""

    model: str
    context_window: int | None
    """The window in tokens, as Letta believes it to be.

    Letta overstates it for a model that it does not know.
    """
    system_prompt: str
    """Its own instructions and blocks, with which every turn's system prompt starts."""
    result_characters: int = sys.maxsize
    """The longest tool result that Letta passes on whole. It cuts a longer one at an arbitrary point."""
    persona: str = ""
    """The text of the block `persona`, as it stands in the system prompt."""


class Blocks(Protocol):
    """People's memory blocks. Attaching or detaching twice is harmless."""

    def find(self, labels: Sequence[str]) -> dict[str, Block]:
        """The blocks that exist, by label."""

    def find_under(self, label: str) -> list[Block]:
        """The block with this label, and those whose labels go on from it with a slash."""

    def create(self, label: str) -> Block:
        """Create an empty block.

        Labels are not unique, so callers keep each other from creating one twice.
        """

    def write(self, block: Block, value: str) -> None: ...

    def delete(self, block: Block) -> None:
        """Delete a block, even an attached one. One that is already gone is no error."""

    def attach(self, block_id: str) -> None: ...

    def detach(self, block_id: str) -> None: ...


class Session(Protocol):
    """The requests of one piece of work, such as a turn, one after the other."""

    def describe(self) -> Description: ...

    def run(self, request: Request, resume: bool = False) -> Generator[Event, None, None]:
        """Yield all that the model says and does, from the start. A call precedes its result.

        With `resume`, an earlier run under this session's key may have got the answer already, in any
        process. That answer is then read back instead of being paid for twice.
        """

    def cancel(self) -> None:
        """Stop the run, from any thread. Nothing running is no error."""

    def close(self, keep: bool = False) -> None:
        """Delete the session's conversations. With `keep` they stay, for another worker to resume."""


class Leftover(NamedTuple):
    """A conversation of ours that is in use, or whose worker died."""

    id: str
    created: float
    """In Unix time, by the server's clock."""


class Agent(Protocol):
    """Safe to share between threads. Every method raises AgentError when Letta fails."""

    @property
    def id(self) -> str: ...

    @property
    def blocks(self) -> Blocks | None:
        """The people's blocks, or None if the server cannot keep a block for each person."""

    def check(self) -> str:
        """Prove that Letta is reachable, the key is accepted and the agent exists, and say so."""

    def describe(self) -> Description: ...

    def open(self, key: str) -> Session:
        """Start a session. `key` is the same for every attempt at one piece of work."""

    def leftovers(self) -> list[Leftover]: ...

    def delete_conversation(self, conversation: str) -> None:
        """Remove as much of it as the server allows. One that is gone, or another server's, is no error."""

    def refresh_stored_prompts(self) -> None:
        """Remove the copies that the server has kept of blocks that are now changed or deleted."""


def mark_of(key: str) -> str:
    """Return what a session's conversations are found by. It tells the server nothing about the chat."""
    return MARK + hashlib.sha256(key.encode()).hexdigest()[:24]


class CallIds:
    """Makes the ids of one run's tool calls unique, since some models' servers give every call the same.

    Repeats are numbered in the same way each time that the run is read.
    """

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._originals: dict[str, str] = {}

    def new(self, original: str) -> str:
        self._uses[original] += 1
        self._originals[self.latest(original)] = original
        return self.latest(original)

    def latest(self, original: str) -> str:
        uses = self._uses[original]
        return original if uses <= 1 else f"{original}#{uses}"

    def original(self, unique: str) -> str:
        return self._originals.get(unique, unique)
