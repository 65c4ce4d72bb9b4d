"""Whether a backup fits a ring, and which of its parts each member takes.

Files go back as they are, without streaming, so the ring must have the backup's shape and tokens.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from services.cassandra.model.intent import release_line
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.layout import ordinal_of
from shared.api.sidecar import NodeBackup

_Shape = dict[str, dict[str, list[str]]]  # datacenter, then rack, to members in order


class ShapeMismatch(Exception):
    """The backup has another shape, so it can be restored only table by table."""


def unreadable(state: ClusterState, parts: Sequence[NodeBackup]) -> str | None:
    """Why the backup cannot be restored here in any way."""
    version = state.record.version
    if all(part.absent for part in parts):
        return "it holds no member's files"
    for part in parts:
        known = re.match(r"\d+\.\d+", part.version)
        if known and release_line(known[0]) > release_line(version):
            return f"it is from Cassandra {part.version}, which {version} cannot read"
    return None


def parts_for(
    state: ClusterState, pods: Sequence[str], parts: Sequence[NodeBackup]
) -> dict[str, NodeBackup]:
    """By pod. Racks may have other names, but datacenters are named in the backup's keyspaces."""
    record = state.record
    for part in parts:
        ours_have = record.defaults.num_tokens
        if part.datacenter in record.datacenters:
            ours_have = record.num_tokens_in(part.datacenter)
        if len(part.tokens) != ours_have:
            raise ShapeMismatch(
                f"its members have {len(part.tokens)} tokens each, and this ring's have {ours_have}"
            )
    places = {pod: state.rack_of(pod).place for pod in sorted(pods, key=ordinal_of)}
    ours = _shape((place.datacenter, place.rack, pod) for pod, place in places.items())
    by_name = {part.name: part for part in sorted(parts, key=lambda p: (len(p.name), p.name))}
    theirs = _shape((part.datacenter, part.rack, name) for name, part in by_name.items())
    if _sizes(ours) != _sizes(theirs):
        raise ShapeMismatch(f"it has {_described(theirs)}, and this cluster has {_described(ours)}")
    return {
        pod: by_name[source]
        for datacenter, racks in ours.items()
        for own, other in zip(_in_order(racks), _in_order(theirs[datacenter]), strict=True)
        for pod, source in zip(own, other, strict=True)
    }


def _shape(members: Iterable[tuple[str, str, str]]) -> _Shape:
    shape: _Shape = {}
    for datacenter, rack, name in members:
        shape.setdefault(datacenter, {}).setdefault(rack, []).append(name)
    return shape


def _in_order(racks: Mapping[str, list[str]]) -> list[list[str]]:
    return [racks[name] for name in sorted(racks, key=lambda name: (len(racks[name]), name))]


def _sizes(shape: _Shape) -> dict[str, list[int]]:
    return {name: [len(each) for each in _in_order(racks)] for name, racks in shape.items()}


def _described(shape: _Shape) -> str:
    return " and ".join(
        f"{name} ({', '.join(f'{len(pods)} in {rack}' for rack, pods in sorted(racks.items()))})"
        for name, racks in sorted(shape.items())
    )
