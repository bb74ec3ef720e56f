import json
import sys
from pathlib import Path

import pytest

from scrubjay.admin.cli import setup
from scrubjay.core.config import read_config
from scrubjay.models.persona import PERSONA
from tests.cli.setting_up import ENV, saved
from tests.letta_peer.agent import MODEL, letta_client


def admins():
    return json.loads(Path("workspace/settings.json").read_bytes())["admins"]


def test_without_prompts_it_sets_up_everything_once(scrubjay, peer, discord, slack, bases):
    ENV.write_text(f"\ufeff# mine\r\n\r\nletta_agent_id=\r\nLETTA_BASE_URL={peer['url']}\r\nPORT='81' # kept")
    env = bases | slack.env | {"LETTA_API_KEY": peer["key"]}
    flags = ["--discord-token", discord.token, "--slack-url", "https://bot.example/slack", "--admin", "7"]
    printed = scrubjay("setup", *flags, "--model", MODEL, env=env).output

    values, text = saved(), ENV.read_text()
    assert text.startswith("# mine\n\nLETTA_AGENT_ID=agent-") and "\nPORT='81' # kept\n" in text
    assert ENV.stat().st_mode & 0o777 == 0o600
    assert (discord.env | slack.env).items() - bases.items() <= values.items()
    assert len(values["SCRUBJAY_KEY"]) == 64
    assert [name for name, value in values.items() if value in printed and "TOKEN" in name] == []
    agents = letta_client(peer["url"], peer["key"]).agents
    agent = agents.retrieve(values["LETTA_AGENT_ID"], include=["agent.blocks", "agent.tools"])
    assert (agent.model, agent.tools, [block.value for block in agent.blocks]) == (MODEL, [], [PERSONA])
    assert discord.commands[None] and f"oauth2/authorize?client_id={discord.app_id}" in printed
    manifest = json.JSONDecoder().raw_decode(printed, printed.index("{"))[0]
    assert manifest["settings"]["event_subscriptions"]["request_url"] == "https://bot.example/slack"

    ENV.chmod(0o644)
    scrubjay("setup", "--admin", "8", "--admin", "7", env=bases | {"LETTA_AGENT_ID": ""})
    assert (ENV.read_text(), ENV.stat().st_mode & 0o777, admins()) == (text, 0o600, ["7", "8"])


def test_it_asks_only_for_what_is_missing(scrubjay, peer, discord, slack, bases, monkeypatch):
    monkeypatch.setattr(setup, "_has_terminal", lambda: True)
    letta = ["own", "no address", peer["url"], peer["key"], "", MODEL]
    typed = [*letta, f'"{discord.token}" ', "n", "y", "", slack.token, slack.signing_secret, "y", "U1"]
    printed = scrubjay("setup", env=bases, stdin="\n".join(typed) + "\n").output
    assert "LETTA_BASE_URL is malformed" in printed
    assert discord.token not in printed and slack.signing_secret not in printed
    assert (discord.env | slack.env).items() - bases.items() <= saved().items()
    assert admins() == [discord.bot_id, "U1"]

    # With no input left, any question would abort.
    printed = scrubjay("setup", env=bases, stdin="").output
    assert "the agent exists" in printed and "Create New App" not in printed


def test_with_nothing_given_it_makes_a_key_and_turns_on_search_by_meaning(scrubjay):
    assert "embedded" in scrubjay("setup").stdout
    assert list(saved()) == ["SCRUBJAY_KEY", "SCRUBJAY_EMBED_MODEL"]
    assert saved()["SCRUBJAY_EMBED_MODEL"] == "local"


@pytest.mark.parametrize(("typed", "model"), [("", "local"), ("n", "off")])
def test_search_by_meaning_is_offered_once(terminal, typed, model):
    assert "Search by meaning as well" in terminal("", "demo", "", "n", typed)
    assert "Search by meaning" not in terminal("", "demo", "", "n")
    assert saved()["SCRUBJAY_EMBED_MODEL"] == model
    assert bool(read_config(saved()).embed_model) == (model == "local")


@pytest.mark.parametrize(
    ("before", "flags", "after"),
    [
        ("SCRUBJAY_EMBED_MODEL=local", ["--no-meaning"], "off"),
        ("SCRUBJAY_EMBED_MODEL=off", ["--meaning"], "local"),
        ("SCRUBJAY_EMBED_MODEL=./mine", ["--meaning"], "./mine"),
        ("SCRUBJAY_EMBED_URL=http://127.0.0.1:1/v1", [], None),
    ],
)
def test_the_flags_for_search_by_meaning(scrubjay, before, flags, after):
    ENV.write_text(before)
    scrubjay("setup", *flags)
    assert saved().get("SCRUBJAY_EMBED_MODEL") == after


def test_without_its_extra_search_by_meaning_stays_off(scrubjay, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "scrubjay[embed] is not installed" in scrubjay("setup").stdout
    assert "scrubjay[embed] is not installed" in scrubjay("setup", "--meaning", exits=1).stderr
    assert list(saved()) == ["SCRUBJAY_KEY"]


def test_a_wrong_value_is_named_and_not_saved(scrubjay, peer, discord, bases):
    def refusal(*flags):
        return scrubjay("setup", "--no-input", *flags, env=bases, exits=1).stderr

    assert "--letta-api-key" in refusal("--letta-agent-id", "agent-1")
    assert "LETTA_API_KEY" in refusal("--letta-base-url", peer["url"], "--letta-api-key", "wrong")
    assert "DISCORD_TOKEN" in refusal("--discord-token", "wrong")
    assert "DISCORD_APP_ID" in refusal("--discord-token", discord.token, "--discord-app-id", "1")
    assert "SLACK_BOT_TOKEN" in refusal("--slack-bot-token", "xoxb-wrong")
    assert list(saved()) == ["SCRUBJAY_KEY"]
    assert MODEL in refusal("--letta-base-url", peer["url"], "--letta-api-key", peer["key"], "--model", "a/b")
    assert "LETTA_AGENT_ID" not in saved()


def test_any_value_reads_back_as_it_was_given(scrubjay, slack, bases):
    secret = r"a'b\#c$d"
    scrubjay("setup", "--slack-bot-token", slack.token, "--slack-signing-secret", secret, env=bases)
    assert saved()["SLACK_SIGNING_SECRET"] == secret


@pytest.mark.parametrize("path", ["", "/", "/slack"])
def test_a_tunnels_bare_address_gets_the_webhooks_path(scrubjay, path):
    printed = scrubjay("setup", "--slack-url", f"https://bot.example{path}").stdout
    assert printed.count('"https://bot.example/slack"') == 3


@pytest.mark.parametrize("answer", ["y", "n"])
def test_it_offers_to_take_in_the_servers_history(scrubjay, chat, bases, monkeypatch, answer):
    chat.say(channel := chat.channel(), chat.user(), "long ago", age=10**7)
    env, log = bases | chat.service.env, Path("workspace", chat.folder(channel), "log.jsonl")
    assert "scrubjay backfill --server ID" in scrubjay("setup", "--admin", "7", env=env).stdout
    assert not log.exists()

    monkeypatch.setattr(setup, "_has_terminal", lambda: True)
    monkeypatch.setattr(setup, "set_up_letta", lambda *_: None)
    skip_other_platform = "n\nn\n" if chat.name == "discord" else "\n"
    printed = scrubjay("setup", env=env, stdin=f"{skip_other_platform}{answer}\n").stdout

    assert "Store that of Aviary" in printed
    assert log.exists() == ("1 message logged" in printed) == (answer == "y")
