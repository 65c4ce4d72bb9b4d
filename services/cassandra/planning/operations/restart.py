"""Restarting members: rack by rack, through the budget, and only for changed intent or a task."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from services.cassandra.model import addresses, pods
from services.cassandra.model.intent import differences, intent_of
from services.cassandra.model.members import Health
from services.cassandra.planning import diagnosis, journal, outside_addresses
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Step, Wait, as_seen, waiting
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.layout import Rack, version_is_cleared
from services.cassandra.planning.operations import roll_forecast, upgrade
from services.cassandra.planning.procedure import (
    Offer,
    Procedure,
    Proposal,
    Proposer,
    Purpose,
    end_early,
)
from services.cassandra.planning.resources import claim_safety, encryption
from shared.api import kinds
from shared.api.objects import is_deleting, uid_of
from shared.api.operations import (
    Footprint,
    Lane,
    Replace,
    Restart,
    Target,
)
from shared.api.phrases import listed
from shared.api.record import MaintenanceJob, Phase, RingRecord
from shared.api.steps import Delete, Evict, Ownership
from shared.api.task import TaskType
from shared.workloads.pods import is_ready

# How long a ready pod may stay unseen by the ring once the user has changed its spec again.
_CORRECTION_PATIENCE = timedelta(seconds=30)


def propose_roll(state: ClusterState) -> Offer:
    record = state.record
    if record.phase is Phase.RUNNING and (offer := _offer_to_the_moved(state)):
        return offer
    if record.phase is not Phase.RUNNING or not version_is_cleared(record, state.spec):
        return None
    if not state.outdated:
        return None
    if record.failed_restart in state.changes and record.failed_restart in state.down:
        return _offer(state, (record.failed_restart,), None)
    if wait := _bad_value(state) or upgrade.canary_hold(state):
        return Decision(wait=wait)
    return _offer(state, state.outdated, None)


def propose_task(state: ClusterState) -> Offer:
    record = state.record
    asked = (each for each in record.maintenance if each.action == TaskType.RESTART)
    job = min(asked, key=lambda each: not _removable(state, each.pods), default=None)
    if job is None or record.phase is not Phase.RUNNING:
        return None
    if _removable(state, state.outdated) or not version_is_cleared(record, state.spec):
        return None  # it would carry a change past that change's own gates
    running = tuple(pod for pod in job.pods if not state.rack_of(pod).stopped)
    if not running:
        return Decision(journal.mark_done(record, job.id, set(job.pods), state.now))
    return _offer(state, running, job)


def propose_recovery(state: ClusterState) -> Offer:
    """The restarts of members that serve nothing, which need not wait for other operations."""
    if not state.down:
        return None
    jobs = (each for each in state.record.maintenance if each.action == TaskType.RESTART)
    asked = ((tuple(pod for pod in state.down if pod in job.pods), job) for job in jobs)
    offers = (propose_roll(state), *(_offer(state, down, job) for down, job in asked if down))
    return tuple(
        offer
        for offer in offers
        if isinstance(offer, Proposal) and offer.footprint.lane is Lane.RECOVERY
        if not isinstance(state.operation_on(offer.footprint.down[0]), Restart | Replace)
    )


def footprint(state: ClusterState, operation: Restart) -> Footprint:
    return Footprint(down=tuple(each.pod for each in _to_evict(state, operation)))


def abandon(state: ClusterState, operation: Restart, cause: str) -> RingRecord:
    """A member that has not come back is remembered, lest its intent be spread further."""
    record, away = end_early(state, operation, cause), _away(state, operation)
    return record.copy_with(failed_restart=away[0]) if away else record


def make_way(state: ClusterState, operation: Restart, cause: str) -> Decision | None:
    """A replacement that was waiting already is no recovery: this restart took its member down."""
    away = _away(state, operation)
    replacements = (each for each in state.record.maintenance if each.action == TaskType.REPLACE)
    if any(each.since <= operation.since and each.pods[0] in away for each in replacements):
        return None
    return _failed(state, operation, away[0]) if away else None


def step(state: ClusterState, operation: Restart, refusal: Wait | None) -> Decision:
    record, now, targets = state.record, state.now, operation.targets
    away, wanted = _away(state, operation), _to_evict(state, operation)
    for name in away:
        if _will_not_return(state, name):
            return _failed(state, operation, name)
    if not wanted and not away:
        if all(_is_untouched(state, each) for each in targets):
            return Decision(
                journal.end(record, operation, now, Outcome.ABANDONED, "it is no longer wanted")
            )
        record = journal.end(record.copy_with(failed_restart=None), operation, now)
        return Decision(journal.mark_done(record, operation.job_id, {t.pod for t in targets}, now))
    if not wanted:
        return Decision(wait=diagnosis.trouble_among(state, away, _reason(state)))
    batch = [target.pod for target in wanted]
    # The ring or the spec may have moved since this was journalled; the next one starts afresh.
    rack = state.rack_of(batch[0])
    moved_on = operation.intent not in (None, rack.intent.digest())
    if (
        refusal
        or moved_on
        or claim_safety.hold(state, batch)
        or outside_addresses.hold(state, batch)
    ):
        if away:
            return Decision(wait=diagnosis.trouble_among(state, away, _reason(state)))
        detail = "the ring or the spec changed before the eviction"
        return Decision(journal.end(record, operation, now, Outcome.ABANDONED, detail))
    if not operation.unconditional and not state.is_current(rack):
        return waiting(_reason(state), f"Waiting for StatefulSet {rack.name} to take its template.")
    return _evict(state, operation, batch)


def _away(state: ClusterState, operation: Restart) -> list[str]:
    touched = (each.pod for each in operation.targets if not _is_untouched(state, each))
    return [pod for pod in touched if pod not in state.ring.up]


def _to_evict(state: ClusterState, operation: Restart) -> list[Target]:
    asked = operation.unconditional or state.record.maintenance_job(operation.job_id)
    pending = (each for each in operation.targets if _is_untouched(state, each))
    return [each for each in pending if asked or each.pod in state.changes]


def _offer_to_the_moved(state: ClusterState) -> Offer:
    """A member that gives out a dead address waits for no window, and for no other change."""
    moved = (pod for pod in state.outdated if addresses.CHANGED in state.changes.get(pod, ()))
    for pod in sorted(moved, key=lambda each: each not in state.down):
        offer = _offer(state, (pod,), None) if pod in state.down or not state.down else None
        if isinstance(first := offer[0] if isinstance(offer, tuple) else offer, Proposal):
            return replace(first, voluntary=False)
    return None


def _offer(state: ClusterState, among: tuple[str, ...], job: MaintenanceJob | None) -> Offer:
    """One rack at a time, and first a rack that is short of a member already."""
    removable = _removable(state, among)
    if not removable:
        return Decision(wait=claim_safety.hold(state, among))
    present = [pod for pod in removable if (found := state.pod(pod)) and not is_deleting(found)]
    # A member that is still starting is left to finish.
    if unwell := [pod for pod in present if pod in state.down and _needs_recovery(state, pod)]:
        pod = min(unwell, key=lambda each: state.ring.members[each].health is not Health.DOWN)
        lane = Lane.RECOVERY if state.ring.members[pod].health is Health.DOWN else Lane.RING
        wanted = Footprint(lane=lane, locked=(pod,), down=(pod,))
        return Proposal(wanted, partial(_begin, state, job))
    up = [pod for pod in present if pod in state.ring.up and (job or _is_in_line(state, pod))]
    if not up:
        return Decision(wait=diagnosis.trouble_among(state, removable, _reason(state)))
    held = {pod for pod in up if outside_addresses.hold(state, (pod,))}
    if held.issuperset(up):
        return Decision(wait=outside_addresses.hold(state, up))
    up = [pod for pod in up if pod not in held]
    voluntary = not outside_addresses.is_yet_to_open(state, up)
    troubled = {state.rack_of(pod).name for pod in state.down}
    racks = sorted(state.active_racks, key=lambda rack: rack.name not in troubled)
    batches = (rack.own(up)[::-1] for rack in racks)
    return tuple(
        Proposal(
            Footprint(locked=batch, down=batch), partial(_begin, state, job), voluntary=voluntary
        )
        for batch in batches
        if batch
    )


def _begin(state: ClusterState, job: MaintenanceJob | None, granted: Footprint) -> Decision:
    rack = state.rack_of(granted.down[0])
    is_new = (job is None or granted.down[0] in state.live_changes) and not _is_proven(state, rack)
    on_trial = is_new or (job is None and upgrade.is_canary_turn(state))
    batch = granted.down[:1] if on_trial else granted.down
    wait = Wait(_reason(state), f"Restarting {listed(batch)}.")
    # A task must not carry a change past that change's own gates.
    fields = state.changes.get(batch[0], ())
    keeps_intent = bool(fields) and (job is not None or addresses.CHANGED in fields[1:])
    operation = Restart(
        footprint=granted.copy_with(locked=batch, down=batch),
        cause=job.cause if job else f"{', '.join(fields[-1:] if keeps_intent else fields)} changed",
        since=state.now,
        targets=tuple(map(state.target, batch)),
        job_id=job.id if job else None,
        intent=None if keeps_intent else rack.intent.digest(),
        unconditional=keeps_intent,
    )
    # A pod that is long gone would count as restarted.
    preconditions = tuple(as_seen(kinds.POD, pod, state.snapshot.pods) for pod in batch)
    return Decision(journal.begin(state.record, operation), wait=wait, preconditions=preconditions)


def _is_in_line(state: ClusterState, pod: str) -> bool:
    rack = state.rack_of(pod)
    return not rack.intent.commit_log or pod not in rack.commit_log_turns.later


def _removable(state: ClusterState, among: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(pod for pod in among if not claim_safety.must_stay(state, pod))


def _needs_recovery(state: ClusterState, name: str) -> bool:
    """Down in the ring's eyes, though Kubernetes sees nothing wrong or has given up."""
    pod = state.pod(name)
    assert pod is not None
    asked = any(name in c.pods for c in state.record.maintenance if c.action == TaskType.RESTART)
    broken = diagnosis.is_broken(state, pod)
    moved = addresses.has_moved(state.snapshot, name)  # its peers may call it in vain
    if asked or moved or (name in state.changes and name == state.record.failed_restart):
        view = state.ring.view(name)
        return broken or is_ready(pod) or bool(view and view.setup_completed)
    return broken and name in state.changes  # say by a sidecar, while Cassandra runs


