"""Calls the helpers to a question, once, and keeps what they reply.

A call is claimed in the server's record before it is posted, so a second attempt looks for it in the chat.
"""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from functools import partial

from pydantic import BaseModel

from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.app.jobs.threads import parent_of
from scrubjay.core.chat import Channel, Destination, Id, Incoming, Message, Person, Viewer
from scrubjay.core.commands import ASK_A_PERSON, Button
from scrubjay.core.errors import Malformed
from scrubjay.core.layout import Folder
from scrubjay.memory.desk.kept import Mark, Said
from scrubjay.memory.desk.questions import Question, change_question, find_question, is_erased
from scrubjay.memory.history.history import History
from scrubjay.memory.search.query import asks
from scrubjay.models.usage import NO_SERVER
from scrubjay.platforms.backlog import ThreadChannels
from scrubjay.platforms.live_reply import NOTICE_SECONDS, LiveReply
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.standing import Standing
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS, Erasure
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import Record, Records, by_editing
from scrubjay.storage.store import Store
from scrubjay.text.split import clipped, fenced
from scrubjay.text.statements import is_chatter, only_asks, sentences_of
from scrubjay.turn.endings import inline_code
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

CALLS_PER_HOUR = 3
"""How often one person can have the helpers called."""
WAITS_SECONDS = 30 * DAY_SECONDS
"""How long a helper's reply to a question that was handed over is kept as its answer with no mark."""
MAX_WAITING = 2000
MAX_PASSED_CHARACTERS = 1500
MAX_DMS = 5


class Called(StrEnum):
    """What came of a call, in words for whoever asked for it."""

    DONE = "I have called the helpers."
    ALREADY = "The helpers have been called to that already."
    TOO_OFTEN = f"I call the helpers for one person at most {CALLS_PER_HOUR} times an hour. Please try later."
    NOBODY = "Sorry, I could not reach anyone. An admin can name helpers in my settings."
    GONE = "I no longer have that question. Please ask it again."


class Handover(BaseModel):
    """A question that waits for a helper's reply."""

    question: Question
    by: str
    at: float
    folder: Folder
    """Where the reply is expected."""
    anchors: list[str]
    """The thread, or else the messages, that a reply must belong to."""
    is_call: bool
    """The helpers are notified of it. Otherwise one of them is there, or has been called, already."""
    is_posted: bool = False
    has_reply: bool = False

    def is_answered_by(self, channel: Channel, message: Message) -> bool:
        is_linked = channel.folder == self.folder and not {message.thread, message.reply_to}.isdisjoint(
            self.anchors
        )
        # A Discord thread has the id of the message that it hangs from.
        return (is_linked or channel.id in self.anchors) and message.date > self.question.said.date


class Handovers(BaseModel):
    by_question: dict[str, Handover] = {}

    def add(self, handover: Handover) -> None:
        kept = [each for each in self.by_question.items() if each[1].at > handover.at - WAITS_SECONDS]
        self.by_question = dict(kept[1 - MAX_WAITING :]) | {str(handover.question.said.ref): handover}

    def expect(self, wanted: Handover) -> None:
        if str(wanted.question.said.ref) not in self.by_question:
            self.add(wanted)

    def note_reply(self, key: str) -> None:
        if key in self.by_question:
            self.by_question[key].has_reply = True

    def claim(self, wanted: Handover) -> None:
        """Add a call, unless it is there or its caller is at their limit. One call serves a whole thread."""
        calls = [each for each in self.by_question.values() if each.is_call]
        if any(each.question.said.ref == wanted.question.said.ref for each in calls):
            return
        thread = wanted.folder, wanted.anchors[:1]
        if wanted.anchors and any(not c.has_reply and (c.folder, c.anchors[:1]) == thread for c in calls):
            self.add(wanted.model_copy(update={"is_call": False}))
        elif (
            sum(each.by == wanted.by and each.at > wanted.at - HOUR_SECONDS for each in calls)
            < CALLS_PER_HOUR
        ):
            self.add(wanted)
        else:
            self.by_question.pop(str(wanted.question.said.ref), None)


def _erase(waiting: Handovers, server: str, erasure: Erasure) -> None:
    waiting.by_question = {
        ref: each
        for ref, each in waiting.by_question.items()
        if not (is_erased(each.question, erasure) or each.by == erasure.person)
    }


def _export(waiting: Handovers, server: str, person: str) -> list[str]:
    return [ref for ref, each in waiting.by_question.items() if each.by == person]


HANDOVERS = Records("handovers", by_editing(_erase, _export), Handovers, keep_seconds=WAITS_SECONDS)


def expire_handovers(store: Store, cutoff: datetime) -> None:
    def keep_later(waiting: Handovers) -> None:
        waiting.by_question = {
            ref: h for ref, h in waiting.by_question.items() if h.question.said.date >= cutoff
        }

    for server in HANDOVERS.keys(store):
        HANDOVERS.at(store, server).update(keep_later)


