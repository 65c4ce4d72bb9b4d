"""Whether a member's host or disk is gone. Only a live, positive answer says so."""

from collections.abc import Iterable, Mapping

from services.cassandra.model import pods
from shared.api import kinds, names
from shared.api.machines import HOSTNAME
from shared.api.objects import Key, Obj, has_condition, labels_of, name_of
from shared.kube.client import Kube
from shared.kube.errors import KubeError


async def find_losses(
    kube: Kube, suspects: Iterable[str], by_name: Mapping[str, Obj], claims: Mapping[str, Obj]
) -> tuple[frozenset[str], frozenset[str]]:
    """The pods whose host is lost, and those whose disk is."""
    hosts, disks = set(), set()
    for name in suspects:
        host = pods.host_of(by_name[name]) if name in by_name else None
        claim = claims.get(names.claim_name(name))
        try:
            if host:
                node = await kube.get(kinds.NODE, Key("", host))
                if node is None or not has_condition(node, "Ready"):
                    hosts.add(name)
                if node is not None:
                    continue
            if claim and await _disk_is_gone(kube, claim):
                disks.add(name)
        except KubeError:
            continue  # unknown, which blocks
    return frozenset(hosts), frozenset(disks)


async def _disk_is_gone(kube: Kube, claim: Obj) -> bool:
    name = claim["spec"].get("volumeName")
    volume = await kube.get(kinds.VOLUME, Key("", name)) if name else None
    if volume is None:
        return bool(name) and (claim.get("status") or {}).get("phase") == "Lost"
    pins = _pins(volume)
    if not pins:
        return False  # a network disk can follow its pod to another node
    nodes = (await kube.listing(kinds.NODE, metadata_only=True)).items
    pinned = any(labels_of(node).get(key) in values for node in nodes for key, values in pins)
    # A Node that has only lost its labels still has the disk.
    named = any(name_of(node) in values for node in nodes for _, values in pins)
    return bool(nodes) and not (pinned or named)


def _pins(volume: Obj) -> list[tuple[str, list[str]]]:
    """For a volume that only named hosts can mount, the labels that name them."""
    terms = volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
    pins = [
        next(
            (
                (each["key"], each["values"])
                for each in term.get("matchExpressions", [])
                if each["operator"] == "In"
                and (each["key"] == HOSTNAME or each["key"].endswith(("/node", "/nodename")))
            ),
            None,
        )
        for term in terms
    ]
    return [pin for pin in pins if pin] if all(pins) else []
