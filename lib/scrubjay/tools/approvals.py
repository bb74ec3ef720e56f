"""A tool call that waits for a person: what is stored of it, and what its card says."""

import hashlib
import json
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

import regex
from pydantic import AwareDatetime, BaseModel, Field

from scrubjay.core.chat import Decision, Incoming, Person, Reminder, Trigger
from scrubjay.core.commands import Button
from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json, encode
from scrubjay.models.agent import ToolResult
from scrubjay.platforms.platform import FollowUp, SentFile
from scrubjay.storage.collection import DAY_SECONDS, Collection, Personal, by_content
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store

WAITS_FOR = timedelta(days=1)
MAX_ARGUMENT_BYTES = 100_000
"""Limit (Added tools): A call that waits for approval may have {} bytes of arguments. Past it, the tool
refuses.
"""
MAX_SHOWN_BYTES = 1400
"""The most bytes of arguments that a card shows, so that it fits one message on any platform."""
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Zl}\p{Zp}\x7f-\x9f]")
"""What could end the code block, hide text, or show it in another order."""


class Call(BaseModel):
    origin: Reminder | Incoming = Field(union_mode="left_to_right")
    """What led to it, without its words or its token."""
    books: tuple[str, ...]
    """The books of the turn's audience. The result goes to no other audience."""
    tool: str
    arguments: Json
    needs_admin: bool
    asked_at: AwareDatetime


class Approval(BaseModel):
    """The stored state of a call that needs approval: waiting, then decided, then begun, then finished."""

    call: Call | None = None
    """None if there is no such approval, or no longer."""
    decision: Decision | None = None
    begun_by: str = ""
    """Names the one attempt that may run the call."""
    result: ToolResult | None = None


def _export(store: Store, collection: Collection, person: str) -> Json:
    calls = {key: APPROVALS.at(store, key).read().call for key in collection.keys(store)}
    own = {key: call for key, call in calls.items() if call and call.origin.sender.id == person}
    return {
        key: call.model_dump(mode="json", include={"tool", "arguments", "asked_at"})
        for key, call in own.items()
    }


APPROVALS: Records[Approval] = Records(
    "approvals", Personal(by_content.erase, _export), Approval, keep_seconds=3 * DAY_SECONDS
)
"""The tool calls that wait for approval. If it is lost, they are not run."""


def key_of(trigger: Trigger, tool: str, arguments: Json) -> str:
    """Name a call, in digits that can be typed where there are no buttons.

    Asking twice gives the same name.
    """
    call = json.dumps([str(trigger.conversation), trigger.message.ts, tool, arguments], sort_keys=True)
    return str(int.from_bytes(hashlib.sha256(call.encode()).digest()[:7]))


def origin_of(trigger: Trigger, also_named: Sequence[Person] = ()) -> Incoming | Reminder:
    if isinstance(trigger, Decision):
        return trigger.origin
    assert isinstance(trigger, Incoming | Reminder)
    # A reminder that waits for approval must still notify the people whom the question named.
    named = (*(person for person in trigger.message.mentions if person.id in trigger.named), *also_named)
    message = trigger.message.model_copy(update={"text": "", "attachments": (), "mentions": named})
    bare: Json = {"reply_route": {}, "typed": None} if isinstance(trigger, Incoming) else {}
    return trigger.model_copy(update={"message": message, "quoted": None, **bare})


def cards(key: str, call: Call, why: str = "") -> list[FollowUp]:
    """Write the card that asks for approval. Arguments that do not fit it come first, as a file."""
    if len(encode(call.arguments)) > MAX_ARGUMENT_BYTES:
        raise ToolError("Those arguments are too long for anyone to approve. Shorten them.")
    who = "An admin" if call.needs_admin else "The person who asked, or an admin,"
    buttons = Button("Approve", "approve", key), Button("Deny", "deny", key, is_dangerous=True)
    question = f"**May I run this?** {who} can decide within a day. {why}".strip()
    card = FollowUp(text=f"{question}\n{_shown(call)}", buttons=buttons)
    whole = _in_json(call)
    return (
        [card]
        if _start_of(whole) == whole
        else [FollowUp(file=SentFile(name="arguments.json", content=whole)), card]
    )


def settled(
    call: Call, verdict: Literal["Approved", "Denied", "Withdrawn", "Expired"], by: Person | None = None
) -> str:
    name = regex.sub(r"[^\p{L}\p{M}\p{N} .'-]+", " ", by.display_name or by.name) if by else ""
    return f"**{verdict}**{f' by {name.strip() or by.id}' if by else ''}.\n{_shown(call)}"


def _shown(call: Call) -> str:
    whole = _in_json(call)
    start = _start_of(whole)
    cut = "" if start == whole else "\nThat is only the start. All of it is in `arguments.json`."
    return f"```\n{call.tool}\n{start}\n```{cut}"


def _in_json(call: Call) -> str:
    return visible(json.dumps(call.arguments, ensure_ascii=False, indent=1)).replace("`", "\\u0060")


def visible(arguments: str) -> str:
    """Put JSON's escapes for whatever could hide or reorder the text of a call's arguments."""
    return _INVISIBLE.sub(lambda found: json.dumps(found[0])[1:-1], arguments)


def _start_of(text: str) -> str:
    return text.encode()[:MAX_SHOWN_BYTES].decode(errors="ignore")
