"""What a spec would cause, as the planner's own procedures describe it, in their order."""

from collections.abc import Iterable, Iterator

from services.cassandra.manifests.children import volume_of
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning import gates, initialize
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Wait
from services.cassandra.planning.naming import named
from services.cassandra.planning.operations import roll_forecast
from services.cassandra.planning.operations.restore import restore_forecast
from services.cassandra.planning.procedure import Purpose
from services.cassandra.planning.resources import children, volumes
from services.cassandra.planning.ring_findings import with_one_replica
from services.cassandra.planning.safety import validation
from services.cassandra.planning.scheduler import admission, windows
from services.cassandra.planning.scheduler.order import PROPOSERS
from shared.api import names
from shared.api.base import Model
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.objects import name_of
from shared.api.phrases import listed
from shared.api.quantity import amount
from shared.api.record import Phase, RingRecord
from shared.api.report import Concern
from shared.api.steps import Patch


class Restart(Model):
    pod: str
    fields: tuple[str, ...]


class Preview(Model):
    steps: tuple[str, ...] = ()
    restarts: tuple[Restart, ...] = ()
    refusals: tuple[Concern, ...] = ()
    notes: tuple[str, ...] = ()


def forecast(snapshot: Snapshot, record: RingRecord | None) -> Preview:
    if snapshot.refusal:
        return Preview(refusals=(snapshot.refusal,))
    spec = K8ssandraSpec.model_validate(snapshot.owner["spec"])
    if problems := validation.spec_problems(spec):
        return _refused(problems)
    if record is None:
        decision = initialize.first_record(snapshot, spec)
        if decision.record is None:
            return _refused([decision.wait] if decision.wait else [])
        record = decision.record
    today = ClusterState(snapshot, spec.cassandra, named(record, spec.cassandra, snapshot))
    if problems := list(validation.change_problems(today)):
        return _refused(problems)
    is_new = record.phase is Phase.PROVISIONING
    proposers = (each for each in PROPOSERS if not is_new or each.purpose is Purpose.FORM)
    described = [line for each in proposers for line in each.describe(today)]
    described += restore_forecast.steps(today)
    restarts = {} if is_new else roll_forecast.restarts(today)
    return Preview(
        steps=(
            *(() if is_new else _objects(today)),
            *(each for each in described if isinstance(each, str)),
        ),
        restarts=tuple(Restart(pod=pod, fields=fields) for pod, fields in restarts.items()),
        refusals=_refused([each for each in described if isinstance(each, Wait)]).refusals,
        notes=(*_outages(today, restarts), *restore_forecast.notes(today), *_notes(today, spec)),
    )


def _refused(problems: list[Wait]) -> Preview:
    concerns = (Concern(reason=each.reason, message=each.message) for each in problems)
    return Preview(refusals=tuple(concerns))


def _objects(state: ClusterState) -> Iterator[str]:
    for step in children.child_steps(state):
        if isinstance(step, Patch) and step.changes:
            yield f"Update {step.kind.name} {name_of(step.current)}."
    for rack in state.racks:
        for claim, wanted in volumes.wanted_sizes(state, rack, rack.members):
            if amount(size := volume_of(claim).size) < amount(wanted):
                yield f"Expand claim {name_of(claim)} from {size} to {wanted}."
        for pod in rack.members if rack.in_spec else ():
            name, exists = names.commit_log_claim_name(pod), bool(state.commit_log_claim(pod))
            if rack.commit_log and not exists:
                yield f"Create claim {name} of {rack.commit_log.size} when {pod} next starts."
            elif exists and not rack.commit_log:
                yield f"Delete claim {name} once its rack runs without it."


def _outages(state: ClusterState, restarts: Iterable[str]) -> Iterator[str]:
    """A roll keeps every quorum that it can, but nothing can stand in for a single replica."""
    for datacenter in sorted({state.rack_of(pod).datacenter for pod in restarts}):
        if single := with_one_replica(state.snapshot.cql.keyspaces or {}, datacenter):
            yield (
                f"{datacenter} has only one replica of {listed(single)}, so some rows are "
                "unavailable there while each member restarts."
            )


def _unusable_secrets(state: ClusterState) -> Iterator[str]:
    """They are no refusals, since a Secret may be applied together with the spec."""
    if problem := state.snapshot.certificates.problem:
        yield problem
    problem = state.snapshot.login_secrets.superuser_problem
    if problem and state.spec.auth.superuser_secret_ref:
        yield problem


def _notes(state: ClusterState, spec: K8ssandraSpec) -> Iterator[str]:
    for problem in _unusable_secrets(state):
        yield f"The cluster would stall: {problem}"
    if spec.paused:
        yield "spec.paused is true, so none of this starts until it is false."
    if wait := windows.closed(state):
        yield wait.message
    if limit := admission.rack_limit(state):
        yield limit
    if operation := state.record.foremost_operation:
        fate = "is abandoned" if spec.unlock_next_operation else "finishes first"
        yield f"The {operation.type} that is under way {fate}."
    if state.active_members and state.snapshot.cql.keyspaces is None:
        yield "The keyspaces could not be read, so their replication was not checked."
    if state.down and (wait := gates.disruption(state)):
        yield wait.message
