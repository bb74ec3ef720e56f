"""The withdraw job: what was learned from a message follows it when it is deleted or edited."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from scrubjay.app.jobs.exchanges import queue_rereading
from scrubjay.app.jobs.kind import Delivery, Payload
from scrubjay.core.chat import Channel, Id, Incoming, Message, Place
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import encode
from scrubjay.core.layout import MessageRef, PersonRef
from scrubjay.memory.facts.record import TO_FORGET, Memory
from scrubjay.memory.facts.store import Changes, Contents, MemoryFile
from scrubjay.memory.facts.unlearned import UNLEARNED, Line, leave_line
from scrubjay.memory.history.log import RECENT_BYTES, ChannelLog, message_of
from scrubjay.memory.history.revisions import Revisions
from scrubjay.memory.learning.channel_pass import is_learned_from, readers_of
from scrubjay.privacy.forget import Choice, Forget
from scrubjay.privacy.leftovers import wait_for_writers
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.text.statements import share_told, statements_in
from scrubjay.turn.services import Services


class Withdrawn(Payload):
    channel: Channel
    ts: Id


def run_withdrawal(delivery: Delivery, payload: Withdrawn) -> None:
    services, channel = delivery.services, payload.channel
    if not (platform := services.platforms.get(channel.platform)):
        raise Malformed("The job names no platform that is set up.")
    texts = [
        each.typed for each in Revisions(services.store, channel.folder).edits_of(payload.ts, RECENT_BYTES)
    ]
    if texts and texts[-1] is None:
        deleted = MessageRef(channel.folder, payload.ts)
        services.kept_answers.withdraw(channel.server, lambda said: said.ref == deleted)
    message = _logged(services, channel, payload.ts) if texts else None
    if not message or message.is_bot:
        return
    settings = load_settings(services.store)
    if is_overheard := is_learned_from(services.store, settings, channel):
        wait_for_writers(services, [readers_of(channel.folder)])
    learned = _Learned(services, platform.place(channel, settings), message)
    if (latest := texts[-1]) is None:
        learned.follow_deletion()
        return
    before = str([message.text, *texts][-2])
    learned.follow_edit(settings, before, latest)
    if is_overheard and before != latest:
        queue_rereading(services, channel, message, delivery.job.name)


def _logged(services: Services, channel: Channel, ts: str) -> Message | None:
    """Find the message as it was logged, since a deletion does not say whose it was."""
    backlog = services.backlogs.get(channel.platform)
    if not (backlog and (position := backlog.position_of(ts))):
        return None
    for byte_range in ChannelLog(services.store, channel.folder).byte_ranges():
        if line := next((each for each in byte_range.holding(encode(ts)) if each.get("ts") == ts), None):
            return message_of(line)
        # The search can end at lines that were logged before the message was even sent.
        if byte_range.back_to < services.clock.time():
            logged_at = datetime.fromtimestamp(max(byte_range.back_to, 0), UTC)
            if backlog.position_at(logged_at) < position:
                break
    return None


def _has_lost_a_word(memory: Memory, before: str, after: str) -> bool:
    return share_told(memory.text, after) < share_told(memory.text, before)


def _erasing(ids: set[str], contents: Contents) -> Changes:
    return dict.fromkeys(ids)


class _Learned:
    """The memories that one message is a source of."""

    def __init__(self, services: Services, place: Place, message: Message) -> None:
        self._services, self._place, self._message, channel = services, place, message, place.channel
        self._person = PersonRef(channel.platform, message.author.id)
        self._ref = MessageRef(channel.folder, message.ts)
        # The channel may have been public or private when the message was sent.
        notes = (
            MemoryFile.of_notes(channel.platform, b) for b in {channel.id, channel.server, place.parent} if b
        )
        self._files = [MemoryFile.of_facts(self._person), *notes]

    def follow_deletion(self) -> None:
        """Forget the memories that came only from this message, and remove it from the others' sources."""
        # The unlearned lines are read before the memories. A pass writes its memories before it removes its
        # line, so one of the two reads finds them.
        waiting = [line.as_memory() for line in UNLEARNED.at(self._services.store, self._person).read().lines]
        stored = self._found_in([*self._files, *(file.versions for file in self._files)])
        if any(map(self._depends_on_it, [*waiting, *stored])):
            # People delete a message to post it again without its typo, so what repeats it stays.
            choice = Choice(self._depends_on_it, takes_along=lambda earlier: False, takes_repeats=False)
            Forget(self._services, self._person).run(self._files, choice)
        if stored:
            self._drop(lambda memory: True)

    def follow_edit(self, settings: Settings, before: str, after: str) -> None:
        """Drop the memories that the edit may have made untrue, and have a pass read the message again."""
        self._erase_replaced(lambda note: _has_lost_a_word(note, before, after))
        stored = self._found_in(self._files)
        # The channel's pass reads such a message again, and a person's pass never may.
        if any(each.origin == "overheard" for each in stored):
            if not before.startswith(after) or any(_has_lost_a_word(each, before, after) for each in stored):
                self._drop(lambda memory: True)
            return
        if not stored:
            return
        line = self._line(after, settings)
        scopes = line.audience.fact_scope, line.audience.note_scope
        # A log does not say whom a message mentions, which a pass needs to tell gossip.
        can_learn_again = (
            settings.of(line.server).learning and "@" not in after and all(m.scope in scopes for m in stored)
        )

        def is_outdated(memory: Memory) -> bool:
            # An added word can reverse a fact. A link's preview also comes as an edit, with the same words.
            has_new_words = not before.startswith(after)
            is_read_again = has_new_words and can_learn_again and memory.origin == "learned"
            return is_read_again or _has_lost_a_word(memory, before, after)

        if outdated := list(filter(is_outdated, stored)):
            self._drop(is_outdated)
            self._services.catch_up_mirror(self._person, ours=outdated)
            if can_learn_again and line.said.message.text:
                services = self._services
                leave_line(services.store, services.queue, line, settings, services.clock.time())

    def _erase_replaced(self, is_outdated: Callable[[Memory], bool]) -> None:
        """Erase the message's notes that are earlier versions, since a decision is given with those."""
        memories = self._services.memories
        for file in (each for each in self._files if not each.owner):
            earlier = filter(self._depends_on_it, self._found_in([file.versions]))
            if ids := {each.id for each in earlier if each.superseded_by != TO_FORGET and is_outdated(each)}:
                memories.change(file.versions, partial(_erasing, ids))

    def _line(self, text: str, settings: Settings) -> Line:
        channel = self._place.channel
        message = self._message.model_copy(
            update={"text": statements_in(text), "title": "", "attachments": (), "spoken": ""}
        )
        said = Incoming(channel=channel, message=message, mentions_bot=True, answer_thread=message.thread)
        access = self._services.platforms[channel.platform].access(said.destination, settings)
        return Line(said=said, place=self._place, is_guest=access.is_guest())

    def _found_in(self, files: list[MemoryFile]) -> list[Memory]:
        every = (each for file in files for each in self._services.memories.of_person(file, self._person.id))
        return list(filter(self._comes_from_it, every))

    def _comes_from_it(self, memory: Memory) -> bool:
        return self._ref in memory.source and memory.is_by(self._person.id)

    def _depends_on_it(self, memory: Memory) -> bool:
        """Whether the memory has no source but this message, or mixes it with words from other places."""
        return self._comes_from_it(memory) and (len(memory.source) == 1 or not memory.channel)

    def _drop(self, is_chosen: Callable[[Memory], bool]) -> None:
        """Take the message from the sources of the chosen ones, and erase those that depend on it."""
        memories = self._services.memories
        for file in self._files:
            earlier = {each.id for each in memories.read(file.versions).oldest_first()}
            memories.change(file, partial(self._without_it, is_chosen), spared=earlier)

    def _without_it(self, is_chosen: Callable[[Memory], bool], contents: Contents) -> Changes:
        changes: dict[str, Memory | None] = {}
        for memory in contents.oldest_first():
            if self._comes_from_it(memory) and is_chosen(memory):
                others = tuple(ref for ref in memory.source if ref != self._ref)
                changes[memory.id] = (
                    None if self._depends_on_it(memory) else memory.model_copy(update={"source": others})
                )
        return changes
