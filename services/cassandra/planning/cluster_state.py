"""A snapshot, read: the spec, the record, the racks and the ring side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.cassandra.manifests.pod import pod_template
from services.cassandra.model import addresses, pods
from services.cassandra.model.commands import Command, StartJob
from services.cassandra.model.intent import COMMIT_LOG, Intent, differences, intent_of
from services.cassandra.model.live_changes import applied, live_change
from services.cassandra.model.ring import Login
from services.cassandra.model.ring_state import RingState
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.commit_log_turns import has_volume
from services.cassandra.planning.layout import Rack, ordinal_of, racks_of, stateful_set_of
from shared.api import names
from shared.api.caching import cached_property
from shared.api.k8ssandra import Cassandra
from shared.api.node import pod_format
from shared.api.objects import Obj, generation_of, is_deleting, name_of, uid_of
from shared.api.operations import LiveChange, Operation, Replace, Target
from shared.api.record import DatacenterState, Phase, RingRecord
from shared.workloads.exposed import awaits_address, gossips_inside
from shared.workloads.pods import is_ready

RETRY = timedelta(seconds=3)
SEEDS_PER_DATACENTER = 3


@dataclass(frozen=True)
class ClusterState:
    snapshot: Snapshot
    spec: Cassandra
    record: RingRecord

    @property
    def now(self) -> datetime:
        return self.snapshot.now

    @property
    def cluster(self) -> str:
        return name_of(self.snapshot.owner)

    @property
    def is_new(self) -> bool:
        """Whether no volume can hold a ring yet. An inherited record may be behind its volumes."""
        record = self.record
        return record.phase is Phase.PROVISIONING and not (record.inherited and self.claimed)

    @cached_property
    def ring(self) -> RingState:
        return RingState(self.snapshot, self.record)

    @cached_property
    def racks(self) -> tuple[Rack, ...]:
        return racks_of(self.snapshot, self.spec, self.record)

    @cached_property
    def active_racks(self) -> tuple[Rack, ...]:
        return tuple(rack for rack in self.racks if not rack.stopped)

    @cached_property
    def active_members(self) -> tuple[str, ...]:
        return tuple(pod for rack in self.active_racks for pod in rack.members)

    @cached_property
    def up(self) -> tuple[str, ...]:
        return tuple(pod for pod in self.active_members if pod in self.ring.up)

    @cached_property
    def down(self) -> tuple[str, ...]:
        return tuple(pod for pod in self.active_members if pod not in self.ring.up)

    @cached_property
    def wanted_pods(self) -> tuple[str, ...]:
        return tuple(pod for rack in self.active_racks for pod in rack.wanted_pods)

    @cached_property
    def stopped_datacenter(self) -> str | None:
        """The first that is stopped and has members, which then miss what the ring does."""
        return next((rack.datacenter for rack in self.racks if rack.stopped and rack.members), None)

    @cached_property
    def unfinished_datacenter(self) -> str | None:
        """The first that has members, and is still being added or is being removed."""
        known = self.record.datacenters.items()
        idle = (name for name, each in known if each.state is not DatacenterState.SERVING)
        return next(filter(self.members_in, idle), None)

    @cached_property
    def busy(self) -> tuple[str, ...]:
        """The pods that the running operations are about."""
        return tuple(self._operations_by_pod)

    def operation_on(self, pod: str) -> Operation | None:
        return self._operations_by_pod.get(pod)

    @cached_property
    def _operations_by_pod(self) -> Mapping[str, Operation]:
        return {target.pod: each for each in self.record.operations for target in each.targets}

    @cached_property
    def changes(self) -> Mapping[str, tuple[str, ...]]:
        """For each pod that only a restart brings to its rack's intent, the fields that changed."""
        return {pod: fields for pod, (fields, _) in self._comparisons.items() if fields}

    @cached_property
    def live_changes(self) -> Mapping[str, LiveChange]:
        """For each pod whose Cassandra runs, what it is yet to take without a restart."""
        return {pod: change for pod, (_, change) in self._comparisons.items() if change}

    @cached_property
    def behind(self) -> frozenset[str]:
        """The pods that do not run their rack's intent."""
        return frozenset((*self.changes, *self.live_changes))

    @cached_property
    def _comparisons(self) -> Mapping[str, tuple[tuple[str, ...], LiveChange | None]]:
        found = {}
        for rack in self.active_racks:
            known: dict[tuple[int, bool], tuple[tuple[str, ...], LiveChange | None]] = {}
            for name in rack.own(self.snapshot.pods):
                pod = self.snapshot.pods[name]
                # Equal intents are decoded to one object, and a rack has only a few.
                old, is_live = intent_of(pod), self._takes_settings(name, pod)
                if (id(old), is_live) not in known:
                    known[id(old), is_live] = _compare(old, rack.intent, is_live)
                fields, change = known[id(old), is_live]
                # A restart cannot move a local disk, so the machine-scaler moves members.
                if fields and name in self.record.local_members:
                    fields = tuple(field for field in fields if field != "machines")
                if rack.commit_log:
                    fields = tuple(field for field in fields if field != COMMIT_LOG)
                    fields += (COMMIT_LOG,) * self._is_due_a_commit_log(rack, name, pod)
                returns = gossips_inside(pod) and not isinstance(self.operation_on(name), Replace)
                if returns or addresses.has_moved(self.snapshot, name):
                    fields += (addresses.CHANGED,)
                found[name] = fields, change
        return found

    def _is_due_a_commit_log(self, rack: Rack, name: str, pod: Obj) -> bool:
        if has_volume(pod):  # a claim of a wrong class is deleted, and the next pod gets another
            return pods.host_of(pod) is None and self.commit_log_claim(name) is None
        return rack.intent.commit_log and (is_ready(pod) or name not in rack.commit_log_turns.later)

    @cached_property
    def ran_with(self) -> Mapping[str, Intent | None]:
        """The intent of each pod whose container has ever run."""
        found = self.snapshot.pods.items()
        return {name: intent_of(pod) for name, pod in found if pods.has_ever_run(pod)}

    def _takes_settings(self, name: str, pod: Obj) -> bool:
        view = self.ring.view(name)
        runs = view is not None and view.mode != "STARTING" and not view.has_stopped
        return (runs or is_ready(pod)) and not is_deleting(pod) and pod_format(pod) > 1

    @cached_property
    def outdated(self) -> tuple[str, ...]:
        """Members that the spec wants restarted, counting one whose pod is yet to be made."""
        return tuple(
            pod
            for rack in self.active_racks
            for pod in rack.members
            if pod in self.changes or (pod not in self.snapshot.pods and self.lags(rack))
        )

    def lags(self, rack: Rack) -> bool:
        """Whether a pod made now would run an older intent."""
        return rack.template is not None and self.differs(rack.template, rack.intent)

    def differs(self, template: Obj, intent: Intent) -> bool:
        held = intent_of(template)
        follows = held is None or held.auth_reads_one == intent.auth_reads_one
        return bool(differences(held, intent)) or not (follows or pod_format(template) == 1)

    def is_current(self, rack: Rack) -> bool:
        """Whether a pod deleted now comes back with the wanted intent."""
        current = rack.stateful_set
        if current is None or is_deleting(current) or self.lags(rack):
            return False
        observed = (current.get("status") or {}).get("observedGeneration")
        return bool(observed == generation_of(current))

    @cached_property
    def _racks_by_name(self) -> Mapping[str | None, Rack]:
        return {rack.name: rack for rack in self.racks}

    def rack_of(self, pod: str) -> Rack:
        return self._racks_by_name[stateful_set_of(pod)]

    def is_wanted(self, pod: str) -> bool:
        return ordinal_of(pod) < self.rack_of(pod).wanted

    def racks_in(self, datacenter: str) -> tuple[Rack, ...]:
        return tuple(rack for rack in self.racks if rack.datacenter == datacenter)

    def members_in(self, datacenter: str) -> tuple[str, ...]:
        return tuple(pod for rack in self.racks_in(datacenter) for pod in rack.members)

    def wanted_in(self, datacenter: str) -> int:
        return sum(rack.wanted for rack in self.racks_in(datacenter))

    def pod(self, name: str) -> Obj | None:
        return self.snapshot.pods.get(name)

    def claim(self, pod: str) -> Obj | None:
        return self.snapshot.claims.get(names.claim_name(pod))

    @cached_property
    def claimed(self) -> frozenset[str]:
        """The names of the pods that have any claim."""
        return frozenset(map(names.pod_of_claim, self.snapshot.claims))

    def commit_log_claim(self, pod: str) -> Obj | None:
        return self.snapshot.claims.get(names.commit_log_claim_name(pod))

    def claims_of(self, pod: str) -> list[Obj]:
        return [each for each in (self.claim(pod), self.commit_log_claim(pod)) if each]

    def claim_uid(self, pod: str) -> str | None:
        claim = self.claim(pod)
        return uid_of(claim) if claim else None

    def target(self, pod: str) -> Target:
        found, member = self.pod(pod), self.record.local_members.get(pod)
        return Target(
            pod=pod,
            pod_uid=uid_of(found) if found else None,
            claim_uid=self.claim_uid(pod),
            host_id=member.host_id if member else None,
        )

    def can_take_permit(self, pod: str) -> bool:
        found, claim = self.pod(pod), self.claim(pod)
        if found is None or claim is None or is_deleting(found) or is_deleting(claim):
            return False
        return pods.is_running(found) and pod not in self.changes and not awaits_address(found)

    def template_for(self, rack: Rack) -> Obj:
        return pod_template(rack.place, rack.intent, self.record, self.snapshot.helper_image)

    def seeds_among(self, candidates: tuple[str, ...]) -> tuple[str, ...]:
        """A few per datacenter, from as many racks as there are. Foreign ones follow ours."""
        seeds: list[str] = []
        for datacenter in sorted(self.record.datacenters):
            seeds += self.across_racks(datacenter, candidates)[:SEEDS_PER_DATACENTER]
        ours = [f"{pod}.{names.gossip_name(self.cluster)}" for pod in seeds]
        theirs: dict[str, list[str]] = {}
        for _, member in sorted(self.record.foreign_members.items()) if ours else ():
            theirs.setdefault(member.datacenter, []).append(member.address)
        return (*ours, *(at for each in theirs.values() for at in each[:SEEDS_PER_DATACENTER]))

    def across_racks(self, datacenter: str, among: tuple[str, ...]) -> list[str]:
        """One pod from each rack in turn."""
        turns = [
            (turn, pod)
            for rack in self.racks_in(datacenter)
            for turn, pod in enumerate(rack.own(among))
        ]
        return [pod for _, pod in sorted(turns)]

    @cached_property
    def cql_contact(self) -> str | None:
        """A member where a login is known to work."""
        logins = self.snapshot.cql.logins
        return next((pod for pod in self.up if logins.get(pod) is Login.ACCEPTED), None)

    def attempt(
        self, name: str, command: Command, pause: timedelta = RETRY
    ) -> tuple[StartJob, ...]:
        """Start a job, unless it is running or has only just ended."""
        job = self.snapshot.jobs.get(name)
        if job and (job.finished is None or self.now - job.finished < pause):
            return ()
        return (StartJob(name, command),)

    def job_error(self, name: str) -> str | None:
        job = self.snapshot.jobs.get(name)
        return job.error if job else None


def _compare(
    old: Intent | None, new: Intent, is_live: bool
) -> tuple[tuple[str, ...], LiveChange | None]:
    change = live_change(old, new) if old and is_live and old != new else None
    return differences(applied(old, change) if old and change else old, new), change
