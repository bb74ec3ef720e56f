"""Letta's messages, streamed or stored, as Events."""

from collections.abc import Iterator
from contextlib import suppress

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode_object
from scrubjay.models.agent import (
    MAX_ANSWER_TOKENS,
    CallIds,
    Compaction,
    Event,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Truncated,
    Usage,
)

_USAGE_COUNTS = ("prompt_tokens", "completion_tokens", "cached_input_tokens", "cache_write_tokens")


class Reader:
    """Reads the messages of one turn in order, and joins the fragments of tool calls."""

    def __init__(self, max_answer_tokens: int = MAX_ANSWER_TOKENS) -> None:
        self._answer_tokens = max_answer_tokens
        self.stop_reason = ""
        self.requested: dict[str, ToolCall] = {}
        """Calls that wait for this client's answer."""
        self.ids = CallIds()
        self._seen: set[tuple[str, str]] = set()
        self._calls: dict[str, ToolCall] = {}
        self._last_call_id = ""
        self._reported: set[str] = set()

    def read(self, message: Json) -> Iterator[Event]:
        match message.get("message_type"):
            case "assistant_message":
                yield Text(message["id"], _text(message["content"]))
            case "reasoning_message":
                yield Reasoning(message["id"], message["reasoning"])
            case "tool_call_message":
                self._join(message)
            case "approval_request_message":
                self.requested |= {call.id: call for call in self._join(message)}
            case "tool_return_message":
                for result in message.get("tool_returns") or [message]:
                    call_id, ok = self.ids.latest(result["tool_call_id"]), result["status"] == "success"
                    self.requested.pop(call_id, None)
                    if call_id in self._calls and call_id not in self._reported:
                        self._reported.add(call_id)
                        yield self._calls[call_id]
                        yield ToolResult(call_id, _text(result["tool_return"]), ok)
            case "summary_message":
                yield Compaction()
            case "user_message":
                with suppress(Malformed):
                    alert = decode_object(_text(message["content"]))
                    if alert.get("type") == "system_alert":
                        yield Compaction()
            case "usage_statistics":
                usage = Usage(*(message.get(count) or 0 for count in _USAGE_COUNTS))
                # Letta loses the provider's reason for stopping in most streams, but the count tells.
                is_at_limit = (
                    self.stop_reason == "end_turn" and usage.completion_tokens >= self._answer_tokens
                )
                if is_at_limit or self.stop_reason == "max_tokens_exceeded":
                    yield Truncated()
                yield usage
            case "stop_reason":
                self.stop_reason = message["stop_reason"]

    def take_requested(self) -> list[ToolCall]:
        """Hand over the waiting calls. The caller reports them, so Letta's echo of each is passed over."""
        calls, self.requested = list(self.requested.values()), {}
        self._reported.update(call.id for call in calls)
        return calls

    def _join(self, message: Json) -> list[ToolCall]:
        fragments = message.get("tool_calls") or message["tool_call"]
        joined = []
        for fragment in fragments if isinstance(fragments, list) else [fragments]:
            given = self._last_call_id = fragment.get("tool_call_id") or self._last_call_id
            if (message["id"], given) not in self._seen:
                self._seen.add((message["id"], given))
                self.ids.new(given)
            call_id = self.ids.latest(given)
            so_far = self._calls.get(call_id, ToolCall(call_id, "", ""))
            arguments = so_far.arguments + (fragment.get("arguments") or "")
            self._calls[call_id] = ToolCall(call_id, so_far.name or fragment.get("name") or "", arguments)
            joined.append(self._calls[call_id])
        return joined


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content or ""
