"""One ring on real nodes under a Helm release, then under the plain manifests, in order."""

import json
import os
import re
import secrets
import shutil
import signal
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
import yaml

from services.lab import images, python_layers
from services.lab.client import NAMESPACE
from services.lab.commands import run
from services.lab.network import outside
from services.watcher.bindings import BOUND_BY
from shared.api import kinds, labels
from shared.api.kinds import CRD
from shared.api.monitoring import ROLE_BINDING
from shared.api.objects import annotations_of, labels_of, name_of, uid_of
from shared.api.services import SERVICES
from tests.support.cluster import Cluster, datacenter
from tests.support.labs import fresh_namespace
from tests.support.ship_chart import CHECKOUT, copy_of_chart, helm, kubectl
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.exclusive, pytest.mark.timeout(900)]

RESTRICTED = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
CLUSTERS = "k8ssandras.k8ssandra.k8ssandra.io"
OLD_DESCRIPTION, DESCRIPTION = "As an earlier release described it", "An Apache Cassandra cluster"


class Release:
    def __init__(self, lab, namespace):
        self.lab = lab
        self.namespace = namespace
        self.failed = False

    def helm(self, *arguments, values=None):
        where = ("--namespace", self.namespace)
        return helm(*arguments, *where, values=values, kubeconfig=self.lab.kubeconfig)

    def deploy(self, verb, chart, image, *options):
        repository, _, tag = image.rpartition(":")
        values = {"image": {"repository": repository, "tag": tag}, "nats": {"replicas": 3}}
        self.helm(verb, "ringkeeper", chart, "--wait", "--timeout=5m", *options, values=values)

    def pods(self, component=None):
        selector = {labels.COMPONENT: component} if component else None
        return self.lab.kube.list(kinds.POD, self.namespace, labels=selector)

    def leader(self, service):
        if service != "nats":
            lease = self.lab.kube.get(kinds.LEASE, f"ringkeeper-{service}", self.namespace)
            return lease["spec"]["holderIdentity"]
        address = self.pods("nats")[0]["status"]["podIP"]
        with closing(HTTPConnection(address, 8222, timeout=10)) as monitor:
            monitor.request("GET", "/jsz?streams=true")
            (stream,) = json.load(monitor.getresponse())["account_details"][0]["stream_detail"]
        assert len(stream["cluster"]["replicas"]) == 2
        return stream["cluster"]["leader"]

    def kill(self, pod):
        """As if its machine had died: no clean stop, and no restart in the same pod."""
        killed = 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                env = (process / "environ").read_bytes()
                if (
                    f"HOSTNAME={pod}".encode() in env.split(b"\0")
                    and self.namespace.encode() in env
                ):
                    os.kill(int(process.name), signal.SIGKILL)
                    killed += 1
        assert killed, f"{pod} has no process"
        self.lab.kube.delete(kinds.POD, pod, self.namespace, grace=0)

    def logs(self, *options):
        selector = "--selector=app.kubernetes.io/name=ringkeeper"
        command = ("logs", "--namespace", self.namespace, selector, "--prefix", "--ignore-errors")
        return kubectl(self.lab, *command, *options).stdout

    def show(self):
        print(kubectl(self.lab, "get", "--namespace", self.namespace, "pods,leases").stdout)
        warnings = ("--field-selector=type=Warning", "--namespace", self.namespace)
        print(kubectl(self.lab, "get", "events", *warnings).stdout[-4000:])
        print(self.logs("--tail=25"))


@pytest.fixture(scope="module")
def rebuilt_image(lab, tmp_path_factory):
    """From changed source, including the script that the init container gives to members."""
    source = tmp_path_factory.mktemp("source")
    for package in python_layers.PACKAGES:
        shutil.copytree(CHECKOUT / package, source / package)
    with (source / "services/cassandra/node/start.sh").open("a") as script:
        script.write("# A later release.\n")
    with outside(), pytest.MonkeyPatch.context() as patch:
        lab.add_image("nats")
        patch.setattr(python_layers, "SOURCE_ROOT", source)
        built = images.build(())
    lab.load(built.small)
    return built.helper


