"""The help desk's part of a turn: what the model is told, which buttons an answer gets, and what is noted."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor

from scrubjay.core.chat import Incoming, Message
from scrubjay.core.commands import ASK_A_PERSON, Button
from scrubjay.core.errors import Denied, ScrubjayError
from scrubjay.memory.context import Context
from scrubjay.memory.desk.kept import Said
from scrubjay.memory.desk.questions import Cover, Outcome, Question, Result, note_question, target_of
from scrubjay.memory.knowledge.library import Library
from scrubjay.models.agent import Cancelled
from scrubjay.platforms.platform import Unavailable
from scrubjay.platforms.standing import Standing
from scrubjay.storage.queues.queue import Job
from scrubjay.text.control import UNKNOWN
from scrubjay.text.statements import is_chatter
from scrubjay.turn.prompt import Section, Voice
from scrubjay.turn.report import EVIDENCE, Report
from scrubjay.turn.sources.source import who

logger = logging.getLogger(__name__)

MAX_PEOPLE = 8
"""The standing of this many of a conversation's latest speakers is looked up."""
PLACE = (
    "# This is the community's help {}\n"
    "Take a question here to be about the community's own product, unless it plainly is not."
)
ONLY_IF_SURE = (
    "Nobody has called you, and a wrong answer is worse than none. Unless what you were given states the "
    f"answer, reply with only {UNKNOWN}. Nothing is then posted."
)


def sections_for(context: Context, earlier: Sequence[Message], pool: Executor) -> list[Section]:
    """Tell the model that it is in a help place, and which of the people there are helpers."""
    if not context.help_place:
        return []
    speakers = (each.author for each in (context.trigger.message, *reversed(earlier)) if not each.is_bot)
    people = list({person.id: person for person in speakers}.values())[:MAX_PEOPLE]
    lines = [PLACE.format(context.help_place)]
    try:
        standings = zip(people, pool.map(context.standing, [person.id for person in people]), strict=True)
        if helpers := [who(person) for person, standing in standings if standing > Standing.MEMBER]:
            lines.append(f"Helpers, whose word counts above a member's: {'; '.join(helpers)}.")
    except Unavailable as error:
        logger.warning("The model is not told who is a helper. %s", error)
    texts = {"help place": "\n".join(lines), "only if sure": ONLY_IF_SURE if context.is_unasked else ""}
    return [Section(name, [], when_empty=text, voice=Voice.OWN) for name, text in texts.items()]


def has_grounds(sections: Sequence[Section]) -> bool:
    """Whether anything that was looked up is close enough to the question to be worth a model call."""
    return any(excerpt.is_close for section in sections for excerpt in section.excerpts)


def result_of(context: Context, report: Report) -> Result | None:
    """Return what the bot made of the message, or None if that was no question to the help desk."""
    trigger, fault, transcript = report.trigger, report.fault, report.transcript
    if not trigger.said or report.is_withdrawn or isinstance(fault, Cancelled):
        return None
    is_in_help_place = context.help_place and not is_chatter(trigger.message.whole_text)
    if isinstance(fault, Denied):
        return Outcome.FAILED if is_in_help_place and context.is_allowed and context.spent_limit() else None
    if transcript.is_unknown and not fault:
        return Outcome.UNKNOWN
    if not (is_in_help_place or _drew_on_evidence(context, report)):
        return None
    return Outcome.FAILED if fault or report.holds_back else Outcome.ANSWERED if transcript.answer else None


def buttons_for(context: Context, result: Result | None) -> list[Button]:
    trigger = context.trigger
    target = target_of(trigger.message.date, trigger.message.ts)
    if result is Outcome.ANSWERED:
        return vote_buttons(target)
    is_offered = result is Outcome.UNKNOWN and context.help_place != "forum"
    return [Button(ASK_A_PERSON, "person", target)] if is_offered and context.has_someone_to_call else []


def vote_buttons(target: str) -> list[Button]:
    return [Button("Helpful", "helpful", target), Button("Wrong", "wrong", target)]


def note_result(context: Context, report: Report, result: Result) -> None:
    """Store the question, and in a help forum have a person called for one that is not answered."""
    trigger, audience = report.trigger, context.audience
    assert isinstance(trigger, Incoming)
    question = Question(
        channel=trigger.channel,
        said=Said.of(trigger.message, audience.folder),
        thread=trigger.answer_thread,
        is_public=audience.is_public,
        result=result,
        replies=tuple(each.ts for each in report.replies if not each.attachments),
        documents=_cover_of(context),
    )
    note_question(context.workspace.store, question)
    if result is not Outcome.ANSWERED and context.help_place == "forum":
        payload = {"channel": trigger.channel.model_dump(), "target": question.target}
        context.workspace.queue.put(Job(f"handover/{trigger.ref}", "handover", payload))


def _cover_of(context: Context) -> Cover | None:
    """Measure the documents as the report of gaps will. The turn's own lookup may not have run."""
    workspace, server, text = (
        context.workspace,
        context.trigger.channel.server,
        context.trigger.message.whole_text,
    )
    if not (server and context.audience.is_public):
        return None
    library = Library(workspace.store, workspace.search, server)
    try:
        return Cover(version=library.version(), share=round(library.shares({text})[text], 3))
    except ScrubjayError as error:
        logger.warning("New documents will not close this question's gap. %s", error)
        return None


def _drew_on_evidence(context: Context, report: Report) -> bool:
    """Whether a question was given documents or history that were close to it, or that its answer cites."""
    if any(each.source in EVIDENCE for each in report.given_by_tools):
        return True
    answer = report.transcript.answer
    is_used = (each.is_close or (each.link and each.link in answer) for each in report.evidence)
    return any(is_used) and context.query().is_request
