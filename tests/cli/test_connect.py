"""`scrubjay serve --connect`, between stand-ins for Discord's gateway and Slack's Socket Mode."""

import json
import signal
import socket
import threading
from contextlib import contextmanager

import pytest
import requests
from werkzeug.test import Client

from scrubjay.admin.cli import connections
from scrubjay.app import handlers
from scrubjay.core.errors import ConfigError
from scrubjay.platforms.slack import connection as slack_connection
from scrubjay.platforms.spec import PLATFORMS
from tests.bot import Bot
from tests.cli.setting_up import ENV, saved
from tests.letta_peer.agent import script
from tests.local.model_servers import Ollama
from tests.local.model_servers import serving as serving_model
from tests.playground.served import SCRUBJAY, Served, bare_environment, only_error, run, serving
from tests.processes import free_port, running, wait_until
from tests.standins.discord_gateway import IDENTIFY, RESUME
from tests.standins.slack_socket import SocketMode


@pytest.fixture
def sockets(slack):
    with SocketMode(slack) as service:
        yield service


@contextmanager
def connected(folder, env, *flags):
    command = [*SCRUBJAY, "serve", "--connect", "--port", "0", *flags]
    with running(command, folder / "serve.log", cwd=folder, env=bare_environment(folder, **env)) as process:
        bot = Bot(Served(folder, process).url, env)
        bot.process = process
        yield bot


def cut(connection):
    """As a network does, with no closing frame."""
    connection.socket.shutdown(socket.SHUT_RDWR)


@pytest.mark.server
def test_on_discord_everything_works_with_no_webhook_and_across_a_dropped_connection(
    env, discord, gateway, letta, tmp_path
):
    ada, general = discord.user(), discord.channel()

    def answers():
        return [each.text for each in discord.messages(general) if each["author"]["id"] == discord.bot_id]

    def interact(interaction):
        gateway.send({"t": "INTERACTION_CREATE", "d": interaction})
        return lambda: discord.answer(interaction)

    with connected(tmp_path, env | {"DISCORD_PUBLIC_KEY": "", "SLACK_BOT_TOKEN": ""}) as bot:
        wait_until(lambda: gateway.socket, process=bot.process)
        slow = script({"say": "first words and the rest", "gate": letta.model.gate(), "after": 2})
        mention = discord.event(discord.say(general, ada, f"<@{discord.bot_id}> hello{slow}"))
        gateway.send(mention)
        assert bot.post("/discord", json=mention).ok
        wait_until(lambda: any("first words" in text for text in answers()))
        cut(before := gateway.socket)
        letta.model.open()
        wait_until(lambda: gateway.received[RESUME] and gateway.socket is not before)
        wait_until(lambda: answers() == ["first words and the rest"])

        gateway.send(discord.event(discord.say(dm := discord.dm(ada), ada, "psst")))
        wait_until(lambda: [each.text for each in discord.messages(dm)] == ["psst", "ok"])
        stoppable = script({"say": "one two three", "gate": letta.model.gate("second"), "after": 2})
        discord.fail("/callback", None, after=True)
        asked = interact(discord.ask(general, ada, f"count{stoppable}"))
        [running_answer] = wait_until(lambda: [each for each in asked() if "one two" in each.text])
        interact(discord.click(running_answer, ada, "Stop"))
        wait_until(lambda: "Stopped" in asked()[0].text)
        letta.model.open("second")

        bot.idle()
        discord.say(general, ada, f"<@{discord.bot_id}> said while it was away" + script({"say": "Back."}))
        thread = discord.thread(discord.channel("new"))
        discord.say(thread, ada, f"<@{discord.bot_id}> asked in a new thread")
        gateway.end_session()
        wait_until(lambda: len(gateway.received[IDENTIFY]) == 2 and "Back." in answers())
        wait_until(lambda: discord.messages(thread)[-1].text == "ok")
        bot.idle()
        assert len(letta.model.requests("hello")) == 1 and answers().count("Back.") == 1
        bot.process.send_signal(signal.SIGTERM)
        assert bot.process.wait(30) == 0


