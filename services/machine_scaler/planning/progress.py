"""How far a set or a deployment is from what it asks for, and which machine is the reason."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.machine import Machine, in_deletion_order
from shared.api.machines import MachinePhase, MachineSetSpec
from shared.api.objects import Obj, condition_of, generation_of

REJECTED = "Rejected"
# Reasons that pass only when someone acts.
STALLS = (
    *("Frozen", "ClassMissing", "ProviderFailing", "InvalidSpec", "TooManyMachines", REJECTED),
    *("HeldByVolume", "ClaimTerminating"),
)


def rejection_of(set_or_deployment: Obj) -> Verdict | None:
    """What its status says of a write that the API server refuses."""
    ready = condition_of(set_or_deployment, "Ready")
    if ready is None or ready["reason"] != REJECTED:
        return None
    return Verdict(False, REJECTED, ready["message"])


def ceiling(spec: MachineSetSpec) -> int:
    """The most machines, those being deleted included, so that stuck deletions cannot pile up."""
    return 2 * spec.replicas + 2


def counts(
    owner: Obj, spec: MachineSetSpec, machines: Sequence[Machine], now: datetime
) -> dict[str, Any]:
    return {
        "observed_generation": generation_of(owner),
        "replicas": sum(not each.deleting for each in machines),
        "ready_replicas": sum(each.phase is MachinePhase.RUNNING for each in machines),
        "available_replicas": sum(m.is_available(now, spec.min_ready_seconds) for m in machines),
        "selector": str(spec.selector),
    }


def shortfall(
    spec: MachineSetSpec, machines: Sequence[Machine], now: datetime, reason: str = "Scaling"
) -> Verdict | None:
    unfit = in_deletion_order(
        each
        for each in machines
        if each.going or not each.is_available(now, spec.min_ready_seconds)
    )
    if not unfit and len(machines) == spec.replicas:
        return None
    tally = f"Machines available: {len(machines) - len(unfit)} of {spec.replicas}."
    if len(machines) >= ceiling(spec) and sum(not m.going for m in machines) < spec.replicas:
        message = f"{tally} No more are made while {len(machines)} exist. {unfit[0].doing}"
        return Verdict(False, "TooManyMachines", message)
    if stuck := next((each for each in unfit if each.reason in STALLS), None):
        return Verdict(False, str(stuck.reason), f"{tally} {stuck.doing}")
    return Verdict(False, reason, f"{tally} {unfit[0].doing}" if unfit else tally)
