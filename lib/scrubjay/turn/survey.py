"""Before a turn: the settings, who can hear it, and whether the question may go to the model at all."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from scrubjay.chat import Incoming, MessageType, Place, message_type
from scrubjay.errors import ConfigError, TurnedAway
from scrubjay.history.erased import erased_record
from scrubjay.memory.audience import Audience
from scrubjay.platforms.platform import Unavailable
from scrubjay.settings import Settings, load_settings
from scrubjay.turn.access import is_open, may_ask
from scrubjay.turn.hearing import with_files
from scrubjay.turn.inbox import Ticket
from scrubjay.turn.limits import count_turn, require_budget, tokens_spent_today
from scrubjay.turn.services import Services
from scrubjay.turn.tools.tool import Scope


class Survey(NamedTuple):
    scope: Scope
    place: Place
    is_open: bool
    refusal: TurnedAway | ConfigError | None


def survey(services: Services, ticket: Ticket) -> Survey:
    channel = ticket.incoming.channel
    with ThreadPoolExecutor(4) as pool:
        spent = pool.submit(tokens_spent_today, services.store)
        completing = pool.submit(with_files, services, ticket)
        erased = pool.submit(erased_record(services.store).read)
        settings = load_settings(services.store)
        admitting = pool.submit(_refusal, services, settings, ticket.incoming, spent)
        place = services.platforms[channel.platform].locate(channel, settings)
    incoming = completing.result()
    scope = Scope(services, settings, incoming, Audience.of(incoming, place))
    try:
        settings.require_valid()
    except ConfigError as error:
        return Survey(scope, place, False, error)
    if not is_open(settings, place):
        return Survey(scope, place, False, TurnedAway("Sorry, I am not available here."))
    if ticket.book and ticket.book not in scope.audience.books:
        if place.is_guess:
            raise Unavailable("An event waits, because its channel's visibility is unknown.")
        return Survey(scope, place, False, TurnedAway(""))
    if not incoming.is_event and erased.result().covers(channel.folder, incoming.message):
        return Survey(scope, place, False, TurnedAway("That message was erased before I could answer it."))
    return Survey(scope, place, True, admitting.result())


def _refusal(
    services: Services, settings: Settings, incoming: Incoming, spent: Future[int]
) -> TurnedAway | None:
    if not may_ask(services, settings, incoming):
        # In a thread where the bot has spoken, they may well be talking to someone else.
        is_addressed = message_type(incoming) is not MessageType.REPLY
        return TurnedAway(
            "Sorry, I am not available to you. An admin can change that." if is_addressed else ""
        )
    try:
        if not incoming.is_event:
            require_budget(settings, spent.result())
        if incoming.expects_answer:
            count_turn(services.store, settings, incoming)
    except TurnedAway as refusal:
        return refusal
    return None
