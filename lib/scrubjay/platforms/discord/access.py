"""Who can see which of a Discord server's channels, by Discord's own rules for permissions."""

import logging
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import NamedTuple, Self

from scrubjay.core.chat import OPERATOR, Channel, Place, Viewer
from scrubjay.core.json_text import Json
from scrubjay.platforms.access import Access, ChannelList
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.discord.api import MISSING_ACCESS, UNKNOWN_CHANNEL, UNKNOWN_MEMBER, DiscordApi
from scrubjay.platforms.discord.messages import channel_of
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings

logger = logging.getLogger(__name__)

THREAD_TYPES = {10, 11, 12}
PRIVATE_THREAD = 12
FORUM_TYPES = {15, 16}
VOICE_TYPES = {2, 13}
_CATEGORY = 4
_ADMINISTRATOR, _VIEW_CHANNEL, _READ_HISTORY, _CONNECT = 1 << 3, 1 << 10, 1 << 16, 1 << 20


class Member(NamedTuple):
    """Someone in a server. A thread has no permissions of its own, so each method takes its parent."""

    server: str
    roles: list[Json]
    """All of the server's."""
    role_ids: Collection[str] = ()
    """Those that they hold besides @everyone, which has the server's id."""
    id: str = ""
    is_owner: bool = False

    @classmethod
    def ordinary(cls, server: str, roles: list[Json], member_role: Collection[str]) -> Self:
        """Someone who holds only the roles of `memberRole`, which has their ids or names."""
        wanted = {name.removeprefix("@").casefold() for name in member_role}
        held = [role["id"] for role in roles if {role["id"], role.get("name", "").casefold()} & wanted]
        return cls(server, roles, held)

    def can_see(self, channel: Json) -> bool:
        """Whether they see the channel's messages as those arrive."""
        return self.has(_needed_to_see(channel), channel)

    def can_read(self, channel: Json) -> bool:
        """Whether they can also read its earlier messages."""
        return self.has(_needed_to_see(channel) | _READ_HISTORY, channel)

    def can_read_past(self, channel: Json) -> bool:
        """Whether they have Read Message History, for someone who is known to be in the channel."""
        return self.has(_READ_HISTORY, channel)

    def has(self, needed: int, channel: Json) -> bool:
        permissions = 0
        for role in self.roles:
            if role["id"] in self.role_ids or role["id"] == self.server:
                permissions |= int(role["permissions"])
        if self.is_owner or permissions & _ADMINISTRATOR:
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


def _everyone_can_read(channel: Json, server: str, roles: list[Json]) -> bool:
    """Whether every member can read the channel, so that nobody's roles need looking up."""
    is_denied = _denies_someone(channel, _needed_to_see(channel) | _READ_HISTORY)
    return not is_denied and Member(server, roles).can_read(channel)


def _may_hide_past(channel: Json, server: str, roles: list[Json]) -> bool:
    """Whether someone in the channel may lack Read Message History."""
    return _denies_someone(channel, _READ_HISTORY) or not Member(server, roles).can_read_past(channel)


def _denies_someone(channel: Json, permissions: int) -> bool:
    return any(int(each["deny"]) & permissions for each in channel.get("permission_overwrites") or ())


def _needed_to_see(channel: Json) -> int:
    """A voice channel's chat is shown only to those who may join it."""
    return _VIEW_CHANNEL | _CONNECT if channel.get("type") in VOICE_TYPES else _VIEW_CHANNEL


def place_of(api: DiscordApi, channel: Channel, member_role: Collection[str]) -> Place:
    """Look up a channel of a server. One that cannot be looked up counts as private."""
    server, place = str(channel.server), Place.private(channel)
    try:
        with ThreadPoolExecutor(1) as pool:
            listing = pool.submit(api.get, f"/guilds/{server}/roles")
            own = parent = api.get(f"/channels/{channel.id}")
            place = place.model_copy(update={"name": own.get("name") or ""})
            # The parent of any other channel is its category.
            if own["type"] in THREAD_TYPES:
                place = place.model_copy(update={"is_thread": True, "parent": own["parent_id"]})
                parent = api.get(f"/channels/{own['parent_id']}")
            roles = listing.result()
    except PlatformError as error:
        logger.warning("Channel %s counts as private, as its visibility is unknown. %s", channel.id, error)
        return place.model_copy(update={"is_guess": True})
    books = [channel.id] if own["type"] == PRIVATE_THREAD else []
    if not is_public(parent, Member.ordinary(server, roles, member_role)):
        books.append(parent["id"])
    hides_past = _may_hide_past(parent, server, roles)
    return place.model_copy(
        update={"is_public": not books, "books": (*books, server), "may_hide_past": hides_past}
    )


