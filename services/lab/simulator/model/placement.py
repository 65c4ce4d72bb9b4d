"""Which members are the replicas of a token."""

import bisect
import hashlib
from collections.abc import Iterable, Iterator

from services.lab.simulator.model.state import FACTOR, SIMPLE, Keyspace, Member


def token_of(partition_key: object) -> int:
    """Spreads keys evenly. It is not Murmur3, which only token-aware routing could tell."""
    digest = hashlib.blake2b(repr(partition_key).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


class Placement:
    """A token ring, for the members that a cluster has or is about to have."""

    def __init__(self, members: Iterable[Member]) -> None:
        self._members = list(members)
        owners = {token: member for member in self._members for token in member.tokens}
        self._tokens = sorted(owners)
        self._owners = [owners[token] for token in self._tokens]

    def replicas(self, keyspace: Keyspace, token: int) -> list[Member]:
        if keyspace.strategy == SIMPLE:
            return list(self._clockwise(token))[: keyspace.replicas[FACTOR]]
        walk = list(self._clockwise(token))
        chosen: set[Member] = set()
        for datacenter, factor in keyspace.replicas.items():
            local = [member for member in walk if member.datacenter == datacenter]
            chosen.update(_across_racks(local, factor))
        return [member for member in walk if member in chosen]

    def _clockwise(self, token: int) -> Iterator[Member]:
        first = bisect.bisect_left(self._tokens, token)
        seen: set[Member] = set()
        for step in range(len(self._owners)):
            member = self._owners[(first + step) % len(self._owners)]
            if member not in seen:
                seen.add(member)
                yield member
                if len(seen) == len(self._members):
                    return


def _across_racks(walk: list[Member], factor: int) -> list[Member]:
    """A rack is used twice only when there are fewer racks than replicas."""
    repeats = factor - len({member.rack for member in walk})
    chosen: list[Member] = []
    for member in walk:
        if len(chosen) == factor:
            break
        if all(member.rack != other.rack for other in chosen):
            chosen.append(member)
        elif repeats > 0:
            repeats -= 1
            chosen.append(member)
    return chosen
