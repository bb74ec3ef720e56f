"""A click on Approve or Deny: check who clicked, claim the call, and wake its conversation, which runs it."""

from scrubjay.app.jobs.turns import queue_turn
from scrubjay.core.chat import Command, Decision, Incoming, Message
from scrubjay.core.json_text import encode
from scrubjay.memory.context import Context, load_asker
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.tools.added import usable
from scrubjay.tools.approvals import APPROVALS, WAITS_FOR, Approval, Call, settled
from scrubjay.tools.runner import TOOLS
from scrubjay.turn.services import Services

GONE = "That request has expired. Ask me again."
MAX_TOLD_CHARACTERS = 1000
"""How much of the call's arguments is repeated to the model, to remind it which call was decided."""


def decide(services: Services, settings: Settings, command: Command) -> str:
    """Record a click on Approve or Deny, and queue the turn that acts on it.

    Returns what to tell the clicker alone, if anything. Every step is safe to repeat.
    """
    click, key = command.incoming, command.target or command.argument
    platform = services.platforms[click.channel.platform]
    settings.require_valid()
    record = APPROVALS.at(services.store, key if key.isdecimal() else "none")
    if not (call := (approval := record.read()).call):
        return GONE
    # A card that could reach its asker in no other way went by DM.
    is_in_own_dm = click.channel.is_dm and click.sender == call.origin.sender
    if click.channel.folder != call.origin.channel.folder and not is_in_own_dm:
        return GONE
    if not approval.decision:
        if refusal := _refusal(services, settings, click, call):
            return refusal
        if services.clock.now() > call.asked_at + WAITS_FOR:
            platform.settle(click.destination, settled(call, "Expired"))
            return GONE
        decision = _decision(key, call, click, command.name == "approve")
        if not _may_still_run(services, click, decision, call):
            platform.settle(click.destination, settled(call, "Withdrawn"))
            return "That can no longer be done here for the person who asked, so I have not done it."

        def claim(saved: Approval) -> None:
            if saved.call and not saved.decision:
                saved.decision = decision

        approval = record.update(claim)
    if not (decided := approval.decision):
        return GONE
    # A repeated click queues the turn too, in case the first job was lost. The turn still runs only once.
    queue_turn(services, decided)
    platform.settle(
        click.destination, settled(call, "Approved" if decided.is_approved else "Denied", decided.decided_by)
    )
    return "" if decided.message.ts == click.message.ts else "That has been decided already."


def _refusal(services: Services, settings: Settings, click: Incoming, call: Call) -> str:
    clicker, added = load_asker(services, settings, click), services.extensions.tools()
    needs_admin = call.needs_admin or any(tool.needs_admin for tool in added if tool.spec.name == call.tool)
    is_asker = click.sender == call.origin.sender
    # Nobody else was shown a private question's card.
    if not policy.may_ask(settings, clicker) or (call.origin.private and not is_asker):
        return "Sorry, you may not decide that."
    if clicker.is_admin or (is_asker and not needs_admin):
        return ""
    return f"Only {'an admin' if needs_admin else 'the person who asked, or an admin,'} may decide that."


def _decision(key: str, call: Call, click: Incoming, is_approved: bool) -> Decision:
    origin, arguments = call.origin, encode(call.arguments).decode()[:MAX_TOLD_CHARACTERS]
    verdict = "approved, and its result follows" if is_approved else "denied, and did not run"
    text = (
        f"Your call of {call.tool} with {arguments} was {verdict}. @{click.message.author.name} decided that."
    )
    said = Message(
        ts=click.message.ts,
        date=click.message.date,
        author=origin.message.author,
        text=text,
        thread=origin.answer_thread,
    )
    return Decision(
        channel=origin.channel,
        message=said,
        private=origin.private,
        answer_thread=origin.answer_thread,
        can_post_later=origin.can_post_later,
        approval=key,
        is_approved=is_approved,
        decided_by=click.message.author,
        origin=origin,
        books=call.books,
        reply_route=click.reply_route,
    )


def _may_still_run(services: Services, click: Incoming, decision: Decision, call: Call) -> bool:
    """Whether the call may still be made. Its turn checks this again, but could not say so on the card."""
    context, tools = Context(services, decision), services.extensions.tools
    has_tool = call.tool in TOOLS or not decision.is_approved or call.tool in usable(tools(), context)
    is_there = click.sender == decision.sender or context.access.can_see()
    return has_tool and is_there and not context.refusal()
