"""Runs a reader in a process of its own, so that a hostile file can end only that process."""

import json
import logging
import os
import subprocess
import sys
import threading
from dataclasses import asdict
from typing import Literal

from scrubjay.documents.document import DAMAGED, TOO_MUCH_MEMORY, Document, Limits, Unreadable

logger = logging.getLogger(__name__)

Kind = Literal["pdf", "docx", "html", "plain"]
OUT_OF_MEMORY = 70
OUT_OF_TIME = 71
# What Python needs in order to start. A reader has no use for the bot's secrets.
_INHERITED = {"PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE"}
# Children count towards the worker's memory, which has room for one.
_one_at_a_time = threading.Lock()


def read_in_child(kind: Kind, data: bytes, limits: Limits) -> Document:
    command = [sys.executable, "-P", "-m", "scrubjay.documents.child", kind, json.dumps(asdict(limits))]
    environment = {name: value for name, value in os.environ.items() if name in _INHERITED}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    too_slow = f"it takes over {limits.seconds:g} seconds to read"
    try:
        with _one_at_a_time:
            child = subprocess.run(
                command, input=data, capture_output=True, env=environment, timeout=limits.seconds
            )
    except subprocess.TimeoutExpired:
        raise Unreadable(too_slow) from None
    if child.returncode:
        reasons = {OUT_OF_MEMORY: TOO_MUCH_MEMORY, OUT_OF_TIME: too_slow}
        if child.returncode not in reasons:
            logger.warning("The %s reader ended with %d. %r", kind, child.returncode, child.stderr[-300:])
        # PDFium aborts when it is refused memory, and the kernel kills.
        raise Unreadable(reasons.get(child.returncode, TOO_MUCH_MEMORY if child.returncode < 0 else DAMAGED))
    match json.loads(child.stdout):
        case [markdown, title, is_cut, scanned_pages]:
            return Document(markdown, title, is_cut, tuple(scanned_pages))
        case reason:
            raise Unreadable(reason)
