"""The playground's web page: its routes, and what they read and send."""

import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from io import BytesIO
from itertools import islice

from flask import Flask, Response, request, send_file
from pydantic import BaseModel

from scrubjay.admin.browser import Site, json_body, parameter, render_markdown, serve_site
from scrubjay.admin.playground.board import Card, from_bot, only_for, question_of
from scrubjay.admin.playground.platform import Playground
from scrubjay.admin.playground.typed import job_of, read_revision, read_typed
from scrubjay.admin.playground.world import ADMINS, FORUM, GUEST, PEOPLE, PLATFORM, ROOMS, Room, Seat, dm_of
from scrubjay.app.handlers import json_response, route
from scrubjay.app.jobs.help_commands import MARKED_WRONG
from scrubjay.app.review.explanation import Explanation, explain
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import Command, Id, Incoming, Message, MessageType, Person, Revision, now
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import attachments_path, log_path
from scrubjay.memory.context import Context
from scrubjay.memory.history.context_file import ContextFile, PastTurn
from scrubjay.memory.history.log import ChannelLog
from scrubjay.memory.history.revisions import REVISIONS, Revisions
from scrubjay.platforms.kept_cards import CARDS
from scrubjay.privacy.forget import FORGETTING
from scrubjay.privacy.plan import PURGES
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.collection import HOUR_SECONDS
from scrubjay.storage.journal import timestamp
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.report import Report

SHOWN_MESSAGES = 200
WAIT_SECONDS = 1.0
"""The longest wait for news, and so the delay of a line that another process adds to a log."""


class _Typed(BaseModel):
    person: str
    channel: str
    text: str
    private: bool = False
    target: Id | None = None
    on: str | None = None
    """The `ts` of the message that is replied to, or whose button was clicked."""


class _Revised(BaseModel):
    person: str
    channel: str
    on: str
    text: str | None


def create_app(runtime: Runtime, model: str) -> Flask:
    """Make the application of `scrubjay serve`: the page, and the `app` target's routes."""
    page = Page(runtime, model)

    def seat() -> Seat:
        return Seat.of(parameter("person"), parameter("channel"))

    def send() -> Response:
        typed = json_body(_Typed, "A message needs a person, a channel and a text.")
        seat = Seat.of(typed.person, typed.channel)
        on = page.find(seat, typed.on, is_click="target" in typed.model_fields_set) if typed.on else None
        page.send(read_typed(seat, typed.text, typed.private, typed.target, on))
        return json_response({"ok": True}, 202)

    def revise() -> Response:
        typed = json_body(_Revised, "An edit needs a person, a channel, a message and a text.")
        seat = Seat.of(typed.person, typed.channel)
        page.send(read_revision(seat, page.find(seat, typed.on), typed.text))
        return json_response({"ok": True}, 202)

    def download() -> Response:
        if not (found := page.file(seat(), parameter("ts"))):
            return json_response({"error": "There is no such file here."}, 404)
        # The model wrote the file, so a browser must save it and never show it, whatever its name says.
        name, data = found
        return send_file(BytesIO(data), "application/octet-stream", as_attachment=True, download_name=name)

    site = Site(
        "playground",
        home="/",
        prefix="playground",
        refusal="The playground opens only on its own machine, at localhost.",
        gets={
            "world": page.world,
            "messages": lambda: page.messages(seat(), parameter("version")),
            "trace": lambda: {"trace": page.trace(seat(), parameter("turn"))},
            "file": download,
        },
        posts={"messages": send, "revisions": revise},
    )
    return serve_site(site, other_paths=lambda: route(runtime, request))


def create_app_without_page(runtime: Runtime) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.before_request(lambda: route(runtime, request))
    return app


