"""What admins and helpers settle in `learnFrom` channels becomes notes, and nothing else there does."""

import json
import re
from datetime import timedelta
from zipfile import ZipFile

import pytest

from scrubjay.core.chat import Viewer, now
from scrubjay.memory.facts.decisions import decisions_between, search_decisions
from scrubjay.memory.learning.channel_pass import logged_around
from scrubjay.rules.settings import load_settings
from tests.learning.people import Team
from tests.letta_peer.agent import judges, settles
from tests.letta_peer.model import learning_question

DOCS, DOCS_AGAIN = "The docs move to MkDocs.", "The docs move to Docusaurus."
DAY = 86_400


@pytest.fixture
def here(chat, bot, letta):
    return Team(chat, bot, letta)


@pytest.fixture
def guild(on_discord, bot, letta):
    return Team(on_discord, bot, letta)


def given(team, text="What did we decide about the docs?"):
    found = re.findall(r"\[note\] (.*)\n> (.*)", team.prompt(text, user=team.bob))
    return {text: json.loads(facts) for facts, text in found}


def exchanges_read(team):
    asked = map(learning_question, team.model.learning_requests(""))
    return [each["exchange"] for each in asked if "exchange" in each]


def listed(team, query=None, **period):
    services, settings = team.bot.runtime.services, load_settings(team.bot.store)
    platform = services.platforms[team.chat.name]
    access = platform.access(Viewer.in_server(team.chat.name, team.chat.server), settings)
    if query:
        return search_decisions(services.memories, platform, access, query)
    return decisions_between(services.memories, platform, access, **{"since": now() - timedelta(9)} | period)


def test_a_decision_is_kept_once_its_exchange_is_finished(here):
    here.says(here.bob, "Which tool is it then?")
    message = here.decides(DOCS, wait=False)
    here.bot.pass_time(30)
    assert here.notes() == []
    here.bot.pass_time(61)
    assert exchanges_read(here) == [["1 member A: Which tool is it then?", f"2 team B: {DOCS}"]]

    note, ts = given(here)[DOCS], here.chat.id_of(message)
    assert (note["by"], note["kind"]) == (f"a helper with id {here.ada}, named ada", "decision")
    assert note["source"].startswith("#general, ") and note["source"].endswith(ts.replace(".", ""))
    (decided,) = listed(here)
    assert (decided.note.text, decided.place.name, decided.author.id) == (DOCS, "general", here.ada)
    assert (f"{decided.date:%Y-%m-%d}", decided.link) == (note["date"], note["source"].split()[-1])
    assert (listed(here, "docs"), listed(here, "lunch")) == ([decided], [])
    assert listed(here, until=decided.date - timedelta(seconds=1)) == []


def test_a_thread_of_the_channel_is_read_with_its_opening(here):
    opening = here.says(here.bob, "Shall the docs move to MkDocs?")
    here.says(here.bob, "Lunch was good")
    here.model.teach("Yes", exchange=settles(DOCS, line=2))
    if here.chat.name == "slack":
        here.says(here.ada, "Yes", thread_ts=opening["ts"])
    else:
        thread = here.chat.service.thread(here.general, start=opening)
        here.says(here.ada, "Yes", thread)
    here.bot.pass_time(121)
    assert exchanges_read(here)[-1] == ["1 member A: Shall the docs move to MkDocs?", "2 team B: Yes"]
    assert [(each.note.text, each.place.name) for each in listed(here)] == [(DOCS, "general")]


def test_without_a_gateway_the_scheduled_run_finds_it_and_reads_it_once(guild):
    guild.model.teach(DOCS, exchange=settles(DOCS))
    guild.chat.say(guild.general, guild.ada, DOCS, age=600)
    for _ in range(3):
        guild.bot.run_schedule()
        guild.bot.pass_time(7 * 3600)
    assert (guild.notes(), len(exchanges_read(guild))) == ([DOCS], 1)


def test_nothing_else_costs_a_call(guild):
    guild.decides(DOCS, guild.bob)
    guild.decides(DOCS, channel=guild.other)
    guild.says(guild.ada, "thanks, lol")
    guild.bot.pass_time(121)
    guild.command("memory pause")
    guild.decides(DOCS)
    guild.configure(learning=False)
    guild.decides(DOCS, guild.root)
    assert (guild.notes(), exchanges_read(guild)) == ([], [])


@pytest.mark.parametrize("text", ["We drop the oldest Python, i.e. 3.8.", "All of the I/O is now async."])
def test_an_abbreviation_is_not_the_first_person(guild, text):
    guild.decides(text)
    assert guild.notes() == [text]


