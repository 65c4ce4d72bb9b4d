"""All that one component's planner knows of one cluster."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from shared.api import kinds, labels, names, tls
from shared.api.caching import cached_property
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.kinds import Kind
from shared.api.medusa import store_name
from shared.api.objects import Obj, annotations_of, is_deleting, key_of, labels_of, name_of
from shared.api.record import DatacenterRecord, DatacenterState, RingRecord, read_record
from shared.workloads.platform import without_user

_QUANTITY, _DURATION = r"[0-9]+(\.[0-9]+)?([mkMGT]|[KMGT]i)?", r"([0-9]+[smhdwy])+"


def is_enabled(owner: Obj, component: str) -> bool:
    """Without validating the spec: most clusters leave most components off, at next to no cost."""
    return bool((owner["spec"].get(component) or {}).get("enabled"))


def finalizer_of(component: str) -> str:
    return f"ringkeeper.dev/{component}"


def _is_usable(key: str, value: str, default: str) -> bool:
    """Whether it is a quantity or a duration where the default is one."""
    if key.endswith("Seconds"):
        return bool(re.fullmatch(r"[1-9][0-9]*", value))
    form = next((each for each in (_QUANTITY, _DURATION) if re.fullmatch(each, default)), r"\S+")
    return bool(re.fullmatch(form, value))


@dataclass(frozen=True)
class View:
    owner: Obj
    component: str
    now: datetime
    objects: Mapping[Kind, Mapping[str, Obj]]  # the whole cluster's, by kind and name
    defaults: Mapping[str, str] = field(default_factory=dict)  # this release's; read `pinned`
    # By pod: what its health check found wrong, or None if it passed. Only ready pods are asked.
    health: Mapping[str, str | None] = field(default_factory=dict)
    entropy: str = field(default="", repr=False)

    @property
    def cluster(self) -> str:
        return name_of(self.owner)

    @property
    def namespace(self) -> str:
        return key_of(self.owner).namespace

    @cached_property
    def spec(self) -> K8ssandraSpec:
        return K8ssandraSpec.model_validate(self.owner["spec"])

    @property
    def active(self) -> bool:
        """Whether the component should exist."""
        return is_enabled(self.owner, self.component) and not is_deleting(self.owner)

    @property
    def paused(self) -> bool:
        return bool(self.owner["spec"].get("paused"))

    @property
    def erases_data(self) -> bool:
        """Whether claims and Secrets go with the resource."""
        return bool(self.owner["spec"].get("deletionPolicy") == "Delete")

    def for_platform(self, pod_spec: Obj) -> Obj:
        """Ringkeeper's own part of a pod's spec, before the user's `podTemplate` goes over it."""
        return without_user(pod_spec) if self.spec.platform_assigns_user else pod_spec

    @property
    def platform_settings(self) -> Obj:
        """For a pod's intent."""
        return {"platformAssignsUser": True} if self.spec.platform_assigns_user else {}

    def name(self, *parts: str) -> str:
        """`<cluster>-<component>[-<part>...]`, made legal for a Service."""
        return names.child_name(self.cluster, self.component, *parts)

    def host(self, service: str) -> str:
        return f"{self.service_name(service)}.{self.namespace}.svc"

    def service_name(self, usual: str) -> str:
        """A component's Service gives way to a datacenter's that release 0.1.0 named the same.

        The default backup store's cannot, since each backup records its address.
        """
        if self.record is None or usual == store_name(self.cluster):
            return usual
        taken = {each.service for each in self.record.datacenters.values()}
        return names.child_name(usual, taken=taken)

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self.objects.get(kind, {}).get(name)

    def of(self, kind: Kind, component: str | None = None) -> tuple[Obj, ...]:
        """This component's objects of a kind, or another's."""
        return tuple(
            each
            for each in self.objects.get(kind, {}).values()
            if labels_of(each).get(labels.COMPONENT) == (component or self.component)
        )

    @property
    def healthy_pods(self) -> tuple[Obj, ...]:
        """This component's pods that were asked, and passed."""
        passed = {name for name, finding in self.health.items() if finding is None}
        return tuple(pod for pod in self.of(kinds.POD) if name_of(pod) in passed)

    @property
    def pins_name(self) -> str:
        return self.name("defaults")

    @cached_property
    def pinned(self) -> Mapping[str, str]:
        """The defaults as they were when this cluster first used each.

        One that an edit has made unusable gives way to this release's.
        """
        stored = (self.get(kinds.CONFIG_MAP, self.pins_name) or {}).get("data") or {}
        usable = {k: v for k, v in stored.items() if _is_usable(k, v, self.defaults.get(k, v))}
        return {**self.defaults, **usable}

    def fresh_password(self, purpose: str = "") -> str:
        """64 random hex digits, which differ by pass and by purpose."""
        if not self.entropy:
            raise ValueError("this view has no entropy to make a password from")
        return hashlib.sha256(f"{self.entropy} {purpose}".encode()).hexdigest()

    @cached_property
    def record(self) -> RingRecord | None:
        """None too for a damaged record, which the cassandra service reports."""
        stored = self.get(kinds.CONFIG_MAP, names.record_name(self.cluster))
        try:
            return read_record(stored) if stored else None
        except ValueError:
            return None

    @property
    def serving(self) -> dict[str, DatacenterRecord]:
        """The datacenters that hold their data and run, by name."""
        known = self.record.datacenters if self.record else {}
        return {
            name: each
            for name, each in sorted(known.items())
            if each.state is DatacenterState.SERVING and not each.stopped
        }

    @property
    def idle(self) -> dict[str, DatacenterRecord]:
        """The datacenters that have members but do not serve, by name.

        One of size 0 stays joining or leaving for good, and so is not among them.
        """
        if self.record is None:
            return {}
        populated = {pod.rpartition("-")[0] for pod in self.record.local_members}
        serving = self.serving
        return {
            name: each
            for name, each in sorted(self.record.datacenters.items())
            if name not in serving and populated.intersection(each.racks.values())
        }

    @property
    def tls_revision(self) -> str | None:
        """None while clients talk in the clear. Put it among a workload's settings."""
        if not self.record or not self.record.tls.for_clients:
            return None
        secret = self.get(kinds.SECRET, names.tls_name(self.cluster))
        return (annotations_of(secret).get(tls.REVISION) if secret else None) or "0"
