"""Runs code that may hang or exit, so that it can do neither to its caller."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Value = TypeVar("Value")


def started(work: Callable[[], Value]) -> Future[Value]:
    """Not in a pool, whose threads the process would wait for at exit."""
    outcome: Future[Value] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="added tool", daemon=True).start()
    return outcome


def too_slow(seconds: float) -> str:
    return (
        f"It gave no result within {seconds:g} s. It may still have acted, so do not call it again unasked."
    )
