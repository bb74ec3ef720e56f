"""What real models write beside their answer stays out of the chat."""

import re

import pytest

from scrubjay.models.transcript import TEMPLATE_AT_FAULT
from scrubjay.turn.endings import TOOL_NOT_RUN
from tests.letta_peer.agent import remember, script
from tests.processes import wait_until

CALL = '{"name": "update_user_memory", "arguments": {"content": "Likes acorns"}}'


def steps(*steps):
    """With no tag in the question, which Slack would read as a link."""
    return script(*steps).replace("<", "\\u003c").replace(">", "\\u003e")


def ever_shown(chat, question):
    return " ".join(version.text for message in question.answer() for version in message.versions)


def test_think_text_is_logged_as_reasoning_and_shown_only_when_asked(chat, bot):
    channel, ada = chat.channel(), chat.user()
    code = "```\n<think>kept</think>\n```"
    thinking = steps({"say": ["<th", "ink>She wants", " a capital.</thi", "nk>", "Lisbon."], "drip": 0.15})
    question = chat.ask(bot, channel, ada, thinking)
    assert question.texts == ["Lisbon."]
    assert not re.search("<|wants", ever_shown(chat, question))
    assert [(line["type"], line["text"]) for line in bot.context(chat.folder(channel))[2:]] == [
        ("reasoning", "She wants a capital."),
        ("message", "Lisbon."),
    ]
    assert chat.ask(bot, channel, ada, steps({"say": code})).texts == [code]
    bot.configure(showReasoning=True)
    assert chat.ask(bot, channel, ada, thinking).texts == ["> 💭 She wants a capital.\n\nLisbon."]


def test_reasoning_that_the_template_opens_is_taken_back_once_and_then_held_back(chat, bot, letta):
    channel, ada = chat.channel(), chat.user()
    step = {"say": ["She wants ", "a capital.", "\n</think>\n\n", "Lisbon."]}
    first = chat.send(
        bot, chat.question(channel, ada, steps({**step, "gate": letta.model.gate(), "after": 2}))
    )
    wait_until(lambda: "She wants" in "".join(first.texts))
    letta.model.open()
    bot.idle()
    assert first.texts == ["Lisbon."]

    second = chat.ask(bot, channel, ada, steps({**step, "drip": 0.15}))
    assert second.texts == ["Lisbon."]
    assert "wants" not in ever_shown(chat, second)


def test_an_answer_before_a_tool_call_and_silence_reaches_the_person_who_waits(chat, bot):
    answer = steps({"say": "Bake it for 40 minutes.", **remember("Bakes")}, {"say": "[SILENT]"})
    assert chat.ask(bot, chat.channel(), chat.user(), answer).texts == ["Bake it for 40 minutes."]


@pytest.mark.parametrize(
    "answer",
    [
        [{"say": "Let me check", "calls": [["list_events", {}]]}, {"say": "[SILENT]"}],
        [{"say": "Let me check\n[SILENT]"}],
    ],
)
def test_a_reminder_that_checks_and_stays_silent_posts_nothing(chat, bot, letta, answer):
    channel, wake = chat.channel(), "wake" + script(*answer)
    now = bot.runtime.services.clock.now().isoformat()
    remind = {"calls": [["schedule_event", {"text": wake, "at": now}]]}
    chat.ask(bot, channel, chat.user(), steps(remind, {"say": "Set."}))
    wait_until(lambda: any(line.get("text") == "[SILENT]" for line in bot.context(chat.folder(channel))))
    bot.idle()
    assert "Let me check" in [line.get("text", "").strip() for line in bot.context(chat.folder(channel))]
    assert [line["text"] for line in bot.lines(chat.folder(channel)) if line["isBot"]] == ["Set."]
    assert [message.text for message in chat.own_in(channel)] == ["Set."]


@pytest.mark.parametrize("call", [f"<tool_call>{CALL}</tool_call>", CALL])
def test_a_tool_call_as_text_is_not_posted_and_the_operator_is_told(chat, bot, caplog, call):
    channel = chat.channel()
    question = chat.ask(bot, channel, chat.user(), steps({"say": call, "drip": 0.05}))
    assert question.texts == [TOOL_NOT_RUN]
    assert not re.search("[<{]", ever_shown(chat, question))
    assert caplog.messages.count(TEMPLATE_AT_FAULT) == 1
    assert "acorns" not in caplog.text
    assert [(line["type"], line["arguments"]) for line in bot.context(chat.folder(channel))[2:-1]] == [
        ("tool_call", call)
    ]


def test_very_long_shown_reasoning_leaves_a_few_messages_and_the_answer(on_discord, discord, bot):
    bot.configure(showReasoning=True)
    step = {"think": "hmm " * 500, "times": 200, "say": []}
    question = on_discord.ask(
        bot, discord.channel(), discord.user(), steps({**step, **remember("Thinks")}, {"say": "Lisbon."})
    )
    assert len(question.texts) <= 7
    assert question.texts[-1].endswith("Lisbon.")
