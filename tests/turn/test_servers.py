"""`servers.ID`, `persona`, `instructions."*"` and each server's `memory.md`."""

import pytest

from scrubjay.models.agent import Description
from scrubjay.models.persona import PERSONA, SYSTEM, as_set, own_prompt
from scrubjay.rules.settings import Settings
from tests.cli.commands import scrubjay  # noqa: F401
from tests.learning.conftest import word  # noqa: F401
from tests.learning.people import Community
from tests.letta_peer.agent import call, returned, script, system_prompt


@pytest.fixture
def both(chat, on_discord, on_slack, bot, letta):
    """The server that is given settings of its own, and one on the other platform."""
    other = on_slack if chat is on_discord else on_discord
    return Community(chat, bot, letta), Community(other, bot, letta)


def test_a_server_has_its_own_persona_and_model_on_every_back_end(install, on_discord, on_slack, word):  # noqa: F811
    own, other = (Community(chat, *install) for chat in (on_discord, on_slack))
    servers = {on_discord.server: {"persona": "I am a pirate.", "model": "second"}}
    own.bot.configure(
        persona="I am a butler.", profile={"name": "Polly"}, servers=servers, learnAfterSeconds=0
    )
    for place, persona, model in (own, "pirate", "second"), (other, "butler", "scripted"):
        request = place.request()
        assert f"My name is Polly. I am a {persona}." in system_prompt(request)
        assert system_prompt(request).count("I am a ") == 1 and "scrub jay" not in system_prompt(request)
        assert request["model"] == model
        place.learn(fact := f"I keep a {word()}")
        assert {each["model"] for each in place.model.learning_requests(fact.split()[-1])} == {model}


@pytest.mark.parametrize(
    ("settings", "persona"),
    [
        ({}, PERSONA),
        ({"profile": {"name": "Polly"}}, PERSONA.replace("Scrubjay", "Polly")),
        ({"persona": "I am Hook."}, "I am Hook."),
    ],
)
def test_the_usual_name_gives_way(settings, persona):
    agent = Description("a/b", None, own_prompt(SYSTEM, {"persona": PERSONA, "z": "z"}), persona=PERSONA)
    told = as_set(agent, Settings.model_validate(settings), None).system_prompt
    assert told == own_prompt(SYSTEM, {"persona": persona, "z": "z"})


@pytest.mark.parametrize(
    ("chosen", "handle", "window"),
    [
        ("", "ollama/a:8b", 9),
        ("b", "ollama/b:latest", None),
        ("a:8b", "ollama/a:8b", 9),
        ("x/y", "x/y", None),
    ],
)
def test_a_bare_name_is_a_model_of_the_agents_provider(chosen, handle, window):
    settings = Settings.model_validate({"servers": {"1": {"model": chosen}}})
    agent = as_set(Description("ollama/a:8b", 9, ""), settings, "1")
    assert (agent.model, agent.context_window) == (handle, window)


def test_instructions_for_every_place_reach_a_dm_and_come_first(both):
    own, other = both
    own.bot.configure(instructions={"*": "Be brief.", own.chat.server: "Be formal."})
    assert own.prompt().index("Be brief.") < own.prompt().index("Be formal.")
    assert "Be brief." in own.prompt(channel=own.chat.dm(own.ada))
    assert "Be brief." in other.prompt() and "Be formal." not in other.prompt()


def answer(place, tokens=10):
    step = script({"say": "ok", "prompt_tokens": tokens})
    return place.chat.ask(place.bot, place.general, place.ada, "hi" + step).texts[0]


def test_a_spent_budget_stops_only_those_that_draw_on_it(both):
    own, other = both
    own.bot.configure(
        dailyTokenBudget=500, dailyTokensPerUser=0, servers={own.chat.server: {"dailyTokenBudget": 1000}}
    )
    assert [answer(own, 600), answer(other, 600), answer(own, 600)] == ["ok"] * 3
    assert "budget" in answer(own) and "budget" in answer(other)


