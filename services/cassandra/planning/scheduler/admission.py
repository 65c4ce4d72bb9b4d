"""Whether the ring can afford a footprint now, and how much of it."""

from collections.abc import Collection, Iterable

from services.cassandra.model.members import Health
from services.cassandra.planning import diagnosis, gates
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Stall, Wait
from services.cassandra.planning.layout import version_is_cleared
from services.cassandra.planning.procedure import Proposal
from services.cassandra.planning.safety.availability import Availability
from services.cassandra.planning.safety.durability import may_discard
from services.cassandra.planning.safety.refusal import Refusal
from services.cassandra.planning.scheduler import windows
from shared.api.caching import cached_property
from shared.api.operations import Footprint, Lane, Operation
from shared.api.phrases import listed
from shared.api.record import Phase
from shared.api.task import TaskType
from shared.workloads.exposed import gossip_address
from shared.workloads.pods import is_ready


def admit(state: ClusterState, proposal: Proposal, unlocked: bool) -> Footprint | Wait:
    """An unlock waives what only costs availability, for one member, and nothing else."""
    footprint = proposal.footprint
    if not unlocked and (wait := proposal.obstacle or _window_wait(state, proposal)):
        return wait
    if footprint.lane is not Lane.RECOVERY and (wait := _ring_wait(state, proposal, unlocked)):
        return wait
    if not proposal.accepts_data_loss and (wait := _durability_wait(state, footprint)):
        return wait
    if proposal.spreads:
        chosen = _Disruption(state, state.down).admit(footprint.locked)
        return footprint.copy_with(locked=chosen or footprint.locked[:1])
    if not footprint.down:
        return footprint
    disruption = _Disruption(state, (*state.down, *_going(state)))
    chosen = disruption.admit(footprint.down) or footprint.down[:unlocked]
    if not chosen:
        return disruption.wait_for(footprint.down[0])
    spared = set(footprint.down) - set(chosen)
    locked = tuple(pod for pod in footprint.locked if pod not in spared)
    return footprint.copy_with(down=chosen, locked=locked)


def reconsider(state: ClusterState, operation: Operation, rest: Footprint) -> Wait | None:
    """Much can happen after the journal is written, say during a pause."""
    if not operation.unlocked:
        if rest.changes_ownership and (wait := gates.disruption(state)):
            return wait
        others = set(_going(state)).difference(rest.down)
        disruption = _Disruption(state, (*state.down, *others))
        if refused := set(rest.down).difference(disruption.admit(rest.down)):
            return disruption.wait_for(min(refused))
    return _durability_wait(state, rest)


def free_to_go(state: ClusterState, evicted: Collection[str]) -> tuple[str, ...]:
    """The ready pods that may all be evicted now, beside those that are out or about to be."""
    going, out = _going(state), {*state.down, *(p for p in evicted if p in state.ring.members)}
    takes_several = state.spec.concurrency == "Rack" or state.spec.max_pod_unavailable > 1
    is_calm = not any(each.reshapes for each in state.record.footprints)
    troubled = {state.rack_of(pod).name for pod in (*out, *going)}
    racks = (rack for rack in state.active_racks if rack.name in troubled)
    beside = [pod for rack in racks for pod in rack.members] if takes_several and is_calm else []
    candidates = dict.fromkeys((*going, *(pod for pod in beside if pod not in out)))
    ready = (name for name in candidates if (pod := state.pod(name)) and is_ready(pod))
    return _Disruption(state, out).admit(tuple(ready)) if candidates else ()


def rack_limit(state: ClusterState) -> str | None:
    """Why `concurrency: Rack` cannot take some rack at once."""
    if state.spec.concurrency != "Rack" or state.snapshot.cql.keyspaces is None:
        return None
    ours = {n: each for n, each in state.ring.members.items() if n in state.record.local_members}
    availability = Availability(ours, state.snapshot.cql.keyspaces)
    for rack in state.active_racks:
        if rack.members and (refusal := availability.may_go_down(rack.members[0], rack.members)):
            return (
                f"Rack {rack.place.rack} of {rack.datacenter} is not taken at once: "
                f"{refusal.reason}. That needs as many racks as any keyspace has replicas."
            )
    return None


def ownership_wait(state: ClusterState) -> Wait | None:
    """What a change of members or of replication would have to wait for now."""
    return _ring_wait(state, Proposal(Footprint(changes_ownership=True), lambda _: None), False)


def _window_wait(state: ClusterState, proposal: Proposal) -> Wait | None:
    return windows.closed(state) if proposal.voluntary else None


def _ring_wait(state: ClusterState, proposal: Proposal, unlocked: bool) -> Wait | None:
    footprint, ring = proposal.footprint, state.ring
    if footprint.changes_ownership and (wait := _uniformity_wait(state, proposal)):
        return wait
    if footprint.changes_ownership or footprint.streams:
        closed = (None if unlocked else gates.disruption(state)) or gates.settled_ring(state)
        return closed or gates.other_release_line(state)
    moving = (ring.joining if unlocked else ring.joining | ring.leaving) - _out_of_reach(state)
    if footprint.needs_steady_ownership or (footprint.down and moving):
        return gates.unsettled(state)
    return None


