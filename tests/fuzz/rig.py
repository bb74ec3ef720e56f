"""The product on one thread: real routes, worker, platforms and store, with no queue and no Letta."""

import json
import logging
import signal
import traceback
from contextlib import contextmanager
from functools import partial

from flask import Request
from werkzeug.test import EnvironBuilder

from scrubjay.agents.agent import Block, Description, Text, ToolCall
from scrubjay.chat import Channel, Incoming, Message, Person, Place, now
from scrubjay.config import read_config
from scrubjay.extensions.added import Caller
from scrubjay.memory.audience import Audience
from scrubjay.memory.place import PlaceMemories
from scrubjay.memory.standing import Standings
from scrubjay.memory.unlearned import UNLEARNED
from scrubjay.memory.workspace_memory import edit_workspace_memory
from scrubjay.pages import Page
from scrubjay.policy import LogRule
from scrubjay.queues.queue import Job
from scrubjay.runtime import Runtime
from scrubjay.settings import Settings
from scrubjay.tombstones import Tombstones
from scrubjay.turn.access import memory_access
from scrubjay.turn.lookup import Lookup
from scrubjay.turn.reminders import PlaceReminders
from scrubjay.turn.tools.exposure import Exposure
from scrubjay.turn.tools.tool import Reach
from scrubjay.turn.tools.toolbox import Toolbox
from scrubjay.web.handlers import route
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

    def new_conversation(self):
        return f"conversation-{len(self.requests)}"

    def run(self, request):
        self.requests.append(request)
        # A real client sends these as UTF-8.
        "".join([request.instructions, *(message.text for message in request.messages)]).encode()
        yield from self.events

    def cancel(self, conversation):
        pass

    def refresh_stored_prompts(self):
        pass


class Rig:
    def __init__(self, discord, slack, folder):
        self.services = {"discord": discord, "slack": slack}
        self.folder, self.workspace = folder, folder / "a/b/c/workspace"
        env = discord.env | slack.env | {"SCRUBJAY_WORKSPACE": str(self.workspace), "SCRUBJAY_KEY": KEY}
        self.runtime = Runtime(read_config(env | {"LETTA_AGENT_ID": InstantAgent.id}))
        self.queue = self.runtime.queue = HeldQueue()
        self.agent = self.runtime.services.agent = InstantAgent()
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


def reach_of(rig, ts="1.1", folder="C1", book="T1"):
    """An admin's question in a public channel."""
    channel = Channel(platform="slack", id=folder, server=book, is_dm=False)
    message = Message(ts=ts, date=now(), author=Person(id="U1", name="ada"), text="hi")
    incoming = Incoming(channel=channel, message=message)
    services, place = rig.runtime.services, Place(channel=channel, is_public=True, books=(book,))
    audience, rule = Audience.of(incoming, place), LogRule(Settings(), Tombstones(), now())
    lookup = Lookup(services, rule, audience, place, incoming.destination)
    return Reach(
        incoming,
        audience,
        is_admin=True,
        has_knowledge=True,
        memories=PlaceMemories(
            services.memories,
            UNLEARNED.at(rig.store, incoming.sender),
            memory_access(services, rule.settings, audience, place, incoming.destination),
            Standings(is_admin=lambda _: True),
            str,
            incoming,
            now(),
        ),
        source_of=lambda memory: "",
        reminders=PlaceReminders(rig.store, rig.queue, services.clock, audience),
        archive=lookup.archive,
        search_knowledge=lookup.search_knowledge,
        is_admin_everywhere=True,
        edit_workspace_memory=partial(edit_workspace_memory, rig.store),
        send=lambda key, extra: None,
        bot_is_in_channel=lambda: True,
        zone=None,
        added={},
        caller=Caller("slack", "U1", "ada", book, folder, False, True),
        exposure=Exposure(),
        fetch_page=lambda address: Page(address, "A page", "Its text", False),
        ask_approval=lambda tool, arguments: None,
    )


def call_tool(reach, name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Toolbox(reach, {}, lambda key, result: None, lambda: None).call(ToolCall("1", name, text))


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
