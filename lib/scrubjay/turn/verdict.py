"""Asks a small model whether its prompt holds the answer, before it may write one.

Offered a marker for not knowing, such a model writes that for what it does know too. It is given no tools
here, since it would write a search as text in place of its verdict.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from scrubjay.memory.context import Context
from scrubjay.models.agent import AgentError, Cancelled, ToolSpec
from scrubjay.text.statements import is_chatter
from scrubjay.text.terms import search_terms
from scrubjay.turn.endings import ASKS_FOR_ACTION
from scrubjay.turn.prompt import Prompt, Section
from scrubjay.turn.report import EVIDENCE
from scrubjay.turn.small_model import has_passages, likeliest_tool
from scrubjay.turn.state import Turn

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 600
QUESTION = (
    "Do not answer yet. Reply with only this JSON: "
    '{{"documents_are_about": "a few words", "question_is_about": "a few words", {}'
    '"answered": true only if the text above states the answer to this very question, or else false}}'
)
"""Naming the two subjects first lets it see when they differ."""
IS_OTHER = (
    '"other": true if it asks for general knowledge, for something to be done or about the user, '
    "or else false, "
)
"""Outside a help place, a question that shares words with the documents need not be about them."""


class Verdict(Enum):
    ANSWERED = auto()
    UNANSWERED = auto()
    OTHER = auto()
    """The message is no question about the community or its product."""


def is_needed(sections: Sequence[Section], context: Context, added: Iterable[ToolSpec]) -> bool:
    """Whether the message may be a question about the community's product."""
    trigger, text = context.trigger, context.trigger.message.whole_text
    if context.is_unasked:
        return True
    if not trigger.said or is_chatter(text) or likeliest_tool(added, trigger):
        return False
    if context.help_place:
        opens_post = trigger.message.title or trigger.answer_thread == trigger.message.ts
        return bool(opens_post) or context.query().is_request
    return has_passages(sections) and context.query().is_request and not ASKS_FOR_ACTION.search(text)


def ask(turn: Turn, prompt: Prompt, deadline: float) -> Verdict:
    """Return the verdict. The model alone passes too much, so its prompt must also have something close."""
    in_help_place = bool(turn.context.help_place)
    # Nearly everyone has facts, and they seldom answer a question to the help desk.
    ignored = {*EVIDENCE, "question", "conversation", *(["own facts"] if in_help_place else [])}
    others = (each.text for part in prompt.sections if part.name not in ignored for each in part.excerpts)
    earlier = (each.text for part in prompt.sections if part.name == "conversation" for each in part.excerpts)
    may_answer = turn.report.has_grounds or any(others) or any(map(partial(_is_about, turn.context), earlier))
    if in_help_place and not may_answer:
        return Verdict.UNANSWERED
    try:
        verdict = _from_model(turn, prompt, deadline)
    except Cancelled:
        raise
    except AgentError as fault:
        # The answer's own request meets the fault too, and knows what to do about it.
        logger.info("The model gave no verdict. %s", fault)
        return Verdict.OTHER
    if verdict is None:
        return Verdict.ANSWERED if in_help_place else Verdict.OTHER
    return Verdict.UNANSWERED if verdict is Verdict.ANSWERED and not may_answer else verdict


def _is_about(context: Context, text: str) -> bool:
    """Whether an earlier message has most of the question's words. A lookup leaves such a message out."""
    words = context.query().content_terms
    return 2 * len(words.intersection(search_terms(text))) >= max(1, len(words))


def _from_model(turn: Turn, prompt: Prompt, deadline: float) -> Verdict | None:
    trigger, may_be_other = turn.trigger, not turn.context.help_place
    # Only the prompt's end changes, so that the answer's own request finds its start in the cache.
    advice = QUESTION.format(IS_OTHER if may_be_other else "")
    sections = [replace(each, advice=advice) if each.name == "question" else each for each in prompt.sections]
    # It has a session of its own, so that a second attempt cannot take the verdict for the answer.
    with turn.services.models.open(turn.settings, trigger.channel.server, trigger.sender.id) as model:
        try:
            with closing(
                model.stream(replace(prompt, sections=sections).request(), prompt.profile, tries=1)
            ) as news:
                for said in turn.watching(model, news, deadline):
                    if _read(said.answer, may_be_other) or said.characters > MAX_CHARACTERS:
                        model.cancel()
                        break
        finally:
            turn.model.spent += model.spent
    return _read(model.transcript.answer, may_be_other)


def _read(answer: str, may_be_other: bool) -> Verdict | None:
    if may_be_other and re.search(r'(?i)"other"\W{1,5}true', answer):
        return Verdict.OTHER
    if found := re.search(r'(?i)"answered"\W{1,5}(true|false)', answer):
        return Verdict.ANSWERED if found[1].lower() == "true" else Verdict.UNANSWERED
    return None
