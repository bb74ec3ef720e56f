"""A server's current decisions and announcements, for a digest or an outside program."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from scrubjay.core.chat import Channel, Person, Place
from scrubjay.core.layout import channel_id_of
from scrubjay.memory.facts.record import Memory
from scrubjay.memory.facts.store import Memories, MemoryFile
from scrubjay.platforms.access import Access
from scrubjay.platforms.platform import Platform


class Decided(NamedTuple):
    note: Memory
    """It has the text, the label, and the `reference` for a record."""
    place: Place
    """The channel that it was said in, or that its thread is in."""
    author: Person
    date: datetime
    link: str


def decisions_between(
    memories: Memories, platform: Platform, access: Access, since: datetime, until: datetime | None = None
) -> list[Decided]:
    """List those of a period, oldest first. `access` names the server, and the viewer who is to read them."""
    notes = _current(memories, access, "")
    wanted = (each for each in notes if each.date and since <= each.date <= (until or each.date))
    return sorted(_readable(wanted, platform, access), key=lambda each: each.date)


def search_decisions(
    memories: Memories, platform: Platform, access: Access, query: str, limit: int = 10
) -> list[Decided]:
    """Find those that match a text, best first."""
    return list(islice(_readable(_current(memories, access, query), platform, access), limit))


def _current(memories: Memories, access: Access, query: str) -> Iterator[Memory]:
    here = access.viewer.channel
    if here.server and not access.is_guest():
        file = MemoryFile.of_notes(here.platform, here.server)
        ended = memories.read(file).reversed_ids
        for note in memories.find([file], None, query):
            if note.label in ("decision", "announcement") and note.id not in ended:
                yield note


def _readable(notes: Iterable[Memory], platform: Platform, access: Access) -> Iterator[Decided]:
    """Keep the notes whose channels the viewer and the server's ordinary members can all read now."""
    here = access.viewer.channel
    for note in notes:
        ids = sorted(map(channel_id_of, note.places))
        known = access.readable(ids)
        places = [place for each in ids if (place := known.get(each))]
        if not (note.date and note.source and ids and len(places) == len(ids)):
            continue
        # A note that was written by hand may have any ids.
        with suppress(ValueError):
            said = note.source[0]
            channel = Channel(
                platform=here.platform, id=channel_id_of(said.folder), server=here.server, is_dm=False
            )
            author = Person(id=note.author, name=note.author_name or note.author)
            yield Decided(note, places[0], author, note.date, platform.link(channel, said.ts, note.thread))
