"""An import reads the whole export before it logs anything, so a file that is wrong changes nothing."""

from scrubjay.chat import Channel, Place, now
from scrubjay.errors import ScrubjayError
from scrubjay.history.cursor import cursor_record
from scrubjay.importing.export import Part
from scrubjay.importing.json_stream import items_of
from scrubjay.importing.spool import Spool
from scrubjay.importing.summary import Fate, Summary
from scrubjay.importing.writer import LogWriter
from scrubjay.layout import Folder, log_path
from scrubjay.policy import LogRule, is_open
from scrubjay.settings import Settings, load_settings
from scrubjay.storage.lease import Busy, LeaseLost
from scrubjay.storage.store import Conflict, Store
from scrubjay.text.json_text import SHAPE_ERRORS, Json
from scrubjay.tombstones import TOMBSTONES


class Importer:
    """Give every part to `read`, and then each of `channels` to `write`."""

    def __init__(self, store: Store, spool: Spool, lease_seconds: float, *, with_dms: bool = False) -> None:
        self._store = store
        self._spool = spool
        self._lease_seconds = lease_seconds
        self._with_dms = with_dms
        self._settings = self._rule().settings
        self.channels: dict[Folder, Channel] = {}
        self._private: dict[Folder, Part] = {}
        self.summary = Summary()

    def read(self, part: Part) -> None:
        is_closed, folder = _is_closed(self._settings, part.place), part.place.channel.folder
        if part.is_private:
            self._private[folder] = part
        for number, raw in enumerate(items_of(part.file, part.key), 1):
            try:
                fate = Fate.CLOSED if is_closed else self._keep(part, folder, raw)
            except SHAPE_ERRORS:
                fate = Fate.MALFORMED
                self.summary.first_malformed = (
                    self.summary.first_malformed or f"message {number} of {part.file.path}"
                )
            if fate:
                self.summary.counts[fate] += 1

    def write(self, channel: Channel) -> None:
        if part := self._private.get(channel.folder):
            if self._is_between_people(part) and not self._with_dms:
                self.summary.counts[Fate.BETWEEN_PEOPLE] += self._spool.clear(channel.folder)
                return
            self._note_if_outsider(channel.folder)
        writer = LogWriter(self._store, self._spool, channel, self._lease_seconds)
        try:
            self.summary.counts += writer.write(self._rule)
        except (Busy, Conflict, LeaseLost):
            raise ScrubjayError(f"{channel.folder} stayed busy. Run this again to import the rest.") from None

    def _is_between_people(self, part: Part) -> bool:
        """An answer does not show that the bot is a member, since a slash command works in anyone's DM."""
        if not part.is_direct or part.has_bot:
            return False
        return part.has_bot is False or not self._spool.is_one_person_and_bot(part.place.channel.folder)

    def _note_if_outsider(self, folder: Folder) -> None:
        """Keep backfill away from a private conversation that the bot was never in.

        This comes before the log exists, or a scheduled run in between would try to backfill it.
        """
        has_spoken = self._spool.has_own(folder)
        if has_spoken or not self._store.stat(log_path(folder)):
            cursor_record(self._store, folder).update(
                lambda saved: setattr(saved, "is_outsider", not has_spoken)
            )

    def _keep(self, part: Part, folder: Folder, raw: Json) -> Fate | None:
        """Why the message is left out, or None if it now waits in the spool."""
        if (message := part.read(raw)) is None:
            return Fate.NOTICE
        if message.is_from_other_bot:
            return Fate.OTHER_BOT
        if message.is_blank:
            return Fate.BLANK
        if not self._spool.add(folder, message):
            return Fate.REPEATED
        self.channels[folder] = part.place.channel
        self.summary.knows_own |= message.is_own
        return None

    def _rule(self) -> LogRule:
        settings = load_settings(self._store)
        settings.require_valid()
        return LogRule(settings, TOMBSTONES.at(self._store).read(), now())


def _is_closed(settings: Settings, place: Place) -> bool:
    # A Slack export with no list of people does not tell its workspace, which may be a denied one.
    is_nowhere = place.channel.platform == "slack" and not place.channel.server
    return not is_open(settings, place) or (is_nowhere and bool(settings.deny.servers))
