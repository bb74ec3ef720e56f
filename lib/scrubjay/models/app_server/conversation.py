"""A conversation on an App Server, from its creation to the emptying of its files.

It belongs to no agent. An agent's system prompt is shared by all of its conversations, and the server adds
notes to them that small models recite. A conversation without an agent has a system prompt of its own.

Version 0.34 has no command that deletes a conversation. It does read a conversation's files again when their
record has changed, so they are emptied through its file commands.
"""

import base64
import logging
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath
from typing import Self

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode_object, encode
from scrubjay.models.agent import STOP_SECONDS, AgentError, AgentUnavailable, ToolSpec
from scrubjay.models.app_server.connection import Connection, Refused

logger = logging.getLogger(__name__)

OTHER_VERSION = (
    "The Letta App Server does not keep a conversation as version 0.34 does, so a turn cannot be given "
    "a prompt of its own. Run letta==0.34.12 there."
)
_NOT_EMPTIED = (
    "The App Server's files of conversation %s are not where version 0.34 keeps them, so they were not "
    "emptied. Delete them from its disk by hand."
)
_QUIET = {"recover_approvals": False, "force_device_status": False}
_PAGE_SIZE = 100


def storage_folder(connection: Connection, agent_id: str) -> PurePosixPath:
    """Find the server's files. It tells only of an agent's memory, which is in STORAGE/memfs/AGENT/memory."""
    runtime = {"agent_id": agent_id, "conversation_id": "default"}
    connection.ask("sync", runtime=runtime, recover_approvals=False, force_device_status=True)
    statuses = [frame.get("device_status") or {} for frame in connection.take_unread()]
    memory = next(filter(None, (status.get("memory_directory") for status in statuses)), "")
    return PurePosixPath(memory).parent.parent.parent


