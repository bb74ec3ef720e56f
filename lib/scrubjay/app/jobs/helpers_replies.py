"""Knows a helper's reply to a question that waits for one, and keeps it as the answer."""

from collections.abc import Callable, Iterable
from functools import partial

from scrubjay.app.jobs.threads import parent_of, replies_to
from scrubjay.core.chat import Channel, Destination, Incoming, Message, Person
from scrubjay.memory.desk.handovers import Handover, Handovers, handovers_in
from scrubjay.memory.desk.kept import Mark, Said
from scrubjay.memory.desk.questions import Question, change_question
from scrubjay.memory.history.history import History
from scrubjay.platforms.backlog import ThreadChannels
from scrubjay.platforms.standing import Standing
from scrubjay.rules.settings import Settings
from scrubjay.text.statements import may_solve
from scrubjay.turn.services import Services


def expect_correction(services: Services, question: Question, helper: str) -> None:
    """Have a helper's next reply kept, as if the question had been handed over."""
    wanted = handover_of(services, question, helper, question.channel, is_call=False)
    wanted.corrector = helper
    handovers_in(services.store, question.channel).update(lambda waiting: waiting.expect(wanted))


def leave_to_helper(services: Services, settings: Settings, question: Question) -> bool:
    """If a helper has replied to a question already, keep that in place of calling anyone."""
    if not (replies := helpers_replies(services, settings, destination_of(question))):
        return False
    wanted = handover_of(services, question, question.said.author, question.channel, is_call=False)
    handovers_in(services.store, question.channel).update(lambda waiting: waiting.expect(wanted))
    keep_replies(services, settings, question.channel, replies)
    change_question(services.store, question, lambda saved: setattr(saved, "is_handed_over", True))
    return True


def helpers_replies(services: Services, settings: Settings, asked: Destination) -> list[Message]:
    """Return what helpers other than its asker have replied to a question."""
    channel = asked.channel
    return [
        each
        for each in replies_to(services, History(services.store, settings), asked)
        if not (each.is_bot or each.author.id == asked.person.id)
        and services.standings.of(each.author.id, settings, channel.platform, channel.server)
        > Standing.MEMBER
    ]


def waiting_for(
    services: Services, channel: Channel, messages: Iterable[Message]
) -> list[tuple[Message, Handover]]:
    """Pair each message with the questions that it may answer."""
    # Where threads are channels, a message does not show that it is in one.
    may_be_thread = isinstance(services.backlogs.get(channel.platform), ThreadChannels)
    linked = [m for m in messages if not m.is_bot and (may_be_thread or m.thread or m.reply_to)]
    return services.waiting_questions.answered_by(channel, linked)


def keep_replies(
    services: Services, settings: Settings, channel: Channel, messages: Iterable[Message]
) -> None:
    """Keep what helpers have replied to questions that were handed over. Asking back solves nothing."""
    for message, handover in waiting_for(services, channel, messages):
        question, key = handover.question, str(handover.question.said.ref)
        if not _is_helpers_reply(services, settings, channel, message, handover):
            continue
        if solves(message):
            answers = (Said.of(message, channel.folder),)
            mark = Mark(question=question.said, answers=answers, how="replied", date=services.clock.now())
            services.kept_answers.add(question.channel.server, mark)
        if handover.corrector or not handover.has_reply:
            handovers_in(services.store, channel).update(partial(Handovers.note_reply, key=key))


def is_with_helper(services: Services, settings: Callable[[], Settings], incoming: Incoming) -> bool:
    """Whether a reply is for people: a helper's to a question that was handed over, or one after that."""
    return any(
        (each.has_reply and not incoming.quoted)
        or _is_helpers_reply(services, settings(), incoming.channel, message, each)
        for message, each in waiting_for(services, incoming.channel, [incoming.message])
    )


def solves(reply: Message) -> bool:
    return not (reply.is_bot or reply.is_to_bot) and bool(reply.attachments or may_solve(reply.text))


def _is_helpers_reply(
    services: Services, settings: Settings, channel: Channel, message: Message, handover: Handover
) -> bool:
    author = message.author.id
    if author == handover.question.said.author and author != handover.corrector:
        return False
    return services.standings.of(author, settings, channel.platform, channel.server) > Standing.MEMBER


def handover_of(services: Services, question: Question, by: str, channel: Channel, is_call: bool) -> Handover:
    thread = channel.id if parent_of(services, channel) else question.thread
    anchors = [thread] if thread else [question.said.ref.ts, *question.replies]
    return Handover(
        question=question.model_copy(update={"votes": {}}),
        by=by,
        at=services.clock.time(),
        folder=channel.folder,
        anchors=[] if question.is_personal else anchors,
        is_call=is_call,
    )


def destination_of(question: Question) -> Destination:
    """Return the place in the chat where a question was answered."""
    said = question.said
    return Destination(
        channel=question.channel,
        person=Person(id=said.author, name=said.author),
        ts=said.ref.ts,
        date=said.date,
        follows="nothing",
        thread=question.thread,
        shows_previews=question.is_public,
    )
