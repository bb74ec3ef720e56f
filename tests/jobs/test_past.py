"""What was said before a log began."""

import json
import logging
from datetime import UTC, datetime

import pytest

from scrubjay.memory.history.log import ChannelLog
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.journal import timestamp
from tests.cli.commands import scrubjay as scrubjay
from tests.jobs.test_backfill import DAY, HISTORY, Site, errors
from tests.standins.discord_world import READ_MESSAGE_HISTORY


@pytest.fixture
def site(chat, tmp_path):
    """Its log has one line, which a turn wrote."""
    site = Site(chat, tmp_path / "workspace")
    site.write(site.say("first", 60), live=True)
    chat.service.limits.pop("conversations.history", None)
    return site


on_discord_only = pytest.mark.parametrize("chat", ["discord"], indirect=True)
on_slack_only = pytest.mark.parametrize("chat", ["slack"], indirect=True)


def say_many(site, count, age=400 * DAY, step=3600):
    return [site.say(f"line {number}", age - number * step).text for number in range(count)]


def say_with_file(site, name, age):
    service = site.chat.service
    if site.chat.name == "discord":
        return site.say("", age, attachments=[service.attachment(name, b"data")])
    return site.say("", age, subtype="file_share", files=[service.file(name, b"data")])


def prompt_of(letta, word):
    return json.dumps(letta.model.requests(word)[-1])


def test_all_of_a_channel_is_logged_once_and_no_old_mention_is_answered(chat, bot, letta, scrubjay):
    channel, ada = chat.channel(), chat.user("ada")
    for number in range(150):
        chat.say(channel, ada, f"<@{chat.bot_id}> line {number}", age=300 * DAY - number * DAY)
    chat.ask(bot, channel, ada, "hello")
    assert len(bot.lines(chat.folder(channel))) == 22

    for logged in (130, 0):
        assert f"{logged} messages logged in 1 channel." in scrubjay("backfill", "--all", env=bot.env).stdout
    bot.run_schedule()

    lines = bot.lines(chat.folder(channel))
    assert len({line["ts"] for line in lines}) == len(lines) == 152
    assert [line["text"] for line in lines[22:]] == [f"line {number}" for number in range(130)]
    assert len(chat.public_texts(channel)) == 151 + (chat.name == "slack")


def test_scheduled_runs_go_back_step_by_step_from_an_earlier_releases_cursor(site):
    site.chat.service.page_size = 100
    expected = say_many(site, 450)
    (first,) = site.lines(site.folder)
    site.store.write(
        f".state/backfill/{site.folder}/cursor.json",
        json.dumps({"start": first["ts"], "whole": first["ts"], "threads": {}, "run": "old"}).encode(),
    )

    site.run()
    batch = site.texts[1:]
    assert 0 < len(batch) < 450 and batch == expected[-len(batch) :]
    for _ in range(4):
        site.run()

    assert sorted(site.texts) == sorted(["first", *expected])
    assert site.jobs() == []


def test_history_days_limits_the_past_and_raising_it_fetches_more(site):
    site.chat.service.page_size = 100
    expected = say_many(site, 400, age=399.5 * DAY, step=DAY)
    site.configure(historyDays=30)
    site.run()
    site.run()
    assert site.texts == ["first", *expected[-30:]]
    assert len([c for c in site.chat.service.calls_to(HISTORY["discord"]) if "before" in c.query]) <= 1

    site.configure(historyDays=50)
    site.run()
    assert site.texts == ["first", *expected[-30:], *expected[-50:-30]]


@pytest.mark.parametrize("writer", ["a turn", "another program", "a turn, with a cursor past the gap"])
@pytest.mark.parametrize("days_behind", [1, 20])
def test_history_days_does_not_limit_the_gap_after_a_log(chat, tmp_path, days_behind, writer):
    site, age = Site(chat, tmp_path / "workspace"), days_behind * DAY
    site.configure(historyDays=0)
    site.say("the past", age + 3600)
    site.write(site.say("first", age), live=writer != "another program")
    gap = say_many(site, 20, age - 60, step=age / 25)
    if "cursor" in writer:
        start = str(site.runtime.backlogs[chat.name].position_at(datetime.now(UTC)))
        cursor = json.dumps({"start": start, "whole": start}).encode()
        site.store.write(f".state/backfill/{site.folder}/cursor.json", cursor)
    site.run()
    site.run()
    assert sorted(site.texts) == sorted(["first", *gap])


