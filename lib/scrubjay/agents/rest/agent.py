"""An agent on Letta Cloud, or on any server with the same REST API."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from letta_client import BadRequestError, ConflictError, NotFoundError, UnprocessableEntityError

from scrubjay.agents.agent import COMPACT_SECONDS, Description, Request
from scrubjay.agents.rest.client import connect, explained
from scrubjay.agents.rest.run import Events, Run
from scrubjay.agents.rest.state import AgentState

_PAGE_SIZE = 100


class RestAgent:
    def __init__(self, base_url: str, api_key: str, agent_id: str) -> None:
        self.id = agent_id
        self._client = connect(base_url, api_key)
        self.blocks = AgentState(self._client, agent_id)

    def check(self) -> str:
        # Letta's own health route passes with a bad key.
        AgentState(self._client.with_options(max_retries=0, timeout=8), self.id).retrieve()
        return "Letta is reachable, the key is accepted and the agent exists."

    def describe(self) -> Description:
        return self.blocks.retrieve_together().description

    def new_conversation(self) -> str:
        with explained():
            return self._client.conversations.create(agent_id=self.id).id

    def delete_conversation(self, conversation: str) -> None:
        # The id of an App Server's conversation, from before a move, has a shape that this server refuses.
        with explained(), suppress(NotFoundError, UnprocessableEntityError):
            self._client.conversations.delete(conversation)

    def refresh_stored_prompts(self) -> None:
        """Letta copies every attached block into a conversation when it creates or compacts it."""
        conversations = self._client.conversations

        def refresh(conversation: str) -> None:
            with suppress(NotFoundError, BadRequestError):
                conversations.recompile(conversation)

        with explained(), ThreadPoolExecutor(4) as pool:
            self._client.agents.recompile(self.id)
            page = partial(conversations.list, agent_id=self.id, limit=_PAGE_SIZE, archive_status="all")
            found = page()
            while found:
                list(pool.map(refresh, [conversation.id for conversation in found]))
                found = page(after=found[-1].id)

    def run(self, request: Request) -> Events:
        with explained():
            profile = self.blocks.profile()
            if request.model in ("", profile.description.model):
                self.blocks.cap_answers(profile, request.max_answer_tokens)
            run = Run(self._client, profile, request, lambda: self.cancel(request.conversation))
            yield from run.events()

    def cancel(self, conversation: str) -> None:
        with explained(), suppress(ConflictError, NotFoundError):
            self._client.with_options(max_retries=0).conversations.cancel(conversation)

    def compact(self, conversation: str, model: str = "") -> str | None:
        with explained(), suppress(BadRequestError):
            messages = self._client.with_options(
                max_retries=0, timeout=COMPACT_SECONDS
            ).conversations.messages
            # The self-compacting modes would show the model every attached block.
            how: Any = {"mode": "sliding_window"}
            if model not in ("", self.describe().model):
                how["model"] = model
            return messages.compact(conversation, compaction_settings=how).summary
        return None
