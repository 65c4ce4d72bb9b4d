"""Cluster API Machines, made from the user's templates as Cluster API's own MachineSet does.

Each Machine, and the copy of each template, has the name of the Machine that it serves. That
makes every call safe to repeat.
"""

from contextlib import suppress
from dataclasses import dataclass

from services.machine_scaler.planning.instances import Instance
from services.machine_scaler.planning.nodes import provider_id_of
from services.machine_scaler.providers.base import Inventory, ProviderError
from shared.api import machines as api
from shared.api.kinds import CRD, Kind
from shared.api.machines import ClusterApi, MachineSettings, TemplateReference
from shared.api.objects import (
    Key,
    Obj,
    annotations_of,
    condition_of,
    is_deleting,
    labels_of,
    name_of,
    uid_of,
)
from shared.kube.client import Kube
from shared.kube.errors import AlreadyExists, NotFound

GROUP = "cluster.x-k8s.io"
MACHINE = Kind("Machine", f"{GROUP}/v1beta2", "machines")
CLUSTER = Kind("Cluster", f"{GROUP}/v1beta2", "clusters")
CLUSTER_NAME = f"{GROUP}/cluster-name"
# Ringkeeper has drained the Node and seen its volumes detached, or has found it dead.
SKIP_DRAINING = {
    f"machine.{GROUP}/exclude-node-draining": "true",
    f"machine.{GROUP}/exclude-wait-for-node-volume-detach": "true",
}
# Cluster API would drain and destroy a deleted Machine whatever its disks hold. It is easily done:
# where both are installed, `kubectl delete machine` means Cluster API's.
HOOK = {f"pre-drain.delete.hook.machine.{GROUP}/ringkeeper": "machine-scaler"}

_CONTRACTS = (f"{GROUP}/v1beta2", f"{GROUP}/v1beta1")
_NOT_INSTALLED = f"Cluster API 1.11 or newer is not installed: {MACHINE.api_version} is not served."


