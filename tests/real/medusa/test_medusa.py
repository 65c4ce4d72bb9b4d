"""Real Medusa, SeaweedFS and Cassandra in real pods. The tests share one ring, in order."""

import time
from contextlib import suppress

import pytest

from services.lab.client import ApiError
from services.lab.commands import run
from services.lab.extras import medusa
from shared.api import kinds
from shared.api.merging import overlay
from shared.api.objects import name_of
from shared.cql.credentials import Credentials
from tests.support import data
from tests.support.cluster import Cluster, datacenter, log_in, quick_start
from tests.support.default_store import store_environment
from tests.support.medusa import (
    ENABLED,
    SERVICES,
    Request,
    back_up,
    create_table,
    read,
    restore,
    rotate_superuser,
    write,
)
from tests.support.module_stack import module_stack  # noqa: F401

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

ROWS = [*range(500)]
# With one replica, a row is lost unless every member got its own part back.
KEYSPACES = {"everywhere": 2, "once": 1}
SHAPE = [datacenter(size=2)]
DAMAGE = """
import boto3, sys
s3 = boto3.client("s3")
pages = s3.get_paginator("list_objects_v2").paginate(Bucket="backups")
found = next(o for o in pages.search("Contents") if "/once/" in o["Key"] and "Data.db" in o["Key"])
if sys.argv[1] == "garble":
    s3.put_object(Bucket="backups", Key=found["Key"], Body=bytes(found["Size"]))
else:
    s3.delete_object(Bucket="backups", Key=found["Key"])
"""


@pytest.fixture(scope="module")
def cluster(kube, stack):
    stack.start(*SERVICES)
    manifest = overlay(quick_start(datacenters=SHAPE), {"spec": ENABLED})
    return Cluster(kube, stack.namespace, timeout=300).apply(manifest)


@pytest.fixture(autouse=True)
def _show_pods_after_a_failure(kube, stack, request):
    failed = request.session.testsfailed
    yield
    if request.session.testsfailed == failed:
        return
    for pod in kube.list(kinds.POD, stack.namespace):
        for container in pod["spec"]["containers"]:
            with suppress(ApiError):
                print(name_of(pod), container["name"], log_of(kube, pod, container["name"])[-2500:])


def log_of(kube, pod, container):
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name_of(pod)}/log"
    return kube.text("GET", f"{path}?container={container}")


def timed(what, action):
    began = time.monotonic()
    result = action()
    print(f"\n{what}: {time.monotonic() - began:.0f} s")
    return result


def snapshots(lab):
    return {each.name for each in lab.directory.glob("nodes/*/volumes/*/data/*/*/snapshots/*")}


def test_a_backup_is_verified_and_leaves_no_snapshot(cluster, lab):
    timed("ready", cluster.ready)
    for keyspace, replicas in KEYSPACES.items():
        create_table(cluster, keyspace, replicas)
        write(cluster, keyspace, ROWS)
    cluster.cql("CREATE INDEX ON once.items (note)")
    grants = [data.grant("SELECT", keyspace="once")]
    data.role(cluster, "app", grants=grants).ready()
    status = timed("backup", lambda: back_up(cluster, "monday").ends("Succeeded"))
    print(status)
    assert status["sizeBytes"] > 0
    assert not any(name.startswith("medusa-") for name in snapshots(lab))


def test_a_new_index_overwrites_no_file_of_an_earlier_backup(cluster, kube):
    """The next tests restore that one."""
    cluster.cql("CREATE INDEX ON everywhere.items (note) USING 'sai'")
    built = "SELECT index_name FROM system.\"IndexInfo\" WHERE table_name = 'everywhere'"
    cluster.until(lambda: all(cluster.cql(built, member=each) for each in (0, 1)))
    back_up(cluster, "indexed").ends("Succeeded")
    assert "uploading all" in log_of(kube, cluster.pod("demo-dc1-rack1-0"), "medusa")


def test_a_missing_backup_stops_nothing(cluster):
    before = cluster.uids()
    restore(cluster, "mon").ends("Failed", "no backup named mon")
    assert cluster.uids() == before


def test_a_truncated_table_comes_back_and_logins_still_work(cluster, lab, stack):
    old = cluster.superuser
    data.put_password(cluster, "app", data.ODD_PASSWORD)
    app = Credentials("app", data.ODD_PASSWORD)
    cluster.until(lambda: data.outcome(cluster, app) == "done")
    cluster.cql("TRUNCATE everywhere.items", "TRUNCATE once.items")
    write(cluster, "everywhere", [1000])
    cluster.cql("CREATE TABLE once.later (id int PRIMARY KEY)")
    rotate_superuser(cluster, f"new {data.ODD_PASSWORD}")
    identities = cluster.record().local_members

    timed("restore", lambda: restore(cluster, "monday").ends("Succeeded"))
    cluster.ready()
    assert [read(cluster, keyspace) for keyspace in KEYSPACES] == [ROWS, ROWS]
    assert cluster.cql("SELECT id FROM once.items WHERE note = 'né 7'") == [{"id": 7}]
    tables = cluster.cql("SELECT table_name FROM system_schema.tables WHERE keyspace_name = 'once'")
    assert tables == [{"table_name": "items"}]
    for address in cluster.addresses:
        log_in(address, cluster.superuser)
        log_in(address, app)
        with pytest.raises(data.LoginRefused):
            log_in(address, old)
    assert cluster.record().local_members == identities
    assert cluster.history("Restart") == []
    assert any(name.startswith("truncated-") for name in snapshots(lab))


def test_a_later_backup_survives_the_discarding_of_its_namesakes(cluster):
    back_up(cluster, "monday-2").ends("Succeeded")
    Request(cluster, kinds.RING_BACKUP, "monday").discard()
    restore(cluster, "monday").ends("Failed", "no backup named monday")


def test_a_second_cluster_is_installed_from_the_backup_with_tls(cluster, kube, stack):
    logs = [log_of(kube, cluster.pod(name), "medusa") for name in cluster.record().local_members]
    secret = cluster.credentials("demo-medusa").password
    assert all("Backup done" in each and secret not in each for each in logs)
    cluster.edit({**SHAPE[0], "stopped": True})  # only its store is needed

    manifest = quick_start(
        datacenters=SHAPE,
        restoreFrom={"backup": "monday-2", "restoreAuth": True},
        tls={"enabled": True},
    )
    manifest = overlay(manifest, {"metadata": {"name": "copy"}, "spec": ENABLED})
    copy = Cluster(kube, stack.namespace, "copy", timeout=400).apply(manifest)
    timed("second cluster", copy.ready)
    assert [read(copy, keyspace) for keyspace in KEYSPACES] == [ROWS, ROWS]
    log_in(copy.addresses[0], Credentials("app", data.ODD_PASSWORD), copy.ca)
    back_up(copy, "of-the-copy").ends("Succeeded")


def test_a_damaged_backup_stops_nothing(kube, stack):
    copy = Cluster(kube, stack.namespace, "copy", timeout=300)
    before = copy.uids()
    for how, found in (("garble", "fails its checksum"), ("remove", "Doesn't exist")):
        run(medusa.python(), "-c", DAMAGE, how, env=store_environment(copy))
        restore(copy, "of-the-copy").ends("Failed", "damaged", found, "No data was changed")
    assert copy.ready().uids() == before
    assert read(copy, "once") == ROWS