def _will_not_return(state: ClusterState, name: str) -> bool:
    pod, snapshot = state.pod(name), state.snapshot
    if name in snapshot.lost_disks or name in snapshot.lost_hosts or name in snapshot.refused_pods:
        return True
    if pod is None or not is_ready(pod):
        return (
            pod is not None
            and diagnosis.is_broken(state, pod)
            and not diagnosis.is_starting(state, pod)
        )
    patience = _CORRECTION_PATIENCE if name in state.changes else diagnosis.PATIENCE
    return state.now - pods.readiness_changed(pod) > patience


def _is_proven(state: ClusterState, rack: Rack) -> bool:
    """Whether some member is up on this intent, wherever it is placed."""
    return any(
        set(differences(intent_of(pod), rack.intent)) <= {"nodeSelector"}
        for name in state.up
        if name not in state.changes and (pod := state.pod(name))
    )


def _bad_value(state: ClusterState) -> Wait | None:
    """An intent that has only ever failed goes no further, whatever the budget or an unlock say."""
    failed = state.record.failed_restart
    if failed is None or failed not in state.down:
        return None
    if _is_proven(state, state.rack_of(failed)):
        return None
    cause = diagnosis.trouble(state, failed, _reason(state))
    return Wait(cause.reason, f"{cause.message} No other member is restarted meanwhile.")


