"""All that a pass over one Machine has observed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.health import Peer
from services.machine_scaler.planning.instances import DestroyInstance, Failure, Instance
from services.machine_scaler.planning.machine import Machine
from shared.api.caching import cached_property
from shared.api.disks import Disk
from shared.api.labels import MACHINE_POOL
from shared.api.machines import MachineSpec
from shared.api.objects import Obj, labels_of, name_of


@dataclass(frozen=True)
class NodeContents:
    """What a Node that is to go still carries."""

    pods: Sequence[Obj] = ()
    disks: Sequence[Disk] = ()  # the local volumes that keep it
    attachments: Sequence[Obj] = ()
    claims: Mapping[str, Obj] = field(default_factory=dict)  # the claimRef of each attached volume
    endangered: Sequence[Obj] = ()  # the claims that would go with its pods


@dataclass(frozen=True)
class MachineState:
    machine: Machine
    now: datetime
    node: Obj | None = None
    instance: Instance | None = None  # looked up only while no Node is known
    obstacle: Verdict | None = None  # why the provider cannot be used, or has not answered
    refusal: Verdict | None = None  # of the last write, by the API server
    peers: Sequence[Peer] = ()  # only while the machine is unhealthy
    paused: bool = False  # its K8ssandra is; likewise
    contents: NodeContents = field(default_factory=NodeContents)  # only while it is being deleted
    failures: Mapping[type, Failure] = field(default_factory=dict)  # by sort of call
    destroyed: bool = False  # the provider has confirmed that the instance is gone

    @cached_property
    def spec(self) -> MachineSpec:
        return MachineSpec.model_validate(self.machine.obj["spec"])

    @property
    def destruction(self) -> DestroyInstance:
        return DestroyInstance(
            self.machine.name,
            node=self.node_name,
            node_labels=labels_of(self.node) if self.node else {},
            of_rack=MACHINE_POOL in labels_of(self.machine.obj),
        )

    @property
    def node_name(self) -> str | None:
        return name_of(self.node) if self.node else self.machine.node_name
