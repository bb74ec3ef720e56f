"""What has been spent: each day's turns and learning by channel and person, and each person's last hour.

Days are in UTC. The counts hold across instances.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from scrubjay.core.chat import Person, Trigger
from scrubjay.core.layout import PRIVATE, MessageRef
from scrubjay.models.agent import Usage
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.storage.collection import HOUR_SECONDS, Collection, Erasure, Personal, by_person
from scrubjay.storage.records import Records, by_editing
from scrubjay.storage.store import Store

ANONYMOUS = "erased"
NO_SERVER = "dm"
_REMEMBERED_TURNS = 200
_REMEMBERED_PEOPLE = 100


class Tokens(BaseModel):
    """One model's tokens, by what they cost."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    """These two are part of `input`."""

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(**{name: count + getattr(other, name) for name, count in self})


class Tally(BaseModel):
    turns: int = 0
    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    """Format 1 stored only `tokens`, so its input and output counts are 0."""
    errors: int = 0
    timed_turns: int = 0
    seconds_to_first_words: float = 0
    """Summed over the timed turns, which are those that said something."""
    models: dict[str, Tokens] = {}
    """Earlier releases did not store the model, so these may sum to less than `tokens`."""

    @classmethod
    def of_call(cls, model: str, usage: Usage) -> Self:
        read, written = usage.prompt_tokens, usage.completion_tokens
        own = Tokens(
            input=read,
            output=written,
            cache_read=usage.cache_read_tokens,
            cache_write=usage.cache_write_tokens,
        )
        models = {model: own} if read + written else {}
        return cls(tokens=read + written, input_tokens=read, output_tokens=written, models=models)

    @property
    def counts(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "models"}

    def __add__(self, other: "Tally") -> "Tally":
        added = {name: own + self.models.get(name, Tokens()) for name, own in other.models.items()}
        counts = {name: value + getattr(other, name) for name, value in self.counts.items()}
        return Tally(**counts, models=self.models | added)


Tallies = dict[str, dict[str, Tally]]
"""By the channel's folder, and then by person."""


class Account(NamedTuple):
    """What a tally is counted under."""

    server: str
    channel: str
    person: str

    @classmethod
    def of(cls, trigger: Trigger) -> Self:
        channel = PRIVATE if trigger.private else trigger.channel.folder
        return cls(trigger.channel.server or NO_SERVER, channel, trigger.sender.id)


class Day(BaseModel):
    channels: Tallies = {}
    learning: Tallies = {}
    """Here `turns` counts the model calls of learning passes."""
    servers: dict[str, Tally] = {}
    servers_learning: dict[str, Tally] = {}
    """`servers` and `servers_learning` total the turns and the learning by server. Format 1 lacks them."""
    people: dict[str, dict[str, int]] = {}
    """The tokens of turns and learning together, by person and then by server."""
    latest_turns: list[str] = []
    """The keys of the latest turns counted, so that a turn that is repeated after a crash counts once."""

    @property
    def tokens(self) -> int:
        tables = *self.channels.values(), *self.learning.values()
        return sum(tally.tokens for people in tables for tally in people.values())

    def spent(self, settings: Settings, server: str | None) -> int:
        """Count the tokens of the budget that this server draws on: its own, or the shared one."""
        tallies = [
            each for each in (*self.servers.items(), *self.servers_learning.items()) if each[0] != NO_SERVER
        ]
        if settings.has_own_budget(server):
            return sum(tally.tokens for name, tally in tallies if name == server)
        return self.tokens - sum(tally.tokens for name, tally in tallies if settings.has_own_budget(name))

    def spent_by(self, person: str, settings: Settings, server: str | None) -> int:
        """The tokens that count against this person's limit in this server. An admin's count nowhere."""
        by_server = self.people.get(person, {})
        if settings.counts_users_apart(server):
            return by_server.get(server or NO_SERVER, 0)
        return sum(
            tokens
            for name, tokens in by_server.items()
            if not (settings.counts_users_apart(name) or person in settings.of(name).admins)
        )

    def spent_limit(
        self, settings: Settings, server: str | None, asker: policy.Asker, more: int = 0
    ) -> policy.TokenLimit | None:
        """Return which limit today's tokens and `more` reach: the server's budget, or the asker's share."""
        by_all, by_asker = self.spent(settings, server), self.spent_by(asker.id, settings, server)
        return policy.spent_limit(settings, server, asker, by_all + more, by_asker + more)

    def count(self, turn: MessageRef, account: Account, tally: Tally) -> None:
        self._add(self.channels, self.servers, str(turn), account, tally)

    def count_learning(self, call: str, account: Account, tally: Tally) -> None:
        self._add(self.learning, self.servers_learning, call, account, tally)

    def _add(self, table: Tallies, servers: dict[str, Tally], key: str, to: Account, tally: Tally) -> None:
        if key not in self.latest_turns:
            self.latest_turns = [*self.latest_turns, key][-_REMEMBERED_TURNS:]
            for tallies, name in (table.setdefault(to.channel, {}), to.person), (servers, to.server):
                tallies[name] = tallies.get(name, Tally()) + tally
            by_server = self.people.setdefault(to.person, {})
            by_server[to.server] = by_server.get(to.server, 0) + tally.tokens


