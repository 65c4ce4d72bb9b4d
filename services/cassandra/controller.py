"""The controller of rings: it joins the observer, the planner and the jobs."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import aiohttp

from services.cassandra.clients.access import direct
from services.cassandra.clients.exporter import ping
from services.cassandra.data.observations import Observation, Observations
from services.cassandra.execute.jobs import Jobs
from services.cassandra.model.commands import StartJob
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.model.writes import Write
from services.cassandra.network.planner import is_wanted, policy_name
from services.cassandra.observe.liveness import Liveness
from services.cassandra.observe.login_secrets import UNWATCHED_SECONDS
from services.cassandra.observe.observer import OBSERVED_KINDS, Observer, record_in
from services.cassandra.observe.views import LARGE_RING
from services.cassandra.planning import planner
from services.cassandra.planning.accepted_spec import SPEC_KEY
from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.labels import MACHINE_POOL
from shared.api.medusa import NETWORK_POLICY
from shared.api.objects import Key, Obj, generation_of, has_condition, key_of, labels_of, name_of
from shared.api.report import Report, State
from shared.api.steps import Confirm, KubeStep, Patch, Plan, Recheck
from shared.bus.cache import Oversized
from shared.kube.errors import KubeError
from shared.runtime.compute import compute
from shared.runtime.context import Context
from shared.runtime.controller import Controller
from shared.workloads.pods import address_of

# Spans the polls of a cluster at work. An idle one's connections would only hold 25 KiB each.
_KEEPALIVE_SECONDS = planner.STALLED_POLL + 1
# How many idle rings are looked at each second, of those for which pings and events suffice.
IDLE_PACE = 2
_CONVERGED_KINDS = (
    *(kinds.BUDGET, kinds.CLAIM, kinds.CONFIG_MAP, kinds.POD),
    *(kinds.SECRET, kinds.SERVICE, kinds.STATEFUL_SET),
)


@dataclass
class _Memory:
    """What is kept of a cluster between passes. Losing it loses nothing but time."""

    observer: Observer
    jobs: Jobs
    observed: bool = False
    generation: int = 0
    early: tuple[Snapshot, Plan[StartJob]] | None = None  # from observe to plan
    at_rest: Report | None = None  # a large ring's last report, if there was nothing to do
    is_doubted: bool = False  # a ping's outcome has changed since the last pass began
    least_pause: float = 0.0  # before the next pass, if there is nothing to do


class RingController(Controller[Snapshot, StartJob]):
    component = "cassandra"
    watches = (*OBSERVED_KINDS, kinds.ROLE, NETWORK_POLICY)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # No limit, or one cluster's hung nodes would use up the connections of all.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS)
        self._session = aiohttp.ClientSession(connector=connector)
        self._memories: dict[Key, _Memory] = {}
        self.observations = Observations(context.cache, look_again=self.wake)
        self._liveness = Liveness(ping, self._ask_everyone)

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        if kind == kinds.ROLE:  # only the first needs a look at the ring
            return [key for key in super().keys(kind, obj) if not self._is_observed(key)]
        if kind != kinds.NODE:
            return super().keys(kind, obj)
        owners = self.context.cache.list(self.kind) if MACHINE_POOL in labels_of(obj) else ()
        return [key_of(owner) for owner in owners if _has_machines(owner)]

    async def observe(self, owner: Obj) -> Snapshot:
        key = key_of(owner)
        memory = self._memories.get(key) or self._remember(key)
        can_wait = not (self._has_data(key) or _has_deadlines(owner))
        memory.least_pause = len(self._memories) / IDLE_PACE if can_wait else 0
        memory.observer.disks.least_pause = memory.least_pause
        is_doubted, memory.is_doubted = memory.is_doubted, False
        recoveries = self.context.cache.recoveries(key.namespace)

        async def cached(kind: Kind) -> Sequence[Obj]:
            if kind == kinds.NODE:
                nodes = self.context.cache.list(kind) if _has_machines(owner) else ()
                return [each for each in nodes if MACHINE_POOL in labels_of(each)]
            return self.context.cache.of_cluster(kind, key.namespace, key.name)

        # Jobs are read before the ring, so that the views are never older than a job's result.
        jobs = memory.jobs.states()
        inputs = owner, cached, self.context.settings.helper_image, jobs
        edited, memory.generation = memory.generation != generation_of(owner), generation_of(owner)
        if edited and (recalled := await memory.observer.recall(*inputs)):
            plan = await compute(lambda: planner.plan(recalled))
            if needs_no_ring(plan):
                memory.early = recalled, plan
                return recalled

        async def look(*, at_rest: bool) -> Snapshot:
            snapshot = await memory.observer.observe(*inputs, at_rest=at_rest)
            policies = map(name_of, await cached(NETWORK_POLICY))
            lacking = is_wanted(owner) and policy_name(key.name) not in policies
            return replace(snapshot, lacks_network_policy=True) if lacking else snapshot

        # The controllers of keyspaces and roles take steps on this snapshot too.
        needs_all = edited or is_doubted or self._has_data(key)
        snapshot = await look(at_rest=bool(memory.at_rest) and not needs_all)
        self._liveness.follow(key, filter(None, map(address_of, snapshot.pods.values())))
        if _has_outsiders(snapshot) or not self._liveness.all_answer(key):
            memory.least_pause = 0
        if not memory.observer.asked_all:
            plan = await compute(lambda: planner.plan(snapshot))
            if _resting_report(plan) == memory.at_rest and not self._has_data(key):
                memory.early = snapshot, plan
            else:
                snapshot = await look(at_rest=False)
        # A snapshot is large, so it is kept only where a keyspace or a role will ask for it.
        memory.observed = self._has_data(key)
        if memory.observed:
            observation = Observation(snapshot, memory.observer.access, recoveries)
            # As costly as a plan, and its readers would work it out on the event loop.
            await compute(lambda: observation.state and observation.state.cql_contact)
            self.observations.note(observation)
        else:
            self.observations.forget(key)
        return snapshot

    def plan(self, snapshot: Snapshot) -> Plan[StartJob]:
        memory = self._memories[key_of(snapshot.owner)]
        early, memory.early = memory.early, None
        plan = early[1] if early and early[0] is snapshot else planner.plan(snapshot)
        resting = _resting_report(plan)
        memory.at_rest = resting if len(snapshot.pods) > LARGE_RING else None
        if resting and memory.least_pause > planner.IDLE_POLL:
            return replace(plan, wake_after=memory.least_pause)
        return plan

    async def perform(self, step: StartJob, snapshot: Snapshot) -> None:
        memory = self._memories[key_of(snapshot.owner)]
        assert memory.observer.access is not None
        memory.jobs.start(step, snapshot, memory.observer.access)

    def accepted(self, step: KubeStep, result: Obj, snapshot: Snapshot) -> None:
        if isinstance(step, Patch) and step.kind in _CONVERGED_KINDS:
            self._memories[key_of(snapshot.owner)].observer.writes.accepted(step, result)

    def refused(self, step: KubeStep, reason: str, message: str, snapshot: Snapshot) -> None:
        if isinstance(step, Write | Confirm):
            self._memories[key_of(snapshot.owner)].observer.writes.refused(step, reason, message)

    async def background(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._liveness.run())
            tasks.create_task(self._reread_superusers())

    async def _reread_superusers(self) -> None:
        """A superuser's Secret is read more often than an idle ring is looked at."""
        while True:
            await asyncio.sleep(UNWATCHED_SECONDS)
            for key, memory in list(self._memories.items()):
                with suppress(KubeError):  # the next pass meets it too, and reports it
                    if await memory.observer.keyring.logins.has_news():
                        self.wake(key)

    def forget(self, key: Key) -> None:
        self.observations.forget(key)
        self._liveness.forget(key)
        if memory := self._memories.pop(key, None):
            memory.jobs.close()
            memory.observer.close()

    async def close(self) -> None:
        for key in list(self._memories):
            self.forget(key)
        await self._session.close()

    def _ask_everyone(self, key: Key) -> None:
        if memory := self._memories.get(key):
            memory.is_doubted = True
            self.wake(key)

    def _has_data(self, key: Key) -> bool:
        return any(self.context.cache.has_any(kind, key) for kind in (kinds.KEYSPACE, kinds.ROLE))

    def _is_observed(self, key: Key) -> bool:
        return key in self._memories and self._memories[key].observed

    def _seems_ready(self, host: str) -> bool:
        with suppress(Oversized):
            node = self.context.cache.get(kinds.NODE, Key("", host))
            return node is not None and has_condition(node, "Ready")
        return False

    def _remember(self, key: Key) -> _Memory:
        async def others(kind: Kind, cluster: str) -> Sequence[Obj]:
            with suppress(Oversized):
                return self.context.cache.of_cluster(kind, key.namespace, cluster)
            return ()

        observer = Observer(
            self.context.kube,
            self._session,
            direct,
            others,
            lambda: self.wake(key),
            self._seems_ready,
        )

        def job_finished() -> None:
            observer.probes.doubt()
            observer.keyring.logins.doubt()
            self.wake(key)

        jobs = Jobs(self.context.kube, job_finished, self.context.settings.truncate_seconds)
        self._memories[key] = _Memory(observer, jobs)
        return self._memories[key]


