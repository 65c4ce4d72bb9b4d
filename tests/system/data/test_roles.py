"""CassandraRole on simulated nodes."""

import pytest

from services.cassandra.data.roles import RECHECK_SECONDS
from services.cassandra.model.schema import literal
from services.lab.client import ApiError
from shared.api import kinds
from tests.support import data
from tests.support.cluster import Cluster, datacenter
from tests.support.data import grant, keyspace, outcome, role


def test_a_role_can_do_what_it_was_granted_and_no_more(cluster, stack):
    cluster.create(datacenter(size=2)).ready()
    cluster.timeout = 0.75 * RECHECK_SECONDS  # or the periodic look at roles would pass it too
    data.check_a_role_can_do_what_it_was_granted_and_no_more(cluster, stack)


@pytest.mark.long
def test_a_generated_password_is_rotated_and_outlasts_a_reversion(cluster, kube, stack):
    app = role(cluster, "app").reports("ClusterMissing")
    cluster.create(datacenter(size=1))
    app.ready()
    cluster.timeout = 0.75 * RECHECK_SECONDS  # or the periodic look at roles would pass it too
    first = cluster.credentials("app")
    assert (first.username, outcome(cluster, first)) == ("app", "done")

    kube.delete(kinds.SECRET, "app", cluster.namespace)
    cluster.until(lambda: outcome(cluster, first) == "refused")
    second = cluster.credentials("app")
    assert outcome(cluster, second) == "done"

    cluster.cql(f"ALTER ROLE app WITH PASSWORD = {literal(first.password)}")
    cluster.run_task("restart")
    cluster.ready()
    cluster.until(lambda: outcome(cluster, second) == "done")
    data.assert_kept_secret(stack, cluster, first.password, second.password)

    # None of these may touch what is there.
    admin = cluster.superuser
    role(cluster, "twin", name="app").reports("Duplicate", "CassandraRole app")
    role(cluster, "admin", name=admin.username).reports("Superuser")
    role(cluster, "demo-management").reports("NameTaken", "secretRef")
    assert [outcome(cluster, each) for each in (admin, second)] == ["done", "done"]
    app.delete()
    data.Managed(cluster, kinds.ROLE, "twin").ready()


@pytest.mark.long
def test_without_auth_there_are_keyspaces_and_no_roles(cluster):
    cluster.create(datacenter(size=1), auth={"enabled": False})
    keyspace(cluster, "shop").ready(replication={"dc1": 1})
    role(cluster, "app").reports("AuthDisabled")
    assert "app" not in cluster.children(kinds.SECRET)


@pytest.mark.long
def test_a_failing_statement_is_reported_and_tried_again(cluster, simulator):
    simulator.fail("*", "grant")
    cluster.create(datacenter(size=1))
    app = role(cluster, "app", grants=[grant("SELECT")]).reports("StatementFailing", "injected")
    simulator.clear()
    app.ready()


def test_bad_specs_are_refused_at_apply(kube, namespace):
    cluster = Cluster(kube, namespace)
    shop, app = keyspace(cluster, "shop"), role(cluster, "app")
    for act, words in (
        (lambda: keyspace(cluster, "my-shop"), "spec.name"),
        (lambda: keyspace(cluster, "odd", name='a "b"; DROP é'), "spec.name"),
        (lambda: keyspace(cluster, "demo-reaper", name="mine"), "is kept for"),
        (lambda: role(cluster, "demo-medusa", name="mine"), "is kept for"),
        (lambda: role(cluster, "demo-reaper", secretRef={"name": "mine"}), "is kept for"),
        (lambda: shop.edit(replication={"dc1": 0}), "replication"),
        (lambda: shop.edit(name="other"), "name is immutable"),
        (lambda: app.edit(cluster="other"), "cluster is immutable"),
        (lambda: app.edit(grants=[grant("SELECT", table="t")]), "needs its keyspace"),
        (lambda: app.edit(grants=[grant("CREATE", keyspace="k", table="t")]), "does not apply"),
        (lambda: app.edit(grants=[grant("SELECT", keyspace='k" TO x')]), "keyspace"),
    ):
        with pytest.raises(ApiError, match=words):
            act()
    shop.edit(name="shop")
    role(cluster, "demo-reaper")
    keyspace(cluster, "demo-reaper", name="reaper_db")
