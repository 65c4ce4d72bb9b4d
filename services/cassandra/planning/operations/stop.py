"""Stopping a datacenter. Its pods drain as they end, and its volumes stay."""

from collections.abc import Iterator

from services.cassandra.planning import diagnosis, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Wait, waiting
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.layout import ordinal_of, with_datacenter
from services.cassandra.planning.procedure import Procedure, Proposer, Purpose
from services.cassandra.planning.resources import claim_safety
from shared.api.operations import Footprint, Stop
from shared.api.phrases import listed


def begin_stopping(state: ClusterState) -> Decision | None:
    held = None
    for wanted in state.spec.datacenters:
        if wanted.stopped and not state.record.datacenters[wanted.name].stopped:
            if wait := claim_safety.hold(state, state.members_in(wanted.name)):
                held = held or Decision(wait=wait)
                continue
            operation = Stop(
                footprint=Footprint(whole_ring=True),
                cause=f"datacenter {wanted.name} is stopped",
                since=state.now,
                targets=tuple(map(state.target, state.members_in(wanted.name))),
            )
            record = with_datacenter(state.record, wanted.name, stopped=True)
            wait = Wait(Progress.STOPPING, f"Stopping datacenter {wanted.name}.")
            return Decision(journal.begin(record, operation), wait=wait)
    return held


def still_running(state: ClusterState) -> list[str]:
    """The members of stopped racks that their StatefulSets have not been told to remove."""
    stopped = (rack for rack in state.racks if rack.stopped)
    return [pod for rack in stopped for pod in rack.members if ordinal_of(pod) < rack.replicas]


def step(state: ClusterState, operation: Stop, refusal: Wait | None) -> Decision:
    left = [
        target.pod
        for target in operation.targets
        if state.pod(target.pod) and state.rack_of(target.pod).stopped
    ]
    if kept := claim_safety.hold(state, set(left) & set(still_running(state))):
        # Its claim was deleted after the stop began. The datacenter serves on, and waits its turn.
        record = with_datacenter(state.record, state.rack_of(left[0]).datacenter, stopped=False)
        return Decision(journal.end(record, operation, state.now, Outcome.ABANDONED, kept.message))
    # Once its Node is deleted, a pod goes by itself.
    unreachable = sorted(state.snapshot.lost_hosts.intersection(left) - state.snapshot.lost_disks)
    if outage := next(diagnosis.outages(state, unreachable), None):
        return Decision(wait=outage)
    if left:
        return waiting(Progress.STOPPING, f"Waiting for {listed(left)} to drain and stop.")
    return Decision(journal.end(state.record, operation, state.now))


def describe(state: ClusterState) -> Iterator[str]:
    for wanted in state.spec.datacenters:
        if wanted.stopped != state.record.datacenters[wanted.name].stopped:
            verb = "Stop" if wanted.stopped else "Start"
            yield f"{verb} datacenter {wanted.name}: {listed(state.members_in(wanted.name))}."


PROCEDURE = Procedure((Proposer(Purpose.STOP, begin_stopping, describe),), step)
