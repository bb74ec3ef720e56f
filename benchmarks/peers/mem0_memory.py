# /// script
# dependencies = ["mem0ai==2.2.1", "ollama", "fastembed"]
# ///
"""mem0 on the cases of real_model.py. Usage: mem0_memory.py OLLAMA_URL MODEL FOLDER

Reads one JSON request a line, {"user": ..., "say" or "ask": ...}, and prints one JSON reply a line.
"""

import json
import os
import sys

URL, MODEL, FOLDER = sys.argv[1:]
os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=FOLDER, HF_HUB_DISABLE_TELEMETRY="1")

import ollama  # noqa: E402
from fastembed import TextEmbedding  # noqa: E402
from fastembed.common.model_description import ModelSource, PoolingType  # noqa: E402
from mem0 import Memory  # noqa: E402

EMBEDDER, DIMENSIONS = "Xenova/all-MiniLM-L6-v2", 384
WINDOW = 16_384
"""mem0's instructions alone are about 8,000 tokens, and Ollama would cut them to fit its usual window."""


class CountingClient(ollama.Client):
    calls = tokens = 0

    def chat(self, **request):
        reply = super().chat(**request | {"options": request["options"] | {"num_ctx": WINDOW}})
        self.calls += 1
        if reply.eval_count is None:
            print(
                f"  Ollama cut a call short, which counts no tokens: {reply.message.content[:200]!r}",
                file=sys.stderr,
            )
        else:
            self.tokens += reply.prompt_eval_count + reply.eval_count
        return reply


def say(user, text):
    client.calls = client.tokens = 0
    try:
        added = memory.add([{"role": "user", "content": text}], user_id=user)["results"]
    except Exception as error:
        # It raises on some answers of the wrong shape.
        print(f"  mem0 failed, and stored nothing: {error!r}", file=sys.stderr)
        added = []
    return {"stored": [each["memory"] for each in added], "calls": client.calls, "tokens": client.tokens}


def ask(user, text):
    # With no threshold it finds all of a person's few memories, so the small embedder costs it nothing.
    found = memory.search(text, filters={"user_id": user}, threshold=0)["results"]
    known = "\n".join(f"- {each['memory']}" for each in sorted(found, key=lambda each: each["created_at"]))
    system = f"Answer the user briefly, from what you remember of them. Later memories are newer.\n{known}"
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return {
        "answer": client.chat(model=MODEL, messages=messages, options={"num_predict": 200}).message.content
    }


TextEmbedding.add_custom_model(EMBEDDER, PoolingType.MEAN, True, ModelSource(hf=EMBEDDER), DIMENSIONS)
vectors = {"path": f"{FOLDER}/vectors", "embedding_model_dims": DIMENSIONS}
memory = Memory.from_config(
    {
        "llm": {"provider": "ollama", "config": {"model": MODEL, "ollama_base_url": URL, "temperature": 0}},
        "embedder": {"provider": "fastembed", "config": {"model": EMBEDDER}},
        "vector_store": {"provider": "qdrant", "config": vectors},
    }
)
client = memory.llm.client = CountingClient(host=URL)
for request in map(json.loads, sys.stdin):
    reply = say(request["user"], request["say"]) if "say" in request else ask(request["user"], request["ask"])
    print(json.dumps(reply), flush=True)
