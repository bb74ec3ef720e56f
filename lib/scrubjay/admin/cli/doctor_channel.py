"""`scrubjay doctor --channel`: does in one channel what answers do, through the code that they use."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar

from scrubjay.app.health import Check
from scrubjay.core.chat import Channel, Destination, Message
from scrubjay.core.commands import Button
from scrubjay.platforms.backlog import ThreadChannels
from scrubjay.platforms.inspection import Inspector, Room
from scrubjay.platforms.live_reply import NOTICE_SECONDS, LiveReply
from scrubjay.platforms.platform import (
    Caution,
    MessageGone,
    Piece,
    PlatformError,
    Posted,
    SentFile,
    Surface,
    retry_patiently,
)
from scrubjay.turn.services import Services

Result = TypeVar("Result")

_TEXT = "This is a test by `scrubjay doctor`."
_EDITED = f"{_TEXT} It is deleted in a moment."
_MESSAGES_READ = 50
_SKEW = timedelta(minutes=1)
"""How far the platform's clock may be ahead of ours."""


class ChannelTrial:
    """Each step is one of the doctor's checks. It notifies nobody, and calls no model."""

    _room: Room
    _to: Destination
    """Where the next step posts: in the channel, and then in the thread once there is one."""
    _first: Posted

    def __init__(self, services: Services, platform: str, inspector: Inspector, channel_id: str) -> None:
        self._platform, self._backlog = services.platforms[platform], services.backlogs[platform]
        self._clock, self._inspector, self._channel_id = services.clock, inspector, channel_id
        self._posted: dict[str, tuple[Destination, Posted]] = {}
        self._uploads: set[str] = set()
        self._thread: Channel | None = None

    def run(self, report: Callable[[Mapping[str, Check]], bool]) -> None:
        """Give `report` one step at a time. A step is left out if one that it needs has failed."""
        if not report({"channel": self._find}):
            return
        report({"channel permissions": self._permissions})
        if self._room.is_forum:
            return
        try:
            if report({"channel post": self._post}):
                steps = {"edit": self._edit, "history": self._history}
                if self._room.has_threads:
                    steps["thread"] = self._open_thread
                steps |= {"stream": self._stream, "upload": self._upload, "button": self._button}
                for name, step in steps.items():
                    report({f"channel {name}": step})
        finally:
            if self._posted:
                report({"channel clean-up": self._clean_up})

    def _find(self) -> str:
        room = self._room = self._inspector.room(self._channel_id)
        if room.is_forum:
            return Caution(f"{room.name} is a forum. To try posting too, give the id of one of its posts.")
        return f"The bot sees {room.name}."

    def _permissions(self) -> str:
        if self._room.lacking:
            raise PlatformError(self._room.lacking)
        return "The bot lacks no permission that can be looked up."

    def _post(self) -> str:
        channel = self._room.channel
        person = self._inspector.reader(channel)
        self._to = Destination(
            channel=channel, person=person, ts="0", date=self._clock.now(), follows="nothing"
        )
        self._first = self._show(self._surface(), Piece(text=_TEXT))
        return "A message was posted."

    def _edit(self) -> str:
        self._show(self._surface(), Piece(text=_EDITED), self._first)
        return "It was edited."

    def _history(self) -> str:
        later = self._to.model_copy(update={"date": self._first.date + _SKEW})
        if self._first.ts not in (each.ts for each in self._platform.history(later, _MESSAGES_READ)):
            raise PlatformError(f"The channel's history lacks the message. {self._room.lacking}".strip())
        return "It was read back from the history."

    def _open_thread(self) -> str:
        first = self._first
        if isinstance(self._backlog, ThreadChannels):
            message = Message(ts=first.ts, date=first.date, author=self._platform.bot(), text=_TEXT)
            self._thread = self._patiently(self._backlog.open_thread, self._to.channel, message)
            there = self._to.model_copy(update={"channel": self._thread})
        else:
            there = self._to.model_copy(update={"thread": first.ts})
        channel, self._to = self._to, there
        try:
            self._show(self._surface(), Piece(text=_TEXT))
        except PlatformError:
            self._to = channel
            raise
        return "A thread was opened on it, and took a reply."

    def _stream(self) -> str:
        surface = self._surface()
        # An answer does without this sign too.
        with suppress(PlatformError):
            surface.show_busy()
        posted = self._show(surface, Piece(text=_TEXT, running=True))
        for piece in Piece(text=_EDITED, running=True), Piece(text=_EDITED):
            self._clock.sleep(surface.pace() or 0)
            posted = self._show(surface, piece, posted)
        if warnings := self._inspector.after_stream(self._to.channel):
            return Caution(" ".join(warnings))
        return "An answer grew, with a Stop button, and was finished."

    def _upload(self) -> str:
        self._follow_up("", file=SentFile(name="doctor.txt", content=_TEXT))
        return "A file was sent."

    def _button(self) -> str:
        self._follow_up(_TEXT, buttons=(Button("Help", "help"),))
        return "A button was shown."

    def _clean_up(self) -> str:
        removals: list[Callable[[], str | None]] = [
            *(
                partial(self._platform.surface(to).delete, each)
                for to, each in reversed(self._posted.values())
            ),
            *(partial(self._inspector.remove_upload, each) for each in self._uploads),
            *([partial(self._inspector.remove_thread, self._thread)] if self._thread else []),
        ]
        left, faults = [], []
        for remove in removals:
            try:
                with suppress(MessageGone):
                    left.append(self._patiently(remove) or "")
            except PlatformError as error:
                faults.append(str(error))
        if faults:
            raise PlatformError(f"Some of the test is left in {self._room.name}, so delete it. {faults[0]}")
        return f"The test's messages were deleted. {''.join(left)}".strip()

    def _surface(self) -> Surface:
        # Discord takes a second message with the same name for a repeat of the first.
        return self._platform.surface(self._to.model_copy(update={"ts": str(time.time_ns())}))

    def _show(self, surface: Surface, whole: Piece, posted: Posted | None = None) -> Posted:
        """Post or edit. `LiveReply` would work around a refusal, and so hide it."""
        [piece] = surface.lay_out(whole)
        shown = self._patiently(partial(surface.edit, posted) if posted else partial(surface.post, 0), piece)
        self._note([shown])
        return shown.model_copy(update={"piece": piece})

    def _follow_up(self, text: str, buttons: tuple[Button, ...] = (), file: SentFile | None = None) -> None:
        surface = self._platform.surface(self._to.as_follow_up(os.urandom(10).hex()))
        reply = LiveReply(surface, save=self._note, clock=self._clock)
        reply.finish(text, NOTICE_SECONDS, buttons=buttons, file=file)
        # A file's message has no id of the platform's if it was slow to appear.
        self._note([each for each in reply.posted if self._backlog.position_of(each.ts) is not None])

    def _note(self, posted: list[Posted]) -> None:
        self._uploads |= {each.ts for each in posted if each.is_upload}
        for each in posted:
            if not each.is_upload:
                # With no piece, a stream that is still open is stopped before it is deleted.
                self._posted[each.ts] = self._to, each.model_copy(update={"piece": None})

    def _patiently(self, call: Callable[..., Result], *arguments: object) -> Result:
        return retry_patiently(self._clock, NOTICE_SECONDS)(call, *arguments)
