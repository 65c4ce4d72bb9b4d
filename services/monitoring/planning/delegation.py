"""Whether a program's own operator runs it, and how that operator is getting on.

Under Auto the choice is made once: an operator that is installed later restarts nothing.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Never

from services.monitoring.planning.snapshot import Snapshot
from shared.api import kinds, labels, monitoring, names
from shared.api.fields import Resources
from shared.api.kinds import Kind
from shared.api.monitoring import Delegable
from shared.api.objects import (
    Obj,
    annotations_of,
    condition_of,
    generation_of,
    is_deleting,
    name_of,
)
from shared.api.phrases import clock
from shared.api.report import Report
from shared.api.steps import Plan
from shared.workloads import build, intent, plans, pods, reports
from shared.workloads.build import Child
from shared.workloads.view import View

# The spec as it was written for the recorded intent. A later release writes the same again.
RENDERED = "ringkeeper.dev/rendered"
ASKED_AT = "ringkeeper.dev/asked-at"  # when that intent was new

_PATIENCE = timedelta(minutes=2)
_NAME_LIMIT = 40  # the operators make longer names from it


class InvalidSpec(Exception):
    """What runs is left alone until the spec is corrected."""


class Waiting(Exception):
    """What runs is left alone until a Secret exists."""


@dataclass(frozen=True)
class Operator:
    name: str
    kinds: tuple[Kind, ...]  # the first stands for the server itself
    workload: str  # what it makes of a server of this name


PROMETHEUS_OPERATOR = Operator(
    "prometheus-operator", monitoring.PROMETHEUS_OPERATOR_KINDS, "StatefulSet prometheus-{}"
)
GRAFANA_OPERATOR = Operator(
    "grafana-operator", monitoring.GRAFANA_OPERATOR_KINDS, "Deployment {}-deployment"
)


def server_name(view: View) -> str:
    return names.child_name(view.cluster, view.component, limit=_NAME_LIMIT)


def plan(
    snapshot: Snapshot,
    operator: Operator,
    wanted: Callable[[Snapshot, bool], tuple[list[Child], Report]],
) -> Plan[Never]:
    """`wanted` gives the children and the report, once told whether the operator runs it."""
    view = snapshot.view
    if not view.active:
        return plans.withdraw(view)
    delegates = settled_choice(view, operator)
    if delegates is None:
        delegates = snapshot.crds_exist
        if _use_operator(view) == "Always" and not delegates:
            return plans.plan(view, (), _missing(view, operator), complete=False)
    try:
        return plans.plan(view, *wanted(snapshot, delegates))
    except InvalidSpec as error:
        return plans.plan(view, (), reports.stalled("InvalidSpec", str(error)), complete=False)
    except Waiting as error:
        return plans.plan(view, (), reports.waiting("WaitingForSecret", str(error)), complete=False)


def settled_choice(view: View, operator: Operator) -> bool | None:
    """Whether to delegate; None where that depends on whether the CRDs exist."""
    if _use_operator(view) == "Never":
        return False
    if view.get(operator.kinds[0], server_name(view)):
        return True
    if _use_operator(view) == "Auto" and view.get(kinds.DEPLOYMENT, view.name()):
        return False
    return None


def _use_operator(view: View) -> str:
    wish: Delegable = getattr(view.spec, view.component)
    return wish.use_operator


def _missing(view: View, operator: Operator) -> Report:
    return reports.stalled(
        "OperatorMissing",
        f"{view.component}.useOperator is Always, but the CRDs of {operator.name} are not "
        "installed. Install it, or set useOperator to Auto.",
    )


def pod_marks(view: View, wish: Delegable, settings: Obj | None = None) -> Obj:
    """The pods' metadata. Its intent shows whether the operator has carried an edit through."""
    asked = {
        "images": {view.component: wish.image or view.pinned["image"]},
        "resources": resources(view, wish).wire(),
        "podTemplate": wish.pod_template,
        "settings": {**(settings or {}), **view.platform_settings},
    }
    return {
        "labels": {
            **labels.component_labels(view.cluster, view.component),
            **build.selector(view, server_name(view)),
        },
        "annotations": {intent.INTENT: intent.encode(asked)},
    }


