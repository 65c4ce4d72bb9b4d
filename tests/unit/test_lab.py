"""The lab's guards that need no cluster."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network
from itertools import combinations
from pathlib import Path

import pytest
import yaml

from services.lab import cache, credentials, host, maven, network, node_config
from services.lab.addresses import SITES, Addresses, IpFamily
from services.lab.errors import LabError
from services.lab.lab import Lab
from services.lab.nodes import parse_label, parse_taint
from services.lab.processes import Processes
from services.lab.state import State
from tests.support.lab_checks import alive, processes_of
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RINGKEEPER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def processes(tmp_path):
    for folder in ("logs", "pids"):
        (tmp_path / folder).mkdir()
    processes = Processes(tmp_path, cache.fingerprint(tmp_path))
    yield processes
    processes.kill()


def test_a_failed_build_leaves_no_cache_entry():
    def fail(folder):
        (folder / "half").touch()
        raise LabError("interrupted")

    with pytest.raises(LabError):
        cache.entry("tool", fail)
    built = cache.entry("tool", lambda folder: (folder / "whole").touch())
    assert [path.name for path in built.iterdir()] == ["whole"]


def test_concurrent_users_build_an_entry_once():
    builds = []

    def build(folder):
        builds.append(folder)
        subprocess.run(["sleep", "0.1"], check=True)

    with ThreadPoolExecutor(6) as pool:
        results = set(pool.map(lambda _: cache.entry("tool", build), range(6)))
    assert len(builds) == len(results) == 1


def test_an_agent_with_another_checksum_is_refused(monkeypatch):
    def download(*arguments):
        (Path(arguments[-1].partition("=")[2]) / "agent.jar").write_text("something else")

    monkeypatch.setattr(maven, "run_maven", download)
    with pytest.raises(LabError, match="is pinned"):
        maven.agents()


def test_a_recycled_pid_is_not_signalled(processes):
    with subprocess.Popen(["sleep", "60"]) as stranger:
        try:
            processes.start("etcd", ["sleep", "60"])
            record = processes.directory / "pids/etcd"
            boot = record.read_text().split()[1].partition(":")[0]
            record.write_text(f"{stranger.pid} {boot}:1")
            processes.kill()
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_unrecorded_processes_and_detached_children_are_ended(processes):
    processes.start("etcd", ["sh", "-c", "setsid sleep 60 & sleep 60 & wait"])
    started = eventually(lambda: len(found := processes_of(processes.lab_id)) == 3 and found)
    (processes.directory / "pids/etcd").unlink()
    processes.kill()
    assert not alive(started)


def test_killing_one_process_spares_one_with_a_longer_name(processes):
    processes.start("node.a", ["sleep", "60"])
    processes.start("node.ab", ["sleep", "60"])
    processes.kill("node.a")
    assert not processes.pid("node.a")
    assert processes.pid("node.ab")


def test_an_early_exit_is_reported_with_its_log(processes):
    processes.start("etcd", ["sh", "-c", "echo address in use"])
    with pytest.raises(LabError, match=r"(?s)etcd exited.*address in use"):
        processes.wait_until("etcd", lambda: False)


@pytest.mark.parametrize("name", ["notes.txt", "lab.json"])
def test_a_directory_that_is_no_lab_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"id": "mine"}')
    with pytest.raises(LabError, match=str(tmp_path)):
        Lab(tmp_path).down()
    with pytest.raises(LabError, match=str(tmp_path)):
        Lab(tmp_path).up(simulate=True)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_down_without_a_lab_does_nothing(tmp_path):
    Lab(tmp_path / "absent").down()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("version", ["5.0", "3.11.4", "../5.0.6", "5.0.6</version>"])
def test_a_bad_cassandra_version_is_refused_before_anything_starts(tmp_path, version):
    with pytest.raises(LabError, match="not a Cassandra"):
        Lab(tmp_path / "lab").up(cassandra=[version])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("family", "versions"), [("ipv4", [4]), ("ipv6", [6]), ("dual", [4, 6]), ("dual-ipv6", [6, 4])]
)
def test_a_node_has_the_labs_families_and_no_other(tmp_path, family, versions):
    family, slot = IpFamily(family), network.SLOTS[-1]
    node_config.write(
        tmp_path, addresses=Addresses(family), slot=slot, runtime=tmp_path, authority=tmp_path
    )
    plugin, _ = json.loads((tmp_path / "cni/lab.conflist").read_text())["plugins"]
    subnets = [ip_network(each["subnet"]) for (each,) in plugin["ipam"]["ranges"]]
    assert [each.version for each in subnets] == versions
    for subnet, ranges in zip(subnets, Addresses(family).ranges, strict=True):
        assert subnet.subnet_of(ip_network(ranges.pods))
    kubelet = yaml.safe_load((tmp_path / "kubelet.yaml").read_text())
    primary = (kubelet["address"], *kubelet["clusterDNS"])
    assert {ip_address(each).version for each in primary} == {versions[0]}
    script = (tmp_path / "network.sh").read_text()
    assert {each for each in (4, 6) if f"/ipv{each}/" in script} == set(versions)


def test_nodes_of_an_ipv6_lab_get_a_usable_url(tmp_path):
    state = State.new(simulated=False, listeners=["apiserver"], ip_family=IpFamily.IPV6)
    credentials.write(tmp_path, state)
    (cluster,) = yaml.safe_load((tmp_path / "pki/node.kubeconfig").read_text())["clusters"]
    assert cluster["cluster"]["server"] == f"https://[fd00:77::1]:{state.ports['apiserver']}"


def test_simulated_nodes_refuse_ipv6_before_anything_starts(tmp_path):
    with pytest.raises(LabError, match="needs real nodes"):
        Lab(tmp_path / "lab").up(simulate=True, ip_family=IpFamily.IPV6)
    assert not list(tmp_path.iterdir())


def test_a_lab_keeps_its_family(tmp_path, monkeypatch):
    for check in ("require", "require_family"):  # both need root
        monkeypatch.setattr(host, check, lambda *_, **__: None)
    State.new(simulated=False, listeners=[], ip_family=IpFamily.IPV6).write(tmp_path)
    with pytest.raises(LabError, match="is ipv6; take it down first"):
        Lab(tmp_path).up(ip_family=IpFamily.DUAL)


def test_no_two_sites_share_an_address_of_a_node_or_a_pod():
    every = [each for site in SITES for each in Addresses(IpFamily.DUAL, site).ranges]
    networks = [ip_network(text) for each in every for text in (each.nodes, each.pods)]
    networks += {ip_network(each.services) for each in every}
    assert not [(a, b) for a, b in combinations(networks, 2) if a.overlaps(b)]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"site": 0}, "between 1 and 9"), ({"site": 2, "simulate": True}, "needs real nodes")],
)
def test_a_bad_site_is_refused_before_anything_starts(tmp_path, options, words):
    with pytest.raises(LabError, match=words):
        Lab(tmp_path / "lab").up(**options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"site": 1}, "both labs are site 1"),
        ({"simulated": True}, "has simulated nodes"),
        ({"ip_family": IpFamily.IPV6}, "one lab is ipv4 and the other ipv6"),
        ({}, "network is gone"),
    ],
)
def test_labs_that_do_not_fit_are_not_linked(tmp_path_factory, fields, words):
    here, there = tmp_path_factory.mktemp("here"), tmp_path_factory.mktemp("there")
    State.new(simulated=False, listeners=[]).write(here)
    State.new(**{"simulated": False, "listeners": [], "site": 2} | fields).write(there)
    with pytest.raises(LabError, match=words):
        Lab(here).link(Lab(there))


def test_labels_and_taints_are_spelled_as_for_kubectl():
    assert parse_label("example.org/pool=") == ("example.org/pool", "")
    assert parse_taint("a=b:NoSchedule") == {"key": "a", "value": "b", "effect": "NoSchedule"}
    assert parse_taint("a:NoExecute") == {"key": "a", "effect": "NoExecute"}
    with pytest.raises(LabError, match="KEY=VALUE"):
        parse_label("pool")
    with pytest.raises(LabError, match="EFFECT"):
        parse_taint("a=b:Never")
