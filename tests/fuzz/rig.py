"""The product on one thread: real routes, worker, platforms and store, with no queue and no Letta."""

import json
import logging
import signal
import traceback
from contextlib import contextmanager
from unittest.mock import patch

from flask import Request
from werkzeug.test import EnvironBuilder

from scrubjay.app.handlers import route
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import Channel, Incoming, Message, Person, Place, now
from scrubjay.core.config import read_config
from scrubjay.documents.pages import Page
from scrubjay.memory.context import Context
from scrubjay.models.agent import Block, Description, Text, ToolCall
from scrubjay.platforms.slack.access import SlackAccess
from scrubjay.storage.queues.queue import Job
from scrubjay.tools.builtin import web
from scrubjay.tools.runner import ToolRunner
from scrubjay.tools.tool import ToolProgress
from tests.bot import KEY

HANG_SECONDS = 20


class Hang(BaseException):
    pass


class Findings(logging.Handler):
    """Each kind of fault once, with the first input that showed it."""

    def __init__(self):
        super().__init__()
        self.found, self._case = {}, ""

    def __repr__(self):
        return "".join(f"\n{kind} from {case}" for kind, case in self.found.items())

    @contextmanager
    def trying(self, case):
        self._case = case
        signal.signal(signal.SIGALRM, _raise_hang)
        signal.alarm(HANG_SECONDS)
        try:
            yield
        except (Exception, Hang) as error:
            self.note(error)
        finally:
            signal.alarm(0)

    def emit(self, record):
        if record.msg.startswith(("A job failed", "A request failed")):
            self.note(record.exc_info[1] if record.exc_info else record.args[0])

    def note(self, error):
        frames = traceback.extract_tb(error.__traceback__)
        last = ([frame for frame in frames if "/scrubjay/" in frame.filename] or frames)[-1]
        kind = f"{type(error).__name__} at {last.filename.rpartition('/scrubjay/')[2]}:{last.lineno}"
        self.found.setdefault(kind, f"{self._case}: {ascii(str(error))[:140]}")


def _raise_hang(*_):
    raise Hang


class HeldQueue(list):
    def put(self, job, delay_seconds=0):
        self.append(job)

    def resume(self):
        pass


class Blocks(dict):
    def find(self, labels):
        return {label: self[label] for label in labels if label in self}

    def find_under(self, label):
        return [block for block in self.values() if f"{block.label}/".startswith(f"{label}/")]

    def create(self, label):
        return self.setdefault(label, Block(f"block-{len(self)}", label, ""))

    def write(self, block, value):
        self[block.label] = Block(block.id, block.label, value.encode().decode())

    def delete(self, block):
        self.pop(block.label, None)

    def attach(self, block_id):
        pass

    detach = attach


class InstantAgent:
    id = "agent-instant"

    def __init__(self):
        self.blocks, self.requests, self.events = Blocks(), [], [Text("1", "ok")]

    def describe(self):
        return Description("instant", None, "")

    def delete_conversation(self, conversation):
        """It keeps none."""

    def open(self, key):
        return self

    def run(self, request, resume=False):
        self.requests.append(request)
        # A real client sends these as UTF-8.
        "".join(
            [request.system, request.background, *(message.text for message in request.messages)]
        ).encode()
        yield from self.events

    def cancel(self):
        pass

    def close(self, keep=False):
        pass

    def leftovers(self):
        return []

    def refresh_stored_prompts(self):
        pass


class Rig:
    def __init__(self, discord, slack, folder):
        self.services = {"discord": discord, "slack": slack}
        self.folder, self.workspace = folder, folder / "a/b/c/workspace"
        env = discord.env | slack.env | {"SCRUBJAY_WORKSPACE": str(self.workspace), "SCRUBJAY_KEY": KEY}
        self.runtime = Runtime(read_config(env | {"LETTA_AGENT_ID": InstantAgent.id}))
        self.queue = self.runtime.queue = HeldQueue()
        self.agent = self.runtime.services.models.agent = InstantAgent()
        self.store = self.runtime.store
        self.configure()

    def configure(self, **settings):
        # With a role on a list, the asker's roles are read too.
        settings = {"turnsPerUserPerHour": 0, "deny": {"roles": ["7"]}, **settings}
        self.store.write("settings.json", json.dumps(settings).encode())

    def post(self, path, body, headers=None):
        headers = {"X-Scrubjay-Key": KEY} if headers is None else headers
        environ = EnvironBuilder(path, method="POST", data=body, headers=headers).get_environ()
        return route(self.runtime, Request(environ))

    def deliver(self, platform, payload, **signing):
        """Signed, or with the key for a relayed event. Then its job is run."""
        service = self.services.get(platform)
        self.queue.clear()
        if service:
            response = self.post(f"/{platform}", *service.sign(payload, **signing))
        else:
            response = self.post("/discord", payload if isinstance(payload, bytes) else json.dumps(payload))
        if platform == "discord" and self.queue:
            interaction = self.queue[0].payload["event"]["interaction"]
            if interaction["token"] in service.webhooks:
                service.acknowledge(service.webhooks[interaction["token"]].interaction, response.json)
        for job in list(self.queue):
            self.work(job)
        return response

    def work(self, job):
        body = job.encode() if isinstance(job, Job) else job
        assert self.post("/worker", body).status_code == 200
        assert not any(later.round for later in self.queue if not later.failures), "it waits for nothing"

    def damage(self):
        """Files that are outside the workspace, or that do not parse."""
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        return [str(path) for path in files if not (path.is_relative_to(self.workspace) and _parses(path))]


def tools_of(rig, ts="1.1", folder="C1", book="T1"):
    """The tools of an admin's question in a public channel."""
    channel = Channel(platform="slack", id=folder, server=book, is_dm=False)
    message = Message(ts=ts, date=now(), author=Person(id="U1", name="ada"), text="hi")
    services = rig.runtime.services
    services.builtin_admins.add("U1")
    place = Place(channel=channel, is_public=True, books=(book,))
    with (
        patch.object(services.platforms["slack"], "place", return_value=place),
        patch.object(SlackAccess, "is_guest", return_value=False),
    ):
        context = Context(services, Incoming(channel=channel, message=message))
    return lambda: ToolRunner(context, [], ToolProgress(), lambda change: None, lambda: None)


def call_tool(tools, name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    with patch.object(web, "fetch_page", lambda address, hosts: Page(address, "A page", "Its text", False)):
        return tools().call(ToolCall("1", name, text))


def _parses(path):
    if "attachments" in path.parts or path.suffix not in (".json", ".jsonl"):
        return True
    try:
        for line in path.read_bytes().decode().splitlines():
            json.loads(line, parse_constant=_refuse)
    except ValueError:
        return False
    return True


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON.")
