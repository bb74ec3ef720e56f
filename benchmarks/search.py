"""History search: recall on LoCoMo, warm speed against SQLite FTS5, and cold queries in the cloud store.

LOCOMO_JSON=locomo.json python -m benchmarks.search [recall] [warm] [cold] [million]

The file is a list of conversations, each with `messages` (`id`, `speaker`, `text`) and `questions`
(`question`, and `evidence` as message ids). Recall@10 is the mean share of a question's evidence among the
ten lines returned. The held-out figure scores each conversation with the best weights on the other four.

Warm times are medians on 100,000 lines, with the two engines taking turns and both returning ten parsed
lines. A cold query is one by a new process, through Google's client and a stand-in for Cloud Storage. The
million lines run only if they are named.
"""

import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from statistics import mean, median

from scrubjay.core.json_text import Json, encode
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.corpus import Corpus, SearchFilter
from scrubjay.memory.search.embeddings import Embeddings
from scrubjay.memory.search.models import Embedder
from scrubjay.memory.search.query import Query
from scrubjay.memory.search.ranking import Weights, postings_of, rank
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.journal import timestamp
from scrubjay.text.terms import STOP_WORDS
from tests.standins.cloud_storage import CloudStorage

RECALL_TARGET = 0.79
SPEED_TARGET = 3.0
WARM_LINES = 100_000

_COLD_QUERY = """
import os, re, sys, time
from scrubjay.memory.search import HistorySearch
from scrubjay.storage.bucket import BucketStore
search = HistorySearch(BucketStore(os.environ["SCRUBJAY_WORKSPACE"]))
start = time.perf_counter()
assert search.search("C1", sys.argv[1])
seconds = time.perf_counter() - start
# Unlike ru_maxrss, this peak leaves out the parent's memory.
print(seconds, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
"""


def log_line(number: int, speaker: str, text: str) -> Json:
    date = timestamp(datetime(2020, 1, 1, tzinfo=UTC) + timedelta(minutes=number))
    who = {"user": f"U-{speaker}", "userName": speaker}
    return {"date": date, "ts": str(number), **who, "text": text, "attachments": [], "isBot": False}


def as_log(lines: Iterable[Json]) -> bytes:
    return b"".join(encode(line) + b"\n" for line in lines)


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
        return self._recalls(
            lambda question: list(rank(view, asked := Query(question), postings_of(view, asked), 10, weights))
        )

    def _recalls(self, search: Callable[[str], list[int]]) -> list[float]:
        return [len(evidence & set(search(text))) / len(evidence) for text, evidence in self.questions]


def pooled(recalls: Iterable[list[float]]) -> float:
    return mean(recall for conversation in recalls for recall in conversation)


def measure_recall(locomo: list[Json], root: Path) -> bool:
    talks = [Conversation(source, root / str(number)) for number, source in enumerate(locomo)]
    ours = [talk.recalls(partial(talk.history.search, "C1")) for talk in talks]
    print(f"Recall@10 over {sum(map(len, ours))} questions (target {RECALL_TARGET})")
    print(f"  Scrubjay: {pooled(ours):.3f}; by conversation", *(f"{mean(each):.3f}" for each in ours))
    for name, column in (("text", "text"), ("text and speaker", "log")):
        peer = pooled(talk.recalls(partial(Fts5(talk.lines).search, column=column)) for talk in talks)
        print(f"  FTS5 on {name}: {peer:.3f}")
    for name in [name for name in asdict(Weights()) if name not in ("date", "similarity", "closest")]:
        without = replace(Weights(), **{name: 1.0 if name == "label" else 0.0})
        print(f"  Scrubjay without `{name}`: {pooled(talk.recalls_with(without) for talk in talks):.3f}")

    grid = [
        [talk.recalls_with(Weights(*values)) for talk in talks]
        for values in product((0.1, 0.4), (0.2, 0.8), (0.25, 1.0), (0.4, 1.5), (0.0, 1.0))
    ]
    held_out = [
        max(grid, key=lambda recalls: pooled(recalls[:left] + recalls[left + 1 :]))[left]
        for left in range(len(talks))
    ]
    print(f"  Leave one conversation out, {len(grid)} settings: {pooled(held_out):.3f}")
    print(f"  The worst of those settings: {min(map(pooled, grid)):.3f}")
    return round(pooled(ours), 3) >= RECALL_TARGET


