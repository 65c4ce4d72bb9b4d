"""The cluster-api provider under Cluster API's own controllers and webhooks."""

import base64
from itertools import chain

import pytest

from services.lab.client import is_ready
from services.machine_scaler.providers.cluster_api import CLUSTER, CLUSTER_NAME, MACHINE
from shared.api import kinds
from shared.api import machines as api
from shared.api.kinds import Kind
from shared.api.objects import condition_of, has_condition, labels_of, name_of
from tests.support import go_modules
from tests.support import machines_cluster_api as capi
from tests.support.built_programs import BUILD_SECONDS, process, program
from tests.support.chart_rights import running_with_charts_rights
from tests.support.cluster import Cluster, datacenter
from tests.support.cluster_api_providers import CONTROL_PLANE, providers
from tests.support.crds import install
from tests.support.machines import SCALER, Fleet
from tests.support.ports import Ports
from tests.support.ship_chart import kubectl
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.timeout(BUILD_SECONDS)]

DEV_CLUSTER = Kind("DevCluster", capi.DEV_MACHINE.api_version, "devclusters")


@pytest.fixture(scope="module")
def _core(lab, tmp_path_factory):
    binary, pki = program("cluster-api"), lab.directory / "pki"
    core = go_modules.manifests(go_modules.CLUSTER_API, "core/config/crd/bases/*.yaml")
    install(lab.kube, [*core, *capi.crds(*capi.PROVIDER_KINDS, DEV_CLUSTER)])
    with Ports() as ports:
        webhook, health = ports.reserve(), ports.reserve()
        command = [
            binary,
            *(f"--webhook-port={webhook}", f"--webhook-cert-dir={pki}"),
            *("--webhook-cert-name=control-plane.crt", "--webhook-key-name=control-plane.key"),
            *(f"--health-addr=127.0.0.1:{health}", "--diagnostics-address=0"),
        ]
        with process(lab, command, tmp_path_factory.mktemp("core") / "cluster-api.log"):
            eventually(lambda: is_ready(health))
            admission = go_modules.manifests(
                go_modules.CLUSTER_API, "core/config/webhook/manifests.yaml"
            )
            authority = base64.b64encode((pki / "ca.crt").read_bytes()).decode()
            for each in chain.from_iterable(config["webhooks"] for config in admission):
                url = f"https://127.0.0.1:{webhook}{each['clientConfig']['service']['path']}"
                each["clientConfig"] = {"url": url, "caBundle": authority}
            kubectl(lab, "create", "--filename=-", objects=admission)
            yield


def manage_itself(lab, namespace):
    """Cluster `prod` is the lab, with one Machine in its control plane."""
    kube, of_prod = lab.kube, {CLUSTER_NAME: "prod"}

    def reference(kind, name):
        return {"apiGroup": capi.INFRASTRUCTURE, "kind": kind.name, "name": name}

    access = {
        "metadata": {"name": "prod-kubeconfig", "labels": of_prod},
        "stringData": {"value": lab.kubeconfig.read_text()},
    }
    kube.create(kinds.SECRET, access, namespace)
    endpoint = {"host": "127.0.0.1", "port": lab.state.ports["apiserver"]}
    spec = {"backend": {"inMemory": {}}, "controlPlaneEndpoint": endpoint}
    kube.create(DEV_CLUSTER, {"metadata": {"name": "prod"}, "spec": spec}, namespace)
    provisioned = {"status": {"initialization": {"provisioned": True}}}
    kube.patch(DEV_CLUSTER, "prod", provisioned, namespace, subresource="status")
    capi.create_templates(kube, namespace, infrastructureRef=reference(DEV_CLUSTER, "prod"))
    kube.create(capi.DEV_MACHINE, {"metadata": {"name": "master"}, "spec": capi.BACKEND}, namespace)
    spec = {
        "clusterName": "prod",
        "bootstrap": {"dataSecretName": "master"},
        "infrastructureRef": reference(capi.DEV_MACHINE, "master"),
    }
    metadata = {"name": "master", "labels": {CONTROL_PLANE: ""}}
    kube.create(MACHINE, {"metadata": metadata, "spec": spec}, namespace)
    eventually(
        lambda: has_condition(kube.get(CLUSTER, "prod", namespace), "ControlPlaneInitialized")
    )


