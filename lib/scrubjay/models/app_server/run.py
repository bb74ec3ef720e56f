"""One request on one socket, from the input to `turn_finished`.

The server streams nothing while it waits to retry, summarises a full context or receives a tool call's
arguments, and that time counts towards `stallSeconds`. Only the embedded server closes a stopped call at
once. On another, it stays open at the provider until the model next sends something.
"""

import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from scrubjay.core.json_text import Json, encode
from scrubjay.models.agent import (
    COMPACT_SECONDS,
    AgentError,
    CallIds,
    Cancelled,
    Compaction,
    ContextOverflow,
    Event,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolResult,
    TooManyToolSteps,
    Truncated,
    Usage,
    UserMessage,
)
from scrubjay.models.app_server.conversation import Conversation
from scrubjay.models.failures import model_failure, silent_model

# The server's `prompt_tokens` leaves out what the provider read from its cache or wrote to it.
_PROMPT_PARTS = ("prompt_tokens", "cached_input_tokens", "cache_write_tokens")
# The server refuses an input of over 21 MiB, with its wrapping.
_INPUT_BYTES = 20 * 1024 * 1024
"""Limit (The conversation): On an App Server, a turn's messages may have {} MiB with their images. Past it,
images are left out, the earliest first.
"""
_RESULT_UTF16_UNITS = 32_000
"""Limit (Built-in tools): On an App Server, any tool's result may have {} UTF-16 code units. Past it, its
middle is left out.
"""
_GAP = "\n[The middle of this result is left out. Ask for less.]\n"


class UnknownModel(AgentError):
    """The server does not know the model, or has yet to list its models."""

    outage = "Letta does not know the model. Check the model's name."


class Run:
    def __init__(self, conversation: Conversation, request: Request) -> None:
        self._conversation = conversation
        self._connection = conversation.connection
        self._request = request
        self._ids = CallIds()
        self._open_calls: dict[str, ToolCall] = {}
        """By the id that the model gave."""
        self._requested: list[Json] = []
        self._results: list[bool] = []
        # Each model call has a run id of its own.
        self._calls_with_tools: set[str] = set()
        self._calls_with_text: set[str] = set()
        self._has_answered = False
        self._error: Json = {}

    def start(self) -> Generator[Event, None, None]:
        request = self._request
        # The background is sent as a user message. Many chat templates put the tools after the system prompt,
        # so a changing history in the system prompt would keep the tools out of the cache.
        background = [UserMessage(request.background)] if request.background else []
        payload = {
            "kind": "create_message",
            "messages": [
                {"role": "user", "content": message.content(), "client_message_id": uuid.uuid4().hex}
                for message in fitted_messages([*background, *request.messages])
            ],
            "client_tool_allowlist": [tool.name for tool in request.tools],
            "exclude_interactive_tools": True,
            "image_failure_mode": "drop",
        }
        self._connection.take_unread()
        try:
            self._connection.ask("input", runtime=self._conversation.runtime, payload=payload)
            stop_reason = yield from self._stream()
        except BaseException:
            with suppress(AgentError):
                self._conversation.abort()
            raise
        # Once it has stored a summary, the server looks for the conversation's agent, and fails to find one.
        if "Agent agent-free:" in str(self._error.get("message")):
            if not self._has_answered:
                raise ContextOverflow("The conversation is too long for the model.")
            yield Compaction()
        elif stop_reason not in ("end_turn", "max_tokens_exceeded"):
            raise turn_failure(stop_reason, self._error)
        is_cut = stop_reason == "max_tokens_exceeded"
        # If the outcome cannot be stored, the only cost is that a resumed request runs again.
        with suppress(AgentError):
            self._conversation.finish({"results": self._results, "cut": is_cut})
        if is_cut:
            yield Truncated()

    def replay(self, outcome: Json) -> Iterator[Event]:
        """Yield the events of a finished run again."""
        results = iter(outcome["results"])
        for event in filter(None, map(self._matched, map(_event_of, self._conversation.replies()))):
            yield replace(event, ok=next(results, False)) if isinstance(event, ToolResult) else event
        if outcome["cut"]:
            yield Truncated()

    def _stream(self) -> Generator[Event, None, str]:
        patience = self._request.stall_seconds
        deadline = time.monotonic() + patience
        while frame := self._connection.receive(deadline):
            match frame.get("type"):
                case "turn_finished":
                    self._error = self._error or {"message": frame.get("error")}
                    return str(frame["stop_reason"])
                case "external_tool_call_request":
                    self._requested.append(frame)
                case "stream_delta" if event := self._matched(self._read(frame["delta"])):
                    if isinstance(event, ToolResult):
                        self._results.append(event.ok)
                    yield event
                case _:
                    continue
            # The server sends requests at once and deltas through a queue, so either may come first.
            while self._requested and self._requested[0]["tool_call_id"] in self._open_calls:
                yield self._answer(self._requested.pop(0))
            # After the answer the server may summarise a full context, in silence.
            deadline = time.monotonic() + max(patience, COMPACT_SECONDS if self._has_answered else 0)
        raise silent_model(patience)

    def _read(self, delta: Json) -> Event | None:
        event, model_call = _event_of(delta), delta.get("run_id", "")
        if delta.get("message_type") == "error_message":
            self._error = delta
            # The server would try again: it would stream the same words a second time, and
            # on a turn's first call store all its messages again.
            first_call = self._calls_with_tools <= {model_call}
            is_repeated = model_call in self._calls_with_text or first_call
            if is_repeated and delta.get("retryable"):
                raise turn_failure("error", delta)
        elif isinstance(event, Text):
            self._calls_with_text.add(model_call)
        elif isinstance(event, Usage):
            self._has_answered = model_call not in self._calls_with_tools
        elif isinstance(event, ToolCall):
            self._calls_with_tools.add(model_call)
            if len(self._calls_with_tools) > self._request.max_tool_steps:
                raise TooManyToolSteps(
                    f"The model still wanted tools after {self._request.max_tool_steps} steps."
                )
        return event

    def _answer(self, asked: Json) -> ToolResult:
        result = self._request.call_tool(self._open_calls.pop(asked["tool_call_id"]))
        self._results.append(result.ok)
        if result.call_id != asked["tool_call_id"]:
            self._conversation.free_call_id(asked["tool_call_id"])
        content = [{"type": "text", "text": fitted_result(result.content)}]
        self._connection.send(
            {
                "type": "external_tool_call_response",
                "request_id": asked["request_id"],
                "result": {"content": content, "is_error": not result.ok},
            }
        )
        return result

    def _matched(self, event: Event | None) -> Event | None:
        """Give a call its unique id, and leave out a result that was reported already."""
        if isinstance(event, ToolCall):
            call = self._open_calls[event.id] = replace(event, id=self._ids.new(event.id))
            return call
        if isinstance(event, ToolResult):
            opened = self._open_calls.pop(event.call_id, None)
            return replace(event, call_id=opened.id) if opened else None
        return event


