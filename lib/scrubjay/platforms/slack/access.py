"""Who can see which of a Slack workspace's channels."""

import logging
from collections.abc import Mapping

from scrubjay.chat import Channel, Place, Viewer
from scrubjay.platforms.access import Access, ChannelList
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.slack.api import SlackApi
from scrubjay.platforms.slack.messages import channel_of
from scrubjay.platforms.slack.people import People
from scrubjay.platforms.slack.responses import NOT_A_MEMBER
from scrubjay.settings import Settings
from scrubjay.text.json_text import Json

logger = logging.getLogger(__name__)

MEMBER_PAGE_SIZE = 1000
CHANNEL_PAGE_SIZE = 999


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
        return listed, bool((page.get("response_metadata") or {}).get("next_cursor"))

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
