"""The logs that one asker may read from one place: its own, and those of its server's public channels.

The platform is asked which those are each time, so a channel that has turned private is out at once.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, zip_longest
from typing import NamedTuple

from scrubjay.chat import Destination, Place
from scrubjay.errors import ToolError
from scrubjay.history.log import message_of
from scrubjay.history.revisions import Overlay, Overlays, Revisions
from scrubjay.layout import Folder, MessageRef, asker_of, channel_id_of, log_path, server_folders
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.corpus import Corpus, Hit, Sight, date_of
from scrubjay.platforms.platform import Platform, Survey
from scrubjay.policy import LogRule, is_open
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS, Json

MAX_ROUNDS = 4
"""Of searching again, when threads among the results turn out to be private."""
LOOKUPS_AT_ONCE = 8
NO_SUCH_CHANNEL = "No channel of that name can be read from here. Leave channel out, or give a public one."


class Found(NamedTuple):
    line: Json
    ref: MessageRef
    channel: str
    """Its name, with a # where it is one."""
    link: str

    @property
    def where(self) -> Json:
        channel = "" if asker_of(self.ref.folder) else channel_id_of(self.ref.folder)
        return {"channel": channel, "channelName": self.channel, "link": self.link}


@dataclass(frozen=True)
class Wanted:
    channel: str = ""
    """An id or a name, as a person or a model wrote it."""
    since: datetime | None = None
    until: datetime | None = None
    without_bots: bool = False
    embed_seconds: float = 15
    """What a search may spend on lines that have no vector yet."""


@dataclass(frozen=True)
class Archive:
    store: Store
    index: HistorySearch
    overlays: Overlays
    platform: Platform
    platform_name: str
    rule: LogRule
    server: str | None
    """None where the server's other channels may not be read."""
    here: Place | None = None
    private_folder: Folder | None = None
    """That of the asker's private questions, in one of those."""
    asked: Destination | None = None
    """Its message is in the log already, and would always be its own best match."""
    when_behind: Callable[[], object] = field(default=lambda: None)

    @property
    def own(self) -> list[Folder]:
        return [
            each for each in (self.here.channel.folder if self.here else None, self.private_folder) if each
        ]

    def search(self, query: str, limit: int, wanted: Wanted) -> list[Found]:
        """Best first. Raises ToolError for a channel that may not be read, as for one that does not exist."""
        channels = _Channels(self)
        if wanted.channel.strip():
            rankings = [self._search_one(channels.named(wanted.channel), query, limit, wanted)]
        else:
            shared = channels.candidates
            alone = [folder for folder in self.own if folder not in shared or len(shared) == 1]
            rankings = [self._search_one(folder, query, limit, wanted) for folder in alone]
            if set(shared) - set(alone):
                rankings.insert(0, self._search_server(channels, query, limit, wanted))
        hits = filter(None, chain.from_iterable(zip_longest(*rankings)))
        return self._found(channels, ((_folder(hit.log), hit.line) for hit in hits))[:limit]

    def read(self, wanted: Wanted, count: int, *, latest: bool = False) -> tuple[list[Found], bool]:
        """About `count` lines of one channel, oldest first, and whether the period may have more."""
        channels = _Channels(self)
        folder = channels.named(wanted.channel) if wanted.channel.strip() else self.own[0]
        lines = self.index.in_order(
            Corpus.of_channel(folder), self._sight_of(folder, wanted), count, latest=latest
        )
        exact = (
            line
            for line in lines
            if (wanted.since or date_of(line)) <= date_of(line) <= (wanted.until or date_of(line))
        )
        return self._found(channels, ((folder, line) for line in exact)), len(lines) >= count

    def last_by(self, person: str) -> datetime | None:
        """When they last spoke here."""
        folder = self.own[0]
        line = self.index.last_by(Corpus.of_channel(folder), self._sight_of(folder, Wanted()), person)
        return date_of(line) if line else None

    def prepare(self, seconds: float) -> bool:
        """Index what a search from here would have to. False if that is not done yet."""
        channels = _Channels(self)
        if set(channels.candidates) - set(self.own):
            return self.index.prepare(channels.corpus, self._sight_of_server(channels, Wanted()), seconds)
        return all(
            self.index.prepare(Corpus.of_channel(f), self._sight_of(f, Wanted()), seconds) for f in self.own
        )

    def _search_one(self, folder: Folder, query: str, limit: int, wanted: Wanted) -> list[Hit]:
        sight = self._sight_of(folder, wanted)
        return self.index.find(
            Corpus.of_channel(folder), query, limit, sight, wanted.embed_seconds, self.when_behind
        )

    def _search_server(self, channels: "_Channels", query: str, limit: int, wanted: Wanted) -> list[Hit]:
        sight, seconds = self._sight_of_server(channels, wanted), wanted.embed_seconds
        for _ in range(MAX_ROUNDS):
            hits = self.index.find(channels.corpus, query, limit, sight, seconds, self.when_behind)
            if channels.confirm({_folder(hit.log) for hit in hits}):
                break
            sight, seconds = replace(sight, logs=frozenset(map(log_path, channels.candidates))), 0
        return [hit for hit in hits if channels.places.get(_folder(hit.log))]

    def _sight_of(self, folder: Folder, wanted: Wanted) -> Sight:
        return self._sight([folder], {folder: Revisions(self.store, folder).overlay()}, wanted)

    def _sight_of_server(self, channels: "_Channels", wanted: Wanted) -> Sight:
        return self._sight(channels.candidates, self.overlays.of(channels.pattern), wanted)

    def _sight(self, folders: list[Folder], revised: Mapping[Folder, Overlay], wanted: Wanted) -> Sight:
        withheld = self.rule.tombstones.as_deletions(folders)
        if self.asked:
            withheld |= {folder: withheld.get(folder, {}) | {self.asked.ts: None} for folder in self.own}
        overlays = {
            log_path(f): {**revised.get(f, {}), **withheld.get(f, {})}
            for f in folders
            if f in revised or f in withheld
        }
        denied = self.rule.settings.deny.users
        return Sight(
            frozenset(map(log_path, folders)),
            overlays,
            wanted.since,
            wanted.until,
            denied,
            wanted.without_bots,
        )

    def _found(self, channels: "_Channels", lines: Iterable[tuple[Folder, Json]]) -> list[Found]:
        found = []
        for folder, line in lines:
            # A purge that is under way, and retention, have yet to rewrite the log.
            with suppress(*SHAPE_ERRORS):
                if not self.rule.may_record(folder, message_of(line)):
                    continue
            ref, place, thread = (
                MessageRef(folder, str(line.get("ts"))),
                channels.places.get(folder),
                line.get("threadTs"),
            )
            link = self.platform.link(place.channel, ref.ts, thread and str(thread)) if place else ""
            found.append(Found(line, ref, _name(place), link))
        return found


