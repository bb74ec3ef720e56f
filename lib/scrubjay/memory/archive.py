"""Searching and reading the past, as one viewer may: their own place, and their server's public channels."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

from scrubjay.core.chat import Channel, Destination, Message, Place, Viewer
from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.core.layout import Folder, MessageRef, asker_of, channel_id_of, log_path, server_folders_of
from scrubjay.core.threads import side_by_side
from scrubjay.memory.desk.kept import Said
from scrubjay.memory.facts.decisions import Decided, decisions_between, search_decisions
from scrubjay.memory.history.cursor import cursor_record
from scrubjay.memory.history.fetched import Fetched, fetch_back
from scrubjay.memory.history.history import History
from scrubjay.memory.history.log import line_of, message_of
from scrubjay.memory.history.record import Reference
from scrubjay.memory.history.revisions import Overlay, Revisions
from scrubjay.memory.search.corpus import Corpus, Effort, Evidence, Hit, SearchFilter, date_of
from scrubjay.memory.search.query import Query
from scrubjay.memory.server_logs import ServerLogs
from scrubjay.memory.workspace import Workspace
from scrubjay.platforms.access import Access
from scrubjay.platforms.backlog import Threaded
from scrubjay.platforms.platform import PlatformError
from scrubjay.rules.policy import is_ignored
from scrubjay.storage.queues.queue import Job, QueueError

logger = logging.getLogger(__name__)

MAX_ROUNDS = 4
"""How often a search is repeated when threads among its results turn out to be private."""
PROBED_MESSAGES = 20
"""How many of the messages before a log are looked at, to learn whether it lacks any."""
NO_SUCH_CHANNEL = (
    "No channel of that name can be read from here. Leave channel out, or give one from list_channels. "
    "A thread goes by its id."
)
NO_HISTORY_HERE = "The asker may not read this channel's history."
_TICK = timedelta(milliseconds=1)
_INDEX_JOB_SECONDS = 600


class Found(NamedTuple):
    message: Message
    folder: Folder
    channel: str
    """The channel's name, such as "#general", or words for it, such as "this DM"."""
    link: str
    line: Json
    """As it is logged, with any fields that only the operator's own programs know."""
    exchange: Sequence["Found"] = ()
    """For a search's match, the match with its question, its replies or the rest of its thread, in order."""
    is_close: bool = False
    is_kept: bool = False
    """These two are as in a Hit."""

    @property
    def ref(self) -> MessageRef:
        return MessageRef(self.folder, self.message.ts)

    @property
    def reference(self) -> Reference:
        return Reference(source="past", message=self.ref, people=[self.message.author.id])

    @property
    def where(self) -> Json:
        channel = "" if asker_of(self.folder) else channel_id_of(self.folder)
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
    may_lack_replies: bool
    """Some lines came from a platform whose history leaves out the replies in threads."""
    forum: Place | None = None
    """Set if the lines are those of a forum's posts, which come from the log alone."""


@dataclass(frozen=True)
class Wanted:
    channel: str = ""
    """An id or a name, as a person or a model wrote it."""
    since: datetime | None = None
    until: datetime | None = None
    as_evidence: bool = False
    """Only what is relevant is wanted, and none of the bot's own words."""
    embed_seconds: float = 15
    """What a search may spend on lines that have no vector yet."""

    def covers(self, date: datetime) -> bool:
        return (self.since or date) <= date <= (self.until or date)


