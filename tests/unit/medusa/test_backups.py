"""The planner of backups, schedules and retention, in virtual time."""

from dataclasses import replace
from datetime import timedelta
from itertools import takewhile

import pytest

from services.cassandra.intent import DEFAULTS
from services.medusa.controller import MedusaController
from services.medusa.planning import backups, health, planner
from services.medusa.snapshot import Call, Outcome, Snapshot
from shared.api import kinds
from shared.api.backups import BackupReceipt
from shared.api.medusa import NETWORK_POLICY
from shared.api.objects import name_of
from shared.api.record import DatacenterRecord, Member, Operation, RingRecord
from shared.api.sidecar import Result, Verb
from shared.api.steps import Confirm, Patch, SetStatus
from tests.support.workloads import NOW, Shelf

PODS = ("demo-dc1-a-0", "demo-dc1-a-1")
READY = {"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
NIGHTLY = {"name": "nightly", "cron": "30 2 * * *", "keep": 2}
RECORD = RingRecord(
    cluster_name="demo",
    auth=False,
    version="5.0.6",
    highest_version="5.0.6",
    defaults=DEFAULTS,
    phase="Running",
    datacenters={"dc1": DatacenterRecord(service="s", racks={"a": "demo-dc1-a"}, state="Serving")},
    members={pod: Member(host_id=pod, claim_uid=pod) for pod in PODS},
)


class Scene:
    """Each order ends before the next pass, unless its pod is listed as slow."""

    def __init__(self, **medusa):
        self.shelf = Shelf("medusa", dict(MedusaController.defaults))
        self.shelf.edit(medusa={"storage": {"provider": "gcs", "bucket": "offsite"}, **medusa})
        self.outcomes, self.orders, self.in_use = {}, [], frozenset()
        self.slow, self.failing, self.silent = set(), set(), set()  # of verbs and pods
        self.podless_since = {}
        self.set_record()
        for pod in PODS:
            spec = {"containers": [{"name": "medusa"}]}
            self.shelf.change(kinds.POD, pod, {"metadata": {"name": pod}, "spec": spec})
            self.shelf.change(kinds.POD, pod, {"status": READY})
        self.run()

    @property
    def backups(self):
        return self.shelf.objects[kinds.RING_BACKUP]

    def set_record(self, **changes):
        stored = {"data": {"record.json": RECORD.but(**changes).encode()}}
        self.shelf.change(kinds.CONFIG_MAP, "demo-ring", {"metadata": {"uid": "first"}, **stored})

    def add(self, name, **spec):
        obj = {"metadata": {"name": name, "uid": name}, "spec": {"cluster": "demo", **spec}}
        self.shelf.change(kinds.RING_BACKUP, name, obj)
        return self

    def phases(self):
        return {name: each["status"]["phase"] for name, each in self.backups.items()}

    def given(self, verb):
        return [each.order.backup for each in self.orders if each.order.verb is verb]

    def run(self, passes=12, **later):
        self.shelf.now += timedelta(**later)
        self.steps = []
        for _ in range(passes):
            self._pass()
        return self

    def plan(self, view):
        known = {"podless_since": self.podless_since, "in_use": self.in_use}
        return planner.plan(Snapshot(view, self.outcomes, **known))

    def apply_stale(self, view):
        """Plan from the past, and go as far as the fence would."""
        plan = self.plan(view)

        def is_current(step):
            judged = isinstance(step, Confirm | Patch)
            return (
                not judged
                or self.shelf.objects[step.kind].get(name_of(step.current)) == step.current
            )

        assert plan.steps
        self.shelf.apply(replace(plan, steps=tuple(takewhile(is_current, plan.steps))))

    def _pass(self):
        self.shelf.now += timedelta(seconds=1)
        for each in self.backups.values():
            each["metadata"].setdefault("creationTimestamp", self.shelf.now.isoformat())
        matters = planner.what_matters(Snapshot(self.shelf.view()))
        self.outcomes = {s: self._ended(s, o) for s, o in self.outcomes.items() if matters(s, o)}
        plan = self.plan(self.shelf.view())
        self.report = plan.report
        self.steps += self.shelf.apply(plan)
        for step in plan.steps:
            if isinstance(step, SetStatus):
                self.backups[name_of(step.current)]["status"] = step.status
            elif isinstance(step, Call):
                if step.order.verb is Verb.BACKUP:
                    assert BackupReceipt.of(self.backups[step.order.backup])
                last = self.outcomes.get(step.subject, Outcome(step.order))
                self.outcomes[step.subject] = Outcome(
                    step.order, failures=last.failures, silent_since=last.silent_since
                )
                self.orders.append(step)

    def _ended(self, subject, outcome):
        now, names = self.shelf.now, {subject.verb, subject.pod}
        if outcome.finished or names & self.slow:
            return outcome
        if names & self.silent:
            return Outcome(outcome.order, now, None, "silence", 0, outcome.silent_since or now)
        if names & self.failing:
            return Outcome(outcome.order, now, None, "denied", outcome.failures + 1)
        return Outcome(outcome.order, now, Result(size=1536, files=3))


def test_backups_run_one_at_a_time_and_only_once():
    scene = Scene()
    scene.slow = {PODS[1]}
    assert scene.add("a").add("b").run().phases() == {"a": "Running", "b": "Pending"}
    scene.slow, scene.outcomes = set(), {}  # a crash
    assert scene.run().phases() == {"a": "Succeeded", "b": "Succeeded"}
    assert scene.backups["a"]["status"]["size"] == "3 KiB"
    assert scene.report.backups.last_name == "b"

    scene.orders.clear()
    del scene.backups["a"]["status"]  # as a backup tool brings it back
    scene.backups["a"]["metadata"]["uid"] = "another"
    assert scene.run().phases()["a"] == "Succeeded"
    assert scene.given(Verb.BACKUP) == []
    assert scene.run(hours=1).steps == []


@pytest.mark.parametrize(
    "changes",
    [
        {"operation": Operation(type="Join", cause="", since=NOW)},
        {"members": {**RECORD.members, "demo-dc1-a-2": Member(host_id="x", claim_uid="x")}},
        {"datacenters": {"dc1": RECORD.datacenters["dc1"].but(stopped=True)}},
    ],
)
def test_a_backup_waits_for_a_whole_and_settled_ring(changes):
    scene = Scene()
    scene.set_record(**changes)
    assert scene.add("a").run().phases() == {"a": "Pending"}
    scene.set_record()
    assert scene.run().phases() == {"a": "Succeeded"}


@pytest.mark.parametrize(
    "changes",
    [{"restores": 1}, {"members": {**RECORD.members, PODS[1]: Member(host_id="x", claim_uid="x")}}],
)
def test_a_backup_fails_when_the_ring_changes_under_it(changes):
    scene = Scene()
    scene.slow = {PODS[1]}
    scene.add("a").run().set_record(**changes)
    assert scene.run().phases() == {"a": "Failed"}


@pytest.mark.parametrize("trouble", ["failing", "silent"])
def test_a_backup_that_cannot_end_fails_and_blocks_no_other(trouble):
    scene = Scene()
    getattr(scene, trouble).add(PODS[1])
    scene.add("a").run().run(seconds=backups.PATIENCE.total_seconds())
    assert scene.phases() == {"a": "Failed"}
    assert [each.reason for each in scene.report.degraded] == ["BackupFailed"]
    getattr(scene, trouble).clear()
    assert scene.add("b").run().phases()["b"] == "Succeeded"
    assert scene.report.degraded == ()


def test_no_file_is_discarded_while_a_backup_may_be_sharing_it():
    scene = Scene().add("a").run()
    scene.slow = {Verb.BACKUP}
    scene.add("a", discard=True).add("b").run()
    assert scene.given(Verb.DELETE) == []
    scene.slow = {Verb.DELETE}
    assert scene.run().given(Verb.DELETE) == ["a"]
    assert scene.add("c").run().phases()["c"] == "Pending"
    scene.slow = set()
    assert scene.run().phases() == {"b": "Succeeded", "c": "Succeeded"}


def test_a_discard_waits_for_a_restore_and_its_failure_blocks_no_backup():
    scene = Scene().add("a").run()
    scene.in_use = frozenset({"a"})
    assert scene.add("a", discard=True).run().given(Verb.DELETE) == []
    scene.in_use, scene.failing = frozenset(), {Verb.DELETE}
    assert scene.run().add("b").run().phases() == {"a": "Succeeded", "b": "Succeeded"}
    assert "denied" in scene.backups["a"]["status"]["message"]


def test_a_schedule_keeps_its_newest_and_makes_up_for_missed_turns_once():
    scene = Scene(schedules=[NIGHTLY]).add("by-hand").run()
    assert list(scene.backups) == ["by-hand"]
    for days in (1, 1, 5):
        scene.run(30, days=days)
    assert list(scene.backups) == [
        "by-hand",
        "demo-nightly-20260322-0230",
        "demo-nightly-20260327-0230",
    ]
    assert scene.given(Verb.DELETE) == ["demo-nightly-20260321-0230"]
    assert scene.report.backups.due_by.isoformat() == "2026-03-28T02:30:00+00:00"
    del scene.backups["demo-nightly-20260327-0230"]
    assert scene.run().steps == []


def test_a_stale_cache_does_not_take_a_turn_again():
    scene = Scene(schedules=[NIGHTLY])
    before = scene.run(0, days=1).shelf.view()
    (name,) = scene.run().backups
    scene.add(name, discard=True).run().apply_stale(before)
    assert scene.backups == {}


def test_a_stale_cache_does_not_discard_the_last_good_backup():
    scene = Scene(schedules=[NIGHTLY]).run(30, days=1).run(30, days=1)
    older, newer = scene.backups
    scene.shelf.edit(medusa={"schedules": [{**NIGHTLY, "keep": 1}]})
    before = scene.shelf.view()
    scene.add(newer, discard=True).apply_stale(before)
    assert "discard" not in scene.backups[older]["spec"]


def test_failures_and_age_never_take_the_last_good_backup():
    scene = Scene(schedules=[{**NIGHTLY, "maxAgeDays": 1}]).run(30, days=1).run(30, days=1)
    scene.failing = {Verb.BACKUP}
    for _ in range(4):
        scene.run(40, days=1)
    assert scene.phases() == {
        "demo-nightly-20260322-0230": "Succeeded",
        "demo-nightly-20260326-0230": "Failed",
    }


def test_a_schedule_follows_its_time_zone_and_piles_nothing_up():
    scene = Scene(schedules=[{**NIGHTLY, "timeZone": "Asia/Tokyo"}])
    scene.slow = {Verb.BACKUP}
    assert list(scene.run(hours=6).run(days=1).backups) == ["demo-nightly-20260320-1730"]


@pytest.mark.parametrize(
    "fault", [{"cron": "0 0 30 2 *"}, {"cron": "a b c d e"}, {"timeZone": "../Mars"}]
)
def test_a_bad_schedule_is_named_and_stops_no_other_backup(fault):
    scene = Scene(schedules=[{**NIGHTLY, **fault}]).add("a").run()
    assert scene.report.reason == "InvalidSchedule"
    assert f"[nightly].{next(iter(fault))}" in scene.report.message
    assert scene.phases() == {"a": "Succeeded"}


def test_storage_that_stops_answering_is_reported():
    scene = Scene()
    assert scene.report.reason == "Ready"
    scene.failing = {Verb.CHECK}
    assert scene.run(seconds=health.RECHECK.total_seconds()).report.reason == "StorageUnusable"


def test_the_store_stays_while_a_backup_is_in_it():
    scene = Scene(storage=None)
    scene.shelf.run_pod("demo-medusa-store")
    assert scene.add("a").run().phases() == {"a": "Succeeded"}
    assert [each.reason for each in scene.report.warnings] == ["BackupsInCluster"]
    scene.shelf.edit(medusa={"storage": {"provider": "gcs", "bucket": "offsite"}})
    objects = scene.run().shelf.objects
    assert objects[kinds.DEPLOYMENT].keys() == objects[NETWORK_POLICY].keys() != set()
    assert not scene.add("a", discard=True).run().shelf.objects[kinds.DEPLOYMENT]
    assert objects[kinds.CLAIM]


def test_a_dead_store_blocks_no_backup_that_goes_elsewhere():
    scene = Scene(storage=None)
    scene.shelf.run_pod("demo-medusa-store")
    scene.add("a").run().shelf.health = {"pod": "it could not connect."}
    assert scene.add("b").run().phases()["b"] == "Pending"
    scene.shelf.edit(medusa={"storage": {"provider": "gcs", "bucket": "offsite"}})
    assert scene.run().phases()["b"] == "Succeeded"
    assert [each.reason for each in scene.report.degraded] == ["StoreUnavailable"]


def test_a_ring_made_anew_does_not_push_out_the_lost_rings_backups():
    scene = Scene(schedules=[{**NIGHTLY, "keep": 1}]).run(30, days=1)
    scene.shelf.change(kinds.CONFIG_MAP, "demo-ring", {"metadata": {"uid": "second"}})
    scene.run(30, days=1).run(30, days=1)
    assert list(scene.backups) == ["demo-nightly-20260321-0230", "demo-nightly-20260323-0230"]
    assert [each.reason for each in scene.report.warnings] == ["BackupsOfEarlierRing"]


def test_only_a_resource_that_says_so_erases_by_name():
    scene = Scene().add("unmade", discard=True).add("old", discard=True, existing=True).run()
    deletions = [each.order for each in scene.orders if each.order.verb is Verb.DELETE]
    assert [(each.backup, each.by_name) for each in deletions] == [("old", True)]
    assert scene.backups == {}


def test_a_pause_is_named_by_what_it_holds_up():
    scene = Scene(schedules=[NIGHTLY])
    scene.shelf.edit(paused=True)
    assert scene.run().report.reason == "Ready"
    assert scene.run(days=1).report.reason == "Paused"
    assert "paused" in scene.add("a").run().backups["a"]["status"]["message"]
    assert scene.given(Verb.BACKUP) == []


def test_patience_with_a_member_counts_from_when_it_went_down():
    scene = Scene()
    scene.slow = {Verb.BACKUP}
    scene.add("a").run().run(hours=1)
    down = {"type": "Ready", "status": "False", "lastTransitionTime": scene.shelf.now.isoformat()}
    scene.shelf.change(kinds.POD, PODS[1], {"status": {"conditions": [down]}})
    scene.slow, scene.outcomes = set(), {}  # the same drain restarts this service
    assert scene.run().phases() == {"a": "Running"}
    assert scene.run(seconds=backups.PATIENCE.total_seconds()).phases() == {"a": "Failed"}


def test_a_member_that_gets_no_pod_after_a_crash_does_not_hold_a_backup_for_ever():
    scene = Scene()
    scene.slow = {Verb.BACKUP}
    scene.add("a").run()
    del scene.shelf.objects[kinds.POD][PODS[1]]
    scene.slow, scene.outcomes, scene.podless_since = set(), {}, {PODS[1]: scene.shelf.now}
    assert scene.run().phases() == {"a": "Running"}
    assert scene.run(seconds=backups.PATIENCE.total_seconds()).phases() == {"a": "Failed"}


def test_a_schedule_that_has_never_worked_is_overdue():
    scene = Scene(schedules=[NIGHTLY])
    created = {"metadata": {"creationTimestamp": scene.shelf.now.isoformat()}}
    scene.shelf.change(kinds.CONFIG_MAP, "demo-medusa-schedules", created)
    scene.failing.add(Verb.BACKUP)
    summary = scene.run(30, days=2).report.backups
    assert summary.last_name is None
    assert summary.due_by < scene.shelf.now - timedelta(days=1)


def test_a_first_schedule_is_not_overdue_for_the_turns_before_it():
    scene = Scene().add("by-hand").run().run(days=30)
    scene.shelf.edit(medusa={"schedules": [NIGHTLY]})
    created = {"metadata": {"creationTimestamp": scene.run().shelf.now.isoformat()}}
    scene.shelf.change(kinds.CONFIG_MAP, "demo-medusa-schedules", created)
    assert scene.run().report.backups.due_by > scene.shelf.now
