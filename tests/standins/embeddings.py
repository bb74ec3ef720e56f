"""OpenAI's embeddings API, with a model that knows a few groups of words to mean the same."""

import math
import re
import zlib

from tests.standins.server import Refusal, Reply, StandIn

KEY, MODEL, DIMENSIONS = "sk-embed-0123456789", "tiny-embedding", 256
MAX_INPUTS = 2048
SAME = [
    ("install", "installer", "setup", "laptop", "computer"),
    ("dog", "puppy", "pet"),
    ("price", "cost", "dollars"),
]


def vector_of(text):
    vector = [0.0] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        group = next((number for number, words in enumerate(SAME, 1) if word in words), None)
        vector[group or 10 + zlib.crc32(word.encode()) % (DIMENSIONS - 10)] += 5 if group else 1
    # All share a part, as the vectors of many real models do.
    return [math.hypot(*vector), *vector[1:]]


class Embeddings(StandIn):
    def __init__(self):
        self.texts = []
        self.refused, self.refusal = None, 400
        """A request that has this in a text is answered with that status."""
        super().__init__()

    @property
    def env(self):
        return {
            "SCRUBJAY_EMBED_URL": f"{self.url}/v1",
            "SCRUBJAY_EMBED_MODEL": MODEL,
            "SCRUBJAY_EMBED_KEY": KEY,
        }

    def handle(self, call):
        if (call.method, call.path) != ("POST", "/v1/embeddings"):
            raise Refusal(404, {"error": {"message": "Invalid URL"}}, violation="unknown path")
        if call.headers.get("Authorization") != f"Bearer {KEY}":
            raise Refusal(
                401, {"error": {"code": "invalid_api_key", "message": call.headers.get("Authorization")}}
            )
        if call.body.get("model") != MODEL:
            raise Refusal(404, {"error": {"code": "model_not_found"}})
        texts = call.body["input"]
        if not (0 < len(texts) <= MAX_INPUTS and all(0 < len(text.encode()) <= 8192 for text in texts)):
            raise Refusal(
                400, {"error": {"type": "invalid_request_error"}}, violation="input past the limits"
            )
        if self.refused and any(self.refused in text for text in texts):
            raise Refusal(self.refusal, {"error": {"message": "input is too large to process"}})
        self.texts += texts
        data = [
            {"object": "embedding", "index": n, "embedding": vector_of(text)} for n, text in enumerate(texts)
        ]
        return Reply(200, {"object": "list", "model": MODEL, "data": data[::-1]})
