"""One conversation of the scripted agent: the loop of model calls and tools for one request."""

import base64
import threading
import time
from dataclasses import replace

from scrubjay.models.agent import CallIds, Compaction, Text, ToolCall, TooManyToolSteps, Usage

CONTEXT_TOKENS = 120_000


class Conversation:
    """As in Letta, a step is stored only when it ends.

    As on the REST API, the background is in the system prompt.
    """

    def __init__(self, model, mark):
        self.mark, self.created, self.events = mark, time.time(), []
        self._model, self._steps, self._ids = model, [], CallIds()
        self._tool_steps, self._is_finished = 0, False
        self._cancelled = threading.Event()

    def run(self, request):
        cancelled = self._cancelled = threading.Event()
        yield from list(self.events)
        while not self._is_finished:
            yield from self._step(request, cancelled)

    def cancel(self):
        self._cancelled.set()
        self._model.wake()

    def _step(self, request, cancelled):
        system = {
            "role": "system",
            "content": "\n\n".join(filter(None, [request.system, request.background])),
        }
        body = {
            "model": request.model.partition("/")[2] or "scripted",
            "messages": [system, *map(_user_message, request.messages), *self._steps],
            "tools": [{"type": "function", "function": vars(tool)} for tool in request.tools],
            "max_tokens": request.max_answer_tokens,
        }
        events, calls, results = [], [], []
        for event in self._model.call(body, request.stall_seconds, cancelled):
            if isinstance(event, ToolCall):
                calls.append(replace(event, id=self._ids.new(event.id)))
            else:
                events.append(event)
                yield event
        if calls and self._tool_steps == request.max_tool_steps:
            raise TooManyToolSteps(f"The model wanted more than {request.max_tool_steps} steps.")
        for call in calls:
            yield call
            results.append(request.call_tool(call))
            events += [call, results[-1]]
            yield results[-1]
        self._steps += _step_messages(events, calls, results)
        self.events += events
        self._tool_steps += bool(calls)
        self._is_finished = not calls
        if any(isinstance(event, Usage) and event.prompt_tokens > CONTEXT_TOKENS for event in events):
            yield Compaction()


def _user_message(message):
    urls = [
        f"data:{each.media_type};base64,{base64.b64encode(each.data).decode()}" for each in message.images
    ]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": "user", "content": [{"type": "text", "text": message.text}, *images]}


def _step_messages(events, calls, results):
    answer = {
        "role": "assistant",
        "content": "".join(each.delta for each in events if isinstance(each, Text)),
    }
    if calls:
        answer["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
    return [answer, *({"role": "tool", "tool_call_id": r.call_id, "content": r.content} for r in results)]
