"""The planner of roles, and the statements that carry out its plans."""

import base64
from dataclasses import replace
from datetime import timedelta

import pytest

from services.cassandra.clients.secret_logins import SecretLogin
from services.cassandra.data import grants, passwords, role_statements, roles
from services.cassandra.data.memberships import StoredRole
from services.cassandra.data.observations import Observation
from services.cassandra.data.roles import ChangeRole, Finding, RoleSnapshot
from services.cassandra.data.verdicts import Attempt, Subject
from services.cassandra.model.ring import Login
from shared.api import data, kinds, labels
from shared.api.join import Joined
from shared.api.merging import overlay
from shared.api.site import SiteRecord
from shared.api.steps import Create, Patch, SetStatus
from shared.cql.credentials import Credentials
from tests.unit.ring.world import scenes

EXISTING = frozenset({"data", "data/shop", "data/shop/orders"})
READS = [{"permissions": ["SELECT"], "keyspace": "shop"}]
IN_ORDER = Finding(True, False, Login.ACCEPTED, {"data/shop": frozenset({"SELECT"})}, EXISTING)


@pytest.fixture(scope="module")
def ring():
    return Observation(scenes.ready().snapshot(), None)


@pytest.fixture
def snapshot(ring):
    def build(finding=IN_ORDER, secret=(), cluster=(), status=None, attempt=None, **spec):
        metadata = {"name": "app", "uid": "role", "generation": 1, "creationTimestamp": "1"}
        spec = {"cluster": "shop", "grants": READS, **spec}
        role = {"metadata": metadata, "spec": spec, "status": status}
        stamp = {"metadata": {"resourceVersion": "7", "annotations": {labels.OWNER_UID: "role"}}}
        if secret is not None:
            secret = overlay(overlay(passwords.generated(role, "hunter2"), stamp), dict(secret))
        owner = overlay(ring.snapshot.owner, {"spec": dict(cluster)})
        subject = Subject(ring.snapshot.now, kinds.ROLE, role, role, owner, ring.state, attempt)
        return RoleSnapshot(subject, ("admin",), secret, "fresh", finding)

    return build


def only_status(snapshot):
    (step,) = roles.plan(snapshot).steps
    assert isinstance(step, SetStatus)
    return step.status


def change(snapshot):
    status, step = roles.plan(snapshot).steps
    assert isinstance(status, SetStatus), "the conditional write must come first"
    return step


def text(value):
    return base64.b64encode(value).decode()


def test_a_role_in_order_is_written_to_once(snapshot):
    status = only_status(snapshot())
    assert (status["ready"], status["secretVersion"]) == (True, "7")
    assert roles.plan(snapshot(status=status)).steps == ()


def test_whatever_cassandra_lacks_is_applied_again(snapshot):
    status = only_status(snapshot())
    reverted = change(snapshot(replace(IN_ORDER, login=Login.REFUSED), status=status))
    assert (reverted.create, reverted.set_password, reverted.grant) == (False, True, {})
    vanished = change(snapshot(Finding(False, False, Login.REFUSED, {}, EXISTING), status=status))
    assert (vanished.create, vanished.grant) == (True, {"data/shop": {"SELECT"}})
    assert "hunter2" not in repr(vanished) + repr(snapshot())


def test_a_role_that_a_joined_ring_has_already_keeps_its_password(snapshot, ring):
    def shared(**fields):
        found = snapshot(replace(IN_ORDER, login=Login.REFUSED), **fields)
        state = replace(ring.state, record=ring.state.record.copy_with(joined=Joined()))
        return replace(found, subject=replace(found.subject, state=state))

    assert only_status(shared())["reason"] == "NameTaken"
    assert change(shared(status=only_status(snapshot()))).set_password


