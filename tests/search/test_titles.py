"""A forum post's title is part of its first message."""

import json
from zipfile import ZipFile

import pytest

from scrubjay.platforms.discord.forwarder import worth_forwarding
from tests.importing.exports import as_zip, exported
from tests.letta_peer.agent import everything, newest_user_message, remember, script
from tests.search.server import Server
from tests.standins.discord_world import FORUM

TITLE = "After the upgrade [to 7.5] my nightly job stops: when are the walnut snapshots taken?"
BODY = "As the title says"


class Forum(Server):
    def __init__(self, *parts):
        super().__init__(*parts)
        self.help = self.service.channel("help", type=FORUM)

    def relay(self, event):
        for each in worth_forwarding(event, self.chat.bot_id):
            assert self.bot.post("/discord", json=each).ok
        self.bot.idle()

    def post(self, text=BODY, title=TITLE, is_heard=True):
        post = self.service.forum_post(self.bob, text, title, self.help)
        if is_heard:
            self.relay(self.service.event(self.service.messages(post)[0]))
        return post

    def found(self, word):
        lines = self.use("search_history", query=word)
        return [
            (line.get("title"), line["text"])
            for line in lines
            if line.get("channel", self.general) != self.general
        ]


@pytest.fixture
def forum(on_discord, bot, letta):
    return Forum(on_discord, bot, letta)


def test_the_whole_title_is_asked_and_looked_up(forum, scrubjay, tmp_path):
    (tmp_path / "docs").mkdir()
    pages = {"Walnut snapshots": "Walnut snapshots are taken nightly at 03:00.", "Billing": "Pay by card."}
    for number, (heading, text) in enumerate(pages.items()):
        (tmp_path / f"docs/{number}.md").write_text(f"# {heading}\n\n{text}")
    scrubjay("knowledge", "add", "docs", "--server", forum.id, env=forum.bot.env)
    forum.configure(helpForums=[forum.help])
    post = forum.post()
    [request] = forum.model.requests()
    assert f"> {TITLE}\n> {BODY}" in newest_user_message(request)
    assert "03:00" in everything(request)
    assert f"> {TITLE}\\n> {BODY}" in everything(forum.request("and then?", post))


@pytest.mark.parametrize("source", ["relay", "context", "backfill", "import"])
def test_only_a_posts_first_line_has_the_title_and_is_found_by_it(forum, source, scrubjay, tmp_path):
    discord, bot = forum.service, forum.bot
    post = forum.post(is_heard=False)
    discord.say(post, forum.ada, "me too")
    thread = discord.thread(forum.dev, "walnut thread", start=discord.say(forum.dev, forum.ada, "a start"))
    if source == "relay":
        for message in *discord.messages(post), *discord.messages(thread):
            forum.relay(discord.event(message))
    elif source == "context":
        forum.request("hello", post), forum.request("hello", thread)
    elif source == "backfill":
        scrubjay("backfill", "--server", forum.id, env=bot.env)
    else:
        scrubjay("import", str(as_zip(tmp_path / "export.zip", exported(forum.chat))), env=bot.env)
    first, *others = bot.lines(forum.chat.folder(post)) + bot.lines(forum.chat.folder(thread))
    assert first["title"] == TITLE and others and not any("title" in line for line in others)
    assert forum.found("walnut")[0] == (TITLE, BODY)


def test_a_rename_and_an_edit_each_keep_the_other(forum):
    discord, post = forum.service, forum.post()
    forum.relay(discord.rename(post, "Hazel snapshots"))
    assert (forum.found("walnut"), forum.found("hazel")) == ([], [("Hazel snapshots", BODY)])
    forum.relay(discord.event(discord.edit(discord.messages(post)[0], "on Linux"), "MESSAGE_UPDATE"))
    assert forum.found("hazel") == [("Hazel snapshots", "on Linux")]
    # The edit is made before the rename's job runs, and is heard after it.
    late = discord.event(discord.edit(discord.messages(post)[0], "on BSD"), "MESSAGE_UPDATE")
    forum.relay(discord.rename(post, TITLE))
    forum.relay(late)
    assert (forum.found("hazel"), forum.found("walnut")) == ([], [(TITLE, "on BSD")])


def test_a_change_that_renames_no_logged_post_stores_nothing(forum):
    discord, post, unheard = forum.service, forum.post(), forum.post(is_heard=False)
    thread = discord.thread(forum.dev, start=discord.say(forum.dev, forum.ada, "a start"))
    forum.request("hello", thread)
    for channel, name in (post, TITLE), (unheard, "hazel"), (thread, "hazel"):
        forum.relay(discord.rename(channel, name))
    assert forum.bot.store.list(".state/revisions") == []


@pytest.mark.parametrize("how", ["turn", "backfill", "backfill --server"])
def test_a_post_that_was_logged_without_its_title_gets_it(forum, scrubjay, how):
    post, bot = forum.post(), forum.bot
    scrubjay("backfill", "--server", forum.id, env=bot.env)
    folder = forum.chat.folder(post)
    for path, field in (
        (f"{folder}/log.jsonl", "title"),
        (f".state/backfill/{folder}/cursor.json", "title_digest"),
    ):
        stored = json.loads(bot.store.read(path).data)
        del stored[field]
        bot.store.write(path, json.dumps(stored).encode() + b"\n")
    if how == "turn":
        forum.request("hello", post)
    else:
        scrubjay(*how.split(), *[forum.id] * ("--server" in how), env=bot.env)
    assert forum.found("walnut")[0] == (None, f"{TITLE}\n{BODY}")


def test_titles_are_exported_and_purged_with_their_author(forum, scrubjay):
    bot, post = forum.bot, forum.post()
    forum.relay(forum.service.rename(post, "Hazel snapshots"))
    scrubjay("export", "--user", forum.bob, "bob.zip", env=bot.env)
    with ZipFile("bob.zip") as files:
        titles = [json.loads(files.read(name))[0]["title"] for name in ("messages.json", "edits.json")]
    assert titles == [TITLE, "Hazel snapshots"]
    scrubjay("purge", "--user", forum.bob, "--yes", env=bot.env)
    forum.relay(forum.service.rename(post, "Hazel again"))
    assert bot.files_holding("walnut") == bot.files_holding("Hazel") == []


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_title_that_repeats_a_forgotten_fact_is_withheld(forum, is_renamed):
    fact, chat, bot = "My dog is called Walnut", forum.chat, forum.bot
    post = forum.post(title="A pet" if is_renamed else fact)
    forum.relay(forum.service.rename(post, fact))
    forum.request(f"note{script(remember(fact), {'say': 'ok'})}", forum.general, forum.bob)
    assert forum.found("Walnut") == [(fact, BODY)]
    chat.press(bot, chat.command(bot, forum.general, forum.bob, "memory forget")[-1], forum.bob)
    bot.idle()
    assert "Walnut" not in everything(forum.request("hello", post))
    assert forum.found("Walnut") == []
