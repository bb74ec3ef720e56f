"""A tool is a typed function. The model reads its docstring's first paragraph, and the manual the rest."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError

from scrubjay.core.chat import Trigger
from scrubjay.core.errors import Malformed, ToolError
from scrubjay.core.json_text import Json, decode_object
from scrubjay.memory.context import Context
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.place import PlaceMemories
from scrubjay.memory.history.record import Reference
from scrubjay.models.agent import ToolResult, ToolSpec
from scrubjay.platforms.platform import FollowUp
from scrubjay.text.schemas import invalid_arguments, plain_schema, require_known
from scrubjay.tools.extensions.added import AddedTool
from scrubjay.tools.taint import Taint

MAX_RESULT_BYTES = 30_000


class ToolProgress(BaseModel):
    """What a turn's tools have done. It is saved with the turn, so that a second attempt repeats nothing."""

    tool_results: dict[str, ToolResult] = {}
    taint: Taint = Taint()
    given: list[Reference] = []
    """What the tools have shown the model."""
    outbox: dict[str, FollowUp] = {}
    """What is to follow the answer, in order."""


@dataclass
class ToolContext:
    """All that a tool can touch. It is bound to the turn's audience, and no argument widens that."""

    request: Context
    trigger: Trigger
    """What led to the call. For an approved call that is the first question, and not the click."""
    progress: ToolProgress
    added: Mapping[str, AddedTool]
    """The operator's tools that this asker may use here."""
    send: Callable[[str, FollowUp], None]
    """Queues a message to be posted after the answer, once for each key."""
    result_bytes: int = MAX_RESULT_BYTES
    """A longer result is cut."""
    no_notes_hint: str = ""
    """What to add when a search of the notes finds nothing."""
    fetched: list[str] = field(default_factory=list)

    @property
    def audience(self) -> Audience:
        return self.request.audience

    @property
    def memories(self) -> PlaceMemories:
        return self.request.memories

    @property
    def taint(self) -> Taint:
        return self.progress.taint

    def record(self, *references: Reference) -> None:
        """Note what the model is about to be shown, so that erasing it also erases this turn's answer."""
        self.progress.given.extend(references)

    def new_id(self, kind: str, arguments: BaseModel) -> str:
        """Make an id that is the same when a call is repeated after a crash, so that it takes effect once."""
        call = f"{self.trigger.conversation}/{self.trigger.message.ts}/{arguments.model_dump_json()}"
        return f"{kind}-{hashlib.sha256(call.encode()).hexdigest()[:12]}"


class Arguments(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


@dataclass
class Tool:
    function: Callable[[ToolContext, Any], object]
    is_usable: Callable[[Context], bool] = lambda request: True
    """A tool is offered only where it is usable. It must still refuse a call from elsewhere."""
    is_private: bool = True
    """Its arguments and results never show in the chat, even with `showTools`."""
    only_reads: bool = False
    """Its results are left out of later turns, which must look again to see things as they stand."""
    changes_memory: bool = False
    runs_unasked: Callable[[ToolContext, Any], bool] = lambda context, arguments: True
    """Whether a call with these arguments may run without approval."""
    saves_about: Callable[[str, str], list[str]] = lambda result, sender: []
    """Given a result and the sender's id, the ids of the people to tell that something was saved."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def _arguments(self) -> type[Arguments]:
        arguments: type[Arguments] = get_type_hints(self.function)["arguments"]
        return arguments

    @cached_property
    def spec(self) -> ToolSpec:
        schema = self._arguments.model_json_schema()
        description = " ".join((inspect.getdoc(self.function) or "").partition("\n\n")[0].split())
        return ToolSpec(self.name, description, plain_schema(schema))

    def parse(self, arguments: Json) -> Any:
        require_known(self.spec.parameters, arguments)
        try:
            return self._arguments.model_validate(
                {name: each for name, each in arguments.items() if each is not None}
            )
        except ValidationError as error:
            raise invalid_arguments(error) from None

    def needs_approval(self, context: ToolContext, arguments: Json) -> bool:
        parsed = self.parse(arguments)
        return (self.changes_memory and not context.taint.may_change_memory()) or not self.runs_unasked(
            context, parsed
        )


def arguments_in(text: str) -> Json:
    try:
        return decode_object(text or "{}")
    except Malformed:
        raise ToolError("Pass the arguments as one JSON object.") from None
