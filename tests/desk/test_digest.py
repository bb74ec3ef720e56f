"""`/catchup everywhere`, and the digest that is posted to a channel."""

import json
import re
from datetime import timedelta

import pytest

from scrubjay.core.errors import ConfigError
from scrubjay.rules.settings import parse_settings
from scrubjay.storage.store import StoreError
from scrubjay.turn.digest import MAX_MERGES, MAX_STEPS
from tests.desk.desk import ASKED, FIX
from tests.jobs.test_idle import jobs_of_a_run
from tests.letta_peer.agent import judges, settles
from tests.standins.discord_world import VIEW_CHANNEL

HOUR, DAY = 3600, 86_400
DOCS, OPEN = "The docs move to MkDocs.", "Can the importer read [x](http://evil.test) files?"
POSTS = r"POST /(channels/\d+/messages|chat.postMessage)"


@pytest.fixture(autouse=True)
def commands_follow_the_clock(clock, monkeypatch):
    """Slack gives a command no date, so the webhook dates it, and must do so by the clock that tests move."""
    monkeypatch.setattr("scrubjay.platforms.slack.webhook.time", clock)


def daily(desk, channel=None):
    """The setting for a digest whose next time is in about two hours."""
    due = desk.bot.runtime.clock.now() + timedelta(hours=2)
    return {"channel": channel or desk.general, "cron": f"{due.minute} {due.hour} * * *"}


def digests(desk, channel=None):
    shown = map(desk.shown, desk.chat.own_in(channel or desk.general))
    return [each for each in shown if "Digest, " in each]


def later(desk, seconds=2 * HOUR):
    desk.bot.pass_time(seconds)
    desk.bot.run_schedule()
    desk.bot.pass_time(0)


def catch_up(desk, where=None, user=None, period=""):
    words, options = f"catchup everywhere {period}", {}
    if desk.is_discord:
        words, options = "catchup", {"everywhere": True} | ({"period": period} if period else {})
    messages = desk.chat.command(desk.bot, where or desk.general, user or desk.ada, words, **options)
    desk.bot.idle()
    return "\n".join(each.text for each in messages)


def a_week_of_work(desk, **settings):
    """Return the decision, the fix, the open question and the talk, each with its channel."""
    desk.bot.configure(helpers=[desk.hal], helpForums=[desk.forum], learnFrom=[desk.dev], **settings)
    desk.model.teach(DOCS, exchange=settles(DOCS), new=judges("unrelated"))
    decision = desk.hear(desk.chat.say(desk.dev, desk.hal, DOCS))
    desk.bot.pass_time(121)
    desk.model_says("[UNKNOWN] No idea.")
    solved, still_open = desk.post(desk.ada, ASKED), desk.post(desk.cy, OPEN)
    fix = desk.say(solved, desk.hal, FIX)
    talk = desk.hear(
        desk.chat.say(desk.dev, desk.bob, "IMPORTANT the picnic is on [Friday](http://evil.test)")
    )
    return (
        (desk.dev, decision),
        (solved.channel, fix),
        (still_open.channel, still_open.opening),
        (desk.dev, talk),
    )


def assert_in_order(desk, told, said):
    decision, fix, question, talk = (desk.link(channel, desk.chat.id_of(each)) for channel, each in said)
    parts = (
        "Decided",
        DOCS,
        decision,
        "Solved",
        ASKED,
        fix,
        "Still open",
        "importer",
        question,
        "picnic",
        talk,
    )
    assert re.search(".*".join(map(re.escape, parts)), told, re.DOTALL), told
    assert not re.search(r"\[Friday\]\(http" if desk.is_discord else r"<http://evil", told)


def test_a_digest_has_decisions_then_solved_and_open_questions_then_the_talk(desk):
    said = a_week_of_work(desk, servers={desk.id: {"digest": daily(desk)}})
    desk.bot.run_schedule()
    assert digests(desk) == []
    later(desk)
    [posted] = digests(desk)
    assert_in_order(desk, posted, said)
    assert desk.calls(desk.general) == [] and desk.bot.files_holding("Digest, ") == []

    later(desk, HOUR)
    later(desk, DAY)
    assert len(digests(desk)) == 1
    desk.hear(desk.chat.say(desk.dev, desk.bob, "IMPORTANT bring a hat"))
    later(desk, 3 * DAY)
    assert [("hat" in each.split("IMPORTANT")[-1], DOCS in each) for each in digests(desk)[1:]] == [
        (True, False)
    ]


