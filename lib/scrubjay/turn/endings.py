"""What stands in the chat: the answer with its asides, and what people are told when there is none.

No I/O.
"""

import re

from scrubjay.core.chat import Decision, Trigger
from scrubjay.core.errors import ConfigError, Denied, ScrubjayError
from scrubjay.models.agent import Cancelled, Event, ToolCall, ToolResult, TooManyToolSteps
from scrubjay.models.call import AnswerTooLong
from scrubjay.models.transcript import Transcript, answer_of
from scrubjay.rules.settings import Settings
from scrubjay.text import control
from scrubjay.text.control import Reading
from scrubjay.text.enclosures import close_open_code
from scrubjay.text.split import clipped
from scrubjay.text.statements import only_asks
from scrubjay.text.unfinished import closed
from scrubjay.tools.runner import TOOLS
from scrubjay.turn.citations import uncited, without_invented_anchors
from scrubjay.turn.report import Report

MAX_SHOWN_REASONING_CHARACTERS = 10_000
"""Limit (Answers): Reasoning is shown up to {} characters, and a tool's call or result up to
{MAX_SHOWN_TOOL_CHARACTERS}. Past it, it is cut.
"""
MAX_SHOWN_TOOL_CHARACTERS = 200
REASONING_CUT = "> _(The rest of my reasoning is not shown.)_"
APOLOGY = "Sorry, something went wrong and I could not answer. Please try again."
NOT_SET_UP = "Sorry, I am not set up correctly yet. Whoever runs me will find the details in my log."
NO_ANSWER = "Sorry, I came up with no answer to that. Please try again."
NO_ROOM_TO_ANSWER = "Sorry, I reached my length limit before I got to an answer. Try asking for less at once."
TOOL_NOT_RUN = "Sorry, I tried to use a tool and it did not run, so I have not done that."
TOOL_NOT_RUN_NOTE = "_(I tried to use a tool here and it did not run, so that part was not done.)_"
CUT_NOTE = "_(Cut off here: I reached my length limit.)_"
NEAREST = "The nearest that I found, which may be about something else:"
MAX_NEAREST = 3
GUEST_NOTE = "_(A guest may be reading, so I did not look everywhere. Try me in a direct message.)_"

_LOOKUP = rf"\b({'|'.join(name for name, tool in TOOLS.items() if tool.only_reads)})\b"
_CUT_SHORT: dict[type[ScrubjayError], str] = {
    Cancelled: "_(Stopped.)_",
    AnswerTooLong: "_(Sorry, I stopped here: the answer grew too long.)_",
    TooManyToolSteps: "_(Sorry, I stopped here: this took more steps than I am allowed.)_",
}
ASKS_FOR_ACTION = re.compile(
    r"(?i)\b(?:(?:can|could|would|will) you|please)\b"
    r"(?! (?:please )?(?:tell|show|say|explain|clarify|help(?! me (?:to )?(?:remember|forget)))\b)"
)
_LETTAS_MEMORY_TOOL = re.compile(r"memor|conversation_search")
_BREAK = "\n\n"


class EmptyAnswer(ScrubjayError):
    """Somebody was waiting, and the model wrote nothing for them to read."""


def shown(transcript: Transcript, settings: Settings, finished: bool) -> str:
    """Write the transcript as the chat shows it.

    The answer may use the whole length limit. Reasoning and tool calls get what is left.
    """
    steps = transcript.read(finished)
    readings = [step for step in steps if isinstance(step, Reading)]
    answers = [answer for answer in map(answer_of, readings) if answer]
    if not answers and any(reading.is_silent for reading in readings):
        return ""
    asides = _Asides(settings, room=transcript.limit - len(_BREAK.join(answers)))
    parts = []
    for step in steps:
        parts += [asides.of(step), answer_of(step) if isinstance(step, Reading) else ""]
    return _cut(_BREAK.join(filter(None, parts)), transcript.limit).encode(errors="replace").decode()


def final_text(report: Report) -> str:
    """Return what should stand in the chat when the turn is over."""
    fault, transcript, trigger = report.fault, report.transcript, report.trigger
    if report.is_withdrawn or report.holds_back:
        return ""
    text = _without_invented_anchors(shown(transcript, report.settings, finished=fault is None), report)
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
        return trigger.fallback or (apology if trigger.must_report_failure else "")
    if not (text and transcript.answer):
        # A model that was given no words may well stay silent, and the speaker must learn why.
        unheard = _file_notes(report) if trigger.expects_answer and trigger.message.has_audio else []
        notes = [*filter(None, [_excuse(transcript, trigger)]), *unheard]
        return _with_notes(text, notes) if notes else ""
    notes = _nearest(report) if transcript.is_unknown else _source_notes(report)
    if transcript.is_unknown and report.has_guests:
        notes.append(GUEST_NOTE)
    if _left_something_undone(report):
        notes.append(TOOL_NOT_RUN_NOTE)
    notes += _file_notes(report)
    if report.missed:
        notes.append(f"_(I could not look through the {' or the '.join(report.missed)} this time.)_")
    if report.prompt and report.prompt.left_out:
        notes.append(
            f"_(My model could not take everything, so I left out {' and '.join(report.prompt.left_out)}.)_"
        )
    if transcript.is_too_long:
        return _with_notes(closed(text), [_CUT_SHORT[AnswerTooLong], *notes])
    if transcript.is_cut:
        return _with_notes(closed(text), [CUT_NOTE, *notes])
    return _with_notes(text, notes)


