"""The web application of `scrubjay console`. Every address in it starts with the token."""

import hmac
from collections.abc import Callable
from importlib.resources import files
from typing import NamedTuple

from flask import Blueprint, Flask, Response, request, send_from_directory
from pydantic import BaseModel

from scrubjay.console.memories import MemoryPages
from scrubjay.console.names import Names
from scrubjay.console.overview import CHART_DAYS, Overview
from scrubjay.console.privacy import PublicPart
from scrubjay.console.turns import Turns
from scrubjay.errors import Malformed, ScrubjayError
from scrubjay.layout import Folder, MessageRef
from scrubjay.playground.guard import HEADERS, body_of, is_local, refusal
from scrubjay.queues import failed
from scrubjay.queues.queue import Queue
from scrubjay.review.spending import recorded_days
from scrubjay.review.turns import Wanted
from scrubjay.storage.store import Files
from scrubjay.text.json_text import Json
from scrubjay.turn.services import Services
from scrubjay.turn.usage import Day
from scrubjay.web.handlers import json_response


class Operator(NamedTuple):
    """What depends on the machine that the console runs on."""

    queue: Callable[[], Queue]
    """Raises a ScrubjayError if no worker would see its jobs."""
    health: Callable[[Files], Json]
    """Runs the checks, which count what waits or is damaged among these files."""


class _Views(NamedTuple):
    names: Names
    turns: Turns
    memories: MemoryPages
    overview: Overview

    @classmethod
    def of(cls, services: Services) -> "_Views":
        names = Names(services.store)
        return cls(names, Turns(services, names), MemoryPages(services, names), Overview(services, names))


class _Change(BaseModel):
    id: str
    file: str = ""
    text: str = ""


def create_app(services: Services, operator: Operator, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    page = Blueprint(
        "console", __name__, url_prefix=f"/{token}", static_folder="static", static_url_path="/own"
    )

    @app.before_request
    def guard() -> Response | None:
        given = request.path.split("/")[1].encode(errors="replace")
        if is_local(request) and hmac.compare_digest(given, token.encode()):
            return None
        return json_response(
            {"error": "Open the address that `scrubjay console` printed, on its machine."}, 403
        )

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @page.get("/")
    def index() -> Response:
        return page.send_static_file("index.html")

    @page.get("/static/<name>")
    def shared(name: str) -> Response:
        return send_from_directory(str(files("scrubjay.playground") / "static"), name)

    _add_routes(page, services, operator)
    app.register_error_handler(ScrubjayError, refusal)
    app.register_blueprint(page)
    return app


def _add_routes(page: Blueprint, services: Services, operator: Operator) -> None:
    store, public = services.store, PublicPart(services)
    # The names that private turns teach must not show once those turns are hidden again.
    views = {with_private: _Views.of(services) for with_private in (False, True)}

    def view() -> _Views:
        return views[_with_private()]

    def days() -> dict[str, Day]:
        if _with_private():
            return recorded_days(store, CHART_DAYS)
        found, latest_turns = public.days(CHART_DAYS)
        for record in latest_turns:
            view().names.learn(record)
        return found

    def jobs() -> list[Json]:
        rows = failed.summaries(store, services.config.secrets)
        shown = None if _with_private() else public.job_ids()
        return [row for row in rows if shown is None or row["id"] in shown]

    def set_aside(job_id: str) -> failed.Failed:
        if job := next((each for each in failed.failed_jobs(store) if each.id == job_id), None):
            return job
        raise Malformed("That job is no longer set aside.")

    def retry(job_id: str) -> None:
        if not (job := set_aside(job_id)).job:
            raise Malformed("A damaged job cannot run. Discard it.")
        failed.retry(store, operator.queue(), job)

    reads: dict[str, Callable[[], Json]] = {
        "workspace": lambda: {"name": services.config.workspace},
        "choices": lambda: view().turns.choices(days()),
        "turns": lambda: view().turns.page(_wanted(), _asked("after")),
        "trace": lambda: {
            "trace": view().turns.record(MessageRef(Folder(_asked("folder")), _asked("ts")), _with_private())
        },
        "people": lambda: {"files": view().memories.people(_with_private())},
        "books": lambda: {"files": view().memories.books(_with_private())},
        "memories": lambda: view().memories.page(
            _asked("file"), _asked("text"), max(0, request.args.get("start", 0, int)), _with_private()
        ),
        "sources": lambda: {
            "sources": view().memories.sources(_asked("file"), _asked("id"), _with_private())
        },
        "documents": lambda: {"rows": view().overview.documents()},
        "reminders": lambda: view().overview.reminders(_with_private()),
        "approvals": lambda: view().overview.approvals(_with_private()),
        "jobs": lambda: {"rows": jobs()},
        "use": lambda: view().overview.use(days()),
        "health": lambda: operator.health(store if _with_private() else public),
    }
    changes: dict[str, Callable[[_Change], None]] = {
        "reword": lambda change: view().memories.reword(change.file, change.id, change.text),
        "forget": lambda change: view().memories.forget(change.file, change.id),
        "cancel": lambda change: view().overview.cancel_reminder(change.file, change.id),
        "retry": lambda change: retry(change.id),
        "discard": lambda change: failed.discard(store, set_aside(change.id)),
    }

    @page.get(f"/<any({','.join(reads)}):name>")
    def read(name: str) -> Response:
        return json_response(reads[name]())

    @page.post(f"/<any({','.join(changes)}):name>")
    def change(name: str) -> Response:
        changes[name](body_of(request, _Change, "A change needs an id."))
        return json_response({"ok": True})


def _asked(name: str) -> str:
    return request.args.get(name, "")


def _with_private() -> bool:
    return _asked("private") == "true"


def _wanted() -> Wanted:
    return Wanted(
        _asked("server"), _asked("channel"), _asked("person"), _asked("failed") == "true", _with_private()
    )
