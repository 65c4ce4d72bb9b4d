"""Entering the ring, following who else is in it, and taking it over once they have gone."""

from collections.abc import Iterator
from dataclasses import replace

from services.cassandra.planning import diagnosis, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Wait
from services.cassandra.planning.operations.replication import system_keyspaces
from services.cassandra.planning.operations.replication.datacenters import rebuild_problem
from services.cassandra.planning.resources import encryption
from services.cassandra.planning.shared_ring import preflight
from shared.api import names
from shared.api.join import ForeignMember, Joined
from shared.api.phrases import count, listed
from shared.api.record import DatacenterState, Phase, RingRecord
from shared.api.site import SiteRecord


def enter(state: ClusterState) -> Decision:
    """In place of forming a ring. The datacenters are then added as to any ring that runs."""
    if wait := encryption.shortfall(state) or preflight.problem(state):
        return Decision(wait=wait)
    survey = next(iter(state.snapshot.seeds.surveys.values()))
    members = {host: each.member for host, each in preflight.foreign_peers(state, survey).items()}
    record = state.record.copy_with(phase=Phase.RUNNING, joined=Joined(members=members))
    if wait := _rebuild_problem(replace(state, record=record)):
        return Decision(wait=wait)
    # Until a pod is at its gate, the spec can still be corrected freely.
    if not any(map(state.can_take_permit, state.wanted_pods)):
        return Decision(
            wait=diagnosis.trouble_among(state, state.wanted_pods, Progress.PROVISIONING)
        )
    cause = (
        f"ring {record.cluster_name!r} has datacenter {listed(sorted(record.foreign_datacenters))}"
    )
    return Decision(journal.note(record, state.now, "JoinRing", cause))


def is_first(state: ClusterState) -> bool:
    """Whether the next member would be this cluster's first in a ring that others manage."""
    return state.record.is_guest and not state.record.local_members


def first_member_problem(state: ClusterState) -> Wait | None:
    """The ring or the spec may have changed since it was entered."""
    return (preflight.problem(state) or _rebuild_problem(state)) if is_first(state) else None


def has_left_no_trace(state: ClusterState) -> bool:
    """Whether the seeds know of no node of ours, for want of a view of our own to say so."""
    surveys = state.snapshot.seeds.surveys.values()
    known = (peer.member.datacenter for each in surveys for peer in each.peers.values())
    return is_first(state) and bool(surveys) and state.record.datacenters.keys().isdisjoint(known)


def first_seeds(state: ClusterState, pod: str) -> tuple[str, ...]:
    """The addresses that the seeds gossip on: Java would take IPv4 from a name with both kinds.

    The gate learns the pod's own name from this list, and never gives it to Cassandra.
    """
    surveys = state.snapshot.seeds.surveys.values()
    foreign = state.record.foreign_members
    found = dict.fromkeys(
        foreign[each.host_id].address for each in surveys if each.host_id in foreign
    )
    return (f"{pod}.{names.gossip_name(state.cluster)}", *found) if found else ()


def site_record(state: ClusterState) -> RingRecord:
    """A ring is shared only once it is formed and secured."""
    record, wanted, site = state.record, state.spec.site, state.record.site
    if wanted and record.phase is Phase.RUNNING:
        if site is None:
            cause = f"the ring is shared, and this is site {wanted.name}"
            record = journal.note(record, state.now, "Share", cause)
        site = site.copy_with(name=wanted.name) if site else SiteRecord(name=wanted.name)
        return record.copy_with(site=site)
    if site and not (site.turn or record.foreign_members) and state.ring.is_accounted_for:
        cause = "site was removed, and no other member is left"
        return journal.note(record.copy_with(site=None), state.now, "Unshare", cause)
    return record


def updated_record(state: ClusterState) -> RingRecord:
    record = _noting_default_password(state)
    if record.site and not record.is_guest:
        return record.copy_with(site=record.site.copy_with(members=_foreign_members(state)))
    if record.joined is None or not record.is_guest:
        return record
    members = _foreign_members(state)
    # A record that was rebuilt lists none of them until they have been read.
    are_gone = not members and state.ring.is_accounted_for
    # No role can be written while system_auth names a datacenter that has left.
    if state.spec.join or not are_gone or system_keyspaces.system_shortfall(state):
        return record.copy_with(joined=record.joined.copy_with(members=members))
    record = record.copy_with(joined=record.joined.copy_with(members={}, ended=state.now))
    return journal.note(
        record, state.now, "TakeOver", "join was removed, and no other member is left"
    )


def describe(state: ClusterState) -> Iterator[str]:
    if state.spec.join and state.record.phase is Phase.PROVISIONING:
        seeds = listed(state.spec.join.seeds)
        yield f"Ask {seeds} whether ring {state.record.cluster_name!r} can be joined."
        members = count(len(state.wanted_pods), "member")
        yield f"Join {members} of Cassandra {state.spec.version}, in turn."
        for each in (each for each in state.spec.datacenters if each.total):
            keyspaces = listed((*sorted(each.rebuild.keyspaces), "the system keyspaces"), most=20)
            yield f"Replicate {keyspaces} to {each.name} and rebuild its members."
    elif state.spec.site and not state.record.site:
        yield f"Share the ring as site {state.spec.site.name}. No member restarts."
    elif state.record.is_guest and state.spec.join is None:
        role = " and create Ringkeeper's role" if state.record.auth else ""
        yield f"Take the ring over{role}. No member restarts."


def _noting_default_password(state: ClusterState) -> RingRecord:
    """Before a datacenter of ours serves, the roles may have been read from an empty replica."""
    record, roles = state.record, state.snapshot.cql.roles
    if record.joined is None or roles is None or roles.default_logs_in:
        return record
    if not any(each.state is DatacenterState.SERVING for each in record.datacenters.values()):
        return record
    return record.copy_with(joined=record.joined.copy_with(default_password_is_gone=True))


def _foreign_members(state: ClusterState) -> dict[str, ForeignMember]:
    """Gossip says who owns tokens and where, and CQL in which datacenter."""
    record, ring, peers = state.record, state.ring, state.snapshot.cql.peers
    known = dict(record.foreign_members)
    # A host in a datacenter of ours is an unknown one, and may be a member that the record lacks.
    told = {
        host_id: each.member
        for host_id, each in peers.items()
        if host_id in known or each.member.datacenter not in record.datacenters
    }
    if not ring.trusted_views:
        return (told or known) if is_first(state) and not state.busy else known
    members = {}
    for host_id in sorted(ring.owners & {*known, *told}):
        member, addresses = told.get(host_id) or known[host_id], ring.addresses_of(host_id)
        if host_id in known:  # its peers may differ for a moment, which must cost no write
            member = member.copy_with(address=known[host_id].address)
        members[host_id] = (
            member.copy_with(address=min(addresses)) if len(addresses) == 1 else member
        )
    return members


def _rebuild_problem(state: ClusterState) -> Wait | None:
    keyspaces = state.snapshot.cql.keyspaces
    if keyspaces is None:
        return preflight.ASKING
    wanted = (each.name for each in state.spec.datacenters if each.total)
    return next(filter(None, (rebuild_problem(state, name, keyspaces) for name in wanted)), None)
