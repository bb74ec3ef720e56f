"""`scrubjay memory`"""

import json
from collections.abc import Iterator

import click

from scrubjay.admin.cli.display import one_line, server_named, table, warn_if_not_joined
from scrubjay.admin.cli.environment import open_services
from scrubjay.admin.playground import world
from scrubjay.core.chat import now
from scrubjay.core.errors import Malformed
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.record import Entity, Memory, Scope, fact, note_id
from scrubjay.memory.facts.store import Memories, MemoryFile
from scrubjay.platforms.spec import platform_of
from scrubjay.privacy.forget import as_memory_text, forget, reword
from scrubjay.privacy.plan import person_named
from scrubjay.turn.services import Services

_user = click.option("--user", metavar="ID", help="The person's id on their platform.")


@click.group("memory")
def memory_group() -> None:
    """List, add, edit and delete memories. The bot can keep running, and its next turn sees the change."""


@memory_group.command("list")
@_user
@click.option("--server", metavar="ID", help="Only this server's public ones.")
@click.option("--earlier", is_flag=True, help="Earlier versions too.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def list_memories(user: str | None, server: str | None, earlier: bool, as_json: bool) -> None:
    """List a person's facts and the notes about them, or a server's facts and notes. Oldest first."""
    if user is None and server is None:
        raise click.UsageError("Name a person with --user ID, or a server with --server ID.")
    person, book = user and person_named(user).id, server and server_named(server)
    with open_services() as services:
        found = [
            memory
            for memory in _memories_of(services.memories, person)
            if (not person or memory.is_of(person))
            and (not book or memory.scope.book == book)
            and (earlier or not memory.superseded_by)
        ]
    found.sort(key=lambda memory: memory.date.timestamp() if memory.date else 0)
    if as_json:
        for memory in found:
            click.echo(json.dumps(memory.summary()))
    elif found:
        click.echo(table(["Id", "Date", "Scope", "Origin", "Text"], map(_cells, found)))
    else:
        click.echo("No memory was found. If you expected some, check that this is the id, not a name.")


@memory_group.command()
@_user
@click.option("--server", metavar="ID", required=True, help="The Discord server or Slack workspace.")
@click.argument("text")
def add(user: str | None, server: str, text: str) -> None:
    """Add a fact about a person, as if they had said it in public there. Without --user, add a note."""
    person, book, text = user and person_named(user).id, server_named(server), _checked(text)
    platform, scope = _platform(book, person), Scope(kind="server", book=book)
    if person:
        file = MemoryFile.of_facts(owner := PersonRef(platform, person))
        new = fact(owner, scope, text, "operator", now())
    else:
        file, about = MemoryFile.of_notes(platform, book), (Entity(type="book", id=book),)
        new = Memory(
            id=note_id(book, text), text=text, about=about, scope=scope, date=now(), origin="operator"
        )
    with open_services(needs_workspace=False) as services:
        warn_if_not_joined(services.backlogs, book)
        services.memories.change(file, lambda _: {new.id: new})
        if file.owner:
            services.catch_up_mirror(file.owner)
    click.echo(new.id)


@memory_group.command()
@click.argument("memory_id", metavar="ID")
@click.argument("text")
def edit(memory_id: str, text: str) -> None:
    """Reword a memory. It keeps its id and scope, and what it said becomes an earlier version."""
    text = _checked(text)
    with open_services() as services:
        reword(services, *_find(services, memory_id), text)
    click.echo("Changed.")


@memory_group.command()
@click.argument("memory_id", metavar="ID")
def delete(memory_id: str) -> None:
    """Erase a memory and its earlier versions, as `/memory forget` would."""
    with open_services() as services:
        forget(services, *_find(services, memory_id))
    click.echo("Erased. The messages that it came from stay in the log, and are withheld from the model.")


def _memories_of(memories: Memories, person: str | None) -> Iterator[Memory]:
    """Yield every memory and earlier version. With a person, nobody else's facts are read."""
    if not person:
        return (each for both in memories.each_file() for file in both[::-1] for each in file.oldest_first())
    files = (file for file in memories.files() if not file.owner or file.owner.id == person)
    return (each for file in files for each in memories.with_versions(file))


def _find(services: Services, given: str) -> tuple[MemoryFile, Memory]:
    memories, name = services.memories, given.strip().strip("\"'")
    found = [(file, memory) for file in memories.note_files() if (memory := memories.get(file, name))]
    # Books are few, and people may be thousands.
    if not found:
        looked_up = ((now.file, now.get(name) or earlier.get(name)) for now, earlier in memories.each_file())
        found = [(file, memory) for file, memory in looked_up if memory]
    if len(found) > 1:
        raise Malformed(f"That id is in {' and '.join(file.path for file, _ in found)}. Give each its own.")
    if not found:
        raise Malformed(f"There is no memory {one_line(name)[:60]!r}. `scrubjay memory list` has the ids.")
    return found[0]


def _platform(server: str, person: str | None) -> str:
    if server == world.SERVER:
        return world.PLATFORM
    if person and (platform_of(person) != platform_of(server) or person != person.upper()):
        raise Malformed(f"{person!r} is not the id of a person in that server. Copy it from their profile.")
    return str(platform_of(server))


def _checked(text: str) -> str:
    return as_memory_text(one_line(text))


def _cells(memory: Memory) -> list[str]:
    scope = f"{memory.scope.kind} {memory.scope.book or 'any'}"
    text = memory.text if memory.owner else f"(note) {memory.text}"
    if memory.superseded_by:
        text = f"(earlier) {text}"
    return [memory.id, f"{memory.date:%Y-%m-%d}" if memory.date else "-", scope, memory.origin, text]
