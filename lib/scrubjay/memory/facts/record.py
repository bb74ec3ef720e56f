"""One thing that is remembered: a person's own fact, or a note about anything. No I/O."""

import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime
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

from scrubjay.core.chat import ID_PATTERN
from scrubjay.core.json_text import Json, encode
from scrubjay.core.layout import Folder, MessageRef, PersonRef, server_in
from scrubjay.memory.history.record import Reference
from scrubjay.storage import older

SAID_IN_DM = "dm"
"""The book of a fact that was said in a DM, whose own id other places would not know."""
TO_FORGET = "nothing"
"""The `superseded_by` of a memory that a tool has erased, until a job has forgotten it."""
MAX_SOURCES = 20

Origin = Literal["tool", "learned", "overheard", "operator", "migrated"]
"""`learned` is from what was said to the bot, and `overheard` from a `learnFrom` channel."""
Label = Literal["decision", "announcement", "fact"]


class Entity(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    type: Literal["book", "character", "term", "user", "channel"]
    id: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]

    @property
    def key(self) -> str:
        return f"{self.type}:{self.id.casefold()}"


class Scope(BaseModel):
    """Who was there when it was said. `MemoryAccess` decides from this who may be told."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["server", "channel", "personal"] = "channel"
    book: str | None = None
    """The id of that server, private channel or personal place. With the kind `server`, None is all."""


class Memory(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", validate_by_name=True, serialize_by_alias=True)

    id: str
    """Its id, which the tools and `scrubjay memory` take."""
    text: str = Field(validation_alias="content", serialization_alias="content")
    """What is remembered."""
    about: tuple[Entity, ...] = Field(validation_alias="attached_to", serialization_alias="attached_to")
    """The entities that it is about, each with `type` and `id`."""
    scope: Scope = Scope()
    """Where it was said. `kind` is `server`, `channel` or `personal`, and `book` is that place's id. A note's
    book is always that of its file.
    """
    owner: str = ""
    """The person whose own fact this is, and who alone may change it. A note has none."""
    author: str = ""
    """The person whose message it comes from. A note with no author is the operator's."""
    author_name: str = ""
    """The name that a note's author had when it was written."""
    channel: str = ""
    """The folder of the place where it was written. Empty if it has words from several."""
    parent: str = ""
    """For a thread, its channel's folder. The thread then needs no looking up to learn who may read it."""
    source: tuple[MessageRef, ...] = ()
    """The messages that it came from, each with `folder` and `ts`."""
    date: AwareDatetime | None = None
    """When it was written."""
    origin: Origin = "migrated"
    """What wrote it: `learned`, `overheard` in a `learnFrom` channel, `tool`, `operator` or `migrated`."""
    superseded_by: str | None = None
    """The id of the memory that took its place. It is then an earlier version."""
    by_helper: bool = False
    """Its author was a helper by a role or a user group, which would cost a call to learn again."""
    is_confirmed: bool = False
    """An admin has confirmed this claim of a member's."""
    label: Label | None = None
    """What the team has settled with it: `decision`, `announcement` or `fact`. Only such a note is given with
    what it `reverses`.
    """
    reverses: tuple[str, ...] = ()
    """The ids of the notes that it has ended, the latest first. An equal's stays in the book."""
    thread: str | None = None
    """The Slack thread that it was said in, for its link."""

    @model_validator(mode="wrap")
    @classmethod
    def _or_as_format_1(cls, line: Any, validate: ModelWrapValidatorHandler["Memory"]) -> "Memory":
        try:
            return validate(line)
        except ValidationError:
            if not isinstance(line, dict):
                raise
            return validate(older.memory(line))

    @property
    def id_when_current(self) -> str:
        """The id that it had while it was current, without the suffix that an earlier version is given."""
        return self.id.rpartition(".")[0] if self.superseded_by else self.id

    @property
    def speaker(self) -> str:
        """The id of the person whose word it is. Empty for a note that the operator wrote or reworded."""
        return self.owner or ("" if self.origin == "operator" else self.author)

    @property
    def is_vouched_for(self) -> bool:
        """Whether it counts as a helper's word, whoever its author is now."""
        return self.by_helper or self.is_confirmed

    @property
    def server(self) -> str | None:
        """The server that it comes from, as far as its folder or its scope tells."""
        return server_in(Folder(self.channel)) or (self.scope.book if self.scope.kind == "server" else None)

    @property
    def places(self) -> set[Folder]:
        """The places that its words come from. What the operator has added comes from none."""
        said_in = {message.folder for message in self.source} if self.author else set()
        if not self.channel:
            return said_in
        written_in = {Folder(self.parent or self.channel)}
        # Once its first message is deleted, the memory comes from the places where it was repeated too.
        return written_in if self.channel in said_in else written_in | said_in

    @property
    def reference(self) -> Reference:
        """How a turn records that it was given this."""
        return Reference(
            source="facts" if self.owner else "notes",
            id=self.id,
            version=self.date.isoformat() if self.date else "",
            label="" if self.owner else self.scope.book or "",
            people=[self.owner] if self.owner else sorted({self.author, *people_among(self.about)} - {""}),
        )

    def is_about(self, entity: Entity) -> bool:
        return any(each.key == entity.key for each in self.about)

    def is_by(self, person_id: str) -> bool:
        """Whether it is the person's own fact, or a note from their words."""
        return self.speaker == person_id

    def is_of(self, person_id: str) -> bool:
        """Whether it is by the person or about them."""
        return self.is_by(person_id) or self.is_about(Entity(type="user", id=person_id))

    def closed_by(self, successor_id: str) -> "Memory":
        return self.model_copy(update={"superseded_by": successor_id})

    def with_sources(self, *more: MessageRef) -> "Memory":
        """Add sources. Past the limit the first ones stay, since they are where it was learned."""
        return self.model_copy(update={"source": tuple(dict.fromkeys((*self.source, *more)))[:MAX_SOURCES]})

    def learned(self, source: str) -> Json:
        """Tell a model when it was learned, and where if `source` says so."""
        date = self.date and f"{self.date.astimezone(UTC):%Y-%m-%d}"
        return {name: value for name, value in (("date", date), ("source", source)) if value}

    def summary(self) -> Json:
        """Return the memory as JSON, for an operator's scripts and a person's export."""
        fields = self.model_dump(mode="json", include={"scope", "date", "source", "origin", "superseded_by"})
        return {"id": self.id, "text": self.text, "kind": "fact" if self.owner else "note", **fields}


def people_among(entities: Iterable[Entity]) -> set[str]:
    """The ids of the people. The model may also have written a name, which is nobody's id."""
    return {each.id for each in entities if each.type == "user" and re.fullmatch(ID_PATTERN, each.id)}


def fact(owner: PersonRef, scope: Scope, text: str, origin: Origin, date: datetime) -> Memory:
    return Memory(
        id=fact_id(owner, scope, text),
        text=text,
        about=(Entity(type="user", id=owner.id),),
        scope=scope,
        owner=owner.id,
        date=date,
        origin=origin,
    )


def fact_id(owner: PersonRef, scope: Scope, text: str) -> str:
    """Derive an id from the words and scope, so that saving or importing a fact twice keeps one."""
    return f"fact-{hashlib.sha256(encode([str(owner), scope.kind, scope.book, text])).hexdigest()[:16]}"


def note_id(*what_makes_it_unique: str) -> str:
    return f"memory-{hashlib.sha256(encode(what_makes_it_unique)).hexdigest()[:12]}"


def personal_book(book: str, person: str) -> str:
    return f"{book}-{person}"
