"""Who can see a turn, and so which memories it may read and change. No I/O.

A book is a server, a private channel, a DM, or one person's private questions in one of those.
Memory only ever flows from a wider book into a narrower one.
"""

from dataclasses import dataclass

from scrubjay.core.chat import Channel, Place, Trigger
from scrubjay.core.layout import Folder, PersonRef, channel_folder, private_folder
from scrubjay.memory.facts.record import SAID_IN_DM, Memory, Scope, personal_book


@dataclass(frozen=True)
class Audience:
    channel: Channel
    sender: PersonRef
    books: tuple[str, ...]
    """The book that the turn writes, followed by those that it may only read."""
    private_channels: tuple[str, ...]
    """The books that are private channels, the narrowest first."""
    is_personal: bool
    """Nobody but the sender sees it."""
    folder: Folder
    is_guest: bool = False
    """The sender cannot see the server's other public channels."""
    sees_past: bool = True
    """The sender may read the channel's earlier messages."""
    parent: Folder | None = None
    """The channel that this thread is in."""
    has_guests: bool = False
    """Someone else who reads the answer cannot see the server's other public channels."""

    @classmethod
    def of(
        cls,
        trigger: Trigger,
        place: Place,
        is_guest: bool = False,
        sees_past: bool = True,
        has_guests: bool = False,
    ) -> "Audience":
        channel, sender = trigger.channel, trigger.sender
        books, folder = place.books, channel.folder
        private_channels = () if channel.is_dm else tuple(book for book in books if book != channel.server)
        if trigger.private:
            folder = private_folder(sender, books[0])
            books = (*(personal_book(book, sender.id) for book in books), *books)
        is_personal = channel.is_dm or trigger.private
        parent = channel_folder(channel.platform, channel.server, place.parent) if place.parent else None
        return cls(
            channel,
            sender,
            books,
            private_channels,
            is_personal,
            folder,
            is_guest,
            sees_past,
            parent,
            has_guests,
        )

    @property
    def book(self) -> str:
        return self.books[0]

    @property
    def key(self) -> str:
        """A name for what this audience may read.

        Only turns with the same key share a history, since an answer may repeat what its turn has read.
        """
        server = self.channel.server
        if self.channel.is_dm or not server:
            return self.book
        if server not in self.books:
            return f"{self.book}+shared"
        if not (self.sees_past or self.is_personal):
            return f"{self.book}+alone+{self.sender.id}"
        if self.is_guest or self.has_guests:
            # A guest's private questions in two channels share a book, and may read different things.
            return f"{self.book}+guest+{self.channel.id}"
        return self.book

    @property
    def is_public(self) -> bool:
        return not (self.is_personal or self.private_channels)

    @property
    def open_server(self) -> str | None:
        """The server whose public channels and knowledge may be read here."""
        server = self.channel.server
        is_within = server in self.books or self.channel.is_dm
        return server if is_within and not (self.is_guest or self.has_guests) else None

    @property
    def origin(self) -> dict[str, str]:
        """The fields that tell where a memory was written."""
        return {"channel": self.folder, "parent": self.parent or ""}

    @property
    def note_scope(self) -> Scope:
        """The scope of a note that is written here."""
        if self.is_personal:
            return Scope(kind="personal", book=self.book)
        return Scope(kind="server" if self.is_public else "channel", book=self.book)

    @property
    def fact_scope(self) -> Scope:
        """The scope of a fact that is saved here."""
        return Scope(kind="personal", book=SAID_IN_DM) if self.channel.is_dm else self.note_scope

    def may_read(self, memory: Memory) -> bool:
        scope, is_own = memory.scope, memory.owner == self.sender.id
        if scope.kind == "personal" and memory.owner and not (is_own and self.is_personal):
            return False
        if scope.book in self.books:
            is_from_elsewhere = scope.book == self.channel.server and memory.channel != self.channel.folder
            return not (is_from_elsewhere and (self.has_guests or (self.is_guest and not is_own)))
        if scope.kind == "channel" or not memory.owner:
            return False
        everywhere = SAID_IN_DM if scope.kind == "personal" else None
        return scope.book == everywhere or (is_own and self.channel.is_dm)

    def may_change(self, memory: Memory) -> bool:
        """Whether the memory may be changed from here.

        One of a wider place may not, since the change could carry private words there.
        """
        if not self.may_read(memory):
            return False
        if not memory.owner:
            return memory.scope.book == self.book
        here = self.fact_scope
        is_as_wide = memory.scope.kind == here.kind and (here.kind != "channel" or memory.scope == here)
        return memory.owner == self.sender.id and is_as_wide
