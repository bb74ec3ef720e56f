"""What each MCP server offers, kept so that a turn need not ask it."""

import logging
import threading
import time
from concurrent.futures import Future, wait

from pydantic import BaseModel

from scrubjay.clock import Clock
from scrubjay.errors import ToolError
from scrubjay.extensions.mcp_file import Server
from scrubjay.extensions.secrecy import Scrubber
from scrubjay.extensions.threads import started
from scrubjay.queues.queue import Job, Queue
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS, nothing_personal
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json, decode, decode_object, encode
from scrubjay.text.schemas import fields_of, plain_schema

logger = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 12
"""For all the servers that have never been listed, together."""
LIST_SECONDS = 60
"""`npx` and `uvx` download a server when they first run it."""
FRESH_SECONDS = HOUR_SECONDS
RETRY_SECONDS = 60
REFRESH_DELAY_SECONDS = 20
"""So that a refresh does not take the CPU from the turn that asked for it."""
MOST_TOOLS = 500
DESCRIPTION_CHARACTERS = 1000
SCHEMA_BYTES = 16_000


class Listed(BaseModel):
    name: str
    description: str
    parameters: Json
    """In the plain form that the model reads."""
    written: Json = {}
    """The same as the server wrote it, which calls are checked against."""
    claims_to_only_read: bool = False
    """For the doctor's advice. It decides nothing."""


class ToolList(BaseModel):
    tools: list[Listed] = []
    is_cut: bool = False
    fault: str = ""
    """Of the last attempt. The tools are then those of an earlier one."""
    fails_fast: bool = False
    time: float = 0

    def is_stale(self, now: float) -> bool:
        return now >= self.time + (RETRY_SECONDS if self.fault else FRESH_SECONDS)


TOOL_LISTS = Records("tool-lists", nothing_personal, ToolList, keep_seconds=90 * DAY_SECONDS)


class KeptList:
    """One server's list, in this process and in the workspace."""

    def __init__(self, server: Server, scrubber: Scrubber, store: Store, queue: Queue, clock: Clock) -> None:
        self.server, self.key = server, server.key
        self.scrubber = scrubber.adding(server.secrets, server.variables.values())
        self.current = ToolList()
        self._store, self._queue, self._clock = store, queue, clock
        self._lock = threading.Lock()
        self._next_look = 0.0
        self._look: Future[None] | None = None
        self._deadline = 0.0

    def start_look(self) -> None:
        """Brings `current` up to date on a thread, if it is due."""
        with self._lock:
            now = self._clock.time()
            if (
                now >= self._next_look
                and self.current.is_stale(now)
                and (not self._look or self._look.done())
            ):
                self._next_look = now + RETRY_SECONDS
                self._deadline = self._deadline or time.monotonic() + FIRST_WAIT_SECONDS
                self._look = started(self._look_up)

    def wait_for_first(self) -> None:
        """The deadline is the process's, so a silent server is waited for once."""
        if self._look and not self.current.time:
            wait([self._look], max(0, self._deadline - time.monotonic()))

    def refresh(self) -> ToolList:
        """Asks the server."""
        start = time.monotonic()
        try:
            self.current = fresh = self._ask()
        except Exception as error:
            reason = (
                str(error)
                if isinstance(error, ToolError)
                else f"Its list is unusable ({type(error).__name__})."
            )
            fresh = self._failed(self.scrubber.error(reason), time.monotonic() - start < FIRST_WAIT_SECONDS)
        else:
            self._save(fresh)
        return fresh

    def refresh_if_stale(self) -> None:
        self.current = self._stored()
        if self.current.is_stale(self._clock.time()):
            self._refresh_and_log()

    def renew(self) -> Future[None] | None:
        """Asks again on a thread. Returns that if it is worth waiting for, as after a mended install."""
        stored = self._stored()
        if stored.fails_fast:
            return started(self._refresh_and_log)
        if stored.time and stored.is_stale(self._clock.time()):
            started(self._refresh_and_log)
        return None

    def _look_up(self) -> None:
        try:
            stored = self._stored()
            if not stored.time:
                return self._list_first()
            self.current = stored
            if stored.is_stale(self._clock.time()):
                # A job, because a function's thread loses its CPU when the turn ends.
                job = Job(
                    f"tools/{self.key}/{self._clock.time() // RETRY_SECONDS:.0f}", "tools", {"key": self.key}
                )
                self._queue.put(job, REFRESH_DELAY_SECONDS)
        except Exception:
            logger.warning("A list of tools could not be read or queued.", exc_info=True)
            if not self.current.time:
                self._refresh_and_log()

    def _list_first(self) -> None:
        listing = started(self._refresh_and_log)
        if wait([listing], max(0, self._deadline - time.monotonic())).not_done:
            # Other processes then need not wait for it too.
            slow = ToolList(fault="It is slow to answer.", time=self._clock.time())
            TOOL_LISTS.at(self._store, self.key).update(
                lambda kept: kept.time or vars(kept).update(vars(slow))
            )
        wait([listing])

    def _refresh_and_log(self) -> None:
        if fault := self.refresh().fault:
            logger.warning("The MCP server %s did not list its tools. %s", self.server.name, fault)

    def _stored(self) -> ToolList:
        return TOOL_LISTS.at(self._store, self.key).read()

    def _failed(self, fault: str, is_fast: bool) -> ToolList:
        change = {"fault": fault, "fails_fast": is_fast, "time": self._clock.time()}
        self.current = self.current.model_copy(update=change)
        self.current = TOOL_LISTS.at(self._store, self.key).update(lambda kept: vars(kept).update(change))
        return self.current

    def _save(self, fresh: ToolList) -> None:
        TOOL_LISTS.at(self._store, self.key).update(lambda kept: vars(kept).update(vars(fresh)))

    def _ask(self) -> ToolList:
        from scrubjay.extensions.mcp_client import list_tools

        tools = list_tools(self.server, LIST_SECONDS, MOST_TOOLS)
        listed = {
            tool.name: Listed(
                name=tool.name,
                description=" ".join(self.scrubber.value(tool.description or "").split())[
                    :DESCRIPTION_CHARACTERS
                ],
                parameters=self.scrubber.value(_parameters(tool.input_schema)),
                written=self.scrubber.value(_written(tool.input_schema)),
                claims_to_only_read=bool(tool.annotations and tool.annotations.read_only_hint),
            )
            for tool in tools[:MOST_TOOLS]
        }
        return ToolList(tools=list(listed.values()), is_cut=len(tools) > MOST_TOOLS, time=self._clock.time())


def _written(schema: Json) -> Json:
    """Empty if the schema is too large to keep. The plain form then stands in for it."""
    data = encode(schema)
    return decode_object(data) if len(data) <= 4 * SCHEMA_BYTES else {}


def _parameters(schema: Json) -> Json:
    """A provider refuses the whole turn if one tool's schema is not a plain object."""
    plain = plain_schema(decode(encode(schema)), tells_defaults=True)
    fields = {name: field if isinstance(field, dict) else {} for name, field in fields_of(plain).items()}
    if len(encode(fields)) > SCHEMA_BYTES:
        fields = {name[:64]: {} for name in list(fields)[:100]}
    parameters: Json = {"type": "object", "properties": fields}
    wanted = plain.get("required")
    if required := [name for name in fields if isinstance(wanted, list) and name in wanted]:
        parameters["required"] = required
    if plain.get("additionalProperties", False) is not False:
        parameters["additionalProperties"] = True
    return parameters
