"""Every tool that the operator has added."""

import logging
import threading
from concurrent.futures import wait
from typing import NamedTuple

from scrubjay.core.clock import Clock
from scrubjay.core.config import Config
from scrubjay.storage.queues.queue import Queue
from scrubjay.storage.store import Store
from scrubjay.tools.extensions.added import AddedTool
from scrubjay.tools.extensions.mcp_file import load_servers
from scrubjay.tools.extensions.secrecy import Scrubber, secret_values
from scrubjay.tools.extensions.tool_lists import (
    BOX_PROGRAMS,
    CLOUD_PROGRAMS,
    FIRST_WAIT_SECONDS,
    KeptList,
    ToolList,
    mcp_tools,
)

logger = logging.getLogger(__name__)


class Loaded(NamedTuple):
    """What the operator's two files say."""

    own: list[AddedTool]
    lists: list[KeptList]
    own_problems: list[str]
    mcp_problems: list[str]

    @property
    def problems(self) -> list[str]:
        return self.own_problems + self.mcp_problems


class Extensions:
    """Loads the operator's tools, and keeps them current.

    Keep one for the life of the process. Any thread may use it.
    """

    def __init__(self, config: Config, store: Store, queue: Queue, clock: Clock) -> None:
        self._config, self._store, self._queue, self._clock = config, store, queue, clock
        self._lock = threading.Lock()
        self._loaded: Loaded | None = None
        self._made: tuple[list[ToolList], list[AddedTool]] | None = None

    def tools(self) -> list[AddedTool]:
        """Return every added tool, each with a name of its own. Every turn calls this, and it never fails."""
        loaded = self.load()
        for kept in loaded.lists:
            kept.start_update()
        for kept in loaded.lists:
            kept.wait_for_first()
        with self._lock:
            current = [kept.current for kept in loaded.lists]
            if not self._made or self._made[0] != current:
                taken = {tool.spec.name for tool in loaded.own}
                self._made = current, loaded.own + mcp_tools(loaded.lists, taken)
            return list(self._made[1])

    def load(self, *, logs_problems: bool = True) -> Loaded:
        """Reads the files, once. It starts no server."""
        with self._lock:
            if not self._loaded:
                self._loaded = self._read_files()
                for problem in self._loaded.problems if logs_problems else []:
                    logger.error("%s", problem)
            return self._loaded

    def warm_up(self) -> None:
        """Bring the servers' lists up to date at a command's start, since it may end before any job runs."""
        wait([retry for kept in self.load().lists if (retry := kept.renew())], FIRST_WAIT_SECONDS)
        self.tools()

    def refresh(self, key: str) -> None:
        for kept in self.load().lists:
            if kept.key == key:
                kept.refresh_if_stale()

    def _read_files(self) -> Loaded:
        config, variables = self._config, dict(self._config.variables)
        servers, mcp_problems = load_servers(config.mcp_file, variables)
        secrets = [*config.secrets, *secret_values(variables), *(s for each in servers for s in each.secrets)]
        scrubber = Scrubber(secrets)
        programs = threading.Semaphore(CLOUD_PROGRAMS if config.on_cloud_run else BOX_PROGRAMS)
        lists = [
            KeptList(each, scrubber, self._store, self._queue, self._clock, programs) for each in servers
        ]
        if not config.tools_file:
            return Loaded([], lists, [], mcp_problems)
        from scrubjay.tools.extensions.tools_file import load_tools

        own, own_problems = load_tools(config.tools_file, variables, scrubber)
        return Loaded(own, lists, own_problems, mcp_problems)
