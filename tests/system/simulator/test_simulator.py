"""The simulator as Kubernetes and the product's clients see it."""

import asyncio
import time

import pytest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster

from services.cassandra.clients import statements
from services.cassandra.clients.management import Management, ManagementBusy, ManagementError
from services.cassandra.clients.statements import DEFAULT_SUPERUSER
from services.cassandra.model.ring import Login, NoAnswer, Work, WorkType
from services.lab.simulator.model.roles import SETUP_DELAY
from shared.api import kinds
from shared.api.node import StartMode
from shared.api.objects import has_condition
from shared.cql.credentials import Credentials
from tests.support.handmade import Handmade
from tests.support.simulator import SimulatorError
from tests.support.waiting import eventually

ADMIN = Credentials("admin", "it's secret")
LEAVE = Work(WorkType.DECOMMISSION)


@pytest.fixture
def pods(kube, namespace, monkeypatch):
    # Each view is asked for once, and all tests share the simulator's one process.
    monkeypatch.setattr("services.cassandra.clients.views.VIEW_SECONDS", 60)
    return Handmade(kube, namespace)


def last_words(pods, name):
    return pods.container(name)["lastState"]["terminated"]["message"]


def hang_up(pods, name, work, arrived):
    """Ask for work that gets no answer, and give up once `arrived` says that the node has it."""

    async def ask(node):
        asking = asyncio.create_task(node.run(work))
        await asyncio.to_thread(eventually, arrived)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asking, 0.5)

    pods.manage(name, ask)


def test_a_ring_forms_secures_itself_grows_and_shrinks(pods, simulator):
    pods.form(3)
    time.sleep(2 * SETUP_DELAY)  # a node that looked for roles later would fill the empty replicas
    eventually(lambda: pods.login("c0", DEFAULT_SUPERUSER) is Login.ACCEPTED)
    pods.cql(
        "c0",
        DEFAULT_SUPERUSER,
        lambda cql: statements.set_replication(cql, "system_auth", {"dc1": 3}),
    )
    assert simulator.ring().keyspaces["system_auth"].empty_replicas
    assert Login.REFUSED in {pods.login(name, DEFAULT_SUPERUSER) for name in ("c0", "c1", "c2")}
    pods.work("c0", Work(WorkType.REPAIR, ("system_auth",)))
    pods.cql("c1", DEFAULT_SUPERUSER, lambda cql: statements.create_superuser(cql, ADMIN))
    pods.cql("c2", ADMIN, statements.disable_default_superuser)
    assert pods.login("c0", DEFAULT_SUPERUSER) is Login.REFUSED
    assert pods.cql("c0", ADMIN, statements.read_keyspaces)["system_auth"].replicas == {"dc1": 3}
    assert not any("secret" in entry.detail for entry in simulator.log())

    pods.add("c3")
    with simulator.holding("c3", "join"):
        pods.permit("c3", StartMode.JOIN, allocate_for=3)
        eventually(lambda: pods.view("c0").joining == {pods.address("c3")})
        assert pods.view("c3").mode == "JOINING"
        assert len(pods.view("c0").members) == 3
    pods.await_ready("c3")
    assert pods.view("c0").members == {m.host_id: m.address for m in simulator.members()}
    assert pods.login("c3", ADMIN) is Login.ACCEPTED
    for action in set(WorkType) - {
        WorkType.DECOMMISSION,
        WorkType.REBUILD,
        WorkType.CLEAR_SNAPSHOT,
    }:
        pods.work("c1", Work(action, tag="before"))
    assert simulator.ring().member("c1").snapshots == ["before"]
    pods.work("c1", Work(WorkType.CLEAR_SNAPSHOT, tag="before"))
    assert simulator.ring().member("c1").snapshots == []

    with simulator.holding("c3", "decommission"):
        hang_up(pods, "c3", LEAVE, lambda: simulator.log("call", "decommission"))
        eventually(lambda: pods.view("c0").leaving == {pods.address("c3")})
        with pytest.raises(ManagementBusy):
            pods.work("c3", LEAVE)
    eventually(lambda: pods.view("c3").mode == "DECOMMISSIONED" and not pods.is_ready("c3"))
    assert pods.login("c3", ADMIN) is Login.UNKNOWN
    with pytest.raises(ManagementError, match="Not enough live nodes"):
        pods.work("c2", LEAVE)
    simulator.crash("c3")
    eventually(lambda: "was decommissioned" in last_words(pods, "c3"))
    assert (len(simulator.members()), simulator.violations(), simulator.most_down()) == (3, [], 0)


