"""Erases one person or one channel everywhere. Every step is safe to repeat after a crash."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from scrubjay.chat import Trigger, now
from scrubjay.erasure.conversations import delete_retired, wait_for_writers
from scrubjay.erasure.history import erase_history
from scrubjay.erasure.leftovers import work_to_erase
from scrubjay.erasure.plan import Findings, Plan, Subject
from scrubjay.erasure.rewrite import UNFLUSHED, WAIT_SECONDS
from scrubjay.erasure.scan import files_to_erase, scan
from scrubjay.history.revisions import REVISIONS
from scrubjay.layout import (
    PRIVATE,
    ConversationRef,
    Folder,
    asker_of,
    attachments_path,
    context_path,
    folders_among,
    log_path,
)
from scrubjay.memory.search.corpus import stored_vectors
from scrubjay.storage.collection import Collection, copied
from scrubjay.storage.lease import Lease
from scrubjay.tombstones import TOMBSTONES, Tombstones
from scrubjay.turn.conversation import CONVERSATIONS, ConversationState
from scrubjay.turn.drain import conversation_lease
from scrubjay.turn.pending import PENDING
from scrubjay.turn.services import Services

PURGES = Collection("purges", copied, suffix=".json")


class Purge:
    def __init__(self, services: Services, subject: Subject, collections: Sequence[Collection]) -> None:
        self._services = services
        self._store = services.store
        self._collections = collections
        self._path = PURGES.path(f"{subject.kind}/{subject.name}")
        saved = self._store.read(self._path)
        self.is_resumed = saved is not None
        self.plan = Plan.model_validate_json(saved.data) if saved else Plan(subject=subject)

    def scan(self) -> Findings:
        return scan(self._services, self.plan)

    def run(self, announce: Callable[[str], object]) -> None:
        """Call `scan` first. Raises Busy if a turn or another purge will not make way."""
        seconds = self._services.config.lease_seconds
        with Lease(self._store, "purge", seconds, wait_seconds=seconds):
            self._save()
            announce("Waiting for running turns.")
            self._withdraw_work()
            wait_for_writers(self._services)
            scanned_at = time.time()
            self.scan()
            self._save()
            announce("Erasing facts, notes and blocks.")
            self._services.mirror.erase(self.plan.erasure, self._erase_memories)
            announce("Erasing lines and files.")
            for folder in sorted(self.plan.folders | self.plan.whole_folders):
                self._erase_folder(folder)
            announce("Erasing conversations in Letta.")
            # Before any is deleted, since Letta keeps the rows of a deleted one as they are.
            self._services.agent.refresh_stored_prompts()
            for name in self.plan.conversations:
                self._erase_conversation(ConversationRef.parse(name), scanned_at)
            announce("Erasing reminders, counts and names.")
            for collection in self._collections:
                collection.personal.erase(self._store, collection, self.plan.erasure)
            self._store.delete(self._path)

    def _save(self) -> None:
        plan, date = self.plan, now()

        def add(tombstones: Tombstones) -> None:
            tombstones.people |= {plan.subject.name: date} if plan.subject.kind == "user" else {}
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
        """Marked as answered, or a copy in a queue or the next backfill would ask it again."""
        with conversation_lease(self._services, trigger.conversation, WAIT_SECONDS):
            record = CONVERSATIONS.at(self._store, trigger.conversation)
            record.update(lambda state: state.answered.update({trigger.message.ts: time.time()}))
            self._store.delete(path)

    def _erase_memories(self) -> None:
        for file in self._services.memories.files():
            if file.owner and self.plan.subject.is_person(file.owner.id):
                # With any line that cannot be read.
                for path in *stored_vectors(self._store, file.vectors), file.versions.path, file.path:
                    self._store.delete(path)
            self._services.memories.erase(file, self.plan.erases_memory)

    def _erase_folder(self, folder: Folder) -> None:
        store = self._store
        files = store.list(attachments_path(folder))
        if folder in self.plan.whole_folders:
            journals = log_path(folder), context_path(folder), REVISIONS.path(folder)
            parts = [part for journal in journals for part in store.list(UNFLUSHED.path(journal))]
            for path in *parts, *files, *journals:
                store.delete(path)
        else:
            for path in files_to_erase(self.plan, folder, files):
                store.delete(path)
            erase_history(self._services, folder, partial(self.plan.erases_line, folder))
        self._services.search.drop(folder)

    def _erase_conversation(self, conversation: ConversationRef, scanned_at: float) -> None:
        record = CONVERSATIONS.at(self._store, conversation)
        with conversation_lease(self._services, conversation, WAIT_SECONDS) as lease:
            state = record.update(ConversationState.lose_all)
            if state.last_turn and state.last_turn.timestamp() > scanned_at:
                # That turn still ran on the old conversation, and may have had it summarised.
                for folder in self._folders_of(conversation):
                    self._erase_folder(folder)
            delete_retired(self._services, record, lease, self.plan.letta_ids.get(str(conversation), ()))

    def _folders_of(self, conversation: ConversationRef) -> list[Folder]:
        if not conversation.private_to:
            return [conversation.folder]
        return [f for f in folders_among(self._store.list(PRIVATE)) if asker_of(f) == conversation.private_to]
