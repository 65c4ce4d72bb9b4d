"""The bound on a controller's passes, which those that only wait do not count towards."""

import asyncio
import time
from collections.abc import Callable

# A pass that takes longer is waiting on something, and gives its slot to the next key.
SLOT_SECONDS = 0.5
# Unless the event loop has worked for this share of that time, or the API server is behind. Then
# every pass is slow, and more of them would only hold more snapshots and connections.
BUSY_SHARE = 0.2
LONGEST_SLOT_SECONDS = 5.0
PROMPT_SECONDS = 0.1  # an API server that answers within this is not behind


def is_behind(unanswered: int, latency: float, concurrency: int) -> bool:
    """Of the API server. Not if only some requests hang, as on one namespace's webhook."""
    return unanswered >= concurrency / 2 and latency > PROMPT_SECONDS


class Slot:
    """One that has been acquired from `slots`, for as long as its pass needs it."""

    def __init__(self, slots: asyncio.Semaphore, api_is_behind: Callable[[], bool]) -> None:
        self._slots = slots
        self._api_is_behind = api_is_behind
        self._taken_at = time.monotonic()
        self.was_given_up = False
        self._review_later()

    def release(self) -> None:
        self._timer.cancel()
        if not self.was_given_up:
            self._slots.release()

    def _review_later(self) -> None:
        loop, since = asyncio.get_running_loop(), (time.monotonic(), time.thread_time())
        self._timer = loop.call_later(SLOT_SECONDS, self._review, *since)

    def _review(self, since: float, worked_before: float) -> None:
        now = time.monotonic()
        is_busy = time.thread_time() - worked_before > BUSY_SHARE * (now - since)
        if (is_busy or self._api_is_behind()) and now - self._taken_at < LONGEST_SLOT_SECONDS:
            self._review_later()
        else:
            self.was_given_up = True
            self._slots.release()