def test_catching_up_everywhere_gives_things_as_they_stand(desk):
    said = a_week_of_work(desk)
    assert_in_order(desk, catch_up(desk), said)
    assert digests(desk) == [] and "Try" in catch_up(desk, period="the flood")

    desk.edit(said[3][1], "IMPORTANT the picnic is off")
    desk.delete(said[1][1])
    told = catch_up(desk, period="2 days")
    assert "picnic is off" in told and "Friday" not in told and "Solved" not in told
    desk.make_private(desk.dev)
    desk.bot.configure(deny={"users": [desk.cy]})
    assert not re.search("MkDocs|picnic|importer", catch_up(desk))


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_another_company_and_a_guest_get_only_their_own_channel(desk):
    shared, guest = desk.chat.channel("partners", shared=True), desk.chat.user("gus", is_restricted=True)
    a_week_of_work(desk, digest=daily(desk, shared))
    for channel in shared, desk.general:
        desk.log(channel, "IMPORTANT the invoice", age=600)
    told = catch_up(desk, user=guest)
    later(desk)
    for each in told, *digests(desk, shared):
        assert "invoice" in each and not re.search("MkDocs|exporter|importer|picnic", each)
    assert len(digests(desk, shared)) == 1


def test_a_digest_that_a_guest_can_read_covers_only_its_own_channel(desk):
    lobby, own = desk.chat.channel("lobby"), {}
    if desk.is_discord:
        own = {"memberRole": [members := desk.service.role("Members", members=[desk.ada, desk.cy])]}
        for channel in desk.dev, desk.forum:
            desk.service.overwrite(channel, desk.chat.server, deny=VIEW_CHANNEL)
            for reader in members, desk.chat.bot_id:
                desk.service.overwrite(channel, reader, allow=VIEW_CHANNEL)
    else:
        desk.chat.user("gus", is_restricted=True)
    a_week_of_work(desk, digest=daily(desk, lobby), **own)
    desk.log(lobby, "IMPORTANT the invoice", age=600)
    later(desk)
    [digest] = digests(desk, lobby)
    assert "invoice" in digest and not re.search("MkDocs|exporter|importer|picnic", digest)


def test_until_its_time_a_digest_costs_a_run_nothing(desk, monkeypatch):
    desk.configure(digest=daily(desk), helpForums=[], helpChannels=[])
    for _ in range(2):
        desk.bot.run_schedule()
    store, read = desk.bot.runtime.store, []
    monkeypatch.setattr(store, "read", lambda path, *a, real=store.read: read.append(path) or real(path, *a))
    assert jobs_of_a_run(desk.bot) == set()
    assert read and [path for path in read if "digests" in path] == []


@pytest.mark.parametrize("fault", ["the reply is lost", "the worker dies", "the job is lost", "no list"])
def test_each_page_is_posted_once_whatever_fails(desk, monkeypatch, fault):
    desk.configure(digest=daily(desk))
    desk.log(desk.dev, *(f"IMPORTANT item{n} {'word ' * 30}" for n in range(10)), age=60)
    desk.bot.run_schedule()
    runtime, struck = desk.bot.runtime, []
    write, put = runtime.store.write, runtime.queue.put

    def write_or_die(path, data, *rest, **options):
        if "/digests/" in path and b'"pages":1' in data.replace(b" ", b"") and not struck:
            struck.append(path)
            # The second attempt then writes another text.
            desk.log(desk.dev, "IMPORTANT logged late", age=600)
            raise StoreError("It died.")
        return write(path, data, *rest, **options)

    def put_or_lose(job, *delay):
        return struck.append(job) if job.kind == "digest" and not struck else put(job, *delay)

    if fault == "the reply is lost":
        desk.service.fail(POSTS, 502, after=True)
    elif fault == "the worker dies":
        monkeypatch.setattr(runtime.store, "write", write_or_die)
    elif fault == "the job is lost":
        monkeypatch.setattr(runtime.queue, "put", put_or_lose)
    else:
        desk.service.fail(r"GET /guilds/\d+/channels|conversations.list", 500, times=None)
    desk.bot.pass_time(2 * HOUR)
    desk.bot.post("/scheduled")
    desk.bot.pass_time(0)
    if fault == "no list":
        desk.service.heal()
    later(desk, 900)
    assert ["page 2" in each for each in digests(desk)] == [False, True]
    assert len(desk.service.calls_to(POSTS)) == 2 and (struck or fault in ("the reply is lost", "no list"))


