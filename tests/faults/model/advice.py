"""A user who does what the status says, to the object that it names, and nothing else."""

import json
import re

from services.cassandra.model.commands import RemoveHost
from shared.api import kinds
from shared.api.objects import labels_of
from shared.api.requests import has_ended
from shared.workloads.pods import is_ready
from tests.faults.model import oracles
from tests.faults.model.api import DENIAL
from tests.unit.ring.world.store import merge_patch
from tests.unit.ring.world.world import CLUSTER

_KINDS = {k.name.lower(): k for k in vars(kinds).values() if isinstance(k, kinds.Kind)}


def follow(world, reason, message):
    """Whether there was anything in the message that could be done."""
    for action in ADVICE.get(reason, ()):
        if action(world, message):
            world.note(f"USER {action.__name__} for {reason}")
            return True
    return False


def lift_the_policy(world, message):
    policy = world.store.policy
    names_it = policy and policy.write.name in message and "webhook" in message
    if policy and (DENIAL in message or names_it):
        world.store.policy = None
        return True
    return False


def restore_it(world, message):
    """As `kubectl apply` of a backup does. A backup has no volume's contents."""
    for (kind, name), saved in world.backup.items():
        if kind not in (kinds.SECRET, kinds.CONFIG_MAP) or name not in message:
            continue
        if not re.search(r"[Rr]estore (it|the record)", message):
            continue
        marks = {k: v for k, v in saved["metadata"].items() if k in ("labels", "annotations")}
        manifest = {"metadata": {"name": name, **marks}, "data": saved["data"]}
        if found := world.store.get(kind, name):
            world.store.update(kind, merge_patch(found, manifest))
        else:
            world.store.create(kind, manifest)
        del world.backup[kind, name]
        return True
    return False


def label_it(world, message):
    asked = re.search(r"kubectl label --overwrite -n test (\w+) ([\w-]+) ([^`]+)`", message)
    if asked:
        wanted = dict(each.split("=") for each in asked[3].split())
        world.store.patch(_KINDS[asked[1]], asked[2], {"metadata": {"labels": wanted}})
    return bool(asked)


def delete_the_occupant(world, message):
    asked = re.match(r"(\w+) test/([\w-]+) already exists.* Delete it", message)
    if not asked or not world.store.get(_KINDS[asked[1].lower()], asked[2]):
        return False
    world.store.delete(_KINDS[asked[1].lower()], asked[2])
    return True


def label_the_claim(world, message):
    if asked := re.search(r"claim ([\w-]+)\. .*give it the labels of pod ([\w-]+)", message):
        wanted = labels_of(world.store.get(kinds.POD, asked[2]))
        if not world.store.get(kinds.CLAIM, asked[1]):
            return False
        world.store.patch(kinds.CLAIM, asked[1], {"metadata": {"labels": wanted}})
    return bool(asked)


def restore_the_claim(world, message):
    """It binds to the volume that was saved for its name. Without one, the member is replaced."""
    asked = re.search(r"Claim (data-([\w-]+)).* Restore it, or replace that member", message)
    if not asked:
        return False
    reserved = [each["spec"]["claimRef"] for each in world.store.all(kinds.VOLUME).values()]
    saved = world.backup.get((kinds.CLAIM, asked[1]))
    if not saved or {"name": asked[1]} not in reserved:
        return run_the_task(world, f"task replace {CLUSTER} --pod {asked[2]}")
    spec = {field: value for field, value in saved["spec"].items() if field != "volumeName"}
    metadata = {"name": asked[1], "labels": labels_of(saved)}
    world.store.create(kinds.CLAIM, {"metadata": metadata, "spec": spec})
    return True


def delete_the_claim(world, message):
    if asked := re.search(r"`kubectl delete pvc ([\w-]+)`", message):
        world.store.delete(kinds.CLAIM, asked[1])
    return bool(asked)


def remove_the_host(world, message):
    asked = re.search(r"Host ID ([\w-]+) .*`nodetool removenode`", message)
    member = asked and world.cassandra.members.get(asked[1])
    if not member or world.cassandra.is_up(member):
        return False
    oracles.before_job(world, RemoveHost(member.pod, asked[1]))
    del world.cassandra.members[asked[1]]
    return True


def delete_the_pod(world, message):
    unready = [name for name, pod in world.store.all(kinds.POD).items() if not is_ready(pod)]
    if "once every other member's pod is ready" in message and unready:
        return False
    if asked := re.search(r"`kubectl delete pod ([\w-]+)`", message):
        world.store.delete(kinds.POD, asked[1])
    return bool(asked)


def unlock(world, message):
    if asked := re.search(r"[Ss]et unlockNextOperation to (rebuild|go on with|end)", message):
        world.apply({**world.spec(), "unlockNextOperation": True})
    return bool(asked)


def start_an_empty_ring(world, message):
    """Only a user whose ring never held anything would."""
    asked = re.search(r"remove the annotation (\S+) to start", message)
    if not asked or world.cassandra.has_superuser:
        return False
    world.store.patch(kinds.K8SSANDRA, CLUSTER, {"metadata": {"annotations": {asked[1]: None}}})
    return True


