"""Each service as a process, with no more than the chart gives its pod."""

import json
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest
import yaml

from services.lab import tools
from services.lab.client import NAMESPACE, is_ready
from services.watcher.bindings import BOUND_BY
from shared.api import kinds
from shared.api.monitoring import ROLE_BINDING
from shared.api.services import SERVICES
from tests.support.chart_rights import ACCESS, kubeconfig_of
from tests.support.cluster import Cluster, datacenter
from tests.support.labs import fresh_namespace
from tests.support.ship_chart import CHECKOUT, kubectl, render
from tests.support.ship_processes import ChartNats
from tests.support.waiting import eventually

COMPONENTS = ("reaper", "stargate", "medusa", "prometheus", "grafana")


@pytest.fixture
def home(kube):
    """Ringkeeper's own namespace."""
    with fresh_namespace(kube) as name:
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        kube.patch(NAMESPACE, name, {"metadata": {"labels": labels}})
        yield name


@contextmanager
def running(lab, home, stack, directory, **values):
    rendered = render(home, leaseSeconds=60, **values)
    kubectl(lab, "create", "--filename=-", objects=rendered.of(*ACCESS))
    try:
        with ChartNats(rendered, directory) as nats:
            for name in SERVICES:
                env = nats.environment_of(name, f"{name}-pod")
                env["KUBECONFIG"] = kubeconfig_of(lab, home, f"ringkeeper-{name}", directory)
                stack.start(name, env=env, wait=False)
            eventually(lambda: all(is_ready(each.port) for each in stack.running), timeout=120)
            yield
            assert "Violation" not in nats.log()
    finally:
        stack.kill()
        kubectl(lab, "delete", "--wait=false", "--filename=-", objects=rendered.of(*ACCESS))


@pytest.fixture
def installed(lab, namespace, home, stack, tmp_path):
    with running(lab, home, stack, tmp_path, namespaces=[namespace]):
        yield


@pytest.mark.long
def test_the_charts_rights_carry_a_cluster_through_its_life(kube, namespace, stack, installed):
    def switched(on):
        return {name: {"enabled": on} for name in COMPONENTS}

    cluster = Cluster(kube, namespace)
    everything = switched(True) | {"deletionPolicy": "Delete"}
    cluster.create(datacenter(size=2), version="4.1.10", spec=everything).ready()
    cluster.until(lambda: set(cluster.status()["components"]) == {"cassandra", *COMPONENTS})
    backup = {"metadata": {"name": "first"}, "spec": {"cluster": "demo"}}
    kube.create(kinds.RING_BACKUP, backup, namespace)
    cluster.until(
        lambda: kube.get(kinds.RING_BACKUP, "first", namespace)["status"]["phase"] == "Succeeded"
    )
    cluster.edit(datacenter(size=3), storage={"size": "2Gi"}).idle()
    assert cluster.run_task("restart", pod="demo-dc1-rack1-0")["phase"] == "Succeeded"
    cluster.edit(spec=switched(False)).ready()
    cluster.until(lambda: not cluster.children(kinds.DEPLOYMENT))
    cluster.delete()
    assert kube.list(kinds.EVENT, namespace, fields={"involvedObject.kind": "K8ssandra"})
    assert [line for line in stack.logs().splitlines() if "is forbidden" in line] == []


def secret_readers(kube, home, namespace):
    """The services that the API server would let read a Secret there, or start a pod."""

    def may(service, verb, group, resource):
        asked = {"namespace": namespace, "verb": verb, "group": group, "resource": resource}
        user = f"system:serviceaccount:{home}:ringkeeper-{service}"
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return kube.request("POST", path, review)["status"]["allowed"]

    ways = [("get", "", "secrets"), ("list", "", "secrets"), ("create", "apps", "deployments")]
    return {service for service in SERVICES if any(may(service, *way) for way in ways)}


def refusal_to_bind(directory, home, namespace, role, account, **metadata):
    """What the API server says to the watcher's own account."""
    name = f"ringkeeper:{home}:{role}:namespaced"
    binding = {
        "apiVersion": ROLE_BINDING.api_version,
        "kind": ROLE_BINDING.name,
        "metadata": {"namespace": namespace, "name": name, "labels": {BOUND_BY: home}} | metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": home}],
    }
    command = [tools.kubernetes("kubectl"), "--kubeconfig", directory / "ringkeeper-watcher"]
    command += ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--filename=-"]
    return subprocess.run(command, input=json.dumps(binding), capture_output=True, text=True).stderr


@pytest.mark.long
@pytest.mark.exclusive
def test_a_cluster_wide_install_has_rights_only_where_they_are_needed(
    lab, kube, namespace, home, stack, tmp_path
):
    cluster = Cluster(kube, namespace, timeout=120)
    with running(lab, home, stack, tmp_path):
        role = {"metadata": {"name": "app"}, "spec": {"cluster": "demo"}}
        kube.create(kinds.ROLE, role, namespace)
        cluster.until(
            lambda: kube.get(kinds.ROLE, "app", namespace)["status"]["reason"] == "ClusterMissing"
        )
        assert secret_readers(kube, home, namespace) == set()

        cluster.create(datacenter(size=1)).ready()
        assert secret_readers(kube, home, namespace) == {"watcher", "cassandra"}
        cluster.edit(spec={"reaper": {"enabled": True}, "medusa": {"enabled": True}}).ready()
        assert secret_readers(kube, home, namespace) == {"watcher", "cassandra", "reaper", "medusa"}
        assert secret_readers(kube, home, home) == secret_readers(kube, home, "default") == set()

        attempt = partial(refusal_to_bind, tmp_path, home)
        assert attempt(namespace, "stargate", "ringkeeper-stargate") == ""
        assert "beside-a-cluster" in attempt(home, "watcher", "ringkeeper-watcher")
        assert "own-accounts" in attempt(home, "watcher", "ringkeeper-watcher", labels={})
        assert "own-accounts" in attempt(namespace, "cassandra", "ringkeeper-watcher")
        assert "forbidden" in attempt(namespace, "cassandra", "ringkeeper-cassandra", name="other")

        cluster.edit(spec={"reaper": {"enabled": False}}).ready()
        cluster.until(lambda: "reaper" not in secret_readers(kube, home, namespace))
        assert "demo-reaper" not in cluster.children(kinds.DEPLOYMENT)

        # Kubernetes deletes the bindings at once, and the cluster's finalizer needs them.
        kube.delete(NAMESPACE, namespace)
        cluster.until(lambda: not kube.find(kinds.K8SSANDRA, "demo", namespace))
        cluster.until(lambda: not kube.list(ROLE_BINDING, namespace, labels={BOUND_BY: home}))


def test_the_api_server_admits_every_variant_under_the_restricted_profile(lab, home):
    strict = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
    egress = {"egress": [{"ports": [{"port": 6443}]}]}
    varied = render(home, singleProcess=True, nats={"replicas": 3}, networkPolicy=egress)
    kubectl(lab, *strict, objects=varied.objects)
    plain = (CHECKOUT / "deploy/manifests/ringkeeper.yaml").read_text()
    plain = plain.replace('namespace: "ringkeeper"', f"namespace: {home}")
    plain = plain.replace("namespace: ringkeeper\n", f"namespace: {home}\n")
    _, *objects = filter(None, yaml.load_all(plain, yaml.CSafeLoader))
    assert "deployment.apps/ringkeeper-watcher" in kubectl(lab, *strict, objects=objects).stdout
