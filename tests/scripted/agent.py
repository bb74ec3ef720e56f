"""An Agent that needs no server. It passes the same contract suite as the two real ones."""

import uuid

from scrubjay.models.agent import AgentError, AgentUnavailable, Description, Leftover, mark_of
from tests.scripted.blocks import Blocks
from tests.scripted.conversation import Conversation
from tests.scripted.model import Model

URL = "http://127.0.0.1:0/scripted"
"""No server can listen on port 0, so a real client that is given this address reaches nothing."""


class ScriptedAgentUnderTest:
    """What a server would hold, behind the verbs of RestAgentUnderTest."""

    def __init__(self):
        self.id, self.model = f"agent-{uuid.uuid4()}", Model()
        self.system = f"You are test agent {self.model.marker}.\n\n## persona\nA friendly scrub jay."
        self.env = {"LETTA_BASE_URL": URL, "LETTA_API_KEY": "scripted-key", "LETTA_AGENT_ID": self.id}
        self.handle = "scripted/scripted"
        self.conversations, self.stored_blocks = {}, Blocks()

    def label(self, platform, user_id, place=""):
        return f"/{self.id}/{platform}/users/{user_id}{place}"

    def blocks(self, label):
        return [block for block in self.stored_blocks.all() if block.label == label]

    def attached_people(self):
        return [block.label for block in self.stored_blocks.attached()]


class ScriptedAgent:
    """One client. Several may share a `held`, as processes share a server."""

    def __init__(self, base_url, api_key, agent_id, held):
        self.id = agent_id
        self._base_url, self._api_key, self._held = base_url, api_key, held

    @property
    def blocks(self):
        return self._reach().stored_blocks

    def check(self):
        self._reach()
        return "The scripted agent exists."

    def describe(self):
        return Description(self._held.handle, None, self._reach().system, persona="A friendly scrub jay.")

    def open(self, key):
        return Session(self, mark_of(key))

    def leftovers(self):
        return [Leftover(name, each.created) for name, each in list(self._reach().conversations.items())]

    def delete_conversation(self, conversation):
        self._reach().conversations.pop(conversation, None)

    def refresh_stored_prompts(self):
        """It keeps no copy of a block."""
        self._reach()

    def _reach(self):
        if self._base_url != URL:
            raise AgentUnavailable("Letta cannot be reached. Check LETTA_BASE_URL and the server.")
        if self._api_key != self._held.env["LETTA_API_KEY"]:
            raise AgentError("Letta refused the key. Set LETTA_API_KEY to a valid one.")
        if self.id != self._held.id:
            raise AgentError("Letta does not know the agent. Check LETTA_AGENT_ID and LETTA_BASE_URL.")
        return self._held


class Session:
    def __init__(self, agent, mark):
        self._agent, self._mark, self._current, self._names = agent, mark, None, set()
        self.describe = agent.describe

    def run(self, request, resume=False):
        held = self._agent._reach()
        earlier = {
            name: each
            for name, each in list(held.conversations.items())
            if resume and each.mark == self._mark
        }
        self._names.update(earlier)
        self._current = next((each for each in reversed(earlier.values()) if each.events), None)
        if not self._current:
            self._names.add(name := f"conv-{uuid.uuid4()}")
            self._current = held.conversations[name] = Conversation(held.model, self._mark)
        yield from self._current.run(request)

    def cancel(self):
        if self._current:
            self._current.cancel()

    def close(self, keep=False):
        for name in () if keep else self._names:
            self._agent.delete_conversation(name)
