"""A past turn as the operator reads it, in `scrubjay why`, the console and the playground."""

from collections.abc import Iterator
from typing import NamedTuple

from scrubjay.chat import Person
from scrubjay.history.context_file import said_id
from scrubjay.layout import MessageRef, PersonRef
from scrubjay.review.texts import ERASED, FORGOTTEN, Item, Texts
from scrubjay.review.turns import PastTurn, seconds_in
from scrubjay.storage.collection import DAY_SECONDS
from scrubjay.text.json_text import Json
from scrubjay.turn.record import TurnRecord

WITHHELD = "withheld, as it may repeat something that was forgotten"
NO_RECORD = "An older release ran this turn, so its memories, model and times are not known."
_STAGES = {
    "composed": "Memory and context",
    "first_words": "Until the first words",
    "answered": "Rest of the answer",
    "delivered": "Delivery",
}


class Section(NamedTuple):
    title: str
    items: list[Item]
    when_empty: str = ""
    """Without it, an empty section is left out."""


class Explanation(NamedTuple):
    sections: list[Section]
    stages: list[tuple[str, float]]
    """Each with the seconds that it took."""

    def as_json(self) -> Json:
        sections = [
            {"title": title, "items": [item._asdict() for item in items], "empty": when_empty}
            for title, items, when_empty in self.sections
        ]
        return {"sections": sections, "stages": self.stages}


def explain(texts: Texts, turn: PastTurn) -> Explanation:
    record, question = turn.record, question_of(texts, turn)
    given = list(_given(texts, turn, record)) if record else [Section("Record", [], NO_RECORD)]
    gone = {title for title, items, _ in given if any(item.note in (FORGOTTEN, ERASED) for item in items)}
    spoken = [*turn.replies, *(said_id(line) for line in turn.lines if "ts" not in line)]
    calls = _steps(turn, "tool_call", "tool_result")
    hides_answer = (
        question.note in (FORGOTTEN, ERASED)
        or any(texts.tombstones.withhold(MessageRef(turn.folder, name)) for name in spoken)
        or not gone.isdisjoint({"Memories", "Notes", "Older messages"})
    )
    # Forgetting has looked at the words of each later answer, but not at what went on behind it.
    hides_work = hides_answer or "Conversation" in gone
    if record and not hides_work:
        asker = PersonRef(record.channel.platform, record.person.id)
        hides_work = texts.names_forgotten_memory(" ".join(item.text for item in calls), asker)

    sections = [
        Section("Trigger", [_trigger(turn)]),
        Section("Question", [question]),
        Section("Answer", _unless(hides_answer, _steps(turn, "message")), "The model wrote none."),
        Section("Ended by", _unless(hides_work, _fault(turn))),
        *given,
        Section("Reasoning", _unless(hides_work, _steps(turn, "reasoning"))),
        Section("Tool calls", _unless(hides_work, calls), "None."),
        Section("Summary made", _unless(hides_work, _steps(turn, "compaction"))),
        Section("Model", [_model(record)] if record and record.has_prompt else []),
    ]
    return Explanation([each for each in sections if each.items or each.when_empty], _stages(record))


def _unless(is_withheld: bool, items: list[Item]) -> list[Item]:
    return [Item(item.label, note=WITHHELD) for item in items] if is_withheld else items


def question_of(texts: Texts, turn: PastTurn) -> Item:
    channel = turn.record.channel.folder if turn.record else turn.folder
    if turn.question:
        return texts.said(turn.folder, turn.question, channel)
    since = seconds_in(turn.lines[-1]) - DAY_SECONDS
    [logged] = texts.conversation(turn.folder, channel, [turn.ref.ts], since)
    # A reminder that was refused, or a question that failed before it was logged, is in no file.
    return Item(note="its words were not kept") if logged.note == ERASED else logged


def place_of(record: TurnRecord) -> str:
    return "a DM" if record.channel.is_dm else f"#{record.channel_name or record.channel.id}"


def _trigger(turn: PastTurn) -> Item:
    if not (record := turn.record):
        return Item(
            str(turn.question.get("messageType", "")), f"in {turn.folder}, {turn.lines[-1].get('date')}"
        )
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


def _given(texts: Texts, turn: PastTurn, record: TurnRecord) -> Iterator[Section]:
    if not record.has_prompt:
        return
    platform, server = record.channel.platform, record.channel.server
    yield Section("Rules", [texts.rule(each, server) for each in record.rules])
    facts = [
        texts.fact(PersonRef(platform, person.id), each)._replace(label=person.name)
        for person in record.people
        for each in person.facts
    ]
    yield Section("Memories", facts, "Nothing that may be used here.")
    yield Section("Notes", [texts.note(platform, each) for each in record.notes])
    yield Section("Documents", texts.passages(record.passages, server))
    past = texts.messages(record.past)
    yield Section("Older messages", [past.get(ref, Item(note=ERASED)) for ref in record.past])
    unnamed = record.message_count - len(record.messages)
    before = [Item(note="a summary of what came before")] * record.has_summary
    before += [Item(note=f"{unnamed:,} earlier messages, or their summary")] * bool(unnamed)
    conversation = texts.conversation(turn.folder, record.channel.folder, record.messages)
    yield Section("Conversation", before + conversation, "Nothing before the question.")
    yield Section("Left out", [Item(text=words) for words in record.left_out])


def _steps(turn: PastTurn, *kinds: str) -> list[Item]:
    items = []
    for line in (line for line in turn.lines if line.get("type") in kinds and "ts" not in line):
        labels = {
            "tool_call": f"Called {line.get('name')}",
            "tool_result": "Result" if line.get("ok") else "Failed",
        }
        text = next((line[key] for key in ("text", "arguments", "content", "summary") if key in line), "")
        items.append(Item(labels.get(line["type"], ""), str(text)))
    return items


def _fault(turn: PastTurn) -> list[Item]:
    last, record = turn.lines[-1], turn.record
    return [Item(str(last["error"]), record.fault_words if record else "")] if "error" in last else []


def _model(record: TurnRecord) -> Item:
    return Item(record.model, f"{record.input_tokens:,} tokens in, {record.output_tokens:,} out")


def _stages(record: TurnRecord | None) -> list[tuple[str, float]]:
    reached = sorted(record.seconds.items(), key=lambda stage: stage[1]) if record else []
    starts = [0, *(seconds for _, seconds in reached)]
    return [
        (_STAGES.get(name, name), round(end - start, 3))
        for (name, end), start in zip(reached, starts, strict=False)
    ]
