"""The medusa planner's part: base backups, the windows in status, and retention."""

from datetime import timedelta

from services.medusa.snapshot import Call
from shared.api import kinds
from shared.api.record import MaintenanceJob
from shared.api.report import PastOperation
from shared.api.sidecar import Action, Archiving, Break, Result, Span
from shared.api.windows import LAG, LOADED
from tests.unit.medusa.scene import NIGHTLY, PODS, Scene


class Archives(Scene):
    def __init__(self, **medusa):
        self.timeline, self.stuck, self.spans, self.ends = "first", {}, {}, {}
        self.broken, self.undurable, self.began, self.loads = set(), (), None, []
        super().__init__(pointInTime={"enabled": True, "keepDays": 2}, **medusa)
        self.run()

    @property
    def windows(self):
        return self.report.backups.recoverable

    def restore(self):
        self.ends[self.timeline], self.timeline = self.shelf.now, f"after {self.timeline}"

    def _pass(self):
        super()._pass()
        if self.report:
            self.shelf.owner["status"] = {"backups": self.report.backups.wire()}

    def _carry_out(self, call):
        now, order = self.shelf.now, call.order
        self.began = self.began or now
        if order.verb is Action.ARCHIVE:
            error = "no route" if call.pod in self.stuck else ""
            through = self.stuck.get(call.pod, now)
            state = Archiving(
                timeline=self.timeline, through=through, since=self.began, error=error
            )
            return Result(archiving=state)
        if order.verb is Action.BACKUP:
            timelines = dict.fromkeys(PODS, self.timeline)
            span = Span(backup=order.backup, began=now, since=now, until=now, timelines=timelines)
            self.spans[order.backup] = span.copy_with(undurable=self.undurable)
        result = super()._carry_out(call)
        if order.verb is not Action.CATALOG or not order.windows:
            return result
        whole = {name for name, each in self.storage.items() if not each.absent}
        spans = tuple(map(self._span, whole & self.spans.keys()))
        loads = tuple(Break(since=each, until=each, cause=LOADED) for each in self.loads)
        return result.copy_with(spans=spans, breaks=loads)

    def _span(self, name):
        span = self.spans[name]
        end = self.ends.get(span.timelines[PODS[0]], min([self.shelf.now, *self.stuck.values()]))
        return span.copy_with(until=end - LAG, broken=PODS[:1] if name in self.broken else ())


def test_without_point_in_time_nothing_is_archived():
    scene = Scene().run(minutes=5)
    assert not scene.given(Action.ARCHIVE) and not scene.backups
    assert scene.report.backups.recoverable is None


def test_one_base_is_made_and_then_an_idle_cluster_writes_nothing():
    scene = Archives()
    assert scene.phases() == {"demo-base-1": "Succeeded"}
    (window,) = scene.windows
    assert window.until is None and window.since >= scene.spans["demo-base-1"].since
    report = scene.report
    for _ in range(3):
        scene.run(passes=4, minutes=1)
        assert scene.report == report
        assert all(isinstance(each, Call) for each in scene.steps)


def test_a_restore_leaves_a_gap_until_the_next_base():
    scene = Archives().run(minutes=1)
    scene.restore()
    scene.run(minutes=1).run()
    first, second = scene.windows
    assert first.until <= scene.ends["first"] < second.since and second.until is None
    assert "another commit log" in first.ended_by
    assert list(scene.backups) == ["demo-base-1", "demo-base-2"]


def test_an_answer_from_before_a_backup_does_not_end_its_window():
    scene = Archives().run(minutes=1)
    scene.slow = {Action.ARCHIVE}
    scene.run(passes=12).restore()
    scene.add("monday").run()
    assert scene.windows[-1].until is None and len(scene.backups) == 2


def test_rows_that_bypass_the_log_end_the_window():
    scene = Archives().run(minutes=3)
    now = scene.shelf.now
    fields = {"id": "1", "cause": "", "started": now, "finished": now, "outcome": "Succeeded"}
    scene.set_record(history=(PastOperation(type="RestoreTables", **fields),))
    scene.run(minutes=3).run()
    first, second = scene.windows
    assert (first.until, first.ended_by) == (now, "tables were restored") and second.since > now
    assert [each.until for each in last_trim(scene).breaks] == [now]


def test_of_two_restores_in_a_row_the_first_is_the_cause_of_the_gap():
    scene = Archives().run(minutes=3)
    scene.restore()

    def done(kind, seconds):
        at = scene.shelf.now + timedelta(seconds=seconds)
        return PastOperation(
            id=kind, type=kind, cause="", started=at, finished=at, outcome="Succeeded"
        )

    scene.set_record(history=(done("Restore", 0), done("RestoreTables", 30)))
    assert scene.run(minutes=3).run().windows[0].ended_by == "the ring was restored"


