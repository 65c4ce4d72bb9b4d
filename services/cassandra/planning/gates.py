"""When an operation may begin, and what to tell the user while it may not."""

from collections.abc import Iterable
from datetime import timedelta

from services.cassandra import pods
from services.cassandra.planning.layout import ordinal_of, version_is_cleared
from services.cassandra.planning.moves import Progress, Stall, Wait, most_urgent
from services.cassandra.planning.situation import Situation
from services.cassandra.ring import NoAnswer
from shared.api import names
from shared.api.objects import Obj, is_deleting
from shared.api.phrases import clock, listed
from shared.api.record import Phase
from shared.workloads.pods import failure_of, is_ready, unschedulable_reason

# How long a pod may be unready, with nothing else to show for it, before it counts as broken.
PATIENCE = timedelta(minutes=10)
# The scheduler calls a pod unschedulable while its volume or its machine is still being made.
SCHEDULING_GRACE = timedelta(seconds=5)


def disruption(situation: Situation, excusing: Iterable[str] = ()) -> Wait | None:
    """Closed while the members that are down use up maxPodUnavailable."""
    excused = set(excusing)
    down = [pod for pod in situation.down if pod not in excused]
    if len(down) < situation.spec.max_pod_unavailable or situation.record.unlocked:
        return None
    cause = trouble_among(situation, down, Progress.MEMBERS_DOWN)
    return Wait(
        cause.reason,
        f"{cause.message} Further work waits for {listed(down)}; to go on regardless, raise "
        "maxPodUnavailable or set unlockNextOperation.",
    )


def settled_ring(situation: Situation) -> Wait | None:
    """Streaming and schema changes need this, and no unlock waives it."""
    ring = situation.ring
    if stopped := situation.stopped_datacenter:
        return Wait(
            Stall.DATACENTER_STOPPED,
            f"This change needs the whole ring, and datacenter {stopped} is stopped. "
            "Start it, or take the change back.",
        )
    if not ring.witnesses:
        return trouble_among(situation, situation.down, Progress.MEMBERS_DOWN)
    return unsettled(situation)


def unsettled(situation: Situation) -> Wait | None:
    ring = situation.ring
    if ring.strangers:
        waking = any(not ring.runs_no_jvm(p) for rack in situation.racks for p in rack.newcomers)
        return Wait(
            Progress.RING_UNSETTLED if waking else Stall.UNKNOWN_MEMBER,
            f"Host ID {listed(sorted(ring.strangers))} owns tokens but is in no pod of this "
            "cluster. Bring its pod and volume back, or remove it with `nodetool removenode`.",
        )
    if moving := ring.joining | ring.leaving:
        message = f"Waiting for {listed(sorted(moving))} to finish joining or leaving the ring."
        return Wait(Progress.RING_UNSETTLED, message)
    if len(ring.schemas) > 1:
        message = f"Waiting for {len(ring.schemas)} schema versions to become one."
        return Wait(Progress.RING_UNSETTLED, message)
    return None


def topology(situation: Situation) -> Wait | None:
    """Members come and go, and replication changes, only on a uniform ring with no data owed."""
    record = situation.record
    if record.upgrade or not version_is_cleared(record, situation.spec):
        return Wait(Progress.UPGRADING, "The ring keeps its shape until the upgrade is over.")
    if record.phase is not Phase.RUNNING:
        return Wait(Progress.SECURING, "The ring keeps its shape until it is secured.")
    if owed := next((chore for chore in record.chores if chore.required), None):
        return Wait(Progress.MAINTAINING, f"Waiting for the {owed.action} of {listed(owed.pods)}.")
    return disruption(situation) or settled_ring(situation)


def is_broken(situation: Situation, pod: Obj) -> bool:
    """It serves nothing and is not about to, so restarting it disrupts nothing."""
    if is_ready(pod) or is_deleting(pod):
        return False
    overdue = situation.now - pods.readiness_changed(pod) > PATIENCE
    return bool(unschedulable_reason(pod) or failure_of(pod) or overdue)


def trouble_among(situation: Situation, among: Iterable[str], otherwise: Progress) -> Wait:
    found = most_urgent(trouble(situation, pod, otherwise) for pod in among)
    return found or Wait(otherwise, "Waiting for the ring to answer.")