def _excuse(transcript: Transcript, trigger: Trigger) -> str:
    """Say why there is no answer. A reminder that failed says so, but chatter gets no reply."""
    if not trigger.expects_answer and (transcript.is_silent or not trigger.must_report_failure):
        return ""
    if transcript.is_cut:
        return NO_ROOM_TO_ANSWER
    if transcript.wrote_call_as_text:
        return TOOL_NOT_RUN
    return NO_ANSWER if trigger.expects_answer and not transcript.is_silent else ""


def _left_something_undone(report: Report) -> bool:
    """Whether a call that the model wrote as text was to do something that the message asks for.

    A lookup only serves the answer, and a plain question asks for nothing to be saved or changed.
    """
    calls = [
        call
        for call in (*report.calls_not_run, *report.transcript.calls_as_text)
        if not re.search(_LOOKUP, call)
    ]
    text = report.trigger.message.text.strip()
    if (text.endswith("?") or only_asks(text)) and not ASKS_FOR_ACTION.search(text):
        names = [tool.name for tool in report.prompt.tools] if report.prompt else []
        acting = [name for name in (*TOOLS, *names) if "memor" not in name]
        return any(name in call for call in calls for name in acting)
    return bool(calls)


def _without_invented_anchors(text: str, report: Report) -> str:
    if not ((prompt := report.prompt) and prompt.profile.is_small):
        return text
    read = [*(section.written for section in prompt.sections), *_results(report)]
    return without_invented_anchors(text, prompt.excerpts, "\n".join(read))


def _source_notes(report: Report) -> list[str]:
    """Give the links that a small model has left out, and in a help place that any model has."""
    if not ((prompt := report.prompt) and (prompt.profile.is_small or report.help_place)):
        return []
    answer, question = (
        _without_invented_anchors(report.transcript.answer, report),
        report.trigger.message.whole_text,
    )
    excerpts = [
        each for section in prompt.sections if section.name != "question" for each in section.excerpts
    ]
    links = uncited(answer, question, excerpts, _results(report))
    return [f"See {' and '.join(map(_as_link, links))}"] if links else []


def _nearest(report: Report) -> list[str]:
    """Offer the pages and posts that came closest to a question that the bot cannot answer."""
    pages: dict[str, str] = {}
    for link in filter(None, (each.link for each in report.evidence)):
        pages.setdefault(link.partition("#")[0], link)
    links = [link for link in list(pages.values())[:MAX_NEAREST] if link not in report.transcript.answer]
    return ["\n".join([NEAREST, *(f"- {_as_link(link)}" for link in links)])] if links else []


def _as_link(link: str) -> str:
    # A document with no address has only its path.
    return f"<{link}>" if re.fullmatch(r"https?://[^\s<>]+", link) else inline_code(link)


def _results(report: Report) -> list[str]:
    return [step.content for step in report.tool_steps if isinstance(step, ToolResult)]


def _file_notes(report: Report) -> list[str]:
    notes = []
    for name, file in report.files:
        if file.problem:
            notes.append(
                f"_(I could not read{' all of' if file.text else ''}_ {inline_code(name)}_: {file.problem}.)_"
            )
        if file.is_cut:
            notes.append(f"_(I read only the start of_ {inline_code(name)}_: it is too long.)_")
    if report.images_refused:
        notes.append("_(My model could not take the images.)_")
    return notes


def _with_notes(text: str, notes: list[str]) -> str:
    return "\n\n".join(filter(None, [close_open_code(text), *notes])) if notes else text


class _Asides:
    """Reasoning and tool calls as quotations, as far as the settings and the room allow."""

    def __init__(self, settings: Settings, room: int) -> None:
        self._settings = settings
        self._room = room
        self._reasoning_room = MAX_SHOWN_REASONING_CHARACTERS
        self._names: dict[str, str] = {}

    def of(self, step: Reading | Event) -> str:
        text = ""
        match step:
            case Reading() if self._settings.show_reasoning and self._reasoning_room > 0:
                text = self._reasoning(control.without_tags(step.reasoning).strip())
            case ToolCall(call_id, name, arguments) if self._settings.show_tools:
                self._names[call_id] = name
                text = f"> 🔧 {inline_code(name)}"
                text += "" if _is_private(name) else f" {inline_code(arguments)}"
            case ToolResult(call_id, content) if self._settings.show_tools:
                text = "" if _is_private(self._names[call_id]) else f"> ↳ {inline_code(content)}"
        if not text or len(text) + len(_BREAK) > self._room:
            return ""
        self._room -= len(text) + len(_BREAK)
        return text

    def _reasoning(self, text: str) -> str:
        if not text:
            return ""
        quoted = "\n".join(f"> {line}" for line in f"💭 {text}".splitlines())
        # A code block that the reasoning leaves open would swallow the answer.
        shown = close_open_code(_cut(quoted, self._reasoning_room))
        self._reasoning_room -= len(quoted)
        return shown if self._reasoning_room >= 0 else f"{shown}\n{REASONING_CUT}"


def _cut(text: str, limit: int) -> str:
    """Cut a text at the end of a word, if there is one near the limit."""
    if len(text) <= limit:
        return text
    space = max(text.rfind(character, max(0, limit - 50), limit + 1) for character in " \n")
    return text[: space if space > 0 else limit].rstrip()


def inline_code(text: str) -> str:
    line = " ".join(control.without_tags(text).replace("`", "'").split()) or " "
    return f"`{clipped(line, MAX_SHOWN_TOOL_CHARACTERS)}`"


def _is_private(tool: str) -> bool:
    return TOOLS[tool].is_private if tool in TOOLS else bool(_LETTAS_MEMORY_TOOL.search(tool))
