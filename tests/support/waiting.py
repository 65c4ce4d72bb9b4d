"""Waiting on conditions instead of sleeping."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from services.lab.client import ApiError

T = TypeVar("T")

# Only a failing test waits this long. On two busy cores, a roll takes several times its usual time.
PATIENCE_SECONDS = 120


def eventually(
    check: Callable[[], T], timeout: float = PATIENCE_SECONDS, interval: float = 0.1
) -> T:
    """Call `check` until it returns something true, and return that.

    A failed assertion, a missing key or item, an API error and a refused connection all mean
    "not yet"; the last of them is shown on timeout. None is false, so a function made of
    assertions must end in `return True`.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        cause = None
        try:
            if result := check():
                return result
            last = f"returned {result!r}"
        except (AssertionError, LookupError, ApiError, ConnectionError) as error:
            cause, last = error, f"raised {error!r}"
        if time.monotonic() > deadline:
            name = getattr(check, "__name__", check)
            raise AssertionError(f"after {timeout} s, {name} still {last}") from cause
        time.sleep(interval)


@contextmanager
def repeating(work: Callable[[], object], interval: float = 0.5) -> Iterator[None]:
    """Call `work` again and again on another thread. Its failure is raised when the block ends."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(interval):
            work()

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            job.result()
