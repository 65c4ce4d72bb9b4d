"""The planner's world with sidecars added."""

from dataclasses import replace

from services.cassandra.model import commands
from services.cassandra.model.commands import Inspection, Job
from services.cassandra.model.ring import WorkType
from shared.api import kinds, node
from shared.api.objects import uid_of
from shared.api.sidecar import Action, NodeBackup, Result
from tests.unit.ring.world import checks, scenes, specs
from tests.unit.ring.world.jobs import Jobs
from tests.unit.ring.world.scenes import A, B, C
from tests.unit.ring.world.world import CLUSTER, World

TOKENS = tuple(range(16))


class Sidecars(Jobs):
    """Unlike real ones, they do whatever they are told, so that only the planner guards."""

    def __init__(self, store, cassandra):
        super().__init__(store, cassandra)
        self.parts, self.refusing, self.silent = (), set(), set()
        self.slow_gates = set()
        self.downloaded, self.held, self.applied = set(), set(), []
        self.orders = []  # each with its pod's name
        self.trials = set()  # the UIDs of pods that may start on a held volume
        self.closed = set()  # pods whose Cassandra started without CQL
        self.former = set()  # pods whose volumes keep the data that was replaced
        self.empty = set()  # pods that have a schema and no rows

    def run(self):
        for name, (command, _) in list(self._running.items()):
            if isinstance(command, commands.InspectBackup):
                self._end(name, result=Inspection(command.own_storage, self.parts))
            elif isinstance(command, commands.ReadTokens):
                self._end(name, result=TOKENS)
            elif not isinstance(command, commands.CallSidecar):
                continue
            elif (command.pod, command.order.verb) in self.silent or not self._pod(command.pod):
                self._end(name, error="silence", outcome_unknown=True)
            elif (command.pod, command.order.verb) in self.refusing:
                self._end(name, error="refused")
            else:
                self._end(name, result=self._obey(command.pod, command.order))
        super().run()

    def may_start(self, pod):
        return pod not in self.held or uid_of(self._pod(pod)) in self.trials

    def _pod(self, name):
        return self._store.get(kinds.POD, name)

    def _end(self, name, **fields):
        del self._running[name]
        self.states[name] = Job(self._store.now, **fields)

    def _carry_out(self, command, process):
        if isinstance(command, commands.StartCql):
            assert not self.empty, "a client can read from an empty replica"
            self.closed.discard(command.pod)
        repairs = isinstance(command, commands.RunWork) and command.work.action is WorkType.REPAIR
        if repairs and (command.pod, WorkType.REPAIR) in self.refusing:
            return "refused"
        error = super()._carry_out(command, process)
        if repairs and not (error or command.work.keyspaces or command.work.primary_ranges):
            self.empty.discard(command.pod)
        return error

    def _obey(self, pod, order):
        verb, running = order.verb, set(self._cassandra.processes)
        assert node.pod_format(self._pod(pod)) > 1 or verb is Action.ABORT, "the sidecar is old"
        self.orders.append((pod, order))
        if verb is Action.DOWNLOAD:
            self.downloaded.add(pod)
        elif verb is Action.HOLD:
            assert self.downloaded == {A, B, C}, "a member is held before all have the backup"
            self.held.add(pod)
        elif verb is Action.APPLY:
            self._apply(pod, running)
        elif verb is Action.RELEASE:
            assert not self.empty, "a client can read from an empty replica"
        elif verb is Action.PRUNE:
            assert pod in running - self.closed, "former data goes before its successor serves"
            self.former.discard(pod)
        elif verb is Action.ABORT and pod in self.applied:
            assert pod in self.former and not running & set(self.applied), "the backup still runs"
            self.applied.remove(pod)
            self.former.remove(pod)
            self.empty.discard(pod)
        if verb in (Action.RELEASE, Action.ABORT):
            self.held.discard(pod)
        return Result(stopped=pod not in running | self.slow_gates)

    def _apply(self, pod, running):
        if pod not in self.applied:
            waiting = {A, B, C} - set(self.applied)
            assert waiting <= self.held and not waiting & running, "old data can still run"
            self.applied.append(pod)
            self.former.add(pod)
            if any(name == pod and order.schema_only for name, order in self.orders):
                self.empty.add(pod)
        self.trials.add(uid_of(self._pod(pod)))


class RestoringWorld(World):
    coordinators = ()

    def __init__(self, **medusa):
        super().__init__({**specs.cluster(), "medusa": {"enabled": True, **medusa}})
        self.jobs = Sidecars(self.store, self.cassandra)
        self.cassandra.closed = self.jobs.closed
        self.failing = set()  # pods whose Cassandra cannot start on restored data
        self._start, self.cassandra.start = self.cassandra.start, self._pass_gate
        self.jobs.parts = tuple(
            part(pod, rack=pod.split("-")[2], host_id=member.host_id)
            for pod, member in self.settle().record.local_members.items()
        )
        self.before = scenes.pod_uids(self)

    def snapshot(self):
        restores = self.store.all(kinds.RING_RESTORE)
        return replace(super().snapshot(), restores=restores, coordinators=self.coordinators)

    def ask(self, backup="monday", **more):
        spec = {"cluster": CLUSTER, "backup": backup, **more}
        self.store.create(kinds.RING_RESTORE, {"metadata": {"name": "undo"}, "spec": spec})
        return self

    def withdraw(self):
        self.store.remove(kinds.RING_RESTORE, "undo")
        return self

    @property
    def status(self):
        return self.store.get(kinds.RING_RESTORE, "undo").get("status", {})

    @property
    def stage(self):
        restore = self.record.foremost_operation and self.record.foremost_operation.restore
        return restore and restore.stage

    def ends(self, phase, *words):
        self.run_until(lambda _: self.status.get("phase") in ("Succeeded", "Failed"))
        assert self.status["phase"] == phase, self.status
        assert all(word in self.status["message"] for word in words), self.status
        return self.settle()

    def _pass_gate(self, pod, *rest):
        if not self.jobs.may_start(pod):
            return
        if pod in self.failing and pod in self.jobs.applied:
            self.kubelet.crash(pod, "a corrupt SSTable")
            return
        (self.jobs.closed.add if pod in self.jobs.held else self.jobs.closed.discard)(pod)
        self._start(pod, *rest)


def part(name, datacenter="dc1", rack="a", version="4.0.17", tokens=TOKENS, host_id=None):
    fields = {"version": version, "tokens": tokens, "host_id": host_id}
    return NodeBackup(name=name, datacenter=datacenter, rack=rack, **fields)


def restoring_world(monkeypatch, **medusa):
    within_the_budget = checks.check_disruption

    def check_disruption(world, pod):
        if not world.record.replaces_data:
            within_the_budget(world, pod)

    monkeypatch.setattr(checks, "check_disruption", check_disruption)
    return RestoringWorld(**medusa)
