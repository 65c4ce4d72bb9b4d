"""Why a component is not ready yet. Each function returns None when it has no objection."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from shared.api import data, kinds
from shared.api.objects import (
    Obj,
    condition_of,
    generation_of,
    has_condition,
    is_deleting,
    labels_of,
    name_of,
)
from shared.api.phrases import listed
from shared.api.quantity import amount
from shared.api.record import Phase
from shared.api.report import Concern, Report, State
from shared.workloads import pods
from shared.workloads.build import WORKLOAD, Child
from shared.workloads.intent import intent_of, same_intent
from shared.workloads.view import View

_PROVISIONING = timedelta(minutes=3)


def ready(message: str) -> Report:
    return Report(state=State.READY, reason="Ready", message=message)


def waiting(reason: str, message: str) -> Report:
    return Report(state=State.RECONCILING, reason=reason, message=message)


def stalled(reason: str, message: str) -> Report:
    return Report(state=State.STALLED, reason=reason, message=message)


def ring_problem(view: View) -> Report | None:
    """The ring has formed and a datacenter serves. Single members may be down."""
    if view.record is None or view.record.phase is not Phase.RUNNING:
        return waiting("WaitingForCassandra", "Waiting for the ring to form.")
    if view.serving:
        return None
    if any(each.stopped for each in view.record.datacenters.values()):
        message = "Every datacenter is stopped."
        return Report(state=State.SUSPENDED, reason="CassandraStopped", message=message)
    return waiting("WaitingForCassandra", "Waiting for a datacenter to serve clients.")


def joined_ring_problem(view: View) -> Report | None:
    """For a component that only the cluster which formed a ring may run."""
    if view.spec.cassandra.join or (view.record and view.record.is_guest):
        return stalled("InvalidSpec", "It is not run until cassandra.join has been removed.")
    return None


def shared_ring_problem(view: View) -> Report | None:
    """For a component that must not touch a ring which others have a part in."""
    if view.spec.cassandra.site or (view.record and view.record.site):
        return stalled("InvalidSpec", "It is not run until cassandra.site has been removed.")
    return joined_ring_problem(view)


def data_problem(view: View, wanted: Iterable[Child]) -> Report | None:
    """The keyspaces and roles among `wanted` are usable."""
    for each in wanted:
        if each.kind not in (kinds.KEYSPACE, kinds.ROLE):
            continue
        current = view.get(each.kind, each.name)
        reason = "WaitingForRole" if each.kind == kinds.ROLE else "WaitingForKeyspace"
        if stall := data.stall_of(current):
            return stalled(reason, f"{each.kind.name} {each.name} is stalled: {stall}")
        if not data.is_usable(current):
            detail = ((current or {}).get("status") or {}).get("message", "")
            return waiting(reason, f"Waiting for {each.kind.name} {each.name}. {detail}".rstrip())
    return None


def workload_problem(view: View, wanted: Iterable[Child]) -> Report | None:
    """The Deployments among `wanted` run as wanted and pass their health checks."""
    return gravest(*(_problem(view, each) for each in wanted if each.kind == kinds.DEPLOYMENT))


def gravest(*problems: Report | None) -> Report | None:
    """The first stall, which may be the cause of the waits, or else the first wait."""
    found = (each for each in problems if each)
    return min(found, key=lambda each: each.state is not State.STALLED, default=None)


def larger_volumes(view: View, wanted: Iterable[Child]) -> Iterator[Concern]:
    for each in (child for child in wanted if child.kind == kinds.CLAIM):
        claim = view.get(kinds.CLAIM, each.name) or {}
        if (claim.get("status") or {}).get("phase") == "Bound":
            held, asked = (o["spec"]["resources"]["requests"]["storage"] for o in (claim, each.obj))
            if amount(held) > amount(asked):
                message = f"Claim {each.name} has {held}, and cannot shrink to {asked}."
                yield Concern(reason="VolumeLarger", message=f"{message} Set its size to {held}.")


def pods_of(view: View, workload: str) -> list[Obj]:
    """Without those that are going or gone, such as the remains of an eviction."""
    return [
        pod
        for pod in view.of(kinds.POD)
        if labels_of(pod).get(WORKLOAD) == workload
        and not is_deleting(pod)
        and not pods.has_terminated(pod)
    ]


def _problem(view: View, wanted: Child) -> Report | None:
    current, spec = view.get(kinds.DEPLOYMENT, wanted.name), wanted.obj["spec"]
    if current is None or is_deleting(current):
        return waiting("Starting", f"Creating Deployment {wanted.name}.")
    if has_condition(current, "ReplicaFailure"):
        refusal = (condition_of(current, "ReplicaFailure") or {}).get("message", "")
        return stalled("PodRefused", f"Deployment {wanted.name} cannot create a pod: {refusal}")
    everyone = pods_of(view, wanted.name)
    updated = [pod for pod in everyone if _is_updated(pod, current, spec["template"])]
    for pod in updated:
        if problem := pod_problem(view, pod):
            return problem
    healthy = [pod for pod in updated if pods.is_ready(pod) and name_of(pod) in view.health]
    if len(healthy) == len(everyone) == spec["replicas"]:
        return None
    return waiting(
        "Starting" if len(updated) == len(everyone) else "Updating",
        f"{len(healthy)} of {spec['replicas']} pods of Deployment {wanted.name} are up to date "
        f"and ready{_holdup(view, wanted.name, updated)}.",
    )


def _is_updated(pod: Obj, deployment: Obj, template: Obj) -> bool:
    if intent_of(pod) is not None:
        return same_intent(pod, template)
    # Someone has removed its annotation, so the Deployment must speak for it.
    status = deployment.get("status") or {}
    return (
        same_intent(deployment["spec"]["template"], template)
        and status.get("observedGeneration") == generation_of(deployment)
        and status.get("updatedReplicas") == status.get("replicas")
    )


def pod_problem(view: View, pod: Obj) -> Report | None:
    name = name_of(pod)
    if reason := pods.unschedulable_reason(pod):
        message = f"Pod {name} is Pending: {reason}."
        # The scheduler says this of every pod whose volume is still being provisioned.
        if "unbound immediate PersistentVolumeClaims" not in reason:
            return stalled("Unschedulable", message)
        volumes = (each.get("persistentVolumeClaim") for each in pod["spec"].get("volumes", ()))
        claims = [each["claimName"] for each in volumes if each]
        for claim in filter(None, (view.get(kinds.CLAIM, each) for each in claims)):
            if storage_class := claim["spec"].get("storageClassName"):
                message += f" Claim {name_of(claim)} asks for StorageClass {storage_class}."
        if view.now - datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) < _PROVISIONING:
            return waiting("Unschedulable", message)
        advice = f"Check the storage class and size of {listed(claims)}."
        return stalled("Unschedulable", f"{message} {advice}")
    if failure := pods.failure_of(pod):
        return stalled("PodFailing", f"In pod {name}, {failure}")
    if pods.is_ready(pod) and (finding := view.health.get(name)):
        return stalled("Unhealthy", f"Pod {name} fails its health check: {finding}")
    return None


def _holdup(view: View, workload: str, updated: list[Obj]) -> str:
    for pod in updated:
        if not pods.is_ready(pod):
            is_running = (pod.get("status") or {}).get("phase") == "Running"
            name = name_of(pod)
            if is_running:
                return f"; {name} does not pass its readiness probe"
            return (
                f"; {name} has not started, and `kubectl describe pod {name}` shows what it lacks"
            )
    for pod in view.of(kinds.POD):
        if is_deleting(pod) and labels_of(pod).get(WORKLOAD) == workload:
            return f"; {name_of(pod)} is still terminating"
    return ""
