"""Which of the resting channels a scheduled run looks at, so that old threads cost an idle bot little."""

import random
from collections.abc import Iterable, Sequence

from scrubjay.errors import Malformed
from scrubjay.history.rest import QUIET_FOR, rests
from scrubjay.jobs.faults import log_fault, valid_settings
from scrubjay.layout import Folder, channel_folder
from scrubjay.platforms.backlog import Polled
from scrubjay.platforms.platform import PlatformError
from scrubjay.queues.queue import Job
from scrubjay.turn.services import Services

VISITS_A_RUN = 20
"""For each platform. They find what `wake` cannot: a thread that was opened and closed between two runs."""


def passed_over(resting: Sequence[Folder]) -> set[Folder]:
    return set(random.sample(resting, max(0, len(resting) - VISITS_A_RUN)))


def wake(services: Services, platform: str, server: str, run: str) -> None:
    """Queues a backfill for each resting channel of the server that has a new message."""
    backlog = services.backlogs.get(platform)
    if not (isinstance(backlog, Polled) and server.isalnum()):
        raise Malformed("The job names no server of a platform that is set up.")
    if (settings := valid_settings(services.store)) is None:
        return
    try:
        latest = backlog.latest_messages(server)
    except PlatformError as fault:
        # Its channels report a lasting fault themselves, each once.
        return log_fault(services.platforms[platform], f"Backfill of server {server}", fault, is_new=False)
    since = backlog.position_at(services.clock.now() - QUIET_FOR)
    active = (channel_folder(platform, server, channel) for channel, at in latest.items() if at > since)
    queue_backfills(services, platform, (f for f in active if rests(services.store, settings, f)), run)


def queue_backfills(services: Services, platform: str, folders: Iterable[str], run: str) -> None:
    count, seconds = services.backlogs[platform].channels_at_once
    for index, folder in enumerate(folders):
        job = Job(f"{run}/{folder}", "backfill", {"platform": platform, "channel": folder})
        services.queue.put(job, index // count * seconds)
