"""What an import keeps out, keeps apart, and lets an erasure find."""

import json
from zipfile import ZipFile

from scrubjay.storage.lease import Lease
from tests.importing.exports import as_zip, exported


def test_private_places_get_their_own_folders_and_their_names_go_nowhere(site, bot):
    chat = site.chat
    private, dm = chat.channel("takeover", private=True), chat.dm(site.ada)
    bot.run_schedule()
    site.say("in private", channel=private)
    site.say("in a DM", channel=dm)
    links = {"slack": "<#{}|takeover> or <#{}>", "discord": "<#{}> or <#{}>"}[chat.name]
    site.say(links.format(private, site.channel))

    site.run()

    assert site.files_holding("in private") == [f"{chat.folder(private)}/log.jsonl"]
    assert site.files_holding("in a DM") == [f"{chat.folder(dm)}/log.jsonl"]
    assert site.files_holding("takeover") == []
    assert site.texts() == [
        f"#{private} or #general" if chat.name == "slack" else f"<#{private}> or #general"
    ]


def test_denied_expired_and_closed_lines_stay_out(site):
    chat = site.chat
    bo, closed = chat.user("bo"), chat.channel("closed")
    site.say("kept")
    site.say("expired", days=11)
    site.say("denied", user=bo)
    site.say("closed", channel=closed)
    site.say("in a DM", channel=chat.dm(site.ada))
    site.configure(retentionDays=10, allowDms=False, deny={"users": [bo], "channels": [closed]})

    assert site.run() == (
        "3 channels: 1 new line, 0 already there. Left out: 2 in channels that the settings close "
        "1 from people in deny.users 1 older than retentionDays"
    )
    assert site.files_holding('"text"') == [f"{site.folder}/log.jsonl"]
    assert site.texts() == ["kept"]


def test_a_denied_server_stays_out_even_if_the_export_does_not_name_it(site, tmp_path):
    service = site.chat.service
    site.say("closed")
    site.configure(deny={"servers": [service.team_id if site.chat.name == "slack" else service.guild_id]})
    assert "1 in channels that the settings close" in site.run()
    files = {name: content for name, content in exported(site.chat).items() if name != "users.json"}
    assert "1 in channels that the settings close" in site.run(as_zip(tmp_path / "nameless.zip", files))


def test_a_discord_thread_is_closed_with_its_channel(discord_site):
    site = discord_site
    site.say("closed", channel=site.chat.service.thread(site.channel))
    site.configure(deny={"channels": [site.channel]})
    assert "1 in channels that the settings close" in site.run()


def test_broken_settings_stop_it(site):
    site.say("hello")
    site.store.write("settings.json", b'{"deny": ')
    assert "settings.json" in site.refusal(None)


def test_export_and_purge_find_imported_lines_and_they_stay_gone(site, tmp_path):
    chat = site.chat
    bo, dm = chat.user("bo"), chat.dm(site.ada)
    between_people = chat.dm(bo)
    site.say("secret in public")
    site.say("kept in public", user=bo)
    site.say("secret in a DM", channel=dm)
    site.say("secret answer", channel=dm, user=chat.bot_id)
    site.say("secret to bo", channel=between_people)
    site.say("kept from bo", channel=between_people, user=bo)
    site.run()
    # Purging a channel with such lines also erases what their author told the bot in DMs.
    assert site.files_holding("messageType") == [f"{chat.folder(dm)}/log.jsonl"]

    site.command("export", "--user", site.ada, "ada.zip", env=site.env)
    with ZipFile(tmp_path / "ada.zip") as archive:
        texts = {line["text"] for line in json.loads(archive.read("messages.json"))}
    assert texts == {"secret in public", "secret in a DM", "secret to bo"}

    site.command("purge", "--user", site.ada, "--yes", env=site.env)
    assert site.files_holding("secret") == []
    assert "0 new lines, 2 already there. Left out: 4 purged or forgotten" in site.run()

    site.command("purge", "--channel", site.folder, "--yes", env=site.env)
    site.run()
    assert site.files_holding("kept") == [f"{chat.folder(between_people)}/log.jsonl"]


def test_a_forgotten_message_stays_out(site):
    withheld = f"{site.folder}/{site.chat.id_of(site.say('forgotten'))}"
    site.store.write(".state/erased.json", json.dumps({"messages": [withheld]}).encode())
    assert "1 purged or forgotten" in site.run()
    assert site.texts() == []


def test_a_purge_while_the_export_is_read_is_not_undone(site, monkeypatch):
    site.say("secret")
    enter = Lease.__enter__

    def purge_first(lease):
        purged = {"people": {site.ada: "2999-01-01T00:00:00Z"}}
        site.store.write(".state/erased.json", json.dumps(purged).encode())
        return enter(lease)

    monkeypatch.setattr(Lease, "__enter__", purge_first)
    assert "1 purged or forgotten" in site.run()


def test_it_waits_for_a_backfill_or_a_rewrite_of_the_channel(site, monkeypatch):
    for module in "importing.writer", "erasure.rewrite":
        monkeypatch.setattr(f"scrubjay.{module}.WAIT_SECONDS", 0)
    site.say("hello")
    for name in f"backfill/{site.folder}", f"rewrites/{site.folder}/log.jsonl":
        with Lease(site.store, name, 30):
            assert "stayed busy. Run this again" in site.run(exits=1)
    assert site.texts() == []


def test_a_discord_channel_that_no_directory_lists_counts_as_private(discord_site):
    site = discord_site
    plans = site.chat.channel("plans")
    site.say(f"<#{site.channel}>/<#{plans}>, not #plans-b or https://example.com/#plans")
    site.run()
    assert site.texts() == [f"<#{site.channel}>/<#{plans}>, not #plans-b or https://example.com/#plans"]


def test_other_peoples_dms_cost_a_run_nothing_until_the_bot_answers_there(site, bot, monkeypatch):
    chat, bo = site.chat, site.chat.user("bo")
    theirs, with_bot = chat.dm(bo), chat.dm(site.ada)
    site.say("between people", channel=theirs, user=bo)
    site.say("a question", channel=with_bot)
    site.say("its answer", channel=with_bot, user=chat.bot_id)
    site.run()
    site.configure(retentionDays=30)
    jobs, put = [], bot.runtime.queue.put
    monkeypatch.setattr(bot.runtime.queue, "put", lambda job, *delay: jobs.append(job) or put(job, *delay))

    def kinds_of_a_run(*channels):
        jobs.clear()
        bot.run_schedule()
        return [{job.kind for job in jobs if chat.folder(each) in job.payload.values()} for each in channels]

    assert kinds_of_a_run(theirs, with_bot) == [{"retention"}, {"retention", "backfill"}]
    assert kinds_of_a_run(theirs) == [set()]
    assert theirs not in site.command("backfill", env=site.env).stdout

    chat.ask(bot, theirs, bo, "hello")
    assert "backfill" in kinds_of_a_run(theirs)[0]
