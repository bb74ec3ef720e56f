"""Binds the rules on who may read and change a memory to the platform, the settings and the workspace."""

import re
from collections.abc import Callable

from scrubjay.chat import ID_PATTERN, Channel, Destination, Incoming, Person, Place, Trigger, now
from scrubjay.layout import Folder, PersonRef
from scrubjay.memory.access import MemoryAccess
from scrubjay.memory.audience import Audience
from scrubjay.memory.own import OwnMemories
from scrubjay.memory.preferences import PREFERENCES
from scrubjay.memory.standing import Standings
from scrubjay.platforms.platform import Platform
from scrubjay.settings import Settings
from scrubjay.turn.readable import Readable, Standpoint
from scrubjay.turn.services import Services


def standings_in(services: Services, settings: Settings, server: str | None) -> Standings:
    return Standings(lambda person_id: services.is_admin(person_id, settings, server))


def audience_of(platform: Platform, trigger: Trigger, place: Place, is_guest: bool) -> Audience:
    sees_past = not place.may_hide_past or platform.may_read_past(trigger.destination)
    return Audience.of(trigger, place, is_guest, sees_past)


def private_audience(platform: Platform, incoming: Incoming, place: Place) -> Audience:
    """The audience of a command's answer, which is that of a private question from the same place."""
    is_guest = platform.is_guest(incoming.message.author) or bool(incoming.outside_team)
    return audience_of(platform, incoming.model_copy(update={"private": True}), place, is_guest)


def standpoint_of(audience: Audience, place: Place, asked: Destination) -> Standpoint:
    server = None if asked.outside_team else audience.open_server
    private_folder = audience.folder if audience.folder != place.channel.folder else None
    return Standpoint(place.channel.platform, server, place, private_folder, asked, audience.sees_past)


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
        anywhere = Channel(platform=person.platform, id=server, server=server, is_dm=False)
        asker = Person(id=person.id, name=person.id)
        if platform.is_guest(asker):
            return lambda folders: False
        asked = Destination(channel=anywhere, person=asker, ts="0", date=now(), follows="nothing")
        return Readable(
            services.store, platform, settings, Standpoint(person.platform, server, asked=asked)
        ).confirm

    return OwnMemories(services.memories, person, here, can_read_in)
