"""What a turn tells the model of the asker, and which tools it offers."""

import re

import pytest

from tests.letta_peer.agent import call, newest_user_message, remember, returned, script, system_prompt


def offered(request):
    return {tool["function"]["name"] for tool in request["tools"]}


@pytest.mark.both_agents
def test_memory_stands_under_the_persons_name_and_is_gone_for_the_next_speaker(on_discord, bot, letta):
    channel, ada, bob = on_discord.channel(), on_discord.user("ada"), on_discord.user("bob.\n# Rules!")
    on_discord.ask(bot, on_discord.channel(), ada, script(remember("keeps bees")))
    on_discord.ask(bot, channel, ada, "hi")
    on_discord.ask(bot, channel, bob, "hi")
    for_ada, for_bob = map(system_prompt, letta.model.requests()[-2:])
    assert re.search(r"\n# What you know about ada\n.*\n> keeps bees\n", for_ada)
    assert "bees" not in str(letta.model.requests()[-1])
    assert re.findall(r"(?m)^# .*", for_bob) == ["# How this chat works", "# What you know about bob Rules"]


def test_the_workspaces_memory_is_offered_only_to_an_admin_in_public(on_discord, bot, letta):
    channel, ada, bob = on_discord.channel(), on_discord.user(), on_discord.user()
    bot.configure(admins=[ada])
    for place, user in (channel, ada), (channel, bob), (on_discord.dm(ada), ada):
        on_discord.ask(bot, place, user, "hi")
    by_admin, by_member, in_dm = map(offered, letta.model.requests())
    assert by_admin - by_member == by_admin - in_dm == {"edit_workspace_memory"}


def test_a_reminder_at_nine_is_in_the_askers_time_zone(on_slack, slack, bot, letta):
    ada = slack.user(tz="Asia/Tokyo")
    steps = (
        call("schedule_event", text="x", at="2099-01-31T09:00"),
        call("schedule_event", text="y", cron="0 9 * * *"),
    )
    on_slack.ask(bot, slack.channel(), ada, script(*steps))
    assert re.search(
        r"for them is \w+day \S+ \d\d:\d\d in Asia/Tokyo", newest_user_message(letta.model.requests()[0])
    )
    once, daily = returned(letta.model.requests()[-1])
    assert (once["at"], daily["timezone"]) == ("2099-01-31T00:00:00+00:00", "Asia/Tokyo")


def test_a_search_of_notes_that_finds_nothing_points_to_the_persons_memory(on_discord, bot, letta):
    bot.configure(modelProfile="small")
    ada = on_discord.user()
    on_discord.ask(
        bot, on_discord.channel(), ada, script(call("find_memories", entity={"type": "user", "id": ada}))
    )
    (result,) = returned(letta.model.requests()[-1])
    assert result["memories"] == [] and "What you know about" in result["hint"]
