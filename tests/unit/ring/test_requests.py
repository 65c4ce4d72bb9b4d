"""A task runs once, whatever is done to its object, and stops when it is withdrawn."""

import json

import pytest

from services.cassandra.model.commands import StopWork
from services.cassandra.model.ring import WorkType
from services.cassandra.planning import planner, requests
from shared.api import kinds
from shared.api.labels import RECEIPT
from shared.api.objects import name_of, uid_of
from shared.api.operations import OperationType
from shared.api.record import DATA_KEY
from shared.api.requests import NO_ENTRY
from shared.api.steps import Confirm, Delete
from tests.unit.ring.world import controllers, scenes
from tests.unit.ring.world.scenes import A, B

FLUSH = {"cluster": "shop", "type": "flush"}


def create(world, name, spec=FLUSH, annotations=None):
    metadata = {"name": name, "annotations": annotations or {}}
    return world.store.create(kinds.RING_TASK, {"metadata": metadata, "spec": spec})


def take_away(world, name):
    task = world.store.get(kinds.RING_TASK, name)
    world.store.remove(kinds.RING_TASK, name)
    return task


def restore(world, task):
    """As a backup tool does: a new UID, and no status."""
    create(world, name_of(task), task["spec"], task["metadata"].get("annotations"))


def edit_record(world, **fields):
    text = world.record.copy_with(**fields).encode()
    world.store.patch(kinds.CONFIG_MAP, "shop-ring", {"data": {DATA_KEY: text}})


def annotate(world, name, receipt):
    text = receipt and json.dumps(receipt)
    world.store.patch(kinds.RING_TASK, name, {"metadata": {"annotations": {RECEIPT: text}}})


@pytest.fixture
def world():
    """With a flush named `t` that has succeeded."""
    world = scenes.ready()
    create(world, "t")
    assert scenes.actions(scenes.run(world, 40)) == [WorkType.FLUSH] * 3
    assert scenes.task_status(world, "t")["phase"] == "Succeeded"
    return world


def assert_unchanged(world, before):
    assert scenes.actions(scenes.run(world)) == []
    assert scenes.task_status(world, "t") == before


@pytest.mark.parametrize(
    "receipt",
    [None, "text", {"name": "t", "id": "other"}, {"task": "t", "chore": "x", "result": {}}],
)
def test_no_edit_of_its_receipt_changes_a_finished_task(world, receipt):
    before = scenes.task_status(world, "t")
    annotate(world, "t", receipt)
    world.store.patch(kinds.RING_TASK, "t", {"status": None})
    assert_unchanged(world, before)
    restore(world, take_away(world, "t"))
    assert_unchanged(world, before)


def test_a_running_task_goes_on_without_its_receipt():
    world = scenes.ready()
    create(world, "t")
    steps = []
    while len(scenes.actions(steps)) < 2:
        steps += scenes.run(world, 1)
    annotate(world, "t", None)
    assert len(scenes.actions([*steps, *scenes.run(world, 40)])) == 3
    assert scenes.task_status(world, "t")["phase"] == "Succeeded"


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_forged_receipt_gives_no_success(world, borrowed):
    (known,) = world.record.task_entries
    take_away(world, "t")
    result = {"phase": "Succeeded", "message": "repair is done"}
    receipt = {"task": "t", "chore": known if borrowed else "x", "result": result}
    create(world, "t", {**FLUSH, "type": "repair"}, {RECEIPT: json.dumps(receipt)})
    assert scenes.actions(scenes.run(world)) == []
    assert scenes.task_status(world, "t")["message"] == NO_ENTRY


def test_a_task_that_is_restored_before_its_record_gets_its_outcome_back(world):
    before, record = scenes.task_status(world, "t"), world.record
    restore(world, take_away(world, "t"))
    edit_record(world, task_entries={}, task_results={}, history=())
    assert scenes.actions(scenes.run(world)) == []
    edit_record(world, **dict(record))
    assert_unchanged(world, before)


def test_a_task_that_is_created_again_runs_again(world):
    take_away(world, "t")
    create(world, "t")
    assert scenes.actions(scenes.run(world, 40)) == [WorkType.FLUSH] * 3


@pytest.mark.parametrize("restored", [False, True])
def test_a_task_that_the_first_release_finished_keeps_its_outcome(world, restored):
    before, task = scenes.task_status(world, "t"), world.store.get(kinds.RING_TASK, "t")
    annotate(world, "t", {"task": "t", "chore": uid_of(task), "result": before})
    edit_record(world, task_entries={}, task_results={})
    if restored:  # from a backup of the Kubernetes objects that is as old
        restore(world, take_away(world, "t"))
        before = {**before, "progress": ""}
    assert_unchanged(world, before)
    edit_record(world, history=())
    restore(world, take_away(world, "t"))
    assert_unchanged(world, before)


