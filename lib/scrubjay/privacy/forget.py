"""Erases some of a person's memories, and closes every route by which they could reach the model again.

Unlike a purge it rewrites no log. Whatever told the memory, or drew on it, gets a tombstone. What was chosen
is saved before anything goes, so forgetting that is cut short can be finished later.
"""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from pydantic import model_validator

from scrubjay.core.chat import ID_PATTERN, Destination, now
from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.core.layout import Folder, MessageRef, PersonRef, asker_of, folders_among
from scrubjay.memory.facts.record import Memory
from scrubjay.memory.facts.store import Changes, Contents, MemoryFile, with_predecessors
from scrubjay.memory.facts.unlearned import UNLEARNED, learning_lease, line_id
from scrubjay.memory.workspace import Workspace
from scrubjay.models.agent import AgentError
from scrubjay.platforms.live_reply import NOTICE_SECONDS, LiveReply
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.privacy.leftovers import wait_for_writers
from scrubjay.privacy.provenance import Follower, Trail
from scrubjay.rules.tombstones import TOMBSTONES, Tombstones
from scrubjay.storage import older
from scrubjay.storage.collection import Personal, by_person
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import Records
from scrubjay.storage.rewrite import WAIT_SECONDS
from scrubjay.text.wordings import Wordings, wording_of
from scrubjay.tools.approvals import APPROVALS, Call
from scrubjay.tools.builtin.notes import MAX_NOTE_CHARACTERS
from scrubjay.tools.calendar import REMINDERS, Calendar, StoredReminder
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.digest import CATCH_UPS

logger = logging.getLogger(__name__)

FORGOTTEN_REMINDER = "A reminder is due. Its text was erased with something that I was asked to forget."
FORGOTTEN_LATE = "I was interrupted while erasing what you asked me to forget. That is now done."
_NOBODY = PersonRef("none", "none")


class Forgetting(Trail):
    """The progress of one person's forgetting. It is saved before any memory goes, and deleted at the end."""

    chosen: dict[str, set[str]] = {}
    """The ids of the memories to erase, by the path of their file."""
    spared: set[str] = set()
    """Earlier versions that stay although what replaced them goes."""
    tell: Destination | None = None
    """Who waits to hear that it is done."""
    blocks_lag: bool = False
    """Letta could not be reached, so the person's blocks may still show what was erased."""

    _upgrade = model_validator(mode="before")(older.forgetting)

    def add(self, memory: Memory, with_repeats: bool) -> None:
        self.records |= {memory.id, memory.id_when_current, *map(line_id, memory.source)}
        if with_repeats and (wording := wording_of(memory.text)):
            self.repeats.add(wording)
        for source in memory.source:
            self.add_message(source.folder, source.ts)
            # A private question is logged in its asker's folder, and not in its channel's.
            if asker_of(Folder(memory.channel)):
                self.add_message(Folder(memory.channel), source.ts)


