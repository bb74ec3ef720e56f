import json
import logging
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from scrubjay.app.jobs.backfill import Target, backfill
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.storage import journal
from scrubjay.storage.queues.queue import Job
from tests.bot import Bot
from tests.standins.discord_world import READ_MESSAGE_HISTORY

DAY = 24 * 3600
HISTORY = {"discord": r"GET /channels/\d+/messages$", "slack": "/conversations.history"}
NOTICE = {"discord": {"type": 7}, "slack": {"subtype": "channel_join"}}


class Site(Bot):
    """One channel, and the worker with no server or agent. Jobs that it queues stay queued."""

    def __init__(self, chat, workspace):
        super().__init__(None, {**chat.service.env, "SCRUBJAY_WORKSPACE": str(workspace)})
        self.runtime = Runtime(read_config(self.env))
        self.worker = self.runtime.worker
        self.chat, self.channel, self.ada = chat, chat.channel(), chat.user("ada")
        self.folder = chat.folder(self.channel)

    def say(self, text, age=DAY, user=None, **fields):
        return self.chat.say(self.channel, user or self.ada, text, age=age, **fields)

    def write(self, message, live=False, **fields):
        """Add a line to the log, as a copy from elsewhere has it or as a turn writes it."""
        ts = self.chat.id_of(message)
        date = message.get("timestamp") or datetime.fromtimestamp(float(ts), UTC).isoformat()
        line = {"date": date, "ts": ts, "user": self.ada, "text": message.text, **fields}
        line |= {"loggedAt": datetime.now(UTC).isoformat()} if live else {}
        (self.workspace / self.folder).mkdir(parents=True, exist_ok=True)
        with (self.workspace / self.folder / "log.jsonl").open("a") as file:
            print(json.dumps(line), file=file)

    def run(self, name=None):
        """Returns how many pages of history the run read."""
        before = len(self.chat.service.calls_to(HISTORY[self.chat.name]))
        payload = {"platform": self.chat.name, "channel": self.folder}
        self.worker.run(Job(name or os.urandom(4).hex(), "backfill", payload))
        assert all(job["kind"] == "message" for job in self.jobs())
        pages = len(self.chat.service.calls_to(HISTORY[self.chat.name])) - before
        assert pages <= 3
        return pages

    @property
    def texts(self):
        return [line["text"] for line in self.lines(self.folder)]

    @property
    def queued(self):
        return sorted(job["payload"]["event"]["message"]["content"] for job in self.jobs())


@pytest.fixture
def site(chat, tmp_path):
    return Site(chat, tmp_path / "workspace")


@pytest.fixture
def discord_site(on_discord, tmp_path):
    return Site(on_discord, tmp_path / "workspace")


@pytest.fixture
def slack_site(on_slack, tmp_path):
    return Site(on_slack, tmp_path / "workspace")


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]


@pytest.mark.slow
def test_a_long_gap_ends_whole_and_in_order_three_pages_at_a_time(site):
    chat = site.chat
    if chat.name == "discord":
        count, robot = 750, {"user": chat.user("robot", bot=True)}
    else:
        count, robot = 3500, {"bot_id": "B0OTHER"}
    site.say("before the log began", age=3 * DAY)
    site.write(site.say("copied", age=2 * DAY))
    expected = ["copied"]
    for number in range(count):
        site.say(f"line {number}", DAY - number, user=chat.bot_id if number % 50 == 0 else None)
        expected.append(f"line {number}")
        if number % 10 == 0:
            site.say("a notice", DAY - number - 0.3, **NOTICE[chat.name])
            site.say("another bot", DAY - number - 0.6, **robot)

    assert site.run("first") == 3
    assert site.run("first") == 0, "a job that is delivered again is the same run"
    assert site.texts == expected[: len(site.texts)] != expected
    site.say(f"<@{chat.bot_id}> ask <@{site.ada}>", age=2 * 3600)
    for _ in range(3):
        site.run()

    assert site.texts == [*expected, "ask @ada", "before the log began"]
    assert sum(line.get("isBot", False) for line in site.lines(site.folder)) == count // 50
    assert site.jobs() == []
    assert site.files_holding("line 700") == [f"{site.folder}/log.jsonl"]


