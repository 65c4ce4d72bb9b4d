"""What keyspaces and roles have in common: what holds either up, and how a status is written."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Never, TypeVar

from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.retries import TRIES
from shared.api import data
from shared.api.data import DataStatus
from shared.api.kinds import Kind
from shared.api.objects import Obj, condition_of, generation_of, is_deleting, name_of, uid_of
from shared.api.record import Phase
from shared.api.status import Condition
from shared.api.steps import Plan, SetStatus

Status = TypeVar("Status", bound=DataStatus)


class Reason(StrEnum):
    """Those of both kinds. docs/keyspaces-and-roles.md has every reason."""

    READY = "Ready"
    APPLYING = "Applying"
    CLUSTER_MISSING = "ClusterMissing"
    CLUSTER_NOT_READY = "ClusterNotReady"
    DUPLICATE = "Duplicate"
    PAUSED = "Paused"
    STATEMENT_FAILING = "StatementFailing"


@dataclass(frozen=True)
class Verdict:
    reason: str
    message: str
    stalled: bool = False
    unsure: bool = False  # the facts are missing, so a status that says ready may stand


@dataclass(frozen=True)
class Attempt:
    """The last try at what is wanted now."""

    count: int
    retry_at: datetime
    error: str | None


@dataclass(frozen=True)
class Subject:
    """One resource, and the cluster that it names."""

    now: datetime
    kind: Kind
    resource: Obj
    holder: Obj | None  # the resource that manages this name
    cluster: Obj | None
    state: ClusterState | None
    attempt: Attempt | None = None

    @property
    def name(self) -> str:
        return data.cassandra_name(self.resource)

    @property
    def cluster_name(self) -> str:
        return str(self.resource["spec"]["cluster"])


def disqualification(subject: Subject) -> Verdict | None:
    if subject.cluster is None or is_deleting(subject.cluster):
        message = f"There is no K8ssandra {subject.cluster_name} in this namespace."
        return Verdict(Reason.CLUSTER_MISSING, message)
    if subject.holder and uid_of(subject.holder) != uid_of(subject.resource):
        message = (
            f"{subject.kind.name} {name_of(subject.holder)} manages {subject.name!r} already. "
            "Delete this one; Cassandra keeps what it has."
        )
        return Verdict(Reason.DUPLICATE, message, stalled=True)
    return None


def unreachable(subject: Subject) -> Verdict | None:
    state = subject.state
    if state and state.record.restoring:
        return awaiting_ring(subject, "to finish its restore")
    if state and state.record.phase is Phase.RUNNING and state.cql_contact:
        return None
    known_down = state and (state.record.phase is not Phase.RUNNING or not state.up)
    return awaiting_ring(subject, "to answer over CQL", unsure=not known_down)


def awaiting_ring(subject: Subject, purpose: str, *, unsure: bool = False) -> Verdict:
    message = f"Waiting for K8ssandra {subject.cluster_name} {purpose}; its status has more."
    return Verdict(Reason.CLUSTER_NOT_READY, message, unsure=unsure)


def paused(subject: Subject) -> Verdict | None:
    if subject.cluster and subject.cluster["spec"].get("paused"):
        message = f"K8ssandra {subject.cluster_name} is paused, so nothing is being changed."
        return Verdict(Reason.PAUSED, message)
    return None


def trying(subject: Subject, doing: str) -> tuple[Verdict, float]:
    """How the work goes, and the seconds until it may be tried again."""
    attempt = subject.attempt
    if attempt is None:
        return Verdict(Reason.APPLYING, f"{doing}."), 0.0
    pause = max(0.0, (attempt.retry_at - subject.now).total_seconds())
    if attempt.error is None:
        return Verdict(Reason.APPLYING, f"{doing}."), pause
    message = f"{doing} fails: {attempt.error}. It is retried."
    return Verdict(Reason.STATEMENT_FAILING, message, stalled=attempt.count >= TRIES), pause


def status_step(subject: Subject, verdict: Verdict, details: DataStatus) -> SetStatus:
    ready = verdict.reason == Reason.READY
    holding = {"Ready": ready, "Stalled": verdict.stalled}
    status = details.copy_with(
        observed_generation=generation_of(subject.resource),
        ready=ready,
        reason=verdict.reason,
        message=verdict.message,
        conditions=tuple(_condition(subject, verdict, *each) for each in holding.items()),
    )
    return SetStatus(subject.kind, subject.resource, status.wire())


def status_plan(
    subject: Subject, verdict: Verdict, details: DataStatus, wake_after: float | None = None
) -> Plan[Never]:
    """The plan that only brings the status up to date."""
    step = status_step(subject, verdict, details)
    stands = verdict.unsure and data.is_usable(subject.resource)
    same = step.status == subject.resource.get("status")
    return Plan(() if stands or same else (step,), wake_after=wake_after)


def last_status(subject: Subject, model: type[Status]) -> Status:
    return model.model_validate(subject.resource.get("status") or {})


def _condition(subject: Subject, verdict: Verdict, name: str, holds: bool) -> Condition:
    before = condition_of(subject.resource, name)
    kept = before and before["status"] == str(holds) and before["lastTransitionTime"]
    return Condition(
        type=name,
        status="True" if holds else "False",
        reason=verdict.reason,
        message=verdict.message if holds or name == "Ready" else "",
        observed_generation=generation_of(subject.resource),
        last_transition_time=datetime.fromisoformat(kept)
        if kept
        else subject.now.replace(microsecond=0),
    )
