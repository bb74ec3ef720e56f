"""A step that is cut off between taking effect and being noted neither goes too far nor gets lost."""

import pytest

from scrubjay.memory.learning import passes
from scrubjay.storage.store import StoreError
from scrubjay.tools.runner import ToolRunner
from scrubjay.turn import commit
from tests.learning.people import Community
from tests.letta_peer.agent import call, remember, returned, script
from tests.processes import wait_until


@pytest.fixture
def team(on_slack, bot, letta):
    return Community(on_slack, bot, letta)


@pytest.fixture
def die_at(monkeypatch):
    """Has the first call of a function fail before it does anything. Returns a list that then says so."""

    def arm(owner, name):
        real, deaths = getattr(owner, name), []

        def once(*arguments):
            if not deaths:
                deaths.append(name)
                raise StoreError("The store is out of reach.")
            return real(*arguments)

        monkeypatch.setattr(owner, name, once)
        return deaths

    return arm


def ask_through(team, deaths, step):
    team.chat.send(team.bot, team.chat.question(team.general, team.ada, "go" + script(step, {})))
    wait_until(lambda: deaths)
    team.bot.pass_time(60)
    team.bot.idle()


@pytest.mark.parametrize("content", ["likes coffee", ""])
def test_a_repeated_edit_leaves_a_fact_that_holds_the_same_words(team, die_at, content):
    team.bot.configure(learning=False)
    team.request(script(remember("likes tea cakes"), remember("likes tea"), {}))
    ask_through(team, die_at(ToolRunner, "_save_progress"), remember(content, replaces="likes tea"))
    assert team.texts() == ["likes tea cakes", *filter(None, [content])]


def test_an_edit_whose_old_text_occurs_twice_is_refused(team):
    team.bot.configure(learning=False, admins=[team.ada])
    team.bot.store.write("memory.md", rules := b"Quiz on Friday.\nRelease on Friday.\n")
    team.request(script(remember("works in Paris"), remember("lives in Paris"), {}))
    edits = (
        remember("Rome", replaces="Paris"),
        call("edit_workspace_memory", content="Monday", replaces="Friday"),
    )
    assert ["more than on" in each["error"] for each in returned(team.request(script(*edits, {})))[-2:]] == [
        True,
        True,
    ]
    assert (team.texts(), team.bot.store.read("memory.md").data) == (
        ["works in Paris", "lives in Paris"],
        rules,
    )


def test_a_turn_that_dies_before_its_notice_still_gives_it(team, die_at):
    team.bot.configure(learning=False)
    ask_through(team, die_at(commit, "tell"), remember("keeps bees"))
    assert ["I saved something" in each for each in team.chat.private_texts(team.ada)] == [True]


def test_a_pass_that_dies_before_its_notice_still_gives_it(team, die_at):
    deaths = die_at(passes, "tell")
    team.learn("I keep bees")
    team.bot.pass_time(60)
    assert (deaths, team.texts(), len(team.chat.private_texts(team.ada))) == (["tell"], ["I keep bees"], 1)


@pytest.mark.parametrize("after", [False, True], ids=["refused", "reply lost"])
def test_a_notice_in_a_discord_dm_comes_once_through_a_fault(on_discord, discord, bot, monkeypatch, after):
    dm, tell = discord.dm(ada := discord.user()), commit.tell

    def through_a_fault(*arguments):
        discord.fail(f"POST /channels/{dm}/messages", 503, after=after)
        tell(*arguments)

    monkeypatch.setattr(commit, "tell", through_a_fault)
    bot.configure(learning=False)
    bot.post("/discord", json=discord.event(discord.say(dm, ada, script(remember("bees")))))
    bot.idle()
    assert sum("I saved something" in text for text in on_discord.public_texts(dm)) == 1
