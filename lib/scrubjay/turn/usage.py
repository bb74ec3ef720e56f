"""What has been spent: each day's turns and learning by channel and person, and each person's last hour.

Days are in UTC. The counts hold across instances.
"""

from datetime import UTC, datetime

from pydantic import BaseModel

from scrubjay import policy
from scrubjay.chat import Trigger
from scrubjay.layout import PRIVATE, MessageRef
from scrubjay.settings import Settings
from scrubjay.storage.collection import HOUR_SECONDS, Erasure, by_person
from scrubjay.storage.records import Records, by_editing

ANONYMOUS = "erased"
_REMEMBERED_TURNS = 200


class Tally(BaseModel):
    turns: int = 0
    tokens: int = 0
    errors: int = 0
    timed_turns: int = 0
    seconds_to_first_words: float = 0
    """Summed over the timed turns, which are those that said something."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: value + getattr(other, name) for name, value in self})


Tallies = dict[str, dict[str, Tally]]
"""By the channel's folder, and then by person."""


class Day(BaseModel):
    channels: Tallies = {}
    learning: Tallies = {}
    """Here `turns` counts the model calls of learning passes."""
    latest_turns: list[str] = []
    """A turn that is repeated after a crash counts once."""

    @property
    def tokens(self) -> int:
        """What the budget counts."""
        tables = *self.channels.values(), *self.learning.values()
        return sum(tally.tokens for people in tables for tally in people.values())

    def count(self, turn: MessageRef, channel: str, person: str, tally: Tally) -> None:
        self._add(self.channels, str(turn), channel, person, tally)

    def count_learning(self, call: str, channel: str, person: str, tally: Tally) -> None:
        self._add(self.learning, call, channel, person, tally)

    def _add(self, table: Tallies, key: str, channel: str, person: str, tally: Tally) -> None:
        if key not in self.latest_turns:
            self.latest_turns = [*self.latest_turns, key][-_REMEMBERED_TURNS:]
            people = table.setdefault(channel, {})
            people[person] = people.get(person, Tally()) + tally


def charged_to(trigger: Trigger) -> str:
    """The channel under which a trigger's tokens are counted."""
    return PRIVATE if trigger.private else trigger.channel.folder


class LastHour(BaseModel):
    turns: dict[str, float] = {}
    """When each began, by its question, so that a second attempt is not counted."""

    def besides(self, turn: MessageRef) -> list[datetime]:
        """Empty if this turn has been counted, since it was then within the limit."""
        return (
            [] if str(turn) in self.turns else [datetime.fromtimestamp(t, UTC) for t in self.turns.values()]
        )

    def count(self, turn: MessageRef, settings: Settings, now: datetime) -> None:
        """Raises Denied if turns elsewhere have used up the hour since this one was admitted."""
        if denied := policy.over_hourly_limit(settings, self.besides(turn), now):
            raise denied
        self.turns = {key: when for key, when in self.turns.items() if when > (now - policy.HOUR).timestamp()}
        self.turns.setdefault(str(turn), now.timestamp())


def _anonymise(day: Day, date: str, erasure: Erasure) -> None:
    """The tokens stay, because the day's budget counts them."""
    for table in day.channels, day.learning:
        for channel, people in list(table.items()):
            for person in [p for p in people if channel in erasure.whole_folders or p == erasure.person]:
                nobody = table.setdefault(ANONYMOUS, {})
                nobody[ANONYMOUS] = nobody.get(ANONYMOUS, Tally()) + people.pop(person)
            if not people:
                del table[channel]


def _export(day: Day, date: str, person: str) -> list[object]:
    return [
        {"channel": channel, "for": purpose, **people[person].model_dump()}
        for purpose, table in (("answers", day.channels), ("learning", day.learning))
        for channel, people in table.items()
        if person in people
    ]


USAGE = Records("usage", by_editing(_anonymise, _export), Day)
LIMITS = Records("limits", by_person, LastHour, keep_seconds=HOUR_SECONDS)
