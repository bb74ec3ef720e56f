"""Serve the demo model on loopback, in the chat format that Letta speaks to OpenAI's look-alikes."""

import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scrubjay.admin.local.demo_replies import Remember, reply_to
from scrubjay.admin.local.model_choice import Model, Served
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode_object, encode

_NAME = "demo"
HANDLE = f"openai-compatible/{_NAME}"
_SECONDS_PER_CHUNK = 0.01
_CHARACTERS_PER_TOKEN = 4


@contextmanager
def demo_model() -> Iterator[Model]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], name="demo-model", daemon=True).start()
        try:
            yield Model(
                HANDLE,
                "the built-in demo, which is no AI (scrubjay setup chooses a model)",
                url=f"http://127.0.0.1:{server.server_port}/v1",
                served=Served(),
            )
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """The terminal belongs to the chat."""

    def do_GET(self) -> None:
        self._start("application/json")
        self.wfile.write(encode({"object": "list", "data": [{"id": _NAME, "object": "model"}]}))

    def do_POST(self) -> None:
        try:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = reply_to(decode_object(body))
        except (Malformed, ValueError, LookupError):
            self.send_error(400, "Not a chat request")
            return
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": "chat.completion.chunk", "model": _NAME}
        with suppress(ConnectionError):
            self._start("text/event-stream")
            for chunk in _chunks(reply, len(body)):
                self.wfile.write(b"data: %s\n\n" % encode({**head, **chunk}))
                time.sleep(_SECONDS_PER_CHUNK)
            self.wfile.write(b"data: [DONE]\n\n")

    def _start(self, content_type: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()


def _chunks(reply: str | Remember, prompt_size: int) -> Iterator[Json]:
    deltas: list[Json]
    if isinstance(reply, Remember):
        written, finish = encode({"content": reply.content}).decode(), "tool_calls"
        function = {"name": reply.TOOL, "arguments": written}
        call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        deltas = [{"tool_calls": [call]}]
    else:
        written, finish = reply, "stop"
        deltas = [{"content": words} for words in re.findall(r"(?:\S+\s*){1,4}", reply)]
    for delta in deltas:
        yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    # Letta decides from these estimates when to compact.
    usage = {
        "prompt_tokens": prompt_size // _CHARACTERS_PER_TOKEN,
        "completion_tokens": len(written) // _CHARACTERS_PER_TOKEN,
    }
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}
