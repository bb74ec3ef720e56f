"""One thing that is remembered: a person's own fact, or a note about anything. No I/O."""

import hashlib
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    StringConstraints,
    ValidationError,
    model_validator,
)

from scrubjay.layout import MessageRef, PersonRef
from scrubjay.text.json_text import Json, encode

SAID_IN_DM = "dm"
"""The book of a fact that was said in a DM, whose own id other places would not know."""

Origin = Literal["tool", "operator", "migrated"]


class Entity(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    type: Literal["book", "character", "term", "user", "channel"]
    id: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]

    @property
    def key(self) -> str:
        return f"{self.type}:{self.id.casefold()}"


class Scope(BaseModel):
    """Who was there when it was said. `Audience.may_read` decides from this who may be told."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["server", "channel", "personal"] = "channel"
    book: str | None = None
    """The id of that server, private channel or personal place. With the kind `server`, None is all."""


class Memory(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", validate_by_name=True, serialize_by_alias=True)

    id: str
    text: str = Field(validation_alias="content", serialization_alias="content")
    about: tuple[Entity, ...] = Field(validation_alias="attached_to", serialization_alias="attached_to")
    scope: Scope = Scope()
    owner: str = ""
    """The person whose own fact this is, and who alone may change it. A note has none."""
    author: str = ""
    """Whose message the agent was answering."""
    channel: str = ""
    """The folder of the place where it was written."""
    source: tuple[MessageRef, ...] = ()
    date: AwareDatetime | None = None
    origin: Origin = "migrated"

    @model_validator(mode="wrap")
    @classmethod
    def _or_as_format_1(cls, line: Any, validate: ModelWrapValidatorHandler["Memory"]) -> "Memory":
        """An operator's note in format 1 was free to use the names of later fields for its own."""
        try:
            return validate(line)
        except ValidationError:
            if not isinstance(line, dict):
                raise
            later = "scope", "owner", "source", "date", "origin"
            return validate({name: value for name, value in line.items() if name not in later})

    def is_about(self, entity: Entity) -> bool:
        return any(each.key == entity.key for each in self.about)

    def for_model(self) -> Json:
        return self.model_dump(include={"id", "text", "about"})


def fact(owner: PersonRef, scope: Scope, text: str, origin: Origin, date: datetime) -> Memory:
    """Its id follows from its words and scope, so that saving or importing it twice keeps one."""
    digest = hashlib.sha256(encode([str(owner), scope.kind, scope.book, text])).hexdigest()
    return Memory(
        id=f"fact-{digest[:16]}",
        text=text,
        about=(Entity(type="user", id=owner.id),),
        scope=scope,
        owner=owner.id,
        date=date,
        origin=origin,
    )


def personal_book(book: str, person: str) -> str:
    return f"{book}-{person}"