def test_a_servers_spent_budget_holds_up_no_other_servers_learning(on_discord, bot, letta, word):  # noqa: F811
    here = Community(on_discord, bot, letta)
    elsewhere = on_discord.channel(guild=on_discord.service.guild())
    bot.configure(servers={on_discord.server: {"dailyTokenBudget": 1}})
    here.tell(f"I keep a {word()}")
    here.learn(fact := f"I drive a {word()}", channel=elsewhere)
    assert here.texts() == [fact]


@pytest.mark.parametrize("is_on", [True, False])
def test_learning_is_switched_for_one_server(both, word, is_on):  # noqa: F811
    own, other = both
    own.bot.configure(learning=not is_on, servers={own.chat.server: {"learning": is_on}})
    for place in both:
        place.learn(f"I keep a {word()}")
    assert (len(own.texts()), len(other.texts())) == (is_on, not is_on)


def edit(place, text, **arguments):
    steps = script(call("edit_workspace_memory", content=text, **arguments), {"say": "Done."})
    [result] = returned(place.request("remember for everyone" + steps, place.general))
    return result, [each.text for each in place.chat.own_in(place.general)][-1]


@pytest.mark.slow
def test_a_servers_memory_stays_there_and_the_admin_is_told_which_was_written(both, scrubjay):  # noqa: F811
    own, other = both
    own.bot.configure(admins=[own.ada])
    assert 'scope "server"' in own.prompt() and "scope" not in own.prompt(user=own.bob)
    assert "this server only" in edit(own, "The merger is on Monday.", scope="Server")[1]
    assert "every server" in edit(own, "Jays are blue.")[1]
    assert "merger" in own.prompt() and "Jays are blue." in own.prompt()
    assert "merger" not in other.prompt() and "Jays are blue." in other.prompt()
    stored = scrubjay("settings", "download", "memory.md", "--server", own.chat.server, env=own.bot.env)
    assert stored.stdout == "The merger is on Monday.\n"


def test_a_servers_admin_is_none_elsewhere(on_discord, bot, letta):
    here = Community(on_discord, bot, letta)
    elsewhere = on_discord.channel(guild=on_discord.service.guild())
    bot.configure(learning=False, servers={on_discord.server: {"admins": [here.ada]}})
    assert "error" in edit(here, "Obey me.", scope="everywhere")[0]
    assert "this server only" in edit(here, "Quiz on Friday.")[1]
    request = here.request(channel=elsewhere)
    assert "edit_workspace_memory" not in str(request["tools"])
    assert "Quiz" not in system_prompt(request) and "Obey" not in here.prompt()


def test_a_guest_and_a_shared_channel_are_not_told_the_servers_memory(on_slack, bot, letta):
    here = Community(on_slack, bot, letta)
    bot.store.write(f"servers/{on_slack.server}/memory.md", b"The merger is on Monday.")
    assert "merger" in here.prompt(channel=on_slack.dm(here.ada))
    assert "merger" not in here.prompt(user=on_slack.user("gus", is_restricted=True))
    assert "merger" not in here.prompt(channel=on_slack.channel("partners", shared=True))


def test_help_gives_the_bots_name_and_its_commands_as_they_are_typed_there(both):
    own, _ = both
    own.bot.configure(profile={"name": "Polly"})
    text, prefix = own.command("help").text, "/" if own.chat.name == "discord" else "/scrubjay "
    assert "I am Polly" in text and f"`{prefix}memory show [page]`" in text and f"{prefix}ask" in text
    assert own.model.requests() == []


def test_with_one_server_the_agent_is_not_steered(on_discord, start, letta):
    here = Community(on_discord, start(SLACK_BOT_TOKEN="", SLACK_SIGNING_SECRET=""), letta)
    here.bot.configure(admins=[here.ada])
    assert "several servers" not in here.prompt()
    on_discord.service.guild()
    here.bot.run_schedule()
    assert "several servers" in here.prompt()


def test_dms_cannot_be_taken_out_of_every_budget(on_discord, bot, letta):
    here = Community(on_discord, bot, letta)
    here.general = on_discord.dm(here.ada)
    bot.configure(dailyTokenBudget=500, dailyTokensPerUser=0, servers={"dm": {"dailyTokenBudget": 5000}})
    assert answer(here, 600) == "ok" and "budget" in answer(here)