def trouble(situation: Situation, name: str, otherwise: Progress) -> Wait:
    """Why this pod is not up, since when, and what the user can do."""
    pod = situation.pod(name)
    if name in situation.snapshot.lost_disks and name in situation.record.members:
        return Wait(
            Stall.MEMBER_LOST,
            f"The node that held the disk of {name} is gone. {_replace_hint(situation, name)}",
        )
    if pod is None:
        rack = situation.rack_of(name)
        if rack.intent.machines and ordinal_of(name) >= rack.replicas:
            return Wait(otherwise, f"Waiting for a machine for {name}.")
        return Wait(otherwise, f"Waiting for StatefulSet {rack.name} to create pod {name}.")
    if name in situation.snapshot.lost_hosts:
        return Wait(
            Stall.NODE_UNREACHABLE,
            f"Node {pods.host_of(pod)}, which runs {name}, no longer reports. Bring it back, or "
            "delete the Node if it is gone for good.",
        )
    if is_deleting(pod):
        return Wait(otherwise, f"Waiting for pod {name} to stop.")
    since = pods.readiness_changed(pod)
    if reason := unschedulable_reason(pod):
        fresh = situation.now - since < SCHEDULING_GRACE
        return Wait(
            otherwise if fresh else Stall.POD_UNSCHEDULABLE,
            f"Pod {name} cannot be scheduled since {clock(since)}: {reason}. "
            f"{_ways_to_schedule(situation, name)}",
        )
    if failure_of(pod) and _left_unrecorded(situation, name):
        return Wait(
            Stall.MEMBER_LOST,
            f"The member in {name} is no longer in the ring. {_replace_hint(situation, name)}",
        )
    if failure := failure_of(pod):
        return Wait(
            Stall.POD_FAILING,
            f"Pod {name} is failing since {clock(since)}: {failure.rstrip('.')}. Correct or "
            "revert the spec, and the pod takes the change by itself.",
        )
    return _quiet_trouble(situation, name, pod, otherwise)


def _quiet_trouble(situation: Situation, name: str, pod: Obj, otherwise: Progress | Stall) -> Wait:
    since = pods.readiness_changed(pod)
    overdue = situation.now - since > PATIENCE
    view = situation.snapshot.views.get(name)
    if not pods.is_running(pod):
        return Wait(
            Stall.POD_FAILING if overdue else otherwise,
            f"Waiting since {clock(since)} for pod {name} to start; "
            f"`kubectl describe pod {name}` shows what it lacks.",
        )
    if situation.claim(name) is None:
        return Wait(
            Stall.CLAIM_MISSING if overdue else otherwise,
            f"Waiting for claim {names.claim_name(name)}. If it was made by hand, give it the "
            f"labels of pod {name}, or delete both.",
        )
    if overdue and name == situation.record.failed_restart:
        otherwise = Stall.POD_FAILING
    if not isinstance(view, NoAnswer):
        mode = view.mode if view else "STARTING"
        state = "not yet seen as up by all its peers" if mode == "NORMAL" else mode
        return Wait(otherwise, f"Cassandra in {name} is {state}.")
    if not view.refused:
        return Wait(otherwise, f"Cassandra in {name} does not answer: {view.error}.")
    message = f"Waiting since {clock(since)} for Cassandra to start in {name}."
    if name not in situation.record.members:
        return Wait(otherwise, message)
    message += f" If its log says that the volume is empty: {_replace_hint(situation, name)}"
    return Wait(Stall.MEMBER_LOST if overdue else otherwise, message)


def _left_unrecorded(situation: Situation, pod: str) -> bool:
    """It was removed by hand, or the record was restored from before it left."""
    member, ring = situation.record.members.get(pod), situation.ring
    if member is None or pod in situation.busy or ring.strangers:
        return False
    return ring.has_left(member.host_id)


def _replace_hint(situation: Situation, pod: str) -> str:
    return f"Replace it with `ringkeeper task replace {situation.cluster} --pod {pod}`."


def _ways_to_schedule(situation: Situation, pod: str) -> str:
    ways = "Add capacity, lower the requests or fix the selector"
    if pod in situation.record.members:
        return f"{ways}; the pod takes the correction."
    rack = situation.rack_of(pod)
    return (
        f"{ways}; or revert the size; or remove rack {rack.place.rack}; "
        f"or scale datacenter {rack.datacenter} to 0."
    )
