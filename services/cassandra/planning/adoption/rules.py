"""What a spec may not ask for during an adoption, or of the volumes that one has brought."""

from collections import Counter
from collections.abc import Iterator

from services.cassandra.model.intent import intent_of
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Wait
from services.cassandra.planning.safety import levels
from shared.api.adoption import Adoption
from shared.api.fault import Fault, Path
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.phrases import each_of
from shared.api.record import Phase


def faults(spec: K8ssandraSpec) -> Iterator[Fault]:
    cassandra = spec.cassandra
    if cassandra.adopt is None:
        return
    if cassandra.auth.enabled and not cassandra.auth.superuser_secret_ref:
        message = "an adoption needs a Secret with the login of a superuser of that ring"
        yield Fault(("cassandra", "auth", "superuserSecretRef"), message)
    if cassandra.tls.enabled or cassandra.tls.internode is not False:
        message = "the old pods would not trust these members; set internode: false, and no more"
        yield Fault(("cassandra", "tls"), f"{message}, until the adoption has ended")
    for path, value in _postponed(spec):
        if value:
            yield Fault(path, "remove it until the adoption has ended")
    found = Counter((each.datacenter, each.rack) for each in cassandra.adopt.members)
    wanted = {
        (each.name, rack): size
        for each in cassandra.datacenters
        for rack, size in each.rack_sizes().items()
    }
    for datacenter, rack in sorted({*found, *wanted}):
        if (has := found[datacenter, rack]) != (size := wanted.get((datacenter, rack), 0)):
            yield Fault(
                ("cassandra", "datacenters"),
                f"rack {rack} of {datacenter} has {has} members to adopt, and comes to {size} "
                "here, where the racks first by name take any remainder of size",
            )


def _postponed(spec: K8ssandraSpec) -> Iterator[tuple[Path, object]]:
    cassandra = spec.cassandra
    yield ("cassandra", "join"), cassandra.join
    yield ("cassandra", "site"), cassandra.site
    yield ("cassandra", "restoreFrom"), cassandra.restore_from
    yield ("reaper", "enabled"), spec.reaper.enabled
    yield ("stargate", "enabled"), spec.stargate.enabled
    yield ("medusa", "enabled"), spec.medusa.enabled
    for index, each in enumerate(cassandra.datacenters):
        for field in ("stopped", "machines", "expose"):
            yield ("cassandra", "datacenters", index, field), getattr(each, field)
    for path, level in levels.every(cassandra):
        yield (*path, "storage", "commitLog"), level.storage.commit_log


def change_problems(state: ClusterState) -> Iterator[Wait]:
    yield from _moved_data(state)
    adoption, record = state.spec.adopt, state.record
    if record.adopting is None:
        if adoption and record.phase is not Phase.PROVISIONING:
            message = "adopt cannot be added: this cluster has a ring already. Remove it."
            yield Wait(Stall.IMMUTABLE_FIELD, message)
    elif adoption and _identities(adoption) != record.adopting.host_ids:
        message = "adopt.members cannot change during the adoption. Put the list back."
        yield Wait(Stall.IMMUTABLE_FIELD, message)
    elif not adoption and (left := set(record.adopting.host_ids) - record.members.root.keys()):
        yield Wait(
            Stall.FOREIGN_MEMBERS,
            f"adopt cannot be removed before {each_of(sorted(left), 'host ID')} has moved. Put it "
            "back, and run `ringkeeper adopt` again, with or without --take-back.",
        )


def _identities(adoption: Adoption) -> tuple[str, ...]:
    return tuple(each.host_id for each in adoption.members)


def _moved_data(state: ClusterState) -> Iterator[Wait]:
    """A member that restarted with another subPath would find its volume empty."""
    for rack in state.racks:
        held = intent_of(rack.template) if rack.template and rack.members else None
        if held and held.sub_path != rack.intent.sub_path:
            cure = f"Set it to {held.sub_path}" if held.sub_path else "Remove it"
            yield Wait(
                Stall.IMMUTABLE_FIELD,
                f"storage.subPath cannot change: the members of rack {rack.place.rack} in "
                f"{rack.datacenter} would not find their data. {cure}.",
            )
