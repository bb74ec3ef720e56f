"""The sections that every prompt has: the conversation so far, its files, and the question. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC
from zoneinfo import ZoneInfo

from scrubjay.core.chat import Decision, Message, MessageType, Place, Trigger
from scrubjay.core.json_text import encode
from scrubjay.memory.history.attachments import FileText
from scrubjay.memory.history.context_file import Step
from scrubjay.memory.history.conversation import Conversation, Entry
from scrubjay.models.agent import Image
from scrubjay.text.control import SILENT
from scrubjay.text.split import clipped
from scrubjay.tools.runner import TOOLS
from scrubjay.turn.prompt import Excerpt, Fit, Priority, Section, Slot, Voice
from scrubjay.turn.sources.source import framed, name_of, plain, time_of, who

MAX_QUESTION_CHARACTERS = 40_000
"""The most that Slack lets anyone type.

Limit (The conversation): The question is given up to {} characters. Past it, it is cut, and the model is told
by how much.
"""
MAX_EARLIER_CHARACTERS = 12_000
"""The bot's own longest message fits.

Limit (The conversation): An earlier message is given up to {} characters. Past it, it is cut, and the model
is told by how much.
"""
MAX_STEP_CHARACTERS = 2000
"""Limit (The conversation): An earlier tool call's arguments, and its result, are each given up to
{} characters. Past it, they are cut.
"""
MAX_CHARACTERS_OF_FILES = 60_000
"""Limit (Files): The texts of a turn's files share {} characters equally. Past it, they are cut, and the
answer says so.
"""
MAX_REACTED_MESSAGES = 10
"""Limit (The conversation): The reactions to the latest {} messages are summarised. Past it, the rest are
left out.
"""
QUESTION_SHARE = 0.7
"""Limit (The context window): The question, and then its files, may take {}% each. Past it, their ends are
cut, and the answer says so.
"""
QUOTED_SHARE = 0.6
"""Limit (The context window): The quoted message may take {}%. Past it, its end is cut, and the answer says
so.
"""
REACTIONS_SHARE = 0.2
"""Limit (The context window): Reactions may take {}%. Past it, what does not fit is skipped."""
HISTORY_SHARE = 0.7
"""Limit (The context window): The conversation so far may take {}%, and one message a quarter of that. Past
it, it keeps its summary, a thread's opening and the latest messages. The answer says how many are left out.
"""
_UNTYPED = {"reminder": "an event that you had scheduled", "approval": "the outcome of a call for approval"}

File = tuple[str, FileText | Image]
"""A name, and what was read."""


def history_section(conversation: Conversation, keeps_first: bool) -> Section:
    """Write the summary and what followed it. With `keeps_first`, a thread's opening outlasts the middle."""
    excerpts: list[Excerpt] = []
    last_turn: object = object()
    for entry in conversation.told:
        quiet_for = entry.turn.session.get("quietFor") if entry.turn else conversation.quiet_for
        if quiet_for and entry.turn is not last_turn:
            excerpts.append(_session(str(quiet_for), Priority.HISTORY if entry.turn else Priority.RECENT))
        excerpts.append(excerpt_of(entry))
        last_turn = entry.turn
    if conversation.quiet_for and not conversation.new:
        excerpts.append(_session(conversation.quiet_for, Priority.REQUIRED))
    excerpts = [replace(each, position=position) for position, each in enumerate(excerpts)]
    first = next((index + 1 for index, each in enumerate(excerpts) if each.ids), 0) if keeps_first else 0
    excerpts = excerpts[:first] + excerpts[first:][::-1]
    if conversation.summary:
        heading = framed("summary", {"of": "this conversation so far"})
        excerpts.insert(
            0, Excerpt(conversation.summary.summary, heading, priority=Priority.HISTORY, position=-1)
        )
    return Section(
        "conversation",
        excerpts,
        "# The conversation so far",
        slot=Slot.HISTORY,
        voice=Voice.OWN,
        fit=Fit.UNBROKEN,
        share=HISTORY_SHARE,
        omitted=conversation.omitted,
    )


def excerpt_of(entry: Entry) -> Excerpt:
    """Write an entry in the same way in every turn, so that the prompt's start stays the same."""
    message, record = entry.message, entry.turn and entry.turn.record
    facts = [time_of(message.date)]
    if entry.turn and record and message.ts == entry.turn.id and record.trigger in _UNTYPED:
        facts.append(_UNTYPED[record.trigger])
    heading = "\n".join([*_tool_lines(entry.tool_steps), _heading("[earlier]", facts, message)])
    priority = Priority.HISTORY if entry.turn else Priority.RECENT
    return Excerpt(message.whole_text, heading, priority=priority, ids=entry.ids).clipped(
        MAX_EARLIER_CHARACTERS
    )


def reactions_section(messages: Sequence[Message]) -> Section:
    reacted = [message for message in messages if message.reactions][-MAX_REACTED_MESSAGES:]
    excerpts = [
        Excerpt(
            m.whole_text[:200],
            framed("reactions", {"to": _author(m), "counts": m.reactions}),
            priority=Priority.RECENT,
        )
        for m in reacted
    ]
    return Section("reactions", excerpts, voice=Voice.OWN, share=REACTIONS_SHARE)


