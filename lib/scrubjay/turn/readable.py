"""Which channels one asker may read from one place. Search, memory and `why` all go by this.

Each reading asks the platform afresh, so a channel that has turned private is out at once.
"""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from scrubjay.chat import Destination, Place, Viewer
from scrubjay.errors import ToolError
from scrubjay.layout import Folder, channel_id_of, server_folders
from scrubjay.memory.search.corpus import Corpus
from scrubjay.platforms.platform import Platform
from scrubjay.settings import Settings
from scrubjay.storage.store import Store

NO_SUCH_CHANNEL = (
    "No channel of that name can be read from here. Leave channel out, or give a public one. "
    "A thread goes by its id."
)
NO_HISTORY_HERE = "The asker may not read this channel's history."


class Standpoint(NamedTuple):
    """Who looks, and from where. The operator has only a server."""

    platform: str
    server: str | None
    """None where the server's other channels may not be read."""
    here: Place | None = None
    private_folder: Folder | None = None
    """That of the asker's private questions, in one of those."""
    asked: Destination | None = None
    sees_past: bool = True
    """The asker may read the earlier messages of the channel that they are in."""


class Readable:
    def __init__(self, store: Store, platform: Platform, settings: Settings, standpoint: Standpoint) -> None:
        self._store, self._from = store, standpoint
        name, server, here, private_folder, _, sees_past = standpoint
        self.places: dict[Folder, Place | None] = {}
        """Those that the platform has been asked about. None for one that may not be read."""
        if here:
            self.places[here.channel.folder] = here if sees_past else None
        self.own = [*filter(self.places.get, self.places), *filter(None, [private_folder])]
        self.pattern = server_folders(name, server) if server else ""
        viewer = (standpoint.asked or Viewer.in_server(name, server)) if server else None
        self._access = platform.access(viewer, settings) if viewer else None

    @cached_property
    def corpus(self) -> Corpus:
        """The server's."""
        corpus = Corpus.of_server(self.pattern)
        return corpus._replace(listing=self._store.find(corpus.pattern) if self.pattern else {})

    @property
    def candidates(self) -> list[Folder]:
        """Those of the server's logs that are not known to be out of reach."""
        self._ask(self._logged, look_up=False)
        return [folder for folder in self._logged if self.places.get(folder, True)]

    def confirm(self, folders: Collection[Folder]) -> bool:
        """Whether the asker may be given something from every one of these places, here."""
        self._ask(folders, look_up=True)
        return all(map(self.places.get, folders))

    def named(self, given: str) -> Folder:
        """With no name, this channel. One that may not be read is refused like one that does not exist."""
        # Also as a mention, which on Slack may end in the name.
        name = re.sub(r"^<?#|(\|.*)?>$", "", given.strip().strip("\"'")).casefold()
        if not name and (here := self._from.here):
            if not self.places[here.channel.folder]:
                raise ToolError(NO_HISTORY_HERE)
            return here.channel.folder
        if not self._known_as(name):
            self.confirm({folder for folder in self.candidates if channel_id_of(folder).casefold() == name})
        if folder := self._known_as(name):
            return folder
        raise ToolError(NO_SUCH_CHANNEL)

    def _known_as(self, name: str) -> Folder | None:
        for folder, place in self.places.items():
            if place and name in (place.channel.id.casefold(), place.name.casefold(), folder.casefold()):
                return folder
        return None

    @cached_property
    def _logged(self) -> list[Folder]:
        return [folder_with(log) for log in self.corpus.listing or ()]

    def _ask(self, folders: Iterable[Folder], look_up: bool) -> None:
        ids = {f: channel_id_of(f) for f in folders if f not in self.places}
        if self._access:
            known = self._access.readable(set(ids.values()), look_up)
            self.places.update({folder: known[each] for folder, each in ids.items() if each in known})


def folder_with(log: str) -> Folder:
    return Folder(log.rpartition("/")[0])
