"""Which tests `make check` leaves out, and which agent the `letta` fixture gives. See CONTRIBUTING.md."""

import pytest

SERVER_FIXTURES = {"peer", "app_server", "spawn", "browser"}
"""A process that `spawn` starts cannot reach the scripted agent, so it needs real Letta too."""


def on_server(*values, **options):
    """A parameter whose case alone needs a server."""
    return pytest.param(*values, marks=pytest.mark.server, **options)


def needs_server(test):
    return test.get_closest_marker("server") is not None


def pytest_generate_tests(metafunc):
    test, fixtures = metafunc.definition, set(metafunc.fixturenames)
    # `install` has cases on real Letta already.
    is_settled = needs_server(test) or fixtures & {*SERVER_FIXTURES, "install"}
    if test.get_closest_marker("both_agents") and "letta" in fixtures and not is_settled:
        metafunc.parametrize("letta", ["scripted", on_server("rest")], indirect=True)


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
