"""The playground's web page: its routes, and what they read and send."""

import secrets
import time
from io import BytesIO
from itertools import islice

from flask import Flask, Response, request, send_file
from pydantic import BaseModel

from scrubjay.admin.browser import Site, json_body, parameter, render_markdown, serve_site
from scrubjay.admin.playground.board import Card, only_for, question_of
from scrubjay.admin.playground.platform import Playground
from scrubjay.admin.playground.typed import job_of, read_typed
from scrubjay.admin.playground.world import ADMINS, BOT, GUEST, PEOPLE, PLATFORM, ROOMS, Seat, dm_of
from scrubjay.app.handlers import json_response, route
from scrubjay.app.review.explanation import Explanation, explain
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import Command, Id, Incoming, Message, Person, now
from scrubjay.core.json_text import Json
from scrubjay.core.layout import attachments_path, log_path
from scrubjay.memory.context import Context
from scrubjay.memory.history.context_file import ContextFile, PastTurn
from scrubjay.memory.history.log import ChannelLog
from scrubjay.platforms.kept_cards import CARDS
from scrubjay.privacy.forget import FORGETTING
from scrubjay.privacy.plan import PURGES
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.collection import HOUR_SECONDS
from scrubjay.storage.journal import timestamp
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


def create_app(runtime: Runtime, model: str) -> Flask:
    """Make the application of `scrubjay serve`: the page, and the `app` target's routes."""
    page = Page(runtime, model)

    def seat() -> Seat:
        return Seat.of(parameter("person"), parameter("channel"))

    def send() -> Response:
        typed = json_body(_Typed, "A message needs a person, a channel and a text.")
        page.send(read_typed(Seat.of(typed.person, typed.channel), typed.text, typed.private, typed.target))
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
        posts={"messages": send},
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
                    "kind": "dm" if room.channel.is_dm else "public" if room.place.is_public else "private",
                    "members": [person.id for person in room.members],
                }
                for room in ROOMS
            ],
        }

    def send(self, said: Incoming | Command) -> None:
        if isinstance(said, Incoming):
            self._board.pin(Card(said.channel.id, said.message, only_for(said.destination)))
        elif said.name in ("memory forget confirm", "memory erase"):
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
            self._board.wait(board_version, WAIT_SECONDS)
        if (version := self._version(seat)) == known_version:
            return {"version": version}
        cards = self._cards(seat)
        askers = {card.message.ts: card.message.author for card in cards}
        return {
            "version": version,
            "start": self._start,
            "erasures": self._erasures(),
            "messages": [_shown(card, askers.get(question_of(card.message.ts))) for card in cards],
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
        stored = map(self._version_of, (CARDS.path(PLATFORM), *logs))
        return "/".join([self._start, str(self._board.version), self._erasures(), *stored])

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
        unsettled = set(cards)
        for ts, kept in self._kept.read().by_ts.items():
            reader = kept.asker if kept.is_private else None
            if kept.channel == seat.room.channel.id and reader in (None, seat.person.id):
                message = Message(ts=ts, date=kept.date, author=BOT, text=kept.text, is_bot=True)
                cards[ts] = Card(kept.channel, message, reader, buttons=kept.buttons)
        for reader in (None, seat.person.id):
            log = ChannelLog(self._store, seat.folder(private=bool(reader)))
            for message in islice(log.recent(), SHOWN_MESSAGES):
                cards[message.ts] = Card(
                    seat.room.channel.id, message, reader, is_settled=message.ts not in unsettled
                )
        return sorted(cards.values(), key=lambda card: card.message.order)[-SHOWN_MESSAGES:]

    def _after_turn(self, report: Report) -> None:
        if report.trigger.channel.platform == PLATFORM:
            turn = report.trigger.message.ts
            self._board.remove(lambda card: turn in (card.message.ts, question_of(card.message.ts)))


def _shown(card: Card, asker: Person | None) -> Json:
    message = card.message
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
        "notice": card.is_notice,
        "buttons": [button._asdict() for button in card.buttons],
    }
