"""The fence judges a destructive step by what it reads afresh, whatever the planner believed."""

from types import SimpleNamespace

import pytest

from services.machine_scaler.planning.instances import DestroyInstance, EvictPods
from services.medusa.snapshot import Call, Subject
from shared.api import backup_record, kinds, labels
from shared.api.machines import HOSTNAME
from shared.api.medusa import Storage
from shared.api.objects import Key, labels_of
from shared.api.operations import OperationType
from shared.api.sidecar import Action, SidecarRequest
from shared.api.steps import Create, Delete, Evict, Ownership, Patch, PatchOwner, Plan
from shared.kube.destruction import DestructionRefused
from shared.kube.fence import Fence
from shared.runtime.controller import Controller
from shared.runtime.reconcile import Reconciler
from tests.unit.ring.world import scenes
from tests.unit.ring.world.scenes import B
from tests.unit.ring.world.store import Store

CLAIM, RACK = f"data-{B}", "shop-dc1-b"
RELEASE = PatchOwner({"metadata": {"finalizers": []}})


class Kube:
    def __init__(self, store):
        self._store = store

    async def get(self, kind, key, **_):
        return self._store.get(kind, key.name)

    async def list(self, kind, namespace=None, selector=None):
        found = self._store.all(kind).values()
        return [each for each in found if (selector or {}).items() <= labels_of(each).items()]

    async def listing(self, kind, **_):
        return SimpleNamespace(items=await self.list(kind), version=self._store.version)


async def refusal(store, step, kind=kinds.K8SSANDRA):
    owner = store.get(kind, "shop")
    try:
        await Fence(Kube(store), kind, owner).check_destruction(step)
    except DestructionRefused as error:
        return f"{error.reason}: {error}"
    return None


def mark_deleted(world, policy):
    scenes.edit_top(world, deletionPolicy=policy)
    world.store.patch(kinds.K8SSANDRA, "shop", {"metadata": {"deletionTimestamp": "now"}})


def removals(world):
    pod, rack = world.store.get(kinds.POD, B), world.store.get(kinds.STATEFUL_SET, RACK)
    deployment = {"metadata": pod["metadata"], "spec": {"replicas": 1, "template": pod}}
    return [
        Evict(pod),
        EvictPods((pod,)),
        Delete(kinds.POD, pod, Ownership.FOREIGN),
        Delete(kinds.STATEFUL_SET, rack),
        Patch(kinds.STATEFUL_SET, rack, {"spec": {"replicas": 0}}),
        Create(kinds.STATEFUL_SET, {**rack, "spec": {**rack["spec"], "replicas": 0}}),
        Delete(kinds.DEPLOYMENT, deployment),
        Patch(kinds.DEPLOYMENT, deployment, {"spec": {"template": {}}}),
        Patch(kinds.DEPLOYMENT, deployment, {"spec": {"replicas": 0}}),
    ]


@pytest.mark.parametrize(
    ("marks", "words"),
    [
        ({"deletionTimestamp": "now"}, "ClaimTerminating"),
        ({"deletionTimestamp": "now", "labels": None}, "ClaimTerminating"),
        ({"ownerReferences": [{"kind": "Pod", "uid": "x"}]}, "has an owner reference"),
    ],
)
async def test_no_way_of_removing_a_pod_takes_its_claim_along(marks, words):
    world = scenes.ready()
    steps = removals(world)
    assert [await refusal(world.store, each) for each in steps] == [None] * len(steps)
    world.store.patch(kinds.CLAIM, CLAIM, {"metadata": marks})
    for step in steps:
        assert words in await refusal(world.store, step)
    rack = world.store.get(kinds.STATEFUL_SET, RACK)
    for harmless in (
        Patch(kinds.STATEFUL_SET, rack, {"spec": {"replicas": 2, "template": {}}}),
        Delete(kinds.STATEFUL_SET, rack, orphan=True),
        Evict(world.store.get(kinds.POD, scenes.A)),
    ):
        assert await refusal(world.store, harmless) is None


class Drainer(Controller):
    evictions = 0

    async def observe(self, owner):
        return self.context.cache.get(kinds.POD, Key("test", B))

    def plan(self, snapshot):
        return Plan((EvictPods((snapshot,)),))

    async def perform(self, step, snapshot):
        self.evictions += 1


async def test_the_loop_checks_a_controllers_own_steps_too():
    store = scenes.ready().store
    cache = SimpleNamespace(
        synced=True,
        epoch=None,
        doubted=lambda _: None,
        recoveries=lambda _: 0,
        get=lambda k, key: store.get(k, key.name),
    )
    cache.lacks_secrets = lambda _: False
    drainer = Drainer(SimpleNamespace(service="test", cache=cache, kube=Kube(store)))
    await Reconciler(drainer).run(Key("test", "shop"))
    store.delete(kinds.CLAIM, CLAIM)
    await Reconciler(drainer).run(Key("test", "shop"))
    assert drainer.evictions == 1


