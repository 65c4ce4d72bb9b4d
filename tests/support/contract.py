"""All that the controller assumes of Cassandra, checked on real and on simulated nodes alike.

Subclass `Contract` where a fixture `ring` gives a Ready cluster of three nodes in one datacenter.
The tests leave the ring's members, keyspaces and roles as they found them.
"""

import asyncio
import secrets
import socket
from collections.abc import Sequence
from typing import Protocol

import aiohttp
import pytest

from services.cassandra.clients import settings, statements
from services.cassandra.clients.beans import STORAGE
from services.cassandra.clients.jolokia import Jolokia
from services.cassandra.clients.logins import try_login
from services.cassandra.clients.management import Management, ManagementBusy, ManagementError
from services.cassandra.clients.transfers import forget_available_ranges
from services.cassandra.clients.views import Detail
from services.cassandra.config.yaml_keys import release_line
from services.cassandra.model.ring import (
    GossipDigest,
    Keyspace,
    Login,
    NoAnswer,
    NodeView,
    Work,
    WorkType,
)
from services.cassandra.model.schema import literal, quoted
from shared.api.node import CQL_PORT, MANAGEMENT_PORT
from shared.api.operations import RepairPosition, RepairSegment
from shared.api.placement import LAST_TOKEN
from shared.cql.client import CqlError, ErrorCode, LoginRefused, connect
from shared.cql.credentials import Credentials

PATIENCE_SECONDS = 60
NTS = "NetworkTopologyStrategy"


class Ring(Protocol):
    addresses: Sequence[str]
    superuser: Credentials
    management: Credentials


async def becomes(read, expected):
    """Schema takes a moment to spread, and nodes remember roles for two seconds."""
    deadline = asyncio.get_running_loop().time() + PATIENCE_SECONDS
    while (found := await read()) != expected:
        assert asyncio.get_running_loop().time() < deadline, f"{found!r} is not {expected!r}"
        await asyncio.sleep(0.1)


async def schema_agrees(nodes):
    async def agreed():
        views = [await node.view() for node in nodes]
        return all(isinstance(v, NodeView) and v.schema == views[0].schema for v in views)

    await becomes(agreed, True)


async def login_becomes(ring, credentials, expected):
    await asyncio.gather(
        *(
            becomes(lambda address=address: try_login(address, CQL_PORT, credentials), expected)
            for address in ring.addresses
        )
    )


