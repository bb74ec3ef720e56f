"""Where an answer appears on the page."""

from scrubjay.chat import Destination, Message
from scrubjay.platforms.platform import Piece, Posted
from scrubjay.playground.board import Board, Card
from scrubjay.playground.world import BOT

EDIT_SECONDS = 0.08
_PART = "-part"


def question_of(ts: str) -> str:
    """An answer's ids start with its question's, so the log alone leads back to the turn."""
    return ts.rpartition(_PART)[0]


def part_id(to: Destination, index: int) -> str:
    return f"{to.ts}{_PART}{index + 1}"


def file_id(to: Destination, name: str) -> str:
    return f"{to.ts}{_PART}{name}"


def only_for(to: Destination) -> str | None:
    return to.person.id if to.private else None


class PageSurface:
    def __init__(self, board: Board, to: Destination) -> None:
        self._board = board
        self._to = to

    def pace(self) -> float:
        return EDIT_SECONDS

    def lay_out(self, text: str, running: bool) -> list[Piece]:
        """One message of any length, so that no table or list is cut in two."""
        return [Piece(text=text, running=running)] if text else []

    def show_busy(self) -> None:
        """An empty first message, which the real one replaces."""
        self.post(0, Piece(text="", running=True))

    def post(self, index: int, piece: Piece) -> Posted:
        posted = Posted(ts=part_id(self._to, index), date=self._board.next_date(), piece=piece)
        self.edit(posted, piece)
        return posted

    def edit(self, posted: Posted, piece: Piece) -> None:
        message = Message(ts=posted.ts, date=posted.date, author=BOT, text=piece.text, is_bot=True)
        self._board.pin(Card(self._to.channel.id, message, only_for(self._to), piece.running))

    def delete(self, posted: Posted) -> None:
        self._board.remove(lambda card: card.message.ts == posted.ts)

    def withdraw(self) -> None:
        self._board.remove(lambda card: question_of(card.message.ts) == self._to.ts)

    def find_posted(self) -> list[Posted]:
        """Posting again gives the same id, so nothing can appear twice."""
        return []
