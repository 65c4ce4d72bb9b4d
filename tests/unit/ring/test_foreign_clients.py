"""Talking to a ring that others manage: its seeds, its replication maps and its addresses."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager, closing, nullcontext
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from services.cassandra.clients import statements, survey
from services.cassandra.clients.access import Keyring, direct
from services.cassandra.clients.secret_logins import SecretLogin
from services.cassandra.manifests import children
from services.cassandra.model.survey import NoSurvey, Seeds
from services.cassandra.network import foreign, planner
from services.cassandra.observe import seeds
from services.cassandra.observe.observer import Observer
from services.cassandra.planning.accepted_spec import SPEC_KEY
from services.cassandra.tls import certificates, renewal
from services.cli.screen import show
from services.cli.status_view import cluster_screen
from shared.api import kinds
from shared.api.join import Joined
from shared.api.node import GOSSIP_PORT
from shared.api.record import DATA_KEY
from shared.cql.client import CqlError, LoginRefused, connect
from shared.cql.credentials import Credentials
from shared.workloads.ring_listing import ring_listing
from tests.unit.node.test_cql import READY
from tests.unit.ring.test_joining import JOIN, Guest, datacenter

NTS = "org.apache.cassandra.locator.NetworkTopologyStrategy"
RIGHT, WRONG = Credentials("dba", "right"), Credentials("dba", "wrong")


class Answering:
    def __init__(self, *rows):
        self.rows, self.sent = list(rows), []

    async def execute(self, text):
        self.sent.append(text)
        return self.rows


async def test_the_foreign_entries_are_written_back_as_they_are_now():
    stored = {"class": NTS, "it's old": "3/1", "gone": "3", "dc1": "1"}
    cql = Answering({"replication": stored})
    await statements.set_own_replication(cql, "Shop", {"dc1": 2, "it's old": 1}, {"it's old"})
    assert cql.sent[1] == (
        'ALTER KEYSPACE "Shop" WITH replication = '
        "{'class': 'NetworkTopologyStrategy', 'dc1': 2, 'it''s old': '3/1'}"
    )


async def test_a_keyspace_that_has_become_simple_is_not_altered():
    cql = Answering({"replication": {"class": "SimpleStrategy", "replication_factor": "3"}})
    with pytest.raises(CqlError, match="uses SimpleStrategy"):
        await statements.set_own_replication(cql, "shop", {"dc1": 2}, {"old"})
    assert len(cql.sent) == 1


async def test_an_old_release_is_named_and_asked_for_no_table_that_it_lacks():
    cql = Answering({"release_version": "3.11.17"})
    with pytest.raises(survey.Unsupported, match=r"3\.11\.17"):
        await survey.read_survey(cql)
    assert len(cql.sent) == 1


async def test_seeds_are_asked_again_at_once_only_for_another_login(monkeypatch):
    tried, answered = [], asyncio.Event()

    @asynccontextmanager
    async def log_in(host, port, login, tls):
        tried.append(login)
        if login == WRONG:
            raise LoginRefused("Provided username dba and/or password are incorrect")
        yield Answering({"release_version": "3.11.17"})

    def follow(login):
        logins = SimpleNamespace(superuser=SecretLogin(login))
        access = SimpleNamespace(auth=True, logins=logins, seed_tls=None)
        return surveyor.follow(access, ("seed",), frozenset()).answers

    monkeypatch.setattr(seeds, "connect", log_in)
    surveyor = seeds.SeedSurveyor(answered.set)
    assert follow(WRONG) == {}
    await answered.wait()
    assert follow(WRONG) == {"seed": NoSurvey("it refuses the login", login_refused=True)}
    answered.clear()
    assert follow(RIGHT) == {}
    await answered.wait()
    assert follow(RIGHT)["seed"].release == "3.11.17"
    assert tried == [WRONG, RIGHT]


@pytest.fixture(scope="module")
def world():
    join = JOIN["join"] | {"allowFrom": ["10.20.0.0/16"]}
    return Guest(datacenter(size=1), theirs={"old": 1}, join=join).settle()


def test_only_known_members_and_named_networks_may_gossip(world):
    config_maps = list(world.store.all(kinds.CONFIG_MAP).values())
    assert sum(map(foreign.may_list_members, config_maps)) == 1
    networks = foreign.networks(world.owner, config_maps)
    (step,) = planner.plan(planner.Snapshot(world.owner, foreign=networks)).steps
    outside = [each for each in step.obj["spec"]["ingress"] if "ipBlock" in str(each)]
    assert outside == [
        {
            "from": [{"ipBlock": {"cidr": each}} for each in ("10.20.0.0/16", "192.0.2.1/32")],
            "ports": [{"protocol": "TCP", "port": GOSSIP_PORT}],
        }
    ]


@pytest.mark.parametrize("has_foreign", [True, False])
def test_seeds_that_have_left_are_sent_no_password(world, has_foreign):
    observer = Observer(None, None, direct, None, lambda: None)
    observer.access, observer._surveyor = SimpleNamespace(seed_tls=None), Mock()
    observer._surveyor.follow.return_value = Seeds()
    record = world.record if has_foreign else world.record.copy_with(joined=Joined())
    observer._with_seeds(world.snapshot(), record, (), {})
    assert observer._surveyor.follow.called == has_foreign


def test_the_console_lists_foreign_members(world, capsys):
    status = {"foreignMembers": [each.wire() for each in world.report.foreign_members]}
    cluster = {**world.owner, "status": status}
    show(cluster_screen(cluster, ring_listing(cluster, (), None), (), world.store.now))
    assert "192.0.2.1 old/rack1 Up foreign- 4.1.9" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_a_seed_is_trusted_for_its_authority_and_shown_the_members_certificate(
    tmp_path, is_trusted
):
    now = datetime.now(UTC)
    authority, other = (certificates.new_authority(each, now) for each in ("theirs", "other"))
    needs = renewal.Needs("shop", ["localhost"], clients=True, in_use=False, oldest_pod=None)
    secret = children.secret("shop-tls", "shop", renewal.first_bundle(needs, authority, now).data())
    secret["metadata"]["resourceVersion"] = "1"
    owner = {
        "metadata": {"namespace": "test", "name": "shop"},
        "spec": {"cassandra": {"tls": {"enabled": True}}},
    }
    keyring = Keyring(SimpleNamespace(get=AsyncMock(return_value=secret)), None, direct)
    access = await keyring.access(owner, False, {"shop-tls": secret})

    seed = certificates.new_member("old", ["elsewhere"], authority if is_trusted else other, now)
    (tmp_path / "seed.pem").write_bytes(certificates.pem([seed.certificate]) + seed.key_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "seed.pem")
    context.load_verify_locations(cadata=certificates.pem([authority.certificate]).decode())
    context.verify_mode = ssl.CERT_REQUIRED

    async def greet(reader, writer):
        with closing(writer):
            await reader.readexactly(int.from_bytes((await reader.readexactly(9))[5:]))
            writer.write(READY)
            await reader.read()

    async with await asyncio.start_server(greet, "127.0.0.1", 0, ssl=context) as server:
        with nullcontext() if is_trusted else pytest.raises(CqlError, match="verify failed"):
            async with connect(*server.sockets[0].getsockname(), None, access.seed_tls):
                pass


def test_a_mistyped_network_leaves_the_accepted_ones_admitted():
    def spec(network):
        return {"cassandra": {"site": {"name": "west", "allowFrom": [network]}}}

    owner = {"metadata": {"name": "shop"}, "spec": spec("10.2.0.1/16")}
    data = {SPEC_KEY: json.dumps(spec("10.1.0.0/16")), DATA_KEY: ""}
    stored = {"metadata": {"name": "shop-ring"}, "data": data}
    assert foreign.networks(owner, [stored]) == ["10.1.0.0/16"]
