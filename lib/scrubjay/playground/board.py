"""What the page shows beyond the logs: questions in the queue, growing answers and notices."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from scrubjay.chat import Message, now
from scrubjay.commands import Button
from scrubjay.playground.world import Seat

MAX_CARDS = 500


@dataclass(frozen=True)
class Card:
    channel: str
    message: Message
    only_for: str | None = None
    """The id of the one person who sees it."""
    running: bool = False
    is_settled: bool = False
    """It is in the log, and its turn is over."""
    is_notice: bool = False
    buttons: Sequence[Button] = ()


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
