"""Whatever makes a provider refuse a prompt, the next plain "hi" is answered."""

import json

import pytest

from scrubjay.models.profiles import TRUSTED_SECONDS
from scrubjay.turn.endings import APOLOGY, CUT_NOTE, NOT_SET_UP, TOOL_NOT_RUN_NOTE
from tests.bot import bot_in_process
from tests.letta_peer.agent import (
    answers_in,
    call,
    everything,
    remember,
    returned,
    script,
    system_prompt,
)
from tests.letta_peer.app_server import AppServerUnderTest
from tests.letta_peer.model import tokens_of
from tests.processes import wait_until
from tests.scripted.agent import Session
from tests.tiers import on_server

LEFT_OUT = "ok\n\n_(My model could not take everything, so I left out "


# Where a server's own handling of a refusal or a silent model matters. The rest are Scrubjay's rules.
on_each_back_end = pytest.mark.parametrize("kind", ["scripted", on_server("rest"), on_server("app_server")])


@pytest.fixture
def kind():
    return "scripted"


@pytest.fixture
def back_end(kind, request, env, clock):
    letta = request.getfixturevalue("letta")
    if kind == "app_server":
        letta = AppServerUnderTest(request.getfixturevalue("app_server"))
    with bot_in_process(env | letta.env, clock) as bot:
        yield bot, letta.model


@pytest.fixture
def bot(back_end):
    return back_end[0]


@pytest.fixture
def model(back_end):
    yield back_end[1]
    back_end[1].open()


@pytest.fixture
def ask(on_slack, bot):
    """In one person's direct messages, which are one conversation."""

    def ask(text):
        return "\n".join(on_slack.ask(bot, ask.channel, ask.user, text).texts)

    ask.user = on_slack.user()
    ask.channel = on_slack.dm(ask.user)
    return ask


@pytest.mark.parametrize("untold", [False, True])
def test_a_question_past_the_window_is_cut_to_fit_and_the_asker_is_told(ask, model, untold):
    model.follow(window=8192, untold=untold)
    assert ask("start " + "word " * 7800) == f"{LEFT_OUT}the end of your message.)_"
    assert "start word" in everything(model.requests()[-1])
    assert tokens_of(model.requests()[-1]) > 2000
    assert ask("hi").startswith("ok")


@on_each_back_end
@pytest.mark.slow
def test_a_thread_past_the_window_is_given_as_its_opening_and_its_end(on_slack, slack, bot, model):
    model.follow(window=16_384)
    channel, ada = slack.channel(), slack.user()
    root = slack.say(channel, ada, "said-0")["ts"]
    for number in range(1, 400):
        slack.say(channel, ada, f"said-{number} " + "and so on " * 12, thread_ts=root)
    (answer,) = on_slack.ask(bot, channel, ada, "well?", thread=root).texts
    prompt = everything(model.requests()[-1])
    assert answer == f"{LEFT_OUT}{400 - prompt.count('said-')} earlier messages.)_"
    assert "said-0" in prompt and "said-399" in prompt
    assert on_slack.ask(bot, channel, ada, "hi", thread=root).texts == ["ok"]


@pytest.mark.slow
def test_a_conversation_that_fills_the_window_carries_on_and_is_refused_only_once(ask, bot, model):
    model.follow(window=12_000)
    for number in range(9):
        assert ask(f"part-{number} " + "word " * 1500).startswith("ok")
        assert number == 0 or f"part-{number - 1}" in everything(model.requests()[-1])
    refused = {everything(asked) for asked in model.requests() if tokens_of(asked) > 12_000}
    # An operator's own App Server swallows the error that names the window, so nothing is learned there.
    assert len(refused) == 1 or bot.env["LETTA_BASE_URL"].startswith("ws")


def test_a_tools_result_is_cut_to_the_room_that_is_left(ask, slack, model):
    model.follow(window=8192)
    ask("word " * 7800)
    for number in range(30):
        slack.say(ask.channel, ask.user, f"pelican {number} " + "and so on " * 100)
    assert ask(script(call("search_history", query="pelican", limit=50), {"say": "found"})).startswith(
        "found"
    )
    (lines,) = returned(model.requests()[-1])
    assert 0 < len(lines) < 19 and all("pelican" in line["text"] for line in lines)


