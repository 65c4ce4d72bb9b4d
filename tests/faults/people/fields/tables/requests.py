"""The fields of the resources that ask something of a ring."""

from dataclasses import replace

from tests.faults.people.fields import scenes
from tests.faults.people.fields.tables import common
from tests.faults.people.fields.tables.cassandra import EVERY
from tests.faults.people.fields.values import Entry, Late, Table, Value, under, within

_CLUSTER = Entry(["demo"], unworkable=[Value("missing", "missing", ends="Reconciling")], anew=True)


def _once(table: Table, fixed: str) -> Table:
    return {path: replace(each, anew=True, fixed=fixed) for path, each in table.items()}


def _missing(value="missing") -> list[Value]:
    return [Value(value, "missing")]


_TASK = {
    "cluster": _CLUSTER,
    "type": Entry(
        [Value("compact", "compact"), Value("scrub", "scrub")], [Value("replace", "needs a pod")]
    ),
    "datacenter": Entry([Value("dc1", "3/3"), Value("dc2", "1/1")], [], _missing()),
    "rack": Entry([Value("a", "demo-dc1-a-0"), Value("b", "demo-dc1-b-0")], [], _missing()),
    "pod": Entry([Value(each, each) for each in ("demo-dc1-a-0", "demo-dc1-b-0")], [], _missing()),
    "keyspaces": Entry(
        [Value(["shop"], "shop"), Value(["system_auth"], "system_auth")],
        [Value(["shop"], also={"type": "restart"})],
        _missing(["missing"]),
    ),
    "tables": Entry(
        [Value(["items"], "items"), Value(["orders"], "orders")],
        [Value(["items"], also={"keyspaces": None})],
        _missing(["missing"]),
        needs={"keyspaces": ["shop"]},
    ),
    "tag": Entry(
        [Value("one", "one"), Value("two", "two")],
        [Value("one", also={"type": "flush"})],
        needs={"type": "clearsnapshot", "tag": "one"},
    ),
    "sourceDatacenter": Entry(
        [Value("dc1", "rebuild")],
        [Value("dc1", also={"type": "flush"})],
        _missing(),
        needs={"type": "rebuild", "datacenter": "dc2", "sourceDatacenter": "dc1"},
    ),
    # tests/unit/ring/test_lost_site.py has a site to lose.
    "lostDatacenters": Entry(
        [],
        [["far"]],
        [Value([each], f"{each}|site", {"type": "removesite"}) for each in ("dc1", "far")],
    ),
    "acceptDataLoss": Entry(
        [Value(True, "demo-dc1-a-0"), Value(False, "demo-dc1-a-0")],
        [Value(True, also={"type": "flush"})],
        needs={"type": "restart", "pod": "demo-dc1-a-0"},
        restarts="demo-dc1-a-0",
    ),
}

_KEYSPACE = {
    "cluster": replace(_CLUSTER, fixed="immutable"),
    "name": Entry(
        [Value("One_1", "One_1"), Value("two", "two")],
        unworkable=[Value("system_auth", "system_auth"), Value("system", "system")],
        anew=True,
        fixed="immutable",
    ),
    "replication": Entry(
        [{"dc1": 2}, {"dc1": 1}],
        unworkable=[
            Value({"dc1": 9}, "dc1"),
            *_missing({"missing": 1}),
            Value({"dc1": 3}, "accept"),
        ],
        lasting=True,
    ),
    "acceptStaleReads": Entry(
        [Value(True, also={"replication": {"dc1": 2}})],
        unworkable=[Value(False, also={"replication": {"dc1": 3}})],
        needs={"replication": {"dc1": 1}},
        lasting=True,
    ),
    "acceptQuorumOutage": Entry([True, False], latent="until a second member joins"),
}

