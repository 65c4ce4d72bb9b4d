"""docs/adopt.md, as written, on rings laid out as cass-operator and as Bitnami lay them out."""

import asyncio
import os
import re
import shlex
import signal
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from services.cli.adoption import quiet_period
from services.cli.adoption.kinds import DATACENTER
from shared.api import kinds, names, node
from shared.api.kinds import Kind
from shared.api.objects import annotations_of, has_condition, name_of, uid_of
from shared.cql.client import Consistency, CqlError, connect
from shared.cql.credentials import Credentials
from shared.workloads.pods import is_ready
from tests.support import old_cassandra, old_rings
from tests.support.cluster import Cluster
from tests.support.console import ringkeeper
from tests.support.forked_console import killed_after_a_step
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.exclusive, pytest.mark.timeout(3000)]

PAGE = (Path(__file__).parents[2] / "docs/adopt.md").read_text()
CHECK, ADOPT, FORGET, TAKE_BACK = re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
DEFAULT, APP = Credentials("cassandra", "cassandra"), Credentials("app", "secret")
SLICES = Kind("EndpointSlice", "discovery.k8s.io/v1", "endpointslices")
QUICK = {
    "resources": {"requests": {"cpu": "100m", "memory": "768Mi"}},
    "config": {
        "cassandraYaml": old_cassandra.PATIENT,
        "jvmOptions": {"additionalOptions": old_cassandra.OPTIONS},
    },
}


def cql(address, login, *statements, level=Consistency.LOCAL_QUORUM):
    async def run():
        async with connect(address, node.CQL_PORT, login) as session:
            return [await session.execute(each, consistency=level) for each in statements]

    return asyncio.run(run())[-1]


