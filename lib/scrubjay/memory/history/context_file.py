"""`context.jsonl`: what the agent saw and did, written and read a turn at a time.

Each later prompt takes its history from this file. Every line has `type`, `date`, `conversation`, `book`,
`turn` (the question's `ts`) and a unique `id`. A line has `audience` where its conversation is a guest's, a
shared channel's, or that of someone who may not read the channel's history. In a folder of private questions
it has `channel`, the folder of the channel that was asked in. These are the types:

- `session` has `fresh` when nothing earlier carries over, and `quietFor` after a quiet spell.
- `message` has `role` and `text`. One that someone said has its log line's fields. The question has
  `messageType`, and `quotes` if it replies to someone.
- `reasoning` has `text`.
- `tool_call` has `callId`, `name` and `arguments`, and `tool_result` has `callId`, `content` and `ok`.
- `decision` has the `ts`, `user` and `userName` of the click on an approval's card, and `approved`.
- `compaction` has `summary`. `covers`, `people`, `channels`, `since` and `edits` say what it stands for, and
  `keepsFrom` is the oldest turn that it does not wholly cover.
- `error` has `error`, the kind of fault that ended the turn. A turn that never reached the model has only
  this line.
- `end` is the last line of a turn that ends in neither the agent's message nor an error.

A turn's last line has three more fields:

- `replies` has the `ts` of each message that the turn posted.
- `recalled` has the id of each memory that it was given, and `folder/ts` of each older message.
- `record` is what `scrubjay why` shows. Its `named` has the ids of the people whom the question mentioned,
  quoted or notified. Its `given` has a reference to each thing that the sources and tools gave the model,
  with a `source` and, where they apply, `id`, `version`, `label`, `people`, `message` and `place`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import NamedTuple, Self

from pydantic import AwareDatetime

from scrubjay.core.chat import Message, now
from scrubjay.core.json_text import SHAPE_ERRORS, Json, encode
from scrubjay.core.layout import ConversationRef, Folder, MessageRef, context_path
from scrubjay.memory.history.log import line_of, message_of
from scrubjay.memory.history.record import Reference, Stored, TurnRecord
from scrubjay.storage import older
from scrubjay.storage.journal import Journal, seconds_of, timestamp
from scrubjay.storage.store import Store

TURN_SECONDS = 3600
"""A turn's lines are written within this of each other, unless an operator runs it again."""


class Summary(Stored):
    """A `compaction` line.

    One from an older release has only its text, and covers all that came before it.
    """

    summary: str
    keeps_from: str = ""
    """The oldest turn with a message that the summary does not cover."""
    covers: list[str] = []
    """The ids of the messages and answers that it stands for."""
    people: list[str] = []
    channels: list[Folder] = []
    since: AwareDatetime | None = None
    edits: str = ""
    """A digest of the edits that those messages had, which shows when one more is made."""


class Step(NamedTuple):
    """One thing that the agent said or did."""

    kind: str
    """The line's type."""
    text: str
    tool: str = ""
    ok: bool = True


@dataclass(frozen=True)
class PastTurn:
    """One turn's lines, read as typed values. A purge or retention may have taken some of them."""

    folder: Folder
    lines: list[Json]
    """Oldest first. The last names the replies and has the record."""

    @classmethod
    def ending_with(cls, folder: Folder, last: Json, newest_first: Iterable[Json]) -> Self:
        """Pick one turn's lines. A question that an operator ran again has a turn for each run."""
        own = (line for line in newest_first if line.get("turn") == last["turn"])
        before = [line for line in dropwhile(lambda line: line != last, own) if line != last]
        return cls(folder, [last, *takewhile(lambda line: "replies" not in line, before)][::-1])

    @property
    def ending(self) -> str:
        """The id of its last line, which tells it from other runs of its question."""
        return str(self.lines[-1].get("id", ""))

    @property
    def id(self) -> str:
        """The `ts` of its question."""
        return str(self.lines[-1]["turn"])

    @property
    def ref(self) -> MessageRef:
        return MessageRef(self.folder, self.id)

    @property
    def conversation(self) -> str:
        return str(self.lines[-1].get("conversation"))

    @property
    def channel(self) -> Folder:
        """Where it was asked, which for a private question is not where it is kept."""
        return channel_of(self.folder, self.lines[-1])

    @cached_property
    def written(self) -> float:
        """In Unix time, or 0 if that is unknown."""
        with suppress(*SHAPE_ERRORS):
            return seconds_of(self.lines[-1].get("loggedAt") or self.lines[-1]["date"])
        return 0

    @property
    def replies(self) -> list[str]:
        replies = self.lines[-1].get("replies")
        return list(map(str, replies)) if isinstance(replies, list) else []

    @property
    def answer_id(self) -> str:
        """What a tombstone calls all that the agent said and did in it."""
        return f"{self.id}:message"

    @property
    def summary_id(self) -> str:
        return f"{self.id}:compaction"

    @property
    def error(self) -> str:
        return str(self.lines[-1].get("error", ""))

    @property
    def session(self) -> Json:
        return next((line for line in self.lines if line.get("type") == "session"), {})

    @cached_property
    def record(self) -> TurnRecord | None:
        """None for a turn in format 1."""
        with suppress(*SHAPE_ERRORS):
            return TurnRecord.model_validate(older.turn_record(self.lines[-1].get("record")))
        return None

    @cached_property
    def given(self) -> list[Reference]:
        unrecorded = map(Reference.model_validate, older.unrecorded_references(self.lines))
        return [*(self.record.given if self.record else ()), *unrecorded]

    @cached_property
    def messages(self) -> list[Message]:
        """What people had said since the turn before, and last the question."""
        found = []
        for line in self.lines:
            with suppress(*SHAPE_ERRORS):
                if line["type"] == "message" and "ts" in line:
                    found.append(message_of(line))
        return sorted(found, key=lambda message: (message.ts == self.id, message.order))

    @property
    def question(self) -> Message | None:
        """None for a turn that never reached the model."""
        return next((message for message in self.messages[-1:] if message.ts == self.id), None)

    @cached_property
    def steps(self) -> list[Step]:
        steps, tools = [], {}
        for line in (line for line in self.lines if "ts" not in line):
            kind, call = str(line.get("type")), str(line.get("callId"))
            if kind == "tool_call":
                tools[call] = str(line.get("name"))
            if kind in ("message", "reasoning", "tool_call", "tool_result"):
                text = next((line[key] for key in ("text", "arguments", "content") if key in line), "")
                steps.append(Step(kind, str(text), tools.get(call, ""), bool(line.get("ok", True))))
        return steps

    @cached_property
    def summary(self) -> Summary | None:
        for line in reversed(self.lines):
            with suppress(*SHAPE_ERRORS):
                if line["type"] == "compaction":
                    return Summary.model_validate(line)
        return None