def turn_failure(stop_reason: str, error: Json) -> AgentError:
    """Tell why the server ended a turn. `error` is the last error that it streamed, if any."""
    if stop_reason == "cancelled":
        return Cancelled("The run was cancelled.")
    said = str(error.get("message") or stop_reason)
    if said.startswith("Unknown model"):
        return UnknownModel(UnknownModel.outage)
    return model_failure(said, retryable=bool(error.get("retryable")))


def _event_of(message: Json) -> Event | None:
    """Read a streamed delta or a stored message."""
    match message.get("message_type"):
        case "assistant_message" if text := _text(message["content"]):
            return Text(message["id"], text)
        case "reasoning_message" if message["reasoning"]:
            return Reasoning(message["id"], message["reasoning"])
        case "approval_request_message":
            call = message["tool_call"]
            return ToolCall(call["tool_call_id"], call["name"], call["arguments"])
        case "tool_return_message":
            ok = message["status"] == "success"
            return ToolResult(message["tool_call_id"], _text(message["tool_return"]), ok)
        case "summary_message":
            return Compaction()
        case "usage_statistics":
            fresh, *cached = (message.get(part) or 0 for part in _PROMPT_PARTS)
            return Usage(fresh + sum(cached), message.get("completion_tokens") or 0, *cached)
    return None


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def fitted_messages(messages: Sequence[UserMessage]) -> list[UserMessage]:
    """Leave out the images that do not fit. The newest message has the first claim."""
    room = _INPUT_BYTES - len(encode([message.text for message in messages]))
    fitted = []
    for message in reversed(messages):
        kept = []
        for image in message.images:
            if (in_base64 := len(image.data) * 4 // 3) <= room:
                room -= in_base64
                kept.append(image)
        missing = len(message.images) - len(kept)
        note = f"\n[Images left out for their size: {missing}]" if missing else ""
        fitted.append(UserMessage(message.text + note, kept))
    return fitted[::-1]


def fitted_result(text: str) -> str:
    """Cut a long result. The server would cut it too, but keep the whole in a file that no purge finds."""
    data = text.encode("utf-16-le", "replace")
    if len(data) <= 2 * _RESULT_UTF16_UNITS:
        return text
    end = (_RESULT_UTF16_UNITS - len(_GAP)) // 2 * 2
    return _GAP.join(part.decode("utf-16-le", "ignore") for part in (data[:end], data[-end:]))
