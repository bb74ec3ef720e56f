"""Notes attached to entities, memory.md and history search, as the model uses them."""

import json

import pytest

from tests.letta_peer.agent import call, everything, returned, script, system_prompt

HERO, MAGIC = {"type": "character", "id": "char_001"}, {"type": "term", "id": "mana"}


@pytest.fixture
def use(on_discord):
    def use(bot, letta, channel, user, *calls, **options):
        on_discord.ask(bot, channel, user, script(*calls), **options)
        return returned(letta.model.requests()[-1])

    return use


def contents(found):
    return [memory["content"] for memory in found["memories"]]


def test_a_note_is_found_through_its_attachments_and_those_alone(discord, install, use):
    here = (*install, discord.channel(), discord.user())
    book = {"type": "book", "id": discord.guild_id}
    hero, plain, by_hero, by_book, unused, listing = use(
        *here,
        call("create_memory", content="Born at sea", attached_to=[HERO]),
        call("create_memory", content="Magic is rare"),
        call("find_memories", entity=HERO),
        call("find_memories", entity=book),
        call("find_memories", entity=MAGIC),
        call("find_memories"),
    )
    assert (hero["attached_to"], plain["attached_to"]) == ([HERO], [book])
    assert (by_hero, by_book, unused) == ({"memories": [hero]}, {"memories": [plain]}, {"memories": []})
    assert HERO in listing["entities"]

    moved, by_book, reworded, by_both, returned_home, _, left = use(
        *here,
        call("update_memory", memory_id=plain["id"], attached_to=[MAGIC]),
        call("find_memories", entity=book),
        call("update_memory", memory_id=plain["id"], content="Spells are rare"),
        call("find_memories", entity=MAGIC, query="spell"),
        call("update_memory", memory_id=plain["id"], attached_to=[]),
        call("delete_memory", memory_id=hero["id"]),
        call("find_memories", query="born rare"),
    )
    assert (moved["content"], moved["attached_to"], contents(by_book)) == ("Magic is rare", [MAGIC], [])
    assert by_both["memories"] == [reworded] == [{**moved, "content": "Spells are rare"}]
    assert returned_home["attached_to"] == [book]
    assert contents(left) == ["Spells are rare"]


def test_mistakes_get_errors_and_the_descriptions_teach(discord, bot, letta, use):
    results = use(
        *(bot, letta, discord.channel(), discord.user()),
        call("create_memory", content="x", attached_to=[{"type": "dragon", "id": "1"}]),
        call("create_memory", content="x" * 2001),
        call("create_memory", content="x", attached_to=[{"type": "book", "id": "another"}]),
        call("update_memory", memory_id="nope", content="x"),
        call("delete_memory", memory_id="../nope"),
    )
    advice = ["'character'", "shorten it", discord.guild_id, "find_memories", "find_memories"]
    assert all(words in result["error"] for words, result in zip(advice, results, strict=True))
    tools = {
        tool["function"]["name"]: tool["function"]["description"]
        for tool in letta.model.requests()[0]["tools"]
    }
    assert all(
        f'[{{"type": "{kind}", "id": "..."}}]' in tools["create_memory"] for kind in ("character", "term")
    )
    assert "lacks the right attachment" in tools["update_memory"]
    assert "replaces the old one" in tools["update_memory"]


@pytest.mark.both_agents
def test_a_private_channel_reads_its_servers_notes_and_cannot_change_them(discord, bot, letta, use):
    ada = discord.user()
    (note,) = use(bot, letta, discord.channel(), ada, call("create_memory", content="Public lore"))
    changed, deleted, found = use(
        *(bot, letta, discord.channel(private=True), ada),
        call("update_memory", memory_id=note["id"], content="Leaked"),
        call("delete_memory", memory_id=note["id"]),
        call("find_memories", query="lore"),
    )
    assert "read-only" in changed["error"]
    assert "read-only" in deleted["error"]
    assert found["memories"] == [note]


@pytest.mark.both_agents
def test_a_channel_that_turns_private_is_treated_so_from_then_on(discord, bot, letta, use):
    ada, channel = discord.user(), discord.channel()
    use(bot, letta, channel, ada, call("create_memory", content="lore before"))
    discord.overwrite(channel, discord.guild_id, deny=1 << 10)
    discord.overwrite(channel, discord.bot_id, allow=1 << 10)
    use(bot, letta, channel, ada, call("create_memory", content="lore after"))
    find = call("find_memories", query="lore")
    assert contents(use(bot, letta, discord.channel(), ada, find)[0]) == []
    discord.overwrite(channel, discord.guild_id)
    assert contents(use(bot, letta, discord.channel(), ada, find)[0]) == ["lore before"]


