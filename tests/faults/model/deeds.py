"""Everything that can be done to the world as it stands. Each object gets every deed."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from services.cassandra.model import pods
from shared.api import kinds, labels, names
from shared.api.objects import is_deleting, labels_of, name_of
from tests.faults.model.api import Policy, is_valid_update
from tests.faults.model.nodes import JUNK
from tests.faults.model.operations import USERS_SECRET
from tests.unit.ring.world.world import CLUSTER

# The server keeps these through `kubectl replace`.
_SERVERS = (
    *("name", "namespace", "uid", "resourceVersion", "generation"),
    *("creationTimestamp", "deletionTimestamp"),
)
_USERS = (kinds.K8SSANDRA, kinds.RING_TASK, kinds.RING_RESTORE)  # we set only their metadata
_ONLY_READ = (kinds.NODE, kinds.VOLUME)
_OTHER_VALUES = {"OnDelete": "RollingUpdate", "TCP": "UDP", "true": "false", "false": "true"}


@dataclass(frozen=True)
class Deed:
    family: str
    target: str
    do: Callable  # to a world

    @property
    def name(self):
        return f"{self.family} {self.target}"


def all_deeds(world, writes, known, *, at_rest):
    """`writes` are those that come next. Only at rest is each field changed by itself.

    `known` keeps each object's deeds for the next step, by which few objects have changed.
    """
    for kind, obj in sorted(world.store.everything(), key=lambda e: (e[0].name, name_of(e[1]))):
        if (id(obj), at_rest) not in known:
            known[id(obj), at_rest] = tuple(_to_object(kind, obj, at_rest))
        yield from known[id(obj), at_rest]
    for write in dict.fromkeys(writes):
        modes = ("refuse",) if write.verb in ("delete", "evict") else ("refuse", "extend", "undo")
        for mode in modes:
            target = f"{write.verb} {write.kind.name} {write.name}"
            yield Deed(mode, target, partial(_enforce, Policy(mode, write)))
    for name, pod in sorted(world.store.all(kinds.POD).items()):
        host = pods.host_of(pod)
        if host is None or host in world.kubelet.lost_hosts:
            continue
        if name in world.cassandra.processes:
            yield Deed("crash", name, lambda world, name=name: world.kubelet.crash(name))
        yield Deed("wipe", name, lambda world, name=name: world.kubelet.wipe(name))
        yield Deed("power-off", name, partial(_power_off, host, True))
        yield Deed("power-off", f"{name} for good", partial(_power_off, host, False))


def _to_object(kind, obj, at_rest):
    name, target = name_of(obj), f"{kind.name} {name_of(obj)}"
    if not is_deleting(obj):
        yield Deed("delete", target, partial(_delete, kind, name))
        if (kind, name) == (kinds.CONFIG_MAP, names.record_name(CLUSTER)):
            yield Deed("delete", f"{target} with no backup", partial(_delete_for_good, kind, name))
        if kind in (kinds.STATEFUL_SET, kinds.K8SSANDRA):
            yield Deed("delete", f"{target} as orphans", partial(_delete, kind, name, orphan=True))
    bare = obj | {"metadata": {k: v for k, v in obj["metadata"].items() if k in _SERVERS}}
    stripped = obj | {"metadata": {k: v for k, v in obj["metadata"].items() if k != "labels"}}
    edits = [("replace", target, bare)] if bare != stripped else []
    edits += [("strip", target, stripped)] if labels_of(obj) else []
    edits += [("change", f"{target} {what}", each) for what, each in _changes(kind, obj, at_rest)]
    for family, title, edited in edits:
        if edited != obj:
            yield Deed(family, title, partial(_put, kind, edited))


def _changes(kind, obj, at_rest):
    if kind in _ONLY_READ or name_of(obj) == USERS_SECRET:
        return
    marks = ("labels", "annotations", "ownerReferences", "finalizers")
    ours = {"metadata": {k: v for k, v in obj["metadata"].items() if k in marks}}
    ours |= {k: v for k, v in obj.items() if k in ("spec", "data") and kind not in _USERS}
    # Kubernetes itself sets these of a pod, and a foreign finalizer is its owner's to remove.
    skipped = ("finalizers", "ownerReferences") if kind == kinds.POD else ("finalizers",)
    valid = [
        (path, value)
        for path, old in _leaves(ours)
        if path[1] not in skipped
        for value in _other_values(kind, path, old)
        if is_valid_update(kind, obj, _with(obj, path, value))
    ]
    if at_rest:
        for path, value in valid:
            yield f"{'.'.join(map(str, path))}={value}", _with(obj, path, value)
        return
    # Changing the cluster's label or an owner with the rest would only hide or delete the object.
    together = [(p, v) for p, v in valid if p[-1] != labels.CLUSTER and "ownerReferences" not in p]
    for section in ("metadata", "contents"):
        edited = obj
        for path, value in together:
            if ("metadata" in path) == (section == "metadata"):
                edited = _with(edited, path, value)
        yield section, edited


def _leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, (*path, key))
    else:
        yield path, value


def _other_values(kind, path, old):
    if isinstance(old, bool):
        return [not old]
    if isinstance(old, int):
        return [old - 1, old + 1] if path[-1] in ("replicas", "minAvailable") else [old + 1]
    if kind == kinds.SECRET and path[0] == "data":
        return [base64.b64encode(JUNK.encode()).decode()]
    if path[-1] == "storage":
        return ["50Gi"]
    if old.isdecimal():
        return [str(int(old) - 1), str(int(old) + 5)]
    return [_OTHER_VALUES.get(old, JUNK)]


def _with(obj, path, value):
    if not path:
        return value
    edited = obj.copy()
    edited[path[0]] = _with(obj[path[0]], path[1:], value)
    return edited


def _back_up(world, kind, name):
    world.backup[kind, name] = world.store.get(kind, name)


def _put(kind, edited, world):
    _back_up(world, kind, name_of(edited))
    world.store.update(kind, edited)


def _delete(kind, name, world, orphan=False):
    _back_up(world, kind, name)
    if kind == kinds.NODE:
        world.kubelet.delete_node(name)
    else:
        world.store.delete(kind, name, orphan=orphan)


def _delete_for_good(kind, name, world):
    world.store.delete(kind, name)


def _enforce(policy, world):
    world.store.policy = policy


def _power_off(host, returns, world):
    world.kubelet.power_off(host)
    world.machine_returns = returns
