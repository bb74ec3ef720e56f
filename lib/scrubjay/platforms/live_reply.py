"""Posts to the chat: keeps a surface's messages equal to a text, which may still be growing."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from scrubjay.core.chat import Destination
from scrubjay.core.clock import DELIVERY_SECONDS, SYSTEM_CLOCK, Clock
from scrubjay.core.commands import Button
from scrubjay.platforms.platform import (
    LayoutRefused,
    MessageGone,
    Piece,
    Platform,
    PlatformError,
    Posted,
    RateLimited,
    SentFile,
    Surface,
    Unavailable,
    retry_patiently,
)

logger = logging.getLogger(__name__)

PLACEHOLDER_AFTER_SECONDS = 2
BUSY_SIGNAL_SECONDS = 8
NOTICE_SECONDS = 15


def tell(
    platform: Platform, to: Destination, text: str, clock: Clock, buttons: Sequence[Button] = ()
) -> None:
    """Show Markdown to the person alone, where the platform has a way to."""
    LiveReply(platform.surface(to.as_notice()), clock=clock).finish(text, NOTICE_SECONDS, buttons=buttons)


class LiveReply:
    def __init__(
        self,
        surface: Surface,
        posted: Sequence[Posted] = (),
        *,
        save: Callable[[list[Posted]], object] = lambda posted: None,
        guard: Callable[[], None] = lambda: None,
        resumed: bool = False,
        of_other_answers: Collection[str] = (),
        quiet: bool = False,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._clock = clock
        self._surface = surface
        self._quiet = quiet
        """Nobody is waiting, and the agent may stay silent, so only the finished answer shows."""
        self._save = save
        self._guard = guard
        self._of_other_answers = set(of_other_answers)
        # An earlier attempt may have edited these since it saved them.
        self.posted = [message.model_copy(update={"piece": None}) for message in posted]
        self._may_have_posted = resumed
        self._started = self._next_busy_signal = self._next_update = self._clock.monotonic()
        self._text: str | None = None

    def signal_busy(self) -> None:
        if not (self.posted or self._quiet) and self._clock.monotonic() >= self._next_busy_signal:
            self._next_busy_signal = self._clock.monotonic() + BUSY_SIGNAL_SECONDS
            with suppress(PlatformError):
                self._surface.show_busy()

    def update(self, text_so_far: Callable[[], str]) -> None:
        """Show the text if the platform's pace allows. A fault here only delays it."""
        pace, now = self._surface.pace(), self._clock.monotonic()
        if self._quiet or pace is None or now < self._next_update or (text := text_so_far()) == self._text:
            return
        if not text and (self.posted or now < self._started + PLACEHOLDER_AFTER_SECONDS):
            return
        try:
            self._show(Piece(text=text, running=True))
        except PlatformError as error:
            logger.info("A live update was skipped. %s", error)
            self._next_update = self._clock.monotonic() + (
                error.retry_after if isinstance(error, Unavailable) else 5
            )
        else:
            self._text = text
            # A placeholder must not hold up the first words.
            self._next_update = self._clock.monotonic() + (pace if text and self.posted else 0)

    def finish(
        self,
        text: str,
        patience_seconds: float = DELIVERY_SECONDS,
        *,
        buttons: Sequence[Button] = (),
        file: SentFile | None = None,
    ) -> None:
        """Show exactly this, with the buttons on its last message. An empty answer shows nothing at all."""
        for attempt in retry_patiently(self._clock, patience_seconds):
            with attempt:
                count = self._show(Piece(text=text, buttons=tuple(buttons), file=file))
                self._delete_from(count)
                if not (count or self._quiet):
                    self._surface.withdraw()

    def _show(self, whole: Piece) -> int:
        """Post and edit until the messages show `whole`. Returns how many it takes."""
        pieces = self._surface.lay_out(whole)
        if pieces:
            pieces[-1] = pieces[-1].model_copy(update={"buttons": whole.buttons})
        self._read_back(pieces)
        try:
            for index, piece in enumerate(pieces):
                if index < len(self.posted) and self.posted[index].piece != piece:
                    self._edit(index, piece)
                if index == len(self.posted):
                    self._post(index, piece)
        except LayoutRefused:
            return self._show(whole)
        return len(pieces)

    def _post(self, index: int, piece: Piece) -> None:
        self._guard()
        try:
            self.posted.append(self._surface.post(index, piece))
        except Unavailable as error:
            self._may_have_posted = not isinstance(error, RateLimited)
            raise
        self._save(self.posted)
        if self.posted[index].piece != piece:
            self._edit(index, piece)

    def _edit(self, index: int, piece: Piece) -> None:
        self._guard()
        before = self.posted[index]
        try:
            edited = self._surface.edit(before, piece)
        except MessageGone:
            # The rest goes too, so that sending it again keeps the order.
            self._delete_from(index)
        except Unavailable as error:
            if not isinstance(error, RateLimited):
                self.posted[index] = before.model_copy(update={"piece": None})
            raise
        else:
            self.posted[index] = edited.model_copy(update={"piece": piece})

    def _delete_from(self, index: int) -> None:
        while len(self.posted) > index:
            self._guard()
            try:
                self._surface.delete(self.posted[-1])
            except Unavailable:
                raise
            except PlatformError as error:
                logger.info("A message was not deleted. %s", error)
            self._of_other_answers.add(self.posted.pop().ts)

    def _read_back(self, pieces: list[Piece]) -> None:
        """Adopt a message that was posted without our learning its id."""
        if not self._may_have_posted:
            return
        self._guard()
        try:
            found = self._surface.find_posted(pieces)
        except Unavailable:
            raise
        except PlatformError as error:
            logger.warning("The channel cannot be read back, so a message may appear twice. %s", error)
            found = []
        known = self._of_other_answers | {message.ts for message in self.posted}
        self.posted += [message for message in found if message.ts not in known]
        self._may_have_posted = False