@dataclass(frozen=True)
class ClusterApiProvider:
    kube: Kube
    inventory: Inventory
    spec: ClusterApi

    async def create(self, name: str, settings: MachineSettings) -> None:
        spec = self.spec
        if existing := await self._get(MACHINE, name):
            self._require_ours(MACHINE, existing)
            return
        if not await self._get(CLUSTER, spec.cluster_name):
            raise ProviderError(f"There is no Cluster {spec.cluster_name} in this namespace.")
        bootstrap: Obj = {"dataSecretName": spec.bootstrap_data_secret_name}
        if spec.bootstrap_template:
            bootstrap = {"configRef": await self._copy(spec.bootstrap_template, name)}
        zone = settings.failure_domain or ""
        fields = {
            "clusterName": spec.cluster_name,
            "bootstrap": bootstrap,
            "infrastructureRef": await self._copy(spec.infrastructure_template, name),
            "version": settings.version or spec.version,
            "failureDomain": spec.failure_domains.get(zone, zone),
        }
        metadata = self._metadata(name, {}, HOOK)
        await self._create(
            MACHINE, {"metadata": metadata, "spec": {k: v for k, v in fields.items() if v}}
        )

    async def find(self, name: str) -> Instance | None:
        found = await self._get(MACHINE, name)
        return _instance(found) if found and self.inventory.holds(name, found) else None

    async def protect(self, name: str) -> None:
        found = await self._get(MACHINE, name)
        if found and self.inventory.holds(name, found) and _instance(found).unprotected:
            await self._annotate(found, HOOK)

    async def delete(self, name: str) -> bool:
        found = await self._get(MACHINE, name)
        if found and self.inventory.holds(name, found):
            await self._annotate(found, {**SKIP_DRAINING, **dict.fromkeys(HOOK)})
            await self._delete(MACHINE, found)
            return False
        # Cluster API deletes the copies that it has claimed, which after a crash may be none.
        left = False
        for reference in filter(
            None, (self.spec.infrastructure_template, self.spec.bootstrap_template)
        ):
            kind = await self._kind(reference.api_group, reference.kind.removesuffix("Template"))
            copy = await self.kube.get(kind, self._key(name)) if kind else None
            if kind and copy and self.inventory.holds(name, copy):
                await self._delete(kind, copy)
                left = True
        return not left

    async def list(self) -> list[Instance]:
        try:
            found = await self.kube.list(MACHINE, self.inventory.namespace, self.inventory.selector)
        except NotFound:
            raise ProviderError(_NOT_INSTALLED) from None
        return [_instance(each) for each in found if self.inventory.holds(name_of(each), each)]

    def _key(self, name: str) -> Key:
        return Key(self.inventory.namespace, name)

    async def _get(self, kind: Kind, name: str) -> Obj | None:
        try:
            return await self.kube.get(kind, self._key(name))
        except NotFound:
            raise ProviderError(_NOT_INSTALLED) from None

    async def _annotate(self, machine: Obj, annotations: Obj) -> None:
        if any(annotations_of(machine).get(key) != value for key, value in annotations.items()):
            marks = {"metadata": {"uid": uid_of(machine), "annotations": annotations}}
            await self.kube.patch(MACHINE, self._key(name_of(machine)), marks)

    async def _copy(self, reference: TemplateReference, name: str) -> Obj:
        """It gets no owner, so that the Cluster API Machine can claim it."""
        group, kind_name = reference.api_group, reference.kind.removesuffix("Template")
        template_kind, kind = (
            await self._kind(group, reference.kind),
            await self._kind(group, kind_name),
        )
        if template_kind is None or kind is None:
            raise ProviderError(
                f"{reference.kind}.{group} is not installed, or its CRDs lack the label "
                f"{_CONTRACTS[0]}."
            )
        template = await self.kube.get(template_kind, self._key(reference.name))
        if template is None:
            raise ProviderError(f"There is no {reference.kind} {reference.name} in this namespace.")
        body = template.get("spec", {}).get("template", {})
        theirs = {"metadata": body.get("metadata") or {}}
        origin = {
            f"{GROUP}/cloned-from-name": reference.name,
            f"{GROUP}/cloned-from-groupkind": f"{reference.kind}.{group}",
        }
        metadata = self._metadata(name, labels_of(theirs), {**annotations_of(theirs), **origin})
        await self._create(kind, {**body, "metadata": metadata})
        return {"apiGroup": group, "kind": kind_name, "name": name}

    async def _kind(self, group: str, name: str) -> Kind | None:
        """A provider's CRD is labelled with the versions that keep each contract, newest last."""
        plural = _plural(name.lower())
        crd = await self.kube.get(CRD, Key("", f"{plural}.{group}"), metadata_only=True)
        versions = next(filter(None, map(labels_of(crd).get, _CONTRACTS)), None) if crd else None
        return Kind(name, f"{group}/{versions.split('_')[-1]}", plural) if versions else None

    def _metadata(self, name: str, labels: Obj, annotations: Obj) -> Obj:
        return {
            "name": name,
            "namespace": self.inventory.namespace,
            "labels": {
                **labels,
                CLUSTER_NAME: self.spec.cluster_name,
                **self.inventory.labels(name),
            },
            "annotations": annotations,
        }

    async def _create(self, kind: Kind, obj: Obj) -> None:
        try:
            await self.kube.create(kind, obj)
        except AlreadyExists:
            occupant = await self.kube.get(kind, self._key(name_of(obj)))
            if occupant is None:
                raise
            self._require_ours(kind, occupant)

    def _require_ours(self, kind: Kind, obj: Obj) -> None:
        if not self.inventory.holds(name_of(obj), obj):
            raise ProviderError(
                f"{kind.name} {name_of(obj)} of {kind.api_version} exists, and lacks this class's "
                f"label {api.INVENTORY}."
            )

    async def _delete(self, kind: Kind, obj: Obj) -> None:
        if not is_deleting(obj):
            with suppress(NotFound):
                await self.kube.delete(kind, self._key(name_of(obj)), uid=uid_of(obj))


def _plural(word: str) -> str:
    """The contract has each CRD named by the English plural of its kind."""
    if word.endswith(("s", "x", "ch", "sh")):
        return f"{word}es"
    return f"{word[:-1]}ies" if word.endswith("y") and word[-2:-1] not in "aeiou" else f"{word}s"


def _instance(machine: Obj) -> Instance:
    phase = machine.get("status", {}).get("phase", "not yet taken up")
    detail = " ".join((condition_of(machine, "Ready") or {}).get("message", "").split())
    progress = f"The Cluster API Machine is {phase}. {detail}".strip()
    return Instance(
        name_of(machine),
        provider_id_of(machine),
        progress,
        deleting=is_deleting(machine),
        unprotected=not is_deleting(machine) and not HOOK.keys() <= annotations_of(machine).keys(),
    )
