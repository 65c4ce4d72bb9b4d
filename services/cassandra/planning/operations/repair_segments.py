"""Cutting a large member's repair into turns, each of one table and some of its ranges.

The record keeps how far it has got, so a failure, a restart or a closed window costs one turn.
"""

from collections.abc import Iterator, Mapping
from itertools import islice, pairwise

from services.cassandra.model.members import token_owners
from services.cassandra.model.ring import Keyspace
from services.cassandra.planning.cluster_state import ClusterState
from shared.api.operations import RepairPosition, RepairSegment
from shared.api.placement import BY_DATACENTER, LOCAL, SIMPLE, Node, ranges_of
from shared.api.record import MaintenanceJob, RepairProgress
from shared.api.requests import fingerprint_of

SEGMENT_BYTES = 16 * 2**30

Ranges = tuple[tuple[int, int], ...]


def takes_primary_ranges(state: ClusterState, job: MaintenanceJob) -> bool:
    """Foreign members take no turn, so the ranges that they are first for would be left out."""
    return job.primary_ranges and not state.record.foreign_members


def next_segment(state: ClusterState, job: MaintenanceJob, pod: str) -> RepairSegment | None:
    """None for a repair of the whole member at once: it is small, or too little is known of it."""
    view, keyspaces = state.ring.view(pod), state.snapshot.cql.keyspaces
    nodes, done = token_owners(state.ring.members.values()), _position(state, job, pod)
    if view is None or keyspaces is None or nodes is None or set(job.keyspaces) - keyspaces.keys():
        return None
    parts = -(-view.load_bytes // SEGMENT_BYTES)
    chosen = {name: keyspaces[name] for name in sorted(job.keyspaces or keyspaces)}
    placed = all(each.strategy in (SIMPLE, BY_DATACENTER, LOCAL) for each in chosen.values())
    if not placed or (parts < 2 and done is None):
        return None
    job = job.copy_with(primary_ranges=takes_primary_ranges(state, job))
    ahead = list(islice(_segments(job, pod, chosen, nodes, parts, done), 2))
    if not ahead:
        return None
    (end, ranges), *more = ahead
    return RepairSegment(end=end, ranges=ranges, is_last=not more)


def progress(state: ClusterState, pod: str, segment: RepairSegment) -> RepairProgress:
    placement = _placement(state, segment.end.keyspace)
    return RepairProgress(pod=pod, placement=placement, position=segment.end)


def _position(state: ClusterState, job: MaintenanceJob, pod: str) -> RepairPosition | None:
    done = job.repaired
    holds = done and (done.pod, done.placement) == (pod, _placement(state, done.position.keyspace))
    return done.position if done and holds else None


def _placement(state: ClusterState, keyspace: str) -> str:
    found = (state.snapshot.cql.keyspaces or {}).get(keyspace)
    replicas = dict(found.replicas) if found else {}
    hosts = sorted((*state.ring.host_ids, *state.record.foreign_members))
    return fingerprint_of({"members": hosts, "replicas": replicas})


def _segments(
    job: MaintenanceJob,
    pod: str,
    keyspaces: Mapping[str, Keyspace],
    nodes: tuple[Node, ...],
    parts: int,
    done: RepairPosition | None,
) -> Iterator[tuple[RepairPosition, Ranges]]:
    for name, keyspace in keyspaces.items():
        if sum(keyspace.replicas.values()) < 2 or (done and name < done.keyspace):
            continue
        held = ranges_of(pod, nodes, keyspace.strategy, keyspace.replicas, job.primary_ranges)
        # Any one table may hold nearly all of the member's data, but not one of Cassandra's own.
        count = 1 if name.startswith("system_") else max(parts, 1)
        pieces = [piece for each in held for piece in _split(*each, -(-count // len(held)))]
        size = -(-len(pieces) // count)
        for table in sorted(job.tables or keyspace.tables) if pieces else ():
            left = [
                each
                for each in pieces
                if done is None or (name, table, each[1]) > (done.keyspace, done.table, done.token)
            ]
            for first in range(0, len(left), size):
                ranges = tuple(left[first : first + size])
                yield RepairPosition(keyspace=name, table=table, token=ranges[-1][1]), ranges


def _split(start: int, end: int, count: int) -> Iterator[tuple[int, int]]:
    return pairwise(sorted({start + (end - start) * step // count for step in range(count + 1)}))
