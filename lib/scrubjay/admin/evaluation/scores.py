"""Judges a turn by what the operator's file expects of it. No I/O."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal
from urllib.parse import unquote

from scrubjay.admin.evaluation.cases import Case
from scrubjay.core.json_text import Json
from scrubjay.memory.history.record import Stored
from scrubjay.memory.knowledge.library import StoredPassage
from scrubjay.text.terms import search_terms
from scrubjay.turn.endings import final_text
from scrubjay.turn.report import Report

_LINK = re.compile(r"https?://\S+")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_PAGE_ENDING = re.compile(r"(/(index|readme))?(\.[a-z]{2,5})?/?$")


class Score(Stored):
    """What became of one question. A mark is None where the file, or the lack of a model, cannot tell."""

    question: str
    answerable: bool | None
    close: bool
    """What was looked up is worth a model call in a help channel."""
    found: bool | None
    outcome: Literal["answered", "admitted", "silent", "failed"] | None
    right: bool | None
    linked: bool | None
    """The answer links to one of the question's documents."""
    sources: list[str]
    reply: str
    fault: str
    input_tokens: int
    output_tokens: int
    seconds: float


class Judge:
    def __init__(self, documents: Iterable[StoredPassage], uses_model: bool) -> None:
        self._uses_model = uses_model
        self._pages: dict[str, set[str]] = {}
        """The pages that each name may mean. A name is the end of a document's path or link."""
        for each in documents:
            for parts in (_bare(each.file).split("/"), _bare(each.page).split("/")):
                for start in range(len(parts)):
                    self._pages.setdefault("/".join(parts[start:]), set()).add(each.page)

    def unknown_documents(self, cases: Iterable[Case]) -> list[str]:
        names = dict.fromkeys(name for case in cases for name in case.documents or ())
        return [name for name in names if _bare(name) not in self._pages]

    def score(self, case: Case, report: Report) -> Score:
        tools_links = (each.id for each in report.given_by_tools if each.source == "documents")
        sources = list(dict.fromkeys(filter(None, [*(each.link for each in report.evidence), *tools_links])))
        wanted = [
            link for link in sources if any(self._is_named(link, name) for name in case.documents or ())
        ]
        given = "\n".join(each.text for each in report.evidence)
        outcome = _outcome(report) if self._uses_model or report.fault else None
        reply, is_answered = final_text(report), outcome == "answered"
        is_right = _holds_answer(_LINK.sub(" ", report.transcript.answer), case)
        return Score(
            question=case.question,
            answerable=case.is_answerable,
            close=report.has_grounds,
            found=bool(wanted) if case.documents else _holds_answer(given, case),
            outcome=outcome,
            right=None if is_right is None or not outcome else is_right and is_answered,
            linked=is_answered and any(link in reply for link in wanted)
            if case.documents and outcome
            else None,
            sources=sources,
            reply=reply,
            fault=str(report.fault or ""),
            input_tokens=report.spent.input_tokens,
            output_tokens=report.spent.output_tokens,
            seconds=round(report.seconds["delivered"], 3),
        )

    def _is_named(self, link: str, name: str) -> bool:
        (page, _, section), wanted = link.partition("#"), name.partition("#")[2]
        return link == name or (page in self._pages.get(_bare(name), ()) and wanted in ("", section))


def summary_of(scores: Sequence[Score]) -> Json:
    """Count the marks of each kind of question. A mark has `yes`, and `of` how many it could judge."""
    summary: Json = {}
    for name, kind in ("answerable", True), ("unanswerable", False), ("unlabelled", None):
        if own := [each for each in scores if each.answerable is kind]:
            marks = {
                mark: [getattr(each, mark) for each in own] for mark in ("close", "found", "right", "linked")
            }
            for outcome in ("answered", "admitted", "silent", "failed"):
                marks[outcome] = [each.outcome and each.outcome == outcome for each in own]
            counts = {mark: (each.count(True), len(each) - each.count(None)) for mark, each in marks.items()}
            summary[name] = {"questions": len(own)}
            summary[name] |= {mark: {"yes": yes, "of": of} for mark, (yes, of) in counts.items() if of}
    return summary | {
        "inputTokens": sum(each.input_tokens for each in scores),
        "outputTokens": sum(each.output_tokens for each in scores),
    }


def _outcome(report: Report) -> Literal["answered", "admitted", "silent", "failed"]:
    if report.fault:
        return "failed"
    if report.transcript.is_unknown:
        return "admitted"
    return "answered" if report.transcript.answer else "silent"


def _holds_answer(text: str, case: Case) -> bool | None:
    """Whether a text matches the pattern, or has most of the answer's words that the question lacks."""
    if case.is_answerable is False or not (case.pattern or case.answer):
        return None
    if case.pattern:
        return bool(case.pattern.search(" ".join(text.split())))
    # An answer such as "No" has only words that a search leaves out.
    words = _terms if _terms(case.answer) else lambda each: set(re.findall(r"\w+|\S", each.casefold()))
    wanted = words(case.answer) - words(case.question) or words(case.answer)
    return 2 * len(wanted & words(text)) > len(wanted)


def _terms(text: str) -> set[str]:
    return set(search_terms(_THOUSANDS.sub("", text)))


def _bare(name: str) -> str:
    """Return a path or a link without what differs between a file and its published page."""
    path = unquote(name.partition("#")[0]).replace("\\", "/").casefold().removeprefix("./")
    return _PAGE_ENDING.sub("", path, count=1) or path
