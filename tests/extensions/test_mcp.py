import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from mcp.types import Tool

from scrubjay.core.errors import ToolError
from scrubjay.tools.extensions import mcp_client, tool_lists
from tests.extensions.servers import TIME_SERVER, TOKEN, Shop, mcp_env
from tests.processes import wait_until


@pytest.fixture
def using(process, tmp_path):
    return lambda **servers: process(**mcp_env(tmp_path, **servers))


@pytest.mark.slow
def test_the_reference_servers(using, git_server, tmp_path, monkeypatch):
    monkeypatch.setattr(tool_lists, "FIRST_WAIT_SECONDS", 60)
    bot = using(time=TIME_SERVER, git=git_server)

    assert bot.call("time__get_current_time", timezone="Asia/Tokyo")["datetime"].endswith("+09:00")
    assert "Plant oaks" in str(bot.call("git__git_log", repo_path=str(tmp_path / "repository")))
    with pytest.raises(ToolError, match="Mars"):
        bot.call("time__get_current_time", timezone="Mars")


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_server_over_http(using, transport):
    with Shop(transport).serving() as shop:
        bot = using(
            shop=shop.entry | {"autoApprove": ["order"], "approvers": "admins", "allow": {"users": "U1"}}
        )
        stock, order = bot.by_name()["shop__stock"], bot.by_name()["shop__order"]

        assert bot.call("shop__stock", item="acorn") == {"item": "acorn", "count": 7}
        assert bot.call("shop__order", item="acorn", count=None) == "Ordered 1 acorn."
    assert order.spec.parameters["properties"] == {"item": {"type": "string"}, "count": {"type": "integer"}}
    assert (stock.runs_unasked, order.runs_unasked, order.is_trusted) == (False, True, False)
    assert order.needs_admin and order.gives_outside_text and order.allow.users == {"U1"}


@pytest.mark.slow
def test_a_failing_slow_huge_or_down_server_costs_an_error(using, shop):
    bot = using(shop=shop.entry)
    with pytest.raises(ToolError, match=r"Refused \[secret\]"):
        bot.call("shop__fail")
    long = bot.call("shop__ramble", size=100_000)
    assert len(long) < 30_200 and TOKEN not in long
    with pytest.raises(ToolError, match="too large"):
        bot.call("shop__ramble", size=9_000_000)
    with pytest.raises(ToolError, match="did not answer within"):
        using(shop=shop.entry | {"timeout": 0.5}).call("shop__hang")
    assert len(shop.calls) <= 1
    shop.is_down = True
    with pytest.raises(ToolError, match=r"Nothing was done.*503"):
        bot.call("shop__order", item="acorn")
    assert not any(TOKEN.encode() in bot.store.read(path).data for path in bot.store.list(""))


def test_names_are_fit_for_any_provider_and_never_shared(using, shop):
    for name in ("a.b", "a_b", "x" * 100):
        shop.server.add_tool(lambda: "done", name)
    bot = using(**{"1 shop": shop.entry})
    names = list(bot.by_name())
    assert len(names) == 8 and all(re.fullmatch(r"[a-zA-Z_][\w-]{0,63}", name) for name in names)
    assert bot.call(names[-1]) == "done"


def test_a_list_is_asked_for_once_until_a_credential_changes(using, shop):
    tools = [tool.spec for tool in using(shop=shop.entry).tools()]
    asked, second = shop.requests, using(shop=shop.entry | {"trusted": True})
    assert [tool.spec for tool in second.tools()] == tools and shop.requests == asked
    second.store.reset_mock()
    second.tools()
    assert second.store.mock_calls == []

    changed = using(shop=shop.entry | {"headers": {"Authorization": "Bearer other"}})
    assert changed.tools() == [] and "401" in changed.load().lists[0].current.fault