@on_slack_only
def test_an_old_thread_that_a_turn_has_logged_does_not_lift_history_days(site):
    site.configure(historyDays=0)
    root = site.say("root", 300 * DAY)
    site.write(root, live=True)
    site.write(site.say("reply", 299 * DAY, thread_ts=root["ts"]), live=True, threadTs=root["ts"])
    site.say("the past", 100 * DAY)
    site.run()
    assert site.texts == ["first", "root", "reply"]


def test_what_has_expired_is_not_fetched_and_stays_gone_when_retention_is_lifted(site):
    expected = say_many(site, 400, age=399.5 * DAY, step=DAY)
    site.configure(retentionDays=10)
    site.run()
    site.configure()
    site.run()
    assert site.texts == ["first", *expected[-10:]]
    assert len([c for c in site.chat.service.calls_to(HISTORY["discord"]) if "before" in c.query]) <= 1


def test_a_purged_person_and_a_purged_channel_stay_out_of_the_past(site):
    bob, now = site.chat.user("bob"), datetime.now(UTC)
    site.say("before the purge of the channel", 20 * DAY)
    site.say("kept", 5 * DAY)
    site.say("by bob", 4 * DAY, user=bob)
    forgotten = site.chat.id_of(site.say("forgotten", 3 * DAY))
    erased = {
        "people": {bob: timestamp(now)},
        "folders": {site.folder: timestamp(datetime.fromtimestamp(now.timestamp() - 10 * DAY, UTC))},
        "messages": [f"{site.folder}/{forgotten}"],
    }
    site.store.write(".state/erased.json", json.dumps(erased).encode())
    site.run()
    assert site.texts == ["first", "kept"]


def test_an_old_file_is_only_named_and_a_later_one_is_kept(site):
    say_with_file(site, "old.txt", 40 * DAY)
    say_with_file(site, "new.txt", 20 * DAY)
    site.run()

    _, old, new = site.lines(site.folder)
    assert (old["attachments"], old["failedAttachments"]) == ([], ["old.txt"])
    assert site.store.list(f"{site.folder}/attachments") == [new["attachments"][0]["local"]]


@pytest.mark.parametrize("shown", [True, False], ids=["platform", "log alone"])
def test_the_model_sees_the_name_of_an_old_file(site, bot, letta, caplog, shown):
    say_with_file(site, "budget.txt", 40 * DAY)
    bot.run_schedule()
    if not shown:
        site.chat.service.fail(HISTORY[site.chat.name], 403, {"ok": False, "code": 50001}, times=None)
    site.chat.ask(bot, site.channel, site.ada, "which file?")

    assert "budget.txt" in prompt_of(letta, "which file?")
    assert errors(caplog) == []


def test_an_old_file_that_a_turn_has_fetched_expires_with_its_line(site, bot):
    site.say("oldest", 41 * DAY)
    say_with_file(site, "budget.txt", 40 * DAY)
    for days in 10, 9, 8:
        site.say("word " * 390, days * DAY)
    bot.run_schedule()
    # The file's message does not fit, so no line of the context names the file either.
    bot.configure(contextTokenLimit=1000)
    site.chat.ask(bot, site.channel, site.ada, "hello")
    assert bot.store.list(f"{site.folder}/attachments")

    bot.configure(retentionDays=30)
    bot.run_schedule()
    assert bot.store.list(f"{site.folder}/attachments") == []


