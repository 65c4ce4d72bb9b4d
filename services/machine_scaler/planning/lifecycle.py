"""A Machine from its creation until it fails or is deleted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from services.machine_scaler.planning import (
    health,
    nodes,
    patches,
    restores,
    spec_checks,
    teardown,
)
from services.machine_scaler.planning.conditions import Verdict, conditions, since, status_steps
from services.machine_scaler.planning.instances import Call, CreateInstance
from services.machine_scaler.planning.machine import created_at, seconds_until
from services.machine_scaler.planning.machine_state import MachineState
from shared.api import kinds
from shared.api import machines as api
from shared.api.durations import duration
from shared.api.machines import (
    LastOperation,
    MachinePhase,
    MachineStatus,
    NodeReference,
)
from shared.api.objects import annotations_of, condition_of, name_of
from shared.api.phrases import clock
from shared.api.steps import Delete, KubeStep, Ownership, PatchOwner, Plan

POLL = 3.0  # neither a provider nor a peer's Node wakes this machine


@dataclass(frozen=True)
class _Stage:
    phase: MachinePhase
    reason: str
    message: str
    steps: tuple[KubeStep | Call, ...] = ()
    wake_after: float | None = None
    verdicts: Mapping[str, Verdict | None] = field(default_factory=dict)


def plan(state: MachineState) -> Plan[Call]:
    machine = state.machine
    if machine.deleting:
        return teardown.plan(state)
    if api.ORPHAN in annotations_of(machine.obj):
        return Plan((Delete(kinds.MACHINE, machine.obj, Ownership.FOREIGN),))
    if machine.phase is MachinePhase.FAILED:
        return Plan()
    stage = _running(state) if machine.joined_as else _starting(state)
    if state.refusal and stage.phase is not MachinePhase.FAILED:
        stage = replace(stage, reason=state.refusal.reason, message=state.refusal.message)
    status = status_steps(kinds.MACHINE, machine.obj, _status(state, stage))
    return Plan((*status, *stage.steps, *_upkeep(state)), wake_after=stage.wake_after)


def _upkeep(state: MachineState) -> tuple[KubeStep, ...]:
    machine, node = state.machine.obj, state.node
    if node is None or _spec_problem(state):
        return ()
    steps: tuple[KubeStep, ...] = nodes.template_patch(node, machine, state.spec.node_template)
    if not patches.has_finalizer(machine):
        return (patches.with_finalizer(machine), *steps)
    if (
        state.machine.joined_as
        and not state.spec.provider_id
        and (real := nodes.provider_id_of(node))
    ):
        return (PatchOwner({"spec": {"providerID": real}}), *steps)  # as `kubectl replace` drops it
    return steps


def _spec_problem(state: MachineState) -> Verdict | None:
    return spec_checks.refusal(spec_checks.of_machine(state.spec))


def _identity_problem(state: MachineState) -> Verdict | None:
    """An autoscaler finds a Node's Machine by this field, and Ringkeeper does not."""
    real = nodes.provider_id_of(state.node) if state.node else None
    if real and state.spec.provider_id not in (None, real):
        return Verdict(False, "InvalidSpec", f"spec.providerID: set it back to its Node's, {real}.")
    return None


def _starting(state: MachineState) -> _Stage:
    machine, spec, node = state.machine, state.spec, state.node
    provider_id = state.instance.provider_id if state.instance else None
    provider_id = provider_id or (nodes.provider_id_of(node) if node else None)
    changes = {"spec": {"providerID": provider_id}} if provider_id else {}
    if node and not health.problem_of(node) and not _spec_problem(state):
        marks = {api.JOINED: name_of(node), **restores.settling(machine.obj)}
        joined = PatchOwner({**changes, **patches.annotating(marks)})
        return _Stage(MachinePhase.PENDING, "Joining", f"Node {name_of(node)} is ready.", (joined,))

    stage = _awaiting_node(state)
    deadline = created_at(machine.obj) + duration(spec.creation_timeout)
    # While the provider cannot be asked, it may well have a Node that is ready.
    unknown = state.obstacle is not None and patches.has_finalizer(machine.obj)
    if state.now >= deadline and not unknown:
        message = f"It had no ready Node after {spec.creation_timeout}. {stage.message}"
        return _Stage(MachinePhase.FAILED, "CreationTimeout", message)
    steps = (PatchOwner(changes),) if changes and provider_id != spec.provider_id else stage.steps
    pauses = (stage.wake_after, seconds_until(state.now, [deadline]))
    return _Stage(stage.phase, stage.reason, stage.message, steps, min(filter(None, pauses)))


