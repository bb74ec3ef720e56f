"""The request context: who asks where, and so what may be read, changed and spent."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property, partial

from cachetools import cached

from scrubjay.core.chat import Channel, Place, Trigger, now
from scrubjay.core.errors import Denied
from scrubjay.core.layout import Folder
from scrubjay.core.threads import in_thread
from scrubjay.memory.archive import Archive, Found, Wanted, queue_indexing
from scrubjay.memory.facts.access import MemoryAccess, Origins
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.mirror import AttachedBlocks
from scrubjay.memory.facts.place import PlaceMemories
from scrubjay.memory.facts.unlearned import UNLEARNED
from scrubjay.memory.history.history import History
from scrubjay.memory.knowledge.library import Library
from scrubjay.memory.rereading import reread
from scrubjay.memory.search.corpus import IN_BACKGROUND, Effort
from scrubjay.memory.search.query import Query
from scrubjay.memory.server_logs import ServerLogs
from scrubjay.memory.workspace import Workspace
from scrubjay.models.usage import LIMITS, USAGE
from scrubjay.platforms.access import Access
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.standing import Standing
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.text.periods import zone_named
from scrubjay.text.statements import is_chatter

logger = logging.getLogger(__name__)

MAX_QUERY_CHARACTERS = 2000
MAX_MATCHES = 28
"""Limit (Recall): A prompt holds {} matches from history, with their exchanges. Past it, the rest need
`search_history`.
"""


class Context:
    """Who is asking where, and what they may read, change and spend.

    One is loaded for each turn or command. Loading writes nothing, and makes its reads in parallel.
    """

    def __init__(self, workspace: Workspace, trigger: Trigger, prefetch_on: Executor | None = None) -> None:
        """Load the context. With `prefetch_on`, also begin the reads that a turn will need next."""
        store, self.loaded_at = workspace.store, time.time()
        self.workspace, self.trigger = workspace, trigger
        self.platform = workspace.platforms[trigger.channel.platform]
        self.history = History(store)
        self.usage, self.last_hour = USAGE.at(store, now().date()), LIMITS.at(store, trigger.sender)
        self.unlearned = cache(UNLEARNED.at(store, trigger.sender).read)
        if prefetch_on:
            self.history.prefetch(trigger.channel.folder, prefetch_on)
            self.unlearned = cache(prefetch_on.submit(self.unlearned).result)
        # Only the conversation shows whether a follow-up has a subject, and the reads cannot wait for it.
        here, ahead = trigger.channel, None
        if prefetch_on and here.server and not is_chatter(trigger.message.whole_text[:MAX_QUERY_CHARACTERS]):
            ahead = ServerLogs(workspace, here, here.server).prefetch()

        with ThreadPoolExecutor(5) as pool:
            today, hour = pool.submit(self.usage.read), pool.submit(self.last_hour.read)
            self.settings = settings = self.history.rule.settings
            self.access = access = self.platform.access(trigger.destination, settings)
            is_guest, can_reach = pool.submit(access.is_guest), pool.submit(_can_reach, access, trigger)
            asker = pool.submit(load_asker, workspace, settings, trigger)
            dm_server, guests_found = pool.submit(access.dm_server), in_thread(partial(_has_guests, access))
            self.place = self.platform.place(trigger.channel, settings)
        self.today, self._hour, self.can_reach = today.result(), hour.result(), can_reach.result()
        self.asker = asker.result()
        if self.place.is_guess and not trigger.said and self.can_reach:
            raise Unavailable("A reminder waits, because its channel's visibility is unknown.")
        # A channel that is shared with another company reads nothing wider anyway, so it does not wait.
        has_guests = here.server in self.place.books and guests_found.result()
        self.audience = Audience.of(
            trigger, self.place, is_guest.result(), access.sees_past(self.place), has_guests
        )
        self.help_place = None if trigger.private else workspace.help_place(settings, self.place)

        self.memory_access = MemoryAccess(store, self.audience, access)
        self.origins = Origins(self.platform, self.history, trigger.message.author, here, self._known_place)
        self.blocks = AttachedBlocks(lambda: workspace.mirror, holder=str(trigger.conversation))
        self.dm_server = dm_server.result()
        if self.dm_server:
            self.settings = settings.with_persona_of(self.dm_server)
        # The operator has made a help place for answers from the documents, whoever reads along.
        readers = replace(self.audience, has_guests=False) if self.help_place else self.audience
        self.knowledge_server = server = readers.open_server or self.dm_server
        self.library = Library(store, workspace.search, server) if server else None
        self.has_knowledge = cache(lambda: bool(self.library and self.library.exists()))
        self.zone = cache(lambda: zone_named(self.platform.time_zone(trigger.message.author)))
        self.previous: Callable[[], str] = lambda: ""
        """Returns what the message may follow up. A turn sets it, as only that reads the conversation."""
        self.query = cache(self._query)
        self._prefetched: list[Archive] = []
        if ahead and self.audience.open_server:
            in_thread(access.channels)
            self._prefetched.append(self.archive((ahead, access)))
        self.exchanges = cached({}, condition=threading.Condition())(self._look_up)
        """Returns the exchanges that match the message. The sources that need them share one search."""

    @cached_property
    def memories(self) -> PlaceMemories:
        workspace, trigger = self.workspace, self.trigger
        directory = Directory(workspace.store, trigger.channel.platform)
        return PlaceMemories(
            workspace.memories,
            UNLEARNED.at(workspace.store, trigger.sender),
            self.memory_access,
            workspace.authority(self.settings, trigger.channel.server),
            lambda person_id: person.name if (person := directory.person(person_id)) else "",
            trigger,
            workspace.clock.now(),
        )

    def _known_place(self, channel: Channel) -> Place | None:
        """Return this channel, or a public one that the asker may read, from what has been looked up."""
        if channel.folder == self.place.channel.folder:
            return self.place
        is_open = channel.server and channel.server == self.audience.open_server
        return self.access.readable([channel.id], look_up=False).get(channel.id) if is_open else None

    def search_for(self, text: str, previous: str = "") -> Query:
        """Make a query. The asker's time zone is looked up only if it names a period."""
        query = Query(
            text[:MAX_QUERY_CHARACTERS], previous[:MAX_QUERY_CHARACTERS], self.workspace.clock.now()
        )
        zone = query.periods and self.zone()
        return replace(query, asked_at=query.asked_at.astimezone(zone)) if zone else query

    def _query(self) -> Query:
        return self.search_for(self.trigger.message.whole_text, self.previous())

    def effort(self, embed_seconds: float) -> Effort:
        return Effort(embed_seconds, partial(queue_indexing, self.workspace, self.trigger.channel))

    def _look_up(self) -> list[Found]:
        if not (query := self.query()).has_subject:
            return []
        archive = self._prefetched.pop() if self._prefetched else self.archive()
        wanted = Wanted(as_evidence=True, embed_seconds=IN_BACKGROUND)
        found = archive.search(query, MAX_MATCHES, wanted)
        if reread(self.workspace, self.history, self.trigger.channel, found):
            return self.archive().search(query, MAX_MATCHES, wanted)
        return found

    def archive(self, ahead: tuple[ServerLogs, Access] | None = None) -> Archive:
        audience, here = self.audience, self.trigger.channel.folder
        own: dict[Folder, Place | None] = {here: self.place} if audience.sees_past else {}
        if audience.folder != here:
            own[audience.folder] = None
        return Archive(
            self.workspace, self.history, self.trigger.destination, audience.open_server, own, ahead
        )

    @property
    def is_unasked(self) -> bool:
        """Whether this is a question in a help channel that nobody has put to the bot."""
        return bool(self.help_place and self.trigger.said and not self.trigger.expects_answer)

    def standing(self, person_id: str) -> Standing:
        channel = self.trigger.channel
        return self.workspace.standings.of(person_id, self.settings, channel.platform, channel.server)

    @property
    def has_someone_to_call(self) -> bool:
        """Whether "Ask a person" can be offered here."""
        called = self.workspace.standings.to_call(self.settings, self.trigger.channel, self.dm_server)
        return bool(called) and self.trigger.can_post_later

    @property
    def is_allowed(self) -> bool:
        """Whether the access lists let this person use the bot here."""
        return policy.is_open(self.settings, self.place) and policy.may_ask(self.settings, self.asker)

    def refusal(self, is_resumed: bool = False) -> Denied | None:
        """Return why the message may not reach the model, or None.

        A resumed answer is exempt from the limits.
        """
        trigger, rule = self.trigger, self.history.rule
        denied = policy.refusal(trigger, rule, self.place, self.asker, self.audience.books, self.can_reach)
        if denied or is_resumed:
            return denied
        return policy.over_limit(trigger, rule, self.spent_limit(), self._hour.other_turns(trigger.ref))

    def spent_limit(self, spent_since: int = 0) -> policy.TokenLimit | None:
        return self.today.spent_limit(self.settings, self.trigger.channel.server, self.asker, spent_since)


