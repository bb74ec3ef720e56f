"""Memory is given to whoever a search would give its message to, and to nobody else."""

import json
import zipfile

import pytest

from tests.letta_peer.agent import call, everything, history_in, returned, script, system_prompt
from tests.search.server import Server
from tests.standins.discord_world import (
    CONNECT,
    MEMBER_PERMISSIONS,
    READ_MESSAGE_HISTORY,
    STAGE,
    VIEW_CHANNEL,
    VOICE,
)

PARTY = "We agreed that the surprise party is on Friday"
ASKING = "Any party?" + script(call("find_memories"))
CLOSINGS = ["member", "role", "age", "history", "voice", "stage", "private"]


def close_to_bob(guild, discord, channel, how):
    match how:
        case "member":
            discord.overwrite(channel, guild.bob, deny=VIEW_CHANNEL)
        case "role":
            discord.overwrite(channel, discord.role("honoured", members=[guild.bob]), deny=VIEW_CHANNEL)
        case "age":
            discord.channels[channel]["nsfw"] = True
        case "history":
            discord.overwrite(channel, guild.bob, deny=READ_MESSAGE_HISTORY)
        case "voice" | "stage":
            discord.channels[channel]["type"] = VOICE if how == "voice" else STAGE
            discord.overwrite(channel, discord.guild_id, deny=CONNECT)
            discord.overwrite(channel, discord.bot_id, allow=CONNECT)
        case "private":
            discord.overwrite(channel, discord.guild_id, deny=VIEW_CHANNEL)
            discord.overwrite(channel, discord.bot_id, allow=VIEW_CHANNEL)


@pytest.mark.parametrize("how", CLOSINGS)
def test_what_is_learned_where_someone_cannot_read_is_kept_from_them(guild, discord, how):
    planning = discord.channel("planning")
    close_to_bob(guild, discord, planning, how)
    guild.learn(PARTY, channel=planning, kind="team")
    guild.learn("I bake the surprise cake", channel=planning)
    assert "surprise" not in guild.all_it_sees(f"<@{guild.ada}> {ASKING}", guild.general, guild.bob)
    assert guild.prompt(ASKING, planning).count("surprise") == 2
    # Where only Bob is shut out, the others may use it in any channel.
    assert (PARTY in guild.prompt(ASKING)) == (how in ("member", "role", "history"))


@pytest.mark.parametrize("how", CLOSINGS)
def test_a_note_of_an_older_release_follows_its_channel_in_prompts_and_in_why(guild, discord, how):
    planning = discord.channel("planning")
    guild.learn(PARTY, channel=discord.thread(planning), kind="team")
    (path,) = guild.bot.store.list("notes")
    stored = json.loads(guild.bot.store.read(path).data)
    del stored["parent"], stored["author_name"]
    guild.bot.store.write(path, json.dumps(stored).encode())
    answer = guild.chat.ask(guild.bot, guild.general, guild.bob, "Any party?").answer()[0]
    assert PARTY in guild.chat.why(guild.bot, answer, guild.bob)

    close_to_bob(guild, discord, planning, how)
    why = guild.chat.why(guild.bot, answer, guild.bob)
    assert (PARTY in why, "not for you to see now" in why) == (False, True)
    assert PARTY not in guild.all_it_sees(ASKING, user=guild.bob)
    assert PARTY not in guild.all_it_sees(ASKING, user=guild.bob, private=True)


@pytest.mark.parametrize("change", ["private", "denied"])
def test_a_channel_that_closes_takes_its_memories_along_but_for_their_own_speaker_in_private(here, change):
    def remembered(prompt):
        return prompt.partition("# Notes that may help")[2].count("surprise")

    here.learn(PARTY, kind="team")
    here.learn("I bake the surprise cake")
    here.tell("I hide the surprise gift")
    assert remembered(here.prompt(ASKING)) == 3
    if change == "private":
        Server(here.chat, here.bot, here.letta).make_private(here.general)
    here.bot.configure(deny={"channels": [here.general] if change == "denied" else []})
    assert "surprise" not in here.prompt(ASKING)
    assert remembered(here.prompt(ASKING, private=True)) == 3


@pytest.mark.slow
def test_memories_from_threads_follow_their_channel_and_cost_no_call_each(guild, discord):
    planning = discord.channel("planning")
    threads = [discord.thread(planning) for _ in range(3)]
    for number, thread in enumerate(threads):
        guild.learn(f"I bake cake{number}", channel=thread)
    discord.calls.clear()
    asking = f"Who is <@{guild.ada}>?"
    assert guild.prompt(asking, user=guild.bob).count("I bake") == 3
    assert [call.path for call in discord.calls if any(thread in call.path for thread in threads)] == []
    close_to_bob(guild, discord, planning, "age")
    assert [guild.prompt(asking, each, guild.bob).count("I bake") for each in (guild.other, threads[0])] == [
        0,
        3,
    ]


