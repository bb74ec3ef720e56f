"""What happened in a finished turn, and its lines for `context.jsonl`."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from scrubjay.agents.agent import Cancelled, Compaction, Reasoning, ToolCall, ToolResult
from scrubjay.chat import Incoming, Message, message_type, now
from scrubjay.errors import ScrubjayError
from scrubjay.history.context_file import TurnLines
from scrubjay.settings import Settings
from scrubjay.text.json_text import Json
from scrubjay.turn.agent_run import AnswerTooLong
from scrubjay.turn.briefing import Briefing
from scrubjay.turn.transcript import Passage, Transcript
from scrubjay.turn.usage import Tally

CHARACTERS_PER_TOKEN = 4


@dataclass
class Report:
    """Filled in as the turn goes. Without a briefing, the agent was never reached."""

    incoming: Incoming
    settings: Settings = field(default_factory=Settings)
    briefing: Briefing | None = None
    transcript: Transcript = field(default_factory=Transcript)
    abandoned: list[Transcript] = field(default_factory=list)
    """Of earlier attempts. Their tokens count, and a purge must find what their tools returned."""
    fault: ScrubjayError | None = None
    replies: list[Message] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    """When each stage was reached, from the start of the turn."""
    images_refused: bool = False
    started: float = field(default_factory=time.monotonic)
    started_at: datetime = field(default_factory=now)

    def begin_attempt(self, briefing: Briefing) -> None:
        self.abandoned += [self.transcript] * bool(self.transcript.steps)
        self.briefing, self.transcript = briefing, Transcript()

    @property
    def abandoned_tool_steps(self) -> list[ToolCall | ToolResult]:
        steps = (step for transcript in self.abandoned for step in transcript.steps)
        return [step for step in steps if isinstance(step, ToolCall | ToolResult)]

    def reached(self, stage: str, when: float | None = None) -> None:
        self.seconds[stage] = (when or time.monotonic()) - self.started

    def tally(self) -> Tally:
        waited = max(0, (self.started_at - self.incoming.message.date).total_seconds())
        timed, usages = "first_words" in self.seconds, [t.usage for t in (*self.abandoned, self.transcript)]
        tokens = sum(usage.prompt_tokens + usage.completion_tokens for usage in usages)
        if self.briefing and isinstance(self.fault, Cancelled | AnswerTooLong):
            # Letta reports a call's tokens only at its end, and stopping must not make a turn free.
            sent = len(self.briefing.instructions) + sum(
                len(message.text) for message in self.briefing.messages
            )
            tokens += (sent + self.transcript.characters) // CHARACTERS_PER_TOKEN
        return Tally(
            turns=1,
            tokens=tokens,
            errors=self.fault is not None and not isinstance(self.fault, Cancelled),
            timed_turns=timed,
            seconds_to_first_words=waited + self.seconds["first_words"] if timed else 0,
        )

    def context_lines(self, book: str) -> list[Json]:
        if self.briefing is None:
            return []
        question, conversation = self.briefing.question, self.briefing.conversation
        turn = TurnLines(self.incoming.conversation, book, question.ts)
        if self.briefing.starts_session:
            fresh = not (conversation.holds or conversation.needs_recap)
            turn.add("session", lettaConversation=conversation.id, fresh=fresh)
        for message in self.briefing.earlier:
            turn.add_said(message)
        turn.add_said(question, messageType=message_type(self.incoming))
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
        if self.fault:
            turn.add("error", error=type(self.fault).__name__)
        # How a purge finds the logged answers to a person.
        turn.lines[-1]["replies"] = [message.ts for message in self.replies]
        return turn.lines
