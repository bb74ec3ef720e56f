"""What members have claimed about the group, for an admin to confirm. Rejecting a claim forgets it."""

from scrubjay.admin.console.memories import PAGE_SIZE, MemoryPages
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.memory.facts.record import Memory
from scrubjay.memory.facts.store import Changes, Contents, MemoryFile
from scrubjay.rules.settings import load_settings
from scrubjay.turn.services import Services


class Claims:
    def __init__(self, services: Services, pages: MemoryPages) -> None:
        self._services, self._pages = services, pages

    def waiting(self, with_private: bool) -> Json:
        """List the newest notes that have only a member's word for them."""
        memories, settings = self._services.memories, load_settings(self._services.store)
        found = [
            (file, note)
            for file in memories.note_files()
            for note in memories.read(file).oldest_first()
            if note.scope.kind != "personal" and (with_private or self._pages.is_public(file, note))
            if self._services.authority(settings, note.server).is_claim(note)
        ]
        found.sort(key=lambda each: each[1].date.timestamp() if each[1].date else 0, reverse=True)
        rows = [self._row(*each) for each in found[:PAGE_SIZE]]
        return {"rows": rows, "more": len(found) - len(rows)}

    def confirm(self, path: str, memory_id: str, text: str) -> None:
        """Confirm a claim, if it still has the `text` that the admin was shown."""

        def change(contents: Contents) -> Changes:
            if not (note := contents.get(memory_id)) or note.text != text:
                raise Malformed("That claim has changed or is gone. Load the list again.")
            return {note.id: note.model_copy(update={"is_confirmed": True})}

        if not (
            file := next((each for each in self._services.memories.note_files() if each.path == path), None)
        ):
            raise Malformed("That claim is gone already.")
        self._services.memories.change(file, change)

    def _row(self, file: MemoryFile, note: Memory) -> Json:
        return self._pages.row(file, note) | {
            "file": file.path,
            "person": f"{note.author_name} {note.author}".strip(),
        }
