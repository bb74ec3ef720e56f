import json

import pytest

from tests.cli.commands import scrubjay  # noqa: F401
from tests.desk.desk import Desk


@pytest.fixture
def desk(chat, bot, letta):
    return Desk(chat, bot, letta)


@pytest.fixture
def operate(scrubjay, bot):  # noqa: F811
    """Run a command beside the bot, and return what it prints."""
    return lambda *words: scrubjay(*map(str, words), env=bot.env).output


@pytest.fixture
def gaps(scrubjay, desk):  # noqa: F811
    def run(*options, **variables):
        result = scrubjay("gaps", "--server", desk.id, "--json", *options, env=desk.bot.env | variables)
        return list(map(json.loads, result.stdout.splitlines()))

    return run