@pytest.mark.server
def test_on_slack_everything_works_with_no_signing_secret_and_across_a_dropped_connection(
    env, slack, on_slack, sockets, letta, tmp_path
):
    ada, general = slack.user(), slack.channel()
    env = env | {"SLACK_SIGNING_SECRET": "", "SLACK_APP_TOKEN": slack.app_token, "DISCORD_TOKEN": ""}

    def ask(question):
        for payload in question.payloads:
            sockets.send(payload)
        return question

    with connected(tmp_path, env, "--no-playground") as bot:
        wait_until(lambda: sockets.socket, process=bot.process)
        slow = script({"say": "first words and the rest", "gate": letta.model.gate(), "after": 2})
        mention = ask(on_slack.question(general, ada, f"hello{slow}"))
        wait_until(lambda: mention.texts)
        slack.say(general, ada, "said while it was away")
        missed = on_slack.question(slack.channel("new"), ada, "asked in a new channel")
        cut(sockets.socket)
        letta.model.open()
        wait_until(lambda: sockets.connections == 2)
        ask(mention)
        wait_until(lambda: mention.texts == ["first words and the rest"])
        wait_until(lambda: "said while it was away" in str(bot.lines(general)))
        wait_until(lambda: missed.texts == ["ok"])

        for question in (
            on_slack.question(slack.im(ada), ada, "psst"),
            on_slack.command_question(general, ada, "hi", True),
        ):
            wait_until(lambda asked=ask(question): asked.texts == ["ok"])  # noqa: B008
        sockets.send(slack.command(general, ada, "memory forget"))
        [confirmation] = wait_until(lambda: [each for each in slack.ephemeral(ada) if slack.buttons(each)])
        sockets.send(slack.click(confirmation, ada))
        wait_until(lambda: "Done." in confirmation.text)
        assert len(letta.model.requests("hello")) == 1
        assert (requests.get(bot.url).status_code, bot.health().status_code) == (404, 200)
        assert slack.deliver(f"{bot.url}/slack", mention.payloads[0]).status_code == 401
        bot.process.send_signal(signal.SIGTERM)
        assert bot.process.wait(30) == 0
        assert slack.app_token not in bot.process.log.read_text()


@pytest.mark.server
def test_what_keeps_it_from_connecting_is_named(env, slack, tmp_path):
    def refusal(**changes):
        only_slack = {"DISCORD_TOKEN": "", "SLACK_SIGNING_SECRET": ""}
        return run(tmp_path, "serve", "--connect", "--port", "0", **env | only_slack | changes)

    assert "needs SLACK_APP_TOKEN" in only_error(refusal())
    assert "nothing to connect to" in only_error(refusal(SLACK_BOT_TOKEN=""))
    refused = refusal(SLACK_APP_TOKEN="xapp-wrong")
    assert refused.returncode == 1 and "connections:write" in refused.stderr.splitlines()[-1]


@pytest.mark.slow
def test_a_token_that_is_revoked_later_is_named_and_the_last_one_ends_the_command(
    env, discord, gateway, slack, sockets, tmp_path
):
    with connected(tmp_path, env | {"SLACK_APP_TOKEN": slack.app_token}) as bot:
        wait_until(lambda: gateway.socket and sockets.socket, process=bot.process)
        slack.app_token = "xapp-another"
        sockets.socket.close()
        wait_until(lambda: "SLACK_APP_TOKEN" in bot.health().json()["checks"]["connections"]["detail"])
        assert bot.process.poll() is None
        discord.token = "another"
        gateway.socket.close(4004, "Authentication failed.")
        assert bot.process.wait(60) == 1
    assert all(
        name in bot.process.log.read_text().splitlines()[-1] for name in ("SLACK_APP", "DISCORD_TOKEN")
    )

    with serving(tmp_path, **env) as served:
        wait_until(lambda: Bot(served.url, env).health().json()["checks"]["connections"]["ok"])


