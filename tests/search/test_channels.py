"""Search and reading across a server's channels, and who may see what."""

import json
import random
import re
import threading
from datetime import UTC, datetime, timedelta

import pytest

from scrubjay.memory.search import HistorySearch
from scrubjay.turn import sources
from tests.letta_peer.agent import RestAgentUnderTest, call, everything, finds, script
from tests.search.server import DAY, Server
from tests.standins.discord_world import READ_MESSAGE_HISTORY, VIEW_CHANNEL

DECIDED = "We decided on Postgres for the database."


@pytest.fixture
def guild(on_discord, bot, letta):
    return Server(on_discord, bot, letta)


@pytest.fixture
def team(on_slack, bot, letta):
    return Server(on_slack, bot, letta)


def test_a_line_of_another_public_channel_comes_with_its_channel_and_link(here):
    [line] = here.log(here.dev, DECIDED)
    found = here.use("search_history", query="database")[0]
    assert found.items() >= (line | {"channel": here.dev, "channelName": "#dev"}).items()
    assert found["link"].endswith(here.link(here.dev, line["ts"]))


def test_a_private_channel_reads_the_public_ones_and_is_read_by_none(here):
    room, other = here.chat.channel("room", private=True), here.chat.channel("other", private=True)
    for channel, name in (here.dev, "dev"), (room, "room"), (other, "other"), (here.chat.dm(here.bob), "dm"):
        here.log(channel, f"walnut of {name}")
    assert here.texts("walnut") == here.texts("walnut", private=True) == ["walnut of dev"]
    assert here.texts("walnut", room) == ["walnut of dev", "walnut of room"]


@pytest.mark.parametrize("change", ["private", "denied", "not allowed", "deleted"])
@pytest.mark.slow
def test_a_channel_that_closes_is_out_at_once_whatever_the_model_passes(here, change):
    here.log(here.dev, "walnut")
    assert here.texts("walnut") == here.texts("walnut", channel="#Dev") == ["walnut"]
    match change:
        case "private":
            here.make_private(here.dev)
        case "denied":
            here.configure(deny={"channels": [here.dev]})
        case "not allowed":
            here.configure(allow={"channels": [here.general]})
        case "deleted":
            del here.service.channels[here.dev]
    assert here.texts("walnut") == []
    unknown = here.texts("walnut", channel="nowhere")
    for name in here.dev, "dev", f"<#{here.dev}>":
        assert here.use("read_history", since="2020-01-01", channel=name) == unknown
    assert here.texts("walnut", channel=here.dev) == unknown and "error" in unknown


def test_channel_since_and_until_narrow_a_search(here):
    here.log(here.dev, "walnut old", age=10 * DAY)
    here.log(here.dev, "walnut new", age=2 * DAY)
    here.log(here.chat.channel("third"), "walnut third", age=2 * DAY)
    middle = (datetime.now(UTC) - timedelta(days=5)).date().isoformat()
    assert here.texts("walnut", since=middle) == ["walnut new", "walnut third"]
    assert here.texts("walnut", until=middle) == ["walnut old"]
    assert here.texts("walnut", channel=here.dev, since=middle) == ["walnut new"]
    assert "ISO 8601" in here.texts("walnut", since="last week")["error"]


def test_what_is_denied_expired_or_deleted_elsewhere_is_not_found(here):
    here.log(here.dev, "walnut expired", age=40 * DAY)
    here.log(here.dev, "walnut denied", user=(troll := here.chat.user("troll")))
    gone, edited = here.log(here.dev, "walnut deleted", "walnut before", age=DAY)
    assert len(here.texts("walnut")) == 4
    changes = [(gone, None), (edited, "walnut after")]
    revisions = [
        {"id": each["ts"], "ts": each["ts"], "date": each["date"], "text": text} for each, text in changes
    ]
    path = f".state/revisions/{here.chat.folder(here.dev)}.jsonl"
    here.bot.store.write(path, json.dumps(revisions[0]).encode() + b"\n")
    here.bot.store.write(f".state/unfolded/{path}/{10**19}-a", json.dumps(revisions[1]).encode() + b"\n")
    here.configure(deny={"users": [troll]}, retentionDays=35)
    assert here.texts("walnut") == ["walnut after"]


