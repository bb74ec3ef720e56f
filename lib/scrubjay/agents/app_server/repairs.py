"""Changes to a conversation's stored messages, in the form that the server's files have them. No I/O."""

import secrets
from itertools import dropwhile

from scrubjay.text.json_text import Json

_NOTE = "<system-reminder>"


def without_failed_turn(messages: list[Json], before: list[str], keep_steps: bool) -> list[Json]:
    """`before` has the ids from when the turn began. Its steps stay up to its last tool result."""
    earlier = set(before)
    own = [message for message in messages if message["id"] not in earlier]
    was_compacted = any("compaction" in message.get("metadata", {}) for message in own)
    steps = dropwhile(lambda message: message["role"] != "toolResult" or message["isError"], reversed(own))
    kept = list(steps)[::-1] if keep_steps and not was_compacted else []
    return [message for message in messages if message["id"] in earlier] + kept


def without_notes(messages: list[Json]) -> list[Json]:
    """In an agent's conversation the server adds notes, with the agent's id and path, to people's words."""
    cleaned = [
        message | {"content": [part for part in message["content"] if not _is_note(part)]}
        if message["role"] == "user"
        else message
        for message in messages
    ]
    return [message for message in cleaned if message["content"]]


def with_call_id_freed(messages: list[Json], call_id: str) -> list[Json]:
    """Renames the answered calls that have this id: the server drops a result whose id it holds already."""
    name = call_id
    for message in reversed(messages):
        if message.get("toolCallId") == call_id:
            # Mistral takes nine letters or digits, and nothing else.
            name = message["toolCallId"] = secrets.token_hex(5)[:9]
        for part in message["content"]:
            if part["type"] == "toolCall" and part["id"] == call_id:
                part["id"] = name
    return messages


def _is_note(part: Json) -> bool:
    return str(part.get("text", "")).lstrip().startswith(_NOTE)