class DiscordAccess(Access):
    """Discord has no guests: a channel is public only if every ordinary member can see it.

    A visitor is someone with no role, on a server that has `memberRole`.
    """

    def __init__(
        self,
        api: DiscordApi,
        viewer: Viewer,
        settings: Settings,
        never_public: set[str],
        directory: Directory,
    ) -> None:
        """`never_public` gathers private threads and deleted channels, which nobody need ask about again."""
        super().__init__(viewer, settings)
        self._get, self._never_public = cache(api.get), never_public
        self._directory = directory
        self._server, self._person = viewer.channel.server or "", viewer.person.id

    def roles(self) -> set[str]:
        if not self._server or self.viewer.person == OPERATOR:
            return set()
        route = self.viewer.route
        # The roles that came with a click are the clicker's.
        if route.get("roles") is not None and route.get("clicker", self._person) == self._person:
            return set(route["roles"])
        return set(self._get(f"/guilds/{self._server}/members/{self._person}")["roles"])

    def dm_server(self) -> str | None:
        settings, server = self.settings, self.settings.dm_server
        if self._server or not (server.isdecimal() and policy.is_server_open(settings, server)):
            return None
        try:
            member = self._get(f"/guilds/{server}/members/{self._person}")
        except PlatformError as error:
            if error.code != UNKNOWN_MEMBER:
                logger.warning(
                    "A DM gets nothing of dmServer, as the person's membership is unknown. %s", error
                )
            return None
        asker = policy.Asker(self._person, self._person in settings.of(server).admins, roles=member["roles"])
        # Someone who has yet to accept the server's rules cannot ask in it either.
        return server if policy.may_ask(settings, asker) and not member.get("pending") else None

    def has_bot(self) -> bool:
        try:
            self._channel()
        except PlatformError as error:
            return error.code not in (UNKNOWN_CHANNEL, MISSING_ACCESS)
        return True

    def can_see(self) -> bool:
        if not self._server:
            return True
        try:
            member = self._member(self.roles())
            if self._channel()["type"] == PRIVATE_THREAD:
                self._get(f"/channels/{self.viewer.channel.id}/thread-members/{self._person}")
            return member.can_see(self._channel_or_parent())
        except Unavailable:
            raise
        except PlatformError:
            return False

    def sees_past(self, place: Place) -> bool:
        try:
            return not place.may_hide_past or self._member(self._roles_or_none()).can_read_past(
                self._channel_or_parent()
            )
        except PlatformError as error:
            logger.warning(
                "A channel's history is not read, as the asker's permissions are unknown. %s", error
            )
            return False

    def threads_among(self, ids: Collection[str], parent: str) -> set[str]:
        parents = {each: self._directory.parent_of(each) for each in ids}
        places = self.readable([each for each, known in parents.items() if not known])
        parents |= {each: place.parent for each, place in places.items() if place and place.parent}
        return {each for each in ids if parents[each] == parent}

    def _channel(self) -> Json:
        return dict(self._get(f"/channels/{self.viewer.channel.id}"))

    def _channel_or_parent(self) -> Json:
        own = self._channel()
        return dict(self._get(f"/channels/{own['parent_id']}")) if own["type"] in THREAD_TYPES else own

    def _member(self, held: set[str]) -> Member:
        guild = self._get(f"/guilds/{self._server}")
        return Member(self._server, guild["roles"], held, self._person, guild.get("owner_id") == self._person)

    def _roles_or_none(self) -> set[str]:
        """Return the person's roles, or none for someone whom the server does not know."""
        try:
            return self.roles()
        except Unavailable:
            raise
        except PlatformError:
            return set()

    def _list_channels(self) -> ChannelList:
        server, held = self._server, cache(self._roles_or_none)

        def is_readable(raw: Json) -> bool:
            if raw["type"] == _CATEGORY or not is_public(raw, ordinary):
                return False
            # A visitor must learn no more of a channel through an answer here than they could there.
            if any(
                may(each) and not may(raw) for each in rooms for may in (visitor.can_see, visitor.can_read)
            ):
                return False
            if self.viewer.person == OPERATOR or _everyone_can_read(raw, server, roles):
                return True
            return Member(server, roles, held(), self._person).can_read(raw)

        listed: dict[str, Place | None] = dict.fromkeys(self._never_public.copy())
        try:
            with ThreadPoolExecutor(2) as pool:
                listing = pool.submit(self._get, f"/guilds/{server}/channels")
                may_have_visitors = self.settings.member_role and self.viewer.is_overheard
                here = pool.submit(self._channel) if may_have_visitors else None
                roles = self._get(f"/guilds/{server}/roles")
            ordinary, visitor = (
                Member.ordinary(server, roles, self.settings.member_role),
                Member(server, roles),
            )
            own = here.result() if here else {}
            room = own["parent_id"] if own.get("type") in THREAD_TYPES else own.get("id")
            rooms = [raw for raw in listing.result() if raw["id"] == room]
            # Most channels have the permissions of their category, so one verdict serves many.
            verdicts: dict[str, bool] = {}
            for raw in listing.result():
                rules = f"{raw['type']} {raw.get('nsfw')} {raw.get('permission_overwrites')}"
                if rules not in verdicts:
                    verdicts[rules] = is_readable(raw)
                listed[raw["id"]] = (
                    public_place(server, raw["id"], raw.get("name"), is_forum=raw["type"] in FORUM_TYPES)
                    if verdicts[rules]
                    else None
                )
        except PlatformError as error:
            logger.warning("Other channels are not read, as their visibility is unknown. %s", error)
            return {}, False
        # Discord's list leaves out threads.
        return listed, True

    def _look_up(self, channel_id: str, listed: Mapping[str, Place | None]) -> Place | None:
        try:
            raw = self._get(f"/channels/{channel_id}")
        except PlatformError as error:
            if error.code == UNKNOWN_CHANNEL:
                self._never_public.add(channel_id)
            return None
        if raw["type"] == PRIVATE_THREAD:
            self._never_public.add(channel_id)
        elif raw["type"] in THREAD_TYPES and listed.get(raw["parent_id"]):
            return public_place(self._server, channel_id, raw.get("name"), raw["parent_id"])
        return None


@lru_cache(2000)
def public_place(
    server: str, channel_id: str, name: str | None, parent: str | None = None, is_forum: bool = False
) -> Place:
    """This is cached, since making hundreds would take longer than the search that they are for."""
    channel = channel_of(channel_id, server, is_dm=False)
    return Place(
        channel=channel,
        name=name or "",
        is_public=True,
        is_thread=bool(parent),
        is_forum=is_forum,
        parent=parent,
        books=(server,),
    )
