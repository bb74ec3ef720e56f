"""The one place that builds the real objects from the environment.

Each is built, and its module imported, on first use: a webhook's ack needs the queue and nothing else.
"""

import threading
from collections.abc import Callable
from functools import cached_property, wraps
from typing import TYPE_CHECKING, TypeVar

from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.config import Config
from scrubjay.core.errors import ConfigError
from scrubjay.platforms.spec import PLATFORMS
from scrubjay.storage.queues.queue import Job, Queue
from scrubjay.storage.store import Store

if TYPE_CHECKING:
    from scrubjay.app.jobs.worker import Worker
    from scrubjay.models.agent import Agent
    from scrubjay.platforms.backlog import Backlog
    from scrubjay.platforms.platform import Platform
    from scrubjay.turn.services import Services

Part = TypeVar("Part")


def _built_once(build: Callable[["Runtime"], Part]) -> "cached_property[Part]":
    """Make a cached property that is built under a lock, which `cached_property` lacks from Python 3.12."""
    lock = threading.Lock()

    @wraps(build)
    def locked(runtime: "Runtime") -> Part:
        with lock:
            if build.__name__ not in vars(runtime):
                vars(runtime)[build.__name__] = build(runtime)
            part: Part = vars(runtime)[build.__name__]
            return part

    return cached_property(locked)


class Runtime:
    def __init__(self, config: Config, clock: Clock = SYSTEM_CLOCK) -> None:
        self.config = config
        self.clock = clock

    @_built_once
    def store(self) -> Store:
        if self.config.workspace.startswith("gs://"):
            from scrubjay.storage.bucket import BucketStore

            return BucketStore(self.config.workspace)
        from scrubjay.storage.folder import FolderStore

        return FolderStore(self.config.workspace)

    @_built_once
    def queue(self) -> Queue:
        if self.config.queue:
            from scrubjay.storage.queues.cloud_tasks import CloudTasksQueue

            return CloudTasksQueue(self.config)
        from scrubjay.storage.queues.embedded import EmbeddedQueue

        return EmbeddedQueue(self.store, self.run_job, self.config.lease_seconds, self.clock)

    @_built_once
    def platforms(self) -> dict[str, "Platform"]:
        return {
            name: spec.part("platform", spec.platform)(self.config, self.store, self.clock)
            for name, spec in PLATFORMS.items()
            if spec.secret(self.config) or spec.token(self.config)
        }

    @_built_once
    def backlogs(self) -> dict[str, "Backlog"]:
        return {
            name: spec.part("backlog", spec.backlog)(self.platforms[name])
            for name, spec in PLATFORMS.items()
            if spec.token(self.config)
        }

    @_built_once
    def services(self) -> "Services":
        from scrubjay.turn.services import Services

        return Services(
            self.config,
            self.store,
            self.queue,
            self.platforms,
            self._build_agent,
            backlogs=self.backlogs,
            clock=self.clock,
        )

    @_built_once
    def worker(self) -> "Worker":
        from scrubjay.app.jobs.worker import Worker
        from scrubjay.app.migration import upgrade

        upgrade(self.services)
        return Worker(self.services)

    def run_job(self, job: Job, free_lane: Callable[[], None] = lambda: None) -> None:
        self.worker.run(job, free_lane)

    def _build_agent(self) -> "Agent":
        config = self.config
        if not config.letta_agent_id:
            raise ConfigError(
                "LETTA_AGENT_ID is not set. Run `scrubjay setup`, or set it to your agent's id."
            )
        if config.letta_base_url.startswith("ws"):
            from scrubjay.models.app_server.agent import AppServerAgent

            return AppServerAgent(
                config.letta_base_url,
                config.letta_api_key,
                config.letta_agent_id,
                config.letta_is_embedded,
            )
        from scrubjay.models.letta_rest.agent import RestAgent

        return RestAgent(config.letta_base_url, config.letta_api_key, config.letta_agent_id)
