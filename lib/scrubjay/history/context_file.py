"""`context.jsonl`: what the agent saw and did."""

from collections import Counter
from datetime import datetime

from scrubjay.chat import Message, now
from scrubjay.history.log import line_of
from scrubjay.layout import ConversationRef, Folder, context_path
from scrubjay.storage.journal import Journal, timestamp
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json


class ContextFile(Journal):
    def __init__(self, store: Store, folder: Folder) -> None:
        super().__init__(store, context_path(folder), key="id")


def said_id(line: Json) -> str:
    """What a tombstone calls a line's text. Only what someone said in the chat has a `ts`."""
    return str(line.get("ts") or f"{line.get('turn')}:{line.get('type')}")


class TurnLines:
    """One turn's lines. Their ids are the same in every attempt at it, so none is written twice."""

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
        # Named for the message, which a later turn gives again if this one fails.
        self.add(
            "message", message.date, id=f"{self._conversation}:{message.ts}", role=role, **said, **fields
        )
