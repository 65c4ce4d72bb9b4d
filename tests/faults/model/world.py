"""The planner's world, with the real observer and the real fence between it and Kubernetes."""

import copy
import io
import pickle
from dataclasses import is_dataclass

from pydantic import BaseModel

from services.cassandra.clients.jolokia import TlsUnreadable
from services.cassandra.execute.jobs import expand_claim
from services.cassandra.model import commands, pods
from services.cassandra.model.ring import NoAnswer
from services.cassandra.model.writes import Write
from services.cassandra.observe.observer import Observer
from services.cassandra.planning import planner
from services.watcher.table import WATCHED
from shared.api import kinds, names, node
from shared.api.objects import name_of, uid_of
from shared.api.record import read_record
from shared.api.report import Report, State
from shared.api.steps import Confirm, KubeStep, Patch
from shared.kube.destruction import DestructionRefused
from shared.kube.errors import KubeError, Rejected
from shared.kube.fence import BudgetClosed, Fence, NameTaken, Stale
from shared.kube.ownership import cluster_of
from tests.faults.model import controllers, oracles
from tests.faults.model.api import Actor, ApiServer, Client, Numbers
from tests.faults.model.logins import Logins
from tests.faults.model.nodes import Nodes
from tests.faults.model.stand_ins import NoDisks, present, run
from tests.unit.medusa.restoring_world import Sidecars
from tests.unit.ring.world.cassandra import Cassandra
from tests.unit.ring.world.world import CLUSTER, World

_WATCHED = {each.kind: each for each in WATCHED}
_LONGEST_SKIP = 1024


class Jobs(Sidecars):
    def __init__(self, store, cassandra, logins):
        super().__init__(store, cassandra)
        self._logins, self.closed = logins, cassandra.closed
        self.started = False  # whether any was, since this was last cleared

    def start(self, step):
        self.started = True
        super().start(step)

    def running(self):
        return sorted(self._running)

    def run(self):
        for name, (command, _) in list(self._running.items()):
            if isinstance(command, commands.ExpandClaim):
                self._finish(name, self._expand(command))
        super().run()

    def _expand(self, command):
        if (claim := self._store.get(kinds.CLAIM, command.claim)) is None:
            return "not found"
        try:
            run(expand_claim(Client(self._store), claim, command.size))
        except KubeError as error:
            return str(error)
        return None

    def _carry_out(self, command, process):
        self._logins.carry_out(command)
        return super()._carry_out(command, process)