def needs_no_ring(plan: Plan[StartJob]) -> bool:
    """Whether it only patches Services or the budget, which follow from the spec and the record.

    Such an edit need not wait for the slowest member's answer. It claims no readiness, and its
    writes bring on a pass that does ask.
    """
    changes = [s for s in plan.steps if not (isinstance(s, Recheck) or _only_accepts_the_spec(s))]
    return (
        bool(changes)
        and all(isinstance(s, Patch) and s.kind in (kinds.SERVICE, kinds.BUDGET) for s in changes)
        and (plan.report is None or plan.report.state is State.RECONCILING)
    )


def _resting_report(plan: Plan[StartJob]) -> Report | None:
    """Without the disks' figures and findings, which change while the members stay as they are."""
    is_idle = not plan.steps and plan.wake_after == planner.IDLE_POLL
    if is_idle and plan.report and plan.report.state is State.READY:
        return plan.report.copy_with(disks=None, checkup=None)
    return None


def _only_accepts_the_spec(step: object) -> bool:
    if not isinstance(step, Patch):
        return False
    return not step.changes or step.changes.get("data", {}).keys() == {SPEC_KEY}


def _has_deadlines(owner: Obj) -> bool:
    """Whether a window may open, or a volume need to grow, with no event to tell of it."""
    cassandra = owner["spec"]["cassandra"]
    datacenters = cassandra["datacenters"]
    racks = (rack for each in datacenters for rack in each.get("racks", ()))
    grows = any("maxSize" in each.get("storage", {}) for each in (cassandra, *datacenters, *racks))
    return grows or bool(owner["spec"].get("maintenanceWindows"))


def _has_outsiders(snapshot: Snapshot) -> bool:
    """Only a pass hears from another site, or finds that a load balancer's address has changed."""
    record = record_in(snapshot)
    return bool(snapshot.balancer_names or (record and record.shares_ring))


def _has_machines(owner: Obj) -> bool:
    """One that is too large for the bus is listed without its spec, and so may have."""
    if "spec" not in owner:
        return True
    return any("machines" in each for each in owner["spec"]["cassandra"]["datacenters"])
