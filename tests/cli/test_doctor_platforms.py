"""`scrubjay doctor` in a channel, at a help desk, and on a large server."""

import pytest

from scrubjay.core.clock import Clock
from scrubjay.platforms.discord.api import DiscordApi
from tests.bot import Bot
from tests.cli.setting_up import marked
from tests.standins import discord_world as world

STEPS = ("permissions", "post", "edit", "history", "thread", "stream", "upload", "button", "clean-up")
NOBODY = "123456789012345678"


@pytest.fixture
def check(scrubjay, doctor, env, discord, slack, clock, monkeypatch):
    """Runs the doctor on a sound install with these settings."""
    # The command builds its own clock, and its pauses must pass for the stand-ins too.
    monkeypatch.setattr(Clock, "sleep", lambda _, seconds: clock.sleep(seconds))
    monkeypatch.setattr(Clock, "monotonic", lambda _: clock.monotonic())
    scrubjay("register", env=env)
    discord.interactions_url, slack.is_agent = "https://bot.example/discord", True

    def run(*flags, exits=0, **settings):
        Bot(None, env).configure(**settings)
        return doctor(env, "--no-model", *flags, exits=exits)

    return run


def sent(service):
    """The bot's messages, deleted or not. Discord itself writes the first of a thread, of type 21."""
    return [m for each in service.history.values() for m in each.values() if m["type"] != 21]


def test_a_channel_is_tried_and_nothing_is_left_in_it(chat, check):
    service, channel, _ = chat.service, chat.channel(), chat.user()
    checks = check("--channel", channel)
    assert {f"channel {step}" for step in STEPS} <= marked(checks, "ok")
    first, reply, streamed, file, card = messages = sent(service)
    assert all(each.deleted for each in messages) and service.pinged == []
    assert len(first.versions) == 2 and len(streamed.versions) >= 3
    assert (file.get("attachments") or file["files"]) and chat.labels(card) == ["Help"]
    if chat.name == "slack":
        assert reply["thread_ts"] == first["ts"] and service.calls_to("POST /chat.appendStream")
        assert not service.files and not service.streams and set(service.sessions.values()) == {"active"}
    else:
        assert service.channels[reply["channel_id"]]["thread_metadata"]["archived"]
        assert "Manage Threads" in checks["channel clean-up"]


@pytest.mark.parametrize(
    ("bit", "name", "step"),
    [
        (world.SEND_MESSAGES, "Send Messages", "post"),
        (world.READ_MESSAGE_HISTORY, "Read Message History", "history"),
        (world.CREATE_PUBLIC_THREADS, "Create Public Threads", "thread"),
        (world.SEND_MESSAGES_IN_THREADS, "Send Messages in Threads", "thread"),
        (world.ATTACH_FILES, "Attach Files", "upload"),
    ],
)
def test_a_missing_permission_is_named_and_fails_only_its_step(check, discord, bit, name, step):
    discord.overwrite(channel := discord.channel(), discord.bot_id, deny=bit)
    checks = check("--channel", channel, exits=1)
    assert marked(checks, "FAIL") == {"channel permissions", f"channel {step}"}
    assert f"lacks {name}. " in checks["channel permissions"]
    assert all(each.deleted for each in sent(discord))


def test_a_thread_is_deleted_where_the_bot_may_and_a_forum_is_tried_in_a_post(check, discord):
    discord.overwrite(channel := discord.channel(), discord.bot_id, allow=world.MANAGE_THREADS)
    check("--channel", channel)
    assert list(discord.channels) == [channel]
    post = discord.forum_post(discord.user(), "Hello?")
    assert "one of its posts" in check("--channel", discord.channels[post]["parent_id"])["channel"]
    assert {"channel stream", "channel upload"} <= marked(check("--channel", post), "ok")
    assert [each.text for each in discord.messages(post)] == ["Hello?"]


def test_slack_names_a_missing_scope_and_what_an_answer_does_without(check, slack):
    slack.scopes.remove("files:write")
    slack.fail("POST /chat.startStream", 200, {"ok": False, "error": "channel_type_not_supported"})
    checks = check("--channel", slack.channel(), exits=1)
    assert marked(checks, "FAIL") == {"slack scopes", "channel upload"}
    assert "files:write" in checks["channel upload"]
    assert "would not stream" in checks["channel stream"]
    assert all(each.deleted for each in sent(slack))


