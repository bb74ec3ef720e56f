"""What a person takes back, by saying so or by deleting or editing their message, is not remembered."""

import pytest

from tests.letta_peer.agent import call, everything, finds, judges, remember, returned, script
from tests.processes import wait_until
from tests.standins.discord_world import VIEW_CHANNEL

DIVORCE = "I am getting a divorce."


def mention(here, text, kind="fact", verdict="unrelated", then=""):
    """Mention the bot in a plain message, and return that message."""
    here.model.teach(text, message=finds(text, kind=kind), new=judges(verdict))
    service = here.chat.service
    if here.chat.name == "slack":
        return service.history[here.general][here.chat.ask(here.bot, here.general, here.ada, text + then).ts]
    message = service.say(here.general, here.ada, f"<@{service.bot_id}> {text}{then}")
    here.bot.post("/discord", json=service.event(message))
    here.bot.idle()
    return message


def revise(here, message, text=None, wait=True):
    """Delete the message, or edit it to this text."""
    service = here.chat.service
    if here.chat.name == "slack":
        service.deliver(
            f"{here.bot.url}/slack", service.edit(message, text) if text else service.delete(message)
        )
    elif text:
        here.bot.post("/discord", json=service.event(service.edit(message, text), "MESSAGE_UPDATE"))
    else:
        message.deleted = True
        here.bot.post("/discord", json=service.event(message, "MESSAGE_DELETE"))
    if wait:
        here.bot.idle()


@pytest.mark.parametrize("replaces", [DIVORCE, "The user is getting a divorce"])
def test_the_agent_can_erase_what_no_pass_has_learned_yet(here, replaces):
    here.tell("I am getting a dog.")
    here.tell(DIVORCE)
    here.model.teach("Oops", message=finds(kind="retraction"))
    erasing = script(remember("", replaces=replaces)).replace("divorce", "\\u0064ivorce")
    (result,) = returned(here.request(f"Oops, forget that{erasing}", here.general))
    here.learn()
    assert ("error" in result, here.texts(), here.texts(earlier=True)) == (False, ["I am getting a dog."], [])
    assert here.model.learning_requests("getting a divorce") == []
    assert "divorce" not in here.prompt()


def test_the_agent_can_correct_what_no_pass_has_learned_yet(guild):
    guild.tell("I live in Porto")
    guild.request("No, Ghent" + script(remember("I live in Ghent", replaces="I live in Porto")))
    guild.learn()
    assert guild.texts() == ["I live in Ghent"]


@pytest.mark.parametrize("where", ["general", "dm"])
def test_a_request_to_forget_does_not_pass_for_the_fact_that_it_names(guild, where):
    guild.learn("I keep bees")
    channel = guild.chat.dm(guild.ada) if where == "dm" else guild.general
    step = remember("", replaces="I keep bees" if where == "dm" else "Keeps bees") | {
        "gate": guild.model.gate()
    }
    guild.chat.send(
        guild.bot, guild.chat.question(channel, guild.ada, f"Forget that I keep bees.\n{script(step)}")
    )
    wait_until(lambda: guild.bot.store.list(".state/unlearned"))
    guild.model.open()
    guild.bot.idle()
    assert "error" in returned(guild.model.requests()[-1])[0]


@pytest.mark.parametrize("then", ["", script(remember("Ada is divorcing"))], ids=["unsaved", "saved by tool"])
def test_a_line_that_is_taken_back_is_forgotten_with_no_tool_call_and_no_extra_call(guild, then):
    guild.tell("I keep bees")
    guild.tell(DIVORCE, then=then)
    guild.learn("Vergiss das bitte", kind="retraction")
    guild.bot.idle()
    assert (guild.texts(), guild.texts(earlier=True)) == (["I keep bees"], [])
    assert len(guild.model.learning_requests("Vergiss")) == 1
    assert "getting a" not in guild.all_it_sees("Who mentioned a divorce?", user=guild.bob)


