"""Discord as a Platform, with its Maintenance."""

import threading
from collections.abc import Collection, Generator
from contextlib import suppress
from functools import partial

from cachetools import TTLCache, cached

from scrubjay.core.chat import (
    MAX_THREAD_MESSAGES,
    Attachment,
    Channel,
    Command,
    Destination,
    Incoming,
    Message,
    Person,
    Place,
    Revision,
    Viewer,
)
from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.commands import MARK, WHY
from scrubjay.core.config import Config
from scrubjay.core.json_text import Json
from scrubjay.platforms.access import Access
from scrubjay.platforms.discord.access import FORUM_TYPES, THREAD_TYPES, DiscordAccess, place_of
from scrubjay.platforms.discord.account import Account
from scrubjay.platforms.discord.api import UNKNOWN_MESSAGE, download
from scrubjay.platforms.discord.follow_ups import FollowUpSurface, NoticeSurface, settle
from scrubjay.platforms.discord.messages import Names, message_of, one_line_title, person_of, position_of
from scrubjay.platforms.discord.receiver import PlainMessages, interaction_of, is_user_install
from scrubjay.platforms.discord.surfaces import ChannelSurface, InteractionSurface, has_token
from scrubjay.platforms.discord.webhook import channel_id_of
from scrubjay.platforms.platform import (
    Platform,
    PlatformError,
    Surface,
    Unavailable,
    read_each,
    usage_of,
)
from scrubjay.rules.settings import Settings
from scrubjay.storage.store import Store, StoreError

PAGE_SIZE = 100


