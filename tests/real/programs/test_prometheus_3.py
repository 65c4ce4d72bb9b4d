"""The default release of Prometheus, by itself and under prometheus-operator."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from services.lab.commands import run
from services.monitoring.dashboards import cassandra, ringkeeper
from services.monitoring.planning.scraping import ALERT_GROUPS, ALERTS_FILE
from shared.api import kinds, monitoring
from shared.api.objects import has_condition
from tests.support import go_modules
from tests.support.built_programs import BUILD_SECONDS, process, program
from tests.support.chart_rights import running_with_charts_rights
from tests.support.cluster import Cluster, datacenter
from tests.support.crds import install
from tests.support.monitoring import ROOT, Prometheus, queries
from tests.support.pod_programs import POD_METADATA, running_pods
from tests.support.ship_chart import kubectl, render

pytestmark = [pytest.mark.long, pytest.mark.timeout(BUILD_SECONDS)]

MEMBER = "demo-dc1-rack1-0"
ALERTS = {rule["alert"] for rule in ALERT_GROUPS["groups"][0]["rules"]}
OWN = {"enabled": True, "scrapeSeconds": 2, "podTemplate": {"metadata": POD_METADATA}}


@pytest.fixture(scope="module")
def _operator(lab, tmp_path_factory):
    command = [program("prometheus-operator"), "--web.listen-address=127.0.0.1:0"]
    read = ("prometheuses", "podmonitors", "prometheusrules", "servicemonitors", "probes")
    files = (f"example/prometheus-operator-crd/*_{each}.yaml" for each in read)
    install(lab.kube, go_modules.manifests(go_modules.PROMETHEUS_OPERATOR, *files))
    with process(lab, command, tmp_path_factory.mktemp("operator") / "prometheus-operator.log"):
        yield


@pytest.fixture
def cluster(_operator, lab, namespace, stack, tmp_path):
    services = ("watcher", "cassandra", "monitoring", "aggregator")
    with running_with_charts_rights(stack, services), running_pods(lab, namespace, tmp_path):
        yield Cluster(lab.kube, namespace, interval=0.5)


@pytest.fixture
def alertmanager():
    """Its address, and the labels of the alerts that it has been sent."""
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend(each["labels"] for each in alerts if self.path == "/a/api/v2/alerts")
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a", received
        server.shutdown()


def create(cluster, **prometheus):
    return cluster.create(datacenter(size=1), spec={"prometheus": prometheus})


def address(cluster):
    (pod,) = (pod for name, pod in cluster.children(kinds.POD).items() if "prometheus" in name)
    return pod["status"]["podIP"]


def logged_in(cluster):
    cluster.ready().until(lambda: said(cluster)["message"] == "Scraping the ring.")
    return Prometheus(address(cluster), login=cluster.credentials("demo-prometheus-admin"))


def said(cluster):
    return cluster.status()["components"]["prometheus"]


def alert_names(server):
    return {rule["name"] for group in server.api("rules")["groups"] for rule in group["rules"]}


def scrapes_and_judges_the_member(server, namespace):
    place = {"namespace": namespace, "cluster": "demo", "datacenter": "dc1", "rack": "rack1"}
    sample = server.query("cassandra_load_bytes")[0]
    assert sample["metric"].items() >= (place | {"job": "cassandra", "pod": MEMBER}).items()
    assert alert_names(server) >= ALERTS
    (group,) = (each for each in server.api("rules")["groups"] if each["name"] == "cassandra")
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    return True


def test_by_itself(cluster, kube, namespace, stack, simulator, alertmanager):
    url, received = alertmanager
    server = logged_in(create(cluster, **OWN, useOperator="Never", alertmanagers=[url]))
    simulator.set_load(MEMBER, 2**30)
    cluster.until(lambda: scrapes_and_judges_the_member(server, namespace))
    with pytest.raises(AssertionError, match="Unauthorized"):
        Prometheus(address(cluster)).query("up")
    assert server.api("status/runtimeinfo")["storageRetention"] == "15d or 8GiB"
    for query in queries([*cassandra.FILES.values(), *ringkeeper.FILES.values()]):
        server.query(query)  # which fails on any that it cannot evaluate

    # As an upgrade of Ringkeeper would, which changes the alerts and restarts nothing.
    stack.stop("monitoring")
    (group,) = ALERT_GROUPS["groups"]
    later = {**group, "rules": [*group["rules"], {"alert": "Later", "expr": "up > 1"}]}
    changes = {"data": {ALERTS_FILE: yaml.safe_dump({"groups": [later]})}}
    kube.patch(kinds.CONFIG_MAP, "demo-prometheus", changes, namespace)
    cluster.until(lambda: "Later" in alert_names(server))

    full = {"alertname": "CassandraDiskAlmostFull", "namespace": namespace, "pod": MEMBER}
    cluster.until(lambda: any(full.items() <= each.items() for each in received))


def test_the_operator_takes_over_follows_edits_and_leaves(cluster, kube, namespace, alertmanager):
    server = logged_in(create(cluster, **OWN, useOperator="Never"))
    (first,) = server.query("timestamp(up)")
    member = cluster.uids()[MEMBER]

    cluster.edit(spec={"prometheus": {"useOperator": "Always"}})
    cluster.until(lambda: "prometheus-demo-prometheus-0" in cluster.uids())
    server = logged_in(cluster)
    assert server.api("query", query="up", time=first["value"][0])["result"], "samples were lost"
    cluster.until(lambda: scrapes_and_judges_the_member(server, namespace))
    with pytest.raises(AssertionError, match="Unauthorized"):
        Prometheus(address(cluster)).query("up")
    resource = (monitoring.PROMETHEUS, "demo-prometheus", namespace)
    cluster.until(lambda: has_condition(kube.get(*resource), "Available"))
    assert kube.get(*resource)["metadata"]["generation"] == 1
    assert cluster.children(kinds.STATEFUL_SET)["prometheus-demo-prometheus"]

    url, _ = alertmanager
    cluster.edit(spec={"prometheus": {"alertmanagers": [url], "retention": "3d"}})
    server = logged_in(cluster)
    assert server.api("status/runtimeinfo")["storageRetention"] == "3d or 8GiB"
    receivers = [{"url": f"{url}/api/v2/alerts"}]
    cluster.until(lambda: server.api("alertmanagers")["activeAlertmanagers"] == receivers)

    # The pod that this makes never starts, and must not stand in the way of the next.
    nowhere = {"podTemplate": {"spec": {"nodeSelector": {"no": "where"}}}}
    cluster.edit(spec={"prometheus": nowhere})
    cluster.until(lambda: said(cluster)["reason"] == "Unschedulable")
    cluster.edit(spec={"prometheus": {"podTemplate": {"spec": None}}})
    logged_in(cluster)

    cluster.edit(spec={"prometheus": {"enabled": False}}).ready()
    cluster.until(lambda: cluster.uids() == {MEMBER: member})
    assert "demo-prometheus" in cluster.children(kinds.CLAIM)


def test_a_prometheus_that_you_have_takes_the_clusters_and_the_charts(
    cluster, lab, kube, namespace
):
    chosen = {"release": "stack"}
    create(cluster, enabled=True, scrapeSeconds=2, existing={"labels": chosen}).ready()
    chart = render(namespace, monitoring={"prometheusOperator": True, "labels": chosen})
    kubectl(lab, "create", "--filename=-", objects=chart.of("PodMonitor", "PrometheusRule"))
    in_namespace = ("--namespace", namespace, "create")
    kubectl(lab, *in_namespace, "role", "yours", "--verb=list,watch", "--resource=pods")
    account = f"--serviceaccount={namespace}:default"
    kubectl(lab, *in_namespace, "rolebinding", "yours", "--role=yours", account)
    spec = {
        "image": monitoring.PROMETHEUS_IMAGE,
        "podMonitorSelector": {"matchLabels": chosen},
        "ruleSelector": {"matchLabels": chosen},
        "podMetadata": POD_METADATA,
        "securityContext": {"runAsUser": 1000},
        "listenLocal": True,
    }
    kube.create(monitoring.PROMETHEUS, {"metadata": {"name": "yours"}, "spec": spec}, namespace)

    server = Prometheus("127.0.0.1")
    cluster.until(lambda: scrapes_and_judges_the_member(server, namespace))
    assert f"podMonitor/{namespace}/ringkeeper/0" in server.api("scrape_pools")["scrapePools"]
    groups = chart.get("PrometheusRule", "ringkeeper")["spec"]["groups"]
    assert alert_names(server) == ALERTS | {r["alert"] for each in groups for r in each["rules"]}
    kube.delete(monitoring.PROMETHEUS, "yours", namespace)


@pytest.mark.parametrize("alerts", ["cassandra", "ringkeeper"])
def test_each_alert_fires_when_it_should_and_not_before(alerts):
    suite = ROOT / f"tests/unit/monitoring/{alerts}_alerts.yaml"
    assert "SUCCESS" in run(program("promtool"), "test", "rules", suite)
