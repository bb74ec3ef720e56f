"""A tool is a typed function. Its docstring is what the model reads."""

import hashlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, ValidationError

from scrubjay.agents.agent import ToolSpec
from scrubjay.chat import Incoming
from scrubjay.errors import Malformed, Refused
from scrubjay.memory.audience import Audience
from scrubjay.settings import Settings
from scrubjay.text.json_text import Json, decode_object
from scrubjay.text.time_zones import zone_named
from scrubjay.turn.services import Services

# Bounds cost a small model tokens in every turn, and a call that breaks one is told so.
_LEFT_OUT = {"title", "default", "$defs", "minLength", "maxLength", "maxItems", "minimum"}


@dataclass(frozen=True)
class Scope:
    """All that a tool can reach. The model's arguments never choose a person or a place."""

    services: Services
    settings: Settings
    incoming: Incoming
    audience: Audience

    def time_zone(self) -> ZoneInfo | None:
        """The asker's, where the platform has it."""
        platform = self.services.platforms[self.incoming.channel.platform]
        return zone_named(name) if (name := platform.time_zone(self.incoming.message.author)) else None

    def new_id(self, kind: str, arguments: BaseModel) -> str:
        """The same when a call is repeated after a crash, so that it takes effect once."""
        call = f"{self.incoming.conversation}/{self.incoming.message.ts}/{arguments.model_dump_json()}"
        return f"{kind}-{hashlib.sha256(call.encode()).hexdigest()[:12]}"


class Arguments(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Tool:
    def __init__(
        self,
        function: Callable[[Scope, Any], object],
        is_usable: Callable[[Scope], bool] = lambda scope: True,
    ) -> None:
        """A tool is offered only where it is usable. It must still refuse a call from elsewhere."""
        self.name = function.__name__
        self.is_usable = is_usable
        self._function = function
        self._arguments: type[Arguments] = get_type_hints(function)["arguments"]

    @cached_property
    def spec(self) -> ToolSpec:
        schema = self._arguments.model_json_schema()
        description = " ".join((inspect.getdoc(self._function) or "").split())
        return ToolSpec(self.name, description, _plain(schema, schema.get("$defs", {})))

    def call(self, scope: Scope, arguments: str) -> object:
        try:
            given = {
                name: value for name, value in decode_object(arguments or "{}").items() if value is not None
            }
            parsed = self._arguments.model_validate(given)
        except Malformed:
            raise Refused("Pass the arguments as one JSON object.") from None
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
            raise Refused(f"Correct the arguments and call again. {'; '.join(faults)}.") from None
        return self._function(scope, parsed)


def _plain(schema: Any, definitions: Json) -> Any:
    """Without references, titles or nullable unions, which some providers refuse."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if "anyOf" in schema:
        schema = schema.pop("anyOf")[0] | schema
    if "$ref" in schema:
        schema = definitions[schema.pop("$ref").rpartition("/")[2]] | schema
    return {
        key: {name: _plain(field, definitions) for name, field in value.items()}
        if key == "properties"
        else _plain(value, definitions)
        for key, value in schema.items()
        if key not in _LEFT_OUT
    }
