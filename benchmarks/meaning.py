"""What search by meaning gains and costs, with the local model: on paraphrases, and on LoCoMo.

LOCOMO_JSON=locomo.json python -m benchmarks.meaning
"""

import json
import os
import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from benchmarks.search import Conversation, as_log, log_line, pooled
from scrubjay.memory.search import HistorySearch, ranking
from scrubjay.memory.search.embeddings import Embeddings
from scrubjay.memory.search.models import embedder_for
from scrubjay.memory.search.ranking import Query
from scrubjay.storage.folder import FolderStore
from scrubjay.text.terms import terms

PARAPHRASES = json.loads((Path(__file__).parent / "cases/paraphrases.json").read_bytes())
LEAST_FOUND, RECALL_GOAL = 24, 0.83
MODEL = embedder_for("", "local", "")


def paraphrases(locomo, root):
    """Each passage is put at a random place among all of LoCoMo's lines."""
    dice = random.Random(0)
    said = [(message["speaker"], message["text"]) for talk in locomo for message in talk["messages"]]
    for case in PARAPHRASES:
        assert not set(terms(case["question"])) & set(terms(case["passage"])), case
        said.insert(dice.randrange(len(said)), ("someone", case["passage"]))
    store = FolderStore(root)
    store.write("C1/log.jsonl", as_log(log_line(number, *each) for number, each in enumerate(said)))
    print(
        f"{len(PARAPHRASES)} paraphrases among {len(said):,} lines, in the first ten (target {LEAST_FOUND})"
    )
    for name, embeddings in ("words alone", None), ("words and meaning", Embeddings(store, MODEL)):
        search, start = partial(HistorySearch(store, embeddings=embeddings).search, "C1"), time.process_time()
        search("index them all")
        built, start = time.process_time() - start, time.process_time()
        found = sum(
            case["passage"] in [line["text"] for line in search(case["question"])] for case in PARAPHRASES
        )
        each = (time.process_time() - start) / len(PARAPHRASES)
        print(f"  {name}: {found}; {built / len(said) * 1000:.2f} ms a line, {each * 1000:.1f} ms a query")
    return found >= LEAST_FOUND


def recall(locomo, root):
    def measure(name, model):
        talks = [Conversation(source, root / str(number), model) for number, source in enumerate(locomo)]
        recalls = [talk.recalls(partial(talk.history.search, "C1")) for talk in talks]
        print(f"  {name}: {pooled(recalls):.3f}; by conversation", *(f"{mean(each):.3f}" for each in recalls))
        return pooled(recalls)

    print(f"Recall@10 on LoCoMo, each step added to those before (goal {RECALL_GOAL})")
    measure("words alone", None)
    with patch.object(Query, "without", lambda query, labels: query.text):
        with patch.object(ranking, "_in_context", lambda index, close, lines, weights: close[lines]):
            measure("each line's own meaning", MODEL)
        measure("the meaning of the lines around it", MODEL)
    return measure("speakers' names left out of the query's meaning", MODEL) >= RECALL_GOAL


def main():
    if not (path := os.environ.get("LOCOMO_JSON")):
        return print("LOCOMO_JSON is not set, so there are no lines to search among.")
    locomo = json.loads(Path(path).read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        met = [paraphrases(locomo, Path(folder) / "paraphrases"), recall(locomo, Path(folder))]
    return None if all(met) else "A target was missed."


if __name__ == "__main__":
    sys.exit(main())