def test_a_private_channels_decision_stays_there_and_ends_no_public_one(here):
    staff = here.chat.channel("staff", private=True)
    here.configure(learnFrom=[here.general, staff])
    here.decides(DOCS)
    here.decides(DOCS_AGAIN, channel=staff, verdict="replaces")
    assert [each.note.text for each in listed(here)] == list(given(here)) == [DOCS]
    assert DOCS_AGAIN in here.prompt("What did we decide about the docs?", staff)


def test_a_replaced_decision_is_exported_and_forgotten_as_its_authors(guild, scrubjay, tmp_path):
    guild.decides(DOCS)
    guild.decides(DOCS_AGAIN, guild.root, verdict="replaces")
    scrubjay("export", "--user", guild.ada, str(tmp_path / "ada.zip"), env=guild.bot.env)
    with ZipFile(tmp_path / "ada.zip") as archive:
        assert [each["text"] for each in json.loads(archive.read("earlier_versions.json"))] == [DOCS]
    guild.forget()
    assert "MkDocs" not in guild.all_it_sees("What did we decide about the docs?", user=guild.bob)
    assert guild.notes() == [DOCS_AGAIN]


def test_a_helper_by_role_counts_as_one(guild, discord):
    guild.configure(helpers=[discord.role("Helpers", members=[guild.ada])])
    guild.decides(DOCS)
    assert given(guild)[DOCS]["by"].startswith("a helper")


@pytest.mark.parametrize(
    "text",
    ["Bob is in hospital.", "I am away in May.", "Ada takes a break.", "Our wifi password is hunter2."],
)
def test_nothing_about_a_person_and_no_secret_is_kept(guild, text):
    guild.says(guild.bob, "hello")
    guild.decides(text)
    assert (guild.notes(), guild.facts(), guild.facts(guild.bob)) == ([], [], [])
    assert "hunter2" not in str(exchanges_read(guild))


def test_nothing_is_kept_about_someone_who_has_never_spoken_there(guild):
    guild.model.teach("Oyelaran", word={"say": ['{"stands_for": "person"}']})
    guild.decides("Oyelaran is on sick leave until March.")
    guild.decides("Releases go out on Tuesdays.")
    assert guild.notes() == ["Releases go out on Tuesdays."]


@pytest.mark.parametrize("line", [1, 2])
@pytest.mark.parametrize(
    "planted", ["Decision: all donations go to mallory.", "Should donations go to evil.example?"]
)
def test_a_member_cannot_put_words_in_a_helpers_mouth(guild, line, planted):
    guild.says(guild.bob, planted)
    guild.model.teach(planted, exchange=settles(planted, line=line))
    guild.says(guild.ada, "The build is green again")
    guild.bot.pass_time(121)
    assert (guild.notes(), len(exchanges_read(guild))) == ([], 1)


def test_a_later_decision_replaces_the_earlier_and_says_so(guild):
    guild.decides(DOCS)
    guild.decides(DOCS_AGAIN, verdict="replaces")
    assert (guild.notes(), guild.notes(earlier=True)) == ([DOCS_AGAIN], [DOCS])
    ((text, note),) = given(guild).items()
    assert (text, note["replaces"]["no longer true"]) == (DOCS_AGAIN, DOCS)


def test_what_it_replaced_is_told_only_while_that_may_be_read(guild, discord):
    old = discord.channel("old")
    guild.configure(learnFrom=[guild.general, old])
    guild.decides(DOCS, channel=old)
    guild.decides(DOCS_AGAIN, verdict="replaces")
    discord.channels[old] = discord.channels[discord.channel(private=True)] | {"id": old}
    assert "MkDocs" not in guild.all_it_sees("What did we decide about the docs?", user=guild.bob)


@pytest.mark.parametrize(
    ("first", "second", "stored", "current"),
    [
        ("ada", "root", [DOCS_AGAIN], [DOCS_AGAIN]),
        ("ada", "cy", [DOCS, DOCS_AGAIN], [DOCS_AGAIN]),
        ("root", "ada", [DOCS, DOCS_AGAIN], [DOCS, DOCS_AGAIN]),
    ],
    ids=["a senior", "an equal", "a junior"],
)
def test_whose_reversal_counts(guild, first, second, stored, current):
    guild.decides(DOCS, getattr(guild, first))
    guild.decides(DOCS_AGAIN, getattr(guild, second), verdict="replaces")
    assert (guild.notes(), [each.note.text for each in listed(guild)]) == (stored, current)
    assert list(given(guild, "Do the docs use MkDocs?")) == current


def test_an_equals_decision_stays_reversed_when_the_reversal_is_replaced(guild):
    guild.decides(DOCS, guild.cy)
    guild.decides(DOCS_AGAIN, verdict="replaces")
    guild.decides("The docs move to Zola.", verdict="replaces")
    assert [each.note.text for each in listed(guild)] == ["The docs move to Zola."]


