"""The playground as a Platform."""

from collections.abc import Collection, Generator

from scrubjay.admin.playground.board import Board, FollowUpSurface, NoticeSurface, PageSurface
from scrubjay.admin.playground.typed import from_event
from scrubjay.admin.playground.world import ADMINS, BOT, FORUM, PLATFORM, ROOMS
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import (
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
from scrubjay.core.json_text import Json
from scrubjay.platforms.access import Access, ChannelList
from scrubjay.platforms.kept_cards import CARDS, KeptCards
from scrubjay.platforms.platform import Platform, PlatformError, Surface, usage_of
from scrubjay.rules.settings import Settings


class RoomAccess(Access):
    def can_see(self) -> bool:
        return any(
            room.channel == self.viewer.channel and self.viewer.person in room.members for room in ROOMS
        )

    def has_bot(self) -> bool:
        return any(room.channel == self.viewer.channel for room in ROOMS)

    def roles(self) -> set[str]:
        return set()

    def _list_channels(self) -> ChannelList:
        return {room.channel.id: room.place for room in ROOMS}, False


class Playground(Platform):
    usage = usage_of("Whatever you type here is said to me, but for a reply to a person.", command_prefix="/")

    def __init__(self) -> None:
        self.board = Board()

    def join(self, runtime: Runtime) -> None:
        self.store = runtime.store
        self.cards = CARDS.at(runtime.store, PLATFORM)
        runtime.platforms[PLATFORM] = self
        runtime.services.builtin_admins.update(person.id for person in ADMINS)
        runtime.services.builtin_forums.add(FORUM.channel)

    def bot(self) -> Person:
        return BOT

    def receive(self, payload: Json) -> Incoming | Command | Revision:
        return from_event(payload)

    def download(self, attachment: Attachment) -> Generator[bytes, None, None]:
        raise PlatformError("The playground takes no files.")

    def place(self, channel: Channel, settings: Settings) -> Place:
        return next((room.place for room in ROOMS if room.channel == channel), Place.private(channel))

    def access(self, viewer: Viewer, settings: Settings) -> Access:
        return RoomAccess(viewer, settings)

    def history(self, before: Destination, count: int | None, known: Collection[str] = ()) -> list[Message]:
        """The log, which every turn reads as well, is all the history there is."""
        return []

    def surface(self, to: Destination) -> Surface:
        if to.purpose == "notice":
            return NoticeSurface(self.board, to)
        if to.purpose == "follow_up":
            return FollowUpSurface(self.board, self.cards, to)
        return PageSurface(self.board, self.store, to)

    def settle(self, click: Destination, text: str) -> None:
        def replace(kept: KeptCards) -> None:
            for ts, card in kept.by_ts.items():
                if click.route.get("target") in card.targets:
                    kept.by_ts[ts] = card.model_copy(update={"text": text, "buttons": ()})

        self.cards.update(replace)
        self.board.wake()
