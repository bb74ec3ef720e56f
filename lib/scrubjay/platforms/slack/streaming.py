"""An answer in a thread, through Slack's own streaming.

A stream can only grow. So every stream ends with an edit to the exact text, which also takes the Stop
button away, and anything unexpected just brings that edit forward.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from scrubjay.core.chat import Destination
from scrubjay.core.json_text import Json
from scrubjay.platforms.platform import (
    MessageGone,
    Piece,
    PlatformError,
    Posted,
    RateLimited,
    Unavailable,
    retry_briefly_on,
)
from scrubjay.platforms.slack.access import People
from scrubjay.platforms.slack.api import Allowance, SlackApi
from scrubjay.platforms.slack.layout import PLACEHOLDER, last_block_start, pieces_of, section
from scrubjay.platforms.slack.messages import date_of
from scrubjay.platforms.slack.surfaces import ChannelSurface

logger = logging.getLogger(__name__)


STREAM_SECONDS = 240.0
"""Slack closes a stream after about five minutes, even a busy one."""
_STILL_STREAMING = "streaming_state_conflict"
_NOT_EDITABLE = (_STILL_STREAMING, "stopped_by_user")
_SESSION = "agents.sessions.setStatus"
"""Only for an app that is declared as an agent. Its status outlasts a reply.

