"""Binds the rules on who may read and change a memory to the platform, the settings and the workspace."""

import re
from collections.abc import Callable

from scrubjay.chat import ID_PATTERN, Destination, Incoming, Person, Place, Trigger, Viewer
from scrubjay.layout import Folder, PersonRef, channel_id_of
from scrubjay.memory.access import MemoryAccess
from scrubjay.memory.audience import Audience
from scrubjay.memory.own import OwnMemories
from scrubjay.memory.preferences import PREFERENCES
from scrubjay.memory.standing import Standings
from scrubjay.platforms.access import Access
from scrubjay.settings import Settings
from scrubjay.turn.readable import Readable, Standpoint
from scrubjay.turn.services import Services


def standings_in(services: Services, settings: Settings, server: str | None) -> Standings:
    return Standings(lambda person_id: services.is_admin(person_id, settings, server))


def audience_of(access: Access, trigger: Trigger, place: Place) -> Audience:
    return Audience.of(trigger, place, access.is_guest(), access.sees_past(place))


def private_audience(access: Access, incoming: Incoming, place: Place) -> Audience:
    """The audience of a command's answer, which is that of a private question from the same place."""
    return audience_of(access, incoming.model_copy(update={"private": True}), place)


def standpoint_of(audience: Audience, place: Place, asked: Destination) -> Standpoint:
    private_folder = audience.folder if audience.folder != place.channel.folder else None
    return Standpoint(
        place.channel.platform, audience.open_server, place, private_folder, asked, audience.sees_past
    )


def memory_access(
    services: Services, settings: Settings, audience: Audience, place: Place, asked: Destination
) -> MemoryAccess:
    # A guest may search no other channel, but their own facts from those need the same check.
    standpoint = standpoint_of(audience, place, asked)._replace(server=place.channel.server)
    readable = Readable(services.store, services.platforms[standpoint.platform], settings, standpoint)
    return MemoryAccess(
        audience, readable.confirm, lambda person: PREFERENCES.at(services.store, person).read()
    )


def own_memories(
    services: Services, settings: Settings, person: PersonRef, here: MemoryAccess | None
) -> OwnMemories:
    def can_read_in(server: str) -> Callable[[set[Folder]], bool]:
        if not ((platform := services.platforms.get(person.platform)) and re.match(ID_PATTERN, server)):
            return lambda folders: False
        viewer = Viewer.in_server(person.platform, server, Person(id=person.id, name=person.id))
        access = platform.access(viewer, settings)
        if access.is_guest():
            return lambda folders: False

        def can_read(folders: set[Folder]) -> bool:
            ids = set(map(channel_id_of, folders))
            return all(map(access.readable(ids).get, ids))

        return can_read

    return OwnMemories(services.memories, person, here, can_read_in)
