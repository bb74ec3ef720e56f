"""Finds what belongs with a matching line: its question, its replies, and the rest of its thread or post.

Every line comes from the same view as the match, so nothing that is hidden can be brought along.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from scrubjay.core.json_text import Json
from scrubjay.core.layout import log_path
from scrubjay.memory.search.corpus import Hit
from scrubjay.memory.search.query import asks
from scrubjay.memory.search.segment import ASKS, REPLY, SPEAKER, Array, Postings, hashed, text_of
from scrubjay.memory.search.snapshot import Fetched, View
from scrubjay.text.terms import search_terms

REACH_LINES = 50
"""A line that addresses someone by name replies to them only if they spoke within this many lines."""
MAX_REPLIES = 2
MAX_THREAD_LINES = 12
"""Limit (Recall): A match brings {} messages of its thread or post. Past it, the start and the end are given,
since that is where a question and its fix are.
"""
MAX_LINES_UNDER_AN_OPENING = 500
"""A longer log is taken for a channel's, and no opening is looked for in the others."""
LEAST_SHARE_OF_SUBJECT = 0.55
MAX_SUBJECT_TERMS = 32
_ADDRESS = re.compile(r"\A\W{0,2}(\S+?)[:,]\s|@(\S+)")
"""As in "ada: try this" and "thanks, @ada"."""


