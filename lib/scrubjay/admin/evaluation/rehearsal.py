"""Runs the product's own turn on a post that no platform has, and leaves nothing of it behind.

The store keeps its changes in memory, the queue drops its jobs, and the platform is only read.
"""

import os
from collections.abc import Collection, Generator, Sequence
from datetime import timedelta
from typing import cast

from scrubjay.admin.evaluation.cases import Case, Exchange
from scrubjay.admin.playground import world
from scrubjay.admin.playground.platform import Playground
from scrubjay.app.migration import upgrade
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import Channel, Destination, Incoming, Message, Person, Place, Viewer, now
from scrubjay.core.errors import ConfigError
from scrubjay.memory.archive import Archive
from scrubjay.memory.facts.mirror import Mirror
from scrubjay.memory.history.context_file import ContextFile, TurnLines
from scrubjay.memory.history.history import History
from scrubjay.memory.knowledge.library import Library
from scrubjay.memory.search import FOR_EVER
from scrubjay.models.agent import Agent, Description, Event, Leftover, Request, Text
from scrubjay.models.usage import USAGE
from scrubjay.platforms.access import Access, ChannelList
from scrubjay.platforms.platform import Piece, Platform, Posted, Surface
from scrubjay.platforms.spec import platform_of
from scrubjay.rules import settings as settings_file
from scrubjay.rules.policy import is_server_open
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.storage.formats import FORMAT_VERSION, stored_format
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.scratch import ScratchStore
from scrubjay.text.control import SILENT
from scrubjay.tools.extensions.added import AddedTool
from scrubjay.tools.extensions.registry import Extensions
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.drain import submit
from scrubjay.turn.pending import PendingTurn
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services

MEMBER = Person(id="member", name="member")
POST, FORUM = "post", "help"
"""The ids of the post, and of its forum if the server has none."""
LOOKUP_SECONDS = 120
"""Nobody waits in a chat, and a busy machine must not change the scores."""


class Rehearsal:
    """Asks questions of one server's set-up, each as if no other had been asked."""

    def __init__(self, runtime: Runtime, server: str, uses_model: bool) -> None:
        """Take over a runtime of which nothing is built yet, and index what the questions will search."""
        self._store = runtime.store = store = ScratchStore(runtime.store)
        runtime.queue = queue = _NoQueue()
        if (stored_format(store) or FORMAT_VERSION) < FORMAT_VERSION:
            raise ConfigError("An older release wrote this workspace. Run `scrubjay migrate` first.")
        (settings := load_settings(store)).require_valid()
        if not is_server_open(settings, server):
            raise ConfigError(f"The settings' `allow` or `deny` keeps the bot out of {server}.")
        name = platform_of(server) or world.PLATFORM
        if name == world.PLATFORM:
            Playground().join(runtime)
        self.reads_history = name in (world.PLATFORM, *runtime.backlogs)
        """False without the platform's token, since only the platform knows which channels are public."""
        self._post = Channel(platform=name, id=POST, server=server, is_dm=False)
        real = runtime.platforms[name] if self.reads_history else None
        runtime.platforms[name] = self._platform = _ReadOnly(real, self._post, settings)

        self._services = services = runtime.services
        if uses_model:
            services.models.agent.check()
        else:
            services.models.agent = cast(Agent, _NoModel())
        services.mirror = Mirror(store, services.memories, cast(Agent, _NoModel()), 0)
        services.extensions = _NoAddedTools(runtime.config, store, queue, runtime.clock)
        services.extra_lookup_seconds = LOOKUP_SECONDS
        self._reports: list[Report] = []
        services.after_turn.append(self._reports.append)

        store.write(settings_file.PATH, _admitting_the_post(settings, self._platform.forum))
        store.delete(USAGE.path(now().date()))
        upgrade(services)
        self.library = Library(store, services.search, server)
        self.library.prepare(FOR_EVER)
        Archive(services, History(store), Viewer.in_server(name, server), server).prepare(FOR_EVER)

    def ask(self, case: Case) -> Report:
        """Ask a question as a new post, or as its author's follow-up if it has earlier turns."""
        with self._store.undoing():
            *earlier, last = self._messages([*case.history, Exchange(case.question)])
            for trigger, exchange in zip(earlier, case.history, strict=True):
                _store_turn(self._services, trigger, exchange.answer)
            submit(self._services, PendingTurn(job=Job(str(last.ref), "eval", {}), trigger=last))
        return self._reports.pop()

    def _messages(self, exchanges: Sequence[Exchange]) -> list[Incoming]:
        root, triggers = os.urandom(8).hex(), []
        for number, exchange in enumerate(exchanges):
            message = Message(
                ts=f"{root}-{number}" if number else root,
                date=now() - timedelta(seconds=len(exchanges) - 1 - number),
                author=MEMBER,
                text=exchange.question,
                thread=root if number else None,
            )
            kind = {"replies_to_bot" if number else "mentions_bot": True}
            triggers.append(
                Incoming(channel=self._post, message=message, answer_thread=root).model_copy(update=kind)
            )
        return triggers


