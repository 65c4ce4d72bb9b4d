"""Kubernetes' controllers: garbage collection, StatefulSets, and the life of claims and volumes."""

from services.cassandra.manifests.children import POD_NAME
from services.cassandra.model import pods
from shared.api import kinds
from shared.api.claims import is_lost
from shared.api.objects import generation_of, is_deleting, labels_of, name_of, uid_of
from shared.kube.errors import Rejected
from shared.workloads.pods import is_ready
from tests.faults.model.api import owners_of, selects
from tests.unit.ring.world.controllers import run_claims
from tests.unit.ring.world.store import merge_patch


def run(store, kubelet):
    """Until they have nothing left to do. They take no time."""
    before = None
    while before != store.version:
        before = store.version
        _collect_garbage(store)
        run_claims(store)
        _run_volumes(store, kubelet)
        for stateful_set in store.all(kinds.STATEFUL_SET).values():
            _run_stateful_set(store, kubelet, stateful_set)


def _collect_garbage(store):
    everything = store.everything()
    present = {uid_of(obj) for _, obj in everything}
    for kind, obj in everything:
        if (owners := owners_of(obj)) and present.isdisjoint(owners):
            store.delete(kind, name_of(obj))


def _run_volumes(store, kubelet):
    for name, volume in store.all(kinds.VOLUME).items():
        reference = volume["spec"]["claimRef"]
        claim = store.get(kinds.CLAIM, reference["name"])
        if "uid" in reference:
            is_released = claim is None or uid_of(claim) != reference["uid"]
            if is_released and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
                del kubelet.disks[name]
                store.remove(kinds.VOLUME, name)
        elif claim and "volumeName" not in claim["spec"]:
            store.patch(kinds.VOLUME, name, {"spec": {"claimRef": {"uid": uid_of(claim)}}})
            store.patch(kinds.CLAIM, name_of(claim), {"spec": {"volumeName": name}})
        elif claim and not is_lost(claim):
            store.patch(kinds.CLAIM, name_of(claim), {"status": {"phase": "Lost"}})


def _run_stateful_set(store, kubelet, stateful_set):
    name, spec = name_of(stateful_set), stateful_set["spec"]
    own = _claim_pods(store, stateful_set)
    store.failures.pop(uid_of(stateful_set), None)
    try:
        for ordinal in range(spec["replicas"]):
            pod = own.get(ordinal)
            if pod is None or not (pods.host_of(pod) or is_deleting(pod)):
                _create_claims(store, spec, f"{name}-{ordinal}")
            # A pod that has this name and other labels makes the creation fail, with no event.
            if pod is None and not store.get(kinds.POD, f"{name}-{ordinal}"):
                _create_pod(store, kubelet, stateful_set, f"{name}-{ordinal}")
    except Rejected as error:
        store.failures[uid_of(stateful_set)] = f"create Pod in {name} failed error: {error}"
    for ordinal, pod in own.items():
        if ordinal >= spec["replicas"]:
            store.delete(kinds.POD, name_of(pod))
    if spec["updateStrategy"]["type"] == "RollingUpdate":
        _roll(store, kubelet, spec, own)
    status = {"observedGeneration": generation_of(stateful_set)}
    if stateful_set.get("status") != status:
        store.patch(kinds.STATEFUL_SET, name, {"status": status})


def _claim_pods(store, stateful_set):
    """Its pods by ordinal, once it has adopted those that match and released the others."""
    own, uid = {}, uid_of(stateful_set)
    for name, pod in store.all(kinds.POD).items():
        prefix, _, ordinal = name.rpartition("-")
        if prefix != name_of(stateful_set):
            continue
        matches, owners = selects(stateful_set["spec"]["selector"], pod), owners_of(pod)
        if uid in owners and not matches:
            store.patch(kinds.POD, name, {"metadata": {"ownerReferences": None}})
        elif matches and (uid in owners or not (owners or is_deleting(pod))):
            if not owners or labels_of(pod).get(POD_NAME) != name:
                pod = store.patch(kinds.POD, name, _identity(stateful_set, name))
            own[int(ordinal)] = pod
    return own


def _roll(store, kubelet, spec, own):
    for ordinal in reversed(range(spec["replicas"])):
        pod = own.get(ordinal)
        if pod and kubelet.templates[uid_of(pod)] != spec["template"]:
            store.delete(kinds.POD, name_of(pod))
            return
        if pod is None or not is_ready(pod):
            return


def _create_claims(store, spec, pod):
    for template in spec["volumeClaimTemplates"]:
        name = f"{name_of(template)}-{pod}"
        if (claim := store.get(kinds.CLAIM, name)) is None:
            claim = merge_patch(template, {"metadata": {"name": name}})
            store.create(kinds.CLAIM, store.admit("create", kinds.CLAIM, None, claim))
        elif is_deleting(claim):
            raise Rejected(403, f"pvc {name} is being deleted")


def _create_pod(store, kubelet, stateful_set, name):
    spec = stateful_set["spec"]
    claims = [
        {"name": name_of(each), "persistentVolumeClaim": {"claimName": f"{name_of(each)}-{name}"}}
        for each in spec["volumeClaimTemplates"]
    ]
    own = {
        "volumes": claims + spec["template"]["spec"]["volumes"],
        "subdomain": spec["serviceName"],
    }
    pod = merge_patch(spec["template"], _identity(stateful_set, name) | {"spec": own})
    pod = store.create(kinds.POD, store.admit("create", kinds.POD, None, pod))
    kubelet.templates[uid_of(pod)] = spec["template"]


def _identity(stateful_set, name):
    reference = {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "name": name_of(stateful_set),
        "uid": uid_of(stateful_set),
        "controller": True,
    }
    return {"metadata": {"name": name, "labels": {POD_NAME: name}, "ownerReferences": [reference]}}
