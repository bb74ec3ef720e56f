"""Whether a server's ordinary members, or one member, can see a channel. No I/O."""

from collections.abc import Collection

from scrubjay.text.json_text import Json

THREAD_TYPES = {10, 11, 12}
PRIVATE_THREAD = 12
_ADMINISTRATOR, VIEW_CHANNEL, READ_HISTORY = 1 << 3, 1 << 10, 1 << 16


def members_can_see(channel: Json, guild_id: str, roles: list[Json], member_roles: Collection[str]) -> bool:
    return member_can_see(channel, guild_id, roles, ids_of(roles, member_roles))


def ids_of(roles: list[Json], given: Collection[str]) -> list[str]:
    """`given` holds ids or names."""
    wanted = {name.removeprefix("@").casefold() for name in given}
    return [role["id"] for role in roles if {role["id"], role.get("name", "").casefold()} & wanted]


def member_can_see(
    channel: Json, guild_id: str, roles: list[Json], role_ids: Collection[str], member_id: str = ""
) -> bool:
    permissions = _of_roles(guild_id, roles, role_ids)
    if permissions & _ADMINISTRATOR:
        return True
    is_known = channel.get("permission_overwrites") is not None
    return is_known and bool(_overwritten(permissions, channel, guild_id, role_ids, member_id) & VIEW_CHANNEL)


def hides_its_past(
    channel: Json, guild_id: str, roles: list[Json], role_ids: Collection[str], member_id: str = ""
) -> bool:
    """Whether the channel's own overwrites take Read Message History from them."""
    is_admin = _of_roles(guild_id, roles, role_ids) & _ADMINISTRATOR
    return not (is_admin or _overwritten(READ_HISTORY, channel, guild_id, role_ids, member_id) & READ_HISTORY)


def denies_someone(channel: Json, permissions: int) -> bool:
    return any(int(each["deny"]) & permissions for each in channel.get("permission_overwrites") or ())


def _of_roles(guild_id: str, roles: list[Json], role_ids: Collection[str]) -> int:
    """The role @everyone has its server's id."""
    permissions = 0
    for role in roles:
        if role["id"] in role_ids or role["id"] == guild_id:
            permissions |= int(role["permissions"])
    return permissions


def _overwritten(
    permissions: int, channel: Json, guild_id: str, role_ids: Collection[str], member_id: str
) -> int:
    """Discord's own order: the channel's overwrites for @everyone, for roles, and for the member."""
    for ids in ({guild_id}, set(role_ids) - {guild_id}, {member_id}):
        level = [each for each in channel.get("permission_overwrites") or () if each["id"] in ids]
        for overwrite in level:
            permissions &= ~int(overwrite["deny"])
        for overwrite in level:
            permissions |= int(overwrite["allow"])
    return permissions
