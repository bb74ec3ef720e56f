"""What a conversation held, read back from `context.jsonl` when Letta has lost it."""

from contextlib import suppress
from typing import NamedTuple

from scrubjay.chat import Message, Person
from scrubjay.history.context_file import ContextFile, said_id
from scrubjay.history.log import message_of
from scrubjay.history.revisions import Revisions, revised
from scrubjay.layout import ConversationRef, Folder, MessageRef
from scrubjay.policy import LogRule
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS

MAX_RECAP_CHARACTERS = 60_000
SEARCH_BYTES = 8 * 1024 * 1024


class Recap(NamedTuple):
    summary: str = ""
    messages: tuple[Message, ...] = ()


def read_recap(
    store: Store, rule: LogRule, folder: Folder, conversation: ConversationRef, audience: str, bot: Person
) -> Recap:
    """The last summary, and the latest of the messages after it. `audience` is an Audience's key."""
    summary, room = "", MAX_RECAP_CHARACTERS
    messages: list[Message] = []
    for line in ContextFile(store, folder).newest_first(SEARCH_BYTES):
        if (line.get("conversation"), line.get("audience", line.get("book"))) != (
            str(conversation),
            audience,
        ):
            continue
        if rule.tombstones.withhold(MessageRef(folder, said_id(line))):
            continue
        if line.get("type") == "compaction":
            summary = str(line.get("summary", ""))
            break
        if line.get("type") == "session" and line.get("fresh"):
            break
        if line.get("type") == "message" and room > 0:
            with suppress(*SHAPE_ERRORS):
                message = message_of({"ts": "answer", "user": bot.id} | line)
                messages.append(message.model_copy(update={"is_own": line.get("role") == "assistant"}))
                room -= len(message.text) + 100
    allowed = (message for message in reversed(messages) if rule.may_record(folder, message))
    return Recap(summary, tuple(revised(allowed, Revisions(store, folder).overlay(SEARCH_BYTES))))
