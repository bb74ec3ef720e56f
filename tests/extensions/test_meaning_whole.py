"""What a server sends reaches the model, and what the model sends reaches the tool, with nothing lost."""

from base64 import b64encode

import pytest
from mcp.types import CallToolResult

from scrubjay.core.errors import ToolError
from scrubjay.text.schemas import require_known, without_idle_nulls
from scrubjay.tools.extensions.mcp_client import for_model
from scrubjay.tools.extensions.tool_lists import _parameters

TICKET = {"id": 7, "title": "Printer"}
TEXT = {"type": "string"}


def result(*parts, **fields):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return CallToolResult.model_validate({"content": content, **fields})


def file(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a.csv", **fields}}


def having(**fields):
    return {"type": "object", "properties": fields}


@pytest.mark.parametrize(
    ("parts", "data", "given"),
    [
        (["Found 1 ticket."], TICKET, {"text": "Found 1 ticket.", "data": TICKET}),
        (['{"id": 7}'], TICKET, {"text": {"id": 7}, "data": TICKET}),
        (["Counted."], {"result": 0}, {"text": "Counted.", "data": {"result": 0}}),
        (["Is it open?"], False, {"text": "Is it open?", "data": False}),
        ([], {"result": []}, {"result": []}),
        (['{"title": "Printer", "id": 7}'], TICKET, TICKET),
        (["Done."], {"result": "Done."}, "Done."),
        (["7"], {"result": 7}, "7"),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        (['{"price": 1.5}'], None, {"price": 1.5}),
        (['{"version": 1.10}'], None, '{"version": 1.10}'),
        (['{"a": 1, "a": 2}'], None, '{"a": 1, "a": 2}'),
        (["[NaN, 1e999]"], None, "[NaN, 1e999]"),
        ([file(text="a,b")], None, "file:///a.csv:\na,b"),
        ([file(blob=b64encode(b"a,b").decode())], None, "file:///a.csv:\na,b"),
        ([file(blob=b64encode(b"\xff").decode())], None, "[The file file:///a.csv here cannot be shown.]"),
        (
            [{"type": "resource_link", "name": "a", "uri": "file:///a", "description": "Last year's"}],
            None,
            "a: file:///a (Last year's)",
        ),
        (
            [{"type": "image", "data": "", "mimeType": "image/png"}],
            TICKET,
            {"text": "[The image here cannot be shown.]", "data": TICKET},
        ),
    ],
)
def test_a_result_has_its_text_and_its_data_once_each(parts, data, given):
    assert for_model(result(*parts, structuredContent=data)) == given


def test_an_error_has_its_data_too():
    with pytest.raises(ToolError, match=r"Refused.*retry_after.*30"):
        for_model(result("Refused.", structuredContent={"retry_after": 30}, isError=True))


TREE = having(name=TEXT, children={"type": "array", "items": {"$ref": "#"}})


@pytest.mark.parametrize(
    ("schema", "arguments", "unknown"),
    [
        (having(a=TEXT), {"a": "x"}, None),
        (having(a=TEXT), {"b": None}, "b"),
        ({"type": "object"}, {"a": 1}, None),
        (having(), {"a": 1}, "a"),
        ({"type": "object", "additionalProperties": False}, {"a": 1}, "a"),
        (having(a=TEXT) | {"additionalProperties": True}, {"b": 1}, None),
        (having(a=TEXT) | {"additionalProperties": {}}, {"b": {"c": 1}}, None),
        (having(a=TEXT) | {"patternProperties": {"^x-": TEXT}}, {"x-b": "x"}, None),
        (having(a={"additionalProperties": having(b=TEXT)}), {"a": {"any": {"c": 1}}}, "a.any.c"),
        (having(a={"type": "object"}, b={}, c=having()), {"a": {"x": 1}, "b": {"x": 1}, "c": {"x": 1}}, None),
        (having(a={"anyOf": [having(b=TEXT), {"type": "null"}]}), {"a": {"c": 1}}, "a.c"),
        (having(a={"anyOf": [having(b=TEXT), {"type": "object"}]}), {"a": {"c": 1}}, None),
        ({"allOf": [having(a=TEXT), having(b=TEXT)]}, {"a": "x", "b": "x"}, None),
        (having(a={"prefixItems": [TEXT, having(b=TEXT)]}), {"a": ["x", {"c": 1}]}, "a.1.c"),
        (TREE, {"children": [{"children": [{"nmae": "x"}]}]}, "children.0.children.0.nmae"),
        (having(a={"anyOf": [having(b=TEXT)]}, c={"$ref": "#/properties/a/anyOf/0"}), {"c": {"d": 1}}, "c.d"),
        (having(a={"$ref": "#/properties/a", "anyOf": 3, "properties": []}), {"a": {"b": 1}}, None),
    ],
)
def test_which_arguments_a_schema_lacks(schema, arguments, unknown):
    try:
        require_known(schema, arguments)
    except ToolError as error:
        assert f"There is no {unknown}. " in str(error)
    else:
        assert unknown is None


@pytest.mark.parametrize(
    ("field", "is_sent"),
    [
        (TEXT, False),
        ({}, True),
        ({"type": ["string", "null"]}, True),
        ({"anyOf": [TEXT, {"type": "null"}]}, True),
        ({"enum": ["open", None]}, True),
        (TEXT | {"nullable": True}, True),
    ],
)
def test_a_null_is_sent_where_the_tool_takes_one(field, is_sent):
    assert without_idle_nulls(having(a=field), {"a": None}) == ({"a": None} if is_sent else {})


def test_the_model_is_told_a_servers_defaults_and_all_of_its_fields():
    state, owner = TEXT | {"description": "Which.", "default": "open"}, {"type": ["string", "null"]}
    kind = {"const": {"title": "bug"}}
    written = {"anyOf": [having(state=state), having(owner=owner, kind=kind)], "additionalProperties": TEXT}
    assert _parameters(written) == having(
        state=TEXT | {"description": 'Which. Default: "open".'},
        owner=TEXT | {"description": "May be null."},
        kind=kind,
    ) | {"additionalProperties": True}
