"""The stock driver outside the pod network, on real Cassandra, by the recipe in the docs.

The lab has no load balancer. A stand-in gives Services their addresses, and kube-proxy serves them.
"""

import base64
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from services.lab.client import ApiError
from services.lab.commands import run
from services.lab.errors import LabError
from shared.api import kinds, node, sidecar
from shared.api.medusa import STORE_PORT
from shared.api.merging import overlay
from tests.support.cluster import Cluster, datacenter, quick_start
from tests.support.console import ringkeeper
from tests.support.medusa import ENABLED, SERVICES, back_up
from tests.support.outside import Balancers, outside_machine
from tests.support.s3_client import S3

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

PAGE = (Path(__file__).parents[2] / "docs/expose.md").read_text()
RECIPE = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)))
PORTS = (
    *(node.CQL_PORT, node.GOSSIP_PORT, node.JMX_PORT, node.JMX_SERVER_PORT),
    *(node.MANAGEMENT_PORT, node.METRICS_PORT, sidecar.PORT),
)
# A member that starts takes the two cores from the others for seconds at a time.
PATIENT = {"cassandraYaml": {f"{each}_request_timeout": "20s" for each in ("write", "range")}}
PODS = [f"demo-dc1-rack1-{ordinal}" for ordinal in range(3)]


@pytest.fixture(scope="module")
def outside(lab):
    with outside_machine(lab) as machine:
        yield machine


@pytest.fixture
def cluster(kube, namespace, request):
    failed, cluster = request.session.testsfailed, Cluster(kube, namespace, timeout=600)
    yield cluster
    for pod in PODS if request.session.testsfailed > failed else ():
        with suppress(ApiError):
            print(pod, log_of(cluster, pod)[-5000:])


@pytest.fixture
def fetch(lab, namespace, tmp_path):
    """Runs the recipe's commands, as a user whose context is this namespace."""
    environment = os.environ | lab.environment()
    config = yaml.safe_load(Path(environment["KUBECONFIG"]).read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    environment["KUBECONFIG"] = str(tmp_path / "kubeconfig")
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    script = RECIPE["sh"].replace("shop", "demo")
    return lambda: run("bash", "-ec", script, cwd=tmp_path, env=environment)


def log_of(cluster, pod):
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/{pod}/log?container={node.CONTAINER}"
    return cluster.kube.text("GET", path)


def serves_from(cluster, report, addresses):
    cluster.until(lambda: set(report()["used"]) == set(addresses))
    print(found := report())
    assert found["written"]
    assert (found["lost"], found["failed"]) == (0, {})


def members_in_a_backup(cluster, name):
    """By its token map, which Medusa makes from what its driver sees."""
    back_up(cluster, name).ends("Succeeded")
    (store,) = (pod for each, pod in cluster.children(kinds.POD).items() if "store" in each)
    keys = cluster.kube.get(kinds.SECRET, "demo-medusa-store", cluster.namespace)["data"]
    login = (base64.b64decode(keys[each]).decode() for each in ("accessKey", "secretKey"))
    bucket = S3(f"{store['status']['podIP']}:{STORE_PORT}", *login)
    ending = f"{PODS[0]}/{name}/meta/tokenmap.json"
    (token_map,) = (each for each in bucket.names() if each.endswith(ending))
    return sorted(json.loads(bucket.get(token_map)))


def known_to_peers(cluster):
    query = "SELECT CAST(broadcast_address AS text) AS address FROM system.local"
    members = range(len(cluster.addresses))
    return {cluster.cql(query, member=each)[0]["address"] for each in members}


def test_a_driver_uses_every_member_through_its_balancer(
    lab, kube, namespace, stack, cluster, outside, fetch, tmp_path
):
    for image in ("medusa", "seaweedfs"):
        lab.add_image(image)
    stack.start(*SERVICES)
    cluster.apply(
        overlay(
            quick_start(config=PATIENT), overlay(yaml.safe_load(RECIPE["yaml"]), {"spec": ENABLED})
        )
    )
    cluster.until(lambda: "waiting for this member's address" in log_of(cluster, PODS[0]))
    cluster.reports("AwaitingAddress", f"Service {PODS[0]}-exposed")

    with Balancers(kube, namespace) as balancers:
        cluster.ready()
        fetch()
        addresses = (tmp_path / "addresses").read_text().split()
        assert outside.open_ports(addresses[0], PORTS) == {node.CQL_PORT}
        with pytest.raises(LabError, match="unreachable"):
            outside.run("ip", "route", "get", cluster.addresses[0])
        (tmp_path / "addresses").write_text(addresses[0])  # it is to discover the others

        with outside.under_load(RECIPE["python"], tmp_path) as report:
            serves_from(cluster, report, addresses)
            query = ["--request-timeout=60", "-e", "SELECT cluster_name FROM system.local"]
            assert (
                "demo" in ringkeeper("cqlsh", "demo", "-n", namespace, "--", *query, lab=lab).stdout
            )
            assert members_in_a_backup(cluster, "monday") == PODS

            before = cluster.uids()
            addresses[1] = balancers.assign(f"{PODS[1]}-exposed")
            cluster.until(lambda: cluster.history("Restart"))
            serves_from(cluster.ready(), report, addresses)
            assert [pod for pod in PODS if cluster.uids()[pod] != before[pod]] == [PODS[1]]

            cluster.edit(datacenter(expose={"type": "LoadBalancer", "peers": True})).ready()
            serves_from(cluster, report, addresses)
            assert known_to_peers(cluster) == set(addresses)
            assert outside.open_ports(addresses[0], PORTS) == {node.CQL_PORT, node.GOSSIP_PORT}


def test_a_ring_forms_grows_and_heals_on_its_hosts_addresses(
    stack, cluster, outside, fetch, tmp_path
):
    def hosts():
        return [cluster.pod(pod)["status"]["hostIP"] for pod in cluster.record().local_members]

    stack.start("watcher", "aggregator", "cassandra")
    expose = {"type": "HostNetwork", "peers": True}
    shape = [datacenter(size=2, expose=expose)]
    # With a Node for each member, a replacement has the address of the member that it replaces.
    ring = quick_start(tls={"enabled": True}, config=PATIENT, datacenters=shape)
    cluster.apply(ring).ready()
    cluster.edit(datacenter(expose=expose)).ready()
    assert known_to_peers(cluster) == set(hosts())
    assert outside.open_ports(hosts()[0], PORTS) == {node.CQL_PORT, node.GOSSIP_PORT}
    fetch()
    (tmp_path / "addresses").write_text(hosts()[0])
    with outside.under_load(RECIPE["python"], tmp_path) as report:
        serves_from(cluster, report, hosts())
        assert cluster.run_task("replace", pod=PODS[2])["phase"] == "Succeeded"
        cluster.until(lambda: cluster.history("Restart")[-1].cause == "its address changed")
        serves_from(cluster.ready(), report, hosts())
    assert known_to_peers(cluster) == set(hosts())
