"""What a running service is given."""

import asyncio
from dataclasses import dataclass, field

from aiohttp.typedefs import Handler

from shared.bus.cache import Cache
from shared.bus.connection import Bus
from shared.kube.client import Kube
from shared.runtime.settings import Settings

STARTING = "starting"


class Health:
    """Why a service cannot work. While there is a reason it is unready and sends no heartbeat."""

    def __init__(self) -> None:
        self._problems = {"start": STARTING}
        self.able = asyncio.Event()

    @property
    def problems(self) -> list[str]:
        return sorted(set(self._problems.values()))

    def set(self, topic: str, problem: str | None) -> None:
        """Record or clear the problem under `topic`. The first call ends "starting"."""
        self._problems.pop("start", None)
        if problem is None:
            self._problems.pop(topic, None)
        else:
            self._problems[topic] = problem
        (self.able.clear if self._problems else self.able.set)()


class Leadership:
    """Whether this replica may act. It is never taken back: a deposed leader's process ends."""

    def __init__(self, *, held: bool = True) -> None:
        self._begun = asyncio.Event()
        self.problem: str | None = None  # why it cannot take part in the election
        if held:
            self.begin()

    @property
    def held(self) -> bool:
        return self._begun.is_set()

    def begin(self) -> None:
        self._begun.set()

    async def wait(self) -> None:
        await self._begun.wait()


@dataclass(frozen=True)
class Context:
    service: str
    settings: Settings
    kube: Kube
    bus: Bus
    cache: Cache = field(default_factory=Cache)
    health: Health = field(default_factory=Health)
    leadership: Leadership = field(default_factory=Leadership)
    routes: dict[str, Handler] = field(default_factory=dict)  # further GET paths on the HTTP port

    @property
    def problems(self) -> list[str]:
        """Why the service is not ready."""
        if problem := self.bus.problem or self.leadership.problem:
            return [problem]
        # A standby with nothing to keep warm has not started, and is ready to.
        return [each for each in self.health.problems if self.leadership.held or each != STARTING]
