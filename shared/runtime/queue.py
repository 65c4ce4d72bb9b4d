"""A queue of keys: each is queued once however often it is woken, and has one pass at a time."""

import asyncio
import heapq
import time
from functools import partial

from shared.api.objects import Key
from shared.runtime.pacer import Pacer

# Seconds by which a key's place in the queue is moved. Unlike a priority, that starves nobody.
_EDIT_HEAD_START = 30.0
_ROUTINE_HANDICAP = 2.0
_SLOW_HANDICAP = 10.0
_EDIT_SECONDS = 5.0  # for which the passes that carry an edit through keep its head start
# For timers shorter than so many seconds, how many are served each second. Owners that are stalled
# have a line of their own, so that they hold up none that is at work.
PACES = {1.0: 25, 3.0: 10}
# A timer this long is an owner's at rest, where events tell of nearly all that can happen.
RESTING_SECONDS, RESTING_PACE = 20.0, 8


class WorkQueue:
    def __init__(self) -> None:
        self._heap: list[tuple[float, Key]] = []
        self._queued: dict[Key, float] = {}
        self._running: set[Key] = set()
        self._woken_while_running: set[Key] = set()
        self._slow: set[Key] = set()
        self._edited_at: dict[Key, float] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._pacers = {below: Pacer(pace, self.add) for below, pace in PACES.items()}
        self._resting = Pacer(RESTING_PACE, partial(self.add, routine=True))
        self._not_empty = asyncio.Event()

    def __len__(self) -> int:
        return len(self._queued)

    def add(self, key: Key, routine: bool = False) -> None:
        if key in self._running:
            self._woken_while_running.add(key)
            return
        now = time.monotonic()
        if key in self._edited_at and now - self._edited_at[key] < _EDIT_SECONDS:
            rank = now - _EDIT_HEAD_START
        else:
            self._edited_at.pop(key, None)
            rank = now + (_SLOW_HANDICAP if key in self._slow else _ROUTINE_HANDICAP * routine)
        if rank < self._queued.get(key, float("inf")):
            self._queued[key] = rank
            heapq.heappush(self._heap, (rank, key))
            self._not_empty.set()

    def add_edited(self, key: Key) -> None:
        """Its spec has changed, so someone is waiting."""
        self._edited_at[key] = time.monotonic()
        self.add(key)

    def forget(self, key: Key) -> None:
        self._edited_at.pop(key, None)

    async def take(self) -> Key:
        while True:
            while self._heap:
                rank, key = heapq.heappop(self._heap)
                if self._queued.get(key) == rank:
                    del self._queued[key]
                    self._running.add(key)
                    for pacer in (*self._pacers.values(), self._resting):
                        pacer.leave(key)
                    if timer := self._timers.pop(key, None):
                        timer.cancel()
                    return key
            self._not_empty.clear()
            await self._not_empty.wait()

    def done(self, key: Key, again_after: float | None = None, *, slow: bool = False) -> None:
        self._running.remove(key)
        (self._slow.add if slow else self._slow.discard)(key)
        if key in self._woken_while_running:
            self._woken_while_running.remove(key)
            self.add(key)
        elif again_after is not None:
            lines = (pacer.join for below, pacer in self._pacers.items() if again_after < below)
            wake = next(lines, partial(self.add, routine=True))
            if again_after >= RESTING_SECONDS:
                wake = self._resting.join
            self._timers[key] = asyncio.get_running_loop().call_later(again_after, wake, key)

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        for pacer in (*self._pacers.values(), self._resting):
            pacer.close()
