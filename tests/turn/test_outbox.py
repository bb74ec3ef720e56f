"""Files and cards that follow an answer, through the front door."""

import json
import zipfile
from datetime import timedelta

import pytest

from scrubjay.app.jobs.commands import HANDLERS
from scrubjay.core.commands import Button
from scrubjay.core.layout import MessageRef
from scrubjay.platforms.platform import FollowUp, PlatformError
from scrubjay.privacy.provenance import Follower, Trail
from scrubjay.privacy.retention import apply_retention
from scrubjay.storage.store import StoreError
from scrubjay.text.wordings import wording_of
from scrubjay.tools.builtin.files import safe_name
from scrubjay.turn import outbox
from scrubjay.turn.pending import PendingTurns
from tests.cli.commands import scrubjay  # noqa: F401
from tests.letta_peer.agent import call, returned, script
from tests.processes import wait_until
from tests.standins.discord_world import ATTACH_FILES, SEND_MESSAGES


def send(name, content):
    return {"calls": [["send_file", {"name": name, "content": content}]]}


CSV = "bird,seen\nwaxwing,@everyone ☕\n"
SEND = send("../birds.csv", CSV)
FILE = ("birds.csv", CSV.encode())
ASK = "a file, please" + script(SEND, {"say": "Here."})
UPLOAD = {"discord": r"POST /channels/\d+/messages", "slack": "POST /files.completeUploadExternal"}
CARD = FollowUp(text="May I?", buttons=(Button("Approve", "approve", "12"), Button("Deny", "deny", "12")))


def file_lines(bot, folder):
    return [line for line in bot.lines(folder) if line["isBot"] and line["attachments"]]


def ask_with_card(chat, bot, letta, channel, user, text, **options):
    """The card joins the outbox while the model is at work, as a tool's would."""
    steps = SEND, {"gate": letta.model.gate("card"), **text}
    question = chat.send(bot, chat.question(channel, user, "go" + script(*steps), **options))
    turns = PendingTurns(bot.store)
    pending = wait_until(lambda: next((each for each in turns.each() if each.tool_results), None))
    turns.update(pending.path, lambda saved: saved.outbox.update(card=CARD))
    return question, pending


def test_a_file_follows_the_answer_and_is_logged_once(chat, bot):
    channel, ada = chat.channel(), chat.user()
    chat.ask(bot, channel, ada, ASK)
    answer, file = chat.own_in(channel)
    assert (answer.text, file.get("thread_ts")) == ("Here.", answer.get("thread_ts"))
    assert chat.files(channel, ada) == [FILE]
    bot.run_schedule()
    assert chat.own_in(channel) == [answer, file]
    (line,) = file_lines(bot, folder := chat.folder(channel))
    assert (line["ts"], line["attachments"][0]["original"]) == (chat.id_of(file), "birds.csv")
    assert bot.store.read(line["attachments"][0]["local"]).data == CSV.encode()
    assert bot.context(folder)[-1]["replies"] == [chat.id_of(answer), line["ts"]]


def test_a_private_questions_file_is_private(chat, bot):
    channel, ada = chat.channel(), chat.user()
    chat.ask(bot, channel, ada, ASK, private=True)
    assert chat.own_in(channel) == []
    assert chat.files(chat.dm(ada) if chat.name == "slack" else channel, ada) == [FILE]
    assert ("direct message" in chat.private_texts(ada)[-1]) == (chat.name == "slack")
    (kept,) = (path for path in bot.store.list("") if "/attachments/" in path)
    assert (kept.startswith("private/"), file_lines(bot, chat.folder(channel))) == (True, [])


def test_a_private_reminders_file_goes_by_dm(chat, bot, clock):
    channel, ada = chat.channel(), chat.user()
    step = call("schedule_event", text=ASK, at=(clock.now() + timedelta(hours=1)).isoformat())
    # The inner script is for the reminder's turn.
    chat.ask(bot, channel, ada, "later @@" + json.dumps([step]).replace("@@", r"\u0040\u0040"), private=True)
    bot.pass_time(3605)
    bot.idle()
    assert (chat.own_in(channel), chat.files(chat.dm(ada), ada)) == ([], [FILE])


@pytest.mark.parametrize("after", [False, True], ids=["refused", "reply lost"])
def test_a_file_is_uploaded_once_through_faults(chat, bot, after):
    channel, ada = chat.channel(), chat.user()
    chat.service.fail(UPLOAD[chat.name], 503, after=after)
    chat.ask(bot, channel, ada, ASK)
    assert chat.files(channel, ada) == [FILE]
    assert len(file_lines(bot, chat.folder(channel))) == 1


