"""Adds a source, reads it again, or removes it. One process at a time changes a source, under its lease."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scrubjay.core.clock import SYNC_SECONDS
from scrubjay.core.errors import Malformed
from scrubjay.documents.document import MIB
from scrubjay.documents.isolation import end_idle_child
from scrubjay.memory.knowledge.changes import Changes, Outcome, digest_of
from scrubjay.memory.knowledge.folder import read_folder
from scrubjay.memory.knowledge.library import Library
from scrubjay.memory.knowledge.own_files import OwnFiles
from scrubjay.memory.knowledge.sources import (
    PROGRESS,
    SOURCES,
    Progress,
    Source,
    find_source,
    forget_source,
    save_source,
)
from scrubjay.memory.workspace import Workspace
from scrubjay.rules.settings import load_settings
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS
from scrubjay.storage.lease import Lease

EVERY_SECONDS = DAY_SECONDS
RETRY_SECONDS = 3 * HOUR_SECONDS
"""When a source is due again after a fault, or after a step whose job may get lost."""
STEP_BYTES = 16 * MIB
"""A step ends once it has this much of new passages, which wait in a worker's memory.

Limit (Knowledge): One step of a sync gathers up to {} MiB of new passages. Past it, the next step goes on.
"""


class Sync:
    """Changes one server's knowledge. `outcome` adds up what its calls have done."""

    def __init__(self, workspace: Workspace, server: str) -> None:
        self._workspace, self._store, self._server = workspace, workspace.store, server
        self.library = Library(workspace.store, workspace.search, server)
        self.outcome = Outcome()
        self.has_changed = False

    def sources(self) -> list[Source]:
        """List the server's sources. A folder is one while it has documents, even from before the record."""
        saved = {
            each.address: each
            for each in SOURCES.at(self._store).read().sources
            if each.server == self._server
        }
        found = {address: each for address, each in saved.items() if each.kind != "folder"}
        for first, _ in self.library.documents().values():
            found[first.source] = saved.get(first.source) or Source(
                server=self._server,
                address=first.source,
                base_url=first.base_url,
                drops_extension=first.drops_extension,
            )
        return [found[address] for address in sorted(found)]

    def lease(self, key: str, wait_seconds: float = 0) -> Lease:
        return Lease(
            self._store, f"syncs/{key}", self._workspace.config.lease_seconds, wait_seconds=wait_seconds
        )

    def read(self, source: Source, part: Path | None = None) -> Source:
        """Read all of a source now. Returns it with its new state. `part` is as for `read_folder`."""
        with self.lease(source.key, wait_seconds=3 * SYNC_SECONDS) as lease:
            if source.kind == "folder":
                with self._changes(source, lease) as changes:
                    read_folder(changes, part)
                source = source.model_copy(update={"synced": self._workspace.clock.time()})
                (save_source if changes.held else forget_source)(self._store, source)
                return source
            is_done = self.step(source, lease, starts_again=True)
            while not is_done:
                is_done = self.step(find_source(self._store, source.key) or source, lease)
            return find_source(self._store, source.key) or source

    def step(self, source: Source, lease: Lease, starts_again: bool = False) -> bool:
        """Read on in a site or a repository, for a bounded time and memory. True once the sync has ended."""
        # Imported here, since most processes fetch nothing.
        from scrubjay.documents.pages.visitor import Unavailable, Visitor
        from scrubjay.memory.knowledge.repository import read_repository
        from scrubjay.memory.knowledge.site import Crawl

        clock, record = self._workspace.clock, PROGRESS.at(self._store, source.key)
        (settings := load_settings(self._store)).require_valid()
        recipe = digest_of(source.model_dump_json(exclude={"synced", "due", "fault"}).encode())
        if (progress := record.read()).recipe != recipe:
            progress = Progress(recipe=recipe)
        elif starts_again and progress.waiting:
            progress.waiting, progress.commit = [], ""
        fault, deadline = "", clock.monotonic() + SYNC_SECONDS
        try:
            with self._changes(source, lease) as changes:

                def is_over() -> bool:
                    return clock.monotonic() >= deadline or changes.pending_bytes >= STEP_BYTES

                try:
                    if source.kind == "site":
                        Crawl(changes, progress, Visitor(settings.fetch_hosts, clock)).step(is_over)
                    else:
                        read_repository(changes, progress, settings.fetch_hosts, is_over)
                except Unavailable as error:
                    fault, progress.waiting, progress.commit = str(error), [], ""
        except Malformed as error:
            # The server's knowledge is full, so nothing of this step was stored.
            fault, progress = str(error), Progress()
        # The passages were stored first, so a step that is cut short is only done again.
        record.update(lambda saved: vars(saved).update(vars(progress)))
        now, is_done = clock.time(), not progress.waiting
        state = {"due": now + RETRY_SECONDS, "fault": fault if is_done else source.fault}
        if is_done and not fault:
            state |= {"synced": now, "due": now + EVERY_SECONDS}
        save_source(self._store, source.model_copy(update=state))
        return is_done

    def remove(self, source: Source, files: set[str] | None = None) -> int:
        """Remove a source, or some of its files, which a sync then leaves out. Returns how many went."""
        with self.lease(source.key, wait_seconds=3 * SYNC_SECONDS):
            held = {
                file
                for file, (first, _) in self.library.documents().items()
                if first.source == source.address
            }
            gone = held if files is None else held & files
            if gone == held:
                forget_source(self._store, source)
            else:
                save_source(
                    self._store, source.model_copy(update={"removed": (*source.removed, *sorted(gone))})
                )
            self.library.replace(gone)
            return len(gone)

    @contextmanager
    def _changes(self, source: Source, lease: Lease) -> Iterator[Changes]:
        with tempfile.TemporaryFile() as pending:
            changes = Changes(self.library, source, OwnFiles(self._workspace.config), self.outcome, pending)
            try:
                yield changes
            finally:
                # Indexing needs the memory that the reader's process holds.
                end_idle_child()
            lease.check()
            self.has_changed |= changes.save()
