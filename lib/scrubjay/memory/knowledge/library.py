"""A server's knowledge: one file with a passage a line, which only the operator's commands write."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import encode
from scrubjay.memory.history.record import Reference, digest_of
from scrubjay.memory.knowledge.passages import joined, plain_words
from scrubjay.memory.knowledge.relevance import fits, in_order, near_the_best
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.corpus import Corpus, Effort, Hit, SearchFilter
from scrubjay.memory.search.query import Query
from scrubjay.storage.collection import Collection, nothing_personal
from scrubjay.storage.journal import Journal
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Store

KNOWLEDGE = Collection("knowledge", nothing_personal, suffix=".jsonl")
MAX_BYTES = 200 * 2**20
LEAST_SHARE_OF_BEST, LEAST_SHARE_IN_A_SEARCH = 0.5, 0.1
MAX_RERANKED_PASSAGES, LEAST_SHARE_ONCE_RERANKED = 6, 0.85
"""How many passages are kept after reranking, and how near the best they must score.

Reranking orders them better, so fewer are kept. Each extra one may mislead a small model.
"""
FIRST_RANKING_WEIGHT = 0.05
RERANKED_CANDIDATES = 24


class Passage(NamedTuple):
    title: str
    link: str
    text: str
    number: int = 0
    """Its place among the server's passages."""

    @property
    def reference(self) -> Reference:
        return Reference(source="documents", id=self.link, label=self.title, version=digest_of(self.text))


class StoredPassage(BaseModel, frozen=True):
    title: str
    anchor: str
    text: str
    link: str
    file: str
    """Its absolute path on the operator's machine."""
    digest: str
    """The file's hash, so that a file which has not changed is not read again."""
    source: str
    """The file or folder that was added."""
    base_url: str = ""
    drops_extension: bool = False

    @property
    def page(self) -> str:
        return self.link.partition("#")[0]


class Library:
    def __init__(self, store: Store, search: HistorySearch, server: str) -> None:
        self._store, self._search = store, search
        self._path = KNOWLEDGE.path(server)
        self._corpus = Corpus(f"{KNOWLEDGE.name}/{server}", self._path, is_chat=False)

    def exists(self) -> bool:
        return self._store.stat(self._path) is not None

    def search(self, query: Query, limit: int, effort: Effort) -> list[Passage]:
        hits = self._search.find(self._corpus, query, 2 * limit, SearchFilter(), effort)
        return self._with_neighbours(in_order(hits, query, LEAST_SHARE_IN_A_SEARCH))[:limit]

    def about(self, query: Query, limit: int, effort: Effort) -> list[Passage]:
        """Find the passages that fit a chat message. There are none if it is about something else."""
        hits = self._search.find(self._corpus, query, 2 * limit, SearchFilter(), effort)
        if not any(fits(hit, query) for hit in hits):
            return []
        best = in_order(hits, query, LEAST_SHARE_OF_BEST)
        return self._with_neighbours(self._reranked(query.text, best[:RERANKED_CANDIDATES]) or best)[:limit]

    def passages(self) -> list[StoredPassage]:
        stored = self._store.read(self._path)
        return list(_parsed(stored.data if stored else b""))

    def each_passage(self) -> Iterator[StoredPassage]:
        """Yield every passage, in no order, without holding the whole file in memory."""
        for byte_range in Journal(self._store, self._path, "link").byte_ranges():
            yield from _parsed(byte_range.block)

    def remove(self, files: set[str]) -> None:
        self.change(lambda stored: [each for each in stored if each.file not in files])

    def at(self, links: set[str]) -> list[Passage]:
        """Look up the passages that have these links, without parsing the others."""
        byte_ranges = Journal(self._store, self._path, "link").byte_ranges() if links else ()
        lines = (line for each in byte_ranges for link in links for line in each.holding(encode(link)))
        return [_passage(Hit(self._path, line)) for line in lines]

    def change(self, edit: Callable[[list[StoredPassage]], list[StoredPassage]]) -> None:
        """Rewrite the passages, and unindex those that are dropped. `edit` may run more than once."""
        if self._write(edit):
            self._search.index(self._corpus).drop(self._path)

    def prepare(self, seconds: float) -> bool:
        """Index now, so that no turn has to. False if there are passages left without a vector."""
        return self._search.prepare(self._corpus, SearchFilter(), seconds)

    def _reranked(self, query: str, hits: list[Hit]) -> list[Hit]:
        """Return the best by the embeddings model, or none if it cannot rerank."""
        texts = [f"{each.title}. {plain_words(each.text)}" for each in map(_passage, hits)]
        if len(hits) < 2 or not (similarity := self._search.rerank(query, texts)):
            return []
        scored = [
            hit._replace(score=value + FIRST_RANKING_WEIGHT * hit.score)
            for hit, value in zip(hits, similarity, strict=True)
        ]
        best = near_the_best(sorted(scored, key=lambda hit: -hit.score), LEAST_SHARE_ONCE_RERANKED)
        # The first ranking's best stays, since the model may not know the language that words matched in.
        if scored[0] not in best[:MAX_RERANKED_PASSAGES]:
            best.insert(MAX_RERANKED_PASSAGES - 1, scored[0])
        return best[:MAX_RERANKED_PASSAGES]

    def _with_neighbours(self, hits: list[Hit]) -> list[Passage]:
        """Add the passages beside the best one, which may be one step of several. Table rows bring none."""
        if not hits:
            return []
        best, *others = map(_passage, hits)
        beside = [
            each
            for each in map(_passage, self._search.index(self._corpus).beside(hits[0].number))
            if (each.title, each.link) == (best.title, best.link)
            and not (each.text.startswith("|") and best.text.startswith("|"))
        ]
        return list(dict.fromkeys([best, *beside, *others]))

    @retry_conflicts
    def _write(self, edit: Callable[[list[StoredPassage]], list[StoredPassage]]) -> bool:
        """Store the edited passages. Returns whether any were changed or dropped, and not only added."""
        before, version = self._store.read(self._path) or (b"", ABSENT)
        data = b"".join(each.model_dump_json().encode() + b"\n" for each in edit(list(_parsed(before))))
        if len(data) > max(MAX_BYTES, len(before)):
            raise Malformed(f"A server's knowledge may take {MAX_BYTES // 2**20} MiB. Add fewer documents.")
        if not data:
            self._store.delete(self._path, expect=version)
        elif data != before:
            self._store.upload(self._path, BytesIO(data), expect=version)
        return not data.startswith(before)


def by_section(passages: Iterable[Passage]) -> list[Passage]:
    """Joins those under one heading, in the document's order. A section ranks as its best passage did."""
    sections: dict[tuple[str, str], dict[int, str]] = {}
    for each in passages:
        sections.setdefault((each.title, each.link), {})[each.number] = each.text
    return [Passage(*section, joined(texts)) for section, texts in sections.items()]


def _parsed(data: bytes) -> Iterator[StoredPassage]:
    for raw in BytesIO(data):
        with suppress(ValidationError):
            yield StoredPassage.model_validate_json(raw)


def _passage(hit: Hit) -> Passage:
    title, link, text = (str(hit.line.get(name, "")) for name in ("title", "link", "text"))
    return Passage(title, link, text, hit.number)
