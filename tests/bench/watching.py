"""When things happen, as a watch of the API server tells them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import aclosing, asynccontextmanager

from shared.api.kinds import Kind
from shared.api.objects import Obj, version_of
from shared.kube.client import Kube

_WATCH_SECONDS = 600


class Moments(dict[Hashable, float]):
    """The `time.monotonic` at which each fact was first seen."""

    def __init__(self) -> None:
        super().__init__()
        self._news = asyncio.Event()

    def note(self, fact: Hashable) -> None:
        if fact not in self:
            self[fact] = time.monotonic()
            self._news.set()

    async def of(self, fact: Hashable, timeout: float = 120) -> float:
        async with asyncio.timeout(timeout):
            while fact not in self:
                self._news.clear()
                await self._news.wait()
        return self[fact]


@asynccontextmanager
async def watching(
    kube: Kube, namespace: str, handlers: Mapping[Kind, Callable[[Obj], None]]
) -> AsyncIterator[None]:
    """Hand over each object that changes from now on. A watch that breaks fails the block."""
    versions = {kind: (await kube.listing(kind, namespace)).version for kind in handlers}

    async def follow(kind: Kind, version: int) -> None:
        while True:
            events = kube.watch(kind, namespace, version=version, seconds=_WATCH_SECONDS)
            async with aclosing(events):
                async for change, obj in events:
                    version = version_of(obj)
                    if change != "BOOKMARK":
                        handlers[kind](obj)

    async with asyncio.TaskGroup() as tasks:
        watches = [tasks.create_task(follow(*each)) for each in versions.items()]
        yield
        for watch in watches:
            watch.cancel()
