"""What a spec may not ask of a ring that others have a part in. No view of the ring is needed."""

from collections.abc import Iterator

from services.cassandra.config.yaml_keys import release_line
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Wait
from shared.api.fault import Fault
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.phrases import listed
from shared.api.record import Phase
from shared.api.tls import TlsStage

_UNTIL = "once join has been removed"


def encrypts_gossip(state: ClusterState) -> bool:
    """With `join`, gossip is encrypted only where the spec says so."""
    return state.spec.tls.enabled or bool(state.spec.tls.internode)


def faults(spec: K8ssandraSpec) -> Iterator[Fault]:
    if spec.cassandra.join:
        yield from _join_faults(spec)
    if not (spec.cassandra.join or spec.cassandra.site):
        return
    until = _UNTIL if spec.cassandra.site is None else "once site has been removed"
    if spec.medusa.archives:
        message = f"the commit logs of members that others manage are missing; enable it {until}"
        yield Fault(("medusa", "pointInTime", "enabled"), message)
    if spec.stargate.enabled:
        message = (
            "members that others manage would take Stargate for a node that is moving, and refuse "
            f"to alter keyspaces; enable it {until}"
        )
        yield Fault(("stargate", "enabled"), message)


def _join_faults(spec: K8ssandraSpec) -> Iterator[Fault]:
    cassandra = spec.cassandra
    if cassandra.auth.enabled and not cassandra.auth.superuser_secret_ref:
        message = "join needs a Secret with the login of a superuser of that ring"
        yield Fault(("cassandra", "auth", "superuserSecretRef"), message)
    if (cassandra.tls.enabled or cassandra.tls.internode) and not cassandra.tls.ca_secret_ref:
        message = "join with TLS needs an authority that the members of that ring trust"
        yield Fault(("cassandra", "tls", "caSecretRef"), message)
    if cassandra.restore_from:
        message = "a cluster either joins a ring or is created from a backup; remove one"
        yield Fault(("cassandra", "restoreFrom"), message)
    if spec.reaper.enabled:
        message = f"Reaper needs the JMX port of every member of the ring; enable it {_UNTIL}"
        if cassandra.site:
            message = "one Reaper repairs the whole ring; enable it in the site that has no join"
        yield Fault(("reaper", "enabled"), message)


def change_problems(state: ClusterState) -> Iterator[Wait]:
    spec, record = state.spec, state.record
    if spec.join and record.phase is not Phase.PROVISIONING and not record.is_guest:
        yield Wait(
            Stall.IMMUTABLE_FIELD,
            "join cannot be added: this cluster has a ring of its own, and two rings cannot merge. "
            "Remove join, or apply it as a new resource with another name. To let other "
            "Kubernetes clusters join this ring, set site.",
        )
    if not (foreign := record.foreign_members):
        return
    theirs = listed(sorted(record.foreign_datacenters))
    fields = {"join": record.is_guest and not spec.join, "site": record.site and not spec.site}
    for field in (name for name, is_removed in fields.items() if is_removed):
        addresses = listed(sorted(each.address for each in foreign.values()))
        yield Wait(
            Stall.FOREIGN_MEMBERS,
            f"{field} cannot be removed while datacenter {theirs} has members ({addresses}). "
            f"Decommission them, or put {field} back.",
        )
    if taken := [each.name for each in spec.datacenters if each.name in record.foreign_datacenters]:
        yield Wait(
            Stall.JOIN_REFUSED,
            f"The ring has a datacenter {listed(taken)} already. Give this cluster's another name.",
        )
    line = release_line(spec.version)
    # Some site has to go first.
    fitting = {line, release_line(record.version)} if record.site else {line}
    others = sorted({m.release for m in foreign.values() if release_line(m.release) not in fitting})
    if others and line != release_line(record.upgrade.target if record.upgrade else record.version):
        yield Wait(
            Stall.FOREIGN_MEMBERS,
            f"version cannot be {spec.version} while members of {theirs} run {listed(others)}: no "
            f"member could stream or be repaired. Upgrade them first, or change it {_UNTIL}.",
        )
    begins_line = line != release_line(record.version) and record.upgrade is None
    unfinished = state.unfinished_datacenter if record.site and not record.on_another_line else None
    if begins_line and unfinished:
        yield Wait(
            Stall.FOREIGN_MEMBERS,
            f"version cannot be {spec.version} until datacenter {unfinished} has been added or "
            "removed, since it could not stream from the other sites. Set it back until then.",
        )
    is_encrypted = record.gossip_stage is not TlsStage.OFF
    # Left unset, tls.internode keeps what the members have.
    stays = spec.tls.internode is None and record.internode_tls is not TlsStage.OFF
    if record.local_members and (encrypts_gossip(state) or stays) != is_encrypted:
        yield Wait(
            Stall.FOREIGN_MEMBERS,
            f"The encryption of gossip cannot change while datacenter {theirs} has members, which "
            "would be cut off. Put tls back, and change it once the ring is no longer shared.",
        )


def restore_refusal(state: ClusterState) -> str | None:
    if not state.record.shares_ring:
        return None
    field = "join" if state.record.is_guest else "site"
    return (
        f"A restore is refused while spec.cassandra.{field} is set: members that others manage "
        "would keep their data, and spread it again. Restore the backup into a new cluster."
    )