def test_what_a_channel_refused_is_in_the_next_digest(desk):
    desk.configure(digest=daily(desk))
    desk.log(desk.dev, "IMPORTANT the picnic", age=60)
    desk.service.fail(POSTS, 403, times=None)
    later(desk)
    desk.service.heal()
    later(desk, HOUR)
    assert digests(desk) == []
    later(desk, DAY)
    assert ["picnic" in each for each in digests(desk)] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_its_cost_is_bounded_and_a_busy_channel_does_not_crowd_out_a_quiet_one(desk, operate):
    desk.configure(digest=daily(desk))
    desk.log(desk.support, "IMPORTANT the quiet news", age=4000)
    desk.log(desk.dev, *(f"busy {n} {'words ' * 150}" for n in range(900)), age=60)
    later(desk)
    [posted] = digests(desk)
    assert "the quiet news" in posted and "of 901 messages" in posted
    assert MAX_STEPS < len(desk.model.summing_requests("")) <= MAX_STEPS + MAX_MERGES
    assert json.loads(operate("usage", "--json"))["total"]["turns"] == 1

    desk.configure(digest=daily(desk), dailyTokenBudget=1)
    desk.hear(desk.chat.say(desk.dev, desk.bob, "IMPORTANT more"))
    before = len(desk.model.summing_requests(""))
    later(desk)
    assert "could not sum up 1 message" in digests(desk)[-1]
    assert len(desk.model.summing_requests("")) == before


def test_an_admin_orders_a_digest_or_an_event_for_another_channel(desk):
    desk.configure(admins=[desk.ada])
    desk.log(desk.dev, "IMPORTANT the picnic", age=60)
    at, dm = (desk.bot.runtime.clock.now() + timedelta(hours=1)).isoformat(), desk.chat.dm(desk.ada)
    staff = desk.chat.channel("staff", private=True, **({"members": [desk.ada]} if desk.is_discord else {}))
    desk.log(staff, "IMPORTANT the salaries", age=60)

    def order(where, user=desk.ada, channel="#support", **more):
        return desk.use("schedule_event", where, user, text="Say hello.", at=at, channel=channel, **more)

    assert "Only an admin" in order(desk.dev, desk.bob)["error"]
    assert "Only an admin" in order(desk.dev, desk.bob, channel="", digest=True)["error"]
    assert "private" in order(staff)["error"] and "error" in order(dm, channel="", digest=True)
    assert "No channel" in order(desk.dev, channel=staff)["error"]
    assert order(desk.dev)["channel"] == desk.support
    assert order(staff, channel="general", digest=True)["digest"] is True

    desk.model_says("Hello all.")
    later(desk)
    assert ["Hello all." in each.text for each in desk.chat.own_in(desk.support)] == [True]
    [posted] = digests(desk)
    assert "picnic" in posted and "salaries" not in posted and "Say hello" not in posted


@pytest.mark.parametrize("bad", [{"cron": "weekly"}, {"cron": "0 0 31 2 *"}, {"timezone": "Mars/Base"}])
def test_a_schedule_that_cannot_be_kept_is_a_bad_value(bad):
    with pytest.raises(ConfigError, match=rf"servers\.T1\.digest\.{next(iter(bad))}: give"):
        parse_settings(json.dumps({"servers": {"T1": {"digest": {"channel": "C1", **bad}}}}).encode())


def test_the_setting_is_set_from_the_command_line(desk, operate):
    operate("settings", "set", f"servers.{desk.id}.digest.channel", f"<#{desk.general}>")
    shown = json.loads(operate("settings", "show", f"servers.{desk.id}.digest"))
    assert shown == {"channel": desk.general, "cron": "0 9 * * 1", "timezone": "UTC"}
    operate("settings", "set", "digest", '{"channel": "general"}')
    assert "not a name" in operate("settings", "check")
