"""A drill from its turn to the removal of its ring."""

from dataclasses import replace

import pytest

from services.cassandra.planning.operations.restore.restore_sources import Unusable, stalled_on
from services.medusa.planning import planner
from services.medusa.planning.drill_progress import DAMAGED
from services.medusa.snapshot import Snapshot
from shared.api import kinds
from shared.api.drills import DRILL_OF, Position, Stage
from shared.api.medusa import RestoreFrom
from shared.api.sidecar import Action
from shared.api.steps import Confirm, ConfirmAbsent, Create, Delete, Patch
from tests.support.workloads import merged
from tests.unit.medusa.drilling import RESTORED, WEEKLY, Drilling
from tests.unit.medusa.scene import NIGHTLY, RECORD, restoring_tables

RECORD_NAME = "demo-medusa-drills"


@pytest.fixture
def scene():
    return Drilling().add("old").run().add("new").run()


def failure(scene):
    assert scene.drills.run is None
    return scene.degraded()["DrillFailed"]


def test_a_drill_proves_the_newest_backup_and_removes_its_ring(scene):
    assert scene.report.message.endswith("No drill has proved a restore.")
    assert not scene.run(hours=12).rings
    origin = scene.begin().ring["spec"]["cassandra"]["restoreFrom"]
    assert (origin["backup"], origin["storage"]["prefix"]) == ("new", "ns.demo")
    assert "is restoring backup new into K8ssandra demo-drill-" in scene.report.message
    assert not scene.restoring("Applying").reads

    scene.restored(minutes=10).read_all(hours=2)
    assert not scene.rings
    assert (scene.report.state, scene.report.degraded, scene.report.warnings) == ("Ready", (), ())
    assert scene.report.message.endswith(
        "backup new took 10m16s to restore, and 2h0m to read (1,234 rows in 3 tables)."
    )


def test_nothing_is_written_while_idle_or_while_the_ring_works(scene):
    assert scene.run(hours=1).steps == []
    assert scene.begin().restoring("Downloading").run(minutes=30).steps == []
    assert scene.restored().read_all().run(hours=1).steps == []
    assert RECORD_NAME not in Drilling(drills=[]).shelf.objects[kinds.CONFIG_MAP]


@pytest.mark.parametrize("spoil", ["lose", "discard"])
def test_a_backup_that_is_not_whole_is_passed_over(scene, spoil):
    if spoil == "lose":
        del scene.storage["new"]
        scene.run(minutes=3)
    else:
        scene.backups["new"]["spec"]["discard"] = True
    assert scene.begin().drills.run.backup == "old"


def test_without_a_backup_it_fails_but_waits_for_one_that_is_running():
    assert "holds no whole backup" in failure(Drilling().begin())
    scene = Drilling()
    scene.slow.add(Action.BACKUP)
    assert scene.add("first").run().begin().drills.failure is None
    scene.slow.clear()
    assert scene.run().drills.run.backup == "first"


def test_retention_and_discards_wait_for_the_drill():
    scene = Drilling(schedules=[{**NIGHTLY, "keep": 1}]).run(days=1).begin().run()
    drilled = scene.drills.run.backup
    scene.watched_since = None  # so that it does not run out of time
    scene.restored().run(days=1).run().run(days=1).run()
    assert "discard" not in scene.backups[drilled]["spec"]
    scene.backups[drilled]["spec"]["discard"] = True
    assert drilled in scene.run().storage
    assert drilled not in scene.read_all().run().storage


def test_a_crash_after_every_pass_makes_one_ring_and_one_proof(scene):
    made = []
    scene.begin(passes=1)
    for _ in range(12):
        scene.ring_record = RESTORED if scene.rings else None
        if scene.reading:
            scene.reading = replace(scene.reading, finished=scene.shelf.now)
        else:
            scene.crash()
        made += [each for each in scene.run(1).steps if isinstance(each, Create)]
    assert len(made) == 1
    assert scene.drills.proof.backup == "new"
    assert not scene.rings


def test_reading_resumes_from_its_checkpoint(scene):
    position = Position(table=("shop", "items"), token=7, rows=50)
    scene.begin().restored()
    scene.reading = replace(scene.reading, position=position)
    scene.run(minutes=1).crash().run()
    assert scene.reads == [Position(), position]