def test_a_storage_that_is_down_is_announced_once_and_the_window_stops():
    scene = Archives().run(minutes=1)
    stopped = scene.shelf.now
    scene.stuck, scene.failing = dict.fromkeys(PODS, stopped), {Action.CATALOG, Action.TRIM}
    scene.run(minutes=3).run(minutes=1)
    assert "no route" in scene.degraded()["CommitLogsNotArchived"]
    (window,) = scene.windows
    assert stopped - 2 * LAG <= window.until <= stopped - LAG
    report = scene.report
    assert scene.run(minutes=10).report == report
    scene.stuck, scene.failing = {}, set()
    scene.run(minutes=3)
    assert not scene.degraded() and [each.until for each in scene.windows] == [None]


def test_a_member_that_does_not_answer_stops_the_window():
    scene = Archives().run(minutes=1)
    scene.stuck, scene.silent = {PODS[1]: scene.shelf.now}, {PODS[1]}
    (window,) = scene.run(minutes=5).windows
    assert window.until and PODS[1] in window.ended_by


def test_a_keyspace_without_a_commit_log_gives_no_window_and_no_stream_of_backups():
    scene = Archives()
    scene.undurable = ("cache",)
    scene.restore()
    scene.run(minutes=1).run().run(hours=1)
    warnings = {each.reason: each.message for each in scene.report.warnings}
    assert "cache has durable_writes off" in warnings["NoRecoveryWindow"]
    assert len(scene.backups) == 2


def test_holes_that_keep_coming_do_not_cause_one_backup_after_another():
    scene = Archives()
    scene.broken = {f"demo-base-{n}" for n in range(9)}
    assert len(scene.run(minutes=3).run(minutes=3).backups) == 1
    assert len(scene.run(minutes=15).backups) == 2


def test_a_load_is_followed_by_a_base_but_loads_that_keep_coming_are_not():
    scene = Archives()
    for bases in (2, 2, 2):
        scene.loads.append(scene.run(minutes=1).shelf.now)
        assert len(scene.run(minutes=3).run().backups) == bases
    assert [each.ended_by for each in scene.windows] == [LOADED, LOADED]
    assert scene.run(minutes=5).run().windows[-1].until is None


def last_trim(scene):
    return [each.order for each in scene.orders if each.order.verb is Action.TRIM][-1]


def test_retention_keeps_a_base_for_the_whole_window_and_no_more():
    scene = Archives(schedules=[NIGHTLY | {"keep": 1}])
    for _ in range(4):
        scene.run(passes=24, days=1)
    horizon = scene.shelf.now - timedelta(days=2)
    times = sorted(scene.spans[name].since for name in scene.storage)
    assert times[0] <= horizon < times[1] and "demo-base-1" not in scene.storage
    assert [scene.spans[name].since for name in last_trim(scene).keep] == times[:1]
    scene.orders.clear()
    assert not scene.run().given(Action.TRIM)


def test_without_a_schedule_the_base_is_renewed_so_that_the_log_is_bounded():
    scene = Archives()
    for _ in range(2):
        scene.run(passes=24, days=2, hours=1)
    assert sorted(scene.storage) == ["demo-base-2", "demo-base-3"]


def test_nothing_is_trimmed_while_a_restore_is_asked_for():
    scene = Archives()
    scene.shelf.change(kinds.RING_RESTORE, "undo", {"metadata": {"name": "undo"}, "spec": {}})
    scene.orders.clear()
    assert not scene.run(hours=1).given(Action.TRIM)


def test_a_later_backup_that_finds_a_keyspace_without_a_log_ends_the_window():
    scene = Archives().run(minutes=3)
    scene.undurable = ("cache",)
    (window,) = scene.add("monday").run().run(minutes=3).windows
    assert "durable_writes off" in window.ended_by


def test_a_member_whose_gate_waits_ends_the_window_with_a_warning():
    scene = Archives().run(minutes=1)
    scene.ends["first"] = scene.shelf.now  # its sidecar answers, and has nothing to do
    (window,) = scene.run(minutes=5).windows
    assert window.until and "NoRecoveryWindow" in {each.reason for each in scene.report.warnings}


def test_a_rebuild_ends_the_window_and_the_next_base_waits_for_it():
    scene = Archives().run(minutes=3)
    job = MaintenanceJob(action="rebuild", cause="", since=scene.shelf.now, pods=PODS, total=2)
    scene.set_record(maintenance=(job,))
    (window,) = scene.run(minutes=3).windows
    assert window.ended_by == "a datacenter was rebuilt" and len(scene.backups) == 1


def test_a_base_that_a_roll_spoils_is_made_again_once_the_roll_is_over():
    scene = Archives().run(minutes=1)
    scene.slow = {PODS[1]}
    scene.restore()
    scene.run(minutes=1).run().set_ready(PODS[1], ready=False).run(60)
    assert scene.backups["demo-base-2"]["status"]["absent"] == [PODS[1]]
    scene.slow = set()
    scene.set_ready(PODS[1])
    ready = scene.shelf.objects[kinds.POD][PODS[1]]["status"]["conditions"][0]
    ready["lastTransitionTime"] = scene.shelf.now.isoformat()
    assert len(scene.run(20).backups) == 2  # the next member's turn may be about to come
    scene.run(minutes=2).run()
    assert len(scene.backups) == 3 and scene.windows[-1].until is None
