"""The playground in a terminal: one person's DM, answered inside this process."""

import logging
import os
import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import IO

from scrubjay.admin.playground.board import Board, PageSurface, question_of
from scrubjay.admin.playground.platform import Playground, RoomAccess
from scrubjay.admin.playground.typed import OwnJobs, job_of, read_typed
from scrubjay.admin.playground.world import GUEST, SERVER, Seat, dm_of
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import Command, Destination, Incoming, Viewer
from scrubjay.core.commands import CONFIRM, Button
from scrubjay.core.errors import ScrubjayError
from scrubjay.memory.history.context_file import ContextFile
from scrubjay.memory.history.log import ChannelLog
from scrubjay.models.agent import Cancelled
from scrubjay.platforms.access import Access
from scrubjay.platforms.platform import Piece, Posted, Surface
from scrubjay.rules.settings import Settings
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.store import Store
from scrubjay.turn.endings import APOLOGY
from scrubjay.turn.pending import PendingTurn, PendingTurns
from scrubjay.turn.report import Report

MAX_FAILURES = 2
MAX_PAUSE_SECONDS = 0.5
NOT_ANSWERED = "The message was not answered."


def harmless(text: str) -> str:
    """Replace control characters, which could move the cursor, retitle the window or set the clipboard."""
    lines = re.sub(r"\r\n?", "\n", text)
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", lines)


def _in_words(button: Button) -> str:
    opening = "To go ahead" if button.label == CONFIRM else f"For {button.label!r}"
    return f"{opening}, say: /{button.command} {button.target}".rstrip()


class _Printed(PageSurface):
    """A surface that prints what each edit adds to the answer."""

    def __init__(self, store: Store, to: Destination, write: Callable[[str], None]) -> None:
        super().__init__(Board(), store, to)
        self._write = write
        self._shown = ""

    def pace(self) -> float:
        return 0

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        text = piece.text
        new = text.removeprefix(self._shown) if text.startswith(self._shown) else f"\n{text}"
        self._write(new if piece.running else f"{new}\n")
        self._shown = text
        return posted


class _Echoed(Surface):
    """A follow-up or a notice, which is printed once it is posted."""

    def __init__(self, surface: Surface, show: Callable[[Piece], None]) -> None:
        self._surface, self._show = surface, show

    def post(self, index: int, piece: Piece) -> Posted:
        posted = self._surface.post(index, piece)
        self._show(piece)
        return posted


class _LastComplaint(logging.Handler):
    """Keeps the last warning, since a worker logs why a job failed and raises nothing."""

    text = NOT_ANSWERED

    def emit(self, record: logging.LogRecord) -> None:
        self.text = f"{record.getMessage()} {record.exc_info[1] if record.exc_info else ''}".strip()


class _OperatorAccess(RoomAccess):
    """Whoever types in the terminal has the workspace, and so may read any server's documents."""

    server = ""

    def dm_server(self) -> str | None:
        is_own = self.viewer.channel == dm_of(GUEST).channel
        return (self.server or self.settings.dm_server or SERVER) if is_own else None


class Terminal(Playground):
    def __init__(self, runtime: Runtime, output: IO[str], server: str = "") -> None:
        """`server` is the one whose documents and persona the answers get."""
        super().__init__()
        self._server = server
        self.log_handler = _LastComplaint(logging.WARNING)
        self._runtime = runtime
        self._output = output
        self._seat = Seat(GUEST, dm_of(GUEST))
        self._put_back: deque[tuple[Job, float]] = deque()
        self._asked: Incoming | None = None
        self._report: Report | None = None
        self._told = ""
        runtime.queue = OwnJobs(runtime.queue, lambda *again: self._put_back.append(again))
        self.join(runtime)
        runtime.services.after_turn.append(self._after_turn)

    def say(self, text: str) -> None:
        """Send a message and print its answer, or raise what went wrong."""
        said = read_typed(self._seat, text)
        self._asked = said.incoming if isinstance(said, Command) else said
        self._report, self._told, self.log_handler.text = None, "", NOT_ANSWERED
        self._put_back.clear()
        self._work(job_of(said))
        if isinstance(said, Incoming) or self._report:
            self._conclude(self._asked)
        elif self._told in ("", APOLOGY):
            raise ScrubjayError(self.log_handler.text)

    def stop(self) -> None:
        """End the running answer, from another thread."""
        if asked := self._asked:
            self._runtime.run_job(job_of(read_typed(self._seat, "/stop", target=asked.message.ts)))

    def abandon(self) -> None:
        """Drop the pending turn, so that no later process writes an answer that nobody reads."""
        if asked := self._asked:
            PendingTurns(self._runtime.store).remove(PendingTurn(job=job_of(asked), trigger=asked).path)

    def access(self, viewer: Viewer, settings: Settings) -> Access:
        access = _OperatorAccess(viewer, settings)
        access.server = self._server
        return access

    def surface(self, to: Destination) -> Surface:
        if to.purpose == "answer":
            return _Printed(self.store, to, self._write if self._is_asked(to) else lambda _: None)
        return _Echoed(super().surface(to), partial(self._echo, to))

    def settle(self, click: Destination, text: str) -> None:
        super().settle(click, text)
        if text != self._told:
            self._echo(click.as_notice(), Piece(text=text))

    def _echo(self, to: Destination, piece: Piece) -> None:
        if not self._is_asked(to):
            return
        if to.purpose == "notice":
            self._told = piece.text
        self._show(self._where(piece.file.local) if piece.file else piece.text, piece.buttons)

    def _show(self, text: str, buttons: Sequence[Button] = ()) -> None:
        self._write("\n".join([text, *map(_in_words, buttons), ""]))

    def _where(self, local: str) -> str:
        return f"The file is at {self._runtime.config.workspace.rstrip('/')}/{local}"

    def _work(self, job: Job) -> None:
        self._runtime.run_job(job)
        while self._put_back:
            job, delay_seconds = self._put_back.popleft()
            if job.failures > MAX_FAILURES:
                self.abandon()
                raise ScrubjayError(self.log_handler.text)
            time.sleep(min(delay_seconds, MAX_PAUSE_SECONDS))
            self._runtime.run_job(job)

    def _conclude(self, question: Incoming) -> None:
        if self._report:
            if (fault := self._report.fault) and not isinstance(fault, Cancelled):
                raise fault
            return
        # Another process was busy in this DM, and took the turn as well.
        store, folder, turn = self._runtime.store, question.channel.folder, question.message.ts
        for part in reversed([m for m in ChannelLog(store, folder).recent() if question_of(m.ts) == turn]):
            self._show("\n".join(self._where(file.local or "") for file in part.attachments) or part.text)
        for card in self.cards.read().by_ts.values():
            if card.question == turn:
                self._show(card.text, card.buttons)
        if not (past := ContextFile(store, question.channel.folder).find_turn(question.message.ts)):
            raise ScrubjayError(self.log_handler.text)
        if error := past.error:
            raise ScrubjayError(f"The turn failed in another scrubjay process ({error}). Try again.")

    def _after_turn(self, report: Report) -> None:
        if self._is_asked(report.trigger.destination):
            self._report = report

    def _is_asked(self, to: Destination) -> bool:
        return self._asked is not None and to.ts == self._asked.message.ts

    def _write(self, text: str) -> None:
        try:
            self._output.write(harmless(text))
            self._output.flush()
        except BrokenPipeError:
            # A reader such as `head` may leave early. The turn still ends and is logged.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._output.fileno())
