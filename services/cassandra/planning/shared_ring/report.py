"""What the status says of a ring that is shared."""

from collections.abc import Iterator

from services.cassandra.model.members import Health
from services.cassandra.model.replication import replicas_of, user_keyspaces
from services.cassandra.model.ring_lock import RingLock, site_of
from services.cassandra.model.survey import NoSurvey
from services.cassandra.planning import gates
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Wait
from services.cassandra.planning.operations.replication.datacenters import on_their_way
from services.cassandra.planning.shared_ring import preflight, turns
from shared.api.join import ForeignMemberStatus
from shared.api.phrases import listed
from shared.api.record import DatacenterState
from shared.api.report import Concern
from shared.api.site import LockStatus, SiteStatus

MOST_MEMBERS = 256


def members(state: ClusterState) -> tuple[ForeignMemberStatus, ...] | None:
    found = (_status(state, host_id) for host_id in state.record.foreign_members)
    ordered = sorted(found, key=lambda m: (m.state == "Up", m.datacenter, m.rack, m.host_id))
    return tuple(ordered[:MOST_MEMBERS]) or None


def site(state: ClusterState) -> SiteStatus | None:
    if state.record.site is None:
        return None
    lock = turns.last_known(state) or RingLock()
    held = LockStatus(
        id=lock.id,
        site=site_of(lock.holder),
        operation=lock.operation,
        since=lock.since.replace(microsecond=0),
    )
    return SiteStatus(
        name=state.record.site.name,
        lock=held if lock.holder else None,
        waiting=tuple(map(site_of, lock.waiting)),
    )


def shortfall(state: ClusterState) -> Wait | None:
    """Until a datacenter of ours serves, the keyspaces are read and altered through a seed."""
    seeds, datacenters = state.snapshot.seeds, state.record.datacenters.values()
    serves = any(each.state is DatacenterState.SERVING for each in datacenters)
    if serves or seeds.surveys or not state.record.shares_ring:
        return None
    failures = ((seed, a) for seed, a in seeds.answers.items() if isinstance(a, NoSurvey))
    return next((preflight.unanswered(state, *each) for each in failures), None)


def degradations(state: ClusterState) -> Iterator[Concern]:
    if wait := gates.foreign_members_down(state):
        yield Concern(reason="ForeignMembersDown", message=wait.message)


def warnings(state: ClusterState) -> Iterator[Concern]:
    record, cql = state.record, state.snapshot.cql
    if record.joined and cql.roles and cql.roles.default_logs_in:
        yield Concern(
            reason="DefaultSuperuserEnabled",
            message="Role cassandra logs in with its default password. Ringkeeper leaves it alone "
            "in a ring that it did not form: change that password, or disable the role. Until "
            "then, expose publishes no CQL.",
        )
    if not record.shares_ring:
        return
    if trouble := turns.trouble(state):
        yield Concern(reason="LockNeedsCare", message=trouble)
    if cql.roles and cql.roles.superuser_is_default and record.foreign_members:
        yield Concern(
            reason="SuperuserNeedsQuorum",
            message="The superuser is role cassandra, which logs in at a QUORUM of all datacenters "
            "and can be locked out when one leaves. Before that, run CREATE ROLE dba WITH "
            "SUPERUSER = true AND LOGIN = true AND PASSWORD = '...', and put it in the Secret.",
        )
    if record.is_guest and not record.foreign_members and state.ring.is_accounted_for:
        message = "No other member is left. Remove spec.cassandra.join to take the ring over."
        yield Concern(reason="JoinCanBeRemoved", message=message)
    keyspaces = cql.keyspaces or {}
    coming = on_their_way(state)
    yield from _other_counts(state)
    if elsewhere := [
        name
        for name in user_keyspaces(keyspaces)
        if name not in coming and record.datacenters.keys().isdisjoint(replicas_of(keyspaces, name))
    ]:
        yield Concern(
            reason="KeyspacesElsewhere",
            message=f"No datacenter of this cluster has a replica of {listed(elsewhere)}, which "
            "would be lost with the others. To have it here, add it to rebuild.keyspaces; "
            "or if it has a CassandraKeyspace, do what the status of that says.",
        )


def _other_counts(state: ClusterState) -> Iterator[Concern]:
    keyspaces = state.snapshot.cql.keyspaces or {}
    if differing := [
        f"{name} has {has} in {each.name}, not {count}"
        for each in (state.spec.datacenters if state.record.foreign_members else ())
        for name, count in sorted(each.rebuild.keyspaces.items())
        if (has := replicas_of(keyspaces, name).get(each.name, count)) != count
    ]:
        yield Concern(
            reason="ReplicasDiffer",
            message="rebuild.keyspaces only brings a keyspace to a datacenter, and changes no "
            f"count there: {listed(differing)}. A CassandraKeyspace changes it safely.",
        )


def _status(state: ClusterState, host_id: str) -> ForeignMemberStatus:
    member, health = state.record.foreign_members[host_id], state.ring.members[host_id].health
    status = ForeignMemberStatus(
        host_id=host_id,
        datacenter=member.datacenter,
        rack=member.rack,
        address=member.address,
        release=member.release,
        state="Down" if health is Health.DOWN else "Unknown",
    )
    if health is not Health.UP:
        return status
    return status.copy_with(state="Leaving" if member.address in state.ring.leaving else "Up")
