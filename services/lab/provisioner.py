"""Local volumes for the lab's StorageClasses: provisions, expands and deletes them.

Run as `python -m services.lab.provisioner LAB_DIRECTORY`. Every few seconds each watch starts
over with all objects, which retries whatever failed. Sizes are only recorded, except in class
`enforced` on a real node. Such a volume is a tmpfs that only its node sees, and ends with that.
"""

import logging
import shutil
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from services.lab.client import STORAGE_CLASS, ApiError, Json, Kube
from services.lab.commands import run
from services.lab.processes import Processes
from services.lab.real_nodes import RealNodes
from services.lab.state import State
from shared.api.kinds import CLAIM, NODE, VOLUME, Kind
from shared.api.machines import HOSTNAME
from shared.api.objects import name_of, uid_of
from shared.api.quantity import amount

PROVISIONER = "lab.ringkeeper.dev/local"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
WANTED_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
DEFAULT_CLASS = {
    "metadata": {
        "name": "standard",
        "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
    },
    "provisioner": PROVISIONER,
    "volumeBindingMode": "WaitForFirstConsumer",
    "allowVolumeExpansion": True,
}
ENFORCED = "enforced"
ENFORCED_CLASS = {**DEFAULT_CLASS, "metadata": {"name": ENFORCED}}
# Scripts that are given a volume's folder and its size in bytes.
_MOUNT = 'mountpoint -q "$1" || mount -t tmpfs -o "size=$2,mode=0777" tmpfs "$1"'
_RESIZE = 'mount -o "remount,size=$2" "$1"'
_UNMOUNT = '! mountpoint -q "$1" || umount --lazy "$1"'

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Provisioner:
    kube: Kube
    directory: Path

    def on_claim(self, claim: Json) -> None:
        annotations = claim["metadata"].get("annotations", {})
        if "deletionTimestamp" in claim["metadata"]:
            return
        is_asked = annotations.get(WANTED_PROVISIONER) == PROVISIONER
        if claim["status"].get("phase") == "Bound":
            self._expand(claim)
        elif is_asked and (node := annotations.get(SELECTED_NODE)):
            self._provision(claim, node)

    def on_volume(self, volume: Json) -> None:
        if not _is_ours(volume):
            return
        spec = volume["spec"]
        # Worked out afresh: the path in a volume is anyone's to write.
        folder = self._folder(_node_of(volume), name_of(volume))
        released = volume["status"].get("phase") == "Released"
        if released and spec["persistentVolumeReclaimPolicy"] == "Delete":
            self._enforce(volume, _UNMOUNT)
            shutil.rmtree(folder, ignore_errors=True)
            self.kube.delete(VOLUME, name_of(volume), uid=uid_of(volume))
        elif "deletionTimestamp" not in volume["metadata"]:
            _make(folder)  # A node that returns under its old name has empty disks.
            self._enforce(volume, _MOUNT)

    def _enforce(self, volume: Json, script: str) -> None:
        """Run the script in the namespaces of the volume's node, if its size is enforced."""
        if volume["spec"].get("storageClassName") != ENFORCED:
            return
        node, size = _node_of(volume), int(amount(volume["spec"]["capacity"]["storage"]))
        processes = Processes(self.directory, State.read(self.directory).id)
        if pid := processes.pid(RealNodes(processes).process(node)):
            inside = (f"--mount=/proc/{pid}/ns/mnt", f"--pid=/proc/{pid}/ns/pid_for_children")
            folder = self._folder(node, name_of(volume))
            run("nsenter", *inside, "--", "sh", "-c", script, "sh", folder, str(size))

    def _folder(self, node: str, volume: str) -> Path:
        if "/" in node or node.startswith("."):
            raise ValueError(f"{node!r} is not a node's name")
        return self.directory / "nodes" / node / "volumes" / volume

    def _provision(self, claim: Json, node: str) -> None:
        name, spec = f"pvc-{uid_of(claim)}", claim["spec"]
        namespace = claim["metadata"]["namespace"]
        if spec.get("volumeName") or self.kube.find(VOLUME, name):
            return
        if not self.kube.find(NODE, node):
            # Dropping the annotation is how a provisioner asks the scheduler to choose again.
            patch = {"metadata": {"uid": uid_of(claim), "annotations": {SELECTED_NODE: None}}}
            self.kube.patch(CLAIM, name_of(claim), patch, namespace)
            return
        storage_class = self.kube.get(STORAGE_CLASS, spec["storageClassName"])
        folder = self._folder(node, name)
        _make(folder)
        on_node = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}
        volume = {
            "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
            "spec": {
                "accessModes": spec["accessModes"],
                "capacity": {"storage": spec["resources"]["requests"]["storage"]},
                "claimRef": {
                    "apiVersion": CLAIM.api_version,
                    "kind": CLAIM.name,
                    "namespace": namespace,
                    "name": name_of(claim),
                    "uid": uid_of(claim),
                },
                "local": {"path": str(folder)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
                "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
                "storageClassName": spec["storageClassName"],
            },
        }
        self._enforce(volume, _MOUNT)
        self.kube.create(VOLUME, volume)

    def _expand(self, claim: Json) -> None:
        # The API server refuses a request below the capacity, so any difference is growth.
        capacity = {"storage": claim["spec"]["resources"]["requests"]["storage"]}
        if claim["status"].get("capacity") == capacity:
            return
        # A claim that took an existing volume names no provisioner, so the volume decides.
        volume = self.kube.find(VOLUME, claim["spec"]["volumeName"])
        if volume is None or not _is_ours(volume):
            return
        changes = {"spec": {"capacity": capacity}}
        self._enforce(self.kube.patch(VOLUME, claim["spec"]["volumeName"], changes), _RESIZE)
        patch = {"metadata": {"uid": uid_of(claim)}, "status": {"capacity": capacity}}
        namespace = claim["metadata"]["namespace"]
        self.kube.patch(CLAIM, name_of(claim), patch, namespace, subresource="status")


def _is_ours(volume: Json) -> bool:
    return bool(volume["metadata"].get("annotations", {}).get(PROVISIONED_BY) == PROVISIONER)


def _node_of(volume: Json) -> str:
    (term,) = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    return str(term["matchExpressions"][0]["values"][0])


def _make(folder: Path) -> None:
    """Only a real node has a place for volumes."""
    if folder.parent.is_dir() and not folder.exists():
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)


def _follow(kube: Kube, kind: Kind, handle: Callable[[Json], None]) -> None:
    while True:
        try:
            for change, obj in kube.watch(kind, seconds=10):
                try:
                    if change != "DELETED":
                        handle(obj)
                except Exception:  # One bad object must not hold up the others.
                    log.exception("cannot serve %s %s", kind.name, name_of(obj))
        except ApiError as error:
            log.warning("%s", error)
            time.sleep(1)


def main(directory: Path) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    kube = Kube(directory / "kubeconfig")
    provisioner = Provisioner(kube, directory)
    threading.Thread(target=_follow, args=(kube, CLAIM, provisioner.on_claim), daemon=True).start()
    _follow(kube, VOLUME, provisioner.on_volume)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
