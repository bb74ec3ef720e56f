"""When things go wrong, people are told, and the next message is answered."""

import json

import pytest

from scrubjay.turn.endings import APOLOGY, NOT_SET_UP
from tests.letta_peer.agent import answers_in, everything, remember, script
from tests.processes import free_port, wait_until


def test_without_an_agent_id_the_log_names_it_the_user_is_told_and_health_fails(chat, spawn):
    bot, channel = spawn(LETTA_AGENT_ID=""), chat.channel()
    assert chat.ask(bot, channel, chat.user(), "hello").texts == [NOT_SET_UP]
    assert any(line["severity"] == "ERROR" and "LETTA_AGENT_ID" in line["message"] for line in bot.log())
    assert bot.health().status_code == 503
    assert [line["text"] for line in bot.lines(chat.folder(channel))] == ["hello", NOT_SET_UP]


@pytest.mark.both_agents
def test_health_passes_when_all_is_well(bot):
    response = bot.health()
    assert (response.status_code, response.json()["ok"], response.json()["checks"]["letta"]["ok"]) == (
        200,
        True,
        True,
    )


@pytest.mark.server
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LETTA_API_KEY", "wrong-key-0123"),
        ("LETTA_AGENT_ID", "agent-00000000-0000-4000-8000-000000000000"),
        ("LETTA_AGENT_ID", "nonsense"),
        ("LETTA_BASE_URL", f"http://127.0.0.1:{free_port()}"),
        ("LETTA_CONTEXT_MESSAGE_COUNT", "twenty"),
        ("SCRUBJAY_LEASE_SECONDS", "-1"),
    ],
    ids=["key", "unknown-agent", "malformed-agent", "unreachable", "count", "lease"],
)
def test_a_bad_variable_is_named_by_health_and_the_user_is_told(on_discord, start, name, value):
    bot = start(**{name: value})
    response = bot.health()
    assert response.status_code == 503
    assert name in response.text
    assert bot.env["LETTA_API_KEY"] not in response.text
    assert on_discord.ask(bot, on_discord.channel(), on_discord.user(), "hi").texts in (
        [APOLOGY],
        [NOT_SET_UP],
    )


def test_broken_settings_are_named_and_mended_without_a_restart(on_discord, bot):
    channel, ada = on_discord.channel(), on_discord.user()
    bot.configure(showTools="perhaps")
    assert "showTools" in bot.health().json()["checks"]["settings"]["detail"]
    assert on_discord.ask(bot, channel, ada, "hi").texts == [NOT_SET_UP]
    bot.configure()
    assert on_discord.ask(bot, channel, ada, "hi").texts == ["ok"]


@pytest.mark.parametrize("fault", ["status", "cut", "hang"])
@pytest.mark.both_agents
def test_a_model_fault_becomes_an_apology_and_the_next_message_is_answered(chat, bot, letta, fault):
    ada = chat.user()
    channel = chat.dm(ada)
    step = {
        "status": {"status": 500},
        "cut": {"say": "Hello there my friend", "cut": 3},
        "hang": {"say": "Hello there my friend", "gate": letta.model.gate(), "after": 2},
    }[fault]
    bot.configure(stallSeconds=4 if fault == "hang" else 50)
    assert chat.ask(bot, channel, ada, script(step)).texts == [APOLOGY]
    assert letta.attached_people() == []
    bot.configure()
    assert chat.ask(bot, channel, ada, "again?").texts == ["ok"]
    letta.model.open()


@pytest.mark.both_agents
def test_context_that_a_failed_turn_dropped_is_given_again(on_discord, discord, bot, letta):
    channel, ada = discord.channel(), discord.user()
    discord.say(channel, ada, "the code word is pelican")
    on_discord.ask(bot, channel, ada, script({"status": 400}))
    on_discord.ask(bot, channel, ada, "again?")
    assert everything(letta.model.requests("again?")[0]).count("pelican") == 1
    assert json.dumps(bot.context(on_discord.folder(channel))).count("pelican") == 1


