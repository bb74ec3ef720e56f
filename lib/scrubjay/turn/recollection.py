"""What the agent is told for one turn only: people's blocks, matching notes and the operator's words."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from scrubjay.chat import Person, Place
from scrubjay.memory.audience import Audience
from scrubjay.memory.notes import Entity, Note
from scrubjay.memory.people import LoadedPeople, Remembered
from scrubjay.memory.preferences import preferences_record
from scrubjay.memory.workspace_memory import read_workspace_memory
from scrubjay.turn import prompt
from scrubjay.turn.tools.tool import Scope

MAX_RECALLED_NOTES = 6
MAX_RECALLED_CHARACTERS = 4000


class Recollection(NamedTuple):
    audience: Audience
    channel_id: str
    workspace: str
    rules: list[str]
    """The operator's, for this server and channel."""
    people: list[Remembered]
    notes: list[Note]

    @property
    def has_memory(self) -> bool:
        return bool(self.notes) or any(known.entries for known in self.people)

    def without_memory(self) -> "Recollection":
        return self._replace(notes=[], people=[known._replace(entries=[]) for known in self.people])

    def instructions(self, has_tools: bool, most: int = prompt.UNLIMITED) -> str:
        """With at most `most` characters of each part."""
        sections = [
            prompt.from_operator("Workspace memory", self.workspace[:most]),
            *(prompt.from_operator("Instructions for this place", rules[:most]) for rules in self.rules),
            f"This channel's id is {self.channel_id}." * has_tools,
            _told_notes(self.notes, min(most, MAX_RECALLED_CHARACTERS)),
            prompt.memories(self.people, self.audience.sender, most),
        ]
        return prompt.instructions(sections, has_tools)


def recollect(scope: Scope, place: Place, loaded: LoadedPeople) -> Recollection:
    audience, channel = scope.audience, place.channel
    people = _people(scope)
    with ThreadPoolExecutor(2) as pool:
        workspace = pool.submit(read_workspace_memory, scope.services.store)
        notes = pool.submit(_notes, scope, people)
        remembered = loaded.load(audience, people)
    places = dict.fromkeys(filter(None, [channel.server, place.parent, channel.id]))
    rules = [scope.settings.instructions.get(each, "") for each in places]
    return Recollection(audience, channel.id, workspace.result(), rules, remembered, notes.result())


def _people(scope: Scope) -> list[Person]:
    """The sender, and those mentioned who allow it."""
    message, store = scope.incoming.message, scope.services.store
    mentioned = [person for person in message.mentions if person.id != message.author.id]
    with ThreadPoolExecutor(8) as pool:
        wishes = list(
            pool.map(lambda p: preferences_record(store, scope.audience.platform, p.id).read(), mentioned)
        )
    return [
        message.author,
        *(person for person, wish in zip(mentioned, wishes, strict=True) if not wish.is_private),
    ]


def _notes(scope: Scope, people: list[Person]) -> list[Note]:
    about = [Entity(type="user", id=person.id) for person in people]
    about.append(Entity(type="channel", id=scope.incoming.channel.id))
    best = scope.services.notes.recall(scope.audience.notes, scope.incoming.message.text, about)
    return best[:MAX_RECALLED_NOTES]


def _told_notes(notes: list[Note], room: int) -> str:
    chosen = []
    for note in notes:
        if (size := len(prompt.notes([note]))) <= room:
            chosen.append(note)
            room -= size
    return f"# Notes that may help\n{prompt.notes(chosen)}" if chosen else ""