@on_each_back_end
def test_a_model_that_refuses_tools_answers_with_its_memory_and_that_is_remembered(
    on_slack, ask, bot, model, clock, caplog
):
    ask(script(remember("keeps bees")))
    model.follow(no_tools=True)
    assert ask("first") == "ok"
    assert ask("second") == "ok"
    (asked,) = model.requests("second")
    assert "keeps bees" in system_prompt(asked)
    assert "update_user_memory" not in system_prompt(asked)
    with bot_in_process(bot.env, clock) as restarted:
        assert on_slack.ask(restarted, ask.channel, ask.user, "third").texts == ["ok"]
    assert len(model.requests("third")) == 1
    assert sum("does not support tools, so" in record.message for record in caplog.records) == 1


@pytest.mark.parametrize(("tool", "note"), [("find_memories", ""), ("update_user_memory", TOOL_NOT_RUN_NOTE)])
def test_a_model_that_writes_a_call_as_text_is_asked_again_without_tools(ask, model, caplog, tool, note):
    ask("acorn")
    call_as_text = json.dumps({"name": tool, "arguments": {"content": "x"}})
    assert ask(script({"say": call_as_text, "without_tools": {"say": "Oak."}})) == f"Oak.\n\n{note}".strip()
    assert "template is at fault" in caplog.text
    ask("hi")
    asked = model.requests()[-1]
    assert asked["tools"] and "acorn" in everything(asked)
    assert answers_in(asked) == ["ok", "Oak."]


def test_tools_are_tried_again_after_a_day(on_discord, start, letta, clock):
    bot, channel, ada = start(), on_discord.channel(), on_discord.user()
    letta.model.follow(no_tools=True)
    on_discord.ask(bot, channel, ada, "hi")
    letta.model.follow()
    on_discord.ask(bot, channel, ada, "hi")
    clock.advance(TRUSTED_SECONDS)
    on_discord.ask(bot, channel, ada, "hi")
    assert [bool(asked["tools"]) for asked in letta.model.requests()] == [True, False, False, True]


def test_a_refused_message_is_left_out_of_later_turns_and_the_history_is_kept(ask, model):
    model.follow(refuse="poison")
    ask("acorn")
    assert ask("poison") == APOLOGY
    assert ask("hi") == f"{LEFT_OUT}the earlier messages.)_"
    assert ask("again") == "ok"
    assert "acorn" in everything(model.requests()[-1])


@pytest.mark.parametrize(
    ("step", "is_kept"), [({"say": ["poi", "son"]}, False), ({"calls": [["list_events", {}]]}, True)]
)
def test_a_history_that_comes_to_be_refused_is_rebuilt_with_as_much_as_passes(ask, bot, model, step, is_kept):
    bot.configure(learning=False)
    ask("acorn" + script(step))
    model.follow(refuse='"tool_call_id"' if is_kept else "poison")
    assert ask("hi") == ("ok" if is_kept else f"{LEFT_OUT}the earlier messages.)_")
    assert ("acorn" in everything(model.requests()[-1])) == is_kept
    assert ask("again") == "ok"


def test_a_refused_memory_is_left_out_and_the_history_is_kept(on_slack, ask, bot, model):
    ask(script(remember("poison")))
    on_slack.command(bot, ask.channel, ask.user, "new")
    model.follow(refuse="poison")
    assert ask("acorn") == f"{LEFT_OUT}what I remember.)_"
    assert ask("hi") == f"{LEFT_OUT}what I remember.)_"
    assert "acorn" in everything(model.requests()[-1])


@on_each_back_end
def test_a_refusal_that_is_not_the_prompts_fault_costs_no_history(ask, model):
    ask("acorn" + script({"say": "oak"}))
    model.follow(refuse=model.marker)
    assert ask("hello") == APOLOGY
    model.follow()
    assert ask("hi") == "ok"
    assert answers_in(model.requests()[-1]) == ["oak", APOLOGY]