def files_section(files: Sequence[File], slot: Slot) -> Section:
    """Write the files of the question, or in the slot HISTORY those of earlier messages."""
    priority = Priority.REQUIRED if slot is Slot.QUESTION else Priority.RECENT
    excerpts = [
        Excerpt("", priority=Priority.IMAGES, image=file) for _, file in files if isinstance(file, Image)
    ]
    for name, file in texts_among(files):
        unread = {"not read because": file.problem} if file.problem else {}
        heading = framed("file", {"name": name, "cut short": file.is_cut, **unread})
        excerpts.append(Excerpt(file.text, heading, priority=priority))
    section = Section("files", excerpts, slot=slot, voice=Voice.OUTSIDE, fit=Fit.EVENLY)
    return (
        replace(section, share=QUESTION_SHARE, when_cut="part of the files")
        if slot is Slot.QUESTION
        else section
    )


def texts_among(files: Sequence[File]) -> list[tuple[str, FileText]]:
    """Return the files that are text, each cut to an equal share."""
    texts = [(name, file) for name, file in files if isinstance(file, FileText)]
    share = MAX_CHARACTERS_OF_FILES // max(1, sum(bool(file.text) for _, file in texts))
    return [
        (name, file._replace(text=file.text[:share], is_cut=file.is_cut or len(file.text) > share))
        for name, file in texts
    ]


def quoted_section(message: Message | None) -> Section:
    excerpts = []
    if message:
        heading = _heading("[quoted]", ["what the next message is about", time_of(message.date)], message)
        excerpt = Excerpt(message.whole_text, heading, priority=Priority.REQUIRED, ids=[message.ts])
        excerpts.append(excerpt.clipped(MAX_QUESTION_CHARACTERS))
    return Section(
        "quoted", excerpts, voice=Voice.OWN, share=QUOTED_SHARE, when_cut="the end of the quoted message"
    )


def question_section(trigger: Trigger, place: Place, zone: ZoneInfo | None = None) -> Section:
    """Write the message to answer. Its heading is a plain sentence, since a model copies a `[tag]` there."""
    kind, message = trigger.type, trigger.message
    facts = [
        f"{kind} in {_describe(trigger, place)}",
        f"{message.date.astimezone(UTC):%A} {time_of(message.date)}",
    ]
    if zone:
        facts.append(f"which for them is {message.date.astimezone(zone):%A %Y-%m-%d %H:%M} in {zone.key}")
    cue = f"Now respond to {name_of(message.author)}."
    if isinstance(trigger, Decision):
        facts.append("the outcome of a call that was waiting for approval")
        cue = f"Now tell {name_of(message.author)} what came of it, in your own words."
    elif kind in (MessageType.GENERIC, MessageType.REPLY):
        # Only these may go unanswered. A model that is always told so stays silent when it is asked a
        # question.
        cue = f"Now respond in your own words, or with only {SILENT} if nothing needs saying."
        if kind is MessageType.GENERIC:
            facts.append(
                "not addressed to you" if trigger.said else "an event that you scheduled and that is now due"
            )
    excerpt = Excerpt(
        message.whole_text, _heading("This is a", facts, message) + ":", priority=Priority.REQUIRED
    )
    return Section(
        "question",
        [excerpt.clipped(MAX_QUESTION_CHARACTERS)],
        advice=cue,
        slot=Slot.QUESTION,
        voice=Voice.OWN,
        fit=Fit.EVENLY,
        share=QUESTION_SHARE,
        when_cut="the end of your message",
    )


def _session(quiet_for: str, priority: Priority) -> Excerpt:
    return Excerpt(
        "", framed("session", {"new": True, "since the last activity": quiet_for}), priority=priority
    )


def _tool_lines(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        text = clipped(step.text, MAX_STEP_CHARACTERS)
        if step.kind == "tool_call":
            yield framed("you called", {"tool": step.tool, "with": text})
        elif not (step.tool in TOOLS and TOOLS[step.tool].only_reads):
            yield framed("result" if step.ok else "failed", {"of": step.tool, "was": text})


def _heading(opening: str, facts: list[str], message: Message) -> str:
    if message.title:
        facts.append("opening a forum post whose title is the first line")
    if message.mentions:
        people = (f"{plain(person.name)} (id {person.id})" for person in message.mentions)
        facts.append(f"naming {' and '.join(people)}")
    if message.attachments:
        files = [
            f"{file.name} ({file.media_type})" if file.media_type else file.name
            for file in message.attachments
        ]
        facts.append(f"with the files {encode(files).decode()}")
    return f"{opening} {', '.join(facts)}, from {_author(message)}"


def _author(message: Message) -> str:
    return "you" if message.is_own else who(message.author, message.is_bot)


def _describe(trigger: Trigger, place: Place) -> str:
    platform = trigger.channel.platform.capitalize()
    if trigger.channel.is_dm:
        return f"a direct message on {platform}"
    kind = "thread" if place.is_thread or trigger.message.thread else "channel"
    name = f" #{plain(place.name)}" if place.name else ""
    where = f"a {'public' if place.is_public else 'private'} {kind}{name} on {platform}"
    return f"a private question, seen by the asker alone, in {where}" if trigger.private else where
