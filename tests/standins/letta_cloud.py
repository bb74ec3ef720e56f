"""As much of Letta Cloud's REST API as one turn and an erasure need. Its refusals are set with `fail`."""

import json
import uuid

from tests.standins.server import Refusal, Reply, StandIn

MESSAGES = r"POST /v1/conversations/[^/]+/messages$"
ATTACH = "PATCH .*/attach/"


class LettaCloud(StandIn):
    id = "agent-cloud"
    key = "sk-let-0123456789"

    def __init__(self):
        super().__init__()
        self.tags, self.blocks = [], {}
        self.env = {"LETTA_BASE_URL": self.url, "LETTA_API_KEY": self.key, "LETTA_AGENT_ID": self.id}

    def add_block(self, label, value="", **fields):
        block = {"id": f"block-{uuid.uuid4()}", "label": label, "value": value, **fields}
        return self.blocks.setdefault(block["id"], block)

    def handle(self, call):
        match call.method, *call.path.strip("/").split("/")[1:]:
            case "GET", "agents", self.id:
                # Cloud leaves out whatever is not asked for.
                return Reply(body=self._agent(self.tags if "agent.tags" in call.target else []))
            case "PATCH", "agents", self.id, "core-memory", "blocks", _, _:
                return Reply(body=self._agent(self.tags))
            case "POST", "agents", self.id, "recompile":
                return Reply(body="")
            case "GET", "blocks":
                return Reply(body=[] if "after" in call.query else list(self.blocks.values()))
            case "POST", "blocks":
                return Reply(body=self.add_block(**call.body))
            case "PATCH", "blocks", block:
                self.blocks[block] |= call.body
                return Reply(body=self.blocks[block])
            case "DELETE", "blocks", block:
                return Reply(body=self.blocks.pop(block))
            case "GET", "conversations" | "runs":
                return Reply(body=[])
            case "POST", "conversations":
                return Reply(body={"id": f"conv-{uuid.uuid4()}", "agent_id": self.id})
            case ("DELETE", "conversations", _) | ("POST", "conversations", _, "cancel"):
                return Reply(body={})
            case "POST", "conversations", _, "messages":
                chunks = [
                    {"message_type": "assistant_message", "id": "message-1", "content": "ok"},
                    {"message_type": "stop_reason", "stop_reason": "end_turn"},
                ]
                stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
                return Reply(body=stream, headers={"Content-Type": "text/event-stream"})
        raise Refusal(404, {"error": "Not found"}, violation="no such route")

    def _agent(self, tags):
        return {"id": self.id, "name": "jay", "system": "Be kind.", "blocks": [], "tools": [], "tags": tags}