def test_the_gate_spends_a_permit_once_and_a_member_needs_none(pods, simulator):
    pods.add("c0", secret="late")
    eventually(lambda: "waiting" in pods.container("c0")["state"])
    assert pods.pod("c0")["status"]["phase"] == "Pending"
    pods.add_secret("late")
    eventually(lambda: pods.container("c0")["started"])
    assert pods.view("c0").refused

    simulator.fail("c0", "start", times=1)
    pods.permit("c0", StartMode.FORM, tokens=(1, 2, 3, 4))
    eventually(lambda: pods.container("c0")["restartCount"] == 1)
    pods.permit("c0", StartMode.FORM, tokens=(1, 2, 3, 4))
    pods.await_ready("c0")
    assert len(simulator.log("permit")) == 2
    before = simulator.ring().member("c0")

    pods.remove("c0")
    pods.add("c0")
    pods.await_ready("c0")
    after = simulator.ring().member("c0")
    assert (after.host_id, after.address) == (before.host_id, pods.address("c0"))
    assert after.address != before.address
    assert (len(simulator.log("permit")), simulator.most_down()) == (2, 1)


def test_broken_pods_say_why(pods, simulator):
    pods.form(1)
    pods.add("typo", image="cassandra:5.0.99")
    pods.remove("c0")
    pods.add("c0", cassandra_yaml={"concurrent_reads": 1})
    eventually(lambda: pods.container("typo")["state"]["waiting"]["reason"] == "ImagePullBackOff")
    eventually(lambda: pods.container("c0")["state"]["waiting"]["reason"] == "CrashLoopBackOff")
    assert "concurrent_reads must be at least 2" in last_words(pods, "c0")


def test_a_full_disk_keeps_a_node_down_until_its_claim_grows(pods, simulator, kube, namespace):
    pods.form(1)
    simulator.fill_disk("c0")
    eventually(lambda: pods.container("c0")["restartCount"] > 1)
    assert "No space left" in last_words(pods, "c0")
    grown = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}
    kube.patch(kinds.CLAIM, "data-c0", grown, namespace)
    pods.await_ready("c0")


def test_deleting_a_members_volume_is_a_violation_until_it_is_replaced(
    pods, simulator, kube, namespace
):
    pods.form(3, auth=False)
    old = simulator.ring().member("c2")
    pods.remove("c2")
    kube.delete(kinds.CLAIM, "data-c2", namespace)
    eventually(lambda: [each.kind for each in simulator.violations()] == ["member-volume-deleted"])
    pods.add("c2", auth=False)
    pods.permit("c2", StartMode.REPLACE, replace_address=old.address)
    pods.await_ready("c2")
    assert simulator.ring().member("c2").tokens == old.tokens
    assert old.host_id not in pods.view("c0").members
    assert simulator.violations() == []


def test_faults_of_the_management_port(pods, simulator):
    pods.form(2)
    assert "password" in pods.manage("c0", Management.view, ADMIN).error
    simulator.set_load("c0", 12345)
    assert pods.view("c0").load_bytes == 12345
    guest = simulator.add_guest("c0")
    assert guest in pods.view("c1").live
    assert guest not in pods.view("c1").members.values()

    simulator.break_management("c0", "empty")
    assert pods.view("c0").members == {}
    simulator.break_management("c0", "error")
    assert isinstance(pods.view("c0"), NoAnswer)
    simulator.clear("c0")
    simulator.drop("c0", "flush")
    flush = Work(WorkType.FLUSH, ("system_auth",))
    hang_up(pods, "c0", flush, lambda: simulator.log("dropped"))
    assert not simulator.log("done", "flush")
    pods.work("c0", flush)

    simulator.isolate("c0", "c1")
    assert pods.address("c1") not in pods.view("c0").live
    pods.manage("c0", Management.reload_seeds)
    assert pods.address("c1") in pods.view("c0").live
    with pytest.raises(SimulatorError, match="cannot hold 'joinn'"):
        simulator.hold("c0", "joinn")
    with pytest.raises(SimulatorError, match="not in this lab's range"):
        simulator.set_next_address("c0", "127.255.0.1")