def _admitting_the_post(settings: Settings, forum: str) -> bytes:
    """Write the settings, so that the forum is one and the member may ask in it."""
    channels = settings.allow.channels and (*settings.allow.channels, forum)
    changes = {
        "help_forums": (*settings.help_forums, forum),
        "allow": settings.allow.model_copy(update={"channels": channels, "roles": (), "users": ()}),
        "deny": settings.deny.model_copy(update={"roles": ()}),
    }
    return settings.model_copy(update=changes).model_dump_json(by_alias=True, exclude_defaults=True).encode()


def _store_turn(services: Services, trigger: Incoming, answer: str) -> None:
    turn = TurnLines(trigger.conversation, trigger.message.ts, book=trigger.channel.server)
    turn.add_said(trigger.message, messageType=trigger.type)
    turn.add("message", role="assistant", text=answer or SILENT, replies=[])
    with ContextFile(services.store, trigger.channel.folder) as file:
        file.add(turn.lines)
    state = CONVERSATIONS.at(services.store, trigger.conversation)
    state.update(lambda saved: saved.note_answered(trigger.message.ts, []))


class _ReadOnly(Platform):
    """The server's platform, if it is set up, with one more public post. It sends nothing."""

    usage = ""

    def __init__(self, real: Platform | None, post: Channel, settings: Settings) -> None:
        self._real, self._post = real, post
        self._anyone = Viewer.in_server(post.platform, str(post.server))
        forums = self.access(self._anyone, settings).readable(settings.help_forums)
        self.forum = next((each for each in settings.help_forums if forums.get(each)), FORUM)
        """The first of the server's public help forums, whose `instructions` then apply."""

    def bot(self) -> Person:
        return self._real.bot() if self._real else world.BOT

    def receive(self, payload: object) -> None:
        return None

    def download(self, attachment: object) -> Generator[bytes, None, None]:
        yield from ()

    def place(self, channel: Channel, settings: Settings) -> Place:
        if channel == self._post:
            books = (str(channel.server),)
            return Place(channel=channel, is_public=True, is_thread=True, parent=self.forum, books=books)
        return self._real.place(channel, settings) if self._real else Place.private(channel)

    def access(self, viewer: Viewer, settings: Settings) -> Access:
        viewer = self._anyone if viewer.person.id == MEMBER.id else viewer
        return self._real.access(viewer, settings) if self._real else _NoChannels(viewer, settings)

    def history(self, before: Destination, count: int | None, known: Collection[str] = ()) -> list[Message]:
        return self._real.history(before, count, known) if self._real and before.channel != self._post else []

    def is_deleted(self, channel: Channel, ts: str) -> bool:
        return bool(self._real and channel != self._post and self._real.is_deleted(channel, ts))

    def link(self, channel: Channel, ts: str, thread: str | None = None) -> str:
        return self._real.link(channel, ts, thread) if self._real and channel != self._post else ""

    def surface(self, to: Destination) -> Surface:
        return _Nowhere()

    def settle(self, click: Destination, text: str) -> None:
        pass


class _NoChannels(Access):
    def can_see(self) -> bool:
        return True

    def has_bot(self) -> bool:
        return True

    def roles(self) -> set[str]:
        return set()

    def _list_channels(self) -> ChannelList:
        return {}, False


class _Nowhere(Surface):
    def post(self, index: int, piece: Piece) -> Posted:
        return Posted(ts=os.urandom(8).hex(), date=now(), piece=piece)


class _NoQueue:
    def put(self, job: Job, delay_seconds: float = 0) -> None:
        pass

    def resume(self) -> None:
        pass


class _NoAddedTools(Extensions):
    """Leaves out the operator's tools and MCP servers, since any of them may act."""

    def tools(self) -> list[AddedTool]:
        return []


class _NoModel:
    """As much of an Agent and its Session as a turn uses. It has no blocks, and takes a prompt in silence."""

    blocks = None

    def open(self, key: str) -> "_NoModel":
        return self

    def describe(self) -> Description:
        return Description("none", None, "")

    def run(self, request: Request, resume: bool = False) -> Generator[Event, None, None]:
        yield Text("", SILENT)

    def cancel(self) -> None:
        pass

    def close(self, keep: bool = False) -> None:
        pass

    def leftovers(self) -> list[Leftover]:
        return []
