"""`scrubjay backfill --server`"""

import pytest

from scrubjay.admin.cli import backfill as backfill_command
from scrubjay.core.clock import Clock
from scrubjay.core.layout import folders_with_log
from tests.bot import Bot
from tests.standins.discord_world import READ_MESSAGE_HISTORY, VIEW_CHANNEL

DAY = 24 * 3600


@pytest.fixture
def site(env, clock, monkeypatch):
    # The command builds its own clock, and its pauses must pass for the stand-ins too.
    monkeypatch.setattr(Clock, "sleep", lambda _, seconds: clock.sleep(seconds))
    monkeypatch.setattr(Clock, "monotonic", lambda _: clock.monotonic())
    return Bot(None, env)


def server_of(chat):
    return chat.service.guild_id if chat.name == "discord" else chat.service.team_id


def logs(site):
    folders = folders_with_log(site.store.list(""))
    return {folder.rpartition("/")[2]: [line["text"] for line in site.lines(folder)] for folder in folders}


def test_discords_public_channels_threads_and_posts_are_taken_in_and_nothing_else(site, discord, scrubjay):
    ada, general, staff = discord.user(), discord.channel(), discord.channel("staff", private=True)
    denied, unseen, unread = (discord.channel(name) for name in ("denied", "unseen", "unread"))
    discord.channel("category", type=4)
    discord.overwrite(unseen, discord.bot_id, deny=VIEW_CHANNEL)
    discord.overwrite(unread, discord.bot_id, deny=READ_MESSAGE_HISTORY)
    site.configure(deny={"channels": [denied]})
    public = [general, discord.channel("voice", type=2), discord.thread(general)]
    public.append(discord.archive(discord.thread(general)))
    others = [staff, denied, unseen, unread, discord.dm(ada), discord.channel(guild=discord.guild("Other"))]
    others += [discord.thread(staff), discord.archive(discord.thread(staff)), discord.thread(denied)]
    others += [discord.thread(general, private=True), discord.archive(discord.thread(general, private=True))]
    for channel in public + others:
        discord.say(channel, ada, f"<@{discord.bot_id}> see <#{general}>", age=500 * DAY)
    post = discord.archive(discord.forum_post(ada, "a post"))

    printed = scrubjay("backfill", "--server", discord.guild_id, env=site.env, exits=1).stdout

    assert logs(site) == {channel: ["see #general"] for channel in public} | {post: ["a post"]}
    assert "5 messages logged in 2 channels and 3 threads.\n2 left out" in printed
    count, names, reason, unlisted = printed.splitlines()[-4:]
    assert (count, names) == ("1 could not be read:", "  #unread") and "Read Message History" in reason
    assert "does not list a channel that the bot cannot view" in unlisted
    assert site.jobs() == []


@pytest.mark.slow
def test_every_page_of_archived_threads_is_listed_and_whole_ones_are_not_read_again(site, discord, scrubjay):
    ada, general = discord.user(), discord.channel()
    threads = [discord.archive(discord.thread(general), age=DAY + number) for number in range(103)]
    for thread in threads[98:]:
        discord.channels[thread]["thread_metadata"] = discord.channels[threads[98]]["thread_metadata"]
        discord.say(thread, ada, "old", age=9 * DAY)

    for logged in (5, 0):
        before = len(discord.calls_to("/messages"))
        printed = scrubjay("backfill", "--server", discord.guild_id, env=site.env).stdout
        assert f"{logged} messages logged in 1 channel and 103 threads." in printed
    assert len(discord.calls_to("/messages")) == before