class Chatter:
    """Seeded chat among 20 people: 4 to 30 words a line, by Zipf's law, with stop words the commonest."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]
        self.words = self._random.sample(list(map("".join, product(syllables, repeat=3))), 50_000)
        self._vocabulary = sorted(STOP_WORDS) + self.words
        self._weights = list(accumulate(1 / (place + 3) for place in range(len(self._vocabulary))))

    def lines(self, count: int) -> Iterator[Json]:
        return (log_line(n, self._person(), self.text(self._random.randint(4, 30))) for n in range(count))

    def question(self) -> str:
        return f"What did {self._person()} say about {self.text(6)}?"

    def _person(self) -> str:
        return f"person{self._random.randrange(20)}"

    def text(self, length: int) -> str:
        return " ".join(self._random.choices(self._vocabulary, cum_weights=self._weights, k=length))


def measure_warm(name: str, lines: list[Json], kinds: dict[str, list[str]], root: Path) -> bool:
    """Only questions are held to the target. The other kinds show where the ratio is at its worst."""
    store = FolderStore(root)
    store.write("C1/log.jsonl", as_log(lines))
    searches = [partial(HistorySearch(store).search, "C1"), Fts5(lines).search]
    print(f"Warm query on {len(lines):,} {name} lines, medians (target {SPEED_TARGET}x)")
    ratios = {}
    for kind, queries in kinds.items():
        seconds: list[list[float]] = [[], []]
        for search in searches:
            search(queries[0])
        for number, query in enumerate(queries):
            for side in (number % 2, 1 - number % 2):
                start = time.perf_counter()
                searches[side](query)
                seconds[side].append(time.perf_counter() - start)
        ours, peer = (median(side) * 1000 for side in seconds)
        ratios[kind] = ours / peer
        print(f"  {kind}: {ours:.2f} ms, FTS5 {peer:.2f} ms, {ours / peer:.2f}x")
    return ratios["questions"] <= SPEED_TARGET


def measure_cold(count: int) -> None:
    chatter = Chatter()
    log = as_log(chatter.lines(count))
    print(f"Cold query on {count:,} lines ({len(log) / 2**20:.0f} MiB), in the Cloud Storage stand-in")
    with CloudStorage() as storage:
        for case, added in (("no index yet", 0), ("index stored", 0), ("after 10 more lines", 10)):
            if added or case == "no index yet":
                log += as_log(log_line(count + n, "person0", "one more line") for n in range(added))
                storage.write("C1/log.jsonl", log)
            storage.calls.clear()
            storage.downloaded_bytes = 0
            command = [sys.executable, "-c", _COLD_QUERY, chatter.question()]
            output = subprocess.check_output(command, env=os.environ | storage.env)
            seconds, peak = map(float, output.split())
            print(
                f"  {case}: {seconds:.2f} s, peak {peak:.0f} MiB, {len(storage.calls)} requests, "
                f"{storage.operations['upload']} uploads, {storage.downloaded_bytes / 2**20:.1f} MiB read"
            )


def main() -> None:
    parts = sys.argv[1:] or ["recall", "warm", "cold"]
    if unknown := set(parts) - {"recall", "warm", "cold", "million"}:
        sys.exit(f"Unknown part {min(unknown)!r}. Choose from recall, warm, cold and million.")
    path = os.environ.get("LOCOMO_JSON")
    locomo = json.loads(Path(path).read_bytes()) if path else []
    if not locomo:
        print("LOCOMO_JSON is not set, so recall and the speed on LoCoMo's text were left out.")
    met = []
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        if "recall" in parts and locomo:
            met.append(measure_recall(locomo, root))
        if "warm" in parts:
            chatter = Chatter()
            kinds = {
                "questions": [chatter.question() for _ in range(200)],
                "one common word": chatter.words[:200],
                "one rare word": chatter.words[10_000:10_200],
            }
            met.append(measure_warm("generated", list(chatter.lines(WARM_LINES)), kinds, root / "generated"))
        if "warm" in parts and locomo:
            said = [(message["speaker"], message["text"]) for talk in locomo for message in talk["messages"]]
            lines = [log_line(number, *said[number % len(said)]) for number in range(WARM_LINES)]
            asked = [question["question"] for talk in locomo for question in talk["questions"]]
            met.append(measure_warm("repeated LoCoMo", lines, {"questions": asked[::3]}, root / "repeated"))
    for part, count in (("cold", 100_000), ("million", 1_000_000)):
        if part in parts:
            measure_cold(count)
    if not all(met):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
