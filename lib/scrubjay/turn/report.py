"""What happened in a finished turn, and its lines for `context.jsonl`."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from scrubjay.agents.agent import Cancelled, Compaction, Reasoning, ToolCall, ToolResult
from scrubjay.chat import Attachment, Decision, Message, Trigger, now
from scrubjay.errors import ScrubjayError
from scrubjay.history.context_file import TurnLines
from scrubjay.memory.audience import Audience
from scrubjay.settings import Settings
from scrubjay.text.json_text import Json
from scrubjay.turn.agent_run import AnswerTooLong
from scrubjay.turn.compose import Prompt
from scrubjay.turn.transcript import Passage, Transcript
from scrubjay.turn.usage import Tally

CHARACTERS_PER_TOKEN = 4


@dataclass
class Report:
    """Filled in as the turn goes. Without a prompt, the agent was never reached."""

    trigger: Trigger
    settings: Settings = field(default_factory=Settings)
    prompt: Prompt | None = None
    transcript: Transcript = field(default_factory=Transcript)
    abandoned: list[Transcript] = field(default_factory=list)
    """Of earlier attempts. Their tokens count, and a purge must find what their tools returned."""
    fault: ScrubjayError | None = None
    replies: list[Message] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    """When each stage was reached, from the start of the turn."""
    written_calls_made: list[str] = field(default_factory=list)
    """The tools that were run although the model wrote their calls as text."""
    kept_files: dict[str, tuple[Attachment, ...]] = field(default_factory=dict)
    """Of the earlier messages, by `ts`. Most are saved only after the prompt is written."""
    images_refused: bool = False
    is_withdrawn: bool = False
    """The question was deleted."""
    started: float = field(default_factory=time.monotonic)
    started_at: datetime = field(default_factory=now)

    def begin_attempt(self, prompt: Prompt) -> None:
        self.abandoned += [self.transcript] * bool(self.transcript.steps)
        self.prompt, self.transcript = prompt, Transcript()

    @property
    def abandoned_tool_steps(self) -> list[ToolCall | ToolResult]:
        steps = (step for transcript in self.abandoned for step in transcript.steps)
        return [step for step in steps if isinstance(step, ToolCall | ToolResult)]

    def reached(self, stage: str, when: float | None = None) -> None:
        self.seconds[stage] = (when or time.monotonic()) - self.started

    def tally(self) -> Tally:
        waited = max(0, (self.started_at - self.trigger.message.date).total_seconds())
        timed, usages = "first_words" in self.seconds, [t.usage for t in (*self.abandoned, self.transcript)]
        read, written = sum(u.prompt_tokens for u in usages), sum(u.completion_tokens for u in usages)
        if self.prompt and isinstance(self.fault, Cancelled | AnswerTooLong):
            # Letta reports a call's tokens only at its end, and stopping must not make a turn free.
            sent = len(self.prompt.instructions) + sum(len(message.text) for message in self.prompt.messages)
            read += sent // CHARACTERS_PER_TOKEN
            written += self.transcript.characters // CHARACTERS_PER_TOKEN
        return Tally.of_tokens(read, written) + Tally(
            turns=1,
            errors=self.fault is not None and not isinstance(self.fault, Cancelled),
            timed_turns=timed,
            seconds_to_first_words=waited + self.seconds["first_words"] if timed else 0,
        )

    def context_lines(self, audience: Audience, record: Json) -> list[Json]:
        turn = TurnLines(self.trigger.conversation, self.trigger.message.ts, **self._shared_fields(audience))
        if isinstance(self.trigger, Decision) and (decider := self.trigger.decided_by):
            # The click is the decider's own line, by which their purge and their export find this turn.
            click = {"ts": self.trigger.message.ts, "user": decider.id, "userName": decider.name}
            turn.add("decision", self.trigger.message.date, approved=self.trigger.is_approved, **click)
        if self.prompt:
            self._add_exchange(turn, self.prompt)
        if self.fault:
            turn.add("error", error=type(self.fault).__name__)
        # A purge judges a question or a summary by other rules, and the fields below must go with the turn.
        if "ts" in turn.lines[-1] or turn.lines[-1]["type"] not in ("message", "error"):
            turn.add("end")
        # How a purge finds the logged answers to a person.
        turn.lines[-1]["replies"] = [message.ts for message in self.replies]
        # How erasing a memory or a message finds the answers that may have used it.
        turn.lines[-1]["recalled"] = self.prompt.material.recalled.ids if self.prompt else []
        turn.lines[-1]["record"] = record
        return turn.lines

    def _add_exchange(self, turn: TurnLines, prompt: Prompt) -> None:
        (question, _, _, quoted), conversation = prompt.material.said, prompt.conversation
        if prompt.starts_session:
            fresh = not (conversation.holds or conversation.needs_recap)
            turn.add("session", lettaConversation=conversation.id, fresh=fresh)
        for message in (*prompt.fitted.earlier, *filter(None, [quoted])):
            files = self.kept_files.get(message.ts, message.attachments)
            turn.add_said(message.model_copy(update={"attachments": files}))
        # A purge finds by `quotes` the answers that drew on a person's words.
        turn.add_said(
            question, messageType=self.trigger.type, **({"quotes": quoted.author.id} if quoted else {})
        )
        for step in (*self.abandoned_tool_steps, *self.transcript.sorted_steps(finished=self.fault is None)):
            match step:
                case Passage() if step.kind is Reasoning:
                    turn.add("reasoning", text=step.text)
                case Passage():
                    turn.add("message", role="assistant", text=step.text)
                case ToolCall(call_id, name, arguments):
                    turn.add("tool_call", callId=call_id, name=name, arguments=arguments)
                case ToolResult(call_id, content, ok):
                    turn.add("tool_result", callId=call_id, content=content, ok=ok)
                case Compaction(summary):
                    turn.add("compaction", summary=summary)

    def _shared_fields(self, audience: Audience) -> Json:
        usual = {"audience": audience.book, "channel": audience.folder}
        fields = {"book": audience.book, "audience": audience.key, "channel": self.trigger.channel.folder}
        return {name: value for name, value in fields.items() if usual.get(name) != value}
