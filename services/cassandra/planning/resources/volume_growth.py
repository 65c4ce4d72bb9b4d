"""Raising the size of a rack's data volumes before they fill, up to `storage.maxSize`.

The size is journalled, and `volumes` then expands the claims as it does for `storage.size`.
"""

import math
from collections.abc import Iterator

from services.cassandra.manifests.children import capacity_of, volume_of
from services.cassandra.model.ring import DiskReading
from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.layout import Rack
from services.cassandra.planning.resources import volumes
from shared.api.objects import is_deleting
from shared.api.phrases import listed
from shared.api.quantity import MIB, amount
from shared.api.record import RingRecord
from shared.api.report import Concern

GIB = 1024 * MIB
GROWS_AT = 0.8
# A volume that will be full this soon grows sooner, though not for a burst on an empty one.
SOON_SECONDS = 180
GROWS_SOONER_AT = 0.5
FACTOR = 1.5
# A file system is a little smaller than its volume. One that is larger is shared with others, and
# one that is much smaller has not grown yet, or was measured before it did.
_LARGEST_SHARE = 1.1
_SMALLEST_SHARE = 0.75


def updated_record(state: ClusterState) -> RingRecord:
    record, sizes = state.record, {}
    for rack in state.racks:
        if growth := _growth(state, rack):
            sizes[rack.name], pod, why = growth
            cause = f"{why}, so its rack's volumes grow from {rack.volume.size} to {growth[0]}"
            record = journal.note(record, state.now, "GrowVolumes", cause, pod)
        elif rack.name in record.grown_volumes and (kept := _kept(state, rack)):
            sizes[rack.name] = kept
        elif rack.max_size and (largest := _largest(state, rack)):
            sizes[rack.name] = largest
    return record if sizes == record.grown_volumes else record.copy_with(grown_volumes=sizes)


def warnings(state: ClusterState) -> Iterator[Concern]:
    at_limit, unenforced = [], []
    for rack in state.active_racks:
        if rack.max_size is None:
            continue
        readings = list(_readings(state, rack))
        unenforced += [pod for pod, _, is_enforced in readings if not is_enforced]
        is_full = any(is_enforced and _need(each) for _, each, is_enforced in readings)
        has_grown = rack.name in state.record.grown_volumes
        if (has_grown or is_full) and amount(rack.volume.size) >= amount(rack.max_size):
            at_limit.append(f"{rack.name} ({rack.volume.size})")
    if at_limit:
        yield Concern(
            reason="VolumesAtMaxSize",
            message=f"The volumes of {listed(at_limit)} have reached storage.maxSize, and grow no "
            "further. Raise it, add members, or free some space.",
        )
    if unenforced:
        yield Concern(
            reason="VolumeSizeNotEnforced",
            message=f"storage.maxSize does nothing for {listed(unenforced)}: the file system is "
            "larger than the claim, so a larger claim would add no space.",
        )


def _growth(state: ClusterState, rack: Rack) -> tuple[str, str, str] | None:
    """The new size, the pod that needs it, and why."""
    size = amount(rack.volume.size)
    if rack.max_size is None or size >= amount(rack.max_size):
        return None
    # A deleted claim cannot grow, and its successor would be too large to bind to the saved volume.
    if any(is_deleting(claim) for pod in rack.members if (claim := state.claim(pod))):
        return None
    for pod, reading, is_enforced in _readings(state, rack):
        is_current = reading.data.size >= _SMALLEST_SHARE * float(size)
        if is_enforced and is_current and (why := _need(reading)):
            target = _rounded_up(reading.data.size * FACTOR)
            return min(rack.max_size, target, key=amount), pod, why
    return None


def _readings(state: ClusterState, rack: Rack) -> Iterator[tuple[str, DiskReading, bool]]:
    """Each with whether the claim's size is enforced."""
    for pod in rack.own(state.snapshot.disks):
        reading, capacity = state.snapshot.disks[pod], capacity_of(state.claim(pod))
        if capacity and reading.data.size:
            # A file system grows a moment before its claim says so.
            largest = max(amount(capacity), amount(rack.volume.size))
            yield pod, reading, reading.data.size <= _LARGEST_SHARE * float(largest)


def _need(reading: DiskReading) -> str | None:
    used, left = reading.data.used_share, reading.seconds_until_full
    if used >= GROWS_AT:
        return f"its volume is {used:.0%} full"
    if used >= GROWS_SOONER_AT and left is not None and left <= SOON_SECONDS:
        return f"its volume is {used:.0%} full and would fill in {left:.0f} s"
    return None


def _kept(state: ClusterState, rack: Rack) -> str | None:
    """A size that no claim has taken is given up once `maxSize` no longer allows it."""
    grown = state.record.grown_volumes[rack.name]
    if not rack.in_spec:
        return grown
    limit = rack.max_size or rack.asked_size
    claims = [claim for pod in volumes.pods_of(rack) if (claim := state.claim(pod))]
    is_known = amount(grown) > amount(limit) and all(map(state.claim, rack.members))
    if is_known and not any(volumes.may_have_grown(state, each, grown) for each in claims):
        taken = max((limit, *(volume_of(each).size for each in claims)), key=amount)
        grown = min(grown, taken, key=amount)
    return grown if amount(grown) > amount(rack.asked_size) else None


def _largest(state: ClusterState, rack: Rack) -> str | None:
    """After `size` was lowered, or the record was rebuilt, only the claims tell how far it got."""
    sizes = (volume_of(claim).size for pod in rack.members if (claim := state.claim(pod)))
    largest = max(sizes, key=amount, default=rack.asked_size)
    return largest if amount(largest) > amount(rack.asked_size) else None


def _rounded_up(size: float) -> str:
    return f"{math.ceil(size / GIB)}Gi" if size > 4 * GIB else f"{math.ceil(size / MIB)}Mi"
