"""Follows a turn's references to what they point at today. What has been erased since has no text."""

import re
from collections.abc import Collection
from functools import cache, cached_property
from typing import NamedTuple

from scrubjay.chat import now
from scrubjay.history.context_file import ContextFile
from scrubjay.history.log import ChannelLog, line_of
from scrubjay.history.revisions import Revisions
from scrubjay.layout import Folder, MessageRef, PersonRef
from scrubjay.memory.access import MemoryAccess
from scrubjay.memory.knowledge.library import Library
from scrubjay.memory.record import TO_FORGET
from scrubjay.memory.store import MemoryFile
from scrubjay.memory.unlearned import UNLEARNED
from scrubjay.memory.workspace_memory import read_workspace_memory
from scrubjay.review.turns import seconds_in
from scrubjay.settings import EVERY_PLACE, Settings, load_settings
from scrubjay.storage.journal import Journal
from scrubjay.text.json_text import Json, encode
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.record import MemoryGiven, NoteGiven, PassageGiven, RuleGiven, TurnRecord, digest_of
from scrubjay.turn.services import Services

FORGOTTEN, ERASED, DELETED = "forgotten", "erased", "deleted"
NOT_FOR_YOU = "not for you to see now"
_MEMORY_ID = re.compile(r"\b(?:memory-[0-9a-f]{12}|fact-[0-9a-f]{16})\b")


class Item(NamedTuple):
    """One thing that a turn was given or did. All of it is plain text."""

    label: str = ""
    text: str = ""
    note: str = ""
    """What has become of it since."""
    link: str = ""


