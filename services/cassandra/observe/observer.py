"""Gathering one cluster's snapshot. It reads and never writes."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import aiohttp
from cryptography.fernet import Fernet

from services.cassandra.clients.access import Access, Keyring, Route, encrypts_cql
from services.cassandra.manifests.pod import COMPONENT
from services.cassandra.model import pods
from services.cassandra.model.commands import Job
from services.cassandra.model.ring import Login, NoAnswer, NodeView
from services.cassandra.model.ring_state import RingState
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.observe import neighbours
from services.cassandra.observe.balancer_names import BalancerNames
from services.cassandra.observe.disks import DiskMeter
from services.cassandra.observe.losses import find_losses
from services.cassandra.observe.probes import Probes
from services.cassandra.observe.refused_pods import RefusedPods
from services.cassandra.observe.ring_lock import Connect, LockWatcher
from services.cassandra.observe.seeds import SeedSurveyor
from services.cassandra.observe.unannotated import find_lost_annotations
from services.cassandra.observe.unlabelled import Unlabelled
from services.cassandra.observe.unmatched_pods import find_unmatched
from services.cassandra.observe.views import Views, agree_on_schema, confirm_views, read_views
from services.cassandra.observe.write_outcomes import WriteOutcomes
from services.cassandra.planning import accepted_spec
from services.cassandra.planning.layout import stateful_set_of
from services.cassandra.planning.shared_ring import lock_table
from services.cassandra.tls.issuing import Issuer
from shared.api import kinds, labels, names
from shared.api.kinds import Kind
from shared.api.node import pod_format
from shared.api.objects import Obj, is_deleting, key_of, labels_of, name_of, version_of
from shared.api.record import DatacenterState, Phase, RingRecord, read_record
from shared.api.tls import TlsStage
from shared.kube.client import Kube
from shared.runtime.compute import compute
from shared.workloads.intent import intent_of
from shared.workloads.pods import unschedulable_reason

Source = Callable[[Kind], Awaitable[Sequence[Obj]]]  # a cluster's objects of one kind

OBSERVED_KINDS = (
    kinds.CONFIG_MAP,
    kinds.SECRET,
    kinds.SERVICE,
    kinds.BUDGET,
    kinds.STATEFUL_SET,
    kinds.POD,
    kinds.CLAIM,
    kinds.RING_TASK,
    kinds.KEYSPACE,
    kinds.RING_RESTORE,
    kinds.NODE,
)
# Seconds. Each CREATE TABLE makes the members differ for a moment, which leaves the ring ready.
SCHEMA_PAUSES = (0.25, 0.5, 1.0, 1.5)
_FROM_RING = (
    "views",
    "disks",
    "unmeasured",
    "lost_hosts",
    "lost_disks",
    "unmatched",
    "refused_pods",
    "cql",
    "balancer_names",
    "seeds",
    "ring_lock",
    "certificates",
    "credentials_problem",
    "login_secrets",
)


class Observer:
    """Gathers the snapshots of one cluster, and remembers what its ring last said."""

    def __init__(
        self,
        kube: Kube,
        session: aiohttp.ClientSession,
        route: Route,
        others: neighbours.Others,
        wake: Callable[[], None],
        seems_ready: Callable[[str], bool] = lambda host: False,
        *,
        asks_seeds: bool = True,
    ) -> None:
        """A host that `seems_ready` is spared the live read that alone can show it lost.

        `route` leads only to pods, so a caller outside their network leaves `join.seeds` unasked.
        """
        self._surveyor = SeedSurveyor(wake) if asks_seeds else None
        self._lock = LockWatcher(wake)
        self._kube = kube
        self._others = others
        self._seems_ready = seems_ready
        self.keyring = Keyring(kube, session, route)
        self._issuer = Issuer(kube)
        self._balancer_names = BalancerNames()
        self._refused_pods = RefusedPods(kube)
        self._unlabelled = Unlabelled(kube)
        self.probes = Probes(wake)
        self.disks = DiskMeter(wake)
        self.writes = WriteOutcomes()
        self.access: Access | None = None  # as of the last snapshot
        self.asked_all = True  # false if the last snapshot holds views from earlier ones
        self._heard: tuple[object, dict[str, Any]] | None = None
        self._turn = 0
        self._schemas_agreed = True

    async def observe(
        self,
        owner: Obj,
        source: Source,
        helper_image: str,
        jobs: Mapping[str, Job],
        *,
        at_rest: bool = False,
    ) -> Snapshot:
        """Of a ring `at_rest` only a part may be asked. No step may rest on such a snapshot."""
        objects = await self._objects(owner, source, helper_image, jobs)
        # The ring is asked with the Secrets and certificates of the spec that is in force.
        snapshot = await compute(lambda: accepted_spec.in_force(objects))
        record, heard, versions = record_in(snapshot), self._heard, _pod_versions(snapshot)
        last_views = heard[1]["views"] if at_rest and heard and heard[0] == versions else {}
        self._heard, self.asked_all = None, True
        if record is None or is_deleting(owner):
            # Initializing and deleting both turn on whether any volume exists at all.
            selector = labels.component_selector(name_of(owner), COMPONENT)
            claims = await self._kube.list(kinds.CLAIM, key_of(owner).namespace, selector)
            snapshot = replace(snapshot, claims={name_of(each): each for each in claims})
        if is_deleting(owner):
            return snapshot
        found = await neighbours.find(self._kube, self._others, snapshot, record)
        snapshot = replace(snapshot, neighbours=found)
        if record is None:
            return snapshot
        snapshot = await self._with_ring(replace(snapshot, views=last_views), record)
        if snapshot.certificates.issue is None:
            self._heard = versions, {name: getattr(snapshot, name) for name in _FROM_RING}
        return snapshot

    async def recall(
        self, owner: Obj, source: Source, helper_image: str, jobs: Mapping[str, Job]
    ) -> Snapshot | None:
        """Today's objects with what the ring said last time, unless a pod has changed since."""
        if self._heard is None or is_deleting(owner):
            return None
        versions, said = self._heard
        snapshot = await self._objects(owner, source, helper_image, jobs)
        return replace(snapshot, **said) if _pod_versions(snapshot) == versions else None

    def close(self) -> None:
        self.probes.close()
        self.disks.close()
        self._lock.close()
        if self._surveyor:
            self._surveyor.close()

    async def _objects(
        self, owner: Obj, source: Source, helper_image: str, jobs: Mapping[str, Job]
    ) -> Snapshot:
        found = {
            kind: {name_of(each): each for each in await source(kind)} for kind in OBSERVED_KINDS
        }
        snapshot = Snapshot(
            now=datetime.now(UTC),
            owner=owner,
            helper_image=helper_image,
            config_maps=found[kinds.CONFIG_MAP],
            secrets=found[kinds.SECRET],
            services=found[kinds.SERVICE],
            budgets=found[kinds.BUDGET],
            stateful_sets=_of_cassandra(found[kinds.STATEFUL_SET]),
            pods=_of_cassandra(found[kinds.POD]),
            claims=(claims := _of_cassandra(found[kinds.CLAIM])),
            component_claims={n: c for n, c in found[kinds.CLAIM].items() if n not in claims},
            tasks=found[kinds.RING_TASK],
            keyspaces=found[kinds.KEYSPACE],
            restores=found[kinds.RING_RESTORE],
            coordinators=(coordinators := _coordinators(found[kinds.POD])),
            coordinator_stages={name: _stage_of(found[kinds.POD][name]) for name in coordinators},
            machine_nodes=found[kinds.NODE],
            jobs=jobs,
            failed_writes=self.writes.standing(),
            fresh_passwords=(secrets.token_hex(20), secrets.token_hex(20)),
            fresh_operator_password=secrets.token_hex(20),
            fresh_sidecar_key=Fernet.generate_key().decode(),
            fresh_jmx_password=secrets.token_hex(20),
        )
        if is_deleting(owner):
            return snapshot
        snapshot = await self._unlabelled.with_record(snapshot)
        record = record_in(snapshot)
        if record is None:
            return snapshot
        snapshot = await self._unlabelled.with_members(snapshot, record)
        return replace(snapshot, lost_annotations=await find_lost_annotations(self._kube, snapshot))

    async def _with_ring(self, snapshot: Snapshot, record: RingRecord) -> Snapshot:
        """Any views that the snapshot comes with are kept if a part of the ring confirms them."""
        adopts = "adopt" in snapshot.owner["spec"]["cassandra"]
        joined = bool(record.joined or _seeds_in(snapshot)) or adopts
        access = await self.keyring.access(
            snapshot.owner, record.auth, snapshot.secrets, joined=joined
        )
        running = {name: pod for name, pod in snapshot.pods.items() if pods.is_running(pod)}
        self._turn += 1
        views = await confirm_views(access, running, snapshot.views, self._turn)
        self.asked_all = views is None
        views = views or await self._read_views(access, running, record)
        snapshot = replace(snapshot, balancer_names=await self._balancer_names.resolve(snapshot))
        certificates = await self._issuer.review(snapshot, record)
        snapshot = replace(
            snapshot, views=views, credentials_problem=access.problem, certificates=certificates
        )

        targets = [target.pod for each in record.operations for target in each.targets]
        unplaced = [name for name, pod in snapshot.pods.items() if unschedulable_reason(pod)]
        silent = [n for n, view in views.items() if isinstance(view, NoAnswer) and not view.refused]
        suspects = [
            pod
            for pod in {*record.local_members, *targets, *unplaced, *silent}
            if not isinstance(views.get(pod), NodeView)
            and (pod in snapshot.pods or not _is_stopped(record, pod))
            and not self._has_ready_host(snapshot, pod)
        ]
        hosts, disks = await find_losses(self._kube, suspects, snapshot.pods, snapshot.claims)
        snapshot = replace(snapshot, unmatched=await find_unmatched(self._kube, snapshot.pods))
        trusted_views = await compute(lambda: RingState(snapshot, record).trusted_views)
        serving = [
            running[pod]
            for pod, view in trusted_views.items()
            if view.serving_cql
            and pod in record.local_members
            and _takes_logins(record, running[pod])
        ]
        facts = await self.probes.facts(access, record, serving, trusted_views)
        self.access = replace(access, admin=self.probes.admin, superuser=self.probes.superuser)
        snapshot = self._with_seeds(replace(snapshot, cql=facts), record, serving, trusted_views)
        snapshot = self._with_lock(snapshot, record)
        measuring = {
            name: (running[name], view.mode)
            for name, view in views.items()
            if isinstance(view, NodeView)
            and view.mode != "STARTING"
            and record.phase is Phase.RUNNING
            and pod_format(running[name]) > 1
        }
        await self.disks.follow(access.disks, measuring)
        snapshot = replace(snapshot, disks=self.disks.readings, unmeasured=self.disks.unasked)
        refused = await self._refused_pods.find(snapshot)
        snapshot = replace(snapshot, login_secrets=access.logins.facts, refused_pods=refused)
        return replace(snapshot, now=datetime.now(UTC), lost_hosts=hosts, lost_disks=disks)

    async def _read_views(
        self, access: Access, running: Mapping[str, Obj], record: RingRecord
    ) -> Views:
        """Members of an idle ring that have just begun to differ on the schema are asked again."""
        views = await read_views(access, running)
        is_idle = record.phase is Phase.RUNNING and not record.operations
        for pause in SCHEMA_PAUSES if is_idle and self._schemas_agreed else ():
            if agree_on_schema(views):
                break
            await asyncio.sleep(pause)
            views = await read_views(access, running)
        self._schemas_agreed = agree_on_schema(views)
        return views

    def _with_seeds(
        self,
        snapshot: Snapshot,
        record: RingRecord,
        serving: Sequence[Obj],
        views: Mapping[str, NodeView],
    ) -> Snapshot:
        """While no member of ours takes logins, a seed tells what they would."""
        surveyor, access, named = self._surveyor, self.access, _seeds_in(snapshot)
        if surveyor is None or access is None:
            return snapshot
        # Before its certificates exist, a ring that asks for TLS must send no password.
        lacks_tls = encrypts_cql(snapshot.owner) and access.seed_tls is None
        # Their addresses may have passed to others, who must not be sent the password.
        have_left = bool(record.local_members) and not record.foreign_members
        if serving or lacks_tls or have_left or not named:
            surveyor.close()
            return snapshot
        schemas = frozenset(view.schema for view in views.values())
        seeds = surveyor.follow(access, named, schemas)
        snapshot = replace(snapshot, seeds=seeds)
        if not (found := seeds.of_ring(record.cluster_name)):
            return snapshot
        seed, survey = found
        self.access = replace(access, admin=surveyor.login, seed=seed)
        facts = replace(
            snapshot.cql,
            keyspaces=survey.keyspaces if schemas <= {survey.schema} else None,
            peers=survey.peers,
            tokens={host_id: each.tokens for host_id, each in survey.peers.items()},
        )
        return replace(snapshot, cql=facts)

    def _with_lock(self, snapshot: Snapshot, record: RingRecord) -> Snapshot:
        access = self.access
        if record.site is None or access is None:
            self._lock.close()
            return snapshot
        logins = snapshot.cql.logins.items()
        connect: Connect | None = access.seed_cql if access.seed else None
        if contact := next((pod for pod, login in logins if login is Login.ACCEPTED), None):
            connect = partial(access.admin_cql, snapshot.pods[contact])
        has_table = lock_table.is_in(snapshot.cql.keyspaces)
        return replace(snapshot, ring_lock=self._lock.follow(connect if has_table else None))

    def _has_ready_host(self, snapshot: Snapshot, name: str) -> bool:
        host = pods.host_of(snapshot.pods[name]) if name in snapshot.pods else None
        return host is not None and self._seems_ready(host)