def test_a_pod_on_another_members_address_cannot_start(pods, simulator):
    pods.form(3)
    simulator.set_next_address("c1", pods.address("c2"))
    pods.remove("c1")
    pods.remove("c2")
    pods.add("c1")
    eventually(lambda: "already exists, cancelling join" in last_words(pods, "c1"))


def test_a_silent_node_strands_its_pods_and_a_deleted_one_loses_its_disks(
    pods, simulator, kube, namespace
):
    name = f"node-of-{namespace}"
    labels = {"lab.ringkeeper.dev/simulated": "true", "kubernetes.io/hostname": name}
    metadata = {"name": name, "labels": labels, "annotations": {"lab.ringkeeper.dev/cpu": "3"}}
    taints = [{"key": "reserved", "effect": "NoSchedule"}]
    kube.create(kinds.NODE, {"metadata": metadata, "spec": {"taints": taints}})
    try:
        eventually(lambda: kube.get(kinds.NODE, name)["status"]["allocatable"]["cpu"] == "3")
        pods.form(2)
        pods.add("c2", on=name)
        pods.permit("c2", StartMode.JOIN)
        pods.await_ready("c2")

        simulator.set_node_ready(name, False)
        eventually(lambda: not has_condition(kube.get(kinds.NODE, name), "Ready"))
        eventually(lambda: not pods.is_ready("c2"))
        assert pods.address("c2") not in pods.view("c0").live
        simulator.set_node_ready(name, True)
        pods.await_ready("c2")
        assert simulator.ring().islands == 1

        simulator.set_node_ready(name, False)
        kube.delete(kinds.POD, "c2", namespace)
        with pytest.raises(TimeoutError):
            pods.manage("c2", lambda node: asyncio.wait_for(node.view(), 0.5))
        assert pods.pod("c2")["metadata"]["deletionTimestamp"]
    finally:
        kube.delete(kinds.NODE, name)
    eventually(lambda: simulator.ring().member("c2").volume is None)
    assert simulator.violations() == []


def test_other_pods_just_run(pods, kube, namespace):
    spec = {"containers": [{"name": "web", "image": "nginx"}]}
    kube.create(kinds.POD, {"metadata": {"name": "web"}, "spec": spec}, namespace)
    pods.await_ready("web")
    assert pods.address("web").startswith("127.")
    pods.remove("web")


def test_the_stock_driver_writes_and_reads(pods):
    pods.form(3)
    eventually(lambda: pods.login("c0", DEFAULT_SUPERUSER) is Login.ACCEPTED)
    login = PlainTextAuthProvider(DEFAULT_SUPERUSER.username, DEFAULT_SUPERUSER.password)
    patient = {"connect_timeout": 60, "control_connection_timeout": 60}  # by default 5 s and 2 s
    with Cluster([pods.address("c0")], auth_provider=login, **patient) as cluster:
        session = cluster.connect()
        replication = "{'class': 'NetworkTopologyStrategy', 'dc1': 3}"
        session.execute(f"CREATE KEYSPACE shop WITH replication = {replication}")
        session.execute("CREATE TABLE shop.orders (id int PRIMARY KEY, item text)")
        session.execute("INSERT INTO shop.orders (id, item) VALUES (%s, %s)", (1, "it's"))
        assert list(session.execute("SELECT id, item FROM shop.orders")) == [(1, "it's")]
        assert len(cluster.metadata.all_hosts()) == 3
        orders = cluster.metadata.keyspaces["shop"].tables["orders"]
        assert [column.name for column in orders.primary_key] == ["id"]


@pytest.mark.exclusive
def test_it_outlasts_the_api_server(pods, simulator, lab):
    pods.form(2)
    lab.stop("apiserver")
    try:
        simulator.crash("c1")
        eventually(lambda: len(simulator.log("normal", pod="c1")) == 2)
    finally:
        lab.start("apiserver")
    eventually(lambda: pods.container("c1")["restartCount"] == 1 and pods.is_ready("c1"))
    pods.remove("c0")
    assert not simulator.ring().member("c0").up