class ContextFile(Journal):
    def __init__(self, store: Store, folder: Folder) -> None:
        super().__init__(store, context_path(folder), key="id")
        self.folder = folder

    def turns_of(self, conversation: ConversationRef, audience: str, max_bytes: int) -> Iterator[PastTurn]:
        """Yield one audience's turns in a conversation, newest first, reading no more than is asked for."""
        name, unfinished = str(conversation), dict[str, list[Json]]()
        for byte_range in self.byte_ranges():
            for line in byte_range.holding(encode(name)):
                is_wanted = (
                    line.get("conversation") == name and line.get("audience", line.get("book")) == audience
                )
                if is_wanted and "turn" in line:
                    unfinished.setdefault(str(line["turn"]), []).insert(0, line)
            max_bytes -= len(byte_range.block)
            for turn in [PastTurn(self.folder, lines) for lines in unfinished.values()]:
                # A turn's lines are added together, so it is whole once the read has passed that moment.
                if byte_range.back_to >= turn.written and max_bytes > 0:
                    break
                del unfinished[turn.id]
                yield turn
            if max_bytes <= 0:
                return
        yield from (PastTurn(self.folder, lines) for lines in unfinished.values())

    def find_turn(self, ts: str, since: float = 0, ending: str = "") -> PastTurn | None:
        """Find the turn that answered this message, or posted it: the latest, or the one with this `ending`.

        The search ends at the Unix time `since`.
        """
        last: Json | None = None
        turn, lines = None, list[Json]()
        for byte_range in self.byte_ranges():
            ends = (line for line in byte_range.holding(encode(ts)) if _ends_turn_of(line, ts))
            if last := last or next((line for line in ends if ending in ("", line.get("id"))), None):
                lines += byte_range.holding(encode(last["turn"]))
                turn = PastTurn.ending_with(self.folder, last, lines)
                since = turn.written - TURN_SECONDS
            # The question comes before all that the agent did.
            if byte_range.back_to < since or (turn and turn.question):
                break
        return turn


def _ends_turn_of(line: Json, ts: str) -> bool:
    replies = line.get("replies")
    return "turn" in line and isinstance(replies, list) and ts in (line["turn"], *replies)


def channel_of(folder: Folder, line: Json) -> Folder:
    """Return the channel that a line of this folder's context came from."""
    return Folder(channel) if isinstance(channel := line.get("channel"), str) else folder


def turns_among(folder: Folder, lines: Iterable[Json]) -> Iterator[PastTurn]:
    """Group a whole file's lines, oldest first. Those of two threads may alternate."""
    latest: dict[str, list[Json]] = {}
    for line in (line for line in lines if "turn" in line):
        own = latest.setdefault(name := str(line.get("conversation")), [])
        if own and own[-1]["turn"] != line["turn"]:
            yield PastTurn(folder, own)
            own = latest[name] = []
        own.append(line)
        if "replies" in line:
            yield PastTurn(folder, latest.pop(name))
    yield from (PastTurn(folder, own) for own in latest.values())


class TurnLines:
    """Writes one turn's lines. Their ids are the same in every attempt at it, so none is written twice."""

    def __init__(self, conversation: ConversationRef, turn: str, **shared: object) -> None:
        """Every line gets the fields in `shared`."""
        self._conversation = str(conversation)
        self._shared = shared
        self._turn = turn
        self._counts: Counter[str] = Counter()
        self.lines: list[Json] = []

    def add(self, kind: str, date: datetime | None = None, **fields: object) -> None:
        self._counts[kind] += "id" not in fields
        self.lines.append(
            {
                "type": kind,
                "date": timestamp(date or now()),
                "conversation": self._conversation,
                "id": f"{self._turn}:{kind}:{self._counts[kind]}",
                **self._shared,
                "turn": self._turn,
                **fields,
            }
        )

    def add_said(self, message: Message, **fields: object) -> None:
        role = "assistant" if message.is_own else "user"
        said = {name: value for name, value in line_of(message).items() if name != "date"}
        self.add("message", message.date, id=f"{self._turn}:said:{message.ts}", role=role, **said, **fields)
