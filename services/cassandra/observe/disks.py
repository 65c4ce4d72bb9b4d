"""How full each member's volumes are, and how fast they fill. It is asked beside the passes."""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

from services.cassandra.model.ring import DiskReading, Space
from shared.api.objects import Obj, uid_of
from shared.api.quantity import MIB
from shared.workloads.pods import address_of, whereabouts

# A member is asked again before writes at this pace could take a quarter of its free space.
FASTEST_WRITES = 50 * MIB
SOONEST_SECONDS = 5.0
USUAL_SECONDS = 55.0  # every second look at an idle ring
SECONDS_PER_MEMBER = 1.0  # a large ring's roomy members are asked less often
FIRST_PATIENCE = 3.0
AT_ONCE = 8
AWAITED = 32  # a pass waits for the first answers of this many members
BELIEVED_SECONDS = 600  # a reading outlasts failures to renew it for this long
# Compactions take space and give it back, so the pace is judged over hours.
TREND_SECONDS = 6 * 3600
TREND_STEP_SECONDS = 300
SHORTEST_TREND_SECONDS = 1800
LEAST_GROWTH = 0.02  # of the volume; less is noise
FILLING = 0.6  # of the volume; below it, a large fleet's small volumes wait for a pass
NEWS = 0.01  # of the volume; a smaller change waits for the next pass

Ask = Callable[[Obj], Awaitable[DiskReading | None]]


@dataclass
class _Member:
    pod: Obj
    mode: str  # what it streamed while it joined says nothing of its pace afterwards
    due: float = 0.0  # until it has been asked
    failing_since: float | None = None
    reading: DiskReading | None = None
    used: deque[tuple[float, int]] = field(default_factory=deque)  # when, and how many bytes

    def note(self, reading: DiskReading | None, now: float) -> None:
        if reading is None:
            self.failing_since = self.failing_since or now
            if now - self.failing_since >= BELIEVED_SECONDS:
                self.reading = None
            return
        sample = now, reading.data.size - reading.data.free
        while self.used and self.used[0][0] < now - TREND_SECONDS:
            self.used.popleft()
        until_full = seconds_until_full([*self.used, sample], reading.data)
        self.reading, self.failing_since = replace(reading, seconds_until_full=until_full), None
        if not self.used or now - self.used[-1][0] >= TREND_STEP_SECONDS:
            self.used.append(sample)


class DiskMeter:
    """Asks one cluster's members, and remembers their answers."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._members: dict[str, _Member] = {}
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.least_pause = 0.0  # between the readings that no pass asks for

    @property
    def readings(self) -> dict[str, DiskReading]:
        return {name: each.reading for name, each in self._members.items() if each.reading}

    @property
    def unasked(self) -> frozenset[str]:
        return frozenset(name for name, each in self._members.items() if not each.due)

    async def follow(self, ask: Ask, running: Mapping[str, tuple[Obj, str]]) -> None:
        """`running` has each pod whose JVM runs, and that member's mode."""
        self._members = {
            name: known
            if (known := self._members.get(name))
            and (uid_of(known.pod), known.mode) == (uid_of(pod), mode)
            and address_of(known.pod) == address_of(pod)
            else _Member(whereabouts(pod), mode)
            for name, (pod, mode) in running.items()
        }
        # A new member's figures then come with the report that it is ready, and not after it.
        if (task := self._begin(ask)) and 0 < len(self.unasked) <= AWAITED:
            await asyncio.wait([task], timeout=FIRST_PATIENCE)

    def close(self) -> None:
        for each in (self._task, self._timer):
            if each:
                each.cancel()

    def _begin(self, ask: Ask) -> asyncio.Task[None] | None:
        if self._task and not self._task.done():
            return None
        now = time.monotonic()
        due = [each for each in self._members.values() if each.due <= now]
        self._task = asyncio.create_task(self._ask_all(ask, due)) if due else None
        return self._task

    async def _ask_all(self, ask: Ask, due: list[_Member]) -> None:
        waiting, is_news = iter(due), False

        async def work() -> None:
            nonlocal is_news
            for member in waiting:
                before = member.reading
                member.note(await ask(member.pod), time.monotonic())
                is_news = is_news or not member.due or _differs(before, member.reading)
                member.due = time.monotonic() + pause_after(member.reading, len(self._members))

        await asyncio.gather(*(work() for _ in range(min(AT_ONCE, len(due)))))
        if is_news:
            self._wake()
        if self._timer:
            self._timer.cancel()
        # An idle ring's passes are too far apart for a volume with little room.
        delays = [
            max(each.due - time.monotonic(), least)
            for each in self._members.values()
            for least in [0 if _is_filling(each.reading) else self.least_pause]
            if max(pause_after(each.reading, 0), least) < USUAL_SECONDS / 2
        ]
        if delays:
            self._timer = asyncio.get_running_loop().call_later(min(delays) + 1, self._begin, ask)


def _is_filling(reading: DiskReading | None) -> bool:
    return reading is not None and reading.data.used_share >= FILLING


def pause_after(reading: DiskReading | None, members: int) -> float:
    usual = max(USUAL_SECONDS, members * SECONDS_PER_MEMBER)
    if reading is None:
        return usual
    return min(usual, max(SOONEST_SECONDS, reading.data.free / 4 / FASTEST_WRITES))


def seconds_until_full(used: list[tuple[float, int]], space: Space) -> float | None:
    times, sizes = zip(*used, strict=True)
    if times[-1] - times[0] < SHORTEST_TREND_SECONDS:
        return None
    pace = statistics.linear_regression(times, sizes).slope
    growth = min(pace * (times[-1] - times[0]), sizes[-1] - sizes[0])
    return space.free / pace if growth >= LEAST_GROWTH * space.size else None


def _differs(before: DiskReading | None, after: DiskReading | None) -> bool:
    if before is None or after is None:
        return before is not after
    return abs(before.data.free - after.data.free) >= NEWS * after.data.size
