"""A ring with 1 GB on each member, under load, with Ringkeeper killed in each operation.

Cassandra is slowed to 1 MiB/s until Ringkeeper is back, so that no work can end before that.
"""

import asyncio
import re
import time

import aiohttp
import pytest

from services.cassandra.clients import settings
from services.cassandra.clients.jolokia import Jolokia
from services.cassandra.config.yaml_keys import release_line
from shared.api.node import MANAGEMENT_PORT
from tests.support import blobs
from tests.support.cluster import Cluster, quick_start
from tests.support.in_pod import in_pod
from tests.support.module_stack import module_stack  # noqa: F401
from tests.support.workload import Workload

OLD, NEW = CASSANDRA_VERSIONS = ("4.1.10", "5.0.9")

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

GB = 10**9
ROWS = GB // blobs.ROW_BYTES
STREAMS = ("stream_throughput_outbound", "entire_sstable_stream_throughput_outbound")
SLOW, UNLIMITED = 1, 0
# Four members and their client share the cores, so a healthy replica can take seconds to answer.
PATIENT = {"read_request_timeout": "10s", "write_request_timeout": "10s"}


@pytest.fixture(scope="module")
def cluster(kube, stack):
    stack.start()
    wanted = quick_start(version=OLD, storage={"size": "10Gi"}, config={"cassandraYaml": PATIENT})
    return Cluster(kube, stack.namespace, timeout=900, interval=0.5).apply(wanted).ready()


@pytest.fixture(scope="module")
def loaded(cluster, lab):
    cluster.keyspace("bulk", dc1=3)
    written = blobs.fill(cluster, "bulk.blobs", ROWS)
    assert cluster.run_task("flush", keyspaces=["bulk"])["phase"] == "Succeeded"
    for pod in members(cluster):
        assert sum(data_files(lab, cluster, pod).values()) >= GB
    return written


@pytest.fixture(scope="module")
def workload(cluster, loaded):
    with Workload(cluster) as workload:
        yield workload


@pytest.fixture(autouse=True)
def _nothing_fails_or_is_lost(cluster, loaded, workload, stack, measured):
    started = time.monotonic()
    yield
    measured(f"{time.monotonic() - started:.0f} s, {workload.summary()}")
    workload.verify()
    sample = {key: loaded[key] for key in range(0, ROWS, 20)}  # the last test reads them all
    assert blobs.checksums(cluster, "bulk.blobs", sample) == sample
    assert not workload.failed_requests


def members(cluster):
    return sorted(cluster.record().local_members)


def on_members(cluster, statement, without=None):
    asked = [index for index, pod in enumerate(members(cluster)) if pod != without]
    return [row for index in asked for row in cluster.cql(statement, member=index)]


def data_files(lab, cluster, pod):
    """The size of each of the large table's data files, by name."""
    script = "cd /var/lib/cassandra/data/bulk/blobs-* && stat -c '%n %s' *-Data.db"
    listing = in_pod(lab, cluster.namespace, pod, "sh", "-c", script, container="cassandra")
    return {name: int(size) for name, size in map(str.split, listing.splitlines())}


def logged(lab, cluster, pod, pattern):
    """The log is on the volume, so it covers every start of this member."""
    command = "cat", "/var/lib/cassandra/logs/system.log"
    return re.findall(pattern, in_pod(lab, cluster.namespace, pod, *command, container="cassandra"))


def limit(cluster, keys, mebibytes):
    """As with nodetool, on every member that is up."""
    line, credentials = release_line(cluster.record().version), cluster.management

    async def run(address):
        async with aiohttp.ClientSession() as session:
            node = Jolokia(session, address, MANAGEMENT_PORT, credentials)
            await settings.change(node, line, dict.fromkeys(keys, mebibytes))

    for address in cluster.addresses:
        asyncio.run(run(address))


def large_streams(cluster, operation, without=None):
    """The plans under which some member is sending at least 10 MB."""
    query = "SELECT id, operation, status, bytes_to_send, bytes_sent FROM system_views.streaming"
    return {
        row["id"]
        for row in on_members(cluster, query, without)
        if (row["operation"], row["status"]) == (operation, "start")
        and (row["bytes_to_send"] or 0) - (row["bytes_sent"] or 0) > 10**7
    }


def crash_during(stack, cluster, running):
    """Kill Ringkeeper, and see that the same work runs before, without and after it."""
    before = cluster.until(running)
    stack.kill()
    assert before & running()
    stack.start()
    cluster.until(lambda: stack.metric("ringkeeper_reconcile_total", service="cassandra") >= 10)
    assert before & running()


def assert_streamed_once(lab, cluster, pod, operation):
    assert len(logged(lab, cluster, pod, f"Executing streaming plan for {operation}")) == 1
    assert len(logged(lab, cluster, pod, "Cassandra version: ")) == 1


