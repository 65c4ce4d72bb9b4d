"""Nodes with one local volume each, and what their kubelets make of an edited pod."""

import math

from services.cassandra.model import pods
from shared.api import kinds, names, node, secrets
from shared.api.claims import is_lost
from shared.api.machines import HOSTNAME
from shared.api.objects import annotations_of, labels_of, name_of, uid_of
from shared.cql.credentials import Credentials
from tests.faults.model.api import Numbers
from tests.unit.ring.world.cassandra import Disk
from tests.unit.ring.world.kubelet import Kubelet

JUNK = "by-hand"  # what a deed sets a text to


class Nodes(Kubelet):
    def __init__(self, store, cassandra, jobs):
        super().__init__(store, cassandra)
        self._numbers, self._jobs = Numbers(), jobs
        self.templates = {}  # by pod UID, what it was made from
        self.logins = {}  # by pod UID, the management login that its init container read

    def container_of(self, pod):
        return self._containers.get(uid_of(pod))

    def wipe(self, pod):
        """The disk is swapped for an empty one, under the same volume."""
        volume = self._store.get(kinds.CLAIM, names.claim_name(pod))["spec"]["volumeName"]
        if pod in self._cassandra.processes:
            self.crash(pod)
        self.disks[volume] = Disk(self.disks[volume].host)

    def power_off(self, host):
        self.lost_hosts[host] = math.inf
        self._set_ready(kinds.NODE, host, "Unknown")
        for name, pod in self._store.all(kinds.POD).items():
            if pods.host_of(pod) == host:
                self.crash(name)
                self._set_ready(kinds.POD, name, "False")

    def power_on(self, host):
        del self.lost_hosts[host]
        self._set_ready(kinds.NODE, host, "True")

    def delete_node(self, host):
        if host not in self.lost_hosts:
            self.power_off(host)
        self._store.remove(kinds.NODE, host)
        self.lost_hosts[host] = self._store.seconds + 5

    def _set_ready(self, kind, name, status):
        since = self._store.now.isoformat()
        condition = {"type": "Ready", "status": status, "lastTransitionTime": since}
        self._store.patch(kind, name, {"status": {"conditions": [condition]}})

    def _schedule(self, pod):
        store, name = self._store, name_of(pod)
        claim, disk = store.get(kinds.CLAIM, names.claim_name(name)), self.disk_of(name)
        host = store.get(kinds.NODE, disk.host) if disk else None
        if (claim and is_lost(claim)) or (host and labels_of(host).get(HOSTNAME) != disk.host):
            refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            conditions = [{**refusal, "message": "1 node(s) had volume node affinity conflict"}]
            store.patch(kinds.POD, name, {"status": {"conditions": conditions}})
            return
        super()._schedule(pod)
        if disk is None and (disk := self.disk_of(name)):
            self._jobs.held.discard(name)
            self._provision(store.get(kinds.CLAIM, name_of(claim)), disk.host)

    def _provision(self, claim, host):
        self._store.create(kinds.NODE, {"metadata": {"name": host, "labels": {HOSTNAME: host}}})
        self._set_ready(kinds.NODE, host, "True")
        pin = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [host]}]}
        spec = {
            "claimRef": {"name": name_of(claim), "uid": uid_of(claim)},
            "persistentVolumeReclaimPolicy": "Delete",
            "nodeAffinity": {"required": {"nodeSelectorTerms": [pin]}},
        }
        volume = {"metadata": {"name": claim["spec"]["volumeName"]}, "spec": spec}
        self._store.create(kinds.VOLUME, volume)

    def _run(self, pod):
        container = self.container_of(pod)
        is_new = uid_of(pod) not in self.logins
        if is_new and not all(self._store.get(*each) for each in _mounted(pod)):
            self._report(pod, container, {"waiting": {"reason": "ContainerCreating"}})
        elif pod["spec"]["containers"][0]["image"] == JUNK or (is_new and JUNK in str(pod["spec"])):
            self._cassandra.stop(name_of(pod), cleanly=True)
            self._report(pod, container, {"waiting": {"reason": "ImagePullBackOff"}})
        else:
            if is_new:
                secret = self._store.get(kinds.SECRET, _management_secret(pod))
                login = (secrets.verbatim(secret, key) for key in ("username", "password"))
                self.logins[uid_of(pod)] = Credentials(*login)
            super()._run(pod)

    def _gate(self, pod, container):
        name = name_of(pod)
        is_garbled = annotations_of(pod).get(node.PERMIT) == JUNK and not self.disk_of(name).marked
        if is_garbled or not self._jobs.may_start(name):
            return
        super()._gate(pod, container)
        if name in self._jobs.held and name in self._cassandra.processes:
            self._cassandra.closed.add(name)

    def _is_listed(self, pod, key):
        """The gate is as old as the pod's template, whatever the pod's annotations say by now."""
        template = self.templates[uid_of(pod)]
        return super()._is_listed({"metadata": template["metadata"] | {"name": name_of(pod)}}, key)


def _mounted(pod):
    for volume in pod["spec"]["volumes"]:
        if "secret" in volume and volume["secret"]["secretName"] != JUNK:
            yield kinds.SECRET, volume["secret"]["secretName"]
        elif "configMap" in volume and volume["configMap"]["name"] != JUNK:
            yield kinds.CONFIG_MAP, volume["configMap"]["name"]


def _management_secret(pod):
    (volume,) = (each for each in pod["spec"]["volumes"] if each["name"] == node.MANAGEMENT_VOLUME)
    return volume["secret"]["secretName"]
