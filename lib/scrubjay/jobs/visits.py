"""A look at quiet channels, which queues a backfill only for one that has something to fetch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from pydantic import Field

from scrubjay.errors import Malformed
from scrubjay.jobs.backfill import Target, has_work
from scrubjay.jobs.faults import valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.resting import queue_backfills
from scrubjay.turn.services import Services

LOOK_SECONDS = 10


class Visits(Payload):
    platform: str
    channels: list[str] = Field(min_length=1, max_length=100)


def run_visits(delivery: Delivery, payload: Visits) -> None:
    backlog = delivery.services.backlogs.get(payload.platform)
    if not (backlog and all(map(backlog.channel_id, payload.channels))):
        raise Malformed("The job names no channels of a platform that is set up.")
    visit(delivery.services, payload.platform, payload.channels, delivery.job.name)


def visit(services: Services, platform: str, channels: Sequence[str], run: str) -> None:
    """One that is slow or fails gets its backfill too, which reports the fault and holds up no other."""
    if (settings := valid_settings(services.store)) is None:
        return
    pool = ThreadPoolExecutor(len(channels), "visit")
    looks = {name: pool.submit(has_work, services, settings, Target(platform, name)) for name in channels}
    pool.shutdown(wait=False)
    ended = wait(looks.values(), LOOK_SECONDS).done
    busy = [name for name, look in looks.items() if look not in ended or look.exception() or look.result()]
    queue_backfills(services, platform, busy, run)
