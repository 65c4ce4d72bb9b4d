"""The scheduler, local volumes, the kubelet and the start gate. Each disk has a host to itself."""

import itertools
from dataclasses import dataclass

from services.cassandra.model import pods
from shared.api import kinds, names, node
from shared.api.objects import annotations_of, condition_of, is_deleting, name_of, uid_of
from tests.unit.ring.world.cassandra import Disk, ExitError

NO_SUCH_VOLUME = {"name": "extra", "secret": {"secretName": "typo"}}
NOWHERE = {"zone": "nowhere"}
MISSING_PATCH = ".99"  # no image has a version that ends so
LONGEST_BACK_OFF = 40


@dataclass
class Container:
    address: str
    restarts: int = 0
    last_words: str | None = None
    restart_at: int | None = None


def settings_of(pod):
    (variable,) = pod["spec"]["initContainers"][0]["env"]
    return node.NodeSettings.model_validate_json(variable["value"])


class Kubelet:
    def __init__(self, store, cassandra, first_number=1):
        self._store, self._cassandra = store, cassandra
        self._numbers = itertools.count(first_number)
        self._containers = {}  # by pod UID
        self.disks = {}  # by volume name
        self.tools = set()  # the UIDs of pods in which an offline tool runs
        self.lost_hosts = {}  # to when their pods are garbage-collected

    def disk_of(self, pod):
        claim = self._store.get(kinds.CLAIM, names.claim_name(pod))
        return self.disks.get(claim["spec"].get("volumeName")) if claim else None

    def delay_restart(self, pod, seconds):
        uid = uid_of(self._store.get(kinds.POD, pod))
        self._containers[uid].restart_at = self._store.seconds + seconds

    def crash(self, name, words="killed"):
        container = self._containers[uid_of(self._store.get(kinds.POD, name))]
        self._cassandra.stop(name, cleanly=False)
        container.last_words = words
        container.restart_at = self._store.seconds + min(2**container.restarts, LONGEST_BACK_OFF)

    def lose_host(self, name):
        self._cassandra.stop(name, cleanly=False)
        self.lost_hosts[self.disk_of(name).host] = self._store.seconds + 5

    def run(self):
        for name, pod in self._store.all(kinds.POD).items():
            host = pods.host_of(pod)
            if host is None:
                self._schedule(pod)
            elif host in self.lost_hosts:
                if self._store.seconds >= self.lost_hosts[host]:
                    self._store.remove(kinds.POD, name)
            elif is_deleting(pod):
                self._cassandra.stop(name, cleanly=True)
                self._store.remove(kinds.POD, name)
            else:
                self._run(pod)

    def _schedule(self, pod):
        name = name_of(pod)
        claim, disk = self._store.get(kinds.CLAIM, names.claim_name(name)), self.disk_of(name)
        unusable = claim is None or is_deleting(claim) or (disk and disk.host in self.lost_hosts)
        if unusable or pod["spec"].get("nodeSelector") == NOWHERE:
            refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            conditions = [{**refusal, "message": "0/3 nodes are available"}]
            self._store.patch(kinds.POD, name, {"status": {"conditions": conditions}})
            return
        number = next(self._numbers)
        if disk is None:
            disk = self.disks[f"volume-{number}"] = Disk(f"host-{number}")
            bound = {"spec": {"volumeName": f"volume-{number}"}}
            self._store.patch(kinds.CLAIM, name_of(claim), bound)
        self._containers[uid_of(pod)] = Container(f"10.0.{number // 256}.{number % 256}")
        self._store.patch(kinds.POD, name, {"spec": {"nodeName": disk.host}, "status": None})

    def _run(self, pod):
        name, container = name_of(pod), self._containers[uid_of(pod)]
        if pod["spec"]["containers"][0]["image"].endswith(MISSING_PATCH):
            self._report(pod, container, {"waiting": {"reason": "ImagePullBackOff"}})
            return
        if NO_SUCH_VOLUME in pod["spec"]["volumes"]:
            self._report(pod, container, {"waiting": {"reason": "PodInitializing"}})
            return
        if name in self._cassandra.processes and self._is_listed(pod, node.FENCED_KEY):
            self._cassandra.stop(name, cleanly=True)
        elif process := self._cassandra.processes.get(name):
            try:
                self._cassandra.advance(process)
            except ExitError as error:
                self.crash(name, str(error))
        elif container.restart_at is None or container.restart_at <= self._store.seconds:
            container.restarts += container.restart_at is not None
            container.restart_at = None
            self._gate(pod, container)
        backing_off = {"waiting": {"reason": "CrashLoopBackOff"}}
        self._report(pod, container, backing_off if container.restart_at else {"running": {}})

    def _gate(self, pod, container):
        disk, permit = self.disk_of(name_of(pod)), None
        if self._is_listed(pod, node.FENCED_KEY) or uid_of(pod) in self.tools:
            return
        if not disk.marked:
            line = annotations_of(pod).get(node.PERMIT)
            permit = node.Permit.decode(line) if line else None
            if permit is None or permit.pod_uid != uid_of(pod) or permit.id in disk.permits:
                return
            if permit.mode is node.StartMode.ADOPT:
                disk.marked = disk.host_id == permit.host_id
                return
            disk.permits.add(permit.id)
        elif self._is_listed(pod, node.REFUSED_KEY):
            return
        elif self._is_listed(pod, node.CLOSED_KEY):
            self._cassandra.closed.add(name_of(pod))
        self._cassandra.start(name_of(pod), container.address, disk, settings_of(pod), permit)

    def _is_listed(self, pod, key):
        found = [v for k, v in self._store.all(kinds.CONFIG_MAP).items() if k.endswith("-seeds")]
        listed = [name for each in found for name in each["data"].get(key, "").split(",")]
        return node.pod_format(pod) > 1 and name_of(pod) in listed

    def _report(self, pod, container, state):
        process = self._cassandra.processes.get(name_of(pod))
        ready = process is not None and self._cassandra.view(process).serving_cql
        condition = condition_of(pod, "Ready")
        if condition is None or condition["status"] != str(ready):
            moment = self._store.now.isoformat()
            condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": moment}
        ended = {"terminated": {"exitCode": 1, "message": container.last_words}}
        cassandra = {
            "name": node.CONTAINER,
            "ready": ready,
            "restartCount": container.restarts,
            "state": state,
            "lastState": ended if container.last_words else {},
        }
        status = {
            "podIP": container.address,
            "conditions": [condition],
            "containerStatuses": [cassandra],
        }
        self._store.update(kinds.POD, {**pod, "status": status})
