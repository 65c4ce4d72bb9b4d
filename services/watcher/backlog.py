"""One kind's changes between its watch and the bus. Of each object, only the newest is kept."""

import asyncio
import time

from shared.api.objects import Key, Obj, key_of, version_of
from shared.bus.ledger import Change, Ledger

# Every message wakes every service. So in a rush, changes wait a little for their successors.
RUSH = 30  # changes within a second
LINGER_SECONDS = 0.25


class Backlog:
    def __init__(self, ledger: Ledger, *, may_linger: bool) -> None:
        self._ledger = ledger
        self._may_linger = may_linger
        self._changes: dict[Key, Change] = {}
        self._news = asyncio.Event()
        self._closed = False
        self._second, self._count, self._count_before = 0, 0, 0

    def add(self, obj: Obj, *, gone: bool) -> None:
        held = self._changes.get(key := key_of(obj))
        if held is None or version_of(obj) >= version_of(held.obj):
            self._changes.pop(key, None)  # so that they stay in the order of their versions
            self._changes[key] = Change(obj, gone)
        self._tick()
        self._count += 1
        self._news.set()

    def close(self) -> None:
        self._closed = True
        self._news.set()

    async def publish(self) -> None:
        """Return once it is closed and empty."""
        while self._changes or not self._closed:
            await self._news.wait()
            self._tick()
            if self._may_linger and max(self._count, self._count_before) >= RUSH:
                await asyncio.sleep(LINGER_SECONDS)
            self._news.clear()
            changes, self._changes = self._changes, {}
            await self._ledger.publish_changes([*changes.values()])

    def _tick(self) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._count_before = self._count if second == self._second + 1 else 0
            self._second, self._count = second, 0
