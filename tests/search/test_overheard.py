"""An answer draws only on what those who read along may read."""

import pytest

from scrubjay.turn.endings import GUEST_NOTE
from tests.letta_peer.agent import call, everything, remember, script
from tests.search.server import Server
from tests.standins.discord_world import VIEW_CHANNEL

ALL = {"walnut-chat", "walnut-note", "walnut-fact", "walnut-page"}
LOOK = "Where is the walnut?" + script(call("search_history", query="walnut"), call("find_memories"), {})


def with_walnuts(here, scrubjay, tmp_path, **settings):
    """Puts a message, a note and a fact in #dev, and adds a document."""
    here.configure(**settings)
    (tmp_path / "nuts.md").write_text("# Walnut\n\nThe walnut is on the walnut-page.")
    scrubjay("knowledge", "add", "nuts.md", "--server", here.id, env=here.bot.env)
    here.log(here.dev, "IMPORTANT walnut-chat")
    here.request(script(call("create_memory", content="walnut-note"), remember("walnut-fact")), here.dev)
    return here


def given(here, *where, **options):
    seen = everything(here.request(LOOK, *where, **options))
    return {each for each in ALL if each in seen}


@pytest.fixture
def team(on_slack, bot, letta, scrubjay, tmp_path):
    return with_walnuts(Server(on_slack, bot, letta), scrubjay, tmp_path)


@pytest.mark.parametrize("is_listed", [True, False], ids=["in the directory", "new"])
def test_a_slack_channel_with_a_guest_is_told_nothing_from_elsewhere(team, slack, is_listed):
    guest = slack.user("gus", is_restricted=True)
    slack.absent.add((staff := slack.channel("staff"), guest))
    if is_listed:
        team.bot.runtime.platforms["slack"].load_directory()
    slack.calls.clear()

    assert given(team) == set()
    assert given(team, staff) == given(team, private=True) == given(team, slack.im(team.ada)) == ALL
    assert not slack.calls_to("/users.list")
    assert (
        "walnut-chat" in team.chat.command(team.bot, team.general, team.ada, "catchup everywhere 60d")[0].text
    )


def test_the_asker_learns_why_the_bot_does_not_know(team, slack):
    unknown = "Where is it?" + script({"say": "[UNKNOWN] No idea."})
    assert team.chat.ask(team.bot, team.general, team.ada, unknown).texts[0].count(GUEST_NOTE) == 0
    slack.user("gus", is_ultra_restricted=True)
    assert team.chat.ask(team.bot, team.general, team.ada, unknown).texts[0].count(GUEST_NOTE) == 1


def test_a_help_place_with_a_guest_keeps_the_documents_for_members(team, slack):
    team.configure(helpChannels=[team.general])
    guest = slack.user("gus", is_restricted=True)
    assert (given(team), given(team, team.general, guest)) == ({"walnut-page"}, set())


def test_unknown_readers_count_as_guests_only_in_a_workspace_that_has_some(team, slack):
    slack.fail("conversations.members", 200, {"ok": False, "error": "fetch_members_failed"}, times=None)
    assert given(team) == ALL
    slack.user("gus", is_restricted=True)
    team.bot.runtime.platforms["slack"].load_directory()
    assert given(team) == set()


def test_a_discord_channel_that_visitors_see_is_told_only_what_they_may_read(
    on_discord, discord, bot, letta, scrubjay, tmp_path
):
    guild = Server(on_discord, bot, letta)
    members, lounge = discord.role("member", members=[guild.ada]), discord.channel("lounge")
    for channel in guild.dev, lounge:
        discord.overwrite(channel, guild.id, deny=VIEW_CHANNEL)
        for reader in members, discord.bot_id:
            discord.overwrite(channel, reader, allow=VIEW_CHANNEL)
    with_walnuts(guild, scrubjay, tmp_path, memberRole="member")

    assert given(guild) == given(guild, discord.thread(guild.general)) == {"walnut-page"}
    assert given(guild, discord.thread(lounge)) == given(guild, private=True) == ALL
    guild.log(discord.channel("welcome"), "acorns for all")
    assert guild.texts("acorns") == ["acorns for all"]


def test_a_large_slack_channel_is_not_listed_whole_for_each_answer(team, slack):
    for _ in range(6):
        slack.user()
    slack.absent.add((team.general, slack.user("gus", is_restricted=True)))
    team.bot.runtime.platforms["slack"].load_directory()
    slack.page_size = 3

    def later_pages():
        return [each for each in slack.calls_to("/conversations.members") if "cursor" in repr(each)]

    assert given(team) == ALL and later_pages()
    slack.calls.clear()
    assert given(team) == ALL and not later_pages()
    assert given(team, slack.channel("lobby")) == set()
