"""Runs a reader in a child process, so that a hostile file can end only that process.

The child is sent a line of JSON with a file's kind, its size and the reader's further arguments, and then
the bytes. It replies with a line of JSON: a document's fields, or the reason why it cannot be read.
"""

import atexit
import json
import logging
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, astuple, replace
from importlib import import_module
from typing import Literal

from scrubjay.documents.document import DAMAGED, MIB, TOO_MUCH_MEMORY, Document, Limits, Unreadable

logger = logging.getLogger(__name__)

Kind = Literal["pdf", "docx", "xlsx", "pptx", "notebook", "rst", "html", "plain", "web", "published"]
_OUT_OF_MEMORY = 70
_OUT_OF_TIME = 71
# What Python needs in order to start. A reader has no use for the bot's secrets.
_INHERITED = {"PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE"}
_MAX_SHARED_BYTES = MIB
"""Starting a child costs far more than reading such a file. A larger one may leave its memory in use."""
# Children count towards the worker's memory, which has room for one.
_one_at_a_time = threading.Lock()
_WATCH_SECONDS = 0.005


class _Child:
    """Reads one file after another, each under the same limits."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        command = [
            sys.executable,
            "-P",
            "-c",
            f"from {__name__} import main; main()",
            json.dumps(asdict(limits)),
        ]
        environment = {name: value for name, value in os.environ.items() if name in _INHERITED}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        # openpyxl imports numpy, which would reserve memory for every core.
        environment["OPENBLAS_NUM_THREADS"] = "1"
        with ExitStack() as stack:
            # A pipe that nobody reads would fill up and stop it.
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, env=environment
            )
            stack.pop_all()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def read(self, kind: Kind, data: bytes, arguments: tuple[object, ...]) -> Document:
        process = self._process
        assert process.stdin and process.stdout
        deadline = time.monotonic() + self.limits.seconds
        timer = threading.Timer(self.limits.seconds, process.kill)
        timer.start()
        try:
            with suppress(OSError):  # It has ended, and its exit code says why.
                process.stdin.writelines([json.dumps([kind, len(data), arguments]).encode(), b"\n", data])
                process.stdin.flush()
            if not (reply := process.stdout.readline()).endswith(b"\n"):
                code = process.wait()
                raise Unreadable(
                    self._why_ended(kind, _OUT_OF_TIME if time.monotonic() >= deadline else code)
                )
        finally:
            timer.cancel()
        match json.loads(reply):
            case [markdown, title, is_cut, left_out]:
                return Document(markdown, title, is_cut, left_out)
            case reason:
                raise Unreadable(reason)

    def end(self) -> None:
        with suppress(OSError), self._errors, self._process:
            self._process.kill()

    def _why_ended(self, kind: Kind, code: int) -> str:
        if code == _OUT_OF_TIME:
            return f"it takes over {self.limits.seconds:g} seconds to read"
        if code != _OUT_OF_MEMORY:
            self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 300))
            logger.warning("The %s reader ended with %d. %r", kind, code, self._errors.read())
        # PDFium aborts when it is refused memory, and the kernel kills.
        return TOO_MUCH_MEMORY if code == _OUT_OF_MEMORY or code < 0 else DAMAGED


_idle: list[_Child] = []
"""The child that waits for another file. There is at most one."""


def read_in_child(kind: Kind, data: bytes, limits: Limits, *arguments: object) -> Document:
    is_shared = limits.shares_child and len(data) <= _MAX_SHARED_BYTES
    with _one_at_a_time:
        if not (is_shared and _idle and _idle[0].limits == limits and _idle[0].is_running):
            end_idle_child()
        child = _idle.pop() if _idle else _Child(limits)
        with ExitStack() as ending:
            ending.callback(child.end)
            document = child.read(kind, data, arguments)
            if is_shared:
                _idle.append(child)
                ending.pop_all()
        return document


@atexit.register
def end_idle_child() -> None:
    while _idle:
        _idle.pop().end()


class _Watch(threading.Thread):
    """Ends the child when it is out of memory or time. The parent keeps the time too, but may die first."""

    def __init__(self, memory_bytes: int) -> None:
        import psutil  # Only the child needs it.

        super().__init__(daemon=True)
        self._process = psutil.Process()
        self._memory_bytes = memory_bytes
        self.deadline = math.inf
        self.reading = threading.Event()

    def run(self) -> None:
        try:
            while self.reading.wait() and self._process.memory_info().rss < self._memory_bytes:
                if time.monotonic() > self.deadline:
                    os._exit(_OUT_OF_TIME)
                time.sleep(_WATCH_SECONDS)
        finally:
            os._exit(_OUT_OF_MEMORY)


def main() -> None:
    """Be the child: read each file that comes on standard input."""
    limits = Limits(**json.loads(sys.argv[1]))
    watch = _Watch(limits.memory_bytes)
    watch.start()
    if sys.platform == "linux":
        import resource

        # For a single allocation that outruns the watch. Other systems do not enforce this limit.
        with suppress(ValueError):  # A lower one is in force.
            resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_bytes * 5 // 4,) * 2)
    while heading := sys.stdin.buffer.readline():
        watch.deadline = time.monotonic() + limits.seconds
        watch.reading.set()
        print(_reply(limits, *json.loads(heading)), flush=True)
        watch.reading.clear()
        watch.deadline = math.inf


def _reply(limits: Limits, kind: str, size: int, arguments: list[object]) -> str:
    # Outside the `try`, so that a missing library reaches the log.
    reader = import_module(f"scrubjay.documents.{kind}")
    try:
        document: Document = reader.read(sys.stdin.buffer.read(size), limits, *arguments)
        # One character more shows the parent that there is something to cut.
        return json.dumps(astuple(replace(document, markdown=document.markdown[: limits.characters + 1])))
    except Unreadable as error:
        return json.dumps(str(error))
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)
    except RecursionError:
        return json.dumps("it is nested too deeply")
    except Exception:
        # A parser raises anything at bad input, and its message may quote the file.
        return json.dumps(DAMAGED)