def test_a_channel_that_cannot_be_tried_says_why(check, discord, slack):
    discord.overwrite(hidden := discord.channel(), discord.bot_id, deny=world.VIEW_CHANNEL)
    cases = {
        hidden: "View Channel",
        NOBODY: "no channel",
        slack.channel(member=False): "/invite",
        "#general": "the id",
    }
    for channel, words in cases.items():
        checks = check("--channel", channel, exits=1)
        assert words in checks["channel"] and "channel post" not in checks


@pytest.mark.parametrize(
    ("is_mentionable", "allowed", "is_notified"),
    [(True, 0, True), (False, world.MENTION_EVERYONE, True), (False, 0, False)],
)
def test_the_doctor_and_discord_agree_on_whether_a_role_is_notified(
    check, discord, is_mentionable, allowed, is_notified
):
    role, forum = (
        discord.role("Helpers", mentionable=is_mentionable),
        discord.channel("help", type=world.FORUM),
    )
    discord.overwrite(forum, discord.bot_id, allow=allowed)
    found = check(helpForums=[forum], helpers=[role])["discord help desk"]
    assert found.startswith("ok" if is_notified else "warn In #help: The bot may not ping the role Helpers")
    post = discord.forum_post(discord.user(), "Hello?", forum=forum)
    call = {"content": f"🙋 <@&{role}>", "allowed_mentions": {"parse": [], "roles": [role]}}
    DiscordApi(discord.env["DISCORD_API_BASE"], discord.token).call(
        "POST", f"/channels/{post}/messages", call
    )
    assert discord.pinged == [role] * is_notified


def test_a_helper_who_is_nobody_and_a_forum_with_nobody_to_call_are_named(chat, check):
    forum, ada, name = chat.channel("help"), chat.user(), f"{chat.name} help desk"
    assert name not in check()
    assert check(helpForums=[forum])[name].startswith("warn There is nobody to call in #help")
    assert check(helpForums=[forum], admins=[ada])[name].startswith("ok")
    strangers = [NOBODY] if chat.name == "discord" else ["U0000000FFF", "S0000000FFF"]
    found = check(helpForums=[forum], admins=[ada], servers={chat.server: {"helpers": strangers}})[name]
    assert all(f"{each} matches nobody" in found for each in strangers) and "nobody to call" in found


def test_a_user_group_must_be_enabled_and_readable(check, slack):
    settings = {"helpForums": [slack.channel()], "helpers": [group := slack.group(slack.user())]}
    assert check(**settings)["slack help desk"].startswith("ok")
    slack.disabled_groups.add(group)
    assert "@helpers is disabled" in check(**settings)["slack help desk"]
    slack.scopes.remove("usergroups:read")
    assert "usergroups:read" in check(exits=1, **settings)["slack help desk"]


def test_a_help_channel_must_take_the_bots_threads(check, discord, slack):
    closed, voice, fine = (
        discord.channel("closed"),
        discord.channel("voice", type=world.VOICE),
        discord.channel("fine"),
    )
    discord.overwrite(closed, discord.bot_id, deny=world.CREATE_PUBLIC_THREADS)
    checks = check(helpChannels=[closed, voice, fine, slack.channel("outside", member=False)])
    found = checks["discord help desk"]
    assert "lacks Create Public Threads" in found and "#fine" not in found
    assert "cannot open a thread in #closed" in found and "cannot open a thread in #voice" in found
    assert "not in #outside" in checks["slack help desk"]


def test_the_intent_needs_a_restart_and_on_large_servers_a_review(check, discord):
    for guild in discord.guild_id, discord.guild():
        discord.guilds[guild]["approximate_member_count"] = 6000
    assert check()["discord intent"].startswith("warn The bot's servers have about 12,000 members")
    discord.is_reviewed = True
    assert check()["discord intent"].startswith("ok")
    discord.message_content_intent = False
    assert "restart the bot" in check()["discord intent"]
