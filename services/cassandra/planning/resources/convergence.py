"""The writes that bring the children into line. One that gets nowhere holds up no other work."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from services.cassandra.model.writes import FailedWrite, Write, target_of, write_id
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Stall, Step, Wait
from services.cassandra.planning.resources import (
    budgets,
    children,
    member_services,
    relabelling,
    stateful_sets,
    templates,
)
from shared.api.merging import overlay
from shared.api.objects import Obj, version_of
from shared.api.phrases import listed
from shared.api.record import Phase
from shared.api.report import Concern
from shared.api.steps import Patch


@dataclass(frozen=True)
class Convergence:
    steps: tuple[Step, ...] = ()
    refusal: Wait | None = None
    overridden: tuple[Concern, ...] = ()
    retries: tuple[Step, ...] = ()  # of writes that were undone


def converge_children(state: ClusterState) -> Convergence:
    steps: list[Step] = []
    retries: list[Step] = []
    refusals, overridden = [], []
    for step in (
        *relabelling.label_steps(state),
        *relabelling.annotation_steps(state),
        *children.child_steps(state),
        *stateful_sets.stateful_set_steps(state),
    ):
        failure = _failure(state, step) if isinstance(step, Write) else None
        if failure is None:
            steps.append(step)
        elif failure.reason:
            refusals.append(Wait(Stall(failure.reason), failure.message))
        elif isinstance(step, Patch):
            overridden.append(Concern(reason="Overridden", message=_not_kept(step)))
            retries += [step] * failure.is_due
    unproven = budgets.refused_proofs(state).values()
    refusals += [Wait(Stall.REJECTED, each.message) for each in unproven]
    steps[:0] = (
        *budgets.proofs(state, steps),
        *templates.rechecks_for(state, steps),
        *member_services.rechecks_for(state, steps),
    )
    return Convergence(tuple(steps), next(iter(refusals), None), tuple(overridden), tuple(retries))


def unless_undone(state: ClusterState, decision: Decision) -> Decision:
    """An operation cannot do without its writes, so it stalls, and sends them again."""
    for step in decision.steps:
        if isinstance(step, Patch) and (failure := _failure(state, step)):
            is_lacking = overlay(step.current, step.changes) != step.current
            if is_lacking and failure.reason is None:
                return replace(decision, wait=Wait(Stall.REJECTED, _not_kept(step)))
    return decision


def _not_kept(step: Patch) -> str:
    return (
        f"{target_of(step)} does not keep {listed(_fields(step.changes))} as written, so "
        "it is left as it is. Look for a mutating webhook or policy that sets it."
    )


def _failure(state: ClusterState, step: Write) -> FailedWrite | None:
    failed = state.snapshot.failed_writes
    undone = (
        failed.get(write_id(step, version_of(step.current))) if isinstance(step, Patch) else None
    )
    # A new ring goes no further without all of its objects.
    return undone or (failed.get(write_id(step)) if state.record.phase is Phase.RUNNING else None)


def _fields(changes: Obj, depth: int = 3) -> Iterator[str]:
    for name, value in changes.items():
        inner = list(_fields(value, depth - 1)) if isinstance(value, dict) and depth > 1 else []
        yield from [f"{name}.{each}" for each in inner] or [name]
