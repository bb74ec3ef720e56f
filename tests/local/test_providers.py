"""Letta knows each provider's default model and key. The server here can open no connection."""

import json
from pathlib import Path

import pytest

from scrubjay.admin.local.embedded import app_server
from scrubjay.admin.local.model_choice import choose_model
from scrubjay.core.config import PROVIDERS
from scrubjay.models.agent import AgentError, ContextOverflow
from scrubjay.models.app_server.agent import AppServerAgent, create_agent
from tests.agents.turns import request

pytestmark = pytest.mark.server

KEYS = {variable: f"key-of-{provider}" for provider, (variable, *_) in PROVIDERS.items()}
OFFLINE = Path(__file__).with_name("offline_providers.mjs").as_uri()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("letta")
    with app_server(home, "token", {**KEYS, "NODE_OPTIONS": f"--import={OFFLINE}"}) as url:
        yield url, home / "requests.jsonl"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_key_reaches_its_provider_and_a_refusal_does_not_quote_it(server, provider):
    (url, requests), (variable, default, *_) = server, PROVIDERS[provider]
    model = choose_model({variable: KEYS[variable]})
    agent = AppServerAgent(url, "token", create_agent(url, "token", model.handle))
    with pytest.raises(AgentError, match="Check the model's key") as failure:
        list(agent.open("turn").run(request(background="Ada keeps bees.")))
    assert KEYS[variable] not in str(failure.value)
    sent = [line for line in requests.read_text().splitlines() if KEYS[variable] in line][-1]
    assert default in sent
    assert "Ada keeps bees." in sent


def ask(url, handle, **options):
    agent = AppServerAgent(url, "token", create_agent(url, "token", handle))
    list(agent.open("turn").run(request(**options)))


def test_gemini_refuses_what_letta_sends_to_the_alias(server):
    with pytest.raises(AgentError, match="MINIMAL is not supported"):
        ask(server[0], "google/gemini-flash-latest")


def test_a_request_above_groqs_free_plan_gets_advice_and_names_the_limit(server):
    with pytest.raises(ContextOverflow, match=r"Lower maxAnswerTokens.*paid plan") as failure:
        ask(server[0], f"groq/{PROVIDERS['groq'][1]}", max_answer_tokens=65_536)
    assert failure.value.window == 8000


def test_anthropics_cached_prefix_starts_with_tools_that_hold_nobodys_memory(server):
    url, requests = server
    for memory in "Ada keeps bees.", "Bob keeps goats.":
        with pytest.raises(AgentError):
            ask(url, f"anthropic/{PROVIDERS['anthropic'][1]}", background=memory)
    ada, bob = (json.loads(json.loads(line)["body"]) for line in requests.read_text().splitlines()[-2:])
    assert (ada["tools"], ada["system"]) == (bob["tools"], bob["system"])
    assert "Ada keeps bees." in json.dumps(ada["messages"])
