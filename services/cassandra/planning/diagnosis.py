"""Why a member's pod is not up, since when, and what the user can do."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from services.cassandra.manifests.pod import rendering_of
from services.cassandra.model import pods
from services.cassandra.model.ring import NoAnswer, NodeView
from services.cassandra.planning import fences, outside_addresses
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Stall, Wait, most_urgent
from services.cassandra.planning.layout import ordinal_of
from shared.api import names
from shared.api.node import MANAGEMENT_PORT
from shared.api.objects import Obj, is_deleting, name_of
from shared.api.operations import OperationType, Replace
from shared.api.phrases import clock
from shared.api.record import AbsenceStage
from shared.workloads import mesh
from shared.workloads.pods import failure_of, is_ready, unschedulable_reason

# How long a pod may be unready, with nothing else to show for it, before it counts as broken.
PATIENCE = timedelta(minutes=10)
# The scheduler calls a pod unschedulable while its volume or its machine is still being made.
SCHEDULING_GRACE = timedelta(seconds=5)
CORDONED = "were unschedulable"  # in the scheduler's words
NO_SOURCE = "every other replica of some of its ranges is down"


def is_broken(state: ClusterState, pod: Obj) -> bool:
    """It serves nothing and is not about to, so restarting it disrupts nothing."""
    if is_ready(pod) or is_deleting(pod) or fences.may_run_a_tool(state, name_of(pod)):
        return False
    overdue = state.now - pods.readiness_changed(pod) > PATIENCE
    stopped = state.ring.has_stopped(name_of(pod))
    return bool(unschedulable_reason(pod) or failure_of(pod) or stopped or overdue)


def is_starting(state: ClusterState, pod: Obj) -> bool:
    """Its JVM runs and has not failed. Replaying a commit log can take hours."""
    name = name_of(pod)
    if state.ring.runs_no_jvm(name) or state.ring.has_stopped(name) or failure_of(pod):
        return False
    view = state.ring.view(name)
    return view is None or view.mode == "STARTING" or not view.setup_completed


def trouble_among(state: ClusterState, among: Iterable[str], otherwise: Progress) -> Wait:
    found = most_urgent(trouble(state, pod, otherwise) for pod in among)
    return found or Wait(otherwise, "Waiting for the ring to answer.")


def outages(state: ClusterState, among: Iterable[str]) -> Iterator[Wait]:
    """The troubles that no waiting ends, for an operation that needs these pods."""
    troubles = (trouble(state, pod, Progress.MEMBERS_DOWN) for pod in among)
    return (each for each in troubles if isinstance(each.reason, Stall))


def trouble(state: ClusterState, name: str, otherwise: Progress) -> Wait:
    """Why this pod is not up, since when, and what the user can do."""
    wait = fences.trouble(state, name) or _trouble(state, name, otherwise)
    is_surplus = name in state.record.local_members and not state.is_wanted(name)
    if is_surplus and wait.reason in (Stall.NODE_UNREACHABLE, Stall.POD_UNSCHEDULABLE):
        return Wait(wait.reason, f"{wait.message} {removal_hint(state, name)}")
    return wait


def lockout(state: ClusterState, among: Iterable[str]) -> Wait | None:
    """The Secret that keeps Ringkeeper from asking one of these pods."""
    for name in among:
        view = state.snapshot.views.get(name)
        if isinstance(view, NoAnswer) and view.unauthorized:
            return Wait(
                Stall.CREDENTIALS_UNUSABLE,
                f"Pod {name} was made with another login than Secret "
                f"{names.management_name(state.cluster)} has now. Restore it; or, once every other "
                f"member's pod is ready, run `kubectl delete pod {name}`.",
            )
        if isinstance(view, NoAnswer) and view.lacks_tls:
            return Wait(
                Stall.CERTIFICATES_UNUSABLE,
                f"Secret {names.tls_name(state.cluster)} cannot be read, so Cassandra in {name} "
                "cannot be asked. Restore it.",
            )
    return None


def removal_hint(state: ClusterState, pod: str, loses_rows: bool = False) -> str:
    command = f"ringkeeper task removenode {state.cluster} --pod {pod}"
    return f"If it is gone for good, run `{command}{' --accept-data-loss' * loses_rows}`."


def found_no_source(state: ClusterState, pod: str) -> bool:
    """Whether its last replacement failed for want of a replica, and others are still down."""
    tries = (each for each in reversed(state.record.history) if each.node == pod)
    last = next((each for each in tries if each.type == OperationType.REPLACE), None)
    return last is not None and NO_SOURCE in (last.detail or "") and len(state.down) > 1


def _trouble(state: ClusterState, name: str, otherwise: Progress) -> Wait:
    pod = state.pod(name)
    if name in state.snapshot.lost_disks and (wait := _without_its_disk(state, name)):
        return wait
    if not state.operation_on(name) and found_no_source(state, name):
        return Wait(
            Stall.MEMBER_LOST, f"The member in {name} is lost. {_replace_hint(state, name)}"
        )
    if wait := _after_an_absence(state, name, otherwise) or outside_addresses.trouble(state, name):
        return wait
    if pod is None:
        rack = state.rack_of(name)
        if cause := state.snapshot.refused_pods.get(name):
            return Wait(
                Stall.POD_REFUSED,
                f"StatefulSet {rack.name} cannot create pod {name}: {cause.rstrip('.')}. Correct "
                "or revert the spec, or make what the pod lacks.",
            )
        if rack.intent.machines and ordinal_of(name) >= rack.replicas:
            return Wait(otherwise, f"Waiting for a machine for {name}.")
        return Wait(otherwise, f"Waiting for StatefulSet {rack.name} to create pod {name}.")
    if name in state.snapshot.lost_hosts:
        return Wait(
            Stall.NODE_UNREACHABLE,
            f"Node {pods.host_of(pod)}, which runs {name}, no longer reports. Bring it back, or "
            "delete the Node if it is gone for good.",
        )
    if is_deleting(pod):
        return Wait(otherwise, f"Waiting for pod {name} to stop.")
    since = pods.readiness_changed(pod)
    if reason := unschedulable_reason(pod):
        return _unschedulable(state, name, reason, since, otherwise)
    if failure_of(pod) and _left_unrecorded(state, name):
        return Wait(
            Stall.MEMBER_LOST,
            f"The member in {name} is no longer in the ring. {_replace_hint(state, name)}",
        )
    if failure := failure_of(pod):
        return Wait(
            Stall.POD_FAILING,
            f"Pod {name} is failing since {clock(since)}: {failure.rstrip('.')}. Correct or "
            f"revert the spec, and the pod takes the change by itself."
            f"{_edit_hint(state, pod)}{_dead_host_hint(state, name)}",
        )
    return _quiet_trouble(state, name, pod, otherwise)


def _without_its_disk(state: ClusterState, name: str) -> Wait | None:
    if name in state.record.local_members:
        return Wait(
            Stall.MEMBER_LOST,
            f"The node that held the disk of {name} is gone. {_replace_hint(state, name)}",
        )
    # A pod that is being adopted is not recorded yet, but its disk is a member's.
    if (pod := state.pod(name)) and unschedulable_reason(pod) and not state.record.adopting:
        claims = " ".join(map(name_of, state.claims_of(name)))
        return Wait(
            Stall.POD_UNSCHEDULABLE,
            f"The node that held the disk of {name} is gone, and that pod is not a member yet. "
            f"Run `kubectl delete pvc {claims}`, and it gets a new disk.",
        )
    return None


def _edit_hint(state: ClusterState, pod: Obj) -> str:
    """It is not recreated unasked, since a webhook may give every pod another image."""
    rack = state.rack_of(name_of(pod))
    # In a roll, the StatefulSet's template goes back to the intent of the pods that are behind.
    templates = filter(None, (rack.template, state.template_for(rack)))
    template = next((each for each in templates if rendering_of(each) == rendering_of(pod)), None)
    if template is None or _images(template).items() <= _images(pod).items():
        return ""
    return (
        " Its images are not those of its StatefulSet: if someone has edited them, run "
        f"`kubectl delete pod {name_of(pod)}`."
    )


def _dead_host_hint(state: ClusterState, name: str) -> str:
    """An earlier try may have joined, and lost its disk before it was recorded."""
    dead = sorted(each for each in state.ring.unknown_hosts if not state.ring.is_alive(each))
    if not (dead and name in state.busy):
        return ""
    return (
        f" Host ID {dead[0]} owns tokens and is down: if no volume holds it any more, remove it "
        "with `nodetool removenode`."
    )


def _images(pod: Obj) -> dict[str, str | None]:
    containers = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
    return {each["name"]: each.get("image") for each in containers}


def _unschedulable(
    state: ClusterState, name: str, reason: str, since: datetime, otherwise: Progress
) -> Wait:
    is_cordoned = CORDONED in reason and name not in state.snapshot.unmatched
    if name in state.record.local_members and is_cordoned:
        return Wait(
            otherwise if state.now - since < PATIENCE else Stall.POD_UNSCHEDULABLE,
            f"Pod {name} has waited since {clock(since)} for a Node that is cordoned: "
            f"{reason}. Uncordon it, or if it is not coming back, replace the member.",
        )
    fresh = state.now - since < SCHEDULING_GRACE
    return Wait(
        otherwise if fresh else Stall.POD_UNSCHEDULABLE,
        f"Pod {name} cannot be scheduled since {clock(since)}: {reason}. "
        f"{_ways_to_schedule(state, name)}",
    )


def _quiet_trouble(state: ClusterState, name: str, pod: Obj, otherwise: Progress | Stall) -> Wait:
    since = pods.readiness_changed(pod)
    overdue = state.now - since > PATIENCE
    view = state.snapshot.views.get(name)
    if not pods.is_running(pod):
        return _not_started(state, name, since, Stall.POD_FAILING if overdue else otherwise)
    if state.claim(name) is None:
        return Wait(
            Stall.CLAIM_MISSING if overdue else otherwise,
            f"Waiting for claim {names.claim_name(name)}. If it was made by hand, give it the "
            f"labels of pod {name}, or delete both.",
        )
    if isinstance(view, NodeView) and view.has_stopped:
        return _stopped(state, name, view, otherwise)
    if overdue and is_starting(state, pod) and state.operation_on(name):
        return Wait(
            otherwise,
            f"Cassandra in {name} has been starting since {clock(since)}; its log shows how far "
            "it is. unlockNextOperation stops waiting for it.",
        )
    if overdue and name == state.record.failed_restart:
        otherwise = Stall.POD_FAILING
    if not isinstance(view, NoAnswer):
        mode = view.mode if view else "STARTING"
        condition = "not yet seen as up by all its peers" if mode == "NORMAL" else mode
        return Wait(otherwise, f"Cassandra in {name} is {condition}.")
    if mesh.intercepts(pod, MANAGEMENT_PORT):
        return Wait(
            Stall.POD_FAILING if overdue else otherwise,
            f"A service mesh's proxy stands before the management port of {name}, so nothing "
            f"shows whether Cassandra runs there: {view.error}. A new pod bypasses it: if the log "
            f"says that it waits for a permit, run `kubectl delete pod {name}`.",
        )
    if wait := lockout(state, (name,)):
        return wait
    if not view.refused:
        return Wait(otherwise, f"Cassandra in {name} does not answer: {view.error}.")
    message = f"Waiting since {clock(since)} for Cassandra to start in {name}."
    # Between two crashes on a bad setting, the cure is to correct it and not to give up the volume.
    is_restarting = state.operation_on(name) or name == state.record.failed_restart
    if name not in state.record.local_members or (is_restarting and not overdue):
        return Wait(otherwise, message)
    message += f" If its log says that the volume is empty: {_replace_hint(state, name)}"
    return Wait(Stall.MEMBER_LOST if overdue else otherwise, message)


def _not_started(state: ClusterState, name: str, since: datetime, reason: Progress | Stall) -> Wait:
    message = f"Waiting since {clock(since)} for pod {name} to start"
    problem = state.snapshot.certificates.problem
    if problem and names.tls_name(state.cluster) not in state.snapshot.secrets:
        return Wait(Stall.CERTIFICATES_UNUSABLE, f"{problem} {message}.")
    return Wait(reason, f"{message}; `kubectl describe pod {name}` shows what it lacks.")


def _after_an_absence(state: ClusterState, pod: str, otherwise: Progress) -> Wait | None:
    member = state.record.local_members.get(pod)
    absence = state.record.absences.get(member.host_id) if member else None
    if absence is None or isinstance(state.operation_on(pod), Replace):
        return None
    if absence.stage is AbsenceStage.EXPIRED:
        return Wait(
            Stall.MEMBER_EXPIRED,
            f"{pod} has been down since {clock(absence.since)}, longer than gc_grace_seconds of "
            f"{absence.table}, so deleted rows could return from it. {_replace_hint(state, pod)} "
            f"To start it regardless, run `ringkeeper task restart {state.cluster} --pod {pod} "
            "--accept-data-loss`.",
        )
    if absence.stage is not AbsenceStage.HINTED and pod in state.ring.trusted_views:
        return Wait(otherwise, f"{pod} has missed writes, and serves no client before its repair.")
    return None


def _stopped(state: ClusterState, pod: str, view: NodeView, otherwise: Progress | Stall) -> Wait:
    if view.mode == "DRAINED":
        return Wait(otherwise, f"Cassandra in {pod} was drained, and is about to be restarted.")
    return Wait(
        Stall.TRANSPORTS_STOPPED,
        f"Cassandra in {pod} has stopped gossip, after a disk error or `nodetool disablegossip`. "
        f"Restart it with `ringkeeper task restart {state.cluster} --pod {pod}`, or if its log "
        "shows a bad disk, replace it.",
    )


def _left_unrecorded(state: ClusterState, pod: str) -> bool:
    """It was removed by hand, or the record was restored from before it left."""
    member, ring = state.record.local_members.get(pod), state.ring
    if member is None or pod in state.busy or ring.unknown_hosts:
        return False
    return ring.has_left(member.host_id)


def _replace_hint(state: ClusterState, pod: str) -> str:
    if found_no_source(state, pod):
        return f"Bring back another member to replace it from. {removal_hint(state, pod, True)}"
    if not state.is_wanted(pod):
        return removal_hint(state, pod)
    return f"Replace it with `ringkeeper task replace {state.cluster} --pod {pod}`."


def _ways_to_schedule(state: ClusterState, pod: str) -> str:
    ways = "Add capacity, lower the requests or fix the selector"
    for claim in state.claims_of(pod):
        if not claim["spec"].get("volumeName") and (asked := claim["spec"].get("storageClassName")):
            ways += f"; or check StorageClass {asked}, which claim {name_of(claim)} waits for"
    if pod in state.record.local_members:
        return f"{ways}; the pod takes the correction."
    rack = state.rack_of(pod)
    return (
        f"{ways}; or revert the size; or remove rack {rack.place.rack}; "
        f"or scale datacenter {rack.datacenter} to 0."
    )
