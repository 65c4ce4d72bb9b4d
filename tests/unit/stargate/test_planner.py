"""Stargate's planner, on a ring that the ring's own planner has built."""

import base64
from pathlib import Path
from unittest.mock import ANY

import pytest
import yaml

from services.cassandra.config.encryption import sections
from services.stargate import manifests, planner
from services.stargate.planner import Snapshot
from shared.api import kinds, labels, names, tls
from shared.api.merging import overlay
from shared.api.objects import name_of
from shared.api.operations import Footprint, Stop
from shared.api.record import DATA_KEY, DatacenterState
from shared.api.steps import Confirm, Create, Delete, Patch
from shared.api.tls import TlsStage
from shared.kube.ownership import stamped
from shared.runtime.component import COMPONENT_KINDS
from shared.workloads.view import View
from tests.unit.ring.world import scenes
from tests.unit.ring.world.specs import datacenter
from tests.unit.ring.world.store import Store


@pytest.fixture(scope="module")
def ring():
    return scenes.ready(datacenter(), datacenter("dc2", 1, "a"), clusterName='Shop "$(é)"')


class Bench:
    def __init__(self, ring):
        self.store, self.record = Store(), ring.record
        self.owner = overlay(ring.owner, {"spec": {"stargate": {"enabled": True}}})
        self.store.create(kinds.SECRET, {"metadata": {"name": names.tls_name("shop")}})

    def edit(self, cassandra=(), **stargate):
        spec = {"stargate": stargate, "cassandra": dict(cassandra)}
        self.owner = overlay(self.owner, {"spec": spec})
        return self

    def run(self, health=()):
        objects = {kind: self.store.all(kind) for kind in COMPONENT_KINDS}
        objects[kinds.CONFIG_MAP][names.record_name("shop")] = {
            "metadata": {"name": "shop-ring"},
            "data": {DATA_KEY: self.record.encode()},
        }
        view = View(
            self.owner, "stargate", self.store.now, objects, manifests.DEFAULTS, dict(health)
        )
        plan = planner.plan(Snapshot(view, 'p"w: ö'))
        for step in plan.steps:
            match step:
                case Create(kind, obj, hold):
                    self.store.create(kind, stamped(obj, obj, hold, kinds.K8SSANDRA, self.owner))
                case Patch(kind, current, changes):
                    self.store.patch(kind, name_of(current), changes)
                case Delete(kind, current):
                    self.store.remove(kind, name_of(current))
        return plan

    def keyspace_reaches(self, *datacenters):
        status = {"replication": dict.fromkeys(datacenters, 1)}
        self.store.patch(kinds.KEYSPACE, "shop-stargate-auth", {"status": status})

    def started(self):
        self.run()
        self.keyspace_reaches("dc1", "dc2")
        self.run()
        pod = {
            "metadata": {"name": "first", "labels": {labels.COMPONENT: "stargate"}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        self.store.create(kinds.POD, pod)
        self.run()
        self.store.remove(kinds.POD, "first")
        return self

    def replicas(self):
        return {n: each["spec"]["replicas"] for n, each in self.store.all(kinds.DEPLOYMENT).items()}

    def containers(self):
        pod = self.store.get(kinds.DEPLOYMENT, "shop-dc1-a-stargate")["spec"]["template"]["spec"]
        return {each["name"]: each for each in pod["containers"]}

    def env(self):
        return {each["name"]: each.get("value") for each in self.containers()["coordinator"]["env"]}

    def with_datacenter(self, name, **changes):
        changed = self.record.datacenters[name].copy_with(**changes)
        self.record = self.record.copy_with(datacenters={**self.record.datacenters, name: changed})
        return self


@pytest.fixture
def bench(ring):
    return Bench(ring)


@pytest.mark.parametrize("shared", [{"join": {"seeds": ["seed"]}}, {"site": {"name": "west"}}])
def test_nothing_is_made_in_a_ring_that_others_have_a_part_in(bench, shared):
    plan = bench.edit(cassandra=shared).run()
    assert (plan.report.reason, bench.store.all(kinds.KEYSPACE)) == ("InvalidSpec", {})


def test_the_first_coordinator_starts_alone_and_only_where_its_keyspace_is(bench):
    assert bench.edit(size=4).run().report.reason == "WaitingForKeyspace"
    assert bench.replicas() == {}
    bench.keyspace_reaches("dc2")
    bench.run()
    bench.keyspace_reaches("dc1", "dc2")
    bench.run()
    assert bench.replicas() == {"shop-dc2-a-stargate": 1}


def test_none_starts_before_every_member_admits_coordinators(bench, ring):
    bench.store.create(kinds.POD, ring.store.get(kinds.POD, scenes.A))
    assert scenes.A in bench.started().run().report.message
    assert bench.replicas() == {}


def test_coordinators_spread_over_racks_and_then_nothing_is_written(bench):
    bench.edit(size=4, datacenters=[{"name": "dc2", "size": 1}]).started()
    assert bench.replicas() == {
        **{"shop-dc1-a-stargate": 2, "shop-dc1-b-stargate": 1, "shop-dc1-c-stargate": 1},
        "shop-dc2-a-stargate": 1,
    }
    assert bench.run().steps == ()


def test_the_ring_decides_name_auth_and_release(bench):
    env = bench.started().env()
    assert (env["CLUSTER_NAME"], env["ENABLE_AUTH"]) == ('Shop "$$(é)"', "true")
    assert bench.containers()["coordinator"]["image"].startswith("stargateio/coordinator-4_1:v2.1")
    bench.record = bench.record.copy_with(auth=False, version="4.0.17")
    bench.run()
    assert "ENABLE_AUTH" not in bench.env()
    assert {each["image"].split(":")[1] for each in bench.containers().values()} == {"v2.0.51"}


@pytest.mark.parametrize("where", ["spec", "ring"])
def test_cassandra_5_is_refused_and_coordinators_go(bench, where):
    bench.started()
    if where == "spec":
        bench.edit({"version": "5.0.6"})
    else:
        bench.record = bench.record.copy_with(highest_version="5.0.6")
    report = bench.run().report
    assert (report.state, report.reason, bench.replicas()) == ("Stalled", "UnsupportedVersion", {})


def test_a_bad_heap_leaves_coordinators_as_they_are(bench):
    plan = bench.started().edit(heapSize="2Gi", resources={"limits": {"memory": "1Gi"}}).run()
    assert (plan.report.reason, plan.steps) == ("InvalidSpec", ())


def test_coordinators_stop_and_leave_with_their_datacenter(bench):
    bench.started().with_datacenter("dc1", stopped=True).run()
    assert bench.replicas() == {"shop-dc1-a-stargate": 0, "shop-dc2-a-stargate": 1}
    bench.with_datacenter("dc2", state=DatacenterState.LEAVING).run()
    assert bench.replicas() == {"shop-dc1-a-stargate": 0}
    assert set(bench.store.all(kinds.SERVICE)) == {"shop-dc1-stargate"}


def test_a_stopped_datacenter_without_the_keyspace_keeps_no_other_from_being_ready(bench):
    bench.with_datacenter("dc2", stopped=True).run()
    bench.keyspace_reaches("dc1")
    bench.run()
    template = bench.store.get(kinds.DEPLOYMENT, "shop-dc1-a-stargate")["spec"]["template"]
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    bench.store.create(kinds.POD, overlay(template, {"metadata": {"name": "one"}, "status": ready}))
    assert bench.run(health={"one": None}).report.reason == "Ready"


def test_no_coordinator_outlives_a_restore(bench):
    before = bench.started().store.all(kinds.DEPLOYMENT)
    bench.record = bench.record.copy_with(restores=1)
    proof, *restarts = bench.run().steps
    assert (type(proof), name_of(proof.current)) == (Confirm, "shop-ring")
    assert len(restarts) == len(before)
    operation = Stop(cause="", since=bench.store.now, footprint=Footprint(whole_ring=True))
    bench.record = bench.record.copy_with(operations=(operation,))
    assert bench.run().steps == (), "the ring serves during the download"
    held = operation.copy_with(footprint=Footprint(whole_ring=True, replaces_data=True))
    bench.record = bench.record.copy_with(operations=(held,))
    plan = bench.edit(heapSize="1Mi").run()
    assert (plan.steps[0], plan.report.reason) == (Confirm(proof.kind, ANY), "WaitingForCassandra")
    assert bench.replicas() == {}


def test_a_users_own_keyspace_resource_is_used(bench):
    mine = {
        "metadata": {"name": "tokens"},
        "spec": {"cluster": "shop", "name": "data_endpoint_auth", "replication": {"dc1": 3}},
        "status": {"observedGeneration": 1, "ready": True, "replication": {"dc1": 3}},
    }
    bench.store.create(kinds.KEYSPACE, mine)
    report = bench.run().report
    assert set(bench.store.all(kinds.KEYSPACE)) == {"tokens"}
    assert (report.reason, "no replica in dc2" in report.message) == ("KeyspaceUnusable", True)


def test_the_ingress_routes_the_enabled_apis_to_one_datacenter(bench):
    bench.edit(ingress={"enabled": True}, ingressDatacenter="dc2", graphql={"enabled": False})
    (rule,) = bench.started().store.get(kinds.INGRESS, "shop-stargate")["spec"]["rules"]
    routes = {each["path"]: each["backend"]["service"] for each in rule["http"]["paths"]}
    assert {each["name"] for each in routes.values()} == {"shop-dc2-stargate"}
    assert {path: each["port"]["number"] for path, each in routes.items()} == {
        **{"/v1/auth": 8081, "/v2": 8082},
        **{"/v2/namespaces": 8180, "/v2/schemas/namespaces": 8180},
    }
    assert set(bench.containers()) == {"coordinator", "rest", "documents"}


@pytest.mark.parametrize(
    ("stage", "internode", "certificates"),
    [
        *((each, each, False) for each in list(TlsStage)[1:]),
        (TlsStage.OFF, TlsStage.REQUIRED, False),
        (TlsStage.ACCEPTED, TlsStage.REQUIRED, False),
        (TlsStage.REQUIRED, TlsStage.REQUIRED, True),
    ],
)
def test_a_coordinator_encrypts_as_the_members_do(bench, stage, internode, certificates):
    stages = {"tls": stage, "internode_tls": internode, "client_certificates": certificates}
    bench.started().record = bench.record.copy_with(**stages)
    bench.run()
    stored = bench.store.get(kinds.SECRET, "shop-stargate-config")["data"]
    chosen = [
        each.rpartition("/")[2] for each in bench.env()["JAVA_OPTS"].split() if "yaml" in each
    ]
    config = {
        k: v for name in chosen for k, v in yaml.safe_load(base64.b64decode(stored[name])).items()
    }
    stores = {"folder": Path("/etc/stargate/tls"), "password": 'p"w: ö'}
    assert config == sections(stage, internode, certificates=certificates, **stores)
    assert "ö" not in str(bench.store.all(kinds.DEPLOYMENT))


def test_renewed_certificates_restart_the_coordinators(bench):
    bench.record = bench.record.copy_with(tls=TlsStage.REQUIRED)
    renewal = {"metadata": {"annotations": {tls.REVISION: "2"}}}
    bench.started().store.patch(kinds.SECRET, names.tls_name("shop"), renewal)
    assert [step.kind for step in bench.run().steps].count(kinds.DEPLOYMENT) == 2
