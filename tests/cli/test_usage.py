import json
from datetime import timedelta

import pytest

from scrubjay.app.review.prices import dollars_for
from scrubjay.core.chat import Person, now
from scrubjay.core.config import PROVIDERS
from scrubjay.models.agent import Usage
from scrubjay.models.usage import USAGE, Account, Tally, Tokens
from scrubjay.platforms.directory import Directory
from scrubjay.storage.folder import FolderStore
from tests.letta_peer.agent import script


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path / "workspace")


def count(store, days_ago, turn, channel, person, tokens, seconds=None):
    failed = seconds is None
    tally = Tally(
        turns=1, tokens=tokens, errors=failed, timed_turns=not failed, seconds_to_first_words=seconds or 0
    )
    record = USAGE.at(store, now().date() - timedelta(days=days_ago))
    record.update(lambda day: day.count(turn, Account("T1", channel, person), tally))


def test_it_sums_by_day_channel_and_person_and_averages_only_turns_that_spoke(scrubjay, store):
    count(store, 40, "a", "C1", "U1", 7, 9.0)
    count(store, 2, "b", "C1", "U1", 1000, 1.0)
    count(store, 0, "c", "C1", "U1", 2000, 2.0)
    count(store, 0, "d", "discord/1/2", "3", 5000)
    Directory(store, "slack").add([Person(id="U1", name="ada", display_name="A\x1b[2J\nda")], {})
    Directory(store, "discord").add([], {"2": "general"})

    report = json.loads(scrubjay("usage", "--json").stdout)
    assert list(report["total"].values()) == [3, 8000, 0, 8000, 1, 1.5]
    assert [(row["turns"], row["tokens"]) for row in report["day"]] == [(1, 1000), (2, 7000)]
    assert [list(row.values()) for row in report["channel"]] == [
        ["discord/1/2", "general", 1, 5000, 0, 5000, 1, None],
        ["C1", None, 2, 3000, 0, 3000, 0, 1.5],
    ]
    assert scrubjay("usage", "--by", "person", "--days", "41").stdout.splitlines() == [
        "Person         Turns  Tokens     Cost  Errors  First words",
        "3                  1   5,000  unknown       1            -",
        "A\ufffd[2J da (U1)      3   3,007  unknown       0        4.0 s",
        "Total              4   8,007  unknown       1        4.0 s",
        "",
        "Cost of answers and learning, at list prices: unknown.",
        "An earlier release counted 8,007 tokens without their model, so they have no price.",
    ]


def test_a_real_turn_is_counted(scrubjay, bot, on_slack):
    assert "No turns" in scrubjay("usage", env=bot.env).stdout
    person = on_slack.user("ada")
    on_slack.ask(bot, on_slack.channel("general"), person, "hello")
    [row] = json.loads(scrubjay("usage", "--json", env=bot.env).stdout)["person"]
    assert (row["id"], row["turns"], row["errors"]) == (person, 1, 0)
    assert min(row["tokens"], row["secondsToFirstWords"]) > 0


def test_by_server_it_has_names_and_input_apart_from_output(scrubjay, bot, on_slack, on_discord):
    step = script({"say": "hi", "prompt_tokens": 700})
    for chat in on_slack, on_discord, on_discord:
        chat.ask(bot, chat.channel(), chat.user(), "hello" + step, private=chat is on_slack)
    bot.run_schedule()
    rows = json.loads(scrubjay("usage", "--by", "server", "--json", env=bot.env).stdout)["server"]
    assert [(r["id"], r["name"], r["turns"], r["inputTokens"], r["outputTokens"]) for r in rows] == [
        (on_discord.server, "Aviary", 2, 1400, 10),
        (on_slack.server, "Aviary", 1, 700, 5),
    ]
    heading, first, _, total, *_ = scrubjay("usage", "--by", "server", env=bot.env).stdout.splitlines()
    assert heading.split()[-3:] == ["Input", "Cached", "Output"]
    assert total.split()[-3:] == ["2,100", "0", "15"]
    assert first.startswith(f"Aviary ({on_discord.server})")


