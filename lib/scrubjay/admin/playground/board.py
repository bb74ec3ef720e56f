"""What the page shows beyond the logs: questions in the queue, growing answers, cards and notices."""

import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from scrubjay.admin.playground.world import BOT, PEOPLE, PLATFORM, Seat, dm_of
from scrubjay.app.jobs.help_commands import MARKED_WRONG
from scrubjay.core.chat import Destination, Message, now
from scrubjay.core.commands import Button
from scrubjay.memory.history.log import ChannelLog
from scrubjay.platforms.kept_cards import CARDS, AnswerButtons, KeptCard, KeptCards
from scrubjay.platforms.platform import Piece, PlatformError, Posted, Surface
from scrubjay.storage.records import Record
from scrubjay.storage.store import Store

MAX_CARDS = 500
EDIT_SECONDS = 0.08
_PART = "-part"


@dataclass(frozen=True)
class Card:
    channel: str
    message: Message
    only_for: str | None = None
    """The id of the one person who sees it."""
    running: bool = False
    is_settled: bool = False
    """It waits for no turn."""
    is_stored: bool = False
    """It is in the workspace, so that it can be replied to."""
    is_notice: bool = False
    buttons: Sequence[Button] = ()
    pings: Sequence[str] = ()


class Board:
    """In memory only, and safe to share between threads."""

    def __init__(self) -> None:
        self.version = 0
        self._cards: dict[str, Card] = {}
        self._changed = threading.Condition()
        self._last_date = now()

    def next_date(self) -> datetime:
        """Messages are ordered by their millisecond, so no two of the bot's may share one."""
        with self._changed:
            self._last_date = max(now(), self._last_date + timedelta(milliseconds=1))
            return self._last_date

    def pin(self, card: Card) -> None:
        with self._changed:
            self._cards[card.message.ts] = card
            if len(self._cards) > MAX_CARDS:
                del self._cards[next(iter(self._cards))]
            self._announce()

    def remove(self, matches: Callable[[Card], bool]) -> None:
        with self._changed:
            self._cards = {ts: card for ts, card in self._cards.items() if not matches(card)}
            self._announce()

    def seen_from(self, seat: Seat) -> list[Card]:
        with self._changed:
            return [
                card
                for card in self._cards.values()
                if card.channel == seat.room.channel.id and card.only_for in (None, seat.person.id)
            ]

    def wait(self, version: int, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.version != version, seconds)

    def wake(self) -> None:
        """Something that the page shows has changed elsewhere."""
        with self._changed:
            self._announce()

    def _announce(self) -> None:
        self.version += 1
        self._changed.notify_all()


def question_of(ts: str) -> str:
    """Return the id of the question that a message answers, with which its own id starts."""
    return ts.rpartition(_PART)[0]


def part_id(to: Destination, index: int) -> str:
    return f"{to.ts}{_PART}{index + 1}"


def from_bot(ts: str, date: datetime, text: str, thread: str | None) -> Message:
    return Message(ts=ts, date=date, author=BOT, text=text, is_bot=True, thread=thread)


def only_for(to: Destination) -> str | None:
    return to.person.id if to.private else None


class PageSurface(Surface):
    """An answer. Posting a piece again gives it the same id, so nothing can appear twice."""

    def __init__(self, board: Board, store: Store, to: Destination) -> None:
        self._board, self._store, self._to = board, store, to

    def pace(self) -> float:
        return EDIT_SECONDS

    def lay_out(self, whole: Piece) -> list[Piece]:
        """One message of any length, so that no table or list is cut in two."""
        return [whole] if whole.text else []

    def show_busy(self) -> None:
        """An empty first message, which the real one replaces."""
        self.post(0, Piece(text="", running=True))

    def post(self, index: int, piece: Piece) -> Posted:
        posted = Posted(ts=part_id(self._to, index), date=self._board.next_date(), piece=piece)
        return self.edit(posted, piece)

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        to = self._to
        if piece.buttons:
            self._keep_buttons(posted, piece)
        # A vote edits an answer whose turn is over. Its text stays in the log alone, for a purge to reach.
        if posted.piece or all(
            m.ts != posted.ts for m in ChannelLog(self._store, to.channel.folder).recent()
        ):
            message = from_bot(posted.ts, posted.date, piece.text, to.thread)
            self._board.pin(Card(to.channel.id, message, only_for(to), piece.running, buttons=piece.buttons))
        return posted

    def _keep_buttons(self, posted: Posted, piece: Piece) -> None:
        def keep(kept: KeptCards) -> None:
            kept.expire(now())
            kept.answers[posted.ts] = AnswerButtons(
                channel=self._to.channel.id,
                asker=self._to.person.id,
                date=now(),
                buttons=piece.buttons,
                is_marked_wrong=piece.text.startswith(MARKED_WRONG),
            )

        CARDS.at(self._store, PLATFORM).update(keep)

    def delete(self, posted: Posted) -> None:
        self._board.remove(lambda card: card.message.ts == posted.ts)

    def withdraw(self) -> None:
        self._board.remove(lambda card: question_of(card.message.ts) == self._to.ts)


class NoticeSurface(Surface):
    def __init__(self, board: Board, to: Destination) -> None:
        self._board, self._to = board, to

    def post(self, index: int, piece: Piece) -> Posted:
        ts, date, to = f"notice-{secrets.token_hex(8)}", self._board.next_date(), self._to
        notice = from_bot(ts, date, piece.text, to.thread)
        self._board.pin(Card(to.channel.id, notice, to.person.id, is_notice=True, buttons=piece.buttons))
        return Posted(ts=ts, date=date, piece=piece)


class FollowUpSurface(Surface):
    def __init__(self, board: Board, cards: Record[KeptCards], to: Destination) -> None:
        self._board, self._cards, self._to = board, cards, to

    def post(self, index: int, piece: Piece) -> Posted:
        to, date = self._to, self._board.next_date()
        if piece.file:
            if not piece.file.local:
                raise PlatformError("The playground offers only the files that the workspace keeps.")
            # The page offers it once its line is in the log.
            return Posted(ts=f"{to.ts}{_PART}{to.name}", date=date, piece=piece)
        ts = f"card-{to.ts}-{to.name}"
        # A question from a DM is passed on to a helper's DM, and is still erased with whoever asked it.
        asker = next((each for each in PEOPLE if dm_of(each).channel == to.channel), to.person)
        is_passed_on = to.by_dm and asker.id != to.person.id
        card = KeptCard(
            channel=dm_of(to.person).channel.id if is_passed_on else to.channel.id,
            asker=asker.id,
            question=to.ts,
            is_private=to.private and not is_passed_on,
            thread=to.thread,
            pings=to.pings,
            date=date,
            text=piece.text,
            buttons=piece.buttons,
            targets=tuple(button.target for button in piece.buttons),
        )

        def keep(kept: KeptCards) -> None:
            kept.expire(date)
            kept.by_ts.setdefault(ts, card)

        posted = Posted(ts=ts, date=self._cards.update(keep).by_ts[ts].date, piece=piece)
        self._board.wake()
        return posted
