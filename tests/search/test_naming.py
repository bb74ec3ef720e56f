"""Forums and threads by their channel's name, and the list of channels."""

import pytest

from tests.search.server import DAY, Server
from tests.standins.discord_world import FORUM, VIEW_CHANNEL


@pytest.fixture
def guild(on_discord, bot, letta):
    return Server(on_discord, bot, letta)


def names(here, *where, **options):
    return {each["name"] for each in here.use("list_channels", *where, **options)}


@pytest.mark.parametrize("knows_parents", [True, False])
def test_a_name_covers_a_forums_posts_and_a_channels_public_threads(guild, scrubjay, knows_parents):
    discord, forum = guild.service, guild.service.channel("help", type=FORUM)
    places = {
        "post": discord.thread(forum, "dev"),
        "archived post": discord.archive(discord.thread(forum)),
        "dev": guild.dev,
        "thread": discord.thread(guild.dev),
        "private thread": discord.thread(guild.dev, private=True),
        "elsewhere": discord.thread(discord.channel("other", type=FORUM)),
    }
    for name, channel in places.items():
        guild.log(channel, f"walnut {name}")
    if knows_parents:
        scrubjay("backfill", "--all", env=guild.bot.env)
    for name in "#Help", forum:
        assert guild.texts("walnut", channel=name) == ["walnut archived post", "walnut post"]
    assert guild.texts("walnut", places["post"], channel="dev") == ["walnut dev", "walnut thread"]
    assert guild.texts("walnut", channel=places["thread"]) == ["walnut thread"]


def test_a_forum_is_read_in_order_without_the_posts_that_are_closed(guild, scrubjay):
    discord, forum = guild.service, guild.service.channel("help", type=FORUM)
    first, second, denied, deleted = (
        discord.forum_post(guild.bob, f"body {n}", f"Title {n}", forum) for n in range(4)
    )
    discord.say(second, guild.ada, "an answer")
    discord.say(first, guild.ada, "a late answer")
    guild.log(second, "too old", age=400 * DAY)
    scrubjay("backfill", "--server", guild.id, env=guild.bot.env)
    guild.configure(deny={"channels": [denied]})
    del discord.channels[deleted]
    since = guild.bot.lines(guild.chat.folder(first))[0]["date"]

    read = guild.use("read_history", since=since, channel="help")

    said = ["Title 0\nbody 0", "Title 1\nbody 1", "an answer", "a late answer"]
    assert [line.rpartition(": ")[2] for line in read["lines"]] == said
    assert (read["channel"], read["channelName"]) == (forum, "#help")
    posts = [next((post for post in (first, second) if f"/{post}/" in line), None) for line in read["lines"]]
    assert posts == [first, second, None, first]


def test_a_hidden_forum_is_refused_like_a_missing_one(guild):
    discord = guild.service
    staff, barred = discord.channel("staff", type=FORUM, private=True), discord.channel("barred", type=FORUM)
    discord.overwrite(barred, guild.ada, deny=VIEW_CHANNEL)
    discord.channel("help", type=FORUM), discord.channel("category", type=4)
    for forum in staff, barred:
        guild.log(discord.thread(forum), "walnut")
    missing = guild.texts("walnut", channel="nowhere")
    for name in "staff", barred:
        assert guild.texts("walnut", channel=name) == missing
        assert guild.use("read_history", since="2020-01-01", channel=name) == missing
    assert {each["name"]: each.get("forum") for each in guild.use("list_channels")} == {
        "general": None,
        "dev": None,
        "help": True,
    }
    assert "barred" in names(guild, user=guild.bob)


def test_the_list_has_only_what_may_be_read_from_here(here):
    room, _ = here.chat.channel("room", private=True), here.chat.channel("staff", private=True)
    here.configure(deny={"channels": [here.chat.channel("denied")]})
    assert names(here) == names(here, private=True) == {"general", "dev"}
    assert names(here, room) == {"room", "general", "dev"}
    here.make_private(here.dev)
    assert names(here) == {"general"}


def test_a_listed_channel_can_be_read_although_it_has_no_log(here):
    here.chat.say(here.dev, here.bob, "walnut", age=DAY)
    assert {"id": here.dev, "name": "dev"} in here.use("list_channels")
    [line] = here.use("read_history", since="2020-01-01", channel="dev")["lines"]
    assert line.endswith("bob: walnut")


def test_a_slack_guest_is_told_of_no_other_channel(on_slack, bot, letta):
    team = Server(on_slack, bot, letta)
    assert names(team, user=on_slack.user("guest", is_restricted=True)) == {"general"}
