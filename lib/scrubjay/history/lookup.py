"""History search as one turn may use it."""

from collections.abc import Callable
from itertools import chain, zip_longest

from scrubjay.chat import Trigger
from scrubjay.history.revisions import Overlay, Revisions
from scrubjay.layout import Folder
from scrubjay.policy import LogRule, is_ignored
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json
from scrubjay.tombstones import Tombstones

SPARE_RESULTS = 200
"""To make up for the lines of people who were denied after they were logged."""

Search = Callable[[Folder, str, int, Overlay], list[Json]]


def searchable(store: Store, tombstones: Tombstones, folder: Folder) -> Overlay:
    """What a search lays over a log: edits, deletions, and the messages that are withheld."""
    return {**Revisions(store, folder).overlay(), **tombstones.as_deletions(folder)}


def search_place(
    store: Store, search: Search, rule: LogRule, trigger: Trigger, own: Folder, query: str, limit: int
) -> list[Json]:
    """Log lines of the channel and of the turn's own folder, best first."""
    # The question is in the log already, and would always be its own best match.
    asked, wanted = {trigger.message.ts: None}, limit + SPARE_RESULTS * bool(rule.settings.deny.users)
    rankings = [
        search(folder, query, wanted, {**searchable(store, rule.tombstones, folder), **asked})
        for folder in dict.fromkeys([trigger.channel.folder, own])
    ]
    lines = filter(None, chain.from_iterable(zip_longest(*rankings)))
    return [line for line in lines if not is_ignored(rule.settings, str(line.get("user")))][:limit]
