"""Discord's channels, threads and history as a Backlog."""

import re
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta

from cachetools import LRUCache, TTLCache, cached

from scrubjay.core.chat import Channel, Message, Person
from scrubjay.core.json_text import Json
from scrubjay.platforms.backlog import BEGINNING, Entry, Listed, Page, Position, Post, waiting_out_limits
from scrubjay.platforms.discord import SNOWFLAKE
from scrubjay.platforms.discord.access import (
    FORUM_TYPES,
    PRIVATE_THREAD,
    THREAD_TYPES,
    VOICE_TYPES,
    Member,
    is_public,
    public_place,
)
from scrubjay.platforms.discord.account import CONTENT_INTENT
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.messages import STILL_THINKING, channel_of, date_of, one_line_title
from scrubjay.platforms.discord.platform import PAGE_SIZE, Discord
from scrubjay.platforms.discord.webhook import is_chatter
from scrubjay.platforms.platform import PlatformError, Unavailable, read_each
from scrubjay.platforms.webhook import message_job
from scrubjay.rules.settings import Settings

HAS_THREAD = 160004
TAGS_FRESH_SECONDS = 10
MAX_THREAD_NAME = 50
"""Discord takes 100 characters, and an emoji may count as two."""
_NAME = re.compile(rf"(?:discord/(dm|{SNOWFLAKE})/)?({SNOWFLAKE})")
_PLACEHOLDER_LIFE = timedelta(minutes=15)
UNKNOWN_GUILD = 10004
_TEXT, _NEWS = 0, 5
_HOLD_MESSAGES = {_TEXT, _NEWS, *VOICE_TYPES}
_HOLD_THREADS = {_TEXT, _NEWS, *FORUM_TYPES}


