"""Erases some of a person's memories, and closes every route by which they could reach the model again.

Unlike a purge it rewrites no log. Whatever told the fact gets a tombstone, and each Letta conversation that
was given it is rebuilt without. Every step is safe to repeat after a crash.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from scrubjay.agents.agent import AgentError
from scrubjay.erasure.conversations import delete_retired, wait_for_writers
from scrubjay.erasure.rewrite import WAIT_SECONDS
from scrubjay.erasure.trail import Trail, follow
from scrubjay.errors import ConfigError
from scrubjay.layout import ConversationRef, MessageRef, PersonRef, folders_among
from scrubjay.learning.model import learning_conversation
from scrubjay.memory.record import Memory
from scrubjay.memory.store import MemoryFile, with_predecessors
from scrubjay.memory.unlearned import UNLEARNED
from scrubjay.storage.collection import by_person
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import Records
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.approvals import APPROVALS
from scrubjay.turn.conversation import CONVERSATIONS, ConversationState
from scrubjay.turn.drain import conversation_lease
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

FORGETTING = Records("forgetting", by_person, Trail)
MAX_ROUNDS = 3
"""A running turn can repeat the fact, and a search can carry it on, so the trail is followed again."""


class Forget:
    def __init__(self, services: Services, person: PersonRef) -> None:
        self._services, self._store, self._person = services, services.store, person
        self._record = FORGETTING.at(services.store, person)

    def run(
        self,
        files: Sequence[MemoryFile],
        is_chosen: Callable[[Memory], bool],
        said_in: Sequence[MessageRef] = (),
    ) -> bool:
        """False if there was nothing to forget. The messages in `said_in` are withheld as well."""
        services = self._services
        with Lease(self._store, f"{FORGETTING.name}/{self._person}", services.config.lease_seconds):
            # Twice, since a turn that is running may yet save the fact by tool.
            for _ in range(2):
                # A pass that is under way would write what it has read.
                with conversation_lease(services, learning_conversation(self._person), WAIT_SECONDS):
                    self._erase(files, is_chosen, said_in)
                wait_for_writers(services, [CONVERSATIONS.name])
            if (trail := self._record.read()).ids:
                self._withhold(trail)
                self._store.delete(FORGETTING.path(self._person))
        return bool(trail.ids)

    def _erase(
        self, files: Sequence[MemoryFile], is_chosen: Callable[[Memory], bool], said_in: Sequence[MessageRef]
    ) -> None:
        memories, unlearned = self._services.memories, UNLEARNED.at(self._store, self._person)
        trail = self._record.read()
        trail.messages.update(map(str, said_in))
        chosen: dict[MemoryFile, list[Memory]] = {}
        for file in files:
            every = memories.with_versions(file)
            ids = with_predecessors({each.id for each in every if is_chosen(each)}, every)
            chosen[file] = [each for each in every if each.id in ids]
            # What another member said before a note was corrected is erased, but their message is theirs.
            for memory in (each for each in chosen[file] if is_chosen(each) or each.is_of(self._person.id)):
                trail.add(memory)
        lines = [line.as_memory() for line in unlearned.read().lines]
        lines = [line for line in lines if is_chosen(line) or trail.is_repeated_by(line.text)]
        for line in lines:
            trail.add(line)
        if not trail.ids:
            return
        self._record.update(lambda saved: vars(saved).update(trail))
        self._save_tombstones(trail)
        unlearned.update(lambda saved: saved.remove(*(ref for line in lines for ref in line.source)))
        for file, erased in chosen.items():
            memories.erase(file, partial(_is_among, {each.id for each in erased}))
        self._services.catch_up_mirror(self._person, ours=chosen.get(MemoryFile.of_facts(self._person), ()))

    def _withhold(self, trail: Trail) -> None:
        for key in APPROVALS.keys(self._store):
            call = APPROVALS.at(self._store, key).read().call
            if call and (
                str(call.origin.ref) in trail.messages
                or trail.shares_a_word_with(list(call.arguments.values()))
            ):
                self._store.delete(APPROVALS.path(key))
        folders = folders_among(self._store.list(""))
        for round_ in range(MAX_ROUNDS):
            known = len(trail.messages)
            exposed = follow(self._store, trail, self._person.id, folders)
            if round_ and len(trail.messages) == known:
                return
            self._save_tombstones(trail)
            wait_for_writers(self._services, [CONVERSATIONS.name])
            for conversation in exposed:
                self._drop(conversation)

    def _save_tombstones(self, trail: Trail) -> None:
        TOMBSTONES.at(self._store).update(lambda tombstones: tombstones.messages.update(trail.messages))

    def _drop(self, conversation: ConversationRef) -> None:
        record = CONVERSATIONS.at(self._store, conversation)
        with conversation_lease(self._services, conversation, WAIT_SECONDS) as lease:
            record.update(ConversationState.lose_all)
            try:
                delete_retired(self._services, record, lease)
            except (AgentError, ConfigError) as error:
                logger.warning("A conversation that no turn uses stays in Letta until a purge. %s", error)


def _is_among(ids: set[str], memory: Memory) -> bool:
    return memory.id in ids
