"""The default release of Prometheus in a real pod, scraping real Cassandra."""

import re
import shutil
import tarfile

import pytest

from services.lab import images, oci
from services.monitoring.dashboards import cassandra
from services.monitoring.planning.scraping import ALERT_GROUPS, ALERTS
from shared.api import kinds
from shared.api.monitoring import PROMETHEUS_IMAGE
from tests.support.built_programs import BUILD_SECONDS, program
from tests.support.cluster import Cluster, datacenter, quick_start, racks
from tests.support.console import ringkeeper
from tests.support.monitoring import Prometheus, queries

pytestmark = [pytest.mark.long, pytest.mark.timeout(BUILD_SECONDS)]

# The lab's own image has the default name, and an older release.
IMAGE = PROMETHEUS_IMAGE.replace("quay.io/prometheus", "ringkeeper.local")


def default_release():
    binary = program("prometheus")

    def fill(root):
        (root / "usr/bin").mkdir(parents=True)
        shutil.copy(binary, root / "usr/bin")

    layer = oci.layer(f"{binary.parent.name}-prometheus", fill)
    return images.on_debian(IMAGE, [layer], {"Entrypoint": ["/bin/prometheus"]})


@pytest.fixture
def cluster(lab, kube, namespace, stack):
    lab.load(default_release())
    stack.start("watcher", "cassandra", "monitoring", "aggregator")
    manifest = quick_start(datacenters=[datacenter(size=2, racks=racks("a", "b"))])
    manifest["spec"]["prometheus"] = {"enabled": True, "scrapeSeconds": 5, "image": IMAGE}
    yield (cluster := Cluster(kube, namespace, timeout=400).apply(manifest))
    for name, pod in cluster.children(kinds.POD).items():
        print(name, pod["status"].get("containerStatuses"))
        if "prometheus" in name and pod["status"]["phase"] == "Running":
            log = f"/api/v1/namespaces/{namespace}/pods/{name}/log"
            print(kube.text("GET", f"{log}?container=prometheus&tailLines=30"))


def test_every_dashboard_query_returns_data(lab, cluster, tmp_path):
    cluster.ready()
    (pod,) = (p for name, p in cluster.children(kinds.POD).items() if "prometheus" in name)
    prometheus = Prometheus(
        pod["status"]["podIP"], login=cluster.credentials("demo-prometheus-admin")
    )
    cluster.keyspace(dc1=1)
    cluster.cql("CREATE TABLE shop.t (k int PRIMARY KEY)")
    cluster.agree_on_schema()
    cluster.cql(*(f"INSERT INTO shop.t (k) VALUES ({n})" for n in range(20)))
    # Cassandra has no metrics of streaming until it has streamed.
    cluster.keyspace(verb="ALTER", dc1=2)
    cluster.agree_on_schema()
    assert cluster.run_task("repair", keyspaces=["shop"])["phase"] == "Succeeded"
    cluster.cql("SELECT * FROM shop.t")
    pods = cluster.uids()
    cluster.edit(spec={"prometheus": {"tableMetrics": ["shop"]}})
    cluster.timeout = 180

    def members():
        found = (each["metric"] for each in prometheus.query("up == 1"))
        return {(m["job"], m["cluster"], m["datacenter"], m["rack"], m["pod"]) for m in found}

    wanted = {("cassandra", "demo", "dc1", rack, f"demo-dc1-{rack}-0") for rack in "ab"}
    cluster.until(lambda: members() == wanted)
    names = prometheus.api("label/__name__/values")

    def all_have_data():
        boards = cassandra.FILES.values()
        assert prometheus.without_data(boards) == []
        assert prometheus.without_data(boards, cluster="demo", pod="demo-dc1-b-0") == []
        return True

    cluster.until(all_have_data)
    print(len([*queries(cassandra.FILES.values())]), "queries")
    writes = 'sum(cassandra_keyspace_writes_total{keyspace="shop"})'
    assert prometheus.query(f"{writes} >= 20")
    assert prometheus.query('sum(cassandra_table_writes_total{keyspace="shop", table="t"}) >= 20')
    tables = prometheus.query('count by (keyspace, pod) ({__name__=~"cassandra_table_.+"})')
    assert {(each["metric"]["keyspace"], each["value"][1]) for each in tables} == {("shop", "12")}
    assert cluster.uids() == pods
    assert set(re.findall(r"\b(?:cassandra|jvm)_\w+", ALERTS)) <= set(names)
    (group,) = prometheus.api("rules")["groups"]
    assert len(group["rules"]) == len(ALERT_GROUPS["groups"][0]["rules"])
    assert {rule["health"] for rule in group["rules"]} == {"ok"}

    bundle = tmp_path / "bundle.tar.gz"
    ringkeeper("report", "demo", "-n", cluster.namespace, "--file", bundle, lab=lab)
    with tarfile.open(bundle) as archive:
        files = {each.name.split("/", 1)[1]: archive.extractfile(each).read() for each in archive}
    assert b"Startup complete" in files["logs/demo-dc1-a-0/cassandra.log"]
    for login in (cluster.superuser, cluster.management):
        assert login.password.encode() not in b"".join(files.values())
