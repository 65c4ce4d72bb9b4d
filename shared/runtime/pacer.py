"""A line in which timers take turns, so that polls cost a bounded share however many owners ask."""

import asyncio
from collections.abc import Callable

from shared.api.objects import Key


class Pacer:
    def __init__(self, per_second: float, release: Callable[[Key], None]) -> None:
        self._gap = 1 / per_second
        self._release = release
        self._waiting: dict[Key, None] = {}  # oldest first
        self._timer: asyncio.TimerHandle | None = None

    def join(self, key: Key) -> None:
        self._waiting[key] = None
        if self._timer is None:
            self._next()

    def leave(self, key: Key) -> None:
        self._waiting.pop(key, None)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _next(self) -> None:
        self._timer = None
        if key := next(iter(self._waiting), None):
            del self._waiting[key]
            self._release(key)
            self._timer = asyncio.get_running_loop().call_later(self._gap, self._next)
