"""The help desk's buttons, and "Mark as the answer". Each returns what to tell the person alone."""

import logging
from collections.abc import Callable
from datetime import timedelta
from functools import wraps

from scrubjay.app.jobs.handovers import Call, Called
from scrubjay.app.jobs.helpers_replies import destination_of, expect_correction, waiting_for
from scrubjay.app.jobs.memory_commands import Answer
from scrubjay.app.jobs.threads import LOOK_BACK_MESSAGES, said_before, thread_of
from scrubjay.core.chat import Command, Message, Trigger
from scrubjay.core.commands import ASK_A_PERSON, CONFIRM, Button
from scrubjay.memory.context import Context
from scrubjay.memory.desk.kept import Mark, Said
from scrubjay.memory.desk.questions import Question, Vote, change_question, find_question
from scrubjay.memory.history.record import digest_of
from scrubjay.platforms.platform import LayoutRefused, Piece, PlatformError, Posted, Unavailable
from scrubjay.platforms.standing import Standing
from scrubjay.rules.policy import NOT_AVAILABLE_TO_YOU
from scrubjay.rules.settings import Settings
from scrubjay.storage.journal import CLOCK_SKEW_SECONDS
from scrubjay.storage.lease import Busy
from scrubjay.text.split import clipped
from scrubjay.text.statements import has_question
from scrubjay.text.unfinished import closed
from scrubjay.turn.endings import inline_code
from scrubjay.turn.help_desk import vote_buttons
from scrubjay.turn.load import log_message
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

MARKED_WRONG = "\N{WARNING SIGN}\N{VARIATION SELECTOR-16} **A helper has marked this answer as wrong.**"
NO_QUESTION = (
    "I cannot tell which question that answers. Choose a reply to the question, or one in its thread."
)

_OnQuestion = Callable[[Services, Context, Command, Question], str | Answer]


def _about_question(handle: _OnQuestion) -> Callable[[Services, Settings, Command], str | Answer]:
    """Find the question that a button is about, and check that the clicker may see it."""

    @wraps(handle)
    def handler(services: Services, settings: Settings, command: Command) -> str | Answer:
        click, target = command.incoming, (command.target or "").partition("_")[0]
        if not (context := Context(services, click)).is_allowed:
            return NOT_AVAILABLE_TO_YOU
        # The pending turns are read first, since a turn stores its question just after it shows the buttons.
        is_ending = any(PendingTurns(services.store).each(ts=target.partition("-")[2]))
        question = find_question(services.store, click.channel, target)
        if not question and is_ending:
            raise Busy("The question's turn has not ended.")
        if not question or (question.is_personal and question.said.author != click.sender.id):
            return Called.GONE.value
        return handle(services, context, command, question)

    return handler


@_about_question
def vote(services: Services, context: Context, command: Command, question: Question) -> str | Answer:
    voter, is_helpful = context.asker.id, command.name == "helpful"
    is_helpers = not question.is_personal and context.standing(voter) > Standing.MEMBER
    cast = {voter: Vote(is_helpful=is_helpful, is_helpers=is_helpers)}
    after = question.model_copy(update={"votes": question.votes | cast})
    # The vote is stored last, so that a second attempt still sees what it changes.
    if after.is_wrong_by_helper != question.is_wrong_by_helper:
        _show_again(services, context, after)
    change_question(services.store, question, lambda saved: saved.votes.update(cast))
    if is_helpful:
        return "Thank you. I have noted that it helped."
    can_call = not question.is_handed_over and context.has_someone_to_call
    buttons = [Button(ASK_A_PERSON, "person", question.target)] if can_call else []
    if not is_helpers:
        return Answer("Thank you. I have noted that it is wrong.", buttons)
    expect_correction(services, question, voter)
    return Answer(
        "I have marked it as wrong. Reply to it with the right answer, and I will keep that.", buttons
    )


@_about_question
def ask_a_person(services: Services, context: Context, command: Command, question: Question) -> str | Answer:
    """Call the helpers. A private question is passed on only once its asker has confirmed its exact text."""
    clicker = context.asker.id
    if clicker != question.said.author and question.votes.get(clicker, Vote(is_helpful=True)).is_helpful:
        return "Only the person who asked can call someone to that question."
    call = Call(services, context.settings, question, context.dm_server)
    if question.is_personal and call.message and not question.is_handed_over:
        seen = f"{question.target}_{digest_of(f'{call.channel} {call.text}')}"
        if command.target != seen:
            place = call.channel and context.platform.place(call.channel, context.settings)
            where = f"in {inline_code('#' + place.name) if place.name else 'this channel'}" if place else ""
            act = (
                f"post exactly this {where}, for everyone there to read"
                if place
                else "send exactly this to the helpers"
            )
            return Answer(f"I would {act}:\n\n{call.text}", [Button(CONFIRM, "person confirm", seen)])
    return call.make(clicker).value


def _show_again(services: Services, context: Context, question: Question) -> None:
    """Put the warning above the bot's answer, or take it off. Only the first message changes."""
    since = question.said.date.timestamp()
    found = context.history.find(question.replies[:1], question.channel.folder, since=since)
    if not (first := next((each.message for each in found.values()), None)):
        return
    surface = context.platform.surface(destination_of(question))
    buttons = tuple(vote_buttons(question.target)) if len(question.replies) == 1 else ()

    def edit(text: str) -> None:
        marked = f"{MARKED_WRONG}\n\n{text}"
        if len(surface.lay_out(Piece(text=marked, buttons=buttons))) > 1:
            # A further message would come after whatever has been said since, so the end makes room.
            marked = closed(clipped(marked, len(text) - len(MARKED_WRONG)))
        piece = Piece(text=marked if question.is_wrong_by_helper else text, buttons=buttons)
        surface.edit(Posted(ts=first.ts, date=first.date), piece)

    try:
        try:
            edit(first.text)
        except LayoutRefused:
            edit(first.text)
    except Unavailable:
        raise
    except PlatformError as error:
        logger.warning("An answer could not be marked as wrong. %s", error)