def test_a_site_sets_a_password_only_when_its_own_secret_changes(snapshot, ring):
    other = {"datacenter": "east", "rack": "a", "address": "192.0.2.1", "release": "4.1.9"}
    record = ring.state.record.copy_with(site=SiteRecord(name="west", members={"host": other}))

    def refused(**fields):
        status = only_status(snapshot())
        found = snapshot(replace(IN_ORDER, login=Login.REFUSED), status=status, **fields)
        state = replace(ring.state, record=record)
        return replace(found, subject=replace(found.subject, state=state))

    assert only_status(refused())["reason"] == "NameTaken"
    assert change(refused(secret={"metadata": {"resourceVersion": "8"}})).set_password


def test_what_the_spec_does_not_grant_is_revoked(snapshot):
    held = {"data": frozenset({"DROP"}), "data/shop": frozenset({"SELECT", "MODIFY"})}
    revoked = change(snapshot(replace(IN_ORDER, permissions=held))).revoke
    assert revoked == {"data": {"DROP"}, "data/shop": {"MODIFY"}}


@pytest.mark.parametrize(
    ("permission", "once_granted", "is_kept"),
    [("CREATE", (), True), ("SELECT", (), False), ("CREATE", ("data/shop/orders",), False)],
)
def test_a_creator_keeps_its_tables_while_it_may_create(permission, once_granted, is_kept):
    granted = {"data/shop": frozenset({permission})}
    held = {**granted, "data/shop/orders": grants.ON_TABLES}
    assert (not grants.surplus(held, granted, once_granted)) == is_kept


def test_all_means_what_the_release_and_the_resource_have():
    everything = data.Grant(permissions=("ALL",), keyspace="shop")
    assert grants.wanted([everything], masking=False) == {
        "data/shop": grants.ON_TABLES | {"CREATE"}
    }
    on_table = grants.wanted([everything.copy_with(table="t")], masking=True)
    assert on_table == {"data/shop/t": grants.ON_TABLES | grants.MASKING}


def test_a_grant_on_what_does_not_exist_holds_up_no_other(snapshot):
    later = [*READS, {"permissions": ["MODIFY"], "keyspace": "shop", "table": "later"}]
    bare = replace(IN_ORDER, permissions={})
    assert change(snapshot(bare, grants=later)).grant == {"data/shop": {"SELECT"}}
    status = only_status(snapshot(grants=later))
    assert status["reason"] == "GrantPending"
    assert "shop.later" in status["message"]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"name": "admin"}, "Superuser"),
        ({"name": "cassandra"}, "Superuser"),
        ({"finding": replace(IN_ORDER, superuser=True, login=Login.REFUSED)}, "Superuser"),
        ({"name": "o'brien"}, "InvalidSpec"),
        ({"grants": [{"permissions": ["UNMASK"]}]}, "InvalidSpec"),
        ({"cluster": {"cassandra": {"auth": {"enabled": False}}}, "secret": None}, "AuthDisabled"),
        ({"cluster": {"paused": True}, "grants": []}, "Paused"),
        ({"secretRef": {"name": "mine"}, "secret": None}, "SecretMissing"),
        ({"secret": {"data": {"password": None}}}, "SecretUnusable"),
        ({"secret": {"data": {"password": text(b"\xff")}}}, "SecretUnusable"),
        ({"secret": {"data": {"password": text(b"two\nlines")}}}, "SecretUnusable"),
        ({"secret": {"data": {"username": text(b"another")}}}, "SecretUnusable"),
        ({"secret": {"metadata": {"labels": {labels.COMPONENT: "cassandra"}}}}, "NameTaken"),
        ({"finding": "it timed out"}, "ClusterNotReady"),
    ],
)
def test_nothing_is_changed_and_the_status_says_why(snapshot, given, reason):
    status = only_status(snapshot(**given))
    assert (status["ready"], status["reason"]) == (False, reason)


def test_a_line_break_is_in_the_password_only_if_cassandra_has_it_so(snapshot):
    echoed = {"data": {"username": text(b"app\n"), "password": text(b"hunter2\r\n")}}
    refused = replace(IN_ORDER, login=Login.REFUSED)
    assert change(snapshot(refused, echoed)).credentials == Credentials("app", "hunter2")
    assert "is not part of the password" in only_status(snapshot(secret=echoed))["message"]
    kept = change(snapshot(replace(refused, verbatim=True), echoed))
    assert kept.credentials.password == "hunter2\r\n"


