"""Each kind of data under `.state/` declares what it holds, how long it stays and how it is erased.

A feature declares its collection beside its model, and adds it to jobs/catalog.py. The purge and the
scheduled clean-up then include it. Tests fail on a stored path that no collection claims.
The embedded queue loads this module on the way to an ack, so `Records`, which needs pydantic, is elsewhere.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from scrubjay.layout import STATE, Folder
from scrubjay.storage.store import Conflict, Stat, Store

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS


@dataclass(frozen=True)
class Erasure:
    """What a purge asks of each collection. It names a person or a channel, by id."""

    person: str | None = None
    channel: str | None = None
    whole_folders: frozenset[Folder] = frozenset()
    """Everything of these goes: the channel's folder, or the person's DMs and private questions."""

    @property
    def id(self) -> str:
        return self.person or self.channel or ""


Erase = Callable[[Store, "Collection", Erasure], None]


@dataclass(frozen=True)
class Collection:
    """The files under `.state/NAME/`, or the one file `.state/NAME`."""

    name: str
    erase: Erase
    suffix: str = field(default="", kw_only=True)
    keep_seconds: float | None = field(default=None, kw_only=True)
    """A file that has not changed for this long is deleted."""

    @property
    def folder(self) -> str:
        return f"{STATE}/{self.name}"

    def path(self, key: object = None) -> str:
        return (self.folder if key is None else f"{self.folder}/{key}") + self.suffix

    def keys(self, store: Store, under: object = None) -> list[str]:
        paths = store.list(self.folder if under is None else f"{self.folder}/{under}")
        start = len(self.folder) + 1
        return [path[start:].removesuffix(self.suffix) for path in paths if path.endswith(self.suffix)]

    def claims(self, path: str) -> bool:
        return path == self.path() or (path.startswith(f"{self.folder}/") and path.endswith(self.suffix))

    def unchanged_since(self, store: Store, cutoff: float) -> Iterator[tuple[str, Stat]]:
        for path in store.list(self.folder):
            if (stat := store.stat(path)) and stat.modified < cutoff:
                yield path, stat

    def expire(self, store: Store, now: float) -> None:
        if self.keep_seconds is None:
            return
        for path, stat in self.unchanged_since(store, now - self.keep_seconds):
            with suppress(Conflict):
                store.delete(path, expect=stat.version)


def nothing_personal(store: Store, collection: Collection, erasure: Erasure) -> None:
    """The collection holds nothing that anyone said, and nothing about them."""


def in_own_step(store: Store, collection: Collection, erasure: Erasure) -> None:
    """Its erasure needs a lease, Letta or a platform, so `Purge.run` has a step for it."""


def by_person(store: Store, collection: Collection, erasure: Erasure) -> None:
    """For a collection whose keys end in a person's id."""
    for key in collection.keys(store):
        if key.rpartition("/")[2] == erasure.person:
            store.delete(collection.path(key))


def by_content(store: Store, collection: Collection, erasure: Erasure) -> None:
    """For files that cannot be parsed. One goes if its name or its bytes hold the id."""
    for path in store.list(collection.folder):
        if erasure.id in path or ((stored := store.read(path)) and erasure.id.encode() in stored.data):
            store.delete(path)
