"""The playground's cards and buttons. A chat service keeps its own, while the page has only the workspace."""

from collections.abc import Callable
from datetime import datetime

from pydantic import BaseModel

from scrubjay.core.chat import Date, Value
from scrubjay.core.commands import Button
from scrubjay.storage.collection import DAY_SECONDS, Erasure
from scrubjay.storage.records import Records, by_editing

KEEP_SECONDS = 2 * DAY_SECONDS


class KeptCard(Value):
    channel: str
    asker: str
    question: str
    """The `ts` of what its answer follows."""
    is_private: bool
    date: Date
    text: str
    buttons: tuple[Button, ...]
    targets: tuple[str, ...]
    """Those of its buttons, which still name it once they are gone."""
    thread: str | None = None
    pings: tuple[str, ...] = ()


class AnswerButtons(Value):
    """What an answer shows beside its text, which is only in the log."""

    channel: str
    asker: str
    date: Date
    buttons: tuple[Button, ...]
    is_marked_wrong: bool


class KeptCards(BaseModel):
    by_ts: dict[str, KeptCard] = {}
    answers: dict[str, AnswerButtons] = {}

    def keep_only(self, is_kept: Callable[[KeptCard | AnswerButtons], bool]) -> None:
        self.by_ts = {ts: each for ts, each in self.by_ts.items() if is_kept(each)}
        self.answers = {ts: each for ts, each in self.answers.items() if is_kept(each)}

    def expire(self, now: datetime) -> None:
        self.keep_only(lambda each: each.date.timestamp() > now.timestamp() - KEEP_SECONDS)


def _erase(kept: KeptCards, key: str, erasure: Erasure) -> None:
    kept.keep_only(lambda each: erasure.id not in (each.asker, each.channel))


def _export(kept: KeptCards, key: str, person: str) -> list[str]:
    return [card.text for card in kept.by_ts.values() if card.asker == person]


CARDS = Records("cards", by_editing(_erase, _export), KeptCards, keep_seconds=KEEP_SECONDS)
"""The playground's cards and buttons. If it is lost, they no longer show."""
