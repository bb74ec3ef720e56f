"""The process that reads one file: bytes in, and JSON out, which is a document's fields or a reason."""

import json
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


def main() -> None:
    limits = Limits(**json.loads(sys.argv[2]))
    threading.Thread(target=_watch, args=(limits,), daemon=True).start()
    if sys.platform == "linux":
        import resource

        # For a single allocation that outruns the watch. Other systems do not enforce this limit.
        with suppress(ValueError):  # A lower one is in force.
            resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_bytes * 5 // 4,) * 2)
    # Outside the `try`, so that a missing library reaches the log.
    reader = import_module(f"scrubjay.documents.{sys.argv[1]}")
    try:
        document: Document = reader.read(sys.stdin.buffer.read(), limits)
        # One character more shows the parent that there is something to cut.
        result = json.dumps(astuple(replace(document, markdown=document.markdown[: limits.characters + 1])))
    except Unreadable as error:
        result = json.dumps(str(error))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except RecursionError:
        result = json.dumps("it is nested too deeply")
    except Exception:
        # A parser raises anything at bad input, and its message may quote the file.
        result = json.dumps(DAMAGED)
    sys.stdout.write(result)


def _watch(limits: Limits) -> None:
    """The parent keeps the time too, but it may die first."""
    process = psutil.Process()
    deadline = time.monotonic() + limits.seconds
    try:
        while process.memory_info().rss < limits.memory_bytes:
            if time.monotonic() > deadline:
                os._exit(OUT_OF_TIME)
            time.sleep(_WATCH_SECONDS)
    finally:
        os._exit(OUT_OF_MEMORY)


if __name__ == "__main__":
    main()
