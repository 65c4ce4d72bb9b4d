"""The planner: the next safe step for one cluster, from a snapshot and nothing else.

Every effect that Kubernetes cannot make conditional follows a write to the ring record, so a plan
made from the past fails before it does anything.
"""

from dataclasses import replace

from pydantic import ValidationError

from services.cassandra.manifests.children import config_map
from services.cassandra.model.commands import StartJob
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning import (
    absences,
    accepted_spec,
    bookkeeping,
    initialize,
    readiness,
    status,
    tasks,
)
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import (
    Decision,
    Progress,
    Rest,
    Stall,
    Step,
    Wait,
    most_urgent,
)
from services.cassandra.planning.operations import (
    secure,
)
from services.cassandra.planning.operations.restore import restore_requests
from services.cassandra.planning.resources import (
    broken_pods,
    budgets,
    claim_safety,
    credentials,
    volume_growth,
    volumes,
)
from services.cassandra.planning.resources.convergence import (
    Convergence,
    converge_children,
    unless_undone,
)
from services.cassandra.planning.resources.teardown import tear_down
from services.cassandra.planning.safety import validation
from services.cassandra.planning.scheduler import scheduling, unlocking
from shared.api import kinds, names
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.merging import is_ours, stamped_generation
from shared.api.objects import Obj, generation_of, is_deleting, name_of
from shared.api.record import DATA_KEY, Phase, read_record
from shared.api.report import Report, State
from shared.api.steps import Confirm, Create, Ownership, Patch, Plan, Recheck

# Cassandra sends no events, so it is polled: closely while work is under way.
BUSY_POLL = 0.25
BUSY_POLL_PER_POD = 0.01
STALLED_POLL = 2.0
IDLE_POLL = 30.0

_PAUSED = Wait(Rest.PAUSED, "spec.paused is true, so nothing is being changed.")


def plan(snapshot: Snapshot) -> Plan[StartJob]:
    owner = snapshot.owner
    stored = snapshot.config_maps.get(names.record_name(name_of(owner)))
    if stored and _accepted_generation(stored, owner) > generation_of(owner):
        # This spec is from the past. The fence refuses the step, and logs and counts that.
        return Plan((Confirm(kinds.CONFIG_MAP, stored),), wake_after=STALLED_POLL)
    if is_deleting(owner):
        steps, wait = tear_down(snapshot)
        return Plan(steps, status.bare_report(wait), STALLED_POLL)
    plan, is_refused = _plan_by_spec(snapshot, stored)
    if is_refused and (earlier := accepted_spec.in_force(snapshot)) is not snapshot:
        plan, _ = _plan_by_spec(earlier, stored)
    return plan


def _plan_by_spec(snapshot: Snapshot, stored: Obj | None) -> tuple[Plan[StartJob], bool]:
    """Also whether that spec is refused."""
    spec = accepted_spec.parse(snapshot.owner["spec"])
    if isinstance(spec, Wait):
        return _only_report(spec), True
    if stored is None:
        return _initialize(snapshot, spec), False
    try:
        record = read_record(stored)
    except ValueError as error:
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        message = (
            f"ConfigMap {name_of(stored)} cannot be read: {detail}. Restore it, or run the "
            "release of Ringkeeper that wrote it."
        )
        return _only_report(Wait(Stall.RECORD_UNREADABLE, message)), False
    state = ClusterState(snapshot, spec.cassandra, record)
    if refusal := next(validation.change_problems(state), None):
        return _plan_without_changes(state, refusal, stored), True
    return _manage(state, spec, stored), False


def _initialize(snapshot: Snapshot, spec: K8ssandraSpec) -> Plan[StartJob]:
    if spec.paused:
        return _only_report(_PAUSED)
    decision = initialize.first_record(snapshot, spec)
    assert decision.wait is not None
    if decision.record is None:
        return _only_report(decision.wait)
    cluster = name_of(snapshot.owner)
    stored = config_map(names.record_name(cluster), cluster, {DATA_KEY: decision.record.encode()})
    steps = (Create(kinds.CONFIG_MAP, stored, Ownership.RETAINED),)
    return Plan(steps, status.bare_report(decision.wait), BUSY_POLL)


def _manage(state: ClusterState, spec: K8ssandraSpec, stored: Obj) -> Plan[StartJob]:
    owner = state.snapshot.owner
    if spec.paused:
        return _plan_without_changes(
            state, _refusal(state) or _paused_shortfall(state), stored, _PAUSED
        )
    if not is_ours(stored, owner):
        inherited = state.record.copy_with(inherited=True, unlock_generation=0)
        return Plan(
            (_save(stored, {DATA_KEY: inherited.encode(), accepted_spec.SPEC_KEY: None}),),
            wake_after=BUSY_POLL,
        )
    decision, objects = _decide(state, spec)
    decision = claim_safety.withheld(state, decision)
    kept = accepted_spec.changes_to_keep(state.snapshot, stored)
    if decision.acts and decision.wait is None:
        return Plan(_fenced(decision, stored, owner, kept), wake_after=BUSY_POLL)

    # The report describes the record as this plan leaves it.
    after = replace(state, record=decision.record) if decision.record else state
    refused = credentials.credentials_problem(state)
    if refused or (decision.wait and decision.wait.reason is Progress.APPLYING):
        wait = decision.wait
    else:
        wait = most_urgent((objects.refusal, readiness.unreadiness(after, decision.wait)))
    report = status.report(after, _refusal(state) or wait, decision.wait)
    warnings = (*report.warnings, *volume_growth.warnings(after), *objects.overridden)
    report = report.copy_with(warnings=warnings)
    extras = volumes.expansions(state) + (() if refused else broken_pods.reintroductions(state))
    extras += () if refused else (*secure.role_steps(after), *absences.openings(after))
    steps = _fenced(replace(decision, steps=(*decision.steps, *extras)), stored, owner, kept)
    steps += tuple(tasks.status_steps(after, decision.wait or wait))
    steps += tuple(restore_requests.status_steps(after, decision.wait or wait))
    return Plan(steps, report, _poll(after, report))


