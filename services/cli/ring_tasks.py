"""Checks and builds the RingTask of `ringkeeper task`, `fence` and `unfence`."""

from pydantic import ValidationError

from services.cli.errors import USAGE, CommandError
from services.cli.text import suggestion
from shared.api.labels import CLUSTER
from shared.api.objects import Obj, key_of
from shared.api.task import RingTaskSpec, TaskType

_NEEDS = {
    "replace needs a pod": "--pod",
    "fence needs a pod": "--pod",
    "removenode needs a pod, a rack or a datacenter": "--pod, --rack or --datacenter",
    "rebuild needs a sourceDatacenter": "--source-datacenter",
    "removesite needs lostDatacenters, and no other type takes them": "--datacenter",
}
_OPTIONS: dict[str | int, str] = {
    "keyspaces": "--keyspace",
    "sourceDatacenter": "--source-datacenter",
    "acceptDataLoss": "--accept-data-loss",
}


def task_for(cluster: Obj, spec: Obj) -> Obj:
    namespace, name = key_of(cluster)
    metadata = {
        "generateName": f"{name[:40]}-{spec['type']}-".replace(".", "-"),
        "namespace": namespace,
        "labels": {CLUSTER: name},
    }
    return {"metadata": metadata, "spec": spec}


def check(spec: Obj) -> None:
    if spec["type"] not in list(TaskType):
        raise CommandError(
            f"there is no task type {spec['type']!r}; choose from {', '.join(TaskType)}."
            + suggestion(spec["type"], TaskType),
            USAGE,
        )
    try:
        unused = next(RingTaskSpec.model_validate(spec).unused_fields(), None)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"]:
            message = f"{first['input']!r} is not a valid {first['loc'][0]}"
        else:
            cause = str(first["ctx"]["error"])
            message = f"{spec['type']} needs {_NEEDS[cause]}" if cause in _NEEDS else cause
        raise CommandError(message, USAGE) from None
    if unused:
        raise CommandError(f"{_OPTIONS[unused.path[0]]} {unused.message}", USAGE)
