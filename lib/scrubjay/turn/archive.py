"""History as one asker may read it from one place: its own, and that of its server's public channels."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, zip_longest
from typing import NamedTuple

from scrubjay.chat import Place
from scrubjay.history.log import message_of
from scrubjay.history.revisions import Overlay, Overlays, Revisions
from scrubjay.layout import Folder, MessageRef, asker_of, channel_id_of, log_path
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.corpus import Corpus, Hit, Sight, date_of
from scrubjay.platforms.platform import Platform
from scrubjay.policy import LogRule
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS, Json
from scrubjay.turn.readable import Readable, Standpoint, folder_with

MAX_ROUNDS = 4
"""Of searching again, when threads among the results turn out to be private."""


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

    def covers(self, date: datetime) -> bool:
        return (self.since or date) <= date <= (self.until or date)


@dataclass(frozen=True)
class Archive:
    store: Store
    index: HistorySearch
    overlays: Overlays
    platform: Platform
    rule: LogRule
    standpoint: Standpoint
    when_behind: Callable[[], object] = field(default=lambda: None)

    def search(self, query: str, limit: int, wanted: Wanted) -> list[Found]:
        """Best first. Raises ToolError for a channel that may not be read."""
        readable = self._readable()
        shared, alone = _by_index(readable, wanted)
        rankings = [self._search_server(readable, shared, query, limit, wanted)] if shared else []
        for folder in alone:
            corpus, sight = Corpus.of_channel(folder), self._sight_of(folder, wanted)
            rankings.append(
                self.index.find(corpus, query, limit, sight, wanted.embed_seconds, self.when_behind)
            )
        hits = filter(None, chain.from_iterable(zip_longest(*rankings)))
        return self._found(readable, ((folder_with(hit.log), hit.line) for hit in hits))[:limit]

    def read(self, wanted: Wanted, count: int, *, latest: bool = False) -> tuple[list[Found], bool]:
        """About `count` lines of one channel, oldest first, and whether the period may have more."""
        readable = self._readable()
        folder = readable.named(wanted.channel)
        sight = self._sight_of(folder, wanted)
        lines = self.index.in_order(Corpus.of_channel(folder), sight, count, latest=latest)
        exact = ((folder, line) for line in lines if wanted.covers(date_of(line)))
        return self._found(readable, exact), len(lines) >= count

    def last_by(self, person: str, folder: Folder) -> datetime | None:
        """When they last spoke there."""
        line = self.index.last_by(Corpus.of_channel(folder), self._sight_of(folder, Wanted()), person)
        return date_of(line) if line else None

    def prepare(self, seconds: float) -> None:
        """Index what a search from here would have to."""
        readable, wanted = self._readable(), Wanted()
        shared, alone = _by_index(readable, wanted)
        if shared:
            self.index.prepare(
                readable.corpus, self._sight(shared, self.overlays.of(readable.pattern), wanted), seconds
            )
        for folder in alone:
            self.index.prepare(Corpus.of_channel(folder), self._sight_of(folder, wanted), seconds)

    def _readable(self) -> Readable:
        return Readable(self.store, self.platform, self.rule.settings, self.standpoint)

    def _search_server(
        self, readable: Readable, folders: list[Folder], query: str, limit: int, wanted: Wanted
    ) -> list[Hit]:
        sight, seconds = (
            self._sight(folders, self.overlays.of(readable.pattern), wanted),
            wanted.embed_seconds,
        )
        for rounds_left in reversed(range(MAX_ROUNDS + 1)):
            hits = self.index.find(readable.corpus, query, limit, sight, seconds, self.when_behind)
            if readable.confirm({folder_with(hit.log) for hit in hits}):
                break
            # The last round leaves out the threads that are not known, so that private ones cannot crowd it.
            left = (folder for folder in folders if readable.places.get(folder, rounds_left > 1))
            sight, seconds = replace(sight, logs=frozenset(map(log_path, left))), 0
        return [hit for hit in hits if readable.places.get(folder_with(hit.log))]

    def _sight_of(self, folder: Folder, wanted: Wanted) -> Sight:
        return self._sight([folder], {folder: Revisions(self.store, folder).overlay()}, wanted)

    def _sight(self, folders: list[Folder], revised: Mapping[Folder, Overlay], wanted: Wanted) -> Sight:
        withheld = self.rule.tombstones.as_deletions(folders)
        # The question is in the log already, and would always be its own best match.
        if asked := self.standpoint.asked:
            withheld.setdefault(self.standpoint.private_folder or asked.channel.folder, {})[asked.ts] = None
            withheld.setdefault(asked.channel.folder, {})[asked.ts] = None
        changed = (folder for folder in folders if folder in revised or folder in withheld)
        overlays = {log_path(each): {**revised.get(each, {}), **withheld.get(each, {})} for each in changed}
        logs, denied = frozenset(map(log_path, folders)), self.rule.settings.deny.users
        return Sight(logs, overlays, wanted.since, wanted.until, denied, wanted.without_bots)

    def _found(self, readable: Readable, lines: Iterable[tuple[Folder, Json]]) -> list[Found]:
        found = []
        for folder, line in lines:
            # A purge that is under way, and retention, have yet to rewrite the log.
            with suppress(*SHAPE_ERRORS):
                if not self.rule.may_record(folder, message_of(line)):
                    continue
            ref, place = MessageRef(folder, str(line.get("ts"))), readable.places.get(folder)
            link = self.platform.link(place.channel, ref.ts, str(line.get("threadTs") or "")) if place else ""
            found.append(Found(line, ref, _name(place), link))
        return found


def _by_index(readable: Readable, wanted: Wanted) -> tuple[list[Folder], list[Folder]]:
    """The folders to search in the server's index, and those to search each in its own."""
    candidates = set(readable.candidates)
    shared = candidates if candidates - set(readable.own) else set()
    chosen = {readable.named(wanted.channel)} if wanted.channel.strip() else shared.union(readable.own)
    return list(chosen & shared), sorted(chosen - shared)


def _name(place: Place | None) -> str:
    if not place:
        return "a private question"
    return "this DM" if place.channel.is_dm else f"#{place.name}" if place.name else "this channel"
