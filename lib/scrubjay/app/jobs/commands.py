"""What each command in scrubjay/core/commands.py does. Each is answered privately, once."""

import logging
import time
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel

from scrubjay.app.jobs import help_commands, memory_commands
from scrubjay.app.jobs.approvals import decide
from scrubjay.app.jobs.catch_up import catch_up
from scrubjay.app.jobs.memory_commands import Answer
from scrubjay.app.jobs.why import why
from scrubjay.core.chat import Command
from scrubjay.core.errors import ConfigError
from scrubjay.core.layout import MessageRef
from scrubjay.memory.context import load_asker
from scrubjay.models.agent import AgentError
from scrubjay.platforms.live_reply import tell
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.storage.collection import by_person
from scrubjay.storage.lease import Busy, Lease
from scrubjay.storage.records import Records
from scrubjay.turn.conversation import ANSWERED_SECONDS, CONVERSATIONS, ConversationState, conversation_lease
from scrubjay.turn.drain import stop
from scrubjay.turn.endings import APOLOGY
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

Handler = Callable[[Services, Settings, Command], str | Answer]


class _Obeyed(BaseModel):
    at: dict[str, float] = {}

    def has(self, command: MessageRef) -> bool:
        """Whether the command has been carried out. Format 1 recorded a command by its `ts` alone."""
        return str(command) in self.at or command.ts in self.at

    def add(self, command: MessageRef) -> None:
        self.at = {old: at for old, at in self.at.items() if at > time.time() - ANSWERED_SECONDS}
        self.at[str(command)] = time.time()


OBEYED = Records("commands", by_person, _Obeyed, keep_seconds=ANSWERED_SECONDS)
"""The commands that were already obeyed. If it is lost, a late retry may be obeyed again."""


def run_command(services: Services, command: Command) -> None:
    incoming = command.incoming
    obeyed = OBEYED.at(services.store, incoming.sender)
    with Lease(services.store, f"{OBEYED.name}/{incoming.ref}", services.config.lease_seconds):
        if obeyed.read().has(incoming.ref):
            return
        try:
            answer = HANDLERS[command.name](services, load_settings(services.store), command)
        except (AgentError, ConfigError) as error:
            logger.error("%s", error)
            answer = APOLOGY
        text, buttons = (answer, ()) if isinstance(answer, str) else answer
        try:
            if text:
                platform = services.platforms[incoming.channel.platform]
                tell(platform, incoming.destination, text, services.clock, buttons)
        except Unavailable:
            raise
        except PlatformError as error:
            logger.error("The answer to a command could not be delivered. %s", error)
        obeyed.update(lambda record: record.add(incoming.ref))


def _stop(services: Services, settings: Settings, command: Command) -> str:
    incoming, turns = command.incoming, PendingTurns(services.store)
    # Given outside a thread, it covers the channel's threads: Slack has no slash commands inside them.
    public = (
        incoming.conversation if incoming.answer_thread and not command.target else incoming.channel.folder
    )
    asked = [
        pending
        for place in (public, incoming.private_conversation)
        for pending in turns.each(place)
        if not command.target or pending.trigger.ref == MessageRef(incoming.channel.folder, command.target)
    ]
    running = [pending for pending in asked if pending.attempts]
    own = [pending for pending in asked if pending.trigger.sender == incoming.sender]
    # Someone's own waiting question is chosen first, so that an admin does not stop another's answer by
    # mistake.
    own = [pending for pending in own if pending.attempts] or own[:1]
    chosen = own or (
        running if services.is_admin(incoming.sender.id, settings, incoming.channel.server) else []
    )
    for pending in chosen:
        stop(services, pending)
    if chosen:
        return "Stopped."
    return (
        "Only the person who asked, or an admin, can stop that answer."
        if running
        else "I am not answering anything here."
    )


def _start_afresh(services: Services, settings: Settings, command: Command) -> str:
    incoming = command.incoming
    place = services.platforms[incoming.channel.platform].place(incoming.channel, settings)
    settings.require_valid()
    asker = load_asker(services, settings, incoming)
    if not (policy.is_open(settings, place) and policy.may_ask(settings, asker)):
        return "Sorry, I am not available to you here."
    may_reset = asker.is_admin or incoming.channel.is_dm or not settings.new_for_admins_only
    conversations = [incoming.private_conversation]
    if may_reset:
        conversations.insert(0, incoming.conversation)
    for conversation in conversations:
        record, date = CONVERSATIONS.at(services.store, conversation), incoming.message.date
        try:
            with conversation_lease(services, conversation):
                record.update(partial(ConversationState.start_afresh, date=date))
        except Busy:
            record.update(partial(ConversationState.want_fresh, date=date))
    if not may_reset:
        return (
            "Only an admin can start this channel's conversation afresh. Your private questions start afresh."
        )
    return "I have started a fresh conversation here. What I have saved about people stays."


def _help(services: Services, settings: Settings, command: Command) -> str:
    platform = services.platforms[command.incoming.channel.platform]
    name = settings.profile.name or platform.bot().name
    about = f"I am {name}. I remember what you tell me, and what you say in private stays there."
    return f"{about} {platform.usage}"


HANDLERS: dict[str, Handler] = {
    "help": _help,
    "why": why,
    "mark": help_commands.mark,
    "unmark": help_commands.unmark,
    "withdraw": help_commands.withdraw,
    "helpful": help_commands.vote,
    "wrong": help_commands.vote,
    "person": help_commands.ask_a_person,
    "person confirm": help_commands.ask_a_person,
    "stop": _stop,
    "new": _start_afresh,
    "catchup": catch_up,
    "approve": decide,
    "deny": decide,
    "memory show": memory_commands.show,
    "memory private": memory_commands.switch_private,
    "memory pause": memory_commands.switch_paused,
    "memory forget": memory_commands.ask_to_forget,
    "memory forget confirm": memory_commands.forget_all,
    "memory erase": memory_commands.forget_some,
}
