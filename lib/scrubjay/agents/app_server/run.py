"""One turn on one socket, from the input to `turn_finished`."""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace

from scrubjay.agents.agent import (
    COMPACT_SECONDS,
    AgentError,
    Compaction,
    ContextOverflow,
    Event,
    Request,
    Text,
    ToolCall,
    ToolResult,
    TooManyToolSteps,
    Truncated,
    Usage,
)
from scrubjay.agents.app_server.conversation import Conversation, turn_id
from scrubjay.agents.app_server.failures import is_after_compaction, turn_failure
from scrubjay.agents.app_server.messages import event_of, input_message
from scrubjay.agents.app_server.profile import Profile
from scrubjay.agents.app_server.sizes import fitted_messages, fitted_result
from scrubjay.agents.app_server.tools import offer_only
from scrubjay.agents.call_ids import CallIds
from scrubjay.agents.model_failures import silent_model
from scrubjay.text.json_text import Json


class Run:
    def __init__(self, conversation: Conversation, profile: Profile, request: Request) -> None:
        self._conversation = conversation
        self._connection = conversation.connection
        self._profile = profile
        self._request = request
        self._turn = turn_id(request.key)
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

    def events(self) -> Generator[Event, None, None]:
        conversation, request = self._conversation, self._request
        conversation.make_idle()
        outcome = conversation.outcome_of(self._turn) if request.resume else None
        if outcome and (stored := conversation.replies_to(self._turn)) is not None:
            yield from self._replay(stored, outcome)
            return
        outcome = None
        try:
            conversation.begin(self._turn, self._profile, request)
            is_cut = yield from self._ask()
            outcome = {"results": self._results, "cut": is_cut}
        finally:
            # A whole answer is whole either way. Without its outcome, a resumed turn only runs again.
            with suppress(AgentError):
                conversation.end(outcome)
        if is_cut:
            yield Truncated()

    def _replay(self, stored: list[Json], outcome: Json) -> Iterator[Event]:
        results = iter(outcome["results"])
        for event in filter(None, map(self._matched, map(event_of, stored))):
            yield replace(event, ok=next(results, False)) if isinstance(event, ToolResult) else event
        if outcome["cut"]:
            yield Truncated()

    def _ask(self) -> Generator[Event, None, bool]:
        """Whether the answer was cut at the token limit."""
        request = self._request
        payload = {
            "kind": "create_message",
            "messages": [input_message(message, self._turn) for message in fitted_messages(request.messages)],
            "client_tool_allowlist": offer_only(self._conversation, request.tools),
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
        if is_after_compaction(self._error.get("message")):
            if not self._has_answered:
                # The summary may have taken the question's place. Undoing the turn brings all back.
                raise ContextOverflow("The conversation is too long for the model.")
            yield Compaction(self._conversation.summary())
        elif stop_reason not in ("end_turn", "max_tokens_exceeded"):
            raise turn_failure(stop_reason, self._error)
        return stop_reason == "max_tokens_exceeded"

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
            deadline = time.monotonic() + max(patience, COMPACT_SECONDS * self._has_answered)
        raise silent_model(patience)

    def _read(self, delta: Json) -> Event | None:
        event, model_call = event_of(delta), delta.get("run_id", "")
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
        """Gives a call its unique id, and leaves out a result that repeats or is an earlier turn's."""
        if isinstance(event, ToolCall):
            call = self._open_calls[event.id] = replace(event, id=self._ids.new(event.id))
            return call
        if isinstance(event, ToolResult):
            opened = self._open_calls.pop(event.call_id, None)
            return replace(event, call_id=opened.id) if opened else None
        return event
