"""What one index covers, and which part of it a search may see. No I/O."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from scrubjay.layout import Folder, log_path
from scrubjay.storage.store import Stat
from scrubjay.text.json_text import Json


class Corpus(NamedTuple):
    """Files of JSON lines that are searched together: a channel's log, a server's logs, or its knowledge."""

    name: str
    """Names its index and its vectors."""
    pattern: str
    """The path of its one file, or a pattern for `Store.find`."""
    is_chat: bool = True
    listing: Mapping[str, Stat] | None = None
    """Its files, if the caller has just listed them."""

    @classmethod
    def of_channel(cls, folder: str) -> "Corpus":
        return cls(folder, log_path(Folder(folder)))

    @classmethod
    def of_server(cls, folders: str) -> "Corpus":
        """`folders` is from `layout.server_folders`."""
        return cls(f"servers/{folders.replace('*', 'all')}", log_path(Folder(folders)))


@dataclass(frozen=True)
class SearchFilter:
    """The lines that a search may see. The others match nothing, and change no score."""

    logs: Collection[str] | None = None
    """Their paths. None for all."""
    overlays: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    """For each log, a message's edited text by its `ts`, or None if it is deleted."""
    since: datetime | None = None
    until: datetime | None = None
    """Both are inclusive, and count whole seconds."""
    without_people: Collection[str] = ()
    without_bots: bool = False


class Hit(NamedTuple):
    log: str
    line: Json
    score: float = 0
    similarity: float = 0
    """In meaning, from 0 to 1."""
    rare_terms: frozenset[str] = frozenset()
    """In documents, those of the query that few passages have."""
    number: int = 0
    """Lines that follow each other in a file have numbers that do."""


def date_of(line: Json) -> datetime:
    """Raises ValueError if it has none."""
    date = datetime.fromisoformat(str(line.get("date")))
    return date if date.tzinfo else date.replace(tzinfo=UTC)
