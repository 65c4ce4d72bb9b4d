"""The RingTask resource: one piece of maintenance, run once."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from shared.api.base import Model
from shared.api.fault import Fault
from shared.api.fields import Name, ObjectName
from shared.api.schema import Spec, rule, rules


class TaskType(StrEnum):
    RESTART = "restart"
    REPLACE = "replace"
    REMOVE_NODE = "removenode"
    REMOVE_SITE = "removesite"
    CLEANUP = "cleanup"
    REBUILD = "rebuild"
    REPAIR = "repair"
    UPGRADE_SSTABLES = "upgradesstables"
    COMPACT = "compact"
    FLUSH = "flush"
    GARBAGE_COLLECT = "garbagecollect"
    SCRUB = "scrub"
    SNAPSHOT = "snapshot"
    CLEAR_SNAPSHOT = "clearsnapshot"
    FENCE = "fence"
    UNFENCE = "unfence"


BY_TABLE = (
    TaskType.CLEANUP,
    TaskType.REPAIR,
    TaskType.UPGRADE_SSTABLES,
    TaskType.COMPACT,
    TaskType.FLUSH,
    TaskType.GARBAGE_COLLECT,
    TaskType.SCRUB,
    TaskType.SNAPSHOT,
)
_TYPES_BY_FIELD = {
    "keyspaces": (*BY_TABLE, TaskType.REBUILD, TaskType.CLEAR_SNAPSHOT),
    "sourceDatacenter": (TaskType.REBUILD,),
    "acceptDataLoss": (
        TaskType.RESTART,
        TaskType.REPLACE,
        TaskType.REMOVE_NODE,
        TaskType.REMOVE_SITE,
    ),
}
_TAKES_NO_TABLES = f"tables are only for {', '.join(BY_TABLE)}"
_NEEDS_A_KEYSPACE = "tables need exactly one keyspace"
_TAG = "clearsnapshot needs a tag, and no other type takes one"
_LOST = "removesite needs lostDatacenters, and no other type takes them"
_WHOLE_SITE = "removesite takes no datacenter, rack, pod or keyspaces"
# Others named these, so they need not be names that Ringkeeper would accept.
_ForeignName = Annotated[str, Field(min_length=1, max_length=128)]


class RingTaskSpec(Spec):
    model_config = ConfigDict(
        json_schema_extra=rules(
            rule("self == oldSelf", "a task cannot be edited; create another"),
            rule("self.type != 'replace' || has(self.pod)", "replace needs a pod", ".pod"),
            rule("self.type != 'fence' || has(self.pod)", "fence needs a pod", ".pod"),
            rule(
                "self.type != 'removenode' || has(self.pod) || has(self.rack)"
                " || has(self.datacenter)",
                "removenode needs a pod, a rack or a datacenter",
                ".pod",
            ),
            rule(
                "self.type != 'rebuild' || has(self.sourceDatacenter)",
                "rebuild needs a sourceDatacenter",
                ".sourceDatacenter",
            ),
            rule(
                "!has(self.tables) || size(self.tables) == 0"
                f" || self.type in {list(map(str, BY_TABLE))}",
                _TAKES_NO_TABLES,
                ".tables",
            ),
            rule(
                "!has(self.tables) || size(self.tables) == 0"
                " || (has(self.keyspaces) && size(self.keyspaces) == 1)",
                _NEEDS_A_KEYSPACE,
                ".tables",
            ),
            rule("(self.type == 'clearsnapshot') == has(self.tag)", _TAG, ".tag"),
            rule(
                "(self.type == 'removesite')"
                " == (has(self.lostDatacenters) && size(self.lostDatacenters) > 0)",
                _LOST,
                ".lostDatacenters",
            ),
            rule(
                "self.type != 'removesite' || !(has(self.datacenter) || has(self.rack)"
                " || has(self.pod) || (has(self.keyspaces) && size(self.keyspaces) > 0))",
                _WHOLE_SITE,
                ".type",
            ),
        )
    )

    cluster: ObjectName
    """The K8ssandra resource, in this namespace."""
    type: TaskType
    datacenter: Name | None = None
    """Only members of this datacenter."""
    rack: Name | None = None
    """Only members of racks with this name."""
    pod: ObjectName | None = None
    """Only this member."""
    keyspaces: tuple[Annotated[str, Field(max_length=222)], ...] = Field((), max_length=256)
    """Only these keyspaces; all by default."""
    tables: tuple[Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$", max_length=222)], ...] = Field(
        (), max_length=32
    )
    """Only these tables, of the one keyspace; all by default."""
    tag: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=200)] | None = (
        None
    )
    """For clearsnapshot: the snapshot's name."""
    source_datacenter: Name | None = None
    """For rebuild: where to stream from."""
    lost_datacenters: tuple[_ForeignName, ...] = Field((), max_length=16)
    """For removesite: the datacenters of another site, which are lost for good."""
    accept_data_loss: bool = False
    """For replace, removenode and removesite: go on even if the only copy of some rows may go.
    For restart: start a member that was down for longer than gc_grace_seconds."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.type in (TaskType.REPLACE, TaskType.FENCE) and self.pod is None:
            raise ValueError(f"{self.type} needs a pod")
        if self.type is TaskType.REMOVE_NODE and not (self.pod or self.rack or self.datacenter):
            raise ValueError("removenode needs a pod, a rack or a datacenter")
        if self.type is TaskType.REBUILD and self.source_datacenter is None:
            raise ValueError("rebuild needs a sourceDatacenter")
        if self.tables and self.type not in BY_TABLE:
            raise ValueError(_TAKES_NO_TABLES)
        if self.tables and len(self.keyspaces) != 1:
            raise ValueError(_NEEDS_A_KEYSPACE)
        if (self.type is TaskType.CLEAR_SNAPSHOT) != (self.tag is not None):
            raise ValueError(_TAG)
        if (self.type is TaskType.REMOVE_SITE) != bool(self.lost_datacenters):
            raise ValueError(_LOST)
        if self.lost_datacenters and (self.datacenter or self.rack or self.pod or self.keyspaces):
            raise ValueError(_WHOLE_SITE)
        return self

    def unused_fields(self) -> Iterator[Fault]:
        """Not a validator, since tasks that are stored may have them and must stay readable."""
        given = self.wire()
        for field, types in _TYPES_BY_FIELD.items():
            if given.get(field) and self.type not in types:
                yield Fault((field,), f"is only for {', '.join(types)}; remove it")


class TaskPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class RingTaskStatus(Model):
    phase: TaskPhase
    message: str = ""
    progress: str = Field("", description="Members done, over members in all.")
    started: datetime | None = None
    finished: datetime | None = None