class Contract:
    @pytest.fixture
    async def http(self):
        async with aiohttp.ClientSession() as session:
            yield session

    @pytest.fixture
    def nodes(self, http, ring: Ring):
        return [Management(http, host, MANAGEMENT_PORT, ring.management) for host in ring.addresses]

    @pytest.fixture
    async def cql(self, ring: Ring):
        async with connect(ring.addresses[0], CQL_PORT, ring.superuser) as connection:
            yield connection

    @pytest.fixture
    async def datacenter(self, cql):
        (name,) = (await statements.read_keyspaces(cql))["system_auth"].replicas
        return name

    @pytest.fixture
    async def keyspace(self, cql, nodes):
        name = f"Contract_{secrets.token_hex(4)}"  # its capital survives only if it is quoted
        await cql.execute(
            f"CREATE KEYSPACE {quoted(name)} WITH replication ="
            " {'class': 'SimpleStrategy', 'replication_factor': 1}"
        )
        await schema_agrees(nodes)
        yield name
        await cql.execute(f"DROP KEYSPACE {quoted(name)}")
        await schema_agrees(nodes)

    async def test_every_node_sees_the_same_settled_ring(self, ring, nodes):
        await schema_agrees(nodes)
        views = [await node.view() for node in nodes]
        members = {v.host_id: host for v, host in zip(views, ring.addresses, strict=True)}
        assert len(members) == 3
        for view in views:
            assert (view.mode, view.serving_cql, view.setup_completed) == ("NORMAL", True, True)
            assert view.members == members
            assert view.live == set(ring.addresses)
            assert not view.joining and not view.leaving
            assert view.release[:4] in ("4.0.", "4.1.", "5.0.")
            assert view.schema and view.load_bytes > 0

    async def test_a_brief_answer_agrees_with_a_whole_one(self, nodes):
        await schema_agrees(nodes)
        brief, whole = await nodes[0].brief(), await nodes[0].whole(Detail.WHOLE_WITH_DIGEST)
        assert brief.digest == whole.digest == GossipDigest(*[frozenset()] * 3, live_count=3)
        assert (brief.view.host_id, brief.view.schema) == (whole.view.host_id, whole.view.schema)

    async def test_every_member_has_tokens(self, nodes, cql):
        tokens = await statements.read_tokens(cql)
        assert tokens.keys() == (await nodes[0].view()).members.keys()
        assert {len(each) for each in tokens.values()} == {16}

    async def test_a_table_is_repaired_over_some_of_its_ranges(self, nodes, cql):
        low, high = sorted(
            t for each in (await statements.read_tokens(cql)).values() for t in each
        )[:2]
        end = RepairPosition(keyspace="system_auth", table="roles", token=high)
        segment = RepairSegment(end=end, ranges=((-LAST_TOKEN - 1, low), (low, high)), is_last=True)
        begun = []
        await nodes[0].run(
            Work(WorkType.REPAIR, ("system_auth",), force=True, segment=segment), begun.append
        )
        await nodes[0].run(Work(WorkType.REPAIR, ("system_auth",), resumes=begun[0]), begun.append)
        assert begun[0] == begun[1]

    async def test_remembered_ranges_can_be_forgotten(self, cql):
        await forget_available_ranges(cql)
        assert await cql.execute("SELECT keyspace_name FROM system.available_ranges_v2") == []

    async def test_a_live_member_cannot_be_removed(self, nodes):
        with pytest.raises(ManagementError, match="is alive"):
            await nodes[0].remove_host((await nodes[1].view()).host_id, force=False)

    async def test_a_refused_setting_takes_the_others_back(self, http, ring, nodes):
        line = release_line((await nodes[0].view()).release)
        values = {"read_request_timeout": 7000, "concurrent_compactors": 0}
        with pytest.raises(ManagementError, match=r"concurrent_compactors: .*greater than 0"):
            await nodes[0].set_live(line, values, {})
        agent = Jolokia(http, ring.addresses[0], MANAGEMENT_PORT, ring.management)
        assert (await settings.read(agent, line, values))["read_request_timeout"] == 5000

    async def test_a_port_where_nothing_listens_is_told_apart(self, http, ring):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            host, port = unused.getsockname()
            view = await Management(http, host, port, ring.management).view()
            assert isinstance(view, NoAnswer) and view.refused
            assert await try_login(host, port, ring.superuser) is Login.UNKNOWN

    async def test_a_wrong_management_password_reads_and_does_nothing(self, http, ring):
        wrong = Credentials(ring.management.username, "not the password")
        node = Management(http, ring.addresses[0], MANAGEMENT_PORT, wrong)
        view = await node.view()
        assert isinstance(view, NoAnswer) and not view.refused
        with pytest.raises(ManagementError, match="password"):
            await node.run(Work(WorkType.FLUSH))

    async def test_what_is_off_the_allow_list_is_refused(self, http, ring):
        agent = Jolokia(http, ring.addresses[0], MANAGEMENT_PORT, ring.management)
        harmless = [
            {"type": "exec", "mbean": STORAGE, "operation": "refreshSizeEstimates()"},
            {"type": "read", "mbean": STORAGE, "attribute": "ClusterName"},
            {"type": "read", "mbean": "java.lang:type=Runtime", "attribute": "Uptime"},
        ]
        assert [reply.status for reply in await agent.send(harmless, timeout=30)] == [403] * 3

    async def test_seeds_reload(self, nodes):
        before = (await nodes[0].view()).members
        await nodes[0].reload_seeds()
        assert (await nodes[0].view()).members == before

    async def test_only_the_right_password_logs_in(self, ring):
        await login_becomes(ring, ring.superuser, Login.ACCEPTED)
        await login_becomes(ring, statements.DEFAULT_SUPERUSER, Login.REFUSED)
        for wrong in (Credentials(ring.superuser.username, "wrong"), Credentials("nobody", "x")):
            assert await try_login(ring.addresses[0], CQL_PORT, wrong) is Login.REFUSED
        with pytest.raises(LoginRefused):
            async with connect(ring.addresses[0], CQL_PORT, None):
                pass

    async def test_a_superuser_with_an_odd_name_can_be_made_again(self, ring, cql):
        first = Credentials(f'The "Ünï" 管理 {secrets.token_hex(4)}', "it's; -- pä ss $$")
        second = Credentials(first.username, "another ' one")
        role = literal(first.username)
        await statements.create_superuser(cql, first)
        try:
            await login_becomes(ring, first, Login.ACCEPTED)
            await statements.create_superuser(cql, second)
            await login_becomes(ring, second, Login.ACCEPTED)
            assert await try_login(ring.addresses[0], CQL_PORT, first) is Login.REFUSED
            async with connect(ring.addresses[1], CQL_PORT, second) as as_new_role:
                await statements.disable_default_superuser(as_new_role)  # only a superuser may
            await cql.execute(f"ALTER ROLE {role} WITH LOGIN = false")
            await login_becomes(ring, second, Login.REFUSED)
        finally:
            await cql.execute(f"DROP ROLE {role}")

    async def test_an_error_does_not_repeat_a_password(self, cql):
        with pytest.raises(CqlError) as refusal:
            await cql.execute("CREATE ROLE broken WITH PASSWORD 'hunter2-hunter2'")
        assert refusal.value.code == ErrorCode.SYNTAX
        assert "hunter" not in str(refusal.value)

    async def test_system_keyspaces_are_listed(self, cql, datacenter):
        keyspaces = await statements.read_keyspaces(cql)
        assert keyspaces["system"] == Keyspace("LocalStrategy", {})
        for name in ("system_auth", "system_distributed", "system_traces"):
            assert keyspaces[name] == Keyspace(NTS, {datacenter: 3})

    async def test_replication_changes_reach_every_node(
        self, ring, nodes, cql, keyspace, datacenter
    ):
        before = (await nodes[0].view()).schema
        simple = Keyspace("SimpleStrategy", {"replication_factor": 1})
        assert (await statements.read_keyspaces(cql))[keyspace] == simple
        for _ in range(2):
            await statements.set_replication(cql, keyspace, {datacenter: 2})
        await schema_agrees(nodes)
        assert (await nodes[0].view()).schema != before
        async with connect(ring.addresses[2], CQL_PORT, ring.superuser) as elsewhere:
            seen = await statements.read_keyspaces(elsewhere)
        assert seen[keyspace] == Keyspace(NTS, {datacenter: 2})

    async def test_impossible_replication_is_refused(self, cql, datacenter):
        before = await statements.read_keyspaces(cql)
        with pytest.raises(CqlError, match="no'where"):
            await statements.set_replication(cql, "system_traces", {datacenter: 3, "no'where": 1})
        with pytest.raises(CqlError, match="absent"):
            await statements.set_replication(cql, "absent", {datacenter: 1})
        with pytest.raises(CqlError, match="system"):
            await statements.set_replication(cql, "system", {datacenter: 1})
        assert await statements.read_keyspaces(cql) == before

    @pytest.mark.parametrize(
        "work",
        [
            Work(WorkType.CLEANUP),
            Work(WorkType.FLUSH),
            Work(WorkType.UPGRADE_SSTABLES),
            Work(WorkType.COMPACT, ("system_auth",)),
            Work(WorkType.GARBAGE_COLLECT, ("system_auth",)),
            Work(WorkType.SCRUB, ("system_auth",)),
            Work(WorkType.REPAIR, ("system_traces",)),
            Work(WorkType.REPAIR, ("system_traces",), primary_ranges=True),
        ],
        ids=lambda work: work.action + "-primary" * work.primary_ranges,
    )
    async def test_maintenance_ends_and_leaves_the_node_serving(self, nodes, work):
        await nodes[1].run(work)
        view = await nodes[1].view()
        assert (view.mode, view.serving_cql) == ("NORMAL", True)

    async def test_a_rebuild_from_a_named_datacenter_ends(self, nodes, datacenter):
        work = Work(WorkType.REBUILD, ("system_traces",), source_datacenter=datacenter)
        assert await nodes[1].run(work) is None

    async def test_a_repair_with_nothing_to_compare_is_done(self, nodes, keyspace):
        assert await nodes[0].run(Work(WorkType.REPAIR, (keyspace,))) is None

    async def test_a_snapshot_can_be_asked_for_twice(self, nodes):
        work = Work(WorkType.SNAPSHOT, ("system_auth",), tag=f"contract-{secrets.token_hex(4)}")
        assert [await nodes[0].run(work), await nodes[0].run(work)] == [None, None]

    @pytest.mark.parametrize(
        ("work", "reason"),
        [
            (Work(WorkType.FLUSH, ("absent",)), "absent"),
            (Work(WorkType.CLEANUP, ("system",)), "neither necessary nor wise"),
            (Work(WorkType.REBUILD, source_datacenter="nowhere"), "nowhere|sources"),
            (Work(WorkType.DECOMMISSION), "Not enough live nodes"),
        ],
        ids=["keyspace", "cleanup", "rebuild", "decommission"],
    )
    async def test_refused_work_gives_the_reason(self, nodes, work, reason):
        with pytest.raises(ManagementError, match=reason) as refusal:
            await nodes[2].run(work)
        assert not isinstance(refusal.value, ManagementBusy)
        assert (await nodes[2].view()).mode == "NORMAL"
