"""The process that reads files.

Each comes as a line with its kind and size, and then its bytes. The reply is a line of JSON: a document's
fields, or a reason.
"""

import json
import math
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import astuple, replace
from importlib import import_module

import psutil

from scrubjay.documents.document import DAMAGED, Document, Limits, Unreadable
from scrubjay.documents.isolation import OUT_OF_MEMORY, OUT_OF_TIME

_WATCH_SECONDS = 0.005


class _Watch(threading.Thread):
    """The parent keeps the time too, but it may die first."""

    def __init__(self, memory_bytes: int) -> None:
        super().__init__(daemon=True)
        self._memory_bytes = memory_bytes
        self.deadline = math.inf

    def run(self) -> None:
        process = psutil.Process()
        try:
            while process.memory_info().rss < self._memory_bytes:
                if time.monotonic() > self.deadline:
                    os._exit(OUT_OF_TIME)
                time.sleep(_WATCH_SECONDS)
        finally:
            os._exit(OUT_OF_MEMORY)


def main() -> None:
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
        kind, size = heading.decode().split()
        print(_reply(kind, int(size), limits), flush=True)
        watch.deadline = math.inf


def _reply(kind: str, size: int, limits: Limits) -> str:
    # Outside the `try`, so that a missing library reaches the log.
    reader = import_module(f"scrubjay.documents.{kind}")
    try:
        document: Document = reader.read(sys.stdin.buffer.read(size), limits)
        # One character more shows the parent that there is something to cut.
        return json.dumps(astuple(replace(document, markdown=document.markdown[: limits.characters + 1])))
    except Unreadable as error:
        return json.dumps(str(error))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except RecursionError:
        return json.dumps("it is nested too deeply")
    except Exception:
        # A parser raises anything at bad input, and its message may quote the file.
        return json.dumps(DAMAGED)


if __name__ == "__main__":
    main()
