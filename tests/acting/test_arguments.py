"""No argument is ignored, and no part of a result is dropped, without the model being told."""

import pytest
from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel

from tests.acting.office import Office, everywhere
from tests.letta_peer.agent import call

TOOLS = """
from dataclasses import dataclass

import scrubjay

anywhere = scrubjay.tool(allow={"servers": "*"})

@dataclass
class Box:
    size: str = "small"
    inner: "Box | None" = None

@anywhere
def pack(box: Box | None = None, count: int = 1, limit: int | None = 10, labels: dict | None = None):
    return [count, limit, labels]

@anywhere
def rows():
    return [f"row {number}" for number in range(2500)]
"""


class Filter(BaseModel):
    state: str = "open"


@pytest.fixture
def desk(on_discord, start, letta, tmp_path, shop):
    @shop.server.tool()
    def tickets(where: Filter | None = None, owner: str | None = "me", limit: int = 10) -> CallToolResult:
        shop.calls.append(("tickets", owner, limit))
        text = TextContent(type="text", text="Found 1 ticket.")
        return CallToolResult(content=[text], structured_content={"tickets": [{"id": 7}]})

    (tmp_path / "desk.py").write_text(TOOLS)
    servers = everywhere(tmp_path, shop=shop.entry | {"autoApprove": ["tickets"]})
    return Office(on_discord, start(SCRUBJAY_TOOLS=str(tmp_path / "desk.py"), **servers), letta)


def test_an_argument_that_the_schema_lacks_is_an_error_and_nothing_runs_or_waits(desk, shop):
    calls = {
        "user": call("update_user_memory", content="likes tea", user="bob"),
        "attached_to.0.book": call(
            "create_memory", content="a note", attached_to=[{"type": "term", "id": "a", "book": "b"}]
        ),
        "channel": call("list_events", channel="general"),
        "count": call("use_tool", name="pack", count=2),
        "box.inner.colour": call("pack", box={"inner": {"colour": "red"}}),
        "status": call("shop__tickets", status="closed"),
        "where.status": call("shop__tickets", where={"status": "closed"}),
        "express": call("shop__order", item="acorns", express=True),
    }
    for name, result in zip(calls, desk.ask(*calls.values()), strict=True):
        assert f"There is no {name}. " in result["error"]
    assert (
        shop.calls
        == desk.cards()
        == desk.bot.store.list(".state/people")
        == desk.bot.store.list("notes")
        == []
    )


def test_a_null_that_means_something_arrives_and_so_does_a_results_data(desk, shop):
    packed, found = desk.ask(
        call("pack", count=None, limit=None, labels={"any": "thing"}),
        call("shop__tickets", owner=None, limit=None),
    )
    assert packed == [1, None, {"any": "thing"}] and shop.calls == [("tickets", None, 10)]
    assert found == {"text": "Found 1 ticket.", "data": {"tickets": [{"id": 7}]}}


@pytest.mark.slow
def test_a_result_that_the_prompt_has_no_room_for_says_that_it_is_cut(desk, site):
    desk.configure(fetchHosts=[site.host], maxToolSteps=20)
    url = site.page("/long", "".join(f"<p>Bee number {number} makes honey.</p>" for number in range(200)))
    *_, rows, page = desk.ask(*[call("rows")] * 16, call("fetch_url", url=url), text=url)
    assert rows.startswith("[Only the start") and "row 0" in rows and "row 2499" not in rows
    assert page["cut"] and "number 199" not in page["text"]
