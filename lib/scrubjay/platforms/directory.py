"""Names of people and channels, and each thread's parent, kept so that nobody need ask the platform."""

import threading
from collections.abc import Mapping

from cachetools import TTLCache, cached
from pydantic import BaseModel

from scrubjay.core.chat import Person
from scrubjay.storage.collection import Erasure
from scrubjay.storage.records import Records, by_editing
from scrubjay.storage.store import Store

RELOAD_SECONDS = 15 * 60


class Names(BaseModel):
    people: dict[str, tuple[str, str]] = {}
    """Each id's user name and display name."""
    is_guest: dict[str, bool] = {}
    """For each person, where a platform has guests."""
    channels: dict[str, str] = {}
    servers: dict[str, str] = {}
    """Each channel's server, where a platform has several."""
    server_names: dict[str, str] = {}
    parents: dict[str, str] = {}
    """The channel that each thread is in, where threads are channels. "" marks a channel that is no thread.

    A purge leaves these ids, so that it still finds a channel's threads when it is resumed.
    """
    servers_with_all_parents: list[str] = []
    """The servers in which the logs from before `parents` existed have been looked up."""


def _drop_name(names: Names, platform: str, erasure: Erasure) -> None:
    for table in (names.people, names.is_guest) if erasure.person else (names.channels, names.servers):
        table.pop(erasure.id, None)


def _own_names(names: Names, platform: str, person: str) -> list[str]:
    return [*names.people.get(person, ()), *(["a guest"] if names.is_guest.get(person) else [])]


DIRECTORY = Records("directory", by_editing(_drop_name, _own_names), Names)
"""The names of people and public channels, who is a guest, and the channel that each Discord thread is in. If
it is lost, it is made again, without the threads that Discord has deleted.
"""


class Directory:
    def __init__(self, store: Store, platform: str) -> None:
        self._record = DIRECTORY.at(store, platform)
        self._names = cached(TTLCache(1, RELOAD_SECONDS), lock=threading.Lock())(self._record.read)

    def person(self, person_id: str) -> Person | None:
        names = self._names().people.get(person_id)
        return Person(id=person_id, name=names[0], display_name=names[1]) if names else None

    def who_is_guest(self) -> Mapping[str, bool]:
        return self._names().is_guest

    def channel_name(self, channel_id: str) -> str | None:
        return self._names().channels.get(channel_id)

    def server_name(self, server: str) -> str | None:
        return self._names().server_names.get(server)

    def channel_name_in(self, server: str | None, channel_id: str) -> str | None:
        """Return the name of a channel of this server only: what is public there is not public in another."""
        is_its_own = server and self._names().servers.get(channel_id) == server
        return self.channel_name(channel_id) if is_its_own else None

    def channels_in(self, server: str | None) -> dict[str, str]:
        """Return the name of each of the server's public channels, by its id."""
        return {each: name for each in self._names().channels if (name := self.channel_name_in(server, each))}

    def threads_of(self, channel_id: str) -> list[str]:
        """Return the ids of the channel's threads that have folders of their own."""
        return [thread for thread, parent in self._record.read().parents.items() if parent == channel_id]

    def parent_of(self, channel_id: str) -> str:
        """Return the id of the channel that a thread is in. Empty for a channel that is not known as one."""
        return self._names().parents.get(channel_id, "")

    def knows_parent_of(self, channel_id: str) -> bool:
        names = self._names()
        return channel_id in names.parents or channel_id in names.channels

    def add_parents(self, parents: Mapping[str, str]) -> None:
        if not parents.items() <= self._names().parents.items():
            self._record.update(lambda names: names.parents.update(parents))
            self._names.cache_clear()

    def has_all_parents(self, server: str) -> bool:
        return server in self._names().servers_with_all_parents

    def note_all_parents(self, server: str) -> None:
        def add(names: Names) -> None:
            names.servers_with_all_parents = sorted({*names.servers_with_all_parents, server})

        self._record.update(add)
        self._names.cache_clear()

    def add(
        self,
        people: list[Person],
        channels: dict[str, str],
        servers: dict[str, str] | None = None,
        server_names: dict[str, str] | None = None,
        is_guest: dict[str, bool] | None = None,
    ) -> None:
        def merge(names: Names) -> None:
            names.people |= {person.id: (person.name, person.display_name) for person in people}
            names.is_guest |= is_guest or {}
            names.channels |= channels
            names.servers |= servers or {}
            names.server_names |= server_names or {}

        self._record.update(merge)
        self._names.cache_clear()
