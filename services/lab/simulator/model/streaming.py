"""Rows move only when something streams them, and only from a disk that has them."""

from collections.abc import Iterator
from typing import NamedTuple

from services.lab.simulator.model import roles, storage
from services.lab.simulator.model.errors import JavaError
from services.lab.simulator.model.placement import Placement
from services.lab.simulator.model.state import Keyspace, Member, Process, Ring, RowKey, release_line
from services.lab.simulator.model.world import Breach, World


class Transfer(NamedTuple):
    keyspace: Keyspace
    key: RowKey
    source: Member
    target: Member


def carry_out(transfers: list[Transfer]) -> None:
    for keyspace, key, source, target in transfers:
        storage.store(target, keyspace, key, storage.cell_on(source, keyspace, key))


def is_mixed(process: Process, ignoring: Member | None = None) -> bool:
    members = (each for each in process.joined_ring.members.values() if each is not ignoring)
    return any(release_line(member.release) != process.line for member in members)


def note_if_mixed(
    world: World, process: Process, action: str, ignoring: Member | None = None
) -> None:
    if is_mixed(process, ignoring):
        world.violate(process.pod, Breach.MIXED_STREAMING, f"{action} across release lines")


def note_if_empty(world: World, member: Member) -> None:
    """For a member that took its tokens without streaming."""
    empty = [
        keyspace.name
        for keyspace in member.ring.keyspaces.values()
        if keyspace.is_precious
        # Any founder may create the default superuser, and one that misses it loses nothing.
        and {key.primary_key for key in keyspace.written} != {(roles.DEFAULT_SUPERUSER,)}
        and member in storage.empty_replicas(member.ring, keyspace)
    ]
    if empty:
        detail = f"serves ranges of {', '.join(empty)} that it never streamed"
        world.violate(member.pod, Breach.STREAMING_SKIPPED, detail)


def note_losses(world: World, member: Member, cause: str) -> None:
    for keyspace in member.ring.keyspaces.values():
        lost = storage.lost_rows(member.ring, keyspace)
        keyspace.written -= lost
        if lost and keyspace.is_precious:
            detail = f"{cause} took the last copy of {len(lost)} rows of {keyspace.name}"
            world.violate(member.pod, Breach.DATA_LOST, detail)


def rows_of(keyspace: Keyspace) -> set[RowKey]:
    return keyspace.written.union(storage.SAMPLES)


def for_join(process: Process, newcomer: Member) -> list[Transfer]:
    """Each range comes from the replica that gives it up, which therefore has to be up."""
    ring = process.joined_ring
    before = Placement(ring.members.values())
    after = Placement([*ring.members.values(), newcomer])
    transfers = []
    for keyspace, key in _all_rows(ring):
        new = after.replicas(keyspace, key.token)
        old = before.replicas(keyspace, key.token)
        if newcomer not in new or not old:
            continue
        displaced = [member for member in old if member not in new]
        if displaced and not process.hears(displaced[0]):
            raise JavaError(
                "RuntimeException",
                "A node required to move the data consistently is down "
                f"(/{displaced[0].address}:7000). If you wish to move the data from a potentially "
                "inconsistent replica, restart the node with "
                "-Dcassandra.consistent.rangemovement=false",
            )
        source = _source(process, displaced or old, keyspace, key)
        transfers.append(Transfer(keyspace, key, source, newcomer))
    return transfers


def for_replace(process: Process, dead: Member, replacement: Member) -> list[Transfer]:
    """A range whose only replica was the dead member arrives empty, with no more than a warning."""
    placement = Placement(process.joined_ring.members.values())
    transfers = []
    for keyspace, key in _all_rows(process.joined_ring):
        replicas = placement.replicas(keyspace, key.token)
        if dead in replicas and len(replicas) > 1:
            source = _source(process, replicas, keyspace, key)
            transfers.append(Transfer(keyspace, key, source, replacement))
    return transfers


def hand_over(process: Process, leaver: Member) -> None:
    """Each peer has a session of its own, and is never sent the same ranges twice.

    Until the leaver restarts, its successors get every write, which sending again stands in for.
    """
    ring, sent = process.joined_ring, process.disk.transferred
    before = Placement(ring.members.values())
    after = Placement(member for member in ring.members.values() if member is not leaver)
    transfers = [
        Transfer(keyspace, key, leaver, target)
        for keyspace, key in _all_rows(ring)
        for target in after.replicas(keyspace, key.token)
        if target not in before.replicas(keyspace, key.token)
        and sent.get((keyspace.name, target.address)) in (None, process.generation)
    ]
    arriving = [each for each in transfers if process.hears(each.target)]
    carry_out(arriving)
    sent.update({(t.keyspace.name, t.target.address): process.generation for t in arriving})
    if lost := next((each for each in transfers if not process.hears(each.target)), None):
        raise JavaError(
            "RuntimeException",
            "Error while decommissioning node: Stream failed: "
            f"Session peer /{lost.target.address}:7000 Failed",
        )


def for_removal(process: Process, dead: Member) -> list[Transfer]:
    """A range with no live replica, or whose new replica is down, is skipped with a warning."""
    ring = process.joined_ring
    before = Placement(ring.members.values())
    after = Placement(member for member in ring.members.values() if member is not dead)
    transfers = []
    for keyspace, key in _all_rows(ring):
        old = before.replicas(keyspace, key.token)
        gaining = (each for each in after.replicas(keyspace, key.token) if each not in old)
        for target in filter(process.hears, gaining) if any(map(process.hears, old)) else ():
            transfers.append(Transfer(keyspace, key, _source(process, old, keyspace, key), target))
    return transfers


def for_rebuild(
    process: Process, member: Member, keyspaces: list[Keyspace], datacenter: str | None
) -> list[Transfer]:
    placement = Placement(process.joined_ring.members.values())
    transfers = []
    for keyspace in keyspaces:
        for key in rows_of(keyspace):
            replicas = placement.replicas(keyspace, key.token)
            if member not in replicas or sum(keyspace.replicas.values()) == 1:
                continue
            others = [
                other
                for other in replicas
                if other is not member and datacenter in (None, other.datacenter)
            ]
            source = _source(process, others, keyspace, key)
            transfers.append(Transfer(keyspace, key, source, member))
    return transfers


def _all_rows(ring: Ring) -> Iterator[tuple[Keyspace, RowKey]]:
    return ((keyspace, key) for keyspace in ring.keyspaces.values() for key in rows_of(keyspace))


def _source(process: Process, replicas: list[Member], keyspace: Keyspace, key: RowKey) -> Member:
    """The nearest live replica and, among equals, one that lacks the row."""
    live = [member for member in replicas if process.hears(member)]
    if not live:
        raise JavaError(
            "IllegalStateException",
            f"Unable to find sufficient sources for streaming range ({key.token - 1},{key.token}] "
            f"in keyspace {keyspace.name}",
        )
    return min(
        live,
        key=lambda member: (
            member.datacenter != process.settings.datacenter,
            storage.cell_on(member, keyspace, key) is not None,
        ),
    )
