"""Who the people of a Slack workspace are, and which channels they can see."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from cachetools import TTLCache, cached

from scrubjay.core.chat import Channel, Person, Place, Viewer
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.platforms.access import LOOKUPS_AT_ONCE, Access, ChannelList
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.slack.api import NOT_A_MEMBER, SlackApi, next_cursor
from scrubjay.platforms.slack.messages import channel_of, is_guest, person_of
from scrubjay.platforms.spec import platform_of
from scrubjay.rules.settings import Settings
from scrubjay.text.periods import zone_named

logger = logging.getLogger(__name__)

UNKNOWN_TEAM = "unknown"
GROUPS_HIDDEN = (
    "Everyone on Slack is refused, since deny.roles names a user group and Slack will not list those. "
    "Add the scope usergroups:read and reinstall the app, or use deny.users."
)
FRESH_SECONDS = 300
"""How long a member who is made a guest may still count as a member."""
MEMBER_PAGE_SIZE = 1000
CHANNEL_PAGE_SIZE = 999
MAX_NEWCOMERS = 24
"""Limit (Recall): To find a Slack channel's guests, a turn looks up {} people who have joined the workspace
since its daily list was made. Past it, the rest count as members until the next list.
"""


class People:
    """Who someone is: their name, company, time zone and user groups, and whether they are a guest."""

    def __init__(self, api: SlackApi, directory: Directory) -> None:
        self._api = api
        self._directory = directory
        self._user = cached(TTLCache(10_000, ttl=FRESH_SECONDS), condition=threading.Condition())(
            self._fetch_user
        )
        self._groups = cached(TTLCache(1, ttl=60), condition=threading.Condition())(self._fetch_groups)
        self._first_page = cached(TTLCache(1, ttl=FRESH_SECONDS), condition=threading.Condition())(
            self._fetch_who_is_guest
        )
        self._later_members = cached(TTLCache(200, ttl=FRESH_SECONDS), condition=threading.Condition())(
            self._fetch_members
        )
        # Also keeps a failed lookup, so that one turn does not wait for it twice.
        self._profile = cached(TTLCache(10_000, ttl=10), condition=threading.Condition())(
            self._user_or_nothing
        )

    def bot(self) -> Person:
        return Person(id=self._api.identity()["user_id"], name=self._api.identity().get("user") or "scrubjay")

    def person(self, user_id: str) -> Person:
        with suppress(PlatformError):
            return self._directory.person(user_id) or person_of(self._user(user_id))
        return Person(id=user_id, name=user_id)

    def time_zone(self, user_id: str) -> str:
        name = self._profile(user_id).get("tz")
        return zone.key if isinstance(name, str) and (zone := zone_named(name)) else ""

    def is_restricted(self, user_id: str) -> bool:
        user = self._profile(user_id)
        return not user or is_guest(user) or bool(user.get("deleted"))

    def has_guest_in(self, channel_id: str, besides: str) -> bool:
        """Whether a guest is in the channel. Raises PlatformError if that is unknown, and may be so.

        A turn waits for this, and Slack is slow to list people, so the directory says who is a guest.
        """
        newcomers: list[str] = []
        with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
            known = pool.submit(lambda: self._directory.who_is_guest() or self._first_page()).result
            try:
                for page in self._pages_of_members(channel_id):
                    others = [each for each in page["members"] if each != besides]
                    if any(map(known().get, others)):
                        return True
                    newcomers += [each for each in others if each not in known()]
                    # The largest communities have no guests, and their channels take many pages.
                    if not any(known().values()):
                        break
            except PlatformError:
                if any(known().values()):
                    raise
            return any(pool.map(self.is_restricted, newcomers[:MAX_NEWCOMERS]))

    def groups_of(self, user_id: str) -> set[str] | None:
        """Return None if the app's scopes or the workspace's plan hide the user groups."""
        if (groups := self._groups()) is None:
            return None
        return {group["id"] for group in groups if user_id in (group.get("users") or ())}

    def outside_team(self, user_id: str, team: str | None, is_shared: Callable[[], bool]) -> str | None:
        """Return the person's team, unless it is ours. `team` is what the payload says, where it does."""
        enterprise = self._api.identity().get("enterprise_id")
        ours = {self._api.identity().get("team_id"), enterprise} - {None, ""}
        if team in ours:
            return None
        if team and not enterprise:
            return team
        try:
            user = self._user(user_id)
        except PlatformError as error:
            if not (team or is_shared()):
                return None
            if isinstance(error, Unavailable):
                raise
            return team or UNKNOWN_TEAM
        employer = (user.get("enterprise_user") or {}).get("enterprise_id") or user.get("enterprise_id")
        team = team or user.get("team_id")
        if team in ours or employer in ours:
            return None
        return team or (UNKNOWN_TEAM if is_shared() else None)

    def _user_or_nothing(self, user_id: str) -> Json:
        with suppress(PlatformError, *SHAPE_ERRORS):
            return self._user(user_id)
        return {}

    def _fetch_user(self, user_id: str) -> Json:
        return dict(self._api.get("users.info", user=user_id)["user"])

    def _pages_of_members(self, channel_id: str) -> Iterator[Json]:
        """Only the first page is always new, since Slack allows about 100 a minute for all answers."""
        yield (page := self._fetch_members(channel_id, None))
        while cursor := next_cursor(page):
            yield (page := self._later_members(channel_id, cursor))

    def _fetch_members(self, channel_id: str, cursor: str | None) -> Json:
        query = {"channel": channel_id, "cursor": cursor, "limit": MEMBER_PAGE_SIZE}
        return self._api.get("conversations.members", **query)

    def _fetch_who_is_guest(self) -> Mapping[str, bool]:
        """Stand in for the directory until the scheduled run has made it."""
        users = self._api.get("users.list", limit=MEMBER_PAGE_SIZE)["members"]
        return {user["id"]: is_guest(user) for user in users}

    def _fetch_groups(self) -> list[Json] | None:
        try:
            return list(self._api.get("usergroups.list", include_users=True)["usergroups"])
        except PlatformError as error:
            if error.code in ("missing_scope", "plan_upgrade_required", "paid_teams_only"):
                return None
            raise


