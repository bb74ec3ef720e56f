"""Searches every place where text could survive."""

from contextlib import suppress

from letta_client import APIStatusError

from scrubjay.models.app_server.connection import connected


def holding(store, text):
    paths = store.list("") + store.list(".state/drafts")
    return [path for path in paths if (file := store.read(path)) and text.encode() in file.data]


class RestRoutes:
    """Also asks by id for whatever it has seen before, which a deletion may only have unlisted.

    The test server refuses `steps.list` and `messages.search`, and keeps no provider traces.
    """

    def __init__(self, letta):
        self.client, self.agent = letta.client, letta.id
        self.conversations, self.messages, self.blocks = set(), set(), set()

    def dump(self):
        client, agent, found = self.client.with_options(max_retries=0), self.agent, {}

        def get(route, *arguments, **options):
            with suppress(APIStatusError):
                reply = route(*arguments, **options).http_response
                found[reply.url.path] = found.get(reply.url.path, "") + reply.text
                return reply.json()
            return []

        def ids(items):
            return {item["id"] for item in items}

        raw = client.with_raw_response
        get(raw.agents.retrieve, agent, include=["agent.blocks", "agent.pending_approval"])
        get(raw.agents.export_file, agent)
        get(raw.agents.passages.list, agent)
        self.messages |= ids(get(raw.agents.messages.list, agent, limit=1000))
        self.blocks |= ids(get(raw.blocks.list, label_search=agent, limit=100))
        self.conversations |= ids(get(raw.conversations.list, agent_id=agent, limit=100))
        for conversation in self.conversations:
            get(raw.conversations.retrieve, conversation)
            get(raw.messages.list, conversation_id=conversation, limit=1000)
            get(raw.agents.messages.list, agent, conversation_id=conversation, limit=1000)
            self.messages |= ids(get(raw.conversations.messages.list, conversation, limit=1000))
        for run in ids(get(raw.runs.list, agent_id=agent, limit=1000)):
            get(raw.runs.messages.list, run)
            get(raw.runs.trace.retrieve, run)
            for step in ids(get(raw.runs.steps.list, run)):
                get(raw.steps.messages.list, step)
                get(raw.steps.trace.retrieve, step)
        for message in self.messages:
            get(raw.messages.retrieve, message)
        for block in self.blocks:
            get(raw.blocks.retrieve, block)
        return found


class AppServerRoutes:
    """Its commands, and its disk."""

    def __init__(self, letta, peer):
        self.agent, self.peer, self.conversations = letta.id, peer, set()

    def dump(self):
        with connected(self.peer.url, self.peer.key) as connection:
            listed = connection.ask("conversation_list", query={"agent_id": self.agent, "limit": 100})
            self.conversations |= {conversation["id"] for conversation in listed["conversations"]}
            found = {"conversation_list": str(listed)}
            for each in self.conversations:
                found[each] = str(
                    connection.ask("conversation_messages_list", conversation_id=each, query={"limit": 500})
                )
        for path in self.peer.home.rglob("*"):
            with suppress(OSError):
                if "compiled" not in path.parts and path.name != "model.log":
                    found[str(path)] = path.read_text(errors="replace")
        return found
