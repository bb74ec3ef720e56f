"""History as one asker may read it from one place: its own, and that of its server's public channels."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import chain, zip_longest
from typing import NamedTuple

from scrubjay.chat import Destination, Message, Place
from scrubjay.errors import ToolError
from scrubjay.history.cursor import cursor_record
from scrubjay.history.fetched import Fetched, fetch_back
from scrubjay.history.log import line_of, message_of
from scrubjay.history.revisions import Overlay, Overlays, Revisions
from scrubjay.layout import Folder, MessageRef, asker_of, channel_id_of, log_path
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.corpus import Corpus, Hit, SearchFilter, date_of
from scrubjay.platforms.platform import Platform, PlatformError
from scrubjay.policy import LogRule
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS, Json
from scrubjay.turn.readable import Readable, Standpoint, folder_with

MAX_ROUNDS = 4
"""Of searching again, when threads among the results turn out to be private."""
PROBED_MESSAGES = 20
"""How many of the messages before a log are looked at, to learn whether it lacks any."""
_TICK = timedelta(milliseconds=1)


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


class Period(NamedTuple):
    found: list[Found]
    """Oldest first."""
    may_have_more: bool
    """There were more lines than were asked for."""
    whole_from: datetime | None
    """Set if the period may have had messages before this that could not be read."""
    is_refused: bool
    """The platform refused its history."""
    is_ahead_of_log: bool
    """Some lines came from the platform alone."""
    may_lack_replies: bool
    """They did, and that platform's history leaves out the replies in threads."""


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
    history_omits_replies: bool
    when_behind: Callable[[], object] = field(default=lambda: None)

    def search(self, query: str, limit: int, wanted: Wanted) -> list[Found]:
        """Best first. Raises ToolError for a channel that may not be read."""
        readable = self._readable()
        shared, alone = _by_index(readable, wanted)
        rankings = [self._search_server(readable, shared, query, limit, wanted)] if shared else []
        for folder in alone:
            corpus, search_filter = Corpus.of_channel(folder), self._filter_of(folder, wanted)
            rankings.append(
                self.index.find(corpus, query, limit, search_filter, wanted.embed_seconds, self.when_behind)
            )
        hits = filter(None, chain.from_iterable(zip_longest(*rankings)))
        return self._found(readable, ((folder_with(hit.log), hit.line) for hit in hits))[:limit]

    def read(self, wanted: Wanted, count: int, *, latest: bool = False, any_age: bool = False) -> Period:
        """Reads about `count` lines of one channel, from its log and from the platform.

        Only the log has commands and Slack's threads, and only the platform has what nobody listened to.
        Without `any_age`, the platform adds nothing that is older than `historyDays`.
        """
        readable = self._readable()
        folder = readable.named(wanted.channel)
        search_filter = self._filter_of(folder, wanted)
        logged = self.index.in_order(Corpus.of_channel(folder), search_filter, count, latest=latest)
        is_cut, in_log = len(logged) >= count, {str(line.get("ts")) for line in logged}
        if is_cut and latest:
            wanted = replace(wanted, since=max(filter(None, [wanted.since, date_of(logged[0])])))
        elif is_cut:
            wanted = replace(wanted, until=min(filter(None, [wanted.until, date_of(logged[-1])])))

        before = self._before(readable, folder, wanted.until)
        fetched = fetch_back(self.platform, before, wanted.since) if before else Fetched([], is_whole=True)
        withheld = {
            ts for ts, text in search_filter.overlays.get(log_path(folder), {}).items() if text is None
        }
        merged = _merged(logged, fetched.messages, before)
        lines = (line for line in merged if wanted.covers(date_of(line)) and line.get("ts") not in withheld)
        found = self._found(readable, ((folder, line) for line in lines))

        gaps = []
        if before and not fetched.is_whole:
            oldest = next(iter(fetched.messages), None)
            if not (oldest and cursor_record(self.store, folder).read().is_whole_up_to(oldest)):
                gaps.append(oldest.date if oldest else before.date)
        if not any_age and (days := self.rule.settings.history_days) is not None:
            limit = self.rule.now - timedelta(days=days)
            too_old = {
                f.ref: date_of(f.line) for f in found if f.ref.ts not in in_log and date_of(f.line) < limit
            }
            found = [each for each in found if each.ref not in too_old]
            gaps += [date + _TICK for date in too_old.values()]
        is_ahead_of_log = any(each.ref.ts not in in_log and not each.line.get("isBot") for each in found)
        return Period(
            found[-count:] if latest else found[:count],
            may_have_more=is_cut or len(found) > count,
            whole_from=max(gaps, default=None),
            is_refused=fetched.is_refused,
            is_ahead_of_log=is_ahead_of_log,
            may_lack_replies=is_ahead_of_log and self.history_omits_replies,
        )

    def log_begins(self, wanted: Wanted) -> datetime | None:
        """When the channel's log begins, if the platform has an earlier message of the period."""
        readable = self._readable()
        with suppress(ToolError, PlatformError):
            folder = readable.named(wanted.channel)
            if cursor_record(self.store, folder).read().has_whole_past:
                return None
            first = self.index.in_order(Corpus.of_channel(folder), self._filter_of(folder, Wanted()), 1)
            begins = date_of(first[0]) if first else self.rule.now
            if before := self._before(readable, folder, min(begins - _TICK, wanted.until or begins)):
                for message in self.platform.history(before, PROBED_MESSAGES):
                    is_wanted = wanted.covers(message.date) and not (message.is_bot or message.is_blank)
                    if is_wanted and self.rule.may_record(folder, message):
                        return begins
        return None

    def last_by(self, person: str, folder: Folder) -> datetime | None:
        """When they last spoke there."""
        line = self.index.last_by(Corpus.of_channel(folder), self._filter_of(folder, Wanted()), person)
        return date_of(line) if line else None

    def prepare(self, seconds: float) -> None:
        """Index what a search from here would have to."""
        readable, wanted = self._readable(), Wanted()
        shared, alone = _by_index(readable, wanted)
        if shared:
            self.index.prepare(
                readable.corpus, self._filter(shared, self.overlays.of(readable.pattern), wanted), seconds
            )
        for folder in alone:
            self.index.prepare(Corpus.of_channel(folder), self._filter_of(folder, wanted), seconds)

    def _readable(self) -> Readable:
        return Readable(self.store, self.platform, self.rule.settings, self.standpoint)

    def _before(self, readable: Readable, folder: Folder, until: datetime | None) -> Destination | None:
        """Names the point in a channel from which the platform reads back: `until`, or the question."""
        asked, place = self.standpoint.asked, readable.places.get(folder)
        if not (asked and place):
            return None
        is_here = place.channel.folder == asked.channel.folder
        if is_here and not (until and until < asked.date):
            return asked
        date = min(until + _TICK, asked.date) if until else asked.date
        return asked.model_copy(update={"channel": place.channel, "date": date, "follows": "nothing"})

    def _search_server(
        self, readable: Readable, folders: list[Folder], query: str, limit: int, wanted: Wanted
    ) -> list[Hit]:
        search_filter, seconds = (
            self._filter(folders, self.overlays.of(readable.pattern), wanted),
            wanted.embed_seconds,
        )
        for rounds_left in reversed(range(MAX_ROUNDS + 1)):
            hits = self.index.find(readable.corpus, query, limit, search_filter, seconds, self.when_behind)
            if readable.confirm({folder_with(hit.log) for hit in hits}):
                break
            # The last round leaves out the threads that are not known, so that private ones cannot crowd it.
            left = (folder for folder in folders if readable.places.get(folder, rounds_left > 1))
            search_filter, seconds = replace(search_filter, logs=frozenset(map(log_path, left))), 0
        return [hit for hit in hits if readable.places.get(folder_with(hit.log))]

    def _filter_of(self, folder: Folder, wanted: Wanted) -> SearchFilter:
        return self._filter([folder], {folder: Revisions(self.store, folder).overlay()}, wanted)

    def _filter(
        self, folders: list[Folder], revised: Mapping[Folder, Overlay], wanted: Wanted
    ) -> SearchFilter:
        withheld = self.rule.tombstones.as_deletions(folders)
        # The question is in the log already, and would always be its own best match.
        if asked := self.standpoint.asked:
            withheld.setdefault(self.standpoint.private_folder or asked.channel.folder, {})[asked.ts] = None
            withheld.setdefault(asked.channel.folder, {})[asked.ts] = None
        changed = (folder for folder in folders if folder in revised or folder in withheld)
        overlays = {log_path(each): {**revised.get(each, {}), **withheld.get(each, {})} for each in changed}
        logs, denied = frozenset(map(log_path, folders)), self.rule.settings.deny.users
        return SearchFilter(logs, overlays, wanted.since, wanted.until, denied, wanted.without_bots)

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


def _merged(logged: list[Json], fetched: list[Message], before: Destination | None) -> list[Json]:
    """Joins the log's lines and the platform's messages, oldest first."""
    if not (fetched and before):
        return logged
    lines, shown = {str(line.get("ts")): line for line in logged}, {message.ts for message in fetched}
    for ts, line in list(lines.items()):
        # Discord may tell of no deletion, so a message that its history has passed over is gone.
        could_show = not (line.get("isCommand") or line.get("threadTs") or line.get("isBot"))
        if could_show and ts not in shown and fetched[0].date < date_of(line) < before.date - _TICK:
            del lines[ts]
    for message in (each for each in fetched if not each.is_blank):
        if (known := lines.get(message.ts)) is None:
            lines[message.ts] = line_of(message)
        elif not (message.is_bot or known.get("isSpoken")):
            lines[message.ts] = known | {"text": message.text}
    return sorted(lines.values(), key=date_of)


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
