"""The version of `.state/`, which says whether this release may use a workspace."""

from pydantic import BaseModel

from scrubjay.core.errors import ConfigError
from scrubjay.storage.collection import Collection, nothing_personal
from scrubjay.storage.records import Records, retry_conflicts
from scrubjay.storage.store import ABSENT, Store

FORMAT_VERSION = 3
"""A release refuses a newer version, and leaves the workspace untouched. The first worker, health check or
command on memories that meets an older format upgrades it, and may be killed meanwhile. `scrubjay migrate`
does the same, and with `--dry-run` only counts. Stop any process of the older release first, and keep a copy
of the workspace if you may want to go back.

- From formats 1 and 2, the upgrade deletes the Letta conversations that they kept. Each conversation carries
  on from `context.jsonl`, whose older lines are read as they are.
- From format 1, it also makes a record of each line of people's blocks, from `.state/blocks/` and, on the
  REST API, from Letta. An earlier agent's files there are taken too, except those of purged people and
  channels, and of people who have one under the current agent. CHANGELOG.md has more steps.

The upgrade spends about 5 seconds on deleting conversations. Each scheduled run does more of what is left in
Letta, and `scrubjay migrate` or a purge does it all. The embedded server's copies go only while it runs.
"""
FORMAT_TEXT = b"%d\n" % FORMAT_VERSION
FORMAT = Collection("format", nothing_personal)
"""The format's version. If it is lost, the workspace counts as new."""


class Upgraded(BaseModel):
    installed: float | None = None
    """When the workspace was first used, which the format file's own date no longer tells."""
    awaits_letta: bool = False
    """The facts in Letta's blocks have yet to be copied into the workspace."""
    conversations: list[str] = []
    """The Letta conversations of older releases that have yet to be deleted."""
    screened: dict[str, str] = {}
    """For each server, the version of its knowledge that is known to hold none of the bot's own files."""

    @property
    def has_work_in_letta(self) -> bool:
        return self.awaits_letta or bool(self.conversations)


UPGRADED = Records("upgraded", nothing_personal, Upgraded)
"""What an upgrade has yet to do, and which knowledge has been checked for the bot's own files. If it is lost,
what was left to do in Letta is not done.
"""


@retry_conflicts
def require_known_format(store: Store) -> int:
    """Returns the workspace's version. A new workspace is marked, and a later release's is refused."""
    if (version := stored_format(store)) is None:
        store.write(FORMAT.path(), FORMAT_TEXT, expect=ABSENT)
    return version or FORMAT_VERSION


def stored_format(store: Store) -> int | None:
    if (stored := store.read(FORMAT.path())) is None:
        return None
    found = stored.data.decode("utf-8-sig", "replace").strip()
    if found not in map(str, range(1, FORMAT_VERSION + 1)):
        raise ConfigError(
            f"The workspace's {FORMAT.path()} says version {found[:20]!r}, and this Scrubjay reads up to "
            f"version {FORMAT_VERSION}. A newer release wrote it: upgrade Scrubjay."
        )
    return int(found)


def installed_at(store: Store) -> float:
    """In Unix time, or 0 for a workspace that was never used."""
    marker = store.stat(FORMAT.path())
    return UPGRADED.at(store).read().installed or (marker.modified if marker else 0)
