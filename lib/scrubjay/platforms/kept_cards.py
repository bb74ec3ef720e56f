"""The playground's cards. A chat service keeps its own, while the page has only the workspace."""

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


class KeptCards(BaseModel):
    by_ts: dict[str, KeptCard] = {}


def _erase(kept: KeptCards, key: str, erasure: Erasure) -> None:
    kept.by_ts = {ts: card for ts, card in kept.by_ts.items() if erasure.id not in (card.asker, card.channel)}


def _export(kept: KeptCards, key: str, person: str) -> list[str]:
    return [card.text for card in kept.by_ts.values() if card.asker == person]


CARDS = Records("cards", by_editing(_erase, _export), KeptCards, keep_seconds=KEEP_SECONDS)
