"""Turns cache events into passes: coalesced per key, bounded in number, fair between keys."""

import asyncio
import time
from typing import Any

import structlog

from shared.api.kinds import K8SSANDRA, Kind
from shared.api.objects import Key, Obj, generation_of
from shared.bus.connection import BusError
from shared.bus.feed import follow
from shared.runtime import metrics
from shared.runtime.context import Context
from shared.runtime.controller import Controller
from shared.runtime.reconcile import Reconciler
from shared.runtime.slots import Slot, is_behind

log = structlog.get_logger()

_SHUTDOWN_SECONDS = 3


async def run_controllers(context: Context, *controllers: Controller[Any, Any]) -> None:
    """Run until cancelled. The controllers share one cache, which a standby fills as well."""
    kinds = {kind for each in controllers for kind in (each.kind, *each.watches)}
    filters = context.cache.track(sorted(kinds, key=lambda kind: kind.name))
    loops = [_Loop(controller) for controller in controllers]
    context.cache.listeners += loops
    context.health.set("cache", context.cache.problem)
    lag = metrics.EVENT_LAG.labels(context.service)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(follow(context.bus, filters, context.cache, lag.observe))
            for controller in controllers:
                tasks.create_task(controller.keep_warm())
            await context.leadership.wait()
            for loop, controller in zip(loops, controllers, strict=True):
                if context.cache.synced:
                    controller.wake_all()
                tasks.create_task(loop.dispatch())
                tasks.create_task(loop.clear_orphaned_reports())
                tasks.create_task(controller.background())
    finally:
        for controller in controllers:
            controller.queue.close()
            await controller.close()


class _Loop:
    def __init__(self, controller: Controller[Any, Any]) -> None:
        self._controller = controller
        self._context = controller.context
        self._queue = controller.queue
        self._reconciler = Reconciler(controller)
        self._slots = asyncio.Semaphore(self._context.settings.concurrency)
        self._resynced = asyncio.Event()
        depth = metrics.QUEUE_DEPTH.labels(self._context.service, controller.kind.name)
        depth.set_function(lambda: len(self._queue) if self._context.leadership.held else 0)

    async def dispatch(self) -> None:
        passes: set[asyncio.Task[None]] = set()
        try:
            while True:
                await self._slots.acquire()
                task = asyncio.create_task(self._work(await self._queue.take()))
                passes.add(task)
                task.add_done_callback(passes.discard)
        finally:
            if passes:
                await asyncio.wait(passes, timeout=_SHUTDOWN_SECONDS)
            for task in passes:
                task.cancel()
            await asyncio.gather(*passes, return_exceptions=True)

    async def _work(self, key: Key) -> None:
        structlog.contextvars.bind_contextvars(owner=str(key))
        started, again_after = time.monotonic(), None
        slot = Slot(self._slots, self._api_is_behind)
        try:
            if self._in_scope(key):
                again_after = await self._reconciler.run(key)
        finally:
            slot.release()
            self._queue.done(key, again_after, slow=slot.was_given_up)
            metrics.PASS_SECONDS.labels(self._context.service).observe(time.monotonic() - started)

    def _api_is_behind(self) -> bool:
        kube = self._context.kube
        return is_behind(kube.unanswered, kube.latency, self._context.settings.concurrency)

    async def clear_orphaned_reports(self) -> None:
        """Withdraw the reports of owners that went while this service was not running."""
        cache = self._context.cache
        while reporter := self._reconciler.reporter:
            await self._resynced.wait()
            self._resynced.clear()
            try:
                reported = set(await reporter.keys_on_bus())
                for key in filter(self._controller.is_off, reported):
                    self._controller.wake(key)  # its pass replaces what was last said
                for key in reported.difference(cache.keys(self._controller.kind)):
                    if cache.synced and self._in_scope(key) and not reporter.standing(key):
                        await reporter.withdraw(key)
            except BusError as error:
                log.info("old reports stay until the next load", error=str(error))

    def _in_scope(self, key: Key) -> bool:
        namespaces = self._context.settings.namespaces
        return not namespaces or not key.namespace or key.namespace in namespaces

    def changed(self, kind: Kind, key: Key, old: Obj | None, new: Obj | None) -> None:
        if not self._context.leadership.held:
            return  # taking over wakes every key
        controller = self._controller
        for owner in self._reconciler.own_writes.owners_awaiting(kind, key):
            self._queue.add(owner)
        if kind == K8SSANDRA and not controller.reads_cluster_status and _only_status(old, new):
            return
        if kind == controller.kind:
            self._owner_changed(key, old, new)
        elif kind not in controller.watches:
            return
        for obj in filter(None, (old, new)):
            try:
                for owner in controller.keys(kind, obj):
                    self._queue.add(owner)
            except Exception:
                log.exception("cannot tell whom an event wakes", kind=kind.name, name=str(key))

    def _owner_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            self._queue.forget(key)
        if old and new and generation_of(new) > generation_of(old):
            self._queue.add_edited(key)
        else:
            self._queue.add(key)

    def relisted(self) -> None:
        for owner in self._reconciler.own_writes.owners():
            self._queue.add(owner)

    def sync_changed(self) -> None:
        problem = self._context.cache.problem
        self._context.health.set("cache", problem)
        if self is self._context.cache.listeners[0]:
            log.info("cache is not synced" if problem else "cache is synced", why=problem)
        if problem:
            return
        if self._reconciler.reporter:
            self._reconciler.reporter.doubt_bus()
        self._resynced.set()
        self._controller.wake_all()
        for key in self._reconciler.known():
            self._queue.add(key, routine=True)

    def refused(self, check: str, message: str) -> None:
        metrics.stale_refused(self._context.service, check, message)


def _only_status(old: Obj | None, new: Obj | None) -> bool:
    """Whether nothing else differs. Of an oversized object, too little is known to tell."""
    if not old or not new or "spec" not in old or "spec" not in new:
        return False
    unversioned = {"resourceVersion": ""}
    return bool(old["metadata"] | unversioned == new["metadata"] | unversioned)
