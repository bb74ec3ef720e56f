"""Calls that wait for a person."""

import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from scrubjay.tools.runner import WAITING
from tests.acting.office import Office, arguments_on
from tests.letta_peer.agent import call, everything, remember, script
from tests.standins.discord_world import VIEW_CHANNEL

ORDER = call("order", item="acorns")


def test_a_call_waits_for_its_click_and_is_reported_in_the_same_conversation(chat, install):
    here = Office(chat, *install)
    assert here.ask(ORDER, text="pelican") == [{"result": WAITING}]
    [card] = here.cards(user=here.bob)
    assert (chat.labels(card), arguments_on(card), here.calls) == (
        ["Approve", "Deny"],
        {"item": "acorns"},
        [],
    )
    assert "order" in card.text

    here.click(card)
    assert here.calls == ["order acorns"] and "Parcel 4711" in here.told()
    assert "pelican" in everything(here.model.requests()[-1])
    assert "Approved" in card.text and "by ada" in card.text and not chat.labels(card)
    answer, report = [each for each in chat.own_in(here.general) if each.text == "ok"]
    assert answer.get("thread_ts") == report.get("thread_ts")


def test_a_denial_is_reported_and_final(here):
    here.ask(ORDER)
    [card] = here.cards()
    late = here.chat.service.click(card, here.admin, "Approve")
    here.click(card, "Deny")
    assert "denied, and did not run" in here.told()
    here.chat.service.deliver(f"{here.bot.url}/{here.chat.name}", late)
    here.bot.idle()
    assert here.calls == [] and "Denied" in card.text and "by ada" in card.text
    assert "decided already" in here.chat.private_texts(here.admin)[-1]


def test_only_the_asker_or_an_admin_may_click(here):
    here.ask(ORDER, call("refund", item="acorns"))
    order, refund = here.cards()
    for card, user, who in (order, here.bob, "the person who asked"), (refund, here.ada, "an admin"):
        for label in "Approve", "Deny":
            here.click(card, label, user)
            assert f"Only {who}" in here.chat.private_texts(user)[-1]
    assert here.calls == [] and here.cards() == [order, refund]
    here.click(order, user=here.admin)
    here.click(refund, user=here.admin)
    assert here.calls == ["order acorns", "refund acorns"] and "by root" in refund.text
    assert "from ada" in here.told()


def test_in_a_private_question_all_of_it_is_private(here):
    assert "ask in a channel" in here.ask(call("refund", item="acorns"), private=True)[0]["error"]
    here.ask(ORDER, private=True)
    assert here.cards(user=here.bob) == []
    answers = here.chat.private_texts(here.ada).count("ok")
    here.click(here.cards()[0])
    assert here.calls == ["order acorns"] and here.chat.private_texts(here.ada).count("ok") == answers + 1
    assert here.chat.public_texts(here.general) == [] and not here.bot.context(here.chat.folder(here.general))


def test_a_private_reminders_card_comes_by_dm_and_works_there(here, clock):
    soon = (clock.now() + timedelta(minutes=5)).isoformat()
    here.ask(call("schedule_event", text="buy" + script(ORDER), at=soon), private=True)
    here.bot.pass_time(400)
    here.bot.idle()
    answers = here.chat.private_texts(here.ada).count("ok")
    here.click(here.cards(here.chat.dm(here.ada))[0])
    assert here.calls == ["order acorns"] and here.chat.private_texts(here.ada).count("ok") == answers + 1
    assert here.chat.public_texts(here.general) == []


def test_arguments_stay_plain_text_and_long_ones_can_be_read_whole(here):
    item = "``` **x** @everyone \u202eevil\u200b \U000e0041 [a](b) é"
    here.ask(call("order", item=item), call("order", item="x" * 1900 + "END"))
    plain, long = here.cards()
    shown = plain.text.replace("&amp;", "&")
    assert (
        plain.text.count("```") == 2
        and shown.replace("é", "").isascii()
        and arguments_on(plain) == {"item": item}
    )
    [(name, data)] = here.chat.files(here.general, here.ada)
    assert name in long.text and json.loads(data) == {"item": "x" * 1900 + "END"}


