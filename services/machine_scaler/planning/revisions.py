"""A deployment's sets: which one is current, and what each must say."""

import hashlib
import itertools
import json
from collections.abc import Collection, Sequence
from datetime import datetime

from services.machine_scaler.planning import patches, templates
from services.machine_scaler.planning.machine import number_in
from shared.api import kinds, names
from shared.api import machines as api
from shared.api.machines import MachineDeploymentSpec
from shared.api.merging import replacing
from shared.api.objects import Obj, annotations_of, controller_reference, name_of
from shared.api.phrases import clock
from shared.api.steps import Create, Ownership, Patch

_SET_NAME_LIMIT = 54  # leaves room for a machine's suffix


def revision_of(machine_set: Obj) -> int:
    return number_in(machine_set, api.REVISION, 0)


def latest(sets: Sequence[Obj]) -> Obj | None:
    return max(sets, key=revision_of, default=None)


def current_set(spec: MachineDeploymentSpec, sets: Sequence[Obj]) -> Obj | None:
    """Found by what its template means. The digest in its name decides nothing."""
    if spec.paused:
        return latest(sets)
    matching = (each for each in sets if is_up_to_date(spec, each))
    return max(matching, key=lambda each: each["spec"].get("replicas", 0), default=None)


def is_up_to_date(spec: MachineDeploymentSpec, machine_set: Obj) -> bool:
    return templates.meaning_of(machine_set) == spec.template.spec.meaning


def creation(
    owner: Obj, spec: MachineDeploymentSpec, replicas: int, revision: int, taken: Collection[str]
) -> Create:
    digests = (
        hashlib.sha256(json.dumps([*spec.template.spec.meaning, salt]).encode()).hexdigest()[:5]
        for salt in itertools.count()
    )
    candidates = (names.child_name(name_of(owner), each, limit=_SET_NAME_LIMIT) for each in digests)
    body = {
        "metadata": {
            "name": next(name for name in candidates if name not in taken),
            "labels": {**spec.selector.match_labels, api.DEPLOYMENT_LABEL: name_of(owner)},
            "annotations": {api.REVISION: str(revision), api.DESIRED: str(spec.replicas)},
            "ownerReferences": [controller_reference(owner, kinds.MACHINE_DEPLOYMENT)],
        },
        "spec": {
            "replicas": replicas,
            "selector": spec.selector.wire(),
            "template": owner["spec"]["template"],
            "minReadySeconds": spec.min_ready_seconds,
        },
    }
    return Create(kinds.MACHINE_SET, body, Ownership.FOREIGN)


def update(
    owner: Obj,
    spec: MachineDeploymentSpec,
    machine_set: Obj,
    *,
    replicas: int,
    stamp: datetime | None,
    revision: int | None,
) -> tuple[Patch, ...]:
    """Replicas and stamp travel in one write. Only the current set is given a revision."""
    held, template = machine_set["spec"]["template"], owner["spec"]["template"]
    if not is_up_to_date(spec, machine_set):
        # The new template's Node labels may be untrue of an old machine, such as its zone.
        rest = {key: value for key, value in held["spec"].items() if key not in templates.TIMEOUTS}
        template = {
            **held,
            "spec": {**rest, **templates.only(template["spec"], templates.TIMEOUTS)},
        }
    wanted = {"replicas": replicas, "template": template, "minReadySeconds": spec.min_ready_seconds}
    in_spec = replacing(templates.only(machine_set["spec"], tuple(wanted)), wanted)
    marks = {
        api.DESIRED: str(spec.replicas),
        api.SUPERSEDED: None if revision else "true",
        **({api.REVISION: str(revision)} if revision else {}),
        **({api.STAMP: clock(stamp)} if stamp else {}),
    }
    marks = {k: v for k, v in marks.items() if annotations_of(machine_set).get(k) != v}
    changes = {**({"spec": in_spec} if in_spec else {}), **patches.annotating(marks)}
    return (Patch(kinds.MACHINE_SET, machine_set, changes, Ownership.FOREIGN),) if changes else ()