def place_of(api: SlackApi, channel: Channel) -> Place:
    """Look up a channel. One that cannot be looked up counts as private."""
    if channel.is_dm or not channel.server:
        return Place.private(channel)
    try:
        info = api.get("conversations.info", channel=channel.id)["channel"]
    except PlatformError as error:
        logger.warning("Channel %s counts as private, as its visibility is unknown. %s", channel.id, error)
        # It may be shared with another company, so the server's book stays out too.
        return Place(channel=channel, books=(channel.id,), is_guess=isinstance(error, Unavailable))
    return _described(channel, info)


class SlackAccess(Access):
    def __init__(self, api: SlackApi, people: People, viewer: Viewer, settings: Settings) -> None:
        super().__init__(viewer, settings)
        self._api, self._people = api, people
        self._channel, self._person = viewer.channel, viewer.person.id

    def roles(self) -> set[str]:
        groups = self._people.groups_of(self._person)
        if groups is None and "slack" in map(platform_of, self.settings.deny.roles):
            logger.error(GROUPS_HIDDEN)
            raise PlatformError(GROUPS_HIDDEN)
        return groups or set()

    def has_bot(self) -> bool:
        try:
            info = self._api.get("conversations.info", channel=self._channel.id)["channel"]
        except PlatformError as error:
            return error.code not in NOT_A_MEMBER
        return bool(info.get("is_member", True))  # A DM does not say.

    def can_see(self) -> bool:
        if self._channel.is_dm:
            return True
        try:
            info = self._api.get("conversations.info", channel=self._channel.id)["channel"]
            if not (_is_private(info) or info.get("is_ext_shared") or self.is_guest()):
                return True
            pages = self._api.pages("conversations.members", channel=self._channel.id, limit=MEMBER_PAGE_SIZE)
            return any(self._person in page["members"] for page in pages)
        except Unavailable:
            raise
        except PlatformError:
            return False

    def has_guests(self) -> bool:
        return self.viewer.is_overheard and self._people.has_guest_in(self._channel.id, besides=self._person)

    def _is_restricted(self) -> bool:
        return self._people.is_restricted(self._person)

    def _list_channels(self) -> ChannelList:
        try:
            # One try at one page, since lists allow 20 calls a minute.
            query = {"types": "public_channel", "limit": CHANNEL_PAGE_SIZE}
            page = self._api.send("conversations.list", "conversations.list", params=query)
        except PlatformError:
            return {}, True
        listed = {info["id"]: _described(self._sibling(info["id"]), info) for info in page["channels"]}
        return listed, bool(next_cursor(page))

    def _look_up(self, channel_id: str, listed: Mapping[str, Place | None]) -> Place:
        return place_of(self._api, self._sibling(channel_id))

    def _sibling(self, channel_id: str) -> Channel:
        return channel_of(channel_id, str(self._channel.server), is_dm=False)


def _described(channel: Channel, info: Json) -> Place:
    name = info.get("name") or ""
    if info.get("is_ext_shared"):
        # People from another company are here, so the server's book stays out.
        return Place(channel=channel, name=name, books=(channel.id,))
    if _is_private(info) or not channel.server:
        return Place.private(channel, name)
    return Place(channel=channel, name=name, is_public=True, books=(channel.server,))


def _is_private(info: Json) -> bool:
    return bool(info.get("is_private", True) or info.get("is_mpim") or info.get("is_im"))