def _awaiting_node(state: MachineState) -> _Stage:
    machine, node, instance = state.machine, state.node, state.instance
    if obstacle := _spec_problem(state) or state.obstacle:
        return _Stage(MachinePhase.PENDING, obstacle.reason, obstacle.message, wake_after=POLL)
    if node:
        return _Stage(
            MachinePhase.PENDING, "Joining", f"Node {name_of(node)} {health.problem_of(node)}."
        )
    if not patches.has_finalizer(machine.obj):
        finalizer = patches.with_finalizer(machine.obj)
        return _Stage(MachinePhase.PENDING, "Creating", "Asking the provider.", (finalizer,))
    if instance:
        message = f"Waiting for its Node. {instance.progress}".strip()
        return _Stage(MachinePhase.PENDING, "Booting", message, wake_after=POLL)
    if state.spec.provider_id:  # a second instance would inherit the first one's name
        message = f"The provider has no instance of this name, so no {state.spec.provider_id}."
        return _Stage(MachinePhase.PENDING, "InstanceMissing", message, wake_after=POLL)
    create = (patches.PROVE_OWNER, CreateInstance(machine.name, state.spec))
    if failure := state.failures.get(CreateInstance):
        steps = create if failure.retry_in <= 0 else ()
        pause = max(failure.retry_in, 0) or None
        return _Stage(MachinePhase.CRASH_LOOP, "ProviderFailing", failure.message, steps, pause)
    return _Stage(MachinePhase.PENDING, "Creating", "Asking the provider.", create)


def _running(state: MachineState) -> _Stage:
    machine, now = state.machine, state.now
    problem = health.problem_of(state.node)
    if problem is None:
        message = f"Node {state.node_name} is healthy."
        verdicts = {"Healthy": Verdict(True, "Healthy", message)}
        if wrong := _spec_problem(state) or _identity_problem(state):
            message = f"{message} {wrong.message}"
        return _Stage(
            MachinePhase.RUNNING, wrong.reason if wrong else "Healthy", message, verdicts=verdicts
        )

    unhealthy_at = since(machine.obj, "Healthy", False, now)
    trouble = f"Node {state.node_name} {problem} since {clock(unhealthy_at)}."
    outage = health.freeze(machine, state.peers)
    was_frozen = condition_of(machine.obj, "Frozen") is not None
    frozen = Verdict(True, "Frozen", f"{outage}.") if outage else Verdict(False, "Thawed")
    marks = {
        "Healthy": Verdict(False, "Unhealthy", trouble),
        "Frozen": frozen if outage or was_frozen else None,
    }
    # Nodes come back from an outage one by one, so the last gets its whole time again.
    start = since(machine.obj, "Frozen", False, now) if was_frozen else unhealthy_at
    start = max(start, health.unhealthy_since(state.node) or start)
    phase, reason, outlook = _outlook(state, outage, unhealthy_at, start)
    return _Stage(phase, reason, f"{trouble} {outlook}", wake_after=POLL, verdicts=marks)


def _outlook(
    state: MachineState, outage: str | None, unhealthy_at: datetime, start: datetime
) -> tuple[MachinePhase, str, str]:
    timeout = state.spec.health_timeout
    if outage:
        advice = "Mend what they share, or delete each Machine that is lost for good."
        return MachinePhase.UNKNOWN, "Frozen", f"{outage}, so none is replaced. {advice}"
    if state.now < (deadline := start + duration(timeout)):
        return MachinePhase.UNKNOWN, "Unhealthy", f"The machine fails at {clock(deadline)}."
    if state.paused:
        return MachinePhase.UNKNOWN, "Unhealthy", "It is kept while its K8ssandra is paused."
    if obstacle := state.obstacle:  # so it is unknown whether some other Node is its own
        return MachinePhase.UNKNOWN, obstacle.reason, obstacle.message
    if other := health.repair_ahead(state.machine, unhealthy_at, state.peers):
        return MachinePhase.UNKNOWN, "AwaitingTurn", f"Its replacement waits for machine {other}."
    return MachinePhase.FAILED, "HealthTimeout", f"That is longer than {timeout}."


def _status(state: MachineState, stage: _Stage) -> MachineStatus:
    machine, node = state.machine, state.node
    failed = stage.phase is MachinePhase.FAILED
    return MachineStatus(
        phase=stage.phase,
        node_ref=NodeReference(name=state.node_name) if state.node_name else None,
        failure_reason=stage.reason if failed else None,
        failure_message=stage.message if failed else None,
        last_operation=LastOperation(
            type="HealthCheck" if machine.joined_as else "Create",
            reason=stage.reason,
            description=stage.message,
        ),
        addresses=(node or {}).get("status", {}).get("addresses", ()),
        conditions=conditions(machine.obj, state.now, stage.verdicts),
    )
