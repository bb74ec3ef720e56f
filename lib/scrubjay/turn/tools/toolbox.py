"""The table of tools, and what runs the model's calls to them: each once, and some only once approved."""

import hashlib
import json
import logging
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from scrubjay.agents.agent import ToolCall, ToolResult, ToolSpec
from scrubjay.errors import ToolError
from scrubjay.extensions.secrecy import start_of
from scrubjay.text.json_text import Json, encode, shortened
from scrubjay.text.schemas import require_known
from scrubjay.turn.tools import added, files, history, memory, notes, reminders, web
from scrubjay.turn.tools.tool import Asking, Reach, Tool, arguments_in

logger = logging.getLogger(__name__)

FINDERS = Tool(added.find_tools, lambda _: False, only_reads=True), Tool(added.use_tool, lambda _: False)
"""Offered when the added tools do not all fit."""
TOOLS = {
    tool.name: tool
    for tool in (
        Tool(memory.update_user_memory, changes_memory=True, saves_about=lambda result, sender: [sender]),
        Tool(notes.create_memory, changes_memory=True, saves_about=notes.people_in),
        Tool(notes.update_memory, changes_memory=True, saves_about=notes.people_in),
        Tool(notes.find_memories, only_reads=True, gives_notes=True),
        Tool(notes.delete_memory, changes_memory=True),
        Tool(history.search_history, only_reads=True),
        Tool(history.read_history, only_reads=True),
        Tool(history.search_knowledge, history.has_knowledge, only_reads=True),
        Tool(web.fetch_url, is_private=False, only_reads=True, is_free=web.may_fetch),
        Tool(reminders.schedule_event, reminders.can_wake, is_private=False, changes_memory=True),
        Tool(reminders.list_events, reminders.can_wake, is_private=False, only_reads=True),
        Tool(reminders.cancel_event, reminders.can_wake, is_private=False, changes_memory=True),
        Tool(files.send_file),
        # Last, because it comes and goes with the speaker, and a model's server caches a prompt's start.
        Tool(memory.edit_workspace_memory, memory.may_edit_workspace, changes_memory=True),
        *FINDERS,
    )
}
LEAST_RESULT_BYTES = 1500
INTERRUPTED = "This call was interrupted, and may or may not have happened. Tell the user. Do not repeat it."
WAITING = "This has not run. The user will get buttons to approve it. Tell them so, and do not call it again."
_HELD = {"result": WAITING}


def offered(asking: Asking) -> list[ToolSpec]:
    return [tool.spec for tool in TOOLS.values() if tool.is_usable(asking)]


def run_now(reach: Reach, call: ToolCall) -> ToolResult:
    """Whether or not it would need approval."""
    return _result(reach, call, lambda: _run(reach, call.name, arguments_in(call.arguments)))


def has_run(result: ToolResult) -> bool:
    return result.ok and result.content != encode(_HELD).decode()


def failure(call: ToolCall, words: str) -> ToolResult:
    return ToolResult(call.id, encode({"error": words}).decode(), ok=False)


class Toolbox:
    def __init__(
        self,
        reach: Reach,
        done: dict[str, ToolResult],
        save: Callable[[str, ToolResult], object],
        guard: Callable[[], None],
        room: int = sys.maxsize,
        most: int = sys.maxsize,
    ) -> None:
        """`room` is the bytes that the prompt has left. A result may take half of that, up to `most`."""
        self._reach = reach
        self._done = done
        self._save = save
        self._guard = guard
        self._room = room
        self._most = most
        self._keys: dict[str, str] = {}
        self._repeats: Counter[tuple[str, str]] = Counter()

    def call(self, call: ToolCall) -> ToolResult:
        call = self._unwrapped(call)
        key = self._key_of(call)
        # A pending turn in format 1 may have the bare id.
        if not (result := self._done.get(key) or self._done.get(call.id)):
            self._guard()
            allowed = min(max(self._room // 2, LEAST_RESULT_BYTES), self._most)
            reach = replace(self._reach, result_bytes=allowed)
            result = self._done[key] = _result(reach, call, lambda: self._run_or_ask(reach, call, key))
            self._room -= len(result.content.encode())
            self._save(key, result)
        return replace(result, call_id=call.id)

    def _unwrapped(self, call: ToolCall) -> ToolCall:
        with suppress(ToolError):
            if call.name == added.use_tool.__name__:
                use = TOOLS[call.name].parse(arguments_in(call.arguments))
                if use.name in self._reach.added:
                    return ToolCall(call.id, use.name, encode(use.arguments).decode())
        return call

    def _key_of(self, call: ToolCall) -> str:
        # Some servers number calls from zero, so in a second attempt an id may name another call.
        key = _digest(call.id, call.name, call.arguments)
        if call.name in self._reach.added and key not in self._keys:
            # An attempt that starts afresh gives its calls new ids, and must not repeat one that has acted.
            same = call.name, call.arguments
            with suppress(ToolError):
                same = call.name, json.dumps(arguments_in(call.arguments), sort_keys=True)
            self._repeats[same] += 1
            self._keys[key] = _digest(str(self._repeats[same]), *same)
        return self._keys.get(key, key)

    def _run_or_ask(self, reach: Reach, call: ToolCall, key: str) -> object:
        own, theirs = TOOLS.get(call.name), reach.added.get(call.name)
        arguments = arguments_in(call.arguments) if own or theirs else {}
        if theirs:
            require_known(theirs.schema, arguments)
        is_held = theirs and not reach.exposure.may_run(theirs, reach.audience)
        if is_held or (own and own.needs_approval(reach, arguments)):
            reach.ask_approval(call.name, arguments)
            return _HELD
        if theirs:
            # What a second attempt finds if this one dies meanwhile.
            self._save(key, failure(call, INTERRUPTED))
        return _run(reach, call.name, arguments)


def _run(reach: Reach, name: str, arguments: Json) -> object:
    if name in TOOLS:
        reach.exposure.heard_others |= TOOLS[name].gives_notes
        return TOOLS[name].function(reach, TOOLS[name].parse(arguments))
    if not (tool := reach.added.get(name)):
        names = ", ".join(spec.name for spec in offered(reach))
        raise ToolError(f"There is no such tool. Use one of: {names}.")
    if tool.gives_outside_text:
        reach.exposure.note_outside_text()
    result = tool.run(arguments, reach.caller)
    reach.exposure.note_addresses(encode(result).decode(), encode(arguments).decode())
    return start_of(result, reach.result_bytes)


def _result(reach: Reach, call: ToolCall, run: Callable[[], object]) -> ToolResult:
    try:
        result, ok = run(), True
    except ToolError as refusal:
        result, ok = {"error": str(refusal)}, False
    # Arguments and results may be private, so they go to context.jsonl only.
    logger.info("A tool was called.", extra={"tool": call.name[:64], "ok": ok})
    short = shortened(result, reach.result_bytes)
    if ok and isinstance(short, dict) and short != result:
        short["cut"] = True
    return ToolResult(call.id, encode(short).decode(), ok)


def _digest(*parts: str) -> str:
    return hashlib.sha256(encode(parts)).hexdigest()[:32]