class _Channels:
    """What is known of the server's channels, for the length of one search."""

    def __init__(self, archive: Archive) -> None:
        self._archive, here = archive, archive.here
        self.places: dict[Folder, Place | None] = {here.channel.folder: here} if here else {}
        """Those that the platform has been asked about. None for one that may not be read."""
        self.pattern = server_folders(archive.platform_name, archive.server) if archive.server else ""
        self.corpus = Corpus.of_server(self.pattern or "none")
        self._survey: Survey | None = None
        self._logged: list[Folder] = []

    @property
    def candidates(self) -> list[Folder]:
        """Those of the server's logs that are not known to be out of reach."""
        can_look_up = bool(self._surveyed().look_up)
        return [folder for folder in self._logged if self.places.get(folder, can_look_up)]

    def confirm(self, folders: set[Folder]) -> bool:
        """Asks about those that the list left out. True if all may be read."""
        look_up, unknown = self._surveyed().look_up, sorted(folders - self.places.keys())
        if look_up and unknown:
            with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
                places = pool.map(look_up, map(channel_id_of, unknown))
                self.places.update(zip(unknown, map(self._if_open, places), strict=True))
        return all(map(self.places.get, folders))

    def named(self, given: str) -> Folder:
        # Also as a mention, which on Slack may end in the name.
        name = re.sub(r"^<?#|(\|.*)?>$", "", given.strip().strip("\"'")).casefold()
        for is_wider in False, True:
            if is_wider:
                self.confirm(
                    {folder for folder in self.candidates if channel_id_of(folder).casefold() == name}
                )
            for folder, place in self.places.items():
                if place and name in (place.channel.id.casefold(), place.name.casefold(), folder.casefold()):
                    return folder
        raise ToolError(NO_SUCH_CHANNEL)

    def _surveyed(self) -> Survey:
        archive = self._archive
        if self._survey is None:
            self._survey = Survey({})
            listing = archive.store.find(self.corpus.pattern) if archive.server else {}
            self.corpus, self._logged = self.corpus._replace(listing=listing), list(map(_folder, listing))
            if archive.server and set(self._logged) - set(archive.own):
                self._survey = archive.platform.survey(archive.server, archive.rule.settings, archive.asked)
            listed = ((folder, channel_id_of(folder)) for folder in self._logged if folder not in self.places)
            self.places |= {
                f: self._if_open(self._survey.listed[id]) for f, id in listed if id in self._survey.listed
            }
        return self._survey

    def _if_open(self, place: Place | None) -> Place | None:
        return place if place and is_open(self._archive.rule.settings, place) else None


def _folder(log: str) -> Folder:
    return Folder(log.rpartition("/")[0])


def _name(place: Place | None) -> str:
    if not place:
        return "a private question"
    return "this DM" if place.channel.is_dm else f"#{place.name}" if place.name else "this channel"