def test_the_holes_between_live_lines_are_filled_however_far_back_those_lines_are(site, monkeypatch):
    monkeypatch.setattr(journal, "MAX_SEARCH_BYTES", 200)
    site.say("before the log began", age=2 * DAY)
    said = [site.say(f"line {number}", DAY - number) for number in range(9)]
    for message in said[::2]:
        site.write(message, live=True)

    site.run()

    assert site.texts == [
        *(f"line {number}" for number in (0, 2, 4, 6, 8, 1, 3, 5, 7)),
        "before the log began",
    ]


def test_a_copied_log_starts_at_its_last_platform_message(site):
    said = [site.say(f"line {number}", DAY - number) for number in range(6)]
    site.write(said[0])
    site.write(said[2], loggedAt=(datetime.now(UTC) - timedelta(hours=23)).isoformat())
    site.write(site.say("a command", DAY - 4.5, **NOTICE[site.chat.name]), isCommand=True)
    site.write(said[4], ts="event-17", text="an event")
    site.write(said[5], live=True)

    site.run()

    assert site.texts == ["line 0", "line 2", "a command", "an event", "line 5", "line 3", "line 4", "line 1"]


def test_an_answer_is_not_logged_while_it_may_be_streaming(site):
    site.write(site.say("first"))
    site.say("an older answer", age=7300, user=site.chat.bot_id)
    asked = round((datetime.now(UTC).timestamp() - 7200) * 1000)
    ticket = site.workspace / ".state/inbox" / site.folder / "main" / f"{asked:015}-1.json"
    ticket.parent.mkdir(parents=True)
    ticket.write_text("{}")
    answer = site.say("Half an", age=7100, user=site.chat.bot_id)
    site.say("meanwhile", age=7000)

    site.run()
    assert site.texts == ["first", "an older answer", "meanwhile"]

    answer.update(content="Half an answer", text="Half an answer")
    ticket.unlink()
    site.run()
    assert site.texts == ["first", "an older answer", "meanwhile", "Half an answer"]


def test_a_closed_channel_and_expired_lines_are_left_alone(site):
    site.write(site.say("first", age=9 * DAY))
    site.say("expired", age=8 * DAY)
    site.say("kept")
    site.configure(deny={"channels": [site.channel]})
    assert site.run() == 0
    (site.workspace / "settings.json").write_text('{"deny": ')
    assert site.run() == 0

    site.configure(retentionDays=7)
    site.run()
    assert site.texts == ["first", "kept"]


def test_blank_history_is_reported_and_recovered_and_hides_no_mention(discord_site, discord, caplog):
    site = discord_site
    site.write(site.say("first"))
    for number in range(350):
        site.say(f"line {number}", age=DAY - 1 - number)
    site.say(f"<@{discord.bot_id}> still there?", age=60)
    discord.message_content_intent = False

    site.run()
    site.run()
    assert site.texts == ["first", "still there?"]
    assert site.queued == [f"<@{discord.bot_id}> still there?"]
    assert ["Enable the Message Content intent" in error for error in errors(caplog)] == [True]

    discord.message_content_intent = True
    site.run()
    site.run()
    assert site.texts == ["first", "still there?", *(f"line {number}" for number in range(350))]


def test_a_message_that_really_is_blank_holds_nothing_up(discord_site, discord, caplog):
    site = discord_site
    site.write(site.say("first"))
    site.say("", age=DAY - 1)
    site.run()
    last = site.say("last", age=DAY - 2)
    site.run()
    site.run()

    assert site.texts == ["first", "last"]
    assert discord.calls_to(HISTORY["discord"])[-1].query["after"] == last["id"]
    assert errors(caplog) == []


