"""The record of an approval says who decided it."""

import json
import zipfile

import pytest

from scrubjay.storage.queues import failed
from tests.letta_peer.agent import call


def decide(here, label="Approve"):
    """An admin decides Ada's call. Returns the bot's report."""
    here.ask(call("order", item="quokka"))
    here.click(*here.cards(), label, here.admin)
    return here.chat.own_in(here.general)[-1]


@pytest.mark.parametrize(("label", "verdict"), [("Approve", "approved"), ("Deny", "denied")])
def test_why_and_the_context_name_the_admin_who_decided(here, scrubjay, label, verdict):
    link = here.chat.link(here.general, here.chat.id_of(decide(here, label)))
    shown = " ".join(scrubjay("why", link, env=here.bot.env).output.split())
    assert f"asked for by ada ({here.ada}) and {verdict} by root ({here.admin})" in shown
    assert "@root decided that" in shown and "@root decided that" in here.told()
    [line] = [each for each in here.bot.context(here.chat.folder(here.general)) if each["type"] == "decision"]
    assert (line["user"], line["approved"]) == (here.admin, label == "Approve")


def test_the_deciders_export_has_the_decision_and_the_askers_does_not_have_their_id(
    guild, scrubjay, tmp_path
):
    def export(user):
        scrubjay("export", "--user", user, f"{user}.zip", env=guild.bot.env)
        with zipfile.ZipFile(tmp_path / f"{user}.zip") as archive:
            return {name: archive.read(name).decode() for name in archive.namelist()}

    decide(guild)
    [line] = json.loads(export(guild.admin)["messages.json"])
    assert (line["type"], line["approved"]) == ("decision", True)
    assert guild.admin not in "".join(export(guild.ada).values())


@pytest.mark.parametrize("is_set_aside", [False, True])
def test_a_purge_of_the_decider_leaves_neither_their_id_nor_their_name(
    guild, scrubjay, monkeypatch, is_set_aside
):
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 0)
    guild.ask(call("order", item="quokka"))
    if is_set_aside:
        monkeypatch.setattr("scrubjay.turn.drain.MAX_ATTEMPTS", 0)
    guild.click(*guild.cards(), user=guild.admin)
    assert len(list(failed.failed_jobs(guild.bot.store))) == is_set_aside
    scrubjay("purge", "--user", guild.admin, "--yes", env=guild.bot.env)
    assert sorted(guild.bot.files_holding(guild.admin)) == [".state/erased.json", "settings.json"]
    assert guild.bot.files_holding("root") == []
