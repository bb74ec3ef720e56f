"""The scripted model behind a key, with a prompt cache, and as an Ollama whose model can see."""

import json
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from tests.letta_peer.model import Handler

KEY = "the-model-key"


class Keyed(Handler):
    def do_GET(self):
        if self.headers.get("Authorization") != f"Bearer {KEY}":
            return self.reply({"error": {"message": "wrong key"}}, 401)
        self.reply({"object": "list", "data": [{"id": "first"}, {"id": "org/second"}]})

    def chat(self, body, step):
        accepted = self.headers.get("Authorization") == f"Bearer {KEY}"
        super().chat(body, {"say": f"I am {body['model']}"} if accepted else {"status": 401})


class Caching(Handler):
    def chat(self, body, step):
        cache = {"cached_tokens": 900, "cache_write_tokens": 70}
        chunk = {
            "choices": [{"index": 0, "delta": {"content": "ok"}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 5, "prompt_tokens_details": cache},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


class Ollama(Handler):
    """Its model shares a runner with a twin that was loaded first."""

    DETAILS = (("family", "llama"), ("parameter_size", "3.1B"), ("quantization_level", "Q8_0"))

    def do_GET(self):
        if self.path in ("/api/tags", "/api/ps"):
            name = "seer:latest" if self.path == "/api/tags" else "twin:latest"
            model = {"name": name, "model": name, "context_length": 4096, "details": dict(self.DETAILS)}
            return self.reply({"models": [model]})
        if self.path == "/api/version":
            return self.reply({"version": "0.24.0"})
        self.reply({"object": "list", "data": [{"id": "seer:latest"}]})

    def do_POST(self):
        if self.path not in ("/api/show", "/api/generate"):
            return super().do_POST()
        self.rfile.read(int(self.headers["Content-Length"]))
        parameters = 'stop                           "<|im_end|>"\ntemperature                    0.15'
        shown = {"parameters": parameters, "details": dict(self.DETAILS)}
        self.reply({"capabilities": ["completion", "tools", "vision"], "done": True, **shown})

    def chat(self, body, step):
        if step.get("settings"):
            # What Ollama makes of a request that leaves them out.
            used = body.get("temperature", 1), body.get("top_p", 1), body.get("max_tokens", -1)
            return super().chat(body, {"say": json.dumps(used)})
        parts = body["messages"][-1]["content"]
        images = sum(
            part["image_url"]["url"].startswith("data:image/") for part in parts if "image_url" in part
        )
        super().chat(body, {"say": f"{body['model']} sees {images}"})


class LlamaCpp(Handler):
    def do_GET(self):
        if self.path == "/props":
            return self.reply({"default_generation_settings": {"n_ctx": 8192}})
        self.reply({"data": [{"id": "local.gguf", "meta": {"n_ctx_train": 131072}}]})


class Vllm(Handler):
    def do_GET(self):
        self.reply({"data": [{"id": "org/model", "max_model_len": 16384}]})


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
