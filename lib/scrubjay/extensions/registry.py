"""Every tool that the operator has added."""

from scrubjay.clock import Clock
from scrubjay.config import Config
from scrubjay.extensions.added import AddedTool
from scrubjay.queues.queue import Queue
from scrubjay.storage.store import Store


class Extensions:
    """Keep one for the life of the process. Any thread may use it."""

    def __init__(self, config: Config, store: Store, queue: Queue, clock: Clock) -> None:
        self._config, self._store, self._queue, self._clock = config, store, queue, clock

    def tools(self) -> list[AddedTool]:
        """Every turn calls this. It never fails, and no two have one name."""
        return []
