"""Which of a server's channels and threads may be read from its other channels."""

import logging
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache, partial

from scrubjay.chat import Place
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.messages import channel_of
from scrubjay.platforms.discord.visibility import (
    PRIVATE_THREAD,
    THREAD_TYPES,
    member_can_see,
    members_can_see,
    shares_its_history,
    shuts_some_out,
)
from scrubjay.platforms.platform import PlatformError, Survey, Unavailable
from scrubjay.text.json_text import Json

logger = logging.getLogger(__name__)


def survey(
    api: DiscordApi,
    server: str,
    member_role: Collection[str],
    asker: str | None,
    roles_of_asker: Callable[[], set[str]],
) -> Survey:
    @cache
    def held() -> set[str]:
        """Someone whom the server does not know has only @everyone."""
        try:
            return roles_of_asker()
        except Unavailable:
            raise
        except PlatformError:
            return set()

    def is_readable(raw: Json) -> bool:
        if not (members_can_see(raw, server, roles, member_role) and shares_its_history(raw, server)):
            return False
        is_for_all = member_can_see(raw, server, roles, ()) and not shuts_some_out(raw)
        return is_for_all or not asker or member_can_see(raw, server, roles, held(), asker)

    try:
        with ThreadPoolExecutor(1) as pool:
            listing, roles = (
                pool.submit(api.get, f"/guilds/{server}/channels"),
                api.get(f"/guilds/{server}/roles"),
            )
        listed: dict[str, Place | None] = {}
        # Most channels have the permissions of their category.
        verdicts: dict[str, bool] = {}
        for raw in listing.result():
            if (rules := f"{raw.get('nsfw')} {raw.get('permission_overwrites')}") not in verdicts:
                verdicts[rules] = is_readable(raw)
            listed[raw["id"]] = _public(server, raw["id"], raw.get("name")) if verdicts[rules] else None
    except PlatformError as error:
        logger.warning("Other channels are not searched, as their visibility is unknown. %s", error)
        return Survey({})
    return Survey(listed, partial(_thread, api, server, listed))


def _thread(api: DiscordApi, server: str, listed: dict[str, Place | None], thread_id: str) -> Place | None:
    with suppress(PlatformError):
        raw = api.get(f"/channels/{thread_id}")
        if raw["type"] in THREAD_TYPES - {PRIVATE_THREAD} and listed.get(raw["parent_id"]):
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
