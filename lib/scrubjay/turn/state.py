"""What the steps of one turn share while it runs."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self

from scrubjay.core.chat import Trigger
from scrubjay.core.clock import RUN_SECONDS
from scrubjay.memory.context import Context
from scrubjay.memory.history.log import ChannelLog
from scrubjay.models.agent import AgentError, Cancelled
from scrubjay.models.call import Model
from scrubjay.models.transcript import Transcript
from scrubjay.platforms.backlog import ThreadChannels, thread_on
from scrubjay.platforms.live_reply import LiveReply
from scrubjay.storage.records import Record
from scrubjay.turn.conversation import CONVERSATIONS, ConversationState
from scrubjay.turn.pending import PendingTurn, PendingTurns
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services

STOP_CHECK_SECONDS = 1.0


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
        self.records, self.state, self.guard = [record], state, guard
        self.platform, self.audience, self.settings = context.platform, context.audience, context.settings
        trigger = context.trigger
        self.report = Report(
            trigger, self.settings, is_withdrawn=pending.withdrawn, help_place=context.help_place
        )
        self.report.has_guests = self.audience.has_guests and not self.audience.is_guest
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
        self.reply = self._new_reply()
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

    def watching(self, model: Model, news: Iterable[Transcript], deadline: float) -> Iterator[Transcript]:
        """Pass on a model's news, while the chat shows that it is busy and someone may stop it."""
        clock = self.services.clock
        checked, saved = clock.monotonic(), None
        for transcript in news:
            self.guard()
            if saved and saved.done():
                self._stop_if_due(model, saved.result() or self.pending, is_late=checked > deadline)
                saved = None
            elif not saved and clock.monotonic() > checked + STOP_CHECK_SECONDS:
                # The stored turn is read on another thread, so that no words wait for the bucket.
                checked = clock.monotonic()
                saved = self.pool.submit(PendingTurns(self.services.store).read, self.pending.path)
            yield transcript
            self.reply.signal_busy()

    def _stop_if_due(self, model: Model, saved: PendingTurn, is_late: bool) -> None:
        if saved.stopped:
            model.cancel()
            raise Cancelled("Someone stopped the answer.")
        if is_late:
            model.cancel()
            raise AgentError(f"The answer took more than {RUN_SECONDS // 60} minutes.")

    def move_to_thread(self) -> None:
        """Open a thread on the question, where threads are channels, and end the turn there.

        An unasked question gets its thread only now, since the bot may have had nothing to say.
        """
        trigger, backlog = self.trigger, self.services.backlogs.get(self.trigger.channel.platform)
        if self.context.place.is_thread or not isinstance(backlog, ThreadChannels):
            return
        self.finish_logging()
        thread = thread_on(backlog, trigger.channel, trigger.message)
        self.trigger = trigger.model_copy(update={"channel": thread, "answer_thread": None})
        self.audience = self.context.audience = replace(self.audience, channel=thread, folder=thread.folder)
        self.records.append(CONVERSATIONS.at(self.services.store, self.trigger.conversation))
        self.log = self._open.enter_context(ChannelLog(self.services.store, thread.folder))
        # The question's files stay with its line in the channel's log.
        self.log.record([trigger.message], self.context.history.rule)
        self.reply = self._new_reply()

    def _new_reply(self) -> LiveReply:
        to = self.trigger.destination.model_copy(update={"shows_previews": self.audience.is_public})
        return LiveReply(
            self.platform.surface(to),
            self.pending.posted,
            save=lambda posted: self.save(lambda saved: setattr(saved, "posted", posted)),
            guard=self.guard,
            resumed=self.pending.attempts > 1,
            of_other_answers=self.state.own_messages,
            quiet=not self.trigger.expects_answer,
            clock=self.services.clock,
        )

    def _detach(self) -> None:
        # A worker that has taken over the lease holds the same blocks, which must stay attached.
        self.guard()
        self.context.blocks.end(self.audience.sender if self.context.memories.has_changed_facts else None)
