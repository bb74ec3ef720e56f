"""The workspace, and what a process keeps open on it: its memories, index, platforms and models."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from cachetools import TTLCache, cached

from scrubjay.core.chat import Channel, Place
from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.config import Config
from scrubjay.core.layout import PersonRef
from scrubjay.memory.desk.handovers import WaitingQuestions
from scrubjay.memory.desk.kept import KeptAnswers
from scrubjay.memory.facts.access import Authority
from scrubjay.memory.facts.mirror import Mirror, log_failure
from scrubjay.memory.facts.record import Memory
from scrubjay.memory.facts.store import Memories
from scrubjay.memory.history.revisions import Overlays
from scrubjay.memory.search import HistorySearch
from scrubjay.models.agent import Agent
from scrubjay.models.call import Models
from scrubjay.platforms.backlog import Backlog
from scrubjay.platforms.platform import Platform, PlatformError
from scrubjay.platforms.spec import PLATFORMS, platform_of
from scrubjay.platforms.standing import Standings
from scrubjay.rules.policy import HelpPlace, help_place, is_server_open
from scrubjay.rules.settings import Settings
from scrubjay.storage.queues.queue import Queue
from scrubjay.storage.store import Store

if TYPE_CHECKING:
    from scrubjay.memory.search.embeddings import Embeddings

logger = logging.getLogger(__name__)

SERVERS_FRESH_SECONDS = 60


@dataclass
class Workspace:
    config: Config
    store: Store
    queue: Queue
    platforms: Mapping[str, Platform]
    build_agent: Callable[[], Agent]
    builtin_admins: set[str] = field(default_factory=set)
    """The ids of the playground's admins, who need no settings file."""
    builtin_forums: set[Channel] = field(default_factory=set)
    backlogs: Mapping[str, Backlog] = field(default_factory=dict)
    """For each platform that keeps a history."""
    clock: Clock = SYSTEM_CLOCK
    extra_lookup_seconds: float = 0
    """How much longer than usual a turn waits for its lookups, where nobody waits for the turn."""

    def __post_init__(self) -> None:
        # Made at once, so that no two threads each make a cache of their own.
        self.models = Models(self.config, self.store, self.clock, self.build_agent)
        self.embeddings = _embeddings(self.config, self.store)
        self.memories = Memories(self.store, embeddings=self.embeddings)
        self.search = HistorySearch(self.store, embeddings=self.embeddings)
        self.overlays = Overlays(self.store)
        self.standings = Standings(self.platforms, self.builtin_admins, self.clock)
        self.kept_answers = KeptAnswers(self.store)
        self.waiting_questions = WaitingQuestions(self.store)
        self._last_joined: dict[str, str] | None = None
        fresh = TTLCache[object, dict[str, str]](1, SERVERS_FRESH_SECONDS, self.clock.monotonic)
        self._joined = cached(fresh, lock=threading.Lock())(self._list_joined)

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self.store, self.memories, self.models.agent, self.config.lease_seconds)

    def catch_up_mirror(self, person: PersonRef, ours: Collection[Memory] = ()) -> bool:
        """Sync a person's blocks if an agent is set up. False if that fails. Their next turn syncs too."""

        def sync() -> bool:
            self.mirror.sync(person, ours=ours)
            return True

        return not self.config.letta_agent_id or bool(log_failure(sync))

    def help_place(self, settings: Settings, place: Place) -> HelpPlace | None:
        """As `policy.help_place`, and the playground's forum needs no setting."""
        return "forum" if place.channel in self.builtin_forums else help_place(settings, place)

    def is_admin(self, person_id: str, settings: Settings, server: str | None) -> bool:
        return self.standings.is_admin(person_id, settings, server)

    def authority(self, settings: Settings, server: str | None) -> Authority:
        platform = (server and platform_of(server)) or ""
        return Authority(
            lambda person_id: self.standings.of(person_id, settings, platform, server),
            lambda person_id: self.standings.as_listed(person_id, settings, server),
        )

    def open_servers(self, settings: Settings) -> dict[str, str]:
        """The platform of each server that the bot is in and may answer in, by id. Raises PlatformError."""
        return {
            server: platform
            for server, platform in self._joined().items()
            if is_server_open(settings, server)
        }

    def _list_joined(self) -> dict[str, str]:
        """Ask the platforms for their servers. If one fails, the last list stands."""
        for name in PLATFORMS:
            if name in self.platforms and name not in self.backlogs:
                raise PlatformError(f"Without a token for {name.title()}, the bot cannot list its servers.")
        try:
            self._last_joined = {
                server: name for name, backlog in self.backlogs.items() for server in backlog.servers()
            }
        except PlatformError as error:
            if self._last_joined is None:
                raise
            logger.warning("The bot's servers were not listed, so the last list is used. %s", error)
        return self._last_joined


def _embeddings(config: Config, store: Store) -> "Embeddings | None":
    if not (config.embed_url or config.embed_model):
        return None
    # Imported here because these bring in numpy.
    from scrubjay.memory.search.embeddings import Embeddings
    from scrubjay.memory.search.models import embedder_for

    return Embeddings(store, embedder_for(config.embed_url, config.embed_model, config.embed_key))
