"""The table of tools, and what runs the model's calls to them, each once."""

import hashlib
import logging
import sys
from collections.abc import Callable
from dataclasses import replace

from scrubjay.agents.agent import ToolCall, ToolResult, ToolSpec
from scrubjay.errors import ToolError
from scrubjay.text.json_text import encode, shortened
from scrubjay.turn.tools import files, history, memory, notes, reminders
from scrubjay.turn.tools.tool import Asking, Reach, Tool

logger = logging.getLogger(__name__)

TOOLS = {
    tool.name: tool
    for tool in (
        Tool(memory.update_user_memory, saves_about=lambda result, sender: [sender]),
        Tool(notes.create_memory, saves_about=notes.people_in),
        Tool(notes.update_memory, saves_about=notes.people_in),
        Tool(notes.find_memories, only_reads=True),
        Tool(notes.delete_memory),
        Tool(history.search_history, only_reads=True),
        Tool(history.read_history, only_reads=True),
        Tool(history.search_knowledge, history.has_knowledge, only_reads=True),
        Tool(reminders.schedule_event, reminders.can_wake, is_private=False),
        Tool(reminders.list_events, reminders.can_wake, is_private=False, only_reads=True),
        Tool(reminders.cancel_event, reminders.can_wake, is_private=False),
        Tool(files.send_file),
        # Last, because it comes and goes with the speaker, and a model's server caches a prompt's start.
        Tool(memory.edit_workspace_memory, memory.may_edit_workspace),
    )
}
LEAST_RESULT_BYTES = 1500


def offered(asking: Asking) -> list[ToolSpec]:
    return [tool.spec for tool in TOOLS.values() if tool.is_usable(asking)]


class Toolbox:
    def __init__(
        self,
        reach: Reach,
        done: dict[str, ToolResult],
        save: Callable[[str, ToolResult], object],
        guard: Callable[[], None],
        room: int = sys.maxsize,
    ) -> None:
        """`room` is the bytes that the prompt has left. Each result may take half of what remains."""
        self._reach = reach
        self._done = dict(done)
        self._save = save
        self._guard = guard
        self._room = room

    def call(self, call: ToolCall) -> ToolResult:
        # Some servers number calls from zero, so in a second attempt an id may name another call.
        key = hashlib.sha256(encode([call.id, call.name, call.arguments])).hexdigest()[:32]
        # A pending turn in format 1 may have the bare id.
        if not (result := self._done.get(key) or self._done.get(call.id)):
            self._guard()
            result = self._done[key] = self._run(call)
            self._save(key, result)
        return result

    def _run(self, call: ToolCall) -> ToolResult:
        reach = replace(self._reach, result_bytes=max(self._room // 2, LEAST_RESULT_BYTES))
        try:
            if call.name not in TOOLS:
                names = ", ".join(tool.name for tool in offered(self._reach))
                raise ToolError(f"There is no such tool. Use one of: {names}.")
            result, ok = TOOLS[call.name].call(reach, call.arguments), True
        except ToolError as refusal:
            result, ok = {"error": str(refusal)}, False
        # Arguments and results may be private, so they go to context.jsonl only.
        logger.info("A tool was called.", extra={"tool": call.name[:64], "ok": ok})
        content = encode(shortened(result, reach.result_bytes))
        self._room -= len(content)
        return ToolResult(call.id, content.decode(), ok)
