"""A job that can never succeed is dropped at once, and odd history costs no answer."""

import json

import pytest

from scrubjay.app.jobs.messages import receive
from scrubjay.app.jobs.schedule import start_run
from scrubjay.app.jobs.turns import queue_batch, queue_turn
from scrubjay.core.chat import now
from scrubjay.storage.queues.queue import Job
from tests.fuzz.mutations import damaged, mutated, rounds
from tests.fuzz.payloads import DiscordPayloads, SlackPayloads
from tests.fuzz.rig import call_tool, tools_of


def a_job_of_each_kind(rig):
    """As the product itself queues them."""
    discord, slack = DiscordPayloads(rig.services["discord"]), SlackPayloads(rig.services["slack"])
    rig.configure(retentionDays=1, ambientChannels=[discord.channel], profile={"name": "Jay"})
    jobs, services = [Job("r", "receipt", {"name": "ab"}), Job("p", "ping", {})], rig.runtime.services
    rig.deliver("discord", discord.interactions()[0]())
    jobs += rig.queue
    for make in (slack.commands()[0], slack.events()[0]):
        rig.deliver("slack", make())
        jobs += rig.queue
    rig.deliver("slack", {"payload": json.dumps(slack.clicks()[0]())})
    jobs += rig.queue
    rig.deliver("relay", discord.relayed()[0]())
    queue_batch(services, receive(services, rig.queue[0]))
    call_tool(tools_of(rig), "schedule_event", {"text": "t", "at": now().isoformat()})
    trigger = tools_of(rig)().context.trigger
    queue_turn(services, trigger)
    jobs.append(Job("d", "drain", {"conversation": "C1/main"}))
    jobs.append(Job("f", "forget", {"person": "slack/U1"}))
    jobs.append(Job("i", "index", {"channel": trigger.channel.model_dump()}))
    jobs.append(Job("t", "retitle", {"channel": trigger.channel.model_dump()}))
    jobs.append(Job("h", "handover", {"channel": trigger.channel.model_dump(), "target": "20270101-1.1"}))
    jobs.append(Job("w", "withdraw", {"channel": trigger.channel.model_dump(), "ts": "1.1"}))
    jobs.append(Job("e", "exchanges", {"folder": trigger.channel.folder}))
    digest = {"key": "k", "channel": slack.channel, "due": now().isoformat(), "cron": "0 9 * * 1"}
    jobs.append(Job("g", "digest", digest))
    jobs.append(Job("v", "vectors", {"logs": "C*"}))
    jobs.append(Job("y", "sync", {"source": "sandbox/ab"}))
    jobs.append(Job("t", "tools", {"key": "ab"}))
    jobs.append(Job("s", "backfill", {"platform": "discord", "server": rig.services["discord"].guild_id}))
    jobs.append(Job("m", "missed", {"platform": "slack"}))
    jobs.append(Job("c", "chores", {"only": "expiry"}))
    start_run(services)
    return jobs + rig.queue


@pytest.mark.slow
def test_a_changed_job_is_done_or_dropped(rig, findings):
    for number, chance in enumerate(rounds(150)):
        if number % 75 == 0:
            jobs = a_job_of_each_kind(rig)
            assert {job.kind for job in jobs} == set(rig.runtime.worker._kinds)
        job = chance.choice(jobs)._asdict()
        if chance.random() < 0.8:
            job["payload"], changes = mutated(job["payload"], chance)
        else:
            job, changes = mutated(job, chance)
        body = json.dumps(job).encode()
        rig.queue.clear()
        with findings.trying(f"{number} {job.get('kind')} {changes}"):
            rig.work(damaged(body, chance) if chance.random() < 0.05 else body)
    assert not findings.found, repr(findings)
    assert rig.damage() == []


@pytest.mark.parametrize("platform", ["discord", "slack"])
@pytest.mark.slow
def test_an_odd_message_in_history_costs_neither_the_answer_nor_the_backfill(rig, findings, platform):
    service = rig.services[platform]
    for number, chance in enumerate(rounds(8)):
        payloads = (DiscordPayloads if platform == "discord" else SlackPayloads)(service)
        page, changes = zip(*(mutated(payloads.rich(), chance) for _ in range(8)), strict=True)
        page = [*page, payloads.message("sound")]
        question = (payloads.interactions() if platform == "discord" else payloads.commands())[0]()
        service.heal()
        service.fail(r"GET /channels/\d+/messages$", 200, page, times=None)
        service.fail("conversations.history", 200, {"ok": True, "messages": page}, times=None)
        with findings.trying(f"{number} {changes}"):
            rig.agent.requests.clear()
            rig.deliver(platform, question)
            assert "sound" in rig.agent.requests[0].background
        with findings.trying(f"{number} backfill {changes}"):
            rig.queue.clear()
            rig.work(Job(f"b{number}", "backfill", {"platform": platform, "channel": payloads.channel}))
    assert not findings.found, repr(findings)
    assert rig.damage() == []
