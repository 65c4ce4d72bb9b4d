"""What is done to a ring. Each act is done once the ring has come to rest after the one before."""

import base64
from collections.abc import Callable
from dataclasses import dataclass

from shared.api import kinds, names
from tests.unit.medusa.restoring_world import part
from tests.unit.ring.world import specs
from tests.unit.ring.world.scenes import B
from tests.unit.ring.world.store import merge_patch
from tests.unit.ring.world.world import CLUSTER

USERS_SECRET = "own-superuser"


@dataclass(frozen=True)
class Operation:
    name: str
    acts: tuple[Callable, ...]
    start: dict | None  # the spec of the ring that it is done to


def _edit(**fields):
    return lambda world: world.apply(merge_patch(world.manifest, {"cassandra": fields}))


def _task(kind, **fields):
    def act(world):
        spec = {"cluster": CLUSTER, "type": kind, **fields}
        world.store.create(kinds.RING_TASK, {"metadata": {"name": kind}, "spec": spec})

    return act


def _encoded(**values):
    return {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}


def _rotate_password(world):
    data = _encoded(password="rotated")
    world.store.patch(kinds.SECRET, names.superuser_name(CLUSTER), {"data": data})


def _change_superuser(world):
    data = _encoded(username="admin", password="the user's own")
    world.store.create(kinds.SECRET, {"metadata": {"name": USERS_SECRET}, "data": data})
    _edit(auth={"superuserSecretRef": {"name": USERS_SECRET}})(world)


def _restore(world):
    world.jobs.parts = tuple(
        part(each.pod, rack=each.rack, host_id=host_id)
        for host_id, each in world.cassandra.members.items()
    )
    spec = {"cluster": CLUSTER, "backup": "monday"}
    world.store.create(kinds.RING_RESTORE, {"metadata": {"name": "undo"}, "spec": spec})


def _lose_a_member(world):
    world.kubelet.delete_node(world.cassandra.member_in(B).disk.host)


def _delete(world):
    """A user who finds the resource gone applies it again."""
    world.store.delete(kinds.K8SSANDRA, CLUSTER)


_ONE, _SECOND = specs.datacenter(), specs.datacenter("dc2", 1, "a")
_THREE, _FOUR = specs.cluster(), specs.cluster(specs.datacenter(size=4))
_BY_RACK = specs.cluster(specs.datacenter(size=5), concurrency="Rack")

OPERATIONS = (
    Operation("create", (lambda world: world.apply(_THREE),), None),
    Operation("grow", (_edit(datacenters=[specs.datacenter(size=4)]),), _THREE),
    Operation("shrink", (_edit(datacenters=[_ONE]),), _FOUR),
    Operation("roll", (_edit(heapSize="2Gi"),), _THREE),
    Operation("roll-by-rack", (_edit(heapSize="2Gi"),), _BY_RACK),
    Operation("upgrade", (_edit(version="5.0.6"),), _THREE),
    Operation("replace", (_task("replace", pod=B),), _THREE),
    Operation("replace-lost", (_lose_a_member,), specs.cluster(replaceLostMembers=True)),
    Operation("add-datacenter", (_edit(datacenters=[_ONE, _SECOND]),), _THREE),
    Operation("remove-datacenter", (_edit(datacenters=[_ONE]),), specs.cluster(_ONE, _SECOND)),
    Operation(
        "stop-and-start",
        (_edit(datacenters=[{**_ONE, "stopped": True}]), _edit(datacenters=[_ONE])),
        _THREE,
    ),
    Operation("passwords", (_rotate_password, _change_superuser), _THREE),
    Operation("tls", (_edit(tls={"enabled": True}),), _THREE),
    Operation("grow-volumes", (_edit(storage={"size": "20Gi"}),), _THREE),
    Operation("tasks", (_task("restart", pod=B), _task("cleanup")), _THREE),
    Operation("restore", (_restore,), {**_THREE, "medusa": {"enabled": True}}),
    Operation("delete-and-apply", (_delete,), _THREE),
)