class Archive:
    """Searches and reads the past for one viewer.

    Make one for each use: it asks the platform afresh, so that a channel which has turned private is left
    out.
    """

    def __init__(
        self,
        workspace: Workspace,
        history: History,
        viewer: Viewer,
        server: str | None,
        own: Mapping[Folder, Place | None] | None = None,
        ahead: tuple[ServerLogs, Access] | None = None,
    ) -> None:
        """Open the past to a viewer.

        `server` is the one whose public channels the viewer may read.

        `own` has the folders that they may read besides: their channel, and that of their private questions.
        `ahead` has what a turn has begun to read, so that its lookup asks nothing twice.
        """
        self._workspace, self._history, self._viewer, self._index = (
            workspace,
            history,
            viewer,
            workspace.search,
        )
        self._platform = workspace.platforms[viewer.channel.platform]
        self._logs, access = (ahead if server else None) or (
            ServerLogs(workspace, viewer.channel, server),
            self._platform.access(viewer, history.rule.settings),
        )
        self._access = access if server else None
        self._asked = viewer if isinstance(viewer, Destination) else None
        self._own = list(own or ())
        self._places: dict[Folder, Place | None] = {viewer.channel.folder: None, **(own or {})}
        """The place of each folder looked up so far. It is None if that may not be read, or is no channel."""
        self._when_behind = (
            partial(queue_indexing, workspace, viewer.channel) if self._asked else lambda: None
        )

    def places(self, folders: Iterable[Folder], look_up: bool = True) -> dict[Folder, Place | None]:
        """Return each folder's channel, or None if it may not be read.

        Without `look_up`, unknown ones are left out.
        """
        ids = {folder: channel_id_of(folder) for folder in folders}
        unknown = {each for folder, each in ids.items() if folder not in self._places}
        known = self._access.readable(unknown, look_up) if self._access else dict.fromkeys(unknown)
        self._places.update({folder: known[each] for folder, each in ids.items() if each in known})
        return {folder: self._places[folder] for folder in ids if folder in self._places}

    def channels(self) -> list[Place]:
        """List what may be read: this channel, and then the public ones, those with a log first."""
        listed = {each.channel.folder: each for each in self._access.channels()} if self._access else {}
        self._places = {**self._places, **listed, **{f: self._places[f] for f in self._own}}
        logged = self._logs.corpus().listing or ()
        others = sorted(listed, key=lambda f: not (listed[f].is_forum or log_path(f) in logged))
        return [place for folder in dict.fromkeys([*self._own, *others]) if (place := self._places[folder])]

    def is_blind(self) -> bool:
        """Whether the other channels are left out only because the platform has not listed them."""
        return bool(self._access and self._access.is_blind())

    def place_named(self, given: str) -> Place:
        """Find a channel by its name or id. Raises ToolError if it may not be read."""
        folder = self._named(given)
        if not (place := self._places.get(folder)):
            raise ToolError(NO_SUCH_CHANNEL)
        return place

    def may_read(self, folders: Iterable[Folder]) -> set[Folder]:
        """Return those of the folders that may be read."""
        return {folder for folder, place in self.places(folders).items() if place or folder in self._own}

    def search(self, query: Query, limit: int, wanted: Wanted) -> list[Found]:
        """Return the best matches first, with their exchanges. Raises ToolError for an unreadable channel."""
        shared, alone = self._by_index(wanted)
        if wanted.as_evidence:
            # In a DM and in private questions, everything was said to the bot.
            alone = [each for each in alone if (place := self._places.get(each)) and not place.channel.is_dm]
        effort = Effort(wanted.embed_seconds, self._when_behind)
        rankings = [self._search_server(shared, query, limit, wanted, effort)] if shared else []
        for folder in alone:
            corpus, visible = self._logs.corpus_of(folder), self._filter_of(folder, wanted)
            rankings.append(self._index.exchanges(corpus, query, limit, visible, effort))
        found = [
            each._replace(
                exchange=self._found((_folder_with(one.log), one.line) for one in hit.exchange),
                is_close=hit.is_close,
                is_kept=hit.is_kept,
            )
            for hit in filter(None, chain.from_iterable(zip_longest(*rankings)))
            for each in self._found([(_folder_with(hit.log), hit.line)])
        ]
        return found if wanted.as_evidence else found[:limit]

    def read(self, wanted: Wanted, count: int, *, latest: bool = False, any_age: bool = False) -> Period:
        """Read about `count` lines of one channel, from its log and from the platform.

        Only the log has commands and Slack's threads, and only the platform has what nobody listened to.
        Without `any_age`, the platform adds nothing that is older than `historyDays`.
        """
        folder, rule = self._named(wanted.channel), self._history.rule
        if (forum := self._places.get(folder)) and forum.is_forum:
            return self._read_forum(forum, wanted, count, latest)
        visible = self._filter_of(folder, wanted)
        logged = [
            h.line for h in self._index.in_order(Corpus.of_channel(folder), visible, count, latest=latest)
        ]
        is_cut, in_log = len(logged) >= count, {str(line.get("ts")) for line in logged}
        if is_cut and latest:
            wanted = replace(wanted, since=max(filter(None, [wanted.since, date_of(logged[0])])))
        elif is_cut:
            wanted = replace(wanted, until=min(filter(None, [wanted.until, date_of(logged[-1])])))
        before = self._before(folder, wanted.until)
        fetched = fetch_back(self._platform, before, wanted.since) if before else Fetched([], is_whole=True)

        withheld = {ts for ts, text in visible.overlays.get(log_path(folder), {}).items() if text is None}
        merged = _merged(logged, fetched.messages, before)
        lines = (line for line in merged if wanted.covers(date_of(line)) and line.get("ts") not in withheld)
        found = self._found((folder, line) for line in lines)

        gaps = []
        if before and not fetched.is_whole:
            oldest = next(iter(fetched.messages), None)
            if not (oldest and cursor_record(self._workspace.store, folder).read().is_whole_up_to(oldest)):
                gaps.append(oldest.date if oldest else before.date)
        unlogged = [each.message for each in found if each.message.ts not in in_log]
        if not any_age and (days := rule.settings.history_days) is not None:
            too_old = {each.ts: each.date for each in unlogged if each.date < rule.now - timedelta(days=days)}
            found = [each for each in found if each.message.ts not in too_old]
            unlogged = [each for each in unlogged if each.ts not in too_old]
            gaps += [date + _TICK for date in too_old.values()]

        omits_replies = isinstance(self._workspace.backlogs.get(self._viewer.channel.platform), Threaded)
        return Period(
            found[-count:] if latest else found[:count],
            may_have_more=is_cut or len(found) > count,
            whole_from=max(gaps, default=None),
            is_refused=fetched.is_refused,
            may_lack_replies=omits_replies and any(not each.is_bot for each in unlogged),
        )

    def read_everywhere(self, wanted: Wanted, count: int) -> list[Found]:
        """Read the latest `count` lines of this channel and of the others' logs together, oldest first."""
        here = self._viewer.channel
        found = self._read_logs(set(self._candidates()) - {here.folder, *self._own}, wanted, count, True)[0]
        if here.folder in self._own and not here.is_dm:
            found += self.read(wanted, count, latest=True, any_age=True).found
        for folder in self._outside_index():
            hits = self._index.in_order(
                Corpus.of_channel(folder), self._filter_of(folder, wanted), count, latest=True
            )
            found += self._found((folder, hit.line) for hit in hits)
        # A message that opens a Discord thread may be in two logs.
        once = {(each.message.ts, each.message.author.id): each for each in found}
        return sorted(once.values(), key=lambda each: each.message.order)[-count:]

    def look_up(self, messages: Sequence[Said]) -> dict[MessageRef, Found]:
        """Return those of the messages that may be read, as they stand now."""

        def lines_in(folder: Folder) -> list[tuple[Folder, Json]]:
            own = [each for each in messages if each.ref.folder == folder]
            since = min(each.date for each in own).timestamp()
            checked = self._history.find({each.ref.ts for each in own}, folder, since=since).values()
            return [(folder, line_of(each.message)) for each in checked if each.message]

        lines = side_by_side(lines_in, self.may_read(each.ref.folder for each in messages))
        return {each.ref: each for each in self._found(chain.from_iterable(lines))}

    def decisions(self, since: datetime, until: datetime) -> list[Decided]:
        """List the server's current decisions of a period, oldest first."""
        if not self._access:
            return []
        return self._heard(
            decisions_between(self._workspace.memories, self._platform, self._access, since, until)
        )

    def search_decisions(self, text: str, limit: int) -> list[Decided]:
        """Find the server's current decisions that match a text, best first."""
        if not self._access:
            return []
        return self._heard(
            search_decisions(self._workspace.memories, self._platform, self._access, text, limit)
        )

    def _heard(self, decisions: list[Decided]) -> list[Decided]:
        return [each for each in decisions if not is_ignored(self._history.rule.settings, each.author.id)]

    def _read_forum(self, forum: Place, wanted: Wanted, count: int, latest: bool) -> Period:
        found, is_cut = self._read_logs(self._threads_of(forum.channel.folder), wanted, count, latest)
        return Period(found, is_cut, None, is_refused=False, may_lack_replies=False, forum=forum)

    def _read_logs(
        self, folders: set[Folder], wanted: Wanted, count: int, latest: bool
    ) -> tuple[list[Found], bool]:
        """Return lines of the server's logs, oldest first, and whether there may be more."""
        revised = self._logs.revised() if folders else {}
        hits: list[Hit] = []
        # A thread may be private, deleted or denied. Only those with lines of the period are asked about.
        while folders:
            visible = self._filter(sorted(folders), revised, wanted)
            hits = self._index.in_order(self._logs.corpus(), visible, count, latest=latest)
            found_in = {_folder_with(hit.log) for hit in hits}
            if not (closed := found_in - self.may_read(found_in)):
                break
            folders, hits = folders - closed, []
        found = self._found((_folder_with(hit.log), hit.line) for hit in hits)
        found.sort(key=lambda each: each.message.order)
        return found[-count:] if latest else found[:count], len(hits) >= count

    def log_begins(self, wanted: Wanted) -> datetime | None:
        """Return when the channel's log begins, if the platform has an earlier message of the period."""
        with suppress(ToolError, PlatformError):
            folder = self._named(wanted.channel)
            if cursor_record(self._workspace.store, folder).read().has_whole_past:
                return None
            first = self._index.in_order(Corpus.of_channel(folder), self._filter_of(folder, Wanted()), 1)
            begins = date_of(first[0].line) if first else self._history.rule.now
            if before := self._before(folder, min(begins - _TICK, wanted.until or begins)):
                for message in self._platform.history(before, PROBED_MESSAGES):
                    is_wanted = wanted.covers(message.date) and not (message.is_bot or message.is_blank)
                    if is_wanted and self._history.allows(message, folder):
                        return begins
        return None

    def last_by(self, person: str, folder: Folder) -> datetime | None:
        """Return when the person last spoke there."""
        line = self._index.last_by(Corpus.of_channel(folder), self._filter_of(folder, Wanted()), person)
        return date_of(line) if line else None

    def prepare(self, seconds: float) -> None:
        """Index what a search from here would have to."""
        shared, alone = self._by_index(wanted := Wanted())
        if shared:
            revised = self._logs.revised()
            self._index.prepare(self._logs.corpus(), self._filter(shared, revised, wanted), seconds)
        for folder in alone:
            self._index.prepare(Corpus.of_channel(folder), self._filter_of(folder, wanted), seconds)

    def _candidates(self) -> list[Folder]:
        """Return the server's logs that are not known to be out of reach."""
        logged = [_folder_with(log) for log in self._logs.corpus().listing or ()]
        known = self.places(logged, look_up=False)
        return [folder for folder in logged if known.get(folder, True)]

    def _outside_index(self) -> list[Folder]:
        """Return the public channels that the server's index lacks: Slack's that were once private groups."""
        if not self._access or self._viewer.channel.platform != "slack":
            return []
        listed = (each.channel.folder for each in self.channels())
        return [folder for folder in listed if not (server_folders_of(folder) or folder in self._own)]

    def _by_index(self, wanted: Wanted) -> tuple[list[Folder], list[Folder]]:
        """Return the folders to search in the server's index, and those to search each in its own."""
        candidates = set(self._candidates())
        shared = candidates if candidates - set(self._own) else set()
        chosen = shared.union(self._own, self._outside_index())
        if wanted.channel.strip():
            named = self._named(wanted.channel)
            chosen = {named, *self._threads_of(named)}
        return list(chosen & shared), sorted(chosen - shared)

    def _threads_of(self, folder: Folder) -> set[Folder]:
        """Return a channel's logged threads, or a forum's posts, that are not known to be out of reach."""
        if not (self._access and (place := self._places.get(folder))) or place.is_thread:
            return set()
        logged = {channel_id_of(each): each for each in self._candidates()}
        threads = [logged[each] for each in self._access.threads_among(logged, place.channel.id)]
        known = self.places(threads, look_up=False)
        return {each for each in threads if known.get(each, True)}

    def _named(self, given: str) -> Folder:
        """Find a channel by its name or id, or this one by none.

        A hidden one is refused like a missing one.
        """
        # It may be written as a mention, which on Slack may end in the name.
        name = re.sub(r"^<?#|(\|.*)?>$", "", given.strip().strip("\"'")).casefold()
        if not name:
            if self._viewer.channel.folder not in self._own:
                raise ToolError(NO_HISTORY_HERE)
            return self._viewer.channel.folder
        # A channel comes before a thread of the same name, which anyone can choose.
        if folder := _known_as(name, sorted(self.channels(), key=lambda place: place.is_thread)):
            return folder
        unlisted = self.places(f for f in self._candidates() if channel_id_of(f).casefold() == name)
        if folder := _known_as(name, filter(None, unlisted.values())):
            return folder
        raise ToolError(NO_SUCH_CHANNEL)

    def _before(self, folder: Folder, until: datetime | None) -> Destination | None:
        """Name the point in a channel from which the platform reads back: `until`, or the question."""
        asked, place = self._asked, self._places.get(folder)
        if not (asked and place) or place.is_forum:
            return None
        is_here = place.channel.folder == asked.channel.folder
        if is_here and not (until and until < asked.date):
            return asked
        date = min(until + _TICK, asked.date) if until else asked.date
        return asked.model_copy(update={"channel": place.channel, "date": date, "follows": "nothing"})

    def _search_server(
        self, folders: list[Folder], query: Query, limit: int, wanted: Wanted, effort: Effort
    ) -> list[Hit]:
        visible = self._filter(folders, self._logs.revised(), wanted)
        for rounds_left in reversed(range(MAX_ROUNDS + 1)):
            hits = self._index.exchanges(self._logs.corpus(), query, limit, visible, effort)
            found_in = {_folder_with(each.log) for hit in hits for each in hit.exchange}
            if self.may_read(found_in) == found_in:
                break
            # The last round leaves out the threads that are not known, so that private ones cannot crowd it.
            left = (folder for folder in folders if self._places.get(folder, rounds_left > 1))
            visible, effort = replace(visible, logs=frozenset(map(log_path, left))), Effort(0)
        return [hit for hit in hits if all(self._places.get(_folder_with(each.log)) for each in hit.exchange)]

    def _filter_of(self, folder: Folder, wanted: Wanted) -> SearchFilter:
        # A lookup has the revisions of the server's channels at hand.
        is_at_hand = wanted.as_evidence and log_path(folder) in (self._logs.corpus().listing or ())
        revised = (
            self._logs.revised()
            if is_at_hand
            else {folder: Revisions(self._workspace.store, folder).overlay()}
        )
        return self._filter([folder], revised, wanted)

    def _filter(
        self, folders: Sequence[Folder], revised: Mapping[Folder, Overlay], wanted: Wanted
    ) -> SearchFilter:
        overlays = self._history.overlays(folders, revised)
        # The question is in the log already, and would always be its own best match.
        if asked := self._asked:
            overlays |= {f: {**overlays.get(f, {}), asked.ts: None} for f in self._own if f in folders}
        by_log = {log_path(folder): overlay for folder, overlay in overlays.items()}
        logs, settings = frozenset(map(log_path, folders)), self._history.rule.settings
        feeds = frozenset(settings.of(self._viewer.channel.server).history_bots)
        evidence = Evidence(self._platform.bot().id, feeds, self._logs.kept()) if wanted.as_evidence else None
        return SearchFilter(logs, by_log, wanted.since, wanted.until, settings.deny.users, evidence)

    def _found(self, lines: Iterable[tuple[Folder, Json]]) -> list[Found]:
        found = []
        for folder, line in lines:
            if (message := message_in(line)) and self._history.allows(message, folder):
                place = self._places.get(folder)
                link = self._platform.link(place.channel, message.ts, message.thread) if place else ""
                found.append(Found(message, folder, self._name(place), link, line))
        return found

    def _name(self, place: Place | None) -> str:
        if not place:
            return "a private question"
        if place.channel.is_dm:
            return "this DM"
        if name := self._history.name_of(place):
            return f"#{name}"
        return "this channel" if place.channel.folder == self._viewer.channel.folder else "a thread"


