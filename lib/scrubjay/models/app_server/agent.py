"""An agent on an App Server. It runs no turn, but each request takes its prompt and model from it."""

import difflib
import re
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import PurePosixPath
from typing import NamedTuple

from scrubjay.core.json_text import Json, decode_object
from scrubjay.models.agent import (
    MARK,
    AgentError,
    AgentUnavailable,
    Description,
    Event,
    Leftover,
    Request,
    mark_of,
)
from scrubjay.models.app_server.connection import Connection, Refused, connected
from scrubjay.models.app_server.conversation import Conversation, storage_folder
from scrubjay.models.app_server.run import Run, UnknownModel
from scrubjay.models.persona import PERSONA, SYSTEM, own_prompt

NAME = "scrubjay"
_MOST_LISTED = 10_000
_MOST_SUGGESTED = 12
_IN_PROMPT = r"(?:system/(?P<nested>.+)|(?P<top>(?!MEMORY\.md)[^/]+))\.md"
_INDEX, _BARE_INDEX = "MEMORY.md", "# Memory"
# The server allows an answer only what is left of the window less 4,096 tokens, which in a small window
# is one token. So it is never told of a small one, and Scrubjay fits the prompt itself.
_LEAST_WINDOW_TOLD = 128_000


class Configuration(NamedTuple):
    model: str
    model_settings: Json
    system_prompt: str
    persona: str = ""

    def describe(self) -> Description:
        window = self.model_settings.get("context_window_limit")
        return Description(self.model, window, self.system_prompt, persona=self.persona)

    def on(self, model: str) -> "Configuration":
        """Switch to another model, without the settings of the agent's own, which it may refuse."""
        return self if model in ("", self.model) else self._replace(model=model, model_settings={})

    def settings_for(self, max_answer_tokens: int) -> Json:
        window = max(self.model_settings.get("context_window_limit") or 0, _LEAST_WINDOW_TOLD)
        settings: Json = self.model_settings | {
            "context_window_limit": window,
            "max_tokens": max_answer_tokens,
        }
        sampling = settings.get("sampling_params") or {}
        if self.model.startswith("ollama") or "max_tokens" in sampling:
            # The server sends the limit under OpenAI's newer name, which Ollama passes over.
            limits = dict.fromkeys(["max_tokens", "max_completion_tokens"], max_answer_tokens)
            settings["sampling_params"] = sampling | limits
        return settings


class AppServerAgent:
    blocks = None
    """An App Server shows its own blocks to every conversation, so none can be a person's."""

    def __init__(self, base_url: str, token: str, agent_id: str, is_embedded: bool = False) -> None:
        self.id = agent_id
        self._base_url, self._token, self._is_embedded = base_url, token, is_embedded
        self._listing = threading.Lock()

    def check(self) -> str:
        with self.connect() as connection:
            agent = connection.ask("agent_retrieve", agent_id=self.id)["agent"]
        return f"The Letta App Server has the agent {agent['name']} ({self.id}), on {agent['model']}."

    def describe(self) -> Description:
        with self.connect() as connection:
            return _read_configuration(connection, self.id).describe()

    def open(self, key: str) -> "AppServerSession":
        return AppServerSession(self, f"{self.id} {mark_of(key)}")

    def leftovers(self) -> list[Leftover]:
        with self.connect() as connection:
            found = _marked(connection, f"{self.id} {MARK}")
        return [
            Leftover(each["id"], datetime.fromisoformat(each["created_at"]).timestamp()) for each in found
        ]

    def delete_conversation(self, conversation: str) -> None:
        name, _, tag = conversation.partition(".")
        with self.connect() as connection:
            Conversation(connection, name, lambda: storage_folder(connection, self.id)).delete(tag)

    def refresh_stored_prompts(self) -> None:
        """Do nothing, since this server holds nobody's block."""

    def storage(self) -> PurePosixPath:
        with self.connect() as connection:
            return storage_folder(connection, self.id)

    def list_models_again(self, connection: Connection) -> list[str]:
        # A server that has just started lists its models for each turn, and a new listing cancels the one
        # before it. So only one is asked for at a time.
        with self._listing:
            return _handles(connection)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with connected(self._base_url, self._token, self._is_embedded) as connection:
            try:
                yield connection
            except Refused as refusal:
                if f"Agent {self.id} not found" not in refusal.reason:
                    raise
                raise AgentError("The Letta App Server has no such agent. Check LETTA_AGENT_ID.") from refusal


class _Ready(NamedTuple):
    """What `describe` leaves for the run that follows, since a socket and a configuration cost 40 ms each."""

    socket: ExitStack
    connection: Connection
    configuration: Configuration


