"""Each rack's pool of machines, beside the members and disks that are on them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from services.machine_scaler.planning import nodes, templates, triggers
from services.machine_scaler.planning.machine import Machine
from shared.api import labels, names
from shared.api import machines as api
from shared.api.caching import cached_property
from shared.api.disks import Disk
from shared.api.k8ssandra import Cassandra
from shared.api.machines import MachineSettings
from shared.api.objects import Obj, generation_of, has_condition, key_of, labels_of
from shared.api.record import RingRecord


@dataclass(frozen=True)
class Snapshot:
    owner: Obj
    now: datetime
    record: Obj | None  # its ConfigMap
    deployments: Mapping[str, Obj]  # this and the next four: the cluster's, by name
    stateful_sets: Mapping[str, Obj]
    pods: Mapping[str, Obj]
    claims: Mapping[str, Obj]
    tasks: Mapping[str, Obj]
    volumes: Mapping[str, Obj]  # of those claims
    machines: Sequence[Obj]  # of the namespace
    nodes: Mapping[str, Obj]


@dataclass(frozen=True)
class Pool:
    snapshot: Snapshot
    record: RingRecord
    name: str  # of the rack's StatefulSet, and of its MachineDeployment
    class_name: str | None = None  # None once the spec asks for no machines here
    node_selector: Mapping[str, str] | None = None
    wanted: int = 0
    stopped: bool = False

    @property
    def label(self) -> str:
        return names.machine_pool(key_of(self.snapshot.owner).namespace, self.name)

    @property
    def deployment(self) -> Obj | None:
        return self.snapshot.deployments.get(self.name)

    @cached_property
    def machines(self) -> list[Machine]:
        """An orphan's Machine has no labels, so it is known by its Node."""
        on_nodes = {nodes.machine_of(node) for node in self._nodes}
        return [
            Machine(each)
            for each in self.snapshot.machines
            if labels_of(each).get(labels.MACHINE_POOL) == self.label or key_of(each) in on_nodes
        ]

    @cached_property
    def awaited(self) -> list[str]:
        """Machines that the pool's Nodes name, and that a restore has yet to bring."""
        present = {key_of(each.obj) for each in self.machines}
        named = filter(None, map(nodes.machine_of, self._nodes))
        return sorted(key.name for key in named if key not in present)

    @cached_property
    def _nodes(self) -> list[Obj]:
        found = self.snapshot.nodes.values()
        return [each for each in found if labels_of(each).get(labels.MACHINE_POOL) == self.label]

    @property
    def is_placed(self) -> bool:
        """A member between two pods has no Node, and its machine would look idle."""
        return self.stopped or self.homes.keys() >= set(self.members)

    @cached_property
    def staying(self) -> list[Machine]:
        listed = {e.name for e in triggers.entries_of(self.deployment)} if self.deployment else ()
        return [each for each in self.machines if not each.going and each.name not in listed]

    @cached_property
    def members(self) -> list[str]:
        return sorted(filter(self._is_own, self.record.local_members))

    @cached_property
    def places(self) -> set[str]:
        """The pods that need a machine. One that leaves does until the journal is done with it."""
        busy = (pod for each in self.record.footprints for pod in each.locked)
        wanted = (f"{self.name}-{ordinal}" for ordinal in range(self.wanted))
        return {*self.members, *filter(self._is_own, busy), *wanted}

    @cached_property
    def homes(self) -> Mapping[str, str]:
        """For each pod that has one, the Node that runs it or else has its disk."""
        snapshot = self.snapshot
        claimed = map(names.pod_of_claim, snapshot.claims)
        found = {pod: self._home(pod) for pod in {*snapshot.pods, *claimed} if self._is_own(pod)}
        return {pod: node for pod, node in found.items() if node}

    @cached_property
    def idle(self) -> list[Machine]:
        return [each for each in self.staying if each.node_name not in self.homes.values()]

    @cached_property
    def selector(self) -> Mapping[str, str] | None:
        """Where a pod made now would go; None while that cannot be told."""
        found = self.snapshot.stateful_sets.get(self.name)
        if not found or found.get("status", {}).get("observedGeneration") != generation_of(found):
            return None
        return dict(found["spec"]["template"]["spec"].get("nodeSelector") or {})

    @property
    def is_selected(self) -> bool:
        return (self.selector or {}).get(labels.MACHINE_POOL) == self.label

    @cached_property
    def has_room_to_move(self) -> bool:
        """Whether a machine is free beyond those that pods without one are about to take."""
        offered = (self.snapshot.nodes.get(m.node_name or "") for m in self.idle if not m.requested)
        free = sum(
            has_condition(node, "Ready") and not nodes.is_cordoned(node) and self.fits(node)
            for node in offered
            if node
        )
        return self.is_selected and free > len(self.places - self.homes.keys())

    def fits(self, node: Obj) -> bool:
        return (self.selector or {}).items() <= labels_of(node).items()

    def is_outdated(self, machine: Machine) -> bool:
        meaning = MachineSettings.model_validate(machine.obj["spec"]).meaning
        return self.deployment is not None and meaning != templates.meaning_of(self.deployment)

    def is_left_behind(self, machine: Machine) -> bool:
        """Its rack has moved, say to another zone, so no pod can start on it any more."""
        node = self.snapshot.nodes.get(machine.node_name or "")
        return node is not None and not self.fits(node) and self.is_outdated(machine)

    def machine_of(self, pod: str) -> Machine | None:
        home = self.homes.get(pod)
        return next((each for each in self.machines if home and each.node_name == home), None)

    def disk_of(self, pod: str) -> Disk | None:
        return self._disk(names.claim_name(pod))

    def local_disk_of(self, pod: str) -> Disk | None:
        """The volume of its data or of its commit log, either of which ties it to a Node."""
        disks = filter(None, map(self._disk, names.claim_names(pod)))
        return next((each for each in disks if each.is_local), None)

    def _disk(self, name: str) -> Disk | None:
        claim = self.snapshot.claims.get(name)
        volume = self.snapshot.volumes.get(claim["spec"].get("volumeName", "")) if claim else None
        return Disk(claim, volume, self.snapshot.nodes.values()) if claim and volume else None

    def _is_own(self, pod: str) -> bool:
        rack, _, ordinal = pod.rpartition("-")
        return rack == self.name and ordinal.isdecimal()

    def _home(self, pod: str) -> str | None:
        snapshot = self.snapshot
        if pod in snapshot.pods and (host := snapshot.pods[pod]["spec"].get("nodeName")):
            return str(host)
        disk = self.local_disk_of(pod)
        if disk is None:
            return None
        known: dict[str, Mapping[str, str]] = {
            m.node_name: {} for m in self.machines if m.node_name
        }
        known |= {name: labels_of(node) for name, node in snapshot.nodes.items()}
        return next((name for name, marks in known.items() if disk.is_on(name, marks)), None)


def pools_of(snapshot: Snapshot, spec: Cassandra, record: RingRecord) -> Iterator[Pool]:
    """Those that the spec asks for, and then those that only have a deployment left."""
    left = set(snapshot.deployments)
    for datacenter in spec.datacenters:
        known, sizes = record.datacenters.get(datacenter.name), datacenter.rack_sizes()
        if datacenter.machines is None or known is None:
            continue
        for rack in datacenter.racks:
            if name := known.racks.get(rack.name):
                left.discard(name)
                class_name, stopped = datacenter.machines.class_name, known.stopped
                yield Pool(
                    snapshot,
                    record,
                    name,
                    class_name,
                    rack.node_selector,
                    sizes[rack.name],
                    stopped,
                )
    halted = {
        n for each in record.datacenters.values() if each.stopped for n in each.racks.values()
    }
    for name in sorted(left):
        pool = Pool(snapshot, record, name, stopped=name in halted)
        selector = snapshot.deployments[name]["spec"]["selector"]["matchLabels"]
        if selector.get(labels.MACHINE_POOL) == pool.label:  # or it is a user's own
            yield pool


def zone_of(pool: Pool) -> str | None:
    return (pool.node_selector or {}).get(api.ZONE)
