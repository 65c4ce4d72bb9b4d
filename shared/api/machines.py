"""The machine resources, in the shape that cluster-autoscaler's clusterapi provider drives."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, WithJsonSchema, model_validator

from shared.api import kinds
from shared.api.base import Model
from shared.api.durations import Duration
from shared.api.fields import ObjectName, Reference
from shared.api.k8ssandra import Metadata
from shared.api.quantity import Quantity
from shared.api.resource import READY_CONDITION, Column, Resource
from shared.api.schema import Spec, keyed_by, rule, rules

MAX_REPLICAS = 5000

# These keys are stored on users' objects, so none may be renamed.
# On a MachineDeployment, written by a scaler. The stamp is passed on to its sets.
TRIGGER = "ringkeeper.dev/trigger-for-deletion"
STAMP = "ringkeeper.dev/last-replica-change"
# On a deployment, a set or a machine: its own UID, so that a copy from a backup shows.
SETTLED = "ringkeeper.dev/settled-uid"
# On a MachineSet. The autoscaler looks for the first two under these names, whatever the group.
DEPLOYMENT_LABEL = "cluster.x-k8s.io/deployment-name"
REVISION = "machinedeployment.clusters.x-k8s.io/revision"
DESIRED = "ringkeeper.dev/desired-replicas"
SUPERSEDED = "ringkeeper.dev/superseded"
NEXT_MACHINE = "ringkeeper.dev/next-machine"
# On a Machine.
SET_LABEL = "ringkeeper.dev/machine-set"
PRIORITY = "ringkeeper.dev/priority"
MARK = "ringkeeper.dev/marked-for-deletion-time"
DELETE_MACHINE = "ringkeeper.dev/delete-machine"
DELETE_MACHINE_SEEN = "ringkeeper.dev/delete-machine-seen"
JOINED = "ringkeeper.dev/joined-as"
HOLDS_MEMBER = "ringkeeper.dev/holds-member"
HOLD_PREFIX = "pre-drain.ringkeeper.dev/"
ORPHAN = "ringkeeper.dev/orphan"
# On a Node.
NODE_MACHINE = "ringkeeper.dev/machine"
NODE_NAMESPACE = "ringkeeper.dev/cluster-namespace"
NODE_TAINTS = "ringkeeper.dev/machine-taints"
CORDONED_FOR = "ringkeeper.dev/cordoned-for"
# Labels on what a provider makes: the class's inventory, and the Machine's name.
INVENTORY = "ringkeeper.dev/machine-class"
INSTANCE = "ringkeeper.dev/instance"
# On a RingTask: the Node that it moves a member off.
VACATES = "ringkeeper.dev/vacates"

FINALIZER = "ringkeeper.dev/machines"
ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"

_PERCENT = r"^[0-9]{1,3}%$"

Replicas = Annotated[int, Field(ge=0, le=MAX_REPLICAS)]
Seconds = Annotated[int, Field(ge=0, le=86400)]
CountOrPercent = Annotated[
    NonNegativeInt | Annotated[str, Field(pattern=_PERCENT)],
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _PERCENT, "minimum": 0}),
]


class TemplateReference(Spec):
    api_group: Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
    kind: Annotated[str, Field(max_length=63, pattern=r"^[A-Z][A-Za-z0-9]*Template$")]
    name: ObjectName


class ClusterApi(Spec):
    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "has(self.bootstrapTemplate) != has(self.bootstrapDataSecretName)",
                "set exactly one of bootstrapTemplate and bootstrapDataSecretName",
            )
        )
    )

    cluster_name: Annotated[str, Field(min_length=1, max_length=63)]
    """The Cluster API Cluster, in this namespace, that the machines join."""
    infrastructure_template: TemplateReference
    bootstrap_template: TemplateReference | None = None
    """Set this or bootstrapDataSecretName."""
    bootstrap_data_secret_name: ObjectName | None = None
    version: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """The Kubernetes version of machines that state none."""
    failure_domains: dict[str, Annotated[str, Field(max_length=256)]] = Field(
        default_factory=dict, max_length=32
    )
    """Cluster API's name for each zone, where it differs from the Nodes' zone label."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.bootstrap_template is None) == (self.bootstrap_data_secret_name is None):
            raise ValueError("set exactly one of bootstrapTemplate and bootstrapDataSecretName")
        return self


