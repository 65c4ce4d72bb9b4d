"""Adding and destroying nodes. Both may be repeated, and may run beside each other."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from services.lab import cache
from services.lab.client import ApiError, Json, Kube
from services.lab.errors import LabError
from services.lab.processes import Processes
from services.lab.real_nodes import RealNodes
from shared.api.kinds import LEASE, NODE, POD
from shared.api.machines import HOSTNAME
from shared.api.objects import has_condition, name_of, uid_of

SIMULATED = "lab.ringkeeper.dev/simulated"
NOT_READY = "node.kubernetes.io/not-ready"


def parse_label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise LabError(f"label {text!r} is not KEY=VALUE")
    return key, value


def parse_taint(text: str) -> Json:
    match = re.fullmatch(r"([^=:]+)(?:=([^:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)", text)
    if not match:
        raise LabError(
            f"taint {text!r} is not KEY[=VALUE]:EFFECT, "
            "where EFFECT is NoSchedule, PreferNoSchedule or NoExecute"
        )
    return {"key": match[1], "effect": match[3]} | ({"value": match[2]} if match[2] else {})


@dataclass(frozen=True)
class Nodes:
    kube: Kube
    processes: Processes
    real: RealNodes | None

    def add(self, name: str, labels: Mapping[str, str], taints: Sequence[str]) -> None:
        """Return once pods can be scheduled on the node."""
        if labels.get(HOSTNAME, name) != name:
            raise LabError(f"label {HOSTNAME} must be the node's name: volumes are bound by it")
        own = {HOSTNAME: name, "kubernetes.io/os": "linux"}
        if not self.real:
            own[SIMULATED] = "true"
        node = {
            "metadata": {"name": name, "labels": {**labels, **own}},
            "spec": {"taints": [parse_taint(taint) for taint in taints]},
        }
        with cache.locked(self._lock(name)):
            # Made here rather than by the kubelet, which may not set every label.
            self._register(node)
            if self.real:
                self.real.start(name)
            runner = self.real.process(name) if self.real else "simulator"
            self.processes.wait_until(runner, lambda: self._is_ready(name), f"running node {name}")

    def kill(self, name: str) -> None:
        with cache.locked(self._lock(name)):
            if self.real:
                self.real.destroy(name)
            self.kube.delete(NODE, name)
            self.kube.delete(LEASE, name, "kube-node-lease")
            # Kubernetes would take a minute to collect these.
            for pod in self.kube.list(POD, fields={"spec.nodeName": name}):
                namespace = pod["metadata"]["namespace"]
                try:
                    self.kube.delete(POD, name_of(pod), namespace, grace=0, uid=uid_of(pod))
                except ApiError as error:
                    if error.status != 409:  # Already replaced by a pod of the same name.
                        raise

    def _register(self, node: Json) -> None:
        try:
            self.kube.create(NODE, node)
        except ApiError as error:
            if error.status != 409:
                raise
            self._update(node)

    def _update(self, node: Json) -> None:
        """Give an existing node the labels and taints that it lacks."""
        wanted = node["spec"]["taints"]
        replaced = {(taint["key"], taint["effect"]) for taint in wanted}
        while True:
            live = self.kube.get(NODE, name_of(node))
            kept = [
                taint
                for taint in live["spec"].get("taints", ())
                if (taint["key"], taint["effect"]) not in replaced
            ]
            metadata = node["metadata"] | {"resourceVersion": live["metadata"]["resourceVersion"]}
            patch = {"metadata": metadata, "spec": {"taints": kept + wanted}}
            try:
                self.kube.patch(NODE, name_of(node), patch)
                return
            except ApiError as error:
                if error.status != 409:
                    raise

    def _is_ready(self, name: str) -> bool:
        node = self.kube.get(NODE, name)
        taints = {taint["key"] for taint in node["spec"].get("taints", ())}
        return has_condition(node, "Ready") and NOT_READY not in taints

    def _lock(self, name: str) -> Path:
        # The name becomes a folder, a host name and a label's value.
        if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?", name):
            raise LabError(
                f"node name {name!r} must be at most 63 lower-case letters, digits, '-' and '.', "
                "with a letter or digit at each end"
            )
        return self.processes.directory / "locks" / f"node.{name}"
