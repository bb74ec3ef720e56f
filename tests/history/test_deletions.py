"""A deleted message is treated as deleted, however the bot learns of it."""

import json

import pytest

from tests.letta_peer.agent import call, everything, returned, script
from tests.processes import wait_until
from tests.standins.discord_world import READ_MESSAGE_HISTORY

SEARCH = script(call("search_history", query="pelican"), {})


def found(letta):
    """Without the neighbours that a search adds."""
    return [line["text"] for line in returned(letta.model.requests()[-1])[0] if "pelican" in line["text"]]


@pytest.mark.parametrize("older", [0, 3])
def test_a_discord_message_that_a_fetch_shows_gone_is_not_found(on_discord, discord, bot, letta, older):
    channel, ada = discord.channel(), discord.user()
    for number in range(older):
        discord.say(channel, ada, f"filler {number}")
    gone, kept = (discord.say(channel, ada, f"pelican {word}") for word in ("gone", "kept"))
    on_discord.ask(bot, channel, ada, "hello")
    gone.deleted = True
    on_discord.ask(bot, channel, ada, SEARCH)
    assert found(letta) == [kept["content"]]


@pytest.mark.parametrize("why", ["no permission", "no content", "copied in"])
def test_a_message_that_is_only_out_of_sight_is_still_found(on_discord, discord, bot, letta, why):
    channel, ada = discord.channel(), discord.user()
    messages = [discord.say(channel, ada, text) for text in ("one", "two", "pelican")]
    if why == "copied in":
        line = {"date": "2026-01-01T00:00:00Z", "ts": "7", "user": ada, "text": "pelican"}
        bot.store.write(f"{on_discord.folder(channel)}/log.jsonl", json.dumps(line).encode() + b"\n")
        messages[-1].deleted = True
    on_discord.ask(bot, channel, ada, "hello")
    if why == "no permission":
        discord.overwrite(channel, discord.bot_id, deny=READ_MESSAGE_HISTORY)
    elif why == "no content":
        messages[-1]["content"] = ""
    on_discord.ask(bot, channel, ada, SEARCH)
    assert found(letta) == ["pelican"]


@pytest.mark.both_agents
@pytest.mark.parametrize("after", [{}, {"after": 2}], ids=["before a word", "in mid-answer"])
def test_a_slack_mention_that_is_deleted_while_the_model_thinks_gets_no_answer(
    on_slack, slack, bot, letta, after
):
    channel, ada = slack.channel(), slack.user()
    step = {"say": "one two three four", "gate": letta.model.gate(), **after}
    question = on_slack.send(bot, on_slack.question(channel, ada, "oops" + script(step)))
    wait_until(lambda: letta.model.requests() and (not after or question.texts))
    slack.deliver(f"{bot.url}/slack", slack.delete(slack.history[channel][question.ts]))
    wait_until(lambda: bot.store.list(".state/revisions"))
    letta.model.open()
    bot.idle()
    assert on_slack.public_texts(channel) + list(slack.streams) == []
    on_slack.ask(bot, channel, ada, "hello")
    assert "oops" not in everything(letta.model.requests()[-1])


def test_a_question_whose_deletion_arrived_first_calls_no_model(on_slack, slack, bot, letta):
    channel, ada = slack.channel(), slack.user()
    on_slack.ask(bot, channel, ada, "hello")
    question = on_slack.question(channel, ada, "oops")
    slack.deliver(f"{bot.url}/slack", slack.delete(slack.history[channel][question.ts]))
    bot.idle()
    on_slack.send(bot, question)
    bot.idle()
    assert (on_slack.public_texts(channel)[1:], len(letta.model.requests())) == (["ok"], 1)


def test_an_answer_that_is_ready_before_the_stop_arrives_is_not_posted(
    on_slack, slack, bot, letta, monkeypatch
):
    monkeypatch.setattr("scrubjay.turn.state.STOP_CHECK_SECONDS", 999)
    channel, step = slack.channel(), {"say": "late", "gate": letta.model.gate()}
    question = on_slack.send(bot, on_slack.question(channel, slack.user(), script(step)))
    wait_until(letta.model.requests)
    slack.deliver(f"{bot.url}/slack", slack.delete(slack.history[channel][question.ts]))
    wait_until(lambda: bot.store.list(".state/revisions"))
    letta.model.open()
    bot.idle()
    assert on_slack.public_texts(channel) == []
