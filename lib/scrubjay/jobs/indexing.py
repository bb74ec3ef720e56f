"""The index job: builds the index and makes the vectors that a turn had no time for."""

import time

from scrubjay import policy
from scrubjay.chat import Channel
from scrubjay.deadlines import INDEX_SECONDS
from scrubjay.errors import Malformed
from scrubjay.jobs.faults import valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.memory.knowledge.library import Library
from scrubjay.queues.queue import Later
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.lookup import archive_of
from scrubjay.turn.readable import Standpoint

MAX_ROUNDS = 20


class Indexed(Payload):
    channel: Channel


def run_index(delivery: Delivery, payload: Indexed) -> Later | None:
    services, channel, started = delivery.services, payload.channel, time.monotonic()
    if not (platform := services.platforms.get(channel.platform)):
        raise Malformed("The job names no platform that is set up.")
    settings = valid_settings(services.store)
    if not (settings and policy.is_open(settings, place := platform.place(channel, settings))):
        return None
    rule = policy.LogRule(settings, TOMBSTONES.at(services.store).read(), services.clock.now())
    archive = archive_of(services, rule, Standpoint(channel.platform, channel.server, place))
    if channel.server:
        Library(services.store, services.search, channel.server).prepare(INDEX_SECONDS / 2)
    archive.prepare(INDEX_SECONDS / 2)
    # One that ended early is done, or its model has failed, and then the next search queues another.
    ran_out_of_time = time.monotonic() - started >= INDEX_SECONDS / 2
    return Later(0) if ran_out_of_time and delivery.job.round < MAX_ROUNDS else None
