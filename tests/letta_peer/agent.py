"""A fresh agent on the test server, and what its model was asked."""

import json
import re
import uuid
from functools import cache

import httpx
import requests
from letta_client import Letta

from tests.letta_peer.model import learning_question

MODEL = "openai-proxy/scripted"
EMBEDDING = "openai/text-embedding-3-small"
_HISTORY = re.compile(r"(?ms)\n\n(?:# The conversation so far$|\[quoted\]).*?(?=\n\n|\Z)")


def script(*steps):
    """Ends a chat message, and tells the scripted model what to do at each call. See model.py."""
    return " @@" + json.dumps(steps)


def remember(content, **arguments):
    return {"calls": [["update_user_memory", {"content": content, **arguments}]]}


def finds(*facts, kind="fact", **step):
    """A step for `teach`, as the model's answer about a message."""
    return {"say": [json.dumps({"kind": kind, "facts": facts})], **step}


def settles(*texts, line=1, **step):
    """A step for `teach`, as the model's answer about an exchange."""
    notes = [{"line": line, "kind": "decision", "text": text} for text in texts]
    return {"say": [json.dumps({"chat": "settles", "notes": notes})], **step}


def judges(verdict, closest=1):
    """A step for `teach`, as the model's answer about a new fact."""
    return {"say": [json.dumps({"closest": closest, "verdict": verdict})]}


class ScriptedModel:
    """The requests that carry one marker, which keeps tests on a shared model apart."""

    def __init__(self, url):
        self.url = url
        self.marker = uuid.uuid4().hex

    def requests(self, containing=""):
        bodies = requests.get(f"{self.url}/_requests/{self.marker}", timeout=30).json()
        return [body for body in bodies if containing in newest_user_message(body)]

    def teach(self, text, **steps):
        """Every test shares these, so `text` must be the test's own."""
        requests.post(f"{self.url}/_lessons", json={text: steps}, timeout=30).raise_for_status()

    def learning_requests(self, containing):
        """They have no persona, and so no marker."""
        bodies = requests.get(f"{self.url}/_requests/{containing}", timeout=30).json()
        return list(filter(learning_question, bodies))

    def summing_requests(self, containing):
        bodies = requests.get(f"{self.url}/_requests/{containing}", timeout=30).json()
        return [body for body in bodies if system_prompt(body).startswith("You sum up a chat")]

    def follow(self, **rules):
        requests.post(f"{self.url}/_rules/{self.marker}", json=rules, timeout=30).raise_for_status()

    def was_hung_up_on(self):
        return self.gate() in requests.get(f"{self.url}/_hung_up", timeout=30).json()

    def gate(self, name="gate"):
        return f"{self.marker[::-1]}-{name}"

    def open(self, name="gate"):
        requests.post(f"{self.url}/_gate/{self.gate(name)}", timeout=30).raise_for_status()


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def newest_user_message(request):
    return next((text_of(m) for m in reversed(request["messages"]) if m["role"] == "user"), "")


def before_question(request):
    """All that stands before the newest user message, whether in the system prompt or in a message."""
    newest = max(index for index, message in enumerate(request["messages"]) if message["role"] == "user")
    return "\n\n".join(map(text_of, request["messages"][:newest]))


def history_in(request):
    """The conversation so far, with any quoted message."""
    return "".join(_HISTORY.findall(before_question(request)))


def answers_in(request):
    """The first line of each of the agent's earlier answers."""
    return re.findall(r"(?m)^\[earlier\] .*, from you\n> (.*)", history_in(request))


def system_prompt(request):
    """The instructions, and what was recalled."""
    return _HISTORY.sub("", before_question(request))


def everything(request):
    return json.dumps(request, ensure_ascii=False)


def tool_results(request):
    return [text_of(message) for message in request["messages"] if message["role"] == "tool"]


@cache
def letta_client(url, key):
    """Each call has a new connection. Letta closes one that is idle or has had an error, without notice."""
    http = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0), follow_redirects=True)
    return Letta(base_url=url, api_key=key, timeout=60, http_client=http)


class RestAgentUnderTest:
    def __init__(self, peer, **options):
        self.client = letta_client(peer["url"], peer["key"])
        self.model = ScriptedModel(peer["model_url"])
        self.id = self.client.agents.create(
            **{
                "model": MODEL,
                "embedding": EMBEDDING,
                "system": f"You are test agent {self.model.marker}.",
                "memory_blocks": [{"label": "persona", "value": "A friendly scrub jay."}],
                "include_base_tools": False,
                **options,
            }
        ).id
        self.env = {"LETTA_BASE_URL": peer["url"], "LETTA_API_KEY": peer["key"], "LETTA_AGENT_ID": self.id}

    def label(self, platform, user_id, place=""):
        return f"/{self.id}/{platform}/users/{user_id}{place}"

    def blocks(self, label):
        return self.client.blocks.list(tags=[label]).items

    def attached_people(self):
        agent = self.client.agents.retrieve(self.id, include=["agent.blocks"])
        return [block.label for block in agent.blocks if "/users/" in block.label]


def call(name, /, **arguments):
    return {"calls": [[name, arguments]]}


def returned(request):
    """The tool results of the newest turn, unwrapped from the envelope that Letta's REST server adds."""
    newest = max(index for index, message in enumerate(request["messages"]) if message["role"] == "user")
    results = [_decoded(text) for text in tool_results({"messages": request["messages"][newest:]})]
    return [_decoded(r["message"]) if isinstance(r, dict) and "time" in r else r for r in results]


def _decoded(result):
    """A call to a tool that was not offered is refused by Letta itself, in its own words."""
    is_lettas = result.startswith(("[ToolConstraintError]", "Tool requires approval"))
    return {"error": result} if is_lettas else json.loads(result)
