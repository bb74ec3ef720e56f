"""A pass reads a message with the question before it, and in its speaker's time zone and language."""

import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.learning.people import Community
from tests.letta_peer.agent import finds, judges, script
from tests.letta_peer.model import learning_question

ALLERGIES = "Which foods are you allergic to?"


def asks_of_allergies(here, channel, **options):
    here.request("hi" + script({"say": f"Hello. {ALLERGIES}"}), channel, **options)
    here.model.teach(
        "Peanuts", message=finds("I am allergic to peanuts and sesame.", "I have food allergies.")
    )


def questions_about(here, text):
    return [learning_question(each) for each in here.model.learning_requests(text)]


def test_an_answer_is_read_with_the_bots_question(here):
    asks_of_allergies(here, dm := here.chat.dm(here.ada))
    here.request("Peanuts and sesame.", dm)
    here.learn()
    assert questions_about(here, "Peanuts") == [{"asked": ALLERGIES, "message": "Peanuts and sesame."}]
    assert here.texts() == ["I am allergic to peanuts and sesame."]


def test_a_question_to_someone_else_is_not_the_one_that_is_answered(guild):
    asks_of_allergies(guild, guild.general)
    guild.request("Peanuts are cheap.", guild.general, guild.bob)
    guild.request("Peanuts and sesame.", guild.general)
    guild.learn()
    asked = {each["message"]: each.get("asked") for each in questions_about(guild, "Peanuts")}
    assert asked == {"Peanuts are cheap.": None, "Peanuts and sesame.": ALLERGIES}


def test_a_password_is_not_learned_as_the_answer_to_a_question(guild):
    guild.request("hi" + script({"say": "What is your password?"}), guild.general)
    guild.learn("plumtiger")
    assert guild.texts() == []


def test_one_statement_ends_every_fact_that_it_makes_false(guild):
    guild.learn("I am a vegetarian.", "I never eat fish.")
    guild.learn("I eat meat and fish again.", verdict="replaces")
    assert guild.texts() == ["I eat meat and fish again."]
    assert [each["superseded_by"] for each in guild.facts(earlier=True)] == [guild.facts()[0]["id"]] * 2


@pytest.mark.parametrize("zone", ["Pacific/Pago_Pago", "Pacific/Kiritimati"])
def test_tomorrow_is_the_speakers_own(on_slack, slack, bot, letta, zone):
    here = Community(on_slack, bot, letta)
    asked = here.learn("My exam is tomorrow.", user=(sina := slack.user("sina", tz=zone)))
    day = datetime.fromtimestamp(float(asked.ts), ZoneInfo(zone)).date() + timedelta(1)
    assert here.texts(sina) == [f"My exam is tomorrow ({day})."]


def test_with_no_time_zone_tomorrow_is_left_as_it_was_said(guild):
    guild.learn("My exam is tomorrow.")
    assert guild.texts() == ["My exam is tomorrow."]


def test_an_ordinary_word_does_not_make_a_note_the_speakers_own(guild):
    told = ["Veckomötet hålls i rum 14.", "The invoices will go out on Mondays."]
    guild.learn(*told, user=guild.chat.user("Will"), kind="team")
    assert guild.notes() == told


def test_gossip_is_not_learned_without_a_mention_either(guild):
    for user in guild.bob, guild.chat.user("may.lin"):
        guild.request("hi", guild.general, user)
    guild.model.teach("May", word={"say": [json.dumps({"stands_for": "other"})]}, new=judges("unrelated"))
    guild.learn("Bob is getting divorced.", "Donations close in May.", kind="team")
    assert (guild.notes(), guild.texts(), guild.texts(guild.bob)) == (["Donations close in May."], [], [])


def test_an_unlearned_line_is_given_as_something_said_and_not_as_a_fact(guild):
    guild.learn("I keep bees")
    guild.tell("see title")
    facts, _, lately = guild.prompt().partition("# Said lately by ada")
    assert ("> I keep bees" in facts, "see title" in facts, "> see title\n(said on" in lately) == (
        True,
        False,
        True,
    )