def start_again(world, message):
    """Only where the logs would say that every pod waits for a permit."""
    asked = re.search(r"delete the cluster, ConfigMap ([\w-]+) and claim", message)
    if not asked or any(disk.marked for disk in world.kubelet.disks.values()):
        return False
    world.store.delete(kinds.K8SSANDRA, CLUSTER)
    world.store.delete(kinds.CONFIG_MAP, asked[1])
    for claim in [*world.store.all(kinds.CLAIM)]:
        world.store.delete(kinds.CLAIM, claim)
    return True


def create_another_cluster(world, message):
    restore = next(iter(world.store.all(kinds.RING_RESTORE).values()), None)
    if not restore or "create another cluster from its backup" not in message:
        return False
    origin = {"backup": restore["spec"]["backup"]}
    world.begin_again(merge_patch(world.manifest, {"cassandra": {"restoreFrom": origin}}))
    return True


def run_the_task(world, message):
    asked = re.search(r"task (\w+) \w+ --pod ([\w-]+)( --accept-data-loss)?", message)
    if not asked:
        return False
    if "First set unlockNextOperation" in message:
        unlock(world, message)
    spec = {"cluster": CLUSTER, "type": asked[1], "pod": asked[2], "acceptDataLoss": bool(asked[3])}
    tasks = world.store.all(kinds.RING_TASK)
    answers = (each.get("status", {}).get("message") or "" for each in tasks.values())
    spec["acceptDataLoss"] |= any(asked[2] in each and "acceptDataLoss" in each for each in answers)
    if any(each["spec"] == spec and not has_ended(each) for each in tasks.values()):
        return "First set" in message
    world.store.create(kinds.RING_TASK, {"metadata": {"name": f"cure-{len(tasks)}"}, "spec": spec})
    _allow_a_restart(world, asked[2])
    return True


def call_off_the_restore(world, message):
    asked = re.search(r"Deleting RingRestore ([\w-]+)", message)
    if not asked or not world.store.get(kinds.RING_RESTORE, asked[1]):
        return False
    world.store.delete(kinds.RING_RESTORE, asked[1])
    return True


def save_the_volume(world, message):
    asked = re.search(r"kubectl patch pv ([\w -]+) -p '([^']+)'", message)
    for volume in asked[1].split() if asked else ():
        world.store.patch(kinds.VOLUME, volume, json.loads(asked[2]))
    return bool(asked)


def restart_its_pod(world, message):
    asked = re.search(r"Claim data-([\w-]+) .*Restart its pod, with `ringkeeper task", message)
    if asked and not world.cassandra.member_in(asked[1]):
        return delete_the_pod(world, f"`kubectl delete pod {asked[1]}`")
    return bool(asked) and run_the_task(world, f"task restart {CLUSTER} --pod {asked[1]}")


def mend_the_node(world, message):
    asked = re.search(r"Node ([\w-]+), .*Bring it back, or delete the Node", message)
    if not asked or not world.store.get(kinds.NODE, asked[1]):
        return False
    (world.kubelet.power_on if world.machine_returns else world.kubelet.delete_node)(asked[1])
    return True


def make_a_node_fit(world, message):
    """The scheduler's words are in the message, and lead to the Node that holds the volume."""
    asked = re.search(r"Pod ([\w-]+) cannot be scheduled", message)
    disk = asked and world.kubelet.disk_of(asked[1])
    if not disk or not world.store.get(kinds.NODE, disk.host):
        return False
    if disk.host in world.kubelet.lost_hosts:
        return mend_the_node(world, f"Node {disk.host}, Bring it back, or delete the Node")
    saved = world.backup.pop((kinds.NODE, disk.host), None)
    if saved:
        labels = saved["metadata"]["labels"]
        world.store.patch(kinds.NODE, disk.host, {"metadata": {"labels": labels}})
    return bool(saved)


def raise_the_size(world, message):
    if asked := re.search(r"set it to (\w+) or more", message):
        world.apply(merge_patch(world.spec(), {"cassandra": {"storage": {"size": asked[1]}}}))
    return bool(asked)


def _allow_a_restart(world, pod):
    if world.allowed_restarts is not None:
        world.allowed_restarts = world.allowed_restarts | {
            pod: world.allowed_restarts.get(pod, 0) + 1
        }


# By reason, what its message may ask for, in the order in which a user would try it.
ADVICE = {
    "CertificatesNeedCare": (restore_it,),
    "CertificatesUnusable": (restore_it,),
    "ClaimMissing": (label_the_claim, restore_the_claim, unlock, run_the_task),
    "ClaimTerminating": (save_the_volume, restart_its_pod),
    "CredentialsUnusable": (restore_it, delete_the_pod),
    "ExpansionFailed": (lift_the_policy,),
    "MemberLost": (run_the_task, unlock, call_off_the_restore),
    "NameTaken": (label_it, delete_the_occupant),
    "NodeUnreachable": (mend_the_node,),
    "OperationFailing": (mend_the_node, delete_the_pod, run_the_task),
    "Overridden": (lift_the_policy,),
    "PodFailing": (delete_the_pod, remove_the_host),
    "PodRefused": (lift_the_policy,),
    "PodUnschedulable": (make_a_node_fit, delete_the_claim),
    "Rejected": (lift_the_policy,),
    "RingRecordMissing": (
        restore_it,
        unlock,
        start_an_empty_ring,
        start_again,
        create_another_cluster,
    ),
    "RingRecordUnreadable": (restore_it,),
    "UnknownMember": (remove_the_host,),
    "VolumeShrunk": (raise_the_size,),
}
