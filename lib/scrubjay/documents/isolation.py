"""Runs a reader in a process of its own, so that a hostile file can end only that process."""

import atexit
import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import Literal

from scrubjay.documents.document import DAMAGED, MIB, TOO_MUCH_MEMORY, Document, Limits, Unreadable

logger = logging.getLogger(__name__)

Kind = Literal["pdf", "docx", "html", "plain", "web"]
OUT_OF_MEMORY = 70
OUT_OF_TIME = 71
# What Python needs in order to start. A reader has no use for the bot's secrets.
_INHERITED = {"PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE"}
_MAX_SHARED_BYTES = MIB
"""Starting a child costs far more than reading such a file. A larger one may leave its memory in use."""
# Children count towards the worker's memory, which has room for one.
_one_at_a_time = threading.Lock()


class _Child:
    """Reads one file after another, each under the same limits."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        command = [sys.executable, "-P", "-m", "scrubjay.documents.child", json.dumps(asdict(limits))]
        environment = {name: value for name, value in os.environ.items() if name in _INHERITED}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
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

    def read(self, kind: Kind, data: bytes) -> Document:
        process = self._process
        assert process.stdin and process.stdout
        deadline = time.monotonic() + self.limits.seconds
        timer = threading.Timer(self.limits.seconds, process.kill)
        timer.start()
        try:
            with suppress(OSError):  # It has ended, and its exit code says why.
                process.stdin.writelines([f"{kind} {len(data)}\n".encode(), data])
                process.stdin.flush()
            if not (reply := process.stdout.readline()).endswith(b"\n"):
                code = process.wait()
                raise Unreadable(self._why_ended(kind, OUT_OF_TIME if time.monotonic() >= deadline else code))
        finally:
            timer.cancel()
        match json.loads(reply):
            case [markdown, title, is_cut, scanned_pages]:
                return Document(markdown, title, is_cut, tuple(scanned_pages))
            case reason:
                raise Unreadable(reason)

    def end(self) -> None:
        with suppress(OSError), self._errors, self._process:
            self._process.kill()

    def _why_ended(self, kind: Kind, code: int) -> str:
        if code == OUT_OF_TIME:
            return f"it takes over {self.limits.seconds:g} seconds to read"
        if code != OUT_OF_MEMORY:
            self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 300))
            logger.warning("The %s reader ended with %d. %r", kind, code, self._errors.read())
        # PDFium aborts when it is refused memory, and the kernel kills.
        return TOO_MUCH_MEMORY if code == OUT_OF_MEMORY or code < 0 else DAMAGED


_idle: list[_Child] = []
"""At most one."""


def read_in_child(kind: Kind, data: bytes, limits: Limits) -> Document:
    is_shared = limits.shares_child and len(data) <= _MAX_SHARED_BYTES
    with _one_at_a_time:
        if not (is_shared and _idle and _idle[0].limits == limits and _idle[0].is_running):
            end_idle_child()
        child = _idle.pop() if _idle else _Child(limits)
        with ExitStack() as ending:
            ending.callback(child.end)
            document = child.read(kind, data)
            if is_shared:
                _idle.append(child)
                ending.pop_all()
        return document


@atexit.register
def end_idle_child() -> None:
    while _idle:
        _idle.pop().end()
