"""Restores on the pods of release 0.1.0, and restores that it began."""

import pytest

from services.cassandra.model.intent import intent_of
from shared.api import kinds, node
from shared.api.operations import RestoreStage
from shared.api.sidecar import Action
from tests.unit.medusa.restoring_world import restoring_world
from tests.unit.ring.world import format_1, scenes
from tests.unit.ring.world.kubelet import NOWHERE
from tests.unit.ring.world.scenes import A, B, C

UNMARKED = {"metadata": {"annotations": {node.POD_FORMAT: None}}}
FIELDS_OF_THE_RELEASE = ("id", "request", "asked", "location", "sources", "stage", "held")


@pytest.fixture
def world(monkeypatch):
    return restoring_world(monkeypatch)


def with_old_pods(world):
    for name in world.store.all(kinds.STATEFUL_SET):
        world.store.patch(kinds.STATEFUL_SET, name, {"spec": {"template": UNMARKED}})
    scenes.as_format_1(world)
    return world


def as_the_release_left_it(world):
    stored = format_1.as_format_1(world.record)
    restore = stored["operation"]["restore"]
    stored["operation"]["restore"] = {field: restore[field] for field in FIELDS_OF_THE_RELEASE}
    format_1.store(world, stored)
    world.jobs.forget()
    world.jobs.orders.clear()
    return with_old_pods(world)


def asked_of(world, verb):
    return {pod: order for pod, order in world.jobs.orders if order.verb is verb}


def test_old_pods_restart_one_at_a_time_before_any_is_given_an_order(world):
    """The world's own checks refuse a second member down, and an order to an old sidecar."""
    with_old_pods(world).ask().run_until(lambda _: world.jobs.downloaded)
    assert scenes.restarted(world, world.before) == [A, B, C]
    world.ends("Succeeded")


def test_no_further_pod_is_restarted_while_a_new_one_cannot_start(world):
    with_old_pods(world).ask().run_until(lambda _: world.stage)
    schedule = world.kubelet._schedule
    world.kubelet._schedule = lambda pod: schedule({**pod, "spec": {"nodeSelector": NOWHERE}})
    scenes.run(world, passes=80)
    assert len(scenes.restarted(world, world.before)) == 1


def test_a_backup_that_does_not_fit_restarts_no_old_pod(world):
    world.jobs.parts = world.jobs.parts[1:]
    with_old_pods(world).ask().ends("Failed", "Nothing was changed")
    assert scenes.restarted(world, world.before) == []


def test_withdrawal_stops_the_restarts(world):
    with_old_pods(world).ask().run_until(lambda _: scenes.restarted(world, world.before))
    world.withdraw().settle()
    assert len(scenes.restarted(world, world.before)) == 1


def test_no_change_of_the_spec_reaches_the_members_ahead_of_its_roll(world):
    with_old_pods(world).ask().run_until(lambda _: world.stage)
    before = intent_of(world.store.get(kinds.POD, A)).heap_size
    scenes.edit(world, heapSize="3Gi")
    world.run_until(lambda _: world.status["phase"] == "Succeeded")
    assert {intent_of(pod).heap_size for pod in world.store.all(kinds.POD).values()} == {before}
    world.settle()


@pytest.mark.parametrize("stage", ["Downloading", "Holding", "Stopping"])
def test_what_an_old_sidecar_downloaded_is_checked_again(world, stage):
    world.ask("before-adding-nodes").run_until(lambda _: world.stage == stage)
    scenes.run(world, passes=1)
    as_the_release_left_it(world).ends("Succeeded")
    assert sorted(asked_of(world, Action.DOWNLOAD)) == [A, B, C]
    assert not any(order.restore_grants for order in asked_of(world, Action.APPLY).values())


def half_applied_by_the_release(world, backup):
    world.jobs.silent.add((C, Action.APPLY))
    world.ask(backup).run_until(lambda _: len(world.jobs.applied) == 2)
    world.jobs.silent.clear()
    world.jobs.held -= {A, B}
    world.jobs.former.clear()
    return as_the_release_left_it(world)


def test_a_restore_that_has_erased_data_is_carried_through_as_it_began(world):
    half_applied_by_the_release(world, "monday").withdraw().settle()
    assert (sorted(world.jobs.applied), world.record.restores) == ([A, B, C], 1)
    assert asked_of(world, Action.DOWNLOAD) == {}
    assert asked_of(world, Action.APPLY)[C].restore_grants


def test_members_that_were_given_misplaced_files_are_restored_again(world):
    first = half_applied_by_the_release(
        world, "before-adding-nodes"
    ).record.foremost_operation.restore.id
    world.run_until(lambda _: world.stage is RestoreStage.STOPPING)
    world.jobs.applied.clear()
    world.withdraw().settle()
    assert (sorted(world.jobs.applied), world.record.restores) == ([A, B, C], 1)
    for verb in (Action.DOWNLOAD, Action.APPLY):
        assert [order.id != first for order in asked_of(world, verb).values()] == [True] * 3
