"""Small typed JSON files in `.state/`, changed by compare-and-swap."""

import logging
import threading
import time
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from pydantic import BaseModel, ValidationError
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random_exponential

from scrubjay.core.errors import ConfigError
from scrubjay.core.json_text import Json, encode
from scrubjay.core.layout import STATE
from scrubjay.core.threads import side_by_side
from scrubjay.storage.collection import Collection, Erasure, Personal, by_content
from scrubjay.storage.store import ABSENT, Conflict, Files, Store, Stored, StoreError

logger = logging.getLogger(__name__)

DAMAGED = f"{STATE}/damaged"
"""A JSON file under `.state/` that cannot be read is moved to `damaged/`, with the time added to its name,
and Scrubjay carries on as if it were absent. The log, `/health` and the scheduled run's `damagedFiles` check
report it. You can repair it and put it back.
"""
BLOCKING = Collection("blocking", by_content)
"""The version of each damaged file that had to stay in place. If it is lost, health passes until the fault is
met again.
"""

Value = TypeVar("Value", bound=BaseModel)

retry_conflicts = retry(
    retry=retry_if_exception_type(Conflict),
    wait=wait_random_exponential(multiplier=0.01, max=1),
    stop=stop_after_delay(60),
    reraise=True,
)
"""Repeat a read-change-write function until no other writer gets in between."""


class _Changes(Generic[Value]):
    """The changes to one record that this process's threads are waiting to have written."""

    def __init__(self) -> None:
        self.writer = threading.Lock()
        self.waiting: deque[tuple[Callable[[Value], object], Future[Value]]] = deque()


_changes: WeakValueDictionary[tuple[int, str, type], _Changes[Any]] = WeakValueDictionary()
_changes_lock = threading.Lock()


class Record(Generic[Value]):
    """One such file. An absent one reads as its model's defaults. A damaged one too, and is set aside."""

    def __init__(self, store: Store, name: str, model: type[Value], *, guards_privacy: bool = False) -> None:
        self._store = store
        self._name = name
        self._path = f"{STATE}/{name}.json"
        self._model = model
        self._guards_privacy = guards_privacy
        self._last: Stored | None = None
        """The file as this object last read or wrote it. An update starts from it, which saves a read."""

    def read(self) -> Value:
        return self._read()[0]

    def update(self, change: Callable[[Value], object]) -> Value:
        """Apply `change` in place. It may run more than once, also on its own result.

        A record that ends up at its defaults is deleted. A bucket takes one write a second, so changes
        that wait together share a write, and `change` may run on another caller's thread.
        """
        with _changes_lock:
            queued = _changes.setdefault((id(self._store), self._path, self._model), _Changes())
        result: Future[Value] = Future()
        queued.waiting.append((change, result))
        with queued.writer:
            if not result.done():
                self._settle([queued.waiting.popleft() for _ in range(len(queued.waiting))])
        return result.result()

    def _settle(self, batch: list[tuple[Callable[[Value], object], Future[Value]]]) -> None:
        outcomes: Sequence[Value | BaseException]
        try:
            outcomes = self._apply([change for change, _ in batch])
        except BaseException as error:
            outcomes = [error] * len(batch)
        for (_, result), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, BaseException):
                result.set_exception(outcome)
            else:
                result.set_result(outcome)

    @retry_conflicts
    def _apply(self, changes: list[Callable[[Value], object]]) -> list[Value | Exception]:
        """Returns the value after each change, or what that change raised."""
        last, self._last = self._last, None
        before, version = (self._parse(last), last.version) if last else self._read()
        value = before
        outcomes: list[Value | Exception] = []
        for change in changes:
            changed = value.model_copy(deep=True)
            try:
                change(changed)
            except Exception as error:
                outcomes.append(error)
            else:
                outcomes.append(value := changed)
        is_default = value.model_dump() == self._model().model_dump()
        # Only a write's precondition shows that the earlier read still holds.
        if last and (is_default or value == before):
            return self._apply(changes)
        self._last = None
        if is_default:
            if version != ABSENT:
                self._store.delete(self._path, expect=version)
        elif value != before:
            data = encode(value.model_dump(mode="json"))
            self._last = Stored(data, self._store.write(self._path, data, expect=version))
        return outcomes

    @retry_conflicts
    def _read(self) -> tuple[Value, str]:
        stored = self._store.read(self._path) or Stored(b"", ABSENT)
        try:
            value = self._parse(stored)
        except ValidationError:
            # The error is neither chained nor logged, because pydantic quotes the file's content.
            if self._guards_privacy:
                with suppress(StoreError):
                    self._store.write(BLOCKING.path(self._name), stored.version.encode())
                raise ConfigError(
                    f"The workspace's {self._path} is damaged. Restore it, or delete it."
                ) from None
            self._set_aside(stored)
            value, stored = self._model(), Stored(b"", ABSENT)
        self._last = stored
        return value, stored.version

    def _parse(self, stored: Stored) -> Value:
        if stored.version == ABSENT:
            return self._model()
        return self._model.model_validate_json(stored.data.removeprefix(BOM_UTF8))

    def _set_aside(self, stored: Stored) -> None:
        copy = f"{DAMAGED}/{self._name}.{time.time():.0f}"
        self._store.write(copy, stored.data)
        self._store.delete(self._path, expect=stored.version)
        logger.error("The workspace's %s was damaged, and was moved to %s.", self._path, copy)


def still_blocking(store: Store, files: Files) -> list[str]:
    """Name the damaged records that stop whatever needs them, and unmark those that were repaired."""
    names = []
    for name in BLOCKING.keys(files):
        mark, record = store.read(BLOCKING.path(name)), store.read(f"{STATE}/{name}.json")
        if mark and record and mark.data == record.version.encode():
            names.append(name)
        else:
            store.delete(BLOCKING.path(name))
    return names


@dataclass(frozen=True)
class Records(Collection, Generic[Value]):
    """A collection of small JSON files with one model."""

    model: type[Value]
    suffix: str = field(default=".json", kw_only=True)
    guards_privacy: bool = field(default=False, kw_only=True)
    """A damaged file stops whatever needs it, because its defaults would show what it hides."""

    def at(self, store: Store, key: object = None) -> Record[Value]:
        name = self.name if key is None else f"{self.name}/{key}"
        return Record(store, name, self.model, guards_privacy=self.guards_privacy)


def by_editing(
    edit: Callable[[Value, str, Erasure], object], pick: Callable[[Value, str, str], object]
) -> Personal:
    """Make the rules for erasing and exporting a `Records`, from two functions of a value and its key.

    `edit` erases in place. `pick` is also given a person's id, and returns their part as plain JSON.
    """

    def each_record(
        store: Store, collection: Collection, work: Callable[[str, Record[Value]], object]
    ) -> Json:
        assert isinstance(collection, Records)
        keys = collection.keys(store)
        return dict(
            zip(keys, side_by_side(lambda key: work(key, collection.at(store, key)), keys), strict=True)
        )

    def erase(store: Store, collection: Collection, erasure: Erasure) -> None:
        def change(key: str, record: Record[Value]) -> None:
            # Most records hold nothing to erase, and a trial costs far less than an update's deep copy.
            before = (trial := record.read()).model_dump_json()
            edit(trial, key, erasure)
            if trial.model_dump_json() != before:
                record.update(lambda value: edit(value, key, erasure))

        each_record(store, collection, change)

    def export(store: Store, collection: Collection, person: str) -> Json:
        parts = each_record(store, collection, lambda key, record: pick(record.read(), key, person))
        return {key: part for key, part in parts.items() if part}

    return Personal(erase, export)
