"""What a turn needs from a Letta agent, whichever server runs it."""

import base64
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Protocol

from scrubjay.errors import ScrubjayError
from scrubjay.text.json_text import Json

BLOCK_LIMIT = 100_000
"""The characters that a new block may hold."""


class AgentError(ScrubjayError):
    """Letta or its model failed."""


class AgentUnavailable(AgentError):
    """A passing fault. The same request may be tried again with `resume` set."""


class ConversationLost(AgentError):
    """Letta does not know the conversation."""


class TooManyToolSteps(AgentError):
    """The model asked for another tool after the last step allowed."""


class Cancelled(AgentError):
    """Someone cancelled the run."""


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
        """In the form that both Letta servers take."""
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
    """Letta replaced older messages with a summary."""

    summary: str


@dataclass(frozen=True)
class Truncated:
    """The model call that has just ended was cut at its token limit."""


@dataclass(frozen=True)
class Usage:
    """The tokens of one model call, or of several."""

    prompt_tokens: int
    completion_tokens: int


Event = Text | Reasoning | ToolCall | ToolResult | Compaction | Truncated | Usage


@dataclass(frozen=True)
class Request:
    conversation: str
    key: str
    """The same for every attempt at one turn, and for no other turn of the conversation."""
    instructions: str
    """Seen beside the agent's own instructions and blocks in this turn, and in no other."""
    messages: Sequence[UserMessage]
    tools: Sequence[ToolSpec]
    call_tool: Callable[[ToolCall], ToolResult]
    max_tool_steps: int = 12
    stall_seconds: float = 50
    """A run that makes no progress for this long is cancelled, and raises AgentError."""
    resume: bool = False
    """An earlier attempt may have sent this request."""


class Blocks(Protocol):
    """People's memory blocks. Attaching or detaching twice is harmless."""

    def find(self, labels: Sequence[str]) -> dict[str, Block]:
        """The blocks that exist, by label."""

    def find_under(self, label: str) -> list[Block]:
        """The block with this label, and those whose labels go on from it with a slash."""

    def create(self, label: str) -> Block:
        """Labels are not unique, so callers keep each other from creating one twice."""

    def write(self, block: Block, value: str) -> None: ...

    def delete(self, block: Block) -> None:
        """Also while it is attached. One that is already gone is no error."""

    def attach(self, block_id: str) -> None: ...

    def detach(self, block_id: str) -> None: ...


class Agent(Protocol):
    """Safe to share between threads. Every method raises AgentError when Letta fails."""

    @property
    def id(self) -> str: ...

    @property
    def blocks(self) -> Blocks: ...

    def check(self) -> str:
        """Prove that Letta is reachable, the key is accepted and the agent exists, and say so."""

    def new_conversation(self) -> str: ...

    def delete_conversation(self, conversation: str) -> None:
        """Remove as much of it as the server allows. One that is already gone is no error."""

    def refresh_stored_prompts(self) -> None:
        """Remove the copies that the server has kept of blocks that are now changed or deleted."""

    def run(self, request: Request) -> Generator[Event, None, None]:
        """Yield the whole turn from its start, also when resuming. A call precedes its result."""

    def cancel(self, conversation: str) -> None:
        """Stop whatever is running there, from any process. Nothing running is no error."""

    def compact(self, conversation: str) -> str | None:
        """Summarise the older messages. None when there are too few."""
