"""A reminder notifies its owner and the people whom they named, once, and nobody else."""

import json
import zipfile

import pytest

from scrubjay.storage.queues import failed
from tests.acting.office import composed
from tests.cli.commands import scrubjay  # noqa: F401
from tests.jobs.test_events import calendars, fall_due
from tests.letta_peer.agent import call, returned
from tests.standins.discord_world import VIEW_CHANNEL
from tests.standins.site import Site
from tests.standins.slack_api import error

LATER = "2999-01-01T00:00Z"
TEA = {"say": "Tea time!"}


class Team:
    def __init__(self, chat, bot):
        self.chat, self.bot, self.service = chat, bot, chat.service
        self.ada, self.bob, self.eve = map(chat.user, ("ada", "bob", "eve"))
        self.channel = chat.channel()
        bot.configure(learning=False)

    def remind(self, *steps, where=None, first=(), **options):
        """Ada asks for a reminder for herself and Bob. When it is due, the model takes these steps."""
        reminder = call("schedule_event", text="Tea" + composed(*steps), at=LATER)
        text = f"remind me and <@{self.bob}> {options.pop('also', '')} {composed(*first, reminder)}"
        self.chat.ask(self.bot, where or self.channel, self.ada, text, **options)

    def posted(self):
        """What the bot has said in the channel after its first answer."""
        return [message.text for message in self.chat.own_in(self.channel)[1:]]


@pytest.fixture
def team(chat, bot):
    return Team(chat, bot)


def test_the_owner_and_those_whom_they_named_are_pinged_and_the_models_text_pings_nobody(team):
    team.remind({"say": f"Tea, <@{team.eve}> and <@{team.bob}>! @everyone"})
    assert team.service.pinged == []
    fall_due(team.bot)
    assert team.service.pinged == [team.ada, team.bob]
    names = "@eve and @bob" if team.chat.name == "slack" else f"<@{team.eve}> and <@{team.bob}>"
    assert team.posted() == [f"<@{team.ada}> <@{team.bob}>\n\nTea, {names}! @everyone"]


@pytest.mark.parametrize(
    "step", [{"say": "word ", "times": 3000}, {"status": 400}], ids=["a long answer", "no answer"]
)
def test_they_are_pinged_once_whatever_the_model_does(team, step):
    team.remind(step)
    fall_due(team.bot)
    assert team.service.pinged == [team.ada, team.bob]


def test_a_silent_event_pings_nobody(team):
    team.remind({"say": "[SILENT]"})
    fall_due(team.bot)
    assert (team.service.pinged, team.posted()) == ([], [])


def test_a_post_whose_reply_is_lost_pings_once(team):
    team.remind(TEA)
    team.service.fail(r"POST /(chat.postMessage|channels/\d+/messages)", 503, after=True)
    fall_due(team.bot)
    assert team.service.pinged == [team.ada, team.bob]
    assert team.posted() == [f"<@{team.ada}> <@{team.bob}>\n\nTea time!"]
    assert not any("&lt;" in str(each.body) for each in team.service.calls)


def test_an_answer_that_slack_takes_only_as_plain_text_pings_too(on_slack, slack, bot):
    team, others = Team(on_slack, bot), [slack.user(f"guest{number}") for number in range(24)]
    team.remind({"say": "x", "times": 5000}, also=" ".join(f"<@{each}>" for each in others))
    slack.fail("chat.postMessage", 200, error("invalid_blocks").reply.body)
    fall_due(bot)
    assert slack.pinged == [team.ada, team.bob, *others] and len(team.posted()) == 2


@pytest.mark.parametrize("place", ["dm", "private question"])
def test_nobody_is_pinged_from_a_reminder_that_only_its_owner_sees(team, place):
    dm = team.chat.dm(team.ada)
    team.remind(TEA, **{"where": dm} if place == "dm" else {"private": True})
    assert not any(team.bob in json.dumps(calendar) for calendar in calendars(team.bot).values())
    fall_due(team.bot)
    assert (team.service.pinged, team.chat.public_texts(dm)[-1]) == ([], "Tea time!")


def test_nor_is_someone_who_cannot_see_its_channel(team):
    is_discord = team.chat.name == "discord"
    team.channel = team.chat.channel(private=True, **{"members": [team.ada, team.bob]} if is_discord else {})
    team.remind(TEA)
    if is_discord:
        team.service.overwrite(team.channel, team.bob, deny=VIEW_CHANNEL)
    else:
        team.service.absent.add((team.channel, team.bob))
    fall_due(team.bot)
    assert team.posted() == [f"<@{team.ada}>\n\nTea time!"]


def test_nor_is_someone_whom_only_a_forwarded_message_names(on_slack, slack, bot):
    team = Team(on_slack, bot)
    team.remind(TEA, attachments=[{"is_share": True, "text": f"Ask <@{team.eve}>"}])
    fall_due(bot)
    assert slack.pinged == [team.ada, team.bob]


