"""A tool is a typed function. Its docstring is what the model reads."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, ValidationError

from scrubjay.agents.agent import ToolSpec
from scrubjay.chat import Person, Trigger
from scrubjay.errors import Malformed, ToolError
from scrubjay.extensions.added import AddedTool, Caller
from scrubjay.memory.audience import Audience
from scrubjay.memory.knowledge.library import Passage
from scrubjay.memory.place import PlaceMemories
from scrubjay.memory.record import Memory
from scrubjay.pages import Page
from scrubjay.platforms.platform import Extra
from scrubjay.text.json_text import Json, decode_object
from scrubjay.text.schemas import plain_schema, require_known
from scrubjay.turn.archive import Archive
from scrubjay.turn.reminders import PlaceReminders
from scrubjay.turn.tools.exposure import Exposure


@dataclass(frozen=True)
class Asking:
    """Who asks, and where. It decides which tools are offered."""

    trigger: Trigger
    audience: Audience
    is_admin: bool
    has_knowledge: bool


@dataclass(frozen=True)
class Reach(Asking):
    """All that a tool can touch, bound to the turn's audience. No argument widens that."""

    memories: PlaceMemories
    source_of: Callable[[Memory], str]
    reminders: PlaceReminders
    archive: Archive
    search_knowledge: Callable[[str, int], list[Passage]]
    edit_workspace_memory: Callable[[str, str, str | None], None]
    is_admin_everywhere: bool
    send: Callable[[str, Extra], None]
    """Has this follow the answer, once for each key."""
    bot_is_in_channel: Callable[[], bool]
    zone: ZoneInfo | None
    """The asker's time zone, where the platform has it."""
    added: Mapping[str, AddedTool]
    """The operator's tools that this asker may use here."""
    caller: Caller
    exposure: Exposure
    fetch_page: Callable[[str], Page]
    ask_approval: Callable[[str, Json], None]
    result_bytes: int = sys.maxsize
    """A longer result is cut."""
    named_before: Callable[[], Sequence[Person]] = list
    """The people whom the asker mentioned in their questions of the last hour, in this conversation."""

    def new_id(self, kind: str, arguments: BaseModel) -> str:
        """The same when a call is repeated after a crash, so that it takes effect once."""
        call = f"{self.trigger.conversation}/{self.trigger.message.ts}/{arguments.model_dump_json()}"
        return f"{kind}-{hashlib.sha256(call.encode()).hexdigest()[:12]}"


class Arguments(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


@dataclass
class Tool:
    function: Callable[[Reach, Any], object]
    is_usable: Callable[[Asking], bool] = lambda asking: True
    """A tool is offered only where it is usable. It must still refuse a call from elsewhere."""
    is_private: bool = True
    """Its arguments and results never show in the chat, even with `showTools`."""
    only_reads: bool = False
    gives_notes: bool = False
    """Its result holds notes, which other people may have written."""
    changes_memory: bool = False
    is_free: Callable[[Reach, Any], bool] = lambda reach, arguments: True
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
        description = " ".join((inspect.getdoc(self.function) or "").split())
        return ToolSpec(self.name, description, plain_schema(schema))

    def parse(self, arguments: Json) -> Any:
        require_known(self.spec.parameters, arguments)
        try:
            return self._arguments.model_validate(
                {name: each for name, each in arguments.items() if each is not None}
            )
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
            raise ToolError(f"Correct the arguments and call again. {'; '.join(faults)}.") from None

    def needs_approval(self, reach: Reach, arguments: Json) -> bool:
        parsed, is_held = (
            self.parse(arguments),
            self.changes_memory and not reach.exposure.may_change_memory(),
        )
        return is_held or not self.is_free(reach, parsed)


def arguments_in(text: str) -> Json:
    try:
        return decode_object(text or "{}")
    except Malformed:
        raise ToolError("Pass the arguments as one JSON object.") from None