class Texts:
    """For one reading. It keeps what it has read, so it must not outlive an erasure."""

    def __init__(self, services: Services, access: MemoryAccess | None = None) -> None:
        """`access` is the reader's. The operator has none, and is shown every memory."""
        self._services, self._store, self._access = services, services.store, access
        self.tombstones = TOMBSTONES.at(services.store).read()
        self._overlay = cache(lambda folder: Revisions(services.store, folder).overlay())
        self._memories = cache(services.memories.with_versions)

    def is_purged(self, folder: Folder, record: TurnRecord) -> bool:
        """For a turn that was read before a purge had rewritten its file."""
        return self.tombstones.is_purged(record.person.id, folder, record.date.timestamp())

    def said(self, folder: Folder, line: Json, *also_in: Folder) -> Item:
        """A line of a log or a context. A private question's context has copies from its channel."""
        who, ts = str(line.get("displayName") or line.get("userName") or ""), str(line.get("ts"))
        if any(
            self.tombstones.is_purged(str(line.get("user")), each, seconds_in(line))
            for each in (folder, *also_in)
        ):
            return Item(note=ERASED)
        if any(self.tombstones.withhold(MessageRef(each, ts)) for each in (folder, *also_in)):
            return Item(who, note=FORGOTTEN)
        revised = [overlay[ts] for overlay in map(self._overlay, (folder, *also_in)) if ts in overlay]
        if None in revised:
            return Item(who, note=DELETED)
        return (
            Item(who, str(revised[-1]), "edited since") if revised else Item(who, str(line.get("text", "")))
        )

    def messages(self, refs: Collection[MessageRef]) -> dict[MessageRef, Item]:
        """Those that are still in their folder's log."""
        found = {}
        for folder in {ref.folder for ref in refs}:
            wanted = {ref.ts for ref in refs if ref.folder == folder}
            for ts, line in _lines_of(ChannelLog(self._store, folder), wanted).items():
                found[MessageRef(folder, ts)] = self.said(folder, line)
        return found

    def conversation(self, folder: Folder, channel: Folder, names: list[str], since: float = 0) -> list[Item]:
        """`folder` has the context, which also holds what no log does, such as a reminder."""
        lines: dict[str, Json] = {}
        for journal in (
            *(ChannelLog(self._store, f) for f in {folder, channel}),
            ContextFile(self._store, folder),
        ):
            lines |= _lines_of(journal, set(names) - lines.keys(), since)
        return [self.said(folder, lines[ts], channel) if ts in lines else Item(note=ERASED) for ts in names]

    def fact(self, owner: PersonRef, given: MemoryGiven) -> Item:
        return (
            self._unlearned(owner, given.said)
            if given.said
            else self._memory(MemoryFile.of_facts(owner), given)
        )

    def note(self, platform: str, given: NoteGiven) -> Item:
        return self._memory(MemoryFile.of_notes(platform, given.book), given)

    def names_forgotten_memory(self, text: str, asker: PersonRef) -> bool:
        """As a tool's arguments or result do, by its id."""
        if not (ids := set(_MEMORY_ID.findall(text))):
            return False
        files = MemoryFile.of_facts(asker), *self._services.memories.note_files(asker.platform)
        kept = (each for file in files for each in self._memories(file) if each.superseded_by != TO_FORGET)
        return not ids <= {each.id_when_current for each in kept}

    def rule(self, given: RuleGiven, server: str | None) -> Item:
        is_global = given.place == EVERY_PLACE
        if given.kind == "memory":
            label = "memory.md" if is_global else "This server's memory.md"
            text = read_workspace_memory(self._store, None if is_global else given.place)
        elif given.kind == "instructions":
            label, text = f"instructions.{given.place}", self._settings.instructions.get(given.place, "")
        else:
            label, text = "persona", self._settings.of(server).persona
        is_same = digest_of(text) == given.digest
        return Item(label, text, "" if is_same else "changed since, to this" if text else "removed since")

    def passages(self, given: list[PassageGiven], server: str | None) -> list[Item]:
        library = Library(self._store, self._services.search, server) if server else None
        found = library.at({each.link for each in given}) if library else []
        texts = {(each.link, digest_of(each.text)): each.text for each in found}
        return [
            Item(title, text := texts.get((link, digest), ""), "changed or removed since" * (not text), link)
            for title, link, digest in ((each.title, each.link, each.digest) for each in given)
        ]

    @cached_property
    def _settings(self) -> Settings:
        return load_settings(self._store)

    def _memory(self, file: MemoryFile, given: MemoryGiven) -> Item:
        versions = [
            each
            for each in self._memories(file)
            if each.id_when_current == given.id
            and each.superseded_by != TO_FORGET
            and not self.tombstones.is_purged(
                each.owner or each.author, Folder(each.channel), (each.date or now()).timestamp()
            )
        ]
        if not versions:
            return Item(note=FORGOTTEN)
        memory = next((each for each in reversed(versions) if each.date == given.date), None)
        if self._access and not self._access.may_read(memory or versions[-1]):
            return Item(note=NOT_FOR_YOU)
        if memory is None:
            return Item("", versions[-1].text, "as it is now")
        return Item("", memory.text, "changed since" if memory.superseded_by else "")

    def _unlearned(self, owner: PersonRef, said: MessageRef) -> Item:
        """After its pass, the line is only in its channel's log, which lacks a private question."""
        if self._access and self._access.audience.sender != owner:
            return Item(note=NOT_FOR_YOU)
        waiting = (line for line in UNLEARNED.at(self._store, owner).read().lines if line.said.ref == said)
        if line := next(waiting, None):
            item = self.said(said.folder, line_of(line.said.message))
        elif self.tombstones.withhold(said):
            item = Item(note=FORGOTTEN)
        else:
            item = self.messages([said]).get(said, Item(note="a line that had yet to be learned"))
        return item._replace(label="", note=item.note or "as it was said")


def _lines_of(journal: Journal, names: set[str], since: float = 0) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for byte_range in journal.byte_ranges() if names else ():
        for ts in names - found.keys():
            if line := next((each for each in byte_range.holding(encode(ts)) if each.get("ts") == ts), None):
                found[ts] = line
        if len(found) == len(names) or byte_range.back_to < since:
            break
    return found
