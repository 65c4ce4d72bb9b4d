"""Delegation, against the two operators' real CRDs. The test plays the operators themselves."""

import pytest
import yaml

from services.lab.client import ApiError
from services.monitoring.planning.scraping import PATHS
from shared.api import kinds, monitoring
from shared.api.merging import overlay
from tests.support.cluster import Cluster, datacenter
from tests.support.crds import installed
from tests.support.monitoring import operator_crds

pytestmark = [pytest.mark.exclusive, pytest.mark.long]

DELEGATED = (*monitoring.PROMETHEUS_OPERATOR_KINDS, *monitoring.GRAFANA_OPERATOR_KINDS)
TOLERANT = {"podTemplate": {"spec": {"tolerations": [{"key": "a", "operator": "Exists"}]}}}


def both(**fields):
    return {"prometheus": fields, "grafana": fields}


def reasons(cluster):
    return {cluster.status()["components"][name]["reason"] for name in both()}


def versions(cluster):
    return [
        obj["metadata"]["resourceVersion"]
        for kind in DELEGATED
        for obj in cluster.children(kind).values()
    ]


def scrape_job(monitor, namespace):
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    label = ",".join(map("=".join, monitor["spec"]["selector"]["matchLabels"].items()))
    port = ["__meta_kubernetes_pod_container_port_name"]
    return {
        "job_name": monitor["metadata"]["name"],
        "metrics_path": endpoint["path"],
        "kubernetes_sd_configs": [
            {"role": "pod", "namespaces": {"names": [namespace]}, "selectors": [{"label": label}]}
        ],
        "relabel_configs": [
            {"action": "keep", "source_labels": port, "regex": endpoint["port"]},
            *(
                {"source_labels": each["sourceLabels"], "target_label": each["targetLabel"]}
                for each in endpoint["relabelings"]
            ),
        ],
    }


def start_prometheus(kube, namespace):
    spec = kube.get(monitoring.PROMETHEUS, "demo-prometheus", namespace)["spec"]
    chosen = spec["podMonitorSelector"]["matchLabels"]
    monitors = kube.list(monitoring.POD_MONITOR, namespace, labels=chosen)
    assert len(monitors) == len(PATHS)
    assert kube.list(
        monitoring.PROMETHEUS_RULE, namespace, labels=spec["ruleSelector"]["matchLabels"]
    )
    config = yaml.safe_dump({"scrape_configs": [scrape_job(each, namespace) for each in monitors]})
    generated = {"metadata": {"name": "generated"}, "data": {"prometheus.yml": config}}
    kube.create(kinds.CONFIG_MAP, generated, namespace)
    main = {
        "name": "prometheus",
        "image": spec["image"],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/prometheus"}],
        "args": ["--web.listen-address=127.0.0.1:9090"] if spec.get("listenLocal") else [],
    }
    base = {
        "containers": [main],
        "volumes": [{"name": "config", "configMap": {"name": "generated"}}],
    }
    passed_on = ("containers", "volumes", "serviceAccountName", "securityContext", "tolerations")
    pod = {
        "metadata": {"name": "by-operator-prometheus", **spec["podMetadata"]},
        "spec": overlay(base, {field: spec[field] for field in passed_on}),
    }
    kube.create(kinds.POD, pod, namespace)


def start_grafana(kube, namespace):
    grafana = kube.get(monitoring.GRAFANA, "demo-grafana", namespace)
    for kind in (monitoring.DASHBOARD, monitoring.DATASOURCE):
        for each in kube.list(kind, namespace):
            chosen = each["spec"]["instanceSelector"]["matchLabels"]
            assert chosen.items() <= grafana["metadata"]["labels"].items()
            if place := each["spec"].get("configMapRef"):
                assert place["key"] in kube.get(kinds.CONFIG_MAP, place["name"], namespace)["data"]
    mounts = [{"name": "grafana-data", "mountPath": "/var/lib/grafana"}]
    base = {
        "metadata": {"name": "by-operator-grafana"},
        "spec": {"containers": [{"name": "grafana", "volumeMounts": mounts}]},
    }
    pod = overlay(base, grafana["spec"]["deployment"]["spec"]["template"])
    kube.create(kinds.POD, pod, namespace)


def send_to_grafana(kube, namespace):
    for kind in (monitoring.DASHBOARD, monitoring.DATASOURCE):
        for each in kube.list(kind, namespace):
            sent = {
                "type": f"{kind.name.removeprefix('Grafana')}Synchronized",
                "status": "True",
                "reason": "ApplySuccessful",
                "message": "",
                "lastTransitionTime": each["metadata"]["creationTimestamp"],
            }
            status = {"status": {"conditions": [sent]}}
            kube.patch(kind, each["metadata"]["name"], status, namespace, subresource="status")