def test_a_day_in_format_1_is_by_server_as_far_as_its_folders_say(scrubjay, store):
    old = {"discord/1/2": {"3": {"turns": 1, "tokens": 50}}, "C1": {"U1": {"turns": 2, "tokens": 20}}}
    for days_ago in 0, 1:
        store.write(
            USAGE.path(now().date() - timedelta(days=days_ago)), json.dumps({"channels": old}).encode()
        )
    count(store, 0, "a", "C1", "U1", 7)
    rows = json.loads(scrubjay("usage", "--json").stdout)["server"]
    assert [(row["id"], row["tokens"]) for row in rows] == [("unknown", 90), ("1", 50), ("T1", 7)]


MILLION = 1_000_000


@pytest.mark.parametrize(
    ("model", "date", "cache", "dollars"),
    [
        ("anthropic/claude-haiku-4-5", "2026-01-01", {}, 1 + 5),
        ("anthropic/claude-haiku-4-5", "2026-01-01", {"cache_read": MILLION}, 0.1 + 5),
        ("anthropic/claude-haiku-4-5", "2026-01-01", {"cache_write": MILLION}, 1.25 + 5),
        # A day's million tokens are not one prompt of over 200,000.
        ("anthropic/claude-sonnet-4-5-20250929", "2026-01-01", {}, 3 + 15),
        ("openai/gpt-4o", "2026-01-01", {"cache_write": MILLION}, 2.5 + 10),
        ("openai/o3", "2025-06-01", {}, 10 + 40),
        ("openai/o3", "2025-07-01", {}, 2 + 8),
        ("google_ai/gemini-2.0-flash", "2026-01-01", {}, 0.1 + 0.4),
        ("openrouter/anthropic/claude-haiku-4.5", "2026-01-01", {}, 1 + 5),
        ("openai-compatible/gpt-4o", "2026-01-01", {}, None),
        ("openai-proxy/gpt-4o", "2026-01-01", {}, None),
        ("lmstudio_openai/gpt-4o", "2026-01-01", {}, None),
        ("ollama/mistral:latest", "2026-01-01", {}, None),
        ("anthropic/unheard-of", "2026-01-01", {}, None),
        ("", "2026-01-01", {}, None),
    ],
)
def test_the_price_of_a_million_tokens_in_and_a_million_out(model, date, cache, dollars):
    assert dollars_for(Tokens(input=MILLION, output=MILLION, **cache), model, date) == pytest.approx(dollars)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_default_model_has_a_price(provider):
    model = f"{provider}/{PROVIDERS[provider].default_model}"
    assert dollars_for(Tokens(input=1), model, str(now().date())) > 0


def test_a_turn_costs_what_its_servers_model_does_and_the_total_has_learning(
    scrubjay, bot, on_slack, on_discord
):
    haiku = "anthropic/claude-haiku-4-5"
    bot.configure(servers={on_slack.server: {"model": haiku}, on_discord.server: {"model": "ollama/own:1b"}})
    for chat in on_slack, on_discord:
        step = script({"say": "hi", "prompt_tokens": 3000, "cached_tokens": 2000})
        chat.ask(bot, chat.channel(), chat.user(), "hello" + step)
    learned = Tally.of_call(haiku, Usage(2 * MILLION, 0)) + Tally(turns=1)
    USAGE.at(bot.store, now().date()).update(
        lambda day: day.count_learning("a", Account("T", "C", "U"), learned)
    )

    report = json.loads(scrubjay("usage", "--json", env=bot.env).stdout)
    assert {row["id"]: (row["dollars"], row["unpricedTokens"]) for row in report["server"]} == {
        on_slack.server: ((1000 * 1 + 2000 * 0.1 + 5 * 5) / MILLION, 0),
        on_discord.server: (0, 3005),
    }
    assert (report["dollars"], report["unpricedModels"]) == (2.001225, ["ollama/own:1b"])
    printed = scrubjay("usage", "--by", "server", env=bot.env).stdout
    assert all(cell in printed for cell in ("   $0.0012 ", " unknown ", " at least $0.0012 ", " $2.00 "))
    assert printed.splitlines()[-2:] == [
        "Cost of answers and learning, at list prices: at least $2.00.",
        "No price is known for ollama/own:1b (3,005 tokens).",
    ]
