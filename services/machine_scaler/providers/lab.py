"""Nodes of a Ringkeeper lab, real or simulated, through `ringkeeper lab node`.

A lab's inventory is its Nodes, so that is read from Kubernetes.
"""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path

from services.machine_scaler.planning.instances import Instance
from services.machine_scaler.planning.nodes import provider_id_of
from services.machine_scaler.providers.base import Inventory, ProviderError
from shared.api import kinds, names
from shared.api import machines as api
from shared.api.machines import MachineSettings
from shared.api.objects import Key, Obj, labels_of
from shared.kube.client import Kube

_LAST_WORDS = 500  # characters


@dataclass(frozen=True)
class LabProvider:
    kube: Kube
    inventory: Inventory
    directory: Path

    async def create(self, name: str, settings: MachineSettings) -> None:
        key = self._key(name)
        node = await self.kube.get(kinds.NODE, key)
        if node and not self.inventory.holds(name, node):
            raise ProviderError(f"Node {key} exists, and was not made for this machine.")
        if node and provider_id_of(node):
            return
        zone = {api.ZONE: settings.failure_domain} if settings.failure_domain else {}
        labels = {**zone, **settings.node_template.labels, **self.inventory.labels(name)}
        await self._lab(
            "add",
            key.name,
            *(f"--label={label}={value}" for label, value in labels.items()),
            *(f"--taint={taint}" for taint in settings.node_template.taints),
        )
        await self.kube.patch(kinds.NODE, key, {"spec": {"providerID": f"lab:///{key.name}"}})

    async def find(self, name: str) -> Instance | None:
        node = await self.kube.get(kinds.NODE, self._key(name))
        is_made = node and self.inventory.holds(name, node) and provider_id_of(node)
        return _instance(node) if node and is_made else None

    async def protect(self, name: str) -> None:
        """`lab node kill` stands for a crash, which nothing holds up."""

    async def delete(self, name: str) -> bool:
        node = await self.kube.get(kinds.NODE, self._key(name))
        # A real node runs on after its Node object is deleted.
        if node is None or self.inventory.holds(name, node):
            await self._lab("kill", self._key(name).name)
        return True

    async def list(self) -> list[Instance]:
        found = await self.kube.list(kinds.NODE, selector=self.inventory.selector)
        return [_instance(node) for node in found if api.INSTANCE in labels_of(node)]

    def _key(self, name: str) -> Key:
        """Nodes have no namespace, so the digest always comes along."""
        parts = name, self.inventory.namespace, self.inventory.class_name
        return Key("", names.child_name(*parts, taken={"-".join(parts)}))

    async def _lab(self, verb: str, node: str, *options: str) -> None:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "services.cli", "lab", "node", verb),
            *(f"--dir={self.directory}", *options, node),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        try:
            output, _ = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            words = " ".join(output.decode(errors="replace").split())[-_LAST_WORDS:]
            raise ProviderError(f"`lab node {verb}` failed: {words.removeprefix('error: ')}")


def _instance(node: Obj) -> Instance:
    return Instance(labels_of(node)[api.INSTANCE], provider_id_of(node))
