"""Which channels one asker may read from one place, for the length of one search.

The platform is asked each time, so a channel that has turned private is out at once.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

from scrubjay.chat import Destination, Place
from scrubjay.errors import ToolError
from scrubjay.layout import Folder, channel_id_of, server_folders
from scrubjay.memory.search.corpus import Corpus
from scrubjay.platforms.platform import Platform, Survey
from scrubjay.policy import is_open
from scrubjay.settings import Settings
from scrubjay.storage.store import Store

LOOKUPS_AT_ONCE = 8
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


class Readable:
    def __init__(self, store: Store, platform: Platform, settings: Settings, standpoint: Standpoint) -> None:
        self._store, self._platform, self._settings, self._from = store, platform, settings, standpoint
        name, server, here, private_folder, asked = standpoint
        self.places: dict[Folder, Place | None] = {}
        """Those that the platform has been asked about. None for one that may not be read."""
        if here:
            self.places[here.channel.folder] = here if not asked or platform.may_read_past(asked) else None
        self.own = [*filter(self.places.get, self.places), *filter(None, [private_folder])]
        self.pattern = server_folders(name, server) if server else ""

    @cached_property
    def corpus(self) -> Corpus:
        """The server's."""
        corpus = Corpus.of_server(self.pattern)
        return corpus._replace(listing=self._store.find(corpus.pattern) if self.pattern else {})

    @property
    def candidates(self) -> list[Folder]:
        """Those of the server's logs that are not known to be out of reach."""
        can_look_up = bool(self._survey.look_up)
        return [folder for folder in self._logged if self.places.get(folder, can_look_up)]

    def confirm(self, folders: set[Folder]) -> bool:
        """Asks about those that the list left out. True if all may be read."""
        look_up, unknown = self._survey.look_up, sorted(folders - self.places.keys())
        if look_up and unknown:
            with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
                places = pool.map(look_up, map(channel_id_of, unknown))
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

    @cached_property
    def _survey(self) -> Survey:
        others = [folder for folder in self._logged if folder not in self.places]
        if not (self._from.server and others):
            return Survey({})
        survey = self._platform.survey(self._from.server, self._settings, self._from.asked)
        for folder in others:
            if (channel_id := channel_id_of(folder)) in survey.listed:
                self.places[folder] = self._if_open(survey.listed[channel_id])
        return survey

    def _if_open(self, place: Place | None) -> Place | None:
        return place if place and is_open(self._settings, place) else None


def folder_with(log: str) -> Folder:
    return Folder(log.rpartition("/")[0])
