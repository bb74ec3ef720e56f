"""History search in one channel: recall on LoCoMo, what meaning adds, and warm speed against SQLite FTS5.

LOCOMO_JSON=locomo.json python -m benchmarks.search [recall] [meaning] [warm]

The file is a list of conversations, each with `messages` (`id`, `speaker`, `text`) and `questions`
(`question`, and `evidence` as message ids). Recall@10 is the mean share of a question's evidence among the
ten lines returned. A held-out figure scores each conversation with the best weights on the other four.

Warm times are on 100,000 lines, with the two engines taking turns and both returning ten parsed lines.
"""

import json
import os
import random
import re
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean

from benchmarks.generated import Chatter, as_log, log_line
from benchmarks.rounds import chosen, interleaved, report, verdict
from scrubjay.core.json_text import Json
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.corpus import Corpus, SearchFilter
from scrubjay.memory.search.embeddings import Embeddings
from scrubjay.memory.search.models import Embedder, embedder_for
from scrubjay.memory.search.query import Query
from scrubjay.memory.search.ranking import Weights, postings_of, rank
from scrubjay.storage.folder import FolderStore
from scrubjay.text.terms import STOP_WORDS, terms

PARAPHRASES = json.loads((Path(__file__).parent / "cases/paraphrases.json").read_bytes())
LEAST_RECALL, LEAST_WITH_MEANING, LEAST_PARAPHRASES = 0.79, 0.83, 24
WARM_LINES, WARM_QUERIES, SPEED_TARGET = 100_000, 200, 3
SWITCHED_OFF = dict.fromkeys(("neighbour", "answer", "topic", "speaker", "when", "whole"), 0.0)
SWITCHED_OFF |= dict.fromkeys(("label", "function"), 1.0)
"""The value at which each weight has no effect."""


class Fts5:
    """The peer: in memory, stemmed, ranked by BM25, and spared the query's stop words."""

    def __init__(self, lines: list[Json]) -> None:
        self._db = sqlite3.connect(":memory:")
        self._db.execute("CREATE VIRTUAL TABLE log USING fts5(who, text, line UNINDEXED, tokenize=porter)")
        rows = ((line["userName"], line["text"], json.dumps(line)) for line in lines)
        self._db.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)
        self._db.execute("INSERT INTO log(log) VALUES ('optimize')")

    def search(self, query: str, column: str = "log", limit: int = 10) -> list[Json]:
        words = [f'"{word}"' for word in re.findall(r"\w+", query.lower()) if word not in STOP_WORDS]
        sql = f"SELECT line FROM log WHERE {column} MATCH ? ORDER BY rank LIMIT {limit}"
        return [json.loads(line) for (line,) in self._db.execute(sql, [" OR ".join(words) or '""'])]


class Conversation:
    """One of LoCoMo's, as a channel."""

    def __init__(self, source: Json, root: Path, model: Embedder | None = None) -> None:
        messages = source["messages"]
        numbers = {message["id"]: number for number, message in enumerate(messages)}
        self.lines = [log_line(n, message["speaker"], message["text"]) for n, message in enumerate(messages)]
        self.questions = [(q["question"], {numbers[i] for i in q["evidence"]}) for q in source["questions"]]
        store = FolderStore(root)
        store.write("C1/log.jsonl", as_log(self.lines))
        self.history = HistorySearch(store, embeddings=model and Embeddings(store, model))

    def recalls(self, search: Callable[[str], list[Json]]) -> list[float]:
        return self._recalls(lambda question: [int(line["ts"]) for line in search(question)])

    def recalls_with(self, weights: Weights) -> list[float]:
        view = self.history.index(Corpus.of_channel("C1")).use(SearchFilter(), lambda view: view)

        def search(question: str) -> list[int]:
            query = Query(question)
            return list(rank(view, query, postings_of(view, query), 10, weights, lambda _: None))

        return self._recalls(search)

    def _recalls(self, search: Callable[[str], list[int]]) -> list[float]:
        return [len(evidence & set(search(text))) / len(evidence) for text, evidence in self.questions]


def pooled(recalls: Iterable[list[float]]) -> float:
    return mean(recall for conversation in recalls for recall in conversation)


def held_out(grid: list[list[list[float]]]) -> float:
    """`grid` has the recalls of each conversation under each setting."""
    return pooled(
        max(grid, key=lambda recalls: pooled(recalls[:left] + recalls[left + 1 :]))[left]
        for left in range(len(grid[0]))
    )


def print_recall(name: str, talks: list[Conversation], *targets: float) -> None:
    recalls = [talk.recalls(partial(talk.history.search, "C1")) for talk in talks]
    share = round(pooled(recalls), 3)
    verdicts = "".join(f"  {target} {verdict(share >= target)}" for target in targets)
    print(f"Recall@10 over {sum(map(len, recalls))} questions, {name}: {share:.3f}{verdicts}")
    print("  By conversation:", *(f"{mean(each):.3f}" for each in recalls))