def queue_indexing(workspace: Workspace, channel: Channel) -> None:
    """Have a job build what a search from this channel had no time for."""
    name = f"index/{channel.folder}/{int(workspace.clock.time() // _INDEX_JOB_SECONDS)}"
    try:
        workspace.queue.put(Job(name, "index", {"channel": channel.model_dump()}))
    except QueueError as error:
        logger.warning("Indexing was not queued. %s", error)


def _known_as(name: str, places: Iterable[Place]) -> Folder | None:
    for place in places:
        if name in (each.casefold() for each in (place.channel.id, place.name, place.channel.folder)):
            return place.channel.folder
    return None


def message_in(line: Json) -> Message | None:
    """Read a line that the index found. One that an operator copied in may have ids of any form."""
    with suppress(*SHAPE_ERRORS):
        message = message_of(
            {"userName": str(line.get("user"))} | line | {"ts": "0", "user": "0", "date": date_of(line)}
        )
        author = message.author.model_copy(update={"id": str(line.get("user"))})
        return message.model_copy(update={"ts": str(line.get("ts")), "author": author})
    return None


def _folder_with(log: str) -> Folder:
    return Folder(log.rpartition("/")[0])


def _merged(logged: list[Json], fetched: list[Message], before: Destination | None) -> list[Json]:
    """Join the log's lines and the platform's messages, oldest first."""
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
            lines[message.ts] = known | {"text": message.text, "title": message.title}
    return sorted(lines.values(), key=date_of)
