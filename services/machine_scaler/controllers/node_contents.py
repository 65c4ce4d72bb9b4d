"""What a Node carries. The cache can show that it is in use; only live lists that it is empty."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from services.machine_scaler.controllers.base import list_after, require_current
from services.machine_scaler.planning.machine_state import MachineState, NodeContents
from services.machine_scaler.planning.teardown import CASSANDRA
from shared.api import kinds
from shared.api.claims import endangered, mounted_by
from shared.api.disks import Disk
from shared.api.objects import Key, Obj, key_of, labels_of
from shared.bus.cache import Cache
from shared.kube.client import Kube, path_of
from shared.kube.destruction import disks_to_keep


def cached(cache: Cache, name: str, node: Obj | None) -> NodeContents:
    claims = [c for c in cache.list(kinds.CLAIM) if CASSANDRA.items() <= labels_of(c).items()]
    found = ((each, cache.get(kinds.VOLUME, Key("", _volume_name(each)))) for each in claims)
    pods = [pod for pod in cache.list(kinds.POD) if pod.get("spec", {}).get("nodeName") == name]
    nodes = cache.list(kinds.NODE)
    return NodeContents(pods, _on(name, node, [Disk(c, v, nodes) for c, v in found if v]))


async def live(kube: Kube, cache: Cache, name: str, state: MachineState) -> NodeContents:
    """In every namespace, whichever Ringkeeper serves: a Node has none.

    The volumes are the cache's. The fence lists them afresh before the instance is destroyed.
    """
    node = state.node
    after = (state.machine.obj, *filter(None, [node]))
    machine = replace(state.destruction, node=name)
    disks = await disks_to_keep(kube, machine, cache.list(kinds.VOLUME), cache.list(kinds.NODE))
    if disks and not state.destroyed:
        return NodeContents(disks=disks)
    if node is None and await kube.get(kinds.NODE, Key("", name), metadata_only=True):
        return NodeContents()  # the name has passed to another

    on_node = {"fieldSelector": f"spec.nodeName={name}"}
    pods = await kube.request("GET", path_of(kinds.POD), params=on_node)
    require_current(kinds.POD, int(pods["metadata"]["resourceVersion"]), *after)
    everywhere = await list_after(kube, kinds.ATTACHMENT, None, *after)
    attachments = [each for each in everywhere if each["spec"]["nodeName"] == name]
    sources = (each["spec"]["source"].get("persistentVolumeName", "") for each in attachments)
    attached = await _volumes(kube, cache, sources)
    references = {n: v["spec"]["claimRef"] for n, v in attached.items() if "claimRef" in v["spec"]}
    residents = pods["items"] or ()
    return NodeContents(residents, (), attachments, references, await _endangered(kube, residents))


async def _endangered(kube: Kube, pods: Iterable[Obj]) -> list[Obj]:
    used = {Key(key_of(pod).namespace, name) for pod in pods for name in mounted_by(pod["spec"])}
    return endangered(filter(None, [await kube.get(kinds.CLAIM, key) for key in used]), None)


def _volume_name(claim: Obj) -> str:
    return str(claim.get("spec", {}).get("volumeName", ""))


def _on(name: str, node: Obj | None, disks: Iterable[Disk]) -> list[Disk]:
    return [disk for disk in disks if disk.is_on(name, labels_of(node) if node else {})]


async def _volumes(kube: Kube, cache: Cache, names: Iterable[str]) -> Mapping[str, Obj]:
    """Where a volume is never changes, so any cached copy will do."""
    found = {}
    for key in {Key("", name) for name in names if name}:
        if volume := cache.get(kinds.VOLUME, key) or await kube.get(kinds.VOLUME, key):
            found[key.name] = volume
    return found
