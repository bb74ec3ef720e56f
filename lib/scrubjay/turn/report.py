"""What happened in a turn, and how that is written into `context.jsonl`."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from scrubjay.core.chat import Decision, Message, Reminder, Trigger, now
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import Json
from scrubjay.core.logs import redact
from scrubjay.memory.context import Context
from scrubjay.memory.history.attachments import FileText
from scrubjay.memory.history.context_file import Summary, TurnLines
from scrubjay.memory.history.conversation import Conversation
from scrubjay.memory.history.record import MAX_MESSAGES, Reference, TurnRecord
from scrubjay.models.agent import Cancelled, Reasoning, Text, ToolCall, ToolResult
from scrubjay.models.transcript import Transcript
from scrubjay.models.usage import Tally
from scrubjay.rules.policy import HelpPlace
from scrubjay.rules.settings import Settings
from scrubjay.text.control import SILENT
from scrubjay.text.split import clipped
from scrubjay.turn.prompt import Excerpt, Priority, Prompt

MAX_FAULT_CHARACTERS = 400
EVIDENCE = ("answers", "documents", "past")
"""The sources that an answer about the community rests on, the weightiest first."""


@dataclass
class Report:
    """What has happened in a turn so far. If `prompt` is None, the model was never reached."""

    trigger: Trigger
    settings: Settings = field(default_factory=Settings)
    conversation: Conversation = field(default_factory=Conversation)
    files: list[tuple[str, FileText]] = field(default_factory=list)
    """The question's files, as far as they were read."""
    model: str = ""
    prompt: Prompt | None = None
    transcript: Transcript = field(default_factory=Transcript)
    earlier_steps: list[ToolCall | ToolResult] = field(default_factory=list)
    """The tool calls of earlier attempts, and those that code made."""
    calls_not_run: list[str] = field(default_factory=list)
    """The tool calls that an earlier attempt wrote as text, and that never ran."""
    given_by_tools: list[Reference] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    """The sources that the prompt had to go without."""
    has_grounds: bool = False
    """What was looked up is close enough to the question to be worth a model call in a help channel."""
    summary: Summary | None = None
    """Made after the answer, if the conversation had grown too long."""
    fault: ScrubjayError | None = None
    replies: list[Message] = field(default_factory=list)
    spent: Tally = field(default_factory=Tally)
    seconds: dict[str, float] = field(default_factory=dict)
    """When each stage was reached, from the start of the turn."""
    is_withdrawn: bool = False
    """The question was deleted."""
    help_place: HelpPlace | None = None
    has_guests: bool = False
    """The asker would be told more in private."""
    started: float = field(default_factory=time.monotonic)
    started_at: datetime = field(default_factory=now)

    @property
    def tool_steps(self) -> list[ToolCall | ToolResult]:
        return [*self.earlier_steps, *self.transcript.tool_steps]

    @property
    def evidence(self) -> list[Excerpt]:
        """The prompt's excerpts of kept answers, documents and history, the best of each first."""
        sections = {each.name: each.excerpts for each in self.prompt.sections} if self.prompt else {}
        return [excerpt for name in EVIDENCE for excerpt in sections.get(name, ())]

    @property
    def holds_back(self) -> bool:
        """Whether nobody called the bot to this question, and it has no whole answer that it is sure of."""
        transcript = self.transcript
        is_unsure = transcript.is_unknown or (self.help_place and (self.fault or transcript.is_cut))
        return bool(self.trigger.said and is_unsure) and not self.trigger.expects_answer

    @property
    def images_refused(self) -> bool:
        return bool(self.prompt and Priority.IMAGES in self.prompt.given_up)

    def reached(self, stage: str, when: float | None = None) -> None:
        self.seconds[stage] = (when or time.monotonic()) - self.started

    def tally(self) -> Tally:
        waited = max(0, (self.started_at - self.trigger.message.date).total_seconds())
        timed = "first_words" in self.seconds
        return self.spent + Tally(
            turns=1,
            errors=self.fault is not None and not isinstance(self.fault, Cancelled),
            timed_turns=timed,
            seconds_to_first_words=waited + self.seconds["first_words"] if timed else 0,
        )

    def context_lines(self, context: Context) -> list[Json]:
        """Write the turn's lines. The last has its replies and its record."""
        trigger, audience = self.trigger, context.audience
        usual = {"audience": audience.book, "channel": audience.folder}
        shared = {"book": audience.book, "audience": audience.key, "channel": trigger.channel.folder}
        turn = TurnLines(
            trigger.conversation, trigger.message.ts, **{k: v for k, v in shared.items() if usual.get(k) != v}
        )
        if isinstance(trigger, Decision) and (decider := trigger.decided_by):
            # The click is the decider's own line, by which their purge and their export find this turn.
            click = {"ts": trigger.message.ts, "user": decider.id, "userName": decider.name}
            turn.add("decision", trigger.message.date, approved=trigger.is_approved, **click)
        if self.prompt:
            self._add_exchange(turn, self.prompt)
        if self.summary:
            turn.add("compaction", **self.summary.model_dump(mode="json"))
        if self.fault:
            turn.add("error", error=type(self.fault).__name__)
        # The replies and the record go on the last line, and a purge must erase them with the answer. It
        # erases a question or a summary by other rules, so those cannot be the last line.
        if "ts" in turn.lines[-1] or turn.lines[-1]["type"] not in ("message", "error"):
            turn.add("end")
        record = self._record(context)
        recalled = (each for each in record.given if each.source in ("facts", "notes", "past"))
        turn.lines[-1] |= {
            "replies": [message.ts for message in self.replies],
            "recalled": [each.id or str(each.message) for each in recalled],
            "record": record.model_dump(mode="json", exclude_defaults=True, exclude_computed_fields=True),
        }
        return turn.lines

    def _add_exchange(self, turn: TurnLines, prompt: Prompt) -> None:
        conversation, question, quoted = self.conversation, self.trigger.message, self.trigger.quoted
        steps = [*self.earlier_steps, *self.transcript.events(finished=self.fault is None)]
        # A turn that failed before the model did anything leaves its messages for the next one to be told.
        if steps or not self.fault:
            is_fresh = not conversation.turns or (Priority.HISTORY in prompt.given_up and not self.fault)
            if is_fresh or conversation.quiet_for:
                turn.add("session", fresh=is_fresh, quietFor=conversation.quiet_for)
            told = {ts for excerpt in prompt.excerpts for ts in excerpt.ids} - conversation.ids
            new = {each.ts: each for each in (*conversation.new, *filter(None, [quoted])) if each.ts in told}
            for message in new.values():
                turn.add_said(message)
        turn.add_said(
            question, messageType=self.trigger.type, **({"quotes": quoted.author.id} if quoted else {})
        )
        for step in steps:
            match step:
                case Reasoning(_, text):
                    turn.add("reasoning", text=text)
                case Text(_, text):
                    turn.add("message", role="assistant", text=SILENT if self.holds_back else text)
                case ToolCall(call_id, name, arguments):
                    turn.add("tool_call", callId=call_id, name=name, arguments=arguments)
                case ToolResult(call_id, content, ok):
                    turn.add("tool_result", callId=call_id, content=content, ok=ok)

    def _record(self, context: Context) -> TurnRecord:
        trigger, prompt = self.trigger, self.prompt
        kinds: dict[type, str] = {Reminder: "reminder", Decision: "approval"}
        excerpts = prompt.excerpts if prompt else []
        given: dict[object, Reference] = {}
        for reference in (
            *(each for excerpt in excerpts for each in excerpt.references),
            *self.given_by_tools,
        ):
            given.setdefault(
                (reference.source, reference.id, reference.version, reference.message), reference
            )
        # An answer's own id has a colon, and names no message of the chat.
        messages = list(dict.fromkeys(ts for each in excerpts for ts in each.ids if ":" not in ts))
        named = [
            *(each.id for each in trigger.message.mentions),
            *trigger.other_people,
            *trigger.destination.pings,
        ]
        secrets = context.workspace.config.secrets
        return TurnRecord(
            trigger=kinds.get(type(trigger), trigger.type),
            date=self.started_at,
            channel=trigger.channel,
            channel_name=context.history.name_of(context.place),
            person=trigger.message.author,
            named=list(dict.fromkeys(named)),
            decided_by=trigger.decided_by if isinstance(trigger, Decision) else None,
            is_approved=trigger.is_approved if isinstance(trigger, Decision) else None,
            is_private=not context.audience.is_public,
            fault=type(self.fault).__name__ if self.fault else "",
            fault_words=clipped(redact(str(self.fault or ""), secrets), MAX_FAULT_CHARACTERS),
            model=(self.model or "unknown") if prompt else "",
            given=list(given.values()),
            messages=messages[-MAX_MESSAGES:],
            message_count=len(messages),
            has_summary=bool(prompt and self.conversation.summary),
            left_out=prompt.left_out if prompt else [],
            images_refused=self.images_refused,
            input_tokens=self.spent.input_tokens,
            output_tokens=self.spent.output_tokens,
            seconds={stage: round(seconds, 3) for stage, seconds in self.seconds.items()},
        )
