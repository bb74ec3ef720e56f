"""What has been spent: each day's turns and tokens by channel and person, and each person's last hour.

Days are in UTC. The counts hold across instances.
"""

from datetime import UTC, datetime

from pydantic import BaseModel

from scrubjay import policy
from scrubjay.layout import MessageRef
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


class Day(BaseModel):
    channels: dict[str, dict[str, Tally]] = {}
    """By the channel's folder, and then by person."""
    latest_turns: list[str] = []
    """A turn that is repeated after a crash counts once."""

    @property
    def tokens(self) -> int:
        return sum(tally.tokens for people in self.channels.values() for tally in people.values())

    def count(self, turn: MessageRef, channel: str, person: str, tally: Tally) -> None:
        if str(turn) not in self.latest_turns:
            self.latest_turns = [*self.latest_turns, str(turn)][-_REMEMBERED_TURNS:]
            people = self.channels.setdefault(channel, {})
            people[person] = people.get(person, Tally()) + tally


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
    for channel, people in list(day.channels.items()):
        for person in [p for p in people if channel in erasure.whole_folders or p == erasure.person]:
            nobody = day.channels.setdefault(ANONYMOUS, {})
            nobody[ANONYMOUS] = nobody.get(ANONYMOUS, Tally()) + people.pop(person)
    day.channels = {channel: people for channel, people in day.channels.items() if people}


USAGE = Records("usage", by_editing(_anonymise), Day)
LIMITS = Records("limits", by_person, LastHour, keep_seconds=HOUR_SECONDS)
