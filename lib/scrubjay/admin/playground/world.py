"""The playground's people and channels. No I/O."""

from typing import NamedTuple

from scrubjay.core.chat import Channel, Person, Place
from scrubjay.core.errors import Malformed
from scrubjay.core.layout import Folder, PersonRef, private_folder

PLATFORM = "playground"
SERVER = "sandbox"

BOT = Person(id="scrubjay", name="Scrubjay")
ADA, BO, CY, GUEST = (Person(id=name.lower(), name=name) for name in ("Ada", "Bo", "Cy", "Guest"))
PEOPLE = (ADA, BO, CY, GUEST)
"""Guest is whoever types in `scrubjay chat`."""
ADMINS = (ADA, GUEST)


class Room(NamedTuple):
    place: Place
    members: tuple[Person, ...]

    @property
    def channel(self) -> Channel:
        return self.place.channel


def _channel(channel_id: str, is_dm: bool = False) -> Channel:
    return Channel(platform=PLATFORM, id=channel_id, server=None if is_dm else SERVER, is_dm=is_dm)


def dm_of(person: Person) -> Room:
    return Room(Place.private(_channel(f"dm-{person.id}", is_dm=True)), (person,))


def _public(name: str) -> Room:
    return Room(Place(channel=_channel(name), name=name, is_public=True, books=(SERVER,)), PEOPLE)


FORUM = _public("help")
"""As on Slack, it is one channel, in which each message opens a post."""
ROOMS = (
    _public("general"),
    FORUM,
    Room(Place.private(_channel("planning"), "planning"), (ADA, CY)),
    *map(dm_of, PEOPLE),
)


class Seat(NamedTuple):
    """A person in a room that they may read."""

    person: Person
    room: Room

    @classmethod
    def of(cls, person_id: object, channel_id: object) -> "Seat":
        for room in ROOMS:
            for person in room.members:
                if (person.id, room.channel.id) == (person_id, channel_id):
                    return cls(person, room)
        raise Malformed("That person is not in that channel.")

    def folder(self, private: bool) -> Folder:
        """Where this person's open messages, or their private questions, are logged."""
        asker = PersonRef(PLATFORM, self.person.id)
        return private_folder(asker, self.room.place.books[0]) if private else self.room.channel.folder


def as_id(given: str) -> str:
    """The id of the playground's person with that name. Any other text is returned as it is."""
    name = given.strip().lstrip("@").lower()
    return name if name in (person.id for person in PEOPLE) else given