def _is_untouched(state: ClusterState, target: Target) -> bool:
    pod = state.pod(target.pod)
    return pod is not None and uid_of(pod) == target.pod_uid and not is_deleting(pod)


def _evict(state: ClusterState, operation: Restart, batch: list[str]) -> Decision:
    steps: list[Step] = []
    for name in batch:
        pod = state.pod(name)
        assert pod is not None
        bypass = operation.unlocked or not is_ready(pod)
        steps.append(Delete(kinds.POD, pod, Ownership.FOREIGN) if bypass else Evict(pod))
    message = (
        f"Asking PodDisruptionBudget {state.cluster} to release {listed(batch)}; if it keeps "
        "refusing, another pod is unready or a second budget selects these pods."
    )
    return waiting(_reason(state), message, *steps)


def _failed(state: ClusterState, operation: Restart, pod: str) -> Decision:
    """Give up the journal, so that the member can be restarted or replaced."""
    detail = diagnosis.trouble(state, pod, Progress.RESTARTING).message
    record = journal.end_with_job(state.record, operation, state.now, Outcome.FAILED, detail)
    return Decision(record.copy_with(failed_restart=pod))


def _reason(state: ClusterState) -> Progress:
    return Progress.UPGRADING if state.record.upgrade else Progress.RESTARTING


PROCEDURE = Procedure(
    proposers=(
        Proposer(Purpose.RESTART_BROKEN, propose_recovery),
        Proposer(Purpose.CHANGE_TLS, encryption.propose_stage),
        Proposer(Purpose.UPGRADE, upgrade.manage_upgrade, upgrade.describe),
        Proposer(Purpose.ROLL, propose_roll, roll_forecast.steps),
        Proposer(Purpose.RESTART_TASK, propose_task),
    ),
    step=step,
    footprint=footprint,
    abandon=abandon,
    make_way=make_way,
)
