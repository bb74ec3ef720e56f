"""Gives freed memory back to the system, so that a worker that runs for weeks does not creep upwards."""

import ctypes
import gc
from itertools import count

EVERY_JOBS = 100

_jobs = count(1)


def after_job() -> None:
    """Python seldom collects old garbage, and glibc keeps what lies free between live blocks."""
    if next(_jobs) % EVERY_JOBS == 0:
        gc.collect()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
