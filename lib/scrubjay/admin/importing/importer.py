"""An import reads the whole export before it logs anything, so a file that is wrong changes nothing."""

from collections.abc import Sequence

import filetype

from scrubjay.admin.importing.discord import OTHER_FORMATS, read_discord
from scrubjay.admin.importing.files import (
    BadExport,
    Export,
    File,
    MayNamePrivateChannel,
    Part,
    items_of,
    start_of,
)
from scrubjay.admin.importing.slack import CHANNEL_LISTS, DAY, PEOPLE_LISTS, read_slack
from scrubjay.admin.importing.writer import Fate, LogWriter, Spool, Summary
from scrubjay.core.chat import Channel, Place, now
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.core.layout import Folder, log_path
from scrubjay.memory.history.cursor import cursor_record
from scrubjay.platforms.directory import Directory
from scrubjay.rules.policy import LogRule, is_history, is_open
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.lease import Busy, LeaseLost
from scrubjay.storage.store import Conflict, Store

_WANTED = "Give a Slack export (the zip or its folder) or DiscordChatExporter's JSON."
_DATA_PACKAGE = ("messages/index.json", "account/user.json")
_STARTS = {"<": "HTML", "AuthorID": "CSV", '"AuthorID': "CSV", "=====": "plain text"}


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
        self._parents: dict[str, str] = {}
        self.summary = Summary()

    def read(self, part: Part) -> None:
        is_closed, folder = _is_closed(self._settings, part.place), part.place.channel.folder
        if part.is_private:
            self._private[folder] = part
        if part.place.parent:
            self._parents[part.place.channel.id] = part.place.parent
        for number, raw in enumerate(items_of(part.file, part.key), 1):
            try:
                fate = Fate.CLOSED if is_closed else self._keep(part, folder, raw)
            except MayNamePrivateChannel:
                fate = Fate.UNKNOWN_NAME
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
        if parent := self._parents.get(channel.id):
            Directory(self._store, channel.platform).add_parents({channel.id: parent})
        writer = LogWriter(self._store, self._spool, channel, self._lease_seconds)
        try:
            self.summary.counts += writer.write(self._rule)
        except (Busy, Conflict, LeaseLost):
            raise ScrubjayError(f"{channel.folder} stayed busy. Run this again to import the rest.") from None

    def _is_between_people(self, part: Part) -> bool:
        """Whether this is a DM without the bot. An answer proves nothing: slash commands work in any DM."""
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
        if not is_history(self._settings, part.place.channel.server, message):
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


def read_export(name: str, files: Sequence[File], store: Store, bot_id: str | None, app_id: str) -> Export:
    """Tell which kind of export the files are, or raise BadExport to say what they are instead."""
    # Discord's data package is ruled out first, because it has a channels.json as Slack's export does.
    if any("/".join(file.path.parts[-2:]).lower() in _DATA_PACKAGE for file in files):
        raise BadExport(
            f"{name} is Discord's data package, which holds only one person's side of each conversation. "
            "Export the channels with DiscordChatExporter, as JSON."
        )
    if any(file.path.name in CHANNEL_LISTS and start_of(file)[:1] != "{" for file in files):
        export = read_slack(files, bot_id)
    else:
        # A bot has its application's id, unless it is very old.
        export = read_discord(files, bot_id or app_id, Directory(store, "discord"))
    if not export.parts:
        raise BadExport(f"{name} {_what_instead(files)}")
    return export


def _what_instead(files: Sequence[File]) -> str:
    if not any(file.size for file in files):
        return f"is empty. {_WANTED}"
    start = start_of(files[0]) if len(files) == 1 else ""
    has_list = any(file.path.name in CHANNEL_LISTS for file in files)
    day = next((file for file in files if DAY.fullmatch(file.path.name)), None)
    if has_list and day:
        return (
            f"has messages in {day.path.parent}, but no channel in Slack's lists has that name. "
            "Give the zip as Slack made it."
        )
    if has_list and len(files) > 1:
        return (
            "has Slack's list of channels, but no folder of messages for any of them. "
            "Give the whole export, and check the dates that it was made for."
        )
    if start.startswith("[") and '"Contents"' in start:
        return "is from Discord's data package. Export the channel with DiscordChatExporter, as JSON."
    has_people = any(file.path.name in PEOPLE_LISTS for file in files)
    if has_list or has_people or day or (start.startswith("[") and '"ts"' in start):
        return (
            "is only a part of a Slack export. "
            "Give the whole zip, or the folder that has channels.json beside the channels' folders."
        )
    formats = [kind for sign, kind in _STARTS.items() if start.startswith(sign)]
    formats += filter(None, (OTHER_FORMATS.get(file.path.suffix.lower()) for file in files))
    if formats and not start.startswith(("{", "[")):
        return (
            f"holds {formats[0]}, and only JSON has the ids that an import needs. Export it again as JSON: "
            "in DiscordChatExporter, with `--format Json`."
        )
    if inner := next((file for file in files if file.path.suffix.lower() == ".zip" and not start), None):
        return f"holds the zip {inner.path}. Give that zip itself."
    if start:
        with files[0].open() as stream:
            kind = filetype.guess_extension(stream.read(8192))
        if kind in ("zip", "gz", "tar", "7z", "rar", "bz2", "xz", "zst"):
            return f"holds a {kind} archive. Unpack it, and give what is in it."
        if files[0].is_json and not start.startswith(("{", "[")):
            return f"is not JSON: it starts with {start[:12]!r}. Use the file as it was exported."
    return f"is no export that Scrubjay knows. {_WANTED}"
