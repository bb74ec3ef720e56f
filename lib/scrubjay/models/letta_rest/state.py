"""The agent's own configuration, and the people's blocks that come and go on it."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, cast

from letta_client import Letta, NotFoundError
from letta_client.types import BlockResponse

from scrubjay.core.json_text import Json
from scrubjay.models.agent import BLOCK_LIMIT, Block, Description, UnfitAgent
from scrubjay.models.letta_rest.client import explained
from scrubjay.models.persona import own_prompt

# These read other conversations, or read and write whichever blocks happen to be attached.
_LEAKY_TOOL = (
    r"conversation_search\w*|(archival|core)_memory\w*|memory(_\w+)?|(rethink|search|store)_\w*memor\w+"
)
_PERSON_LABEL = r"/[^/]+/\w+/users/"
_GIT_MEMORY_TAG = "git-memory-enabled"
_GUESSED_WINDOW = 30_000
"""What Letta gives a model that it does not know."""
_FRESH_SECONDS = 3
_GIVE_WAY_SECONDS = 1
_LABEL_SEARCH_CHARACTERS = 50
_PAGE_SIZE = 500


class Configuration(NamedTuple):
    """The agent as it is stored in Letta."""

    description: Description
    """The agent's description. Its prompt has the agent's own blocks, and no person's."""
    leaky_tools: list[str]
    llm_config: Json


class AgentState:
    """Reads the agent's configuration, and implements `Blocks` for its people's blocks."""

    def __init__(self, client: Letta, agent_id: str) -> None:
        self._client = client
        self._agent_id = agent_id
        self._latest: tuple[float, Configuration] | None = None
        self._was_fit = False
        self._retrieving: Future[Configuration] | None = None
        self._lock, self._changing = threading.Lock(), threading.Lock()

    def latest(self) -> Configuration:
        """Reuse a configuration that was just retrieved: a turn describes the agent and then runs it."""
        latest = self._latest
        return latest[1] if latest and time.monotonic() < latest[0] else self.retrieve()

    def retrieve_together(self) -> Configuration:
        """Retrieve the agent, in one call for all the turns that start at once."""
        with self._lock:
            if not self._retrieving or self._retrieving.done():
                pool = ThreadPoolExecutor(1, "retrieve")
                self._retrieving = pool.submit(self.retrieve)
                pool.shutdown(wait=False)
            call = self._retrieving
        return call.result()

    def retrieve(self) -> Configuration:
        with explained():
            agents = self._client.agents.with_raw_response
            reply = agents.retrieve(self._agent_id, include=["agent.blocks", "agent.tools", "agent.tags"])
            return self._configuration_if_fit(reply.http_response.json())

    def cap_answers(self, configuration: Configuration, tokens: int) -> None:
        """Set the longest answer on the agent, since a request cannot carry that limit."""
        # Letta's other ways to set it change other settings too.
        if configuration.llm_config and configuration.llm_config.get("max_tokens") != tokens:
            changed = cast(Any, configuration.llm_config | {"max_tokens": tokens})
            self._client.agents.with_raw_response.update(self._agent_id, llm_config=changed)
            self._latest = None

    def find(self, labels: Sequence[str]) -> dict[str, Block]:
        if not labels:
            return {}
        with explained():
            # Labels are too long for Letta's label filter, so each is also a tag.
            found = list(self._client.blocks.list(tags=list(labels), limit=500).items)
            for label in set(labels) - {block.label for block in found}:
                if re.fullmatch(_PERSON_LABEL + r"[^/]+", label):
                    # A block that another bot made has no tag.
                    found += self._search(label)
        # If two blocks share a label, sorting makes every process choose the same one.
        ordered = sorted(found, key=lambda block: block.id, reverse=True)
        return {str(block.label): _block(block) for block in ordered if block.label in labels}

    def find_under(self, label: str) -> list[Block]:
        with explained():
            return [
                _block(block) for block in self._search(label) if f"{block.label}/".startswith(f"{label}/")
            ]

    def create(self, label: str) -> Block:
        with explained():
            # Retries are off, since one could create a second block with this label.
            blocks = self._client.with_options(max_retries=0).blocks
            return _block(blocks.create(label=label, value="", tags=[label], limit=BLOCK_LIMIT))

    def write(self, block: Block, value: str) -> None:
        with explained():
            self._client.blocks.update(block.id, value=value)

    def delete(self, block: Block) -> None:
        with explained(), suppress(NotFoundError):
            self._client.blocks.delete(block.id)

    def attach(self, block_id: str) -> None:
        if not self._was_fit:
            # The agent is checked first. The reply to attaching would show an unfit agent only once it has
            # the block.
            self.retrieve()
        with explained(), self._one_at_a_time():
            reply = self._client.agents.blocks.with_raw_response.attach(block_id, agent_id=self._agent_id)
            self._configuration_if_fit(reply.http_response.json())

    def detach(self, block_id: str) -> None:
        with explained(), suppress(NotFoundError), self._one_at_a_time():
            self._client.agents.blocks.with_raw_response.detach(block_id, agent_id=self._agent_id)

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """Attach or detach one block at a time, since several at once slow the answers that Letta streams."""
        is_alone = self._changing.acquire(timeout=_GIVE_WAY_SECONDS)
        try:
            yield
        finally:
            if is_alone:
                self._changing.release()

    def _configuration_if_fit(self, agent: Json) -> Configuration:
        self._was_fit = _GIT_MEMORY_TAG not in (agent.get("tags") or ())
        if not self._was_fit:
            self._latest = None
            raise UnfitAgent(
                f"The agent keeps its memory in git (it is tagged {_GIT_MEMORY_TAG}), as those made in "
                "Letta's app do. Each change would stay in its history, where nobody's memory could be "
                "erased. Delete LETTA_AGENT_ID and run `scrubjay setup` for a new agent."
            )
        configuration = _configuration(agent)
        self._latest = time.monotonic() + _FRESH_SECONDS, configuration
        return configuration

    def _search(self, label: str) -> list[BlockResponse]:
        page = self._client.blocks.list(label_search=label[-_LABEL_SEARCH_CHARACTERS:], limit=_PAGE_SIZE)
        # Iterating always asks for one more page.
        return list(page) if len(page.items) == _PAGE_SIZE else page.items


def _block(block: BlockResponse) -> Block:
    return Block(block.id, str(block.label), block.value, block.limit or BLOCK_LIMIT)


def _configuration(agent: Json) -> Configuration:
    own_blocks = {
        block["label"] or "": "\n".join(filter(None, [block.get("description"), block["value"]]))
        for block in agent["blocks"]
        if not re.match(_PERSON_LABEL, block["label"] or "")
    }
    config = agent.get("llm_config") or {}
    window = config.get("context_window")
    return Configuration(
        description=Description(
            agent.get("model") or "",
            None if window == _GUESSED_WINDOW else window,
            own_prompt(agent["system"], own_blocks),
            # Letta allows a result a fifth of the window, at four characters a token.
            result_characters=max(5000, (window or 0) * 4 // 5),
            persona=own_blocks.get("persona", ""),
        ),
        leaky_tools=[tool["name"] for tool in agent["tools"] if re.fullmatch(_LEAKY_TOOL, tool["name"])],
        llm_config=config,
    )
