"""People, places and messages, in words that every platform shares."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    computed_field,
    model_validator,
)

from scrubjay.core.commands import COMMANDS
from scrubjay.core.json_text import Json
from scrubjay.core.layout import (
    ConversationRef,
    Folder,
    MessageRef,
    PersonRef,
    channel_folder,
    private_folder,
)

MAX_MENTIONS = 25
"""Limit (Requests): Up to {} people whom a message mentions are looked up. Past it, the rest stay as ids, and
their memory is not loaded.
"""
MAX_THREAD_MESSAGES = 2000
"""Limit (The conversation): A thread is read as its opening message and its latest {} messages. Past it,
those between are not read.
"""
_AUDIO_SUFFIXES = (".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav")

# Ids become parts of paths and labels.
ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$"
Id = Annotated[str, StringConstraints(pattern=ID_PATTERN)]
# Far enough from the calendar's ends to be moved into any time zone.
Date = Annotated[
    AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9999, 1, 1, tzinfo=UTC))
]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Person(Value):
    id: Id
    name: str
    display_name: str = ""


class Transcription(Value):
    """What came of transcribing a file."""

    words: str = ""
    """Empty once they have become the message's own text."""
    is_cut: bool = False
    problem: str = ""


class Attachment(Value):
    name: str
    url: str = ""
    media_type: str = ""
    size: int = 0
    is_page: bool = False
    """It downloads as HTML, which its sender never saw: a canvas, or an email."""
    local: str | None = None
    """Its path in the workspace, once downloaded."""
    problem: str = ""
    """Why it was not downloaded, in words for its sender."""
    is_forwarded: bool = False
    """The message's author did not upload it."""
    is_voice_message: bool = False
    """It was recorded in the platform's own app. Any other audio may be anybody's voice."""
    hearing: Transcription | None = None

    @property
    def is_audio(self) -> bool:
        return self.media_type.startswith("audio/") or self.name.lower().endswith(_AUDIO_SUFFIXES)