@on_slack_only
def test_replies_to_old_roots_are_fetched_on_both_sides_of_the_start(site, slack):
    slack.page_size, slack.limits = 10, {}
    expected = {"first": None}
    for number in range(25):
        root = site.say(f"root {number}", 300 * DAY - number * DAY)["ts"]
        expected[f"root {number}"] = None
        for reply in range(25 if number == 3 else 1):
            expected[site.say(f"reply {number}.{reply}", 100 * DAY - reply, thread_ts=root).text] = root
        if number % 10 == 0:
            expected[site.say(f"late {number}", 30, thread_ts=root).text] = root

    for _ in range(8):
        before = len(slack.calls_to("/conversations.replies"))
        site.run()
        assert len(slack.calls_to("/conversations.replies")) <= before + 20

    assert {line["text"]: line.get("threadTs") for line in site.lines(site.folder)} == expected
    assert len(site.texts) == len(expected)
    assert len(slack.calls_to("/conversations.replies")) == before


@on_slack_only
@pytest.mark.slow
def test_once_slacks_limit_is_met_backfill_leaves_a_share_of_it_to_answers(site, slack, bot, clock):
    for number in range(120):
        site.say("reply", 100 * DAY, thread_ts=site.say(f"root {number}", 200 * DAY)["ts"])

    def replies_in_a_minute():
        before = len(slack.calls_to("/conversations.replies"))
        for _ in range(3):
            bot.run_schedule()
        clock.advance(61)
        return len(slack.calls_to("/conversations.replies")) - before

    assert [replies_in_a_minute() for _ in range(3)] == [51, 35, 35]
    assert len(site.texts) == 241


@on_discord_only
def test_a_past_that_discord_hides_or_blanks_is_fetched_once_it_shows(site, discord, caplog):
    site.say("", 9 * DAY)
    site.say("old", 8 * DAY)
    discord.overwrite(site.channel, discord.bot_id, deny=READ_MESSAGE_HISTORY)
    site.run()
    discord.overwrite(site.channel, discord.bot_id)
    discord.message_content_intent = False
    site.run()
    assert site.texts == ["first"]
    permission, intent = errors(caplog)
    assert "Read Message History" in permission and "Message Content" in intent

    discord.message_content_intent = True
    site.run()
    assert site.texts == ["first", "old"]
    assert site.run() == 1


def old_lines(chat, user, count):
    stamp, filler = timestamp(datetime.now(UTC)), "ancient " * 100
    for number in range(count):
        date = datetime.fromtimestamp(1.6e9 + number * 600, UTC)
        ts = f"{date.timestamp():.6f}" if chat.name == "slack" else str(number + 1 << 22)
        yield {"date": timestamp(date), "ts": ts, "user": user, "text": filler, "loggedAt": stamp}


@pytest.mark.parametrize("writer", ["journal", "another program"])
@pytest.mark.slow
def test_a_turn_gets_the_latest_lines_from_under_megabytes_of_old_ones(
    chat, bot, letta, monkeypatch, caplog, writer
):
    channel, ada = chat.channel(), chat.user("ada")
    folder, store = chat.folder(channel), bot.runtime.store
    chat.send(bot, chat.command_question(channel, ada, "only-the-log-has-this"))
    bot.idle()
    lines = list(old_lines(chat, ada, 12_000))
    if writer == "journal":
        with ChannelLog(store, folder) as log:
            log.add(lines)
    else:
        with (bot.workspace / folder / "log.jsonl").open("a") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)
        chat.ask(bot, channel, chat.user("eve"), "pays for the chart", private=True)
    sizes, read_range = [], FolderStore.read_range
    monkeypatch.setattr(FolderStore, "read_range", lambda *a: sizes.append(a[3] - a[2]) or read_range(*a))

    chat.ask(bot, channel, chat.user("bob"), "hello there", private=True)

    assert "only-the-log-has-this" in prompt_of(letta, "hello there")
    assert sum(sizes) < 500_000
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_an_imported_log_with_no_cursor_does_not_keep_backfill_from_what_is_new(site):
    site.chat.service.page_size = 100
    for number in range(700):
        site.write(site.say(f"line {number}", 400 * DAY - number), live=True)
    site.say("new", 30)
    site.run()
    assert site.texts[701:] == ["new"]
