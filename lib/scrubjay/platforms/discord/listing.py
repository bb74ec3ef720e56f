"""A Discord server's channels and threads."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from scrubjay.chat import Place
from scrubjay.platforms.backlog import BEGINNING, Listed, Position, waiting_out_limits
from scrubjay.platforms.discord.access import PRIVATE_THREAD, VOICE_TYPES, Member, is_public
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.messages import channel_of
from scrubjay.platforms.platform import PlatformError
from scrubjay.settings import Settings
from scrubjay.text.json_text import Json

PAGE_SIZE = 100
UNKNOWN_GUILD = 10004
_TEXT, _NEWS, _FORUM, _MEDIA = 0, 5, 15, 16
FORUM_TYPES = {_FORUM, _MEDIA}
_HOLD_MESSAGES = {_TEXT, _NEWS, *VOICE_TYPES}
_HOLD_THREADS = {_TEXT, _NEWS, _FORUM, _MEDIA}


def public_places(api: DiscordApi, server: str, settings: Settings) -> Iterator[Listed]:
    get = waiting_out_limits(api.clock).wraps(api.get)
    try:
        roles, channels = get(f"/guilds/{server}/roles"), get(f"/guilds/{server}/channels")
    except PlatformError as fault:
        if fault.code == UNKNOWN_GUILD:
            raise PlatformError(
                f"The bot is in no Discord server {server}. Check the id, or invite it."
            ) from None
        raise
    ordinary = Member.ordinary(server, roles, settings.member_role)
    public = {raw["id"]: raw for raw in channels if is_public(raw, ordinary)}
    yield from (_listed(server, raw) for raw in public.values() if raw["type"] in _HOLD_MESSAGES)
    for thread in get(f"/guilds/{server}/threads/active")["threads"]:
        if thread["type"] != PRIVATE_THREAD and thread.get("parent_id") in public:
            yield _listed(server, thread)
    for parent in (raw for raw in public.values() if raw["type"] in _HOLD_THREADS):
        try:
            yield from (_listed(server, thread) for thread in _archived(api, parent["id"]))
        except PlatformError as fault:
            yield _listed(server, parent)._replace(fault=fault)


def latest_messages(api: DiscordApi, server: str) -> dict[str, Position]:
    """A message opens an archived thread again, so those need no looking at."""
    threads = api.get(f"/guilds/{server}/threads/active")["threads"]
    return {raw["id"]: _latest(raw) for raw in (*api.get(f"/guilds/{server}/channels"), *threads)}


def _archived(api: DiscordApi, parent: str) -> Iterator[Json]:
    get = waiting_out_limits(api.clock).wraps(api.get)
    seen: set[str] = set()
    before = None
    while True:
        page = get(f"/channels/{parent}/threads/archived/public", before=before, limit=PAGE_SIZE)
        new = [thread for thread in page["threads"] if thread["id"] not in seen]
        yield from new
        seen |= {thread["id"] for thread in new}
        if not (page.get("has_more") and page["threads"]):
            return
        # The bound is exclusive, and the next page may hold threads that were archived at the same moment.
        last = datetime.fromisoformat(page["threads"][-1]["thread_metadata"]["archive_timestamp"])
        before, previous = (last + timedelta(milliseconds=bool(new))).isoformat(), before
        if before == previous and not new:
            return


def _listed(server: str, raw: Json) -> Listed:
    is_thread = "thread_metadata" in raw
    place = Place(
        channel=channel_of(raw["id"], server, is_dm=False),
        name=raw.get("name") or "",
        is_public=True,
        is_thread=is_thread,
        parent=raw["parent_id"] if is_thread else None,
        books=(server,),
    )
    return Listed(place, latest=_latest(raw))


def _latest(raw: Json) -> Position:
    return Position(raw.get("last_message_id") or BEGINNING)