@pytest.mark.slow
def test_a_cached_list_needs_no_sdk(using, shop, tmp_path):
    using(shop=shop.entry).tools()
    code = """if True:
        import sys
        from scrubjay.core.config import read_config
        from scrubjay.app.runtime import Runtime
        assert Runtime(read_config({})).services.extensions.tools() and "mcp" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_a_job_renews_a_stale_list_and_a_fault_keeps_the_old_one(start, shop, tmp_path, clock):
    bot = start(**mcp_env(tmp_path, shop=shop.entry))
    extensions = bot.runtime.services.extensions
    [kept] = extensions.load().lists
    assert len(extensions.tools()) == 5
    shop.server.add_tool(lambda: "done", "new")

    for shop.is_down, count in [(True, 5), (False, 6)]:
        clock.advance(tool_lists.FRESH_SECONDS)
        wait_until(lambda: len(extensions.tools()) == 5 and bot.jobs())
        bot.runtime.queue.resume()
        bot.pass_time(tool_lists.REFRESH_DELAY_SECONDS)
        assert (len(extensions.tools()), bool(kept.current.fault)) == (count, shop.is_down)


def test_a_command_that_starts_tries_a_failed_server_again(using, shop):
    shop.is_down = True
    assert using(shop=shop.entry).tools() == []
    shop.is_down = False
    assert using(shop=shop.entry).tools() == []
    (command := using(shop=shop.entry)).warm_up()
    assert len(command.tools()) == 5


def test_a_silent_server_is_waited_for_once_and_keeps_no_other_out(using, shop, monkeypatch):
    using(shop=shop.entry).tools()
    monkeypatch.setattr(tool_lists, "FIRST_WAIT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        servers = {"silent": {"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}, "shop": shop.entry}
        first = using(**servers)
        wait_until(lambda: first.tools() and len(tool_lists.TOOL_LISTS.keys(first.store)) == 2)
        monkeypatch.setattr(tool_lists, "FIRST_WAIT_SECONDS", 600)
        second = using(**servers)
        assert len(second.tools()) == 5 and "slow" in second.load().lists[0].current.fault


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": "no-such-program --flag"}, "no-such-program, is not installed"),
        ({"command": "sh", "args": ["-c", "echo bad $X >&2"], "env": {"X": "${HIDDEN}"}}, "bad [secret]"),
        ({"command": "head", "args": ["-c", "9000000", "/dev/zero"]}, "too large"),
    ],
)
def test_a_broken_command_is_explained(process, tmp_path, entry, words):
    [kept] = process(HIDDEN="hidden", **mcp_env(tmp_path, broken=entry)).load().lists
    assert words in kept.refresh().fault


@pytest.mark.slow
def test_a_deaf_child_and_its_own_children_end_when_we_are_killed(tmp_path):
    script = "trap '' TERM; sleep 100 & echo $! > draft; mv draft pid; wait"
    env = mcp_env(tmp_path, deaf={"command": "sh", "args": ["-c", script]})
    code = """if True:
        import os
        from scrubjay.core.config import read_config
        from scrubjay.app.runtime import Runtime
        Runtime(read_config(os.environ)).services.extensions.load().lists[0].refresh()"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env={"PATH": os.defpath} | env) as bot:
        wait_until((tmp_path / "pid").exists)
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        bot.kill()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended, 30)


def test_on_cloud_run_calls_to_programs_queue(process, tmp_path, monkeypatch):
    running, counts, may_end = [], [], threading.Event()

    def call_tool(server, name, arguments):
        running.append(name)
        counts.append(len(running))
        may_end.wait()
        return running.pop()

    monkeypatch.setattr(
        mcp_client, "list_tools", lambda *_: [Tool(name="now", input_schema={"type": "object"})]
    )
    monkeypatch.setattr(mcp_client, "call_tool", call_tool)
    bot = process(K_SERVICE="worker", **mcp_env(tmp_path, a=TIME_SERVER, b=TIME_SERVER))
    with ThreadPoolExecutor(7) as pool:
        try:
            calls = [pool.submit(bot.call, name) for name in bot.by_name()]
            wait_until(lambda: len(running) == 2)
            with monkeypatch.context() as impatient, pytest.raises(ToolError, match="Nothing was done"):
                impatient.setattr(tool_lists, "QUEUE_SECONDS", 0)
                bot.call("a__now")
            calls += [pool.submit(bot.call, "b__now") for _ in range(5)]
        finally:
            may_end.set()
    assert [each.result() for each in calls] == ["now"] * 7 and max(counts) == 2
