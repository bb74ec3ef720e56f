"""The usage of a period, summed and priced by day, server, channel and person."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from scrubjay.app.review.prices import dollars_for
from scrubjay.core.chat import now
from scrubjay.core.layout import Folder, server_in
from scrubjay.core.threads import side_by_side
from scrubjay.models.usage import USAGE, Day, Tally
from scrubjay.storage.store import Store

GROUPS = ("day", "server", "channel", "person")
UNKNOWN_SERVER = "unknown"


@dataclass
class Spent:
    """A sum of tallies, each priced as on its own day."""

    turns: int = 0
    errors: int = 0
    timed_turns: int = 0
    seconds_to_first_words: float = 0
    tokens: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    priced_tokens: int = 0
    dollars: float = 0
    """What the priced tokens cost."""
    unpriced: Counter[str] = field(default_factory=Counter)
    """The tokens of each model that has no known price."""

    def add(self, tally: Tally, date: str) -> None:
        self.turns += tally.turns
        self.errors += tally.errors
        self.timed_turns += tally.timed_turns
        self.seconds_to_first_words += tally.seconds_to_first_words
        self.add_tokens(tally, date)

    def add_tokens(self, tally: Tally, date: str) -> None:
        self.tokens += tally.tokens
        self.input_tokens += tally.input_tokens
        self.output_tokens += tally.output_tokens
        for model, tokens in tally.models.items():
            self.cached_tokens += tokens.cache_read
            if (dollars := dollars_for(tokens, model, date)) is None:
                self.unpriced[model] += tokens.input + tokens.output
            else:
                self.dollars += dollars
                self.priced_tokens += tokens.input + tokens.output

    @property
    def cost(self) -> str:
        if self.tokens and not self.priced_tokens:
            return "unknown"
        amount = f"${self.dollars:,.{4 if 0 < self.dollars < 0.01 else 2}f}"
        return f"at least {amount}" if self.priced_tokens < self.tokens else amount

    @property
    def left_out(self) -> list[str]:
        """Say which tokens the cost leaves out."""
        notes = [f"No price is known for {model} ({n:,} tokens)." for model, n in self.unpriced.most_common()]
        if unnamed := self.tokens - self.priced_tokens - self.unpriced.total():
            notes.append(
                f"An earlier release counted {unnamed:,} tokens without their model, so they have no price."
            )
        return notes


def recorded_days(store: Store, days: int) -> dict[str, Day]:
    """Read the usage of the last `days` days, oldest first."""
    period = (str(now().date() - timedelta(days=ago)) for ago in reversed(range(days)))
    recorded = set(USAGE.keys(store))
    dates = [date for date in period if date in recorded]
    return dict(side_by_side(lambda date: (date, USAGE.at(store, date).read()), dates))


def sums_of(days: dict[str, Day], group: str, *, learning: bool) -> dict[str, Spent]:
    """Sum the turns or the learning for each member of a group. The group `total` has one, of that name."""
    sums: dict[str, Spent] = defaultdict(Spent)
    for date, day in days.items():
        if group in ("channel", "person"):
            for folder, people in (day.learning if learning else day.channels).items():
                for person, tally in people.items():
                    sums[folder if group == "channel" else person].add(tally, date)
        else:
            for server, tally in by_server(day, learning=learning):
                sums[{"day": date, "server": server}.get(group, group)].add(tally, date)
    return sums


def in_all(days: dict[str, Day]) -> tuple[Spent, dict[str, Spent], dict[str, dict[str, Spent]]]:
    """Sum turns and learning together: in all, by server, and by server and day. Learning adds no turns."""
    total, servers = Spent(), defaultdict[str, Spent](Spent)
    daily: dict[str, dict[str, Spent]] = defaultdict(lambda: defaultdict(Spent))
    for date, day in days.items():
        for learning, add in (False, Spent.add), (True, Spent.add_tokens):
            for server, tally in by_server(day, learning=learning):
                for spent in total, servers[server], daily[server][date]:
                    add(spent, tally, date)
    return total, servers, daily


def by_server(day: Day, *, learning: bool) -> Iterator[tuple[str, Tally]]:
    """Yield tallies, each with its server.

    Format 1 did not count by server, but a Discord channel's folder names its own.
    """
    channels, servers = (day.learning, day.servers_learning) if learning else (day.channels, day.servers)
    tallies = [(folder, tally) for folder, people in channels.items() for tally in people.values()]
    if not servers:
        yield from ((server_in(Folder(folder)) or UNKNOWN_SERVER, tally) for folder, tally in tallies)
        return
    yield from servers.items()
    counted = sum(servers.values(), Tally())
    if sum(tally.turns for _, tally in tallies) > counted.turns:
        whole = sum((tally for _, tally in tallies), Tally())
        yield UNKNOWN_SERVER, Tally(**{name: n - getattr(counted, name) for name, n in whole.counts.items()})
