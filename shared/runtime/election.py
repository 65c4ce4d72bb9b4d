"""Chooses the one replica of a service that acts, through the Lease `ringkeeper-<service>`.

No two clocks are compared. A standby waits a whole lease from when it last saw the Lease change;
the leader stops sooner than that after it last sent a renewal that succeeded. Every write is
conditional on the version that was judged, so a read from the past elects nobody.
"""

import asyncio
import math
import time
from contextlib import suppress
from datetime import UTC, datetime

import structlog

from shared.api.kinds import LEASE
from shared.api.objects import Key, Obj, annotations_of, uid_of, version_of
from shared.kube.errors import Conflict, KubeError, NotFound
from shared.runtime.context import Context
from shared.runtime.watchdog import Watchdog

log = structlog.get_logger()

# A leader that has long been without NATS says so, and a standby that has NATS takes its place.
CUT_OFF = "ringkeeper.dev/cut-off-from-nats"

# Fractions of the lease's duration.
_POLL = 0.1
_RENEW = 0.2
_REQUEST = 0.3
_ACT = 0.8  # the rest is for requests that are on their way, and for clocks that run unevenly


def takeover_seconds(lease_seconds: float) -> float:
    """How long a dead leader can go unreplaced.

    A standby may see the last renewal one look late, and the lease's end one look late again.
    """
    return lease_seconds * (1 + 2 * _POLL)


class Election:
    def __init__(self, context: Context, watchdog: Watchdog) -> None:
        self._context = context
        self._watchdog = watchdog
        self._identity = context.settings.identity
        self._seconds = context.settings.lease_seconds
        self._key = Key(context.settings.namespace, f"ringkeeper-{context.service}")
        self._lease: Obj | None = None  # as last seen
        self._term: str | None = None  # our acquireTime, once we hold it
        self._others_stop_at = -math.inf
        self._bus_state = False, time.monotonic()  # connected, and since when

    async def run(self) -> None:
        """Cancel it only after the service has stopped: that hands the Lease over."""
        structlog.contextvars.bind_contextvars(service=self._context.service)
        leadership = self._context.leadership
        try:
            while True:
                await self._attempt()
                if self._term and not leadership.held and time.monotonic() >= self._others_stop_at:
                    log.info("leading", identity=self._identity)
                    leadership.begin()
                await asyncio.sleep(self._seconds * (_RENEW if leadership.held else _POLL))
        finally:
            if leadership.held:
                with suppress(KubeError, TimeoutError):
                    await self._release()

    async def _attempt(self) -> None:
        problem = None
        try:
            async with asyncio.timeout(self._seconds * _REQUEST):
                await (self._renew() if self._term else self._campaign())
        except Conflict:
            pass  # another replica was quicker
        except (KubeError, TimeoutError) as error:
            problem = f"cannot use Lease {self._key}: {str(error) or 'timed out'}"
            if problem != self._context.leadership.problem:
                log.warning("cannot use the Lease", error=problem)
        self._context.leadership.problem = problem

    async def _campaign(self) -> None:
        kube, connected_for = self._context.kube, self._bus_for(connected=True)
        # Applying no field changes no Lease, and unlike a POST it can be granted for one name.
        empty = {"metadata": {"namespace": self._key.namespace, "name": self._key.name}}
        lease = await kube.get(LEASE, self._key) or await kube.apply(LEASE, empty)
        self._note(lease)
        relieves = CUT_OFF in annotations_of(lease) and connected_for >= self._seconds
        if time.monotonic() >= self._others_stop_at or relieves:
            term = _now()
            transitions = _spec(lease).get("leaseTransitions", -1) + 1
            await self._hold({"acquireTime": term, "leaseTransitions": transitions})
            self._term = term

    def _note(self, lease: Obj) -> None:
        before, self._lease = self._lease, lease
        if before and version_of(before) == version_of(lease):
            return
        holder = _spec(lease).get("holderIdentity")
        if holder and holder != self._identity:
            duration = _spec(lease).get("leaseDurationSeconds") or self._seconds
            self._others_stop_at = time.monotonic() + duration
        elif not holder and before and uid_of(before) == uid_of(lease):
            self._others_stop_at = -math.inf  # released
        elif not holder and before:
            # Deleted under its holder, which learns of that only when it next renews.
            self._others_stop_at = time.monotonic() + self._seconds

    async def _renew(self) -> None:
        try:
            await self._hold({})
        except (Conflict, NotFound):
            # A renewal whose answer was lost moves the version too.
            if not await self._still_ours():
                self._watchdog.end(self._context.service, "its Lease was taken or deleted")
            await self._hold({})

    async def _hold(self, fields: Obj) -> None:
        sent = time.monotonic()
        cut_off = self._bus_for(connected=False) >= self._seconds
        ours = {"holderIdentity": self._identity, "leaseDurationSeconds": self._seconds}
        await self._write({**ours, "renewTime": _now(), **fields}, cut_off=cut_off)
        self._watchdog.allow(self._context.service, until=sent + self._seconds * _ACT)

    async def _release(self) -> None:
        async with asyncio.timeout(self._seconds * _REQUEST):
            if await self._still_ours():
                await self._write({"holderIdentity": None}, cut_off=False)
        self._watchdog.forget(self._context.service)

    async def _still_ours(self) -> bool:
        self._lease = await self._context.kube.get(LEASE, self._key)
        spec = _spec(self._lease or {})
        return (spec.get("holderIdentity"), spec.get("acquireTime")) == (self._identity, self._term)

    async def _write(self, spec: Obj, *, cut_off: bool) -> None:
        assert self._lease is not None
        metadata = {
            "resourceVersion": self._lease["metadata"]["resourceVersion"],
            "annotations": {CUT_OFF: "true" if cut_off else None},
        }
        changes = {"metadata": metadata, "spec": spec}
        self._lease = await self._context.kube.patch(LEASE, self._key, changes)

    def _bus_for(self, *, connected: bool) -> float:
        """For how many seconds the bus has been in this state."""
        if self._context.bus.connected != self._bus_state[0]:
            self._bus_state = self._context.bus.connected, time.monotonic()
        state, since = self._bus_state
        return time.monotonic() - since if state == connected else 0


def _spec(lease: Obj) -> Obj:
    return lease.get("spec") or {}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
