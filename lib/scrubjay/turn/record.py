"""Why a turn said what it did. It is kept on the turn's last line in `context.jsonl`. No I/O.

It points to memories, messages and documents, and copies none, so that what is erased is gone from here too.
Being part of the context, it costs no write of its own, and a purge and retention erase it with its turn.
"""

import hashlib
from contextlib import suppress
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from scrubjay.chat import Channel, Decision, Person, Reminder
from scrubjay.layout import MessageRef
from scrubjay.logs import redact
from scrubjay.memory.record import Memory
from scrubjay.memory.unlearned import is_unlearned
from scrubjay.text.json_text import Json
from scrubjay.text.split import clipped
from scrubjay.turn.compose import Prompt
from scrubjay.turn.report import Report

MAX_MESSAGES = 20
"""Of the conversation. The latest are named, and the others only counted."""
MAX_FAULT_CHARACTERS = 400


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class MemoryGiven(Part):
    id: str
    date: AwareDatetime | None = None
    """Tells one version from another."""
    said: MessageRef | None = None
    """Set for an unlearned line, which stands for this message."""


class PersonGiven(Part):
    id: str
    name: str
    facts: list[MemoryGiven] = []


class NoteGiven(MemoryGiven):
    book: str


class RuleGiven(Part):
    kind: Literal["persona", "memory", "instructions"]
    place: str = ""
    digest: str


class PassageGiven(Part):
    title: str
    link: str
    digest: str


class TurnRecord(Part):
    trigger: str
    """A message's type, or `reminder` or `approval`."""
    date: AwareDatetime
    channel: Channel
    channel_name: str = ""
    person: Person
    decided_by: Person | None = None
    """Who approved or denied the call that `person` had asked for."""
    is_approved: bool | None = None
    pinged: list[str] = []
    """The ids of those whom a reminder notified."""
    is_private: bool
    """Not everyone in its server could see it."""
    fault: str = ""
    """Its kind."""
    fault_words: str = ""
    model: str = ""
    rules: list[RuleGiven] = []
    people: list[PersonGiven] = []
    notes: list[NoteGiven] = []
    passages: list[PassageGiven] = []
    past: list[MessageRef] = []
    messages: list[str] = []
    message_count: int = 0
    has_summary: bool = False
    left_out: list[str] = []
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: dict[str, float] = {}
    """When each stage was reached, from the start of the turn."""

    @property
    def has_prompt(self) -> bool:
        """Every prompt says what is known of its asker, if only that nothing is."""
        return bool(self.people)

    @property
    def has_failed(self) -> bool:
        """A refusal counts, and a stop does not."""
        return self.fault not in ("", "Cancelled")


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def record_of(report: Report, channel_name: str, is_private: bool, secrets: list[str]) -> Json:
    trigger, tally = report.trigger, report.tally()
    kinds: dict[type, str] = {Reminder: "reminder", Decision: "approval"}
    record = TurnRecord(
        trigger=kinds.get(type(trigger), trigger.type),
        date=report.started_at,
        channel=trigger.channel,
        channel_name=channel_name,
        person=trigger.message.author,
        pinged=list(trigger.destination.pings),
        is_private=is_private,
        fault=type(report.fault).__name__ if report.fault else "",
        fault_words=clipped(redact(str(report.fault or ""), secrets), MAX_FAULT_CHARACTERS),
        input_tokens=tally.input_tokens,
        output_tokens=tally.output_tokens,
        seconds={stage: round(seconds, 3) for stage, seconds in report.seconds.items()},
        **(_verdict_of(trigger) if isinstance(trigger, Decision) else {}),
        **(_given_by(report.prompt) if report.prompt else {}),
    )
    return record.model_dump(mode="json", exclude_defaults=True, exclude_computed_fields=True)


def _verdict_of(decision: Decision) -> Json:
    return {"decided_by": decision.decided_by, "is_approved": decision.is_approved}


def _given_by(prompt: Prompt) -> Json:
    material, given = prompt.material, prompt.fitted.given
    new = *material.recap.messages, *prompt.fitted.earlier, *filter(None, [material.said.quoted])
    messages = list(dict.fromkeys([*prompt.conversation.holds, *(message.ts for message in new)]))
    persona = material.settings.of(material.trigger.channel.server).persona
    rules = [RuleGiven(kind="persona", digest=digest_of(persona))] * bool(persona)
    rules += [
        RuleGiven(kind=each.kind, place=each.place, digest=digest_of(each.text)) for each in given.rules
    ]
    return {
        "model": material.agent.model,
        "rules": rules,
        "people": [
            PersonGiven(id=person.id, name=person.display_name or person.name, facts=list(map(_fact, facts)))
            for person, facts in given.people
        ],
        "notes": [NoteGiven(id=each.id, date=each.date, book=each.scope.book or "") for each in given.notes],
        "passages": [
            PassageGiven(title=p.title, link=p.link, digest=digest_of(p.text)) for p in given.passages
        ],
        "past": [each.ref for each in given.lines],
        "messages": messages[-MAX_MESSAGES:],
        "message_count": len(messages),
        "has_summary": bool(material.recap.summary),
        "left_out": prompt.fitted.cuts,
    }


def _fact(memory: Memory) -> MemoryGiven:
    said = memory.source[0] if is_unlearned(memory) else None
    return MemoryGiven(id=memory.id, date=memory.date, said=said)


def people_in(line: Json) -> list[str]:
    """The ids of those whom a context line's record names."""
    with suppress(ValidationError):
        if "record" in line:
            record = TurnRecord.model_validate(line["record"])
            return [record.person.id, *record.pinged, *(each.id for each in record.people)]
    return []
