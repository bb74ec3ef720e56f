"""What the bot may do in a Discord channel, and whom it can notify there."""

from collections.abc import Callable
from functools import cache

from scrubjay.core.chat import Channel, Person
from scrubjay.core.json_text import Json
from scrubjay.platforms.discord.access import FORUM_TYPES, THREAD_TYPES, VOICE_TYPES, Member
from scrubjay.platforms.discord.api import MISSING_PERMISSIONS, UNKNOWN_CHANNEL, UNKNOWN_MEMBER, DiscordApi
from scrubjay.platforms.discord.messages import channel_of, person_of
from scrubjay.platforms.inspection import Room
from scrubjay.platforms.platform import PlatformError, retry_briefly_on

PERMISSION_BITS = {
    "View Channels": 10,
    "Send Messages": 11,
    "Embed Links": 14,
    "Attach Files": 15,
    "Read Message History": 16,
    "Change Nickname": 26,
    "Create Public Threads": 35,
    "Send Messages in Threads": 38,
}
"""Those that the invite URL asks for."""
_EVERYWHERE = ("Embed Links", "Attach Files", "Read Message History")
_TO_OPEN_THREADS = ("Create Public Threads", "Send Messages in Threads")
_MENTION_EVERYONE = 17
_UNKNOWN_USER = 10013
_TEXT_TYPES = {0, 5}


class DiscordInspector:
    def __init__(self, api: DiscordApi) -> None:
        self._api, self._get = api, cache(api.get)

    def room(self, channel_id: str) -> Room:
        try:
            raw = self._get(f"/channels/{channel_id}")
        except PlatformError as error:
            if error.code != UNKNOWN_CHANNEL:
                raise
            raise PlatformError(f"Discord has no channel {channel_id}. Copy its id again.") from None
        kind, server = raw["type"], raw.get("guild_id")
        channel, name = channel_of(channel_id, server, is_dm=not server), f"#{raw.get('name') or channel_id}"
        if not server:
            return Room(channel, name, has_threads=False)
        if kind in _TEXT_TYPES:
            to_post: tuple[str, ...] = ("Send Messages", *_TO_OPEN_THREADS)
        elif kind in THREAD_TYPES | FORUM_TYPES:
            to_post = ("Send Messages in Threads",)
        elif kind in VOICE_TYPES:
            to_post = ("Send Messages",)
        else:
            raise PlatformError(f"{name} is a category, or another channel that has no messages.")
        may = self._rights(channel)
        lacked = [each for each in (*to_post, *_EVERYWHERE) if not may(PERMISSION_BITS[each])]
        fix = "Allow each for its role, under Permissions in the channel's settings."
        return Room(
            channel,
            name,
            f"In {name} the bot lacks {', '.join(lacked)}. {fix}" if lacked else "",
            is_forum=kind in FORUM_TYPES,
            has_threads=kind in _TEXT_TYPES,
            may_open_threads=set(lacked).isdisjoint(_TO_OPEN_THREADS),
        )

    def has_helper(self, server: str, helper: str) -> bool:
        try:
            return bool(self._role(server, helper) or self._get(f"/guilds/{server}/members/{helper}"))
        except PlatformError as error:
            if error.code not in (UNKNOWN_MEMBER, _UNKNOWN_USER):
                raise
            return False

    def why_not_notified(self, channel: Channel, helper: str) -> str:
        if helper == channel.server:
            return "The bot never notifies @everyone. Name another role in `helpers`."
        role = self._role(str(channel.server), helper)
        if not role or role.get("mentionable") or self._rights(channel)(_MENTION_EVERYONE):
            return ""
        return (
            f"The bot may not ping the role {role['name']}. In the role's settings, allow anyone to @mention "
            "it, or give the bot Mention Everyone there."
        )

    def reader(self, channel: Channel) -> Person:
        return person_of(self._get("/users/@me"))

    def after_stream(self, channel: Channel) -> list[str]:
        return []

    def remove_upload(self, upload: str) -> None:
        """Do nothing, since a file goes with its message."""

    def remove_thread(self, thread: Channel) -> str:
        path, retrying = f"/channels/{thread.id}", retry_briefly_on(self._api.clock)
        try:
            retrying(self._api.call, "DELETE", path)
        except PlatformError as error:
            if error.code != MISSING_PERMISSIONS:
                raise
            retrying(self._api.call, "PATCH", path, {"archived": True})
            return "Its empty thread is closed, since deleting one takes Manage Threads."
        return ""

    def _role(self, server: str, role_id: str) -> Json | None:
        return next((each for each in self._get(f"/guilds/{server}/roles") if each["id"] == role_id), None)

    def _rights(self, channel: Channel) -> Callable[[int], bool]:
        """Return a test of whether the bot has the permission with a given bit there."""
        server, bot, raw = (
            str(channel.server),
            self._get("/users/@me")["id"],
            self._get(f"/channels/{channel.id}"),
        )
        held = self._get(f"/guilds/{server}/members/{bot}")["roles"]
        member = Member(server, self._get(f"/guilds/{server}/roles"), held, bot)
        home = self._get(f"/channels/{raw['parent_id']}") if raw["type"] in THREAD_TYPES else raw
        return lambda bit: member.has(1 << bit, home)
