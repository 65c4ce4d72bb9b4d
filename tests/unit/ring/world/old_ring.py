"""A world in which another operator runs a ring, with the volumes that an adoption hands over.

The old objects are in a store of their own, since the watcher shows the controller none of them.
"""

import asyncio
from dataclasses import dataclass, replace
from random import Random
from uuid import UUID

from services.cassandra import old_pods
from services.cassandra.model.survey import Survey
from services.cli.adoption import driver, inspection
from services.cli.adoption import kinds as theirs
from services.cli.adoption.old_ring import Node
from services.cli.adoption.plan import Stage, read_plan
from services.cli.adoption.quiet_period import FAR_OFF
from shared.api import kinds, labels
from shared.api.adoption import Adoption
from shared.api.claims import mounted_by
from shared.api.objects import Key, controller_of, is_deleting, labels_of, name_of, uid_of
from shared.api.steps import Patch
from shared.kube.errors import AlreadyExists, Conflict, NotFound
from shared.workloads.pods import is_ready
from tests.support.old_rings import FINALIZER, PREFIX
from tests.unit.ring.world.cassandra import Disk, Member
from tests.unit.ring.world.store import Store, merge_patch
from tests.unit.ring.world.world import CLUSTER, World

NAMESPACE, PLAN = "test", Key("test", "shop-adoption")
_WATCHED = (kinds.K8SSANDRA, kinds.CLAIM, kinds.POD, kinds.STATEFUL_SET, kinds.CONFIG_MAP)


class Api:
    """What the command uses of `Kube`."""

    def __init__(self, world):
        self._world = world
        self.writes = []

    def _stores(self):
        return self._world.store, self._world.old

    def _holding(self, kind, name):
        store = next((each for each in self._stores() if each.get(kind, name)), None)
        if store is None:
            raise NotFound(404, f"no {kind.name} {name}", "NotFound")
        return store

    async def get(self, kind, key):
        return next((each for each in await self.list(kind) if name_of(each) == key.name), None)

    async def list(self, kind, namespace=None, selector=None):
        found = (each for store in self._stores() for each in store.all(kind).values())
        return [
            {**each, "apiVersion": kind.api_version, "kind": kind.name}
            | (self._status(each) if kind == kinds.K8SSANDRA else {})
            for each in found
            if (selector or {}).items() <= labels_of(each).items()
        ]

    def _status(self, cluster):
        """As the aggregator would pass on the last report."""
        if (report := self._world.report) is None:
            return {}
        said = {"reason": report.reason, "message": report.message}
        ready = {"type": "Ready", "status": "False", "lastTransitionTime": FAR_OFF, **said}
        ready["observedGeneration"] = cluster["metadata"]["generation"]
        ring = {"ready": False, **said}
        return {"status": {"conditions": [ready], "components": {"cassandra": ring}}}

    async def create(self, kind, obj, dry_run=False):
        if dry_run:
            return obj
        if await self.get(kind, Key("", name_of(obj))):
            raise AlreadyExists(409, name_of(obj))
        self.writes.append(("create", kind, name_of(obj)))
        is_ours = kind == kinds.K8SSANDRA or labels.CLUSTER in labels_of(obj)
        return self._stores()[not is_ours].create(kind, obj)

    async def patch(self, kind, key, changes, subresource="", dry_run=False):
        store = self._holding(kind, key.name)
        current = store.get(kind, key.name)
        version = current["metadata"]["resourceVersion"]
        if changes.get("metadata", {}).get("resourceVersion", version) != version:
            raise Conflict(409, key.name)
        if merge_patch(current, changes) != current:
            self.writes.append(("patch", kind, key.name))
        if kind == kinds.K8SSANDRA and changes.get("spec", {}).get("unlockNextOperation"):
            self._world.unlocks.add(version)
        return store.patch(kind, key.name, changes)

    async def replace_status(self, kind, current, status):
        self.writes.append(("status", kind, name_of(current)))
        store = self._world.old
        return store.update(kind, {**store.get(kind, name_of(current)), "status": status})

    async def delete(self, kind, key, uid, version):
        self.writes.append(("delete", kind, key.name))
        self._world.delete(self._holding(kind, key.name), kind, key.name)


@dataclass(frozen=True)
class Asked:
    """In place of CQL."""

    world: "OldWorld"

    async def describe(self, pods):
        return [self.world.node(stateful_set, pod) for stateful_set, pod in pods]

    async def missing(self, pods):
        cassandra = self.world.cassandra
        down = [each.pod for each in cassandra.members.values() if not cassandra.is_live(each)]
        return f"{down[0]} is down." if down else None


