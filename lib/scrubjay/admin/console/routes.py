"""The routes of `scrubjay console`. Every address starts with the token."""

from collections.abc import Callable
from typing import NamedTuple

from flask import Flask, request
from pydantic import BaseModel

from scrubjay.admin.browser import Handlers, Site, json_body, parameter, serve_site
from scrubjay.admin.console.claims import Claims
from scrubjay.admin.console.help_desk import help_desk
from scrubjay.admin.console.memories import MemoryPages
from scrubjay.admin.console.names import Names
from scrubjay.admin.console.overview import CHART_DAYS, Overview
from scrubjay.admin.console.privacy import PublicPart
from scrubjay.admin.console.turns import Turns
from scrubjay.app.review.spending import recorded_days
from scrubjay.app.review.turns import TurnFilter
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder, MessageRef
from scrubjay.models.usage import Day
from scrubjay.storage.queues import failed
from scrubjay.storage.queues.queue import Queue
from scrubjay.storage.store import Files
from scrubjay.turn.services import Services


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
    store, public = services.store, PublicPart(services)
    # Two sets of views, so that a name learned from a private turn is hidden again with that turn.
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

    gets: Handlers = {
        "workspace": lambda: {"name": services.config.workspace},
        "choices": lambda: view().turns.choices(days()),
        "turns": lambda: view().turns.page(_wanted(), parameter("after")),
        "trace": lambda: {
            "trace": view().turns.record(
                MessageRef(Folder(parameter("folder")), parameter("ts")), parameter("ending"), _with_private()
            )
        },
        "people": lambda: {"files": view().memories.people(_with_private())},
        "books": lambda: {"files": view().memories.books(_with_private())},
        "memories": lambda: view().memories.page(
            parameter("file"), parameter("text"), max(0, request.args.get("start", 0, int)), _with_private()
        ),
        "sources": lambda: {
            "sources": view().memories.sources(parameter("file"), parameter("id"), _with_private())
        },
        "claims": lambda: Claims(services, view().memories).waiting(_with_private()),
        "gaps": lambda: help_desk(services, view().names, _with_private()),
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
        "confirm": lambda change: Claims(services, view().memories).confirm(
            change.file, change.id, change.text
        ),
        "cancel": lambda change: view().overview.cancel_reminder(change.file, change.id),
        "retry": lambda change: retry(change.id),
        "discard": lambda change: failed.discard(store, set_aside(change.id)),
    }

    posts = {name: _posted(change) for name, change in changes.items()}
    refusal = "Open the address that `scrubjay console` printed, on its machine."
    return serve_site(Site("console", f"/{token}/", token, refusal, gets, posts))


def _posted(change: Callable[[_Change], None]) -> Callable[[], None]:
    return lambda: change(json_body(_Change, "A change needs an id."))


def _with_private() -> bool:
    return parameter("private") == "true"


def _wanted() -> TurnFilter:
    return TurnFilter(
        parameter("server"),
        parameter("channel"),
        parameter("person"),
        parameter("failed") == "true",
        _with_private(),
    )
