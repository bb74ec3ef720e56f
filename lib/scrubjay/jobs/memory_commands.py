"""What a person can see, hide and erase of what is kept about them."""

from contextlib import suppress
from itertools import islice

from scrubjay.agents.agent import AgentError
from scrubjay.chat import Command
from scrubjay.errors import ConfigError
from scrubjay.memory.audience import Audience
from scrubjay.memory.place import PlaceMemories
from scrubjay.memory.preferences import PREFERENCES, Preferences
from scrubjay.memory.record import Entity, Scope
from scrubjay.settings import Settings
from scrubjay.turn.services import Services

MAX_SHOWN_NOTES = 100
ELSEWHERE = "Notes that were made in another server or private channel can be shown and erased only there."
FORGET_WARNING = (
    "This erases everything that `memory show` lists here, and cannot be undone. "
    "Your messages, and our conversations so far, stay: whoever runs me can purge those."
)


def show(services: Services, settings: Settings, command: Command) -> str:
    sender = command.incoming.sender
    # Only to take in what an operator has typed into a block.
    with suppress(AgentError, ConfigError):
        services.mirror.sync(sender)
    sections: dict[str, list[str]] = {}
    for fact in sorted(services.memories.facts(sender), key=lambda fact: fact.scope.kind != "server"):
        sections.setdefault(_heading(fact.scope), []).append(fact.text)
    notes = _own_memories(services, settings, command).find_notes(Entity(type="user", id=sender.id))
    sections["Notes about you that can be read here"] = [
        " ".join(note.text.split()) for note in islice(notes, MAX_SHOWN_NOTES)
    ]
    parts = ["\n- ".join([f"**{heading}**", *lines]) for heading, lines in sections.items() if lines]
    if older := sum(1 for _ in notes):
        parts.append(f"There are {older} older notes too.")
    return "\n\n".join([*(parts or ["I have nothing about you that can be shown here."]), ELSEWHERE])


def forget(services: Services, settings: Settings, command: Command) -> str:
    """The first sync takes in any typed line, so that it goes too. The second empties the blocks."""
    services.mirror.sync(command.incoming.sender)
    _own_memories(services, settings, command).forget_sender()
    services.mirror.sync(command.incoming.sender)
    return f"Done. I have erased what `memory show` listed here.\n\n{ELSEWHERE}"


def switch_private(services: Services, settings: Settings, command: Command) -> str:
    given = command.incoming.ref

    def switch(preferences: Preferences) -> None:
        if preferences.switched_by not in (str(given), given.ts):
            preferences.is_private, preferences.switched_by = not preferences.is_private, str(given)

    if PREFERENCES.at(services.store, command.incoming.sender).update(switch).is_private:
        return "Your memory now loads only for your own messages. Give this command again to undo that."
    return "Your memory loads again when someone mentions you."


def _own_memories(services: Services, settings: Settings, command: Command) -> PlaceMemories:
    """As a private question from here would have them."""
    incoming, platform = command.incoming, services.platforms[command.incoming.channel.platform]
    place, is_guest = platform.locate(incoming.channel, settings), platform.is_guest(incoming.message.author)
    audience = Audience.of(incoming.model_copy(update={"private": True}), place, is_guest)
    return PlaceMemories(services.memories, audience, incoming.ref, services.clock.now())


def _heading(scope: Scope) -> str:
    known = {"server": "Said in public", "personal": "Said in DMs and private questions"}
    return known.get(scope.kind) or f"Said in the private channel {scope.book}"
