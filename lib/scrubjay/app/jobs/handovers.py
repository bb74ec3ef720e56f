"""Calls the helpers to a question, once.

A call is claimed in the server's record before it is posted, so a second attempt looks for it in the chat.
"""

import hashlib
import logging
from collections.abc import Callable, Sequence
from enum import StrEnum

from scrubjay.app.jobs.helpers_replies import destination_of, handover_of, leave_to_helper
from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.core.chat import Channel, Destination, Id, Person, Viewer
from scrubjay.core.commands import ASK_A_PERSON, Button
from scrubjay.core.errors import Malformed
from scrubjay.memory.desk.handovers import CALLS_PER_HOUR, HANDOVERS, handovers_in
from scrubjay.memory.desk.questions import Question, change_question, find_question
from scrubjay.memory.desk.subjects import summed_up
from scrubjay.memory.history.history import History
from scrubjay.platforms.live_reply import NOTICE_SECONDS, LiveReply
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.storage.lease import Lease
from scrubjay.text.split import clipped, fenced
from scrubjay.turn.endings import inline_code
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

MAX_PASSED_CHARACTERS = 1500
"""Limit (The help desk): A private question is passed on with up to {} characters. Past it, it is cut, as its
asker sees before they confirm.
"""
MAX_DMS = 5
"""Limit (The help desk): A private question is passed on to {} people by DM. Past it, the other helpers get
no DM.
"""


class Called(StrEnum):
    """What came of a call, in words for whoever asked for it."""

    DONE = "I have called the helpers."
    ALREADY = "The helpers have been called to that already."
    TOO_OFTEN = f"I call the helpers for one person at most {CALLS_PER_HOUR} times an hour. Please try later."
    NOBODY = "Sorry, I could not reach anyone. An admin can name helpers in my settings."
    GONE = "I no longer have that question. Please ask it again."


class Call:
    """The message that calls the helpers to one question, and where it goes."""

    def __init__(
        self, services: Services, settings: Settings, question: Question, dm_server: str | None = None
    ) -> None:
        """`dm_server` is given for a DM whose person is a member of that server."""
        self._services, self._settings, self._question = services, settings, question
        self._dm_server = dm_server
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
        where = self.channel or question.channel
        if not (helpers := services.standings.to_call(self._settings, where, self._dm_server)):
            return Called.NOBODY
        record = handovers_in(services.store, where)
        with Lease(services.store, f"{HANDOVERS.name}/{key}", services.config.lease_seconds) as lease:
            if (find_question(services.store, question.channel, question.target) or question).is_handed_over:
                return Called.ALREADY
            is_resumed = key in record.read().by_question
            wanted = handover_of(services, question, by, where, is_call=True)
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
        admins = self._services.standings.admins_to_call(
            self._settings, self._question.channel, self._dm_server
        )
        for people in helpers, admins:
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
        backlog = services.backlogs.get(asked.channel.platform)
        server = asked.channel.server or self._dm_server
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
    if not (settings and question) or question.is_personal or leave_to_helper(services, settings, question):
        return
    call = Call(services, settings, question)
    if call.make(question.said.author) is Called.TOO_OFTEN:
        call.put_off()
