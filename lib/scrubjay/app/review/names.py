"""The names that the workspace has cached, for ids on any platform."""

from functools import cache, partial

from scrubjay.core.layout import Folder, channel_id_of, platform_in
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.spec import PLATFORMS
from scrubjay.storage.store import Store


class KnownNames:
    """Looks up cached names. Each method gives None for a name that is not known."""

    def __init__(self, store: Store) -> None:
        self._of = cache(partial(Directory, store))

    def person(self, person_id: str) -> str | None:
        people = filter(None, (self._of(platform).person(person_id) for platform in PLATFORMS))
        return next((person.display_name or person.name for person in people), None)

    def channel(self, folder: str) -> str | None:
        return self._of(platform_in(Folder(folder))).channel_name(channel_id_of(Folder(folder)))

    def server(self, server: str) -> str | None:
        return next(filter(None, (self._of(platform).server_name(server) for platform in PLATFORMS)), None)
