"""The one view of a past turn, for `scrubjay why`, the console, the playground and the chat's own command.

It follows the turn's references to what they point at today, so what has been erased since has no text.
"""

from collections.abc import Iterator
from typing import NamedTuple

from scrubjay.core.chat import Person
from scrubjay.core.json_text import Json
from scrubjay.memory.context import Context
from scrubjay.memory.history.context_file import PastTurn
from scrubjay.memory.history.history import Fate, History
from scrubjay.memory.history.record import TurnRecord
from scrubjay.memory.workspace import Workspace
from scrubjay.storage.collection import DAY_SECONDS
from scrubjay.tools.approvals import visible
from scrubjay.turn import sources
from scrubjay.turn.sources.source import NOT_FOR_YOU, Item, Review

WITHHELD = "withheld, as it may repeat something that was forgotten"
NO_RECORD = "An older release ran this turn, so its memories, model and times are not known."
_STAGES = {
    "composed": "Memory and context",
    "first_words": "Until the first words",
    "answered": "Rest of the answer",
    "delivered": "Delivery",
}
_FAULTS = {
    "stopped": ["Cancelled"],
    "refused": ["Denied"],
    "set aside": ["GivenUp"],
    "not set up": ["ConfigError", "NotLetta", "UnfitAgent", "UnknownModel"],
    "account limit": ["AccountLimit"],
    "model failed": ["AgentError", "AgentUnavailable", "CallWrittenAsText", "Refused", "ToolsUnsupported"],
    "tool refused": ["BadToolCall", "SchemaRefused"],
    "prompt too long": ["ContextOverflow"],
    "answer too long": ["AnswerTooLong"],
    "too many steps": ["TooManyToolSteps"],
    "no answer": ["EmptyAnswer"],
    "not delivered": ["MessageGone", "PlatformError"],
}
"""A record stores its fault as the name of a class. These are the words for each."""


class Part(NamedTuple):
    title: str
    items: list[Item]
    when_empty: str = ""
    """What is shown if the part has no items. Without this text, an empty part is left out."""


class Explanation(NamedTuple):
    parts: list[Part]
    stages: list[tuple[str, float]]
    """The name of each stage, with the seconds that it took."""

    def as_json(self) -> Json:
        sections = [
            {"title": title, "items": [item._asdict() for item in items], "empty": when_empty}
            for title, items, when_empty in self.parts
        ]
        return {"sections": sections, "stages": self.stages}


def explain(workspace: Workspace, turn: PastTurn, reader: Context | None = None) -> Explanation:
    """Show a turn to the operator, or as far as `reader` may see it now."""
    history, record = History(workspace.store, edit_bytes=None), turn.record
    given, before = [Part("Record", [], NO_RECORD)], []
    if record:
        given = list(given_to(record, Review(workspace, history, record.channel, reader)))
        before = _conversation(history, turn, record) if record.model else []
    question = question_of(history, turn)
    drawn_on = [question, *(item for part in given for item in part.items)]
    is_withheld = history.is_withheld([turn.answer_id, *turn.replies], turn.folder)
    no_answer = WITHHELD if is_withheld or any(map(_is_gone, drawn_on)) else ""
    # Forgetting has looked at the words of each later answer, but not at the reasoning behind it.
    no_work = no_answer or (WITHHELD if any(_is_gone(item) for part in before for item in part.items) else "")
    if not no_work and any(item.note == NOT_FOR_YOU for item in drawn_on):
        no_work = NOT_FOR_YOU
    fault = (
        [Item(in_words(turn.error).capitalize(), record.fault_words if record else "")] if turn.error else []
    )
    summary = [Item(text=turn.summary.summary)] if turn.summary else []
    no_summary = no_work or (WITHHELD if history.is_withheld([turn.summary_id], turn.folder) else "")
    parts = [
        Part("Trigger", [_trigger(turn)]),
        Part("Question", [question]),
        Part("Answer", _unless(no_answer, _steps(turn, "message")), "The model wrote none."),
        Part("Ended by", _unless(no_work, fault)),
        *given,
        *before,
        Part("Reasoning", _unless(no_work, _steps(turn, "reasoning"))),
        Part("Tool calls", _unless(no_work, _steps(turn, "tool_call", "tool_result")), "None."),
        Part("Summary made", _unless(no_summary, summary)),
        Part("Model", [_model(record)] if record and record.model else []),
    ]
    return Explanation([each for each in parts if each.items or each.when_empty], _stages(record))


