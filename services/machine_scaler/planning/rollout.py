"""The arithmetic of a roll: which machines go now, and how many new ones there may be."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from services.machine_scaler.planning.machine import Machine, in_deletion_order
from shared.api.machines import MachineDeploymentSpec


@dataclass(frozen=True)
class Fleet:
    new: Sequence[Machine]  # those that stay, unless this module says otherwise
    old: Sequence[Machine]
    going: int  # the others, which still cost money and quota
    rolling: bool  # some old machine exists, if only to be deleted
    frozen: bool


@dataclass(frozen=True)
class Allotment:
    new_replicas: int
    retired: Sequence[Machine] = ()


def allot(spec: MachineDeploymentSpec, fleet: Fleet, now: datetime) -> Allotment:
    between = _between_sets(spec, fleet, now)
    surplus = in_deletion_order(fleet.new)[: max(0, len(fleet.new) - between.new_replicas)]
    return Allotment(between.new_replicas, [*between.retired, *filter(_is_spare, surplus)])


def _is_spare(machine: Machine) -> bool:
    """A count alone never costs a member its machine: the ring names the one that may go."""
    return not machine.holds_member


def _between_sets(spec: MachineDeploymentSpec, fleet: Fleet, now: datetime) -> Allotment:
    if not fleet.rolling:
        return Allotment(spec.replicas)
    if spec.paused:
        return _without_rolling(spec, fleet)
    surge, unavailable = _limits(spec)
    room = spec.replicas + surge - len(fleet.old) - fleet.going
    new_replicas = min(spec.replicas, max(len(fleet.new), room))
    if fleet.frozen:
        return Allotment(new_replicas)

    def serves(machine: Machine) -> bool:
        return machine.is_available(now, spec.min_ready_seconds) and not machine.requested

    floor = max(0, spec.replicas - unavailable)
    serving_new = min(new_replicas, sum(map(serves, fleet.new)))
    # An old machine that is down may come back, so it too goes only as new ones arrive.
    spare = len(fleet.old) + serving_new - floor
    spare_serving = sum(map(serves, fleet.old)) + serving_new - floor
    ordered = in_deletion_order(fleet.old)
    candidates = [
        *(each for each in ordered if not serves(each)),
        *[each for each in ordered if serves(each)][: max(0, spare_serving)],
    ]
    return Allotment(new_replicas, candidates[: max(0, spare)])


def _without_rolling(spec: MachineDeploymentSpec, fleet: Fleet) -> Allotment:
    everyone = [*in_deletion_order(fleet.old), *in_deletion_order(fleet.new)]
    everyone.sort(key=lambda machine: machine.worth)  # stable, so among equals old goes first
    surplus = everyone[: max(0, len(everyone) - spec.replicas)]
    retired = [each for each in surplus if each in fleet.old and _is_spare(each)]
    return Allotment(max(0, spec.replicas - len(fleet.old) + len(retired)), retired)


def _limits(spec: MachineDeploymentSpec) -> tuple[int, int]:
    def count(limit: int | str, rounded: Callable[[float], int]) -> int:
        return limit if isinstance(limit, int) else rounded(spec.replicas * int(limit[:-1]) / 100)

    limits = spec.strategy.rolling_update
    surge = count(limits.max_surge, math.ceil)
    unavailable = count(limits.max_unavailable, math.floor)
    return (surge, unavailable) if surge or unavailable else (1, 0)  # or it could never begin
