"""The `machines` component of a K8ssandra: machines that follow the ring."""

from collections.abc import Iterator, Sequence

from services.machine_scaler.planning import moving, sizing
from services.machine_scaler.planning.pools import Pool, Snapshot, pools_of
from services.machine_scaler.planning.progress import STALLS
from shared.api import kinds
from shared.api import machines as api
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.objects import condition_of, generation_of, is_deleting
from shared.api.phrases import each_of
from shared.api.record import read_record
from shared.api.report import Report, State
from shared.api.steps import Confirm, Plan

RETRY_POLL = 60.0

_AWAITING_RING = Report(
    state=State.RECONCILING,
    reason="AwaitingRing",
    message="Waiting for the cassandra service to record the racks.",
)
_PAUSED = Report(
    state=State.SUSPENDED,
    reason="Paused",
    message="spec.paused is true, so no machine is added or removed for the ring.",
)


def plan(snapshot: Snapshot) -> Plan[None]:
    try:
        spec = K8ssandraSpec.model_validate(snapshot.owner["spec"])
        record = read_record(snapshot.record) if snapshot.record else None
    except ValueError:  # the cassandra service reports what is wrong with either
        return Plan(report=_AWAITING_RING)
    if is_deleting(snapshot.owner):
        return Plan()
    if record is None or snapshot.record is None:
        return Plan(report=_AWAITING_RING)
    pools = list(pools_of(snapshot, spec.cassandra, record))
    if pinned := next((p for p in pools if api.HOSTNAME in (p.node_selector or {})), None):
        message = f"The nodeSelector of {pinned.name} names a host, so no new machine can match it."
        return Plan(report=Report(state=State.STALLED, reason="InvalidSpec", message=message))

    moves = moving.plan(snapshot, record, pools)
    steps = (*(s for pool in pools for s in sizing.steps(pool, spec.deletion_policy)), *moves.steps)
    reports = [*filter(None, [moves.report]), *_shortfalls(pools)]
    racks = sum(len(each.racks) for each in spec.cassandra.datacenters if each.machines)
    if sum(pool.class_name is not None for pool in pools) < racks:
        reports.append(_AWAITING_RING)
    worst = min(reports, key=lambda each: each.state is not State.STALLED, default=_ready(pools))
    # Machines that the spec has given up may stay for long, and only their members matter then.
    report = worst if racks else moves.report
    if spec.paused:
        return Plan(report=_PAUSED if steps or moves.report else report)
    # Each step rests on the record, and only a write can tell that it is still the stored one.
    proven = (Confirm(kinds.CONFIG_MAP, snapshot.record), *steps) if steps else ()
    return Plan(proven, report, RETRY_POLL if moves.report else None)


def _shortfalls(pools: Sequence[Pool]) -> Iterator[Report]:
    for pool in pools:
        deployment, about = pool.deployment, f"MachineDeployment {pool.name}"
        ready = condition_of(deployment, "Ready") if deployment else None
        if pool.awaited:
            message = (
                f"{each_of(pool.awaited, 'Machine')} is missing though its Node exists. Restore "
                "it, wait until it is collected as an orphan, or delete the Node if that is dead."
            )
            yield _reconciling("Restoring", message)
        elif (
            deployment is None
            or ready is None
            or deployment["status"].get("observedGeneration") != generation_of(deployment)
        ):
            yield _reconciling("Applying", f"Waiting for {about} to take its spec.")
        elif ready["status"] != "True":
            stalled = ready["reason"] in (*STALLS, "Paused")
            state = State.STALLED if stalled else State.RECONCILING
            yield Report(
                state=state, reason=ready["reason"], message=f"{about}: {ready['message']}"
            )
        elif pool.class_name and sizing.lags(pool, deployment):
            yield _reconciling("Scaling", f"{about} is yet to follow its rack.")


def _reconciling(reason: str, message: str) -> Report:
    return Report(state=State.RECONCILING, reason=reason, message=message)


def _ready(pools: Sequence[Pool]) -> Report:
    count = sum(len(pool.machines) for pool in pools)
    return Report(state=State.READY, reason="Ready", message=f"Machines running: {count}.")
