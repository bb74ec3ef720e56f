"""Names for the console, which also learns them from the turns that it has read."""

from scrubjay.admin.playground import world
from scrubjay.app.review.names import KnownNames
from scrubjay.memory.history.record import TurnRecord
from scrubjay.models.usage import NO_SERVER
from scrubjay.storage.store import Store


class Names:
    """Names people, channels and servers. Where no name is known, a method returns the id."""

    def __init__(self, store: Store) -> None:
        self._known = KnownNames(store)
        self._people = {person.id: person.name for person in world.PEOPLE}
        self._channels: dict[str, str] = {room.channel.folder: room.channel.id for room in world.ROOMS}

    def learn(self, record: TurnRecord) -> None:
        """Remember a turn's names, since Discord lists nobody without its Server Members intent."""
        self._people.setdefault(record.person.id, record.person.display_name or record.person.name)
        if record.channel_name:
            self._channels.setdefault(record.channel.folder, record.channel_name)

    def person(self, person_id: str) -> str:
        return self._known.person(person_id) or self._people.get(person_id) or person_id

    def channel(self, folder: str) -> str:
        name = self._known.channel(folder) or self._channels.get(folder)
        return f"#{name}" if name else folder

    def server(self, server: str) -> str:
        own = {world.SERVER: "Playground", NO_SERVER: "Direct messages"}
        return own.get(server) or self._known.server(server) or server

    def is_server(self, book: str) -> bool:
        return book == world.SERVER or self._known.server(book) is not None