class Page:
    def __init__(self, runtime: Runtime, model: str) -> None:
        playground = Playground()
        playground.join(runtime)
        runtime.services.after_turn.append(self._after_turn)
        self._runtime = runtime
        self._store = runtime.store
        self._model = model
        self._board = playground.board
        self._kept = playground.cards
        self._start = secrets.token_hex(4)

    def world(self) -> Json:
        has_guest = self._store.stat(log_path(dm_of(GUEST).channel.folder))
        people = [person for person in PEOPLE if person != GUEST or has_guest]
        return {
            "start": self._start,
            "model": self._model,
            "people": [
                {"id": person.id, "name": person.name, "admin": person in ADMINS} for person in people
            ],
            "channels": [
                {
                    "id": room.channel.id,
                    "kind": _kind_of(room),
                    "members": [person.id for person in room.members],
                }
                for room in ROOMS
            ],
        }

    def find(self, seat: Seat, ts: str, is_click: bool = False) -> Message:
        """Find a message that is replied to or changed. Of a private one, only the buttons may be used."""
        for card in self._cards(seat):
            if card.message.ts == ts and (is_click or not card.only_for):
                return card.message
        raise Malformed("That message is no longer here.")

    def send(self, said: Incoming | Command | Revision) -> None:
        if isinstance(said, Incoming):
            # Any other message may get no turn, whose end would settle it.
            is_asked = said.type in (MessageType.DM, MessageType.MENTION)
            reader = only_for(said.destination)
            self._board.pin(Card(said.channel.id, said.message, reader, is_settled=not is_asked))
        elif isinstance(said, Command) and said.name in ("memory forget confirm", "memory erase"):
            person = said.incoming.message.author.id
            self._board.remove(lambda card: person in (card.only_for, card.message.author.id))
        try:
            self._runtime.queue.put(job_of(said))
        except Exception:
            self._board.remove(lambda card: isinstance(said, Incoming) and card.message == said.message)
            raise

    def messages(self, seat: Seat, known_version: str) -> Json:
        """List what a person sees in a room. If that is at `known_version`, wait a moment for a change."""
        board_version = self._board.version
        if self._version(seat) == known_version:
            self._board.wait(board_version, WAIT_SECONDS / 5 if self._pending(seat) else WAIT_SECONDS)
        if (version := self._version(seat)) == known_version:
            return {"version": version}
        cards = self._cards(seat)
        authors = {card.message.ts: card.message.author for card in cards}
        return {
            "version": version,
            "start": self._start,
            "erasures": self._erasures(),
            "messages": [_shown(card, authors) for card in cards],
        }

    def trace(self, seat: Seat, turn: str) -> Json | None:
        """Explain an answer, if this person can see it here."""
        for card in self._cards(seat):
            if turn and question_of(card.message.ts) == turn:
                past = ContextFile(self._store, seat.folder(private=bool(card.only_for))).find_turn(turn)
                return self._explained(seat, past).as_json() if past else None
        return None

    def file(self, seat: Seat, ts: str) -> tuple[str, bytes] | None:
        """The name and bytes of a message's file, if this person can see it here."""
        for card in (card for card in self._cards(seat) if card.message.ts == ts):
            folder = attachments_path(seat.folder(private=bool(card.only_for)))
            for file in card.message.attachments:
                # A line that was copied in from elsewhere could name any file.
                is_kept_here = file.local and file.local.rpartition("/")[0] == folder
                if is_kept_here and (stored := self._store.read(str(file.local))):
                    return file.name, stored.data
        return None

    def _explained(self, seat: Seat, turn: PastTurn) -> Explanation:
        """Explain a turn, showing only the memories that this person would be given here in private."""
        message = Message(ts=turn.id, date=now(), author=seat.person, text="")
        asking = Incoming(channel=seat.room.channel, message=message, private=True)
        return explain(self._runtime.services, turn, Context(self._runtime.services, asking))

    def _version(self, seat: Seat) -> str:
        logs = (log_path(seat.folder(private)) for private in (False, True))
        paths = CARDS.path(PLATFORM), REVISIONS.path(seat.room.channel.folder), *logs
        stored = *map(self._version_of, paths), str(len(self._pending(seat)))
        return "/".join([self._start, str(self._board.version), self._erasures(), *stored])

    def _pending(self, seat: Seat) -> list[str]:
        """List the paths of the turns that have not ended. Unlike the board, they outlast a restart."""
        folders = seat.folder(private=False), seat.folder(private=True)
        return [path for folder in folders for path in PendingTurns(self._store).paths(folder)]

    def _erasures(self) -> str:
        """Make a version that changes when a purge or a forgetting begins, and again when it ends."""
        stat = self._store.stat(TOMBSTONES.path())
        may_be_running = stat and stat.modified > time.time() - HOUR_SECONDS
        running = [each.keys(self._store) for each in (PURGES, FORGETTING)] if may_be_running else []
        return f"{stat and stat.version}/{sum(map(len, running))}"

    def _version_of(self, path: str) -> str:
        return stat.version if (stat := self._store.stat(path)) else ""

    def _unerased(self, seat: Seat) -> list[Card]:
        """List the board's cards that no purge covers. A purge hides all earlier notices too."""
        tombstones, folder = TOMBSTONES.at(self._store).read(), seat.room.channel.folder
        purges = [*tombstones.people.values(), *tombstones.folders.values()]
        return [
            card
            for card in self._board.seen_from(seat)
            if not tombstones.cover(folder, card.message)
            and not (card.is_notice and any(card.message.date <= date for date in purges))
        ]

    def _cards(self, seat: Seat) -> list[Card]:
        # The board is read first, so that a message which leaves it meanwhile is found in the log.
        cards = {card.message.ts: card for card in self._unerased(seat)}
        unsettled = {ts for ts, card in cards.items() if not card.is_settled}
        pending = filter(None, map(PendingTurns(self._store).read, self._pending(seat)))
        for trigger in (each.trigger for each in pending if each.trigger.channel == seat.room.channel):
            unsettled.add(trigger.message.ts)
        cards |= {card.message.ts: card for card in self._stored(seat)}
        edits = Revisions(self._store, seat.room.channel.folder).edits()
        for ts in edits.keys() & cards.keys():
            card = cards.pop(ts)
            if edits[ts].text is not None:
                cards[ts] = replace(card, message=edits[ts].applied_to(card.message))
        return _in_order([replace(card, is_settled=ts not in unsettled) for ts, card in cards.items()])

    def _stored(self, seat: Seat) -> Iterator[Card]:
        """Yield the kept cards, and the logs' last lines with their buttons."""
        channel = seat.room.channel.id
        logs = {
            reader: list(islice(ChannelLog(self._store, seat.folder(bool(reader))).recent(), SHOWN_MESSAGES))
            for reader in (None, seat.person.id)
        }
        # An answer's buttons are kept before it is logged, so they are read after it.
        kept = self._kept.read()
        for ts, card in kept.by_ts.items():
            reader = card.asker if card.is_private else None
            if card.channel == channel and reader in logs:
                message = from_bot(ts, card.date, card.text, card.thread)
                yield Card(channel, message, reader, is_stored=True, buttons=card.buttons, pings=card.pings)
        for reader, messages in logs.items():
            for message in messages:
                beside = kept.answers.get(message.ts)
                warning = f"{MARKED_WRONG}\n\n" if beside and beside.is_marked_wrong else ""
                shown = message.model_copy(update={"text": warning + message.text}) if warning else message
                yield Card(channel, shown, reader, is_stored=True, buttons=beside.buttons if beside else ())

    def _after_turn(self, report: Report) -> None:
        if report.trigger.channel.platform == PLATFORM:
            turn = report.trigger.message.ts
            self._board.remove(lambda card: turn in (card.message.ts, question_of(card.message.ts)))


