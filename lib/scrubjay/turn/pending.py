"""The turns that wait in a conversation, and how far each has come. Recovery starts from these alone."""

import logging
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from scrubjay.agents.agent import ToolResult
from scrubjay.chat import Decision, Incoming, Reminder
from scrubjay.layout import ConversationRef, Folder
from scrubjay.platforms.platform import Extra, Posted
from scrubjay.queues.queue import Job
from scrubjay.storage.collection import Collection, in_own_step
from scrubjay.storage.lease import LeaseLost
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Conflict, Store
from scrubjay.turn.tools.exposure import Exposure

logger = logging.getLogger(__name__)

PENDING = Collection("inbox", in_own_step, suffix=".json")

AnyTrigger = Annotated[Decision | Reminder | Incoming, Field(union_mode="left_to_right")]


class PendingTurn(BaseModel):
    """A second attempt at the turn carries on from what this says."""

    job: Job
    """What brought it, and what `scrubjay jobs retry` runs if the turn is given up."""
    trigger: AnyTrigger
    attempts: int = 0
    is_held_back: bool = False
    """It waits because its asker has too many turns running."""
    stopped: bool = False
    withdrawn: bool = False
    """Its question was deleted, so it stops and leaves nothing in the chat."""
    posted: list[Posted] = []
    tool_results: dict[str, ToolResult] = {}
    exposure: Exposure = Exposure()
    outbox: dict[str, Extra] = {}
    """What is to follow the answer, in order."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, saved: Any) -> Any:
        match saved:
            case {"incoming": {"is_event": True} as event, "book": book}:
                return saved | {"trigger": event | {"book": book}}
            case {"incoming": incoming}:
                return saved | {"trigger": incoming}
        return saved

    @property
    def path(self) -> str:
        milliseconds, _, ts = self.trigger.message.order
        return PENDING.path(f"{self.trigger.conversation}/{milliseconds:015}-{ts}")


def conversation_at(path: str) -> ConversationRef:
    return ConversationRef.parse(path.removeprefix(f"{PENDING.folder}/").rpartition("/")[0])


def asked_at(path: str) -> int:
    """When a pending turn's message was said, in milliseconds."""
    digits = path.rpartition("/")[2].partition("-")[0]
    return int(digits) if digits.isdecimal() else 0


class PendingTurns:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, pending: PendingTurn) -> bool:
        """False if the message is waiting already."""
        try:
            self._store.write(pending.path, pending.model_dump_json().encode(), expect=ABSENT)
        except Conflict:
            return False
        return True

    def read(self, path: str) -> PendingTurn | None:
        stored = self._store.read(path)
        return self._decode(path, stored.data) if stored else None

    def paths(self, within: ConversationRef | Folder | None = None) -> list[str]:
        """In each conversation, the oldest message is first."""
        return self._store.list(f"{PENDING.folder}/{within}" if within else PENDING.folder)

    def each(
        self, within: ConversationRef | Folder | None = None, ts: str | None = None
    ) -> Iterator[PendingTurn]:
        paths = (path for path in self.paths(within) if ts is None or path.endswith(f"-{ts}{PENDING.suffix}"))
        return filter(None, map(self.read, paths))

    @retry_conflicts
    def update(self, path: str, change: Callable[[PendingTurn], object]) -> PendingTurn:
        stored = self._store.read(path)
        if stored is None or (pending := self._decode(path, stored.data)) is None:
            raise LeaseLost(path)
        change(pending)
        if (data := pending.model_dump_json().encode()) != stored.data:
            self._store.write(path, data, expect=stored.version)
        return pending

    def remove(self, path: str) -> None:
        self._store.delete(path)

    def _decode(self, path: str, data: bytes) -> PendingTurn | None:
        try:
            return PendingTurn.model_validate_json(data)
        except ValidationError:
            # Its job writes a new one. Left here, it would block the conversation for good.
            logger.warning("A damaged pending turn was removed.")
            self.remove(path)
            return None
