"""An answer streams into the chat, and ends whole."""

import json
import re

import pytest

from tests.letta_peer.agent import call, remember, script
from tests.processes import wait_until

PROSE = "The jay hides acorns and finds them again. "
CODE = "```python\n" + "".join(f"acorn_{n} = cache({n})\n" for n in range(60)) + "```"


def test_a_long_answer_with_code_streams_in_ends_whole_and_is_in_both_files(chat, spawn, letta):
    bot = spawn()
    channel, ada = chat.channel(), chat.user("ada")
    chunks = ["First words. ", *[PROSE * 10] * 4, f"\n\n{CODE}\n\n", *[PROSE * 10] * 7, "The end."]
    whole = "".join(chunks)
    assert len(whole) > 6000
    step = {"say": chunks, "gate": letta.model.gate(), "after": 2}
    question = chat.send(bot, chat.question(channel, ada, "tell me" + script(step)))

    wait_until(lambda: "First words." in "".join(question.texts))
    assert "The end." not in "".join(question.texts)
    letta.model.open()
    bot.idle()

    assert " ".join(question.texts).split() == whole.split()
    assert sum(CODE in text for text in question.texts) == 1
    assert len(question.texts) == {"discord": 4, "slack": 1}[chat.name]
    asked, *replies = bot.lines(chat.folder(channel))
    assert (asked["ts"], asked["user"], asked["userName"], asked["isBot"]) == (question.ts, ada, "ada", False)
    assert asked["text"].startswith("tell me")
    assert [(line["ts"], line["text"]) for line in replies] == [
        (chat.id_of(m), m.text) for m in question.answer()
    ]
    for line in (asked, *replies):
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", line["date"])
        assert line["attachments"] == []
    assert all(line["isBot"] and line["user"] == chat.bot_id for line in replies)
    assert {line.get("threadTs") for line in replies} == {question.ts if chat.name == "slack" else None}
    context = bot.context(chat.folder(channel))
    assert [(line["type"], line.get("role")) for line in context] == [
        ("session", None),
        ("message", "user"),
        ("message", "assistant"),
    ]
    assert context[-1]["text"] == whole
    assert all(line["date"] and line["conversation"] for line in context)
    printed = json.dumps(bot.log())
    assert "A turn ended." in printed
    assert not [
        secret
        for secret in (chat.service.token, question.payloads[0].get("token"))
        if secret and secret in printed
    ]


def test_slack_rolls_over_by_bytes(on_slack, bot):
    question = on_slack.ask(
        bot, on_slack.channel(), on_slack.user(), script({"say": "樫鳥 " * 50, "times": 50})
    )
    assert len(question.texts) == 2
    assert all(len(text.encode()) <= 12_000 for text in question.texts)
    assert "".join(question.texts).count("樫鳥") == 2500


def test_the_final_text_arrives_whole_through_rate_limits(chat, bot):
    chat.service.rate_limit(chat.WRITES, retry_after=1, times=3)
    question = chat.ask(
        bot, chat.channel(), chat.user(), script({"say": PROSE * 5, "times": 60, "drip": 0.01})
    )
    assert " ".join(question.texts).split() == (PROSE * 300).split()


@pytest.mark.parametrize("status", [None, 502])
def test_a_post_whose_reply_is_lost_is_not_repeated(chat, bot, status):
    chat.service.fail(
        {"discord": "POST /webhooks", "slack": "POST /chat.postMessage"}[chat.name], status, after=True
    )
    question = chat.ask(bot, chat.channel(), chat.user(), script({"say": PROSE * 10, "times": 6}))
    assert " ".join(question.texts).split() == (PROSE * 60).split()


@pytest.mark.parametrize(
    "chunks", [["[", "SIL", "ENT", "]"], ["\n", "`", "[silent]", "`"], ["[SILENT]", " Nothing to add."]]
)
def test_silence_leaves_nothing_and_never_shows_its_marker(chat, bot, chunks):
    channel = chat.channel()
    question = chat.ask(bot, channel, chat.user(), script({"say": chunks, "drip": 0.5}))
    assert question.texts == []
    shown = [
        v.text
        for m in chat.service.history[channel].values()
        if chat.id_of(m) != question.ts
        for v in m.versions
    ]
    assert set(shown) <= {"", "_Thinking…_"}
    assert [line["ts"] for line in bot.lines(chat.folder(channel))] == [question.ts]


def test_text_that_only_starts_like_the_marker_is_shown(chat, bot):
    assert chat.ask(bot, chat.channel(), chat.user(), script({"say": ["[SI", " units] a[S"]})).texts == [
        "[SI units] a[S"
    ]


def test_an_empty_answer_is_explained(chat, bot):
    assert "no answer" in chat.ask(bot, chat.channel(), chat.user(), script({"say": ""})).texts[0]


def test_the_model_pings_nobody(chat, bot):
    link = "[docs](https://example.com/?a=1&b=2)"
    steps = script({"say": ["@everyone <@&1> <@U1> <!chan", f"nel> {link}"], "drip": 0.3})
    # The stand-ins record any call that could ping as a violation.
    (text,) = chat.ask(bot, chat.channel(), chat.user(), steps.replace("<", "\\u003c")).texts
    assert link in text
    assert ("<!channel>" in text) == (chat.name == "discord")


def test_reasoning_and_tools_are_logged_and_shown_only_when_asked(chat, bot):
    channel, ada = chat.channel(), chat.user()
    steps = script({"think": "Worth keeping.", **remember("Likes acorns")}, {"say": "Noted."})
    assert chat.ask(bot, channel, ada, steps).texts == ["Noted."]
    context = bot.context(chat.folder(channel))
    assert [line["type"] for line in context[2:]] == ["reasoning", "tool_call", "tool_result", "message"]
    assert json.loads(context[3]["arguments"]) == {"content": "Likes acorns"}

    bot.configure(showReasoning=True, showTools=True)
    assert chat.ask(bot, channel, ada, steps).texts == [
        "> 💭 Worth keeping.\n\n> 🔧 `update_user_memory`\n\nNoted."
    ]


def test_a_deleted_placeholder_does_not_lose_the_answer(on_discord, discord, bot, letta):
    channel = discord.channel()
    step = {"say": ["One ", "two ", "three"], "gate": letta.model.gate(), "after": 2}
    question = on_discord.send(bot, on_discord.question(channel, discord.user(), script(step)))
    wait_until(lambda: question.texts[0])
    question.answer()[0].deleted = True
    letta.model.open()
    bot.idle()
    assert on_discord.public_texts(channel) == ["One two three"]


def test_a_slow_slack_answer_shows_a_sign_and_streams_with_no_status(
    on_slack, slack, bot, letta, monkeypatch
):
    monkeypatch.setattr("scrubjay.platforms.live_reply.PLACEHOLDER_AFTER_SECONDS", 0)
    slack.has_old_status = False
    channel, model = slack.channel(), letta.model
    steps = (
        {**call("list_channels"), "gate": model.gate("start")},
        {"say": ["First words. ", "More. ", "The end."], "gate": model.gate("end"), "after": 2},
    )
    question = on_slack.send(bot, on_slack.question(channel, slack.user(), "tell me" + script(*steps)))
    [message] = wait_until(question.answer)
    assert (message["blocks"][0]["text"]["text"], on_slack.labels(message)) == ("_Thinking…_", ["Stop"])
    model.open("start")
    wait_until(lambda: message.text.startswith("First words."))
    assert slack.streams and not slack.calls_to("/chat.update")
    model.open("end")
    bot.idle()
    assert question.texts == ["First words. More. The end."] and "Thinking" not in str(message["blocks"])
