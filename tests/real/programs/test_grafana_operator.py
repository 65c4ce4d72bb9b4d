"""grafana-operator, with the simulator's stand-in for Grafana."""

import json
import urllib.request
from base64 import b64encode

import pytest

from services.monitoring.dashboards import cassandra
from shared.api import kinds, monitoring
from shared.api.objects import is_deleting, name_of
from tests.support import go_modules
from tests.support.built_programs import BUILD_SECONDS, process, program
from tests.support.chart_rights import running_with_charts_rights
from tests.support.cluster import Cluster, datacenter
from tests.support.crds import install
from tests.support.waiting import repeating

pytestmark = [pytest.mark.long, pytest.mark.timeout(BUILD_SECONDS)]

_GRAFANAS = {"app.kubernetes.io/component": "grafana"}
_WITH_HOSTS = 'mount --bind hosts /etc/hosts; mount --bind nsswitch /etc/nsswitch.conf; exec "$@"'


def name_services(kube, namespace, hosts):
    """A simulated lab has no DNS, so this file names the pod behind each Service."""
    lines = [
        f"{pod['status']['podIP']} {name_of(service)}.{namespace}.svc\n"
        for service in kube.list(kinds.SERVICE, namespace, labels=_GRAFANAS)
        for pod in kube.list(kinds.POD, namespace, labels=service["spec"]["selector"])
        if pod["status"].get("podIP") and not is_deleting(pod)
    ]
    if hosts.read_text() != "".join(lines):
        hosts.write_text("".join(lines))


@pytest.fixture
def cluster(lab, kube, namespace, stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nsswitch").write_text("hosts: files\n")
    (hosts := tmp_path / "hosts").touch()
    command = ["unshare", "--mount", "sh", "-ec", _WITH_HOSTS, "sh"]
    command += [program("grafana-operator"), "--default-resync-period=5s"]
    command += ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
    install(kube, go_modules.manifests(go_modules.GRAFANA_OPERATOR, "config/crd/bases/*.yaml"))
    with (
        repeating(lambda: name_services(kube, namespace, hosts)),
        process(lab, command, tmp_path / "grafana-operator.log"),
        running_with_charts_rights(stack, ("watcher", "cassandra", "monitoring", "aggregator")),
    ):
        yield Cluster(kube, namespace, timeout=240, interval=0.5)


def grafana_pod(cluster):
    (pod,) = (pod for name, pod in cluster.children(kinds.POD).items() if "grafana" in name)
    return pod


def ask(cluster, path):
    login = cluster.credentials("demo-grafana-admin")
    pair = b64encode(f"{login.username}:{login.password}".encode()).decode()
    url = f"http://{grafana_pod(cluster)['status']['podIP']}:3000/api/{path}"
    request = urllib.request.Request(url, headers={"Authorization": f"Basic {pair}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def said(cluster):
    return cluster.status()["components"]["grafana"]


def test_it_runs_grafana_and_sends_the_dashboards_and_the_login(cluster, kube, namespace):
    large = {"requests": {"memory": "2Gi"}}  # more than the limit that the operator adds
    spec = {"prometheus": {"enabled": True}, "grafana": {"enabled": True, "resources": large}}
    cluster.create(datacenter(size=1), spec=spec).ready()

    boards = {board["uid"]: board for board in map(json.loads, cassandra.FILES.values())}
    assert {each["uid"] for each in ask(cluster, "search")} == boards.keys()
    for uid, board in boards.items():
        assert ask(cluster, f"dashboards/uid/{uid}")["dashboard"]["panels"] == board["panels"]
    (source,), reader = ask(cluster, "datasources"), cluster.credentials("demo-prometheus-reader")
    assert (source["uid"], source["url"]) == (
        "prometheus",
        f"http://demo-prometheus.{namespace}.svc:9090",
    )
    assert source["basicAuthUser"] == reader.username
    assert source["secureJsonData"] == {"basicAuthPassword": reader.password}

    pod = grafana_pod(cluster)
    assert name_of(pod).startswith("demo-grafana-deployment-")
    assert pod["spec"]["containers"][0]["image"] == monitoring.GRAFANA_IMAGE
    data = {"name": "grafana-data", "persistentVolumeClaim": {"claimName": "demo-grafana"}}
    assert data in pod["spec"]["volumes"]
    selector = kube.get(kinds.SERVICE, "demo-grafana", namespace)["spec"]["selector"]
    assert selector.items() <= pod["metadata"]["labels"].items()

    yours = {"prometheusUrl": "http://yours:9090", "prometheusSecretRef": {"name": "yours"}}
    cluster.edit(spec={"grafana": yours})
    cluster.until(lambda: said(cluster)["reason"] == "OperatorFailing")
    assert '"yours" not found' in said(cluster)["message"]
    login = {"username": "me", "password": "mine"}
    kube.create(kinds.SECRET, {"metadata": {"name": "yours"}, "stringData": login}, namespace)
    cluster.ready()
    (source,) = ask(cluster, "datasources")
    assert (source["url"], source["basicAuthUser"]) == ("http://yours:9090", "me")
    assert grafana_pod(cluster)["metadata"]["uid"] == pod["metadata"]["uid"]

    cluster.edit(spec={"grafana": {"enabled": False}}).ready()
    cluster.until(lambda: not any(map(cluster.children, monitoring.GRAFANA_OPERATOR_KINDS)))
    cluster.until(lambda: not any("grafana" in name for name in cluster.uids()))
    assert "demo-grafana" in cluster.children(kinds.CLAIM)
