"""What is known of members' disks, how steady the status is, and the checks for room."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from services.cassandra.model.ring import DiskReading, Space
from services.cassandra.observe import disks
from services.cassandra.planning import disk_report, planner
from services.cassandra.planning.decision import Stall
from shared.api import kinds, node
from shared.api.placement import shares
from tests.unit.ring.test_data_guards import four
from tests.unit.ring.test_ring_findings import NEWEST, load, reasons
from tests.unit.ring.world import scenes
from tests.unit.ring.world.scenes import A, B, ready

GIB = 2**30
HOUR = 3600


def reading(free, **more):
    return DiskReading(Space(100 * GIB, int(free * GIB)), **more)


def report(world, readings):
    """As the aggregator would, it stores the figures."""
    found = planner.plan(replace(world.snapshot(), disks=readings)).report
    status = {"disks": [each.wire() for each in found.disks]}
    world.store.update(kinds.K8SSANDRA, {**world.owner, "status": status})
    return found


def row(world, readings):
    return next(each for each in report(world, readings).disks if each.pod == A)


def test_shares_go_round_the_ring():
    assert shares(((5,),)) == (1,)
    assert shares(((-(2**62), 2**62), (0,))) == (0.75, 0.25)


def test_every_member_has_its_load_and_ownership_even_where_nothing_is_measured():
    world = ready()
    load(world, 2)
    rows = report(world, {}).disks
    assert [each.pod for each in rows] == sorted(world.record.local_members)
    assert sum(each.ownership for each in rows) == pytest.approx(1, abs=1e-4)
    assert (rows[0].load_bytes, rows[0].disk_free_bytes) == (2 * GIB, None)


def test_a_figure_stays_until_it_is_noticeably_off():
    world = ready()
    seen = [row(world, {A: reading(free)}) for free in (50, 49.5, 50.9, 48.5, 1, 0.97, 0.9)]
    assert [round(each.disk_free_bytes / GIB, 2) for each in seen] == [50, 50, 50, 48.5, 1, 1, 0.9]


def test_the_time_until_full_is_steady_and_ends_with_the_growth():
    world = ready()
    first, near, far, none = (
        row(world, {A: reading(50, seconds_until_full=each)}).full_at
        for each in (10 * HOUR, 11 * HOUR, 20 * HOUR, None)
    )
    assert first == near == world.store.now.replace(microsecond=0) + timedelta(hours=10)
    assert (far - first, none) == (timedelta(hours=10), None)


def test_a_member_that_is_down_keeps_its_figures_and_its_warning():
    world = ready()
    assert "DiskAlmostFull" not in str(report(world, {A: reading(11)}).warnings)
    before = row(world, {A: reading(3, snapshot_bytes=GIB)})
    world.silent = {A}
    assert row(world, {}) == before
    (warning,) = (each for each in report(world, {}).warnings if each.reason == "DiskAlmostFull")
    assert A in warning.message


def test_a_member_that_runs_and_is_no_longer_measured_loses_its_figures():
    world = ready()
    row(world, {A: reading(3)})
    assert row(world, {}).disk_free_bytes is None


def test_a_large_ring_lists_its_fullest(monkeypatch):
    monkeypatch.setattr(disk_report, "MOST_LISTED", 1)
    world = ready()
    listed = [report(world, {A: reading(free), B: reading(40)}).disks for free in (60, 39, 20)]
    assert [[each.pod for each in rows] for rows in listed] == [[B], [B], [A]]


def test_a_shrink_is_judged_by_the_free_space_and_not_by_the_claim():
    world = four()
    leaver = max(pod for pod in world.record.local_members if pod.startswith(A[:-1]))
    world.kubelet.disk_of(leaver).load = 2 * GIB
    world.kubelet.disk_of(A).load = GIB
    scenes.resize(world, 3)
    observe = world.snapshot

    def with_reading(found):
        world.snapshot = lambda: replace(observe(), disks={A: found})
        return scenes.actions(scenes.run(world, 8))

    assert with_reading(reading(1.5, load_bytes=GIB)) == []
    assert world.report.reason == Stall.INSUFFICIENT_DISK
    assert with_reading(reading(2.5, load_bytes=0)) == []  # it has written 1 GiB since
    world.snapshot = lambda: replace(observe(), unmeasured=frozenset({A}))
    assert scenes.actions(scenes.run(world, 8)) == []
    assert with_reading(reading(2.5, load_bytes=GIB)) != []


def test_doctor_counts_what_else_fills_a_volume():
    world = ready(version=NEWEST)
    load(world, 2)
    assert reasons(world) == []
    assert reasons(world, disks={A: reading(1, load_bytes=2 * GIB)}) == ["DiskFilling"]


@pytest.mark.parametrize(
    ("used", "hours"),
    [
        ([40, 45, 50], 10),
        ([50, 50.5, 50.9], None),  # noise
        ([60, 55, 50], None),
        ([50, 50, 50, 70, 50], None),  # a compaction
    ],
)
def test_the_pace_is_that_of_lasting_growth(used, hours):
    samples = [(hour * HOUR, int(each * GIB)) for hour, each in enumerate(used)]
    found = disks.seconds_until_full(samples, Space(100 * GIB, 50 * GIB))
    assert found == (hours and pytest.approx(hours * HOUR))


def test_a_member_with_little_room_is_asked_sooner():
    pauses = [disks.pause_after(reading(free), 1000) for free in (0.1, 2, 1000)]
    assert pauses == [5, pytest.approx(10.24), 1000]


class Members:
    """Gives each answer once, and counts the passes that are asked for."""

    def __init__(self, monkeypatch, *answers):
        monkeypatch.setattr(disks, "FIRST_PATIENCE", 60)
        self.answers, self.wakes, self.emptied = list(answers), 0, asyncio.Event()
        self.meter = disks.DiskMeter(self.wake)

    def wake(self):
        self.wakes += 1

    async def ask(self, pod):
        if len(self.answers) == 1:
            self.emptied.set()
        return self.answers.pop(0)

    async def look(self, uid="first", mode="NORMAL"):
        await self.meter.follow(self.ask, {A: ({"metadata": {"uid": uid}}, mode)})
        if self.meter._task:
            await self.meter._task
        return self.meter.readings.get(A)


async def test_a_reading_belongs_to_one_pod_in_one_mode(monkeypatch):
    members = Members(monkeypatch, reading(90), reading(80), None)
    assert await members.look(mode="JOINING") == await members.look(mode="JOINING") == reading(90)
    assert await members.look() == reading(80)
    assert await members.look("second") is None
    assert members.meter.unasked == frozenset()


async def test_a_pod_is_asked_at_its_present_address(monkeypatch):
    monkeypatch.setattr(disks, "pause_after", lambda reading, members: -1 if members else 99)
    meter, asked = disks.DiskMeter(lambda: None), []

    async def ask(pod):
        asked.append(pod["status"]["podIP"])

    for address in ("127.0.0.2", "127.0.0.3"):
        pod = {"metadata": {"uid": "same"}, "status": {"podIP": address}}
        await meter.follow(ask, {A: (pod, "NORMAL")})
        await meter._task
    assert asked == ["127.0.0.2", "127.0.0.3"]


async def test_a_reading_outlasts_a_failure_but_not_many(monkeypatch):
    monkeypatch.setattr(disks, "pause_after", lambda reading, members: -1 if members else 99)
    members = Members(monkeypatch, reading(90), None, None)
    assert await members.look() == await members.look() == reading(90)
    monkeypatch.setattr(disks, "BELIEVED_SECONDS", 0)
    assert await members.look() is None


async def test_a_tight_volume_is_asked_again_without_a_pass(monkeypatch):
    monkeypatch.setattr(disks, "SOONEST_SECONDS", 0)
    members = Members(monkeypatch, reading(0), reading(0.001))
    await members.look()
    await members.emptied.wait()
    await members.meter._task
    members.meter.close()
    assert (members.meter.readings[A], members.wakes) == (reading(0.001), 1)


@pytest.mark.parametrize(("size", "waits"), [(2, True), (100, False)])
async def test_in_a_large_fleet_a_tight_volume_waits_unless_it_is_filling(monkeypatch, size, waits):
    members = Members(monkeypatch, tight := DiskReading(Space(size * GIB, GIB)))
    members.meter.least_pause = disks.USUAL_SECONDS
    assert await members.look() == tight
    assert (members.meter._timer is None) == waits
    members.meter.close()


def test_choosing_tables_for_metrics_restarts_nothing():
    world = ready()
    before = scenes.pod_uids(world)
    for keyspaces, told in ((["shop", "Users", "shop"], "Users,shop"), ([], None)):
        scenes.edit_top(world, prometheus={"tableMetrics": keyspaces})
        (seeds,) = (
            c for n, c in world.settle().store.all(kinds.CONFIG_MAP).items() if "seeds" in n
        )
        assert seeds["data"].get(node.TABLE_METRICS_KEY) == told
    assert scenes.restarted(world, before) == []
