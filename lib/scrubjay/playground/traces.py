"""Why the bot said what it said."""

import threading

from cachetools import FIFOCache

from scrubjay.history.context_file import ContextFile
from scrubjay.layout import Folder
from scrubjay.logs import redact
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json
from scrubjay.turn.report import Report

MAX_TRACES = 200
SEARCHED_BYTES = 8 * 1024 * 1024


class Traces:
    """The latest turns in full. They hold private memory, so they are never written anywhere."""

    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets
        self._traces: FIFOCache[str, Json] = FIFOCache(MAX_TRACES)
        self._lock = threading.Lock()

    def keep(self, report: Report) -> None:
        usage = report.transcript.usage
        trace = _read_lines(report.context_lines()) | {
            "whole": True,
            "type": report.trigger.type,
            "error": redact(str(report.fault or ""), self._secrets),
            "seconds": sorted(report.seconds.items(), key=lambda stage: stage[1]),
            "tokens": {"prompt": usage.prompt_tokens, "completion": usage.completion_tokens},
        }
        if prompt := report.prompt:
            trace["people"] = [
                {"name": known.person.name, "entries": [fact.text for fact in known.facts]}
                for known in prompt.material.recalled.people
            ]
            trace["prompt"] = "\n\n".join([prompt.instructions, *(m.text for m in prompt.messages)])
        with self._lock:
            self._traces[report.trigger.message.ts] = trace

    def find(self, turn: str) -> Json | None:
        with self._lock:
            return self._traces.get(turn)

    def clear(self) -> None:
        with self._lock:
            self._traces.clear()


def saved_trace(store: Store, folder: Folder, turn: str) -> Json | None:
    """The part of a trace that `context.jsonl` has."""
    newest_first = ContextFile(store, folder).newest_first(SEARCHED_BYTES)
    lines = [line for line in newest_first if line.get("turn") == turn]
    return _read_lines(lines[::-1]) if lines else None


def _read_lines(lines: list[Json]) -> Json:
    trace: Json = {"whole": False, "type": "", "error": "", "earlier": [], "steps": []}
    for line in lines:
        match line:
            case {"messageType": kind}:
                trace["type"] = kind
            case {"type": "message", "userName": name, "text": text}:
                trace["earlier"].append({"name": name, "text": text})
            case {"type": "tool_call", "name": name, "arguments": text}:
                trace["steps"].append({"name": f"Called {name}", "text": text})
            case {"type": "tool_result", "content": text}:
                trace["steps"].append({"name": "Result" if line.get("ok") else "Failed", "text": text})
            case {"type": "reasoning", "text": text}:
                trace["steps"].append({"name": "Reasoned", "text": text})
            case {"type": "compaction", "summary": text}:
                trace["steps"].append({"name": "Summarised older messages", "text": text})
            case {"type": "error", "error": error}:
                trace["error"] = error
    return trace
