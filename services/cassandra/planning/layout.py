"""The racks of a cluster: those that the spec asks for, and those that it still has."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from services.cassandra.manifests import exposing, medusa
from services.cassandra.manifests.children import volume_of
from services.cassandra.manifests.pod import Place
from services.cassandra.model import intent as intents
from services.cassandra.model import pods
from services.cassandra.model.intent import Intent, Volume
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.commit_log_turns import CommitLogTurns, turns_of
from shared.api import names, stargate
from shared.api.caching import cached_property
from shared.api.k8ssandra import Cassandra
from shared.api.labels import MACHINE_POOL
from shared.api.medusa import Medusa
from shared.api.objects import Obj, has_condition, is_deleting, key_of, labels_of
from shared.api.quantity import amount
from shared.api.record import DatacenterState, MaintenanceJob, Phase, RingRecord
from shared.api.task import TaskType
from shared.api.tls import TlsStage
from shared.workloads.pods import failure_of, is_ready, unschedulable_reason


@dataclass(frozen=True)
class Rack:
    place: Place
    name: str  # its StatefulSet's
    stateful_set: Obj | None
    in_spec: bool
    stopped: bool
    wanted: int
    members: tuple[str, ...]  # pods, by ordinal
    intent: Intent
    volume: Volume  # at the size that it has grown to
    asked_size: str
    max_size: str | None
    commit_log: Volume | None  # as wanted, while `intent` says whether a pod made now gets one
    commit_log_turns: CommitLogTurns

    @property
    def datacenter(self) -> str:
        return self.place.datacenter

    @property
    def replicas(self) -> int:
        return int(self.stateful_set["spec"]["replicas"]) if self.stateful_set else 0

    @property
    def template(self) -> Obj | None:
        return self.stateful_set["spec"]["template"] if self.stateful_set else None

    @cached_property
    def wanted_pods(self) -> tuple[str, ...]:
        return tuple(f"{self.name}-{ordinal}" for ordinal in range(self.wanted))

    @cached_property
    def newcomers(self) -> tuple[str, ...]:
        members = set(self.members)
        return tuple(pod for pod in self.wanted_pods if pod not in members)

    def own(self, pods: Iterable[str]) -> tuple[str, ...]:
        found = (p for p in pods if p.startswith(self.name) and stateful_set_of(p) == self.name)
        return tuple(sorted(found, key=ordinal_of))


def stateful_set_of(pod: str) -> str | None:
    name, _, ordinal = pod.rpartition("-")
    return name if ordinal.isdecimal() else None


def ordinal_of(pod: str) -> int:
    return int(pod.rpartition("-")[2])


def with_datacenter(record: RingRecord, name: str, **changes: Any) -> RingRecord:
    changed = record.datacenters[name].copy_with(**changes)
    if changed.state is DatacenterState.SERVING:
        changed = changed.copy_with(has_served=True)
    return record.copy_with(datacenters={**record.datacenters, name: changed})


def upgrade_snapshot(record: RingRecord) -> MaintenanceJob | None:
    pending = (job for job in record.maintenance if job.action == TaskType.SNAPSHOT)
    return next((job for job in pending if job.required), None)


def version_is_cleared(record: RingRecord, spec: Cassandra) -> bool:
    """Whether pods may run the spec's version: a new one waits for preflight and snapshot."""
    if record.phase in (Phase.PROVISIONING, Phase.FORMING):
        return True
    if record.upgrade is None:
        return spec.version == record.version
    snapshot_pending = upgrade_snapshot(record) is not None
    return record.upgrade.target == spec.version and not snapshot_pending


def racks_of(snapshot: Snapshot, spec: Cassandra, record: RingRecord) -> tuple[Rack, ...]:
    members: dict[str | None, list[str]] = {}
    for pod in sorted(record.local_members, key=ordinal_of):
        members.setdefault(stateful_set_of(pod), []).append(pod)
    namespace, cluster = key_of(snapshot.owner)
    shared: dict[str, Any] = _of_whole_ring(snapshot.owner["spec"], spec, record)
    has_commit_logs = any(each.commit_log_uid for each in record.local_members.values())
    racks = []
    for datacenter, known in sorted(record.datacenters.items()):
        wanted = spec.datacenter(datacenter)
        sizes = wanted.rack_sizes() if wanted else {}
        for rack, name in sorted(known.racks.items()):
            levels = intents.levels_of(spec, datacenter, rack)
            stateful_set = snapshot.stateful_sets.get(name)
            intent = intents.resolve(spec, levels, record.defaults)
            held = _held(snapshot, stateful_set, members.get(name, []))
            if not version_is_cleared(record, spec):
                intent = _held_back(intent, held, record)
            pool, count = names.machine_pool(namespace, name), len(members.get(name, ()))
            if held and not held.machines and len(usable_nodes(snapshot, pool)) < count:
                intent = intent.copy_with(
                    machines=False
                )  # or a member that restarts has nowhere to go
            if rack not in sizes:
                intent = _for_removed_rack(
                    intent, _workable(snapshot, members.get(name, []), held, intent)
                )
            awaits_tls = spec.tls.enabled and record.tls is not TlsStage.REQUIRED
            awaits_tls &= not (held and held.expose and held.expose.clients)
            expose = exposing.as_far_as_safe(
                intent.expose, record, datacenter, awaits_tls=awaits_tls
            )
            intent = intent.copy_with(expose=expose)
            # 4.0 reads one replica anyway.
            reads_one = known.auth_reads_one and intents.release_line(intent.version) >= (4, 1)
            volume = intents.resolve_volume(levels, record.defaults)
            size = max(volume.size, record.grown_volumes.get(name, volume.size), key=amount)
            commit_log = intents.resolve_commit_log(levels, record.defaults)
            if rack not in sizes:
                commit_log = commit_log_in_use(snapshot, members.get(name, ()))
            turns = CommitLogTurns()
            if (commit_log or (held and held.commit_log) or has_commit_logs) and not known.stopped:
                places = _places(snapshot, name, sizes.get(rack, 0), members.get(name, ()))
                turns = turns_of(snapshot, places, members.get(name, ()))
            intent = intent.copy_with(commit_log=commit_log is not None and not turns.is_suspended)
            racks.append(
                Rack(
                    place=Place(cluster, datacenter, rack, pool),
                    name=name,
                    stateful_set=stateful_set,
                    in_spec=rack in sizes,
                    stopped=known.stopped,
                    wanted=sizes.get(rack, 0),
                    members=tuple(members.get(name, ())),
                    intent=intent.copy_with(
                        **shared, auth_reads_one=reads_one, num_tokens=known.num_tokens
                    ),
                    volume=volume.copy_with(size=size),
                    asked_size=volume.size,
                    max_size=intents.resolve_max_size(levels) if rack in sizes else None,
                    commit_log=commit_log,
                    commit_log_turns=turns,
                )
            )
    return tuple(racks)