class Ring:
    def __init__(self, lab, namespace, folder, layout):
        self.lab, self.kube, self.namespace = lab, lab.kube, namespace
        self.folder, self.layout = folder, layout
        self.cluster = Cluster(lab.kube, namespace, "shop", timeout=480)
        self.environment = os.environ | lab.environment()
        (folder / "quick.yaml").write_text(yaml.safe_dump({"spec": {"cassandra": QUICK}}))
        self.patch = "--patch", str(folder / "quick.yaml")

    def create(self, kind, obj):
        return self.kube.create(kind, obj, self.namespace)

    def all(self, kind):
        return {name_of(each): each for each in self.kube.list(kind, self.namespace)}

    def served(self):
        """The addresses behind the clients' Service."""
        selector = {"kubernetes.io/service-name": self.layout.service}
        slices = self.kube.list(SLICES, self.namespace, labels=selector)
        found = (each for one in slices for each in one.get("endpoints") or ())
        return sorted(each["addresses"][0] for each in found if each["conditions"]["ready"])

    def whole(self):
        return eventually(lambda: len(found := self.served()) == 3 and found, timeout=600)

    def host_ids(self):
        query = "SELECT host_id FROM system.local"
        return {cql(each, self.layout.login, query)[0]["host_id"] for each in self.whole()}

    def volumes(self):
        """Of each bound claim, with its reclaim policy."""
        claims = (
            each for each in self.all(kinds.CLAIM).values() if each["status"]["phase"] == "Bound"
        )
        found = (self.kube.get(kinds.VOLUME, each["spec"]["volumeName"]) for each in claims)
        return {uid_of(each): each["spec"]["persistentVolumeReclaimPolicy"] for each in found}

    def kubectl(self, *arguments):
        command = [self.lab.directory / "bin/kubectl", "-n", self.namespace, *arguments]
        return subprocess.check_output(command, env=self.environment, text=True, timeout=600)

    def arguments(self, line):
        """Of a line of the recipe, for this ring."""
        words = shlex.split(line.replace("cassandradatacenter/dc1", self.layout.source))[1:]
        return [*words, "-n", self.namespace]

    def check(self):
        """The refusal, or None."""
        (line,) = (each for each in CHECK.splitlines() if self.layout.source in each)
        arguments = [*self.arguments(line), *self.patch]
        with killed_after_a_step(arguments, self.lab.environment()) as (run, lines):
            print(said := lines.read(), flush=True)
            run.join()
        assert run.exitcode == said.startswith("error: this ring cannot be adopted")
        return said if run.exitcode else None

    def fill(self):
        """Leaves system_auth as Cassandra makes it."""
        address, login = self.whole()[0], self.layout.login

        def has_formed():
            with suppress(CqlError):
                return len(cql(address, DEFAULT, "SELECT peer FROM system.peers_v2")) == 2

        eventually(has_formed, interval=1)
        assert "refuses the login" in self.check()
        replication = {"class": "NetworkTopologyStrategy", self.layout.datacenter: 3}
        for statement in (
            f"CREATE KEYSPACE IF NOT EXISTS shop WITH replication = {replication}",
            "CREATE TABLE IF NOT EXISTS shop.items (id int PRIMARY KEY)",
            "CREATE ROLE IF NOT EXISTS app WITH LOGIN = true AND PASSWORD = 'secret'",
            "GRANT ALL ON KEYSPACE shop TO app",
            f"CREATE ROLE IF NOT EXISTS '{login.username}' WITH SUPERUSER = true AND LOGIN = true",
            f"ALTER ROLE '{login.username}' WITH PASSWORD = '{login.password}'",
        ):
            self.insist(statement)

    def insist(self, statement):
        """On a busy machine a statement can time out, even one that changed the password."""

        def run():
            for login in (DEFAULT, self.layout.login):
                with suppress(CqlError, TimeoutError):
                    cql(self.whole()[0], login, statement)
                    return True
            return False

        eventually(run, timeout=300, interval=2)

    def follow_refusals(self):
        for _ in range(10):
            if (refusal := self.check()) is None:
                assert not self.all(kinds.K8SSANDRA)
                return
            if not (statement := re.search(r"ALTER KEYSPACE.*?;", refusal)):
                time.sleep(3)  # the members cache logins, and gossip their schemas
                continue
            self.insist(statement[0])
            time.sleep(3)
            for pod in self.layout.pods:
                repair = "/opt/cassandra/bin/nodetool", "repair", "--full", "-pr", "system_auth"
                self.kubectl("exec", pod, "-c", "cassandra", "--", *repair)
        raise AssertionError(refusal)

    def run_and_kill(self, line, until=None):
        """Runs the command again and again, and kills it as soon as it has taken a step."""
        arguments = [*self.arguments(line), *self.patch, "--yes", "--timeout", "8m"]
        while True:
            with killed_after_a_step(arguments, self.lab.environment()) as (run, lines):
                for said in lines:
                    if not re.match(r" +\d+\. |Ring |Note: |This has begun", said):
                        print(time.strftime("%X"), said, end="", flush=True)
                run.join()
            assert run.exitcode in (0, -signal.SIGKILL)
            if run.exitcode == 0 or (until and said.startswith(until)):
                return

    def adopt_and_verify(self, load, host_ids, volumes):
        adopt, wait, save = ADOPT.splitlines()
        self.run_and_kill(adopt)
        ringkeeper(*self.arguments(wait), "--timeout", "5m", lab=self.lab)
        saved = self.folder / "shop.yaml"
        saved.write_text(self.kubectl(*shlex.split(save.partition(">")[0])[1:]))
        ringkeeper("validate", "-f", saved)
        self.kubectl(*shlex.split(FORGET)[1:])
        assert self.host_ids() == host_ids
        assert self.volumes() == volumes
        assert self.whole() == sorted(self.cluster.addresses)
        pods = self.all(kinds.POD)
        assert pods.keys() == self.cluster.record().local_members.keys()
        assert self.all(kinds.CLAIM).keys() == set(map(names.claim_name, pods))
        assert self.all(kinds.BUDGET).keys() == {"shop"}
        for name in pods:
            log = self.kubectl("logs", name)
            assert "starting the member that this volume holds" in log
            assert "Starting to bootstrap" not in log

    def assert_nothing_lost(self, load):
        assert load.failures == []
        for address in self.whole():
            stored = cql(address, APP, "SELECT id FROM shop.items")
            assert sorted(each["id"] for each in stored) == load.acknowledged
        assert load.coordinators >= set(self.whole()), "The driver has not found every member."


