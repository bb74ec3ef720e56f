"""What a server's ordinary members, or one member, may do in a channel. No I/O."""

from collections.abc import Collection
from typing import NamedTuple, Self

from scrubjay.text.json_text import Json

THREAD_TYPES = {10, 11, 12}
PRIVATE_THREAD = 12
VOICE_TYPES = {2, 13}
_ADMINISTRATOR, _VIEW_CHANNEL, _READ_HISTORY, _CONNECT = 1 << 3, 1 << 10, 1 << 16, 1 << 20


class Member(NamedTuple):
    """Someone in a server. A thread has no permissions of its own, so each method takes its parent."""

    server: str
    roles: list[Json]
    """All of the server's."""
    role_ids: Collection[str] = ()
    """Those that they hold besides @everyone, which has the server's id."""
    id: str = ""

    @classmethod
    def ordinary(cls, server: str, roles: list[Json], member_role: Collection[str]) -> Self:
        """Someone who holds only the roles of `memberRole`, which has their ids or names."""
        wanted = {name.removeprefix("@").casefold() for name in member_role}
        held = [role["id"] for role in roles if {role["id"], role.get("name", "").casefold()} & wanted]
        return cls(server, roles, held)

    def can_see(self, channel: Json) -> bool:
        """Whether they see the channel's messages as those arrive."""
        return self._has(_needed_to_see(channel), channel)

    def can_read(self, channel: Json) -> bool:
        """Whether they can also read its earlier messages."""
        return self._has(_needed_to_see(channel) | _READ_HISTORY, channel)

    def can_read_past(self, channel: Json) -> bool:
        """Whether they have Read Message History, for someone who is known to be in the channel."""
        return self._has(_READ_HISTORY, channel)

    def _has(self, needed: int, channel: Json) -> bool:
        permissions = 0
        for role in self.roles:
            if role["id"] in self.role_ids or role["id"] == self.server:
                permissions |= int(role["permissions"])
        if permissions & _ADMINISTRATOR:
            return True
        if (overwrites := channel.get("permission_overwrites")) is None:
            return False
        # Discord's own order: the channel's overwrites for @everyone, for roles, and for the member.
        for ids in ({self.server}, set(self.role_ids) - {self.server}, {self.id}):
            level = [each for each in overwrites if each["id"] in ids]
            for overwrite in level:
                permissions &= ~int(overwrite["deny"])
            for overwrite in level:
                permissions |= int(overwrite["allow"])
        return permissions & needed == needed


def is_public(channel: Json, ordinary: Member) -> bool:
    """Whether what is said in the channel may be used in the server's other channels."""
    return not channel.get("nsfw") and ordinary.can_read(channel)


def everyone_can_read(channel: Json, server: str, roles: list[Json]) -> bool:
    """Whether every member can read the channel, so that nobody's roles need looking up."""
    is_denied = _denies_someone(channel, _needed_to_see(channel) | _READ_HISTORY)
    return not is_denied and Member(server, roles).can_read(channel)


def may_hide_past(channel: Json, server: str, roles: list[Json]) -> bool:
    """Whether someone in the channel may lack Read Message History."""
    return _denies_someone(channel, _READ_HISTORY) or not Member(server, roles).can_read_past(channel)


def _denies_someone(channel: Json, permissions: int) -> bool:
    return any(int(each["deny"]) & permissions for each in channel.get("permission_overwrites") or ())


def _needed_to_see(channel: Json) -> int:
    """A voice channel's chat is shown only to those who may join it."""
    return _VIEW_CHANNEL | _CONNECT if channel.get("type") in VOICE_TYPES else _VIEW_CHANNEL
