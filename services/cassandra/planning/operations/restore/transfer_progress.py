"""The bytes and the time that a restore's transfers have left, as the sidecars measure them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.cassandra.model.commands import CallSidecar, Job, StartJob
from services.cassandra.planning.cluster_state import ClusterState
from shared.api.backups import readable_size
from shared.api.node import pod_format
from shared.api.sidecar import Action, Result, SidecarRequest

PERIOD = timedelta(seconds=10)


@dataclass(frozen=True)
class Gauge:
    text: str = ""  # to follow what is being done
    steps: tuple[StartJob, ...] = ()


def measure(
    state: ClusterState,
    restore: str,
    pods: Iterable[str],
    since: datetime,
    *,
    empties: bool = False,
) -> Gauge:
    """With `empties`, the work done is what has left the download."""
    turn = (state.now - since) // PERIOD
    if turn < 1:
        return Gauge()
    order = SidecarRequest(verb=Action.PROGRESS, id=restore)
    steps: list[StartJob] = []
    readings: list[tuple[int, int, timedelta]] = []
    for name in pods:
        if (pod := state.pod(name)) is None or pod_format(pod) == 1:
            continue
        # A job that runs again has no result, so two take turns.
        names = [f"progress-{restore}-{since:%H%M%S}-{name}-{each}" for each in (0, 1)]
        steps += state.attempt(names[turn % 2], CallSidecar(name, order), PERIOD)
        jobs = (state.snapshot.jobs.get(each, Job()) for each in names)
        known = [
            (j.finished, j.result) for j in jobs if j.finished and isinstance(j.result, Result)
        ]
        if known:
            at, result = max(known, key=lambda each: each[0])
            done = result.size - result.transferred if empties else result.transferred
            readings.append((done, result.size, at - since))
    return Gauge(_described([each for each in readings if each[1]]), tuple(steps))


def _described(readings: list[tuple[int, int, timedelta]]) -> str:
    if not readings:
        return ""
    done = readable_size(sum(moved for moved, _, _ in readings))
    size = readable_size(sum(whole for _, whole, _ in readings))
    if not all(moved for moved, _, _ in readings):
        return f": {done} of {size}"
    left = max(taken * (whole - moved) / moved for moved, whole, taken in readings)
    return f": {done} of {size}, about {_rounded(left.total_seconds())} left"


def _rounded(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