def test_slacks_public_channels_are_taken_in_and_the_rest_ask_for_an_invitation(site, slack, scrubjay):
    slack.page_size, ada = 2, slack.user()
    others = [slack.channel(private=True), slack.channel(shared=True), slack.im(ada), slack.mpim(ada)]
    others += [slack.channel(name, member=False) for name in ("sales", "legal")]
    public = [slack.channel(), slack.channel(is_archived=True)]
    for channel in public + others:
        slack.say(channel, ada, "reply", slack.say(channel, ada, "root", age=90 * DAY)["ts"], age=80 * DAY)

    printed = scrubjay("backfill", "--server", slack.team_id.lower(), env=site.env, exits=1).stdout

    assert logs(site) == {channel: ["root", "reply"] for channel in public}
    assert "4 messages logged in 2 channels.\n2 could not be read:\n  #sales, #legal\n" in printed
    assert "/invite @scrubjay" in printed and "--join" in printed
    assert slack.calls_to("conversations.join") == []


def test_join_enters_only_the_open_public_channels_and_waits_out_the_limit(site, slack, scrubjay):
    ada, names = slack.user(), ("full", "sales", "legal", "denied")
    full, sales, legal, denied = (slack.channel(name, member=False) for name in names)
    others = [slack.channel(member=False, **{kind: True}) for kind in ("private", "shared")]
    others += [denied, full, slack.channel("old", member=False, is_archived=True)]
    for channel in sales, legal, *others:
        slack.say(channel, ada, "hello", age=DAY)
    site.configure(deny={"channels": [denied]})
    slack.limits["conversations.join"] = (1, 60)
    slack.fail("conversations.join", 200, {"ok": False, "error": "too_many_members"})

    printed = scrubjay("backfill", "--server", slack.team_id, "--join", env=site.env, exits=1).stdout

    assert logs(site) == {sales: ["hello"], legal: ["hello"]}
    assert not any(map(slack.is_member, others))
    assert "Joined 2 channels." in printed and "2 could not be read" in printed
    assert "#full\n    Slack refused conversations.join: too_many_members" in printed
    assert "#old\n    The bot is not a member. Unarchive" in printed


def test_join_names_its_scope_at_the_first_refusal_and_needs_a_server(site, slack, scrubjay):
    slack.channel(member=False), slack.channel(member=False)
    slack.scopes.remove("channels:join")
    refusal = scrubjay("backfill", "--server", slack.team_id, "--join", env=site.env, exits=1).stderr
    assert "Add the scope channels:join" in refusal and len(slack.calls_to("conversations.join")) == 1
    assert "--server" in scrubjay("backfill", "--join", env=site.env, exits=2).stderr


def test_it_waits_out_rate_limits_and_carries_on_after_an_interruption(site, chat, scrubjay, monkeypatch):
    monkeypatch.setattr(backfill_command, "PAGES_A_STEP", 3)
    chat.service.page_size, channel, ada = 100, chat.channel(), chat.user()
    said = [chat.say(channel, ada, f"line {n}", age=90 * DAY - n * 100).text for n in range(450)]
    backfill, steps = backfill_command.backfill, []

    def interrupted(*arguments, **options):
        if steps:
            raise KeyboardInterrupt
        steps.append(backfill(*arguments, **options))
        return steps[0]

    with monkeypatch.context() as patch:
        patch.setattr(backfill_command, "backfill", interrupted)
        scrubjay("backfill", "--server", server_of(chat), env=site.env, exits=1)
    assert 0 < len(logs(site)[channel]) < 450
    for calls in ("/threads/|conversations.list", r"/messages$|conversations.history"):
        chat.service.rate_limit(calls, retry_after=30, times=2)

    printed = scrubjay("backfill", "--server", server_of(chat), env=site.env).stdout

    assert f"{450 - steps[0].logged} messages logged in 1 channel." in printed
    assert sorted(logs(site)[channel]) == sorted(said)


def test_a_wrong_server_is_refused_with_the_fix(site, discord, slack, scrubjay):
    def refusal(server, **changes):
        return scrubjay("backfill", "--server", server, env=site.env | changes, exits=1).stderr

    assert f"{discord.guild_id} (Aviary), {slack.team_id} (Aviary)" in refusal("Aviary")
    assert "in no Discord server 12" in refusal("12")
    assert slack.team_id in refusal("T0999999999")
    assert "not set up" in refusal(slack.team_id, SLACK_BOT_TOKEN="", SLACK_SIGNING_SECRET="")
