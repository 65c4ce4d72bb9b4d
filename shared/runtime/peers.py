"""What the other services say: their reports, and whether they are alive."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import structlog

from shared.api.objects import Key
from shared.bus import subjects
from shared.bus.connection import BusError, Epoch, Stored
from shared.bus.envelopes import Heartbeat, ReportEnvelope, Unreadable
from shared.bus.feed import Gap, follow
from shared.runtime import metrics
from shared.runtime.context import Context
from shared.runtime.election import takeover_seconds

log = structlog.get_logger()

HEARTBEAT_SECONDS = 2.0
SILENCE_SECONDS = 7.0
_TICK_SECONDS = 0.25
_LONGEST_TICK_SECONDS = 1.0


class Peers:
    def __init__(
        self, context: Context, wake: Callable[[Key], None], wake_all: Callable[[], None]
    ) -> None:
        self._context = context
        self._wake = wake
        self._wake_all = wake_all
        self._epoch: Epoch | None = None
        self._reports: dict[Key, dict[str, ReportEnvelope]] = {}
        # Kept so that wiping the bus does not unready every cluster, but anything replaces them:
        # after an etcd restore, generations do go back.
        self._from_old_epoch: set[tuple[Key, str]] = set()
        self._loaded = False
        self._heard: dict[str, float] = {}
        self._listening_since = self._awake_for = 0.0
        self._clock_read_at = time.monotonic()
        self._announced: object = None
        # Only leaders send heartbeats, and a standby needs time to take over.
        settings = context.settings
        takeover = takeover_seconds(settings.lease_seconds) if settings.leader_election else 0
        self._silence = SILENCE_SECONDS + takeover

    @property
    def connected(self) -> bool:
        return self._context.bus.connected

    def reports(self, key: Key) -> Mapping[str, ReportEnvelope]:
        """By component. The caller compares each one's UID and generation with the owner's."""
        return dict(self._reports.get(key, {}))

    def alive(self, service: str) -> bool | None:
        """None while we have not listened for long enough to tell."""
        now = self._clock()
        too_early = now - self._listening_since < self._silence
        if now - self._heard.get(service, float("-inf")) < self._silence:
            return True if self._loaded or not too_early else None
        return None if too_early else False

    def forget(self, key: Key, uid: str) -> None:
        """Drop the reports on one incarnation. Those on its successor may be here already."""
        held = self._reports.pop(key, {})
        if others := {component: each for component, each in held.items() if each.uid != uid}:
            self._reports[key] = others

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(follow(self._context.bus, [subjects.REPORTS], self))
            tasks.create_task(self._listen())
            while True:
                await asyncio.sleep(_TICK_SECONDS)  # silence makes no event of its own
                self._announce_changes()

    def _clock(self) -> float:
        """Read at each tick. It leaves out time in which this process did not run to hear."""
        before, self._clock_read_at = self._clock_read_at, time.monotonic()
        self._awake_for += min(self._clock_read_at - before, _LONGEST_TICK_SECONDS)
        return self._awake_for

    async def _listen(self) -> None:
        while True:
            await self._context.bus.wait_connected()
            self._listening_since = self._clock()
            with suppress(BusError):
                await self._context.bus.listen(subjects.HEARTBEATS, self._on_heartbeat)
            await asyncio.sleep(0.01)

    def _on_heartbeat(self, data: bytes) -> None:
        with suppress(Unreadable):
            self._heard[Heartbeat.decode(data).service] = self._clock()
            self._announce_changes()

    def _announce_changes(self) -> None:
        verdicts = {service: self.alive(service) for service in (*self._heard, "")}
        if (self.connected, verdicts) != self._announced:
            self._announced = self.connected, verdicts
            self._wake_all()

    def begin(self, epoch: Epoch) -> None:
        if epoch != self._epoch:
            self._epoch = epoch
            self._from_old_epoch = {
                (key, component) for key, held in self._reports.items() for component in held
            }

    def receive(self, message: Stored) -> None:
        try:
            new = ReportEnvelope.decode(message.data)
        except Unreadable as error:
            log.error("cannot read a report", subject=message.subject, error=str(error))
            key = subjects.key_in(message.subject)
            held_reports = self._reports.get(key, {})
            for component in [*held_reports]:
                if subjects.report(component, key) == message.subject:
                    del held_reports[component]  # it has been superseded, by we know not what
            self._wake(key)
            return
        held = self._reports.get(new.key, {}).get(new.component)
        if held and (new.key, new.component) not in self._from_old_epoch and new.is_behind(held):
            message_text = f"{new.component}'s report on {new.key} is older than the one held"
            metrics.stale_refused(self._context.service, "report", message_text)
        elif new != held:
            self._from_old_epoch.discard((new.key, new.component))
            self._reports.setdefault(new.key, {})[new.component] = new
            self._wake(new.key)

    def drained(self) -> None:
        if not self._loaded:
            self._loaded = True
            self._announce_changes()

    def interrupted(self, error: BusError) -> None:
        if isinstance(error, Gap):
            metrics.stale_refused(self._context.service, "gap", str(error))