def test_it_grows(lab, cluster, stack):
    before, newcomer = cluster.uids(), "demo-dc1-rack1-1"
    limit(cluster, STREAMS, SLOW)
    cluster.edit({**cluster.get()["spec"]["cassandra"]["datacenters"][0], "size": 4})
    crash_during(stack, cluster, lambda: large_streams(cluster, "Bootstrap"))
    limit(cluster, STREAMS, UNLIMITED)

    assert members(cluster.idle()) == sorted([*before, newcomer])
    assert before.items() <= cluster.uids().items()
    assert_streamed_once(lab, cluster, newcomer, "Bootstrap")
    assert [each.outcome for each in cluster.history("Join")] == ["Succeeded"]
    # After the cleanup, the two members of that rack hold one copy between them.
    rack = [sum(data_files(lab, cluster, pod).values()) for pod in ("demo-dc1-rack1-0", newcomer)]
    assert min(rack) > 0.3 * GB
    assert GB <= sum(rack) < 1.1 * GB


def test_a_member_is_replaced(lab, cluster, stack):
    pod = "demo-dc1-rack3-0"
    before = cluster.record().local_members[pod].host_id
    limit(cluster, STREAMS, SLOW)
    task = cluster.start_task("replace", pod=pod)
    crash_during(stack, cluster, lambda: large_streams(cluster, "Bootstrap", without=pod))
    limit(cluster, STREAMS, UNLIMITED)

    assert cluster.task_result(task)["phase"] == "Succeeded"
    assert cluster.idle().record().local_members[pod].host_id != before
    assert_streamed_once(lab, cluster, pod, "Bootstrap")
    assert sum(data_files(lab, cluster, pod).values()) >= GB


def test_it_is_repaired(lab, cluster, stack):
    # Raising the replication by hand leaves two replicas of each of these rows empty.
    cluster.keyspace("uneven", dc1=1)
    written = blobs.fill(cluster, "uneven.blobs", ROWS // 5)
    cluster.keyspace("uneven", verb="ALTER", dc1=3)
    cluster.agree_on_schema()
    assert blobs.checksums(cluster, "uneven.blobs", written) != written

    def repairs(keyspace):
        pattern = rf"Starting repair command .* repairing keyspace {keyspace} "
        return {pod: len(logged(lab, cluster, pod, pattern)) for pod in members(cluster)}

    earlier = repairs("bulk")
    limit(cluster, STREAMS, SLOW)
    task = cluster.start_task("repair", keyspaces=["bulk", "uneven"])
    cluster.until(lambda: "uneven" in journalled_repairs(cluster))
    crash_during(stack, cluster, lambda: repair_streams(cluster))
    limit(cluster, STREAMS, UNLIMITED)

    assert cluster.task_result(task)["phase"] == "Succeeded"
    assert repairs("bulk") == {pod: count + 1 for pod, count in earlier.items()}
    assert repairs("uneven") == dict.fromkeys(earlier, 1)
    assert blobs.checksums(cluster, "uneven.blobs", written) == written


def journalled_repairs(cluster):
    commands = (getattr(each, "command", None) for each in cluster.record().operations)
    return [each.keyspace for each in commands if each]


def repair_streams(cluster):
    query = "SELECT id, operation, status FROM system_views.streaming"
    rows = on_members(cluster, query)
    return {row["id"] for row in rows if (row["operation"], row["status"]) == ("Repair", "start")}


def test_it_is_upgraded(lab, cluster, stack):
    cluster.edit(version=NEW).idle()
    releases = on_members(cluster, "SELECT release_version FROM system.local")
    assert {row["release_version"] for row in releases} == {NEW}

    # 5.0 has nothing to rewrite until it leaves the storage format of 4.x.
    new_format = {"storage_compatibility_mode": "UPGRADING", "compaction_throughput": "1MiB/s"}
    cluster.edit(config={"cassandraYaml": new_format})

    def rewrites():
        query = "SELECT keyspace_name, task_id, kind FROM system_views.sstable_tasks"
        pods = {
            each.pod for one in cluster.record().operations for each in one.targets if one.job_id
        }
        rows = (
            row for pod in pods for row in cluster.cql(query, member=members(cluster).index(pod))
        )
        return {row["task_id"] for row in rows if row["keyspace_name"] == "bulk"}

    crash_during(stack, cluster, rewrites)
    cluster.edit(config={"cassandraYaml": {"compaction_throughput": "0MiB/s"}}).idle()

    assert {each.outcome for each in cluster.history("Upgradesstables")} == {"Succeeded"}
    for pod in members(cluster):
        assert {name.split("-")[0] for name in data_files(lab, cluster, pod)} == {"oa"}
        assert logged(lab, cluster, pod, r"(?i)interrupted.*bulk") == []


def test_every_row_reads_back(cluster, loaded):
    assert blobs.checksums(cluster, "bulk.blobs", loaded) == loaded