def resources(view: View, spec: Delegable) -> Resources:
    usual = Resources(requests={each: view.pinned[each] for each in ("cpu", "memory")})
    return spec.resources or usual


def server(view: View, operator: Operator, spec: Obj, marks: Obj) -> Child:
    """The operator restarts pods for any change, so `spec` is followed only for a new intent."""
    kind, name = operator.kinds[0], server_name(view)
    notes = {**marks["annotations"], RENDERED: intent.encode(spec), ASKED_AT: clock(view.now)}
    current = view.get(kind, name)
    if current and intent.same_intent(current, {"metadata": marks}):
        with suppress(KeyError, ValueError):
            kept = {key: annotations_of(current)[key] for key in notes}
            datetime.fromisoformat(kept[ASKED_AT])
            spec, notes = json.loads(kept[RENDERED]), kept
    return build.child(view, kind, name, {"metadata": {"annotations": notes}, "spec": spec})


def problem(view: View, operator: Operator, wanted: Iterable[Child]) -> Report | None:
    """The operator has made a pod as it is now wanted, and that passes its health checks."""
    (ours,) = (each for each in wanted if each.kind == operator.kinds[0])
    title, current = f"{ours.kind.name} {ours.name}", view.get(ours.kind, ours.name)
    if current is None:
        return reports.waiting("Starting", f"Creating {title}.")
    running = reports.pods_of(view, ours.name)
    updated = [pod for pod in running if intent.same_intent(pod, ours.obj)]
    for pod in updated:
        if trouble := reports.pod_problem(view, pod):
            return trouble
        if not (pods.is_ready(pod) and name_of(pod) in view.health):
            return reports.waiting("Starting", f"Pod {name_of(pod)} is not ready yet.")
    if updated:
        return None
    waited = view.now - datetime.fromisoformat(annotations_of(ours.obj)[ASKED_AT])
    if waited < _PATIENCE or any(map(is_deleting, view.of(kinds.POD))):
        message = f"Waiting for {operator.name} to start a pod for {title}."
        return reports.waiting("WaitingForOperator", message)
    if status := current.get("status"):
        return reports.stalled(
            "OperatorFailing",
            f"{operator.name} has started no up-to-date pod for {title}. Check that it runs, and "
            f"describe {operator.workload.format(ours.name)}. {_complaints(status)}".rstrip(),
        )
    return reports.stalled(
        "OperatorSilent",
        f"The CRDs of {operator.name} exist, but nothing acts on {title}. Let that "
        f"operator watch this namespace, or set {view.component}.useOperator to Never.",
    )


def _complaints(status: Obj) -> str:
    unmet = (each for each in status.get("conditions") or () if each["status"] == "False")
    said = (
        status.get("lastMessage"),
        *(each.get("message") or each.get("reason") for each in unmet),
    )
    return " ".join(filter(None, said))


def current_condition(obj: Obj, condition: str, status: bool) -> Obj | None:
    """The condition, if it has this status and is not about an earlier spec."""
    found = condition_of(obj, condition)
    is_current = found and found.get("observedGeneration") in (None, generation_of(obj))
    return found if found and is_current and found["status"] == str(status) else None


def objection(view: View, operator: Operator, **failures: bool) -> Report | None:
    """The operator's own words, where it has given one of these conditions that status."""
    for kind in operator.kinds:
        for obj in view.of(kind):
            for condition, status in failures.items():
                if found := current_condition(obj, condition, status):
                    said = found.get("message") or found.get("reason", "")
                    return failing(operator, kind, obj, said)
    return None


def failing(operator: Operator, kind: Kind, obj: Obj, said: str) -> Report:
    message = f"Of {kind.name} {name_of(obj)}, {operator.name} says: {said}"
    return reports.stalled("OperatorFailing", message)
