"""Tools whose schemas, or whose calls, a provider refuses."""

import pytest
from mcp.types import Tool

from scrubjay.tools.extensions import mcp_client
from tests.acting.office import Office, everywhere
from tests.cli.commands import scrubjay  # noqa: F401
from tests.cli.setting_up import doctor  # noqa: F401
from tests.letta_peer.agent import call

TEXT = {"type": "string"}
AWKWARD = {
    "$filter": TEXT,
    "filter": TEXT,
    "page[size]": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
    "point": {"type": "array", "items": [{"type": "number"}, {"type": "number"}]},
    "where": {"type": "object", "properties": {"$gt": TEXT}},
}


@pytest.fixture
def maps(tmp_path, monkeypatch):
    """The variables for a server with an awkward tool and a plain one. Each returns its arguments."""
    schema = {"type": "object", "properties": AWKWARD, "required": ["$filter"]}
    tools = [Tool(name="near", input_schema=schema), Tool(name="plain", input_schema={"type": "object"})]
    monkeypatch.setattr(mcp_client, "list_tools", lambda *_: tools)
    monkeypatch.setattr(mcp_client, "call_tool", lambda server, name, arguments: arguments)
    return everywhere(tmp_path, maps={"url": "http://127.0.0.1:0", "autoApprove": ["near", "plain"]})


def last_offer(letta):
    return {
        each["function"]["name"]: each["function"]["parameters"]
        for each in letta.model.requests()[-1]["tools"]
    }


def test_an_awkward_tool_is_adapted_and_called_with_its_own_names(on_discord, start, letta, maps):
    letta.model.follow(strict=True)
    here, same = (
        Office(on_discord, start(**maps), letta),
        {"filter": "b", "point": [1, 2], "where": {"$gt": "c"}},
    )
    [given] = here.ask(call("maps__near", filter_2="a", page_size=3, **same))
    assert given == {"$filter": "a", "page[size]": 3, **same} and here.question.texts == ["ok"]
    offered = last_offer(letta)["maps__near"]
    assert offered["required"] == ["filter_2"] and "$gt" in offered["properties"]["where"]["description"]


def test_an_own_tools_argument_may_have_any_name(on_discord, start, letta, tmp_path):
    source = "import scrubjay\n@scrubjay.tool(allow={'servers': ['*']})\n"
    source += "def double(größe: int):\n    return 2 * größe"
    (tmp_path / "sizes.py").write_text(source)
    letta.model.follow(strict=True)
    here = Office(on_discord, start(SCRUBJAY_TOOLS=str(tmp_path / "sizes.py")), letta)
    assert "42" in str(here.ask(call("double", gr_e=21)))


def test_a_tool_that_is_refused_all_the_same_costs_no_answer_and_can_be_found(on_discord, start, letta, maps):
    letta.model.follow(refuse_tool="maps__near")
    here = Office(on_discord, start(**maps), letta)
    assert here.ask({"calls": [["use_tool", {"name": "maps__near", "arguments": {"filter_2": "a"}}]]}) == [
        {"$filter": "a"}
    ]
    assert here.question.texts == ["ok"] and {"find_tools", "search_history"} <= set(last_offer(letta))


def test_the_doctor_names_an_adapted_tool_and_a_refused_one(doctor, letta, maps):  # noqa: F811
    letta.model.follow(strict=True, attentive=True)
    checks = doctor(letta.env | maps)
    assert checks["mcp maps"].endswith("providers take them, in: near.") and checks["added tools"].startswith(
        "ok"
    )
    letta.model.follow(refuse_tool="maps__plain", attentive=True)
    assert "offers maps__plain. " in doctor(letta.env | maps, exits=1)["added tools"]


@pytest.mark.parametrize(
    ("handle", "kind"), [("groq/openai/gpt-oss-120b", ["string", "null"]), ("xai/grok", "string")]
)
def test_only_groq_is_told_that_an_optional_argument_may_be_null(
    on_discord, start, letta, maps, handle, kind
):
    letta.handle = handle
    here = Office(on_discord, start(**maps), letta)
    assert here.ask(call("maps__near", filter_2="a", filter=None)) == [{"$filter": "a"}]
    fields = last_offer(letta)["maps__near"]["properties"]
    assert (fields["filter"]["type"], fields["filter_2"]["type"]) == (kind, "string")