class Call:
    """The message that calls the helpers to one question, and where it goes."""

    def __init__(self, services: Services, settings: Settings, question: Question) -> None:
        self._services, self._settings, self._question = services, settings, question
        self._platform = services.platforms[question.channel.platform]
        said = question.said
        found = History(services.store, settings).find(
            [said.ref.ts], said.ref.folder, question.channel.folder, since=said.date.timestamp()
        )
        self.message = found[said.ref.ts].message if found else None
        """The question as it stands now."""
        self.channel = self._help_channel() if question.channel.is_dm else question.channel
        """Where the call is posted. With none, it goes to each helper's DM."""

    @property
    def text(self) -> str:
        """Name a public question in one line, and quote a private one, which the helpers cannot read."""
        question, message = self._question, self.message
        assert message
        name = inline_code(message.author.display_name or message.author.name)
        if question.is_personal:
            return f"{name} asks:\n{fenced(clipped(message.whole_text, MAX_PASSED_CHARACTERS))}"
        link = self._platform.link(question.channel, message.ts, question.thread)
        return f"{name} needs a person: {inline_code(summed_up(message))}{f' <{link}>' if link else ''}"

    def make(self, by: str) -> Called:
        """Post it, unless that has been done. `by` is the person whose hourly limit it counts against."""
        services, question, key = self._services, self._question, str(self._question.said.ref)
        if not self.message:
            return Called.GONE
        if not (helpers := services.standings.to_call(self._settings, self.channel or question.channel)):
            return Called.NOBODY
        record = _record(services, self.channel or question.channel)
        with Lease(services.store, f"{HANDOVERS.name}/{key}", services.config.lease_seconds) as lease:
            if (find_question(services.store, question.channel, question.target) or question).is_handed_over:
                return Called.ALREADY
            is_resumed = key in record.read().by_question
            wanted = _handover(services, question, by, self.channel or question.channel, is_call=True)
            if not (claimed := record.update(lambda waiting: waiting.claim(wanted)).by_question.get(key)):
                return Called.TOO_OFTEN
            if claimed.is_call and not claimed.is_posted:
                if not (posted := self._post(helpers, is_resumed, lease.check)):
                    record.update(lambda waiting: waiting.by_question.pop(key, None))
                    return Called.NOBODY
                done = claimed.model_copy(update={"is_posted": True, "anchors": [*claimed.anchors, *posted]})
                record.update(lambda waiting: waiting.add(done))
            change_question(services.store, question, lambda saved: setattr(saved, "is_handed_over", True))
        return Called.DONE if claimed.is_call else Called.ALREADY

    def put_off(self) -> None:
        """Say that nobody has been called, with a button for later."""
        button = Button(ASK_A_PERSON, "person", self._question.target)
        self._post_to(
            self._destination("later", self._question.channel), Called.TOO_OFTEN, True, buttons=[button]
        )

    def _post(self, helpers: Sequence[str], is_resumed: bool, guard: Callable[[], None]) -> list[str]:
        """Return the `ts` of each message that has been posted."""
        if self.channel:
            to = self._destination("call", self.channel).model_copy(update={"pings": tuple(helpers)})
            return self._post_to(to, self.text, is_resumed, guard)
        # A role has no DM, so the admins are tried if no helper's can be reached.
        admins = self._settings.model_copy(update={"helpers": (), "servers": {}})
        for people in helpers, self._services.standings.to_call(admins, self._question.channel):
            sent = (
                self._post_to(self._dm_of(each), self.text, is_resumed, guard) for each in people[:MAX_DMS]
            )
            if posted := [ts for each in sent for ts in each]:
                return posted
        return []

    def _post_to(
        self,
        to: Destination,
        text: str,
        is_resumed: bool,
        guard: Callable[[], None] = lambda: None,
        buttons: Sequence[Button] = (),
    ) -> list[str]:
        reply = LiveReply(
            self._platform.surface(to), guard=guard, resumed=is_resumed, clock=self._services.clock
        )
        try:
            reply.finish(text, NOTICE_SECONDS, buttons=buttons)
        except Unavailable:
            raise
        except PlatformError as error:
            logger.warning("A call for helpers could not be posted. %s", error)
        return [each.ts for each in reply.posted]

    def _destination(self, name: str, channel: Channel) -> Destination:
        question = self._question
        name = hashlib.sha256(f"{question.said.ref}/{name}".encode()).hexdigest()[:20]
        thread = None if question.channel.is_dm else question.thread
        return (
            destination_of(question)
            .model_copy(update={"channel": channel, "thread": thread})
            .as_follow_up(name)
        )

    def _dm_of(self, person: str) -> Destination:
        to = self._destination(f"call/{person}", self._question.channel)
        return to.model_copy(update={"person": Person(id=person, name=person), "private": True})

    def _help_channel(self) -> Channel | None:
        """Find a help channel that the person in a DM can see."""
        services, settings, asked = self._services, self._settings, self._question
        backlog, server = (
            services.backlogs.get(asked.channel.platform),
            asked.channel.server or settings.dm_server,
        )
        for name in settings.of(server).help_channels if backlog else ():
            assert backlog
            try:
                channel = backlog.channel(name) if backlog.channel_id(name) else None
            except Unavailable:
                raise
            except PlatformError:
                continue
            if channel and policy.is_open(settings, self._platform.place(channel, settings)):
                viewer = Viewer(channel=channel, person=destination_of(asked).person)
                if self._platform.access(viewer, settings).can_see():
                    return channel
        return None


