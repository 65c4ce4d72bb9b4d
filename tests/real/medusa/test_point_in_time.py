"""Going back to a moment on a real ring. They run in order.

RINGKEEPER_TEST_CASSANDRA=4.1.10 runs them on that release.
"""

import base64
import json
import os
import re
import shlex
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

import pytest

from shared.api import kinds, node
from shared.api.medusa import STORE_PORT
from shared.api.merging import overlay
from shared.api.windows import LOADED, exactly
from shared.cql.client import Consistency, CqlError
from tests.real.test_volumes import KILL_JAVA
from tests.support import shop
from tests.support.cluster import Cluster, datacenter, log_in, quick_start
from tests.support.console import ringkeeper
from tests.support.in_pod import in_pod
from tests.support.labs import fresh_namespace
from tests.support.medusa import SERVICES, back_up, rotate_superuser
from tests.support.s3_client import S3
from tests.support.stack import Stack
from tests.support.waiting import eventually

VERSION = os.environ.get("RINGKEEPER_TEST_CASSANDRA", "5.0.6")
CASSANDRA_VERSIONS = (VERSION,)
MANUAL = Path(__file__).parents[3] / "docs/point-in-time.md"
PODS = ("shop-dc1-a-0", "shop-dc1-b-0")
ITEMS = "(id int PRIMARY KEY, note text)"

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def stack(lab, kube, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stack")
    with fresh_namespace(kube) as namespace, Stack(lab, namespace, directory) as stack:
        stack.start(*SERVICES)
        yield stack


@pytest.fixture(scope="module")
def cluster(kube, stack):
    """One member has its commit log on its own volume. In `single`, none can help the other."""
    racks = [{"name": "a"}, {"name": "b", "storage": {"commitLog": {"size": "1Gi"}}}]
    sites = [datacenter(size=2, racks=racks)]
    manifest = quick_start(version=VERSION, config=shop.VIEWS, datacenters=sites)
    medusa = {"medusa": {"enabled": True, "pointInTime": {"enabled": True}}}
    manifest = overlay(manifest, {"metadata": {"name": "shop"}, "spec": medusa})
    cluster = Cluster(kube, stack.namespace, "shop", timeout=600).apply(manifest).ready()
    cluster.until(
        lambda: "until" not in windows(cluster)[-1]
    )  # from a backup that nobody asked for
    cluster.keyspace("shop", dc1=2)
    cluster.keyspace("single", dc1=1)
    change(cluster, *shop.schema("shop", sai=VERSION >= "5"))
    tables = ("kept", "emptied", "gone")
    change(cluster, *(f"CREATE TABLE single.{each} {ITEMS}" for each in tables))
    write(cluster, *shop.rows("shop"), *(s for each in tables for s in items(each, 0, 20)))
    back_up(cluster, "monday").ends("Succeeded")
    return cluster


def windows(cluster):
    return cluster.status()["backups"]["recoverable"]


def change(cluster, *statements):
    cluster.agree_on_schema()
    cluster.cql(*statements)
    cluster.agree_on_schema()


def write(cluster, *statements):
    cluster.cql(*statements, consistency=Consistency.ALL)


def items(table, first, last):
    insert = "INSERT INTO single.{} (id, note) VALUES ({i}, 'né {i}')"
    return [insert.format(table, i=i) for i in range(first, last)]


def id_of(cluster, table):
    place = f"keyspace_name = 'single' AND table_name = '{table}'"
    (row,) = cluster.cql(f"SELECT JSON id FROM system_schema.tables WHERE {place}")
    return UUID(json.loads(row["[json]"])["id"])


def contents(cluster, member=0):
    """Every row and column. At ONE, a replica answers from its own disk and repairs nothing."""
    query = "SELECT table_name FROM system_schema.tables WHERE keyspace_name = 'single'"
    tables = [row["table_name"] for row in cluster.cql(query, member=member)]
    queries = [*shop.queries("shop"), *(f"SELECT JSON * FROM single.{each}" for each in tables)]
    return {
        query: sorted(
            row["[json]"] for row in cluster.cql(query, consistency=Consistency.ONE, member=member)
        )
        for query in queries
    }


def assert_everywhere(cluster, expected):
    """Tables at once. A view follows its table, and an index is built, a moment later."""

    def holds(member):
        assert contents(cluster, member) == expected
        return True

    for member in range(len(PODS)):
        for query, rows in expected.items():
            if "WHERE" not in query and "by_town" not in query:
                found = cluster.cql(query, consistency=Consistency.ONE, member=member)
                assert sorted(row["[json]"] for row in found) == rows, (member, query)
        eventually(lambda member=member: holds(member), timeout=120)


def this_moment(cluster):
    time.sleep(1)  # for the view
    rows = contents(cluster)
    moment = exactly(datetime.now(UTC))
    time.sleep(0.01)
    return moment, rows


def follow_the_recipe(lab, cluster, moment, expect=0):
    section = MANUAL.read_text().split("# Undo a bad deploy\n")[1]
    for command in re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines():
        _, verb, *arguments = shlex.split(command.replace("2026-03-01T12:00:00Z", moment))
        arguments += ["--timeout", "10m"] if verb == "restore" else []
        began, code = time.monotonic(), expect if verb == "restore" else 0
        done = ringkeeper(verb, "-n", cluster.namespace, *arguments, lab=lab, expect=code)
        print(f"\n{command}: {time.monotonic() - began:.0f} s\n{done.stdout}{done.stderr}")
        assert verb == "restore" or "Recoverable" in done.stdout
    return done.stdout + done.stderr


def store_of(cluster):
    (pod,) = (name for name in cluster.uids() if "store" in name)
    secret = cluster.kube.get(kinds.SECRET, "shop-medusa-store", cluster.namespace)
    keys = (base64.b64decode(secret["data"][each]).decode() for each in ("accessKey", "secretKey"))
    return S3(f"{cluster.pod(pod)['status']['podIP']}:{STORE_PORT}", *keys)


def test_a_row_written_to_an_idle_ring_is_in_storage_within_a_minute(cluster):
    store, note = store_of(cluster), "written to an idle ring"
    time.sleep(20)
    before, began = store.names(), time.monotonic()
    write(cluster, f"INSERT INTO shop.orders (id, note) VALUES (1000, '{note}')")

    def pieces():
        new = [name for name in store.names() - before if "/commitlogs/open/" in name]
        holding = {name: len(body) for name in new if note.encode() in (body := store.get(name))}
        assert {name.split("/")[1] for name in holding} == set(PODS)
        return holding

    found = eventually(pieces, timeout=60, interval=1)
    print(f"\nin storage after {time.monotonic() - began:.0f} s: {found}")
    assert max(found.values()) < 1 << 20


def test_the_moment_before_a_mistake_comes_back_exactly(cluster, lab):
    change(cluster, f"CREATE TABLE single.later {ITEMS}", "ALTER TABLE single.kept ADD extra int")
    for i in range(20, 30):
        batch = "; ".join(
            s for t in ("gone", "kept", "emptied", "later") for s in items(t, i, i + 1)
        )
        write(cluster, f"BEGIN BATCH {batch} APPLY BATCH")
    write(cluster, "TRUNCATE single.emptied", *items("emptied", 30, 35), *items("later", 30, 60))
    change(cluster, "DROP TABLE single.gone", *shop.alterations("shop"))
    write(cluster, "INSERT INTO single.kept (id) VALUES (99) USING TIMESTAMP 4000000000000000")
    time.sleep(35)  # a timestamp from the future counts only once its write is known to be earlier
    write(
        cluster,
        "UPDATE single.kept SET extra = 7 WHERE id = 1",
        "UPDATE shop.people SET town = 'elsewhere' WHERE id = 1",
        "UPDATE shop.hits SET n = n + 100 WHERE id = 1",
        "UPDATE single.later SET note = 'once' WHERE id = 30 IF EXISTS",
        "DELETE FROM single.later WHERE id = 31",
    )
    moment, rows = this_moment(cluster)
    assert [len(each) for each in rows.values()][-3:] == [5, 31, 39]

    write(
        cluster,
        *(f"DELETE FROM single.later WHERE id = {i}" for i in range(20, 50)),
        "DELETE FROM shop.people WHERE id IN (2, 3, 4)",
        "UPDATE shop.people SET town = 'wrong' WHERE id = 1",
        "UPDATE shop.hits SET n = n + 5 WHERE id = 1",
        "UPDATE single.later SET note = 'twice' WHERE id = 55 IF EXISTS",
        "TRUNCATE single.emptied",
        "TRUNCATE shop.orders",
    )
    change(cluster, 'DROP TABLE shop."Carts"', "ALTER TABLE single.kept ADD newer int")
    write(cluster, "UPDATE single.kept SET newer = 1 WHERE id = 2", *items("later", 60, 70))
    rotate_superuser(cluster, "changed after the moment")

    assert "outside the window" in follow_the_recipe(lab, cluster, "2020-01-01T00:00:00Z", expect=1)
    assert moment in follow_the_recipe(lab, cluster, moment)
    log_in(cluster.ready().addresses[0], cluster.superuser)
    assert_everywhere(cluster, rows)


def test_a_crash_afterwards_loses_no_newer_write(cluster, lab):
    write(cluster, *items("later", 70, 80), "DELETE FROM single.kept WHERE id = 5")
    _, rows = this_moment(cluster)
    for pod in PODS:
        in_pod(lab, cluster.namespace, pod, "bash", "-c", KILL_JAVA, container=node.CONTAINER)

    def has_restarted(pod):
        containers = cluster.pod(pod)["status"]["containerStatuses"]
        return any(each["restartCount"] and each["ready"] for each in containers)

    cluster.until(lambda: all(map(has_restarted, PODS)) and contents(cluster))
    assert_everywhere(cluster.ready(), rows)


def test_a_second_restore_replays_nothing_that_the_first_abandoned(cluster, lab):
    cluster.until(lambda: len(windows(cluster)) == 2 and "until" not in windows(cluster)[1])
    first, second = windows(cluster)
    assert first["endedBy"] == "the ring was restored"
    ends = [datetime.fromisoformat(each) for each in (first["until"], second["since"])]
    gap = exactly(ends[0] + (ends[1] - ends[0]) / 2)
    assert "in a gap" in follow_the_recipe(lab, cluster, gap, expect=1)

    write(cluster, *items("later", 80, 90))
    cluster.keyspace("single", verb="ALTER", dc1=2)  # what this repair streams is in no commit log
    cluster.agree_on_schema()
    assert cluster.run_task("repair", keyspaces=["single"])["phase"] == "Succeeded"
    moment, rows = this_moment(cluster)
    write(cluster, "TRUNCATE single.later")
    change(cluster, "ALTER KEYSPACE single WITH durable_writes = false")
    unlogged = exactly(datetime.now(UTC))
    assert "durable_writes off" in follow_the_recipe(lab, cluster, unlogged, expect=1)
    assert "Repairing" in follow_the_recipe(lab, cluster, moment)
    assert_everywhere(cluster.ready(), rows)


def test_what_is_created_again_has_nothing_of_its_namesake(cluster, lab):
    sai = "USING 'sai'" if VERSION >= "5" else ""
    view = (
        "CREATE MATERIALIZED VIEW again.sorted AS SELECT * FROM again.pairs"
        " WHERE {0} IS NOT NULL AND id IS NOT NULL PRIMARY KEY ({0}, id)"
    )
    cluster.keyspace("again", dc1=2)
    change(
        cluster,
        "CREATE TABLE again.pairs (id int PRIMARY KEY, a int, b text, c int, d text)",
        "CREATE INDEX plain ON again.pairs (a)",
        f"CREATE INDEX attached ON again.pairs (c) {sai}",
        view.format("a"),
    )
    write(cluster, "INSERT INTO again.pairs (id, a, b, c, d) VALUES (1, 2, 'b', 3, 'd')")
    back_up(cluster, "tuesday").ends("Succeeded")
    change(
        cluster,
        "DROP TABLE single.kept",
        f"CREATE TABLE single.kept {ITEMS} WITH ID = {id_of(cluster, 'kept')}",
        "DROP INDEX again.plain",
        "DROP INDEX again.attached",
        "DROP MATERIALIZED VIEW again.sorted",
        "CREATE INDEX plain ON again.pairs (b)",
        f"CREATE INDEX attached ON again.pairs (d) {sai}",
        view.format("b"),
    )
    write(cluster, *items("kept", 100, 103))
    moment, rows = this_moment(cluster)
    assert len(rows["SELECT JSON * FROM single.kept"]) == 3
    write(cluster, "TRUNCATE again.pairs")

    follow_the_recipe(lab, cluster, moment)
    assert_everywhere(cluster.ready(), rows)

    def are_built():
        with suppress(CqlError):  # an index refuses until then
            for place in ("pairs WHERE b = 'b'", "pairs WHERE d = 'd'", "sorted WHERE b = 'b'"):
                assert cluster.cql(f"SELECT JSON id FROM again.{place}") == [
                    {"[json]": '{"id": 1}'}
                ]
            return True

    cluster.until(are_built)
    back_up(cluster, "rebuilt").ends("Succeeded")


def test_an_import_ends_the_window_until_the_next_backup(cluster, lab):
    cluster.until(lambda: "until" not in windows(cluster)[-1])

    def nodetool(*arguments):
        ringkeeper("nodetool", "-n", cluster.namespace, "shop", "--all", "--", *arguments, lab=lab)

    nodetool("snapshot", "-t", "mine", "-kt", "single.kept")
    write(cluster, "TRUNCATE single.kept")
    folder = f"{node.DATA_DIR}/data/single/kept-{id_of(cluster, 'kept').hex}/snapshots/mine"
    nodetool("import", "--copy-data", "--no-tokens", "single", "kept", folder)
    moment, rows = this_moment(cluster)
    assert len(rows["SELECT JSON * FROM single.kept"]) == 3
    assert LOADED in follow_the_recipe(lab, cluster, moment, expect=1)
    back_up(cluster, "wednesday").ends("Succeeded")

    def has_another_window():
        *_, ended, last = windows(cluster)
        return ended["endedBy"] == LOADED and "until" not in last

    cluster.until(has_another_window)
