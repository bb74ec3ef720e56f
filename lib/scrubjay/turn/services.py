"""Everything that a job works with."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from scrubjay.agents.agent import Agent
from scrubjay.clock import SYSTEM_CLOCK, Clock
from scrubjay.config import Config
from scrubjay.layout import PersonRef
from scrubjay.memory.mirror import Mirror, logged
from scrubjay.memory.record import Memory
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.store import Memories
from scrubjay.platforms.backlog import Backlog
from scrubjay.platforms.platform import Platform
from scrubjay.queues.queue import Queue
from scrubjay.settings import Settings
from scrubjay.storage.store import Store
from scrubjay.turn.model_limits import Habits
from scrubjay.turn.report import Report


@dataclass
class Services:
    config: Config
    store: Store
    queue: Queue
    platforms: Mapping[str, Platform]
    build_agent: Callable[[], Agent]
    builtin_admins: set[str] = field(default_factory=set)
    """The playground's, who need no settings file."""
    after_turn: list[Callable[[Report], object]] = field(default_factory=list)
    """Called once a turn's answer is delivered, and again if the turn is repeated after a crash."""
    backlogs: Mapping[str, Backlog] = field(default_factory=dict)
    """For each platform that keeps a history."""
    clock: Clock = SYSTEM_CLOCK
    habits: Habits = field(default_factory=Habits)

    def __post_init__(self) -> None:
        # Made at once, so that no two threads each make a cache of their own.
        self.memories = Memories(self.store)

    @cached_property
    def agent(self) -> Agent:
        """Raises ConfigError when none is set up. Messages are logged all the same."""
        return self.build_agent()

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self.store, self.memories, self.agent, self.config.lease_seconds)

    @cached_property
    def search(self) -> HistorySearch:
        return HistorySearch(self.store)

    def catch_up_mirror(self, person: PersonRef, ours: Collection[Memory] = ()) -> None:
        """For a change that stands even if Letta is away, since the person's next turn syncs too."""
        if self.config.letta_agent_id:
            logged(lambda: self.mirror.sync(person, ours=ours))

    def is_admin(self, person_id: str, settings: Settings) -> bool:
        return person_id in settings.admins or person_id in self.builtin_admins
