import pytest

from tests.cli.commands import scrubjay  # noqa: F401
from tests.search.server import Server


@pytest.fixture
def here(chat, bot, letta):
    return Server(chat, bot, letta)
