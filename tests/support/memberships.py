"""What must hold of roles that are members of roles, on any Cassandra."""

from services.cassandra.model.schema import literal
from tests.support.data import ODD_ROLE, grant, keyspace, outcome, role

READ = "SELECT * FROM books.titles"


def member_of(cluster, name):
    (row,) = cluster.cql(f"SELECT member_of FROM system_auth.roles WHERE role = {literal(name)}")
    return set(row["member_of"] or ())


def check_a_member_inherits_until_its_spec_says_otherwise(cluster):
    def until(expected):
        """Cassandra caches roles for a moment."""
        cluster.until(lambda: outcome(cluster, login, READ) == expected)

    keyspace(cluster, "books").ready()
    cluster.cql("CREATE TABLE books.titles (id int PRIMARY KEY)")
    app = role(cluster, "app", memberOf=["staff"]).reports("GrantPending", "role 'staff'")
    login = cluster.credentials("app")
    until("denied")
    readers = role(cluster, "readers", name=ODD_ROLE, grants=[grant("SELECT", keyspace="books")])
    role(cluster, "staff", memberOf=[ODD_ROLE]).ready()
    app.ready(memberOf=["staff"])
    until("done")

    # Cassandra would refuse to grant a role that is inherited already.
    app.edit(memberOf=["staff", ODD_ROLE]).ready()
    readers.edit(memberOf=["app"]).reports("MembershipRefused", "cycle", "'app' -> 'staff'")
    assert (member_of(cluster, ODD_ROLE), member_of(cluster, "app")) == (set(), {"staff"})
    readers.edit(memberOf=None).ready()

    cluster.cql("CREATE ROLE root WITH SUPERUSER = true", "CREATE ROLE heir", "GRANT root TO heir")
    app.edit(memberOf=["heir", "staff"]).reports("MembershipRefused", "'root'", "superuser")
    app.edit(memberOf=[cluster.superuser.username]).reports("MembershipRefused", "own roles")
    assert member_of(cluster, "app") == set()
    until("denied")

    # Without the field, only what a spec gave is revoked.
    app.edit(memberOf=["staff"]).ready()
    cluster.cql("CREATE ROLE by_hand", "GRANT by_hand TO app")
    app.edit(memberOf=None).ready()
    assert member_of(cluster, "app") == {"by_hand"}
    app.edit(memberOf=[]).ready()
    assert member_of(cluster, "app") == set()
