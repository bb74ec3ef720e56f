"""Whose word counts: an admin's, then a helper's, then a member's."""

import re
import threading
from collections.abc import Collection, Mapping
from enum import IntEnum

from cachetools import TTLCache, cached
from cachetools.keys import hashkey

from scrubjay.core.chat import ID_PATTERN, MAX_MENTIONS, Channel, Person, Viewer
from scrubjay.core.clock import Clock
from scrubjay.platforms.platform import Platform, PlatformError, Unavailable
from scrubjay.platforms.spec import PLATFORMS, platform_of
from scrubjay.rules.settings import Settings

FRESH_SECONDS = 60
"""How long someone who has lost a role may still count as a helper."""


class Standing(IntEnum):
    MEMBER = 0
    HELPER = 1
    ADMIN = 2

    @property
    def in_words(self) -> str:
        return ("a member", "a helper", "an admin")[self]


class Standings:
    """Tells each person's standing as it is now. Keep one for each process."""

    def __init__(
        self, platforms: Mapping[str, Platform], builtin_admins: Collection[str], clock: Clock
    ) -> None:
        self._platforms, self._builtin_admins = platforms, builtin_admins
        self._roles = cached(
            TTLCache[object, set[str]](10_000, FRESH_SECONDS, clock.monotonic),
            key=lambda settings, *who: hashkey(*who),
            condition=threading.Condition(),
        )(self._fetch_roles)

    def is_admin(self, person_id: str, settings: Settings, server: str | None) -> bool:
        """Whether the person is an admin of the server, or with no server, of the whole install."""
        return person_id in settings.of(server).admins or person_id in self._builtin_admins

    def of(self, person_id: str, settings: Settings, platform: str, server: str | None) -> Standing:
        """Return a person's standing in a server. Raises Unavailable if their roles cannot be learned now."""
        listed, helpers = self.as_listed(person_id, settings, server), set(settings.of(server).helpers)
        if listed or not (helpers and server):
            return listed
        has_role = helpers & self._roles(settings, platform, server, person_id)
        return Standing.HELPER if has_role else Standing.MEMBER

    def as_listed(self, person_id: str, settings: Settings, server: str | None) -> Standing:
        """As `of`, by the person's own id alone. It makes no call."""
        if self.is_admin(person_id, settings, server):
            return Standing.ADMIN
        return Standing.HELPER if person_id in settings.of(server).helpers else Standing.MEMBER

    def to_call(self, settings: Settings, channel: Channel, dm_server: str | None = None) -> tuple[str, ...]:
        """Return the helpers of the channel's platform, or with none, its admins.

        `dm_server` is the server whose people a DM may call, if the DM has no server of its own.
        """
        helpers = _callable(settings.of(channel.server or dm_server).helpers, channel)
        return helpers or self.admins_to_call(settings, channel, dm_server)

    def admins_to_call(self, settings: Settings, channel: Channel, dm_server: str | None) -> tuple[str, ...]:
        admins = settings.of(channel.server or dm_server).admins
        return _callable([*admins, *sorted(self._builtin_admins)], channel)

    def _fetch_roles(self, settings: Settings, platform: str, server: str, person_id: str) -> set[str]:
        if platform not in self._platforms:
            return set()
        viewer = Viewer.in_server(platform, server, Person(id=person_id, name=person_id))
        try:
            return self._platforms[platform].access(viewer, settings).roles()
        except Unavailable:
            raise
        except PlatformError:
            return set()  # They have left the server.


def _callable(ids: Collection[str], channel: Channel) -> tuple[str, ...]:
    platform = channel.platform if channel.platform in PLATFORMS else None
    own = (each for each in ids if platform_of(each) == platform and re.match(ID_PATTERN, each))
    return tuple(dict.fromkeys(own))[:MAX_MENTIONS]
