"""What an import keeps out, keeps apart, and lets an erasure find."""

import json
from zipfile import ZipFile

import pytest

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

    site.run(None, "--dms")

    assert site.files_holding("in private") == [f"{chat.folder(private)}/log.jsonl"]
    assert site.files_holding("in a DM") == [f"{chat.folder(dm)}/log.jsonl"]
    assert site.files_holding("takeover") == []
    assert site.texts() == [
        f"#{private} or #general" if chat.name == "slack" else f"<#{private}> or #general"
    ]


def test_dms_between_people_are_left_out_and_counted_unless_they_are_asked_for(site):
    chat, bo, cy = site.chat, site.chat.user("bo"), site.chat.user("cy")
    with_bot, theirs, with_command = chat.dm(site.ada), chat.dm(bo), chat.dm(cy)
    for channel, speakers in {
        with_bot: [site.ada, chat.bot_id],
        theirs: [bo, site.ada],
        with_command: [cy, site.ada, chat.bot_id],
    }.items():
        for speaker in speakers:
            site.say("hello" if channel == with_bot else "secret", channel=channel, user=speaker)

    assert "2 new lines, 0 already there. Left out: 5 in DMs between people, which --dms" in site.run()
    assert site.texts(with_bot) == ["hello", "hello"] and site.files_holding("secret") == []
    assert [path for path in site.store.list("") if theirs in path] == []
    assert "5 new lines, 2 already there." in site.run(None, "--dms")


@pytest.mark.parametrize("listed_in", ["dms.json", "mpims.json"])
def test_slacks_list_of_members_says_whose_dm_it_is(slack_site, tmp_path, listed_in):
    site, bot_id = slack_site, slack_site.chat.bot_id
    asks, answer = {"ts": "1700000000.000100", "user": site.ada}, {"ts": "1700000001.000100", "user": bot_id}
    files = exported(site.chat) | {
        listed_in: [
            {"id": "D0000OURS", "name": "D0000OURS", "members": [site.ada, bot_id]},
            {"id": "D00THEIRS", "name": "D00THEIRS", "members": [site.ada, site.chat.user("bo")]},
        ],
        "D0000OURS/2023-11-14.json": [asks | {"text": "never answered"}],
        "D00THEIRS/2023-11-14.json": [asks | {"text": "secret"}, answer | {"text": "a command's answer"}],
    }
    assert "2 in DMs between people" in site.run(as_zip(tmp_path / "members.zip", files))
    assert site.files_holding('"text"') == ["D0000OURS/log.jsonl"]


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
    site.run(None, "--dms")
    # Purging a channel with such lines also erases what their author told the bot in DMs.
    assert site.files_holding("messageType") == [f"{chat.folder(dm)}/log.jsonl"]

    site.command("export", "--user", site.ada, "ada.zip", env=site.env)
    with ZipFile(tmp_path / "ada.zip") as archive:
        texts = {line["text"] for line in json.loads(archive.read("messages.json"))}
    assert texts == {"secret in public", "secret in a DM", "secret to bo"}

    site.command("purge", "--user", site.ada, "--yes", env=site.env)
    assert site.files_holding("secret") == []
    assert "0 new lines, 2 already there. Left out: 4 purged or forgotten" in site.run(None, "--dms")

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
    for module in "admin.importing.writer", "storage.rewrite":
        monkeypatch.setattr(f"scrubjay.{module}.WAIT_SECONDS", 0)
    site.say("hello")
    for name in f"backfill/{site.folder}", f"rewrites/{site.folder}/log.jsonl":
        with Lease(site.store, name, 30):
            assert "stayed busy. Run this again" in site.run(exits=1)
    assert site.texts() == []


def test_a_discord_channel_that_no_directory_lists_counts_as_private(discord_site):
    site = discord_site
    plans = site.chat.channel("plans")
    site.say(said := f"<#{site.channel}>/<#{plans}>, not `#plans-b`, C#, #12 or https://example.com/#plans")
    site.run()
    assert site.texts() == [said]


@pytest.mark.parametrize("rest", ["backfill", "exact export"])
def test_a_private_channel_outside_the_export_is_never_named(discord_site, bot, tmp_path, rest):
    site = discord_site
    private, public = site.chat.channel("takeover", private=True), site.chat.channel("news")
    bot.run_schedule()
    site.say(f"see <#{private}>", days=4)
    site.say("", days=3, message_snapshots=[{"message": {"content": f"(<#{private}>)"}}])
    site.say("#winning", days=2)
    site.say(f"see <#{public}>")

    def one_channel(**options):
        files = exported(site.chat, **options)
        return as_zip(tmp_path / "one.zip", {name: files[name] for name in files if site.channel in name})

    assert "3 that may name a private channel" in site.run(one_channel())
    assert site.texts() == ["see #news"]
    site.backfill() if rest == "backfill" else site.run(one_channel(markdown=False))
    assert site.texts()[1:] == [f"see <#{private}>", f"(forwarded) (<#{private}>)", "#winning"]
    assert site.files_holding("takeover") == []


def test_other_peoples_dms_cost_a_run_nothing_until_the_bot_answers_there(site, bot, monkeypatch):
    chat, bo = site.chat, site.chat.user("bo")
    theirs, with_bot = chat.dm(bo), chat.dm(site.ada)
    site.say("between people", channel=theirs, user=bo)
    site.say("a question", channel=with_bot)
    site.say("its answer", channel=with_bot, user=chat.bot_id)
    site.run(None, "--dms")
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