def test_a_fact_that_is_told_again_elsewhere_outlives_its_first_channel(guild, discord):
    guild.learn("I keep bees", channel=(first := discord.channel()))
    del discord.channels[first]
    assert "bees" not in guild.prompt()
    guild.learn("I keep bees")
    assert "bees" in guild.prompt()


def test_a_note_about_someone_is_not_shown_or_exported_to_them_from_where_they_cannot_read(
    guild, discord, scrubjay, tmp_path
):
    planning, about = discord.channel("planning"), [{"type": "user", "id": guild.bob}]
    close_to_bob(guild, discord, planning, "member")
    for channel, text in (planning, "Bob gets a surprise"), (guild.general, "Bob runs the quiz"):
        guild.request("ok" + script(call("create_memory", content=text, attached_to=about)), channel)
    scrubjay("export", "--user", guild.bob, "bob.zip", env=guild.bot.env)
    with zipfile.ZipFile(tmp_path / "bob.zip") as archive:
        shown = [archive.read("memories.json").decode()]
    shown += [guild.command("memory show", each, guild.bob).text for each in (None, discord.dm(guild.bob))]
    assert [("quiz" in text, "surprise" in text) for text in shown] == [(True, False)] * 3


def test_attaching_a_note_from_a_narrower_channel_carries_no_words_out(guild, discord):
    planning = discord.channel("planning")
    close_to_bob(guild, discord, planning, "member")
    (note,) = returned(
        guild.request("ok" + script(call("create_memory", content="Party time")), guild.general)
    )
    about = [{"type": "term", "id": "surprise"}]
    guild.request("ok" + script(call("update_memory", memory_id=note["id"], attached_to=about)), planning)
    assert "surprise" not in guild.all_it_sees(ASKING, user=guild.bob)
    assert "surprise" in guild.prompt(ASKING)


def test_a_locked_voice_channel_is_neither_searched_nor_backfilled(on_discord, discord, bot, letta, scrubjay):
    server = Server(on_discord, bot, letta)
    lounge, staff, counter = (discord.channel(name, type=VOICE) for name in ("lounge", "staff", "counter"))
    for channel in staff, counter:
        discord.overwrite(channel, discord.guild_id, deny=CONNECT)
    discord.overwrite(staff, discord.bot_id, allow=CONNECT)
    # With the same overwrites as the locked ones, which a text channel does not mind.
    discord.channels[server.dev]["permission_overwrites"] = discord.channels[staff]["permission_overwrites"]
    for channel, name in (lounge, "lounge"), (staff, "staff"), (server.dev, "dev"):
        discord.say(channel, server.bob, f"walnut {name}", age=3600)
    scrubjay("backfill", "--server", discord.guild_id, env=bot.env)
    assert bot.files_holding("walnut staff") == []
    server.log(staff, "walnut logged")
    assert server.texts("walnut") == ["walnut dev", "walnut lounge"]


def test_someone_whose_roles_lack_history_is_given_none_of_the_past(on_discord, discord, bot, letta):
    server = Server(on_discord, bot, letta)
    discord.guilds[discord.guild_id]["roles"][0]["permissions"] = str(
        MEMBER_PERMISSIONS & ~READ_MESSAGE_HISTORY
    )
    discord.role("verified", READ_MESSAGE_HISTORY, members=[server.ada])
    server.configure(memberRole="verified")
    server.log(server.dev, "walnut dev")
    server.log(server.general, "walnut general", age=60)
    server.request("ok" + script(call("create_memory", content="walnut note")))
    assert {"walnut dev", "walnut general"} < set(server.texts("walnut"))

    looking = script(call("search_history", query="walnuts"), call("find_memories"))
    for private in False, True:
        seen = everything(server.request(f"Who said walnuts?{looking}", user=server.bob, private=private))
        assert "walnut " not in seen
    assert "error" in server.use("read_history", user=server.bob, since="2020-01-01")


def test_someone_without_history_keeps_their_own_conversation_and_memory(guild, discord):
    discord.overwrite(guild.general, guild.bob, deny=READ_MESSAGE_HISTORY)
    guild.learn("I keep bees", user=guild.bob)
    guild.request("Ada's report", guild.general)
    request = guild.request("And now?", guild.general, guild.bob)
    assert "I keep bees" in system_prompt(request)
    assert "I keep bees" in history_in(request)
    assert "Ada's report" not in everything(request)
