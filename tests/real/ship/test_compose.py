"""docker-compose.yml on a real Docker engine, with the lab in place of k3s and without Grafana."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection

import pytest
import yaml

from services.lab.errors import LabError
from services.lab.network import outside
from services.lab.state import free_ports
from shared.api.kinds import LEASE
from shared.api.services import SERVICES
from tests.support.cluster import Cluster
from tests.support.ship_chart import CHECKOUT
from tests.support.ship_docker import Docker, Parts
from tests.support.waiting import eventually

# Exclusive because loading an image fails if another test kills a node meanwhile.
pytestmark = [pytest.mark.long, pytest.mark.exclusive, pytest.mark.timeout(900)]

IMAGE = "ringkeeper.local/ringkeeper:compose"


@pytest.fixture(scope="module")
def parts():
    with outside():
        return Parts()


@pytest.fixture
def docker(parts, tmp_path_factory):
    with Docker(parts, tmp_path_factory.mktemp("docker"), own_network=False) as docker:
        yield docker


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        assert answer.status == 200
        return answer.read().decode()


def test_compose_brings_a_cluster_to_ready(lab, kube, namespace, parts, docker, tmp_path, measured):
    (port,) = free_ports(1)
    env = {
        "RINGKEEPER_IMAGE": IMAGE,
        "RINGKEEPER_KUBECONFIG": str(lab.kubeconfig),
        "RINGKEEPER_NAMESPACES": namespace,
        "RINGKEEPER_NAMESPACE": namespace,
        "PROMETHEUS_PORT": str(port),
    }
    mirrored = {"services": {"setup": {"build": {"network": "host", "args": docker.build_args}}}}
    (tmp_path / "mirror.yml").write_text(yaml.safe_dump(mirrored))
    files = ("docker-compose.yml", "deploy/compose/own-cluster.yml", tmp_path / "mirror.yml")

    def compose(*arguments, files=files):
        options = (f"--file={each}" for each in files)
        return docker.compose(*options, *arguments, cwd=CHECKOUT, env=env)

    with_k3s = json.loads(compose("config", "--format=json", files=files[:1]))["services"]
    published = [each for service in with_k3s.values() for each in service.get("ports", ())]
    assert {each["host_ip"] for each in published} == {"127.0.0.1"}

    docker.stand_in_for_bases()
    docker.stand_in_for(with_k3s["nats"]["image"], parts.nats)
    as_nobody = ("RUN install -d -o nobody /prometheus", "WORKDIR /prometheus", "USER nobody")
    docker.stand_in_for(with_k3s["prometheus"]["image"], parts.prometheus, *as_nobody)
    started = time.monotonic()
    try:
        compose("up", "--detach", "--wait", "--wait-timeout=240", *SERVICES, "prometheus")
        healthy = time.monotonic()

        # The nodes get the image in the way that k3s does.
        compose(
            "run", "--rm", "--no-deps", f"--volume={tmp_path}:/images", "image", files=files[:1]
        )
        lab.load(tmp_path / "ringkeeper.tar")
        (tmp_path / "ringkeeper.tar").unlink()

        # And this is how k3s's kubeconfig is handed out.
        paths = ("/own/kubeconfig", "/credentials", "/output")
        compose("run", "--rm", "--no-deps", f"--volume={tmp_path}:/output", "setup", *paths)
        assert (tmp_path / "kubeconfig").read_text() == lab.kubeconfig.read_text()
        assert (tmp_path / "kubeconfig").stat().st_mode & 0o077 == 0

        example = yaml.safe_load((CHECKOUT / "deploy/examples/single-node.yaml").read_text())
        cluster = Cluster(kube, namespace, timeout=240).apply(example).ready()
        assert cluster.cql("SELECT release_version FROM system.local")
        assert cluster.pod("demo-dc1-rack1-0")["spec"]["initContainers"][0]["image"] == IMAGE
        assert "<html" in get(8480, "/")

        def ready_services():
            answer = json.loads(get(port, "/api/v1/query?query=ringkeeper_service_ready==1"))
            return {each["metric"]["service"] for each in answer["data"]["result"]}

        eventually(lambda: ready_services() == set(SERVICES))
        assert json.loads(get(port, "/api/v1/rules"))["data"]["groups"]

        compose("stop", "cassandra")
        rival = {"holderIdentity": "another", "renewTime": f"{datetime.now(UTC):%FT%T.%fZ}"}
        kube.patch(LEASE, "ringkeeper-cassandra", {"spec": rival}, namespace)
        with pytest.raises(LabError, match="already serves this cluster: another holds"):
            compose("run", "--rm", "--no-deps", "setup")
        kube.delete(LEASE, "ringkeeper-cassandra", namespace)
        measured(f"built and healthy in {healthy - started:.0f} s")
    except BaseException:
        print(compose("ps", "--all"), compose("logs", "--tail=8"))
        raise
    finally:
        compose("down", "--volumes")