def destination_of(question: Question) -> Destination:
    """Return the place in the chat where a question was answered."""
    said = question.said
    return Destination(
        channel=question.channel,
        person=Person(id=said.author, name=said.author),
        ts=said.ref.ts,
        date=said.date,
        follows="nothing",
        thread=question.thread,
        shows_previews=question.is_public,
    )


def summed_up(message: Message) -> str:
    """Return a post's title, or else the first sentence that asks, or else the start."""
    sentences = [each for each in sentences_of(message.text) if not is_chatter(each)]
    return message.title or next(filter(asks, sentences), "") or message.text or "(a file)"


class HandedOver(Payload):
    channel: Channel
    target: Id


def run_handover(delivery: Delivery, payload: HandedOver) -> None:
    """Call the helpers to a question in a help forum that the bot could not answer."""
    services = delivery.services
    if payload.channel.platform not in services.platforms:
        raise Malformed("The job names no platform that is set up.")
    settings = valid_settings(services.store)
    question = find_question(services.store, payload.channel, payload.target)
    if settings and question and not question.is_personal:
        call = Call(services, settings, question)
        if call.make(question.said.author) is Called.TOO_OFTEN:
            call.put_off()


def expect_correction(services: Services, question: Question, helper: str) -> None:
    """Have a helper's next reply kept, as if the question had been handed over."""
    wanted = _handover(services, question, helper, question.channel, is_call=False)
    _record(services, question.channel).update(lambda waiting: waiting.expect(wanted))


def waiting_for(
    services: Services, channel: Channel, messages: Iterable[Message]
) -> list[tuple[Message, Handover]]:
    """Pair each message with the questions that it may answer."""
    # Where threads are channels, a message does not show that it is in one.
    may_be_thread = isinstance(services.backlogs.get(channel.platform), ThreadChannels)
    linked = [m for m in messages if not m.is_bot and (may_be_thread or m.thread or m.reply_to)]
    every = _record(services, channel).read().by_question.values() if linked and channel.server else ()
    return [(message, each) for message in linked for each in every if each.is_answered_by(channel, message)]


def keep_replies(
    services: Services, settings: Settings, channel: Channel, messages: Iterable[Message]
) -> None:
    """Keep what helpers have replied to questions that were handed over. Asking back solves nothing."""
    for message, handover in waiting_for(services, channel, messages):
        question, key = handover.question, str(handover.question.said.ref)
        if not _is_helpers_reply(services, settings, channel, message, handover):
            continue
        if solves(message):
            answers = (Said.of(message, channel.folder),)
            mark = Mark(question=question.said, answers=answers, how="replied", date=services.clock.now())
            services.kept_answers.add(question.channel.server, mark)
        if not handover.has_reply:
            _record(services, channel).update(partial(Handovers.note_reply, key=key))


def is_with_helper(services: Services, settings: Callable[[], Settings], incoming: Incoming) -> bool:
    """Whether a reply is for people: a helper's to a question that was handed over, or one after that."""
    return any(
        (each.has_reply and not incoming.quoted)
        or _is_helpers_reply(services, settings(), incoming.channel, message, each)
        for message, each in waiting_for(services, incoming.channel, [incoming.message])
    )


def solves(reply: Message) -> bool:
    """Whether a reply says something, and does not only thank or ask."""
    is_empty = is_chatter(reply.text) and "http" not in reply.text and not reply.attachments
    return not (reply.is_bot or reply.is_to_bot or is_empty or only_asks(reply.text))


def _is_helpers_reply(
    services: Services, settings: Settings, channel: Channel, message: Message, handover: Handover
) -> bool:
    author = message.author.id
    if author == handover.question.said.author:
        return False
    return services.standings.of(author, settings, channel.platform, channel.server) > Standing.MEMBER


def _handover(services: Services, question: Question, by: str, channel: Channel, is_call: bool) -> Handover:
    thread = channel.id if parent_of(services, channel) else question.thread
    anchors = [thread] if thread else [question.said.ref.ts, *question.replies]
    return Handover(
        question=question.model_copy(update={"votes": {}}),
        by=by,
        at=services.clock.time(),
        folder=channel.folder,
        anchors=[] if question.is_personal else anchors,
        is_call=is_call,
    )


def _record(services: Services, channel: Channel) -> Record[Handovers]:
    return HANDOVERS.at(services.store, channel.server or NO_SERVER)
