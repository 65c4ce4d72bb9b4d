"""The states of the whole ring that hold work up, and what the user can do about each."""

from collections.abc import Iterable

from services.cassandra.planning import diagnosis
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Stall, Wait
from shared.api.phrases import each_of, listed
from shared.workloads.exposed import gossip_address

READING_KEYSPACES = Wait(Progress.CHECKING_CQL, "Waiting to read the keyspaces over CQL.")


def disruption(state: ClusterState, excusing: Iterable[str] = ()) -> Wait | None:
    """Closed while the members that are down use up maxPodUnavailable."""
    excused = set(excusing)
    down = [pod for pod in state.down if pod not in excused]
    return over_ceiling(state, down) if len(down) >= state.spec.max_pod_unavailable else None


def over_ceiling(state: ClusterState, down: list[str]) -> Wait:
    cause = diagnosis.trouble_among(state, down, Progress.MEMBERS_DOWN)
    return Wait(
        cause.reason,
        f"{cause.message} Further work waits for {listed(down)}; to go on regardless, raise "
        "maxPodUnavailable or set unlockNextOperation.",
    )


def settled_ring(state: ClusterState) -> Wait | None:
    """Streaming and schema changes need this, and no unlock waives it."""
    ring = state.ring
    if stopped := state.stopped_datacenter:
        return Wait(
            Stall.DATACENTER_STOPPED,
            f"This change needs the whole ring, and datacenter {stopped} is stopped. "
            "Start it, or take the change back.",
        )
    if not ring.trusted_views:
        if state.record.shares_ring and not state.record.local_members:
            return None  # only the seeds can tell, and the first member's join asks them
        return diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN)
    return unsettled(state) or foreign_members_down(state)


def foreign_members_down(state: ClusterState) -> Wait | None:
    if not state.ring.foreign_down:
        return None
    down = described(state, state.ring.foreign_down)
    if state.record.site:
        datacenter = state.record.foreign_members[state.ring.foreign_down[0]].datacenter
        return Wait(
            Progress.MEMBERS_DOWN,
            f"Down or out of reach, in another site: {down}. No member joins or leaves, and "
            "nothing is replicated or repaired, until each is back. If that site is lost for good, "
            f"run `ringkeeper task removesite {state.cluster} --datacenter {datacenter}`.",
        )
    return Wait(
        Progress.MEMBERS_DOWN,
        f"Down, and managed by others: {down}. No member joins or leaves, and nothing is "
        "replicated or repaired, until each is back or removed with `nodetool removenode`.",
    )


def other_release_line(state: ClusterState) -> Wait | None:
    """Sites upgrade in turn, and members stream only within one release line."""
    if (other := state.record.on_another_line) is None:
        return None
    return Wait(
        Progress.UPGRADING,
        f"Datacenter {other.datacenter} runs Cassandra {other.release}, and this site "
        f"{state.record.version}. No member joins or leaves, and nothing is replicated or "
        "repaired, until every site runs the same release line.",
    )


def way_back_in(state: ClusterState) -> str:
    """What follows a wait for another member of ours, which foreign ones cannot stand in for."""
    if not state.record.foreign_members:
        return ""
    return (
        " If all of this cluster's members are lost, delete it with its claims and its record, "
        "run `nodetool removenode` for each on a foreign member, and join again."
    )


def described(state: ClusterState, host_ids: Iterable[str]) -> str:
    """Members that have no pod to be named by."""
    foreign = state.record.foreign_members
    return listed(
        f"{found.address} in {found.datacenter}" if (found := foreign.get(each)) else each
        for each in host_ids
    )


def unsettled(state: ClusterState, *, excusing_foreign: bool = False) -> Wait | None:
    """A foreign member that leaves holds up our operations, but none of our clients."""
    ring, foreign = state.ring, state.record.foreign_members.values()
    if ring.unknown_hosts:
        if state.record.shares_ring and ring.unknown_hosts - state.snapshot.cql.peers.keys():
            message = f"Waiting to read the datacenter of {listed(sorted(ring.unknown_hosts))}."
            return Wait(Progress.RING_UNSETTLED, message)
        waking = any(not ring.runs_no_jvm(p) for rack in state.racks for p in rack.newcomers)
        return Wait(
            Progress.RING_UNSETTLED if waking else Stall.UNKNOWN_MEMBER,
            f"{each_of(sorted(ring.unknown_hosts), 'Host ID')} owns tokens but is in no pod of "
            "this cluster. Bring its pod and volume back, or remove it with `nodetool removenode`.",
        )
    excused = {each.address for each in foreign} if excusing_foreign else set()
    if excusing_foreign and state.record.site:  # one that joins another site is in no record yet
        excused |= ring.joining - set(map(gossip_address, state.snapshot.pods.values()))
    if moving := (ring.joining | ring.leaving) - excused:
        message = f"Waiting for {listed(sorted(moving))} to finish joining or leaving the ring."
        return Wait(Progress.RING_UNSETTLED, message)
    if len(ring.schemas) > 1:
        message = f"Waiting for {len(ring.schemas)} schema versions to become one."
        return Wait(Progress.RING_UNSETTLED, message)
    return None
