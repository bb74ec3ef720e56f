"""However a thread gets its folder, the workspace alone says which channel it is in."""

import pytest

from scrubjay.platforms.directory import Directory
from scrubjay.platforms.discord.backlog import DiscordBacklog
from scrubjay.rules.settings import Settings


@pytest.mark.parametrize("way", ["chatter", "mention", "backfill", "older log"])
def test_a_threads_parent_is_stored_and_asked_for_once(discord, platform, receive, store, way):
    parent, ada = discord.channel(), discord.user()
    thread = discord.thread(parent)
    folder = f"discord/{discord.guild_id}/{thread}"

    def hear(text):
        return receive(discord.event(discord.say(thread, ada, text)))

    if way == "chatter":
        hear("hello")
    elif way == "mention":
        platform.place(hear(f"<@{discord.bot_id}> hello").channel, Settings())
    elif way == "backfill":
        DiscordBacklog(platform).channel(folder)
    else:
        store.write(f"{folder}/log.jsonl", b"")
        platform.load_directory()
    hear("again")
    assert Directory(store, "discord").threads_of(parent) == [thread]
    assert len(discord.calls_to(f"^GET /channels/{thread}$")) == 1
