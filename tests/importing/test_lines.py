"""What an import logs, and that it logs it once."""

import pytest

from scrubjay.admin.importing import writer
from scrubjay.memory.history.log import ChannelLog
from scrubjay.platforms.directory import Directory
from scrubjay.storage import journal
from scrubjay.storage.bucket import BucketStore
from scrubjay.storage.folder import FolderStore
from tests.importing.exports import as_folder, as_zip, exported


def without_stamps(lines):
    return [{key: value for key, value in line.items() if key != "loggedAt"} for line in lines]


def test_the_lines_are_those_of_a_backfill(site):
    chat, is_slack = site.chat, site.chat.name == "slack"
    bo = chat.user("bo", **({} if is_slack else {"global_name": "Bo B."}))
    root = site.say(f"<@{chat.bot_id}> ask <@{bo}>, café", days=5)
    site.say("an answer", days=4, user=chat.bot_id)
    if is_slack:
        site.say("a &lt;b&gt; &amp; <https://example.com|c>", days=3, user=bo, thread_ts=root["ts"])
        site.say("joined", subtype="channel_join")
        site.say("beep", bot_id="B0OTHER")
    else:
        site.say("a reply", days=3, user=bo, reply_to=root, sticker_items=[{"name": "wave"}])
        site.say("", days=2.5, message_snapshots=[{"message": {"content": "passed on"}}])
        site.say("see", days=2, embeds=[{"title": "Title", "description": "Words"}])
        site.say("a slash command's answer", days=1.5, user=chat.bot_id, type=20)
        site.say("joined", type=7)
        site.say("beep", user=chat.user("robot", bot=True))
    site.start_log()
    site.backfill()
    fetched = site.lines(site.folder)
    assert f"1 channel: 0 new lines, {len(fetched)} already there." in site.run()

    site.store.delete(f"{site.folder}/log.jsonl")
    calls = len(chat.service.calls)
    said = site.run()

    assert without_stamps(site.lines(site.folder)) == sorted(without_stamps(fetched), key=lambda x: x["date"])
    assert site.texts()[:2] == ["ask @bo, café", "an answer"]
    assert said == (
        f"1 channel: {len(fetched)} new lines, 0 already there. "
        "Left out: 1 notices, such as joins and pins 1 from other bots"
    )
    assert len(chat.service.calls) == calls
    assert "café" in site.command("search", site.folder, "café", env=site.env).output


def test_twice_and_then_a_backfill_add_nothing(site):
    site.say("first", days=3)
    site.say("second", days=2)
    site.run()
    once = site.store.read(f"{site.folder}/log.jsonl")
    assert "0 new lines, 2 already there" in site.run()
    assert site.store.read(f"{site.folder}/log.jsonl") == once

    site.say("third")
    site.backfill()
    assert site.texts() == ["first", "second", "third"]


def test_a_line_is_found_however_far_back_it_is_and_a_torn_line_spoils_no_other(site, monkeypatch):
    monkeypatch.setattr(journal, "MAX_SEARCH_BYTES", 200)
    for number in range(20):
        site.say(f"line {number}", days=30 - number)
    site.run()
    path = f"{site.folder}/log.jsonl"
    site.store.write(path, site.store.read(path).data + b'{"torn')
    site.say("later")
    assert "1 new line, 20 already there" in site.run()
    assert "0 new lines, 21 already there" in site.run()


@pytest.mark.parametrize("kept_in", ["folder", "bucket"])
def test_what_the_bot_logs_meanwhile_is_not_logged_again(chat, open_site, kept_in, request, monkeypatch):
    changes, kind = {}, FolderStore
    if kept_in == "bucket":
        storage, kind = request.getfixturevalue("storage"), BucketStore
        monkeypatch.setitem(BucketStore.__init__.__kwdefaults__, "write_interval", storage.write_interval)
        changes = storage.env
    site = open_site(chat, **changes)
    messages = [site.say(f"line {number}", days=40 - number) for number in range(30)]
    monkeypatch.setattr(writer, "BATCH_BYTES", 2000)
    append, racing, appends = kind.append, [messages[1], messages[25]], []

    def append_after_the_bot(store, path, data, *, expect):
        appends.append(path)
        if racing and b'"line ' in data:
            with ChannelLog(site.store, site.folder) as log:
                log.add([{"ts": chat.id_of(racing.pop()), "date": "2020-01-01T00:00:00Z", "text": "live"}])
        append(store, path, data, expect=expect)

    monkeypatch.setattr(kind, "append", append_after_the_bot)
    assert "28 new lines, 2 already there" in site.run()
    assert site.texts() == ["live", "live", *(f"line {n}" for n in range(30) if n not in (1, 25))]
    assert len(appends) < 15


def test_a_running_bot_answers_after_an_import_and_logs_nothing_twice(site, bot):
    site.say("long ago", days=30)
    site.chat.ask(bot, site.channel, site.ada, "one")
    site.say("just now", days=0)
    site.run()
    assert site.chat.ask(bot, site.channel, site.ada, "two").texts
    ids = [line["ts"] for line in site.lines(site.folder)]
    assert len(ids) == len(set(ids))
    assert {"long ago", "just now"} < set(site.texts())


