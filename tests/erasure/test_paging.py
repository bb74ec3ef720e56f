"""A purge reaches past the first page of Letta's lists."""

import pytest

from scrubjay.models.letta_rest.agent import RestAgent
from tests.erasure.places import RestRoutes

pytestmark = pytest.mark.server


def test_every_block_is_found_and_every_stored_prompt_is_refreshed(letta, monkeypatch):
    for module in "agent", "state":
        monkeypatch.setattr(f"scrubjay.models.letta_rest.{module}._PAGE_SIZE", 2)
    agent = RestAgent(letta.env["LETTA_BASE_URL"], letta.env["LETTA_API_KEY"], letta.id)
    blocks = [agent.blocks.create(letta.label("slack", f"U{number}")) for number in range(5)]
    assert sorted(block.id for block in agent.blocks.find_under(f"/{agent.id}")) == sorted(
        b.id for b in blocks
    )

    agent.blocks.write(blocks[0], "walnut")
    agent.blocks.attach(blocks[0].id)
    for _ in range(5):
        letta.client.conversations.create(agent_id=letta.id)
    agent.blocks.delete(blocks[0])
    routes = RestRoutes(letta)
    assert sum("walnut" in body for route, body in routes.dump().items() if "/conversations/" in route) == 5
    agent.refresh_stored_prompts()
    assert "walnut" not in str(routes.dump())