def test_cass_operators_ring_is_taken_back_and_then_adopted(lab, kube, namespace, stack, tmp_path):
    ring = Ring(lab, namespace, tmp_path, layout := old_rings.CassOperator())
    kube.apply(kinds.CRD, definition := old_rings.definition(DATACENTER))
    eventually(lambda: has_condition(kube.get(kinds.CRD, name_of(definition)), "Established"))
    newest = {"storage_compatibility_mode": "NONE", "uuid_sstable_identifiers_enabled": True}
    ring.create(kinds.CONFIG_MAP, old_cassandra.files(layout, **newest))
    layout.install(ring.create, old_cassandra.program(waits_to_be_told=True))
    seed = {"metadata": {"labels": {f"{old_rings.PREFIX}/seed-node": "true"}}}
    eventually(lambda: kube.patch(kinds.POD, layout.pods[0], seed, namespace))
    for pod in layout.pods:  # as the operator does
        address = eventually(lambda pod=pod: ring.cluster.pod(pod)["status"]["podIP"])
        start = f"http://{address}:8080/api/v0/lifecycle/start"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        eventually(lambda start=start, direct=direct: _posts(direct, start))
    stack.start("watcher", "aggregator", "cassandra")
    ring.fill()
    take_back_and_adopt(ring)


def take_back_and_adopt(ring):
    layout = ring.layout
    ring.follow_refusals()
    host_ids, volumes = ring.host_ids(), ring.volumes()
    before = {kind: ring.all(kind).keys() for kind in (kinds.SECRET, kinds.BUDGET, kinds.CLAIM)}

    with old_cassandra.Load(ring.whole(), layout.datacenter, APP) as load:
        ring.run_and_kill(ADOPT.splitlines()[0], until="Start shop-dc1-r1-0")
        ring.cluster.reports("Adopting", "1 of 3 members have moved")
        assert set(ring.volumes().values()) == {"Retain"}
        assert ring.host_ids() == host_ids

        # No command runs, and nor does its operator.
        eventually(lambda: load.coordinators >= set(ring.whole()))
        old = uid_of(ring.cluster.pod(layout.pods[2]))
        ring.cluster.delete_pod(layout.pods[2])
        eventually(
            lambda: uid_of(pod := ring.cluster.pod(layout.pods[2])) != old and is_ready(pod), 400
        )

        ring.run_and_kill(TAKE_BACK)
        assert ring.all(kinds.POD).keys() == set(layout.pods)
        assert {kind: ring.all(kind).keys() for kind in before} == before
        assert (ring.host_ids(), ring.volumes()) == (host_ids, volumes)
        datacenter = ring.all(DATACENTER)["dc1"]
        assert quiet_period.HELD not in annotations_of(datacenter) and not datacenter.get("status")

        ring.adopt_and_verify(load, host_ids, volumes)
    ring.assert_nothing_lost(load)
    assert not ring.all(DATACENTER)
    assert ring.cluster.superuser == layout.login


def _posts(opener, url):
    with suppress(OSError), opener.open(url, data=b"", timeout=5):
        return True


def test_bitnamis_ring_is_adopted(lab, namespace, stack, tmp_path):
    ring = Ring(lab, namespace, tmp_path, layout := old_rings.Bitnami(pod_management="Parallel"))
    ring.create(kinds.CONFIG_MAP, old_cassandra.files(layout))
    layout.install(ring.create, old_cassandra.program(waits_to_be_told=False))
    stack.start("watcher", "aggregator", "cassandra")
    ring.fill()
    ring.follow_refusals()
    host_ids, volumes = ring.host_ids(), ring.volumes()
    service = ring.all(kinds.SERVICE)[layout.service]["spec"]["clusterIP"]

    with old_cassandra.Load(ring.whole(), layout.datacenter, APP) as load:
        ring.adopt_and_verify(load, host_ids, volumes)
    ring.assert_nothing_lost(load)
    assert ring.all(kinds.SERVICE)[layout.service]["spec"]["clusterIP"] == service
    opens = f": <>/dev/tcp/{layout.service}/9042"
    ring.kubectl("exec", "shop-datacenter1-rack1-0", "--", "bash", "-c", opens)
