"""What a controller would refuse or ignore in a well-formed resource of any kind."""

from collections.abc import Iterator

from pydantic import BaseModel

from services.cli import cluster_checks
from services.machine_scaler.planning import spec_checks as machine_checks
from shared.api.backups import RingRestoreSpec
from shared.api.data import RoleSpec
from shared.api.fault import Fault
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.machines import MachineSetSpec, MachineSettings
from shared.api.task import RingTaskSpec
from shared.workloads.spec_checks import storage_faults


def faults(spec: BaseModel, name: str) -> Iterator[Fault]:
    """With paths from `spec`."""
    match spec:
        case K8ssandraSpec():
            yield from cluster_checks.faults(spec, name)
        case RingTaskSpec():
            yield from spec.unused_fields()
        case RingRestoreSpec():
            yield from (each.under("storage") for each in storage_faults(spec.storage))
        case RoleSpec() if "'" in (spec.name or ""):
            yield Fault(("name",), "Cassandra cannot keep an apostrophe in it")
        case MachineSetSpec():
            yield from machine_checks.of_group(spec)
            yield from machine_checks.overridden(spec)
        case MachineSettings():
            yield from machine_checks.of_machine(spec)
