"""Ask an agent one thing, and read the events that come back."""

from dataclasses import replace

from scrubjay.models.agent import Request, Text, ToolResult, ToolSpec, UserMessage
from tests.letta_peer.agent import script

NOTE = ToolSpec("note", "Write a note.", {"type": "object", "properties": {"text": {"type": "string"}}})


def noted(call):
    return ToolResult(call.id, "noted", ok=True)


def note(text="x"):
    return {"calls": [["note", {"text": text}]]}


def request(*steps, words="hello", **options):
    defaults = {
        "system": "Be brief.",
        "messages": [UserMessage(words + script(*steps))],
        "tools": [NOTE],
        "call_tool": noted,
    }
    return Request(**{**defaults, **options})


class Marked:
    """A session whose requests carry the test's marker, by which the model's side of them is found."""

    def __init__(self, agent, letta, key="a turn"):
        self._session, self._marker = agent.open(key), letta.model.marker
        self.cancel, self.close = self._session.cancel, self._session.close

    def run(self, request, resume=False):
        return self._session.run(replace(request, system=f"{self._marker} {request.system}"), resume)


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def said(events):
    return "".join(text.delta for text in only(Text, events))


def until_text(run):
    return next(event for event in run if isinstance(event, Text))