@pytest.mark.parametrize("kind", ["fact", "team"])
def test_a_memory_goes_with_its_last_source(here, kind):
    first, second = (mention(here, "The hive has bees", kind) for _ in range(2))
    here.learn("I ski")
    revise(here, first)
    assert "The hive has bees" in here.texts() + here.notes()
    revise(here, second)
    assert (here.texts(), here.notes()) == (["I ski"], [])
    assert "hive" not in here.all_it_sees("What of the bees?", here.general)


def test_a_fact_that_a_tool_saved_goes_with_its_message(here):
    here.bot.configure(learning=False)
    revise(here, mention(here, "Note this", then=script(remember("I keep bees"))))
    assert here.facts() == []


def test_a_deletion_costs_neither_the_message_that_is_posted_again_nor_what_it_had_replaced(here):
    here.learn("I live in Porto")
    typo = mention(here, "I moved to Ghent last wek", verdict="replaces")
    here.learn()
    here.tell("I moved to Ghent last week")
    revise(here, typo)
    here.learn()
    assert (here.texts(), here.texts(earlier=True)) == (["I moved to Ghent last week"], ["I live in Porto"])


@pytest.mark.parametrize(
    ("edited", "facts"),
    [
        ("thanks", []),
        ("I live in Lisbon", ["I live in Lisbon"]),
        ("I do not live in Lisbn", ["I do not live in Lisbn"]),
    ],
)
def test_an_edit_after_the_pass_is_learned_in_place_of_what_it_had_said(here, edited, facts):
    message = mention(here, "I live in Lisbn")
    here.learn()
    here.model.teach(edited, message=finds(edited))
    revise(here, message, edited)
    here.learn()
    assert (here.texts(), here.texts(earlier=True)) == (facts, [])
    reading = "ok" + script(call("read_history", since="2020-01-01", channel=here.general))
    assert edited in everything(here.request(reading, user=here.bob))


def test_an_edit_that_keeps_a_saved_facts_words_keeps_the_fact(here):
    here.bot.configure(learning=False)
    message = mention(here, "I keep bees", then=script(remember("Keeps bees")))
    revise(here, message, "By the way, I keep bees")
    assert here.texts() == ["Keeps bees"]
    revise(here, message, "By the way, I keep goats")
    assert here.texts() == []


@pytest.mark.parametrize("order", ["corrected", "repeated"])
def test_a_deletion_never_widens_who_is_given_a_memory(guild, discord, order):
    general, planning = guild.general, discord.channel("planning")
    discord.overwrite(planning, guild.bob, deny=VIEW_CHANNEL)
    if order == "corrected":
        guild.bot.configure(learning=False)
        guild.general = planning
        first = mention(guild, "Note this", then=script(remember("I bake the cake on Friday")))
        guild.request("ok" + script(remember("Monday", replaces="Friday")), general)
    else:
        first = mention(guild, "I bake the cake")
        guild.learn("I bake the cake", channel=planning)
    revise(guild, first)
    assert "cake" not in guild.prompt(f"Who is <@{guild.ada}>?", user=guild.bob)


def test_a_deletion_while_the_pass_thinks_is_not_overtaken(guild):
    message = mention(guild, DIVORCE)
    guild.model.teach(DIVORCE, message=finds(DIVORCE, gate=guild.model.gate()))
    guild.bot.runtime.clock.advance(61)
    wait_until(lambda: guild.model.learning_requests("divorce"))
    revise(guild, message, wait=False)
    wait_until(lambda: guild.bot.store.list(".state/revisions"))
    guild.model.open()
    guild.bot.idle()
    guild.learn()
    assert guild.facts() == []


def test_a_deletion_that_discord_does_not_report_is_noticed_by_the_pass_or_by_a_later_turn(guild, discord):
    before, after = mention(guild, DIVORCE), mention(guild, "I keep bees")
    before.deleted = True
    guild.learn()
    assert guild.texts() == ["I keep bees"]
    after.deleted = True
    guild.request("hello", guild.general, guild.bob)
    assert guild.facts() == []


def test_a_question_that_was_moved_to_a_thread_is_not_taken_for_deleted(guild):
    guild.bot.configure(threadChannels=[guild.general])
    message = mention(guild, "I keep bees")
    guild.learn()
    assert guild.texts() == ["I keep bees"]
    revise(guild, message)
    assert guild.facts() == []
