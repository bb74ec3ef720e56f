"""Runs one job, and decides what becomes of it when it cannot finish."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from scrubjay.chat import Incoming
from scrubjay.errors import Malformed, ScrubjayError
from scrubjay.jobs.ambient import run_batch
from scrubjay.jobs.backfill import run_backfill
from scrubjay.jobs.chores import run_chores
from scrubjay.jobs.events import run_event
from scrubjay.jobs.listen import Listener
from scrubjay.jobs.messages import Messages, receive
from scrubjay.jobs.receipt import run_receipt
from scrubjay.jobs.retention import run_retention
from scrubjay.jobs.schedule import run_upkeep
from scrubjay.queues.failed import set_aside
from scrubjay.queues.queue import Handler, Job
from scrubjay.storage.lease import Busy, LeaseLost
from scrubjay.turn.endings import apologise
from scrubjay.turn.live_reply import LiveReply
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

MAX_FAILURES = 8
MAX_BACKOFF_SECONDS = 30


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        listener = Listener(services)
        services.after_turn.append(listener.after_turn)
        self._handlers: dict[str, Handler] = {
            "message": Messages(services).run,
            "ping": lambda *_: None,
            "receipt": partial(run_receipt, services.store),
            "backfill": partial(run_backfill, services),
            "directory": partial(run_upkeep, services),
            "profile": partial(run_upkeep, services),
            "listen": listener.run,
            "event": partial(run_event, services),
            "ambient": partial(run_batch, services),
            "retention": partial(run_retention, services),
            "chores": lambda *_: run_chores(services),
        }

    def run(self, job: Job, free_lane: Callable[[], None] = lambda: None) -> None:
        """Raises only when the job could be neither finished nor put back.

        The queue's own retries would slow every other job in it.
        """
        try:
            if job.kind not in self._handlers:
                raise Malformed(f"There is no job of kind {job.kind[:40]!r}.")
            self._handlers[job.kind](job, free_lane)
        except (Busy, LeaseLost):
            # A dead worker's turn must be taken over within the lease's time, of which a third is spare.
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
                self._give_up(job, str(error) if expected else f"It met a fault: {type(error).__name__}.")

    def _put_back(self, job: Job, delay_seconds: float) -> None:
        self._services.queue.put(job._replace(round=job.round + 1), delay_seconds)

    def _give_up(self, job: Job, reason: str) -> None:
        set_aside(self._services.store, job, reason)
        with suppress(ScrubjayError):
            incoming = receive(self._services, job) if job.kind == "message" else None
            if isinstance(incoming, Incoming) and not incoming.message.is_bot and incoming.expects_answer:
                surface = self._services.platforms[incoming.channel.platform].surface(incoming)
                clock = self._services.clock
                apologise(LiveReply(surface, [], save=lambda _: None, guard=lambda: None, clock=clock))
