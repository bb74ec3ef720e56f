"""The pass over a `learnFrom` channel, which keeps what its admins and helpers settle there as notes.

An exchange's notes are stored in one write, and name their message. So a pass that is killed or repeated
sees what is done, and stores nothing twice.
"""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial

from scrubjay.core.chat import OPERATOR, Channel, Incoming, Message, Place, now
from scrubjay.core.errors import Denied
from scrubjay.core.json_text import SHAPE_ERRORS
from scrubjay.core.layout import Folder, MessageRef, PersonRef, channel_folder
from scrubjay.memory.facts.access import PREFERENCES, MemoryAccess
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.store import MemoryFile
from scrubjay.memory.facts.unlearned import UNLEARNED, MemoryUpdate
from scrubjay.memory.history.history import History
from scrubjay.memory.history.log import ChannelLog, message_of
from scrubjay.memory.learning import exchanges, questions, updates
from scrubjay.memory.learning.asking import ask
from scrubjay.memory.learning.exchanges import Exchange, Settled
from scrubjay.memory.learning.hearsay import Members, opens_with_a_person
from scrubjay.memory.learning.passes import TRIES, day_of
from scrubjay.memory.learning.progress import Progress
from scrubjay.memory.learning.questions import Unreadable
from scrubjay.memory.workspace import Workspace
from scrubjay.models.agent import AgentError
from scrubjay.models.usage import USAGE, Account
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import Unavailable
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.storage.journal import CLOCK_SKEW_SECONDS, seconds_of
from scrubjay.storage.lease import Lease
from scrubjay.storage.store import Store

logger = logging.getLogger(__name__)

LOOKS_BACK = timedelta(days=2)
"""Older messages are read only by `scrubjay learn --since`, so listing a channel has no sudden cost."""
_CONTEXT_REACH = timedelta(days=1)


def is_learned_from(store: Store, settings: Settings, channel: Channel) -> bool:
    """Whether `learnFrom` has the channel, or the channel that this thread is in."""
    own = settings.of(channel.server)
    if channel.is_dm or not (own.learning and own.learn_from):
        return False
    listed = own.learn_from
    return channel.id in listed or Directory(store, channel.platform).parent_of(channel.id) in listed


def readers_of(folder: Folder) -> str:
    """The kind of lease that is held while an exchange there is read, and that erasure waits for."""
    return f"{UNLEARNED.name}/{folder}"


