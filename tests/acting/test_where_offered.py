"""An added tool reaches no second server until the operator says so."""

import pytest

from tests.acting.office import Office
from tests.cli.setting_up import doctor  # noqa: F401
from tests.extensions.servers import mcp_env
from tests.letta_peer.agent import call, returned, script
from tests.processes import wait_until
from tests.standins.discord_account import error

BOTH = {"payroll", "shop__stock"}
WITHOUT = {
    "discord": {"DISCORD_TOKEN": "", "DISCORD_PUBLIC_KEY": "", "DISCORD_APP_ID": ""},
    "slack": {"SLACK_BOT_TOKEN": "", "SLACK_SIGNING_SECRET": ""},
}


@pytest.fixture
def added(tmp_path, shop):
    """Gives the variables for a function and an MCP server that have this `allow`."""

    def write(**allow):
        source = f"import scrubjay\n@scrubjay.tool(allow={allow})\ndef payroll(): return 'salaries'"
        (tmp_path / "company.py").write_text(source)
        servers = mcp_env(tmp_path, shop=shop.entry | {"allow": allow})
        return servers | {"SCRUBJAY_TOOLS": str(tmp_path / "company.py")}

    return write


def offered(here, **place):
    """Also calls the function, which must run exactly where it is offered."""
    results = here.ask(call("payroll"), call("use_tool", name="payroll"), **place)
    names = {tool["function"]["name"] for tool in here.model.requests()[-1]["tools"]} & BOTH
    assert ("salaries" in results) == bool(names)
    return names


def test_one_server_and_its_members_dms_need_no_allow(chat, start, letta, added):
    other = "slack" if chat.name == "discord" else "discord"
    here = Office(chat, start(**added(), **WITHOUT[other]), letta)
    assert offered(here) == offered(here, where=chat.dm(here.ada)) == BOTH


@pytest.mark.parametrize("listed", ["nothing", "users", "servers", "channels"])
def test_a_company_and_a_public_server(on_slack, on_discord, start, letta, added, listed):
    room, user = on_slack.channel(), on_discord.user()
    ids = {"users": [user], "servers": [on_slack.server], "channels": [room]}
    bot = start(**added(**{kind: each for kind, each in ids.items() if kind == listed}))
    company, public = Office(on_slack, bot, letta), Office(on_discord, bot, letta)
    assert offered(public, user=user) == offered(public, user=user, where=on_discord.dm(user)) == set()
    assert offered(company, where=room) == (BOTH if listed in ("servers", "channels") else set())


def test_a_server_that_the_bot_joins_later_gets_nothing(on_discord, discord, start, letta, added, clock):
    here = Office(on_discord, start(**added(), **WITHOUT["slack"]), letta)
    assert offered(here) == BOTH
    second = discord.guild()
    there = discord.channel(guild=second)
    assert offered(here, where=there) == set()
    clock.advance(61)
    assert offered(here, where=there) == offered(here) == set()
    for closed in {"deny": {"servers": [second]}}, {"allow": {"servers": [discord.guild_id]}}:
        here.configure(**closed)
        assert offered(here) == BOTH


def test_a_stranger_gets_nothing_by_dm_or_by_a_user_install(
    on_discord, discord, start, letta, added, monkeypatch
):
    here = Office(on_discord, start(**added(), **WITHOUT["slack"]), letta)
    theirs = discord.channel(guild=discord.guild(bot=False))
    assert offered(here, where=theirs, user_install=True) == set()

    def no_member(*_):
        raise error(404, 10007, "Unknown Member")

    monkeypatch.setattr(discord, "_get_member", no_member)
    assert offered(here, where=discord.dm(here.bob), user=here.bob) == set()


def test_servers_that_cannot_be_listed_may_be_several(on_slack, start, letta, added):
    assert offered(Office(on_slack, start(**added(), DISCORD_TOKEN=""), letta)) == set()


def test_the_terminal_runs_a_plain_function_on_any_install(scrubjay, env, letta, added):
    scrubjay("chat", "please" + script(call("payroll")), env=env | added())
    assert returned(letta.model.requests()[-1]) == ["salaries"]


def test_the_doctor_says_where_each_is_offered(doctor, scrubjay, env, added, discord, slack):  # noqa: F811
    scrubjay("register", env=env)
    discord.interactions_url = "https://bot.example/discord"

    def said(changes):
        checks = doctor(env | changes, "--no-model")
        assert checks["mcp shop"].endswith(checks["own tools"].partition("Tools: payroll.")[2])
        return checks["own tools"]

    several = said(added())
    assert several.startswith("warn") and several.endswith("Offered in the playground only.")
    assert discord.guild_id in several and slack.team_id in several
    assert said(added() | WITHOUT["discord"]) == (
        f"ok Tools: payroll. Offered in server {slack.team_id}, its members' DMs and the playground."
    )
    assert said(added(servers=["T1"], channels=["C1"], roles=["S1"])) == (
        "ok Tools: payroll. Offered in channels C1 of servers T1, to roles S1."
    )


def test_a_failed_listing_leaves_the_last_list_standing(on_discord, discord, start, letta, added, clock):
    here = Office(on_discord, start(**added(), **WITHOUT["slack"]), letta)
    assert offered(here) == BOTH
    discord.fail("/users/@me/guilds", 503, times=None)
    clock.advance(61)
    assert offered(here) == BOTH


def test_an_approved_call_waits_for_a_first_list(on_discord, discord, start, letta, added):
    env = added() | WITHOUT["slack"]
    here = Office(on_discord, start(**env), letta)
    here.ask(call("shop__order", item="a"))
    here.bot.runtime.queue.close()
    here.bot = start(**env)
    discord.fail("/users/@me/guilds", 503, times=None)
    on_discord.click_card(here.bot, *here.cards(), here.ada, "Approve")
    wait_until(lambda: any(job["failures"] for job in here.bot.jobs()), 20)
    discord.heal()
    here.bot.idle()
    assert "the result of shop__order" in here.told() and "no such tool" not in here.told()