def test_threads_are_as_open_as_their_parents_and_their_own_kind(guild, discord):
    room = discord.channel(private=True)
    places = {
        "public": discord.thread(guild.dev),
        "private": discord.thread(guild.dev, private=True),
        "in private": discord.thread(room),
        "age-restricted": discord.channel(nsfw=True),
        "no history": discord.channel(),
        "shut to ada": discord.channel(),
        "other server": discord.channel(guild=discord.guild()),
    }
    discord.overwrite(places["no history"], guild.id, deny=READ_MESSAGE_HISTORY)
    discord.overwrite(places["shut to ada"], discord.role("muted", members=[guild.ada]), deny=VIEW_CHANNEL)
    for name, channel in places.items():
        guild.log(channel, f"walnut {name}")
    assert guild.texts("walnut") == guild.texts("walnut", limit=1) == ["walnut public"]
    assert guild.texts("walnut", user=guild.bob) == ["walnut public", "walnut shut to ada"]
    assert guild.texts("walnut", channel=places["public"]) == ["walnut public"]
    assert "error" in guild.texts("walnut", channel=places["private"])
    assert guild.texts("walnut", discord.dm(guild.ada)) == []


def test_a_channel_that_hides_its_history_from_the_asker_is_not_read_for_them(guild, discord):
    members = discord.role("member", members=[guild.ada, guild.bob])
    verified, drop_box = discord.channel(), discord.channel()
    discord.overwrite(verified, guild.id, deny=VIEW_CHANNEL | READ_MESSAGE_HISTORY)
    discord.overwrite(verified, members, allow=VIEW_CHANNEL | READ_MESSAGE_HISTORY)
    discord.overwrite(verified, guild.chat.bot_id, allow=VIEW_CHANNEL | READ_MESSAGE_HISTORY)
    discord.overwrite(drop_box, guild.ada, deny=READ_MESSAGE_HISTORY)
    guild.log(verified, "walnut verified")
    guild.log(drop_box, "walnut report")
    guild.configure(memberRole="member")
    assert guild.texts("walnut", verified, guild.bob) == ["walnut report", "walnut verified"]
    assert (
        guild.texts("walnut", verified)
        == guild.texts("walnut", drop_box, private=True)
        == ["walnut verified"]
    )
    assert guild.texts("walnut", user=discord.user("unverified")) == ["walnut report"]
    assert "error" in guild.use("read_history", drop_box, since="2020-01-01")
    assert "cannot sum it up" in guild.chat.command(guild.bot, drop_box, guild.ada, "catchup")[0].text


def test_private_threads_crowd_out_no_public_line_and_are_asked_about_once(guild, discord):
    guild.log(guild.dev, "refund within thirty days, says our long and careful policy")
    for _ in range(12):
        guild.log(discord.thread(guild.dev, private=True), "refund refund")
    assert len(guild.texts("refund", limit=1)) == len(guild.texts("refund", limit=20)) == 1
    discord.calls.clear()
    guild.texts("refund", limit=20)
    assert {call.path for call in discord.calls if call.matches(r"GET /channels/\d+$")} == {
        f"/channels/{guild.general}"
    }


def test_short_lines_leave_their_room_to_a_long_one(guild):
    guild.log(guild.dev, *["walnut"] * 49, "walnut " + "x" * 1900)
    assert max(map(len, guild.texts("walnut", limit=50))) == 1907


def test_when_discord_will_not_list_its_channels_only_this_one_is_searched(guild, discord):
    guild.log(guild.dev, "walnut dev")
    guild.log(guild.general, "walnut general")
    discord.fail(r"GET /guilds/\d+/channels", 503, times=None)
    assert guild.texts("walnut") == ["walnut general"]


