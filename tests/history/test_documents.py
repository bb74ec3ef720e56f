"""A file's text reaches the model, or both the model and the asker are told why not."""

import threading

import pytest

from scrubjay.memory.history import attachments
from tests.documents.samples import LOCKED_DOCX, PICTURE, docx, paragraph, pdf, written
from tests.letta_peer.agent import everything, newest_user_message
from tests.processes import wait_until

CSV = "item,price\r\ncafé,3"
PAGE = b"<script>go()</script><h1>Plan</h1>"
READ = {
    "a.pdf": (pdf(written("The code is 4711")), "> The code is 4711"),
    "a.docx": (docx(paragraph("The code is 4711")), "> The code is 4711"),
    "utf-16.csv": (CSV.encode("utf-16"), "> item,price\n> café,3"),
    "windows.csv": (CSV.encode("windows-1252"), "> item,price\n> café,3"),
    "small.html": (PAGE, f"> {PAGE.decode()}"),
    "large.html": (b"<style>%s</style>%s" % (b" " * 30_000, PAGE), "}\n> # Plan"),
}
UNREAD = {
    "scan.pdf": (pdf(PICTURE), "it is a scan, with no text"),
    "locked.pdf": (pdf(written("a"), locked=True), "it is locked with a password"),
    "locked.docx": (LOCKED_DOCX, "it is locked with a password"),
    "voice-message.ogg": (b"OggS\0\x02" + bytes(100), "it is audio, and I cannot listen"),
    "huge.png": (b"\x89PNG\r\n\x1a\n" + bytes(5 * 2**20), "it is an image over 5 MiB"),
    "a.bin": (bytes(100), "it is not a kind of file that I can read"),
    "mixed.pdf": (pdf(written("a"), PICTURE), "its page 2 is a scan, with no text"),
}


@pytest.fixture
def show(chat, bot, letta):
    """Gives the answer, and what the model was told."""

    def show(name, data):
        asked = chat.file_question(
            chat.channel(), chat.user(), "look", name, data, "application/octet-stream"
        )
        chat.send(bot, asked)
        bot.idle()
        return "".join(asked.texts), newest_user_message(letta.model.requests()[-1])

    return show


@pytest.mark.parametrize("name", READ)
def test_a_document_gives_its_text(show, name):
    data, text = READ[name]
    answer, told = show(name, data)
    assert (answer, text in told) == ("ok", True)


@pytest.mark.parametrize("name", UNREAD)
def test_what_is_not_read_is_named_with_the_reason(show, name):
    data, reason = UNREAD[name]
    answer, told = show(name, data)
    assert answer.startswith("ok\n\n_(I could not read")
    assert answer.endswith(f"`{name}`_: {reason}.)_")
    assert f'{{"name":"{name}","cut short":false,"not read because":"{reason}"}}' in told


def test_files_are_not_begun_once_the_time_is_spent(show, monkeypatch):
    monkeypatch.setattr("scrubjay.turn.files.READING_SECONDS", 0)
    assert show("a.txt", b"a")[0].endswith("`a.txt`_: I ran out of time.)_")


def test_a_document_is_read_once_and_only_the_file_is_kept(chat, bot, letta):
    ada = chat.user()
    dm, data = chat.dm(ada), pdf(written("The code is 4711"))
    chat.send(bot, chat.file_question(dm, ada, "look", "a.pdf", data, "application/pdf"))
    bot.idle()
    chat.ask(bot, dm, ada, "and?")
    assert everything(letta.model.requests()[-1]).count("code is 4711") == 1
    assert bot.files_holding("code is 4711") == []


def test_files_past_the_tenth_are_named(on_slack, slack, bot):
    files = [slack.file(f"{number}.txt", b"a") for number in range(11)]
    (answer,) = on_slack.ask(bot, slack.channel(), slack.user(), "look", files=files).texts
    assert answer == "ok\n\n_(I could not read_ `0.txt`_: I read only 10 files at a time.)_"


def test_a_reply_with_a_file_is_about_the_quoted_files_too(discord, bot, letta):
    channel, ada = discord.channel(), discord.user()
    files = [discord.attachment("old.txt", b"inside-old"), discord.attachment("scan.pdf", pdf(PICTURE))]
    first, new = (
        discord.say(channel, ada, "", attachments=files),
        discord.attachment("new.txt", b"inside-new"),
    )
    reply = discord.say(channel, ada, f"<@{discord.bot_id}> compare", reply_to=first, attachments=[new])
    bot.post("/discord", json=discord.event(reply)).raise_for_status()
    bot.idle()
    assert [everything(letta.model.requests()[0]).count(f"inside-{age}") for age in ("old", "new")] == [1, 1]
    assert "`scan.pdf`_: it is a scan" in discord.messages(channel)[-1].text


@pytest.mark.parametrize("declared", [2000, 1])
def test_a_large_download_waits_for_room_and_a_small_one_does_not(chat, bot, monkeypatch, declared):
    class Room(threading.Semaphore):
        is_asked = False

        def __enter__(self):
            self.is_asked = True
            return self.acquire(timeout=60)

    room = Room(0)
    monkeypatch.setattr(attachments, "SMALL_FILE_BYTES", 1000)
    monkeypatch.setattr(attachments, "_large_download", room)
    make = chat.service.attachment if chat.name == "discord" else chat.service.file

    def ask(file):
        fields = {"file": file} if chat.name == "discord" else {"files": [file]}
        return chat.send(bot, chat.question(chat.channel(), chat.user(), "look", **fields))

    large = ask(make("large.txt", b"a" * 2000) | {"size": declared})
    wait_until(lambda: room.is_asked)
    small = ask(make("small.txt", b"a"))
    wait_until(lambda: small.texts == ["ok"])
    assert bot.store.list(f"{chat.folder(large.channel)}/attachments") == []
    room.release()
    bot.idle()
    assert large.texts == ["ok"]
