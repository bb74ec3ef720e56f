"""What the agent has said and done so far in a turn, and how that reads in the chat. No I/O."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from scrubjay.agents.agent import Compaction, Event, Reasoning, Text, ToolCall, ToolResult, Truncated, Usage
from scrubjay.settings import Settings
from scrubjay.text import control
from scrubjay.text.control import SILENT, Reading
from scrubjay.text.enclosures import close_open_code
from scrubjay.text.split import clipped
from scrubjay.turn.tools.toolbox import TOOLS

MAX_ANSWER_CHARACTERS = 100_000
MAX_SHOWN_REASONING_CHARACTERS = 10_000
MAX_SHOWN_TOOL_CHARACTERS = 200
REASONING_CUT = "> _(The rest of my reasoning is not shown.)_"
TEMPLATE_AT_FAULT = (
    "The model wrote a tool call as text, so the tool did not run. The model's chat template is at fault, "
    "or its server does not parse it. Turn on the server's tool calling (llama.cpp: --jinja; vLLM: "
    "--enable-auto-tool-choice and --tool-call-parser), or choose a model whose template has tools."
)

_LETTAS_MEMORY_TOOL = re.compile(r"memor|conversation_search")
_BREAK = "\n\n"


@dataclass
class Passage:
    """Deltas of one message, joined."""

    kind: type[Text | Reasoning]
    message_id: str
    deltas: list[str]

    @property
    def text(self) -> str:
        return _valid_unicode("".join(self.deltas))


class Transcript:
    """One thread adds while another reads."""

    def __init__(
        self,
        tools: Collection[str] = (),
        begins_in_reasoning: bool = False,
        limit: int = MAX_ANSWER_CHARACTERS,
    ) -> None:
        """`tools` and `begins_in_reasoning` are what `control.read` needs to know of the model."""
        self.steps: list[Passage | Event] = []
        """As they came, control text and all."""
        self.characters = 0
        self.usage = Usage(0, 0)
        self.context_tokens = self._answer_tokens = 0
        self.must_stop = False
        """The answer has been seen to pass the limit. Cheap enough to ask after every event."""
        self._tools = tools
        self._begins_in_reasoning = begins_in_reasoning
        self._limit = self._measure_at = limit

    def add(self, event: Event) -> None:
        if isinstance(event, Usage):
            self.context_tokens, self._answer_tokens = event.prompt_tokens, event.completion_tokens
            self.usage = Usage(
                self.usage.prompt_tokens + event.prompt_tokens,
                self.usage.completion_tokens + event.completion_tokens,
            )
        elif isinstance(event, Text | Reasoning):
            self.characters += len(event.delta) if isinstance(event, Text) else 0
            last = self.steps[-1] if self.steps else None
            if isinstance(last, Passage) and (last.kind, last.message_id) == (type(event), event.message_id):
                last.deltas.append(event.delta)
            else:
                self.steps.append(Passage(type(event), event.message_id, [event.delta]))
            if self.characters > self._measure_at:
                self._measure()
        else:
            self.steps.append(event)

    @property
    def has_tool_results(self) -> bool:
        return any(isinstance(step, ToolResult) for step in self.steps)

    @property
    def was_compacted(self) -> bool:
        return any(isinstance(step, Compaction) for step in self.steps)

    @property
    def held_tokens(self) -> int:
        """What the conversation holds now, or 0 if a summary has made that unknown."""
        return 0 if self.was_compacted else self.context_tokens + self._answer_tokens

    @property
    def answer(self) -> str:
        """All that the model meant people to read in a finished turn, and nothing else."""
        return _BREAK.join(filter(None, map(_answer_of, self._readings())))

    @property
    def is_silent(self) -> bool:
        """The model's last word was that nothing needs saying."""
        said = [reading for reading in self._readings() if reading.is_silent or _answer_of(reading)]
        return bool(said) and (said[-1].is_silent or said[-1].ends_in_silence)

    @property
    def is_too_long(self) -> bool:
        return len(self.answer) > self._limit

    @property
    def is_cut(self) -> bool:
        """The token limit kept the model from finishing."""
        is_cut = has_ended = False
        for step in self._read(finished=True):
            if isinstance(step, Truncated):
                is_cut = not has_ended
            elif isinstance(step, ToolResult):
                has_ended = False
            elif isinstance(step, Reading) and step != Reading():
                is_cut, has_ended = False, step.has_ended or step.is_silent
        return is_cut

    @property
    def wrote_call_as_text(self) -> bool:
        """See TEMPLATE_AT_FAULT. Some servers parse a call and leave its text too, which is no fault."""
        steps = self._read(finished=True)
        return any(
            isinstance(step, Reading) and step.calls and not isinstance(following, ToolCall)
            for step, following in zip_longest(steps, steps[1:])
        )

    @property
    def calls_as_text(self) -> list[str]:
        return [call for reading in self._readings() for call in reading.calls] * self.wrote_call_as_text

    @property
    def began_in_reasoning(self) -> bool:
        """What to tell the next transcript of this model. A cut message may not have got far enough."""
        seen = any(reading.began_in_reasoning for reading in self._readings())
        return seen or (self._begins_in_reasoning and self.is_cut)

    def sorted_steps(self, finished: bool) -> Iterator[Passage | Event]:
        """The steps as a server that parses all control text would have sent them."""
        for step in self._read(finished):
            if not isinstance(step, Reading):
                yield step
                continue
            if step.reasoning:
                yield Passage(Reasoning, "", [step.reasoning])
            if said := SILENT if step.is_silent else _answer_of(step):
                is_plain = not (step.is_silent or step.reasoning or step.calls)
                yield Passage(Text, "", [step.answer if is_plain else said])
            if step.ends_in_silence:
                yield Passage(Text, "", [SILENT])
            yield from (ToolCall("", "(written as text)", call) for call in step.calls)

    def shown(self, settings: Settings, finished: bool) -> str:
        """Within the limit. The answer has the first claim on it, and asides get what is left."""
        steps = self._read(finished)
        readings = [step for step in steps if isinstance(step, Reading)]
        answers = [answer for answer in map(_answer_of, readings) if answer]
        if not answers and any(reading.is_silent for reading in readings):
            return ""
        asides = _Asides(settings, room=self._limit - len(_BREAK.join(answers)))
        parts = []
        for step in steps:
            parts += [asides.of(step), _answer_of(step) if isinstance(step, Reading) else ""]
        return _valid_unicode(_cut(_BREAK.join(filter(None, parts)), self._limit))

    def _read(self, finished: bool) -> list[Reading | Event]:
        steps = list(self.steps)
        return [
            self._reading(step, not isinstance(following, Truncated) if following else finished)
            if isinstance(step, Passage)
            else step
            for step, following in zip_longest(steps, steps[1:])
        ]

    def _readings(self, finished: bool = True) -> list[Reading]:
        return [step for step in self._read(finished) if isinstance(step, Reading)]

    def _reading(self, passage: Passage, is_whole: bool) -> Reading:
        if passage.kind is Reasoning:
            return Reading(reasoning=passage.text if is_whole else control.without_half_tag(passage.text))
        return control.read(
            passage.text, self._tools, is_whole=is_whole, begins_in_reasoning=self._begins_in_reasoning
        )

    def _measure(self) -> None:
        """Only a full reading tells answer from reasoning, so readings get rarer as the text grows."""
        room = self._limit - sum(len(reading.answer) for reading in self._readings(finished=False))
        self.must_stop = room < 0
        self._measure_at = self.characters + max(room, self.characters // 20)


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


def _answer_of(reading: Reading) -> str:
    """Space that stood after control text goes, but an indented first line keeps its indent."""
    text = reading.answer.rstrip().lstrip("\r\n")
    return text if text.startswith(("  ", "\t")) and not reading.reasoning else text.lstrip()


def _cut(text: str, limit: int) -> str:
    """At the end of a word, if there is one near."""
    if len(text) <= limit:
        return text
    space = max(text.rfind(character, max(0, limit - 50), limit + 1) for character in " \n")
    return text[: space if space > 0 else limit].rstrip()


def _valid_unicode(text: str) -> str:
    """Joins the halves of a character that came in two deltas, and replaces a half that stays alone."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def inline_code(text: str) -> str:
    line = " ".join(control.without_tags(text).replace("`", "'").split()) or " "
    return f"`{clipped(line, MAX_SHOWN_TOOL_CHARACTERS)}`"


def _is_private(tool: str) -> bool:
    return TOOLS[tool].is_private if tool in TOOLS else bool(_LETTAS_MEMORY_TOOL.search(tool))