def test_a_task_that_the_first_release_began_is_finished():
    world = scenes.ready()
    task = create(world, "t")
    scenes.until_operation(world, OperationType.MAINTAIN)
    annotate(world, "t", {"task": "t", "chore": uid_of(task), "result": None})
    edit_record(world, task_entries={})
    assert scenes.actions(scenes.run(world, 40)) == [WorkType.FLUSH] * 3
    assert scenes.task_status(world, "t")["phase"] == "Succeeded"


def test_a_replacement_that_may_lose_rows_is_not_repeated_by_recreating_it():
    world = scenes.ready()
    spec = {"cluster": "shop", "type": "replace", "pod": B, "acceptDataLoss": True}
    create(world, "t", spec)
    world.settle()
    take_away(world, "t")
    create(world, "t", spec)
    assert scenes.deleted(scenes.run(world), kinds.CLAIM) == []
    assert "another name" in scenes.task_status(world, "t")["message"]


@pytest.mark.parametrize("held_by_a_finalizer", [False, True])
def test_a_replacement_that_is_withdrawn_keeps_the_volume(monkeypatch, held_by_a_finalizer):
    world = scenes.ready()
    with monkeypatch.context() as patch:
        patch.setattr(controllers, "budget_allows", lambda *_: False)
        name = world.add_task("replace", pod=B)
        scenes.until_operation(world, OperationType.REPLACE)
        scenes.run(world, 3)
        if held_by_a_finalizer:
            deleting = {"metadata": {"deletionTimestamp": world.store.now.isoformat()}}
            world.store.patch(kinds.RING_TASK, name, deleting)
        else:
            take_away(world, name)
    assert scenes.deleted(scenes.run(world), kinds.CLAIM) == []
    assert world.record.foremost_operation is None


def test_a_volume_is_discarded_only_after_its_task_is_proved_current():
    world = scenes.ready()
    world.add_task("replace", pod=B)
    steps = world.run_until(lambda plan: scenes.deleted(plan.steps, kinds.CLAIM)).steps
    order = [(type(step), getattr(step, "kind", None)) for step in steps]
    assert order.index((Confirm, kinds.RING_TASK)) < order.index((Delete, kinds.CLAIM))


def test_large_tasks_wait_outside_the_record_and_hold_up_no_cure():
    world = scenes.ready()
    keyspaces = [f"k{number}".ljust(222, "x") for number in range(256)]
    world.silent.add(A)  # so that none of them ends
    for number in range(20):
        create(world, f"big-{number:02}", {**FLUSH, "pod": A, "keyspaces": keyspaces})
    recreate_pod = world.add_task("restart", pod=A)
    scenes.run(world, 30)
    assert len(world.record.encode()) < 100_000
    assert scenes.task_status(world, "big-19")["message"] == "Waiting for earlier tasks to end."
    assert scenes.task_status(world, recreate_pod)["started"]


def test_the_record_keeps_only_so_many_outcomes_and_none_runs_again(monkeypatch):
    monkeypatch.setattr(requests, "KEPT", 3)
    world = scenes.ready()
    for number in range(8):
        create(world, f"t{number}", {**FLUSH, "pod": A})
    assert len(scenes.actions(scenes.run(world, 120))) == 8
    assert sorted(each.name for each in world.record.task_entries.values()) == ["t5", "t6", "t7"]
    assert world.record.task_results.keys() == world.record.task_entries.keys()
    annotate(world, "t0", None)
    assert planner.plan(world.snapshot()).steps == ()
    assert {scenes.task_status(world, f"t{n}")["phase"] for n in range(8)} == {"Succeeded"}


def test_a_deleted_task_is_stopped_on_its_member():
    world = scenes.ready()
    name = world.add_task("compact")
    world.run_until(lambda plan: scenes.actions(plan.steps))
    take_away(world, name)
    world.settle()
    stops = [each for each in world.jobs.done if isinstance(each, StopWork)]
    assert [(each.pod, each.action) for each in stops] == [(A, WorkType.COMPACT)]


def test_the_last_restart_of_a_deleted_task_does_not_count_the_others_as_done():
    world = scenes.ready()
    name = world.add_task("restart")
    before = scenes.pod_uids(world)
    world.run_until(lambda _: scenes.pod_uids(world) != before)
    take_away(world, name)
    world.run_until(lambda plan: plan.report and not world.record.maintenance)
    assert (world.report.operation.type, world.report.operation.progress) == ("Restart", None)


def test_a_task_with_a_field_that_its_type_ignores_fails_before_it_acts():
    world = scenes.ready()
    before = scenes.pod_uids(world)
    status = scenes.ended(world, world.add_task("restart", keyspaces=["shop"]))
    assert status["phase"] == "Failed"
    assert "keyspaces: is only for" in status["message"]
    assert scenes.restarted(world, before) == []
