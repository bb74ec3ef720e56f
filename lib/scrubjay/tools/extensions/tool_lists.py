"""The tools of each MCP server: its list, kept so that a turn need not ask, and the tools made from that."""

import hashlib
import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager

from pydantic import BaseModel

from scrubjay.core.clock import Clock
from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json, decode, decode_object, encode
from scrubjay.core.threads import in_thread
from scrubjay.models.agent import ToolSpec
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS, nothing_personal
from scrubjay.storage.queues.queue import Job, Queue
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store
from scrubjay.text.schemas import fields_of, plain_schema, without_idle_nulls
from scrubjay.tools.extensions.added import AddedTool, Caller, finished
from scrubjay.tools.extensions.fitting import fitted, with_names
from scrubjay.tools.extensions.mcp_file import Server
from scrubjay.tools.extensions.secrecy import Scrubber

logger = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 12
"""Limit (Added tools): A turn waits {} seconds in all for the lists of new MCP servers, and a server has
{LIST_SECONDS} seconds to give its list. Past it, the server serves later turns, or is tried again.
"""
LIST_SECONDS = 60
"""How long a server may take to list its tools. `npx` and `uvx` download a server when they first run it."""
FRESH_SECONDS = HOUR_SECONDS
RETRY_SECONDS = 60
REFRESH_DELAY_SECONDS = 20
"""How long a refresh is put off, so that it does not take the CPU from the turn that asked for it."""
MOST_TOOLS = 500
"""Limit (Added tools): An MCP server may list {} tools, each with a description of
{DESCRIPTION_CHARACTERS} characters and a schema of {SCHEMA_BYTES} bytes. Past it, the list or the description
is cut. A larger schema keeps only its arguments' names.
"""
DESCRIPTION_CHARACTERS = 1000
SCHEMA_BYTES = 16_000
NAME_CHARACTERS = 64
SPARE_SECONDS = 15
"""Added to a call's time, to import the SDK and to end a server that will not stop."""
CLOUD_PROGRAMS, BOX_PROGRAMS = 2, 16
"""How many stdio servers run at once. Each takes about 60 MiB, and a cloud worker has 512 for everything.

Limit (Added tools): A cloud worker runs {CLOUD_PROGRAMS} stdio MCP servers at once, and any other process
{BOX_PROGRAMS}. A call waits {QUEUE_SECONDS} seconds for its turn. Past it, the call fails, and nothing is
run.
"""
QUEUE_SECONDS = 40
"""How long a call waits for one of those to end. With its own time, it is under an App Server's 300."""


class Listed(BaseModel):
    name: str
    description: str
    parameters: Json
    """In the plain form that the model reads."""
    written: Json = {}
    """The same as the server wrote it, which calls are checked against."""
    renamed: dict[str, str] = {}
    """The server's name for each argument that `parameters` has under another."""
    is_adapted: bool = False
    """A provider could have refused its arguments as the server wrote them."""
    claims_to_only_read: bool = False
    """For the doctor's advice. It decides nothing."""


class ToolList(BaseModel):
    tools: list[Listed] = []
    is_cut: bool = False
    fault: str = ""
    """Why the last attempt failed. The tools are then those of an earlier one."""
    fails_fast: bool = False
    time: float = 0

    def is_stale(self, now: float) -> bool:
        return now >= self.time + (RETRY_SECONDS if self.fault else FRESH_SECONDS)


TOOL_LISTS = Records("tool-lists", nothing_personal, ToolList, keep_seconds=90 * DAY_SECONDS)
"""Each MCP server's list of tools. If it is lost, the servers are asked again."""


