"""The Discord stand-in's lists of threads."""

from datetime import datetime

from tests.standins import discord_world as world
from tests.standins.discord_account import DiscordAccount, error, invalid

ROUTES = {
    r"(?:PATCH|DELETE) /channels/(\d+)": "_change_thread",
    r"POST /channels/(\d+)/messages/(\d+)/threads": "_start_thread",
    r"GET /guilds/(\d+)/threads/active": "_list_active_threads",
    r"GET /channels/(\d+)/threads/archived/public": "_list_archived_threads",
}


def archived_at(thread):
    return datetime.fromisoformat(thread["thread_metadata"]["archive_timestamp"])


class DiscordThreads(DiscordAccount):
    def archive(self, thread, age=0):
        when = world.timestamp(self.snowflake(age))
        self.channels[thread]["thread_metadata"].update(archived=True, archive_timestamp=when)
        return thread

    def _threads(self, archived):
        return [c for c in self.channels.values() if c.get("thread_metadata", {}).get("archived") is archived]

    def _start_thread(self, call, channel, message):
        if not self._access(channel) & world.CREATE_PUBLIC_THREADS:
            raise error(403, 50013, "Missing Permissions")
        if self.channels[channel]["type"] not in (world.TEXT, 5):
            raise error(400, 50024, "Cannot execute action on this channel type")
        if not 1 <= len(call.body.get("name", "")) <= 100:
            raise invalid("a thread's name has 1 to 100 characters")
        if message in self.channels:
            raise error(400, 160004, "A thread has already been created for this message")
        return self.channels[self.thread(channel, call.body["name"], start=self.history[channel][message])]

    def _change_thread(self, call, thread):
        """Its creator may close a thread, but not delete it."""
        may_manage, place = self._access(thread) & world.MANAGE_THREADS, self.channels[thread]
        if "thread_metadata" not in place or not (
            may_manage or (call.method == "PATCH" and place["owner_id"] == self.bot_id)
        ):
            raise error(403, 50013, "Missing Permissions")
        if call.method == "DELETE":
            return self.channels.pop(thread)
        place["thread_metadata"].update(call.body)
        return place

    def _list_active_threads(self, call, guild):
        """Private ones too."""
        self._get_guild(call, guild)
        threads = [
            thread
            for thread in self._threads(archived=False)
            if thread["guild_id"] == guild
            and self.permissions(thread["id"], self.bot_id) & world.VIEW_CHANNEL
        ]
        return {"threads": sorted(threads, key=lambda t: -int(t["id"])), "members": [], "has_more": False}

    def _list_archived_threads(self, call, channel):
        if not self._access(channel) & world.READ_MESSAGE_HISTORY:
            raise error(403, 50001, "Missing Access")
        if self.channels[channel]["type"] not in (world.TEXT, 5, world.FORUM, 16):
            raise error(400, 50024, "Cannot execute action on this channel type", "it can have no threads")
        if not 2 <= (limit := int(call.query.get("limit", 50))) <= 100:
            raise invalid("limit is outside 2 to 100")
        before = datetime.fromisoformat(call.query.get("before", "9999-01-01T00:00:00Z"))
        threads = [
            thread
            for thread in self._threads(archived=True)
            if thread["parent_id"] == channel
            and thread["type"] != world.PRIVATE_THREAD
            and archived_at(thread) < before
        ]
        threads.sort(key=archived_at, reverse=True)
        return {"threads": threads[:limit], "members": [], "has_more": len(threads) > limit}