class OldWorld(World):
    def __init__(self, layout, monkeypatch):
        super().__init__({})
        self.store.remove(kinds.K8SSANDRA, CLUSTER)
        self.layout, self.old, self.api = layout, Store(), Api(self)
        self.foreign.release = layout.version
        self.told, self.settings = {}, {}  # what differs from a ring that fits
        self.broken = set()  # old pods that do not start
        self.said, self.most_down = [], 0
        for module in (driver, inspection):
            monkeypatch.setattr(module, "Members", lambda *_: Asked(self))
        layout.install(self.old.create, {})
        for pod in layout.pods:
            self._add_member(pod)
        self.cassandra.has_superuser = self.cassandra.was_joined = True
        for keyspace in ("system_auth", "orders"):
            self.cassandra.set_replication(keyspace, {layout.datacenter: 3})
        for _ in range(5):
            self.tick()

    def _add_member(self, pod):
        random, layout = Random(pod), self.layout
        host_id, volume = str(UUID(int=random.getrandbits(128))), f"volume-of-{pod}"
        disk = self.kubelet.disks[volume] = Disk(f"host-of-{pod}", host_id)
        rack = next((each for each in layout.racks if f"-{each}-" in pod), layout.racks[0])
        tokens = (random.getrandbits(64) - 2**63,)
        self.cassandra.members[host_id] = Member(
            pod, layout.datacenter, "", disk, rack, tokens, alive_until=0, is_foreign=True
        )
        spec = {"volumeName": volume, "resources": {"requests": {"storage": "1Gi"}}}
        claim = {"metadata": {"name": f"{layout.volume}-{pod}"}, "spec": spec}
        reference = {"name": name_of(claim), "uid": uid_of(self.old.create(kinds.CLAIM, claim))}
        reference["namespace"] = NAMESPACE
        spec = {"persistentVolumeReclaimPolicy": "Delete", "claimRef": reference}
        self.old.create(kinds.VOLUME, {"metadata": {"name": volume}, "spec": spec})

    def node(self, stateful_set, pod):
        root, member = self.layout.root, self.cassandra.member_in(name_of(pod))
        fitting = {
            "host_id": member.disk.host_id,
            "cluster_name": "shop",
            "partitioner": "Murmur3Partitioner",
            "schema": "1",
            "peers": self.foreign.peers(),
            "keyspaces": dict(self.cassandra.keyspaces),
            "asks_password": True,
            "is_superuser": True,
            "snitch": self.layout.snitch,
        }
        settings = {
            "data_file_directories": f"[{root}/data]",
            "commitlog_directory": f"{root}/commitlog",
            "hints_directory": f"{root}/hints",
            "authorizer": "CassandraAuthorizer",
        }
        return Node(stateful_set, pod, Survey(**fitting | self.told), settings | self.settings)

    # The command.

    def inspect(self, name=None, patch=None, source=None):
        kind, old_name = theirs.parse(source or self.layout.source)
        key = Key(NAMESPACE, old_name)
        return asyncio.run(inspection.inspect(self.api, None, kind, key, name, patch or {}))

    def begin(self, **options):
        asyncio.run(self.api.create(kinds.CONFIG_MAP, self.inspect(**options).config_map()))
        return self

    @property
    def plan(self):
        stored = self.old.get(kinds.CONFIG_MAP, PLAN.name)
        return stored and read_plan(stored)

    def turn(self, stage):
        self.old.patch(kinds.CONFIG_MAP, PLAN.name, self.plan.copy_with(stage=stage).config_map())

    def advance(self, lost=()):
        """A new command takes one step and is killed. Returns what it said, or None at the end."""
        takes_back = self.plan.stage is Stage.RETURNING
        run = driver.Driver(self.api, None, PLAN, takes_back, lost, self.note)
        has_ended = asyncio.run(run.advance()) is None
        self.said.append(run.last_message)
        if run.last_message.startswith("Waiting"):
            self.pass_time()
        return None if has_ended else run.last_message

    def follow(self, until="\0", **options):
        for _ in range(400):
            if (said := self.advance(**options)) is None or said.startswith(until):
                return self
        raise AssertionError(f"it never happened:\n{self.story()}")

    def pass_time(self, seconds=1):
        for _ in range(seconds):
            self._idle = 0
            if self.owner:
                self.reconcile()
            self.tick()

    # Kubernetes and the old operator.

    def delete(self, store, kind, name):
        obj = store.get(kind, name)
        assert FINALIZER not in obj["metadata"].get("finalizers", ()), "it would delete claims"
        if kind == kinds.CLAIM and store is self.store:
            store.delete(kind, name)
            return
        store.remove(kind, name)
        for other in (kinds.STATEFUL_SET, kinds.SERVICE, kinds.SECRET, kinds.BUDGET, *_WATCHED):
            for each in store.all(other).values():
                if (controller_of(each) or {}).get("uid") == uid_of(obj):
                    assert other != kinds.STATEFUL_SET or not each["spec"]["replicas"]
                    store.remove(other, name_of(each))

    def tick(self):
        super().tick()
        self._run_volumes()
        self._run_old_pods()
        cassandra = self.cassandra
        down = [each for each in cassandra.members.values() if not cassandra.is_up(each)]
        self.most_down = max(self.most_down, len(down)) if self.store.seconds > 5 else 0

    def _run_volumes(self):
        claims = {n: (s, c) for s in (self.old, self.store) for n, c in s.all(kinds.CLAIM).items()}
        for name, volume in self.old.all(kinds.VOLUME).items():
            reference = volume["spec"]["claimRef"]
            _, claim = claims.get(reference["name"], (None, None))
            if claim and "uid" not in reference:
                self.old.patch(kinds.VOLUME, name, {"spec": {"claimRef": {"uid": uid_of(claim)}}})
            elif "uid" in reference and not (claim and uid_of(claim) == reference["uid"]):
                assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain", "it is erased"
        for name, (store, claim) in claims.items():
            assert "volumeName" in claim["spec"], f"{name} was made for an empty volume"
            volume = self.old.get(kinds.VOLUME, claim["spec"]["volumeName"])
            is_bound = volume and volume["spec"]["claimRef"]["name"] == name
            store.patch(kinds.CLAIM, name, {"status": {"phase": "Bound" if is_bound else "Lost"}})
            pods = store.all(kinds.POD).values()
            users = [p for p in pods if name in mounted_by(p["spec"]) and p["spec"].get("nodeName")]
            assert is_bound or not (users and volume), (
                f"{name} lost its volume while it was mounted"
            )

    @property
    def is_managed(self):
        datacenter = self.old.get(theirs.DATACENTER, "dc1")
        return bool(datacenter) and datacenter.get("status", {}).get("quietPeriod") != FAR_OFF

    def _run_old_pods(self):
        old, wanted = self.old, {}
        for name, stateful_set in old.all(kinds.STATEFUL_SET).items():
            spec = stateful_set["spec"]
            if self.is_managed and not spec["replicas"]:
                old.patch(kinds.STATEFUL_SET, name, {"spec": {"replicas": 1}})
            wanted |= {f"{name}-{at}": spec["template"] for at in range(spec["replicas"])}
            status = dict.fromkeys(("replicas", "updatedReplicas"), spec["replicas"])
            status["observedGeneration"] = stateful_set["metadata"]["generation"]
            old.patch(kinds.STATEFUL_SET, name, {"status": status})
        for name, pod in old.all(kinds.POD).items():
            if is_deleting(pod):
                self.crash_old(name)
                old.remove(kinds.POD, name)
            elif name not in wanted:
                old.delete(kinds.POD, name)
            else:
                self._run_old_pod(pod)
        for name in wanted.keys() - old.all(kinds.POD).keys():
            claim = {"persistentVolumeClaim": {"claimName": f"{self.layout.volume}-{name}"}}
            volumes = [*wanted[name]["spec"].get("volumes", ()), {"name": "data", **claim}]
            own = {"metadata": {"name": name}, "spec": {"volumes": volumes}}
            old.create(kinds.POD, merge_patch(wanted[name], own))

    def _run_old_pod(self, pod):
        name = name_of(pod)
        claim = self.old.get(kinds.CLAIM, f"{self.layout.volume}-{name}")
        if claim["status"]["phase"] != "Bound" or is_ready(pod):
            return
        address = f"192.0.2.{uid_of(pod).removeprefix('uid')}"
        running = [{"name": "cassandra", "state": {"running": {}}}]
        status = {"podIP": address, "containerStatuses": running}
        self.old.patch(kinds.POD, name, {"spec": {"nodeName": "node"}, "status": status})
        waits = f"{PREFIX}/rack" in labels_of(pod) and not self.is_managed
        if name not in self.broken and (not waits or self._is_told_to_start(name)):
            disk = self.kubelet.disks[claim["spec"]["volumeName"]]
            assert all(each.disk is not disk for each in self.cassandra.processes.values())
            self.cassandra.members[disk.host_id] = replace(
                self.cassandra.members[disk.host_id],
                pod=name,
                address=address,
                alive_until=float("inf"),
                is_foreign=True,
            )
            ready = {"conditions": [{"type": "Ready", "status": "True"}]}
            self.old.patch(kinds.POD, name, {"status": ready})

    def _is_told_to_start(self, name):
        written = self.owner and self.owner["spec"]["cassandra"].get("adopt")
        adoption = Adoption.model_validate(written) if written else None
        volume = self.old.get(kinds.CLAIM, f"{self.layout.volume}-{name}")["spec"]["volumeName"]
        seen = old_pods.OldPods(adoption, [self.old.get(kinds.POD, name)], {name: [volume]})
        steps = old_pods.plan(seen).steps
        for step in (each for each in steps if isinstance(each, Patch)):
            self.old.patch(kinds.POD, name, step.changes)
        return any(isinstance(each, old_pods.Start) for each in steps)

    def crash_old(self, name):
        if is_ready({**self.old.get(kinds.POD, name), "metadata": {}}):
            self.cassandra.member_in(name).alive_until = self.store.seconds
            self.old.patch(kinds.POD, name, {"status": {"conditions": None}})
