"""A conversation on the server, and the turns that it has begun and finished.

It belongs to no agent. An agent's system prompt is shared by all of its conversations, and the server adds
notes to them that small models recite. A conversation without one has a system prompt of its own.
"""

import hashlib
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from scrubjay.agents.agent import STOP_SECONDS, AgentError, AgentUnavailable, ConversationLost, Request
from scrubjay.agents.app_server import repairs
from scrubjay.agents.app_server.connection import REPLY_SECONDS, Connection, Refused
from scrubjay.agents.app_server.files import ConversationFiles
from scrubjay.agents.app_server.profile import Profile
from scrubjay.text.json_text import Json

logger = logging.getLogger(__name__)

_IDS = "in_context_message_ids"
# Our own fields in the server's record, which it keeps as they are.
_BEGUN, _FINISHED = "scrubjay_begun", "scrubjay_finished"
_FINISHED_KEPT = 20
_NOT_EMPTIED = (
    "The App Server's files of conversation %s are damaged, or not where version 0.34 keeps them, so they "
    "were not emptied. Delete them from its disk by hand."
)
OTHER_VERSION = (
    "The Letta App Server does not keep a conversation as version 0.34 does, so a turn cannot be given "
    "a prompt of its own. Run letta==0.34.12 there."
)


def create_conversation(connection: Connection, model: str) -> str:
    """Returns a handle: the id, and a random tag that the conversation must bear.

    The server numbers an agent's conversations from 1, so after a reset an old id names someone else's.
    """
    body = {"model": model, "system": "", "tags": [tag := secrets.token_hex(8)]}
    reply = connection.ask(
        "runtime_start",
        create_conversation={"body": body},
        recover_approvals=False,
        force_device_status=False,
    )
    return f"{reply['conversation']['id']}.{tag}"


def abort(connection: Connection, handle: str) -> None:
    name, _, tag = handle.partition(".")
    if runtime := _runtime_of(connection, name, tag):
        connection.ask("abort_message", runtime=runtime)


def _runtime_of(connection: Connection, name: str, tag: str) -> Json | None:
    """Asks the server and not its files. None if it has no such conversation."""
    with suppress(Refused):
        record = connection.ask("conversation_retrieve", conversation_id=name)["conversation"]
        if tag in (record.get("tags") or ()):
            return {"agent_id": record["agent_id"], "conversation_id": name}
    return None


def turn_id(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]