def in_words(fault: str) -> str:
    return next((words for words, names in _FAULTS.items() if fault in names), "failed")


def question_of(history: History, turn: PastTurn) -> Item:
    folders = turn.folder, turn.channel
    if turn.question:
        return Item.of(history.check(turn.question, *folders))
    # A reminder that was refused, or a question that failed before it was logged, is in no file.
    logged = history.find([turn.id], *folders, since=turn.written - DAY_SECONDS).get(turn.id)
    return Item.of(logged) if logged else Item(note="its words were not kept")


def _is_gone(item: Item) -> bool:
    return item.note in (Fate.FORGOTTEN, Fate.ERASED)


def _unless(why_not: str, items: list[Item]) -> list[Item]:
    return [Item(item.label, note=why_not) for item in items] if why_not else items


def place_of(record: TurnRecord) -> str:
    return "a DM" if record.channel.is_dm else f"#{record.channel_name or record.channel.id}"


def _trigger(turn: PastTurn) -> Item:
    if not (record := turn.record):
        kind = next((line["messageType"] for line in turn.lines if "messageType" in line), "")
        return Item(str(kind), f"in {turn.folder}, {turn.lines[-1].get('date')}")
    who = f"from {_name_and_id(record.person)}"
    if record.trigger == "approval":
        who = f"asked for by {_name_and_id(record.person)}"
    if record.decided_by:
        who += f" and {'approved' if record.is_approved else 'denied'} by {_name_and_id(record.decided_by)}"
    where = f"{place_of(record)} on {record.channel.platform.title()}"
    if turn.folder != record.channel.folder:
        where = f"a private question in {where}"
    return Item(record.trigger, f"{who} in {where}, {record.date:%Y-%m-%d %H:%M:%S} UTC")


def _name_and_id(person: Person) -> str:
    return f"{person.display_name or person.name} ({person.id})"


def given_to(record: TurnRecord, review: Review) -> Iterator[Part]:
    """Read back what each source gave a turn."""
    for source in sources.SOURCES if record.model else ():
        references = [each for each in record.given if each.source == source.name]
        when_empty = "Nothing that may be used here." if source.name == "facts" else ""
        yield Part(source.title, source.read(review, references) if references else [], when_empty)


def _conversation(history: History, turn: PastTurn, record: TurnRecord) -> list[Part]:
    items = [Item(note="a summary of what came before")] if record.has_summary else []
    if unnamed := record.message_count - len(record.messages):
        items.append(Item(note=f"{unnamed:,} earlier messages"))
    found = history.find(record.messages, turn.folder, turn.channel)
    items += [Item.of(found[ts]) if ts in found else Item(note=Fate.ERASED) for ts in record.messages]
    left_out = [Item(text=words) for words in record.left_out]
    return [Part("Conversation", items, "Nothing before the question."), Part("Left out", left_out)]


def _steps(turn: PastTurn, *kinds: str) -> list[Item]:
    items = []
    for step in (step for step in turn.steps if step.kind in kinds):
        labels = {"tool_call": f"Called {step.tool}", "tool_result": "Result" if step.ok else "Failed"}
        text = visible(step.text) if step.kind == "tool_call" else step.text
        items.append(Item(labels.get(step.kind, ""), text))
    return items


def _model(record: TurnRecord) -> Item:
    return Item(record.model, f"{record.input_tokens:,} tokens in, {record.output_tokens:,} out")


def _stages(record: TurnRecord | None) -> list[tuple[str, float]]:
    reached = sorted(record.seconds.items(), key=lambda stage: stage[1]) if record else []
    starts = [0, *(seconds for _, seconds in reached)]
    return [
        (_STAGES.get(name, name), round(end - start, 3))
        for (name, end), start in zip(reached, starts, strict=False)
    ]
