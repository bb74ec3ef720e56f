"""An agent on Letta Cloud, or on any server with the same REST API."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from letta_client import BadRequestError, ConflictError, Letta, NotFoundError, UnprocessableEntityError
from letta_client.types import Conversation

from scrubjay.models.agent import MARK, AgentError, Description, Leftover, Request, mark_of
from scrubjay.models.letta_rest.client import connect, detail_of, explained
from scrubjay.models.letta_rest.run import Events, Run
from scrubjay.models.letta_rest.state import AgentState
from scrubjay.models.persona import PERSONA, SYSTEM

NAME = "scrubjay"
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

    def open(self, key: str) -> "RestSession":
        return RestSession(self, self._client, mark_of(key))

    def leftovers(self, mark: str = MARK) -> list[Leftover]:
        """List the conversations with this mark, oldest first."""
        with explained():
            found = list(self._conversations(summary_search=mark))
        leftovers = (
            Leftover(each.id, each.created_at.timestamp() if each.created_at else 0) for each in found
        )
        return sorted(leftovers, key=lambda each: each.created)

    def delete_conversation(self, conversation: str) -> None:
        # The id of an App Server's conversation, from before a move, has a shape that this server refuses.
        with explained(), suppress(NotFoundError, UnprocessableEntityError):
            self._client.conversations.delete(conversation)

    def refresh_stored_prompts(self) -> None:
        """Have Letta rebuild the stored prompts of the agent and its conversations.

        Letta copies every attached block into a conversation when it creates one.
        """

        def refresh(conversation: Conversation) -> None:
            with suppress(NotFoundError, BadRequestError):
                self._client.conversations.recompile(conversation.id)

        with explained(), ThreadPoolExecutor(4) as pool:
            self._client.agents.recompile(self.id)
            list(pool.map(refresh, self._conversations()))

    def _conversations(self, **filters: Any) -> Iterator[Conversation]:
        page = partial(
            self._client.conversations.list,
            agent_id=self.id,
            limit=_PAGE_SIZE,
            archive_status="all",
            **filters,
        )
        found = page()
        yield from found
        while len(found) == _PAGE_SIZE:
            yield from (found := page(after=found[-1].id))


class RestSession:
    """One piece of work's requests to the REST API.

    Its first conversation is created at once, while the caller is still writing the prompt.
    """

    def __init__(self, agent: RestAgent, client: Letta, mark: str) -> None:
        self._agent, self._client, self._mark = agent, client, mark
        self._created: list[str] = []
        self._current = ""
        pool = ThreadPoolExecutor(1, "conversation")
        self._unused: Future[str] | None = pool.submit(self._create)
        pool.shutdown(wait=False)

    def describe(self) -> Description:
        return self._agent.describe()

    def run(self, request: Request, resume: bool = False) -> Events:
        with explained():
            state = self._agent.blocks.latest()
            if request.model in ("", state.description.model):
                self._agent.blocks.cap_answers(state, request.max_answer_tokens)
            if resume:
                self._current = self._current or self._find_earlier()
                run = Run(self._client, state, self._current, request, self.cancel)
                if self._current and (yield from run.resume()):
                    return
            unused, self._unused = self._unused, None
            self._current = unused.result() if unused else self._create()
            yield from Run(self._client, state, self._current, request, self.cancel).start()

    def cancel(self) -> None:
        if self._current:
            with explained(), suppress(ConflictError, NotFoundError):
                self._client.with_options(max_retries=0).conversations.cancel(self._current)

    def close(self, keep: bool = False) -> None:
        # Waits for the id, without which that conversation could not be deleted.
        unused = self._unused.result() if self._unused and not self._unused.exception() else ""
        for conversation in dict.fromkeys(self._created):
            if not keep or conversation == unused:
                self._agent.delete_conversation(conversation)

    def _create(self) -> str:
        with explained():
            created = self._client.conversations.create(agent_id=self._agent.id, summary=self._mark).id
        self._created.append(created)
        return created

    def _find_earlier(self) -> str:
        """Take over the conversations that a dead worker left under this mark, and return its last."""
        if self._unused:
            self._unused.exception()
        earlier = [each.id for each in self._agent.leftovers(self._mark) if each.id not in self._created]
        self._created += earlier
        with explained():
            used = (
                each
                for each in reversed(earlier)
                if self._client.runs.list(conversation_id=each, limit=1).items
            )
            return next(used, "")


def list_models(base_url: str, api_key: str) -> list[str]:
    with explained():
        try:
            models = connect(base_url, api_key).models.list()
        except NotFoundError:
            models = None
    if not isinstance(models, list):
        raise AgentError("That address is not Letta's REST API. Set LETTA_BASE_URL to it, without /v1.")
    return sorted({model.handle for model in models if model.handle})


def create_agent(base_url: str, api_key: str, model: str) -> str:
    """Return the new agent's id. It lacks Letta's base tools, which read other conversations."""
    # Retries are off, since one could create a second agent.
    agents = connect(base_url, api_key).with_options(max_retries=0, timeout=60).agents
    with explained():
        try:
            return agents.create(
                name=NAME,
                model=model,
                system=SYSTEM,
                memory_blocks=[{"label": "persona", "value": PERSONA}],
                include_base_tools=False,
            ).id
        except (BadRequestError, NotFoundError) as error:
            raise AgentError(f"Letta made no agent. Try another --model. {detail_of(error)}") from None