class Conversation:
    def __init__(self, connection: Connection, name: str, storage: Callable[[], PurePosixPath]) -> None:
        """Refer to an existing conversation.

        `storage` finds the server's files, and is called only when needed.
        """
        self.connection, self.id, self._storage = connection, name, cache(storage)
        self.runtime: Json = {"agent_id": None, "conversation_id": name}

    @property
    def _record(self) -> PurePosixPath:
        folder = base64.urlsafe_b64encode(f"conversation:{self.id}".encode()).decode().rstrip("=")
        return self._storage() / "conversations" / folder / "conversation.json"

    @property
    def _messages(self) -> PurePosixPath:
        return self._record.with_name("messages.jsonl")

    @classmethod
    def create(
        cls,
        connection: Connection,
        storage: Callable[[], PurePosixPath],
        body: Json,
        tools: Sequence[ToolSpec],
    ) -> Self:
        """Create one that offers these tools and none of the server's.

        By default the model gets a shell, and nobody is asked. Each restriction below has a gap (a restart,
        a turn that the server starts itself), so all of them are applied.
        """
        names = [tool.name for tool in tools]
        # Without `auto_background` off, a slow tool's result starts a new turn, which no allowlist covers.
        definitions = [vars(tool) | {"auto_background": False} for tool in tools]
        created = connection.ask(
            "runtime_start",
            create_conversation={"body": body},
            mode="strict",
            skill_sources=[],
            wait_for_replay=True,
            external_tools=[{"tools": definitions}] if definitions else [],
            execution_settings={
                "tools": names,
                "allowed_tools": names,
                "disallowed_tools": [],
                "disable_memory_guard": False,
            },
            **_QUIET,
        )["conversation"]
        if created.get("agent_id") or created.get("system") != body["system"]:
            raise AgentError(OTHER_VERSION)
        conversation = cls(connection, created["id"], storage)
        connection.ask("update_toolset", runtime=conversation.runtime, toolset_preference="none")
        return conversation

    def abort(self) -> bool:
        """Stop its turn, and return whether one was running."""
        return bool(self.connection.ask("abort_message", runtime=self.runtime)["aborted"])

    def finish(self, outcome: Json) -> None:
        """Mark the answer as whole. Stored messages do not show that, nor whether a tool failed."""
        body = {"tags": [encode(outcome).decode()]}
        self.connection.ask("conversation_update", conversation_id=self.id, body=body)

    def replies(self) -> list[Json]:
        """Return the stored messages that followed the input, oldest first."""
        return [each for each in self._newest_first() if each["message_type"] != "user_message"][::-1]

    def free_call_id(self, call_id: str) -> None:
        """Rename the answered calls that have this id, since the server drops a result whose id it holds."""
        header, *rows = map(decode_object, filter(None, self._read(self._messages).split("\n")))
        name = call_id
        for message in reversed(
            {row["message"]["id"]: row["message"] for row in rows if "message" in row}.values()
        ):
            if message.get("toolCallId") == call_id:
                # Mistral takes nine letters or digits, and nothing else.
                name = message["toolCallId"] = secrets.token_hex(5)[:9]
            for part in message["content"]:
                if part["type"] == "toolCall" and part["id"] == call_id:
                    part["id"] = name
        self._write(self._messages, "".join(f"{encode(line).decode()}\n" for line in (header, *rows)))
        self._write(self._record, self._read(self._record) + "\n")

    def delete(self, tag: str = "") -> None:
        """Empty its files. Raises AgentUnavailable while its model has not stopped.

        Older releases named a conversation by its id and a `tag`, since an agent's ids can be used again.
        """
        try:
            record = decode_object(self._read(self._record))
        except Malformed:
            # Behind a damaged record are messages that nobody can use, and that a purge must not leave.
            self._write(self._messages, "")
            return self._write(self._record, "")
        except Refused:
            with suppress(Refused):
                self.connection.ask("conversation_retrieve", conversation_id=self.id)
                logger.warning(_NOT_EMPTIED, self.id)
            return None
        if tag and tag not in (record.get("tags") or ()):
            return None
        self.runtime["agent_id"] = agent_id = record.get("agent_id")
        self._stop()
        self._write(self._messages, "")
        if agent_id:
            # An agent's conversation has this second copy, also when reflection is off.
            self._write(self._storage().parent / "transcripts" / agent_id / self.id / "transcript.jsonl", "")
        # The record goes last, because nothing finds a conversation that has lost its mark.
        kept = {name: record.get(name) for name in ("id", "agent_id", "agent_free", "model", "created_at")}
        empty = {"system": "", "in_context_message_ids": [], "archived": True, "hidden": True}
        self._write(self._record, encode(kept | empty).decode())
        if not agent_id:
            # The server lists every restricted conversation in one file, which it rewrites for each new one.
            self.connection.ask("runtime_start", conversation_id=self.id, mode="unrestricted", **_QUIET)
        return None

    def _stop(self) -> None:
        """Stop a running turn, and drop input that the server kept over a restart.

        Either would write again.
        """
        deadline = time.monotonic() + STOP_SECONDS
        while self._drop_queued() or self.abort():
            if time.monotonic() > deadline:
                # The server notices an abort only when the model next sends something.
                raise AgentUnavailable("A run on the Letta App Server has not stopped yet.")
            time.sleep(0.05)

    def _drop_queued(self) -> bool:
        self.connection.ask("sync", runtime=self.runtime, recover_approvals=False)
        queues = [
            frame["queue"] for frame in self.connection.take_unread() if frame["type"] == "update_queue"
        ]
        waiting = queues[-1] if queues else []
        # This command wants an agent's id, and the server files a conversation that has none under this one.
        runtime = self.runtime | {"agent_id": self.runtime["agent_id"] or "__unknown__"}
        for item in waiting:
            # Refused if it has started in the meantime.
            with suppress(Refused):
                self.connection.ask("remove_queue_item", runtime=runtime, item_id=item["id"])
        return bool(waiting)

    def _newest_first(self) -> Iterator[Json]:
        query: Json = {"limit": _PAGE_SIZE}
        while True:
            page = self.connection.ask("conversation_messages_list", conversation_id=self.id, query=query)
            yield from page["messages"]
            if not page["has_more"]:
                return
            query["before"] = page["next_before"]

    def _read(self, path: PurePosixPath) -> str:
        return str(self.connection.ask("read_file", path=str(path))["content"])

    def _write(self, path: PurePosixPath, content: str) -> None:
        self.connection.ask("write_file", path=str(path), content=content)