class ChannelPass:
    def __init__(self, services: Workspace, settings: Settings, channel: Channel) -> None:
        self._services, self._settings, self.channel = services, settings, channel
        self._platform = services.platforms[channel.platform]
        self._authority = services.authority(settings, channel.server)
        self._members = Members(services.store, channel)
        # The server pays, so that reading a busy channel does not use up its helpers' own shares.
        payer = Account(str(channel.server), channel.folder, OPERATOR.id)
        self._ask = partial(ask, services, settings, channel.server, payer)

    def newly_logged(self) -> list[Exchange]:
        """As `unread_since`, for the lines that the background job has yet to deal with.

        Going over the others again would cost a call for each speaker's roles.
        """
        store, folder = self._services.store, self.channel.folder
        earliest = self._services.clock.now() - LOOKS_BACK
        done_until, dates = max(Progress(store, folder).done_until, earliest.timestamp()), []
        for line in ChannelLog(store, folder).newest_first():
            with suppress(*SHAPE_ERRORS):
                if "loggedAt" in line and seconds_of(line["loggedAt"]) < done_until - CLOCK_SKEW_SECONDS:
                    break
                dates.append(message_of(line).date)
        recent = [date for date in dates if date >= earliest]
        return self.unread_since(min(recent)) if recent else []

    def unread_since(self, since: datetime, until: datetime | None = None) -> list[Exchange]:
        """List the exchanges that are yet to be read. It asks no model, and writes nothing."""
        store, channel = self._services.store, self.channel
        if not is_learned_from(store, self._settings, channel):
            return []
        history, progress = History(store, self._settings, edit_bytes=None), Progress(store, channel.folder)
        logged = history.current(logged_around(store, channel.folder, since, until), channel.folder)
        logged = [*self._opening_in_parent(history, logged), *logged]
        # What is said to the bot has a pass of its own, and the bot's words are never learned.
        messages = [each for each in logged if not (each.is_bot or each.is_to_bot or each.is_command)]

        def is_unread(message: Message) -> bool:
            # A thread's opening is read in the channel that it was said in. Only a post's has a title.
            is_copy = message.ts == channel.id and not message.title
            return (
                since <= message.date <= (until or message.date)
                and not is_copy
                and not progress.has_read(message)
            )

        return list(exchanges.exchanges_in(channel, messages, is_unread, self._authority.is_team))

    def read(self, planned: Exchange, wait_seconds: float = 0) -> int:
        """Learn from one exchange, and return how many notes that has added.

        Raises Busy while another pass runs in the server, and Denied once the day's budget is spent. After
        any other fault the exchange is still unread.
        """
        store, seconds, folder = (
            self._services.store,
            self._services.config.lease_seconds,
            self.channel.folder,
        )
        with (
            Lease(store, f"exchanges/{self.channel.server}", seconds, wait_seconds=wait_seconds) as lease,
            Lease(store, f"{readers_of(folder)}/{planned.unread[0].ts}", seconds, wait_seconds=seconds),
        ):
            progress, place = Progress(store, folder), self._platform.place(self.channel, self._settings)
            if place.is_guess:
                raise Unavailable("A channel's visibility is unknown.")
            if not policy.is_open(self._settings, place):
                return 0
            unread = [each for each in planned.unread if not progress.has_read(each)]
            stored = 0
            try:
                stored = self._learn(
                    planned._replace(unread=self._unstored(unread, place)), place, lease.check
                )
            except (Unreadable, AgentError) as fault:
                is_its_own_fault = not isinstance(fault, AgentError) or fault.may_be_the_prompt
                if not is_its_own_fault or progress.count_failure(unread[0]) < TRIES:
                    raise
                logger.warning("Nothing was learned from an exchange. %s", fault)
            progress.mark_read(unread)
        return stored

    def _opening_in_parent(self, history: History, logged: Sequence[Message]) -> list[Message]:
        """Find the message that a Discord thread hangs from, if the thread's own log lacks it."""
        channel = self.channel
        parent = Directory(history.store, channel.platform).parent_of(channel.id)
        if not (parent and logged) or logged[0].ts == channel.id:
            return []
        folder, since = channel_folder(channel.platform, channel.server, parent), logged[0].date - LOOKS_BACK
        found = history.find([channel.id], folder, since=since.timestamp())
        return [each.message for each in found.values() if each.message]

    def _unstored(self, unread: Sequence[Message], place: Place) -> Sequence[Message]:
        """Leave out the messages that a pass had stored notes from before it was killed."""
        file = MemoryFile.of_notes(self.channel.platform, place.books[0])
        sources = {
            ref
            for speaker in {each.author.id for each in unread}
            for notes in (file, file.versions)
            for note in self._services.memories.of_person(notes, speaker)
            for ref in note.source
        }
        return [each for each in unread if MessageRef(self.channel.folder, each.ts) not in sources]

    def _learn(self, planned: Exchange, place: Place, guard: Callable[[], None]) -> int:
        exchange = self._as_it_stands(planned)
        if not exchange.may_settle_anything:
            return 0
        self._require_budget()
        found = exchanges.read_settled(self._ask(exchanges.question(exchange)), exchange)
        decided = [update for each in found for update in self._updates_for(each, exchange, place)]
        # While the model was thinking, a message may have been edited, deleted or forgotten.
        if decided and self._as_it_stands(planned) != exchange:
            return self._learn(planned, place, guard)
        guard()
        updates.apply(self._services.memories, self.channel.platform, decided)
        return updates.count_new(decided)

    def _as_it_stands(self, exchange: Exchange) -> Exchange:
        """Apply edits and erasures, and leave out whoever has paused their memory."""
        store, channel = self._services.store, self.channel
        is_paused = cache(lambda id: PREFERENCES.at(store, PersonRef(channel.platform, id)).read().is_paused)
        current = History(store, self._settings, edit_bytes=None).current(exchange.messages, channel.folder)
        messages = [each for each in current if not is_paused(each.author.id)]
        unread = {each.ts for each in exchange.unread}
        return exchange._replace(messages=messages, unread=[each for each in messages if each.ts in unread])

    def _require_budget(self) -> None:
        today = USAGE.at(self._services.store, now().date()).read()
        if today.spent_limit(self._settings, self.channel.server, policy.Asker(OPERATOR.id, is_admin=True)):
            raise Denied("The day's token budget is spent, so learning waits until tomorrow.")

    def _updates_for(self, settled: Settled, exchange: Exchange, place: Place) -> list[MemoryUpdate]:
        services, message = self._services, settled.message
        text = questions.as_kept(settled.text, day_of(message, self._platform))
        if not text or self._members.are_named_in(
            text, (each.author for each in exchange.messages), self._ask
        ):
            return []
        if opens_with_a_person(text, self._ask):
            return []
        # Without a gateway connection, Discord tells of no deletion.
        if self._platform.is_deleted(self.channel, message.ts):
            return []
        said = Incoming(channel=self.channel, message=message)
        viewer = self._platform.access(said.destination.as_notice(), self._settings)
        audience = Audience.of(said, place, viewer.is_guest(), viewer.sees_past(place))
        note = updates.new_note(said, audience, text, self._authority).model_copy(
            update={"origin": "overheard", "label": settled.label, "thread": message.thread}
        )
        access = MemoryAccess(services.store, audience, viewer)
        return updates.reconcile(services.memories, note, access, self._authority, self._ask)


def logged_around(store: Store, folder: Folder, since: datetime, until: datetime | None) -> list[Message]:
    """Return a log's messages of a period, and of a day on either side, oldest first."""
    messages = []
    for line in ChannelLog(store, folder).latest_first(sys.maxsize):
        with suppress(*SHAPE_ERRORS):
            if (message := message_of(line)).date < since - _CONTEXT_REACH:
                break
            # After an edit of an old message, all that follows it would not fit in a worker's memory.
            if not until or message.date <= until + _CONTEXT_REACH:
                messages.append(message)
    return sorted(messages, key=lambda each: each.order)
