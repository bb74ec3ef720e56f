"""Erases one person or one channel everywhere. Every step is safe to repeat after a crash."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

from pydantic import BaseModel

from scrubjay.core.chat import Trigger, now
from scrubjay.core.layout import (
    PRIVATE,
    Folder,
    asker_of,
    attachments_path,
    context_path,
    folders_among,
    log_path,
)
from scrubjay.core.threads import side_by_side
from scrubjay.memory.facts.mirror import is_erased_whole
from scrubjay.memory.facts.unlearned import UNLEARNED
from scrubjay.memory.history.cursor import BACKFILL
from scrubjay.memory.search.corpus import stored_vectors
from scrubjay.memory.workspace import Workspace
from scrubjay.privacy.leftovers import erase_old_home, wait_for_writers, work_to_erase
from scrubjay.privacy.plan import PURGES, Plan, Subject, journals_of
from scrubjay.privacy.provenance import Follower
from scrubjay.privacy.retention import erase_history, files_of
from scrubjay.rules.tombstones import TOMBSTONES, Tombstones
from scrubjay.storage.collection import Collection
from scrubjay.storage.lease import Lease
from scrubjay.storage.rewrite import UNFLUSHED, WAIT_SECONDS, Journals
from scrubjay.tools.calendar import REMINDERS
from scrubjay.turn.conversation import CONVERSATIONS, conversation_lease
from scrubjay.turn.digest import CATCH_UPS
from scrubjay.turn.pending import PENDING


class Findings(BaseModel):
    """What the operator is shown."""

    counts: Counter[str] = Counter()
    unreadable: Counter[str] = Counter()
    """Lines that are kept because nobody can tell whose they are, by file."""


class Purge:
    def __init__(self, services: Workspace, subject: Subject, collections: Sequence[Collection]) -> None:
        self._services = services
        self._store = services.store
        self._collections = collections
        self._path = PURGES.path(f"{subject.kind}/{subject.name}")
        saved = self._store.read(self._path)
        self.is_resumed = saved is not None
        self.plan = Plan.model_validate_json(saved.data) if saved else Plan(subject=subject)
        self._follower = Follower(self._store, self.plan, self.plan.erasure.person or "")

    def scan(self, *, counts_lines: bool = True) -> Findings:
        """Add what there is to erase to the plan, which keeps whatever an earlier attempt has found."""
        store, plan, findings = self._store, self.plan, Findings()
        folders = folders_among(paths := store.list(""))
        names = (
            plan.find_persons_lines(store, Journals(store), folders) if plan.subject.kind == "user" else set()
        )
        if plan.subject.kind == "channel":
            plan.find_channels_lines(store, folders)
        self._find_memories(findings)
        for trigger in work_to_erase(self._services, plan).values():
            findings.counts["waiting or set-aside jobs"] += 1
            if trigger:
                plan.add_message(trigger.channel.folder, trigger.message.ts)
        self._follower.follow(folders, names)
        plan.folders |= set(chain(*plan.messages.values())).intersection(folders)
        found = plan.whole_folders | plan.folders
        journals = Journals(store)
        # A private question may hold the bot's answers to the person, and nothing of their own.
        to_read = [f for f in folders if (counts_lines if f in found else asker_of(f))]
        for own in side_by_side(partial(self._count_lines, journals, paths), to_read):
            findings.counts.update(own.counts)
            findings.unreadable.update(own.unreadable)
        return findings

    def run(self, announce: Callable[[str], object]) -> None:
        """Erase it all. Call `scan` first. Raises Busy if a turn or another purge will not make way."""
        services, seconds = self._services, self._services.config.lease_seconds
        with Lease(self._store, "purge", seconds, wait_seconds=seconds):
            self._save()
            announce("Waiting for running turns.")
            self._withdraw_work()
            wait_for_writers(services, [CONVERSATIONS.name, BACKFILL.name, UNLEARNED.name])
            self.scan(counts_lines=False)
            self._save()
            announce("Erasing facts, notes and blocks.")
            services.mirror.erase(self.plan.erasure, self._erase_memories)
            # A turn that began before the memories and answers were gone may have drawn on them.
            with services.models.erasing_leftovers():
                wait_for_writers(services, [CONVERSATIONS.name, UNLEARNED.name, CATCH_UPS])
                announce("Erasing what is left in Letta.")
                # Before any conversation is deleted, since Letta keeps the rows of a deleted one as they are.
                services.models.agent.refresh_stored_prompts()
            if not services.config.letta_is_embedded:
                erase_old_home(self._store)
            self.scan(counts_lines=False)
            self._save()
            announce("Erasing lines and files.")
            folders = sorted(self.plan.folders | self.plan.whole_folders)
            services.search.drop(*side_by_side(self._erase_folder, folders))
            announce("Erasing reminders, counts and names.")
            for collection in self._collections:
                collection.personal.erase(self._store, collection, self.plan.erasure)
            self._store.delete(self._path)

    def _find_memories(self, findings: Findings) -> None:
        services, plan, erasure = self._services, self.plan, self.plan.erasure
        for both in services.memories.each_file():
            for memory in filter(plan.erases_memory, chain(*(each.oldest_first() for each in both))):
                plan.records.add(memory.id)
                kind = "facts" if memory.owner else "notes"
                findings.counts["earlier versions" if memory.superseded_by else kind] += 1
        for folder in REMINDERS.keys(self._store):
            for event in REMINDERS.at(self._store, folder).read().events.values():
                if event.is_erased(folder, erasure):
                    plan.records.add(event.id)
                    findings.counts["events"] += 1
        findings.counts["memory blocks"] = sum(
            is_erased_whole(ref, erasure) for ref in services.mirror.all_blocks().values()
        )

    def _count_lines(self, journals: Journals, paths: list[str], folder: Folder) -> Findings:
        """Count what goes from a folder, and add it to the plan if anything does. `paths` are sorted."""
        plan, findings = self.plan, Findings()
        # "0" is the character after "/".
        own = paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")]
        files = {path for path in own if plan.erases_file(folder, path)}
        for kind, path in ("log lines", log_path(folder)), ("context lines", context_path(folder)):
            for line in journals.lines(path):
                if folder in plan.whole_folders or plan.erases_line(folder, line):
                    findings.counts[kind] += 1
                    files.update(files_of(line))
                    plan.folders.add(folder)
                elif not line and folder in plan.folders:
                    findings.unreadable[path] += 1
        findings.counts["attachments"] += len(files)
        return findings

    def _save(self) -> None:
        plan, date = self.plan, now()

        def add(tombstones: Tombstones) -> None:
            tombstones.people |= {plan.subject.name: date} if plan.subject.kind == "user" else {}
            tombstones.wordings.pop(plan.subject.name, None)
            tombstones.folders |= {folder: date for folder in plan.whole_folders if not asker_of(folder)}
            tombstones.messages |= {answer for answer in plan.answers if not answer.startswith(f"{PRIVATE}/")}

        TOMBSTONES.at(self._store).update(add)
        self._store.write(self._path, plan.model_dump_json().encode())

    def _withdraw_work(self) -> None:
        for path, trigger in work_to_erase(self._services, self.plan).items():
            if trigger and (trigger.must_report_failure or PENDING.claims(path)):
                self._withdraw_question(path, trigger)
            else:
                self._store.delete(path)

    def _withdraw_question(self, path: str, trigger: Trigger) -> None:
        """Delete a waiting question and mark it as answered, or the next backfill would ask it again."""
        with conversation_lease(self._services, trigger.conversation, WAIT_SECONDS):
            record = CONVERSATIONS.at(self._store, trigger.conversation)
            record.update(lambda state: state.answered.update({trigger.message.ts: time.time()}))
            self._store.delete(path)

    def _erase_memories(self) -> None:
        memories, erases = self._services.memories, self.plan.erases_memory
        for current, earlier in memories.each_file():
            if (file := current.file).owner and self.plan.subject.is_person(file.owner.id):
                # The person's files are deleted whole, so that unreadable lines go too.
                for path in *stored_vectors(self._store, file.vectors), file.versions.path, file.path:
                    self._store.delete(path)
            # An earlier attempt may have erased a memory, and died before its vector.
            elif self.is_resumed or any(map(erases, chain(current.oldest_first(), earlier.oldest_first()))):
                memories.erase(file, erases)

    def _erase_folder(self, folder: Folder) -> Folder:
        store = self._store
        files = store.list(attachments_path(folder))
        if folder in self.plan.whole_folders:
            journals = journals_of(folder)
            parts = [part for journal in journals for part in store.list(UNFLUSHED.path(journal))]
            for path in *parts, *files, *journals:
                store.delete(path)
        else:
            for path in filter(partial(self.plan.erases_file, folder), files):
                store.delete(path)
            erase_history(self._services, folder, partial(self.plan.erases_line, folder))
        return folder
