"""/health says why questions fail, calls no model to find out, and recovers by itself."""

import pytest
from cachetools import cached

from scrubjay.app import health
from scrubjay.models.outages import PASSING_SECONDS
from scrubjay.turn.endings import APOLOGY
from tests.cli.commands import scrubjay
from tests.letta_peer.agent import call, script
from tests.playground.served import serving
from tests.review.console import console_on

__all__ = ["scrubjay"]


def faults(bot):
    response = bot.health()
    found = {name: check["detail"] for name, check in response.json()["checks"].items() if not check["ok"]}
    assert response.status_code == (503 if found else 200)
    return found


def ask(chat, bot, step, user=None):
    user = user or chat.user()
    return chat.ask(bot, chat.dm(user), user, "hello" + script(step)).texts


@pytest.mark.both_agents
@pytest.mark.parametrize(("status", "cause"), [(401, "Check the model's key"), (500, "HTTP 500")])
def test_another_process_names_a_failing_model_until_it_answers(on_discord, start, letta, status, cause):
    worker, checker = start(), start()
    assert ask(on_discord, worker, {"status": status}) == [APOLOGY]
    calls = len(letta.model.requests())
    assert cause in faults(checker)["model"]
    assert not checker.post("/scheduled").json()["checks"]["model"]["ok"]
    assert len(letta.model.requests()) == calls
    assert ask(on_discord, worker, {"say": "back"}) == ["back"]
    assert faults(checker) == {}


@pytest.mark.slow
def test_the_console_names_a_refused_key(on_discord, bot, env, tmp_path):
    ask(on_discord, bot, {"status": 401})
    with console_on(tmp_path, {"SCRUBJAY_WORKSPACE": env["SCRUBJAY_WORKSPACE"]}) as console:
        check = console.get("health")["checks"]["model"]
    assert not check["ok"] and "Check the model's key" in check["detail"]


def test_the_doctors_own_call_clears_an_outage(on_discord, bot, letta, scrubjay):
    ask(on_discord, bot, {"status": 401})
    letta.model.follow(attentive=True)
    printed = scrubjay("doctor", env=bot.env, exits=1).stdout
    assert "Check the model's key" not in printed and faults(bot) == {}


@pytest.mark.parametrize(("status", "lasts"), [(401, True), (402, True), (429, False), (503, False)])
def test_with_no_further_question_only_a_fault_that_needs_the_operator_lasts(
    on_discord, bot, clock, status, lasts
):
    ask(on_discord, bot, {"status": status})
    assert "model" in faults(bot)
    clock.advance(PASSING_SECONDS)
    assert ("model" in faults(bot)) is lasts


def test_one_refused_question_is_no_outage_and_the_providers_words_are_never_shown(on_discord, bot):
    ask(on_discord, bot, {"status": 400})
    assert faults(bot) == {}
    ask(on_discord, bot, {"status": 400}, on_discord.user("bo"))
    assert "HTTP 400" in faults(bot)["model"]
    assert "scripted failure" not in bot.health().text


def test_a_silent_model_is_an_outage_and_a_turn_that_runs_out_of_steps_is_not(on_discord, bot):
    bot.configure(stallSeconds=1, maxToolSteps=1)
    ask(on_discord, bot, {"sleep": 5})
    assert "silent" in faults(bot)["model"]
    ada, steps = on_discord.user(), script(call("list_events"), call("list_events"))
    assert "more steps" in on_discord.ask(bot, on_discord.dm(ada), ada, steps).texts[0]
    assert faults(bot) == {}


def test_a_question_that_is_turned_away_does_not_clear_an_outage(on_discord, bot):
    ask(on_discord, bot, {"status": 401})
    bot.configure(allowDms=False)
    ask(on_discord, bot, {"say": "unheard"})
    assert "model" in faults(bot)


def test_a_servers_own_model_is_reported_while_it_is_set(on_discord, bot):
    bot.configure(servers={on_discord.server: {"model": "openai/other"}})
    on_discord.ask(bot, on_discord.channel(), on_discord.user(), script({"status": 404}))
    ask(on_discord, bot, {"say": "the agent's own works"})
    assert "openai/other" in faults(bot)["model"]
    bot.configure()
    assert faults(bot) == {}