FORGETTING = Records("forgetting", Personal(by_person.erase), Forgetting)
"""The forgetting that is under way. If it is lost, it does not resume."""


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
    def __init__(self, services: Workspace, person: PersonRef) -> None:
        self._services, self._store, self._person = services, services.store, person
        self._record = FORGETTING.at(services.store, person)

    def run(self, files: Sequence[MemoryFile], choice: Choice, tell: Destination | None = None) -> bool:
        """Forget what is chosen, and whatever an earlier run has left. False if there was nothing.

        The caller reports the result. `tell` is who hears it if this run dies and another finishes the work.
        """
        services = self._services
        with Lease(self._store, f"{FORGETTING.name}/{self._person}", services.config.lease_seconds):
            # Choosing and erasing run twice, since a running turn may save the fact again by tool.
            for _ in range(2):
                # A pass that is under way would write what it has read.
                with learning_lease(self._store, self._person, services.config.lease_seconds, WAIT_SECONDS):
                    self._choose(files, choice, tell)
                    self._erase()
                wait_for_writers(services, [CONVERSATIONS.name])
            if (trail := self._record.read()).records:
                self._withhold(trail)
            self._wind_up(trail, None if tell else trail.tell)
        return bool(trail.records)

    def resume(self) -> None:
        """Finish what an earlier run has left."""
        self.run([], Choice(lambda memory: False))

    def _wind_up(self, trail: Forgetting, waiting: Destination | None) -> None:
        """Update Letta's blocks and tell whoever waits. What an outage prevents is kept for a later run."""
        left = Forgetting()
        if trail.records or trail.blocks_lag:
            left.blocks_lag = not self._services.catch_up_mirror(self._person)
        if waiting and (platform := self._services.platforms.get(self._person.platform)):
            try:
                reply = LiveReply(platform.surface(waiting), clock=self._services.clock)
                reply.finish(FORGOTTEN_LATE, NOTICE_SECONDS)
            except PlatformError as error:
                logger.warning("A person was not told that their forgetting is done. %s", error)
                left.tell = waiting if isinstance(error, Unavailable) else None
        elif waiting:
            # A command of the operator's may run without the platform's token.
            left.tell = waiting
        if left.blocks_lag or left.tell:
            self._record.update(lambda saved: vars(saved).update(left))
        else:
            self._store.delete(FORGETTING.path(self._person))

    def _choose(self, files: Sequence[MemoryFile], choice: Choice, tell: Destination | None) -> None:
        trail = self._record.read()
        for file in files:
            every = self._services.memories.with_versions(file)
            named = {each.id for each in every if choice.is_chosen(each)}
            earlier = with_predecessors(named, every) - named
            trail.spared |= {each.id for each in every if each.id in earlier and not choice.takes_along(each)}
            if ids := named | (earlier - trail.spared):
                trail.chosen.setdefault(file.path, set()).update(ids)
            # What another member said before a note was corrected is erased, but their message is theirs.
            for memory in every:
                if memory.id in named or (memory.id in ids and memory.is_of(self._person.id)):
                    trail.add(memory, choice.takes_repeats)
        wordings = Wordings(trail.repeats)
        for line in (each.as_memory() for each in UNLEARNED.at(self._store, self._person).read().lines):
            if choice.is_chosen(line) or any(wordings.repeated_by(line.text)):
                trail.add(line, choice.takes_repeats)
        for key in REMINDERS.keys(self._store) if wordings else ():
            trail.records.update(
                each.id
                for each in REMINDERS.at(self._store, key).read().events.values()
                if self._is_repeated_in(each, wordings)
            )
        if trail.records:
            for message in choice.said_in:
                trail.add_message(message.folder, message.ts)
            trail.tell = tell or trail.tell
            self._record.update(lambda saved: vars(saved).update(trail))

    def _erase(self) -> None:
        if not (trail := self._record.read()).records:
            return
        memories, facts = self._services.memories, MemoryFile.of_facts(self._person)
        self._save_tombstones(trail)
        unlearned = UNLEARNED.at(self._store, self._person)
        lines = [each.said.ref for each in unlearned.read().lines if line_id(each.said.ref) in trail.records]
        unlearned.update(lambda saved: saved.remove(*lines))
        ours = [each for each in memories.facts(self._person) if each.id in trail.chosen.get(facts.path, ())]
        for file in facts, *memories.note_files():
            if ids := trail.chosen.get(file.path):
                memories.erase(file, partial(_is_among, ids), trail.spared)
        self._services.catch_up_mirror(self._person, ours=ours)

    def _withhold(self, trail: Forgetting) -> None:
        """Follow the trail until the turns that ran meanwhile have added nothing to it."""
        folders, withheld = folders_among(self._store.list("")), None
        follower = Follower(self._store, trail, self._person.id)
        while True:
            follower.follow(folders)
            if withheld == (withheld := trail.message_refs()):
                break
            self._save_tombstones(trail)
            wait_for_writers(self._services, [CONVERSATIONS.name])
        wordings = Wordings(trail.repeats)
        for key in APPROVALS.keys(self._store):
            if (call := APPROVALS.at(self._store, key).read().call) and self._may_tell_it(
                call, trail, wordings
            ):
                self._store.delete(APPROVALS.path(key))
        for key in REMINDERS.keys(self._store):
            REMINDERS.at(self._store, key).update(partial(self._blank_reminders, wordings))
        try:
            with self._services.models.erasing_leftovers():
                wait_for_writers(self._services, [CONVERSATIONS.name, UNLEARNED.name, CATCH_UPS])
        except (AgentError, ConfigError) as error:
            logger.warning("What a dead worker may have left in Letta stays until a later call. %s", error)

    def _may_tell_it(self, call: Call, trail: Trail, wordings: Wordings) -> bool:
        """Whether a call that waits for approval may hold what is forgotten."""
        origin = call.origin
        if trail.has_message(origin.message.ts, origin.channel.folder):
            return True
        could_know = origin.sender == self._person or trail.has_turn(
            origin.message.ts, origin.conversation.folder
        )
        return could_know and wordings.share_a_word_with(str(list(call.arguments.values())))

    def _blank_reminders(self, wordings: Wordings, calendar: Calendar) -> None:
        for event in calendar.events.values():
            if self._is_repeated_in(event, wordings):
                event.text = FORGOTTEN_REMINDER

    def _is_repeated_in(self, event: StoredReminder, wordings: Wordings) -> bool:
        return event.author.id == self._person.id and any(wordings.repeated_by(event.text))

    def _save_tombstones(self, trail: Trail) -> None:
        def add(tombstones: Tombstones) -> None:
            tombstones.messages |= trail.message_refs()
            if trail.repeats:
                tombstones.wordings.setdefault(self._person.id, {}).update(
                    dict.fromkeys(trail.repeats, self._services.clock.time())
                )

        TOMBSTONES.at(self._store).update(add)


def _is_among(ids: set[str], memory: Memory) -> bool:
    return memory.id in ids


def as_memory_text(typed: str) -> str:
    """Make one line of what an operator has typed, since a Letta block shows one fact a line."""
    text = " ".join(typed.replace("\0", "").split())
    if not 0 < len(text) <= MAX_NOTE_CHARACTERS:
        raise Malformed(f"A memory has 1 to {MAX_NOTE_CHARACTERS:,} characters.")
    return text


def reword(services: Workspace, file: MemoryFile, before: Memory, text: str) -> None:
    """Change a memory for the operator.

    It keeps its id and scope, and its old text becomes an earlier version.
    """
    if before.superseded_by:
        raise Malformed(f"That is an earlier version. Edit {before.superseded_by}, or delete this one.")
    changes = {"text": as_memory_text(text), "date": now(), "origin": "operator"}

    def change(contents: Contents) -> Changes:
        return {old.id: old.model_copy(update=changes) for old in [contents.get(before.id)] if old}

    services.memories.change(file, change)
    if file.owner:
        services.catch_up_mirror(file.owner, ours=[before])


def forget(services: Workspace, file: MemoryFile, memory: Memory) -> None:
    """Forget one memory for the operator."""
    is_by_someone = re.fullmatch(ID_PATTERN, memory.author)
    person = file.owner or (PersonRef(file.platform, memory.author) if is_by_someone else _NOBODY)
    Forget(services, person).run([file], Choice(lambda each: each.id == memory.id))
