"""Real Cassandra on IPv6-only and dual-stack pods. Each family gets a lab of its own."""

import http.client
from contextlib import closing
from ipaddress import ip_address

import pytest

from services.lab.addresses import IpFamily
from services.lab.host import why_no_real_nodes
from shared.api import kinds, node
from shared.api.merging import overlay
from shared.cql.client import LoginRefused
from shared.cql.credentials import Credentials
from tests.support import medusa
from tests.support.cluster import Cluster, datacenter, log_in, quick_start, racks
from tests.support.console import ringkeeper
from tests.support.in_pod import in_pod
from tests.support.labs import running_lab
from tests.support.monitoring import Prometheus
from tests.support.reaper import reports

pytestmark = [pytest.mark.long, pytest.mark.timeout(1500)]

FIRST, SECOND = PODS = ("demo-dc1-a-0", "demo-dc1-b-0")
ROWS = list(range(50))


@pytest.fixture(scope="module", params=[IpFamily.IPV6, IpFamily.DUAL, IpFamily.DUAL_IPV6])
def lab(request):
    if reason := why_no_real_nodes():
        pytest.skip(f"NOT TESTED ON REAL CASSANDRA. Real nodes cannot run here: {reason}")
    with running_lab(simulate=False, ip_family=request.param) as lab:
        yield lab


@pytest.fixture(scope="module")
def kube(lab):
    return lab.kube


@pytest.fixture
def cluster(lab, kube, namespace, stack):
    yield (cluster := Cluster(kube, namespace, timeout=400))
    for name in cluster.children(kinds.POD).keys() & PODS:
        path = f"/api/v1/namespaces/{namespace}/pods/{name}/log?container=cassandra&tailLines=30"
        print(name, kube.text("GET", path))


def metrics(address):
    with closing(http.client.HTTPConnection(address, node.METRICS_PORT, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def members_in(status):
    return {ip_address(line.split()[1]) for line in status.splitlines() if line.startswith("UN ")}


def check_the_ring(lab, cluster):
    families = list(lab.state.ip_family.versions)
    primary = set(map(ip_address, cluster.addresses))
    for pod, address in zip(PODS, cluster.addresses, strict=True):
        held = cluster.pod(pod)["status"]["podIPs"]
        assert [ip_address(each["ip"]).version for each in held] == families
        with pytest.raises(LoginRefused):
            log_in(address, Credentials("cassandra", "cassandra"), cluster.ca)
        assert "cassandra_load_bytes" in metrics(address)
        nodetool = ("nodetool", "demo", "-n", cluster.namespace, "--pod", pod, "--")
        assert members_in(ringkeeper(*nodetool, "status", lab=lab).stdout) == primary
    assert medusa.read(cluster, "shop") == ROWS


def test_a_ring_forms_and_rolls(lab, cluster, stack, subtests):
    # With a second family to fall back on, the other components would prove little.
    is_ipv6_only = lab.state.ip_family is IpFamily.IPV6
    ring = datacenter(size=2, racks=racks("a", "b"))
    manifest = quick_start(datacenters=[ring], tls={"enabled": True})
    if is_ipv6_only:
        for image in ("medusa", "seaweedfs", "prometheus"):
            lab.add_image(image)
        more = {**medusa.ENABLED, "prometheus": {"enabled": True, "scrapeSeconds": 5}}
        manifest = overlay(manifest, {"spec": more})
    stack.start(*medusa.SERVICES, "monitoring")
    cluster.apply(manifest).ready()
    medusa.create_table(cluster, "shop", 2)
    medusa.write(cluster, "shop", ROWS)
    check_the_ring(lab, cluster)

    if is_ipv6_only:
        with subtests.test("a backup reaches the default store"):
            medusa.back_up(cluster, "monday").ends("Succeeded")
        with subtests.test("Prometheus scrapes, and answers through its login"):
            (pod,) = (p for name, p in cluster.children(kinds.POD).items() if "prometheus" in name)
            login = cluster.credentials("demo-prometheus-admin")
            prometheus = Prometheus(f"[{pod['status']['podIP']}]", login=login)
            cluster.until(lambda: len(prometheus.query('up{job="cassandra"} == 1')) == 2)
        with subtests.test("a member is replaced, by its address"):
            host = cluster.record().local_members[SECOND].host_id
            assert cluster.run_task("replace", pod=SECOND)["phase"] == "Succeeded"
            assert cluster.idle().record().local_members[SECOND].host_id != host

    # This rolls the ring, to open JMX to the network. Reaper itself does not run.
    before = cluster.uids()
    cluster.edit(spec={"reaper": {"enabled": True}})
    cluster.until(lambda: all(cluster.uids().get(pod, before[pod]) != before[pod] for pod in PODS))
    reports(cluster, "cassandra", "Ready")
    check_the_ring(lab, cluster)
    # As Reaper calls a member: from another pod, by address.
    remote = ("/ringkeeper/nodetool", "-h", cluster.addresses[1], "status")
    status = in_pod(lab, cluster.namespace, FIRST, *remote, container="cassandra")
    assert members_in(status) == set(map(ip_address, cluster.addresses))