class Discord(Account, Platform):
    usage = usage_of(
        "Ask with `/ask`, which can be private, or mention me or send me a DM. "
        f"To see what an answer drew on, open its menu and choose **Apps > {WHY}**. "
        f"On a reply that solved your question, choose **{MARK}** there.",
        command_prefix="/",
    )

    def __init__(self, config: Config, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        super().__init__(config, store, clock)
        self._app_id = config.discord_app_id
        self._hears_clicks = bool(config.discord_public_key) or config.connects
        self._user = cached(TTLCache(10_000, ttl=3600), lock=threading.Lock())(self._fetch_user)
        self._plain = PlainMessages(self.api)
        self._never_public: set[str] = set()
        # `place` is given only the channel, so `receive` leaves word of where the bot is not.
        self._lacks_bot: TTLCache[str, bool] = TTLCache(10_000, ttl=3600)
        # A turn has just looked its thread up when it reads the thread's first message.
        self._thread_names: TTLCache[str, str] = TTLCache(1000, ttl=5)
        self._lock = threading.Lock()

    def bot(self) -> Person:
        with suppress(PlatformError):
            return self._user("@me")
        # A bot has its application's id, unless it is very old.
        return Person(id=self._app_id or "0", name="Scrubjay")

    def receive(self, payload: Json) -> Incoming | Command | Revision | None:
        if "deleted" in payload:
            return self._plain.deletion(payload["deleted"])
        if "edited" in payload:
            return self._plain.edit(payload["edited"], self._names(payload["edited"].get("guild_id")))
        if "message" in payload:
            raw = payload["message"]
            self._note_install(raw["channel_id"], lacks_bot=False)
            incoming = self._plain.incoming(raw, self._names(raw.get("guild_id")))
            # A question's turn calls `place`, while other messages are logged without it.
            if incoming and not incoming.expects_answer:
                self.look_up_parents([incoming.channel.id])
            return incoming
        interaction = payload["interaction"]
        lacks_bot = is_user_install(interaction)
        self._note_install(channel_id_of(interaction), lacks_bot)
        server = interaction.get("guild_id")
        match interaction.get("channel"):
            case {"id": str(thread), "type": int(kind), "parent_id": str(parent)} if kind in THREAD_TYPES:
                self.directory.add_parents({thread: parent})
        channel_name = partial(self.directory.channel_name_in, server)
        title = (interaction.get("channel") or {}).get("name") or ""
        offline = Names(interaction["application_id"], self._known_person, channel_name, lambda _: title)
        return interaction_of(interaction, self._app_id, offline if lacks_bot else self._names(server))

    def download(self, attachment: Attachment) -> Generator[bytes, None, None]:
        return download(attachment, self.api.base)

    def place(self, channel: Channel, settings: Settings) -> Place:
        with self._lock:
            if not channel.server or self._lacks_bot.get(channel.id):
                return Place.private(channel)
        place = place_of(self.api, channel, settings.member_role)
        if place.parent:
            with self._lock:
                self._thread_names[channel.id] = place.name
            # The console may have no right to write, and the next turn there stores it.
            with suppress(StoreError):
                self.directory.add_parents({channel.id: place.parent})
        return place

    def access(self, viewer: Viewer, settings: Settings) -> Access:
        return DiscordAccess(self.api, viewer, settings, self._never_public, self.directory)

    def is_deleted(self, channel: Channel, ts: str) -> bool:
        home = channel.id
        try:
            # A thread's opening message has the thread's id, and outside a forum is in the parent channel.
            if ts == channel.id:
                parent = self.api.get(f"/channels/{ts}")["parent_id"]
                if self.api.get(f"/channels/{parent}")["type"] not in FORUM_TYPES:
                    home = parent
            self.api.get(f"/channels/{home}/messages/{ts}")
        except PlatformError as error:
            return error.code == UNKNOWN_MESSAGE
        return False

    def history(self, before: Destination, count: int | None, known: Collection[str] = ()) -> list[Message]:
        if before.route.get("user_install"):
            return []
        channel, channel_id, position = before.channel, before.channel.id, position_of(before)
        wanted = count or MAX_THREAD_MESSAGES
        found: dict[str, Message] = {}
        # The spare pages make up for notices and placeholders, which do not count.
        for page_number in range(wanted // PAGE_SIZE + 3):
            limit = PAGE_SIZE if page_number else min(PAGE_SIZE, wanted)
            page = self.api.get(f"/channels/{channel_id}/messages", before=position, limit=limit)
            found |= {message.ts: message for message in self.read(page, channel.server)}
            if len(page) < limit or len(found) >= wanted:
                break
            position = str(min(read_each(lambda raw: int(raw["id"]), page), default=0))
            if position in known:
                break
        messages = sorted(found.values(), key=lambda message: message.order)[-wanted:]
        # A thread has the id of its opening message, which may be the question itself.
        if count is None and channel_id not in (before.ts, *known, *(m.ts for m in messages)):
            return self._opening_message(channel) + messages
        return messages

    def surface(self, to: Destination) -> Surface:
        if to.purpose == "notice":
            return NoticeSurface(self.api, to)
        if to.purpose == "follow_up":
            return FollowUpSurface(self.api, to, self.bot)
        kind = InteractionSurface if has_token(to, privately=to.private) else ChannelSurface
        return kind(self.api, to, self.bot, self._hears_clicks)

    def settle(self, click: Destination, text: str) -> None:
        settle(self.api, click, text)

    def link(self, channel: Channel, ts: str, thread: str | None = None) -> str:
        """This also works for a slash command, whose id marks its place among the channel's messages."""
        return f"https://discord.com/channels/{channel.server or '@me'}/{channel.id}/{ts}"

    def person(self, user_id: str) -> Person:
        with suppress(PlatformError):
            return self.directory.person(user_id) or self._user(user_id)
        return Person(id=user_id, name=user_id)

    def read(self, page: list[Json], server: str | None) -> list[Message]:
        names = self._names(server)
        return read_each(lambda raw: message_of(raw, names), page)

    def _names(self, server: str | None) -> Names:
        return Names(self.bot().id, self.person, partial(self.directory.channel_name_in, server), self._title)

    def _title(self, post: str) -> str:
        with self._lock:
            name = self._thread_names.get(post)
        return name or one_line_title(self.read_thread(post).get("name"))

    def read_thread(self, thread: str) -> Json:
        """Fetch it as it is now, which is empty if the bot cannot see it. Raises Unavailable."""
        try:
            raw: Json = self.api.get(f"/channels/{thread}")
        except Unavailable:
            raise
        except PlatformError:
            return {}
        with self._lock:
            self._thread_names.pop(thread, None)
        return raw

    def _known_person(self, user_id: str) -> Person:
        return self.directory.person(user_id) or Person(id=user_id, name=user_id)

    def _note_install(self, channel_id: str, lacks_bot: bool) -> None:
        with self._lock:
            self._lacks_bot[channel_id] = lacks_bot

    def _fetch_user(self, user_id: str) -> Person:
        return person_of(self.api.get(f"/users/{user_id}"))

    def _opening_message(self, thread: Channel) -> list[Message]:
        """Fetch the message with the thread's id, from the parent channel or, in a forum, from the thread."""
        with suppress(PlatformError):
            for home in (self.api.get(f"/channels/{thread.id}")["parent_id"], thread.id):
                with suppress(PlatformError):
                    return self.read([self.api.get(f"/channels/{home}/messages/{thread.id}")], thread.server)
        return []