class Exchanges:
    """Builds the exchanges of one search, and reads each part of a log only once."""

    def __init__(self, view: View) -> None:
        self._view, self._spans, self._fetched = view, view.snapshot.spans, Fetched()
        self.lines: dict[int, tuple[str, Json]] = {}
        self._postings: dict[str, Postings] = {}
        self._numbers: dict[tuple[str, str], int] = {}
        self._openings: dict[str, list[int]] = {}
        self._kept = evidence.kept if (evidence := view.search_filter.evidence) else {}

    def read(self, numbers: Iterable[int]) -> None:
        self.lines |= self._view.read(list(set(numbers) - self.lines.keys()), self._fetched)

    def around(self, hits: Sequence[Hit]) -> list[Hit]:
        """Read the hits, and give each its exchange."""
        self.read(hit.number for hit in hits)
        hits = [hit._replace(log=self.lines[hit.number][0], line=self.lines[hit.number][1]) for hit in hits]
        self._look_up_links(hits)
        self._look_up_openings({hit.log for hit in hits} - self._openings.keys())
        kept = {hit.number: self._kept_with(hit.line) for hit in hits}
        linked = {hit.number: kept[hit.number] or self._linked(hit.number) for hit in hits}
        naming = {number: self._lines_naming_speaker(number) for number, found in linked.items() if not found}
        self.read(each for found in (*linked.values(), *naming.values()) for each in found)
        related = {number: found or self._guessed(number, naming[number]) for number, found in linked.items()}
        self.read(each for found in related.values() for each in found)
        return [
            hit._replace(
                exchange=[
                    Hit(*self.lines[each], number=each)
                    for each in sorted({hit.number, *related[hit.number]})
                    if each in self.lines
                ],
                is_kept=bool(kept[hit.number]),
            )
            for hit in hits
        ]

    def _look_up_links(self, hits: Sequence[Hit]) -> None:
        terms, parents = set(), defaultdict[str, list[str]](list)
        for log, line, *_ in hits:
            terms |= {REPLY + str(line.get(name)) for name in ("ts", "threadTs")} | set(_name_of(line))
            terms |= {SPEAKER + term for name in _addressed(line) for term in name}
            parents[log] += [str(line[name]) for name in ("replyTo", "threadTs") if line.get(name)]
            for each in self._kept.get(_key_of(line), ()):
                parents[log_path(each.folder)].append(each.ts)
        self._postings = self._view.postings(list(terms))
        self._numbers = {place: number for number, place in self._view.snapshot.numbers(parents).items()}

    def _look_up_openings(self, logs: set[str]) -> None:
        """Find the message that each Discord thread hangs from, which its own log may lack."""
        short = [
            log
            for log in logs
            if log.count("/") > 1
            and self._spans[log].stop - self._spans[log].start <= MAX_LINES_UNDER_AN_OPENING
        ]
        if short:
            every, wanted = self._view.snapshot.column("ts"), hashed([log.split("/")[-2] for log in short])
            found = np.flatnonzero(np.isin(every, wanted))
            for log, ts in zip(short, wanted, strict=True):
                self._openings[log] = found[every[found] == ts].tolist()

    def _kept_with(self, line: Json) -> list[int]:
        """Return the lines of the kept answer that has this one, if its question and an answer still show."""
        numbers = [
            self._numbers.get((log_path(m.folder), m.ts), -1) for m in self._kept.get(_key_of(line), ())
        ]
        shown = self._visible(each for each in numbers if each >= 0)
        return shown if len(shown) > 1 and shown[0] == numbers[0] else []

    def _linked(self, number: int) -> list[int]:
        """Return the lines that the platform links to this one, by a reply or a thread."""
        log, line = self.lines[number]
        ts, thread = str(line.get("ts")), str(line.get("threadTs") or "")
        parents = [self._numbers.get((log, str(each)), -1) for each in (line.get("replyTo"), thread)]
        found = self._lines_with(REPLY + (thread or ts), log).tolist()
        replies = self._lines_with(REPLY + ts, log).tolist() if thread else []
        # On Discord a thread is a channel, which has the id of its opening message.
        own_thread = self._spans.get(f"{log.rsplit('/', 2)[0]}/{ts}/{log.rpartition('/')[2]}")
        openings = self._openings.get(log, [])
        parents += [] if number in openings else self._visible(openings)[:1]
        if span := own_thread or (self._spans[log] if openings or self._is_thread(log) else None):
            found = self._visible(range(span.start, span.stop))
            if own_thread and own_thread != self._spans[log]:
                found = [each for each in found if self._view.snapshot.field("ts", each) != hashed([ts])[0]]
        found = sorted(set(found) - {number, *openings})
        if len(found) > MAX_THREAD_LINES:
            after = [each for each in found if each > number][:2]
            found = [*found[: MAX_THREAD_LINES // 3], *after, *found[-MAX_THREAD_LINES // 2 :]]
        return self._visible([*(each for each in parents if each >= 0), *replies[:MAX_REPLIES], *found])

    def _is_thread(self, log: str) -> bool:
        channel = log.rsplit("/", 2)[-2]
        return bool(self._view.snapshot.field("ts", self._spans[log].start) == hashed([channel])[0])

    def _lines_naming_speaker(self, number: int) -> list[int]:
        """Return the next few lines that have the name of this one's speaker."""
        log, line = self.lines[number]
        later = self._lines_with_all(_name_of(line), log)
        return list(later[(later > number) & (later <= number + REACH_LINES)][: 3 * MAX_REPLIES].tolist())

    def _guessed(self, number: int, naming: list[int]) -> list[int]:
        """Find the question and the replies of a line that has no link, as a reader of the channel would."""
        (log, line), view = self.lines[number], self._view
        name, span = set(_name_of(line)), self._spans[log]
        replies = [
            each
            for each in naming
            if each in self.lines and any(name <= set(other) for other in _addressed(self.lines[each][1]))
        ][:MAX_REPLIES]
        questions = []
        for other in _addressed(line):
            theirs = self._lines_with_all([SPEAKER + term for term in other], log)
            questions += theirs[(theirs < number) & (theirs >= number - REACH_LINES)][-1:].tolist()
        if view.to_bot[number]:
            return replies
        if not questions and number > span.start and view.traits["flags"][number - 1] & ASKS:
            questions = [number - 1]
        if not replies:
            replies = list(range(number + 1, min(span.stop, number + (3 if asks(text_of(line)) else 2))))
        return [each for each in self._visible([*questions[:1], *replies]) if not view.to_bot[each]]

    def _lines_with(self, term: str, log: str) -> Array:
        span, postings = self._spans[log], self._postings.get(term)
        lines = postings.lines if postings else np.empty(0, np.int32)
        return np.sort(lines[(lines >= span.start) & (lines < span.stop)])

    def _lines_with_all(self, terms: Sequence[str], log: str) -> Array:
        lines = self._lines_with(terms[-1], log) if terms else np.empty(0, np.int32)
        for term in terms[:-1]:
            lines = np.intersect1d(lines, self._lines_with(term, log))
        return lines

    def _visible(self, numbers: Iterable[int]) -> list[int]:
        return [each for each in numbers if not self._view.hidden[each]]


def newest_on_subject(view: View, hit: Hit) -> int | None:
    """Find the latest line that has most of this one's rare words, since it may reverse it."""
    number, found = hit.number, list(view.postings(sorted(set(search_terms(text_of(hit.line))))).values())
    found = sorted(found, key=lambda each: len(each.lines))[:MAX_SUBJECT_TERMS]
    if len(found) < 2:
        return None
    worths = [np.log(1 + view.count / len(each.lines)) for each in found]
    lines, slots = np.unique(np.concatenate([each.lines for each in found]), return_inverse=True)
    held = np.bincount(slots, np.repeat(worths, [len(each.lines) for each in found]))
    is_close = (held >= LEAST_SHARE_OF_SUBJECT * sum(worths)) & (np.bincount(slots) > 1)
    close = lines[is_close & ~view.to_bot[lines] & (view.traits["flags"][lines] & ASKS == 0)]
    if not len(close):
        return None
    latest = close[view.traits["day"][close] == view.traits["day"][close].max()].tolist()
    newest: int = max([number, *latest], key=lambda each: (view.snapshot.field("second", each), each))
    return None if newest == number else newest


def _key_of(line: Json) -> tuple[str, str]:
    return str(line.get("ts")), str(line.get("user"))


def _name_of(line: Json) -> list[str]:
    return search_terms(str(line.get("userName") or ""))[:4]


def _addressed(line: Json) -> list[list[str]]:
    """Return the terms of each name that a line seems to address."""
    found = _ADDRESS.findall(str(line.get("text"))[:2000])[:3]
    return [terms for names in found if (terms := search_terms("".join(names)))]