class ModelWorld(World):
    def __init__(self):
        self.store = ApiServer(self._before_deletion)
        self.cassandra = Cassandra(self.store)
        self.cassandra._host_ids = Numbers("host-id-{}")
        self.logins = Logins(self.cassandra)
        self.jobs = Jobs(self.store, self.cassandra, self.logins)
        self.kubelet = Nodes(self.store, self.cassandra, self.jobs)
        self.kube = Client(self.store)
        self.observer = Observer(self.kube, None, None, _no_others, _nothing, _nothing)
        self.observer.probes, self.observer.disks = self.logins, NoDisks()
        self.report, self.log, self._idle = None, [], 0
        self.manifest = None  # the spec in the user's repository
        self.backup = {}  # what the deed struck, as it was, by kind and name
        self.acts_done = 0  # of the operation's
        self.restarts = {}  # by pod, how often it was taken down while it served
        self.allowed_restarts = None  # by pod; none in a run without a deed
        self.machine_returns = True  # whether a Node that is off can be brought back

    @property
    def record(self):
        stored = self.store.get(kinds.CONFIG_MAP, names.record_name(CLUSTER))
        try:
            return read_record(stored) if stored else None
        except ValueError:
            return None

    @property
    def is_idle(self):
        return self._idle > 0

    def apply(self, spec):
        self.manifest = {k: v for k, v in copy.deepcopy(spec).items() if "unlock" not in k}
        if self.owner:
            self.store.update(kinds.K8SSANDRA, {**self.owner, "spec": spec})
        else:
            self.store.create(kinds.K8SSANDRA, {"metadata": {"name": CLUSTER}, "spec": spec})

    def begin_again(self, spec):
        """Turn to a new cluster with the same backups. The former one is left as it is."""
        fresh = ModelWorld()
        fresh.jobs.parts, fresh.store.seconds = self.jobs.parts, self.store.seconds
        fresh.log, fresh.acts_done = self.log, self.acts_done
        fresh.store.before_deletion = self._before_deletion
        vars(self).update(vars(fresh))
        self.apply(spec)

    def react(self):
        """Kubernetes' controllers answer whatever has just been written."""
        controllers.run(self.store, self.kubelet)
        self.store.actor, self._idle = Actor.RINGKEEPER, 0

    def advance(self):
        """One pass, and then a moment of time unless another pass would follow at once."""
        before, plan = self.store.version, None
        if self.owner:
            present.world = self
            plan = run(self._pass())
        else:
            self.report = None
        wrote = before != self.store.version
        if wrote:
            self.react()
        if not (wrote and (plan.report is None or plan.report.reason == "Applying")):
            self.tick(busy=wrote)
        return plan

    def tick(self, busy=False):
        """A second passes, or ever more while nothing at all happens."""
        store = self.store
        before = store.version, self.jobs.states.keys() | ()
        store.seconds += min(4 ** max(0, self._idle - 1), _LONGEST_SKIP)
        self.jobs.run()
        self.kubelet.run()
        if busy := busy or before != (store.version, self.jobs.states.keys()):
            self.react()
        self._idle = 0 if busy or self.cassandra.is_busy() else self._idle + 1

    def view(self, access, pod):
        template = self.kubelet.templates[uid_of(pod)]
        if access.management_credentials is None:
            return NoAnswer("the management Secret cannot be read")
        try:
            uses_tls = access.trust.for_management(pod) is not None
        except TlsUnreadable as error:
            return NoAnswer(str(error), lacks_tls=True)
        if pods.host_of(pod) in self.kubelet.lost_hosts:
            return NoAnswer("timed out")
        if (process := self.cassandra.processes.get(name_of(pod))) is None:
            return NoAnswer("refused", refused=True)
        if uses_tls != node.encrypts_management(template, process.settings.tls):
            return NoAnswer("the connection was reset")
        if access.management_credentials != self.kubelet.logins[uid_of(pod)]:
            return NoAnswer("it refused the management password", unauthorized=True)
        return self.cassandra.view(process)

    def frozen(self):
        """A function that returns a new copy of the world as it is now."""
        pickler = _Pickler(buffer := io.BytesIO())
        pickler.dump(self)

        def thaw():
            unpickler = pickle.Unpickler(io.BytesIO(buffer.getvalue()))
            unpickler.persistent_load = pickler.shared.__getitem__
            return unpickler.load()

        return thaw

    async def _watched(self, kind):
        found = self.store.all(kind).values() if kind != kinds.NODE else ()
        return [_WATCHED[kind].trim(each) for each in found if cluster_of(kind, each) == CLUSTER]

    async def _pass(self):
        """As `shared.runtime.reconcile` ends one, without its queue and its bus."""
        owner, states = self.owner, dict(self.jobs.states)
        snapshot = await self.observer.observe(owner, self._watched, "ringkeeper:1", states)
        plan, fence = planner.plan(snapshot), Fence(self.kube, kinds.K8SSANDRA, owner)
        report = plan.report
        try:
            for step in plan.steps:
                await self._perform(step, fence)
        except BudgetClosed:
            pass
        except Stale as error:
            report = Report(state=State.RECONCILING, reason="StaleView", message=str(error))
        except (NameTaken, Rejected, DestructionRefused) as error:
            reason = error.reason if isinstance(error, DestructionRefused) else type(error).__name__
            report = Report(state=State.STALLED, reason=reason, message=str(error))
        if report:
            self.report = report
            self.note(f"{report.state}/{report.reason}: {report.message}")
        return plan

    async def _perform(self, step, fence):
        if not isinstance(step, KubeStep):
            self.note(f"  {step.command}")
            oracles.before_job(self, step.command)
            self.jobs.start(step)
            return
        before, writes = len(fence.written), self.observer.writes
        try:
            await fence.apply(step)
        except (NameTaken, Rejected) as error:
            if isinstance(step, Write):
                writes.refused(step, type(error).__name__, str(error))
            raise
        if len(fence.written) > before and not isinstance(step, Confirm):
            written = fence.written[-1]
            self.note(f"  {type(step).__name__} {written.kind.name} {name_of(written.obj)}")
            if isinstance(step, Patch):
                writes.accepted(step, written.obj)

    def _before_deletion(self, kind, obj):
        if self.store.actor is not Actor.DEED:
            oracles.before_deletion(self, kind, obj)


class _Pickler(pickle.Pickler):
    """Copies share whatever is never changed, which is nearly all."""

    def __init__(self, file):
        super().__init__(file)
        self.shared = []

    def persistent_id(self, obj):
        is_object = isinstance(obj, dict) and "metadata" in obj
        is_frozen = is_dataclass(type(obj)) and obj.__dataclass_params__.frozen
        if not (is_object or is_frozen or isinstance(obj, BaseModel)):
            return None
        self.shared.append(obj)
        return len(self.shared) - 1


async def _no_others(kind, cluster):
    return ()


def _nothing(*_):
    pass