class AppServerSession:
    """One piece of work's requests to an App Server.

    Each run has its own socket, so threads share nothing.
    """

    def __init__(self, agent: AppServerAgent, mark: str) -> None:
        self._agent, self._mark = agent, mark
        self._ready: _Ready | None = None
        self._conversations: list[str] = []

    def describe(self) -> Description:
        self._ready = self._ready or self._get_ready()
        return self._ready.configuration.describe()

    def run(self, request: Request, resume: bool = False) -> Generator[Event, None, None]:
        ready, self._ready = self._ready, None
        socket, connection, configuration = ready or self._get_ready()
        storage = self._agent.storage
        with socket:
            earlier = _marked(connection, self._mark) if resume else []
            self._conversations += [each["id"] for each in reversed(earlier)]
            if earlier and (tags := earlier[0].get("tags")):
                conversation = Conversation(connection, earlier[0]["id"], storage)
                return (yield from Run(conversation, request).replay(decode_object(tags[0])))
            for unfinished in earlier:
                Conversation(connection, unfinished["id"], storage).abort()
            chosen = configuration.on(request.model)
            body = {
                "system": request.system,
                "summary": self._mark,
                "model": chosen.model,
                "model_settings": chosen.settings_for(request.max_answer_tokens),
            }
            conversation = Conversation.create(connection, storage, body, request.tools)
            self._conversations.append(conversation.id)
            try:
                yield from Run(conversation, request).start()
            except UnknownModel:
                raise _unknown(chosen.model, self._agent.list_models_again(connection)) from None

    def cancel(self) -> None:
        if self._conversations:
            with self._agent.connect() as connection, suppress(Refused):
                runtime = {"agent_id": None, "conversation_id": self._conversations[-1]}
                connection.ask("abort_message", runtime=runtime)

    def close(self, keep: bool = False) -> None:
        if self._ready:
            self._ready.socket.close()
        if not keep:
            for conversation in dict.fromkeys(self._conversations):
                self._agent.delete_conversation(conversation)

    def _get_ready(self) -> _Ready:
        with ExitStack() as stack:
            connection = stack.enter_context(self._agent.connect())
            configuration = _read_configuration(connection, self._agent.id)
            return _Ready(stack.pop_all(), connection, configuration)


def _unknown(model: str, listed: list[str]) -> AgentError:
    """Fail for good if the provider's models are listed without this one. Otherwise the list may be late."""
    others = [each for each in listed if each.partition("/")[0] == model.partition("/")[0]]
    if not others or {model, f"{model}:latest"} & set(others):
        return AgentUnavailable(
            f"Letta does not know the model {model}. Check its name, and its provider's key."
        )
    nearest = difflib.get_close_matches(model, others, _MOST_SUGGESTED, 0)
    return UnknownModel(
        f"Letta does not know the model {model}. The nearest that it knows: {', '.join(nearest)}."
    )


def _handles(connection: Connection) -> list[str]:
    entries = connection.ask("list_models", force=True)["entries"]
    return list(dict.fromkeys(entry["handle"] for entry in entries))


def _marked(connection: Connection, mark: str) -> list[Json]:
    """List the conversations that have this mark, newest first."""
    query = {"summary_search": mark, "limit": _MOST_LISTED}
    return list(connection.ask("conversation_list", query=query)["conversations"])


def _read_configuration(connection: Connection, agent_id: str) -> Configuration:
    agent = connection.ask("agent_retrieve", agent_id=agent_id)["agent"]
    files = [
        file for page in connection.ask_pages("list_memory", agent_id=agent_id) for file in page["entries"]
    ]
    blocks = {
        found["nested"] or found["top"]: file["content"]
        for file in files
        if (found := re.fullmatch(_IN_PROMPT, file["relative_path"]))
    }
    index = next((file["content"] for file in files if file["relative_path"] == _INDEX), "")
    if text := index.removeprefix(_BARE_INDEX).strip():
        blocks["memory"] = text
    prompt = own_prompt(agent["system"], blocks)
    return Configuration(agent["model"], agent["model_settings"], prompt, blocks.get("persona", ""))


def create_agent(
    base_url: str,
    token: str,
    model: str | None = None,
    *,
    name: str = NAME,
    system: str = SYSTEM,
    persona: str = PERSONA,
) -> str:
    """Return the new agent's id. `model` is a handle such as ollama/NAME, or the server's default."""
    body = {"name": name, "system": system, "memory_blocks": [{"label": "persona", "value": persona}]}
    with connected(base_url, token) as connection:
        reply = connection.ask("agent_create", body={**body, "model": model} if model else body)
    return str(reply["agent"]["id"])


def list_models(url: str, token: str) -> list[str]:
    """List the handles. An App Server takes any model, or none, and fails only at the first turn."""
    with connected(url, token) as connection:
        return _handles(connection)
