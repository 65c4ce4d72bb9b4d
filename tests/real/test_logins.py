"""The superuser's rotation and Ringkeeper's own logins, on real Cassandra with its audit log.

The tests share one ring, in order.
"""

import re
import time
import uuid
from collections import Counter

import pytest

from services.cassandra.model.schema import literal
from shared.api import names
from shared.cql.credentials import Credentials
from tests.support import data
from tests.support.cluster import Cluster, datacenter, quick_start
from tests.support.logins import operator_login, put_login, takes_over
from tests.support.module_stack import module_stack  # noqa: F401
from tests.support.workload import Workload

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

AUDIT = {
    "enabled": True,
    "logger": [{"class_name": "FileAuditLogger"}],
    "included_categories": "AUTH",
}
GENERATED = names.superuser_name("demo")


@pytest.fixture(scope="module")
def cluster(kube, stack):
    stack.start()
    config = {"cassandraYaml": {"audit_logging_options": AUDIT}}
    manifest = quick_start(datacenters=[datacenter(size=3)], config=config)
    cluster = Cluster(kube, stack.namespace, timeout=400).apply(manifest).ready()
    cluster.timeout = 120
    return cluster


def audited(cluster):
    """How often each role has had each outcome of a login, on all members."""
    entries = Counter()
    for pod in cluster.record().local_members:
        path = f"/api/v1/namespaces/{cluster.namespace}/pods/{pod}/log?container=cassandra"
        entries.update(re.findall(r"user:([^|]*)\|.*\|type:(\w+)", cluster.kube.text("GET", path)))
    return entries


def test_a_healthy_ring_sees_only_ringkeepers_role_log_in(cluster, stack):
    app = data.role(cluster, "app").ready()
    before = audited(cluster)
    assert {kind for _, kind in before} >= {"LOGIN_SUCCESS", "LOGIN_ERROR"}, "as the ring was made"

    stack.kill()  # so that every check is made afresh
    stack.start()
    app.ready(secretVersion=data.put_password(cluster, "app", data.ODD_PASSWORD))
    cluster.run_task("flush")
    cluster.ready()
    since = audited(cluster) - before
    print(f"\naudited: {dict(since)}")
    assert set(since) == {(names.OPERATOR_ROLE, "LOGIN_SUCCESS")}
    assert data.outcome(cluster, Credentials("app", data.ODD_PASSWORD)) == "done"


def test_the_superuser_rotates_under_load_and_no_open_connection_fails(cluster):
    pods, login = cluster.uids(), cluster.superuser
    with Workload(cluster) as workload:
        for username, password in (
            (login.username, data.ODD_PASSWORD),
            (login.username, "longer than bcrypt reads: " + "é" * 40),
            ("the chief", "another"),
        ):
            began = time.monotonic()
            new = put_login(cluster, GENERATED, Credentials(username, password), ending="\n")
            login = takes_over(cluster, new, login)
            print(f"\nrotated in {time.monotonic() - began:.1f} s")
            done = len(workload.acknowledged)
            cluster.until(lambda done=done: len(workload.acknowledged) > done + 50)
    assert workload.failed_requests == {}
    assert workload.stale_reads == []
    assert cluster.uids() == pods
    put_login(cluster, GENERATED, login)


def test_tokens_go_with_a_password_that_was_changed_by_hand(cluster):
    def issue(role, when):
        token = uuid.uuid4()
        columns, values = "auth_token, username, created_timestamp", f"{token}, '{role}', {when}"
        cluster.cql(f"INSERT INTO {table} ({columns}) VALUES ({values}) USING TTL 1800")
        return token

    def tokens():
        return {row["auth_token"] for row in cluster.cql(f"SELECT auth_token FROM {table}")}

    table = 'data_endpoint_auth."token"'
    cluster.cql("CREATE ROLE clerk WITH PASSWORD = 'one' AND LOGIN = true")
    cluster.keyspace("data_endpoint_auth", dc1=3)
    cluster.agree_on_schema()
    columns = "auth_token uuid PRIMARY KEY, username text, created_timestamp int"
    cluster.cql(f"CREATE TABLE {table} ({columns})")  # as Stargate makes it
    cluster.agree_on_schema()
    now = int(time.time())
    revoked, kept = issue("clerk", now), issue("app", now)
    cluster.until(lambda: time.time() > now + 6)  # Cassandra takes a role's password once in 5 s
    cluster.cql("ALTER ROLE clerk WITH PASSWORD = 'two'")
    cluster.run_task("flush")  # the roles are read after each job
    cluster.until(lambda: tokens() == {kept})

    # As a coordinator renews a token that it read just before the deletion.
    cluster.cql(
        f"UPDATE {table} USING TTL 1800 SET username = 'clerk' WHERE auth_token = {revoked}"
    )
    assert tokens() == {kept}


def test_ringkeepers_role_is_made_again_through_the_superuser(cluster):
    cluster.cql(f"DROP ROLE {literal(names.OPERATOR_ROLE)}")
    cluster.run_task("flush")
    read = "SELECT role FROM system_auth.roles"
    cluster.until(lambda: len(cluster.cql(f"{read} WHERE role = '{names.OPERATOR_ROLE}'")) == 1)
    cluster.until(lambda: data.outcome(cluster, operator_login(cluster), read) == "done")
    cluster.ready()
