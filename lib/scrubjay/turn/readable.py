"""Which channels one asker may read from one place. Search, memory and `why` all go by this.

Each reading asks the platform afresh, so a channel that has turned private is out at once.
"""

import re
import threading
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

from scrubjay.chat import ID_PATTERN, Destination, Place
from scrubjay.errors import ToolError
from scrubjay.layout import Folder, channel_id_of, server_folders
from scrubjay.memory.search.corpus import Corpus
from scrubjay.platforms.platform import Platform, Survey
from scrubjay.policy import is_open
from scrubjay.settings import Settings
from scrubjay.storage.store import Store

LOOKUPS_AT_ONCE = 8
MAX_LOOKUPS = 400
"""Of threads, in one reading. Each is a call to the platform, and the others count as private."""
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
        self._store, self._platform, self._settings, self._from = store, platform, settings, standpoint
        name, server, here, private_folder, _, sees_past = standpoint
        self.places: dict[Folder, Place | None] = {}
        """Those that the platform has been asked about. None for one that may not be read."""
        if here:
            self.places[here.channel.folder] = here if sees_past else None
        self.own = [*filter(self.places.get, self.places), *filter(None, [private_folder])]
        self.pattern = server_folders(name, server) if server else ""
        self._survey: Survey | None = None
        self._lookups = 0
        self._asking = threading.Lock()

    @cached_property
    def corpus(self) -> Corpus:
        """The server's."""
        corpus = Corpus.of_server(self.pattern)
        return corpus._replace(listing=self._store.find(corpus.pattern) if self.pattern else {})

    @property
    def candidates(self) -> list[Folder]:
        """Those of the server's logs that are not known to be out of reach."""
        with self._asking:
            can_look_up = bool(self._unlisted(self._logged) and self._survey and self._survey.look_up)
        return [folder for folder in self._logged if self.places.get(folder, can_look_up)]

    def confirm(self, folders: Collection[Folder]) -> bool:
        """Whether the asker may be given something from every one of these places, here."""
        with self._asking:
            unknown = self._unlisted(folders)[: MAX_LOOKUPS - self._lookups]
            if unknown and self._survey and self._survey.look_up:
                self._lookups += len(unknown)
                with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
                    places = pool.map(self._survey.look_up, map(channel_id_of, unknown))
                    self.places.update(zip(unknown, map(self._if_open, places), strict=True))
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

    def _unlisted(self, folders: Iterable[Folder]) -> list[Folder]:
        """Settle the folders that the server's list of channels has, and return the others."""
        # A note that was written by hand may name any folder.
        unknown = sorted(
            f for f in folders if f not in self.places and re.match(ID_PATTERN, channel_id_of(f))
        )
        if not (self._from.server and unknown):
            return []
        self._survey = self._survey or self._platform.survey(
            self._from.server, self._settings, self._from.asked
        )
        for folder in unknown:
            if (channel_id := channel_id_of(folder)) in self._survey.listed:
                self.places[folder] = self._if_open(self._survey.listed[channel_id])
        return [folder for folder in unknown if folder not in self.places]

    def _if_open(self, place: Place | None) -> Place | None:
        return place if place and is_open(self._settings, place) else None


def folder_with(log: str) -> Folder:
    return Folder(log.rpartition("/")[0])
