"""Whether a server's ordinary members, or one member, can see a channel. No I/O."""

from collections.abc import Collection

from scrubjay.text.json_text import Json

THREAD_TYPES = {10, 11, 12}
PRIVATE_THREAD = 12
_ADMINISTRATOR, _VIEW_CHANNEL, _READ_HISTORY = 1 << 3, 1 << 10, 1 << 16


def members_can_see(channel: Json, guild_id: str, roles: list[Json], member_roles: Collection[str]) -> bool:
    """`member_roles` holds ids or names."""
    wanted = {name.removeprefix("@").casefold() for name in member_roles}
    held = [role["id"] for role in roles if {role["id"], role.get("name", "").casefold()} & wanted]
    return member_can_see(channel, guild_id, roles, held)


def shares_its_history(channel: Json, guild_id: str) -> bool:
    """False for an age-restricted channel, and for one that shows @everyone only its new messages."""
    own = (each for each in channel.get("permission_overwrites") or () if each["id"] == guild_id)
    return not (channel.get("nsfw") or any(int(each["deny"]) & _READ_HISTORY for each in own))


def shuts_some_out(channel: Json) -> bool:
    return any(int(each["deny"]) & _VIEW_CHANNEL for each in channel.get("permission_overwrites") or ())


def member_can_see(
    channel: Json, guild_id: str, roles: list[Json], role_ids: Collection[str], member_id: str = ""
) -> bool:
    """Discord's own order: the roles, then the channel's overwrites for @everyone, for roles and for them.

    The role @everyone has its server's id.
    """
    held = set(role_ids) - {guild_id}
    permissions = 0
    for role in roles:
        if role["id"] in held or role["id"] == guild_id:
            permissions |= int(role["permissions"])
    if permissions & _ADMINISTRATOR:
        return True
    overwrites = channel.get("permission_overwrites")
    if overwrites is None:
        return False
    visible = bool(permissions & _VIEW_CHANNEL)
    for ids in ({guild_id}, held, {member_id}):
        level = [overwrite for overwrite in overwrites if overwrite["id"] in ids]
        denied = any(int(overwrite["deny"]) & _VIEW_CHANNEL for overwrite in level)
        allowed = any(int(overwrite["allow"]) & _VIEW_CHANNEL for overwrite in level)
        visible = allowed or (visible and not denied)
    return visible
