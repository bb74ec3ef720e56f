"""What the steps of one turn share while it runs."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

from scrubjay.core.chat import Trigger
from scrubjay.memory.context import Context
from scrubjay.memory.history.log import ChannelLog
from scrubjay.platforms.live_reply import LiveReply
from scrubjay.storage.records import Record
from scrubjay.turn.conversation import ConversationState
from scrubjay.turn.pending import PendingTurn, PendingTurns
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services


class Turn:
    """The state of one running turn.

    Leaving its `with` block waits for the log's writes, and detaches its Letta blocks.
    """

    def __init__(
        self,
        services: Services,
        pending: PendingTurn,
        context: Context,
        record: Record[ConversationState],
        state: ConversationState,
        guard: Callable[[], None],
        pool: Executor,
    ) -> None:
        """Set up the turn's model, log and reply. `guard` raises once the conversation's lease is lost."""
        self.services, self.pending, self.context, self.pool = services, pending, context, pool
        self.record, self.state, self.guard = record, state, guard
        self.platform, self.audience, self.settings = context.platform, context.audience, context.settings
        trigger = context.trigger
        self.report = Report(trigger, self.settings, is_withdrawn=pending.withdrawn)
        self.save = partial(PendingTurns(services.store).update, pending.path)
        """Changes the stored pending turn."""
        key = f"{trigger.conversation}/{trigger.message.ts}/{pending.job.retried_at:.0f}"
        self.model = services.models.open(self.settings, trigger.channel.server, trigger.sender.id, key)
        self.log = ChannelLog(services.store, self.audience.folder)
        self.logging: Future[None] | None = None
        self.learning: Future[None] | None = None
        """`logging` and `learning` are writes that run during the answer.

        The turn waits for them at its end.
        """
        self.reply = LiveReply(
            self.platform.surface(
                trigger.destination.model_copy(update={"shows_previews": self.audience.is_public})
            ),
            pending.posted,
            save=lambda posted: self.save(lambda saved: setattr(saved, "posted", posted)),
            guard=guard,
            resumed=pending.attempts > 1,
            of_other_answers=state.own_messages,
            quiet=not trigger.expects_answer,
            clock=services.clock,
        )
        self._open = ExitStack()

    @property
    def trigger(self) -> Trigger:
        return self.context.trigger

    @trigger.setter
    def trigger(self, fuller: Trigger) -> None:
        """Replace the trigger with a copy that has its files, or the words of its recordings."""
        self.context.trigger = self.report.trigger = fuller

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

    def close(self) -> None:
        """Wait for the log's writes and detach the blocks now, before the `with` block ends."""
        self._open.close()

    def _detach(self) -> None:
        # A worker that has taken over the lease holds the same blocks, which must stay attached.
        self.guard()
        self.context.blocks.end(self.audience.sender if self.context.memories.has_changed_facts else None)
