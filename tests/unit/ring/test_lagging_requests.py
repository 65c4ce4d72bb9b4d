"""Tasks and pods can lag behind the record, so neither they nor their absence is believed."""

from dataclasses import replace
from datetime import timedelta

from services.cassandra.planning import planner
from shared.api import kinds
from shared.api.objects import name_of
from shared.api.steps import Confirm, ConfirmAbsent
from tests.unit.ring.world import scenes


def without_tasks(world, later=timedelta()):
    snapshot = world.snapshot()
    return planner.plan(replace(snapshot, tasks={}, now=snapshot.now + later)).steps


def test_a_task_is_admitted_only_as_it_is_now():
    world = scenes.ready()
    name = world.add_task("flush")
    proof, journal, *_ = world.run_until(lambda _: world.record.maintenance).steps
    assert (type(proof), name_of(proof.current)) == (Confirm, name)
    assert name_of(journal.current) == "shop-ring"


def test_a_task_is_called_off_only_on_proof_that_it_is_gone():
    world = scenes.ready()
    name = world.add_task("flush")
    world.run_until(lambda _: world.record.maintenance)
    proof, journal = without_tasks(world)
    assert proof == ConfirmAbsent(kinds.RING_TASK, name)
    assert name_of(journal.current) == "shop-ring"


def test_a_result_is_kept_for_a_task_that_the_cache_lacks():
    world = scenes.ready()
    world.add_task("flush")
    world.run_until(lambda _: world.record.task_results)
    assert without_tasks(world, later=timedelta(days=30)) == ()


def test_pods_are_exempt_from_the_budget_only_on_proof_that_they_are_gone():
    snapshot = scenes.ready().snapshot()
    past = replace(snapshot, pods={scenes.A: snapshot.pods[scenes.A]}, views={})
    steps = planner.plan(past).steps
    narrowing = [each.kind for each in steps].index(kinds.BUDGET)
    assert steps[1:narrowing] == tuple(
        ConfirmAbsent(kinds.POD, pod) for pod in (scenes.B, scenes.C)
    )
