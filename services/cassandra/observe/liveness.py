"""Pinging every member between passes, at a small part of their cost.

Kubernetes takes most of a minute to report a lost node, and never reports a JVM that hangs. A ping
decides nothing: a change in its outcome only brings on a pass.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from shared.api.objects import Key

# With a ping's timeout and those of two passes, a death shows in the status within 30 s.
PERIOD_SECONDS = 16.0
_TURNS = 20  # the members are spread over these, so that few connections are open at once


@dataclass
class _Ring:
    addresses: tuple[str, ...] = ()
    silent: set[str] = field(default_factory=set)


class Liveness:
    def __init__(self, ping: Callable[[str], Awaitable[bool]], wake: Callable[[Key], None]) -> None:
        self._ping = ping
        self._wake = wake
        self._rings: dict[Key, _Ring] = {}

    def follow(self, key: Key, addresses: Iterable[str]) -> None:
        ring = self._rings.setdefault(key, _Ring())
        ring.addresses = tuple(addresses)
        ring.silent.intersection_update(ring.addresses)

    def forget(self, key: Key) -> None:
        self._rings.pop(key, None)

    def all_answer(self, key: Key) -> bool:
        return key in self._rings and not self._rings[key].silent

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for turn in itertools.cycle(range(_TURNS)):
                await asyncio.sleep(PERIOD_SECONDS / _TURNS)
                for key, ring in self._rings.items():
                    for address in ring.addresses:
                        if hash(address) % _TURNS == turn:
                            tasks.create_task(self._check(key, ring, address))

    async def _check(self, key: Key, ring: _Ring, address: str) -> None:
        is_silent = not await self._ping(address)
        if is_silent != (address in ring.silent):
            ring.silent ^= {address}
            self._wake(key)