@pytest.fixture(scope="module")
def release(lab, kube, rebuilt_image):
    with fresh_namespace(kube) as namespace:
        kube.patch(NAMESPACE, namespace, RESTRICTED)
        yield (release := Release(lab, namespace))
        release.helm("uninstall", "ringkeeper", "--ignore-not-found")
        kubectl(lab, "delete", "leases", "--all", "--namespace", namespace)


@pytest.fixture(scope="module")
def cluster(kube, release):
    with fresh_namespace(kube) as namespace:
        kube.patch(NAMESPACE, namespace, RESTRICTED)
        yield Cluster(kube, namespace, timeout=300)
        release.helm("uninstall", "ringkeeper", "--ignore-not-found", "--wait")


@pytest.fixture
def plain(lab, rebuilt_image, request):
    """Installed by the commands of docs/install.md, with the lab's image for the registry's."""
    section = (CHECKOUT / "docs/install.md").read_text().split("## Plain manifests\n")[1]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    script, replaced = re.subn(r"registry\.example\.com/[^|]*", rebuilt_image, script)
    assert replaced == 1
    command, environment = lab.command(["bash", "-eo", "pipefail", "-c", script])
    installed, failed = Release(lab, "ringkeeper"), request.session.testsfailed
    try:
        run(*command, cwd=CHECKOUT, env=environment)
        yield installed
        if request.session.testsfailed > failed:
            installed.show()
    finally:
        manifests = CHECKOUT / "deploy/manifests"
        kubectl(lab, "delete", "--ignore-not-found", "--filename", manifests)


@pytest.fixture(autouse=True)
def _show_pods_on_failure(release, request):
    if release.failed:
        pytest.skip("an earlier step in the release's life failed")
    failed = request.session.testsfailed
    yield
    if request.session.testsfailed > failed:
        release.failed = True
        release.show()


def carry_out_an_edit(cluster):
    """It passes through the watcher, NATS, the cassandra service and the aggregator."""
    mark = secrets.token_hex(4)
    cluster.edit(serviceMetadata={"annotations": {"test/mark": mark}})
    cluster.until(
        lambda: annotations_of(cluster.children(kinds.SERVICE)["demo-dc1"])["test/mark"] == mark
    )
    cluster.until(cluster.status)


def members(cluster):
    return {
        name: (uid_of(pod), [each["restartCount"] for each in pod["status"]["containerStatuses"]])
        for name, pod in cluster.children(kinds.POD).items()
    }


def bound_accounts(cluster, release):
    bound = cluster.kube.list(ROLE_BINDING, cluster.namespace, labels={BOUND_BY: release.namespace})
    return {each["subjects"][0]["name"] for each in bound}


def assert_in_charge(release, cluster, accounts, before):
    """These accounts do the work, and taking it over has restarted no member."""
    carry_out_an_edit(cluster)
    cluster.until(lambda: bound_accounts(cluster, release) == accounts)
    assert members(cluster.idle()) == before
    assert not cluster.history("Restart")
    assert "permissions violation" not in release.logs("--tail=-1").lower()


def description(kube):
    (version,) = kube.get(CRD, CLUSTERS)["spec"]["versions"]
    return version["schema"]["openAPIV3Schema"]["description"]


def test_install_brings_a_ring_to_ready(lab, kube, release, cluster, tmp_path, measured):
    chart = copy_of_chart(tmp_path / "chart")
    crds = chart / "files/crds/ringkeeper.yaml"
    crds.write_text(crds.read_text().replace(DESCRIPTION, OLD_DESCRIPTION))
    started = time.monotonic()
    # The lab has applied the CRDs already.
    release.deploy(
        "install", chart, lab.state.helper_image, "--take-ownership", "--force-conflicts"
    )
    installed = time.monotonic()
    assert description(kube).startswith(OLD_DESCRIPTION)
    for service in SERVICES:
        accounts = [pod["spec"]["serviceAccountName"] for pod in release.pods(service)]
        assert accounts == [f"ringkeeper-{service}"] * 2
    example = yaml.safe_load((CHECKOUT / "deploy/examples/single-node.yaml").read_text())
    cluster.apply(example).ready()
    measured(f"install {installed - started:.0f} s, ring {time.monotonic() - installed:.0f} s")


