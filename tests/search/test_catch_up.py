"""`/catchup`, and the rules under it."""

import json
import secrets
from datetime import UTC, datetime

import pytest

from scrubjay.core.chat import Message, Person
from scrubjay.text.periods import start_of
from scrubjay.turn.digest import MAX_STEPS, digest
from tests.letta_peer.agent import everything, newest_user_message
from tests.search.server import DAY, Server

NOW = datetime(2027, 3, 3, 15, 30, tzinfo=UTC)  # A Wednesday.


@pytest.fixture
def mark():
    return f"m{secrets.token_hex(4)}"


def catch_up(here, user=None, **options):
    messages = here.chat.command(here.bot, here.dev, user or here.ada, "catchup", **options)
    here.bot.idle()
    return "\n".join(message.text for message in messages)


def test_it_privately_sums_up_what_was_said_since_the_asker_last_spoke(chat, install, mark):
    here = Server(chat, *install)
    chat.say(here.dev, here.bob, f"IMPORTANT old {mark}", age=300)
    chat.say(here.dev, here.ada, "back later", age=200)
    chat.say(here.dev, here.bob, f"hello {mark}", age=100)
    news = chat.say(here.dev, here.bob, f"IMPORTANT the release moves to Friday {mark}", age=50)
    before = chat.public_texts(here.dev)

    told = catch_up(here)
    assert "2 messages since you last spoke" in told and "Here you are" not in told
    assert here.link(here.dev, chat.id_of(news)) in told.partition("release moves to Friday")[2]
    [request] = here.model.summing_requests(mark)
    assert "old" not in newest_user_message(request) and not request.get("tools")
    assert chat.public_texts(here.dev) == before and here.bot.files_holding("Friday") == []


def test_a_period_can_be_given(here, mark):
    here.log(here.dev, f"IMPORTANT ancient {mark}", age=9 * DAY)
    here.log(here.dev, f"IMPORTANT recent {mark}", age=2 * DAY)
    here.log(here.dev, "mine", age=DAY, user=here.ada)
    assert "nothing" in catch_up(here)
    assert ("recent" in (told := catch_up(here, period="3 days")), "ancient" in told) == (True, False)
    assert "`2 days`" in catch_up(here, period="the flood")
    assert "The latest 3 messages" in catch_up(here, user=here.chat.user("new"))


@pytest.mark.slow
def test_a_long_period_is_summed_up_in_steps_that_count_as_one_turn(here, mark, scrubjay):
    here.log(here.dev, "bye", age=9 * DAY, user=here.ada)
    said = [f"remark number {n} of a great many, {mark}" for n in range(2400)]
    said[3], said[-3] = f"IMPORTANT walnut harvest {mark}", f"IMPORTANT quince jelly {mark}"
    lines = here.log(here.dev, *said, age=DAY)
    told = catch_up(here)
    assert "2,400 messages" in told and told.index("walnut") < told.index("quince")
    assert here.link(here.dev, lines[3]["ts"]) in told and here.link(here.dev, lines[-3]["ts"]) in told
    *steps, last = here.model.summing_requests(mark)
    assert len(steps) > 3 and sum(newest_user_message(each).count(mark) for each in steps) == 2400
    assert "walnut" in everything(last) and "quince" in everything(last)
    spent = json.loads(scrubjay("usage", "--json", env=here.bot.env).stdout)["total"]
    assert spent["turns"] == 1 and spent["tokens"] > 2400


def test_it_leaves_out_the_denied_and_the_deleted_and_obeys_the_limits(here, mark):
    troll = here.chat.user("troll")
    here.log(here.dev, f"IMPORTANT kept {mark}", age=300)
    here.log(here.dev, "IMPORTANT trolling", age=200, user=troll)
    [gone] = here.log(here.dev, "IMPORTANT deleted", age=100)
    here.service.history[here.dev][gone["ts"]].deleted = True
    here.bot.configure(deny={"users": [troll]}, turnsPerUserPerHour=1)
    assert "kept" in (told := catch_up(here)) and "trolling" not in told and "deleted" not in told
    assert "limit of 1 an hour" in catch_up(here)
    assert "not available" in catch_up(here, user=troll)
    here.bot.configure(deny={"channels": [here.dev]})
    assert "not available" in catch_up(here, user=here.bob)
    assert len(here.model.summing_requests(mark)) == 1


def test_it_says_what_it_could_not_read(on_slack, slack, bot, letta):
    here = Server(on_slack, bot, letta)
    for number in range(2100):
        slack.say(here.dev, here.bob, "hello", age=5000 - number)
    assert "older ones were too many" in catch_up(here, period="3h")
    slack.channels[here.dev]["is_member"] = False
    assert "add me" in catch_up(here)


def test_steps_that_there_is_no_time_to_merge_all_keep_some_points():
    author, steps = Person(id="1", name="bo"), []
    messages = [Message(ts=str(n), date=NOW, author=author, text="x" * 700) for n in range(40)]

    def ask(text):
        steps.append(text)
        return "\n".join(f"- {len(steps)} {n}" for n in range(8))

    summary = digest(messages, ask, 3000, lambda: len(steps) < 10)
    assert len(summary.messages) == 40 and len({point.split()[0] for point in summary.points}) == 10


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("3h", "03-03T12:30"),
        ("the last 90 Minutes", "03-03T14:00"),
        ("2 days ago", "03-01T15:30"),
        ("week", "02-24T15:30"),
        ("1.5d", "03-02T03:30"),
        ("today", "03-03T00:00"),
        ('"since yesterday"', "03-02T00:00"),
        ("Mon", "03-01T00:00"),
        ("last wednesday", "02-24T00:00"),
        ("2027-02-01", "02-01T00:00"),
        ("2027-02-01 09:15", "02-01T09:15"),
        ("last week", "02-24T15:30"),
        ("an hour", "03-03T14:30"),
        ("2 wks", "02-17T15:30"),
        ("past 1mo", "01-31T15:30"),
        ("this morning", "03-03T00:00"),
        ("last wed", "02-24T00:00"),
        ("wednesday", "03-03T00:00"),
        ("since 2027-02-01T09:15+01:00", "02-01T08:15"),
        ("february", "02-01T00:00"),
        ("Feb 3rd", "02-03T00:00"),
        ("desde ayer", "03-02T00:00"),
        ("hace 2 días", "03-01T15:30"),
        ("3 Stunden", "03-03T12:30"),
        ("letzte Woche", "02-24T15:30"),
        ("aujourd'hui", "03-03T00:00"),
        ("昨日", "03-02T00:00"),
        ("next monday", None),
        ("9999 years", None),
        ("2028-01-01", None),
        ("3", None),
        ("", None),
        ("9" * 99 + "d", None),
    ],
)
def test_periods(text, start):
    assert start_of(text, NOW) == (start and datetime.fromisoformat(f"2027-{start}Z"))


def test_no_step_passes_its_room_and_the_oldest_give_way():
    author, asked = Person(id="1", name="bo"), []
    messages = [Message(ts=str(n), date=NOW, author=author, text="語" * 5000) for n in range(100)]
    summary = digest(messages, lambda text: asked.append(text) or "- " + "x" * 900, 3000, lambda: True)
    assert max(len(text.encode()) for text in asked) < 3100
    assert summary.messages == messages[-MAX_STEPS:] and len(summary.points) == 1
