"""How far an adoption has come. Only the objects tell, so the command can be killed at any time."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from services.cassandra.planning.decision import Progress
from services.cli.adoption import kinds as theirs
from services.cli.adoption.plan import Member, Plan, read_plan
from services.cli.lookups import ring_record
from shared.api import kinds, labels, names
from shared.api.conditions import describes, read_status
from shared.api.kinds import Kind
from shared.api.objects import Key, Obj, generation_of, key_of, name_of
from shared.api.record import RingRecord
from shared.kube.client import Kube
from shared.workloads.pods import is_ready


@dataclass(frozen=True)
class AdoptionState:
    now: datetime
    stored: Obj  # the plan's ConfigMap
    plan: Plan
    cluster: Obj | None
    record: RingRecord | None
    # Each by name.
    volumes: Mapping[str, Obj]
    claims: Mapping[str, Obj]
    stateful_sets: Mapping[str, Obj]
    pods: Mapping[str, Obj]
    services: Mapping[str, Obj]
    budgets: Mapping[str, Obj]
    secrets: Mapping[str, Obj]  # the old login, its copy, and those with the cluster's label
    config_maps: Mapping[str, Obj]  # those with the cluster's label
    datacenters: Mapping[str, Obj]
    sources: Mapping[str, Obj]

    @property
    def namespace(self) -> str:
        return key_of(self.stored).namespace

    @property
    def moved(self) -> int:
        """As the controller has been told."""
        adopt = self.cluster["spec"]["cassandra"].get("adopt", {}) if self.cluster else {}
        return int(adopt.get("moved", 0))

    @property
    def is_attended(self) -> bool:
        """Whether the ring's controller says that it is adopting, with nothing in its way."""
        status = read_status(self.cluster or {})
        ring = status.components.get("cassandra")
        is_current = self.cluster is not None and describes(status, generation_of(self.cluster))
        return is_current and ring is not None and ring.reason == Progress.ADOPTING

    def new_pod(self, member: Member) -> str:
        assert self.record is not None
        racks = {name: each.racks for name, each in self.record.datacenters.items()}
        return self.plan.adoption.new_pods(racks)[self.plan.members.index(member)]

    def is_recorded(self, member: Member) -> bool:
        return self.record is not None and member.host_id in self.record.members.root

    def holder(self, member: Member) -> str | None:
        """The name of the claim that its volume is reserved for."""
        volume = self.volumes.get(member.volume)
        return volume["spec"].get("claimRef", {}).get("name") if volume else None

    def is_ready(self, pod: str) -> bool:
        return pod in self.pods and is_ready(self.pods[pod])

    def keeps(self, pod: str) -> bool:
        """Whether its StatefulSet would make this pod."""
        name, _, ordinal = pod.rpartition("-")
        found = self.stateful_sets.get(name)
        return found is not None and found["spec"]["replicas"] > int(ordinal)


async def by_name(
    kube: Kube, kind: Kind, namespace: str, selector: Mapping[str, str] | None = None
) -> dict[str, Obj]:
    return {name_of(each): each for each in await kube.list(kind, namespace, selector)}


async def volumes_named(kube: Kube, wanted: Iterable[str | None]) -> dict[str, Obj]:
    return await _named(kube, kinds.VOLUME, "", wanted)


async def _named(
    kube: Kube, kind: Kind, namespace: str, wanted: Iterable[str | None]
) -> dict[str, Obj]:
    found = await asyncio.gather(*(kube.get(kind, Key(namespace, n)) for n in wanted if n))
    return {name_of(each): each for each in found if each}


async def observe(kube: Kube, key: Key) -> AdoptionState | None:
    """None once the plan is gone."""
    if (stored := await kube.get(kinds.CONFIG_MAP, key)) is None:
        return None
    plan, namespace = read_plan(stored), key.namespace
    own = {labels.CLUSTER: plan.cluster}
    logins = (plan.login.secret, names.superuser_name(plan.cluster)) if plan.login else ()
    # In this order. No pod can mount a volume by a claim that it is no longer reserved for, so a
    # pod that is absent after the volume was read as reserved for another cannot be using it.
    volumes = await volumes_named(kube, (each.volume for each in plan.members))
    stateful_sets = await by_name(kube, kinds.STATEFUL_SET, namespace)
    pods = await by_name(kube, kinds.POD, namespace)
    return AdoptionState(
        now=datetime.now(UTC),
        stored=stored,
        plan=plan,
        cluster=await kube.get(kinds.K8SSANDRA, Key(namespace, plan.cluster)),
        record=await ring_record(kube, Key(namespace, plan.cluster)),
        volumes=volumes,
        claims=await by_name(kube, kinds.CLAIM, namespace),
        stateful_sets=stateful_sets,
        pods=pods,
        services=await _named(kube, kinds.SERVICE, namespace, plan.services),
        budgets=await by_name(kube, kinds.BUDGET, namespace),
        secrets=await by_name(kube, kinds.SECRET, namespace, own)
        | await _named(kube, kinds.SECRET, namespace, logins),
        config_maps=await by_name(kube, kinds.CONFIG_MAP, namespace, own),
        datacenters=await _named(kube, theirs.DATACENTER, namespace, plan.datacenters),
        sources=await _named(kube, theirs.SOURCES[plan.kind], namespace, plan.sources),
    )