def mark(services: Services, settings: Settings, command: Command) -> str | Answer:
    click, context = command.incoming, Context(services, command.incoming)
    if not context.is_allowed:
        return NOT_AVAILABLE_TO_YOU
    if click.channel.is_dm or not (click.can_post_later and context.audience.sees_past):
        return "I keep answers only in a server's channels, for people who may read their history."
    marker, history = context.asker.id, context.history
    server, folder = click.channel.server, click.channel.folder
    thread = thread_of(services, history, click) if context.place.is_thread or click.message.thread else []
    shown = [*thread, *history.current(filter(None, [click.quoted]), folder)]
    answer = next((m for m in shown if m.ts == command.target), None)
    # A message cannot have been logged before it was said, which spares a search of the whole log.
    since = answer.date.timestamp() - CLOCK_SKEW_SECONDS if answer else 0
    if logged := history.find([str(command.target)], folder, since=since).get(str(command.target)):
        answer = logged.message
    if not answer:
        return "I have no record of that message, so I cannot keep it."
    if answer.is_bot:
        return 'I keep only what people have written. If my own answer solved it, click "Helpful" under it.'
    is_helper = context.standing(marker) > Standing.MEMBER
    if not (found := _question_of(services, context, answer, thread, None if is_helper else marker)):
        return NO_QUESTION
    question, unlogged = found
    if not (is_helper or question.author == marker):
        return "Only the person who asked, or a helper, can mark the answer."
    for message in *unlogged, *([] if logged else [answer]):
        log_message(services, settings, Trigger(channel=click.channel, message=message), lambda: None)
    answers, now = (Said.of(answer, folder),), services.clock.now()
    buttons = [Button("Undo", "unmark", answer.ts)]
    if is_helper and any(m.by != marker and m.keeps(answer.ts) for m in services.kept_answers.marks(server)):
        buttons.append(Button("Stop giving it", "withdraw", answer.ts, is_dangerous=True))
    services.kept_answers.add(
        server, Mark(question=question, answers=answers, how="marked", by=marker, date=now)
    )
    is_senior = is_helper or context.standing(answer.author.id) > Standing.MEMBER
    whose = "" if is_senior else ", as a member's word"
    link = context.platform.link(click.channel, question.ref.ts, click.message.thread)
    kept = f"that as the answer to <{link}>" if link else "that answer"
    words = f"I have kept {kept}. Whoever asks the same gets it first{whose}, with its link."
    return Answer(words, buttons)


def unmark(services: Services, settings: Settings, command: Command) -> str:
    click, ts = command.incoming, str(command.target)
    services.kept_answers.remove(click.channel.server, lambda m: m.by == click.sender.id and m.keeps(ts))
    return "I have taken your mark off that message."


def withdraw(services: Services, settings: Settings, command: Command) -> str:
    """Take everyone's marks off a message. A tag's mark would come back with the next scheduled run."""
    context, kept = Context(services, command.incoming), services.kept_answers
    server, ts = command.incoming.channel.server, str(command.target)
    if not (context.is_allowed and context.standing(context.asker.id) > Standing.MEMBER):
        return "Only a helper can withdraw an answer that others have kept."
    kept.remove(server, lambda each: each.how != "tagged" and each.keeps(ts))
    if any(each.keeps(ts) for each in kept.marks(server)):
        return "Its post's tag still keeps it. Take the tag off, or delete the message."
    return "I no longer give that message as a kept answer."


def _question_of(
    services: Services, context: Context, answer: Message, thread: list[Message], asker: str | None
) -> tuple[Said, list[Message]] | None:
    """Find what a message answers, and return with it the message to log, if the log lacks that."""
    channel = context.trigger.channel
    handed = [
        each.question for _, each in waiting_for(services, channel, [answer]) if not each.question.is_personal
    ]
    if mine := [each.said for each in handed if asker in (None, each.said.author)]:
        return mine[-1], []
    moment = {"ts": answer.ts, "date": answer.date - timedelta(milliseconds=1), "follows": "message"}
    before = context.trigger.destination.model_copy(update=moment)
    said = thread or said_before(services, context.history, before, LOOK_BACK_MESSAGES)
    earlier = [each for each in said if each.order < answer.order and not each.is_bot]
    asked = [
        m
        for m in earlier
        if has_question(m.whole_text) and (m.author.id == asker if asker else m.author != answer.author)
    ]
    replied_to = [each for each in earlier if each.ts == answer.reply_to]
    if answer.reply_to and not replied_to:
        further_back = context.history.find([answer.reply_to], channel.folder).values()
        replied_to = [m for each in further_back if (m := each.message) and not m.is_bot]
    # A thread is about its opening, unless someone else has asked a question of their own in it.
    own = [
        m for m in replied_to if has_question(m.text) and all(m.author.id != o.author.id for o in earlier[:1])
    ]
    if not (chosen := (own or earlier[:1]) if thread else replied_to or asked[-1:]):
        return None
    is_logged = context.history.find([chosen[0].ts], channel.folder, since=chosen[0].date.timestamp())
    return Said.of(chosen[0], channel.folder), [] if is_logged else chosen