def _kind_of(room: Room) -> str:
    if room.channel.is_dm:
        return "dm"
    return "forum" if room == FORUM else "public" if room.place.is_public else "private"


def _in_order(cards: list[Card]) -> list[Card]:
    """Keep the latest cards, and put each reply in the forum under its post."""
    latest = sorted(cards, key=lambda card: card.message.order)[-SHOWN_MESSAGES:]
    posts: dict[str, list[Card]] = {}
    for card in latest:
        posts.setdefault(card.message.thread or card.message.ts, []).append(card)
    return [card for post in posts.values() for card in post]


def _shown(card: Card, authors: Mapping[str, Person]) -> Json:
    message = card.message
    asker = authors.get(question_of(message.ts) or message.reply_to or "")
    return {
        "ts": message.ts,
        "date": timestamp(message.date),
        "person": message.author.id,
        "name": message.author.display_name or message.author.name,
        "text": message.text,
        "html": render_markdown(message.text) if message.is_bot else None,
        "to": asker and (asker.display_name or asker.name),
        "file": next((file.name for file in message.attachments if file.local), None),
        "private": bool(card.only_for),
        "turn": question_of(message.ts),
        "running": card.running,
        "settled": card.is_settled,
        "stored": card.is_stored,
        "thread": message.thread,
        "reply": bool(message.thread or message.reply_to),
        "pings": list(card.pings),
        "notice": card.is_notice,
        "buttons": [button._asdict() for button in card.buttons],
    }
