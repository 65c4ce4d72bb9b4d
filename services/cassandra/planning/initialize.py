"""A cluster without a ring record: a new one, or one whose record has not been restored yet."""

from services.cassandra.model.intent import DEFAULTS
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning import journal
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait, waiting
from services.cassandra.planning.layout import stateful_set_of, with_datacenter
from services.cassandra.planning.naming import named
from services.cassandra.planning.resources import encryption
from shared.api import labels, names
from shared.api.join import Joined
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.labels import HAS_RING
from shared.api.objects import Obj, annotations_of, generation_of, key_of, name_of
from shared.api.phrases import listed
from shared.api.record import DatacenterState, Phase, RingRecord
from shared.api.steps import PatchOwner

FINALIZER = labels.RING_FINALIZER


def first_record(snapshot: Snapshot, spec: K8ssandraSpec) -> Decision:
    cluster, cassandra = name_of(snapshot.owner), spec.cassandra
    blank = RingRecord(
        cluster_name=cassandra.cluster_name or cluster,
        auth=cassandra.auth.enabled,
        version=cassandra.version,
        highest_version=cassandra.version,
        defaults=DEFAULTS,
    )
    record = named(blank, cassandra, snapshot)
    missing = f"The ring record, ConfigMap {names.record_name(cluster)}, is missing"
    if snapshot.claims and spec.unlock_next_operation:
        return Decision(
            _recovering(record, snapshot, spec), wait=Wait(Progress.APPLYING, f"{missing}.")
        )
    if snapshot.claims:
        return waiting(
            Stall.RECORD_MISSING,
            f"{missing}, but volumes exist ({listed(snapshot.claims)}). Restore the record; or set "
            "unlockNextOperation to rebuild it from the members; or delete them to start anew.",
        )
    if annotations_of(snapshot.owner).get(HAS_RING) == str(key_of(snapshot.owner)):
        return waiting(
            Stall.RECORD_MISSING,
            f"{missing}, but this resource has had a ring. Restore the record and the claims, or "
            f"remove the annotation {HAS_RING} to start an empty ring.",
        )
    return Decision(record, wait=Wait(Progress.PROVISIONING, "Creating the cluster's objects."))


def mark_owner(owner: Obj) -> Decision | None:
    finalizers = owner["metadata"].get("finalizers") or []
    mark = str(key_of(owner))
    if FINALIZER in finalizers and annotations_of(owner).get(HAS_RING) == mark:
        return None
    metadata = {
        "finalizers": list(dict.fromkeys([*finalizers, FINALIZER])),
        "annotations": {HAS_RING: mark},
    }
    return Decision(steps=(PatchOwner({"metadata": metadata}),))


def _recovering(record: RingRecord, snapshot: Snapshot, spec: K8ssandraSpec) -> RingRecord:
    """No members yet: each volume starts by itself, and is recorded once the ring shows it."""
    record = record.copy_with(unlock_generation=generation_of(snapshot.owner))
    if spec.cassandra.adopt:  # it begins again, and finds the members that have moved
        return record.copy_with(inherited=True)
    record = record.copy_with(phase=Phase.RUNNING)
    record = encryption.as_running(record, snapshot)
    record = record.copy_with(joined=Joined() if spec.cassandra.join else None)
    claimed = {stateful_set_of(names.pod_of_claim(each)) for each in snapshot.claims}
    known = {
        each.name: record.datacenters[each.name]
        for each in spec.cassandra.datacenters
        if not claimed.isdisjoint(record.datacenters[each.name].racks.values())
    }
    # Only a Service proves that a datacenter was filled. With none left, the first has to do.
    proven = [name for name, each in known.items() if each.service in snapshot.services]
    for name in known:
        record = with_datacenter(record, name, has_served=True)  # so a repair fills it
        if name in (proven or list(known)[:1]):
            record = with_datacenter(record, name, state=DatacenterState.SERVING)
    return journal.note(record, snapshot.now, "Recover", "unlockNextOperation, with no ring record")
