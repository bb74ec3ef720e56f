"""What people are told when a turn does not simply end with an answer."""

import re
from collections.abc import Iterator

from scrubjay.agents.agent import Cancelled, ToolResult, TooManyToolSteps
from scrubjay.chat import Decision, Trigger
from scrubjay.errors import ConfigError, Denied, ScrubjayError
from scrubjay.text.enclosures import close_open_code
from scrubjay.text.unfinished import closed
from scrubjay.turn.agent_run import AnswerTooLong
from scrubjay.turn.citations import uncited, without_invented_anchors
from scrubjay.turn.compose import Prompt
from scrubjay.turn.fitting import shares
from scrubjay.turn.report import Report
from scrubjay.turn.tools.toolbox import TOOLS
from scrubjay.turn.transcript import Transcript, inline_code

APOLOGY = "Sorry, something went wrong and I could not answer. Please try again."
NOT_SET_UP = "Sorry, I am not set up correctly yet. Whoever runs me will find the details in my log."
NO_ANSWER = "Sorry, I came up with no answer to that. Please try again."
NO_ROOM_TO_ANSWER = "Sorry, I reached my length limit before I got to an answer. Try asking for less at once."
TOOL_NOT_RUN = "Sorry, I tried to use a tool and it did not run, so I have not done that."
TOOL_NOT_RUN_NOTE = "_(I tried to use a tool here and it did not run, so that part was not done.)_"
CUT_NOTE = "_(Cut off here: I reached my length limit.)_"

_LOOKUP = rf"\b({'|'.join(name for name, tool in TOOLS.items() if tool.only_reads)})\b"
_CUT_SHORT: dict[type[ScrubjayError], str] = {
    Cancelled: "_(Stopped.)_",
    AnswerTooLong: "_(Sorry, I stopped here: the answer grew too long.)_",
    TooManyToolSteps: "_(Sorry, I stopped here: this took more steps than I am allowed.)_",
}


def final_text(report: Report) -> str:
    """What should stand in the chat when the turn is over."""
    fault, transcript, trigger = report.fault, report.transcript, report.trigger
    if report.is_withdrawn:
        return ""
    text = _with_sound_links(transcript.shown(report.settings, finished=fault is None), report)
    # What came before the silence, such as "Let me check", is worth posting only to someone who waits.
    if transcript.is_silent and not (trigger.expects_answer or isinstance(trigger, Decision)):
        text = ""
    if trigger.fallback and not (
        transcript.answer or transcript.is_silent or isinstance(fault, Cancelled | Denied)
    ):
        return trigger.fallback
    if fault and (note := _CUT_SHORT.get(type(fault))):
        return _with_notes(closed(text), [note])
    if isinstance(fault, Denied):
        return str(fault)
    if fault:
        apology = NOT_SET_UP if isinstance(fault, ConfigError) else APOLOGY
        return trigger.fallback or apology * trigger.must_report_failure
    if not (text and transcript.answer):
        # A model that was given no words may well stay silent, and the speaker must learn why.
        unheard = _file_notes(report) * (trigger.expects_answer and trigger.message.has_audio)
        notes = [*filter(None, [_excuse(transcript, trigger)]), *unheard]
        return _with_notes(text, notes) if notes else ""
    notes = [TOOL_NOT_RUN_NOTE] * _left_something_undone(report) + _file_notes(report) + _cut_notes(report)
    notes[:0] = _source_notes(report)
    if transcript.is_too_long:
        return _with_notes(closed(text), [_CUT_SHORT[AnswerTooLong], *notes])
    if transcript.is_cut:
        return _with_notes(closed(text), [CUT_NOTE, *notes])
    return _with_notes(text, notes)


def _excuse(transcript: Transcript, trigger: Trigger) -> str:
    """For a turn with no answer. A reminder that failed says so, while chatter is left in peace."""
    if not trigger.expects_answer and (transcript.is_silent or not trigger.must_report_failure):
        return ""
    if transcript.is_cut:
        return NO_ROOM_TO_ANSWER
    if transcript.wrote_call_as_text:
        return TOOL_NOT_RUN
    return NO_ANSWER if trigger.expects_answer and not transcript.is_silent else ""


def _left_something_undone(report: Report) -> bool:
    """A turn that was asked again without tools has answered a lookup from memory, but done nothing else."""
    abandoned = (call for transcript in report.abandoned for call in transcript.calls_as_text)
    undone = (call for call in abandoned if not any(name in call for name in report.written_calls_made))
    return report.transcript.wrote_call_as_text or any(not re.search(_LOOKUP, call) for call in undone)


def _with_sound_links(text: str, report: Report) -> str:
    if not ((prompt := report.prompt) and prompt.fitted.given.passages):
        return text
    shown = [prompt.instructions, *(message.text for message in prompt.messages)]
    shown += [message.text for message in prompt.material.said.recent]
    shown += [step.content for step in report.transcript.steps if isinstance(step, ToolResult)]
    return without_invented_anchors(text, prompt.fitted.given.passages, "\n".join(shown))


def _source_notes(report: Report) -> list[str]:
    if not report.prompt:
        return []
    question = report.prompt.material.said.question
    answer = _with_sound_links(report.transcript.answer, report)
    links = uncited(answer, question.text, report.prompt.fitted.given, _other_texts(report, report.prompt))
    # A document with no address has only its path.
    shown = (f"<{link}>" if re.fullmatch(r"https?://[^\s<>]+", link) else inline_code(link) for link in links)
    return [f"See {' and '.join(shown)}"] if links else []


def _other_texts(report: Report, prompt: Prompt) -> Iterator[str]:
    """What the model has read that has no link to give: the conversation, files, and tools' results."""
    material = prompt.material
    messages = *material.said.recent, *material.recap.messages, *filter(None, [material.said.quoted])
    yield from (message.text for message in messages)
    yield material.recap.summary
    yield from (file.text for _, file in (*material.earlier_files.texts, *material.files.texts))
    steps = *report.abandoned_tool_steps, *report.transcript.steps
    yield from (step.content for step in steps if isinstance(step, ToolResult))


def _file_notes(report: Report) -> list[str]:
    notes = []
    for name, file in shares(report.prompt.material.files) if report.prompt else ():
        if file.problem:
            notes.append(
                f"_(I could not read{' all of' * bool(file.text)}_ {inline_code(name)}_: {file.problem}.)_"
            )
        if file.is_cut:
            notes.append(f"_(I read only the start of_ {inline_code(name)}_: it is too long.)_")
    return notes + ["_(My model could not take the images.)_"] * report.images_refused


def _cut_notes(report: Report) -> list[str]:
    cuts = report.prompt.fitted.cuts if report.prompt else []
    return [f"_(My model could not take everything, so I left out {' and '.join(cuts)}.)_"] * bool(cuts)


def _with_notes(text: str, notes: list[str]) -> str:
    return "\n\n".join(filter(None, [close_open_code(text), *notes])) if notes else text
