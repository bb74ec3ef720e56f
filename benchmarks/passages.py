"""Whether a question's passages hold its answer, with Scrubjay's manual as knowledge. No chat model runs.

It ranks by words alone, then with meaning, and then reranked by the local model.
"""

import json
import re
import tempfile
import time
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.memory.knowledge.library import Library
from scrubjay.memory.knowledge.sources import Source
from scrubjay.memory.knowledge.sync import Sync
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.corpus import Effort
from scrubjay.memory.search.embeddings import Embeddings
from scrubjay.memory.search.models import embedder_for
from scrubjay.memory.search.query import Query
from scrubjay.turn.sources import documents

HERE = Path(__file__).parent
CASES = json.loads((HERE / "cases/manual.json").read_bytes())


def holds_answer(passage, case):
    text = " ".join(passage.text.split())
    return passage.link in case["documents"] and bool(re.search(case["pattern"], text, re.IGNORECASE))


def measure(name, store, model):
    library = Library(store, HistorySearch(store, embeddings=model and Embeddings(store, model)), "server")
    library.prepare(float("inf"))
    start = time.perf_counter()
    found = [library.about(Query(case["question"]), documents.MAX_PASSAGES, Effort()) for case in CASES]
    seconds = (time.perf_counter() - start) / len(CASES)
    sections = list(map(documents.section_of, found))
    kept = [[each for excerpt in section.excerpts for each in excerpt.references] for section in sections]
    given = [[each for each in own if each.reference in refs] for own, refs in zip(found, kept, strict=True)]
    marks = [[holds_answer(each, case) for each in own] for own, case in zip(given, CASES, strict=True)]
    print(
        f"  {name}: first for {sum(any(each[:1]) for each in marks)}, given for {sum(map(any, marks))}; "
        f"{mean(len(each.written) for each in sections):,.0f} characters, {seconds * 1000:.0f} ms"
    )


def main():
    print(f"A passage with the answer, of {len(CASES)} questions")
    model = embedder_for("", "local", "")
    with tempfile.TemporaryDirectory() as folder:
        services = Runtime(read_config({"SCRUBJAY_WORKSPACE": folder})).services
        Sync(services, "server").read(Source(server="server", address=str((HERE.parent / "docs").resolve())))
        store = services.store
        measure("words alone", store, None)
        with patch.object(Embeddings, "rerank", return_value=None):
            measure("words and meaning", store, model)
        measure("reranked", store, model)


if __name__ == "__main__":
    main()
