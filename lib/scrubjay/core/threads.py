"""Runs work on other threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
AT_ONCE = 10


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield each item's result in order, working a few items ahead, since a bucket's calls mostly wait."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) == AT_ONCE:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)


def in_thread(work: Callable[[], Result]) -> Future[Result]:
    """Start `work` on a thread of its own. A pool would wait for it when it is closed."""
    done: Future[Result] = Future()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return done
