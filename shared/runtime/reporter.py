"""Publishes one component's reports, each only when it has changed."""

import itertools
import secrets

from shared.api.objects import Key, Obj, generation_of, key_of, uid_of
from shared.api.phrases import shortened
from shared.api.report import Concern, Report
from shared.bus import subjects
from shared.bus.connection import BusError, Epoch, Overtaken
from shared.bus.envelopes import ReportEnvelope
from shared.bus.feed import scan
from shared.runtime.context import Context

_LONGEST_MESSAGE = 4096
_MOST_CONCERNS = 50


class Reporter:
    def __init__(self, context: Context, component: str) -> None:
        self._context = context
        self._component = component
        self._instance = secrets.token_hex(8)
        self._sequence = itertools.count(1)
        self._standing: dict[Key, tuple[str, int, Report]] = {}
        self._published: set[Key] = set()
        self._stored_at: dict[Key, int] = {}  # the stream sequence of our last report
        self._found: set[Key] = set()  # on the bus, perhaps from an earlier process

    def standing(self, key: Key) -> Report | None:
        return self._standing[key][2] if key in self._standing else None

    def has_reported(self, key: Key) -> bool:
        return key in self._standing or key in self._found

    def doubt_bus(self) -> None:
        """The bus may have lost anything, so each key's next pass publishes again."""
        self._published.clear()

    async def publish(self, owner: Obj, report: Report | None) -> None:
        """None leaves the last report standing, for the generation that it described."""
        key, report = key_of(owner), report and _brief(report)
        if report and self._standing.get(key) != (uid_of(owner), generation_of(owner), report):
            self._standing[key] = uid_of(owner), generation_of(owner), report
            self._published.discard(key)
        if key in self._published or key not in self._standing:
            return
        uid, generation, report = self._standing[key]
        envelope = ReportEnvelope(
            component=self._component,
            namespace=key.namespace,
            name=key.name,
            uid=uid,
            generation=generation,
            instance=self._instance,
            sequence=next(self._sequence),
            report=report,
        )
        self._published.add(key)  # before the await, so that a doubt_bus meanwhile is not lost
        try:
            await self._store(key, envelope.encode())
        except BaseException:
            self._published.discard(key)
            raise

    async def _store(self, key: Key, data: bytes) -> None:
        """A compare-and-swap, so that a report held up on its way cannot land on a later one.

        Its sender, if still running, tries again; one that has been replaced is not there to.
        """
        bus, epoch, subject = (
            self._context.bus,
            self._epoch(),
            subjects.report(self._component, key),
        )
        expected = self._stored_at.get(key, 0)
        while True:
            try:
                self._stored_at[key] = await bus.store(epoch, subject, data, replacing=expected)
                return
            except Overtaken:
                last = await bus.last(epoch, subject)
                expected = last.sequence if last else 0

    async def withdraw(self, key: Key) -> None:
        self._stored_at.pop(key, None)
        self._standing.pop(key, None)
        self._found.discard(key)
        self._published.discard(key)
        await self._context.bus.purge(self._epoch(), subjects.report(self._component, key))

    async def keys_on_bus(self) -> list[Key]:
        found = await scan(self._context.bus, self._epoch(), [subjects.reports(self._component)])
        self._found = {subjects.key_in(subject) for subject in found}
        return list(self._found)

    def _epoch(self) -> Epoch:
        if self._context.cache.epoch is None:
            raise BusError("the bus has not been reached yet")
        return self._context.cache.epoch


def _brief(report: Report) -> Report:
    """A message may quote the spec, and must still fit on the bus and in a status."""

    def few(concerns: tuple[Concern, ...]) -> tuple[Concern, ...]:
        return tuple(
            c.copy_with(message=shortened(c.message, _LONGEST_MESSAGE))
            for c in concerns[:_MOST_CONCERNS]
        )

    return report.copy_with(
        message=shortened(report.message, _LONGEST_MESSAGE),
        degraded=few(report.degraded),
        warnings=few(report.warnings),
    )