def test_an_event_that_an_event_made_pings_the_same_people(team):
    team.remind(call("schedule_event", text=composed(TEA), at=LATER), {"say": "[SILENT]"})
    fall_due(team.bot)
    fall_due(team.bot)
    assert team.service.pinged == [team.ada, team.bob]


@pytest.mark.slow
def test_so_does_one_that_waited_for_approval(team):
    with Site() as site:
        url = site.page("/tea", "<p>Tea is at four.</p>")
        team.bot.configure(learning=False, fetchHosts=[site.url.partition("//")[2]])
        team.remind(TEA, also=url, first=[call("fetch_url", url=url)])
    team.chat.click_card(team.bot, *team.chat.cards(team.channel, team.ada), team.ada, "Approve")
    team.bot.idle()
    fall_due(team.bot)
    assert team.service.pinged == [team.ada, team.bob]


def test_another_member_cannot_cancel_it_and_one_who_is_named_can_only_leave_it(team, letta):
    def cancel(user):
        team.chat.ask(team.bot, team.channel, user, composed(call("cancel_event", event_id=event_id)))
        return returned(letta.model.requests()[-1])[-1]

    def events():
        return [event for calendar in calendars(team.bot).values() for event in calendar["events"].values()]

    team.remind(TEA)
    event_id = events()[0]["id"]
    assert "someone else's" in cancel(team.eve)["error"] and events()[0]["named"] == [team.bob]
    assert "no longer notifies" in cancel(team.bob)["result"] and events()[0]["named"] == []
    team.bot.configure(admins=[team.eve])
    assert (cancel(team.eve), events()) == ({"cancelled": event_id}, [])


@pytest.mark.parametrize("state", ["waiting", "posted", "set aside"])
def test_a_purge_of_a_named_person_leaves_their_id_nowhere(on_slack, bot, scrubjay, monkeypatch, state):  # noqa: F811
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 0)
    (team := Team(on_slack, bot)).remind(TEA)
    if state == "set aside":
        monkeypatch.setattr("scrubjay.turn.drain.MAX_ATTEMPTS", 0)
    if state != "waiting":
        fall_due(bot)
    assert len(list(failed.failed_jobs(bot.store))) == (state == "set aside")
    scrubjay("purge", "--user", team.bob, "--yes", env=bot.env)
    assert bot.files_holding(team.bob) == [".state/erased.json"]
    if state == "waiting":
        fall_due(bot)
        assert team.service.pinged == [team.ada]


def test_a_named_person_can_export_that_they_are_named_and_no_more(on_slack, bot, scrubjay, tmp_path):  # noqa: F811
    (team := Team(on_slack, bot)).remind(TEA)
    scrubjay("export", "--user", team.bob, "bob.zip", env=bot.env)
    with zipfile.ZipFile(tmp_path / "bob.zip") as archive:
        events = json.loads(archive.read("records.json"))["events"]
    assert events == {team.channel: [{"notifies you at": "2999-01-01T00:00:00+00:00"}]}


@pytest.mark.parametrize("private", [False, True])
def test_slack_shows_a_mention_in_any_answer_as_a_name(on_slack, slack, bot, private):
    bob = slack.user("bob")
    text = composed({"say": f"Ask <@{bob}> or <@U9999999999|x>"})
    question = on_slack.ask(bot, slack.channel(), slack.user(), text, private=private)
    assert question.texts == ["Ask @bob or @U9999999999"]
    assert not any("&lt;" in str(each.body) for each in slack.calls)


@pytest.mark.parametrize("case", ["chosen", "chosen and approved", "not chosen"])
@pytest.mark.slow
def test_people_whom_the_owner_named_just_before_can_be_pinged_and_the_result_says_who_is(team, letta, case):
    chat, bot, place = team.chat, team.bot, {}
    with Site() as site:
        url = site.page("/tea", "<p>Tea is at four.</p>")
        bot.configure(learning=False, fetchHosts=[site.host])
        steps = [call("fetch_url", url=url)] if "approved" in case else []
        first = chat.ask(bot, team.channel, team.ada, f"remind me and <@{team.bob}> {url} {composed(*steps)}")
    if chat.name == "slack":
        place = {"thread": first.ts}
    chat.ask(bot, team.channel, team.bob, f"and <@{team.eve}>", **place)
    notify = [] if case == "not chosen" else ["@bob", "@eve"]
    reminder = call("schedule_event", text="Tea", at=LATER, notify=notify)
    chat.ask(bot, team.channel, team.ada, "in an hour" + composed(reminder), **place)
    if "approved" in case:
        chat.click_card(bot, *chat.cards(team.channel, team.ada), team.ada, "Approve")
        bot.idle()
    else:
        [result] = returned(letta.model.requests()[-1])
        assert result["notifies only"] == ["the user", *notify[:1]]
    fall_due(bot)
    assert team.service.pinged == ([team.ada, team.bob] if notify else [team.ada])
