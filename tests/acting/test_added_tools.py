"""The operator's functions and MCP servers, from a question to its answer."""

import json

import pytest

from scrubjay.tools.runner import MAX_BYTES_OF_ADDED_TOOLS, WAITING
from tests.acting.office import Office, everywhere
from tests.extensions.servers import TIME_SERVER
from tests.letta_peer.agent import call, remember


def offered(here):
    return {tool["function"]["name"]: tool for tool in here.model.requests()[-1].get("tools") or []}


def test_a_function_runs_and_its_exception_is_the_tools_error(chat, install):
    here = Office(chat, *install)
    stock, failed, saved = here.ask(call("stock", item="acorns"), call("fail"), remember("likes acorns"))
    assert (stock["count"], stock["for"], saved) == (7, "ada", {"result": "Saved."})
    assert "shelf fell over" in failed["error"]
    assert here.calls == ["stock acorns", "fail"] and here.question.texts == ["ok"]


@pytest.mark.slow
def test_the_reference_servers_and_one_over_http(on_discord, start, letta, tmp_path, git_server, shop):
    servers = {
        "time": TIME_SERVER | {"autoApprove": ["get_current_time"]},
        "git": git_server | {"autoApprove": ["git_log"]},
        "shop": shop.entry | {"autoApprove": ["stock"]},
    }
    here, repository = (
        Office(on_discord, start(**everywhere(tmp_path, **servers)), letta),
        str(tmp_path / "repository"),
    )
    time, log, stock, branch = here.ask(
        call("time__get_current_time", timezone="Asia/Tokyo"),
        call("git__git_log", repo_path=repository),
        call("shop__stock", item="acorns"),
        call("git__git_create_branch", repo_path=repository, branch_name="oak"),
    )
    assert "+09:00" in str(time) and "Plant oaks" in str(log) and "7" in str(stock)
    assert (
        branch == {"result": WAITING} and not (made := tmp_path / "repository/.git/refs/heads/oak").exists()
    )
    here.click(here.cards()[0])
    assert made.exists() and "oak" in here.told()


@pytest.mark.parametrize("is_trusted", [False, True])
def test_in_a_private_place_only_a_trusted_server_runs_unasked(
    chat, start, letta, tmp_path, shop, is_trusted
):
    here = Office(
        chat,
        start(**everywhere(tmp_path, shop=shop.entry | {"autoApprove": ["stock"], "trusted": is_trusted})),
        letta,
    )
    stock = call("shop__stock", item="acorns")
    for where in {"where": chat.dm(here.ada)}, {"where": chat.channel(private=True)}, {"private": True}:
        assert (here.ask(stock, **where) != [{"result": WAITING}]) == is_trusted
    assert len(shop.calls) == 3 * is_trusted
    # What a server says is outside text.
    assert [
        each == {"result": WAITING} for each in here.ask(stock, remember("x"), call("shop__order", item="a"))
    ] == [False, True, True]


def test_allow_limits_a_server_and_one_that_is_down_costs_an_error(guild, discord, start, tmp_path, shop):
    allow = {"channels": [guild.general], "roles": [discord.role("buyer", members=[guild.ada])]}
    guild.bot.runtime.queue.close()
    guild.bot = start(**everywhere(tmp_path, shop=shop.entry | {"autoApprove": ["stock"], "allow": allow}))
    stock, smuggled = (
        call("shop__stock", item="acorns"),
        call("use_tool", name="shop__stock", arguments={"item": "a"}),
    )
    for where in {"user": guild.bob}, {"where": discord.channel()}:
        assert ["error" in each for each in guild.ask(stock, smuggled, **where)] == [True, True]
        assert "shop__stock" not in offered(guild)
    assert (
        guild.ask(stock, where=discord.thread(guild.general))[0] != {"result": WAITING}
        and len(shop.calls) == 1
    )
    shop.is_down = True
    assert "shop" in guild.ask(stock)[0]["error"] and guild.question.texts == ["ok"]


@pytest.mark.both_agents
def test_200_tools_stay_within_the_budget_and_all_can_be_called(on_discord, start, letta, tmp_path):
    shape = '@anywhere\ndef tool_{0}(text: str) -> str:\n """For thing{0}. {1}"""\n return "did {0}"\n'
    many = "import scrubjay\nanywhere = scrubjay.tool(allow={'servers': '*'})\n"
    many += "".join(shape.format(n, "And much else. " * 20) for n in range(200))
    (tmp_path / "many.py").write_text(many)
    here = Office(on_discord, start(SCRUBJAY_TOOLS=str(tmp_path / "many.py")), letta)
    here.ask(text="Can you deal with thing150?")
    added = [tool["function"] for name, tool in offered(here).items() if "tool" in name]
    assert "tool_150" in offered(here) and "tool_199" not in offered(here)
    assert len(json.dumps(added, separators=(",", ":"))) < 1.1 * MAX_BYTES_OF_ADDED_TOOLS
    steps = call("find_tools", query="thing199"), call("use_tool", name="tool_199", arguments={"text": "a"})
    found, used = here.ask(*steps)
    assert (found[0]["name"], used) == ("tool_199", "did 199")


def test_a_call_that_a_small_model_writes_as_text_is_made_under_the_same_rules(guild):
    guild.configure(modelProfile="small")

    def written(name):
        text = json.dumps({"name": name, "arguments": {"item": "acorns"}}) + "\n\nThere are 99."
        guild.ask(
            {"say": [text], "without_tools": {"say": "Here you are"}}, text="What is our stock of acorns?"
        )
        return guild.question.texts[0]

    assert (
        written("stock") == "Here you are" and '"count":7' in guild.told() and guild.calls == ["stock acorns"]
    )
    assert guild.model.requests("You have the tool stock.")
    assert written("order") == "Here you are" and len(guild.cards()) == 1 and guild.calls == ["stock acorns"]