async def test_a_stateful_set_that_deletes_claims_is_neither_scaled_nor_collected():
    world = scenes.ready()
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    rack = world.store.patch(kinds.STATEFUL_SET, RACK, {"spec": policy})
    scaling = Patch(kinds.STATEFUL_SET, rack, {"spec": {"replicas": 0}})
    assert "RetentionPolicy" in await refusal(world.store, scaling)
    mark_deleted(world, "Retain")
    assert "RetentionPolicy" in await refusal(world.store, RELEASE)


async def test_a_members_claim_is_deleted_only_once_the_journal_gives_it_up():
    world = scenes.ready()
    deletion = Delete(kinds.CLAIM, world.store.get(kinds.CLAIM, CLAIM), Ownership.FOREIGN)
    assert "nobody has given up" in await refusal(world.store, deletion)
    world.add_task("replace", pod=B)
    scenes.until_operation(world, OperationType.REPLACE)
    assert await refusal(world.store, deletion) is None
    world.store.remove(kinds.CONFIG_MAP, "shop-ring")
    assert await refusal(world.store, deletion)


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
async def test_the_deletion_policy_decides_unless_the_children_were_orphaned(policy):
    world = scenes.ready()
    mark_deleted(world, policy)
    deletion = Delete(kinds.CLAIM, world.store.get(kinds.CLAIM, CLAIM), Ownership.FOREIGN)
    world.store.delete(kinds.CLAIM, f"data-{scenes.A}")
    for step in (deletion, RELEASE):
        assert bool(await refusal(world.store, step)) == (policy == "Retain")

    world.store.patch(kinds.CONFIG_MAP, "shop-seeds", {"metadata": {"ownerReferences": None}})
    assert "--cascade=orphan" in await refusal(world.store, deletion)
    assert await refusal(world.store, RELEASE) is None


OURS = {"labels": {labels.CLUSTER: "shop"}}
EPHEMERAL = {"ownerReferences": [{"kind": "Pod", "controller": True, "uid": "p"}]}


@pytest.mark.parametrize(
    ("claim", "uid", "policy", "of_rack", "kept"),
    [
        ({}, "u", "Delete", False, True),
        (EPHEMERAL, "u", "Delete", False, False),
        (EPHEMERAL | OURS, "u", "Delete", False, True),
        ("unseen", "u", "Delete", False, True),
        (None, "u", "Delete", False, False),
        (None, "u", "Retain", False, True),
        (None, "u", "Retain", True, False),
        (None, None, "Retain", True, True),
    ],
)
async def test_which_local_volumes_keep_their_machine(claim, uid, policy, of_rack, kept):
    store = Store()
    store.create(kinds.MACHINE, {"metadata": {"name": "shop"}})
    here = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["n1"]}]}
    spec = {
        "claimRef": {"namespace": "test", "name": "data-0", "uid": uid},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        "persistentVolumeReclaimPolicy": policy,
    }
    status = {"phase": "Bound" if claim is not None else "Released" if uid else "Available"}
    store.create(kinds.VOLUME, {"metadata": {"name": "pv"}, "spec": spec, "status": status})
    if isinstance(claim, dict):
        bound = {"metadata": {"name": "data-0", **claim}, "spec": {"volumeName": "pv"}}
        store.create(kinds.CLAIM, bound)
    for node, refused in (("n1", kept), ("n2", False)):
        step = DestroyInstance("shop", node=node, node_labels={HOSTNAME: node}, of_rack=of_rack)
        assert bool(await refusal(store, step, kinds.MACHINE)) == refused


async def test_a_backup_is_erased_only_as_recorded_and_while_nothing_is_to_read_it():
    store, place = Store(), Storage(provider="gcs", bucket="offsite")
    store.create(kinds.K8SSANDRA, {"metadata": {"name": "shop"}, "spec": {}})
    record = store.create(kinds.CONFIG_MAP, {"metadata": {"name": "shop-medusa-backups"}})
    identity = {"id": "1", "name": "monday", "uid": "1", "fingerprint": ""}
    entry = backup_record.BackupEntry(**identity, location=place, status={"phase": "Succeeded"})

    async def erasing(entry, **changes):
        store.update(kinds.CONFIG_MAP, {**record, "data": {"1": entry.encode()}})
        order = SidecarRequest(
            verb=Action.DELETE, id="1", backup="monday", storage=place
        ).copy_with(**changes)
        return await refusal(store, Call(Subject(Action.DELETE), "pod", order))

    assert "not recorded" in await erasing(entry)
    entry = entry.copy_with(erasure=backup_record.Erasure.DISCARDED)
    assert await erasing(entry) is None
    for wider in ({"id": "2"}, {"by_name": True}, {"storage": place.copy_with(bucket="other")}):
        assert "not recorded" in await erasing(entry, **wider)
    for kind, spec in (
        (kinds.RING_RESTORE, {"backup": "monday"}),
        (kinds.K8SSANDRA, {"cassandra": {"restoreFrom": {"backup": "monday"}}}),
    ):
        store.create(kind, {"metadata": {"name": "reader"}, "spec": spec})
        assert "a restore needs it" in await erasing(entry)
        store.remove(kind, "reader")
