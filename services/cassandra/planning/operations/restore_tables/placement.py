"""Where a backup's rows belong in this ring: who loads which part, and with what replication."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shared.api.placement import BY_DATACENTER, FACTOR, SIMPLE
from shared.api.sidecar import NodeBackup


@dataclass(frozen=True)
class Place:
    datacenter: str
    rack: str
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Placement:
    members: Mapping[str, Place]  # by pod
    parts: Sequence[NodeBackup]

    @property
    def own_parts(self) -> dict[str, str] | None:
        """By pod, the part with exactly its rows, if the ring is still the backup's."""
        by_tokens = {(part.datacenter, part.tokens): part for part in self.parts}
        pairs = [
            (pod, place, part)
            for pod, place in self.members.items()
            if (part := by_tokens.get((place.datacenter, place.tokens)))
            and not (part.absent or part.unfilled)
        ]
        if not len(pairs) == len(self.members) == len(self.parts):
            return None
        # Racks may have other names, as long as the same members share one.
        racks = {((p.datacenter, p.rack), (part.datacenter, part.rack)) for _, p, part in pairs}
        if not len(racks) == len(dict(racks)) == len({theirs for _, theirs in racks}):
            return None
        return {pod: part.name for pod, _, part in pairs}

    @property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """Every part is loaded, since any one replica may lack writes that a quorum took."""
        if own := self.own_parts:
            return {pod: (part,) for pod, part in own.items()}
        present = sorted(part.name for part in self.parts if not part.absent)
        pods = sorted(self.members)
        return {pod: tuple(present[turn :: len(pods)]) for turn, pod in enumerate(pods)}

    def replication_for(self, stored: Mapping[str, str]) -> dict[str, str]:
        """The backup's, on this ring's datacenters, and with no more replicas than members."""
        sizes, strategy = self._sizes, stored["class"]
        factors = {name: _factor(value) for name, value in stored.items() if name != "class"}
        if strategy == SIMPLE:
            factors = {name: min(n, len(self.members)) for name, n in factors.items()}
        elif strategy == BY_DATACENTER:
            known = {name: n for name, n in factors.items() if n and name in sizes}
            if gone := [n for name, n in factors.items() if n and name not in sizes]:
                new = sizes.keys() - {part.datacenter for part in self.parts}
                known = dict.fromkeys(new or (() if known else sizes), max(gone)) | known
            factors = {name: min(n, sizes[name]) for name, n in sorted(known.items())}
        else:
            return dict(stored)
        return {"class": strategy} | {name: str(n) for name, n in factors.items()}

    def share(self, pod: str, replication: Mapping[str, str]) -> float:
        """About how much of a keyspace the member holds."""
        datacenter = self.members[pod].datacenter
        if replication["class"] == SIMPLE:
            return min(1, _factor(replication[FACTOR]) / len(self.members))
        if replication["class"] == BY_DATACENTER:
            return min(1, _factor(replication.get(datacenter, "0")) / self._sizes[datacenter])
        return 1

    @property
    def _sizes(self) -> Counter[str]:
        return Counter(place.datacenter for place in self.members.values())


def _factor(value: str) -> int:
    """Of a value such as 3, or 3/1, which makes one of the three replicas transient."""
    count = value.partition("/")[0]
    return int(count) if count.isdecimal() else 0