def load_asker(workspace: Workspace, settings: Settings, trigger: Trigger) -> policy.Asker:
    """Look up what the access lists need to know of the sender."""
    viewer = trigger.destination
    roles: Collection[str] | None = ()
    if settings.allow.roles or settings.deny.roles:
        try:
            roles = workspace.platforms[viewer.channel.platform].access(viewer, settings).roles()
        except Unavailable:
            raise
        except PlatformError:
            roles = None
    is_admin = workspace.is_admin(viewer.person.id, settings, viewer.channel.server)
    return policy.Asker(viewer.person.id, is_admin, viewer.outside_team, roles)


def is_allowed(workspace: Workspace, settings: Settings, trigger: Trigger, place: Place) -> bool:
    """As `Context.is_allowed`, for a job that needs nothing else of a context."""
    return policy.is_open(settings, place) and policy.may_ask(
        settings, load_asker(workspace, settings, trigger)
    )


def _has_guests(access: Access) -> bool:
    try:
        return access.has_guests()
    except PlatformError as error:
        logger.warning("An answer draws on its own channel alone, as guests may be there. %s", error)
        return True


def _can_reach(access: Access, trigger: Trigger) -> bool:
    if trigger.said:
        return True
    return access.can_see() if trigger.private else access.has_bot()