class Named(BaseModel):
    """Someone whom a question mentioned. A log keeps only the name, and a reminder needs the id."""

    person: Person
    conversation: str
    time: float


class LastHour(BaseModel):
    turns: dict[str, float] = {}
    """When each began, by its question, so that a second attempt is not counted."""
    running: list[str] = []
    """The paths of the pending turns that began last. Some may have ended."""
    named: list[Named] = []

    def note_named(self, trigger: Trigger) -> None:
        asked, conversation = trigger.message.date.timestamp(), str(trigger.conversation)
        self.named = [each for each in self.named if each.time > asked - HOUR_SECONDS]
        for person in trigger.message.mentions:
            named = Named(person=person, conversation=conversation, time=asked)
            if person.id in trigger.named and named not in self.named:
                self.named = [*self.named, named][-_REMEMBERED_PEOPLE:]

    def named_in(self, trigger: Trigger) -> list[Person]:
        """The people whom its sender has mentioned in its conversation within the hour before it."""
        since, conversation = trigger.message.date.timestamp() - HOUR_SECONDS, str(trigger.conversation)
        return [each.person for each in self.named if each.conversation == conversation and each.time > since]

    def other_turns(self, turn: MessageRef) -> list[datetime]:
        """List when the person's other turns began, for the hourly limit.

        The list is empty if this turn was counted before, since it was within the limit then.
        """
        return (
            [] if str(turn) in self.turns else [datetime.fromtimestamp(t, UTC) for t in self.turns.values()]
        )

    def count(self, turn: MessageRef, settings: Settings, now: datetime) -> None:
        """Count a turn.

        Raises Denied if turns elsewhere have used up the hour since this one was admitted.
        """
        if denied := policy.over_hourly_limit(settings, self.other_turns(turn), now):
            raise denied
        self.turns = {key: when for key, when in self.turns.items() if when > (now - policy.HOUR).timestamp()}
        self.turns.setdefault(str(turn), now.timestamp())


def _anonymise(day: Day, date: str, erasure: Erasure) -> None:
    """Move the subject's tokens to nobody's account, because the day's budget still counts them."""
    day.people.pop(erasure.person or "", None)
    for table in day.channels, day.learning:
        for channel, people in list(table.items()):
            for person in [p for p in people if channel in erasure.whole_folders or p == erasure.person]:
                nobody = table.setdefault(ANONYMOUS, {})
                nobody[ANONYMOUS] = nobody.get(ANONYMOUS, Tally()) + people.pop(person)
            if not people:
                del table[channel]


def _export(day: Day, date: str, person: str) -> list[object]:
    by_channel = [
        {"channel": channel, "for": purpose, **people[person].model_dump()}
        for purpose, table in (("answers", day.channels), ("learning", day.learning))
        for channel, people in table.items()
        if person in people
    ]
    by_server = [
        {"server": server, "tokens": tokens} for server, tokens in day.people.get(person, {}).items()
    ]
    return [*by_channel, *by_server]


def _erase_hours(store: Store, collection: Collection, erasure: Erasure) -> None:
    """Erase the person's own hour, and each mention of them in someone else's."""

    def unname(hour: LastHour) -> None:
        hour.named = [each for each in hour.named if each.person.id != erasure.person]

    by_person.erase(store, collection, erasure)
    for key in collection.keys(store):
        LIMITS.at(store, key).update(unname)


USAGE = Records("usage", by_editing(_anonymise, _export), Day)
"""Each day's turns, tokens and errors. If it is lost, the counts restart."""
LIMITS: Records[LastHour] = Records(
    "limits", Personal(_erase_hours, by_person.export), LastHour, keep_seconds=HOUR_SECONDS
)
"""Each person's questions of the last hour, running turns and latest mentions. If it is lost, the counts
restart.
"""
