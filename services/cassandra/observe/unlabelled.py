"""A ring's own objects that have lost the labels by which the watcher finds them."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from services.cassandra.manifests.pod import COMPONENT
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.layout import stateful_set_of
from shared.api import kinds, labels, names, node
from shared.api.kinds import Kind
from shared.api.merging import is_ours, overlay
from shared.api.objects import (
    Key,
    Obj,
    annotations_of,
    controller_of,
    key_of,
    labels_of,
    name_of,
    uid_of,
)
from shared.api.record import RingRecord
from shared.kube.client import Kube
from shared.kube.ownership import LAST_APPLIED, stamped_uid

# Every restart leaves a pod missing for a moment, and a new ring all of them.
ASK_AFTER_SECONDS = 2.0
_MOST_READS = 8  # of each kind, in one pass

_Proof = Callable[[Obj], bool]


class Unlabelled:
    """Reads missing objects by name, and adds to the snapshot those that prove to be the ring's."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._due: dict[Kind, dict[str, float]] = {}

    async def with_record(self, snapshot: Snapshot) -> Snapshot:
        owner, name = snapshot.owner, names.record_name(name_of(snapshot.owner))
        has_had_one = snapshot.claims or labels.HAS_RING in annotations_of(owner)
        if name in snapshot.config_maps or not has_had_one:
            return snapshot
        missing: dict[str, _Proof] = {name: lambda found: is_ours(found, owner)}
        found = await self._read(kinds.CONFIG_MAP, missing, owner)
        return replace(snapshot, config_maps={**snapshot.config_maps, **found})

    async def with_members(self, snapshot: Snapshot, record: RingRecord) -> Snapshot:
        owner = snapshot.owner
        if sets := await self._read(kinds.STATEFUL_SET, dict(_sets(snapshot, record)), owner):
            snapshot = replace(snapshot, stateful_sets={**snapshot.stateful_sets, **sets})
        missing = dict(_pods(snapshot, record))
        if pods := await self._read(kinds.POD, missing, owner, ASK_AFTER_SECONDS):
            snapshot = replace(snapshot, pods={**snapshot.pods, **pods})
        # After the pods, since those say which Secrets are the ring's.
        if secrets := await self._read(kinds.SECRET, dict(_secrets(snapshot)), owner):
            snapshot = replace(snapshot, secrets={**snapshot.secrets, **secrets})
        if claims := await self._read(kinds.CLAIM, dict(_claims(snapshot, record)), owner):
            snapshot = replace(snapshot, claims={**snapshot.claims, **claims})
        return snapshot

    async def _read(
        self, kind: Kind, missing: dict[str, _Proof], owner: Obj, delay: float = 0
    ) -> dict[str, Obj]:
        now, before = time.monotonic(), self._due.get(kind, {})
        due = self._due[kind] = {name: before.get(name, now + delay) for name in missing}
        selector = labels.component_selector(name_of(owner), COMPONENT)
        if kind == kinds.SECRET:
            selector = {labels.CLUSTER: name_of(owner)}
        found = {}
        for name in sorted((n for n in due if due[n] <= now), key=due.__getitem__)[:_MOST_READS]:
            key = Key(key_of(owner).namespace, name)
            obj = await self._kube.get(kind, key, metadata_only=kind == kinds.SECRET)
            if obj and kind == kinds.SECRET:
                # kubectl keeps a copy of the values there.
                obj = overlay(obj, {"metadata": {"annotations": {LAST_APPLIED: None}}})
            # One that has its labels is on its way to the cache, which must not be overtaken.
            if obj and not selector.items() <= labels_of(obj).items() and missing[name](obj):
                found[name] = obj
            else:
                due[name] = now + ASK_AFTER_SECONDS
        return found


def _sets(snapshot: Snapshot, record: RingRecord) -> Iterator[tuple[str, _Proof]]:
    """Nobody can change a StatefulSet's selector."""
    selector = labels.component_selector(name_of(snapshot.owner), COMPONENT).items()

    def selects_our_pods(found: Obj) -> bool:
        return bool(selector <= found["spec"]["selector"].get("matchLabels", {}).items())

    for name in filter(None, map(stateful_set_of, (*record.local_members, *snapshot.pods))):
        if name not in snapshot.stateful_sets:
            yield name, selects_our_pods


def _secrets(snapshot: Snapshot) -> Iterator[tuple[str, _Proof]]:
    """Those without which no member can be reached. Nobody can change what a pod mounts."""

    def is_unclaimed(found: Obj) -> bool:
        marks = stamped_uid(found), controller_of(found), labels_of(found).get(labels.CLUSTER)
        return is_ours(found, snapshot.owner) or not any(marks)

    cluster = name_of(snapshot.owner)
    for volume, name in (
        (node.MANAGEMENT_VOLUME, names.management_name(cluster)),
        (node.TLS_VOLUME, names.tls_name(cluster)),
    ):
        if name not in snapshot.secrets and any(
            each["name"] == volume and each.get("secret", {}).get("secretName") == name
            for pod in snapshot.pods.values()
            for each in pod["spec"].get("volumes", ())
        ):
            yield name, is_unclaimed


def _pods(snapshot: Snapshot, record: RingRecord) -> Iterator[tuple[str, _Proof]]:
    """Nobody can change a pod's subdomain, which it has from its StatefulSet."""
    service = names.gossip_name(name_of(snapshot.owner))
    counted = [
        f"{name}-{ordinal}"
        for name, stateful_set in snapshot.stateful_sets.items()
        for ordinal in range(stateful_set["spec"]["replicas"])
    ]
    # One that has been scaled away stays for as long as its StatefulSet does not select it.
    targets = [target.pod for each in record.operations for target in each.targets]
    for pod in (*counted, *targets, *record.local_members):
        if pod not in snapshot.pods:
            yield pod, lambda found: found["spec"].get("subdomain") == service


def _claims(snapshot: Snapshot, record: RingRecord) -> Iterator[tuple[str, _Proof]]:
    recorded: dict[str, str | None] = {}
    for pod, member in record.local_members.items():
        recorded[names.claim_name(pod)] = member.claim_uid
        if not member.commit_log_released:
            recorded[names.commit_log_claim_name(pod)] = member.commit_log_uid
    for operation in record.operations:
        for target in operation.targets:
            recorded.setdefault(names.claim_name(target.pod), target.claim_uid)
    for name, uid in recorded.items():
        if uid and name not in snapshot.claims:
            yield name, lambda found: uid_of(found) == recorded[name_of(found)]
