"""Slack's message ids are unique only within a channel."""

import json

from tests.letta_peer.agent import script
from tests.processes import wait_until


def test_two_questions_with_one_id_are_each_counted(on_slack, bot):
    bot.configure(turnsPerUserPerHour=2)
    ada = on_slack.user()
    ts = on_slack.ask(bot, on_slack.channel(), ada, "hi").ts
    assert on_slack.ask(bot, on_slack.channel(), ada, "hi", ts=ts).texts == ["ok"]
    assert "limit of 2" in on_slack.ask(bot, on_slack.channel(), ada, "hi", ts=ts).texts[0]
    (usage,) = bot.store.list(".state/usage")
    assert [
        people[ada]["turns"] for people in json.loads(bot.store.read(usage).data)["channels"].values()
    ] == [1, 1]


def test_two_stop_commands_with_one_id_are_each_obeyed(on_slack, slack, bot, letta):
    ada, step = slack.user(), {"say": "never", "gate": letta.model.gate()}
    questions = [on_slack.send(bot, on_slack.question(slack.channel(), ada, script(step))) for _ in range(2)]
    wait_until(lambda: len(letta.model.requests()) == 2)
    ts = slack.new_ts()
    for question in questions:
        on_slack.send(bot, on_slack.question(question.channel, ada, "stop", ts=ts))
    wait_until(lambda: len(slack.ephemeral(ada)) == 2)
    bot.idle()
    assert [question.texts for question in questions] == [["_(Stopped.)_"]] * 2
