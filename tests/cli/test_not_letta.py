"""A model's server is given as LETTA_BASE_URL."""

import pytest

from tests.cli.setting_up import saved
from tests.standins.server import Reply, StandIn

REPLIES = {
    "200 for any path": Reply(200, {"error": "Unexpected endpoint or method."}),
    "a web page": Reply(200, "<html></html>"),
    "a plain 404": Reply(404, "404 page not found"),
    "a 404 that repeats the path": Reply(404, {"error": {"message": "Invalid URL (GET /v1/agents/agent-1)"}}),
}


class ModelServer(StandIn):
    def __init__(self, otherwise):
        self.otherwise = otherwise
        super().__init__()

    def handle(self, call):
        is_list = call.path.rstrip("/") == "/v1/models"
        return Reply(200, {"object": "list", "data": [{"id": "small"}]}) if is_list else self.otherwise


def says_where_a_model_goes(words):
    return "is not Letta" in words and "SCRUBJAY_MODEL_URL" in words


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_the_doctor_says_where_a_model_goes(doctor, reply):
    with ModelServer(reply) as server:
        checks = doctor({"LETTA_BASE_URL": server.url, "LETTA_AGENT_ID": "agent-1"}, exits=1)
    assert says_where_a_model_goes(checks["letta"])


@pytest.mark.parametrize(
    ("address", "agent"), [("http://{}", ""), ("ws://{}", ""), ("http://{}/v1", "agent-1")]
)
def test_so_it_does_with_no_agent_and_however_the_address_is_written(doctor, address, agent):
    with ModelServer(Reply(401 if agent else 404, "no")) as server:
        url = address.format(server.url.removeprefix("http://"))
        checks = doctor({"LETTA_BASE_URL": url, "LETTA_AGENT_ID": agent}, exits=1)
    assert says_where_a_model_goes(checks["letta"])


def test_setup_says_so_and_asks_again(terminal):
    with ModelServer(REPLIES["200 for any path"]) as server:
        printed = terminal("own", server.url, "", "agent-1", "embedded", "demo", "", "n", "n")
    assert says_where_a_model_goes(printed)
    assert sorted(saved()) == ["SCRUBJAY_EMBED_MODEL", "SCRUBJAY_KEY"]


def test_real_letta_without_the_agent_is_still_letta(doctor, peer):
    agent = "agent-00000000-0000-4000-8000-000000000000"
    env = {"LETTA_BASE_URL": peer["url"], "LETTA_API_KEY": peer["key"], "LETTA_AGENT_ID": agent}
    assert "does not know the agent" in doctor(env, exits=1)["letta"]
