"""Runs one job, and decides what becomes of it when it cannot finish."""

import ctypes
import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from scrubjay.app.jobs import (
    backfill,
    chores,
    digests,
    exchanges,
    handovers,
    learning,
    listen,
    messages,
    posts,
    reminders,
    sync,
    turns,
    vectors,
    withdrawals,
)
from scrubjay.app.jobs.kind import Delivery, Kind, Payload
from scrubjay.core.chat import Command, Incoming
from scrubjay.core.errors import Malformed, ScrubjayError, cause_of
from scrubjay.platforms.live_reply import tell
from scrubjay.storage.lease import Busy, LeaseLost
from scrubjay.storage.queues.failed import set_aside
from scrubjay.storage.queues.queue import Job
from scrubjay.turn.drain import give_up
from scrubjay.turn.pending import PendingTurn
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

MAX_FAILURES = 8
"""Limit (Jobs and storage): A job may fail {} times, with at most {MAX_BACKOFF_SECONDS} seconds between
tries. Past it, it is set aside, and `scrubjay jobs` lists it.
"""
MAX_BACKOFF_SECONDS = 30
JOBS_BETWEEN_TRIMS = 100
COMMAND_FAILED = "Sorry, something went wrong and I could not finish that. Please give the command again."


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._jobs_run = count(1)
        listener = listen.Listener(services)
        services.after_turn.append(listener.after_turn)
        self._kinds: dict[str, Kind[Any]] = {
            "message": Kind(messages.Received, messages.Messages(services).run),
            "turn": Kind(turns.TurnPayload, turns.run_turn),
            "drain": Kind(turns.Drain, turns.run_drain),
            "event": Kind(reminders.Due, reminders.run_reminder),
            "learn": Kind(learning.Learn, learning.run_pass),
            "exchanges": Kind(exchanges.ToRead, exchanges.run_exchanges),
            "forget": Kind(learning.Marked, learning.run_forget),
            "withdraw": Kind(withdrawals.Withdrawn, withdrawals.run_withdrawal),
            "retitle": Kind(posts.Retitled, posts.run_retitle),
            "handover": Kind(handovers.HandedOver, handovers.run_handover),
            "digest": Kind(digests.Ordered, digests.run_digest),
            "ambient": Kind(Incoming, turns.run_batch),
            "listen": Kind(listen.Chain, listener.run),
            "backfill": Kind(backfill.Backfilled, backfill.run_backfill),
            "missed": Kind(listen.Reconnected, listen.run_missed),
            "maintenance": Kind(Payload, chores.run_maintenance),
            "retention": Kind(chores.InFolder, chores.run_retention),
            "index": Kind(chores.Indexed, chores.run_index),
            "vectors": Kind(vectors.Texts, vectors.run_vectors),
            "sync": Kind(sync.Synced, sync.run_sync),
            "tools": Kind(chores.StaleList, chores.run_refresh),
            "chores": Kind(chores.Chores, chores.run_chores),
            "receipt": Kind(chores.Receipt, chores.run_receipt),
            "ping": Kind(Payload, lambda *_: None),
        }

    def run(self, job: Job, free_lane: Callable[[], None] = lambda: None) -> None:
        """Run a job, and put it back on the queue if it fails. Raises only if that fails too.

        The worker does the retrying, because the queue's own retries would slow every other job in it.
        """
        try:
            if job.kind not in self._kinds:
                raise Malformed(f"There is no job of kind {job.kind[:40]!r}.")
            if later := self._kinds[job.kind].run(Delivery(self._services, job, free_lane)):
                self._put_back(job, later.seconds)
        except (Busy, LeaseLost):
            # The job retries at least every sixth of the lease's time, so that it takes over a dead worker's
            # turn within the third that `Lease` leaves for that.
            self._put_back(job, min(1 + job.round, self._services.config.lease_seconds / 6))
        except Malformed as error:
            logger.error("A job can never succeed, and was dropped. %s", error, extra={"job": job.name})
        except Exception as error:
            expected = isinstance(error, ScrubjayError)
            logger.warning(
                "A job failed. %s", error if expected else "", exc_info=not expected, extra={"job": job.name}
            )
            if job.failures + 1 < MAX_FAILURES:
                backoff = min(0.5 * 2**job.failures, MAX_BACKOFF_SECONDS)
                self._put_back(job._replace(failures=job.failures + 1), backoff)
            else:
                self._give_up(job, cause_of(error))
        if next(self._jobs_run) % JOBS_BETWEEN_TRIMS == 0:
            _trim_heap()

    def _put_back(self, job: Job, delay_seconds: float) -> None:
        self._services.queue.put(job._replace(round=job.round + 1), delay_seconds)

    def _give_up(self, job: Job, reason: str) -> None:
        """Set a job aside. If it holds a question or a command, tell whoever is waiting."""
        question = None
        with suppress(ScrubjayError):
            question = messages.question_in(self._services, job)
        if question:
            return give_up(self._services, PendingTurn(job=job, trigger=question), reason)
        set_aside(self._services.store, job, reason)
        with suppress(ScrubjayError):
            received = messages.receive(self._services, job) if job.kind == "message" else None
            if isinstance(received, Command):
                asked = received.incoming.destination
                platform = self._services.platforms[asked.channel.platform]
                tell(platform, asked, COMMAND_FAILED, self._services.clock)


def _trim_heap() -> None:
    """Give freed memory back to the system, so that a worker that runs for weeks does not keep growing.

    Python seldom collects old garbage, and glibc keeps what lies free between live blocks.
    """
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
