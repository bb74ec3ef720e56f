"""Which tests `make check` leaves out, and which agent the `letta` fixture gives. See CONTRIBUTING.md."""

import gc
import re
import zlib

import pytest

PLATFORMS = ("discord", "slack")
INSTALLS = ("scripted-folder", "rest-folder", "app-server-bucket")
SERVER_FIXTURES = {"peer", "app_server", "spawn", "browser"}
"""A process that `spawn` starts cannot reach the scripted agent, so it needs real Letta too."""


def on_server(*values, **options):
    """A parameter whose case alone needs a server."""
    return pytest.param(*values, marks=pytest.mark.server, **options)


def needs_server(test):
    return test.get_closest_marker("server") is not None


def pytest_load_initial_conftests():
    # At the default of 700 objects, collecting garbage takes a third of the time that loading the tests does.
    gc.set_threshold(20_000)


def pytest_generate_tests(metafunc):
    """Make the cases of `chat`, `install` and `both_agents`.

    The first agent runs on both platforms, and each further one on a single platform. The test's name
    decides which, so that every pairing occurs across the suite.
    """
    test, fixtures = metafunc.definition, set(metafunc.fixturenames) - _parametrized(metafunc.definition)
    is_on_server = needs_server(test) or fixtures & SERVER_FIXTURES
    if "install" in fixtures:
        agent_fixture, agents = "install", INSTALLS
    elif "letta" in fixtures and test.get_closest_marker("both_agents") and not is_on_server:
        agent_fixture, agents = "letta", ("scripted", "rest")
    else:
        agent_fixture, agents = None, ()

    if "chat" not in fixtures:
        if agents:
            metafunc.parametrize(agent_fixture, [agents[0], *map(on_server, agents[1:])], indirect=True)
        return
    first, second = PLATFORMS if zlib.crc32(test.name.encode()) % 2 else reversed(PLATFORMS)
    if not agents:
        metafunc.parametrize("chat", [first, _slow(second)], indirect=True)
        return
    cases = [(first, agents[0]), _slow(second, agents[0]), *map(on_server, (second, first), agents[1:])]
    metafunc.parametrize(("chat", agent_fixture), cases, indirect=True)


def _slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def _parametrized(test):
    """The names for which the test lists cases of its own."""
    lists = (mark.args[0] for mark in test.iter_markers("parametrize"))
    return {name for names in lists for name in (re.split(", *", names) if isinstance(names, str) else names)}


def pytest_itemcollected(item):
    if SERVER_FIXTURES & set(item.fixturenames):
        item.add_marker("server")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """`getfixturevalue` comes too late to mark a test, and would take a server into `make check`."""
    result = yield
    if SERVER_FIXTURES & set(item._request.fixturenames) and not needs_server(item):
        pytest.fail("This test uses a server. Mark it with @pytest.mark.server, or its case with on_server.")
    return result
