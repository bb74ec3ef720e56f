"""The scripted model with no HTTP. The script language is that of tests/letta_peer/model.py."""

import json
import threading
import uuid

from scrubjay.models.agent import Cancelled, Reasoning, Text, ToolCall, Truncated, Usage
from scrubjay.models.failures import model_failure, silent_model
from tests.letta_peer.agent import newest_user_message, system_prompt
from tests.letta_peer.model import BAD_CALL, chunks_of, learning_question, next_step, refusal_of

COMPLETION_TOKENS = 5


class Model:
    """Tests read it through `requests`, `gate` and `open`, as they do the model behind real Letta."""

    def __init__(self):
        self.marker = uuid.uuid4().hex
        self._bodies, self._open_gates = [], set()
        self._changed = threading.Condition()
        self._rules, self._lessons = {}, {}

    def teach(self, text, **steps):
        self._lessons[text] = steps

    def learning_requests(self, containing=""):
        bodies = map(json.loads, list(self._bodies))
        return [body for body in bodies if learning_question(body) and containing in json.dumps(body)]

    def summing_requests(self, containing):
        bodies = (json.loads(body) for body in list(self._bodies) if containing.encode() in body)
        return [body for body in bodies if system_prompt(body).startswith("You sum up")]

    def follow(self, **rules):
        self._rules = rules

    def requests(self, containing=""):
        """Those of turns. As with real Letta, the others have no persona and so no marker."""
        bodies = (json.loads(body) for body in list(self._bodies) if self.marker.encode() in body)
        return [body for body in bodies if containing in newest_user_message(body)]

    def gate(self, name="gate"):
        return f"{self.marker[::-1]}-{name}"

    def open(self, name="gate"):
        self._open_gates.add(self.gate(name))
        self.wake()

    def wake(self):
        """Have every call that waits look again at its gate, and at whether it is cancelled."""
        with self._changed:
            self._changed.notify_all()

    def call(self, body, stall_seconds, cancelled):
        """Yields one call's reasoning, text and tool calls, and then its usage."""

        def wait(seconds, is_over=lambda: False):
            with self._changed:
                self._changed.wait_for(lambda: cancelled.is_set() or is_over(), min(seconds, stall_seconds))
            if cancelled.is_set():
                raise Cancelled("The run was cancelled.")
            if seconds > stall_seconds and not is_over():
                raise silent_model(stall_seconds)

        def pass_gate():
            wait(float("inf"), lambda: step["gate"] in self._open_gates)

        # A real client sends UTF-8, and so fails on text that has no such form.
        sent = json.dumps(body, ensure_ascii=False).encode()
        self._bodies.append(sent)
        if error := refusal_of(body, self._rules):
            raise model_failure(f"400: {json.dumps(error)}")
        step, message_id = next_step(body, self._rules, self._lessons), uuid.uuid4().hex
        if "gate" in step and "after" not in step:
            pass_gate()
        wait(step.get("sleep", 0))
        if "status" in step or (step.get("refuse_images") and b'"image_url"' in sent):
            raise model_failure(f"{step.get('status', 400)}: scripted failure", was_retried=True)
        if step.get("bad_call"):
            yield from (Reasoning(message_id, chunk) for chunk in chunks_of(step, "think"))
            raise model_failure(BAD_CALL, was_retried=True)
        chunks = [
            *(Reasoning(message_id, chunk) for chunk in chunks_of(step, "think")),
            *(Text(message_id, chunk) for chunk in chunks_of(step, "say")),
            *(
                ToolCall(step.get("call_id", f"call_{uuid.uuid4().hex[:20]}"), name, json.dumps(arguments))
                for name, arguments in step.get("calls", [])
            ),
            *[Truncated()] * (step.get("finish") == "length"),
            Usage(step.get("prompt_tokens", len(sent) // 4), COMPLETION_TOKENS, step.get("cached_tokens", 0)),
        ]
        for count, chunk in enumerate(chunks):
            # Over HTTP, a chunk that names the role comes first.
            if count + 1 == step.get("cut"):
                raise model_failure("The connection closed.", retryable=True, was_retried=True)
            if count == step.get("after"):
                pass_gate()
            wait(step.get("drip", 0))
            yield chunk