def recall(locomo: list[Json], root: Path) -> None:
    talks = [Conversation(source, root / str(number)) for number, source in enumerate(locomo)]
    print_recall("by words", talks, LEAST_RECALL)
    for name, value in SWITCHED_OFF.items():
        without = Weights(**{name: value})
        print(f"  Without `{name}`: {pooled(talk.recalls_with(without) for talk in talks):.3f}")
    grid = [
        [talk.recalls_with(Weights(*values)) for talk in talks]
        for values in product((0.1, 0.4), (0.2, 0.8), (0.25, 1.0), (0.4, 1.5), (0.0, 1.0))
    ]
    print(
        f"  Held out, of {len(grid)} settings: {held_out(grid):.3f}. The worst: {min(map(pooled, grid)):.3f}"
    )

    for name, column in ("text", "text"), ("text and speaker", "log"):
        share = pooled(talk.recalls(partial(Fts5(talk.lines).search, column=column)) for talk in talks)
        print(f"  FTS5 on {name}: {share:.3f}")


def meaning(locomo: list[Json], root: Path) -> None:
    """Each paraphrase's passage is put at a random place among all of LoCoMo's lines."""
    model, dice, said = embedder_for("", "local", ""), random.Random(0), said_in(locomo)
    talks = [Conversation(source, root / str(number), model) for number, source in enumerate(locomo)]
    print_recall("with meaning", talks, LEAST_RECALL, LEAST_WITH_MEANING)
    for case in PARAPHRASES:
        assert not set(terms(case["question"])) & set(terms(case["passage"])), case
        said.insert(dice.randrange(len(said)), ("someone", case["passage"]))
    store = FolderStore(root / "paraphrases")
    store.write("C1/log.jsonl", as_log(log_line(number, *each) for number, each in enumerate(said)))
    print(f"{len(PARAPHRASES)} paraphrases among {len(said):,} lines, in the first ten")
    for name, embeddings in ("By words", None), ("With meaning", Embeddings(store, model)):
        search, start = partial(HistorySearch(store, embeddings=embeddings).search, "C1"), time.process_time()
        search("index them all")
        built, start = time.process_time() - start, time.process_time()
        found = sum(
            case["passage"] in [line["text"] for line in search(case["question"])] for case in PARAPHRASES
        )
        each = (time.process_time() - start) / len(PARAPHRASES)
        print(f"  {name}: {found}; {built / len(said) * 1000:.2f} ms a line, {each * 1000:.1f} ms a query")
    print(f"  With meaning, at least {LEAST_PARAPHRASES}: {verdict(found >= LEAST_PARAPHRASES)}")


def said_in(locomo: list[Json]) -> list[tuple[str, str]]:
    return [(message["speaker"], message["text"]) for talk in locomo for message in talk["messages"]]


def warm(locomo: list[Json], root: Path) -> None:
    chatter = Chatter()
    kinds = {
        "a question": [chatter.question() for _ in range(WARM_QUERIES)],
        "a common word": chatter.words[:WARM_QUERIES],
        "a rare word": chatter.words[10_000:][:WARM_QUERIES],
    }
    race("generated", list(chatter.lines(WARM_LINES)), kinds, root)
    if said := said_in(locomo):
        lines = [log_line(number, *said[number % len(said)]) for number in range(WARM_LINES)]
        asked = [question["question"] for talk in locomo for question in talk["questions"]]
        race("repeated LoCoMo", lines, {"a question": asked[::3]}, root)


def race(name: str, lines: list[Json], kinds: dict[str, list[str]], root: Path) -> None:
    store = FolderStore(root / name)
    store.write("C1/log.jsonl", as_log(lines))
    searches, found = (
        {"ours": partial(HistorySearch(store).search, "C1"), "FTS5": Fts5(lines).search},
        Counter(),
    )

    def timed(side: str, queries: Iterator[str]) -> float:
        query, start = next(queries), time.perf_counter()
        found[side] += bool(searches[side](query))
        return time.perf_counter() - start

    for kind, queries in kinds.items():
        seconds = interleaved(len(queries) - 1, {s: partial(timed, s, iter(queries)) for s in searches})
        report(f"Against FTS5 on {name} lines, {kind}", seconds["ours"], seconds["FTS5"], (SPEED_TARGET,))
    assert found["ours"] > 0.9 * found["FTS5"] > 0


def main() -> None:
    parts = {part.__name__: part for part in (recall, meaning, warm)}
    (names,), path = chosen(parts), os.environ.get("LOCOMO_JSON")
    locomo = json.loads(Path(path).read_bytes()) if path else []
    if not locomo:
        print("LOCOMO_JSON is not set, so only the speed on generated lines is measured.")
    for name in names:
        if locomo or name == "warm":
            with tempfile.TemporaryDirectory(prefix="scrubjay-bench-") as folder:
                parts[name](locomo, Path(folder))


if __name__ == "__main__":
    main()
