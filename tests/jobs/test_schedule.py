import json
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor

from scrubjay.app.jobs.chores import CHORES
from scrubjay.app.jobs.schedule import start_run
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.storage.queues.failed import set_aside
from scrubjay.storage.queues.queue import Job
from scrubjay.turn.pending import PendingTurn
from tests.bot import Bot
from tests.jobs.test_backfill import HISTORY
from tests.processes import free_port


def touch(bot, path):
    (file := bot.workspace / path).parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    return file


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]


def test_a_first_run_only_queues_jobs(discord, slack, tmp_path, caplog):
    bot = Bot(None, {**discord.env, **slack.env, "SCRUBJAY_WORKSPACE": str(tmp_path)})
    logs = ["discord/1/2", "discord/dm/3", "C4", "private/slack/T5/U6"]
    for folder in (*logs, "C4/attachments", "C4/attachments/7"):
        touch(bot, f"{folder}/log.jsonl")
    touch(bot, "C8/context.jsonl")
    bot.configure(watchChannels=["2", "<#9>", "#general", "dev2"], retentionDays=30, profile={"name": "Jay"})
    services = Runtime(read_config(bot.env)).services

    start_run(services)

    channels = [("discord", "discord/1/2"), ("discord", "discord/dm/3"), ("discord", "9"), ("slack", "C4")]
    expected = [
        ("chores", "reminders"),
        ("maintenance",),
        *(("backfill", *channel) for channel in channels),
        *(("retention", folder) for folder in logs),
        ("chores", "outcomes"),
    ]
    assert sorted((job["kind"], *job["payload"].values()) for job in bot.jobs()) == sorted(expected)
    assert discord.calls_to(HISTORY["discord"]) == slack.calls_to(HISTORY["slack"]) == []
    assert [error.split("'")[1] for error in errors(caplog)] == ["#general", "dev2"]

    bot.configure()
    start_run(services)
    assert len({job["name"] for job in bot.jobs()}) == 2 * len(expected) - len(logs) - 2


def test_runs_at_once_answer_a_watched_mention_once_and_log_the_rest(bot, on_discord, discord, caplog):
    channel, ada = discord.channel(), discord.user("ada")
    bot.configure(watchChannels=[channel])
    discord.say(channel, ada, f"<@{discord.bot_id}> yesterday", age=86400)
    discord.say(channel, ada, "chatter", age=60)
    question = discord.say(channel, ada, f"<@{discord.bot_id}> hello?", age=30)
    assert bot.post("/scheduled", key="wrong").status_code == 401

    with ThreadPoolExecutor(2) as pool:
        responses = list(pool.map(lambda _: bot.run_schedule(), range(2)))
    discord.say(channel, ada, "a moment later")
    bot.run_schedule()

    assert [response.status_code for response in responses] == [200, 200]
    assert {"letta", "store", "discord", "slack", "stuckJobs"} <= responses[0].json()["checks"].keys()
    (answer,) = [m for m in discord.messages(channel) if m["author"]["id"] == discord.bot_id]
    assert answer["message_reference"]["message_id"] == question["id"]
    logged = [line["ts"] for line in bot.lines(on_discord.folder(channel))]
    assert len(logged) == len(set(logged))
    assert {message["id"] for message in discord.messages(channel)[1:]} <= set(logged)
    assert errors(caplog) == []


def test_each_fault_is_one_error_and_backfill_goes_on(start, discord, slack, caplog, monkeypatch):
    monkeypatch.delitem(CHORES, "turns")
    bot = start(LETTA_BASE_URL=f"http://127.0.0.1:{free_port()}", DISCORD_TOKEN="revoked-token")
    channel = slack.channel()
    slack.say(channel, slack.user("ada"), "missed", age=7200)
    for folder in (channel, "C0GONE", f"discord/{discord.guild_id}/{discord.channel()}"):
        touch(bot, f"{folder}/log.jsonl")
    set_aside(bot.runtime.store, Job("broken", "ping", {}), "It failed.")
    for age in (3600, 0):
        event = slack.events(slack.say(slack.channel(), slack.user("bob"), "hello?", age=7200))[0]
        ticket = PendingTurn(
            job=Job("lost", "ping", {}), trigger=bot.runtime.platforms["slack"].receive(event)
        )
        (file := touch(bot, ticket.path)).write_text(ticket.model_dump_json())
        os.utime(file, (0, time.time() - age))
    caplog.clear()

    response = bot.run_schedule()

    faults = {name: check["detail"] for name, check in response.json()["checks"].items() if not check["ok"]}
    assert (response.status_code, faults.keys()) == (503, {"letta", "discord", "stuckJobs", "failedJobs"})
    assert "minutes: 1." in faults["stuckJobs"]
    assert "revoked-token" not in json.dumps(faults)
    (gone,) = [error for error in errors(caplog) if "C0GONE" in error]
    assert "deleted" in gone
    assert sorted(errors(caplog)) == sorted([gone, *faults.values()])
    assert [line["text"] for line in bot.lines(channel)] == ["missed"]


def test_a_link_to_a_private_channel_does_not_reveal_its_name(chat, bot):
    channel, lobby, hidden = chat.channel(), chat.channel("lobby"), chat.channel("layoffs", private=True)
    bot.run_schedule()
    chat.ask(bot, channel, chat.user(), f"<#{lobby}> or <#{hidden}>?")

    assert bot.lines(chat.folder(channel))[0]["text"].startswith("#lobby or ")
    assert bot.files_holding("layoffs") == []


def test_a_link_to_a_channel_of_another_server_does_not_reveal_its_name(on_discord, discord, bot):
    channel, ada, lobby = discord.channel(), discord.user(), discord.channel("lobby")
    foreign = discord.channel("takeover-plans", guild=discord.guild("Rivals"))
    bot.run_schedule()
    links = f"<#{lobby}> or <#{foreign}>?"
    discord.say(channel, ada, links)
    bot.post("/discord", json=discord.event(discord.say(channel, ada, links))).raise_for_status()
    on_discord.ask(bot, channel, ada, links)

    said = [line["text"] for line in bot.lines(on_discord.folder(channel)) if not line["isBot"]]
    assert said == [f"#lobby or <#{foreign}>?"] * 3
    assert bot.files_holding("takeover-plans") == [".state/directory/discord.json"]


def test_a_restored_workspace_does_not_answer_again(bot, on_discord, discord):
    channel, ada = discord.channel(), discord.user()
    bot.configure(watchChannels=[channel])
    answered = discord.say(channel, ada, f"<@{discord.bot_id}> first", age=600)
    discord.say(channel, discord.bot_id, "an answer", reply_to=answered, age=590)
    discord.say(channel, ada, f"<@{discord.bot_id}> second", age=60)
    bot.run_schedule()
    assert [message["content"] for message in discord.messages(channel)][3:] == ["ok"]
    assert len(bot.lines(on_discord.folder(channel))) == 4
