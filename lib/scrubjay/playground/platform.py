"""The playground as a Platform."""

import secrets
from collections.abc import Collection, Generator, Sequence

from scrubjay.chat import Attachment, Channel, Command, Destination, Incoming, Message, Person, Place, Viewer
from scrubjay.commands import Button
from scrubjay.platforms.access import Access, ChannelList
from scrubjay.platforms.kept_cards import CARDS, KEEP_SECONDS, KeptCard, KeptCards
from scrubjay.platforms.platform import Extra, PlatformError, Posted, Sending, Surface
from scrubjay.playground.board import Board, Card
from scrubjay.playground.surface import PageSurface, file_id
from scrubjay.playground.typed import from_event
from scrubjay.playground.world import ADMINS, BOT, PLATFORM, ROOMS
from scrubjay.runtime import Runtime
from scrubjay.settings import Settings
from scrubjay.text.json_text import Json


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


class Playground:
    command_prefix = "/"
    how_to_ask = "Whatever you type here is said to me."

    def __init__(self) -> None:
        self.board = Board()

    def join(self, runtime: Runtime) -> None:
        self.cards = CARDS.at(runtime.store, PLATFORM)
        runtime.platforms[PLATFORM] = self
        runtime.services.builtin_admins.update(person.id for person in ADMINS)

    def bot(self) -> Person:
        return BOT

    def receive(self, payload: Json) -> Incoming | Command:
        return from_event(payload)

    def files_of(self, incoming: Incoming) -> tuple[Attachment, ...]:
        return ()

    def download(self, attachment: Attachment) -> Generator[bytes, None, None]:
        raise PlatformError("The playground takes no files.")

    def place(self, channel: Channel, settings: Settings) -> Place:
        return next((room.place for room in ROOMS if room.channel == channel), Place.private(channel))

    def access(self, viewer: Viewer, settings: Settings) -> Access:
        return RoomAccess(viewer, settings)

    def is_deleted(self, channel: Channel, ts: str) -> bool:
        return False

    def time_zone(self, person: Person) -> str:
        return ""

    def history(self, before: Destination, count: int | None, known: Collection[str] = ()) -> list[Message]:
        """The log, which every turn reads as well, is all the history there is."""
        return []

    def surface(self, to: Destination) -> Surface:
        return PageSurface(self.board, to)

    def tell(self, to: Destination, text: str, buttons: Sequence[Button] = ()) -> None:
        ts, date = f"notice-{secrets.token_hex(8)}", self.board.next_date()
        notice = Message(ts=ts, date=date, author=BOT, text=text, is_bot=True)
        self.board.pin(Card(to.channel.id, notice, to.person.id, is_notice=True, buttons=buttons))

    def send(self, to: Destination, extra: Extra, sending: Sending) -> Posted:
        if extra.file:
            if not extra.file.local:
                raise PlatformError("The playground offers only the files that the workspace keeps.")
            # The page offers it once its line is in the log.
            return Posted(ts=file_id(to, sending.name), date=self.board.next_date())
        ts = f"card-{to.ts}-{sending.name}"
        card = KeptCard(
            channel=to.channel.id,
            asker=to.person.id,
            question=to.ts,
            is_private=to.private,
            date=self.board.next_date(),
            text=extra.text,
            buttons=extra.buttons,
            targets=tuple(button.target for button in extra.buttons),
        )

        def keep(kept: KeptCards) -> None:
            cutoff = card.date.timestamp() - KEEP_SECONDS
            kept.by_ts = {old: each for old, each in kept.by_ts.items() if each.date.timestamp() > cutoff}
            kept.by_ts.setdefault(ts, card)

        date = self.cards.update(keep).by_ts[ts].date
        self.board.wake()
        return Posted(ts=ts, date=date)

    def settle(self, click: Destination, text: str) -> None:
        def replace(kept: KeptCards) -> None:
            for ts, card in kept.by_ts.items():
                if click.route.get("target") in card.targets:
                    kept.by_ts[ts] = card.model_copy(update={"text": text, "buttons": ()})

        self.cards.update(replace)
        self.board.wake()

    def after_click(self, click: Destination) -> Json:
        return {}

    def link(self, channel: Channel, ts: str, thread: str | None = None) -> str:
        return ""
