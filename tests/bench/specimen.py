"""The children of a cluster that Ringkeeper made, to be applied again without Ringkeeper."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from services.cassandra.planning.layout import ordinal_of
from services.cassandra.planning.operations.form import balanced_tokens
from services.cassandra.planning.operations.permits import terms
from shared.api import kinds, names, node
from shared.api.kinds import Kind
from shared.api.objects import Obj, key_of, name_of, uid_of
from shared.kube.client import Kube
from tests.support.cluster import Cluster

CHILDREN = (kinds.CONFIG_MAP, kinds.BUDGET, kinds.SECRET, kinds.SERVICE, kinds.STATEFUL_SET)


@dataclass(frozen=True)
class Specimen:
    name: str
    children: list[tuple[Kind, str]]  # as JSON, in an order in which they can be made
    permits: dict[str, str]  # by pod, without the cluster's name

    @classmethod
    def of(cls, cluster: Cluster) -> "Specimen":
        children = [
            (kind, json.dumps(_as_written(kind, each)))
            for kind in CHILDREN
            for each in cluster.children(kind).values()
        ]
        return cls(cluster.name, children, dict(_permits(cluster)))

    async def copy(self, kube: Kube, namespace: str, name: str) -> None:
        for kind, text in self.children:
            child = json.loads(text.replace(self.name, name))
            child["metadata"]["namespace"] = namespace
            await kube.create(kind, child)

    def permit(self, cluster: str, pod: Obj) -> node.Permit:
        """What the specimen's pod in the same place was started with."""
        text = self.permits[name_of(pod).removeprefix(cluster)]
        return node.Permit.decode(text.replace(self.name, cluster))


async def admit(kube: Kube, pod: Obj, permit: node.Permit) -> None:
    annotations = {node.PERMIT: permit.copy_with(pod_uid=uid_of(pod)).encode()}
    await kube.patch(kinds.POD, key_of(pod), {"metadata": {"annotations": annotations}})


def _permits(cluster: Cluster) -> Iterator[tuple[str, str]]:
    """As Ringkeeper gave them to a ring of one datacenter. It has since taken them back."""
    record = cluster.record()
    (datacenter,) = record.datacenters
    seeds = cluster.children(kinds.CONFIG_MAP)[names.seeds_name(cluster.name)]["data"]
    pods = sorted(record.local_members, key=lambda pod: (ordinal_of(pod), pod))
    form = terms(node.StartMode.FORM, tuple(seeds[node.SEEDS_KEY].split(",")))
    for position, pod in enumerate(pods):
        tokens = balanced_tokens(position, len(pods), record.num_tokens_in(datacenter), 0)
        permit = form.copy_with(id="1", pod_uid="any", tokens=tokens)
        yield pod.removeprefix(cluster.name), permit.encode()


def _as_written(kind: Kind, obj: Obj) -> Obj:
    metadata = {k: v for k, v in obj["metadata"].items() if k in ("name", "labels", "annotations")}
    body = {k: v for k, v in obj.items() if k != "status"} | {"metadata": metadata}
    if kind == kinds.SERVICE and obj["spec"]["clusterIP"] != "None":
        body["spec"] = {k: v for k, v in obj["spec"].items() if not k.startswith("clusterIP")}
    return body
