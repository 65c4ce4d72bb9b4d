"""The superuser's Secret is rotated by editing it, since Ringkeeper has a role of its own."""

import pytest

from services.cassandra.model.schema import literal
from shared.api import kinds, names
from shared.cql.credentials import Credentials
from tests.support import data, release
from tests.support.cluster import datacenter
from tests.support.data import outcome, run_as
from tests.support.logins import delete_secret, operator_login, put_login, takes_over

pytestmark = pytest.mark.long

ONE = datacenter(size=1)
GENERATED, OPERATOR = names.superuser_name("demo"), names.operator_name("demo")


def given(name):
    return {"superuserSecretRef": {"name": name} if name else None}


def test_the_superuser_follows_its_secret_wherever_that_goes(cluster, stack):
    login = put_login(cluster, "first", Credentials("boss", "hunter-1"), ending="\n")
    pods = cluster.create(ONE, auth=given("first")).ready().uids()
    assert outcome(cluster, login) == "done"

    edited = put_login(cluster, "first", Credentials("boss", data.ODD_PASSWORD), ending="\r\n")
    login = takes_over(cluster, edited, login)

    swapped = put_login(cluster, "second", Credentials("the chief", "hunter-3"))
    login = takes_over(cluster.edit(auth=given("second")), swapped, login)
    delete_secret(cluster, "first")

    cluster.edit(auth=given(None))
    login = takes_over(cluster, cluster.until(lambda: cluster.superuser), login)

    delete_secret(cluster, GENERATED)  # and made again, without our labels, under a former name
    takes_over(cluster, put_login(cluster, GENERATED, Credentials("boss", "hunter-5")), login)
    assert cluster.uids() == pods
    cluster.until(lambda: len(cluster.record().superuser.roles) == 1)
    hidden = (data.ODD_PASSWORD, "the chief", operator_login(cluster).password)
    data.assert_kept_secret(stack, cluster, *hidden)


def test_a_healthy_ring_sees_only_ringkeepers_role_log_in(cluster, stack, simulator):
    cluster.create(ONE)
    app = data.role(cluster, "app").ready()
    cluster.ready()
    stack.kill()  # so that every check is made afresh
    logins, failures = len(simulator.log("login")), len(simulator.log("login-failed"))

    stack.start()
    app.ready(secretVersion=data.put_password(cluster, "app", "rotated"))
    cluster.run_task("restart")
    cluster.ready()
    assert {each.name for each in simulator.log("login")[logins:]} == {names.OPERATOR_ROLE}
    assert simulator.log("login-failed")[failures:] == []


def test_each_of_the_two_logins_heals_the_other(cluster):
    def look_again():
        """An idle ring's roles are read once a minute, and after each job."""
        cluster.run_task("flush")

    admin = cluster.create(ONE).ready().superuser
    cluster.timeout = 45  # or the periodic look would pass it too
    cluster.cql(f"DROP ROLE {literal(names.OPERATOR_ROLE)}")
    look_again()
    cluster.until(lambda: outcome(cluster, operator_login(cluster)) == "done")

    lost = operator_login(cluster.ready())
    delete_secret(cluster, OPERATOR)
    takes_over(cluster, cluster.until(lambda: operator_login(cluster)), lost)

    alter = f"ALTER ROLE {literal(admin.username)} WITH PASSWORD = 'by hand' AND SUPERUSER = false"
    run_as(cluster, operator_login(cluster), alter)
    look_again()
    takes_over(cluster, admin, Credentials(admin.username, "by hand"))

    delete_secret(cluster, GENERATED)
    takes_over(cluster, cluster.until(lambda: cluster.superuser), admin)


def test_a_bad_secret_is_named_and_the_ring_is_still_looked_after(cluster, kube):
    login = put_login(cluster, "mine", Credentials("boss", "hunter-1"))
    cluster.create(ONE, auth=given("mine"))
    app = data.role(cluster, "app").ready()
    put_login(cluster, "taken", cluster.credentials("app"))
    put_login(cluster, "reapers", Credentials("demo-reaper", "x"))
    wrong = {"metadata": {"name": "wrong"}, "stringData": {"user": "a", "pass": "b"}}
    kube.create(kinds.SECRET, wrong, cluster.namespace)
    for secret, words in (
        ("taken", "existing role which is no superuser"),
        ("reapers", "that of Reaper"),
        ("wrong", "no key username, only pass, user"),
        ("absent", "does not exist"),
    ):
        cluster.edit(auth=given(secret)).stalled("CredentialsUnusable", secret, words)

    cluster.edit(datacenter(size=2)).until(lambda: len(cluster.record().local_members) == 2)
    cluster.edit(auth=given("mine")).ready()
    app.ready()
    assert outcome(cluster, login) == "done"
    assert (
        outcome(cluster, cluster.credentials("app"), "SELECT * FROM system_auth.roles") == "denied"
    )


@pytest.mark.exclusive
def test_an_earlier_releases_ring_keeps_the_logins_that_its_clients_use(cluster, stack, simulator):
    """Its passwords include their line breaks, and a role has the name of our new Secret."""
    stack.stop()
    admin, clerk = Credentials("boss\n", "hunter-1\n"), Credentials("clerk", "hunter-2\n")
    with release.installed(stack):
        stack.start()
        put_login(cluster, "mine", admin)
        data.put_password(cluster, "clerks", clerk.password)
        cluster.create(ONE, auth=given("mine"))
        role = data.role(cluster, "clerk", secretRef={"name": "clerks"}).ready()
        squatter = data.role(cluster, OPERATOR).ready()
        pods, app = cluster.ready().uids(), cluster.credentials(OPERATOR)
        stack.stop()
    failures = len(simulator.log("login-failed"))
    stack.start()
    cluster.until(lambda: names.OPERATOR_ROLE in simulator.ring().roles)
    cluster.until(lambda: "LoginHasLineBreak" in cluster.warnings())
    role.ready(verbatim=True)
    squatter.ready()
    assert [outcome(cluster.ready(), each) for each in (admin, clerk, app)] == ["done"] * 3
    assert (cluster.uids(), simulator.log("login-failed")[failures:]) == (pods, [])

    role.ready(secretVersion=data.put_password(cluster, "clerks", "hunter-3\n"))
    assert outcome(cluster, Credentials("clerk", "hunter-3\n")) == "done"
    takes_over(cluster, put_login(cluster, "mine", Credentials("boss", "hunter-1")), admin)
    cluster.until(lambda: "LoginHasLineBreak" not in cluster.warnings())
