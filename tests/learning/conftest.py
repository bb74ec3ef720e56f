import secrets
import string

import pytest

from tests.cli.commands import scrubjay  # noqa: F401
from tests.learning.people import Community


@pytest.fixture
def word():
    """Makes words that no other test uses, since the tests on a server share its model.

    Each has "zq" exactly once, so that a test can count them by it.
    """
    letters = string.ascii_lowercase.replace("z", "")
    return lambda: "zq" + "".join(secrets.choice(letters) for _ in range(9)) + "x"


@pytest.fixture
def here(chat, bot, letta):
    return Community(chat, bot, letta)


@pytest.fixture
def guild(on_discord, bot, letta):
    """For behaviour that no platform has a part in."""
    return Community(on_discord, bot, letta)
