"""The app's manifest, its checks, and its lists of names."""

import pytest

from scrubjay.platforms.platform import Maintenance, PlatformError
from scrubjay.platforms.slack.account import manifest
from scrubjay.rules.settings import Profile
from tests.platforms.slack.adapter import Adapter


def test_the_manifest_asks_for_the_scopes_that_every_test_runs_with(slack):
    app = manifest("https://example.com/slack", "Jay")
    assert set(app["oauth_config"]["scopes"]["bot"]) == slack.scopes
    assert app["features"]["bot_user"]["display_name"] == "Jay"
    assert {
        app["features"]["slash_commands"][0]["url"],
        app["settings"]["event_subscriptions"]["request_url"],
        app["settings"]["interactivity"]["request_url"],
    } == {"https://example.com/slack"}


def test_each_fault_names_its_fix(adapter, slack, tmp_path):
    assert isinstance(adapter, Maintenance)
    assert "@scrubjay" in adapter.check_token()
    assert all(check() for check in adapter.diagnose().values())
    slack.scopes -= {"files:read", "im:history"}
    with pytest.raises(PlatformError, match=r"lacks files:read [^,]*, im:history [^,]*$"):
        adapter.diagnose()["scopes"]()
    with pytest.raises(PlatformError, match="SLACK_SIGNING_SECRET"):
        Adapter(slack, tmp_path, SLACK_SIGNING_SECRET="").diagnose()["signing secret"]()
    slack.token = "xoxb-rotated"
    with pytest.raises(PlatformError, match="SLACK_BOT_TOKEN"):
        adapter.check_token()


def test_the_directory_is_paged_through_rate_limits(adapter, slack, channel):
    people, secret = [slack.user(f"user{n}") for n in range(7)], slack.channel("plans", private=True)
    slack.page_size = 3
    slack.rate_limit("users.list", retry_after=0, times=4)
    adapter.load_directory()
    assert [adapter.directory.person(user).name for user in people] == [f"user{n}" for n in range(7)]
    assert [adapter.directory.channel_name(each) for each in (channel, secret)] == ["general", None]


def test_names_loaded_before_a_fault_are_kept(adapter, slack, channel):
    slack.scopes.remove("users:read")
    with pytest.raises(PlatformError, match="users:read"):
        adapter.load_directory()
    assert adapter.directory.channel_name(channel) == "general"


def test_a_profile_says_what_slack_cannot_do(adapter):
    assert adapter.apply_profile(Profile()) == []
    name, status = adapter.apply_profile(Profile(name="Jay", status="Caching"))
    assert "App Home" in name
    assert "no status" in status
