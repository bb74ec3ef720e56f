"""Who the people of a Slack workspace are, and which channels they can see."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from cachetools import TTLCache, cached

from scrubjay.core.chat import Channel, Person, Place, Viewer
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.platforms.access import Access, ChannelList
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.slack.api import NOT_A_MEMBER, SlackApi, next_cursor
from scrubjay.platforms.slack.messages import channel_of, person_of
from scrubjay.rules.settings import Settings
from scrubjay.text.periods import zone_named

logger = logging.getLogger(__name__)

UNKNOWN_TEAM = "unknown"
FRESH_SECONDS = 300
"""How long a member who is made a guest may still count as a member."""
MEMBER_PAGE_SIZE = 1000
CHANNEL_PAGE_SIZE = 999


class People:
    """Who someone is: their name, company, time zone and user groups, and whether they are a guest."""

    def __init__(self, api: SlackApi, directory: Directory) -> None:
        self._api = api
        self._directory = directory
        self._user = cached(TTLCache(10_000, ttl=FRESH_SECONDS), condition=threading.Condition())(
            self._fetch_user
        )
        self._groups = cached(TTLCache(1, ttl=60), condition=threading.Condition())(self._fetch_groups)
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
        return not user or _is_guest(user) or bool(user.get("deleted"))

    def groups_of(self, user_id: str) -> set[str]:
        return {group["id"] for group in self._groups() if user_id in (group.get("users") or ())}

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

    def _fetch_groups(self) -> list[Json]:
        try:
            return list(self._api.get("usergroups.list", include_users=True)["usergroups"])
        except PlatformError as error:
            if error.code in ("missing_scope", "plan_upgrade_required", "paid_teams_only"):
                return []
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
        return self._people.groups_of(self._person)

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
        users = (
            user for page in self._api.pages("users.list", limit=MEMBER_PAGE_SIZE) for user in page["members"]
        )
        guests = {user["id"] for user in users if _is_guest(user) and not user.get("deleted")}
        pages = self._api.pages("conversations.members", channel=self._channel.id, limit=MEMBER_PAGE_SIZE)
        return bool(guests) and any(not guests.isdisjoint(page["members"]) for page in pages)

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


def _is_guest(user: Json) -> bool:
    return any(map(user.get, ("is_restricted", "is_ultra_restricted", "is_stranger")))


def _is_private(info: Json) -> bool:
    return bool(info.get("is_private", True) or info.get("is_mpim") or info.get("is_im"))
