"""A drill on real Cassandra and a real S3 server passes, and fails once a file is damaged."""

import os

import pytest

from services.lab.commands import run
from services.lab.extras import medusa
from shared.api import kinds
from shared.api.drills import Stage
from shared.api.merging import overlay
from shared.api.objects import condition_of
from tests.support.cluster import Cluster, datacenter, quick_start
from tests.support.default_store import store_environment
from tests.support.drills import EVERY_MINUTE, NO_DRILLS, next_run, outcome, record_of
from tests.support.medusa import (
    ENABLED,
    SERVICES,
    back_up,
    create_table,
    medusa_reports,
    read,
    write,
)

pytestmark = [pytest.mark.long, pytest.mark.timeout(2400)]

VERSION = os.environ.get("RINGKEEPER_TEST_CASSANDRA", "5.0.6")
CASSANDRA_VERSIONS = (VERSION,)
VECTOR = "vector<float, 2>" if VERSION >= "5" else "list<float>"
ITEMS, BLOBS = 200, 20
CONTENTS = """
import boto3, sys
s3 = boto3.client("s3")
found = list(s3.get_paginator("list_objects_v2").paginate(Bucket="backups").search("Contents"))
found = [o for o in found if not o["Key"].endswith(".demo/ringkeeper-check")]  # the real ring's own
print(sorted((each["Key"], each["ETag"], str(each["LastModified"])) for each in found))
if sys.argv[1:]:
    file = next(o for o in found if "/shop/items" in o["Key"] and "Data.db" in o["Key"])
    s3.put_object(Bucket="backups", Key=file["Key"], Body=bytes(file["Size"]))
"""


def fill(cluster):
    """Many partitions; one wide partition, with a date too late for Python; a counter; no row."""
    create_table(cluster, "shop", 1)
    write(cluster, "shop", range(ITEMS))
    cluster.cql(
        'CREATE TABLE shop."Odd" ("A ""b""" int, z text, n int, at timestamp, data blob,'
        f' v {VECTOR}, PRIMARY KEY ((z, "A ""b"""), n))',
        "CREATE TABLE shop.empty (id int PRIMARY KEY)",
        "CREATE TABLE shop.hits (id int PRIMARY KEY, n counter)",
        "UPDATE shop.hits SET n = n + 1 WHERE id = 1",
    )
    insert = 'INSERT INTO shop."Odd" ("A ""b""", z, n, at, data, v) VALUES'
    values = f"{2**62}, 0x{'ab' * 100_000}, [1.0, 2.0]"
    cluster.cql(*(f"{insert} (1, 'z', {n}, {values})" for n in range(BLOBS)))
    # Enough tombstones for Cassandra to put a warning before the page.
    deletion = 'DELETE FROM shop."Odd" WHERE "A ""b""" = 1 AND z = \'z\' AND n ='
    deletions = "; ".join(f"{deletion} {-n}" for n in range(1, 1100))
    cluster.cql(f"BEGIN UNLOGGED BATCH {deletions}; APPLY BATCH")


def stored_files(cluster, *damage):
    return run(medusa.python(), "-c", CONTENTS, *damage, env=store_environment(cluster))


def verdict(cluster, drill):
    """The record from the moment that a drill's ring is to go."""

    def decided():
        record = record_of(cluster)
        is_going = record.run and record.run.ring == drill.ring
        return (not is_going or record.run.stage is Stage.REMOVING) and record

    return cluster.until(decided)


def test_a_drill_passes_until_a_stored_file_is_damaged(kube, namespace, stack):
    stack.start(*SERVICES)
    manifest = overlay(
        quick_start(version=VERSION, datacenters=[datacenter(size=1)]), {"spec": ENABLED}
    )
    cluster = Cluster(kube, namespace, timeout=900).apply(manifest).ready()
    fill(cluster)
    back_up(cluster, "monday").ends("Succeeded")
    write(cluster, "shop", [ITEMS])
    files, pods, claims = stored_files(cluster), cluster.uids(), cluster.uids(kinds.CLAIM)

    cluster.edit(spec=EVERY_MINUTE)
    first = next_run(cluster)
    record = verdict(cluster, first)
    assert record.failure is None, record.failure.cause
    proof = record.proof
    assert (proof.backup, proof.tables, proof.rows) == ("monday", 4, ITEMS + BLOBS + 1)
    # The next ring downloads only once this one has gone and its own Cassandra has started.
    assert stored_files(cluster, "damage") == files
    medusa_reports(cluster, "Ready", "A restore was last proved at")
    outcome(cluster, first)

    second = next_run(cluster)
    record = verdict(cluster, second)
    assert record.proof == proof
    assert "fails its checksum" in record.failure.cause
    cluster.until(lambda: condition_of(cluster.get(), "Degraded")["reason"] == "DrillFailed")

    cluster.edit(spec=NO_DRILLS)  # before a third ring starts
    outcome(cluster, second)
    assert (cluster.uids(), cluster.uids(kinds.CLAIM)) == (pods, claims)
    assert read(cluster, "shop") == [*range(ITEMS + 1)]