def test_a_bot_token_that_is_revoked_under_an_open_socket_ends_the_command(start, slack, monkeypatch):
    monkeypatch.setattr(connections, "TOKEN_CHECK_SECONDS", 0.05)
    runtime, started = start(SLACK_APP_TOKEN=slack.app_token).runtime, threading.Event()
    monkeypatch.setattr(slack_connection, "run", lambda *_: threading.Event().wait())
    started.set()
    connector = connections.Connector(runtime, [PLATFORMS["slack"]], started)
    slack.fail("auth.test", 503, times=5)
    slack.token = "xoxb-another"
    with pytest.raises(ConfigError, match="SLACK_BOT_TOKEN"):
        connector.wait_until_all_refuse()


@pytest.mark.slow
def test_questions_are_acknowledged_while_the_model_loads_and_answered_afterwards(
    on_slack, slack, sockets, tmp_path
):
    loading, loaded = threading.Event(), threading.Event()

    class SlowToLoad(Ollama):
        def do_POST(self):
            if self.path == "/api/generate":
                loading.set()
                loaded.wait(120)
            super().do_POST()

    port = free_port()
    with serving_model(SlowToLoad) as model:
        env = slack.env | {"SLACK_APP_TOKEN": slack.app_token}
        env |= {"OLLAMA_BASE_URL": model, "SCRUBJAY_MODEL": "ollama/seer", "SCRUBJAY_WORKSPACE": "workspace"}
        command = [*SCRUBJAY, "serve", "--connect", "--port", port]
        with running(
            command, tmp_path / "log", cwd=tmp_path, env=bare_environment(tmp_path, **env)
        ) as process:
            wait_until(loading.is_set, process=process)
            bot = Bot(f"http://127.0.0.1:{port}", env)
            by_webhook = on_slack.send(bot, on_slack.question(slack.channel(), slack.user(), "hello"))
            assert requests.post(f"{bot.url}/slack", timeout=60).status_code == 401
            wait_until(lambda: sockets.socket, process=process)
            by_socket = on_slack.command_question(slack.channel(), slack.user(), "hello")
            sockets.send(by_socket.payloads[0])
            assert "Scrubjay is at" not in process.log.read_text()
            loaded.set()
            for question in by_webhook, by_socket:
                wait_until(lambda asked=question: asked.texts == ["seer:latest sees 0"], 180, process)


def test_until_it_has_started_health_says_so(bot, monkeypatch):
    monkeypatch.setattr(handlers, "WAIT_SECONDS", 0)
    response = Client(handlers.Entrance(bot.runtime)).get("/health")
    assert response.status_code == 503 and "still starting" in response.json["checks"]["letta"]["detail"]


def test_setup_offers_it_first_with_its_manifest_and_doctor_wants_no_address(
    terminal, doctor, discord, slack, env
):
    typed = "", "demo", discord.token, "", "y", slack.token, slack.token, slack.app_token, "n", "", "n", "n"
    printed = terminal(*typed)
    manifest = json.JSONDecoder().raw_decode(printed, printed.index("{"))[0]
    assert manifest["settings"]["socket_mode_enabled"] and "url" not in json.dumps(manifest)
    assert "Endpoint URL" not in printed and "SLACK_APP_TOKEN was given a Slack bot token" in printed
    assert (saved()["SCRUBJAY_CONNECT"], saved()["SLACK_APP_TOKEN"]) == ("1", slack.app_token)
    assert "SLACK_SIGNING_SECRET" not in saved()
    checks = doctor(env | {"SLACK_SIGNING_SECRET": ""}, "--no-model")
    assert checks["discord endpoint"].startswith("ok") and checks["slack app token"].startswith("ok")


def test_setup_moves_a_slack_app_from_its_socket_to_a_webhook(terminal, slack):
    ENV.write_text(f"SCRUBJAY_CONNECT=1\nSLACK_BOT_TOKEN={slack.token}\nSLACK_APP_TOKEN={slack.app_token}\n")
    printed = terminal("", "demo", "", slack.signing_secret, "", "n", flags=["--no-connect", "--no-meaning"])
    assert (saved()["SCRUBJAY_CONNECT"], saved()["SLACK_SIGNING_SECRET"]) == ("0", slack.signing_secret)
    manifest = json.JSONDecoder().raw_decode(printed, printed.index("{"))[0]
    assert not manifest["settings"]["socket_mode_enabled"]
    assert "App Manifest page" in printed and "Create New App" not in printed
