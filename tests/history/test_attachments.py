"""Files are kept, and reach the model as what they are."""

import base64
import re
import threading

import pytest

from tests.letta_peer.agent import call, everything, newest_user_message, returned, script, text_of
from tests.processes import wait_until
from tests.standins.server import Reply

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def sees_image(request):
    return f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in everything(request)


@pytest.mark.both_agents
def test_each_kind_of_file_is_kept_under_a_safe_name_and_given_to_the_model(chat, bot, letta):
    channel, ada = chat.channel(), chat.user()
    files = [
        ("../../a.png", PNG, "image/png"),
        ("../../a.png", "\ufeffplain words ".encode() + b"x" * 30_000, "text/plain"),
        ("樫" * 200 + ".zip", b"PK\x03\x04\0\0", "application/zip"),
    ]
    for file, note in zip(files, ("", "it is too long.)_", "that I can read.)_"), strict=True):
        question = chat.send(bot, chat.file_question(channel, ada, "look", *file))
        bot.idle()
        (answer,) = question.texts
        assert answer.endswith(note) if note else answer == "ok"
    image, text, archive = letta.model.requests()
    assert sees_image(image)
    assert "> plain words x" in newest_user_message(text)
    assert len(newest_user_message(text)) < 21_000
    assert ".zip (application/zip)" in newest_user_message(archive)
    kept = [file for line in bot.lines(chat.folder(channel)) for file in line["attachments"]]
    assert [(file["original"], bot.store.read(file["local"]).data) for file in kept] == [
        file[:2] for file in files
    ]
    assert {file["local"].rpartition("/")[0] for file in kept} == {f"{chat.folder(channel)}/attachments"}


def test_a_file_that_fails_never_costs_the_answer(on_discord, discord, bot, monkeypatch):
    monkeypatch.setattr("scrubjay.memory.history.attachments.MAX_FILE_BYTES", 1000)
    channel, ada = discord.channel(), discord.user()
    gone = discord.attachment("gone.png", PNG, reply=Reply(404))
    understated = discord.attachment("big.txt", b"x" * 2000) | {"size": 10}
    for file, reason in ((gone, "could not be downloaded"), (understated, "it is over")):
        (text,) = on_discord.ask(bot, channel, ada, "look", file=file).texts
        assert text.startswith("ok")
        assert file["filename"] in text
        assert reason in text
    assert bot.store.list(f"{on_discord.folder(channel)}/attachments") == []


@pytest.mark.both_agents
def test_a_model_that_refuses_images_still_answers(on_discord, bot, letta):
    steps = script({"say": "no eyes", "refuse_images": True})
    question = on_discord.file_question(
        on_discord.channel(), on_discord.user(), steps, "a.png", PNG, "image/png"
    )
    on_discord.send(bot, question)
    bot.idle()
    assert question.texts == ["no eyes\n\n_(My model could not take the images.)_"]


def test_files_arrive_with_no_text_and_with_a_file_less_twin(on_slack, slack, start, letta):
    ada, bot = slack.user(), start()
    alone = on_slack.send(bot, on_slack.file_question(slack.im(ada), ada, "", "a.png", PNG, "image/png"))
    bot.idle()
    assert alone.texts == ["ok"]
    for twin_bot in (bot, start(LETTA_CONTEXT_MESSAGE_COUNT="0")):
        question = on_slack.file_question(slack.channel(), ada, "look", "a.png", PNG, "image/png")
        del question.payloads[0]["event"]["files"], question.payloads[0]["event"]["subtype"]
        on_slack.send(twin_bot, question)
        bot.idle()
        assert question.texts == ["ok"]
        assert len(bot.lines(question.channel)[0]["attachments"]) == 1
    assert list(map(sees_image, letta.model.requests())) == [True] * 3


def test_a_sign_in_page_is_not_stored_and_the_scope_is_named(on_slack, slack, bot, caplog):
    slack.scopes.remove("files:read")
    question = on_slack.send(
        bot, on_slack.file_question(slack.channel(), slack.user(), "look", "a.png", PNG, "image/png")
    )
    bot.idle()
    assert question.texts[0].startswith("ok\n\n_(I could not read")
    assert bot.store.list(f"{question.channel}/attachments") == []
    assert "files:read" in caplog.text


def test_edits_and_deletions_apply_to_context_and_search(on_slack, slack, bot, letta):
    channel, ada = slack.channel(), slack.user()
    wrong, regretted = slack.say(channel, ada, "meet at noon"), slack.say(channel, ada, "meet my password")
    for envelope in (
        *slack.events(wrong),
        *slack.events(regretted),
        slack.edit(wrong, "meet at dusk"),
        slack.delete(regretted),
    ):
        slack.deliver(f"{bot.url}/slack", envelope)
        bot.idle()
    slack.fail("conversations.history", 200, {"ok": False, "error": "access_denied"}, times=None)
    on_slack.ask(bot, channel, ada, script(call("search_history", query="meet")))
    request = letta.model.requests()[-1]
    assert [line["text"] for line in returned(request)[0]] == ["meet at dusk"]
    assert [everything(request).count(word) for word in ("dusk", "noon", "password")] == [2, 0, 0]
    assert bot.lines(channel)[0]["text"] == "meet at noon"


def test_a_reply_gives_the_text_and_files_of_what_it_replies_to(on_discord, discord, bot, letta):
    channel, ada = discord.channel(), discord.user()
    first, *_ = (
        discord.say(
            channel,
            ada,
            f"file {name}",
            attachments=[discord.attachment(f"{name}.txt", f"inside-{name}".encode())],
        )
        for name in "abc"
    )
    on_discord.ask(bot, channel, ada, "hello")
    reply = discord.say(channel, ada, f"<@{discord.bot_id}> what is in this?", reply_to=first)
    bot.post("/discord", json=discord.event(reply)).raise_for_status()
    bot.idle()
    (request,) = letta.model.requests("what is in this?")
    assert "inside-a" in newest_user_message(request)
    assert re.search(r"\[quoted\] .*\n> file a", text_of(request["messages"][-2]))


def test_a_question_waits_only_for_the_files_that_it_is_given(chat, bot, letta, monkeypatch):
    channel, ada, platform = chat.channel(), chat.user(), bot.runtime.platforms[chat.name]
    make, field = (
        (chat.service.attachment, "attachments") if chat.name == "discord" else (chat.service.file, "files")
    )
    for name in "abcde":
        chat.service.say(channel, ada, "a file", **{field: [make(f"{name}.txt", f"inside-{name}".encode())]})
    released, download = threading.Event(), platform.download
    monkeypatch.setattr(
        platform, "download", lambda file: (file.name >= "d" or released.wait()) and download(file)
    )
    try:
        question = chat.send(bot, chat.question(channel, ada, "what is in them?"))
        wait_until(lambda: question.texts == ["ok"])
    finally:
        released.set()
    bot.idle()
    prompt = everything(letta.model.requests()[0])
    assert [name for name in "abcde" if f"inside-{name}" in prompt] == ["d", "e"]
    for lines in bot.lines(chat.folder(channel)), bot.context(chat.folder(channel)):
        kept = [bot.store.read(file["local"]).data for line in lines for file in line.get("attachments", ())]
        assert kept == [f"inside-{name}".encode() for name in "abcde"]