def test_one_drill_runs_at_a_time_and_skips_the_turns_that_it_overlaps():
    scene = Drilling(drills=[WEEKLY, {**WEEKLY, "name": "also"}]).add("only").run().begin()
    scene.watched_since = None
    assert len(scene.run(days=14).rings) == 1
    first, scene.ring_record = scene.drills.run, RESTORED
    scene.run().read_all()
    assert {first.drill, scene.drills.run.drill} == {"weekly", "also"}
    assert scene.drills.run.ring != first.ring
    assert scene.read_all().drills.run is None


def test_a_ring_without_capacity_fails_with_its_cause_until_a_drill_passes(scene):
    scene.begin().says("PodUnschedulable", "Insufficient memory.").run(minutes=13)
    assert scene.rings
    assert "PodUnschedulable: Insufficient memory." in failure(scene.run(minutes=2))
    assert (scene.rings, scene.report.state) == ({}, "Ready")
    assert "DrillFailed" in scene.begin().degraded()
    assert scene.restored().read_all().degraded() == {}


def test_a_damaged_backup_fails_at_once_and_the_last_proof_stays(scene):
    proof = scene.begin().restored().read_all().drills.proof
    cause = f"backup new{DAMAGED}a-Data.db fails its checksum"
    stall = stalled_on(RestoreFrom(backup="new", cluster="demo"), Unusable(cause)).wait
    scene.begin().says(stall.reason, stall.message)
    assert failure(scene).endswith(f"{cause}.")
    assert scene.drills.proof == proof


def test_a_ring_that_gets_no_further_fails_but_a_large_download_may_take_days(scene):
    scene.begin().says("Forming", "Waiting for a pod.", stalled=False)
    assert "Forming: Waiting for a pod." in failure(scene.run(minutes=61))

    record = scene.begin().drills
    large = record.copy_with(run=record.run.copy_with(size_bytes=1 << 40))
    scene.shelf.change(kinds.CONFIG_MAP, RECORD_NAME, {"data": {"drills.json": large.encode()}})
    assert scene.restoring("Downloading").run(days=10).rings
    assert "has got no further" in failure(scene.run(days=3))


def test_each_stage_of_a_large_restore_into_another_shape_may_take_days(scene):
    record = scene.begin().drills
    large = record.copy_with(run=record.run.copy_with(size_bytes=1 << 40))
    scene.shelf.change(kinds.CONFIG_MAP, RECORD_NAME, {"data": {"drills.json": large.encode()}})
    for stage in ("Downloading", "Loading"):
        scene.ring_record = RECORD.copy_with(phase="Securing", operations=restoring_tables(stage))
        assert scene.run().run(days=10).rings
    assert "has got no further" in failure(scene.run(days=3))


def test_a_restore_that_goes_round_in_circles_runs_out_of_time(scene):
    scene.begin().restoring("Downloading").restoring("Holding").restoring("Aborting")
    scene.run(minutes=40).restoring("Downloading").restoring("Holding")
    assert "has got no further" in failure(scene.run(minutes=40))


def test_the_time_that_the_service_was_away_fails_nothing_by_itself(scene):
    scene.begin().run(0, hours=5).crash()
    assert scene.run().drills.run.stage is Stage.RESTORING


def test_reading_may_take_days_but_not_stand_still(scene):
    scene.begin().restored().run(0, days=3)
    position = Position(table=("shop", "items"))
    scene.reading = replace(scene.reading, position=position, advanced=scene.shelf.now)
    assert scene.run().rings
    scene.reading = replace(scene.reading, error="Operation failed")
    assert "shop.items cannot be read: Operation failed." in failure(scene.run(minutes=15))


def test_a_ring_that_cannot_be_created_fails_the_drill(scene):
    scene.refusal = "exceeded quota"
    assert "cannot be created: exceeded quota." in failure(scene.begin())
    scene.refusal = None
    scene.shelf.edit(cassandra={"podTemplate": {"spec": {"containers": "none"}}})
    assert "podTemplate is malformed" in failure(scene.begin())


@pytest.mark.parametrize("restores", [0, 2])
def test_a_ring_that_holds_other_rows_proves_nothing(scene, restores):
    scene.begin().ring_record = RECORD.copy_with(restores=restores)
    assert "does not hold that backup's rows" in failure(scene.run())


def test_an_edited_ring_proves_nothing_even_if_the_cache_is_behind(scene):
    scene.begin().restored()
    scene.reading = replace(scene.reading, finished=scene.shelf.now)
    past = scene.shelf.view()
    scene.shelf.change(kinds.K8SSANDRA, scene.drills.run.ring, {"metadata": {"generation": 2}})
    scene.apply_stale(past)
    assert "was edited" in failure(scene.run())
    assert scene.drills.proof is None