class KeptList:
    """One server's list, in this process and in the workspace."""

    def __init__(
        self,
        server: Server,
        scrubber: Scrubber,
        store: Store,
        queue: Queue,
        clock: Clock,
        programs: threading.Semaphore,
    ) -> None:
        """`programs` counts the stdio servers that the whole process runs."""
        self._programs = programs
        self.server, self.key = server, server.key
        self.scrubber = scrubber.adding(server.secrets, server.variables.values())
        self.current = ToolList()
        self._store, self._queue, self._clock = store, queue, clock
        self._lock = threading.Lock()
        self._next_update = 0.0
        self._update: Future[None] | None = None
        self._deadline = 0.0

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        """Wait until there is room to start the server, if it is a program, or raise ToolError."""
        if not self.server.entry.command:
            yield
            return
        if not self._programs.acquire(timeout=QUEUE_SECONDS):
            raise ToolError("Too many tools are running just now. Nothing was done. Try again later.")
        try:
            yield
        finally:
            self._programs.release()

    def start_update(self) -> None:
        """Brings `current` up to date on a thread, if it is due."""
        with self._lock:
            now = self._clock.time()
            if (
                now >= self._next_update
                and self.current.is_stale(now)
                and (not self._update or self._update.done())
            ):
                self._next_update = now + RETRY_SECONDS
                self._deadline = self._deadline or time.monotonic() + FIRST_WAIT_SECONDS
                self._update = in_thread(self._load_or_list)

    def wait_for_first(self) -> None:
        """Wait for a server's first list. A process waits for a silent server only once."""
        if self._update and not self.current.time:
            wait([self._update], max(0, self._deadline - time.monotonic()))

    def refresh(self) -> ToolList:
        """Ask the server for its list, and store the list or the fault."""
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
        """Refresh a stale or failed list on a thread.

        Returns its future only if the last attempt failed quickly, since the operator may have fixed the
        cause.
        """
        stored = self._stored()
        if stored.fails_fast:
            return in_thread(self._refresh_and_log)
        if stored.time and stored.is_stale(self._clock.time()):
            in_thread(self._refresh_and_log)
        return None

    def _load_or_list(self) -> None:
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
        listing = in_thread(self._refresh_and_log)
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
        from scrubjay.tools.extensions.mcp_client import list_tools

        with self.in_turn():
            tools = list_tools(self.server, LIST_SECONDS, MOST_TOOLS)
        listed = {}
        for tool in tools[:MOST_TOOLS]:
            parameters, renamed = fitted(plain := self.scrubber.value(_parameters(tool.input_schema)))
            listed[tool.name] = Listed(
                name=tool.name,
                description=" ".join(self.scrubber.value(tool.description or "").split())[
                    :DESCRIPTION_CHARACTERS
                ],
                parameters=parameters,
                renamed=renamed,
                is_adapted=parameters != plain,
                written=self.scrubber.value(_written(tool.input_schema)),
                claims_to_only_read=bool(tool.annotations and tool.annotations.read_only_hint),
            )
        return ToolList(tools=list(listed.values()), is_cut=len(tools) > MOST_TOOLS, time=self._clock.time())


def _written(schema: Json) -> Json:
    """Return the schema to store, or an empty one if it is too large.

    The plain form then stands in for it.
    """
    data = encode(schema)
    return decode_object(data) if len(data) <= 4 * SCHEMA_BYTES else {}


def _parameters(schema: Json) -> Json:
    """Return a tool's schema as a plain object, since a provider refuses the whole turn otherwise."""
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


def mcp_tools(lists: Sequence[KeptList], taken: Collection[str]) -> list[AddedTool]:
    found = [(kept, tool, plain_name(kept.server, tool)) for kept in lists for tool in kept.current.tools]
    uses = Counter([*taken, *(name for *_, name in found)])
    tools = {}
    for kept, tool, name in found:
        # Tools that share a name each get a suffix, so that an approved call never reaches another tool.
        if uses[name] > 1 or len(name) > NAME_CHARACTERS:
            mark = hashlib.sha256(encode([kept.server.name, tool.name])).hexdigest()[:8]
            name = f"{name[: NAME_CHARACTERS - 9]}_{mark}"
        tools[name] = with_names(_added(kept, tool, name), tool.renamed)
    return [tool for name, tool in tools.items() if name not in taken]


def plain_name(server: Server, tool: Listed) -> str:
    name = re.sub(r"[^\w-]", "_", f"{server.name}__{tool.name}", flags=re.ASCII)
    return name if re.match("[a-zA-Z_]", name) else f"_{name}"


def is_auto_approved(server: Server, tool: Listed) -> bool:
    return not {tool.name, plain_name(server, tool)}.isdisjoint(server.entry.auto_approve)


def _added(kept: KeptList, tool: Listed, name: str) -> AddedTool:
    server, scrubber = kept.server, kept.scrubber
    schema = tool.written or tool.parameters

    def call(arguments: Json) -> object:
        from scrubjay.tools.extensions.mcp_client import call_tool

        return scrubber.result(call_tool(server, tool.name, without_idle_nulls(schema, arguments)))

    def run(arguments: Json, caller: Caller) -> object:
        with kept.in_turn():
            outcome = finished(lambda: call(arguments), server.seconds, SPARE_SECONDS)
        if (error := outcome.exception()) is not None:
            unusable = f"The server's reply is unusable ({type(error).__name__}). It may still have acted."
            raise ToolError(scrubber.error(str(error)) if isinstance(error, ToolError) else unusable)
        return outcome.result()

    return AddedTool(
        ToolSpec(name, tool.description or name, tool.parameters),
        schema,
        run,
        runs_unasked=is_auto_approved(server, tool),
        is_trusted=server.entry.trusted,
        needs_admin=server.entry.approvers == "admins",
        gives_outside_text=True,
        allow=server.allow,
    )
