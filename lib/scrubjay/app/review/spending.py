"""The usage of a period, summed by day, server, channel and person."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from scrubjay.core.chat import now
from scrubjay.core.layout import Folder, server_in
from scrubjay.models.usage import USAGE, Day, Tallies, Tally
from scrubjay.storage.store import Store

GROUPS = ("day", "server", "channel", "person")
UNKNOWN_SERVER = "unknown"

Sums = dict[str, dict[str, Tally]]
"""By group, and then by id."""


def recorded_days(store: Store, days: int) -> dict[str, Day]:
    """Read the usage of the last `days` days, oldest first."""
    period = (str(now().date() - timedelta(days=ago)) for ago in reversed(range(days)))
    recorded = set(USAGE.keys(store))
    dates = [date for date in period if date in recorded]
    with ThreadPoolExecutor(8) as pool:
        return dict(pool.map(lambda date: (date, USAGE.at(store, date).read()), dates))


def sums_of(days: dict[str, Day], *, learning: bool) -> Sums:
    sums: Sums = {group: defaultdict(Tally) for group in GROUPS}
    for date, day in days.items():
        channels, servers = (day.learning, day.servers_learning) if learning else (day.channels, day.servers)
        for folder, people in channels.items():
            for person, tally in people.items():
                for group, key in ("day", date), ("channel", folder), ("person", person):
                    sums[group][key] += tally
        for server, tally in _by_server(channels, servers):
            sums["server"][server] += tally
    return sums


def _by_server(channels: Tallies, servers: dict[str, Tally]) -> Iterator[tuple[str, Tally]]:
    """Yield each server's tally.

    Format 1 did not count by server, but a Discord channel's folder names its own.
    """
    by_folder = {Folder(folder): sum(people.values(), Tally()) for folder, people in channels.items()}
    if not servers:
        yield from ((server_in(folder) or UNKNOWN_SERVER, tally) for folder, tally in by_folder.items())
        return
    yield from servers.items()
    whole, counted = sum(by_folder.values(), Tally()), sum(servers.values(), Tally())
    if whole.turns > counted.turns:
        yield UNKNOWN_SERVER, Tally(**{name: value - getattr(counted, name) for name, value in whole})
