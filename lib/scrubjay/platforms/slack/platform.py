"""Slack as a Platform."""

import logging
import re
from collections import deque
from collections.abc import Collection, Generator, Sequence
from functools import cache
from itertools import islice

from scrubjay.chat import (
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
)
from scrubjay.clock import SYSTEM_CLOCK, Clock
from scrubjay.commands import WHY, Button
from scrubjay.config import Config
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import Extra, PlatformError, Posted, Sending, Surface, Survey, Unavailable
from scrubjay.platforms.slack import extras, files, responses
from scrubjay.platforms.slack.api import SlackApi
from scrubjay.platforms.slack.budget import Allowance
from scrubjay.platforms.slack.layout import with_names
from scrubjay.platforms.slack.messages import attachments_of, channel_of, ts_of
from scrubjay.platforms.slack.people import People
from scrubjay.platforms.slack.reader import Reader
from scrubjay.platforms.slack.receiver import Receiver
from scrubjay.platforms.slack.streaming import ThreadSurface
from scrubjay.platforms.slack.surfaces import ChannelSurface, CommandSurface
from scrubjay.platforms.slack.upkeep import SlackUpkeep
from scrubjay.platforms.slack.webhook import TS
from scrubjay.settings import Settings
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json

logger = logging.getLogger(__name__)

PAGE_SIZE = 200
MAX_PAGES = 100
MEMBER_PAGE_SIZE = 1000
CHANNEL_PAGE_SIZE = 999


