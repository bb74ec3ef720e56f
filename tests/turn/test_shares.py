"""One person cannot spend the day's budget for everyone: `dailyTokensPerUser`."""

import pytest

from scrubjay.models.usage import Day
from scrubjay.rules.settings import Settings
from scrubjay.storage.lease import LEASES
from scrubjay.turn.drain import MAX_ATTEMPTS
from scrubjay.turn.pending import MAX_TURNS_AT_ONCE, PendingTurns
from tests.cli.commands import scrubjay
from tests.letta_peer.agent import call, script
from tests.processes import wait_until

__all__ = ["scrubjay"]

SPENT = "you have used up your share"


def test_by_default_a_tenth_of_the_budget_stops_one_person_everywhere_and_nobody_else(chat, bot, letta):
    ada, bo, general = chat.user(), chat.user("bo"), chat.channel()
    step = call("list_events") | {"prompt_tokens": 625_000}
    for _ in range(2):
        assert chat.ask(bot, chat.dm(ada), ada, script(step, step, {"say": "ok"})).texts == ["ok"]
    calls = len(letta.model.requests())
    for channel in chat.dm(ada), general:
        assert SPENT in chat.ask(bot, channel, ada, "more").texts[0]
    assert SPENT in chat.command(bot, general, ada, "catchup")[0].text
    assert len(letta.model.requests()) == calls
    assert chat.ask(bot, general, bo, "hello").texts == ["ok"]


def test_learning_counts_and_a_purge_leaves_no_count_under_the_name(on_discord, bot, letta, scrubjay):
    ada = on_discord.user()
    letta.model.teach("I keep bees", message={"say": '{"kind":"social"}', "prompt_tokens": 3_000_000})
    assert on_discord.ask(bot, on_discord.dm(ada), ada, "I keep bees.").texts == ["ok"]
    bot.pass_time(120)
    assert SPENT in on_discord.ask(bot, on_discord.dm(ada), ada, "more").texts[0]
    scrubjay("purge", "--user", ada, "--yes", env=bot.env)
    assert [path for path in bot.files_holding(ada) if "usage" in path] == []


def test_learning_waits_for_the_next_day_once_the_share_is_spent(on_discord, bot, letta):
    ada = on_discord.user()
    bot.configure(dailyTokensPerUser=1)
    on_discord.ask(bot, on_discord.dm(ada), ada, "I keep bees.")
    bot.pass_time(120)
    assert letta.model.learning_requests() == []
    bot.configure(dailyTokensPerUser=1, admins=[ada])
    bot.pass_time(24 * 3600)
    assert letta.model.learning_requests("bees")


def test_a_catch_up_stops_when_the_share_is_spent(on_discord, bot, letta):
    ada, bo, general = on_discord.user(), on_discord.user("bo"), on_discord.channel()
    for number in range(90):
        on_discord.say(general, bo, f"news {number} " + "word " * 300)
    bot.configure(dailyTokensPerUser=1)
    assert "too many" in on_discord.command(bot, general, ada, "catchup")[0].text
    assert len(letta.model.summing_requests("news")) == 1


@pytest.mark.parametrize(
    ("settings", "server", "limit", "spent"),
    [
        ({}, None, 2_500_000, 111),
        ({"dailyTokenBudget": 5}, "A", 1, 111),
        ({"dailyTokenBudget": 0}, "A", 0, 111),
        ({"dailyTokenBudget": 0, "dailyTokensPerUser": 7}, "A", 7, 111),
        ({"dailyTokensPerUser": 0}, "A", 0, 111),
        ({"servers": {"A": {"dailyTokenBudget": 900}}}, "A", 90, 10),
        ({"servers": {"A": {"dailyTokenBudget": 900}}}, "B", 2_500_000, 101),
        ({"servers": {"A": {"dailyTokenBudget": 900}}, "dailyTokensPerUser": 7}, "A", 7, 10),
        ({"servers": {"A": {"dailyTokensPerUser": 3}}, "dailyTokensPerUser": 7}, "A", 3, 10),
        ({"servers": {"A": {"dailyTokensPerUser": 0}}}, None, 2_500_000, 101),
        ({"servers": {"B": {"admins": ["U1"]}}}, "A", 2_500_000, 11),
    ],
)
def test_which_limit_applies_and_what_counts_against_it(settings, server, limit, spent):
    settings, day = Settings(**settings), Day(people={"U1": {"dm": 1, "A": 10, "B": 100}, "U2": {"A": 5000}})
    assert (settings.of(server).daily_tokens_per_user, day.spent_by("U1", settings, server)) == (limit, spent)


def ask_at_once(chat, bot, user, count, *steps):
    return [chat.send(bot, chat.question(chat.channel(), user, script(*steps))) for _ in range(count)]


def held_back(bot):
    return [pending for pending in PendingTurns(bot.store).each() if pending.is_held_back]


@pytest.mark.slow
def test_many_questions_at_once_cannot_spend_the_budget_of_the_others(on_slack, bot, letta):
    bot.configure(learning=False)
    step = {"say": "ok", "prompt_tokens": 2_500_000, "gate": letta.model.gate()}
    questions = ask_at_once(on_slack, bot, on_slack.user(), 12, step)
    wait_until(lambda: len(held_back(bot)) == 12 - MAX_TURNS_AT_ONCE)
    letta.model.open()
    bot.idle()
    assert len(letta.model.requests()) == MAX_TURNS_AT_ONCE
    assert sum(SPENT in question.texts[0] for question in questions) == 12 - MAX_TURNS_AT_ONCE
    assert on_slack.ask(bot, on_slack.channel(), on_slack.user("bo"), "hello").texts == ["ok"]


def test_a_question_that_waits_is_answered_however_long_that_takes(chat, bot, letta):
    bot.configure(learning=False, stallSeconds=600)
    ada, step = chat.user(), {"say": "ok", "gate": letta.model.gate()}
    questions = ask_at_once(chat, bot, ada, MAX_TURNS_AT_ONCE + 1, step)
    wait_until(lambda: held_back(bot))

    def has_waited_long():
        bot.runtime.clock.advance(1)
        return any(job["round"] > MAX_ATTEMPTS for job in bot.jobs())

    wait_until(has_waited_long)
    assert [pending.attempts for pending in held_back(bot)] == [0]
    letta.model.open()
    wait_until(lambda: bot.runtime.clock.advance(1) or not bot.store.list(".state/inbox"))
    assert [question.texts for question in questions] == [["ok"]] * len(questions)


@pytest.mark.parametrize("case", ["admin", "no share", "dead workers"])
def test_nothing_waits_without_a_share_or_for_a_turn_whose_lease_has_run_out(on_discord, bot, letta, case):
    ada, step = on_discord.user(), {"say": "late", "gate": letta.model.gate()}
    bot.configure(**{"admin": {"admins": [ada]}, "no share": {"dailyTokensPerUser": 0}}.get(case, {}))
    ask_at_once(on_discord, bot, ada, MAX_TURNS_AT_ONCE, step)
    wait_until(lambda: len(letta.model.requests()) == MAX_TURNS_AT_ONCE)
    if case == "dead workers":
        for name in LEASES.keys(bot.store, "conversations"):
            bot.store.write(LEASES.path(name), b'{"owner": "dead", "expires": 1}')
    [question] = ask_at_once(on_discord, bot, ada, 1, {"say": "now"})
    wait_until(lambda: question.texts == ["now"], 20)
    letta.model.open()