def test_an_unanswered_question_leaves_a_ready_status_standing(snapshot):
    assert roles.plan(snapshot("it timed out", status=only_status(snapshot()))).steps == ()


def test_a_new_password_that_cannot_be_tried_is_not_called_ready(snapshot):
    rotated = {"metadata": {"resourceVersion": "8"}}
    assert not only_status(snapshot("it timed out", rotated, status=only_status(snapshot())))[
        "ready"
    ]


async def test_a_superuser_by_inheritance_is_a_superuser():
    parents = {"alice": ["staff"], "staff": ["admin", "alice"], "admin": None, "bob": None}

    class Roles:
        async def execute(self, query, consistency=None):
            if "system_auth.roles" not in query:
                return []
            name = query.split("'")[1]
            return [{"is_superuser": name == "admin", "member_of": parents[name]}]

    logins = [SecretLogin(Credentials(name, "x"), None) for name in ("alice", "bob")]
    found = [await role_statements.read_role(Roles(), each, False) for each in logins]
    assert [each.superuser for each in found] == [True, False]


def test_a_secret_is_generated_or_taken_over_from_an_earlier_self(snapshot):
    assert isinstance(roles.plan(snapshot(secret=None)).steps[-1], Create)
    restored = {"metadata": {"annotations": {labels.OWNER_UID: "earlier"}}}
    (adoption,) = roles.plan(snapshot(secret=restored)).steps
    assert isinstance(adoption, Patch)
    assert adoption.changes == {}


def test_a_failing_statement_is_shown_and_not_hurried(snapshot, ring):
    attempt = Attempt(3, ring.snapshot.now + timedelta(seconds=9), "Cannot achieve EACH_QUORUM")
    waiting = snapshot(attempt=attempt, grants=[])
    resource = {**waiting.subject.resource, "status": only_status(waiting)}
    assert "EACH_QUORUM" in data.stall_of(resource)


async def test_names_and_passwords_stay_text():
    sent = []

    class Recorder:
        async def execute(self, statement):
            sent.append(statement)

    revoke, grant = {"data/Shop/*": {"DROP"}}, {"data": {"SELECT"}, "data/Shop/select": {"MODIFY"}}
    step = ChangeRole(Credentials('the "é"', "'; --"), True, False, revoke, grant)
    step = replace(step, leave=("Old",), join=("a' TO b; --",))
    await role_statements.change_role(Recorder(), step)
    assert sent == [
        """REVOKE 'Old' FROM 'the "é"'""",
        """REVOKE DROP ON ALL TABLES IN KEYSPACE "Shop" FROM 'the "é"'""",
        """CREATE ROLE IF NOT EXISTS 'the "é"' WITH PASSWORD = '''; --' AND LOGIN = true""",
        """GRANT SELECT ON ALL KEYSPACES TO 'the "é"'""",
        """GRANT MODIFY ON TABLE "Shop"."select" TO 'the "é"'""",
        """GRANT 'a'' TO b; --' TO 'the "é"'""",
    ]


def stored(**member_of):
    return {name: StoredRole(frozenset(each.split())) for name, each in member_of.items()}


def among(related, **changes):
    return replace(IN_ORDER, related=related, **changes)


def test_a_membership_is_recorded_before_it_is_granted_and_ancestors_go_first(snapshot):
    joining = snapshot(among(stored(app="", a="z", z="")), memberOf=["a", "z"])
    status, step = roles.plan(joining).steps
    assert (status.status["memberOf"], step.join) == (["a", "z"], ("z", "a"))


def test_an_inherited_role_is_not_granted_until_the_way_to_it_goes(snapshot):
    finding = among(stored(app="a", a="z", z=""))
    assert only_status(snapshot(finding, memberOf=["a", "z"]))["ready"]
    step = change(snapshot(finding, memberOf=["z"]))
    assert (step.leave, step.join) == (("a",), ("z",))


