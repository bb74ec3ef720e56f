"""People's facts and the books' notes, as the console lists and changes them."""

from scrubjay.admin.console.names import Names
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder, MessageRef, asker_of
from scrubjay.memory.facts.record import TO_FORGET, Memory
from scrubjay.memory.facts.store import Contents, MemoryFile
from scrubjay.memory.history.history import Checked, Fate, History
from scrubjay.privacy.forget import forget, reword
from scrubjay.storage.journal import timestamp
from scrubjay.turn.services import Services
from scrubjay.turn.sources.source import Item

PAGE_SIZE = 100


class MemoryPages:
    def __init__(self, services: Services, names: Names) -> None:
        self._services, self._memories, self._names = services, services.memories, names

    def people(self, with_private: bool) -> list[Json]:
        if with_private:
            files = self._memories.files()
        else:
            files = [now.file for now, _ in self._memories.each_file() if self._has_public(now)]
        owners = ((file, file.owner) for file in files if file.owner)
        rows = [
            {"file": file.path, "name": self._names.person(owner.id), "about": f"{owner.platform} {owner.id}"}
            for file, owner in owners
        ]
        return sorted(rows, key=lambda row: row["name"].casefold())

    def books(self, with_private: bool) -> list[Json]:
        return [
            {"file": file.path, "name": self._names.server(str(file.book)), "about": file.platform}
            for file in self._memories.note_files()
            if self._is_shown(file, with_private)
        ]

    def page(self, path: str, text: str, start: int, with_private: bool) -> Json:
        """List a page of a file's memories, newest first, each with its earlier versions."""
        if not (file := self._file(path, with_private)):
            raise Malformed("Nothing to show.")
        current = [
            each
            for each in self._memories.read(file).oldest_first()
            if text.casefold() in each.text.casefold()
        ]
        shown = [each for each in reversed(current) if with_private or self.is_public(file, each)]
        earlier: dict[str, list[Memory]] = {}
        for version in self._memories.read(file.versions).oldest_first():
            if version.superseded_by != TO_FORGET and (with_private or self.is_public(file, version)):
                earlier.setdefault(str(version.superseded_by), []).append(version)
        return {
            "memories": [
                self.row(file, each) | {"earlier": [self.row(file, old) for old in _versions(each, earlier)]}
                for each in shown[start:][:PAGE_SIZE]
            ],
            "next": start + PAGE_SIZE if len(shown) > start + PAGE_SIZE else None,
        }

    def sources(self, path: str, memory_id: str, with_private: bool) -> list[Json]:
        """Look up the messages that a memory came from. It is a call of its own, as it may be slow."""
        _, memory = self._found(path, memory_id, with_private)
        refs = [_where_logged(memory, ref) for ref in memory.source]
        history = History(self._services.store, edit_bytes=None)
        found = (
            (ref, history.find([ref.ts], ref.folder).get(ref.ts, Checked(None, Fate.ERASED))) for ref in refs
        )
        return [{"place": self._place(ref), **Item.of(checked)._asdict()} for ref, checked in found]

    def reword(self, path: str, memory_id: str, text: str) -> None:
        reword(self._services, *self._found(path, memory_id), text)

    def forget(self, path: str, memory_id: str) -> None:
        forget(self._services, *self._found(path, memory_id))

    def row(self, file: MemoryFile, memory: Memory) -> Json:
        scope = memory.scope
        if self.is_public(file, memory):
            where = self._names.server(scope.book) if scope.book else "Every server"
        else:
            where = (
                "DMs and private questions"
                if scope.kind == "personal"
                else f"The private channel {scope.book}"
            )
        return {
            "id": memory.id,
            "text": memory.text,
            "date": memory.date and timestamp(memory.date),
            "origin": memory.origin,
            "where": where,
            "private": not self.is_public(file, memory),
            "sources": len(memory.source),
        }

    def _place(self, ref: MessageRef) -> str:
        return "a private question" if asker_of(ref.folder) else self._names.channel(ref.folder)

    def is_public(self, file: MemoryFile, memory: Memory) -> bool:
        """Whether a memory is public. An old or hand-written note has no scope, so its book decides."""
        return memory.scope.kind == "server" or (not file.owner and self._names.is_server(str(file.book)))

    def _is_shown(self, file: MemoryFile, with_private: bool) -> bool:
        return with_private or self._has_public(self._memories.read(file))

    def _has_public(self, contents: Contents) -> bool:
        return any(self.is_public(contents.file, each) for each in contents.oldest_first())

    def _file(self, path: str, with_private: bool) -> MemoryFile | None:
        """Find a file of memories. One whose memories are all hidden counts as missing."""
        files = (file for file in self._memories.files() if file.path == path)
        return next((file for file in files if self._is_shown(file, with_private)), None)

    def _found(self, path: str, memory_id: str, with_private: bool = True) -> tuple[MemoryFile, Memory]:
        file = self._file(path, with_private)
        memory = file and self._memories.get(file, memory_id)
        if not (file and memory and (with_private or self.is_public(file, memory))):
            raise Malformed("That memory is gone already.")
        return file, memory


def _versions(memory: Memory, earlier: dict[str, list[Memory]]) -> list[Memory]:
    found = [memory]
    for each in found:
        found += earlier.pop(each.id, [])[::-1]
    return found[1:]


def _where_logged(memory: Memory, ref: MessageRef) -> MessageRef:
    """Find a source's place in the logs. A private question is in its asker's folder, not its channel's."""
    return MessageRef(Folder(memory.channel), ref.ts) if asker_of(Folder(memory.channel)) else ref
