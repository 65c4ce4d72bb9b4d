"""A standby takes a dead leader's place before the aggregator calls the service silent."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

from shared.bus.connection import Bus
from shared.bus.envelopes import Heartbeat
from shared.runtime import Context, Settings
from shared.runtime.context import Leadership
from shared.runtime.election import Election
from shared.runtime.peers import HEARTBEAT_SECONDS, Peers

REQUEST_SECONDS = 0.05


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


class DeadLeadersLease:
    """The leader renews it once more, just after the standby's first look, and then dies."""

    def __init__(self, clock, seconds):
        self.clock, self.seconds, self.died = clock, seconds, None

    async def get(self, *_):
        self.clock.now += REQUEST_SECONDS
        version, self.died = "2" if self.died else "1", self.died or self.clock.now
        spec = {"holderIdentity": "leader", "leaseDurationSeconds": self.seconds}
        return {"metadata": {"uid": "uid", "resourceVersion": version}, "spec": spec}

    async def patch(self, *_):
        return await self.get()


async def takeover_seconds(settings, monkeypatch):
    clock, leadership = Clock(), Leadership(held=False)
    lease = DeadLeadersLease(clock, settings.lease_seconds)
    led_at = []

    async def sleep(seconds):
        if leadership.held:
            led_at.append(clock.now)
            raise asyncio.CancelledError
        clock.now += seconds

    fast = SimpleNamespace(sleep=sleep, timeout=asyncio.timeout)
    monkeypatch.setattr("shared.runtime.election.time", clock)
    monkeypatch.setattr("shared.runtime.election.asyncio", fast)
    bus = Bus("nats://127.0.0.1:1")  # never connected
    context = Context("watcher", settings, lease, bus, leadership=leadership)
    watchdog = SimpleNamespace(allow=lambda *_, **__: None, forget=lambda _: None)
    with suppress(asyncio.CancelledError):
        await Election(context, watchdog).run()
    return led_at[0] - lease.died


@pytest.mark.parametrize("lease_seconds", [2, 10, 60, 600])
async def test_a_takeover_is_no_silence_whatever_the_length_of_the_lease(
    lease_seconds, monkeypatch
):
    settings = Settings(leader_election=True, lease_seconds=lease_seconds)
    gap = HEARTBEAT_SECONDS + await takeover_seconds(settings, monkeypatch)
    clock = Clock()
    monkeypatch.setattr("shared.runtime.peers.time", clock)
    context = Context("aggregator", settings, None, Bus("nats://127.0.0.1:1"))
    peers = Peers(context, lambda _: None, lambda: None)
    peers.drained()
    peers._on_heartbeat(Heartbeat(service="watcher", instance="leader").encode())
    while clock.now < gap:
        clock.now += 0.25
        assert peers.alive("watcher")
    while clock.now < 2 * gap + 10:
        clock.now += 0.25
        verdict = peers.alive("watcher")
    assert verdict is False
