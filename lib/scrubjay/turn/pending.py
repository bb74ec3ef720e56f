"""The turns that wait in a conversation, and how far each has come. Recovery starts from these alone.

Any job may be delivered twice, and its worker may die at any instant. So a pending turn holds each tool's
result, and the id of each message, file and card that it has posted. A successor reads the channel back for
any other, and edits the messages to the final text. These windows remain:

- What cannot be read back appears twice if the worker dies between posting it and saving its id. That goes
  for ephemeral messages, response URLs, user installs and channels without Read Message History.
- A Slack upload that is slow to show is then also posted as text.
- A worker that is paused past its lease, between its check and a write, makes one stale edit or message.
- If a later attempt is given up, the files and cards that were posted stay unlogged, and the rest never come.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress
from typing import Annotated

from pydantic import Field, ValidationError, model_validator

from scrubjay.core.chat import Decision, Incoming, Reminder
from scrubjay.core.layout import ConversationRef, Folder
from scrubjay.models.usage import LastHour
from scrubjay.platforms.platform import Posted
from scrubjay.storage import older
from scrubjay.storage.collection import Collection, in_own_step
from scrubjay.storage.lease import Busy, LeaseLost, is_held
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Conflict, Store
from scrubjay.tools.tool import ToolProgress
from scrubjay.turn.conversation import lease_name

logger = logging.getLogger(__name__)

PENDING = Collection("inbox", in_own_step, suffix=".json")
"""The turns that wait or are under way, and how far each has come. If it is lost, they are not answered."""

AnyTrigger = Annotated[Decision | Reminder | Incoming, Field(union_mode="left_to_right")]


class PendingTurn(ToolProgress):
    """A stored question that is not yet answered.

    It records progress, so that a second attempt can carry on.
    """

    job: Job
    """The job that brought it, which `scrubjay jobs retry` runs if the turn is given up."""
    trigger: AnyTrigger
    attempts: int = 0
    cause: str = ""
    """Why its last attempt failed, for the operator."""
    is_held_back: bool = False
    """It waits because its asker has too many turns running."""
    stopped: bool = False
    withdrawn: bool = False
    """Its question was deleted, so it stops and leaves nothing in the chat."""
    posted: list[Posted] = []

    _upgrade = model_validator(mode="before")(older.pending_turn)

    @property
    def has_begun(self) -> bool:
        """Whether an earlier attempt has begun the answer. If so, it is finished even on a spent budget."""
        return bool(self.posted or self.tool_results) or (self.attempts > 1 and not self.trigger.said)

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
        """Store a pending turn. Returns False if its message is waiting already."""
        try:
            self._store.write(pending.path, pending.model_dump_json().encode(), expect=ABSENT)
        except Conflict:
            return False
        return True

    def read(self, path: str) -> PendingTurn | None:
        stored = self._store.read(path)
        return self._decode(path, stored.data) if stored else None

    def paths(self, within: ConversationRef | Folder | None = None) -> list[str]:
        """List the pending turns' paths. In each conversation, the oldest message is first."""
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


MAX_TURNS_AT_ONCE = 3
"""Tokens are charged only when a turn ends.

Limit (Jobs and storage): One person may run {} turns at once, while `dailyTokensPerUser` applies to them.
Past it, the rest wait.
"""


class TooManyAtOnce(Busy):
    """The turn waits in the queue until another of its asker's has ended."""


def join_running(store: Store, hour: LastHour, path: str) -> None:
    """Adds the pending turn at `path` to its asker's running ones, or raises TooManyAtOnce."""
    if path in hour.running:
        return
    if len(hour.running) >= MAX_TURNS_AT_ONCE:
        with ThreadPoolExecutor(MAX_TURNS_AT_ONCE) as pool:
            hour.running = list(compress(hour.running, pool.map(partial(_is_running, store), hour.running)))
    if len(hour.running) >= MAX_TURNS_AT_ONCE:
        raise TooManyAtOnce(f"The asker has {MAX_TURNS_AT_ONCE} turns running.")
    hour.running.append(path)


def _is_running(store: Store, path: str) -> bool:
    """Whether a pending turn is running.

    It goes by the lease, so that a turn's end needs no write, and a dead worker's turn stops counting.
    """
    return bool(store.stat(path)) and is_held(store, lease_name(conversation_at(path)))