def test_changes_from_two_processes_at_once_lose_nothing(on_discord, spawn, letta):
    bots, ada = (spawn(), spawn()), on_discord.user()
    bots[0].configure(admins=[ada])
    for n in range(6):
        steps = (
            {**call("create_memory", content=f"note-{n}"), "gate": letta.model.gate()},
            call("edit_workspace_memory", content=f"rule-{n}"),
        )
        on_discord.send(bots[n % 2], on_discord.question(on_discord.channel(), ada, script(*steps)))
    letta.model.open()
    bots[0].idle()
    notes = bots[0].lines("notes/discord", f"{on_discord.service.guild_id}.jsonl")
    assert sorted(note["content"] for note in notes) == [f"note-{n}" for n in range(6)]
    assert sorted((bots[0].workspace / "memory.md").read_text().split()) == [f"rule-{n}" for n in range(6)]


def test_a_few_matching_notes_are_recalled_unasked(on_discord, discord, bot, letta):
    ada = discord.user()
    notes = [(f"filler {n} about weather", MAGIC) for n in range(500)]
    notes += [("The lighthouse is haunted", HERO), ("Prefers short answers", {"type": "user", "id": ada})]
    lines = (
        json.dumps({"id": f"m{n}", "content": text, "attached_to": [to]})
        for n, (text, to) in enumerate(notes)
    )
    bot.store.write(f"notes/discord/{discord.guild_id}.jsonl", "\n".join(lines).encode())
    on_discord.ask(bot, discord.channel(), ada, "How is the weather at the lighthouses?")
    prompt = system_prompt(letta.model.requests()[0])
    assert "haunted" in prompt
    assert "short answers" in prompt
    assert prompt.count("filler") == 4


def test_memory_md_is_in_every_prompt_and_only_an_admin_in_public_writes_it(discord, install, use):
    (bot, letta), admin, other = install, discord.user(), discord.user()
    bot.configure(admins=[admin])
    bot.store.write("memory.md", "\ufeffBe kind.\r\nMeet on Mondays.\r".encode())
    edit = call("edit_workspace_memory", content="Tuesdays.\nNo spam.", replaces="Mondays.")
    assert "error" in use(bot, letta, discord.channel(), other, edit)[0]
    assert "Be kind.\\nMeet on Mondays." in everything(letta.model.requests()[0])
    assert "error" in use(bot, letta, discord.dm(admin), admin, edit)[0]
    assert "error" in use(bot, letta, discord.channel(private=True), admin, edit)[0]
    assert "error" in use(bot, letta, discord.channel(), admin, edit, private=True)[0]
    assert use(bot, letta, discord.channel(), admin, edit, edit) == [{"result": "Saved."}] * 2
    assert bot.store.read("memory.md").data == b"Be kind.\nMeet on Tuesdays.\nNo spam.\n"


def test_search_reaches_far_back_in_this_server_alone(on_discord, discord, install, use):
    (bot, letta), channel, ada = install, discord.channel(), discord.user()
    texts = ["the spare key is under the gnome", *(f"chatter {n}" for n in range(300))]
    line = {
        "date": "2026-01-01T00:00:00.000Z",
        "user": "1",
        "userName": "bo",
        "attachments": [],
        "isBot": False,
    }
    log = "".join(json.dumps(line | {"ts": str(n), "text": text}) + "\n" for n, text in enumerate(texts))
    bot.store.write(f"{on_discord.folder(channel)}/log.jsonl", log.encode())
    search = call("search_history", query='spare "keys" OR *', limit=1)
    [[found]] = use(bot, letta, channel, ada, search)
    assert found.items() >= (line | {"ts": "0", "text": texts[0], "channel": channel}).items()
    assert use(bot, letta, discord.channel(guild=discord.guild()), ada, search) == [[]]


def test_an_edit_that_shortens_the_workspace_memory_is_made(discord, bot, letta, use):
    ada = discord.user()
    bot.configure(admins=[ada])
    bot.store.write("memory.md", b"Meet Monday and Friday\n")
    edit = call("edit_workspace_memory", content="Meet Monday", replaces="Meet Monday and Friday")
    far = call("read_history", since="1600-02-29", until="9996-02-29")
    results = use(bot, letta, discord.channel(), ada, edit, far)
    assert (bot.store.read("memory.md").data, "lines" in results[1]) == (b"Meet Monday\n", True)
