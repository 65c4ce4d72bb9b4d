"""docs/join.md, as written, on a Cassandra process that Kubernetes knows nothing of."""

import asyncio
import os
import re
import shlex
import subprocess
import threading
from pathlib import Path

import pytest
import yaml

from services.lab.addresses import Addresses, IpFamily
from shared.api import kinds, names, node
from shared.api.medusa import NETWORK_POLICY
from shared.api.merging import overlay
from shared.api.objects import name_of
from shared.cql.client import Consistency, CqlError, connect
from shared.cql.credentials import Credentials
from tests.support.cluster import Cluster, log_in, quick_start
from tests.support.console import ringkeeper
from tests.support.plain_cassandra import plain_cassandra

pytestmark = [pytest.mark.long, pytest.mark.exclusive, pytest.mark.timeout(1800)]

PAGE = (Path(__file__).parents[2] / "docs/join.md").read_text()
DEFAULT, APP = Credentials("cassandra", "cassandra"), Credentials("app", "secret")
DBA = Credentials("dba", "a long password")
ROWS = 500
# Three JVMs start on a machine that may have two cores.
PATIENT = {"write_request_timeout": "15s", "read_request_timeout": "15s"}


def recipe():
    """The page's blocks, in order, with two members in place of three."""
    text = re.sub(r"(size: |\{shop: |'dc1': )3", r"\g<1>2", PAGE)
    return iter(re.findall(r"^```\w+\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def manifest(block, old):
    """With settings that let Cassandra start quickly."""
    written = yaml.safe_load(block.replace("seed-1.example.com", old.address))
    small = overlay(quick_start()["spec"]["cassandra"], {"config": {"cassandraYaml": PATIENT}})
    written["spec"]["cassandra"] = small | written["spec"]["cassandra"] | {"numTokens": 8}
    return written


class Load:
    """Logs in, writes and reads back at LOCAL_QUORUM on each of `addresses` in turn. No retries."""

    def __init__(self, address):
        self.addresses = [address]
        self.acknowledged = list(range(ROWS))
        self.failures = []
        self.requests = {}  # by address
        self._stop = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        print(f"requests {self.requests}, {len(self.acknowledged)} rows, failures {self.failures}")

    async def _run(self):
        while not self._stop.is_set():
            for address in self.addresses:
                try:
                    async with connect(address, node.CQL_PORT, APP) as session:
                        await self._use(session, address)
                except CqlError as error:
                    self.failures.append(f"{address}: {error}")
                    await asyncio.sleep(1)

    async def _use(self, session, address):
        for _ in range(20):
            key, level = self.acknowledged[-1] + 1, Consistency.LOCAL_QUORUM
            await session.execute(f"INSERT INTO shop.items (id) VALUES ({key})", consistency=level)
            self.acknowledged.append(key)
            earlier = key * 7919 % len(self.acknowledged)
            read = f"SELECT id FROM shop.items WHERE id = {earlier}"
            if not await session.execute(read, consistency=level):
                self.failures.append(f"{address}: row {earlier} is missing")
            self.requests[address] = self.requests.get(address, 0) + 2
            await asyncio.sleep(0.1)


@pytest.fixture
def old(tmp_path):
    address = Addresses(IpFamily.IPV4).primary.hub
    options = quick_start()["spec"]["cassandra"]["config"]["jvmOptions"]["additionalOptions"]
    settings = {"cluster_name": "Shop", "num_tokens": 256, **PATIENT}
    with plain_cassandra(tmp_path / "old", address, "5.0.6", "old", options, settings) as running:
        running.cql(
            DEFAULT,
            "CREATE KEYSPACE shop WITH replication = "
            "{'class': 'NetworkTopologyStrategy', 'old': 1}",
            "CREATE TABLE shop.items (id int PRIMARY KEY)",
            "CREATE KEYSPACE logs WITH replication = "
            "{'class': 'NetworkTopologyStrategy', 'old': 1}",
            "CREATE TABLE logs.lines (id int PRIMARY KEY)",
            "INSERT INTO logs.lines (id) VALUES (7)",
            "CREATE ROLE app WITH LOGIN = true AND PASSWORD = 'secret'",
            "GRANT ALL ON KEYSPACE shop TO app",
            *(f"INSERT INTO shop.items (id) VALUES ({each})" for each in range(ROWS)),
        )
        yield running


def test_a_plain_ring_is_joined_and_retired_under_load(
    lab, kube, namespace, stack, old, tmp_path, subtests
):
    def shell(block):
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "nodetool":
                old.nodetool(*arguments)
            elif program == "ringkeeper":
                arguments = [each.replace("24h", "8m") for each in arguments]
                ringkeeper(*arguments, "-n", namespace, lab=lab)
            else:
                command = [lab.directory / "bin" / program, *arguments, "-n", namespace]
                subprocess.run(
                    command, cwd=tmp_path, env=os.environ | lab.environment(), check=True
                )

    def replication():
        rows = old.cql(DEFAULT, "SELECT keyspace_name, replication FROM system_schema.keyspaces")
        return {each["keyspace_name"]: dict(each["replication"]) for each in rows}

    def roles():
        return old.cql(DBA, "SELECT * FROM system_auth.roles")

    stack.start("watcher", "aggregator", "cassandra")
    cluster, blocks = Cluster(kube, namespace, "shop", timeout=240), recipe()
    prepare, repair = next(blocks), next(blocks)
    written = manifest(next(blocks), old)
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump(written))

    with Load(old.address) as load:
        old.cql(DEFAULT, *prepare.splitlines())
        shell(repair)
        before, logins = replication(), roles()
        shell(next(blocks))

        with subtests.test("only our own entries are added"):
            for name in ("shop", "system_auth", "system_distributed", "system_traces"):
                before[name]["dc1"] = "2"
            assert replication() == before
            assert roles() == logins
            tokens = old.cql(DBA, "SELECT tokens FROM system.peers_v2")
            assert [len(each["tokens"]) for each in tokens] == [8, 8]
        with subtests.test("the old node is shown, and may gossip"):
            (theirs,) = cluster.status()["foreignMembers"]
            assert (theirs["address"], theirs["datacenter"]) == (old.address, "old")
            assert theirs["state"] == "Up"
            shown = ringkeeper("status", "shop", "-n", namespace, lab=lab).stdout
            assert old.address in shown and "KeyspacesElsewhere" in shown
            policy = kube.get(NETWORK_POLICY, "shop-members", namespace)
            gossip = {"protocol": "TCP", "port": node.GOSSIP_PORT}
            admitted = {"from": [{"ipBlock": {"cidr": f"{old.address}/32"}}], "ports": [gossip]}
            assert admitted in policy["spec"]["ingress"]
        pods = cluster.uids()

        with subtests.test("another keyspace is asked for"):
            (datacenter,) = written["spec"]["cassandra"]["datacenters"]
            cluster.edit(overlay(datacenter, {"rebuild": {"keyspaces": {"logs": 1}}})).ready()
            assert "KeyspacesElsewhere" not in cluster.warnings()
        with subtests.test("join cannot go yet"):
            cluster.edit(join=None).stalled("ForeignMembers", old.address)
        cluster.edit(join=written["spec"]["cassandra"]["join"]).ready()

        load.addresses = cluster.addresses
        cluster.until(lambda: load.requests.keys() >= set(load.addresses))
        shell(next(blocks))
        retire = next(blocks)
        old.cql(DBA, retire, retire.replace("shop", "logs").replace(": 2", ": 1"))
        shell(next(blocks))
        old.stop()
        shell(next(blocks))

    assert load.failures == []
    for address in cluster.addresses:
        stored = rows(address, "SELECT id FROM shop.items")
        assert sorted(each["id"] for each in stored) == load.acknowledged
        assert rows(address, "SELECT id FROM logs.lines") == [{"id": 7}]
        for login in (DEFAULT, cluster.credentials(names.operator_name("shop"))):
            log_in(address, login)
    keyspaces = rows(cluster.addresses[0], "SELECT replication FROM system_schema.keyspaces")
    assert not any("old" in each["replication"] for each in keyspaces)
    assert "foreignMembers" not in cluster.status()
    assert cluster.uids() == pods
    statuses = (cluster.pod(name)["status"]["containerStatuses"][0] for name in pods)
    assert [each["restartCount"] for each in statuses] == [0, 0]
    cluster.edit(join={"seeds": [old.address]}).stalled("ImmutableField", "join cannot be added")


def rows(address, query):
    async def run():
        async with connect(address, node.CQL_PORT, DBA) as session:
            return await session.execute(query, consistency=Consistency.LOCAL_QUORUM)

    return asyncio.run(run())


def test_what_does_not_fit_is_refused_before_any_member_starts(kube, namespace, stack, old):
    stack.start("watcher", "aggregator", "cassandra")
    trial, written = Cluster(kube, namespace, "trial"), manifest([*recipe()][2], old)
    simple = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
    old.cql(DEFAULT, f"ALTER KEYSPACE shop WITH replication = {simple}")

    def log_in_as(login):
        fields = {"username": login.username, "password": login.password}
        secret = {"metadata": {"name": "trial-login"}, "stringData": fields}
        trial.kube.apply(kinds.SECRET, secret, trial.namespace)

    def apply(**fields):
        own = {"auth": {"superuserSecretRef": {"name": "trial-login"}}, **fields}
        own["datacenters"] = [{"name": "dc1", "size": 1}]
        spec = {"cassandra": written["spec"]["cassandra"] | own, "deletionPolicy": "Delete"}
        trial.apply({**written, "metadata": {"name": trial.name}, "spec": spec})

    def delete():
        pods = trial.children(kinds.POD).values()
        assert not [name_of(p) for p in pods if node.PERMIT in p["metadata"]["annotations"]]
        trial.delete()

    log_in_as(DEFAULT)
    apply(clusterName="Other")
    trial.stalled("JoinRefused", "ring 'Shop'", "'Other'")
    delete()
    silent = Addresses(IpFamily.IPV4).primary.node(
        250
    )  # in the lab's network, where no node has it
    apply(join={"seeds": [old.address, silent]})
    trial.stalled("SeedUnreachable", silent)
    log_in_as(Credentials("cassandra", "wrong"))
    trial.edit(join={"seeds": [old.address]}).stalled("SuperuserRefused", "refuses the login")
    log_in_as(APP)
    trial.stalled("SuperuserRefused", "no superuser")
    log_in_as(DEFAULT)
    message = trial.stalled("SimpleStrategy", "system_auth", "shop")
    trial.edit(config={"cassandraYaml": {"storage_compatibility_mode": "NONE"}})
    trial.stalled("JoinRefused", "CASSANDRA_4")
    trial.edit(version="4.1.10", config={"cassandraYaml": {"storage_compatibility_mode": None}})
    trial.stalled("JoinRefused", "runs Cassandra 5.0.6")
    trial.edit({"name": "old", "size": 1}, version="5.0.6").stalled("JoinRefused", "old already")
    delete()
    old.cql(DEFAULT, re.search(r'ALTER KEYSPACE "shop".*?;', message)[0])
    assert old.cql(DEFAULT, "SELECT peer FROM system.peers_v2") == []
