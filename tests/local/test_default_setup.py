"""`scrubjay serve` with its embedded server: no failure of that server outlives its turn."""

import json
from contextlib import ExitStack

import psutil
import pytest

from scrubjay.turn.endings import APOLOGY
from tests.bot import served_bot
from tests.letta_peer.agent import ScriptedModel, answers_in, everything, script
from tests.letta_peer.peer import scripted_model
from tests.processes import wait_until

pytestmark = pytest.mark.server


@pytest.fixture
def model(tmp_path):
    with scripted_model(tmp_path / "model.log") as url:
        model = ScriptedModel(url)
        model.marker = "Scrubjay"
        yield model


@pytest.fixture
def serve(discord, slack, model, tmp_path):
    with ExitStack() as stack:

        def start():
            stack.close()
            env = discord.env | slack.env | {"SCRUBJAY_MODEL_URL": model.url}
            bot = stack.enter_context(served_bot(env, tmp_path))
            bot.configure()
            return bot

        yield start


def kill_letta(bot):
    (server,) = psutil.Process(bot.process.pid).children()
    server.kill()


def four_at_once(chat, bot):
    questions = [chat.send(bot, chat.question(chat.channel(), chat.user(), "hi")) for _ in range(4)]
    bot.idle()
    return [question.texts for question in questions]


def test_four_channels_are_answered_just_after_a_start_and_just_after_a_kill(on_discord, serve):
    bot = serve()
    assert four_at_once(on_discord, bot) == [["ok"]] * 4
    kill_letta(bot)
    assert four_at_once(on_discord, bot) == [["ok"]] * 4
    kill_letta(bot)
    assert bot.health().json()["checks"]["letta"]["ok"]


def test_a_window_that_only_an_error_names_is_learned(on_slack, slack, serve, model):
    bot = serve()
    model.follow(window=8192)
    for _ in range(2):
        (answer,) = on_slack.ask(bot, slack.channel(), slack.user(), "word " * 7800).texts
        assert answer.startswith("ok") and "left out the end of your message" in answer
    assert len(model.requests()) == 3


def test_a_turn_that_the_server_dies_in_is_answered_once_with_its_history(on_discord, serve, model):
    bot, channel, ada = serve(), on_discord.channel(), on_discord.user()
    on_discord.ask(bot, channel, ada, "acorn")
    step = {"say": "one two three", "gate": model.gate(), "after": 2}
    question = on_discord.send(bot, on_discord.question(channel, ada, "pelican" + script(step)))
    wait_until(lambda: any(question.texts))
    kill_letta(bot)
    model.open()
    bot.idle()
    assert question.texts == ["one two three"]
    assert on_discord.ask(bot, channel, ada, "hi").texts == ["ok"]
    prompt = everything(model.requests()[-1])
    assert (prompt.count("acorn"), prompt.count("pelican")) == (1, 1)


@pytest.mark.parametrize("ending", ["stall", "stop"])
def test_a_silent_model_is_hung_up_on_and_the_next_question_carries_on(on_discord, serve, model, ending):
    bot, channel, ada = serve(), on_discord.channel(), on_discord.user()
    on_discord.ask(bot, channel, ada, "acorn")
    bot.configure(stallSeconds=3 if ending == "stall" else 100)
    question = on_discord.send(bot, on_discord.question(channel, ada, script({"gate": model.gate()})))
    wait_until(lambda: len(model.requests()) == 2)
    if ending == "stop":
        on_discord.command(bot, channel, ada, "stop")
    bot.idle()
    assert question.texts == [APOLOGY if ending == "stall" else "_(Stopped.)_"]
    wait_until(model.was_hung_up_on)
    bot.configure()
    assert on_discord.ask(bot, channel, ada, "hi").texts == ["ok"]
    asked = model.requests()[-1]
    assert answers_in(asked)[0] == "ok"
    assert "interrupt" not in json.dumps(asked["messages"]).lower()


def test_files_that_are_cut_short_cost_no_history(on_discord, serve, model):
    bot, ada = serve(), on_discord.user()
    home = bot.workspace / ".state/letta"
    damages = {
        "in-a-line": ("messages.jsonl", lambda data: data[:-20]),
        "at-a-line": ("messages.jsonl", lambda data: b"".join(data.splitlines(keepends=True)[:2])),
        "emptied": ("messages.jsonl", lambda data: b""),
        "its-record": ("conversation.json", lambda data: data[:40]),
    }
    channels = {word: on_discord.channel() for word in damages}
    for word, channel in channels.items():
        on_discord.ask(bot, channel, ada, word)
    bot.process.terminate()
    bot.process.wait()
    for (name, damage), found in zip(damages.values(), home.rglob("messages.jsonl"), strict=False):
        found.with_name(name).write_bytes(damage(found.with_name(name).read_bytes()))
    settings = home / ".letta/settings.json"
    settings.write_bytes(settings.read_bytes()[:10])

    bot = serve()
    for word, channel in channels.items():
        assert on_discord.ask(bot, channel, ada, "hi").texts == ["ok"]
        assert word in everything(model.requests()[-1])
        assert str(home) not in everything(model.requests()[-1])
    assert [path for path in home.rglob("conversation.json") if "What you know" in path.read_text()] == []
    assert json.loads(settings.read_text())["sessionContextEnabled"] is False


def test_finished_conversations_do_not_pile_up(on_discord, serve):
    bot, ada = serve(), on_discord.user()
    settings = bot.workspace / ".state/letta/.letta/settings.json"
    on_discord.ask(bot, on_discord.channel(), ada, "hi")
    bot.process.terminate()
    bot.process.wait()
    (finished,) = settings.parent.rglob("messages.jsonl")
    saved = json.loads(settings.read_text())
    saved["agents"] += [saved["agents"][-1] | {"agentId": f"local-conv-{n}"} for n in range(1000)]
    settings.write_text(json.dumps(saved))

    bot = serve()
    assert not finished.parent.exists()
    assert on_discord.ask(bot, on_discord.channel(), ada, "hi").texts == ["ok"]
    wait_until(lambda: settings.read_text().count('"agentId": "local-conv-') == 256)
    assert bot.letta["LETTA_AGENT_ID"] in settings.read_text()