def test_when_slack_will_not_list_its_channels_each_is_asked_about(team, slack):
    team.log(team.dev, "walnut dev")
    team.log(slack.channel("room", private=True), "walnut room")
    slack.rate_limit("conversations.list", 60)
    assert team.texts("walnut") == ["walnut dev"]


def test_a_slack_reply_links_into_its_thread(team):
    line = {
        "date": "2026-01-01T00:00:00Z",
        "ts": "2.000002",
        "threadTs": "1.000001",
        "user": "U1",
        "text": "walnut",
    }
    team.bot.store.write(f"{team.dev}/log.jsonl", json.dumps(line).encode())
    link = team.use("search_history", query="walnut")[0]["link"]
    assert link.endswith(f"/{team.dev}/p2000002?thread_ts=1.000001&cid={team.dev}")


@pytest.mark.slow
def test_slack_guests_and_shared_channels_reach_only_what_they_may_see(on_slack, slack, install):
    team, dice = Server(on_slack, *install), random.Random(15)
    team.configure(allowOutsiders=True)
    guest, outsider = slack.user("guest", is_restricted=True), slack.user("out", team_id="T0OTHER")
    shared, room = slack.channel("shared", shared=True), slack.channel("room", private=True)
    slack.absent |= {(each, guest) for each in (team.general, room)}
    public = [team.general, team.dev]
    seats = [(team.ada, each) for each in (team.general, shared, room, slack.im(team.ada))]
    seats += [
        (guest, team.general),
        (guest, slack.im(guest)),
        (outsider, shared),
        (outsider, slack.im(outsider)),
    ]
    channels = list(dict.fromkeys([*public, *(channel for _, channel in seats)]))
    for channel in channels:
        team.log(channel, f"walnut {channel}x")
    for user, channel in seats:
        steps = script(
            call("search_history", query="walnut", limit=50),
            call("search_history", query="walnut", channel=dice.choice(channels)),
            call("read_history", since="2020-01-01", channel=dice.choice(channels)),
        )
        heard = set(
            re.findall(r"walnut (\w+)x", everything(team.request(f"Who said walnut?{steps}", channel, user)))
        )
        assert heard == {channel, *(public if user == team.ada and channel != shared else ())}, (
            user,
            channel,
        )


def test_a_question_about_the_past_has_its_lines_with_no_tool_call(here):
    [line] = here.log(here.dev, DECIDED)
    here.log(here.dev, *["chatter"] * 30, "What did we decide about the database?", age=DAY)
    here.log(here.chat.channel("room", private=True), "We decided on a secret database.")
    prompt = here.prompt("What did we decide about the database?")
    assert (
        f"\n> {DECIDED}" in prompt and here.link(here.dev, line["ts"]) in prompt and "in #dev, at" in prompt
    )
    assert "secret" not in prompt and "What did we" not in prompt
    assert "Postgres" not in here.prompt("Write a haiku about autumn", here.chat.channel())


