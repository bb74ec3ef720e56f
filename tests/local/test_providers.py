"""Letta knows each provider's default model and key. The server here can open no connection."""

import json
from pathlib import Path

import pytest

from scrubjay.admin.local.embedded import _PRELOAD, app_server
from scrubjay.admin.local.model_choice import choose_model
from scrubjay.core.config import PROVIDERS
from scrubjay.models.agent import AgentError, AgentUnavailable, ContextOverflow
from scrubjay.models.app_server.agent import AppServerAgent, create_agent
from tests.agents.turns import request

pytestmark = pytest.mark.server

KEYS = {variable: f"key-of-{provider}" for provider, (variable, *_) in PROVIDERS.items()}
OFFLINE = Path(__file__).with_name("offline_providers.mjs").as_uri()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("letta")
    options = f"--import={OFFLINE} --import={_PRELOAD.as_uri()}"
    with app_server(home, "token", {**KEYS, "NODE_OPTIONS": options}) as url:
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


@pytest.mark.parametrize(
    ("newer", "listed"),
    [
        ("anthropic/claude-sonnet-5-6", "anthropic/claude-sonnet-5-5"),
        ("anthropic/claude-haiku-5-5", "anthropic/claude-sonnet-5-5"),
        ("openai/gpt-6.2-sol", "openai/gpt-6.1-sol"),
        ("openrouter/anthropic/claude-sonnet-5.6", "openrouter/anthropic/claude-sonnet-5.5"),
    ],
)
def test_a_model_newer_than_lettas_list_is_called_as_its_forerunner_is(server, newer, listed):
    url, requests = server
    for handle in newer, listed:
        with pytest.raises(AgentError, match="Check the model's key"):
            ask(url, handle)
    new, old = (json.loads(line) for line in requests.read_text().splitlines()[-2:])
    sent, usual = json.loads(new["body"]), json.loads(old["body"])
    assert sent["model"] == newer.partition("/")[2] and new["url"] == old["url"]
    assert sent.keys() == usual.keys() and sent.get("thinking") == usual.get("thinking")


def test_a_model_like_none_fails_for_good_and_lists_what_will_work(server):
    with pytest.raises(AgentError, match=r"it knows: .*anthropic/claude-haiku-4-5") as failure:
        ask(server[0], "anthropic/haiku")
    assert not isinstance(failure.value, AgentUnavailable) and "/model" not in str(failure.value)