@pytest.mark.parametrize("part", ["file", "card"])
def test_a_worker_that_dies_before_noting_a_post_leaves_each_once(chat, bot, letta, monkeypatch, part):
    channel, ada, save, deaths = chat.channel(), chat.user(), outbox._Delivery._save, []

    def die_once(delivery, saved_part, progress):
        if saved_part == part and progress.posted and not deaths:
            deaths.append(getattr(chat.service, "forget_nonces", list)())
            raise StoreError("The store is out of reach.")
        save(delivery, saved_part, progress)

    monkeypatch.setattr(outbox._Delivery, "_save", die_once)
    ask_with_card(chat, bot, letta, channel, ada, {"say": "Here."})
    letta.model.open("card")
    wait_until(lambda: deaths)
    bot.pass_time(60)
    bot.idle()
    assert [message.text for message in chat.own_in(channel)] == ["Here.", "", "May I?"]
    assert (chat.files(channel, ada), len(chat.cards(channel, ada))) == ([FILE], 1)
    assert [line["text"] for line in bot.lines(chat.folder(channel)) if line["isBot"]] == ["Here.", ""]


@pytest.mark.parametrize(("step", "opening"), [({"status": 400}, "Sorry"), ({"say": ""}, "See below")])
def test_the_outbox_is_sent_without_an_answer(chat, bot, letta, step, opening):
    channel, ada = chat.channel(), chat.user()
    ask_with_card(chat, bot, letta, channel, ada, step)
    letta.model.open("card")
    bot.idle()
    assert chat.own_in(channel)[0].text.startswith(opening)
    assert (chat.files(channel, ada), len(chat.cards(channel, ada))) == ([FILE], 1)


def test_nothing_follows_a_question_that_was_deleted(on_slack, slack, bot, letta):
    channel, ada = slack.channel(), slack.user()
    question, pending = ask_with_card(on_slack, bot, letta, channel, ada, {"say": "Here."})
    slack.deliver(f"{bot.url}/slack", slack.delete(slack.history[channel][question.ts]))
    wait_until(lambda: not (saved := PendingTurns(bot.store).read(pending.path)) or saved.withdrawn)
    letta.model.open("card")
    bot.idle()
    assert on_slack.own_in(channel) == []


def test_where_uploads_are_refused_the_content_comes_as_text(chat, bot):
    channel, ada = chat.channel(), chat.user()
    if chat.name == "slack":
        chat.service.scopes.remove("files:write")
    else:
        chat.service.overwrite(channel, chat.bot_id, deny=ATTACH_FILES)
    rows = [f"{n}, @here *b*" for n in range(200)] + ["````", "end"]
    content = "\n".join(rows)
    chat.ask(bot, channel, ada, "go" + script(send("a.md", content), {"say": "Hi"}))
    first, *parts = [message.text.replace("\u200b", "") for message in chat.own_in(channel)]
    assert (first, len(parts), "`a.md`" in parts[0]) == ("Hi", 2, True)
    assert [row for part in parts for row in part.split("```\n", 1)[1].split("\n")[:-1]] == rows
    (line,) = file_lines(bot, chat.folder(channel))
    assert bot.store.read(line["attachments"][0]["local"]).data == content.encode()


def test_the_doctor_says_to_reinstall_an_app_that_cannot_upload(slack, bot):
    slack.scopes.remove("files:write")
    with pytest.raises(PlatformError, match=r"files:write .* reinstall"):
        bot.runtime.platforms["slack"].diagnose()["scopes"]()


def test_files_have_limits(on_discord, bot, letta, monkeypatch):
    monkeypatch.setattr("scrubjay.tools.builtin.files.MAX_FILE_BYTES", 5)
    channel, ada = on_discord.channel(), on_discord.user()
    contents = [" ", "☕☕", *"1123456"]
    calls = {"calls": [["send_file", {"name": "a", "content": each}] for each in contents]}
    on_discord.ask(bot, channel, ada, "go" + script(calls, {"say": "Here."}))
    empty, large, *_ = returned(letta.model.requests()[-1])
    assert ("empty" in empty["error"], "5 bytes" in large["error"]) == (True, True)
    assert on_discord.files(channel, ada) == [("a.txt", each.encode()) for each in "12345"]
    assert "at most 5" in on_discord.own_in(channel)[-1].text


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("C:\\x\\..\\a b.csv", "a_b.csv"),
        ("..", "file.txt"),
        (".env", "env.txt"),
        ("a\u202evsc.exe", "a_vsc.exe"),
        ("`<@U1>`\n.md", "U1_.md"),
        ("日" * 99 + ".json", "日" * 35 + ".json"),
    ],
)
def test_a_name_is_made_safe(given, name):
    assert safe_name(given) == safe_name(name) == name