def test_the_sweep_queues_only_recent_questions(discord_site, discord):
    site, mention = discord_site, f"<@{discord.bot_id}>"
    site.write(site.say("first"))
    site.say(f"{mention} too old", age=3700)
    own = site.say("An answer.", age=3000, user=discord.bot_id)
    site.say("a reply", age=2000, reply_to=own)
    site.say(f"{mention} recent", age=1000)
    site.say(f"{mention} from a bot", age=900, user=discord.user("robot", bot=True))
    site.say("chatter", age=800)

    backfill(site.runtime.services, Target("discord", site.folder), "in a terminal", answers=False)
    assert site.queued == []
    site.run()

    assert site.queued == [f"{mention} recent", "a reply"]
    assert {job["payload"]["event"]["message"]["guild_id"] for job in site.jobs()} == {discord.guild_id}
    assert site.texts == ["first", "too old", "An answer.", "a reply", "recent", "chatter"]


def test_discord_without_the_history_permission_is_named_once(discord_site, discord, caplog):
    site = discord_site
    site.write(site.say("first"))
    site.say("deleted", age=DAY - 1).deleted = True
    site.run()
    assert errors(caplog) == []

    site.say("unseen", age=DAY - 2)
    discord.overwrite(site.channel, discord.bot_id, deny=READ_MESSAGE_HISTORY)
    site.run()
    site.run()
    (error,) = errors(caplog)
    assert site.channel in error
    assert "Read Message History" in error

    discord.overwrite(site.channel, discord.bot_id)
    site.run()
    assert site.texts == ["first", "unseen"]


def test_slack_threads_are_caught_up_on_a_budget_of_their_own(slack_site, slack):
    site = slack_site
    site.configure(historyDays=2)
    slack.page_size, slack.limits = 10, {}
    old = [site.say(f"old {number}", 3 * DAY - number) for number in range(35)]
    site.say("before the log began", 2.5 * DAY, thread_ts=old[0]["ts"])
    site.write(site.say("first", 2 * DAY))
    expected = {"first": None}
    for number in range(22):
        root = site.say(f"root {number}", DAY - number)["ts"]
        expected[f"root {number}"] = None
        for reply in range(25 if number == 0 else 1):
            expected[site.say(f"reply {number}.{reply}", DAY - 100 - reply, thread_ts=root).text] = root
    expected[site.say("to an old root", 100, thread_ts=old[0]["ts"]).text] = old[0]["ts"]

    site.run()
    assert len(slack.calls_to("/conversations.replies")) == 20
    expected[site.say("to a known thread", 50, thread_ts=root).text] = root
    for _ in range(6):
        site.run()

    assert {line["text"]: line.get("threadTs") for line in site.lines(site.folder)} == expected
    assert len(site.texts) == len(expected)
    calls = len(slack.calls_to("/conversations.replies"))
    site.run()
    assert len(slack.calls_to("/conversations.replies")) == calls


def test_slack_goes_on_after_a_missing_scope_a_rate_limit_and_a_lost_page(slack_site, slack, caplog):
    site = slack_site
    slack.page_size = 10
    site.write(site.say("first", 2 * DAY))
    for number in range(45):
        site.say(f"line {number}", DAY - number)
    slack.scopes.remove("channels:history")
    site.run()
    slack.scopes.add("channels:history")
    site.run()
    sorted(site.workspace.glob(".state/backfill/*/staged/*"))[1].unlink()
    site.run()
    site.run()
    assert site.texts == ["first", *(f"line {number}" for number in range(45))]

    slack.rate_limit("/conversations.history", retry_after=30)
    site.run()
    assert ["channels:history" in error for error in errors(caplog)] == [True]
    assert "rate limit for conversations.history" in caplog.messages[-1]


@pytest.mark.slow
def test_the_command_sums_up_each_channel(discord_site, discord, tmp_path):
    site = discord_site
    site.write(site.say("first", 2 * DAY))
    for number in range(320):
        site.say(f"line {number}", DAY - number)
    site.configure(watchChannels=[gone := discord.snowflake()])

    command = [sys.executable, "-m", "scrubjay", "backfill", "--all"]
    done = subprocess.run(command, env=site.env, cwd=tmp_path, capture_output=True, text=True)

    whole, failed, total = done.stdout.splitlines()[-3:]
    assert whole == f"{site.folder}: 320 messages logged."
    assert failed.startswith(gone)
    assert "deleted" in failed
    assert (total, done.returncode) == ("320 messages logged in 2 channels.", 1)
