"""A server's knowledge: one file with a passage a line, which only the operator's sources fill."""

import time
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Set
from contextlib import suppress
from io import BufferedReader, BytesIO
from typing import IO, NamedTuple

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
from scrubjay.storage.rewrite import READ_BYTES, raw_lines
from scrubjay.storage.splice import Splice
from scrubjay.storage.store import ABSENT, Store

KNOWLEDGE = Collection("knowledge", nothing_personal, suffix=".jsonl")
"""Each server's documents, a passage a line. If it is lost, you must add them again."""
MAX_BYTES = 400 * 2**20
"""Limit (Knowledge): A server may have {} MiB of passages. Past it, a folder is refused and changes nothing.
A sync fails, and keeps its earlier steps.
"""
LEAST_SHARE_OF_BEST, LEAST_SHARE_IN_A_SEARCH = 0.5, 0.1
MAX_RERANKED_PASSAGES, LEAST_SHARE_ONCE_RERANKED = 6, 0.85
"""How many passages are kept after reranking, and how near the best they must score.

Reranking orders them better, so fewer are kept. Each extra one may mislead a small model.

Limit (Recall): When the local model has reranked them, {MAX_RERANKED_PASSAGES} passages are kept, and those
beside the best. Past it, the rest need `search_knowledge`.
"""
FIRST_RANKING_WEIGHT = 0.05
RERANKED_CANDIDATES = 24
MEASURED_PASSAGES, MEASURED_CHARACTERS = 8, 2000


class Passage(NamedTuple):
    title: str
    link: str
    text: str
    number: int = 0
    """Its place among the server's passages."""
    is_close: bool = False
    """As in a Hit."""

    @property
    def reference(self) -> Reference:
        return Reference(source="documents", id=self.link, label=self.title, version=digest_of(self.text))


class StoredPassage(BaseModel, frozen=True):
    title: str
    text: str
    link: str
    file: str
    """Its absolute path on the operator's machine, or its address."""
    digest: str
    """The file's hash, so that a file which has not changed is not read again."""
    source: str
    """The file, folder or address that was added."""
    base_url: str = ""
    drops_extension: bool = False
    """Older releases kept these two here. They are now in the source's record."""

    @property
    def page(self) -> str:
        return self.link.partition("#")[0]


class StoredDocument(NamedTuple):
    first: StoredPassage
    """Its first passage, without the text."""
    passages: int


class Library:
    def __init__(self, store: Store, search: HistorySearch, server: str) -> None:
        self._store, self._search = store, search
        self._path = KNOWLEDGE.path(server)
        self._corpus = Corpus(f"{KNOWLEDGE.name}/{server}", self._path, is_chat=False)

    def exists(self) -> bool:
        return self._store.stat(self._path) is not None

    def version(self) -> str:
        """Return what changes whenever the documents do."""
        return stat.version if (stat := self._store.stat(self._path)) else ABSENT

    def shares(self, texts: Set[str]) -> dict[str, float]:
        """Measure how much of each text the closest passage holds, by words alone."""
        began = time.monotonic()
        if not (texts and (stat := self._store.stat(self._path))):
            return dict.fromkeys(texts, 0)
        corpus = self._corpus._replace(listing={self._path: stat}, listed_at=began)
        search = self._search.by_words()

        def share_of(query: Query) -> float:
            hits = search.find(corpus, query, MEASURED_PASSAGES, SearchFilter())
            return max((hit.coverage.share for hit in hits if fits(hit, query)), default=0)

        return {text: share_of(Query(text[:MEASURED_CHARACTERS])) for text in texts}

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

    def each_passage(self) -> Iterator[StoredPassage]:
        """Yield every passage, without holding the whole file in memory."""
        stat = self._store.stat(self._path)
        return filter(None, map(_parsed, raw_lines(self._store, self._path, 0, stat.size if stat else 0)))

    def documents(self) -> dict[str, StoredDocument]:
        """List the documents by their files, in the order of those."""
        firsts, counts = dict[str, StoredPassage](), Counter[str]()
        for passage in self.each_passage():
            if passage.file not in firsts:
                firsts[passage.file] = passage.model_copy(update={"text": ""})
            counts[passage.file] += 1
        return {file: StoredDocument(firsts[file], counts[file]) for file in sorted(firsts)}

    def at(self, links: set[str]) -> list[Passage]:
        """Look up the passages that have these links, without parsing the others."""
        byte_ranges = Journal(self._store, self._path, "link").byte_ranges() if links else ()
        lines = (line for each in byte_ranges for link in links for line in each.holding(encode(link)))
        return [_passage(Hit(self._path, line)) for line in lines]

    def replace(self, files: Container[str], added: IO[bytes] | None = None) -> None:
        """Remove these files' passages and unindex them, and add the lines of `added`, in one write."""
        if self._write(files, added or BytesIO()):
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
        return list({each.number: each for each in (best, *beside, *others)}.values())

    @retry_conflicts
    def _write(self, files: Container[str], added: IO[bytes]) -> bool:
        """Returns whether any line was removed."""
        size, version, _ = self._store.stat(self._path) or (0, ABSENT, 0)
        whole, start = Splice(self._store, self._path), 0
        for raw in raw_lines(self._store, self._path, 0, size):
            if (passage := _parsed(raw)) and passage.file not in files:
                whole.keep(start, len(raw))
                if not raw.endswith(b"\n"):
                    whole.add(BytesIO(b"\n"))
            start += len(raw)
        kept = whole.size
        whole.add(added)
        require_room(whole.size, size)
        if not whole.size:
            self._store.delete(self._path, expect=version)
        elif not whole.size == kept == size:
            self._store.upload(self._path, BufferedReader(whole, READ_BYTES), expect=version)
        return kept != size


def require_room(size: int, size_before: int = 0) -> None:
    if size > max(MAX_BYTES, size_before):
        raise Malformed(f"A server's knowledge may take {MAX_BYTES // 2**20} MiB. Add fewer documents.")


def by_section(passages: Iterable[Passage]) -> list[Passage]:
    """Joins those under one heading, in the document's order. A section ranks as its best passage did."""
    sections: dict[tuple[str, str], dict[int, str]] = {}
    for each in passages:
        sections.setdefault((each.title, each.link), {})[each.number] = each.text
    return [Passage(*section, joined(texts)) for section, texts in sections.items()]


def _parsed(raw: bytes) -> StoredPassage | None:
    with suppress(ValidationError):
        return StoredPassage.model_validate_json(raw)
    return None


def _passage(hit: Hit) -> Passage:
    title, link, text = (str(hit.line.get(name, "")) for name in ("title", "link", "text"))
    return Passage(title, link, text, hit.number, hit.is_close)
