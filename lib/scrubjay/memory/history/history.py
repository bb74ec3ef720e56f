"""What was said, as it stands now. Every reader of the logs and the contexts goes through `History`.

It is the one place that applies edits, deletions, tombstones, denials and retention.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from scrubjay.core.chat import Message, Place, now
from scrubjay.core.json_text import SHAPE_ERRORS
from scrubjay.core.layout import Folder, MessageRef
from scrubjay.memory.history.context_file import ContextFile
from scrubjay.memory.history.log import RECENT_BYTES, ChannelLog, message_of
from scrubjay.memory.history.revisions import Edit, Overlay, Revisions
from scrubjay.rules.policy import LogRule
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.journal import ByteRange, Journal, unflushed_parts
from scrubjay.storage.store import Store
from scrubjay.text.wordings import Wordings

_READS_BEFORE_GUESSING, _GUESSED_NAMES = 3, 10
"""A few messages that are not near the end of a log are looked for by bisection, before all of it is read."""


class Fate(StrEnum):
    """What has become of a message, in the words that `why` shows."""

    UNCHANGED = ""
    EDITED = "edited since"
    DELETED = "deleted"
    FORGOTTEN = "forgotten"
    ERASED = "erased"
    """A purge or retention has erased it, or its author is denied."""


class Checked(NamedTuple):
    message: Message | None
    """None if it may not be read any more."""
    fate: Fate


class History:
    """Reads messages as they stand now, for one use such as a turn.

    It caches, so it must not outlive an erasure.
    """

    def __init__(
        self, store: Store, settings: Settings | None = None, edit_bytes: int | None = RECENT_BYTES
    ) -> None:
        """Start a reading.

        `edit_bytes` is how far back each folder's revisions are read. None reads them all.
        """
        self.store, self._settings, self._edit_bytes = store, settings, edit_bytes
        self._rule = cache(self._load_rule)
        self._wordings = cache(lambda person: Wordings(self.rule.tombstones.wordings.get(person, ())))
        self._edits: dict[Folder, Callable[[], dict[str, Edit]]] = {}
        self._seen: dict[Folder, dict[str, Edit]] = {}
        self._logs: dict[Folder, Future[ChannelLog]] = {}
        self._contexts: dict[Folder, Future[ContextFile]] = {}

    @property
    def rule(self) -> LogRule:
        return self._rule()

    def prefetch(self, folder: Folder, pool: Executor) -> None:
        """Begin to read the ends of a channel's files, since each takes several calls in a row."""
        store = self.store
        parts = pool.submit(unflushed_parts, store).result
        self._logs[folder] = pool.submit(lambda: ChannelLog(store, folder).read_ahead(parts()))
        self._contexts[folder] = pool.submit(lambda: ContextFile(store, folder).read_ahead(parts()))
        edits = pool.submit(lambda: Revisions(store, folder).read_ahead(parts()).edits(self._edit_bytes))
        self._edits[folder] = edits.result

    def log(self, folder: Folder) -> ChannelLog:
        return ahead.result() if (ahead := self._logs.pop(folder, None)) else ChannelLog(self.store, folder)

    def context(self, folder: Folder) -> ContextFile:
        return (
            ahead.result() if (ahead := self._contexts.pop(folder, None)) else ContextFile(self.store, folder)
        )

    def edits(self, folder: Folder) -> dict[str, Edit]:
        """Return the recorded edits and deletions of a folder, by `ts`."""
        read = cache(lambda: Revisions(self.store, folder).edits(self._edit_bytes))
        return self._edits.setdefault(folder, read)()

    def note_seen(self, folder: Folder, edits: Mapping[str, Edit]) -> None:
        """Apply, for this reading, what the platform shows of messages whose edits are not recorded."""
        self._seen.setdefault(folder, {}).update(edits)

    def check(self, message: Message, *folders: Folder) -> Checked:
        """Return a message as it stands. A private question's copy is checked in its channel too."""
        edits = (each.get(message.ts) for f in folders for each in (self._seen.get(f, {}), self.edits(f)))
        edit = next(filter(None, edits), None)
        edited = edit.applied_to(message) if edit and edit.text is not None else message
        if edited.whole_text != message.whole_text:
            # A post that was logged without its title has not changed by getting it.
            is_same = edited.text == message.text and not message.title
            return self._unless_withheld(
                Checked(edited, Fate.UNCHANGED if is_same else Fate.EDITED), *folders
            )
        checked = self._unless_withheld(Checked(message, Fate.UNCHANGED), *folders)
        return Checked(None, Fate.DELETED) if checked.message and edit and edit.text is None else checked

    def current(self, messages: Iterable[Message], *folders: Folder) -> list[Message]:
        return [now for message in messages if (now := self.check(message, *folders).message)]

    def allows(self, message: Message, *folders: Folder) -> bool:
        """As `check`, for a message whose edits are applied already. It reads no revisions."""
        return self._unless_withheld(Checked(message, Fate.UNCHANGED), *folders).message is not None

    def is_withheld(self, names: Iterable[str], *folders: Folder) -> bool:
        return any(self.rule.tombstones.withhold(MessageRef(f, name)) for name in names for f in folders)

    def name_of(self, place: Place) -> str:
        """Return a place's name, unless it is a thread's title that repeats something forgotten."""
        people = self.rule.tombstones.wordings if place.is_thread else ()
        return "" if any(any(self._wordings(each).repeated_by(place.name)) for each in people) else place.name

    def overlays(self, folders: Sequence[Folder], revised: Mapping[Folder, Overlay]) -> dict[Folder, Overlay]:
        """Join the folders' revisions and tombstones, for a search to apply before it ranks."""
        withheld = self.rule.tombstones.as_deletions(folders)
        changed = (folder for folder in folders if folder in revised or folder in withheld)
        return {folder: {**revised.get(folder, {}), **withheld.get(folder, {})} for folder in changed}

    def find(self, names: Collection[str], *folders: Folder, since: float = 0) -> dict[str, Checked]:
        """Look messages up by `ts`, in the folders' logs and then in the first one's context."""
        found: dict[str, Message] = {}
        for journal in (
            *(ChannelLog(self.store, f) for f in set(folders)),
            ContextFile(self.store, folders[0]),
        ):
            found |= _find_in(journal, set(names) - found.keys(), since)
        return {ts: self.check(message, *folders) for ts, message in found.items()}

    def _unless_withheld(self, checked: Checked, *folders: Folder) -> Checked:
        message, tombstones = checked.message, self.rule.tombstones
        assert message is not None
        person, said = message.author.id, message.date.timestamp()
        if any(tombstones.is_purged(person, folder, said) for folder in folders):
            return Checked(None, Fate.ERASED)
        repeated = (
            self._wordings(person).repeated_by(message.whole_text) if person in tombstones.wordings else ()
        )
        if self.is_withheld([message.ts], *folders) or any(
            said <= tombstones.wordings[person][w] for w in repeated
        ):
            return Checked(None, Fate.FORGOTTEN)
        return checked if self.rule.may_record(folders[0], message) else Checked(None, Fate.ERASED)

    def _load_rule(self) -> LogRule:
        with ThreadPoolExecutor(1) as pool:
            tombstones = pool.submit(TOMBSTONES.at(self.store).read)
            return LogRule(self._settings or load_settings(self.store), tombstones.result(), now())


def _find_in(journal: Journal, names: set[str], since: float) -> dict[str, Message]:
    found, missing = dict[str, Message](), set(names)

    def look_in(byte_range: ByteRange) -> None:
        for line in byte_range.with_any("ts", missing):
            with suppress(*SHAPE_ERRORS):
                found.setdefault(line["ts"], message_of(line))
        missing.difference_update(found)

    for count, byte_range in enumerate(journal.byte_ranges() if names else (), 1):
        look_in(byte_range)
        if byte_range.back_to < since:
            break
        is_worth_guessing = count == _READS_BEFORE_GUESSING and len(missing) <= _GUESSED_NAMES
        if is_worth_guessing and isinstance(journal, ChannelLog):
            for likely in journal.likely_ranges(missing):
                look_in(likely)
        if not missing:
            break
    return found
