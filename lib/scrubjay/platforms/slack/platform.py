"""Slack as a Platform."""

import logging
import re
from collections import deque
from collections.abc import Collection, Generator
from itertools import islice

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
from scrubjay.platforms.platform import Platform, PlatformError, Surface, usage_of
from scrubjay.platforms.slack import files
from scrubjay.platforms.slack.access import People, SlackAccess, place_of
from scrubjay.platforms.slack.account import Account
from scrubjay.platforms.slack.api import Allowance
from scrubjay.platforms.slack.follow_ups import FollowUpSurface, settle
from scrubjay.platforms.slack.inspection import SlackInspector
from scrubjay.platforms.slack.messages import attachments_of, ts_of
from scrubjay.platforms.slack.receiver import Receiver
from scrubjay.platforms.slack.streaming import ThreadSurface
from scrubjay.platforms.slack.surfaces import ChannelSurface, CommandSurface, goes_by_dm, where_notices_show
from scrubjay.platforms.slack.webhook import TS
from scrubjay.rules.settings import Settings
from scrubjay.storage.store import Store

logger = logging.getLogger(__name__)

PAGE_SIZE = 200
MAX_PAGES = 100
"""Limit (The conversation): Slack's history is read up to {} pages of {PAGE_SIZE} messages. Past it, a
thread's latest replies come from the log alone.
"""


class Slack(Account, Platform):
    usage = usage_of(
        "Mention me, send me a DM, or use `/scrubjay ask` or `/scrubjay ask private`. In a thread, type a "
        f"command after mentioning me. To see what an answer drew on, open its menu and choose **{WHY}** "
        f"On a reply that solved your question, choose **{MARK}** there.",
        command_prefix="/scrubjay ",
    )

    def __init__(self, config: Config, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        super().__init__(config, store, clock)
        self._allowance = Allowance(clock)
        self._people = People(self.api, self.directory)
        self._receiver = Receiver(self.api, self._people, self.directory)

    def bot(self) -> Person:
        return self._people.bot()

    def inspector(self) -> SlackInspector:
        return SlackInspector(self.api, self._allowance)

    def read(self, raws: list[Json]) -> list[Message]:
        return self._receiver.read(raws)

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

    def time_zone(self, person: Person) -> str:
        return self._people.time_zone(person.id)

    def place(self, channel: Channel, settings: Settings) -> Place:
        return place_of(self.api, channel)

    def access(self, viewer: Viewer, settings: Settings) -> Access:
        return SlackAccess(self.api, self._people, viewer, settings)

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
        if to.purpose == "follow_up":
            return FollowUpSurface(self.api, to, self._people)
        kind = ChannelSurface
        if to.purpose == "notice":
            kind, to = CommandSurface, where_notices_show(to)
        elif not goes_by_dm(to) and (to.private or "url" in to.route):
            kind = CommandSurface
        elif to.thread and not to.private:
            kind = ThreadSurface
        return kind(self.api, self._allowance, to, self._people)

    def settle(self, click: Destination, text: str) -> None:
        settle(self.api, click, text)

    def link(self, channel: Channel, ts: str, thread: str | None = None) -> str:
        """A slash command has no message, so its link is the channel's."""
        message = f"/p{ts.replace('.', '')}" if re.fullmatch(TS, ts) else ""
        if message and thread and thread != ts and re.fullmatch(TS, thread):
            message += f"?thread_ts={thread}&cid={channel.id}"
        return f"{self.api.identity().get('url') or 'https://slack.com/'}archives/{channel.id}{message}"
