import pytest

from tests.acting.office import Office, write_tools
from tests.cli.commands import scrubjay  # noqa: F401
from tests.extensions.servers import git_server, shop  # noqa: F401
from tests.standins.site import Site


@pytest.fixture
def env(env, tmp_path):
    return env | write_tools(tmp_path)


@pytest.fixture
def site():
    with Site() as site:
        yield site
    assert site.violations == []


@pytest.fixture
def here(chat, bot, letta):
    return Office(chat, bot, letta)


@pytest.fixture
def guild(on_discord, bot, letta):
    return Office(on_discord, bot, letta)