def commit_log_in_use(snapshot: Snapshot, members: Iterable[str]) -> Volume | None:
    """What a rack goes by where the spec no longer says."""
    claims = (snapshot.claims.get(names.commit_log_claim_name(pod)) for pod in members)
    bound = (each for each in claims if each and each["spec"].get("volumeName"))
    return next((volume_of(each) for each in bound if not is_deleting(each)), None)


def _places(snapshot: Snapshot, name: str, wanted: int, members: Iterable[str]) -> list[str]:
    """The pods that a rack has or is to have, by ordinal."""
    present = (pod for pod in snapshot.pods if stateful_set_of(pod) == name)
    return sorted({*present, *members, *(f"{name}-{at}" for at in range(wanted))}, key=ordinal_of)


def usable_nodes(snapshot: Snapshot, pool: str) -> set[str]:
    return {
        name
        for name, node in snapshot.machine_nodes.items()
        if labels_of(node)[MACHINE_POOL] == pool
        and has_condition(node, "Ready")
        and not (node["spec"].get("unschedulable") or is_deleting(node))
    }


def _of_whole_ring(whole: Obj, spec: Cassandra, record: RingRecord) -> dict[str, object]:
    """The intent that even a rack on its way out must share with the others."""
    # Stargate is refused on 5.0, which must not cost a roll.
    takes_stargate = stargate.supports(spec.version)
    return {
        "platform_assigns_user": whole.get("platformAssignsUser", False),
        "tls": record.tls,
        "internode_tls": record.internode_tls.beyond(record.tls),
        "client_certificates": record.client_certificates,
        "remote_jmx": (remote_jmx := whole.get("reaper", {}).get("enabled", False)),
        "jmx_registry_tls": remote_jmx and record.jmx_registry_tls,
        "coordinators": takes_stargate and whole.get("stargate", {}).get("enabled", False),
        "medusa": medusa.intent_for(
            Medusa.model_validate(whole.get("medusa", {})), record, spec.restore_from
        ),
    }


def _held(snapshot: Snapshot, stateful_set: Obj | None, members: list[str]) -> Intent | None:
    if stateful_set:
        return intents.intent_of(stateful_set["spec"]["template"])
    found = (snapshot.pods[pod] for pod in members if pod in snapshot.pods)
    return next((intents.intent_of(pod) for pod in found if is_ready(pod)), None)


def _held_back(intent: Intent, held: Intent | None, record: RingRecord) -> Intent:
    if held:
        return intent.copy_with(version=held.version, image=held.image)
    image = f"{record.defaults.image_repository}:{record.version}"
    return intent.copy_with(version=record.version, image=image)


def _workable(
    snapshot: Snapshot, members: list[str], held: Intent | None, inherited: Intent
) -> Intent | None:
    """A member must run in order to leave, and its rack has no place in the spec to correct."""
    kept = (pod for pod in members if pod not in snapshot.lost_disks)
    found = [snapshot.pods[pod] for pod in kept if pod in snapshot.pods]
    if held is None or any(map(unschedulable_reason, found)):
        return None
    if any(map(_keeps_failing, found)) or any(pod in snapshot.refused_pods for pod in members):
        return inherited.copy_with(node_selector=held.node_selector)
    return held


def _keeps_failing(pod: Obj) -> bool:
    containers = (pod.get("status") or {}).get("containerStatuses", ())
    crashed_once = pods.has_ever_run(pod) and not any(c.get("restartCount") for c in containers)
    return failure_of(pod) is not None and not crashed_once


def _for_removed_rack(inherited: Intent, held: Intent | None) -> Intent:
    """A rack that left the spec stays as it was, except that it cannot sit out an upgrade."""
    if held is None:
        return inherited
    if held.version == inherited.version:
        return held
    return held.copy_with(version=inherited.version, image=inherited.image)
