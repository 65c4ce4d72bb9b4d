"""The ring's planner, asked for a point in time."""

from datetime import timedelta

import pytest

from services.cassandra.model import commands
from services.cli import cluster_checks
from shared.api import kinds
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.labels import RECEIPT
from shared.api.requests import NO_ENTRY
from shared.api.sidecar import Action, Break, Result, Span
from shared.api.windows import exactly
from tests.support.cluster import manifest
from tests.unit.medusa.restoring_world import restoring_world
from tests.unit.ring.world import scenes
from tests.unit.ring.world.scenes import A, B, C
from tests.unit.ring.world.world import CLUSTER

HOUR = timedelta(hours=1)


@pytest.fixture
def world(monkeypatch):
    world = restoring_world(monkeypatch, pointInTime={"enabled": True})
    world.found, world.repairs, obey = Result(), False, world.jobs._obey
    world.store.seconds += 24 * 3600

    def with_windows(pod, order):
        result = obey(pod, order).copy_with(unfilled=world.repairs)
        return world.found if order.verb is Action.WINDOW else result

    world.jobs._obey = with_windows
    return world


def span(world, name, since, until, members=(A, B, C), **more):
    """In hours before now."""
    since, until = (world.store.now - each * HOUR for each in (since, until))
    timelines = dict.fromkeys(members, "t")
    return Span(backup=name, began=since, since=since, until=until, timelines=timelines, **more)


def ask(world, hours_ago, *spans, breaks=()):
    world.found, at = Result(spans=spans, breaks=breaks), world.store.now - hours_ago * HOUR
    spec = {"cluster": CLUSTER, "pointInTime": exactly(at)}
    world.store.create(kinds.RING_RESTORE, {"metadata": {"name": "undo"}, "spec": spec})
    return at


def given(world, verb):
    return [order for _, order in world.jobs.orders if order.verb is verb]


def test_the_newest_backup_before_the_moment_is_its_base(world):
    spans = (span(world, name, since, 0) for name, since in (("a", 9), ("b", 5), ("c", 1)))
    at = ask(world, 3, *spans)
    world.ends("Succeeded", f"Backup b with the commit logs up to {exactly(at)}")
    assert {(each.backup, each.at) for each in given(world, Action.DOWNLOAD)} == {("b", at)}
    assert {each.at for each in given(world, Action.APPLY)} == {at}


@pytest.mark.parametrize(
    ("hours_ago", "words"),
    [(10, "outside the window"), (1, "outside the window"), (6, "in a gap"), (-1, "the future")],
)
def test_a_moment_that_no_window_holds_is_refused_with_nothing_changed(world, hours_ago, words):
    ask(world, hours_ago, span(world, "a", 9, 7, broken=(A,)), span(world, "b", 5, 2))
    world.ends("Failed", words, "Nothing was changed")
    assert scenes.pod_uids(world) == world.before and not world.jobs.downloaded


def test_a_moment_after_rows_bypassed_the_log_is_refused(world):
    then = world.store.now - 4 * HOUR
    breaks = (Break(since=then, until=then, cause="tables were restored"),)
    ask(world, 3, span(world, "a", 9, 0), breaks=breaks)
    world.ends("Failed", "when tables were restored")


@pytest.mark.parametrize("change", ["members", "tokens"])
def test_another_shape_is_refused_and_never_streamed(world, change):
    if change == "tokens":
        others = {"host_id": "another", "tokens": tuple(range(1, 17))}
        world.jobs.parts = tuple(each.copy_with(**others) for each in world.jobs.parts)
    ask(world, 3, span(world, "a", 9, 0, (A, B) if change == "members" else (A, B, C)))
    world.ends("Failed", "another shape")


def test_a_ring_that_does_not_archive_is_told_so(monkeypatch):
    world = restoring_world(monkeypatch)
    ask(world, 3)
    world.ends("Failed", "pointInTime.enabled")


def test_the_last_seconds_are_waited_for(world):
    ask(world, 0, span(world, "a", 9, 0.01))
    world.run_until(lambda _: "to be archived" in world.status.get("message", ""))
    world.found = Result(spans=(span(world, "a", 9, 0),))
    world.ends("Succeeded")


def repaired_while_closed(world):
    """The pods, which fill the set as the world runs."""
    repaired, carry_out = set(), world.jobs._carry_out

    def noting(command, process):
        if isinstance(command, commands.RunWork) and command.pod in world.jobs.closed:
            repaired.add(command.pod)
        return carry_out(command, process)

    world.jobs._carry_out = noting
    return repaired


@pytest.mark.parametrize(("away", "repairs", "wanted"), [((B,), False, {B}), ((), True, {A, B, C})])
def test_replicas_that_missed_writes_are_repaired_first(world, away, repairs, wanted):
    world.repairs, repaired = repairs, repaired_while_closed(world)
    ask(world, 3, span(world, "a", 9, 0, away=away))
    world.ends("Succeeded")
    assert repaired == wanted


def test_a_member_that_has_been_replaced_since_is_repaired_first(world):
    first, *others = world.jobs.parts
    world.jobs.parts = (first.copy_with(host_id="its predecessor"), *others)
    repaired = repaired_while_closed(world)
    ask(world, 3, span(world, "a", 9, 0))
    world.ends("Succeeded")
    assert repaired == {first.name}


@pytest.mark.parametrize(
    "setting",
    [
        {"commitlog_compression": [{"class_name": "LZ4Compressor"}]},
        {"commitlog_sync_period": "30s"},
    ],
)
def test_a_commit_log_that_cannot_be_archived_is_refused(setting):
    def faults(**medusa):
        spec = manifest(config={"cassandraYaml": setting}, spec={"medusa": medusa})["spec"]
        found = cluster_checks.faults(K8ssandraSpec.model_validate(spec), "demo")
        return [each.path[-1] for each in found]

    assert faults(enabled=True) == []
    assert faults(enabled=True, pointInTime={"enabled": True}) == list(setting)


@pytest.mark.parametrize(
    ("levels", "refused"),
    [
        ({"ROOT": "WARN"}, {"ROOT"}),
        ({"ROOT": "DEBUG", "org.apache.cassandra.db": "OFF"}, {"org.apache.cassandra.db"}),
        ({"ROOT": "ERROR", "org.apache.cassandra": "INFO", "org.apache.cassandra.d": "OFF"}, set()),
    ],
)
def test_log_levels_that_would_hide_a_load_of_sstables_are_refused(levels, refused):
    medusa = {"enabled": True, "pointInTime": {"enabled": True}}
    spec = manifest(config={"logLevels": levels}, spec={"medusa": medusa})["spec"]
    found = cluster_checks.faults(K8ssandraSpec.model_validate(spec), "demo")
    assert {each.path for each in found} == {
        ("cassandra", "config", "logLevels", each) for each in refused
    }


def test_a_request_whose_receipt_names_no_entry_fails_and_holds_nothing_up(world):
    ask(world, 3, span(world, "a", 9, 0))
    receipt = {RECEIPT: '{"name": "undo", "id": "from-a-lost-record"}'}
    world.store.patch(kinds.RING_RESTORE, "undo", {"metadata": {"annotations": receipt}})
    scenes.run(world, 3)
    assert world.store.get(kinds.RING_RESTORE, "undo")["status"]["message"] == NO_ENTRY
    assert not world.jobs.orders