class DiscordBacklog:
    pages_backwards = False
    channels_at_once = (10, 5.0)

    def __init__(self, discord: Discord) -> None:
        self._discord = discord
        self._api = discord.api
        # Neither a channel's parent nor whether it is a forum ever changes.
        self._described = cached(LRUCache(10_000), lock=threading.Lock())(self._describe)
        fresh = TTLCache[object, Json](1000, TAGS_FRESH_SECONDS, self._api.clock.monotonic)
        self._forum = cached(fresh, lock=threading.Lock())(lambda forum: self._api.get(f"/channels/{forum}"))

    def channel_id(self, name: str) -> str | None:
        return found[2] if (found := _NAME.fullmatch(name)) else None

    def channel(self, name: str) -> Channel:
        *folders, channel_id = name.split("/")
        server = folders[1] if folders else self._api.get(f"/channels/{channel_id}").get("guild_id", "dm")
        if server != "dm":
            self._discord.look_up_parents([channel_id])
        return channel_of(channel_id, None if server == "dm" else server, is_dm=server == "dm")

    def position_of(self, ts: str) -> Position | None:
        is_id = re.fullmatch(SNOWFLAKE, ts) and date_of(ts) < self._api.clock.now() + timedelta(minutes=1)
        return Position(ts) if is_id else None

    def position_at(self, date: datetime) -> Position:
        return Position(max(0, (date - date_of("0")) // timedelta(milliseconds=1)) << 22)

    def pages(self, channel: Channel, after: Position, before: Position | None = None) -> Iterator[Page]:
        path = f"/channels/{channel.id}/messages"
        page = self._page(channel, self._api.get(path, after=str(after), limit=PAGE_SIZE))
        if not page.entries:
            self._require_history(channel, after)
        yield page
        while not page.is_last:
            after = page.entries[-1].position
            yield (page := self._page(channel, self._api.get(path, after=str(after), limit=PAGE_SIZE)))

    def earlier(self, channel: Channel, after: Position, before: Position) -> Iterator[Page]:
        path = f"/channels/{channel.id}/messages"
        page = self._page(channel, self._api.get(path, before=str(before), limit=PAGE_SIZE))
        if not page.entries:
            self._require_history(channel, BEGINNING)
        while not page.is_last and (before := page.entries[0].position) > after:
            yield page
            page = self._page(channel, self._api.get(path, before=str(before), limit=PAGE_SIZE))
        yield page.model_copy(update={"is_last": True})

    def servers(self) -> dict[str, str]:
        return self._discord.servers()

    def channels_since(self, after: Position) -> Iterator[Channel]:
        """Discord has no list of a bot's DMs."""
        patiently = waiting_out_limits(self._api.clock)
        for server in patiently(self.servers):
            latest = patiently(self.latest_messages, server)
            yield from (channel_of(name, server, is_dm=False) for name, at in latest.items() if at > after)

    def public_places(self, server: str, settings: Settings) -> Iterator[Listed]:
        get = waiting_out_limits(self._api.clock).wraps(self._api.get)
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
                yield _listed(server, thread, public[thread["parent_id"]])
        for parent in (raw for raw in public.values() if raw["type"] in _HOLD_THREADS):
            try:
                yield from (_listed(server, thread, parent) for thread in _archived(self._api, parent["id"]))
            except PlatformError as fault:
                yield _listed(server, parent)._replace(fault=fault)

    def latest_messages(self, server: str) -> dict[str, Position]:
        """Archived threads are left out, since a new message makes one active again."""
        threads = self._api.get(f"/guilds/{server}/threads/active")["threads"]
        return {raw["id"]: _latest(raw) for raw in (*self._api.get(f"/guilds/{server}/channels"), *threads)}

    def parent_of(self, channel: Channel) -> str | None:
        kind, parent, _ = self._described(channel.id)
        return parent if kind in THREAD_TYPES else None

    def forum_of(self, channel: Channel) -> str | None:
        parent = self.parent_of(channel)
        return parent if parent and self._described(parent)[0] in FORUM_TYPES else None

    def post_of(self, channel: Channel) -> Post:
        self._discord.look_up_parents([channel.id] if channel.server else [])
        try:
            parent = self._discord.directory.parent_of(channel.id)
            if not (parent and self._described(parent)[0] in FORUM_TYPES):
                return Post()
            raw = self._discord.read_thread(channel.id)
            return _post_of(raw, self._forum(parent) if raw.get("applied_tags") else {})
        except Unavailable:
            raise
        except PlatformError:
            return Post()

    def posts_in(self, name: str) -> list[Listed] | None:
        kind, _, server = self._described(forum_id := str(self.channel_id(name)))
        if kind not in FORUM_TYPES:
            return None
        forum, posts = self._forum(forum_id), self._api.get(f"/guilds/{server}/threads/active")["threads"]
        if forum.get("available_tags"):
            # A post is often closed in the moment that it is tagged as solved.
            closed = self._api.get(f"/channels/{forum_id}/threads/archived/public", limit=PAGE_SIZE)[
                "threads"
            ]
            posts += [each for each in closed if each.get("applied_tags")]
        return [_listed(server, each, forum) for each in posts if each.get("parent_id") == forum_id]

    def open_thread(self, channel: Channel, message: Message) -> Channel:
        # Not the question's words, which would outlast its deletion there.
        name = f"Question from {message.author.name}"[:MAX_THREAD_NAME]
        try:
            self._api.call("POST", f"/channels/{channel.id}/messages/{message.ts}/threads", {"name": name})
        except PlatformError as error:
            if error.code != HAS_THREAD:
                raise
        return channel_of(message.ts, channel.server, is_dm=False)

    def _describe(self, channel_id: str) -> tuple[int, str, str]:
        """Fetch the channel's type, parent and server."""
        raw = self._api.get(f"/channels/{channel_id}")
        return raw["type"], raw.get("parent_id") or "", raw.get("guild_id") or ""

    def poll(self, channel: Channel, after: Position) -> Page:
        query = {"after": str(after), "limit": PAGE_SIZE}
        return self._page(channel, self._api.call("GET", f"/channels/{channel.id}/messages", params=query))

    def dm_with(self, person: Person) -> Channel:
        return channel_of(self._api.dm_with(person.id), None, is_dm=True)

    def require_content(self) -> None:
        if not (self._api.get("/applications/@me").get("flags") or 0) & CONTENT_INTENT:
            raise PlatformError(
                "Discord gives other people's messages without their text. Enable the Message Content intent "
                "on the developer portal's Bot page, and backfill will recover them."
            )

    def _require_history(self, channel: Channel, after: Position) -> None:
        """Raise if the bot lacks Read Message History, for which Discord gives an empty list and no error."""
        latest = self._api.get(f"/channels/{channel.id}").get("last_message_id")
        # That message may just have been deleted, and then older ones still show.
        if int(latest or 0) > after and not self._api.get(f"/channels/{channel.id}/messages", limit=1):
            raise PlatformError(
                "Discord shows none of its messages. Unless they were all deleted, "
                "the bot needs the Read Message History permission there."
            )

    def _page(self, channel: Channel, raws: list[Json]) -> Page:
        bot_id = self._discord.bot().id
        messages = {message.ts: message for message in self._discord.read(raws, channel.server)}
        # Text that was not meant for the bot proves that a blank message really is blank.
        sees_content = channel.is_dm or any(
            read_each(lambda raw: raw.get("content") and bot_id not in _people_in(raw), raws)
        )

        # A workspace that was restored from a backup has no record of these answers.
        answered = set(read_each(lambda raw: _answered_by(bot_id, raw), raws))

        def entry(raw: Json) -> Entry:
            position, message = Position(raw["id"]), messages.get(raw["id"])
            if message is None:
                is_fresh = date_of(raw["id"]) > self._api.clock.now() - _PLACEHOLDER_LIFE
                is_thinking = is_fresh and bool((raw.get("flags") or 0) & STILL_THINKING)
                return Entry(position=position, is_unread=is_thinking and raw["author"]["id"] == bot_id)
            is_withheld = message.is_blank and not (raw.get("content") or message.is_bot or sees_content)
            event = {"message": {**raw, "guild_id": channel.server} if channel.server else raw}
            job = message_job("discord", raw["id"], channel.id, event, is_chatter(event["message"]))
            is_done = message.is_own or raw["id"] in answered
            return Entry(
                position=position, message=message, is_unread=is_withheld, job=None if is_done else job
            )

        entries = sorted(read_each(entry, raws), key=lambda entry: entry.position)
        return Page(entries=entries, is_last=len(raws) < PAGE_SIZE or not entries)


def _answered_by(bot_id: str, raw: Json) -> str:
    replied_to = (raw.get("message_reference") or {}).get("message_id")
    return str(replied_to) if replied_to and raw["author"]["id"] == bot_id else ""


def _people_in(raw: Json) -> set[str]:
    return {user["id"] for user in (raw["author"], *(raw.get("mentions") or []))}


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
        before, previous = (last + timedelta(milliseconds=1 if new else 0)).isoformat(), before
        if before == previous and not new:
            return


def _listed(server: str, raw: Json, parent: Json | None = None) -> Listed:
    place = public_place(server, raw["id"], raw.get("name"), parent["id"] if parent else None)
    post = _post_of(raw, parent) if parent and parent["type"] in FORUM_TYPES else Post()
    return Listed(
        place, latest=_latest(raw), post=post, is_open=not (raw.get("thread_metadata") or {}).get("archived")
    )


def _post_of(thread: Json, forum: Json) -> Post:
    applied = thread.get("applied_tags") or ()
    tags = tuple(tag["name"] for tag in forum.get("available_tags") or () if tag["id"] in applied)
    return Post(one_line_title(thread.get("name")), tags)


def _latest(raw: Json) -> Position:
    return Position(raw.get("last_message_id") or BEGINNING)
