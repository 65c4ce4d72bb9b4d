"""Which nodes hold the replicas of each token range, as Cassandra's strategies place them."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

SIMPLE = "SimpleStrategy"
BY_DATACENTER = "NetworkTopologyStrategy"
LOCAL = "LocalStrategy"
FACTOR = "replication_factor"  # the one option of SimpleStrategy
LAST_TOKEN = 2**63 - 1


class Node(NamedTuple):
    name: str
    datacenter: str
    rack: str
    tokens: tuple[int, ...]


def replica_sets(
    nodes: Iterable[Node], strategy: str, factors: Mapping[str, int]
) -> frozenset[frozenset[str]]:
    """The names of each range's replicas, over all datacenters. Equal sets count once."""
    return _replica_sets(tuple(nodes), strategy == SIMPLE, tuple(sorted(factors.items())))


def ranges_of(
    name: str, nodes: Iterable[Node], strategy: str, factors: Mapping[str, int], primary: bool
) -> list[tuple[int, int]]:
    """The ranges that a node holds, or is the first replica of, ascending. None wraps around."""
    everyone, is_simple = list(nodes), strategy == SIMPLE
    datacenter = next(each.datacenter for each in everyone if each.name == name)
    if primary:
        among, factor = [n for n in everyone if is_simple or factors.get(n.datacenter)], 1
    else:
        among = [each for each in everyone if is_simple or each.datacenter == datacenter]
        factor = factors.get(FACTOR if is_simple else datacenter, 0)
    ring = _TokenRing(among)
    ends = sorted({LAST_TOKEN, *(token for each in everyone for token in each.tokens)})
    ranges = pairwise((-LAST_TOKEN - 1, *ends))
    return [(a, b) for a, b in ranges if name in ring.walk(b, factor, not is_simple)]


def owner_of(nodes: Iterable[Node], token: int) -> str:
    """The first node clockwise, which is a replica wherever its datacenter has any."""
    (name,) = _TokenRing(list(nodes)).walk(token, 1, by_rack=False)
    return name


@lru_cache(maxsize=1024)  # every pass asks, and tokens seldom move
def shares(tokens: tuple[tuple[int, ...], ...]) -> tuple[float, ...]:
    """How much of the ring each of these nodes is the first replica of, were they alone."""
    ring = sorted((token, index) for index, own in enumerate(tokens) for token in own)
    found = [0] * len(tokens)
    for (start, _), (end, index) in pairwise([*ring[-1:], *ring]):
        found[index] += (end - start - 1) % 2**64 + 1
    return tuple(each / 2**64 for each in found)


@lru_cache(maxsize=64)  # most keyspaces replicate alike, and tokens seldom move
def _replica_sets(
    nodes: tuple[Node, ...], is_simple: bool, factors: tuple[tuple[str, int], ...]
) -> frozenset[frozenset[str]]:
    groups = defaultdict(list)
    for node in nodes:
        groups[FACTOR if is_simple else node.datacenter].append(node)
    rings = [(_TokenRing(groups[group]), factor) for group, factor in factors]
    found = (
        frozenset(name for ring, count in rings for name in ring.walk(token, count, not is_simple))
        for node in nodes
        for token in node.tokens
    )
    return frozenset(filter(None, found))


class _TokenRing:
    def __init__(self, nodes: list[Node]) -> None:
        owners = {token: node for node in nodes for token in node.tokens}
        self._size, self._racks = len(nodes), len({each.rack for each in nodes})
        self._tokens = sorted(owners)
        self._owners = [owners[token] for token in self._tokens]

    def walk(self, token: int, factor: int, by_rack: bool) -> set[str]:
        """Cassandra uses a rack twice only as often as there are more replicas than racks."""
        wanted, repeats = min(factor, self._size), factor - self._racks
        chosen: set[str] = set()
        racks: set[str] = set()
        first = bisect.bisect_left(self._tokens, token)
        for step in range(len(self._owners)):
            if len(chosen) >= wanted:
                break
            node = self._owners[(first + step) % len(self._owners)]
            is_repeat = by_rack and node.rack in racks
            if node.name in chosen or (is_repeat and repeats <= 0):
                continue
            repeats -= is_repeat
            chosen.add(node.name)
            racks.add(node.rack)
        return chosen