@pytest.mark.parametrize("other", [{"uid": "another"}, {"labels": {DRILL_OF: None}}])
def test_a_namesake_or_a_ring_that_was_taken_over_is_neither_read_nor_deleted(scene, other):
    name = scene.begin().drills.run.ring
    scene.shelf.change(kinds.K8SSANDRA, name, {"metadata": other})
    assert "not the drill's own" in failure(scene.restored())
    assert (list(scene.rings), scene.reads) == ([name], [])


@pytest.mark.parametrize(
    "difference",
    [
        {"metadata": {"ownerReferences": None}},
        {"metadata": {"generation": 2}},
        {"spec": {"cassandra": {"restoreFrom": None}}},
    ],
)
def test_only_the_ring_that_was_asked_for_is_taken_as_the_drills(scene, difference):
    name = scene.begin(passes=2).drills.run.ring
    assert scene.drills.run.ring_uid is None
    scene.shelf.change(kinds.K8SSANDRA, name, difference)
    assert "not the drill's own" in failure(scene.run())
    assert list(scene.rings) == [name]


def test_a_ring_whose_record_is_lost_is_reported_and_left(scene):
    name = scene.begin().drills.run.ring
    scene.shelf.change(kinds.CONFIG_MAP, RECORD_NAME, {"data": {"drills.json": "{"}})
    (warning,) = scene.run().report.warnings
    assert (warning.reason, list(scene.rings)) == ("DrillRingLeft", [name])


def test_no_ring_is_made_beside_one_that_was_left(scene):
    name = scene.begin().drills.run.ring
    scene.shelf.change(kinds.CONFIG_MAP, RECORD_NAME, {"data": {"drills.json": "{"}})
    assert f"{name} is left from an earlier drill" in failure(scene.run().begin())
    assert list(scene.rings) == [name]
    del scene.rings[name]
    assert scene.begin().drills.run


def test_an_old_record_brings_back_no_ring(scene):
    past = scene.begin(passes=1).shelf.view()
    scene.run().restored().read_all()
    scene.plan = lambda view: planner.plan(scene.snapshot(view))
    scene.apply_stale(past)
    assert not scene.rings


def test_a_run_is_forgotten_only_on_proof_that_its_ring_has_gone(scene):
    scene.begin().shelf.edit(medusa={"drills": []})
    name = scene.run(2).drills.run.ring
    proof, forgetting = scene.plan(scene.shelf.view()).steps[-2:]
    assert proof == ConfirmAbsent(kinds.K8SSANDRA, name)
    assert isinstance(forgetting, Patch)


@pytest.mark.parametrize("passes", [1, 2, 8])
@pytest.mark.parametrize("edit", [{"drills": []}, {"enabled": False}])
def test_removing_the_drill_or_medusa_leaves_nothing(scene, edit, passes):
    scene.begin(passes).shelf.edit(medusa=edit)
    assert not scene.run().rings
    assert RECORD_NAME not in scene.shelf.objects[kinds.CONFIG_MAP]
    assert not (scene.report and scene.report.degraded)


def test_a_ring_that_does_not_go_is_reported(scene):
    scene.begin().ring["metadata"]["deletionTimestamp"] = scene.shelf.now.isoformat()
    scene.says("Deleting", "Waiting for a claim to go.", stalled=False).run(minutes=16)
    assert scene.degraded()["DrillNotRemoved"].endswith("Waiting for a claim to go.")


def test_a_pause_neither_begins_nor_removes_a_ring(scene):
    scene.shelf.edit(paused=True)
    assert not scene.begin().rings
    scene.shelf.edit(paused=False)
    scene.run().shelf.edit(paused=True, medusa={"enabled": False})
    assert not [each for each in scene.run().steps if isinstance(each, Delete)]


def test_a_bad_cron_stalls_and_other_drills_go_on():
    scene = Drilling(drills=[{"name": "bad", "cron": "0 4 30 2 *"}, WEEKLY]).add("only").run()
    assert scene.begin().drills.run.drill == "weekly"
    assert scene.report.reason == "InvalidSchedule"
    assert scene.report.message.startswith("medusa.drills[bad].cron")


def test_the_ring_itself_gets_no_store_and_gives_no_order(scene):
    view = scene.begin().add("asked-of-the-ring").shelf.view()
    ring = merged(scene.ring, {"metadata": {"namespace": "ns"}})
    plan = planner.plan(Snapshot(replace(view, owner=ring)))
    assert [each for each in plan.steps if not isinstance(each, Confirm)] == []
    assert plan.report.state == "Ready"
