"""One answer, from start to end."""

import logging
from functools import partial

from scrubjay.agents.agent import AgentError, Cancelled, Compaction, ContextOverflow
from scrubjay.chat import MAX_THREAD_MESSAGES, Message, Place
from scrubjay.errors import ConfigError, TurnedAway
from scrubjay.history.context_file import ContextFile
from scrubjay.history.log import ChannelLog
from scrubjay.memory.people import LoadedPeople
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.storage.lease import Lease
from scrubjay.turn.answering import MAX_RUN_SECONDS, stream_answer
from scrubjay.turn.attempts import Attempt, CallWrittenAsText, Tried, next_attempt
from scrubjay.turn.briefing import Briefing, brief
from scrubjay.turn.conversation import ConversationState, conversation_record
from scrubjay.turn.endings import final_text
from scrubjay.turn.fitting import FULL_SHARE
from scrubjay.turn.inbox import Inbox, Ticket
from scrubjay.turn.live_reply import LiveReply
from scrubjay.turn.model_limits import learn
from scrubjay.turn.notices import send_notices
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services
from scrubjay.turn.survey import Survey
from scrubjay.turn.tools.tool import Scope
from scrubjay.turn.transcript import Transcript
from scrubjay.turn.usage import usage_record

logger = logging.getLogger(__name__)


class _NoRoom(ContextOverflow):
    """By our own count, before the model is asked."""