def test_a_user_install_sends_through_the_interaction_and_then_by_dm(on_discord, discord, bot):
    channel, ada = discord.channel(guild=discord.guild(bot=False)), discord.user()
    steps = SEND, send("b.txt", "b"), {"say": "word " * 20, "times": 90}
    interaction = discord.ask(channel, ada, "go" + script(*steps), user_install=True)
    discord.deliver(f"{bot.url}/discord", interaction)
    bot.idle()
    assert on_discord.files(channel, ada) == [FILE]
    assert on_discord.files(discord.dm(ada), ada) == [("b.txt", b"b")]
    # Nothing says how many follow-ups are left but the refusal of one.
    assert "over five follow-ups" in discord.violations.pop()


def test_where_the_bot_may_not_post_a_card_still_follows_a_command(chat, bot, letta):
    channel, ada = chat.channel(**{"member": False} if chat.name == "slack" else {}), chat.user()
    if chat.name == "discord":
        chat.service.overwrite(channel, chat.bot_id, deny=SEND_MESSAGES)
    chat.question = chat.command_question
    ask_with_card(chat, bot, letta, channel, ada, {"say": "Here."})
    letta.model.open("card")
    bot.idle()
    (card,) = chat.cards(channel, chat.user("bob"))
    assert card.text == "May I?"
    sent = [call.body for call in chat.service.calls if b"May I?" in call.raw]
    assert all(body.get("flags", 0) & 4 or body["unfurl_links"] is False for body in sent)


@pytest.mark.parametrize("private", [False, True])
def test_a_click_reaches_its_handler_and_shows_nothing_by_itself(chat, bot, letta, monkeypatch, private):
    def deny(services, settings, command):
        services.platforms[chat.name].settle(command.incoming.destination, f"Denied {command.target}.")
        return "Thanks."

    monkeypatch.setitem(HANDLERS, "deny", deny)
    channel, ada = chat.channel(), chat.user()
    ask_with_card(chat, bot, letta, channel, ada, {"say": "Here."}, private=private)
    letta.model.open("card")
    bot.idle()
    (card,), before = chat.cards(channel, ada), len(chat.private_texts(ada))
    chat.click_card(bot, card, ada, "Deny")
    bot.idle()
    assert (card.text, chat.cards(channel, ada)) == ("Denied 12.", [])
    assert chat.private_texts(ada)[before:] == ["Thanks."]


def test_an_upload_that_keeps_failing_does_not_cost_the_answer(on_slack, slack, bot):
    channel, ada = slack.channel(), slack.user()
    slack.fail("POST /upload", 503, times=None)
    on_slack.send(bot, on_slack.question(channel, ada, ASK))
    bot.pass_time(300)
    bot.idle()
    answer, text = on_slack.own_in(channel)
    assert (answer.text, CSV in text.text) == ("Here.", True)


@pytest.mark.parametrize("word", ["approve", "Deny 12"])
def test_on_slack_the_typed_word_is_an_ordinary_message(on_slack, bot, word):
    ada = on_slack.user()
    assert on_slack.ask(bot, on_slack.dm(ada), ada, word).texts == ["ok"]


@pytest.mark.parametrize("private", [False, True])
def test_the_export_and_the_purge_find_a_file(chat, bot, scrubjay, tmp_path, private):  # noqa: F811
    channel, ada, bob = chat.channel(), chat.user(), chat.user("bob")
    chat.ask(bot, channel, bob, "mine" + script(send("b", "bobs"), {"say": "Hi"}))
    chat.ask(bot, channel, ada, ASK, private=private)
    scrubjay("export", "--user", ada, "ada.zip", env=bot.env)
    with zipfile.ZipFile(tmp_path / "ada.zip") as archive:
        files = [archive.read(name) for name in archive.namelist() if name.startswith("attachments/")]
    assert files == [CSV.encode()]
    scrubjay("purge", "--user", ada, "--yes", env=bot.env)
    assert bot.files_holding("waxwing") + bot.files_holding("birds.csv") == []
    assert len([path for path in bot.store.list("") if "/attachments/" in path]) == 1


def test_retention_and_forgetting_find_a_file(on_discord, bot, clock):
    channel, ada = on_discord.channel(), on_discord.user()
    on_discord.say(channel, ada, "I saw a waxwing")
    on_discord.ask(
        bot, channel, ada, "go" + script(SEND, {"say": "Here."}).replace("waxwing", "\\u0077axwing")
    )
    (line,) = file_lines(bot, folder := on_discord.folder(channel))
    trail = Trail(repeats={wording_of("saw a waxwing")})
    Follower(bot.store, trail, ada).follow([folder])
    assert str(MessageRef(folder, line["ts"])) in trail.message_refs()
    clock.advance(3 * 24 * 3600)
    apply_retention(bot.runtime.services, folder, 1)
    assert bot.store.list(f"{folder}/attachments") == []