@pytest.fixture(autouse=True)
def _cloud(_core, lab, kube, namespace, stack):
    stack.settings["RINGKEEPER_ORPHAN_SECONDS"] = "3"  # and so how often instances are listed
    services = ("watcher", "cassandra", "aggregator", SCALER)
    with providers(lab, namespace), running_with_charts_rights(stack, services):
        manage_itself(lab, namespace)
        machine_class = {"metadata": {"name": "cloud"}, "spec": capi.CLASS_SPEC}
        kube.create(kinds.MACHINE_CLASS, machine_class, namespace)
        yield


def workers(kube, namespace, kind=MACHINE):
    return {name_of(m): m for m in kube.list(kind, namespace) if name_of(m) != "master"}


def agree(fleet, count):
    """Wait until both sides have these machines ready and no other, and return their names."""
    kube, namespace = fleet.kube, fleet.namespace

    def settled():
        ours, theirs = fleet.machines(), workers(kube, namespace)
        assert fleet.condition()["status"] == "True"
        assert len(ours) == count
        for kind in (MACHINE, capi.DEV_MACHINE, capi.KUBEADM):
            assert workers(kube, namespace, kind).keys() == ours.keys()
        for name, machine in theirs.items():
            assert has_condition(machine, "Ready"), condition_of(machine, "Ready")
            assert machine["status"]["nodeRef"]["name"] == ours[name].node_name
        nodes = {name_of(n) for n in kube.list(kinds.NODE) if name_of(n).startswith(fleet.name)}
        return nodes == ours.keys()

    fleet.until(settled)
    return set(fleet.machines())


def test_a_group_grows_loses_the_chosen_machine_and_rolls(kube, namespace):
    settings = {"failureDomain": "west-1", "nodeTemplate": {"labels": {"role": "db"}}}
    fleet = Fleet(kube, namespace).create(3, class_name="cloud", settings=settings)
    first = agree(fleet, 3)
    for name in first:
        wanted = {"role": "db", api.ZONE: "1"}.items()
        fleet.until(lambda n=name, w=wanted: w <= labels_of(kube.get(kinds.NODE, n)).items())

    chosen = fleet.first()
    fleet.annotate(chosen, {api.DELETE_MACHINE: "yes"})
    assert agree(fleet.scale(2), 2) == first - {chosen.name}

    assert not agree(fleet.edit_template(version="v1.34.4"), 2) & first
    assert {each["spec"]["version"] for each in workers(kube, namespace).values()} == {"v1.34.4"}

    # Only the webhook refuses this, after the templates have been copied.
    fleet.edit_template(version="latest")
    fleet.until(lambda: any("denied the request" in m.doing for m in fleet.machines().values()))
    agree(fleet.scale(0), 0)


def test_deleting_cluster_apis_machine_moves_its_member_first(lab, kube, namespace, simulator):
    racks = [{"name": "a", "nodeSelector": {api.ZONE: "a"}}]
    cluster = Cluster(kube, namespace, timeout=240, interval=0.5)
    cluster.create(datacenter(size=3, racks=racks, machines={"className": "cloud"})).ready()
    cluster.keyspace(dc1=3)
    rack = Fleet(kube, namespace, "demo-dc1-a", timeout=240)
    doomed = min(agree(rack, 3))
    simulator.reset_most_down()

    # With both installed, this plain name means Cluster API's Machine.
    said = kubectl(
        lab, "delete", "machine", doomed, "--namespace", namespace, "--wait=false"
    ).stdout
    assert said.startswith("machine.cluster.x-k8s.io")
    cluster.until(lambda: doomed not in workers(kube, namespace))
    assert doomed not in agree(rack, 3)
    cluster.idle()
    assert (simulator.violations(), simulator.most_down()) == ([], 1)
    assert simulator.ring().keyspaces["shop"].empty_replicas == []
