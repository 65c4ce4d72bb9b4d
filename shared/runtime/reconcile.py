"""One pass for one owner: observe, plan, check, apply, report. No failure leaves its key."""

import asyncio
import random
import time
from dataclasses import dataclass, field
from typing import Any

import structlog

from shared.api.kinds import K8SSANDRA
from shared.api.objects import Key, Obj, is_deleting, key_of, uid_of
from shared.api.outline import refusal_of, within_limits
from shared.api.phrases import shortened
from shared.api.report import Report, State
from shared.api.steps import Confirm, KubeStep, PatchOwner, Plan, Recheck
from shared.bus.cache import Oversized
from shared.bus.connection import BusError
from shared.kube.destruction import DestructionRefused
from shared.kube.errors import KubeError, Rejected
from shared.kube.fence import BudgetClosed, Fence, NameTaken, Stale
from shared.runtime import compute, metrics
from shared.runtime.backoff import Backoff
from shared.runtime.controller import Controller
from shared.runtime.own_writes import OwnWrites
from shared.runtime.refusal import refuse
from shared.runtime.reporter import Reporter

log = structlog.get_logger()

PASS_SECONDS = 300.0  # longer work belongs in a background job
OWN_WRITE_SECONDS = 2.0  # waiting for an own write is ordinary until it has taken this long
FAILING_SECONDS = 5.0  # a shorter run of failures is a blip, and leaves the report standing
STALE_SECONDS = 15.0
# An owner whose pass took more processor time than this rests for as long again.
COSTLY_SECONDS = 0.5
_DISABLED = Report(state=State.READY, reason="Disabled", message="Nothing is left to remove.")
_LONGEST_REFUSAL = 1000

_RETRY = {
    "stale": Backoff(0.1, 5),
    "budget": Backoff(0.2, 3),
    "stalled": Backoff(0.5, 10),
    "failed": Backoff(0.25, 30),
}


@dataclass
class _Streak:
    """Consecutive passes that ended in the same way."""

    outcome: str
    count: int = 0
    since: float = field(default_factory=time.monotonic)

    def has_lasted(self, seconds: float) -> bool:
        return self.count >= 3 and time.monotonic() - self.since >= seconds


