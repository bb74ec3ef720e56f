"""What is kept about a conversation between its turns, besides its lines, and the lease that orders them."""

import time
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, model_validator

from scrubjay.core.layout import ConversationRef
from scrubjay.memory.workspace import Workspace
from scrubjay.storage import older
from scrubjay.storage.collection import copied
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import Records

ANSWERED_SECONDS = 2 * 24 * 3600
"""How long a question is known to be answered. Slack may retry an event for a day."""
KEPT_OWN_MESSAGES = 200


class ConversationState(BaseModel):
    answered: dict[str, float] = {}
    own_messages: list[str] = []
    last_turn: AwareDatetime | None = None
    fresh_since: AwareDatetime | None = None
    fresh_wanted: AwareDatetime | None = None
    """When `/new` was given in the middle of a turn. The first question after that starts afresh."""
    read_outside_text: bool = False
    """Whether the conversation has held a file, a page or a tool's result since it last started afresh.

    It outlasts the turn, since an answer may repeat that text.
    """
    heard_others: bool = False
    """Whether it has held notes or other people's words since then.

    This is kept only where one person talks to the bot.
    """

    _upgrade = model_validator(mode="before")(older.conversation_state)

    def start_afresh(self, date: datetime) -> None:
        if self.fresh_since is None or date > self.fresh_since:
            self.fresh_since, self.read_outside_text, self.heard_others = date, False, False

    def want_fresh(self, date: datetime) -> None:
        self.fresh_wanted = max(date, self.fresh_wanted or date)

    def fresh_for(self, asked: datetime) -> datetime | None:
        """Return when the conversation last started afresh, for a question of this date."""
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
"""Which questions were answered, when each conversation last started afresh, and whether it holds outside
text. If it is lost, a thread loses its earlier turns, `/new` is undone, and a late retry may be answered
again.
"""


def lease_name(conversation: ConversationRef) -> str:
    return f"{CONVERSATIONS.name}/{conversation}"


def conversation_lease(
    workspace: Workspace, conversation: ConversationRef, wait_seconds: float = 0, is_likely_free: bool = False
) -> Lease:
    name, seconds = lease_name(conversation), workspace.config.lease_seconds
    return Lease(workspace.store, name, seconds, wait_seconds=wait_seconds, is_likely_free=is_likely_free)