def test_it_survives_a_restart_and_expires_after_a_day(here, start, clock):
    here.ask(ORDER, call("order", item="pears"))
    first, second = here.cards()
    here.bot.runtime.queue.close()
    clock.advance(23 * 3600)
    here.bot = start()
    here.click(first)
    assert here.calls == ["order acorns"] and "Parcel" in here.told()
    clock.advance(2 * 3600)
    here.click(second)
    assert here.calls == ["order acorns"] and "Expired" in second.text and here.cards() == []


@pytest.mark.parametrize(
    "change",
    ["asker denied", "admin dismissed", "channel closed", "channel opened", "asker left", "tool gone"],
)
def test_access_is_checked_again_at_the_click(guild, discord, start, change):
    room = discord.channel(private=True, members=[guild.ada, guild.admin])
    guild.ask(ORDER, where=room)
    match change:
        case "asker denied":
            guild.configure(deny={"users": [guild.ada]})
        case "admin dismissed":
            guild.bot.configure()
        case "channel closed":
            guild.configure(deny={"channels": [room]})
        case "channel opened":
            discord.overwrite(room, discord.guild_id, allow=VIEW_CHANNEL)
        case "asker left":
            discord.overwrite(room, guild.ada, deny=VIEW_CHANNEL)
        case "tool gone":
            guild.bot.runtime.queue.close()
            env, guild.bot = guild.bot.env, start(SCRUBJAY_TOOLS="")
            guild.bot.env = env
    guild.click(guild.cards(room)[0], user=guild.admin)
    assert guild.calls == [] and len(guild.model.requests()) == 2 and guild.chat.private_texts(guild.admin)


def test_many_clicks_on_two_workers_make_one_call_and_one_report(here, start):
    here.ask(ORDER)
    [card] = here.cards()
    bots, service = [here.bot, start()], here.chat.service
    clicks = [(bots[n % 2], service.click(card, [here.ada, here.admin][n // 2], "Approve")) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: service.deliver(f"{each[0].url}/{here.chat.name}", each[1]), clicks * 2))
    here.bot.idle()
    assert here.calls == ["order acorns"] and len(here.model.requests("Parcel")) == 1


def test_the_call_is_reported_when_the_model_fails_or_the_budget_is_spent(guild):
    guild.ask(ORDER)
    guild.configure(dailyTokenBudget=1)
    guild.model.follow(refuse="Parcel")
    guild.click(guild.cards()[0])
    assert (
        guild.calls == ["order acorns"]
        and "That call was approved" in guild.chat.public_texts(guild.general)[-1]
    )


def test_approvals_do_not_chain_past_the_askers_share(guild, monkeypatch):
    guild.ask(ORDER)
    steps = iter([call("order", item="more"), {"say": "done"}])
    monkeypatch.setattr("tests.scripted.model.next_step", lambda *_: next(steps))
    guild.configure(dailyTokensPerUser=1)
    guild.click(guild.cards()[0])
    assert len(guild.calls) == 1 and "budget is spent" in everything(guild.model.requests()[-1])


def test_one_turn_asks_once_for_each_call_and_for_five_at_most(guild):
    results = guild.ask(ORDER, *(call("order", item=item) for item in ("acorns", "b", "c", "d", "e", "f")))
    assert len(guild.cards()) == 5 and "error" in results[-1]


def test_a_waiting_call_is_exported_and_purged(guild, scrubjay, monkeypatch, tmp_path):
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 0)
    guild.ask(call("order", item="quokka"))
    scrubjay("export", "--user", guild.ada, "ada.zip", env=guild.bot.env)
    with zipfile.ZipFile(tmp_path / "ada.zip") as archive:
        assert any(b"quokka" in archive.read(name) for name in archive.namelist() if "records" in name)
    scrubjay("purge", "--user", guild.ada, "--yes", env=guild.bot.env)
    assert guild.bot.files_holding("quokka") == []
    guild.click(guild.cards()[0])
    assert guild.calls == [] and "expired" in guild.chat.private_texts(guild.ada)[-1]


def test_forgetting_a_fact_withdraws_a_call_that_holds_it(guild):
    guild.ask(remember("has a pet quokka"))
    guild.ask(call("order", item="quokka feed"), user=guild.ada, where=(dm := guild.chat.dm(guild.ada)))
    [card] = guild.cards(dm)
    offer = guild.chat.command(guild.bot, guild.general, guild.ada, "memory forget")[-1]
    guild.chat.press(guild.bot, offer, guild.ada)
    guild.click(card)
    assert guild.calls == [] and guild.bot.store.list(".state/approvals") == []
