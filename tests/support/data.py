"""Keyspaces and roles as a user sees them, and what must hold of a role on any Cassandra."""

import asyncio
import base64
import json
from dataclasses import dataclass

import nats
import pytest

from services.cassandra.model.schema import literal
from shared.api import kinds, node
from shared.api.kinds import Kind
from shared.cql.client import Consistency, CqlError, ErrorCode, LoginRefused, connect
from shared.cql.credentials import Credentials
from tests.support.cluster import Cluster
from tests.support.waiting import PATIENCE_SECONDS

ODD_ROLE = 'the "çlerk" of Łódź; --'
ODD_PASSWORD = "it's a \"pässwörd\" $(HOME) \\ 密码'; --"


@dataclass
class Managed:
    """A CassandraKeyspace or a CassandraRole."""

    cluster: Cluster
    kind: Kind
    name: str

    def edit(self, **spec):
        self.cluster.kube.patch(self.kind, self.name, {"spec": spec}, self.cluster.namespace)
        return self

    def delete(self):
        self.cluster.kube.delete(self.kind, self.name, self.cluster.namespace)

    def status(self):
        """Of the current generation."""
        obj = self.cluster.kube.get(self.kind, self.name, self.cluster.namespace)
        assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
        return obj["status"]

    def reports(self, reason, *words, **fields):
        def reported():
            status = self.status()
            assert status["reason"] == reason, status["message"]
            assert all(word in status["message"] for word in words), status["message"]
            assert fields.items() <= status.items()
            return True

        self.cluster.until(reported)
        return self

    def ready(self, **fields):
        return self.reports("Ready", **fields)


def keyspace(cluster, resource, **spec):
    return _create(cluster, kinds.KEYSPACE, resource, spec)


def role(cluster, resource, **spec):
    return _create(cluster, kinds.ROLE, resource, spec)


def grant(*permissions, **where):
    return {"permissions": permissions, **where}


def put_password(cluster, secret, password):
    """Return the Secret's new resourceVersion."""
    obj = {"metadata": {"name": secret}, "stringData": {"password": password}}
    return cluster.kube.apply(kinds.SECRET, obj, cluster.namespace)["metadata"]["resourceVersion"]


def run_as(cluster, credentials, statement):
    async def run(address, ca):
        async with connect(address, node.CQL_PORT, credentials, ca) as session:
            return await session.execute(statement, consistency=Consistency.LOCAL_QUORUM)

    return asyncio.run(run(cluster.addresses[-1], cluster.ca))


def outcome(cluster, credentials, statement="SELECT release_version FROM system.local"):
    try:
        run_as(cluster, credentials, statement)
    except LoginRefused:
        return "refused"
    except CqlError as error:
        if error.code != ErrorCode.UNAUTHORIZED:
            raise
        return "denied"
    return "done"


def assert_kept_secret(stack, cluster, *secrets):
    """In no form are they on the bus, in a log, in a status or in a pod's spec."""
    kept = (kinds.K8SSANDRA, kinds.KEYSPACE, kinds.ROLE, kinds.POD, kinds.EVENT, kinds.CONFIG_MAP)
    objects = [cluster.kube.list(kind, cluster.namespace) for kind in kept]
    places = {
        "the bus": asyncio.run(_everything_on(stack.nats_url)),
        "the logs": stack.logs(),
        "the objects": json.dumps(objects, ensure_ascii=False),
    }
    for secret in secrets:
        quoted = [secret, literal(secret)[1:-1]]
        escaped = [json.dumps(s, ensure_ascii=a)[1:-1] for s in quoted for a in (True, False)]
        for place, text in places.items():
            assert cluster.name in text, f"nothing was read from {place}"
            for form in (*quoted, *escaped, base64.b64encode(secret.encode()).decode()):
                assert form not in text, f"a secret is in {place}"


