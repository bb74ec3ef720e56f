"""Erases some of a person's memories, and closes every route by which they could reach the model again.

Unlike a purge it rewrites no log. Whatever told the fact gets a tombstone, and each Letta conversation that
was given it is rebuilt without. Every step is safe to repeat after a crash.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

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
from scrubjay.turn.approvals import APPROVALS, Call
from scrubjay.turn.conversation import CONVERSATIONS, ConversationState
from scrubjay.turn.drain import conversation_lease
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

FORGETTING = Records("forgetting", by_person, Trail)
MAX_ROUNDS = 3
"""A running turn can repeat the fact, and a search can carry it on, so the trail is followed again."""


class Choice(NamedTuple):
    """What to forget."""

    is_chosen: Callable[[Memory], bool]
    takes_along: Callable[[Memory], bool] = lambda earlier: True
    """Which earlier versions go with the memory that replaced them."""
    takes_repeats: bool = True
    """Whether the person's other messages that say the same are withheld too."""
    said_in: Sequence[MessageRef] = ()
    """More messages to withhold."""


class Forget:
    def __init__(self, services: Services, person: PersonRef) -> None:
        self._services, self._store, self._person = services, services.store, person
        self._record = FORGETTING.at(services.store, person)

    def run(self, files: Sequence[MemoryFile], choice: Choice) -> bool:
        """False if there was nothing to forget."""
        services = self._services
        with Lease(self._store, f"{FORGETTING.name}/{self._person}", services.config.lease_seconds):
            # Twice, since a turn that is running may yet save the fact by tool.
            for _ in range(2):
                # A pass that is under way would write what it has read.
                with conversation_lease(services, learning_conversation(self._person), WAIT_SECONDS):
                    self._erase(files, choice)
                wait_for_writers(services, [CONVERSATIONS.name])
            if (trail := self._record.read()).ids:
                self._withhold(trail)
                self._store.delete(FORGETTING.path(self._person))
        return bool(trail.ids)

    def _erase(self, files: Sequence[MemoryFile], choice: Choice) -> None:
        memories, unlearned = self._services.memories, UNLEARNED.at(self._store, self._person)
        trail = self._record.read()
        trail.messages.update(map(str, choice.said_in))
        chosen: dict[MemoryFile, list[Memory]] = {}
        spared: set[str] = set()
        for file in files:
            every = memories.with_versions(file)
            named = {each.id for each in every if choice.is_chosen(each)}
            earlier = with_predecessors(named, every) - named
            spared |= {each.id for each in every if each.id in earlier and not choice.takes_along(each)}
            ids = (named | earlier) - spared
            chosen[file] = [each for each in every if each.id in ids]
            # What another member said before a note was corrected is erased, but their message is theirs.
            for memory in (each for each in chosen[file] if each.id in named or each.is_of(self._person.id)):
                trail.add(memory, choice.takes_repeats)
        lines = [line.as_memory() for line in unlearned.read().lines]
        lines = [line for line in lines if choice.is_chosen(line) or trail.is_repeated_by(line.text)]
        for line in lines:
            trail.add(line, choice.takes_repeats)
        if not trail.ids:
            return
        self._record.update(lambda saved: vars(saved).update(trail))
        self._save_tombstones(trail)
        unlearned.update(lambda saved: saved.remove(*(ref for line in lines for ref in line.source)))
        for file, erased in chosen.items():
            memories.erase(file, partial(_is_among, {each.id for each in erased}), spared)
        self._services.catch_up_mirror(self._person, ours=chosen.get(MemoryFile.of_facts(self._person), ()))

    def _withhold(self, trail: Trail) -> None:
        folders = folders_among(self._store.list(""))
        for round_ in range(MAX_ROUNDS):
            known = len(trail.messages)
            exposed = follow(self._store, trail, self._person.id, folders)
            if round_ and len(trail.messages) == known:
                break
            self._save_tombstones(trail)
            wait_for_writers(self._services, [CONVERSATIONS.name])
            for conversation in exposed:
                self._drop(conversation)
        for key in APPROVALS.keys(self._store):
            if (call := APPROVALS.at(self._store, key).read().call) and self._may_tell_it(call, trail):
                self._store.delete(APPROVALS.path(key))

    def _may_tell_it(self, call: Call, trail: Trail) -> bool:
        """Someone else's call that waits for approval stays, unless its turn was given what is forgotten."""
        origin = call.origin
        if str(origin.ref) in trail.messages:
            return True
        was_given_it = str(MessageRef(origin.conversation.folder, origin.message.ts)) in trail.turns
        could_know = was_given_it or origin.sender == self._person
        return could_know and trail.shares_a_word_with(list(call.arguments.values()))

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