def _decide(state: ClusterState, spec: K8ssandraSpec) -> tuple[Decision, Convergence]:
    if decision := _preliminaries(state, spec):
        return decision, Convergence()
    objects = converge_children(state)
    if objects.steps:
        applying = Wait(Progress.APPLYING, "Updating the cluster's objects.")
        wait = None if state.record.operations else applying
        return Decision(steps=objects.steps, wait=wait), objects
    if objects.retries:  # with no report, so that a lasting webhook makes no status flap
        return Decision(steps=objects.retries), objects
    decision = broken_pods.recreate_pod(state) or scheduling.decide(state)
    return unless_undone(state, decision), objects


def _preliminaries(state: ClusterState, spec: K8ssandraSpec) -> Decision | None:
    if (record := bookkeeping.updated_record(state)) != state.record:
        return Decision(record, preconditions=bookkeeping.rechecks_for(state, record))
    if decision := initialize.mark_owner(state.snapshot.owner):
        return decision
    if spec.unlock_next_operation:
        return unlocking.unlock(state)
    if problem := credentials.credentials_problem(state):
        return Decision(steps=tuple(budgets.widening_steps(state)), wait=problem)
    return tasks.account_for_tasks(state) or restore_requests.account_for_restores(state)


def _plan_without_changes(
    state: ClusterState, wait: Wait | None, stored: Obj, activity: Wait | None = None
) -> Plan[StartJob]:
    """Only the generation is recorded, so that an older spec cannot take this one's place."""
    owner = state.snapshot.owner
    report = status.report(state, wait, activity)
    widening = Decision(steps=tuple(budgets.widening_steps(state)))
    steps = _fenced(widening, stored, owner, {}) if is_ours(stored, owner) else ()
    steps += tuple(tasks.status_steps(state, activity or wait))
    steps += tuple(restore_requests.status_steps(state, activity or wait))
    return Plan(steps, report, _poll(state, report))


def _refusal(state: ClusterState) -> Wait | None:
    refusal = state.snapshot.refusal
    return Wait(Stall(refusal.reason), refusal.message) if refusal else None


def _paused_shortfall(state: ClusterState) -> Wait | None:
    spec = K8ssandraSpec(cassandra=state.spec)
    wait = readiness.unreadiness(state, None)
    if wait:
        return Wait(Rest.PAUSED, f"{_PAUSED.message} {wait.message}")
    pending = _decide(state, spec)[0].wait
    changed = bookkeeping.updated_record(state).datacenters != state.record.datacenters
    return _PAUSED if changed or (pending and pending.reason is Progress.APPLYING) else None


def _fenced(decision: Decision, stored: Obj, owner: Obj, data: Obj) -> tuple[Step, ...]:
    """`data` is what the record's ConfigMap is to gain beside the record."""
    if decision.record is not None:
        save = _save(stored, {**data, DATA_KEY: decision.record.encode()})
        return (*decision.preconditions, save, *decision.steps)
    behind = _accepted_generation(stored, owner) < generation_of(owner)
    accept = (_save(stored, data),) if behind or data else ()
    if not decision.steps or (behind and all(_follows_an_edit(s, owner) for s in decision.steps)):
        return (*decision.steps, *accept)
    # A child's version says nothing of the record's, since each kind's events lag on their own.
    return (*(accept or (Confirm(kinds.CONFIG_MAP, stored),)), *decision.steps)


def _follows_an_edit(step: Step, owner: Obj) -> bool:
    """A Service's stamp refuses an old spec, so an edit of one need not wait for the record."""
    return isinstance(step, Recheck) or (
        isinstance(step, Patch)
        and (step.kind, step.ownership) == (kinds.SERVICE, Ownership.OWNED)
        and stamped_generation(step.current) < generation_of(owner)
    )


def _save(stored: Obj, data: Obj) -> Patch:
    return Patch(kinds.CONFIG_MAP, stored, {"data": data} if data else {}, Ownership.RETAINED)


def _accepted_generation(stored: Obj, owner: Obj) -> int:
    return stamped_generation(stored) if is_ours(stored, owner) else 0


def _only_report(wait: Wait) -> Plan[StartJob]:
    return Plan(report=status.bare_report(wait), wake_after=STALLED_POLL)


def _poll(state: ClusterState, report: Report) -> float:
    record = state.record
    busy = max(BUSY_POLL, BUSY_POLL_PER_POD * len(state.snapshot.pods))
    if report.reason == Progress.AWAITING_WINDOW and not record.operations:
        return IDLE_POLL
    if report.state is State.STALLED or report.reason == Progress.AWAITING_APPROVAL:
        return max(STALLED_POLL, busy)
    if record.phase is Phase.PROVISIONING:  # no Cassandra runs yet, and Kubernetes sends events
        return STALLED_POLL
    if report.state is State.RECONCILING or record.operations:
        return busy
    has_turn = record.site is not None and record.site.turn is not None
    pending = record.maintenance or has_turn or restore_requests.next_request(state)
    return max(STALLED_POLL, busy) if pending else IDLE_POLL