class Capacity(Spec):
    cpu: Quantity
    memory: Quantity
    ephemeral_disk: Quantity | None = None
    max_pods: Annotated[int, Field(ge=1)] | None = None


class MachineClassSpec(Spec):
    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "self.provider == oldSelf.provider"
                " && has(self.clusterApi) == has(oldSelf.clusterApi)"
                " && (!has(self.clusterApi) || self.clusterApi == oldSelf.clusterApi)",
                "only capacity can be edited; create another class, and machines roll to it",
            ),
            rule(
                "(self.provider == 'cluster-api') == has(self.clusterApi)",
                "clusterApi is needed by provider cluster-api, and by no other",
            ),
        )
    )

    provider: Literal["lab", "cluster-api"]
    cluster_api: ClusterApi | None = None
    """Needed by the cluster-api provider."""
    capacity: Capacity | None = None
    """What one machine offers, so that an autoscaler can scale from zero."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.provider == "cluster-api") != (self.cluster_api is not None):
            raise ValueError("clusterApi is needed by provider cluster-api, and by no other")
        return self


class Taint(Spec):
    key: Annotated[str, Field(max_length=317, pattern=r"^[A-Za-z0-9][A-Za-z0-9_./-]*$")]
    value: Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9_.-]*$")] | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]

    def __str__(self) -> str:
        return f"{self.key}{f'={self.value}' if self.value else ''}:{self.effect}"


class NodeTemplate(Metadata):
    taints: tuple[Taint, ...] = ()


class MachineSettings(Spec):
    machine_class: Reference = Field(alias="class")
    """The MachineClass, in this namespace. A change in a MachineDeployment rolls it."""
    version: Annotated[str, Field(max_length=256)] | None = None
    """The Kubernetes version. A change in a MachineDeployment rolls it."""
    failure_domain: Annotated[str, Field(max_length=63)] | None = None
    """The zone. A change in a MachineDeployment rolls it."""
    node_template: NodeTemplate = NodeTemplate()
    """Labels, annotations and taints of the Node, changed in place."""
    drain_timeout: Duration | None = None
    """After this long, pods are deleted whatever their budgets say; never by default."""
    health_timeout: Duration = "10m"
    """How long the Node may be unhealthy before the machine fails; 10m by default."""
    creation_timeout: Duration = "20m"
    """How long the Node may take to become ready; 20m by default."""

    @property
    def meaning(self) -> tuple[str, str, str]:
        """All that a roll depends on."""
        return self.machine_class.name, self.version or "", self.failure_domain or ""


class MachineSpec(MachineSettings):
    model_config = ConfigDict(
        json_schema_extra=rules(
            rule("self.class.name == oldSelf.class.name", "class is immutable"),
            *(
                rule(
                    f"has(self.{field}) == has(oldSelf.{field})"
                    f" && (!has(self.{field}) || self.{field} == oldSelf.{field})",
                    f"{field} is immutable",
                )
                for field in ("version", "failureDomain")
            ),
        )
    )

    provider_id: Annotated[str, Field(max_length=512)] | None = Field(None, alias="providerID")
    """Filled in once the provider has made the machine."""


class MachineTemplate(Spec):
    metadata: Metadata = Metadata()
    spec: MachineSettings


class Selector(Spec):
    model_config = ConfigDict(
        json_schema_extra=rules(rule("self == oldSelf", "selector is immutable"))
    )

    match_labels: dict[str, Annotated[str, Field(max_length=63)]] = Field(
        min_length=1, max_length=32
    )
    """Every machine is given these labels."""

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key, value in sorted(self.match_labels.items()))


class MachineSetSpec(Spec):
    replicas: Replicas = 1
    """1 by default."""
    selector: Selector
    template: MachineTemplate
    min_ready_seconds: Seconds = 0
    """How long a machine must have been healthy to count as available."""


class RollingUpdate(Spec):
    max_surge: CountOrPercent = 1
    """Machines above replicas during a roll, those being deleted included; 1 by default."""
    max_unavailable: CountOrPercent = 0
    """How far the available machines may fall below replicas during a roll; 0 by default."""


class Strategy(Spec):
    type: Literal["RollingUpdate"] = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class MachineDeploymentSpec(MachineSetSpec):
    strategy: Strategy = Strategy()
    paused: bool = False
    """Hold a roll. Scaling, deletion requests and repairs go on."""


class MachineCondition(Model):
    type: str
    status: Literal["True", "False"]
    reason: str
    message: str = ""
    last_transition_time: datetime


class Conditioned(Model):
    conditions: tuple[MachineCondition, ...] = Field((), json_schema_extra=keyed_by("type"))

    def condition(self, name: str) -> MachineCondition | None:
        return next((each for each in self.conditions if each.type == name), None)


class MachinePhase(StrEnum):
    PENDING = "Pending"
    CRASH_LOOP = "CrashLoopBackOff"  # the provider refuses to make it
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    FAILED = "Failed"
    TERMINATING = "Terminating"


class NodeReference(Model):
    kind: str = "Node"
    name: str


class Address(Model):
    type: str
    address: str


class LastOperation(Model):
    type: str = Field(description="Create, HealthCheck or Delete.")
    reason: str
    description: str


class MachineStatus(Conditioned):
    phase: MachinePhase | None = None
    node_ref: NodeReference | None = None
    failure_reason: str | None = None
    failure_message: str | None = None
    last_operation: LastOperation | None = None
    addresses: tuple[Address, ...] = ()


class MachineSetStatus(Conditioned):
    observed_generation: int = 0
    replicas: int = Field(0, description="Machines that are not being deleted.")
    ready_replicas: int = 0
    available_replicas: int = 0
    selector: str = ""


class MachineDeploymentStatus(MachineSetStatus):
    updated_replicas: int = 0


class Orphan(Model):
    name: str
    since: datetime


class MachineClassStatus(Conditioned):
    orphans: tuple[Orphan, ...] = Field((), description="Instances that have no Machine.")


_SCALE = {
    "scale": {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }
}
# Each name becomes a label's value.
_SHORT_NAME = (rule("size(self.metadata.name) <= 63", "metadata.name has at most 63 characters"),)
_COUNTS = (
    Column("Desired", ".spec.replicas", "integer"),
    Column("Current", ".status.replicas", "integer"),
    Column("Available", ".status.availableReplicas", "integer"),
    Column("Reason", f"{READY_CONDITION}.reason"),
    Column("Message", f"{READY_CONDITION}.message", wide=True),
)

RESOURCES = (
    Resource(
        kinds.MACHINE_CLASS,
        "A sort of machine, and the provider that makes it.",
        MachineClassSpec,
        MachineClassStatus,
        (
            Column("Provider", ".spec.provider"),
            Column("Reason", f"{READY_CONDITION}.reason"),
            Column("Message", f"{READY_CONDITION}.message", wide=True),
        ),
    ),
    Resource(
        kinds.MACHINE_DEPLOYMENT,
        "A number of machines, rolled when their template changes.",
        MachineDeploymentSpec,
        MachineDeploymentStatus,
        _COUNTS,
        _SHORT_NAME,
        subresources=_SCALE,
    ),
    Resource(
        kinds.MACHINE_SET,
        "A number of machines from one template.",
        MachineSetSpec,
        MachineSetStatus,
        _COUNTS,
        _SHORT_NAME,
        subresources=_SCALE,
    ),
    Resource(
        kinds.MACHINE,
        "One machine and its Node.",
        MachineSpec,
        MachineStatus,
        (
            Column("Phase", ".status.phase"),
            Column("Node", ".status.nodeRef.name"),
            Column("Reason", ".status.lastOperation.reason"),
            Column("Message", ".status.lastOperation.description", wide=True),
        ),
        _SHORT_NAME,
    ),
)
