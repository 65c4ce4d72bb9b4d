"""Real Medusa backs up without a datacenter, and lists what is then done to its storage."""

import json

import pytest

from services.lab.commands import run
from services.lab.extras import medusa
from shared.api import kinds
from shared.api.merging import overlay
from shared.api.objects import condition_of
from tests.support import release
from tests.support.cluster import Cluster, datacenter, quick_start
from tests.support.console import ringkeeper
from tests.support.default_store import store_access, store_environment
from tests.support.medusa import ENABLED, SERVICES, back_up, write

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

AWAY = "demo-dc2-rack1-0"
REMOVE_A_FILE = """
import boto3
s3 = boto3.client("s3")
keys = s3.get_paginator("list_objects_v2").paginate(Bucket="backups").search("Contents[].Key")
s3.delete_object(Bucket="backups", Key=next(k for k in keys if "/shop/" in k and "Data.db" in k))
"""
INSPECT = """
import json, sys
sys.path.insert(0, sys.argv[1])
from sidecar.worker import answer_to
print(json.dumps(answer_to(json.loads(sys.argv[2]))))
"""


def inspected_by_the_last_release(cluster, backup, folder):
    archive, (host, keys) = folder / "sidecar.tar", store_access(cluster)
    tree = f"{release.COMMIT}:services/cassandra/node"
    run("git", "archive", f"--output={archive}", tree, "sidecar", cwd=release.REPOSITORY)
    run("tar", "--extract", f"--file={archive}", cwd=folder)
    storage = {"provider": "s3", "bucket": "backups", "prefix": f"{cluster.namespace}.demo"}
    order = {"verb": "inspect", "backup": backup, "credentials": keys["credentials"]}
    order["storage"] = {**storage, "endpoint": f"http://{host}", "region": "us-east-1"}
    unused = "POD ADDRESS DATA RUNTIME KEY MANAGEMENT PORT CQL_PORT MANAGEMENT_PORT"
    env = {f"SIDECAR_{name}": "0" for name in unused.split()}
    env |= {"TMPDIR": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    answer = run(medusa.python(), "-c", INSPECT, folder, json.dumps(order), env=env)
    return json.loads(answer.splitlines()[-1])


def test_a_partial_backup_is_listed_until_it_loses_a_file(lab, kube, namespace, stack, tmp_path):
    def listed():
        done = ringkeeper("backup", "demo", "--list", "-o", "json", "-n", namespace, lab=lab)
        assert "Warning" not in done.stderr
        return {e["metadata"]["name"]: e["status"] for e in json.loads(done.stdout)["items"]}

    stack.start(*SERVICES)
    near, far = (datacenter(name, size=1) for name in ("dc1", "dc2"))
    manifest = overlay(quick_start(datacenters=[near, far]), {"spec": ENABLED})
    cluster = Cluster(kube, namespace, timeout=300).apply(manifest).ready()
    cluster.keyspace("shop", dc1=1, dc2=1)
    cluster.agree_on_schema()
    cluster.cql("CREATE TABLE shop.items (id int PRIMARY KEY, note text)")
    cluster.agree_on_schema()
    write(cluster, "shop", range(100))
    cluster.edit(near, {**far, "stopped": True})
    cluster.until(lambda: AWAY not in cluster.uids())

    backup = back_up(cluster, "monday")
    made = backup.ends("Succeeded")
    print(made)
    assert made["absent"] == [AWAY]
    assert listed() == {"monday": made}
    (stored,) = json.loads(
        kube.get(kinds.CONFIG_MAP, "demo-medusa-catalog", namespace)["data"]["catalog.json"]
    )["backups"]
    assert (stored["size"], stored["files"]) == (made["sizeBytes"], made["files"])
    refusal = inspected_by_the_last_release(cluster, "monday", tmp_path)["error"]
    assert f"incomplete: {AWAY}" in refusal

    run(medusa.python(), "-c", REMOVE_A_FILE, env=store_environment(cluster))
    assert "Data.db is missing" in listed()["monday"]["message"]
    cluster.until(lambda: "lost" in condition_of(cluster.get(), "Degraded")["message"])
    backup.discard()
    assert listed() == {}