def _out_of_reach(state: ClusterState) -> frozenset[str]:
    """Gossip keeps the last state of a node that was moving when its site was cut off."""
    ring = state.ring
    if state.record.site is None or not ring.foreign_down:
        return frozenset()
    ours = map(gossip_address, state.snapshot.pods.values())
    return (ring.joining | ring.leaving).difference(
        ours, *(v.live for v in ring.trusted_views.values())
    )


def _uniformity_wait(state: ClusterState, proposal: Proposal) -> Wait | None:
    """Members come and go, and replication changes, only on one release with no data missing."""
    record = state.record
    if record.upgrade or not version_is_cleared(record, state.spec):
        return Wait(Progress.UPGRADING, "The ring keeps its shape until the upgrade is over.")
    if record.phase is not Phase.RUNNING:
        return Wait(Progress.SECURING, "The ring keeps its shape until it is secured.")
    job = next((each for each in record.maintenance if each.required), None)
    if job and not proposal.settles_maintenance:
        return Wait(Progress.MAINTAINING, f"Waiting for the {job.action} of {listed(job.pods)}.")
    return None


def _availability(state: ClusterState) -> Availability:
    is_site = state.record.site is not None
    return Availability(state.ring.members, state.snapshot.cql.keyspaces, is_site)


def _going(state: ClusterState) -> list[str]:
    """The members that a running operation takes down."""
    going = (pod for each in state.record.footprints for pod in each.down)
    return [pod for pod in going if pod in state.record.local_members]


class _Disruption:
    """The members that are out, and those that may join them."""

    def __init__(self, state: ClusterState, out: Iterable[str]) -> None:
        self._state, self._out = state, set(out)

    def admit(self, candidates: tuple[str, ...]) -> tuple[str, ...]:
        """As many as may be out together, preferring the first."""
        chosen = []
        for pod in candidates:
            is_down = self._state.ring.members[pod].health is Health.DOWN
            if is_down or not (self._is_over_ceiling(pod) or self._refusal(pod)):
                chosen.append(pod)
                self._out.add(pod)
        return tuple(chosen)

    def wait_for(self, pod: str) -> Wait:
        """Why it was not admitted."""
        state, others = self._state, sorted(self._out - {pod})
        refusal = None if self._is_over_ceiling(pod) else self._refusal(pod)
        if refusal is None:
            return gates.over_ceiling(state, others)
        cause = diagnosis.trouble_among(state, others, Progress.MEMBERS_DOWN)
        if not others:
            down = gates.described(state, sorted(self._availability.unmanaged_out))
            cause = Wait(Progress.MEMBERS_DOWN, f"Down, and in no pod of this cluster: {down}.")
        return Wait(
            cause.reason,
            f"{cause.message} {pod} stays up meanwhile: {refusal.reason}. To take it down "
            "regardless, set unlockNextOperation.",
        )

    def _is_over_ceiling(self, pod: str) -> bool:
        state = self._state
        uncounted = state.rack_of(pod).members if state.spec.concurrency == "Rack" else (pod,)
        return len(self._out.difference(uncounted)) >= state.spec.max_pod_unavailable

    def _refusal(self, pod: str) -> Refusal | None:
        return self._availability.may_go_down(pod, self._out)

    @cached_property
    def _availability(self) -> Availability:
        return _availability(self._state)


def _durability_wait(state: ClusterState, footprint: Footprint) -> Wait | None:
    if not (discarded := footprint.discarded):
        return None
    keyspaces = state.snapshot.cql.keyspaces
    refusal = may_discard(state.ring.members, keyspaces, discarded, _unfilled(state, discarded))
    if refusal is None:
        return None
    if refusal.keyspace is None:
        message = f"The volume of {listed(discarded)} is kept: {refusal.reason}."
        return Wait(Progress.CHECKING_CQL, f"{message} A task with acceptDataLoss goes on anyway.")
    advice = "Bring its other replicas up, or add some and repair; or set acceptDataLoss."
    return Wait(Stall.LAST_COPY, f"Refused: {refusal.reason}. {advice}")


def _unfilled(state: ClusterState, discarded: tuple[str, ...]) -> Collection[str]:
    """The keyspaces with a replica that a rise or a removal added, and no repair has filled."""
    jobs = state.record.maintenance
    removals = (job for job in jobs if job.action == TaskType.REMOVE_NODE)
    # The members of one task were judged together, before the first of them was removed.
    was_judged = any(len(job.pods) < job.total and discarded[0] in job.pods for job in removals)
    if any(job.follows_removal for job in jobs) and not was_judged:
        return state.snapshot.cql.keyspaces or ()
    return {name for job in jobs if job.required for name in job.keyspaces}
