"""Registering commands, and the Maintenance."""

from base64 import b64encode
from urllib.parse import parse_qs, urlsplit

import pytest

from scrubjay.core.config import read_config
from scrubjay.core.errors import ConfigError
from scrubjay.platforms.discord.account import invite_url, register_commands
from scrubjay.platforms.discord.platform import Discord
from scrubjay.platforms.platform import Maintenance, PlatformError
from scrubjay.rules.settings import Profile
from tests.standins.discord_world import BOT_PERMISSIONS, CONNECT, MEMBER_PERMISSIONS


def diagnosis(platform):
    found = {}
    for name, check in platform.diagnose().items():
        try:
            found[name] = check()
        except PlatformError as error:
            found[name] = f"FAULT {error}"
    return found


@pytest.mark.parametrize(("user_install", "installs"), [(False, [0]), (True, [0, 1])])
def test_commands_are_registered_for_the_installs_that_the_app_has(discord, user_install, installs):
    discord.user_install = user_install
    register_commands(read_config(discord.env))
    registered = {command["name"]: command["integration_types"] for command in discord.commands[None]}
    names = "ask", "memory", "stop", "new", "catchup", "help", "Ask Scrubjay", "Why did it say that?"
    assert registered == dict.fromkeys([*names, "Mark as the answer"], installs)


def test_commands_are_not_registered_for_another_app(discord):
    with pytest.raises(ConfigError, match=f"{discord.app_id}.*DISCORD_APP_ID"):
        register_commands(read_config(discord.env | {"DISCORD_APP_ID": "1"}))


def test_the_invite_asks_for_what_answering_takes():
    query = parse_qs(urlsplit(invite_url("12")).query)
    assert (query["client_id"], query["scope"]) == (["12"], ["bot applications.commands"])
    asked = int(query["permissions"][0])
    to_chat = MEMBER_PERMISSIONS & ~CONNECT
    assert (asked & to_chat, asked & ~BOT_PERMISSIONS) == (to_chat, 0)


def test_each_check_names_its_fix_and_passes_once_it_is_made(discord, platform, store):
    def with_wrong(name, value):
        return Discord(read_config(discord.env | {name: value}), store)

    assert isinstance(platform, Maintenance)
    assert "scrubjay" in platform.check_token()
    with pytest.raises(PlatformError, match="DISCORD_TOKEN"):
        with_wrong("DISCORD_TOKEN", "stale").check_token()
    for name, value in ("DISCORD_APP_ID", "1"), ("DISCORD_PUBLIC_KEY", "0" * 64):
        assert all(word in diagnosis(with_wrong(name, value))["app"] for word in ("FAULT", name))
    found = diagnosis(platform)
    assert all(word in found["commands"] for word in ("FAULT", "scrubjay register"))
    assert all(word in found["endpoint"] for word in ("FAULT", "Interactions Endpoint URL"))
    assert "is on" in found["intent"]

    register_commands(read_config(discord.env))
    discord.interactions_url, discord.message_content_intent = "https://bot.example/discord", False
    assert "FAULT" not in str(found := diagnosis(platform))
    assert "arrive blank" in found["intent"]


def test_the_directory_is_paged_and_outlasts_a_broken_server(discord, platform, monkeypatch):
    monkeypatch.setattr("scrubjay.platforms.discord.account.GUILD_PAGE", 2)
    monkeypatch.setattr("scrubjay.platforms.discord.account.MEMBER_PAGE", 2)
    channels = [discord.channel(f"room{n}", discord.guild()) for n in range(3)]
    people = [discord.user(f"user{n}") for n in range(4)]
    platform.load_directory()
    assert [platform.directory.channel_name(each) for each in channels] == ["room0", "room1", "room2"]
    assert platform.directory.person(people[0]) is None

    discord.members_intent = True
    discord.fail(f"/guilds/{discord.guild_id}/channels", 403, {"code": 50001})
    with pytest.raises(PlatformError, match="View Channel"):
        platform.load_directory()
    assert [platform.person(each).name for each in people] == ["user0", "user1", "user2", "user3"]
    assert discord.calls_to(r"/users/\d") == []


def test_only_what_changed_in_the_profile_is_applied(discord, store):
    def changes(profile):
        discord.calls.clear()
        assert Discord(read_config(discord.env), store).apply_profile(profile) == []
        return [call.path for call in discord.calls_to("PATCH")]

    store.write("jay.png", b"\x89PNG one")
    profile = Profile(name="Jay", avatar="jay.png", nickname="Blue", description="Hides acorns")
    assert changes(Profile()) == []
    assert len(changes(profile)) == 4
    assert (discord.description, discord.nicknames) == ("Hides acorns", {discord.guild_id: "Blue"})
    assert changes(profile) == []

    store.write("jay.png", b"\x89PNG two")
    guild = discord.guild()
    assert changes(profile) == ["/users/@me", f"/guilds/{guild}/members/@me"]
    bot, image = discord.users[discord.bot_id], b64encode(b"\x89PNG two").decode()
    assert (bot["username"], bot["avatar"]) == ("Jay", f"data:image/png;base64,{image}")


@pytest.mark.parametrize("avatar", ["missing.png", "../outside.png", "/jay.png", "notes.txt"])
def test_a_part_that_cannot_be_done_is_named_and_the_rest_is_done(discord, platform, store, avatar):
    store.write("notes.txt", b"no image")
    profile = Profile(name="a@b", avatar=avatar, nickname="x" * 33, description="Fine", status="Caching")
    lines = platform.apply_profile(profile)
    for part, line in zip(["status", "name", "avatar", "nickname"], lines, strict=True):
        assert f"profile.{part}" in line
    assert discord.description == "Fine"
    assert platform.apply_profile(profile) == lines


def test_an_app_may_have_no_flags_and_a_channel_no_name(discord, platform):
    named, nameless = discord.channel("birds"), discord.channel()
    discord.channels[nameless]["name"] = None
    discord.fail("GET /applications/@me", 200, {"id": discord.app_id}, times=None)
    platform.load_directory()
    assert [platform.directory.channel_name(each) for each in (named, nameless)] == ["birds", None]
    assert "is off" in platform.diagnose()["intent"]()
