"""The quick-start cluster on real Cassandra. The tests share one ring, and run in order."""

import subprocess
from pathlib import Path

import pytest

from services.cassandra.clients.statements import DEFAULT_SUPERUSER
from services.cassandra.planning.operations.replication.system_keyspaces import DEFAULT_ROLE_TOKEN
from shared.api import kinds
from shared.api.node import DATA_DIR
from shared.api.objects import has_condition
from shared.cql.client import Consistency, CqlError, LoginRefused
from tests.support.cluster import Cluster, log_in, quick_start
from tests.support.contract import Contract
from tests.support.live_settings import check_live_settings
from tests.support.module_stack import module_stack  # noqa: F401

pytestmark = pytest.mark.timeout(600)

ROWS = 200


@pytest.fixture(scope="module")
def cluster(kube, stack):
    stack.start()
    cluster = Cluster(kube, stack.namespace, timeout=300).apply(quick_start()).ready()
    cluster.keyspace(dc1=3)
    cluster.cql("CREATE TABLE shop.orders (id int PRIMARY KEY)")
    cluster.agree_on_schema()
    inserts = (f"INSERT INTO shop.orders (id) VALUES ({n})" for n in range(ROWS))
    cluster.cql(*inserts, consistency=Consistency.QUORUM)
    return cluster


@pytest.fixture(scope="class")
def ring(cluster, stack):
    stack.stop()  # or it would undo the suite's changes to roles and keyspaces
    yield cluster
    stack.start()


def stored_rows(cluster):
    rows = cluster.cql("SELECT id FROM shop.orders", consistency=Consistency.QUORUM)
    return sorted(row["id"] for row in rows)


def test_the_ring_takes_cql_from_its_superuser_alone(cluster, lab):
    wait = ["kubectl", "wait", "--for=condition=Ready", "k8ssandra/demo", "-n", cluster.namespace]
    command, env = lab.command(wait)
    subprocess.run(command, env=env, check=True)
    assert stored_rows(cluster) == list(range(ROWS))
    for address in cluster.addresses:
        with pytest.raises(LoginRefused):
            log_in(address, DEFAULT_SUPERUSER)
    assert len({pod["spec"]["nodeName"] for pod in cluster.children(kinds.POD).values()}) == 3


def test_every_live_setting_works_and_the_default_role_is_where_we_think(cluster):
    check_live_settings(cluster, "5.0")
    query = "SELECT token(role) AS at FROM system_auth.roles WHERE role = 'cassandra'"
    assert cluster.cql(query) == [{"at": DEFAULT_ROLE_TOKEN}]


def test_tasks_take_one_table_and_its_snapshot_is_cleared(cluster, lab):
    def run(kind, **fields):
        status = cluster.task_result(cluster.start_task(kind, pod="demo-dc1-rack1-0", **fields))
        assert status["phase"] == "Succeeded", status
        return status["message"]

    def snapshots():
        find = ["find", f"{DATA_DIR}/data/shop", "-path", "*/snapshots/*", "-prune"]
        target = ["-n", cluster.namespace, "demo-dc1-rack1-0", "-c", "cassandra"]
        command, env = lab.command(["kubectl", "exec", *target, "--", *find])
        found = subprocess.run(command, env=env, check=True, capture_output=True, text=True)
        return [Path(each).parts[-3:] for each in found.stdout.split()]

    cluster.cql("CREATE TABLE shop.others (id int PRIMARY KEY)")
    cluster.agree_on_schema()
    one_table = {"keyspaces": ["shop"], "tables": ["orders"]}
    for kind in ("flush", "compact", "repair"):
        run(kind, **one_table)
    tag = run("snapshot", **one_table).split()[1]
    assert [(table.split("-")[0], name) for table, _, name in snapshots()] == [("orders", tag)]
    run("clearsnapshot", tag=tag)
    assert snapshots() == []


class TestRealCassandra(Contract):
    pass


@pytest.mark.long
def test_growing_keeps_every_row_and_restarts_nothing(cluster, stack):
    def processes():
        return {
            (pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["restartCount"])
            for pod in cluster.children(kinds.POD).values()
        }

    before = processes()
    (datacenter,) = cluster.get()["spec"]["cassandra"]["datacenters"]
    cluster.edit({**datacenter, "size": 4}).idle()
    assert len(cluster.record().local_members) == 4
    assert before < processes()
    assert stored_rows(cluster) == list(range(ROWS))


@pytest.mark.long
def test_a_deleted_pod_rejoins_while_ringkeeper_and_nats_are_down(cluster, stack):
    stack.kill()
    stack.stop_nats()
    name = "demo-dc1-rack2-0"
    before = cluster.uids()[name]
    cluster.delete_pod(name)
    cluster.until(
        lambda: cluster.uids()[name] != before and has_condition(cluster.pod(name), "Ready")
    )

    def every_replica_answers():
        try:
            return cluster.cql("SELECT id FROM shop.orders", consistency=Consistency.ALL)
        except CqlError:
            return None

    assert len(cluster.until(every_replica_answers)) == ROWS
