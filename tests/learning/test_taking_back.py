"""What a person takes back, by saying so or by deleting or editing their message, is not remembered."""

import pytest

from tests.letta_peer.agent import finds, judges, remember, returned, script
from tests.processes import wait_until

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


def test_a_line_that_is_taken_back_is_never_stored_with_no_tool_call_and_at_no_extra_call(guild):
    guild.tell("I keep bees")
    guild.tell(DIVORCE)
    guild.learn("Vergiss das bitte", kind="retraction")
    assert (guild.texts(), guild.texts(earlier=True)) == (["I keep bees"], [])
    assert [len(guild.model.learning_requests(text)) for text in ("Vergiss", "keep bees")] == [1, 2]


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


@pytest.mark.parametrize(("edited", "kept"), [("Never mind", False), ("I keep bees, by the way", True)])
def test_a_fact_goes_when_an_edit_takes_it_out_of_its_message(here, edited, kept):
    message = mention(here, "I keep bees")
    here.learn()
    revise(here, message, edited)
    assert bool(here.facts()) == kept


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