_SELECT = {"permissions": ["SELECT"], "keyspace": "shop"}
_ROLE = {
    "cluster": replace(_CLUSTER, fixed="immutable"),
    "name": Entry(
        [Value("One 1", "One 1"), Value("two", "two")],
        refused=["One's"],
        unworkable=[Value("cassandra", "cassandra"), Value("demo-superuser", "demo-superuser")],
        anew=True,
        fixed="immutable",
    ),
    "secretRef.name": Entry(
        ["password", "password-too"],
        unworkable=[
            Value("missing", "Secret missing", ends="Reconciling"),
            Value("s3", "Secret s3"),
            Value("login", "Secret login"),
        ],
    ),
    "grants[].permissions": Entry(
        [Value(["MODIFY"], "MODIFY"), Value(["ALTER"], "ALTER")],
        [Value(["CREATE"], "CREATE", {"grants[].table": "items"})],
        [Value(["UNMASK"], "UNMASK")],
        needs={"grants": [_SELECT]},
    ),
    "grants[].keyspace": Entry(
        [Value("system_traces", "system_traces"), Value("shop", "shop")],
        unworkable=[Value("missing", "missing", ends="Reconciling")],
        needs={"grants": [_SELECT]},
    ),
    "grants[].table": Entry(
        [Value("items", "items"), Value("orders", "orders")],
        [Value("items", also={"grants[].keyspace": None})],
        [Value("missing", "missing", ends="Reconciling")],
        needs={"grants": [_SELECT]},
    ),
    "memberOf": Entry(
        [Value(["readers"], "readers"), Value(["writers"], "writers")],
        [["cassandra"]],
        [Value(["missing"], "missing", ends="Reconciling"), Value(["subject"], "subject")],
        needs={"memberOf": []},
    ),
}

_BACKUP = {
    "cluster": replace(_CLUSTER, fixed="immutable"),
    "mode": Entry(["Full", "Differential"], anew=True, fixed="immutable", latent=common.IN_ORDERS),
    "discard": Entry([False, Value(True, ends="Deleted")], latent="false is the default"),
    "existing": Entry(
        [False, Value(True, also={"discard": True}, ends="Deleted")],
        [True],
        latent="false is the default",
    ),
}

_WHOLE = {"tables": None}
_NO_BACKUP = {"backup": None}
_RESTORE = {
    "backup": Entry([Value("monday", "monday"), Value("tuesday", "tuesday")], [], _missing()),
    "pointInTime": Entry(
        [Value(Late("2026-01-01T00:00:00Z", scenes.a_moment_ago), "medusa-apply", _NO_BACKUP)],
        ["2026-01-01T00:00:00Z", Value("yesterday", also=_NO_BACKUP)],
        [
            Value("2001-01-01T00:00:00Z", "2001", _NO_BACKUP),
            Value("2999-01-01T00:00:00Z", "2999", _NO_BACKUP),
        ],
        scene="archive",
        restarts=EVERY,
    ),
    **under("storage", common.source_storage("monday"), needs={"/storage": scenes.OFFSITE}),
    "restoreAuth": Entry(
        [Value(True, "monday", _WHOLE), Value(False, "monday", _WHOLE)], [True], restarts=EVERY
    ),
    "cluster": _CLUSTER,
    "tables[].keyspace": Entry([Value("shop", "shop")], ["system_auth"], _missing()),
    "tables[].table": Entry([Value("items", "items"), Value("orders", "orders")], [], _missing()),
    "tables[].as": Entry(
        [Value("first_copy", "first_copy"), Value("second_copy", "second_copy")],
        [Value("copy", "as or replace", {"tables[].replace": True})],
        [Value("orders", "orders")],
        needs={"tables": [{"keyspace": "shop", "table": "items"}]},
    ),
    "tables[].replace": Entry([Value(True, "items")], unworkable=[False]),
}

TABLES = {
    "RingTask": within("task", _once(_TASK, "cannot be edited")),
    "CassandraKeyspace": within("keyspace", _KEYSPACE),
    "CassandraRole": within("role", _ROLE),
    "RingBackup": within("backup", _BACKUP),
    "RingRestore": within("restore", _once(_RESTORE, "cannot be edited")),
}