class Message(Value):
    ts: Id
    date: Date
    author: Person
    text: str
    """What a reader sees: mentions are `@name`, and the bot's own is gone."""
    title: str = ""
    """Of the forum post that it opens. It is one line."""
    typed_lines: int | None = None
    """How many of its first lines its author typed, if a forward, a link's preview or the like follows."""
    is_bot: bool = False
    is_own: bool = False
    bot_id: str = ""
    """Its author's second id, where a platform gives a bot two."""
    thread: Id | None = None
    """The root of the thread that this replies in, where threads are not channels of their own."""
    reply_to: Id | None = None
    """The `ts` of the message in the same channel that this one answers."""
    mentions: tuple[Person, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    reactions: dict[str, int] = {}
    is_to_bot: bool = False
    """Whether it was a question to the bot. That is known only of a message that starts a turn."""
    is_command: bool = False
    """Typed as a slash command, so the platform's history lacks it."""
    spoken: str = ""
    """The text's first line, if that was transcribed from its author's recording."""

    @property
    def whole_text(self) -> str:
        """What is read and looked up: a post's title, and the text."""
        return with_title(self.title, self.text)

    @property
    def typed(self) -> str:
        """The part of the text that its author typed."""
        return "\n".join(self.text.split("\n")[: self.typed_lines])

    @property
    def has_audio(self) -> bool:
        return any(file.is_audio for file in self.attachments)

    def saying(self, spoken: str) -> Self:
        """Put a recording's transcript before the text, as the platform's copy lacks it."""
        return self.model_copy(update={**_with_spoken(self, spoken), "spoken": spoken}) if spoken else self

    @property
    def is_blank(self) -> bool:
        """Whether it has no text or file, as on Discord without the Message Content intent."""
        return not (self.text or self.attachments)

    @property
    def is_from_other_bot(self) -> bool:
        return self.is_bot and not self.is_own

    def is_from_bot_among(self, ids: Collection[str]) -> bool:
        return self.is_bot and (self.author.id in ids or self.bot_id in ids)

    @property
    def order(self) -> tuple[int, int, str]:
        return round(self.date.timestamp() * 1_000_000) // 1000, len(self.ts), self.ts


class Channel(Value):
    platform: Id
    id: Id
    server: Id | None
    is_dm: bool

    @computed_field  # type: ignore[prop-decorator]
    @property
    def folder(self) -> Folder:
        return channel_folder(self.platform, self.server, self.id)

    @model_validator(mode="after")
    def _can_have_a_folder(self) -> Self:
        channel_folder(self.platform, self.server, self.id)
        return self


class Place(Value):
    """A channel as it is now: its name, and who can read it."""

    channel: Channel
    name: str = ""
    is_public: bool = False
    is_thread: bool = False
    is_forum: bool = False
    """It has posts, which are its threads, and no messages of its own."""
    is_guess: bool = False
    """The platform could not be asked just now, so this is the narrowest place that it could be."""
    may_hide_past: bool = False
    """Some of those who are in it may not read its earlier messages."""
    parent: Id | None = None
    """The channel that this thread is in."""
    books: tuple[str, ...]
    """The book that this place writes, followed by the wider ones that it may read."""

    @classmethod
    def private(cls, channel: Channel, name: str = "") -> "Place":
        """Return the place of a private channel or a DM, or of one whose visibility is unknown."""
        wider = () if channel.is_dm or not channel.server else (channel.server,)
        return cls(channel=channel, name=name, books=(channel.id, *wider))


OPERATOR = Person(id="operator", name="operator")
"""Stands for whoever runs the bot, and for its background work. They may read every public channel."""


class Viewer(Value):
    """A person in a channel."""

    channel: Channel
    person: Person
    outside_team: str | None = None
    """The person's company, when that is not the one that installed the bot."""
    route: Json = {}
    """The platform's own notes on the person and how to reach them. It may hold a token."""

    @property
    def is_overheard(self) -> bool:
        """Whether everyone in the channel will read what the person is told."""
        return False

    @classmethod
    def in_server(cls, platform: str, server: str, person: Person = OPERATOR) -> "Viewer":
        """Return a viewer who is in none of the server's channels."""
        return Viewer(
            channel=Channel(platform=platform, id=server, server=server, is_dm=False), person=person
        )


class Destination(Viewer):
    """Where an answer or a notice goes, and whom it addresses. It tells a platform nothing of reminders."""

    ts: Id
    """Names the answer. It is the id of whatever the answer follows."""
    date: Date
    follows: Literal["message", "command", "nothing"]
    thread: Id | None = None
    private: bool = False
    """For the person's eyes only."""
    shows_previews: bool = True
    """Off for an answer that is not public: a platform fetches a link to preview it, secrets and all."""
    pings: tuple[Id, ...] = ()
    """Whom the first message notifies. Code chooses them. A follow-up may also name roles or user groups."""
    purpose: Literal["answer", "follow_up", "notice"] = "answer"
    name: str = ""
    """Of a follow-up: twenty letters and digits, the same in every try, so that it is posted once."""

    def as_follow_up(self, name: str) -> Self:
        """For a file or a card after the answer, which the same people see."""
        return self.model_copy(update={"purpose": "follow_up", "name": name, "pings": ()})

    def as_notice(self) -> Self:
        """For what the person alone sees: the answer to a command, or a word after an answer."""
        return self.model_copy(update={"purpose": "notice", "pings": ()})

    @property
    def is_overheard(self) -> bool:
        return not (self.private or self.channel.is_dm or self.purpose == "notice")

    @property
    def by_dm(self) -> bool:
        """Whether it must go by DM, as it is private and has no message or command to answer."""
        return self.private and self.follows == "nothing"

    @property
    def ping_line(self) -> str:
        """What goes before the answer to notify the `pings`. Discord and Slack write a mention alike."""
        return " ".join(f"<@{person}>" for person in self.pings) + "\n\n" if self.pings else ""


class MessageType(StrEnum):
    DM = "DM"
    MENTION = "MENTION"
    REPLY = "REPLY"
    GENERIC = "GENERIC"


class Trigger(Value):
    """Why a turn happens. Each kind answers the questions below in its own way."""

    channel: Channel
    message: Message
    private: bool = False
    """Only the asker sees the question and its answer."""
    answer_thread: Id | None = None
    quoted: Message | None = None
    """The message that this one replies to or was asked about."""
    can_post_later: bool = True
    """False where the bot can only answer this command, such as in a user install."""

    @property
    def type(self) -> MessageType:
        return MessageType.GENERIC

    @property
    def said(self) -> Message | None:
        """The message, if somebody has just typed it."""
        return None

    @property
    def source(self) -> MessageRef | None:
        """The message to cite as the source of whatever the turn saves."""
        return self.ref if self.said else None

    def answered_by(self, bot: Person, ts: str, date: datetime, text: str) -> Message:
        """Return a message that the bot has posted in answer, as it is logged."""
        return Message(
            ts=ts,
            date=date,
            author=bot,
            text=text,
            is_bot=True,
            is_own=True,
            thread=self.answer_thread,
            reply_to=self.source.ts if self.source else None,
        )

    @property
    def named(self) -> tuple[Id, ...]:
        """The people whom the sender mentioned in their own words."""
        return ()

    @property
    def other_people(self) -> tuple[Id, ...]:
        """The people, besides the sender, whose purge must erase a stored copy of this trigger."""
        return (*self.named, self.quoted.author.id) if self.quoted else self.named

    @property
    def expects_answer(self) -> bool:
        """Somebody is waiting, so they see the answer grow, and are told of a refusal."""
        return self.type is not MessageType.GENERIC

    @property
    def must_report_failure(self) -> bool:
        return self.expects_answer

    @property
    def fallback(self) -> str:
        """What to post in place of an answer that the model does not give."""
        return ""

    @property
    def destination(self) -> Destination:
        return Destination(
            channel=self.channel,
            person=self.message.author,
            ts=self.message.ts,
            date=self.message.date,
            follows="nothing",
            thread=self.answer_thread,
            private=self.private,
        )

    @property
    def sender(self) -> PersonRef:
        return PersonRef(self.channel.platform, self.message.author.id)

    @property
    def ref(self) -> MessageRef:
        return MessageRef(self.channel.folder, self.message.ts)

    @property
    def conversation(self) -> ConversationRef:
        return (
            self.private_conversation
            if self.private
            else ConversationRef(self.channel.folder, self.answer_thread)
        )

    @property
    def private_conversation(self) -> ConversationRef:
        """Where the sender's private questions from here go."""
        return ConversationRef(private_folder(self.sender, self.channel.server or self.channel.id))


class Incoming(Trigger):
    """A message or a slash command, as a platform reads it. In `ambientChannels`, plain chatter too."""

    mentions_bot: bool = False
    replies_to_bot: bool = False
    may_lack_files: bool = False
    """A fuller copy of the message may exist."""
    outside_team: str | None = None
    """The author's company, when that is not the one that installed the bot."""
    reply_route: Json = {}
    typed: str | None = None
    """The sender's own part of a text that also holds a forwarded message, a link's preview or the like."""

    @property
    def type(self) -> MessageType:
        if self.channel.is_dm:
            return MessageType.DM
        if self.mentions_bot:
            return MessageType.MENTION
        return MessageType.REPLY if self.replies_to_bot else MessageType.GENERIC

    @property
    def said(self) -> Message:
        is_to_bot = self.type in (MessageType.DM, MessageType.MENTION)
        return self.message.model_copy(update={"is_to_bot": True}) if is_to_bot else self.message

    @property
    def named(self) -> tuple[Id, ...]:
        return tuple(
            person.id
            for person in self.message.mentions
            if self.typed is None or re.search(rf"@{re.escape(person.name)}(?![.-]?\w)", self.typed)
        )

    @property
    def destination(self) -> Destination:
        follows = "command" if self.message.is_command else "message"
        known = {"follows": follows, "outside_team": self.outside_team, "route": self.reply_route}
        return super().destination.model_copy(update=known)


class Reminder(Trigger):
    """Something that the agent scheduled, now due. Nobody typed it, and no platform knows its `ts`."""

    book: str
    """The book of the place where it was set. Its turn is refused if the audience has grown since."""
    repeats: bool = False
    is_chained: bool = False
    """Set by another reminder, and so able to go on for ever like one that repeats."""
    pings: tuple[Id, ...] = ()
    """Its owner and the people whom they named, if they can see its channel."""

    @property
    def named(self) -> tuple[Id, ...]:
        return tuple(person for person in self.pings if person != self.sender.id)

    @property
    def destination(self) -> Destination:
        return super().destination.model_copy(update={"pings": self.pings})

    @property
    def must_report_failure(self) -> bool:
        return True

    @property
    def fallback(self) -> str:
        return "" if self.repeats else self.message.text


class Decision(Trigger):
    """A tool call was approved or denied. Its `ts` is the click's, and its sender the one who asked."""

    approval: Id
    is_approved: bool
    decided_by: Person | None = None
    """Who clicked. An older release did not store that here."""
    origin: Reminder | Incoming = Field(union_mode="left_to_right")
    """What led to the call."""
    books: tuple[str, ...]
    """The books of the audience that the call was for. Its turn is refused if that has changed since."""
    reply_route: Json = {}

    @property
    def source(self) -> MessageRef | None:
        return self.origin.source

    @property
    def named(self) -> tuple[Id, ...]:
        return self.origin.named

    @property
    def other_people(self) -> tuple[Id, ...]:
        return (*self.named, self.decided_by.id) if self.decided_by else self.named

    @property
    def must_report_failure(self) -> bool:
        return True

    @property
    def fallback(self) -> str:
        if self.is_approved:
            return "That call was approved, but my model could not tell you what came of it."
        return "I have not made that call."

    @property
    def destination(self) -> Destination:
        outside_team = self.origin.destination.outside_team
        known = {"follows": "command", "outside_team": outside_team, "route": self.reply_route}
        return super().destination.model_copy(update=known)


def _known_command(name: str) -> str:
    if name not in COMMANDS:
        raise ValueError("there is no such command")
    return name


class Command(Value):
    """A word to the bot itself, which the agent never sees. Its answer is private."""

    name: Annotated[str, AfterValidator(_known_command)]
    incoming: Incoming
    """Who gave it and where, with `private` unset."""
    argument: str = ""
    """What was typed for the command's option."""
    target: Id | None = None
    """What a button is about. For Stop, the `ts` of the question whose answer it is on."""


class Revision(Value):
    """An edit, or with no text a deletion."""

    channel: Channel
    ts: Id
    text: str | None
    date: Date
    author: Id | None = None
    """Who made an edit."""
    said: Date | None = None
    """When the edited message was first said."""
    typed_lines: int | None = None
    title: str = ""
    """These two are as in a Message."""
    has_audio: bool = False

    def saying(self, spoken: str) -> Self:
        return self.model_copy(update=_with_spoken(self, spoken)) if spoken else self

    @classmethod
    def to(cls, message: Message, channel: Channel, date: datetime) -> Self:
        """Return the edit that gave the message its present text."""
        return cls(
            channel=channel,
            ts=message.ts,
            text=message.text,
            date=date,
            author=message.author.id,
            said=message.date,
            typed_lines=message.typed_lines,
            title=message.title,
            has_audio=message.has_audio,
        )


def _with_spoken(said: Message | Revision, spoken: str) -> Json:
    text = "\n".join(filter(None, [spoken, said.text]))
    return {"text": text, "typed_lines": None if said.typed_lines is None else said.typed_lines + 1}


def with_title(title: str, text: str) -> str:
    return f"{title}\n{text}" if title else text


def count_typed(typed: str, text: str) -> int | None:
    """Return a Message's `typed_lines`, for a text that begins with what was typed."""
    return None if typed == text else typed.count("\n") + bool(typed)


def now() -> datetime:
    return datetime.now(UTC)