def test_a_file_keeps_its_name_and_is_not_fetched(site):
    service = site.chat.service
    if site.chat.name == "slack":
        site.say("", files=[service.file("plan.pdf", b"x")])
    else:
        site.say("", attachments=[service.attachment("plan.pdf", b"x")])
    site.run()
    [line] = site.lines(site.folder)
    assert (line["attachments"], line["failedAttachments"]) == ([], ["plan.pdf"])
    assert service.calls == []


def test_a_bot_that_is_not_recognised_can_be_named(site):
    robot = site.chat.user("jay", **({"is_bot": True} if site.chat.name == "slack" else {"bot": True}))
    site.say("an answer", user=robot, bot_id="B0JAY")
    assert "1 from other bots If this bot is one of those bots, run this again with --bot" in site.run()
    site.run(None, "--bot", robot)
    assert [line["isBot"] for line in site.lines(site.folder)] == [True]


def test_a_malformed_message_is_named_and_costs_no_other(site, tmp_path):
    site.say("whole")
    files = exported(site.chat)
    name = list(files)[-1]
    messages = files[name] if site.chat.name == "slack" else files[name]["messages"]
    messages += [{**messages[0], "ts": "../x", "id": "../x"}, None]
    said = site.run(as_zip(tmp_path / "odd.zip", files))
    assert "2 malformed" in said
    assert f"the first that could not be read is message 2 of {name}" in said
    assert site.texts() == ["whole"]


def test_a_closed_poll_is_a_notice_and_a_stray_broken_file_is_a_warning(discord_site, tmp_path):
    discord_site.say("whole")
    files = exported(discord_site.chat)
    messages = files[list(files)[-1]]["messages"]
    messages.append({**messages[0], "id": "7", "type": "PollResult", "content": "The poll has closed."})
    said = discord_site.run(as_zip(tmp_path / "a.zip", files | {"notes.json": b'{"todo": ["a", '}))
    assert "1 notices" in said and "malformed" not in said and "unread, such as notes.json" in said
    assert discord_site.texts() == ["whole"]


def test_a_comment_on_a_slack_file_is_its_authors_message(slack_site, tmp_path):
    slack_site.say("whole")
    files = exported(slack_site.chat)
    first, *_ = messages = files[list(files)[-1]]
    comment = {"user": first["user"], "comment": "Page 2 is wrong"}
    messages.append({"subtype": "file_comment", "ts": first["ts"] + "1", "text": "", "comment": comment})
    slack_site.run(as_zip(tmp_path / "a.zip", files))
    assert slack_site.texts() == ["whole", "Page 2 is wrong"]


def test_discord_parts_that_overlap_or_run_backwards_give_one_log_in_order(discord_site, tmp_path):
    site = discord_site
    for number in range(4):
        site.say(f"line {number}", days=9 - number)
    [whole] = exported(site.chat).values()
    parts = {
        "a [part 2].json": whole | {"messages": whole["messages"][:0:-1]},
        "a.json": whole | {"messages": whole["messages"][:2]},
        "a.json_Files/upload.json": whole | {"channel": {"id": "1"}},
        "b.html": b"<!DOCTYPE html>",
    }
    said = site.run(as_folder(tmp_path / "parts", parts))
    assert site.texts() == [f"line {number}" for number in range(4)]
    assert said.startswith("1 channel: 4 new lines, 0 already there. Left out: 1 repeated in the export")
    assert said.endswith("1 file of another format or of no listed channel went unread, such as b.html.")


@pytest.mark.parametrize("markdown", [True, False])
def test_discord_mentions_become_user_names_and_a_thread_is_a_channel(discord_site, markdown, tmp_path):
    site, discord = discord_site, discord_site.chat.service
    bo, cy = discord.user("bo", global_name="B"), discord.user("cy", global_name="B C")
    thread = discord.thread(site.channel, start=site.say("the start", days=2))
    site.say(f"<@{cy}> and <@{bo}>, not @Bob", channel=thread)
    files = as_folder(tmp_path / "files", exported(site.chat, markdown=markdown))
    site.run(files / f"Server - [{thread}].json")
    assert (site.texts(), site.texts(thread)) == ([], ["@cy and @bo, not @Bob"])
    assert Directory(FolderStore(str(site.workspace)), "discord").threads_of(site.channel) == [thread]


def test_slack_names_someone_from_another_company_and_reads_an_organisation(slack_site, tmp_path):
    site = slack_site
    outsider = site.chat.user("bo")
    site.say("hello", user=outsider, user_profile={"name": "bo", "display_name": "Bo"})
    del site.chat.service.users[outsider]
    site.say("hello back", days=0.5)
    files = exported(site.chat)
    nested = {"org_users.json": files.pop("users.json")} | {f"teams/a/{n}": c for n, c in files.items()}
    site.run(as_zip(tmp_path / "org.zip", nested))
    assert [line["userName"] for line in site.lines(site.folder)] == ["bo", "ada"]


def test_backfill_brings_the_poll_that_the_exporter_leaves_out(discord_site):
    site = discord_site
    site.say("", days=2, poll={"question": {"text": "Tea?"}, "answers": [{"poll_media": {"text": "Yes"}}]})
    site.say("later")
    site.run()
    site.backfill()
    assert site.texts() == ["later", "(poll) Tea?\n- Yes"]
