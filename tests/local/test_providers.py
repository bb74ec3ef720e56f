"""Letta knows each provider's default model and key. The server here can open no connection."""

from pathlib import Path

import pytest

from scrubjay.agents.agent import AgentError
from scrubjay.agents.app_server import AppServerAgent, create_agent
from scrubjay.local.model_choice import PROVIDERS, choose_model
from scrubjay.local.server import app_server
from tests.agents.turns import request

pytestmark = pytest.mark.server

KEYS = {variable: f"key-of-{provider}" for provider, (variable, _) in PROVIDERS.items()}
OFFLINE = Path(__file__).with_name("offline_providers.mjs").as_uri()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("letta")
    with app_server(home, "token", {**KEYS, "NODE_OPTIONS": f"--import={OFFLINE}"}) as url:
        yield url, home / "requests.jsonl"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_key_reaches_its_provider_and_a_refusal_does_not_quote_it(server, provider):
    (url, requests), (variable, default) = server, PROVIDERS[provider]
    model = choose_model({variable: KEYS[variable]})
    agent = AppServerAgent(url, "token", create_agent(url, "token", model.handle), None)
    with pytest.raises(AgentError, match="Check the model's key") as failure:
        list(agent.run(request(agent.new_conversation(), instructions="Ada keeps bees.")))
    assert KEYS[variable] not in str(failure.value)
    sent = [line for line in requests.read_text().splitlines() if KEYS[variable] in line][-1]
    assert default in sent
    assert "Ada keeps bees." in sent
