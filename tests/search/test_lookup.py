"""Every question is looked up in history with no tool call, and a match brings its exchange."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.letta_peer.agent import script
from tests.search.server import DAY, Server

FILLER = [f"remark{n} about thing{n}" for n in range(60)]
ERROR = "OSError: [WinError 5] access denied 0x80070005 while writing cache.lock"
FIX = "Close the other window, and start it again."


@pytest.fixture
def guild(on_discord, bot, letta):
    return Server(on_discord, bot, letta)


def older(prompt):
    return prompt.partition("# Older messages")[2].partition("\n\n")[0]


def amend(here, channel, changes):
    """Give logged lines more fields, by their text."""
    path = f"{here.chat.folder(channel)}/log.jsonl"
    lines = [line | changes.get(line["text"], {}) for line in here.bot.lines(here.chat.folder(channel))]
    here.bot.store.write(path, "".join(json.dumps(line) + "\n" for line in lines).encode())


@pytest.mark.parametrize(
    ("said", "question"),
    [
        ("We launch on the ninth.", "What is our launch date?"),
        ("El lanzamiento será el nueve.", "¿Qué decidimos sobre el lanzamiento?"),
        ("Der Start ist am neunten.", "Wann ist der Start?"),
        ("发布会定在九号。", "发布会是哪天？"),  # noqa: RUF001
        ("The offsite is in Ghent.", "where is the offsite"),
    ],
)
def test_a_question_in_any_words_gets_the_line_and_its_link(here, said, question):
    here.log(here.dev, *FILLER, age=40 * DAY)
    [line] = here.log(here.dev, said)
    found = older(here.prompt(question))
    assert f"bob wrote:\n> {said}" in found and here.link(here.dev, line["ts"]) in found


@pytest.mark.parametrize("text", ["How was your day?", "Good morning!", "thanks", "Write a haiku about rain"])
def test_small_talk_gets_nothing(guild, text):
    guild.log(guild.dev, "What a day it was", "Good morning, all", "thanks a lot", *FILLER)
    assert older(guild.prompt(text)) == ""


@pytest.mark.parametrize("link", ["replyTo", "threadTs", "name"])
def test_a_match_brings_its_reply_and_a_reply_its_question(here, link):
    fix = f"ada: {FIX}" if link == "name" else FIX
    [question] = here.log(here.dev, ERROR, user=here.ada, age=31 * DAY)
    here.log(here.dev, *FILLER[:30], fix, *FILLER[30:])
    amend(here, here.dev, {} if link == "name" else {fix: {link: question["ts"]}})
    found = older(here.prompt("I get access denied 0x80070005", here.chat.channel()))
    assert 0 < found.index(ERROR) < found.index(fix) and FILLER[10] not in found
    assert ERROR in older(here.prompt("Why close the other window?", here.chat.channel()))
    best, *_ = here.use("search_history", query="WinError", limit=1)
    assert (best["text"], best["exchange"][0].endswith(fix)) == (ERROR, True)


def test_a_pasted_error_gets_the_solved_post_whose_title_has_it(guild, discord):
    post = discord.forum_post(guild.ada, "As the title says", name="Access denied 0x80070005 at start")
    guild.log(post, "As the title says", *FILLER[:5], FIX, "That did it")
    amend(guild, post, {"As the title says": {"ts": post, "title": "Access denied 0x80070005 at start"}})
    found = older(guild.prompt(ERROR))
    assert FIX in found and "0x80070005 at start" in found and guild.link(post, post) in found


def test_a_thread_comes_with_its_opening_unless_the_asker_may_not_read_it(guild, discord):
    thread = discord.thread(guild.dev)
    guild.log(guild.dev, ERROR, *FILLER)
    guild.log(thread, FIX)
    amend(guild, guild.dev, {ERROR: {"ts": thread}})
    assert FIX in older(guild.prompt(ERROR, discord.channel()))
    guild.configure(deny={"channels": [thread]})
    found = older(guild.prompt(ERROR, discord.channel()))
    assert (ERROR in found, FIX in found) == (True, False)


def test_a_reply_whose_author_is_denied_is_not_brought(here):
    [question] = here.log(here.dev, ERROR, user=here.ada, age=31 * DAY)
    here.log(here.dev, FIX)
    amend(here, here.dev, {FIX: {"replyTo": question["ts"]}})
    here.configure(deny={"users": [here.bob]})
    found = older(here.prompt("What is 0x80070005?"))
    assert (ERROR in found, FIX in found) == (True, False)


def test_a_reversal_is_given_after_its_decision_however_often_the_bot_was_asked(here):
    first, second = "We decided to drop 3.9.", "We are NOT dropping 3.9 after all."
    here.log(here.dev, first, *FILLER, age=40 * DAY)
    here.log(here.dev, second, "Time to stretch.", *FILLER)
    amend(here, here.dev, {"Time to stretch.": {"isBot": True, "user": here.chat.bot_id}})
    for user in [here.ada, here.bob] * 5:
        stale = script({"say": list("It was decided to drop it.")})
        found = older(here.prompt(f"What was decided?{stale}", here.chat.channel(), user).replace(stale, ""))
        assert "It was decided" not in found and "What was" not in found
    found = older(here.prompt("What was decided?", here.chat.channel()))
    assert 0 < found.index(first) < found.index(second) and "It was decided" not in found


def test_what_was_said_to_the_bot_is_evidence_only_once_a_person_has_replied(here):
    here.request(ERROR, here.dev)
    asked = here.question.ts
    assert older(here.prompt("What is 0x80070005?", here.chat.channel(), here.bob)) == ""
    here.log(here.dev, FIX, age=0)
    amend(here, here.dev, {FIX: {"replyTo": asked}})
    found = older(here.prompt("What is 0x80070005?", here.chat.channel(), here.bob))
    assert found.index(ERROR) > 0 and FIX in found


def test_a_follow_up_gets_what_the_question_before_it_got(here):
    here.log(here.dev, "Snapshots are taken at noon, unless AUTO_SNAP is 0.", *FILLER)
    here.request("When are the snapshots taken?")
    thread = {"thread": here.question.ts} if here.chat.name == "slack" else {}
    assert "AUTO_SNAP" in older(here.prompt("and how do I turn that off?", **thread))
    assert older(here.prompt("Thanks, that worked", **thread)) == ""


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("7.5.4", ["4.5.7", "5.7.4", "7.5.3"]),
        ("v2.3.2", ["v2.2.3", "v3.2.2"]),
        ("0x80070005", ["0x80070002"]),
        ("SESSION_COOKIE_NAME", ["COOKIE_SESSION_NAME", "NAME_SESSION_COOKIE"]),
        ("/etc/apt/sources.list", ["/etc/sources/apt.list"]),
    ],
)
def test_an_identifier_finds_itself(here, wanted, others):
    for number, name in enumerate([wanted, *others]):
        here.log(here.dev, f"News of {name} today", *FILLER[:20], age=(20 - number) * DAY)
    for query in wanted, f"what changed in {wanted.removeprefix('v')}?":
        assert (
            wanted in here.use("search_history", here.chat.channel(), query=query, channel="dev")[0]["text"]
        )


def test_a_day_narrows_the_lookup_in_the_askers_time_zone(on_slack, bot, letta, slack):
    here, ahead = Server(on_slack, bot, letta), timedelta(hours=14)
    slack.users[here.ada]["tz"] = "Pacific/Kiritimati"
    now = datetime.now(UTC)
    midnight = (now + ahead).replace(hour=0, minute=0, second=0) - ahead
    for name, hours in ("before", 25), ("early", 23), ("late", 1):
        age = (now - midnight).total_seconds() + hours * 3600
        here.log(here.dev, f"The standup covered {name}", *FILLER[:20], age=age)
    found = older(here.prompt("What did the standup cover yesterday?"))
    assert [name for name in ("before", "early", "late") if f"covered {name}" in found] == ["early", "late"]


def test_of_the_bots_only_a_chosen_feed_is_evidence(here):
    here.log(here.dev, "Release 4.2 is out", *FILLER)
    amend(here, here.dev, {"Release 4.2 is out": {"isBot": True}})
    assert older(here.prompt("Is release 4.2 out?", here.chat.channel())) == ""
    here.configure(historyBots=[here.bob])
    assert "bob, a bot wrote:\n> Release 4.2" in older(
        here.prompt("Is release 4.2 out?", here.chat.channel())
    )