def record_in(snapshot: Snapshot) -> RingRecord | None:
    stored = snapshot.config_maps.get(names.record_name(name_of(snapshot.owner)))
    try:
        return read_record(stored) if stored else None
    except ValueError:
        return None  # the planner says so


def _seeds_in(snapshot: Snapshot) -> tuple[str, ...]:
    return tuple(snapshot.owner["spec"]["cassandra"].get("join", {}).get("seeds", ()))


def _pod_versions(snapshot: Snapshot) -> dict[str, int]:
    return {name: version_of(pod) for name, pod in snapshot.pods.items()}


def _of_cassandra(objects: Mapping[str, Obj]) -> dict[str, Obj]:
    return {
        n: obj for n, obj in objects.items() if labels_of(obj).get(labels.COMPONENT) == COMPONENT
    }


def _stage_of(coordinator: Obj) -> tuple[TlsStage, TlsStage]:
    settings = (intent_of(coordinator) or {}).get("settings", {})
    clients, internode = (
        next((each for each in TlsStage if each == settings.get(name)), TlsStage.OFF)
        for name in ("tls", "internodeTls")
    )
    return clients, clients.at_least(internode)


def _coordinators(found: Mapping[str, Obj]) -> tuple[str, ...]:
    return tuple(
        name
        for name, pod in found.items()
        if labels_of(pod).get(labels.COMPONENT) == "stargate"
        and (pod.get("status") or {}).get("phase") not in ("Failed", "Succeeded")
    )


def _is_stopped(record: RingRecord, pod: str) -> bool:
    stopped = (each for each in record.datacenters.values() if each.stopped)
    return any(stateful_set_of(pod) in each.racks.values() for each in stopped)


def _takes_logins(record: RingRecord, pod: Obj) -> bool:
    datacenter = record.datacenters.get(labels_of(pod).get(labels.DATACENTER, ""))
    serves = datacenter is not None and datacenter.state is DatacenterState.SERVING
    return serves or record.phase is Phase.SECURING
