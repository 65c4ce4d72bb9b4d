"""Tells a pod on a simulated node of the lab from a real one."""

import ipaddress
from urllib.parse import urlsplit

from shared.api.kinds import NODE
from shared.api.objects import Key, Obj, labels_of
from shared.kube.client import Kube

SIMULATED_NODE = "lab.ringkeeper.dev/simulated"


async def is_simulated(kube: Kube, pod: Obj) -> bool:
    """A simulated node has no kubelet to go through; its pods are on this machine."""
    addresses = ((pod.get("status") or {}).get("podIP"), urlsplit(kube.server).hostname)
    if not all(map(_is_loopback, addresses)):
        return False
    node = await kube.get(NODE, Key("", pod["spec"]["nodeName"]))
    return node is not None and labels_of(node).get(SIMULATED_NODE) == "true"


def _is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"
