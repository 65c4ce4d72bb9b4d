"""A cluster without a ring record: a new one, or one whose record has not been restored yet."""

from services.cassandra.model.intent import DEFAULTS
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning import rebuilt_record
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait, waiting
from services.cassandra.planning.naming import named
from shared.api import labels, names
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.labels import HAS_RING
from shared.api.objects import Obj, annotations_of, key_of, name_of
from shared.api.phrases import listed
from shared.api.record import RingRecord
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
        rebuilt = rebuilt_record.from_volumes(record, snapshot, spec)
        return Decision(rebuilt, wait=Wait(Progress.APPLYING, f"{missing}."))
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