class Reconciler:
    def __init__(self, controller: Controller[Any, Any]) -> None:
        self._controller = controller
        self._context = context = controller.context
        self._owners: dict[Key, Obj] = {}
        self._streaks: dict[Key, _Streak] = {}
        self._wrote_at: dict[Key, float] = {}
        self._rests_until: dict[Key, float] = {}
        self._slow: set[Key] = set()
        self.own_writes = OwnWrites(context.cache)
        self.reporter = Reporter(context, controller.component) if controller.component else None

    def known(self) -> list[Key]:
        return list(self._owners)

    async def run(self, key: Key) -> float | None:
        """Return the seconds until the next pass, or None to wait for a change."""
        if not self._context.cache.synced and not self._controller.writes_only_owner:
            return None  # becoming synced wakes every key
        if (rest := self._rests_until.get(key, 0) - time.monotonic()) > 0:
            return rest
        compute.cost.set(cost := compute.Cost(was_slow=key in self._slow))
        try:
            return await self._try_pass(key)
        finally:
            if cost.seconds:  # a pass that only waits for its own writes plans nothing
                is_slow = cost.seconds > compute.PATIENCE_SECONDS
                (self._slow.add if is_slow else self._slow.discard)(key)
            if cost.seconds > COSTLY_SECONDS:
                self._rests_until[key] = time.monotonic() + cost.seconds

    async def _try_pass(self, key: Key) -> float | None:
        try:
            async with asyncio.timeout(PASS_SECONDS):
                return await self._pass(key)
        except Stale as refusal:
            metrics.stale_refused(self._context.service, refusal.check, str(refusal))
            streak = self._count(key, "stale")
            if streak.has_lasted(STALE_SECONDS):
                message = f"Waiting for a current view of Kubernetes: {refusal}."
                await self._try_report(key, State.RECONCILING, "StaleView", message)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            expected = isinstance(error, KubeError | BusError | Oversized)
            log.error("reconcile failed", error=cause, exc_info=not expected)
            streak = self._count(key, "failed")
            if streak.has_lasted(FAILING_SECONDS):
                message = f"Retrying after repeated failures. The last was {cause}"
                await self._try_report(key, State.STALLED, "ReconcileFailed", message)
        return _RETRY[streak.outcome].after(streak.count)

    async def _pass(self, key: Key) -> float | None:
        unseen = self.own_writes.unseen(key)
        if unseen and not self._controller.writes_only_owner:
            patience = self._wrote_at[key] + OWN_WRITE_SECONDS - time.monotonic()
            if patience > 0:
                return patience  # a fallback: the write's own event wakes the key
            about = f"{unseen.kind.name} {key_of(unseen.obj)}"
            raise Stale("own_write", f"the cache does not yet show our write to {about}")
        cache = self._context.cache
        epoch, recoveries = cache.epoch, cache.recoveries(key.namespace)
        owner = await self._read_owner(key, behind=unseen is not None)
        if key in self._owners and (owner is None or uid_of(owner) != uid_of(self._owners[key])):
            await self._retire(key)
        if owner is None:
            self._streaks.pop(key, None)
            return None
        self._owners[key] = {"metadata": owner["metadata"]}
        snapshot, plan = await self._plan(owner)
        fence = Fence(self._context.kube, self._controller.kind, owner)
        try:
            outcome, report = await self._apply(plan, snapshot, fence, key, recoveries)
        finally:
            if fence.written:
                self.own_writes.expect(key, epoch, fence.written)
                self._wrote_at[key] = time.monotonic()
        if self.reporter:
            # The last report may be of a refusal, which would stand for ever.
            is_over = self.reporter.has_reported(key) and self._controller.is_off(key)
            await self.reporter.publish(owner, report or (_DISABLED if is_over else None))
        return self._next_pass(key, outcome, plan.wake_after)

    async def _plan(self, owner: Obj) -> tuple[object, Plan[Any]]:
        """A resource that is past the limits is planned for only so that it can be deleted."""
        controller, refusal = self._controller, refusal_of(owner)
        if refusal and not is_deleting(owner) and not controller.reads_refused_owners:
            return None, refuse(controller.kind, owner, refusal)
        namespace = key_of(owner).namespace
        if controller.kind == K8SSANDRA and self._context.cache.lacks_secrets(namespace):
            about = f"bind rights in namespace {namespace} and list its Secrets; its log says why"
            raise Stale("outage", f"the watcher has yet to {about}")
        snapshot = await controller.observe(owner)
        return snapshot, await compute.compute(lambda: controller.plan(snapshot))

    async def _read_owner(self, key: Key, *, behind: bool) -> Obj | None:
        cache, kind = self._context.cache, self._controller.kind
        try:
            owner = cache.get(kind, key)
        except Oversized as error:
            if not refusal_of(error.part) or is_deleting(error.part):
                return await self._read_live(key)
            owner = error.part
        doubtful = behind or owner is None or not cache.synced or key in self._streaks
        if doubtful and self._controller.writes_only_owner:
            return await self._read_live(key)
        return owner

    async def _read_live(self, key: Key) -> Obj | None:
        kind = self._controller.kind
        owner = await self._context.kube.get(kind, key)
        return owner and within_limits(kind, owner)

    async def _apply(
        self, plan: Plan[Any], snapshot: object, fence: Fence, key: Key, recoveries: int
    ) -> tuple[str, Report | None]:
        if plan.steps and not self._controller.writes_only_owner:
            await fence.check_owner()
            if doubt := self._doubt(key, recoveries):
                raise Stale("outage", doubt)
        target: dict[str, str] = {}
        try:
            for step in plan.steps:
                of_owner = {"kind": self._controller.kind.name, "name": key.name}
                target = of_owner if isinstance(step, PatchOwner) else _target(step)
                if isinstance(step, KubeStep):
                    await self._write(step, snapshot, fence)
                else:
                    await fence.check_destruction(step)
                    await self._controller.perform(step, snapshot)
                metrics.STEPS.labels(self._context.service, type(step).__name__).inc()
                routine = self._controller.writes_only_owner or isinstance(step, Confirm | Recheck)
                level = log.debug if routine else log.info
                level("step done", step=type(step).__name__, **target)
        except BudgetClosed:
            return "budget", plan.report
        except (NameTaken, Rejected, DestructionRefused) as error:
            reason = error.reason if isinstance(error, DestructionRefused) else _reason_of(error)
            message = _refusal_of(error, target)
            log.warning("stalled", reason=reason, detail=message)
            self._controller.refusals[key] = shortened(message, _LONGEST_REFUSAL)
            return "stalled", self._amended(key, plan.report, State.STALLED, reason, message)
        if self._controller.refusals.pop(key, None):
            self._controller.wake(key)
        return "done", plan.report

    async def _write(self, step: KubeStep, snapshot: object, fence: Fence) -> None:
        before = len(fence.written)
        try:
            await fence.apply(step)
        except (NameTaken, Rejected) as error:
            message = _refusal_of(error, _target(step))
            self._controller.refused(step, _reason_of(error), message, snapshot)
            raise
        if len(fence.written) > before:
            self._controller.accepted(step, fence.written[-1].obj, snapshot)

    def _doubt(self, key: Key, recoveries: int) -> str | None:
        """Why a plan may rest on writes that etcd has lost. `recoveries` is from before it."""
        cache = self._context.cache
        # The end of a doubt does nothing for a plan that was made under it.
        if not cache.synced or cache.recoveries(key.namespace) != recoveries:
            return "the cache lost the bus or the API server while the plan was being made"
        kind = cache.doubted(key.namespace)
        return kind and f"the watcher has yet to list {kind} again after an outage"

    def _next_pass(self, key: Key, outcome: str, wake_after: float | None) -> float | None:
        streak = self._count(key, outcome)
        # Jitter spreads out the clusters that one restart has woken together.
        pauses = [] if wake_after is None else [wake_after * random.uniform(1, 1.1)]
        if outcome in _RETRY:
            pauses.append(_RETRY[outcome].after(streak.count))
        if not self._controller.writes_only_owner and self.own_writes.unseen(key):
            pauses.append(OWN_WRITE_SECONDS)
        return min(pauses, default=None)

    async def _retire(self, key: Key) -> None:
        self._controller.retire(self._owners[key])
        self._controller.refusals.pop(key, None)
        self.own_writes.forget(key)
        if self.reporter:
            await self.reporter.withdraw(key)
        for memory in (self._owners, self._streaks, self._wrote_at, self._rests_until):
            memory.pop(key, None)
        self._slow.discard(key)

    def _count(self, key: Key, outcome: str) -> _Streak:
        metrics.PASSES.labels(self._context.service, outcome).inc()
        streak = self._streaks.pop(key, None)
        if streak is None or streak.outcome != outcome:
            streak = _Streak(outcome)
        streak.count += 1
        if outcome != "done":
            self._streaks[key] = streak
        return streak

    def _amended(
        self, key: Key, planned: Report | None, state: State, reason: str, message: str
    ) -> Report:
        verdict = Report(state=state, reason=reason, message=message)
        base = planned or (self.reporter and self.reporter.standing(key)) or verdict
        return base.model_copy(update=verdict.model_dump(exclude_unset=True))

    async def _try_report(self, key: Key, state: State, reason: str, message: str) -> None:
        if self.reporter and key in self._owners:
            report = self._amended(key, None, state, reason, message)
            try:
                await self.reporter.publish(self._owners[key], report)
            except BusError as error:
                log.warning("cannot publish a report", error=str(error))


def _reason_of(error: NameTaken | Rejected) -> str:
    return "NameTaken" if isinstance(error, NameTaken) else "Rejected"


def _refusal_of(error: Exception, target: dict[str, str]) -> str:
    """A webhook's own words need not say what it has refused."""
    if isinstance(error, Rejected) and target.get("name", "") not in str(error):
        return f"A write to {target['kind']} {target['name']} is refused: {error}"
    return str(error)


def _target(step: object) -> dict[str, str]:
    """Names for the log. A step's contents may be secret."""
    if not isinstance(step, KubeStep):
        return {}
    obj = getattr(step, "current", None) or getattr(step, "obj", None) or getattr(step, "pod", None)
    if obj is None:
        return {}
    kind = getattr(step, "kind", None)
    return {"kind": kind.name if kind else "Pod", "name": obj["metadata"].get("name", "")}