@pytest.mark.parametrize(
    ("spec", "left"),
    [({}, ("given",)), ({"memberOf": []}, ("given", "hand")), ({"memberOf": ["given"]}, ("hand",))],
)
def test_memberships_by_hand_stay_only_without_the_field(snapshot, spec, left):
    finding = among(stored(app="given hand", given="", hand=""))
    assert change(snapshot(finding, status={"memberOf": ["given"]}, **spec)).leave == left


@pytest.mark.parametrize(
    ("parent", "related", "cause"),
    [
        ("admin", {}, "that is one of the cluster's own roles"),
        ("a", stored(a="shop-reaper"), "inherits from 'shop-reaper', which is one of the"),
        ("a", {"a": StoredRole(superuser=True)}, "that is a superuser"),
        ("a", stored(a="b") | {"b": StoredRole(superuser=True)}, "'b', which is a superuser"),
        ("a", {"a": StoredRole(other_resources=("roles",))}, "has permissions on roles"),
        ("app", {}, "cycle, 'app' -> 'app'"),
        ("a", stored(a="b", b="app"), "cycle, 'app' -> 'a' -> 'b' -> 'app'"),
    ],
)
def test_a_refused_membership_gives_its_cause_and_holds_up_no_other(
    snapshot, parent, related, cause
):
    def given(held):
        return snapshot(among(related | stored(app=held, ok="")), memberOf=[parent, "ok"])

    assert change(given("")).join == ("ok",)
    status = only_status(given("ok"))
    assert (status["reason"], status["memberOf"]) == ("MembershipRefused", ["ok"])
    assert cause in status["message"]


def test_a_cycle_in_the_specs_stops_a_new_membership_and_takes_none_away(snapshot):
    def status(held):
        asking = snapshot(among(stored(app=held, a="")), memberOf=["a"])
        return only_status(replace(asking, declared={"app": ["a"], "a": ["app"]}))

    assert (status("")["reason"], status("a")["reason"]) == ("MembershipRefused", "Ready")


def test_only_a_membership_that_a_spec_gave_is_taken_from_a_superuser(snapshot):
    related = stored(app="a") | {"a": StoredRole(superuser=True)}
    finding = among(related, superuser=True, login=Login.REFUSED, permissions={})
    assert only_status(snapshot(finding, memberOf=[]))["reason"] == "Superuser"
    step = change(snapshot(finding, memberOf=["a"], status={"memberOf": ["a"]}))
    assert (step.leave, step.set_password, step.grant) == (("a",), False, {})


def test_a_role_that_does_not_exist_is_waited_for(snapshot):
    status = only_status(snapshot(among(stored(app="")), memberOf=["later"]))
    assert (status["reason"], "role 'later'" in status["message"]) == ("GrantPending", True)


@pytest.mark.parametrize("name", ["cassandra", "ringkeeper-operator", "shop-medusa"])
def test_the_spec_itself_refuses_a_reserved_role(name):
    with pytest.raises(ValueError, match="take no members"):
        data.RoleSpec(cluster="shop", member_of=(name,))


def test_its_own_secret_gets_back_the_labels_that_it_has_lost(snapshot):
    (patch,) = roles.plan(snapshot(secret={"metadata": {"labels": None}})).steps
    assert patch.changes == {"metadata": {"labels": snapshot().secret["metadata"]["labels"]}}
    unstamped = {"metadata": {"labels": None, "annotations": None}}
    assert only_status(snapshot(secret=unstamped))["reason"] == "NameTaken"


def test_a_refused_secret_is_a_stall_and_is_tried_again(snapshot):
    status, create = roles.plan(replace(snapshot(secret=None), rejection="exceeded quota")).steps
    assert (status.status["reason"], status.status["message"]) == ("Rejected", "exceeded quota")
    assert isinstance(create, Create)
