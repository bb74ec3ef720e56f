"""Only a few of one person's turns run at once, because their share of the budget is charged at the end.

A turn counts as running while it is pending and its conversation's lease is held. So its end needs no write,
and the turn of a dead worker stops counting when the lease runs out.
"""

from scrubjay.storage.lease import Busy, is_held
from scrubjay.storage.store import Store
from scrubjay.turn.conversation import lease_name
from scrubjay.turn.pending import conversation_at
from scrubjay.turn.usage import LastHour

MAX_TURNS_AT_ONCE = 3


class TooManyAtOnce(Busy):
    """The turn waits in the queue until another of its asker's has ended."""


def join_running(store: Store, hour: LastHour, path: str) -> None:
    """Adds the pending turn at `path` to its asker's running ones, or raises TooManyAtOnce."""
    if path in hour.running:
        return
    if len(hour.running) >= MAX_TURNS_AT_ONCE:
        hour.running = [other for other in hour.running if _is_running(store, other)]
    if len(hour.running) >= MAX_TURNS_AT_ONCE:
        raise TooManyAtOnce(f"The asker has {MAX_TURNS_AT_ONCE} turns running.")
    hour.running.append(path)


def _is_running(store: Store, path: str) -> bool:
    return bool(store.stat(path)) and is_held(store, lease_name(conversation_at(path)))