class Turn:
    """Runs under its conversation's lease. Every step is safe to repeat after a crash."""

    def __init__(self, services: Services, lease: Lease, ticket: Ticket, state: ConversationState) -> None:
        incoming, inbox = ticket.incoming, Inbox(services.store, ticket.incoming.conversation)
        self._report = Report(incoming)
        self._services = services
        self._guard = lease.check
        self._ticket = ticket
        self._state = state
        self._record = conversation_record(services.store, incoming.conversation)
        self._platform = services.platforms[incoming.channel.platform]
        self._people = LoadedPeople(lambda: services.people, holder=incoming.conversation)
        self._reply = LiveReply(
            self._platform.surface(incoming),
            ticket.posted,
            save=lambda posted: inbox.update(ticket.path, lambda saved: setattr(saved, "posted", posted)),
            guard=lease.check,
            resumed=ticket.attempts > 1,
            of_other_answers=state.own_messages,
            quiet=not incoming.expects_answer,
            clock=services.clock,
        )

    def run(self, survey: Survey) -> Report:
        store, report = self._services.store, self._report
        scope, place, is_open, report.fault = survey
        report.incoming, report.settings = scope.incoming, scope.settings
        audience = scope.audience
        with ChannelLog(store, audience.folder) as log, ContextFile(store, audience.folder) as context:
            try:
                if not report.fault:
                    self._answer(scope, place, log)
                elif is_open and not scope.incoming.is_event:
                    log.record([scope.incoming.message])
                if report.fault and not isinstance(report.fault, Cancelled | TurnedAway):
                    logger.error("%s", report.fault)
                self._deliver(final_text(report), is_logged=is_open)
                self._guard()
                log.record(report.replies)
                self._compact_if_full()
                self._guard()
                context.add(report.context_lines(audience.book))
            finally:
                # A successor holds the blocks under the same name.
                self._guard()
                self._people.release()
        self._count_usage()
        for observe in self._services.after_turn:
            observe(report)
        self._record.update(lambda state: self._conclude(state, audience.book, place))
        send_notices(self._platform, report, audience)
        return report

    def _answer(self, scope: Scope, place: Place, log: ChannelLog) -> None:
        try:
            self._try_until_taken(scope, place, log)
        except (AgentError, ConfigError) as fault:
            self._report.fault = fault

    def _try_until_taken(self, scope: Scope, place: Place, log: ChannelLog) -> None:
        services, report, book = self._services, self._report, scope.audience.book
        deadline = services.clock.monotonic() + MAX_RUN_SECONDS
        attempt, refusals = Attempt(), []
        sure = briefing = brief(scope, place, self._state, log, self._people, attempt)
        while fault := self._try(scope, briefing, attempt, deadline):
            following = next_attempt(attempt, fault, _tried(briefing, report.transcript))
            if following is None:
                if attempt.is_guess and not report.transcript.steps:
                    # The prompt was not at fault, so the conversation stays as it was.
                    report.briefing = sure
                    self._record.update(
                        partial(ConversationState.restore, book=book, conversation=sure.conversation)
                    )
                raise fault
            logger.info("The model is asked again in another way. %s", fault)
            if following.is_rebuilt and (not attempt.is_rebuilt or report.transcript.steps):
                logger.warning("A conversation is being rebuilt. %s", fault)
                self._record.update(lambda state: state.lose(book))
            if not isinstance(fault, _NoRoom):
                refusals.append(fault)
            attempt = following
            briefing = brief(scope, place, self._record.read(), log, self._people, attempt)
            sure = sure if attempt.is_guess else briefing
        # Only now, since an error can quote a person's words, and what helped is what was true.
        for refusal in refusals:
            learn(services.store, briefing.agent, refusal, services.clock.time())

    def _try(self, scope: Scope, briefing: Briefing, attempt: Attempt, deadline: float) -> AgentError | None:
        report = self._report
        report.begin_attempt(briefing)
        report.images_refused = not attempt.images
        if briefing.fitted.spare_bytes < 0 and briefing.conversation.holds:
            return _NoRoom("The conversation leaves no room for the question.", briefing.window)
        try:
            stream_answer(
                scope, briefing, self._ticket, self._reply, report, self._guard, deadline, attempt.is_guess
            )
        except AgentError as fault:
            self._guard()
            return fault
        said, incoming = report.transcript, scope.incoming
        is_owed = (incoming.expects_answer or incoming.is_event) and not (said.answer or said.is_silent)
        if is_owed and said.wrote_call_as_text and briefing.fitted.tools and not said.has_tool_results:
            return CallWrittenAsText("The model wrote a tool call as text.")
        return None

    def _deliver(self, text: str, is_logged: bool) -> None:
        try:
            self._reply.finish(text)
        except Unavailable:
            raise
        except PlatformError as fault:
            logger.error("The answer could not be delivered. %s", fault)
            self._report.fault = self._report.fault or fault
        self._report.reached("delivered")
        bot, thread = self._platform.bot(), self._report.incoming.answer_thread
        self._report.replies = [
            Message(
                ts=sent.ts,
                date=sent.date,
                author=bot,
                text=sent.piece.whole_text,
                is_bot=True,
                is_own=True,
                thread=thread,
            )
            for sent in self._reply.posted
            if sent.piece and is_logged
        ]

    def _compact_if_full(self) -> None:
        report = self._report
        if report.fault or not report.briefing or report.transcript.was_compacted:
            return
        limit = min(report.settings.context_token_limit, report.briefing.window * FULL_SHARE)
        if report.transcript.context_tokens > limit:
            try:
                if summary := self._services.agent.compact(report.briefing.conversation.id):
                    report.transcript.add(Compaction(summary))
            except AgentError as error:
                logger.warning("A conversation was not compacted, and the next turn tries again. %s", error)

    def _count_usage(self) -> None:
        report, question = self._report, self._report.incoming.message
        if not isinstance(report.fault, TurnedAway):
            channel = "private" if report.incoming.private else report.incoming.channel.folder
            record = usage_record(self._services.store, report.started_at.date())
            record.update(lambda day: day.count(question.ts, channel, question.author.id, report.tally()))

    def _conclude(self, state: ConversationState, book: str, place: Place) -> None:
        self._guard()
        report, question = self._report, self._report.incoming.message
        replies = [message.ts for message in report.replies]
        state.note_answered(question.ts, replies)
        if report.briefing and (conversation := state.by_book.get(book)):
            # Letta drops a step that fails, and the first step carries the messages.
            stored = not isinstance(report.fault, AgentError) or report.transcript.has_tool_results
            # What was left out counts too, or it would come in later turns, out of order.
            heard = (*report.briefing.left_out, *report.briefing.earlier, question)
            given = [message.ts for message in heard] if stored else []
            in_thread = place.is_thread or question.thread
            window = MAX_THREAD_MESSAGES if in_thread else self._services.config.context_message_count
            conversation.note_given(given, [] if isinstance(report.fault, AgentError) else replies, window)
            if stored:
                conversation.tokens = report.transcript.held_tokens


def _tried(briefing: Briefing, transcript: Transcript) -> Tried:
    return Tried(
        window=briefing.window,
        tokens=briefing.fitted.tokens,
        has_tools=bool(briefing.fitted.tools),
        has_images=briefing.has_images,
        has_background=briefing.has_background,
        has_memory=briefing.has_memory,
        has_history=bool(briefing.conversation.holds),
        has_begun=bool(transcript.steps),
    )