The manifest declares none, since Slack shuts guests out of such an app.
"""
_DEPRECATED = "assistant.threads.setStatus"
"""For any app, until Slack ends it. A reply clears its status."""


class ThreadSurface(ChannelSurface):
    def __init__(self, api: SlackApi, allowance: Allowance, to: Destination, people: People) -> None:
        super().__init__(api, allowance, to, people)
        self._deadlines: dict[str, float] = {}
        """For each stream that is open, by its ts."""
        self._earlier: list[str] = []
        """The answer up to each point at which time made it move to a new message."""
        self._status = ThreadStatus(api, allowance, self._channel, self._thread)
        self._has_status = False
        self._is_editing = False

    def pace(self) -> float | None:
        return super().pace() if self._is_editing or self._is_plain else self._allowance.appends.pace(self)

    def _pieces(self, text: str, running: bool) -> list[Piece]:
        if self._is_plain:
            return super()._pieces(text, running)
        if not text:
            if running and not self._has_status:
                # A stream cannot take a placeholder back until it ends, so the status is tried first.
                with suppress(PlatformError):
                    self.show_busy()
            return [] if self._has_status else super()._pieces(text, running)
        self._earlier = [start for start in self._earlier if text.startswith(start)]
        if running and any(map(self._is_overdue, self._deadlines)):
            cut = last_block_start(text)
            if cut > max(map(len, self._earlier), default=0):
                self._earlier.append(text[:cut])
        return pieces_of(text, running, [len(start) for start in self._earlier])

    def show_busy(self) -> None:
        self._status.show()
        self._has_status = True

    def withdraw(self) -> None:
        with _unless_refused("clearing the status"):
            self._status.clear()

    def find_posted(self, pieces: list[Piece]) -> list[Posted]:
        self._status.inherit()
        return super().find_posted(pieces)

    def post(self, index: int, piece: Piece) -> Posted:
        if not (posted := self._start(piece) if piece.running else None):
            self._is_editing = True
            posted = super().post(index, piece)
        self._status.after_reply()
        return posted

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        self._status.after_reply()
        if posted.ts in self._deadlines:
            # After a lost reply, nobody knows what the stream shows.
            extends = posted.piece and piece.text.startswith(_streamed(posted.piece))
            more = piece.text[len(_streamed(posted.piece)) :] if posted.piece and extends else ""
            if extends and piece.running and not self._is_overdue(posted.ts):
                with _unless_refused("chat.appendStream"):
                    self._append(posted.ts, more)
                    return posted
            self._stop(posted.ts, more)
        self._is_editing = not self._deadlines
        self._rewrite(posted, piece)
        return posted

    def delete(self, posted: Posted) -> None:
        if posted.ts in self._deadlines or not posted.piece:
            self._stop(posted.ts)
        super().delete(posted)

    def _start(self, piece: Piece) -> Posted | None:
        # An answer that must show no link previews is not streamed. Only chat.postMessage can switch them
        # off, so a streamed message would get them from its last edit.
        if not (self._to.shows_previews and self._allowance.may_stream(self._channel)):
            return None
        blocks = [*([] if _streamed(piece) else [section(PLACEHOLDER)]), self._stop_button()]
        try:
            reply = self._api.call(
                "chat.startStream",
                channel=self._channel,
                thread_ts=self._thread,
                recipient_user_id=self._to.person.id,
                recipient_team_id=self._to.outside_team or self._to.channel.server,
                chunks=[{"type": "blocks", "blocks": blocks}, *_chunks(_streamed(piece))],
            )
        except RateLimited:
            return None
        except PlatformError as error:
            logger.info("Answers in %s are edited instead of streamed for a while. %s", self._channel, error)
            self._allowance.note_failed_stream(self._channel)
            if isinstance(error, Unavailable):
                raise  # It may have started, so the thread must be read back first.
            return None
        self._deadlines[reply["ts"]] = self._api.clock.monotonic() + STREAM_SECONDS
        self._is_editing = False
        return Posted(ts=reply["ts"], date=date_of(reply["ts"]), piece=piece)

    def _append(self, ts: str, text: str) -> None:
        if text:
            with self._allowance.appends.spending(running=True):
                self._api.call("chat.appendStream", channel=self._channel, ts=ts, chunks=_chunks(text))

    def _stop(self, ts: str, text: str = "") -> None:
        """End a stream with its last text, which then shows even while the final edit has to wait."""
        with _unless_refused("chat.stopStream"):
            self._api.call("chat.stopStream", channel=self._channel, ts=ts, chunks=_chunks(text) or None)
        self._deadlines.pop(ts, None)

    def _rewrite(self, posted: Posted, piece: Piece, may_stop: bool = True) -> None:
        try:
            super().edit(posted, piece)
        except PlatformError as error:
            if error.code == _STILL_STREAMING and may_stop:  # left open by a crash or a lost reply
                self._stop(posted.ts)
                return self._rewrite(posted, piece, may_stop=False)
            if error.code in _NOT_EDITABLE:
                self._allowance.note_failed_stream(self._channel)
                raise MessageGone("The streamed message cannot be edited.", error.code) from None
            raise

    def _is_overdue(self, ts: str) -> bool:
        return self._api.clock.monotonic() >= self._deadlines[ts]


def _streamed(piece: Piece) -> str:
    """Return the text that a stream has of a piece. A placeholder is a block, above the text to come."""
    return "" if piece.text == PLACEHOLDER else piece.text


def _chunks(text: str) -> list[Json]:
    return [{"type": "markdown_text", "text": text}] if text else []


@contextmanager
def _unless_refused(method: str) -> Iterator[None]:
    """Carry on after a refusal. A passing fault is still raised, to be tried again."""
    try:
        yield
    except Unavailable:
        raise
    except PlatformError as error:
        logger.info("The answer goes on without %s. %s", method, error)


class ThreadStatus:
    """The sign in a thread that the bot is working, by whichever of Slack's two methods the app may use."""

    def __init__(self, api: SlackApi, allowance: Allowance, channel: str, thread: str | None) -> None:
        self._api = api
        self._allowance = allowance
        self._where = {"channel_id": channel, "thread_ts": thread}
        self._may_be_processing = False

    def show(self) -> None:
        """Raises PlatformError if the app has neither method."""
        if self._allowance.may_be_agent():
            self._may_be_processing = True
            if self._set_session("processing"):
                return
            self._may_be_processing = False
        self._api.call(_DEPRECATED, **self._where, status="is thinking…")

    def inherit(self) -> None:
        """Assume that it is showing, as a worker that died may have left it."""
        self._may_be_processing = self._allowance.may_be_agent()

    def after_reply(self) -> None:
        """End the status. Never raises, as the reply is not yet saved, and the next write tries again."""
        try:
            if self._may_be_processing:
                retry_briefly_on(self._api.clock)(self._set_session, "active")
        except Unavailable as error:
            logger.info("The thread's status is still showing. %s", error)
        else:
            self._may_be_processing = False

    def clear(self) -> None:
        """End the status of a turn that has no reply."""
        if not ((self._may_be_processing or self._allowance.may_be_agent()) and self._set_session("active")):
            self._api.call(_DEPRECATED, **self._where, status="")

    def _set_session(self, status: str) -> bool:
        try:
            self._api.call(_SESSION, **self._where, status=status)
        except Unavailable:
            raise
        except PlatformError:
            self._allowance.note_no_agent()
            return False
        return True
