"""What one person may be told on a platform, asked from one channel. Whoever overhears it counts too."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from scrubjay.core.chat import ID_PATTERN, OPERATOR, Place, Viewer
from scrubjay.rules.policy import is_open
from scrubjay.rules.settings import Settings

LOOKUPS_AT_ONCE = 8
MAX_LOOKUPS = 400
"""Limit (Recall): A search or a turn looks up the permissions of {} unlisted channels, such as threads. Past
it, the others count as private.
"""

_is_id = re.compile(ID_PATTERN).match

ChannelList = tuple[Mapping[str, Place | None], bool]
"""A server's channels by id, with None for one that may not be read, and whether there may be others."""


class Access(ABC):
    """Makes no call until it is asked something, and remembers what it learns.

    Get a new one for each reading, so that a channel that has turned private is out at once.
    """

    def __init__(self, viewer: Viewer, settings: Settings) -> None:
        self.viewer, self.settings = viewer, settings
        self._list: ChannelList | None = None
        self._looked_up: dict[str, Place | None] = {}
        self._lock = threading.Lock()

    def is_guest(self) -> bool:
        """Whether the server's other channels are hidden from the person. Unknown counts as yes."""
        if self.viewer.person == OPERATOR:
            return False
        return bool(self.viewer.outside_team) or self._is_restricted()

    def has_guests(self) -> bool:
        """Whether a guest other than the person overhears them. Raises PlatformError."""
        return False

    def sees_past(self, place: Place) -> bool:
        """Whether the person may read the channel's earlier messages. Unknown counts as no."""
        return not place.may_hide_past

    def dm_server(self) -> str | None:
        """The server whose documents and persona the person gets, in a DM that belongs to no server."""
        return None

    @abstractmethod
    def can_see(self) -> bool:
        """Whether the platform says that the person can see the channel. Raises Unavailable."""

    @abstractmethod
    def has_bot(self) -> bool:
        """False only if the platform says that the channel is gone, or that the bot is not in it."""

    @abstractmethod
    def roles(self) -> set[str]:
        """The ids of the person's roles in the server. Raises PlatformError if they cannot be learned."""

    def readable(self, ids: Collection[str], look_up: bool = True) -> dict[str, Place | None]:
        """Return the place of each channel that is public, open to the bot and not denied to the person.

        Any other channel gets None. One that the server does not list costs a call, and is left out of
        the result without `look_up` or past MAX_LOOKUPS. This does not apply `is_guest`, because a guest's
        own facts from other channels need the same check.
        """
        if not (ids and self.viewer.channel.server):
            return dict.fromkeys(ids)
        listed, has_more = self._listed()
        with self._lock:
            # A note that was written by hand may name anything as its channel.
            unknown = sorted(filter(_is_id, set(ids) - listed.keys() - self._looked_up.keys()))
            if has_more and look_up and (unknown := unknown[: MAX_LOOKUPS - len(self._looked_up)]):
                with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
                    places = pool.map(lambda each: self._look_up(each, listed), unknown)
                    self._looked_up.update(zip(unknown, places, strict=True))
            known = {**listed, **self._looked_up}
        return {each: self._if_open(known.get(each)) for each in ids if each in known or not has_more}

    def channels(self) -> list[Place]:
        """List the channels that `readable` gives a place, without their threads."""
        listed = self._listed()[0] if self.viewer.channel.server else {}
        return [place for place in listed.values() if place and self._if_open(place)]

    def is_blind(self) -> bool:
        """Whether the platform has not listed the server's channels, so that none of them may be read."""
        listed, has_more = self._listed()
        return not (listed or has_more)

    def threads_among(self, ids: Collection[str], parent: str) -> set[str]:
        """Return those that are threads of this channel. Only `readable` says whether one may be read."""
        return set()

    def _listed(self) -> ChannelList:
        with self._lock:
            self._list = self._list or self._list_channels()
            return self._list

    def _if_open(self, place: Place | None) -> Place | None:
        return place if place and place.is_public and is_open(self.settings, place) else None

    def _is_restricted(self) -> bool:
        """Whether the person's account is limited to the channels that they were invited to."""
        return False

    @abstractmethod
    def _list_channels(self) -> ChannelList:
        """Never fails: what cannot be learned may not be read."""

    def _look_up(self, channel_id: str, listed: Mapping[str, Place | None]) -> Place | None:
        """Ask about a channel that the list leaves out. Never fails."""
        return None
