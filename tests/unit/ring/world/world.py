"""The parts joined: what the operator observes, how its steps land, and how time passes."""

import copy
from dataclasses import replace

from services.cassandra.model import pods
from services.cassandra.model.commands import StartJob
from services.cassandra.model.ring import Login, NoAnswer, NodeView
from services.cassandra.model.snapshot import CqlFacts, OwnRoles, Snapshot
from services.cassandra.planning import planner
from shared.api import kinds, names
from shared.api.objects import name_of, uid_of
from shared.api.record import DatacenterState, read_record
from shared.api.report import State
from shared.api.steps import Confirm, Create, Delete, Evict, Patch, PatchOwner, Recheck, SetStatus
from shared.kube.ownership import stamped
from tests.unit.ring.world import checks, controllers
from tests.unit.ring.world.cassandra import Cassandra
from tests.unit.ring.world.foreign import Foreign
from tests.unit.ring.world.jobs import Jobs
from tests.unit.ring.world.kubelet import Kubelet
from tests.unit.ring.world.store import Store

CLUSTER = "shop"
LONGEST_SKIP = 300


class World:
    def __init__(self, spec):
        self.store = Store()
        self.cassandra = Cassandra(self.store)
        self.kubelet = Kubelet(self.store, self.cassandra)
        self.jobs = Jobs(self.store, self.cassandra)
        self.foreign = Foreign(self.store, self.cassandra)
        self.helper_image = "ringkeeper:1"
        self.silent = set()  # pods whose management port hangs
        self.report = None
        self.unlocks = set()  # the generations that asked for one
        self.overruns = set()  # the operations that went past the budget
        self.unexplained_restarts = []
        self.log = []
        self._idle = 0
        self.store.create(kinds.K8SSANDRA, {"metadata": {"name": CLUSTER}, "spec": spec})

    @property
    def owner(self):
        return self.store.get(kinds.K8SSANDRA, CLUSTER)

    @property
    def record(self):
        stored = self.store.get(kinds.CONFIG_MAP, names.record_name(CLUSTER))
        return read_record(stored) if stored else None

    def spec(self):
        return copy.deepcopy(self.owner["spec"])

    def apply(self, spec):
        self.store.update(kinds.K8SSANDRA, {**self.owner, "spec": spec})
        if spec.get("unlockNextOperation"):
            self.unlocks.add(self.owner["metadata"]["generation"])

    def add_task(self, kind, **fields):
        name, spec = f"task-{self.store.version}", {"cluster": CLUSTER, "type": kind, **fields}
        self.store.create(kinds.RING_TASK, {"metadata": {"name": name}, "spec": spec})
        return name

    def restore_etcd(self, backup):
        """Cassandra and its disks do not go back, and the operator keeps running."""
        running = self.store.all(kinds.POD)
        self.store.restore(backup)
        for name, pod in running.items():
            restored = self.store.get(kinds.POD, name)
            if not (restored and uid_of(restored) == uid_of(pod) and pods.host_of(restored)):
                self.cassandra.stop(name, cleanly=True)
        self.note("EVENT etcd is restored")

    def note(self, text):
        if not self.log or self.log[-1][1] != text:
            self.log.append((self.store.seconds, text))

    def snapshot(self):
        snapshot = self._snapshot()
        if not self.cassandra.was_joined:
            return snapshot
        # As the observer does: until a datacenter serves, and so takes logins, a seed tells.
        cql, record = snapshot.cql, self.record
        known = record.datacenters.items() if record else ()
        serving = {name for name, each in known if each.state is DatacenterState.SERVING}
        logins = {
            pod: login
            for pod, login in cql.logins.items()
            if self.cassandra.processes[pod].settings.datacenter in serving
        }
        peers = self.foreign.peers()
        if logins:
            return replace(
                snapshot, cql=replace(cql, logins=logins, default_superuser={}, peers=peers)
            )
        seeds = self.foreign.seeds(self.owner["spec"]["cassandra"].get("join", {}).get("seeds", ()))
        told = CqlFacts(dict(self.cassandra.keyspaces), cql.tokens, peers)
        return replace(snapshot, seeds=seeds, cql=told if seeds.surveys else CqlFacts())

    def _snapshot(self):
        store, cassandra = self.store, self.cassandra
        found = store.all(kinds.POD)
        views = {name: self._view(pod) for name, pod in found.items() if pods.is_running(pod)}
        serving = [
            n for n, view in views.items() if isinstance(view, NodeView) and view.serving_cql
        ]
        logins = {True: Login.ACCEPTED, False: Login.REFUSED}
        roles = OwnRoles(
            cassandra.has_operator, "superuser", cassandra.has_superuser, cassandra.default_login
        )
        lost = self.kubelet.lost_hosts
        claimed = [name.removeprefix("data-") for name in store.all(kinds.CLAIM)]
        return Snapshot(
            now=store.now,
            owner=self.owner,
            helper_image=self.helper_image,
            config_maps=store.all(kinds.CONFIG_MAP),
            secrets=store.all(kinds.SECRET),
            services=store.all(kinds.SERVICE),
            budgets=store.all(kinds.BUDGET),
            stateful_sets=store.all(kinds.STATEFUL_SET),
            pods=found,
            claims=store.all(kinds.CLAIM),
            tasks=store.all(kinds.RING_TASK),
            jobs=dict(self.jobs.states),
            views=views,
            lost_hosts=frozenset(name for name, pod in found.items() if pods.host_of(pod) in lost),
            lost_disks=frozenset(
                pod for pod in claimed if (disk := self.kubelet.disk_of(pod)) and disk.host in lost
            ),
            refused_pods={
                pod: "serviceaccount not found"
                for name, each in store.all(kinds.STATEFUL_SET).items()
                for ordinal in range(each["spec"]["replicas"])
                if (pod := f"{name}-{ordinal}") not in found
                and controllers.is_refused(each["spec"])
            },
            cql=CqlFacts(
                tokens={host_id: each.tokens for host_id, each in cassandra.members.items()},
                keyspaces=dict(cassandra.keyspaces) if serving else None,
                logins=dict.fromkeys(serving, Login.ACCEPTED),
                default_superuser=dict.fromkeys(serving, logins[cassandra.default_login]),
                as_operator=cassandra.has_operator,
                roles=roles if serving else None,
            ),
            fresh_passwords=("first", "second"),
        )

    def reconcile(self, crash_after=None):
        """One pass. A crash loses the rest of the plan and every job."""
        plan = planner.plan(self.snapshot())
        checks.check_fenced(plan)
        for step in plan.steps[:crash_after]:
            checks.check_step(self, step)
            if not self._perform(step):
                break
        if crash_after is not None:
            self.jobs.forget()
        elif plan.report:
            self.report = plan.report
            self.note(f"{plan.report.state}/{plan.report.reason}: {plan.report.message}")
            if plan.report.state is State.READY:
                checks.check_ready(self)
        return plan

    def tick(self):
        """A second passes, or ever more while nothing at all happens."""
        before = self.store.version, dict(self.jobs.states)
        self.store.seconds += min(2 ** max(0, self._idle - 2), LONGEST_SKIP)
        self.jobs.run()
        controllers.run_claims(self.store)
        controllers.run_stateful_sets(self.store)
        self.kubelet.run()
        busy = before != (self.store.version, self.jobs.states) or self.cassandra.is_busy()
        self._idle = 0 if busy else self._idle + 1

    def run_until(self, condition, passes=600):
        for _ in range(passes):
            plan = self.reconcile()
            if condition(plan):
                return plan
            if plan.report or not plan.steps:
                self.tick()
        raise AssertionError(f"it never happened:\n{self.story()}")

    def is_settled(self, plan):
        if not plan.report or plan.report.state is not State.READY or plan.steps:
            return False
        return not self.record.maintenance and not self.record.foremost_operation

    def settle(self):
        self.run_until(self.is_settled)
        return self

    def story(self, lines=60):
        return "\n".join(f"{at:>6} {text}" for at, text in self.log[-lines:])

    def _view(self, pod):
        name = name_of(pod)
        if name in self.silent or pods.host_of(pod) in self.kubelet.lost_hosts:
            return NoAnswer("timed out")
        process = self.cassandra.processes.get(name)
        return self.cassandra.view(process) if process else NoAnswer("refused", refused=True)

    def _perform(self, step):
        store = self.store
        if not isinstance(step, Confirm | Recheck):
            self._idle = 0
        match step:
            case StartJob(_, command):
                self.note(f"  {command}")
                self.jobs.start(step)
            case Create(kind, obj, ownership):
                store.create(kind, stamped(obj, obj, ownership, kinds.K8SSANDRA, self.owner))
            case Patch(kind, current, changes, ownership):
                changes = stamped(changes, current, ownership, kinds.K8SSANDRA, self.owner)
                store.patch(kind, name_of(current), changes)
            case Delete(kind, current):
                self.note(f"  delete {kind.name} {name_of(current)}")
                self._delete(step)
            case Evict(pod, dry_run=True):
                return controllers.budget_allows(store, pod)
            case Evict(pod):
                if not controllers.budget_allows(store, pod):
                    return False
                self.note(f"  evict {name_of(pod)}")
                checks.check_disruption(self, name_of(pod))
                store.delete(kinds.POD, name_of(pod))
            case PatchOwner(changes):
                store.patch(kinds.K8SSANDRA, CLUSTER, changes)
            case SetStatus(kind, current, status):
                store.update(kind, {**store.get(kind, name_of(current)), "status": status})
        return True

    def _delete(self, step):
        name = name_of(step.current)
        found = self.store.get(step.kind, name)
        if found is None or uid_of(found) != uid_of(step.current):
            return
        if step.grace_seconds == 0:
            self.store.remove(step.kind, name)
            return
        self.store.delete(step.kind, name)
        if step.kind == kinds.STATEFUL_SET and not step.orphan:
            for pod in self.store.all(kinds.POD):
                if pod.rpartition("-")[0] == name:
                    self.store.delete(kinds.POD, pod)
