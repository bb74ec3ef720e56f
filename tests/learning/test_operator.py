"""`scrubjay memory`, `learn` and `export`, beside a running bot."""

import json
from functools import partial
from zipfile import ZipFile

import pytest

from tests.learning.people import Community
from tests.letta_peer.agent import call, remember, returned, script


def listed(run, *words):
    return [json.loads(line) for line in run("memory", "list", "--json", *words).stdout.splitlines()]


def test_memories_are_listed_added_edited_and_deleted_while_the_bot_runs(
    on_discord, discord, install, scrubjay, word
):
    here, told = Community(on_discord, *install), f"I keep {word()}"
    run = partial(scrubjay, env=here.bot.env)
    question = here.tell(told)
    assert run("learn").stdout == "Messages read: 1. Memories stored: 1.\n"
    added = run("memory", "add", "--user", f"<@{here.ada}>", "--server", discord.guild_id, " Likes\r\ntea ")
    learned, typed = listed(run, "--user", here.ada)
    assert (learned["text"], [source["ts"] for source in learned["source"]]) == (told, [question.ts])
    assert (typed["id"], typed["text"]) == (added.stdout.strip(), "Likes tea")
    assert typed["scope"] == {"kind": "server", "book": discord.guild_id}
    assert "Likes tea" in here.prompt()

    run("memory", "edit", typed["id"], "Likes cocoa")
    assert ["Likes tea" in (prompt := here.prompt()), "Likes cocoa" in prompt] == [False, True]
    assert "(earlier) Likes tea" in run("memory", "list", "--user", here.ada, "--earlier").stdout
    for memory in typed, learned:
        run("memory", "delete", memory["id"])
    seen = here.all_it_sees(channel=here.general)
    assert ("Likes" in seen, told in seen, listed(run, "--user", here.ada, "--earlier")) == (False, False, [])


@pytest.mark.slow
def test_a_changed_note_keeps_its_earlier_versions_until_it_is_erased(guild, discord, scrubjay):
    run = partial(scrubjay, env=guild.bot.env)
    guild.bot.configure(learning=False, admins=[guild.ada])

    def edited_twice(user):
        (note,) = returned(
            guild.request("ok" + script(call("create_memory", content="first")), user=guild.bob)
        )
        for text in "second", "third":
            guild.request("ok" + script(call("update_memory", memory_id=note["id"], content=text)), user=user)
        assert (guild.notes(), sorted(guild.notes(earlier=True))) == (["third"], ["first", "second"])
        return note["id"]

    guild.request("ok" + script(call("delete_memory", memory_id=edited_twice(guild.ada))))
    assert guild.notes(earlier=True) == []
    edited_twice(guild.ada)
    run("purge", "--user", guild.bob, "--yes")
    assert (guild.notes(), guild.notes(earlier=True)) == (["third"], ["second"])
    run("purge", "--user", guild.ada, "--yes")
    assert guild.notes() == guild.notes(earlier=True) == []

    run("memory", "add", "--server", discord.guild_id, "Quiz night is Friday")
    assert [note["kind"] for note in listed(run, "--server", discord.guild_id)] == ["note"]
    assert "Quiz night is Friday" in guild.prompt("When is the quiz?", user=discord.user())


@pytest.mark.parametrize("subject", ["--user", "--channel"])
def test_a_purge_covers_unlearned_lines_and_earlier_versions(guild, scrubjay, subject):
    guild.learn("I live in hush-Porto")
    guild.learn("I live in hush-Ghent", verdict="replaces")
    guild.tell("I keep hush-bees")
    scrubjay(
        "purge", subject, guild.ada if subject == "--user" else guild.general, "--yes", env=guild.bot.env
    )
    guild.learn()
    assert guild.bot.files_holding("hush-") == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["list"], "Name a person"),
        (["edit", "fact-1", "x"], "There is no memory"),
        (["delete", "../x"], "There is no memory"),
        (["add", "--user", "1", "--server", "my server", "x"], "not the id of a Discord server"),
        (["add", "--user", "maya", "--server", "1", "x"], "not the id of a person"),
        (["add", "--user", "U024BE7LH", "--server", "1", "x"], "not the id of a person"),
        (["add", "--user", "1", "--server", "1", " "], "1 to 2,000 characters"),
    ],
)
def test_bad_input_is_named(scrubjay, tmp_path, words, cause):
    (tmp_path / "workspace").mkdir()
    assert cause in scrubjay("memory", *words, exits=2 if words == ["list"] else 1).stderr


def test_learn_reports_a_failure_and_keeps_the_line(guild, scrubjay):
    guild.tell("I keep bees")
    guild.model.teach("bees", message={"status": 500})
    assert "wait to be tried again: 1" in scrubjay("learn", env=guild.bot.env, exits=1).stderr
    assert "I keep bees" in guild.prompt()


@pytest.mark.slow
def test_an_export_has_all_of_a_persons_own_and_nothing_private_of_anyone_elses(here, scrubjay, tmp_path):
    chat, about = here.chat, [{"type": "user", "id": here.ada}]
    here.learn("I live in own-old")
    here.learn("I live in own-new", verdict="replaces")
    for place, user, text in (
        (here.general, here.bob, "own-note"),
        (chat.channel(private=True), here.bob, "others-room"),
        (chat.dm(here.bob), here.bob, "others-dm"),
    ):
        here.request("ok" + script(call("create_memory", content=text, attached_to=about)), place, user)
    here.request("others-line" + script(remember("others-fact"), {"say": "others-answer"}), user=here.bob)
    reminder = call("schedule_event", text="own-reminder", at="2999-01-01T00:00Z")
    here.request("own-question" + script(reminder, {"say": list("own-answer")}), private=True)
    chat.send(
        here.bot, chat.file_question(here.other, here.ada, "I own-wait", "a.txt", b"own-file", "text/plain")
    )
    here.bot.idle()
    here.command("memory private")

    scrubjay("export", "--user", here.ada, str(tmp_path / "ada.zip"), env=here.bot.env)
    with ZipFile(tmp_path / "ada.zip") as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    index, records = json.loads(files["index.json"]), json.loads(files["records.json"])
    assert {name if "/" not in name else "attachments/" for name in files} == {"index.json", *index["files"]}
    expected = {
        "memories.json": ["own-new", "own-note"],
        "earlier_versions.json": ["own-old"],
        "messages.json": ["own-old", "own-question", "own-wait"],
        "answers.json": ["own-answer"],
        "records.json": ["own-reminder", "own-wait"],
    }
    assert {
        name: [text for text in texts if text in files[name]] for name, texts in expected.items()
    } == expected
    assert "own-file" in files.values()
    assert set(records) >= {"events", "preferences", "unlearned", "usage", "limits"}
    assert [name for name, text in files.items() if "others-" in text or '"token"' in text] == []
    assert "cannot be written" in scrubjay("export", "--user", "1", "no/such/a.zip", exits=1).stderr
