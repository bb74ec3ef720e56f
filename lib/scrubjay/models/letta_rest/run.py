"""One request on the REST API: a stream, then another after each round of client tools.

A run outlives its connection, so a second attempt waits for it and carries on from the stored messages.
Letta 0.16.8 drops images once a tool has been called, and shows the model only the first result of two calls
that share an id.
"""

import json
import time
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, cast

import httpx
from letta_client import APIStatusError, APITimeoutError, Letta, NotFoundError, omit

from scrubjay.core.json_text import Json
from scrubjay.models.agent import (
    AgentError,
    AgentUnavailable,
    Cancelled,
    Event,
    Request,
    ToolCall,
    ToolResult,
    TooManyToolSteps,
)
from scrubjay.models.failures import silent_model
from scrubjay.models.letta_rest.client import detail_of
from scrubjay.models.letta_rest.events import Reader
from scrubjay.models.letta_rest.state import Configuration

Events = Generator[Event, None, None]

_SWITCHED_OFF = json.dumps({"error": "This tool is switched off. Use your other tools."})
_ORPHAN_WAIT_SECONDS = 300
_STORED_MESSAGES_PER_STEP = 8


class Run:
    def __init__(
        self,
        client: Letta,
        agent: Configuration,
        conversation: str,
        request: Request,
        cancel: Callable[[], None],
    ) -> None:
        self._client = client
        self._agent = agent
        self._conversation = conversation
        self._request = request
        self._cancel = cancel
        self._reader = Reader(request.max_answer_tokens)
        self._steps = 0

    def start(self) -> Events:
        yield from self._stream(
            [{"role": "user", "content": each.content()} for each in self._request.messages]
        )
        yield from self._answer_calls()

    def resume(self) -> Generator[Event, None, bool]:
        """Read what an earlier run stored, and carry on from there. False if it stored nothing.

        Letta finishes a run whose client has gone, so that is waited for.
        """
        try:
            if not self._has_ended_within(max(_ORPHAN_WAIT_SECONDS, self._request.stall_seconds)):
                raise self._stalled()
            stored = self._stored((self._request.max_tool_steps + 2) * _STORED_MESSAGES_PER_STEP)
        except NotFoundError:
            return False
        replies = [each for each in stored if each["message_type"] not in ("system_message", "user_message")]
        for message in replies:
            self._steps += message["message_type"] == "approval_response_message"
            yield from self._reader.read(message)
        yield from self._answer_calls()
        return bool(replies)

    def _answer_calls(self) -> Events:
        while calls := self._reader.take_requested():
            self._steps += 1
            if self._steps > self._request.max_tool_steps:
                raise TooManyToolSteps(f"The model wanted more than {self._request.max_tool_steps} steps.")
            results = []
            for call in calls:
                yield call
                yield (result := self._call(call))
                results.append(replace(result, call_id=self._reader.ids.original(call.id)))
            yield from self._stream([_approval(results)])

    def _call(self, call: ToolCall) -> ToolResult:
        if call.name in self._agent.leaky_tools:
            return ToolResult(call.id, _SWITCHED_OFF, ok=False)
        return self._request.call_tool(call)

    def _stream(self, messages: list[Json]) -> Events:
        request, reader = self._request, self._reader
        tools = [vars(tool) for tool in request.tools]
        # A client tool hides the server's tool of the same name.
        empty = {"type": "object", "properties": {}}
        tools += [
            {"name": n, "description": "Switched off.", "parameters": empty} for n in self._agent.leaky_tools
        ]
        is_own_model = request.model in ("", self._agent.description.model)
        reader.stop_reason = ""
        progress_at = time.monotonic()
        try:
            # The SDK's retry would run the turn twice. Background mode is no help: it batches tokens.
            with self._client.with_options(max_retries=0).conversations.messages.create(
                self._conversation,
                messages=cast(Any, messages),
                client_tools=cast(Any, tools),
                # Letta does not store this field, while it only hides the messages of a deleted conversation.
                override_system="\n\n".join(filter(None, [request.system, request.background])),
                override_model=omit if is_own_model else request.model,
                max_steps=request.max_tool_steps - self._steps + 2,
                stream_tokens=True,
                timeout=httpx.Timeout(request.stall_seconds, connect=5),
            ) as stream:
                for chunk in stream:
                    message = chunk.model_dump(warnings=False)
                    if message.get("message_type") != "ping":
                        yield from reader.read(message)
                        progress_at = time.monotonic()
                    elif time.monotonic() - progress_at > request.stall_seconds:
                        raise httpx.ReadTimeout("only pings")
        except (httpx.ReadTimeout, APITimeoutError) as error:
            if isinstance(error.__cause__, httpx.ConnectTimeout):
                raise
            raise self._stalled() from None
        except APIStatusError as error:
            if not is_own_model and "handle" in detail_of(error).lower():
                raise AgentError(
                    f"Letta has no model {request.model}. Correct it in settings.json."
                ) from None
            if reader.stop_reason != "cancelled":
                raise
        self._check_stop_reason()

    def _check_stop_reason(self) -> None:
        match self._reader.stop_reason:
            case "requires_approval" if len(self._reader.requested) > 1:
                # With parallel calls off, the stream also shows the calls that Letta dropped.
                calls = [
                    replace(call, id=self._reader.ids.latest(call.id)) for call in self._stored_requests()
                ]
                self._reader.requested = {call.id: call for call in calls}
            case "requires_approval" | "end_turn" | "tool_rule" | "no_tool_call" | "max_tokens_exceeded":
                pass
            case "max_steps":
                raise TooManyToolSteps(f"The model wanted more than {self._request.max_tool_steps} steps.")
            case "cancelled":
                raise Cancelled("The run was cancelled.")
            case "":
                raise AgentUnavailable("Letta's stream ended early.")
            case reason:
                raise AgentError(f"Letta stopped the run: {reason}. Check the agent in Letta.")

    def _stalled(self) -> AgentError:
        self._cancel()
        return silent_model(self._request.stall_seconds)

    def _has_ended_within(self, seconds: float) -> bool:
        """Whether nothing runs in the conversation any more."""
        deadline = time.monotonic() + seconds
        while self._client.runs.list(conversation_id=self._conversation, active=True, limit=1).items:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.5)
        return True

    def _stored_requests(self) -> list[ToolCall]:
        reader = Reader()
        requests = [m for m in self._stored(5) if m["message_type"] == "approval_request_message"]
        if requests:
            list(reader.read(requests[-1]))
        return reader.take_requested()

    def _stored(self, count: int) -> list[Json]:
        page = self._client.conversations.messages.list(self._conversation, order="desc", limit=count)
        return [message.model_dump(warnings=False) for message in reversed(page.items)]


def _approval(results: list[ToolResult]) -> Json:
    return {
        "type": "approval",
        "approvals": [
            {
                "type": "tool",
                "tool_call_id": result.call_id,
                "tool_return": result.content,
                "status": "success" if result.ok else "error",
            }
            for result in results
        ],
    }