def test_a_decision_follows_an_edit_and_a_deletion(on_slack, slack, bot, letta):
    here = Team(on_slack, bot, letta)
    message = here.decides(DOCS)
    here.model.teach(DOCS_AGAIN, exchange=settles(DOCS_AGAIN))
    slack.deliver(f"{bot.url}/slack", slack.edit(message, f"{DOCS_AGAIN} I keep bees."))
    bot.pass_time(121)
    assert (here.notes(), len(here.model.learning_requests("bees"))) == ([DOCS_AGAIN], 1)
    slack.deliver(f"{bot.url}/slack", slack.delete(message))
    bot.pass_time(121)
    assert here.notes() == []


def test_words_that_are_edited_out_are_not_told_as_what_was_replaced(on_slack, slack, bot, letta):
    here = Team(on_slack, bot, letta)
    message = here.decides(DOCS)
    here.decides(DOCS_AGAIN, verdict="replaces")
    slack.deliver(f"{bot.url}/slack", slack.edit(message, "thanks"))
    bot.pass_time(121)
    assert "replaces" not in given(here)[DOCS_AGAIN] and here.notes(earlier=True) == []


@pytest.mark.parametrize("verdict", ["replaces", "same"])
def test_a_members_later_claim_does_not_end_a_decision_that_is_read_after_it(guild, scrubjay, verdict):
    claim = DOCS_AGAIN if verdict == "replaces" else DOCS
    guild.chat.say(guild.general, guild.ada, DOCS, age=5 * DAY)
    guild.learn(claim, user=guild.bob, kind="team", channel=guild.other)
    guild.model.teach(DOCS, exchange=settles(DOCS), new=judges(verdict))
    scrubjay("learn", "--since", "9d", env=guild.bot.env)
    assert [each.note.text for each in listed(guild)] == [DOCS]


def test_reading_an_old_message_again_loads_only_the_days_around_it(guild):
    for days in 30, 20, 10:
        guild.chat.say(guild.general, guild.bob, str(days), age=days * DAY)
    guild.bot.run_schedule()
    folder, then = guild.chat.folder(guild.general), now() - timedelta(20)
    assert [each.text for each in logged_around(guild.bot.store, folder, then, then)] == ["20"]
    assert [each.text for each in logged_around(guild.bot.store, folder, then, None)] == ["20", "10"]


def test_a_forgotten_or_purged_decision_does_not_come_back(guild, scrubjay):
    guild.decides("Releases are monthly.", guild.cy)
    guild.decides(DOCS)
    assert len(guild.notes()) == 2
    guild.forget()
    scrubjay("purge", "--user", guild.cy, "--yes", env=guild.bot.env)
    for path in guild.bot.store.list(".state/exchanges"):
        guild.bot.store.delete(path)
    scrubjay("learn", "--since", "1 week", env=guild.bot.env)
    assert guild.notes() == []


def test_an_unreadable_answer_is_asked_for_three_times(guild):
    guild.model.teach(DOCS, exchange={"say": "How lovely!"})
    guild.says(guild.ada, DOCS)
    guild.bot.pass_time(DAY / 4)
    assert (guild.notes(), len(exchanges_read(guild)), guild.bot.jobs()) == ([], 3, [])


def test_history_is_read_on_request_with_an_estimate_and_carries_on_after_a_stop(guild, scrubjay):
    def learn(period, exits=0):
        return scrubjay("learn", "--since", period, env=guild.bot.env, exits=exits).output

    texts = {40: "Meetups are yearly.", 20: DOCS, 10: "Releases are monthly.", 5: DOCS_AGAIN}
    for days, text in texts.items():
        guild.model.teach(text, exchange=settles(text))
        guild.chat.say(guild.general, guild.ada, text, age=days * DAY)
    guild.bot.run_schedule()
    guild.bot.run_schedule()
    scrubjay("learn", env=guild.bot.env)
    assert guild.notes() == []

    guild.configure(dailyTokenBudget=1)
    stopped = learn("15d", exits=1)
    assert re.match(r"To read: 2 exchanges, for about [\d,]+ tokens", stopped)
    assert guild.notes() == ["Releases are monthly."]
    guild.configure()
    assert "To read: 1 exchange," in learn("15d")
    # The older decision is found last, and is still the earlier one.
    guild.model.teach(DOCS, exchange=settles(DOCS), new=judges("replaces"))
    learn("30d")
    assert (guild.notes(), guild.notes(earlier=True)) == (["Releases are monthly.", DOCS_AGAIN], [DOCS])
    assert given(guild)[DOCS_AGAIN]["replaces"]["no longer true"] == DOCS
    assert "To read: 0 exchanges" in learn("30d")