def test_an_index_that_is_not_ready_holds_up_no_answer(guild, monkeypatch):
    guild.log(guild.dev, *[DECIDED] * 600)
    gate = threading.Event()
    monkeypatch.setattr(sources, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(HistorySearch, "exchanges", lambda *arguments: gate.wait() and [])
    assert "Postgres" not in guild.prompt("What did we decide?")
    gate.set()
    assert guild.question.texts == ["ok\n\n_(I could not look through the older messages this time.)_"]
    assert guild.bot.store.list(".state/index/servers")


@pytest.mark.both_agents
def test_200_ordinary_messages_are_read_in_one_call_and_more_go_on(here, letta):
    # Letta's REST server guesses a window of 30,000 tokens, and would cut a result at 24,000 characters.
    least = 170 if isinstance(letta, RestAgentUnderTest) else 200
    said = [
        f"message {n:03} is about as long as people's usually are, when they have a bit to say"
        for n in range(700)
    ]
    # The older half is logged last, as by a backfill.
    here.log(here.dev, *said[350:], age=DAY)
    here.log(here.dev, *said[:350], age=2 * DAY)
    read, since = [], "2020-01-01"
    while since:
        result = here.use("read_history", here.chat.channel(), since=since, channel="dev")
        since = result.get("more", {}).get("call again with since")
        assert len(result["lines"]) >= least or not since
        read += [line.partition(" bob: ")[2] for line in result["lines"]]
    assert read == said


def test_the_operator_searches_a_servers_public_channels(here, scrubjay):
    [line] = here.log(here.dev, DECIDED)
    here.log(here.chat.channel("room", private=True), "a secret database")
    [found] = json.loads(scrubjay("search", here.id, "database", "--json", env=here.bot.env).stdout)
    assert found.items() >= (line | {"channel": here.dev}).items()
    assert (
        f"#dev  bob: {DECIDED}  {found['link']}"
        in scrubjay("search", here.id, "database", env=here.bot.env).stdout
    )
    no_token = {"SCRUBJAY_WORKSPACE": here.bot.env["SCRUBJAY_WORKSPACE"]}
    assert "token" in scrubjay("search", here.id, "database", env=no_token, exits=1).stderr


ROUTES = {
    "prompt": "Who has a furry pet?",
    "search": script(call("search_history", query="pet")),
    "read": script(call("read_history", since="2020-01-01", channel="dev")),
}


def repeats_it(here, route):
    """A turn in #general that is given Bob's line, and repeats it."""
    steps = json.loads(ROUTES[route].partition("@@")[2] or "[]")
    text = ROUTES[route].partition("@@")[0] + script(*steps, {"say": "A quokka."}).replace(
        "quokka", "\\u0071uokka"
    )
    assert "pet quokka" in everything(here.request(text))
    assert [answer.partition("\n\nSee ")[0] for answer in here.question.texts] == ["A quokka."]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("subject", ["--user", "--channel"])
def test_a_purge_follows_a_line_into_the_channels_that_were_given_it(
    guild, scrubjay, monkeypatch, route, subject
):
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 0)
    guild.log(guild.dev, "I have a furry pet quokka")
    guild.log(guild.chat.channel(), *["filler of some length"] * 600, user=guild.ada)
    repeats_it(guild, route)
    scrubjay(
        "purge",
        subject,
        guild.bob if subject == "--user" else guild.chat.folder(guild.dev),
        "--yes",
        env=guild.bot.env,
    )
    assert guild.bot.files_holding("quokka") == []
    assert "quokka" not in everything(guild.request("hello"))


@pytest.mark.parametrize("route", ROUTES)
def test_forgetting_follows_it_too(here, route):
    here.bot.configure(turnsPerUserPerHour=0)
    here.model.teach("pet quokka", message=finds("I have a furry pet quokka"))
    here.request("I have a furry pet quokka", here.dev, here.bob)
    here.bot.pass_time(61)
    here.log(here.dev, "As I said, I have a furry pet quokka", age=0)
    repeats_it(here, route)
    offer = here.chat.command(here.bot, here.dev, here.bob, "memory forget")[-1]
    here.chat.press(here.bot, offer, here.bob)
    here.bot.idle()
    assert "quokka" not in everything(
        here.request("Who said pet?" + script(call("search_history", query="pet ok")))
    )


def test_a_public_slack_channel_with_an_old_groups_id_is_searched_from_others(team, slack):
    for name, is_private in ("G00PUBLIC", False), ("G0PRIVATE", True):
        slack.channels[name] = slack.channels[team.dev] | {"id": name, "name": name, "is_private": is_private}
        slack.history[name] = {}
        team.log(name, f"walnut IMPORTANT {name}", age=DAY)
    assert team.texts("walnut") == ["walnut IMPORTANT G00PUBLIC"]
    assert "G00PUBLIC" in team.prompt("Who said walnut?")
    [told] = team.chat.command(team.bot, team.dev, team.ada, "catchup everywhere")
    assert "G00PUBLIC" in told.text and "G0PRIVATE" not in told.text
