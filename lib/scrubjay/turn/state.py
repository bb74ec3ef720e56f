"""What the steps of one turn share while it runs."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

from scrubjay import policy
from scrubjay.chat import Trigger
from scrubjay.history.log import ChannelLog
from scrubjay.memory.audience import Audience
from scrubjay.memory.mirror import AttachedBlocks
from scrubjay.memory.place import PlaceMemories
from scrubjay.memory.sources import Sources
from scrubjay.memory.unlearned import UNLEARNED
from scrubjay.platforms.directory import Directory
from scrubjay.settings import Settings
from scrubjay.storage.records import Record
from scrubjay.turn.access import memory_access, standings_in
from scrubjay.turn.conversation import ConversationState
from scrubjay.turn.live_reply import LiveReply
from scrubjay.turn.lookup import Lookup
from scrubjay.turn.pending import PendingTurn, PendingTurns
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services
from scrubjay.turn.usage import Day, LastHour


class Standing(NamedTuple):
    """Who asks where, and what they have spent. It is loaded before the turn is admitted."""

    trigger: Trigger
    """With its files, which the pending turn's copy may lack."""
    audience: Audience
    situation: policy.Situation
    usage: Record[Day]
    last_hour: Record[LastHour]

    @property
    def settings(self) -> Settings:
        return self.situation.log_rule.settings


class Turn:
    """Use it in a `with` block, which ends with its lines in the log and its blocks detached."""

    def __init__(
        self,
        services: Services,
        pending: PendingTurn,
        standing: Standing,
        record: Record[ConversationState],
        state: ConversationState,
        guard: Callable[[], None],
        pool: Executor,
    ) -> None:
        self.services, self.pending, self.standing, self.pool = services, pending, standing, pool
        self.record, self.state, self.guard = record, state, guard
        self.trigger, self.audience, self.settings = standing.trigger, standing.audience, standing.settings
        trigger, turns = self.trigger, PendingTurns(services.store)
        self.own_settings = self.settings.of(trigger.channel.server)
        self.platform = services.platforms[trigger.channel.platform]
        self.report = Report(trigger, self.settings, is_withdrawn=pending.withdrawn)
        self.log = ChannelLog(services.store, self.audience.folder)
        situation, directory = standing.situation, Directory(services.store, trigger.channel.platform)
        self.memories = PlaceMemories(
            services.memories,
            UNLEARNED.at(services.store, trigger.sender),
            memory_access(services, self.settings, self.audience, situation.place, trigger.destination),
            standings_in(services, self.settings, trigger.channel.server),
            lambda person_id: person.name if (person := directory.person(person_id)) else "",
            trigger,
            services.clock.now(),
        )
        self.sources = Sources(self.platform, self.settings, trigger.message.author, trigger.channel)
        self.lookup = Lookup(
            services, situation.log_rule, self.audience, situation.place, trigger.destination
        )
        self.logging: Future[None] | None = None
        self.learning: Future[None] | None = None
        """Two writes that the answer does not wait for, and that the turn does."""
        self.blocks = AttachedBlocks(lambda: services.mirror, holder=str(trigger.conversation))
        self.reply = LiveReply(
            self.platform.surface(
                trigger.destination.model_copy(update={"shows_previews": self.audience.is_public})
            ),
            pending.posted,
            save=lambda posted: turns.update(pending.path, lambda saved: setattr(saved, "posted", posted)),
            guard=guard,
            resumed=pending.attempts > 1,
            of_other_answers=state.own_messages,
            quiet=not trigger.expects_answer,
            clock=services.clock,
        )
        self._open = ExitStack()

    def __enter__(self) -> Self:
        self._open.enter_context(self.log)
        self._open.callback(self._detach)
        self._open.callback(lambda: wait(filter(None, [self.logging])))
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)

    def finish_logging(self) -> None:
        if self.logging:
            self.logging.result()

    def settle(self) -> None:
        """End the block early, for whatever must find the lines in the log."""
        self._open.close()

    def _detach(self) -> None:
        # A successor holds the blocks under the same name.
        self.guard()
        self.blocks.end(self.audience.sender if self.memories.has_changed_facts else None)
