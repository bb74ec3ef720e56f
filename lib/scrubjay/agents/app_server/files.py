"""The files in which the server keeps a conversation, reached through its file commands.

Version 0.34 has no command that changes a conversation's system prompt, removes a message or deletes a
conversation. It does read a conversation's files again when their record has changed. Only this module
knows where they are and what a row of messages looks like.
"""

import base64
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from scrubjay.agents.agent import AgentUnavailable, ConversationLost
from scrubjay.agents.app_server.connection import Connection, Refused
from scrubjay.errors import Malformed
from scrubjay.text.json_text import SHAPE_ERRORS, Json, decode_object, encode


def storage_folder(connection: Connection, agent_id: str) -> PurePosixPath:
    """The server tells only of an agent's memory, which is in STORAGE/memfs/AGENT/memory."""
    runtime = {"agent_id": agent_id, "conversation_id": "default"}
    connection.ask("sync", runtime=runtime, recover_approvals=False, force_device_status=True)
    statuses = [frame.get("device_status") or {} for frame in connection.take_unread()]
    memory = next(filter(None, (status.get("memory_directory") for status in statuses)), "")
    return PurePosixPath(memory).parent.parent.parent


def folder_name(conversation_id: str) -> str:
    return base64.urlsafe_b64encode(f"conversation:{conversation_id}".encode()).decode().rstrip("=")


class ConversationFiles:
    def __init__(self, connection: Connection, storage: PurePosixPath, conversation_id: str) -> None:
        self._connection = connection
        self._id = conversation_id
        self._home = storage.parent
        self._record = storage / "conversations" / folder_name(conversation_id) / "conversation.json"
        self._messages = self._record.with_name("messages.jsonl")
        self._record_text = ""
        self.has_damaged_record = False

    def read_record(self) -> Json:
        """Empty if the file is missing or damaged."""
        try:
            self._record_text = self._read(self._record)
            return decode_object(self._record_text)
        except (Refused, Malformed) as error:
            self.has_damaged_record = isinstance(error, Malformed)
            return {}

    def write_record(self, record: Json) -> None:
        """Unless somebody has changed it since it was read."""
        if (text := encode(record).decode()) == self._record_text:
            return
        try:
            self._connection.ask(
                "edit_file", file_path=str(self._record), old_string=self._record_text, new_string=text
            )
        except Refused:
            # The reason quotes the record, which holds a person's memory.
            raise AgentUnavailable("The Letta App Server did not let a conversation be changed.") from None
        self._record_text = text

    def rewrite_messages(self, ids: Sequence[str], change: Callable[[list[Json]], list[Json]]) -> list[str]:
        """Keep only what `change` makes of these messages. Returns their ids, for the record."""
        try:
            header, *rows = map(decode_object, filter(None, self._read(self._messages).split("\n")))
            by_id = {row["message"]["id"]: row for row in rows if "message" in row}
            kept = change([by_id[name]["message"] for name in ids if name in by_id])
        except (Refused, Malformed, *SHAPE_ERRORS):
            if not ids:
                return []
            raise ConversationLost("The Letta App Server's copy of this conversation is damaged.") from None
        lines = [header, *(by_id[message["id"]] | {"message": message} for message in kept)]
        self._write(self._messages, "".join(f"{encode(line).decode()}\n" for line in lines))
        return [message["id"] for message in kept]

    def empty_messages(self) -> None:
        self._write(self._messages, "")

    def empty_reflection_copy(self, agent_id: str) -> None:
        """An agent's conversation has this second copy, also when reflection is off."""
        self._write(self._home / "transcripts" / agent_id / self._id / "transcript.jsonl", "")

    def empty_record(self) -> None:
        self._write(self._record, "")

    def _read(self, path: PurePosixPath) -> str:
        return str(self._connection.ask("read_file", path=str(path))["content"])

    def _write(self, path: PurePosixPath, content: str) -> None:
        self._connection.ask("write_file", path=str(path), content=content)
