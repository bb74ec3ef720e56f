"""What is kept about a conversation between its turns."""

import time
from datetime import UTC, datetime
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from scrubjay.layout import ConversationRef
from scrubjay.storage.collection import copied
from scrubjay.storage.records import Records

ANSWERED_SECONDS = 2 * 24 * 3600
"""Slack may retry an event for a day."""
KEPT_OWN_MESSAGES = 200
SPARE_HELD_MESSAGES = 300


class AgentConversation(BaseModel):
    id: str = ""
    """Empty once Letta has lost it."""
    agent: str = ""
    holds: list[str] = []
    """The latest messages that it has been given, by `ts`."""
    needs_recap: bool = False
    """It takes the place of a lost one, and has yet to be told what that held."""
    tokens: int = 0
    """Its size when the model last read it, with that turn's system prompt. 0 if unknown."""

    def note_given(self, given: list[str], replies: list[str], window: int) -> None:
        self.needs_recap = self.needs_recap and not given
        self.holds = list(dict.fromkeys(self.holds + given + replies))[-window - SPARE_HELD_MESSAGES :]


class ConversationState(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)

    by_audience: dict[str, AgentConversation] = Field(default={}, alias="by_book")
    """By an Audience's key. A channel whose audience changes leaves its Letta conversation behind."""
    retired: list[str] = []
    """Earlier Letta conversations, which a purge must still find."""
    answered: dict[str, float] = {}
    own_messages: list[str] = []
    last_turn: AwareDatetime | None = None
    fresh_since: AwareDatetime | None = None
    fresh_wanted: AwareDatetime | None = None
    """When `/new` was given in the middle of a turn. The first question after that starts afresh."""
    read_outside_text: bool = False
    """Since it last started afresh. A rebuilt conversation may carry that on in a summary."""
    heard_others: bool = False
    """The same for notes and other people's words. It is kept only where one person talks to the bot."""

    @model_validator(mode="before")
    @classmethod
    def _assume_others_were_heard(cls, saved: Any) -> Any:
        """A conversation that was stored before `heard_others` existed may hold anyone's words."""
        if isinstance(saved, dict) and saved.get("by_book"):
            return {"heard_others": True} | saved
        return saved

    def begin(self, audience: str, conversation: AgentConversation) -> None:
        if self.by_audience.get(audience) != conversation:
            self.lose(audience)
            self.by_audience[audience] = conversation

    def lose(self, audience: str) -> None:
        """The next turn rebuilds the conversation from `context.jsonl`."""
        if old := self.by_audience.get(audience):
            self.retired += filter(None, [old.id])
            self.by_audience[audience] = AgentConversation()

    def lose_all(self) -> None:
        for audience in list(self.by_audience):
            self.lose(audience)

    def restore(self, audience: str, conversation: AgentConversation) -> None:
        """Go back to one that was given up in vain."""
        self.begin(audience, conversation)
        self.retired = [old for old in self.retired if old != conversation.id]

    def start_afresh(self, date: datetime) -> None:
        if self.fresh_since is None or date > self.fresh_since:
            self.retired += [old.id for old in self.by_audience.values() if old.id]
            self.by_audience, self.fresh_since = {}, date
            self.read_outside_text = self.heard_others = False

    def want_fresh(self, date: datetime) -> None:
        self.fresh_wanted = max(date, self.fresh_wanted or date)

    def fresh_for(self, asked: datetime) -> datetime | None:
        """`fresh_since`, as a question of this date must find it."""
        wanted = self.fresh_wanted if self.fresh_wanted and self.fresh_wanted < asked else None
        return max(filter(None, [self.fresh_since, wanted]), default=None)

    def has_answered(self, ts: str, since: float = 0) -> bool:
        return self.answered.get(ts, -1) >= since

    def note_answered(self, ts: str, own_messages: list[str]) -> None:
        now = time.time()
        self.answered = {old: when for old, when in self.answered.items() if when > now - ANSWERED_SECONDS}
        self.answered[ts] = now
        self.last_turn = datetime.fromtimestamp(now, UTC)
        self.own_messages = list(dict.fromkeys(self.own_messages + own_messages))[-KEPT_OWN_MESSAGES:]


CONVERSATIONS = Records("conversations", copied, ConversationState)


def lease_name(conversation: ConversationRef) -> str:
    return f"{CONVERSATIONS.name}/{conversation}"
