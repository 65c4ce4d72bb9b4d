"""Whether a claim holds data, whether it would go with its pod, and how to keep it."""

from collections.abc import Iterable, Sequence

from shared.api import kinds, labels, names
from shared.api.objects import Obj, is_deleting, labels_of, name_of, uid_of
from shared.api.operations import (
    Replace,
)
from shared.api.phrases import each_of
from shared.api.record import Phase, RingRecord
from shared.api.steps import Ownership, Patch

TERMINATING = "ClaimTerminating"

# Owners that Ringkeeper removes, or that go with the resource. A claim would follow them.
_PASSING_OWNERS = ("Pod", "StatefulSet", "ReplicaSet", "Deployment", "Prometheus", "K8ssandra")
# Without the UID the volume is reserved for the next claim of that name, and this one turns Lost.
SAVING_PATCH = '{"spec":{"persistentVolumeReclaimPolicy":"Retain","claimRef":{"uid":null}}}'
_MOST_NAMED = 4


def is_lost(claim: Obj) -> bool:
    """A Lost claim still names a volume, but deleting it no longer reclaims that volume."""
    return bool((claim.get("status") or {}).get("phase") == "Lost")


def is_cassandras(claim: Obj) -> bool:
    return labels_of(claim).get(labels.COMPONENT) == "cassandra"


def holds_data(claim: Obj, record: RingRecord | None) -> bool:
    """True for every bound claim, unless the ring record shows that no member needs it."""
    if not claim["spec"].get("volumeName") or is_lost(claim):
        return False
    if record is None or not is_cassandras(claim):
        return True
    replaced = [op.targets[0] for op in record.operations if isinstance(op, Replace)]
    if any(target.claim_uid == uid_of(claim) for target in replaced):
        return False
    member = record.local_members.get(names.pod_of_claim(name_of(claim)))
    if member and member.commit_log_uid == uid_of(claim):
        return not member.commit_log_released and all(each.pod != member.pod for each in replaced)
    if record.local_members:
        return member is not None
    return record.phase is not Phase.PROVISIONING or record.inherited


def endangered(claims: Iterable[Obj], record: RingRecord | None) -> list[Obj]:
    """The claims whose data Kubernetes would destroy if their pods or workloads went."""
    at_risk = (each for each in claims if is_deleting(each) or _stray_owners(each))
    return sorted((each for each in at_risk if holds_data(each, record)), key=name_of)


def disowning(claims: Iterable[Obj]) -> list[Patch]:
    """The steps that take away each owner reference that would drag a claim along."""
    steps = []
    for claim in claims:
        if stray := _stray_owners(claim):
            kept = [each for each in claim["metadata"]["ownerReferences"] if each not in stray]
            changes = {"metadata": {"ownerReferences": kept}}
            steps.append(Patch(kinds.CLAIM, claim, changes, Ownership.FOREIGN))
    return steps


def how_to_save(claims: Sequence[Obj]) -> str:
    """Advice on one or more endangered claims."""
    terminating = [each for each in claims if is_deleting(each)]
    if not terminating:
        return (
            f"{each_of(map(name_of, claims), 'Claim')} has an owner reference, and would be "
            "deleted with that owner. Remove its ownerReferences."
        )
    volumes = " ".join(each["spec"]["volumeName"] for each in terminating[:_MOST_NAMED])
    return (
        f"{each_of(map(name_of, terminating), 'Claim', most=_MOST_NAMED)} is Terminating: its data "
        "is lost as soon as its pod goes, so that pod is kept. To save the volume, run "
        f"`kubectl patch pv {volumes} -p '{SAVING_PATCH}'` before anything deletes the pod."
    )


def mounted_by(pod_spec: Obj) -> list[str]:
    """The names of a pod's claims, without its ephemeral ones."""
    sources = (each.get("persistentVolumeClaim") for each in pod_spec.get("volumes") or ())
    return [each["claimName"] for each in sources if each]


def _stray_owners(claim: Obj) -> list[Obj]:
    if labels.CLUSTER not in labels_of(claim):  # who owns another's claim is that one's choice
        return []
    references = claim["metadata"].get("ownerReferences") or ()
    return [each for each in references if each["kind"] in _PASSING_OWNERS]