def test_a_scale_up_outlives_its_leaders_and_a_nats_server(release, cluster, measured):
    cluster.edit(datacenter(size=3)).operating("Join")
    for service in ("cassandra", "watcher", "nats"):
        victim = eventually(lambda service=service: release.leader(service))
        assert not cluster.status()["ready"]
        release.kill(victim)
        killed = time.monotonic()
        carry_out_an_edit(cluster)
        measured(f"killing {victim} stalled work for {time.monotonic() - killed:.1f} s")
        assert service == "nats" or release.leader(service) != victim
    cluster.idle()
    assert len(cluster.cql("SELECT peer FROM system.peers")) == 2
    assert [each.outcome for each in cluster.history("Join")] == ["Succeeded"] * 2
    logs = release.logs("--tail=-1").lower()
    assert "forbidden" not in logs
    assert "permissions violation" not in logs


def test_upgrade_updates_the_crds_and_restarts_no_member(
    kube, release, cluster, rebuilt_image, tmp_path
):
    before, bus = members(cluster), {uid_of(pod) for pod in release.pods("nats")}
    passwords = kube.get(kinds.SECRET, "ringkeeper-nats", release.namespace)["data"]
    release.deploy("upgrade", copy_of_chart(tmp_path / "chart"), rebuilt_image)
    for service in SERVICES:
        eventually(
            lambda service=service: (
                {pod["spec"]["containers"][0]["image"] for pod in release.pods(service)}
                == {rebuilt_image}
            )
        )
    carry_out_an_edit(cluster)
    assert members(cluster.idle()) == before
    assert not cluster.history("Restart")
    assert description(kube).startswith(DESCRIPTION)
    assert kube.get(kinds.SECRET, "ringkeeper-nats", release.namespace)["data"] == passwords
    assert {uid_of(pod) for pod in release.pods("nats")} == bus


def test_three_nats_servers_roll_to_a_setting_that_splits_them(
    release, cluster, rebuilt_image, tmp_path
):
    chart = copy_of_chart(tmp_path / "chart")
    release.deploy("upgrade", chart, rebuilt_image, "--set=nats.tls.enabled=false")
    carry_out_an_edit(cluster)
    cluster.ready()


def test_a_single_process_takes_over(release, cluster, tmp_path):
    before, chart = members(cluster), copy_of_chart(tmp_path / "chart")
    values = ("--reset-then-reuse-values", "--set=singleProcess=true,replicas=1")
    release.helm("upgrade", "ringkeeper", chart, *values, "--wait", "--timeout=5m")
    cluster.until(
        lambda: {labels_of(pod)[labels.COMPONENT] for pod in release.pods()} == {"all", "nats"}
    )
    assert_in_charge(release, cluster, {"ringkeeper-all"}, before)


def test_uninstall_leaves_the_ring_running(kube, release, cluster):
    before = members(cluster)
    release.helm("uninstall", "ringkeeper", "--wait")
    eventually(lambda: not release.pods(), timeout=120)
    assert "deletionTimestamp" not in kube.get(CRD, CLUSTERS)["metadata"]
    assert name_of(cluster.get()) == "demo"
    assert members(cluster) == before
    assert len(cluster.cql("SELECT peer FROM system.peers")) == len(before) - 1


def test_the_plain_manifests_take_over(cluster, request):
    before = members(cluster)
    plain = request.getfixturevalue("plain")
    assert_in_charge(plain, cluster, {"ringkeeper-cassandra", "ringkeeper-watcher"}, before)
