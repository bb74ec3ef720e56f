"""A real model answers questions with Scrubjay's own manual as its knowledge.

With SCRUBJAY_EMBED_MODEL set empty, passages are found by words alone.
"""

import json
import os
import re
import sys
from pathlib import Path

from benchmarks.real_model import community, show
from benchmarks.smol.ollama import ollama

HERE = Path(__file__).parent
CASES = json.loads((HERE / "cases/manual.json").read_bytes())
BASE_URL = "https://example.com/docs"
LEAST_RIGHT = 8
MARKS = ("WRONG", "right")


def main():
    right = 0
    models = {
        "SCRUBJAY_MODEL": "ollama/smol",
        "SCRUBJAY_EMBED_MODEL": os.environ.get("SCRUBJAY_EMBED_MODEL", "local"),
    }
    # The local model's download needs the hub's settings.
    models |= {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_"))}
    with ollama() as url, community(models | {"OLLAMA_BASE_URL": url}) as place:
        discord = place.chat.service
        place.scrubjay(
            "knowledge", "add", HERE.parent / "docs", "--server", discord.guild_id, "--base-url", BASE_URL
        )
        for case in CASES:
            answer = place.say(discord.channel(), discord.user(), case["question"], most_tokens=250)
            links = re.findall(rf"{re.escape(BASE_URL)}/([\w.#-]*\w)", answer)
            # A link's own words must not pass for the answer.
            is_told = bool(re.search(case["answer"], re.sub(r"https://\S+", "", answer), re.IGNORECASE))
            is_linked = not set(links).isdisjoint(case["links"])
            right += is_told and is_linked
            show(f"  answer {MARKS[is_told]}, link {MARKS[is_linked]}  {case['question']}")
            show(f"    {' '.join(answer.split())}")
    show(f"Right, with the right link: {right} of {len(CASES)} (target {LEAST_RIGHT})")
    return right < LEAST_RIGHT


if __name__ == "__main__":
    sys.exit(main())
