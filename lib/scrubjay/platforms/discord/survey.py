"""Which of a server's channels and threads may be read from its other channels."""

import logging
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial

from scrubjay.chat import Destination, Place
from scrubjay.platforms.discord.api import UNKNOWN_CHANNEL, DiscordApi
from scrubjay.platforms.discord.messages import channel_of
from scrubjay.platforms.discord.visibility import (
    PRIVATE_THREAD,
    THREAD_TYPES,
    Member,
    everyone_can_read,
    is_public,
)
from scrubjay.platforms.platform import PlatformError, Survey, Unavailable
from scrubjay.text.json_text import Json

logger = logging.getLogger(__name__)


class Surveyor:
    def __init__(self, api: DiscordApi, roles_of: Callable[[Destination], set[str]]) -> None:
        self._api, self._roles_of = api, roles_of
        self._never_public: dict[str, None] = {}
        """Private threads and deleted channels, which no later search need ask about."""

    def survey(self, server: str, member_role: Collection[str], asked: Destination | None) -> Survey:
        held = cache(lambda: self._held(asked) if asked else set[str]())

        def is_readable(raw: Json) -> bool:
            if not is_public(raw, Member.ordinary(server, roles, member_role)):
                return False
            if not asked or everyone_can_read(raw, server, roles):
                return True
            return Member(server, roles, held(), asked.person.id).can_read(raw)

        listed: dict[str, Place | None] = {**self._never_public}
        try:
            with ThreadPoolExecutor(1) as pool:
                listing = pool.submit(self._api.get, f"/guilds/{server}/channels")
                roles = self._api.get(f"/guilds/{server}/roles")
            # Most channels have the permissions of their category.
            verdicts: dict[str, bool] = {}
            for raw in listing.result():
                rules = f"{raw['type']} {raw.get('nsfw')} {raw.get('permission_overwrites')}"
                if rules not in verdicts:
                    verdicts[rules] = is_readable(raw)
                listed[raw["id"]] = _public(server, raw["id"], raw.get("name")) if verdicts[rules] else None
        except PlatformError as error:
            logger.warning("Other channels are not read, as their visibility is unknown. %s", error)
            return Survey({})
        return Survey(listed, partial(self._thread, server, listed))

    def may_read_past(self, asked: Destination) -> bool:
        server, person = str(asked.channel.server), asked.person.id
        try:
            raw, guild = self._api.get(f"/channels/{asked.channel.id}"), self._api.get(f"/guilds/{server}")
            if raw["type"] in THREAD_TYPES:
                raw = self._api.get(f"/channels/{raw['parent_id']}")
            member = Member(server, guild["roles"], self._held(asked), person)
        except PlatformError as error:
            logger.warning(
                "A channel's history is not read, as the asker's permissions are unknown. %s", error
            )
            return False
        return guild.get("owner_id") == person or member.can_read_past(raw)

    def _held(self, asked: Destination) -> set[str]:
        """Someone whom the server does not know has only @everyone."""
        try:
            return self._roles_of(asked)
        except Unavailable:
            raise
        except PlatformError:
            return set()

    def _thread(self, server: str, listed: dict[str, Place | None], thread_id: str) -> Place | None:
        try:
            raw = self._api.get(f"/channels/{thread_id}")
        except PlatformError as error:
            raw = {"type": PRIVATE_THREAD if error.code == UNKNOWN_CHANNEL else None}
        if raw["type"] == PRIVATE_THREAD:
            self._never_public[thread_id] = None
        elif raw["type"] in THREAD_TYPES and listed.get(raw["parent_id"]):
            return _public(server, thread_id, raw.get("name"), raw["parent_id"])
        return None


@lru_cache(2000)
def _public(server: str, channel_id: str, name: str | None, parent: str | None = None) -> Place:
    """Cached, since making hundreds would take longer than the search that they are for."""
    channel = channel_of(channel_id, server, is_dm=False)
    return Place(
        channel=channel,
        name=name or "",
        is_public=True,
        is_thread=bool(parent),
        parent=parent,
        books=(server,),
    )