@pytest.mark.parametrize(("status", "is_outage"), [(503, True), (400, False)])
def test_a_learning_pass_finds_an_outage_and_its_end(on_discord, bot, letta, status, is_outage):
    ada = on_discord.user()
    letta.model.teach("I keep bees", message={"status": status})
    on_discord.ask(bot, on_discord.dm(ada), ada, "I keep bees.")
    bot.pass_time(600)
    assert len(letta.model.learning_requests()) > 1
    assert ("model" in faults(bot)) is is_outage
    letta.model.teach("I keep bees", message={"say": '{"kind":"social"}'})
    bot.pass_time(1800)
    assert faults(bot) == {}


def test_tombstones_that_are_cut_short_are_named_before_anyone_asks(bot):
    bot.store.write(".state/erased.json", b'{"people": {"1')
    assert "erased.json is damaged" in faults(bot)["store"]
    bot.store.write(".state/erased.json", b'{"people": {}}')
    assert faults(bot) == {}


def test_one_persons_damaged_record_is_named_by_its_kind_until_it_is_mended(on_discord, bot):
    ada = on_discord.user()
    path = f".state/preferences/discord/{ada}.json"
    bot.store.write(path, b'{"is_pau')
    on_discord.ask(bot, on_discord.dm(ada), ada, "I keep bees.")
    assert ".state/preferences is damaged" in faults(bot)["store"]
    assert ada not in bot.health().text
    bot.store.write(path, b"{}")
    assert faults(bot) == {}
    assert bot.store.list(".state/blocking") == []


def test_a_revoked_token_is_named_and_strangers_cannot_make_the_bot_keep_sending_it(chat, bot, monkeypatch):
    checks = {}
    monkeypatch.setattr(health, "_token_fault_lately", cached(checks)(health._token_fault_lately.__wrapped__))
    token, chat.service.token = chat.service.token, "another"
    assert "_TOKEN to a valid one" in faults(bot)[chat.name]
    assert token not in bot.health().text
    assert len(chat.service.calls) == 1
    chat.service.token = token
    checks.clear()
    assert faults(bot) == {}
    assert bot.health().json()["checks"][chat.name]["detail"] == f"{chat.name.title()} accepts the token."


def test_an_install_that_no_longer_connects_ignores_a_connections_fault(start):
    connecting = start(SCRUBJAY_CONNECT="1")
    connecting.store.write(".state/connections.json", b'{"faults": {"slack": "Slack refused."}}')
    assert set(faults(connecting)) == {"connections"}
    assert faults(start()) == {}


def test_one_persons_refused_questions_are_no_outage_and_a_purge_forgets_who_asked(on_discord, bot, scrubjay):
    ada = on_discord.user()
    for _ in range(3):
        ask(on_discord, bot, {"status": 403}, ada)
    assert faults(bot) == {} and ".state/outages.json" in bot.files_holding(ada)
    scrubjay("purge", "--user", ada, "--yes", env=bot.env)
    assert ".state/outages.json" not in bot.files_holding(ada)


@pytest.mark.parametrize("status", [401, 500, 503])
def test_a_model_that_is_down_is_named_when_only_one_person_asks(on_discord, bot, status):
    ada = on_discord.user()
    for _ in range(2):
        ask(on_discord, bot, {"status": status}, ada)
    assert f"HTTP {status}" in faults(bot)["model"]
    assert ".state/outages.json" not in bot.files_holding(ada)


def test_an_outage_does_not_outlive_a_change_of_lettas_settings(on_discord, bot, start):
    ask(on_discord, bot, {"status": 401})
    assert "model" in faults(start())
    assert "model" not in faults(start(LETTA_API_KEY="another-key-0123456789"))


@pytest.mark.server
def test_nor_a_start_of_serve(on_discord, bot, env, tmp_path):
    ask(on_discord, bot, {"status": 401})
    assert "model" in faults(bot)
    with serving(tmp_path, **env):
        assert faults(bot) == {}
