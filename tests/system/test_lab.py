"""The lab with simulated nodes."""

import http.client
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from services.lab.client import is_ready
from services.lab.lab import Lab
from shared.api.kinds import CLAIM, NODE, POD, VOLUME
from shared.api.machines import ZONE
from shared.api.objects import has_condition
from shared.api.services import SERVICES
from tests.support.lab_checks import alive, claim, lab_command, pod, processes_of


def test_three_ready_nodes_stand_in_three_zones(kube):
    nodes = [kube.get(NODE, f"node-{number}") for number in (1, 2, 3)]
    assert [node["metadata"]["labels"][ZONE] for node in nodes] == ["a", "b", "c"]
    assert all(has_condition(node, "Ready") for node in nodes)


def test_a_volume_is_made_on_its_pods_node_grows_and_goes(kube, namespace, eventually):
    kube.create(CLAIM, claim("data"), namespace)
    kube.create(POD, pod("user", node="node-2", claim="data"), namespace)
    eventually(lambda: kube.get(CLAIM, "data", namespace)["status"]["phase"] == "Bound")
    volume = kube.get(CLAIM, "data", namespace)["spec"]["volumeName"]
    (term,) = kube.get(VOLUME, volume)["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    assert term["matchExpressions"][0]["values"] == ["node-2"]

    kube.patch(CLAIM, "data", claim("data", "2Gi"), namespace)
    eventually(lambda: kube.get(CLAIM, "data", namespace)["status"]["capacity"]["storage"] == "2Gi")
    assert kube.get(VOLUME, volume)["spec"]["capacity"]["storage"] == "2Gi"

    kube.delete(POD, "user", namespace)
    kube.delete(CLAIM, "data", namespace)
    eventually(lambda: not kube.find(VOLUME, volume))


def test_nothing_is_open_without_credentials(lab, kube):
    ports = lab.state.ports
    assert lab.directory.stat().st_mode & 0o077 == 0
    with socket.create_connection(("127.0.0.1", ports["nats"])) as nats, nats.makefile() as lines:
        nats.sendall(b"CONNECT {}\r\nPING\r\n")
        lines.readline()
        assert "Authorization Violation" in lines.readline()

    def status(name, path):
        connection = http.client.HTTPSConnection("127.0.0.1", ports[name], context=kube.tls)
        with closing(connection):
            connection.request("GET", path)
            return connection.getresponse().status

    assert status("apiserver", "/api/v1/secrets") == 403
    with pytest.raises((ssl.SSLError, ConnectionError)):
        status("etcd", "/version")


def test_exec_brings_kubectl_and_helm_and_passes_on_the_exit_code(lab):
    script = "kubectl get node node-1 -o name; helm list; exit 7"
    done = lab_command(lab.directory, "exec", "--", "sh", "-ec", script, check=False)
    assert (done.stdout.splitlines()[0], done.returncode) == ("node/node-1", 7)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["node", "kill", "../pki"], "node name"),
        (["node", "add", "spare", "--label", "not a key=x"], "metadata.labels"),
        (["stop", "wacher"], "watcher"),
        (["stop", "etcd", "--wipe"], "only nats"),
        (["exec", "no-such-program"], "not found"),
        (["load", "image.tar"], "simulated"),
    ],
)
def test_bad_input_is_refused_with_its_cause(lab, arguments, cause):
    done = lab_command(lab.directory, *arguments, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert cause in done.stderr


@pytest.mark.exclusive
def test_adding_and_killing_a_node_may_be_repeated_concurrently(lab, kube, namespace, eventually):
    def thrice(*arguments):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: lab_command(lab.directory, "node", *arguments), range(3)))

    taint = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
    try:
        thrice("add", "spare", "--label", "pool=db", "--taint", "dedicated=db:NoSchedule")
        node = kube.get(NODE, "spare")
        assert (node["metadata"]["labels"]["pool"], node["spec"]["taints"]) == ("db", [taint])
        kube.create(POD, pod("guest", node="spare"), namespace)
        eventually(lambda: kube.get(POD, "guest", namespace)["status"]["phase"] == "Running")
    finally:
        thrice("kill", "spare")
    assert not kube.find(NODE, "spare")
    assert not kube.find(POD, "guest", namespace)


@pytest.mark.exclusive
def test_a_lab_survives_restarts_and_leaves_nothing_after_a_crash(tmp_path, eventually):
    lab = Lab(tmp_path / "a lab")
    try:
        lab_command(lab.directory, "up", "--simulate", "--nodes", "1")
        ports, node = lab.state.ports, lab.kube.get(NODE, "node-1")
        assert all(is_ready(ports[name]) for name in SERVICES)

        lab_command(lab.directory, "stop", "watcher")
        lab_command(lab.directory, "stop", "nats", "--wipe")
        assert not is_ready(ports["watcher"])
        assert not lab.nats.is_ready()
        assert not lab.nats.directory.exists()
        lab.stop("apiserver")
        lab.stop("etcd")
        lab_command(lab.directory, "start", "nats")
        lab.up(simulate=True, nodes=1)
        assert lab.kube.get(NODE, "node-1")["metadata"]["uid"] == node["metadata"]["uid"]
        assert is_ready(ports["watcher"])

        started = processes_of(lab.state.id)
        for record in (lab.directory / "pids").iterdir():
            record.write_text("")
    finally:
        lab_command(lab.directory, "down")
    assert len(started) > len(SERVICES)
    assert not alive(started)
    assert not lab.directory.exists()