@pytest.mark.both_agents
def test_tool_steps_are_capped_and_the_waiting_conversation_recovers(on_discord, bot, letta):
    channel, ada = on_discord.channel(), on_discord.user()
    question = on_discord.ask(bot, channel, ada, script(*(remember(f"fact {n}") for n in range(20))))
    assert "more steps than I am allowed" in question.texts[0]
    assert letta.blocks(letta.label("discord", ada))[0].value.count("fact") == 12
    assert on_discord.ask(bot, channel, ada, "again?").texts == ["ok"]


@pytest.mark.both_agents
def test_an_answer_past_the_limit_is_cut_and_says_so(on_slack, bot, monkeypatch):
    monkeypatch.setattr("scrubjay.models.call.MAX_ANSWER_CHARACTERS", 100)
    (text,) = on_slack.ask(
        bot, on_slack.channel(), on_slack.user(), script({"say": ["```\n", *["word\n"] * 200]})
    ).texts
    assert text.endswith("word\n```\n\n_(Sorry, I stopped here: the answer grew too long.)_")


def test_an_edit_that_beats_the_defer_is_repeated(on_discord, discord, bot, letta):
    discord.fail("PATCH .*@original", 404, {"code": 10015, "message": "Unknown Webhook"}, times=2)
    assert on_discord.ask(bot, discord.channel(), discord.user(), "hi").texts == ["ok"]
    assert len(letta.model.requests()) == 1


def test_retries_end_when_the_404s_do_not(on_discord, discord, bot):
    discord.fail("/webhooks", 404, {"code": 10015, "message": "Unknown Webhook"}, times=None)
    channel = discord.channel()
    on_discord.ask(bot, channel, discord.user(), "hi")
    assert len(discord.calls_to("/webhooks")) == 4
    assert on_discord.public_texts(channel)[-1] == "ok"


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("started", [False, True])
def test_an_answer_outlives_its_token(on_discord, discord, bot, letta, private, started):
    channel, ada = discord.channel(), discord.user()
    step = {"say": ["One ", "two ", "three"], "gate": letta.model.gate(), **({"after": 2} if started else {})}
    question = on_discord.send(bot, on_discord.question(channel, ada, script(step), private=private))
    wait_until(lambda: question.texts[0] if started else letta.model.requests())
    discord.expire(question.payloads[0])
    letta.model.open()
    bot.idle()
    assert [text for text in on_discord.public_texts(channel) if text] == (
        [] if private else ["One two three"]
    )
    in_dm = on_discord.own_in(discord.dm(ada))
    assert [message.text for message in in_dm] == (["One two three"] if private else [])
    assert not any(
        each.body.get("components") for each in discord.calls_to(f"POST .*{discord.dm(ada)}/messages")
    )


@pytest.mark.both_agents
@pytest.mark.slow
def test_turns_of_one_conversation_run_singly_and_oldest_first(chat, bot, letta):
    ada = chat.user()
    channel = chat.dm(ada)
    chat.send(bot, chat.question(channel, ada, "q0" + script({"say": "a0", "gate": letta.model.gate()})))
    wait_until(letta.model.requests)
    waiting = [chat.question(channel, ada, f"q{n}" + script({"say": f"a{n}"})) for n in (1, 2, 3)]
    for question in reversed(waiting):
        chat.send(bot, question)
    wait_until(lambda: len(bot.lines(chat.folder(channel))) == 4)
    assert len(letta.model.requests()) == 1

    other = chat.send(bot, chat.question(chat.channel(), ada, "elsewhere"))
    wait_until(lambda: other.texts == ["ok"])

    letta.model.open()
    bot.idle()
    (last,) = letta.model.requests("q3")
    assert answers_in(last) == ["a0", "a1", "a2"]
    assert sorted(line["text"] for line in bot.lines(chat.folder(channel)) if line["isBot"]) == [
        "a0",
        "a1",
        "a2",
        "a3",
    ]
