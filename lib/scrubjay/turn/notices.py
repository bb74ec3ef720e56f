"""Tells people, privately, when something about them was saved."""

import logging

from scrubjay.agents.agent import ToolCall, ToolResult
from scrubjay.chat import Person
from scrubjay.memory.audience import Audience
from scrubjay.platforms.platform import Platform, PlatformError
from scrubjay.text.json_text import decode_object
from scrubjay.turn.report import Report

logger = logging.getLogger(__name__)

SAVED = "📝 I saved something about you. The command `memory show` shows it, and `memory forget` erases it."


def send_notices(platform: Platform, report: Report, audience: Audience) -> None:
    incoming = report.incoming
    present = {person.id: person for person in incoming.message.mentions}
    for person_id in _saved_about(report, audience.sender):
        try:
            if person_id == audience.sender:
                platform.tell(incoming, SAVED)
            # A notice to someone else would give away that they were talked about in private.
            elif audience.is_public:
                person = present.get(person_id) or Person(id=person_id, name=person_id)
                message = incoming.message.model_copy(update={"author": person})
                platform.tell(incoming.model_copy(update={"message": message, "reply_route": {}}), SAVED)
        except (PlatformError, ValueError) as error:
            logger.info("A notice was not delivered (%s).", type(error).__name__)


def _saved_about(report: Report, sender: str) -> list[str]:
    names, people = {}, []
    # In order, because two attempts may give one id to different calls.
    for result in (*report.abandoned_tool_steps, *report.transcript.steps):
        if isinstance(result, ToolCall):
            names[result.id] = result.name
        if not (isinstance(result, ToolResult) and result.ok):
            continue
        if names[result.call_id] == "update_user_memory":
            people.append(sender)
        elif names[result.call_id] in ("create_memory", "update_memory"):
            entities = decode_object(result.content)["attached_to"]
            people += [entity["id"] for entity in entities if entity["type"] == "user"]
    return list(dict.fromkeys(people))
