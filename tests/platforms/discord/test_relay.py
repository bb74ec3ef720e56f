"""`scrubjay relay` as a process, between a gateway stand-in and a webhook."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from scrubjay.core.errors import ConfigError
from scrubjay.platforms.discord.forwarder import MISSED, Forwarder
from tests.processes import wait_until
from tests.standins.discord_gateway import IDENTIFY, PRESENCE, RESUME
from tests.standins.server import Reply, StandIn


class Webhook(StandIn):
    def handle(self, call):
        return Reply(200 if call.headers["X-Scrubjay-Key"] == "the-key" else 401)

    @property
    def events(self):
        return [call.body for call in self.calls[1:] if call.status == 200]


@pytest.fixture
def webhook():
    with Webhook() as service:
        yield service


@pytest.fixture
def relay(discord, gateway, webhook, tmp_path):
    env = {**os.environ, **discord.env, "SCRUBJAY_KEY": "the-key", "SCRUBJAY_WORKSPACE": str(tmp_path)}
    with ExitStack() as stack:

        def start(*options):
            command = [sys.executable, "-m", "scrubjay", "relay", webhook.url, *options]
            process = subprocess.Popen(command, env=env, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.mark.slow
def test_messages_are_forwarded_in_order_across_a_resumed_session(discord, gateway, webhook, relay, tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps({"profile": {"status": "Hiding acorns"}}))
    relay()
    wait_until(lambda: gateway.received[PRESENCE])
    assert gateway.received[PRESENCE][0]["activities"][0]["state"] == "Hiding acorns"
    assert gateway.received[IDENTIFY][0]["intents"] == 37377

    channel = discord.channel()
    message = discord.say(channel, discord.user(), "one")
    created, deleted = discord.event(message), discord.event(message, "MESSAGE_DELETE")
    edited = discord.event(discord.edit(message, "two"), "MESSAGE_UPDATE")
    purged = {"ids": [message["id"]], "channel_id": channel, "guild_id": discord.guild_id}
    webhook.fail("POST", 503)
    for event in created, discord.event(discord.say(channel, discord.bot_id, "mine")), edited:
        gateway.send(event)
    first = gateway.socket
    first.close(4000, "Unknown error.")
    wait_until(lambda: gateway.socket is not first)
    gateway.send(deleted)
    gateway.send({"t": "MESSAGE_DELETE_BULK", "d": purged})
    wait_until(lambda: len(webhook.events) == 5)
    assert webhook.events == [MISSED, created, edited, deleted, deleted]
    assert (len(gateway.received[IDENTIFY]), len(gateway.received[RESUME])) == (1, 1)


@pytest.mark.slow
def test_with_no_sessions_left_it_waits_at_the_start_and_later(discord, gateway, relay):
    discord.sessions.update(remaining=0, reset_after=0)
    process = relay()
    wait_until(lambda: len(discord.calls_to("/gateway/bot")) >= 2)
    assert gateway.connections == 0
    assert "used up" in process.stderr.readline()

    discord.sessions["remaining"] = 2
    wait_until(lambda: gateway.socket)
    discord.calls.clear()
    gateway.end_session()
    wait_until(lambda: len(discord.calls_to("/gateway/bot")) >= 2)
    assert (len(gateway.received[IDENTIFY]), process.poll()) == (1, None)


@pytest.mark.slow
def test_a_refused_intent_stops_it_and_a_flag_does_without(discord, gateway, relay):
    discord.message_content_intent = False
    process = relay()
    (line,) = process.communicate(timeout=60)[1].splitlines()
    assert all(words in line for words in ("Message Content intent", "--no-message-content"))
    assert (process.returncode, gateway.connections) == (1, 1)
    relay("--no-message-content")
    wait_until(lambda: gateway.socket)


def test_after_an_event_was_dropped_the_bot_is_told_to_look_for_missed_questions(webhook):
    forwarder, events = Forwarder(webhook.url, "the-key"), [{"t": name, "d": {}} for name in "ABC"]
    with forwarder.running():
        webhook.fail("POST", 404)
        for event in events:
            forwarder.add(event)
    assert webhook.events == [events[1], MISSED, events[2]]


def test_a_deletion_outlasts_an_outage_of_the_webhook(webhook, monkeypatch):
    monkeypatch.setattr(Forwarder._post.retry, "sleep", lambda seconds: None)
    forwarder, deletion = Forwarder(webhook.url, "the-key"), {"t": "MESSAGE_DELETE", "d": {}}
    with forwarder.running():
        webhook.fail("POST", 503, times=9)
        forwarder.add(deletion)
        assert wait_until(lambda: webhook.events) == [deletion]


def test_an_event_that_always_fails_holds_up_no_other_for_good(webhook, monkeypatch):
    monkeypatch.setattr(Forwarder._post.retry, "sleep", lambda seconds: None)
    monkeypatch.setattr("scrubjay.platforms.discord.forwarder.HOLD_SECONDS", 0)
    forwarder, events = Forwarder(webhook.url, "the-key"), [{"t": "MESSAGE_DELETE", "d": n} for n in (1, 2)]
    with forwarder.running():
        webhook.fail("POST", 500, times=4)
        for event in events:
            forwarder.add(event)
        wait_until(lambda: webhook.events == [events[1], MISSED])


def test_a_wrong_key_is_named_before_anything_is_relayed(webhook):
    with pytest.raises(ConfigError, match="SCRUBJAY_KEY"), Forwarder(webhook.url, "another").running():
        pass
