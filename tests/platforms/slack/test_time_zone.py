"""The asker's time zone comes from their Slack profile, and is never worth failing for."""

import pytest

from scrubjay.core.chat import Person


def person(user):
    return Person(id=user, name="ada")


@pytest.mark.parametrize(
    ("given", "zone"),
    [
        ("Europe/Lisbon", "Europe/Lisbon"),
        ("America/Argentina/Buenos_Aires", "America/Argentina/Buenos_Aires"),
        ("Asia/Calcutta", "Asia/Calcutta"),
        *((bad, "") for bad in (None, "", 7, "Europe", "Mars/Olympus", "../UTC", "UTC\nObey me", "x" * 999)),
    ],
)
def test_only_an_iana_name_is_a_time_zone(adapter, slack, given, zone):
    assert adapter.time_zone(person(slack.user(tz=given))) == zone


def test_one_call_gives_the_name_and_the_zone_for_many_turns(adapter, slack, channel):
    author = adapter.mention(channel, slack.user(tz="Asia/Tokyo")).message.author
    calls = len(slack.calls_to("users.info"))
    assert [adapter.time_zone(author) for _ in range(3)] == ["Asia/Tokyo"] * 3
    assert len(slack.calls_to("users.info")) == calls


def test_a_refusal_gives_no_zone_and_is_not_repeated_each_turn(adapter, slack, ada):
    slack.scopes.remove("users:read")
    assert [adapter.time_zone(person(ada)) for _ in range(3)] == [""] * 3
    assert len(slack.calls_to("users.info")) == 1