class Slack(SlackUpkeep):
    command_prefix = "/scrubjay "
    how_to_ask = (
        "Mention me, send me a DM, or use `/scrubjay ask` or `/scrubjay ask private`. In a thread, type a "
        f"command after mentioning me. To see what an answer drew on, open its menu and choose **{WHY}**"
    )

    def __init__(self, config: Config, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        api = SlackApi(config.slack_api_base, config.slack_bot_token, clock)
        super().__init__(api, Directory(store, "slack"), config)
        self._allowance = Allowance(clock)
        self.identity = cache(lambda: self.api.get("auth.test"))
        self._people = People(self.api, self.directory, self.identity)
        self._reader = Reader(self._people, self.directory, self.identity)
        self._receiver = Receiver(self.api, self._reader, self._people, self.identity)

    def bot(self) -> Person:
        return self._reader.bot()

    def read(self, raws: list[Json]) -> list[Message]:
        return self._reader.messages(raws)

    def receive(self, payload: Json) -> Incoming | Command | Revision | None:
        return self._receiver.receive(payload)

    def files_of(self, incoming: Incoming) -> tuple[Attachment, ...] | None:
        ts, thread = incoming.message.ts, incoming.message.thread
        method = "conversations.replies" if thread else "conversations.history"
        try:
            page = self.api.get(
                method, channel=incoming.channel.id, ts=thread, oldest=ts, latest=ts, inclusive=True
            )
        except PlatformError as error:
            logger.warning("A message's files could not be looked up. %s", error)
            return None
        raw = next((raw for raw in page["messages"] if raw.get("ts") == ts), None)
        return attachments_of(files.described(self.api, raw)) if raw else None

    def download(self, attachment: Attachment) -> Generator[bytes, None, None]:
        return files.download(self.api, attachment)

    def roles(self, asked: Destination) -> set[str]:
        return self._people.groups_of(asked.person.id)

    def can_see(self, person: Person, channel: Channel) -> bool:
        if channel.is_dm:
            return True
        try:
            info = self.api.get("conversations.info", channel=channel.id)["channel"]
            if not (_is_private(info) or info.get("is_ext_shared") or self.is_guest(person)):
                return True
            pages = self.api.pages("conversations.members", channel=channel.id, limit=MEMBER_PAGE_SIZE)
            return any(person.id in page["members"] for page in pages)
        except Unavailable:
            raise
        except PlatformError:
            return False

    def may_read_past(self, asked: Destination) -> bool:
        """Whoever is in a Slack channel can read all of it."""
        return True

    def is_guest(self, person: Person) -> bool:
        return self._people.is_guest(person.id)

    def time_zone(self, person: Person) -> str:
        return self._people.time_zone(person.id)

    def locate(self, channel: Channel, settings: Settings) -> Place:
        if channel.is_dm or not channel.server:
            return Place.private(channel)
        try:
            info = self.api.get("conversations.info", channel=channel.id)["channel"]
        except PlatformError as error:
            logger.warning(
                "Channel %s counts as private, as its visibility is unknown. %s", channel.id, error
            )
            # It may be shared with another company, so the server's book stays out too.
            return Place(channel=channel, books=(channel.id,), is_guess=isinstance(error, Unavailable))
        return _place_of(channel, info)

    def survey(self, server: str, settings: Settings, asked: Destination | None) -> Survey:
        def public(place: Place) -> Place | None:
            return place if place.is_public else None

        def look_up(channel_id: str) -> Place | None:
            return public(self.locate(channel_of(channel_id, server, is_dm=False), settings))

        try:
            # One try at one page, since lists allow 20 calls a minute.
            query = {"types": "public_channel", "limit": CHANNEL_PAGE_SIZE}
            page = self.api.send("conversations.list", "conversations.list", params=query)
        except PlatformError:
            return Survey({}, look_up)
        places = (_place_of(channel_of(info["id"], server, is_dm=False), info) for info in page["channels"])
        has_more = (page.get("response_metadata") or {}).get("next_cursor")
        return Survey({place.channel.id: public(place) for place in places}, look_up if has_more else None)

    def is_in(self, channel: Channel) -> bool:
        try:
            info = self.api.get("conversations.info", channel=channel.id)["channel"]
        except PlatformError as error:
            return error.code not in responses.NOT_A_MEMBER
        return bool(info.get("is_member", True))  # A DM does not say.

    def is_deleted(self, channel: Channel, ts: str) -> bool:
        """Slack sends an event for each deletion."""
        return False

    def history(self, before: Destination, count: int | None, known: Collection[str] = ()) -> list[Message]:
        latest = before.ts if before.follows == "message" else ts_of(before.date)
        query = {"channel": before.channel.id, "latest": latest}
        if count is None:
            root = before.thread
            pages = self.api.pages("conversations.replies", ts=root, limit=PAGE_SIZE, **query)
            thread = (raw for page in islice(pages, MAX_PAGES) for raw in page["messages"])
            replies = (raw for raw in thread if raw.get("ts") != root)  # Every page repeats the root.
            raws = [*islice(thread, 1), *deque(replies, MAX_THREAD_MESSAGES)]
            return [earlier for earlier in self.read(raws) if earlier.date < before.date]
        found: list[Message] = []
        for page in islice(
            self.api.pages("conversations.history", limit=min(count, PAGE_SIZE), **query), MAX_PAGES
        ):
            found = self.read(page["messages"]) + found
            if len(found) >= count:
                break
        return found[-count:]

    def surface(self, to: Destination) -> Surface:
        kind = ChannelSurface
        if not responses.goes_by_dm(to) and (to.private or "url" in to.route):
            kind = CommandSurface
        elif to.thread and not to.private:
            kind = ThreadSurface
        return kind(self.api, self._allowance, to, self.bot().id, self._people)

    def tell(self, to: Destination, text: str, buttons: Sequence[Button] = ()) -> None:
        responses.tell(self.api, to, with_names(text, self._people.person), buttons)

    def send(self, to: Destination, extra: Extra, sending: Sending) -> Posted:
        return extras.send(self.api, to, extra, sending, self.bot().id)

    def settle(self, click: Destination, text: str) -> None:
        extras.settle(self.api, click, text)

    def after_click(self, click: Destination) -> Json:
        route = {key: value for key, value in click.route.items() if key in ("url", responses.SPARES_URL)}
        return route | {"clicker": click.person.id, "clicked_in": click.channel.id}

    def link(self, channel: Channel, ts: str, thread: str | None = None) -> str:
        """A slash command has no message, so its link is the channel's."""
        message = f"/p{ts.replace('.', '')}" if re.fullmatch(TS, ts) else ""
        if message and thread and thread != ts and re.fullmatch(TS, thread):
            message += f"?thread_ts={thread}&cid={channel.id}"
        return f"{self.identity().get('url') or 'https://slack.com/'}archives/{channel.id}{message}"


def _place_of(channel: Channel, info: Json) -> Place:
    name = info.get("name") or ""
    if info.get("is_ext_shared"):
        # People from another company are here, so the server's book stays out.
        return Place(channel=channel, name=name, books=(channel.id,))
    if _is_private(info) or not channel.server:
        return Place.private(channel, name)
    return Place(channel=channel, name=name, is_public=True, books=(channel.server,))


def _is_private(info: Json) -> bool:
    return bool(info.get("is_private", True) or info.get("is_mpim") or info.get("is_im"))