def test_crds_that_come_later_and_go_again(kube, namespace, stack):
    services = ("watcher", "cassandra", "monitoring", "aggregator")
    stack.start(*services, env={"RINGKEEPER_ABSENT_SECONDS": "1"})
    cluster = Cluster(kube, namespace)
    cluster.create(datacenter(size=1), auth={"enabled": False}, spec=both(enabled=True)).ready()
    plain, claims = cluster.uids(kinds.DEPLOYMENT), cluster.uids(kinds.CLAIM)
    cluster.edit(spec=both(useOperator="Always"))
    cluster.until(lambda: reasons(cluster) == {"OperatorMissing"})
    cluster.edit(spec=both(useOperator="Auto")).ready()

    with installed(kube, operator_crds()):
        later = Cluster(kube, namespace, "later")
        later.create(datacenter(size=1), auth={"enabled": False}, spec=both(enabled=True))
        later.until(lambda: reasons(later) == {"WaitingForOperator"})
        assert not later.children(kinds.DEPLOYMENT)
        later.edit(spec=both(enabled=False))
        later.until(lambda: not versions(later))
        assert (cluster.uids(kinds.DEPLOYMENT), versions(cluster)) == (plain, [])

        cluster.edit(spec=both(useOperator="Always", **TOLERANT))
        cluster.edit(spec={"prometheus": {"alertmanagers": ["alerts.example:9093"]}})
        cluster.until(lambda: reasons(cluster) == {"WaitingForOperator"})
        cluster.until(lambda: len(cluster.uids()) == 1)
        send_to_grafana(kube, namespace)
        written = versions(cluster)
        start_prometheus(kube, namespace)
        start_grafana(kube, namespace)
        cluster.ready()
        assert cluster.uids(kinds.CLAIM) == claims
        assert versions(cluster) == written  # the CRDs' defaults are no cause to write again

        cluster.edit(spec={"prometheus": {"podTemplate": {"spec": {"tolerashuns": 1}}}})
        cluster.until(
            lambda: "tolerashuns" in cluster.status()["components"]["prometheus"]["message"]
        )
        assert "serviceAccountName" not in str(cluster.status()) + stack.logs()
        cluster.edit(spec={"prometheus": {"podTemplate": {"spec": {"tolerashuns": None}}}})
        cluster.edit(spec=both(useOperator="Auto")).ready()

    for name in both():
        kube.delete(kinds.POD, f"by-operator-{name}", namespace, grace=0)
    cluster.until(lambda: len(cluster.children(kinds.DEPLOYMENT)) == 2)
    cluster.ready()
    assert "versions went back" not in stack.logs()


def test_an_existing_prometheus_gets_labelled_monitors_and_no_server(kube, namespace, stack):
    stack.start("watcher", "monitoring", "aggregator", env={"RINGKEEPER_ABSENT_SECONDS": "1"})
    cluster, chosen = Cluster(kube, namespace), {"release": "stack"}

    def selected():
        wanted = (kinds.CONFIG_MAP, *monitoring.PROMETHEUS_OPERATOR_KINDS)
        return [len(kube.list(kind, namespace, labels=chosen)) for kind in wanted]

    def is_ready():
        return cluster.status().get("components", {}).get("prometheus", {}).get("ready")

    spec = {"enabled": True, "scrapeSeconds": 20, "existing": {"labels": chosen}}
    cluster.create(datacenter(size=1), spec={"prometheus": spec})
    cluster.until(is_ready)
    assert len(kube.list(kinds.CONFIG_MAP, namespace, labels=chosen)) == 1
    with installed(kube, operator_crds()):
        cluster.until(lambda: selected() == [0, 0, 3, 1] and is_ready())
        assert not cluster.children(kinds.DEPLOYMENT)
        cluster.edit(spec={"prometheus": {"existing": {"labels": {"release": None, "a": "b"}}}})
        cluster.until(lambda: selected() == [0, 0, 0, 0])
        assert len(kube.list(monitoring.POD_MONITOR, namespace, labels={"a": "b"})) == 3

    for fields, said in (
        ({"retention": "3d"}, "remove retention"),
        ({"podTemplate": {"spec": {}}}, "remove podTemplate"),
        ({"existing": {"labels": {"two words": "a"}}}, "a label's key"),
        ({"existing": {"labels": {"ringkeeper.dev/cluster": "a"}}}, "a label's key"),
    ):
        with pytest.raises(ApiError, match=said):
            cluster.edit(spec={"prometheus": fields})