def check_a_role_can_do_what_it_was_granted_and_no_more(cluster, stack):
    def until(expected, *statement):
        """Cassandra caches credentials and permissions for a moment."""
        cluster.until(lambda: outcome(cluster, clerk, *statement) == expected)

    read, write = 'SELECT * FROM "Shop".orders', 'INSERT INTO "Shop".orders (id) VALUES (1)'
    clerk = Credentials(ODD_ROLE, ODD_PASSWORD)
    put_password(cluster, "given", ODD_PASSWORD)
    grants = [grant("SELECT", keyspace="Shop"), grant("MODIFY", keyspace="Shop", table="orders")]
    resource = role(cluster, "clerk", name=ODD_ROLE, secretRef={"name": "given"}, grants=grants)
    keyspace(cluster, "shop", name="Shop").ready()
    keyspace(cluster, "other").ready()
    resource.reports("GrantPending", "Shop.orders")
    tables = ('"Shop".orders', '"Shop".prices', "other.notes")
    cluster.cql(*(f"CREATE TABLE {each} (id int PRIMARY KEY)" for each in tables))
    resource.ready()
    until("done", write)
    assert run_as(cluster, clerk, read) == [{"id": 1}]
    for statement in (
        'INSERT INTO "Shop".prices (id) VALUES (1)',
        "SELECT * FROM other.notes",
        "SELECT * FROM system_auth.roles",
        'CREATE TABLE "Shop".mine (id int PRIMARY KEY)',
        'DROP KEYSPACE "Shop"',
        "CREATE ROLE accomplice",
        f"GRANT SELECT ON KEYSPACE other TO {literal(ODD_ROLE)}",
    ):
        assert outcome(cluster, clerk, statement) == "denied", statement

    # What it creates is its own, until it may create no more.
    resource.edit(grants=[grant("CREATE", keyspace="other"), grant("ALL", keyspace="Shop")]).ready()
    until("done", "CREATE TABLE other.mine (id int PRIMARY KEY)")
    resource.edit(grants=[grant("CREATE", keyspace="other"), grants[0]]).ready()
    until("denied", write)
    until("done", "INSERT INTO other.mine (id) VALUES (1)")
    resource.edit(grants=grants[:1]).ready()
    until("denied", "INSERT INTO other.mine (id) VALUES (1)")
    held = f"SELECT resource FROM system_auth.role_permissions WHERE role = {literal(ODD_ROLE)}"
    assert cluster.cql(held) == [{"resource": "data/Shop"}]

    old, clerk = clerk, Credentials(ODD_ROLE, f"rotated {ODD_PASSWORD}")
    version = put_password(cluster, "given", clerk.password)
    resource.edit(grants=grants).ready(secretVersion=version)
    until("done", read)
    cluster.until(lambda: outcome(cluster, old) == "refused")

    # As a restore would leave it. The change of schema has the role looked at again at once.
    cluster.cql(f"DROP ROLE {literal(ODD_ROLE)}")
    keyspace(cluster, "later").ready()
    cluster.until(lambda: len(cluster.cql(held)) == 2)
    until("done", write)
    resource.ready()
    assert_kept_secret(stack, cluster, ODD_PASSWORD, cluster.superuser.password)

    resource.delete()
    Managed(cluster, kinds.KEYSPACE, "shop").delete()
    keyspace(cluster, "last").ready()
    assert run_as(cluster, clerk, read) == [{"id": 1}]
    with pytest.raises(LoginRefused):
        run_as(cluster, old, read)


def _create(cluster, kind, name, spec):
    obj = {"metadata": {"name": name}, "spec": {"cluster": cluster.name, **spec}}
    cluster.kube.create(kind, obj, cluster.namespace)
    return Managed(cluster, kind, name)


async def _everything_on(url):
    client = await nats.connect(url)
    try:
        jetstream = client.jetstream(timeout=PATIENCE_SECONDS)
        (stream,) = await jetstream.streams_info()
        subscription = await jetstream.subscribe(
            "ringkeeper.>", stream=stream.config.name, ordered_consumer=True
        )
        messages = [await subscription.next_msg(PATIENCE_SECONDS)]
        while messages[-1].metadata.num_pending:
            messages.append(await subscription.next_msg(PATIENCE_SECONDS))
        return b"\n".join(each.data for each in messages).decode()
    finally:
        await client.close()
