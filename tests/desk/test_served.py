"""`scrubjay mcp`, as the official client and an operator meet it."""

import re
import sys

import httpx2
import pytest
import requests
from mcp import StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from scrubjay.admin.mcp_server import REQUESTS_A_MINUTE, create_server
from tests.bot import KEY
from tests.desk.desk import ASKED, FIX, REWORDED
from tests.desk.searching import search_through
from tests.desk.test_digest import DOCS, a_week_of_work
from tests.processes import running, wait_until

TOKEN = "a-token-for-the-members"


def command_of(desk, *options):
    return [sys.executable, "-m", "scrubjay", "mcp", "--server", desk.id, *options]


@pytest.mark.slow
@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_the_official_client_searches_over_stdio(desk, operate, tmp_path):
    decision, fix, _, talk = (desk.link(at, desk.chat.id_of(each)) for at, each in a_week_of_work(desk))
    desk.add_document(operate, tmp_path, "# Refunds\n\nA refund takes nine days.")
    program, *words = command_of(desk)
    tools, [passage], [solved], [decided], [said, *_], refused = search_through(
        StdioServerParameters(command=program, args=words, env=desk.bot.env, cwd=tmp_path),
        ("search_knowledge", "how long does a refund take"),
        ("search_answers", REWORDED),
        ("search_decisions", "docs"),
        ("search_history", "picnic"),
        ("search_history", "x" * 2001),
    )
    assert [each.annotations.read_only_hint for each in tools] == [True] * 4
    assert "nine days" in passage["text"] and passage["link"].startswith("https://docs.test/guide")
    assert ASKED in solved["question"]["text"]
    assert [(a["text"], a["link"], a["vouchedBy"]) for a in solved["answers"]] == [(FIX, fix, "a helper")]
    assert (decided["text"], decided["author"], decided["link"]) == (DOCS, "hal", decision)
    assert (said["channel"], said["link"]) == ("#dev", talk) and "2000" in refused


def test_each_call_sees_things_as_they_stand(desk):
    _, (_, fix), _, (_, talk) = a_week_of_work(desk)
    server = create_server(desk.bot.runtime.services, desk.id)
    searches = ("search_history", "picnic"), ("search_decisions", "docs"), ("search_answers", REWORDED)
    assert all(each and isinstance(each, list) for each in search_through(server, *searches)[1:])

    desk.edit(talk, "The picnic is off.")
    desk.delete(fix)
    _, said, _, solved = search_through(server, *searches)
    assert (said[0]["text"], solved) == ("The picnic is off.", [])
    desk.make_private(desk.dev)
    assert search_through(server, *searches)[1:] == [[], [], []]
    desk.bot.configure(deny={"servers": [desk.id]})
    refusals = search_through(server, *searches, ("search_knowledge", "refund"))[1:]
    assert ["close this server" in each for each in refusals] == [True] * 4


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_without_the_relay_a_kept_answer_is_read_again(desk):
    post = desk.post(desk.ada, ASKED)
    desk.mark(fix := desk.say(post, desk.bob, FIX), desk.hal)
    server = create_server(desk.bot.runtime.services, desk.id)

    def solved():
        found = search_through(server, ("search_answers", REWORDED))[1]
        return [(s["question"]["isEdited"], a["text"], a["vouchedBy"]) for s in found for a in s["answers"]]

    assert solved() == [(False, FIX, "a helper")]
    desk.service.edit(fix, "Reinstall it.")
    desk.service.edit(post.opening, "Is it safe?")
    assert solved() == [(True, "Reinstall it.", "a member")]
    fix.deleted = True
    assert solved() == [] and FIX not in str(search_through(server, ("search_history", REWORDED)))
    assert desk.bot.files_holding("Reinstall") == []


@pytest.mark.slow
@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_http_needs_the_token_and_has_a_rate_limit(desk, tmp_path):
    desk.log(desk.dev, "The picnic is on Friday.")
    log, env = tmp_path / "mcp.log", desk.bot.env | {"SCRUBJAY_MCP_TOKEN": TOKEN}
    with running(command_of(desk, "--http", "0"), log, env=env, cwd=tmp_path) as process:
        url = wait_until(
            lambda: re.search(r"http://127\.0\.0\.1:\d+/mcp", log.read_text()), 180, process=process
        )[0]
        allowed = {"Authorization": f"Bearer {TOKEN}"}

        def post(headers):
            return requests.post(url, json={}, headers=headers, timeout=60)

        for wrong in {}, {"Authorization": f"Bearer {KEY}"}, {"Authorization": "Bearer é"}:
            assert post(wrong).status_code == 401
        assert post(allowed | {"Origin": "http://page.test"}).status_code == 403
        client = httpx2.AsyncClient(headers=allowed, timeout=60)
        _, [said] = search_through(
            streamable_http_client(url, http_client=client), ("search_history", "picnic")
        )
        assert said["text"] == "The picnic is on Friday."

        replies = (post(allowed) for _ in range(3 * REQUESTS_A_MINUTE))
        limited = next(each for each in replies if each.status_code == 429)
        assert 0 < int(limited.headers["Retry-After"]) <= 60
    assert TOKEN not in log.read_text()


@pytest.mark.parametrize("token", ["", "short", KEY])
def test_http_does_not_start_without_a_token_of_its_own(scrubjay, env, discord, token):
    words = "mcp", "--server", discord.guild_id, "--http", "0"
    assert "SCRUBJAY_MCP_TOKEN" in scrubjay(*words, env=env | {"SCRUBJAY_MCP_TOKEN": token}, exits=1).output
