"""Where a memory was learned, told only to someone who may see that place."""

from contextlib import suppress

from scrubjay.chat import Channel, Person, Viewer
from scrubjay.layout import Folder, asker_of, channel_id_of, server_in
from scrubjay.memory.record import Memory
from scrubjay.platforms.platform import Platform, PlatformError
from scrubjay.settings import Settings


class Sources:
    """For one person asking in one channel, about memories that they may read."""

    def __init__(self, platform: Platform, settings: Settings, asker: Person, here: Channel) -> None:
        self._platform, self._settings, self._asker, self._here = platform, settings, asker, here
        self._names: dict[Channel, str] = {}

    def of(self, memory: Memory) -> str:
        """As in "#general, https://...". Empty if that is unknown, or not for the asker to know."""
        # A note that was written by hand may name any folder.
        with suppress(ValueError):
            return self._describe(memory) if memory.source else ""
        return ""

    def _describe(self, memory: Memory) -> str:
        if asker_of(Folder(memory.channel)):
            return "a private question"
        message, scope, here = memory.source[0], memory.scope, self._here
        server = server_in(message.folder) or (scope.book if scope.kind == "server" else here.server)
        channel = Channel(
            platform=here.platform,
            id=channel_id_of(message.folder),
            server=None if scope.kind == "personal" else server,
            is_dm=scope.kind == "personal",
        )
        if channel not in self._names:
            self._names[channel] = self._name(channel)
        name = self._names[channel]
        return ", ".join(filter(None, [name, self._platform.link(channel, message.ts)])) if name else ""

    def _name(self, channel: Channel) -> str:
        """Asks the platform each time, since a channel may have turned private."""
        if channel.is_dm:
            return "a DM"
        with suppress(PlatformError):
            access = self._platform.access(Viewer(channel=channel, person=self._asker), self._settings)
            if channel.folder == self._here.folder or access.can_see():
                name = self._platform.place(channel, self._settings).name
                return f"#{name}" if name else "a channel"
        return ""
