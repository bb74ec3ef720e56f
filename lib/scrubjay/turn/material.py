"""All that a turn would tell a model with no limits. No I/O."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scrubjay.agents.agent import Description, Image, ToolSpec
from scrubjay.chat import Message, Place, Trigger
from scrubjay.history.attachments import FileText
from scrubjay.history.recap import Recap
from scrubjay.layout import MessageRef
from scrubjay.memory.knowledge.library import Passage
from scrubjay.memory.record import Memory
from scrubjay.memory.unlearned import is_unlearned, line_id
from scrubjay.settings import Settings
from scrubjay.turn.archive import Found
from scrubjay.turn.conversation import AgentConversation
from scrubjay.turn.model_limits import Limits
from scrubjay.turn.prompt import Remembered, Rule

MAX_RECALLED_LINES = 6


class Files(NamedTuple):
    texts: Sequence[tuple[str, FileText]] = ()
    images: Sequence[Image] = ()


class Said(NamedTuple):
    question: Message
    recent: Sequence[Message] = ()
    unheld: Sequence[Message] = ()
    """Those of the recent messages that the conversation does not hold yet."""
    quoted: Message | None = None


class Recalled(NamedTuple):
    """For this turn's system prompt, and no other's. All of it has passed the turn's audience."""

    people: Sequence[Remembered] = ()
    notes: Sequence[Memory] = ()
    rules: Sequence[Rule] = ()
    """The widest first."""
    sources: Mapping[str, str] = MappingProxyType({})
    """Where some of the memories were learned, by id."""
    authors: Mapping[str, str] = MappingProxyType({})
    """Who each note is by, with their standing, by id."""
    has_knowledge: bool = False
    passages: Sequence[Passage] = ()
    lines: Sequence[Found] = ()
    """From the past of this channel and the public ones. Like the passages, best first."""

    @property
    def ids(self) -> list[str]:
        """Each line's is its MessageRef."""
        memories = *(fact for known in self.people for fact in known.facts), *self.notes
        return [*(each.id for each in memories), *(str(each.ref) for each in self.lines)]

    @property
    def has_memory(self) -> bool:
        return bool(self.ids or self.passages)

    @property
    def unlearned_ids(self) -> list[str]:
        return [fact.id for known in self.people for fact in known.facts if is_unlearned(fact)]

    def without(self, ids: Collection[str]) -> "Recalled":
        people = [known._replace(facts=[f for f in known.facts if f.id not in ids]) for known in self.people]
        return self._replace(people=people)

    def besides(self, recent: Collection[MessageRef]) -> "Recalled":
        """What is among the recent messages is given once."""
        lines = [each for each in self.lines if each.ref not in recent][:MAX_RECALLED_LINES]
        return self.without(set(map(line_id, recent)))._replace(lines=lines)

    def without_memory(self) -> "Recalled":
        people = [known._replace(facts=[]) for known in self.people]
        return self._replace(notes=[], people=people, passages=[], lines=[])


@dataclass(frozen=True)
class Material:
    trigger: Trigger
    place: Place
    settings: Settings
    agent: Description
    limits: Limits
    said: Said
    recalled: Recalled
    conversation: AgentConversation = field(default_factory=AgentConversation)
    tools: Sequence[ToolSpec] = ()
    added_tools: Sequence[ToolSpec] = ()
    """The operator's. If they do not all fit, the model gets the `finders` and the likeliest."""
    likeliest_tools: Callable[[], Sequence[ToolSpec]] = tuple
    suggested_tool: str = ""
    """One that the question plainly has to do with."""
    finders: Sequence[ToolSpec] = ()
    may_edit_other_servers: bool = False
    """The asker may have `memory.md` edited, and the bot is in more than one server."""
    recap: Recap = field(default_factory=Recap)
    last_turn: datetime | None = None
    context_count: int = 0
    """How many recent messages were asked for."""
    zone: ZoneInfo | None = None
    earlier_files: Files = field(default_factory=Files)
    files: Files = field(default_factory=Files)