def test_messages_of_failed_turns_are_in_the_prompt_once(ask, model):
    for number in range(4):
        assert ask(f"try-{number}" + script({"status": 401})) == APOLOGY
    assert ask("hi") == "ok"
    assert [everything(model.requests()[-1]).count(f"try-{number}") for number in range(4)] == [1] * 4


@pytest.mark.parametrize("ending", ["stall", "stop"])
@on_each_back_end
def test_the_next_question_is_answered_while_an_earlier_call_is_still_silent(
    on_slack, ask, bot, model, ending
):
    ask("acorn")
    bot.configure(stallSeconds=2 if ending == "stall" else 100)
    on_slack.send(bot, on_slack.question(ask.channel, ask.user, "wait" + script({"gate": model.gate()})))
    wait_until(lambda: model.requests("wait"))
    if ending == "stop":
        on_slack.command(bot, ask.channel, ask.user, "stop")
    bot.idle()
    bot.configure()
    assert ask("hi") == "ok"
    assert "acorn" in everything(model.requests()[-1])


@on_each_back_end
def test_two_steps_with_one_call_id_both_take_effect_and_a_failure_stays_one(ask, bot, model):
    steps = remember("keeps bees"), remember("x", replaces="not there"), remember("keeps goats")
    ask(script(*(step | {"call_id": "call_0"} for step in steps)))
    ask("hi")
    assert "> keeps bees\n> keeps goats" in system_prompt(model.requests()[-1])
    assert [line["ok"] for line in bot.context(ask.channel) if "ok" in line] == [True, False, True]


@on_each_back_end
def test_max_answer_tokens_caps_each_call_and_a_cut_answer_says_so(ask, bot, model):
    ask("hi")
    bot.configure(maxAnswerTokens=100)
    words = "Stop the server, then delete every folder except"
    assert ask(script({"say": words, "finish": "length"})) == f"{words}\n\n{CUT_NOTE}"
    assert [r.get("max_completion_tokens") or r["max_tokens"] for r in model.requests()] == [4096, 100]


def test_an_agent_whose_own_prompt_fills_the_window_is_named_in_the_log(on_discord, start, letta, caplog):
    letta.system += " word" * 2000
    letta.model.follow(window=2500)
    assert on_discord.ask(start(), on_discord.channel(), on_discord.user(), "hi").texts == [NOT_SET_UP]
    assert "leave no room for a question in 2,500 tokens" in caplog.text


def test_what_a_tool_returned_to_an_abandoned_attempt_is_recorded(on_slack, slack, start, letta):
    bot, ada = start(), slack.user()
    channel = slack.im(ada)
    for _ in range(8):
        slack.say(channel, ada, "pelican " * 400)
    on_slack.ask(bot, channel, ada, "hi")
    letta.model.follow(window=10_000)
    (answer,) = on_slack.ask(bot, channel, ada, script(call("search_history", query="pelican"))).texts
    assert answer.startswith("ok")
    assert [line["type"] for line in bot.context(channel)].count("tool_result") == 2


@pytest.mark.parametrize("kind", ["scripted", on_server("app_server")])
def test_a_call_that_the_provider_refuses_is_asked_for_again_and_lastly_without_tools(ask, model):
    assert (
        ask("hi" + script({"think": "Hm.", "bad_call": True, "without_tools": {"say": "Hello"}})) == "Hello"
    )
    *with_tools, last = model.requests()
    assert len(with_tools) >= 2 and all(each["tools"] for each in with_tools) and not last.get("tools")
    assert ask("hi") == "ok" and model.requests()[-1]["tools"]


@pytest.mark.parametrize(("name", "most"), [("claude-sonnet-5-5", 16_384), ("claude-haiku-4-5", 4096)])
def test_a_model_that_thinks_within_its_limit_gets_room_for_that(ask, letta, monkeypatch, name, most):
    letta.handle, limits, run = f"anthropic/{name}", [], Session.run
    monkeypatch.setattr(
        Session, "run", lambda *given: limits.append(given[1].max_answer_tokens) or run(*given)
    )
    assert ask("hi") == "ok" and limits[0] == most
