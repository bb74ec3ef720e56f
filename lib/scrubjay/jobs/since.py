"""What has changed since the last scheduled run, and when a run has to be a full one."""

from typing import NamedTuple

from pydantic import BaseModel

from scrubjay.layout import STATE
from scrubjay.settings import PATH as SETTINGS_PATH
from scrubjay.settings import Settings
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS, nothing_personal
from scrubjay.storage.journal import CLOCK_SKEW_SECONDS
from scrubjay.storage.records import Records
from scrubjay.storage.store import Files, Store
from scrubjay.turn.services import Services

FULL_RUN_SECONDS = 6 * HOUR_SECONDS


class LastRun(BaseModel):
    full: float = 0
    """When the last full one began."""
    settings: str = ""
    """The version of the file that it saw."""
    latest_change: float = 0
    """Of any file outside `.state/`, by the store's clock."""


LAST_RUN = Records("last-run", nothing_personal, LastRun)


class Since(NamedTuple):
    is_full: bool
    changed: list[str]
    """The paths outside `.state/`."""
    this_run: LastRun

    def note(self, store: Store) -> None:
        """Once the run's jobs are queued."""
        if self.is_full or self.changed:
            LAST_RUN.at(store).update(lambda saved: vars(saved).update(self.this_run.model_dump()))


def since_last_run(services: Services, settings: Settings, files: Files) -> Since:
    last, now = LAST_RUN.at(services.store).read(), services.clock.time()
    stats = {p: stat for p in files.list("") if not p.startswith(f"{STATE}/") and (stat := files.stat(p))}
    version = stats[SETTINGS_PATH].version if SETTINGS_PATH in stats else ""
    # Four times as often as a retention job reads a log.
    seconds = min(FULL_RUN_SECONDS, (settings.retention_days or float("inf")) * DAY_SECONDS / 40)
    is_full = version != last.settings or not 0 <= now - last.full < seconds
    # A file that was copied in with a date to come must not hide every change until then.
    latest = max((s.modified for s in stats.values() if s.modified < now + CLOCK_SKEW_SECONDS), default=0)
    changed = [path for path, stat in stats.items() if stat.modified > last.latest_change]
    this_run = LastRun(full=now if is_full else last.full, settings=version, latest_change=latest)
    return Since(is_full, changed, this_run)
