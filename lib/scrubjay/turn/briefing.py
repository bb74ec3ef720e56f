"""Gathers what the agent is given in one turn. The slow parts are fetched side by side."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from scrubjay.agents.agent import Description, Image, UserMessage
from scrubjay.chat import Message, Place
from scrubjay.history.attachments import FileText, read_for_model
from scrubjay.history.log import ChannelLog
from scrubjay.history.recap import Recap, read_recap
from scrubjay.memory.people import LoadedPeople, Remembered
from scrubjay.turn import prompt
from scrubjay.turn.attempts import Attempt
from scrubjay.turn.conversation import AgentConversation, ConversationState, conversation_record
from scrubjay.turn.fitting import Files, Fitted, Material, fit, latest_that_fit
from scrubjay.turn.hearing import hear
from scrubjay.turn.model_limits import learned_record
from scrubjay.turn.recollection import recollect
from scrubjay.turn.sessions import in_words, quiet_spell
from scrubjay.turn.tools.tool import Scope
from scrubjay.turn.tools.toolbox import offered

MAX_FILES_OF_QUESTION = 10
MAX_EARLIER_FILES = 2


@dataclass(frozen=True)
class Briefing:
    conversation: AgentConversation
    agent: Description
    window: int
    fitted: Fitted
    question: Message
    people: list[Remembered]
    starts_session: bool
    has_background: bool
    has_memory: bool
    left_out: Sequence[Message]
    """Surrounding messages that the model is not given."""

    @property
    def instructions(self) -> str:
        return self.fitted.instructions

    @property
    def messages(self) -> list[UserMessage]:
        return self.fitted.messages

    @property
    def earlier(self) -> list[Message]:
        """The surrounding messages that the model is given, which the conversation does not hold yet."""
        return self.fitted.earlier

    @property
    def has_images(self) -> bool:
        return any(message.images for message in self.messages)


def brief(
    scope: Scope,
    place: Place,
    state: ConversationState,
    log: ChannelLog,
    loaded: LoadedPeople,
    attempt: Attempt,
) -> Briefing:
    """Also logs the question, whatever else fails."""
    services, settings, incoming = scope.services, scope.settings, scope.incoming
    existing = state.by_book.get(scope.audience.book)
    usable = (
        existing if existing and existing.id and existing.agent == services.config.letta_agent_id else None
    )
    with ThreadPoolExecutor(5) as pool:
        hearing = pool.submit(hear, scope, place, set(usable.holds if usable else ()), log)
        services.config.require_valid()
        opening = pool.submit(lambda: usable or _open_conversation(scope, needs_recap=existing is not None))
        channel_fresh_since = pool.submit(_channel_fresh_since, scope)
        learned = pool.submit(learned_record(services.store).read)
        zone = pool.submit(scope.time_zone)
        recollection = recollect(scope, place, loaded)
        # After the people are loaded, which on the REST API brings the agent's description along.
        agent = services.agent.describe()
    conversation, (question, around, heard, quoted) = opening.result(), hearing.result()
    if fresh_since := state.fresh_since or channel_fresh_since.result():
        heard = [message for message in heard if message.date > fresh_since]

    earlier, recap = latest_that_fit(heard, settings.context_token_limit), Recap()
    if conversation.needs_recap:
        bot = services.platforms[incoming.channel.platform].bot()
        recap = read_recap(services.store, log.folder, incoming.conversation, scope.audience.book, bot)
    spell = quiet_spell(state.last_turn, around, question, services.config.context_message_count)
    was_idle = spell > timedelta(minutes=settings.idle_minutes)
    starts_session = was_idle or not conversation.holds
    reactions = prompt.reactions(around) if starts_session and settings.reaction_summaries else ""
    # A question about a message is about its files too.
    about = [quoted, question] if quoted and not question.attachments else [question]
    others = [message for message in earlier if not (quoted and message.ts == quoted.ts)]
    limits = learned.result().limits(agent, services.clock.time())
    recollection = recollection if attempt.memory else recollection.without_memory()
    material = Material(
        own_prompt=agent.system_prompt,
        tools=offered(scope) if limits.takes_tools and attempt.tools else [],
        recollection=recollection,
        held_tokens=conversation.tokens,
        recap=recap,
        signs=[prompt.session(in_words(spell)) if was_idle else "", reactions],
        earlier=earlier,
        left_out=_without(heard, earlier),
        earlier_files=_files(scope, others, MAX_EARLIER_FILES, attempt),
        incoming=incoming,
        place=place,
        zone=zone.result(),
        quoted=quoted,
        question=question,
        files=_files(scope, about, MAX_FILES_OF_QUESTION, attempt),
    )
    window = attempt.window or limits.window
    if not attempt.background:
        material = replace(
            material, recap=Recap(), signs=[], earlier=[], left_out=heard, earlier_files=Files()
        )
    fitted = fit(material, window)
    withheld = {"the earlier messages": not attempt.background, "what I remember": not attempt.memory}
    fitted.cuts.extend(words for words, is_withheld in withheld.items() if is_withheld)
    return Briefing(
        conversation=conversation,
        agent=agent,
        window=window,
        fitted=fitted,
        question=question,
        people=recollection.people,
        starts_session=starts_session,
        has_background=attempt.background and bool(earlier or reactions or any(recap)),
        has_memory=recollection.has_memory,
        left_out=_without(heard, fitted.earlier),
    )


def _without(messages: Sequence[Message], given: Sequence[Message]) -> list[Message]:
    ids = {message.ts for message in given}
    return [message for message in messages if message.ts not in ids]


def _files(scope: Scope, messages: Sequence[Message], most: int, attempt: Attempt) -> Files:
    images, texts = [], []
    for file in [file for message in messages for file in message.attachments][-most:]:
        match read_for_model(scope.services.store, file):
            case Image() as image if attempt.images:
                images.append(image)
            case FileText() as text:
                texts.append((file.name, text))
    return Files(texts, images)


def _channel_fresh_since(scope: Scope) -> datetime | None:
    """A question that opens a thread gets the channel's messages, so `/new` in the channel applies to it."""
    incoming = scope.incoming
    if incoming.answer_thread != incoming.message.ts:
        return None
    channel = incoming.model_copy(update={"answer_thread": None}).conversation
    return conversation_record(scope.services.store, channel).read().fresh_since


def _open_conversation(scope: Scope, needs_recap: bool) -> AgentConversation:
    agent = scope.services.agent
    conversation = AgentConversation(id=agent.new_conversation(), agent=agent.id, needs_recap=needs_recap)
    # Saved before the run, so that a second attempt finds the first one's run.
    record = conversation_record(scope.services.store, scope.incoming.conversation)
    record.update(lambda state: state.begin(scope.audience.book, conversation))
    return conversation