class Conversation:
    def __init__(self, connection: Connection, storage: PurePosixPath, handle: str) -> None:
        self.connection = connection
        self.id, _, self._tag = handle.partition(".")
        self._files = ConversationFiles(connection, storage, self.id)
        self._record = self._files.read_record()

    @property
    def runtime(self) -> Json:
        return {"agent_id": self._record.get("agent_id"), "conversation_id": self.id}

    @property
    def has_record(self) -> bool:
        return bool(self._record)

    @property
    def is_known(self) -> bool:
        return self._tag in (self._record.get("tags") or ())

    def abort(self) -> bool:
        """Whether a turn was running."""
        return bool(self.connection.ask("abort_message", runtime=self.runtime)["aborted"])

    def make_idle(self, seconds: float = STOP_SECONDS) -> None:
        """Stop a turn left running, and drop input that the server kept over a restart.

        Either would run before our turn, and its frames would pass for ours.
        """
        deadline = time.monotonic() + seconds
        while self._drop_queued() or self.abort():
            if time.monotonic() > deadline:
                # The server notices an abort only when the model next sends something.
                raise ConversationLost("An earlier run in this conversation has not stopped.")
            time.sleep(0.05)
        self._record = self._files.read_record()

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

    def begin(self, turn: str, profile: Profile, request: Request) -> None:
        """Give the conversation this turn's system prompt, and prove that the server has taken it."""
        self.settle(turn)
        self._save(
            system=request.system_prompt(profile.system_prompt),
            model=profile.model,
            model_settings=profile.settings_for(request.max_answer_tokens),
            **{_BEGUN: {"turn": turn, "before": self._record[_IDS], "attempt": secrets.token_hex(8)}},
        )
        loaded = self.connection.ask("conversation_retrieve", conversation_id=self.id)["conversation"]
        if loaded.get("agent_id") or loaded.get(_BEGUN) != self._record[_BEGUN]:
            raise AgentError(OTHER_VERSION)
        self._require_whole()

    def settle(self, next_turn: str = "") -> None:
        """Undo a turn that did not finish, and take over a conversation that still belongs to the agent."""
        if begun := self._record.get(_BEGUN):
            # A second attempt at the same turn starts from its beginning.
            undo = partial(repairs.without_failed_turn, before=begun["before"])
            self._rewrite(partial(undo, keep_steps=begun["turn"] != next_turn), also=begun["before"])
            self._save(system="", **{_BEGUN: None})
        if agent_id := self._record.get("agent_id"):
            model = self.connection.ask("agent_retrieve", agent_id=agent_id)["agent"]["model"]
            self._rewrite(repairs.without_notes)
            self._files.empty_reflection_copy(agent_id)
            self._save(agent_id=None, agent_free=True, system="", model=model)

    def end(self, outcome: Json | None) -> None:
        """Take the system prompt off the server's disk. Without an outcome, the turn has failed."""
        begun, self._record = self._record.get(_BEGUN), self._files.read_record()
        if not begun or self._record.get(_BEGUN) != begun:
            return
        if outcome is None:
            return self._save(system="")
        finished = [*self._record.get(_FINISHED, []), outcome | {"turn": begun["turn"]}]
        self._save(system="", **{_BEGUN: None, _FINISHED: finished[-_FINISHED_KEPT:]})

    def outcome_of(self, turn: str) -> Json | None:
        """Stored messages do not show whether an answer is whole, or whether a tool failed."""
        return next((each for each in self._record.get(_FINISHED, [])[::-1] if each["turn"] == turn), None)

    def free_call_id(self, call_id: str) -> None:
        """Let the waiting tool call have this id, although an earlier one had it."""
        if any(result["tool_call_id"] == call_id for result in self.newest_first("tool_return_message")):
            self._record = self._files.read_record()
            self._rewrite(partial(repairs.with_call_id_freed, call_id=call_id))
            self._save()

    def delete(self) -> None:
        """What is left is a record with no tag, which no handle names."""
        if not self.is_known:
            # Behind a damaged record are messages that nobody can use, and that a purge must not leave.
            if self._files.has_damaged_record:
                self._empty_messages()
                self._files.empty_record()
            elif _runtime_of(self.connection, self.id, self._tag):
                logger.warning(_NOT_EMPTIED, self.id)
            return
        try:
            self.make_idle(REPLY_SECONDS)
        except ConversationLost as error:
            raise AgentUnavailable(str(error)) from None
        self._empty_messages()
        if agent_id := self._record.get("agent_id"):
            self._files.empty_reflection_copy(agent_id)
        # Last, because a second attempt passes over a conversation that has lost its tag.
        gone: Json = {_IDS: [], _BEGUN: None, _FINISHED: []}
        self._save(system="", tags=[], summary=None, archived=True, hidden=True, **gone)

    def replies_to(self, turn: str) -> list[Json] | None:
        """What followed the turn's messages, oldest first. None if the turn is not stored."""
        replies: list[Json] = []
        for message in self.newest_first():
            if message["message_type"] != "user_message":
                replies.append(message)
            elif str(message.get("otid")).startswith(turn):
                return replies[::-1]
            else:
                replies.clear()
        return None

    def summary(self) -> str:
        return str(next(self.newest_first("summary_message"), {"summary": ""})["summary"])

    def newest_first(self, *kinds: str, page_size: int = 50) -> Iterator[Json]:
        query: Json = {"limit": page_size, "include_return_message_types": kinds}
        while True:
            try:
                page = self.connection.ask("conversation_messages_list", conversation_id=self.id, query=query)
            except Refused:
                raise ConversationLost("The Letta App Server cannot read this conversation.") from None
            yield from page["messages"]
            if not page["has_more"]:
                return
            query["before"] = page["next_before"]

    def _require_whole(self) -> None:
        """A file that is cut at the end of a line still reads, without its latest messages."""
        newest = next(self.newest_first(page_size=1), {"id": ""})["id"].partition(":")[0]
        if self._record[_IDS] and newest != self._record[_IDS][-1]:
            raise ConversationLost("The Letta App Server has lost the end of this conversation.")

    def _rewrite(self, change: Callable[[list[Json]], list[Json]], also: list[str] | None = None) -> None:
        ids = list(dict.fromkeys([*(also or []), *self._record[_IDS]]))
        self._record[_IDS] = self._files.rewrite_messages(ids, change)

    def _save(self, **changes: object) -> None:
        self._record |= changes
        self._files.write_record(self._record)

    def _empty_messages(self) -> None:
        try:
            self._files.empty_messages()
        except Refused:
            logger.warning(_NOT_EMPTIED, self.id)
