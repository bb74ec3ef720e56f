"""What a model has said and done so far in one run, with the control text in its words read. No I/O."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

from scrubjay.models.agent import Compaction, Event, Reasoning, Text, ToolCall, ToolResult, Truncated, Usage
from scrubjay.text import control
from scrubjay.text.control import SILENT, Reading

MAX_ANSWER_CHARACTERS = 100_000
"""Limit (Answers): An answer may have {} characters. Past it, it is stopped, with a note."""
DO_NOT_KNOW = "I do not know: I found nothing here that answers that."
"""Shown for an admission that has no words of its own."""
TEMPLATE_AT_FAULT = (
    "The model wrote a tool call as text, so the tool did not run. The model's chat template is at fault, "
    "or its server does not parse it. Turn on the server's tool calling (llama.cpp: --jinja; vLLM: "
    "--enable-auto-tool-choice and --tool-call-parser), or choose a model whose template has tools."
)


@dataclass
class _Message:
    """The deltas of one message of the model's, as they came."""

    kind: type[Text | Reasoning]
    message_id: str
    deltas: list[str]

    @property
    def text(self) -> str:
        """Join the halves of a character that came in two deltas, and replace a half that stays alone."""
        return "".join(self.deltas).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Transcript:
    """The events of one run so far. One thread adds them while another reads."""

    def __init__(
        self,
        tools: Collection[str] = (),
        begins_in_reasoning: bool = False,
        limit: int = MAX_ANSWER_CHARACTERS,
    ) -> None:
        """Start an empty transcript.

        `tools` and `begins_in_reasoning` are what `control.read` needs to know of the model.
        """
        self.steps: list[_Message | Event] = []
        self.limit = self._measure_at = limit
        self.characters = 0
        self.usage = Usage(0, 0)
        self.prompt_tokens = 0
        """The size of the prompt at the latest model call."""
        self.first_words_at: float | None = None
        """By the monotonic clock."""
        self.must_stop = False
        """The answer has been seen to pass the limit. Cheap enough to ask after every event."""
        self._tools = tools
        self._begins_in_reasoning = begins_in_reasoning

    @classmethod
    def admitting(cls) -> "Transcript":
        """Return the transcript of an admission that code has decided on."""
        transcript = cls()
        transcript.add(Text("", control.UNKNOWN))
        return transcript

    def add(self, event: Event) -> None:
        if isinstance(event, Usage):
            self.prompt_tokens = event.prompt_tokens
            self.usage += event
        elif isinstance(event, Text | Reasoning):
            self.characters += len(event.delta) if isinstance(event, Text) else 0
            last = self.steps[-1] if self.steps else None
            if isinstance(last, _Message) and (last.kind, last.message_id) == (type(event), event.message_id):
                last.deltas.append(event.delta)
            else:
                self.steps.append(_Message(type(event), event.message_id, [event.delta]))
            if self.characters > self._measure_at:
                self._measure()
        else:
            self.steps.append(event)

    @property
    def tool_steps(self) -> list[ToolCall | ToolResult]:
        return [step for step in self.steps if isinstance(step, ToolCall | ToolResult)]

    @property
    def results(self) -> list[ToolResult]:
        return [step for step in self.steps if isinstance(step, ToolResult)]

    @property
    def was_compacted(self) -> bool:
        return Compaction() in self.steps

    @property
    def answer(self) -> str:
        """All that the model meant people to read, and nothing else."""
        return "\n\n".join(filter(None, map(answer_of, self._readings())))

    @property
    def is_silent(self) -> bool:
        """The model's last word was that nothing needs saying."""
        said = [reading for reading in self._readings() if reading.is_silent or answer_of(reading)]
        return bool(said) and (said[-1].is_silent or said[-1].ends_in_silence)

    @property
    def is_unknown(self) -> bool:
        """The model's last word was that it has no grounds for an answer."""
        return any(each.is_unknown for each in [r for r in self._readings() if answer_of(r)][-1:])

    @property
    def is_too_long(self) -> bool:
        return len(self.answer) > self.limit

    @property
    def is_cut(self) -> bool:
        """The token limit kept the model from finishing."""
        is_cut = has_ended = False
        for step in self.read(finished=True):
            if isinstance(step, Truncated):
                is_cut = not has_ended
            elif isinstance(step, ToolResult):
                has_ended = False
            elif isinstance(step, Reading) and step != Reading():
                is_cut, has_ended = False, step.has_ended or step.is_silent
        return is_cut

    @property
    def wrote_call_as_text(self) -> bool:
        """The model wrote a tool call that its server did not parse. A parsed call may leave its text too."""
        steps = self.read(finished=True)
        return any(
            isinstance(step, Reading) and step.calls and not isinstance(following, ToolCall)
            for step, following in zip_longest(steps, steps[1:])
        )

    @property
    def calls_as_text(self) -> list[str]:
        if not self.wrote_call_as_text:
            return []
        return [call for reading in self._readings() for call in reading.calls]

    @property
    def began_in_reasoning(self) -> bool:
        """The model's template opens its reasoning. A cut message may be too short to show that."""
        seen = any(reading.began_in_reasoning for reading in self._readings())
        return seen or (self._begins_in_reasoning and self.is_cut)

    def events(self, finished: bool) -> Iterator[Event]:
        """Yield whole messages, as a server that parses all control text would have sent them."""
        for step in self.read(finished):
            if not isinstance(step, Reading):
                yield step
                continue
            if step.reasoning:
                yield Reasoning("", step.reasoning)
            if said := SILENT if step.is_silent else answer_of(step):
                is_plain = not (step.is_silent or step.reasoning or step.calls)
                yield Text("", step.answer if is_plain else said)
            if step.ends_in_silence:
                yield Text("", SILENT)
            yield from (ToolCall("", "(written as text)", call) for call in step.calls)

    def read(self, finished: bool) -> list[Reading | Event]:
        """Return the steps, with each message split into its answer, reasoning and written calls."""
        steps = list(self.steps)
        return [
            self._reading(step, not isinstance(following, Truncated) if following else finished)
            if isinstance(step, _Message)
            else step
            for step, following in zip_longest(steps, steps[1:])
        ]

    def _readings(self, finished: bool = True) -> list[Reading]:
        return [step for step in self.read(finished) if isinstance(step, Reading)]

    def _reading(self, message: _Message, is_whole: bool) -> Reading:
        if message.kind is Reasoning:
            return Reading(reasoning=message.text if is_whole else control.without_half_tag(message.text))
        reading = control.read(
            message.text, self._tools, is_whole=is_whole, begins_in_reasoning=self._begins_in_reasoning
        )
        is_bare = is_whole and reading.is_unknown and not reading.answer.strip()
        return replace(reading, answer=DO_NOT_KNOW, is_silent=False) if is_bare else reading

    def _measure(self) -> None:
        """Check the answer against the limit. That takes a full reading, so checks get rarer as it grows."""
        room = self.limit - sum(len(reading.answer) for reading in self._readings(finished=False))
        self.must_stop = room < 0
        self._measure_at = self.characters + max(room, self.characters // 20)


def answer_of(reading: Reading) -> str:
    """Trim the space that stood around control text. An indented first line keeps its indent."""
    text = reading.answer.rstrip().lstrip("\r\n")
    return text if text.startswith(("  ", "\t")) and not reading.reasoning else text.lstrip()
