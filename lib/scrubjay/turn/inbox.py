"""The messages that wait for a turn in one conversation, and how far each has come."""

import logging
from collections.abc import Callable

from pydantic import BaseModel, ValidationError

from scrubjay.agents.agent import ToolResult
from scrubjay.chat import Incoming
from scrubjay.platforms.platform import Posted
from scrubjay.queues.queue import Job
from scrubjay.storage.lease import LeaseLost
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Conflict, Store

logger = logging.getLogger(__name__)

FOLDER = ".state/inbox"


class Ticket(BaseModel):
    """A second attempt at the turn carries on from what this says."""

    job: Job
    incoming: Incoming
    book: str | None = None
    """Where an event was made. Its turn may come late, and is refused if the audience has grown."""
    attempts: int = 0
    stopped: bool = False
    posted: list[Posted] = []
    tool_results: dict[str, ToolResult] = {}

    @property
    def path(self) -> str:
        milliseconds, _, ts = self.incoming.message.order
        return f"{FOLDER}/{self.incoming.conversation}/{milliseconds:015}-{ts}.json"


class Inbox:
    def __init__(self, store: Store, conversation: str) -> None:
        self._store = store
        self._folder = f"{FOLDER}/{conversation}"

    def add(self, ticket: Ticket) -> bool:
        """False if the message is waiting already."""
        try:
            self._store.write(ticket.path, ticket.model_dump_json().encode(), expect=ABSENT)
        except Conflict:
            return False
        return True

    def read(self, path: str) -> Ticket | None:
        stored = self._store.read(path)
        return self._decode(path, stored.data) if stored else None

    def waiting(self) -> list[str]:
        """The tickets' paths, oldest message first."""
        return self._store.list(self._folder)

    @retry_conflicts
    def update(self, path: str, change: Callable[[Ticket], object]) -> Ticket:
        stored = self._store.read(path)
        if stored is None or (ticket := self._decode(path, stored.data)) is None:
            raise LeaseLost(path)
        change(ticket)
        if (data := ticket.model_dump_json().encode()) != stored.data:
            self._store.write(path, data, expect=stored.version)
        return ticket

    def remove(self, path: str) -> None:
        self._store.delete(path)

    def _decode(self, path: str, data: bytes) -> Ticket | None:
        try:
            return Ticket.model_validate_json(data)
        except ValidationError:
            # Its job writes a new one. Left here, it would block the conversation for good.
            logger.warning("A damaged ticket was removed.")
            self.remove(path)
            return None


def find_ticket(store: Store, ts: str) -> Ticket | None:
    """In any conversation, so `ts` must be unique across them."""
    paths = (path for path in store.list(FOLDER) if path.endswith(f"-{ts}.json"))
    return next((Inbox(store, "").read(path) for path in paths), None)
