"""Tasks and pods can lag behind the record, so neither they nor their absence is believed."""

from dataclasses import replace
from datetime import timedelta

from services.cassandra.observe.write_outcomes import WriteOutcomes
from services.cassandra.planning import planner
from shared.api import kinds, names
from shared.api.objects import name_of
from shared.api.steps import Confirm, ConfirmAbsent, Patch, Recheck
from tests.unit.ring.world import scenes, specs


def rechecked(*steps):
    return [(each.kind, each.name) for each in steps if isinstance(each, Recheck)]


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


def test_ready_pods_that_do_not_answer_bar_drains_only_on_proof_that_one_is_as_seen():
    past = replace(scenes.ready().snapshot(), views={})
    steps = planner.plan(past).steps
    narrowing = [each.kind for each in steps].index(kinds.BUDGET)
    assert rechecked(*steps[:narrowing]) == [(kinds.POD, scenes.A)]


def test_an_absence_is_recorded_only_on_proof_that_the_pod_is_gone():
    world = scenes.ready()
    world.kubelet.lose_host(scenes.B)
    proof, journal = world.run_until(lambda _: world.record.absences).steps
    assert (rechecked(proof), proof.current) == ([(kinds.POD, scenes.B)], None)
    assert "Hinted" in str(journal.changes)


def test_another_claim_is_recorded_as_a_members_only_on_proof():
    snapshot, name = scenes.ready().snapshot(), names.claim_name(scenes.B)
    claim = snapshot.claims[name]
    old = {**claim, "metadata": {**claim["metadata"], "uid": "an-earlier-one"}}
    proof, journal = planner.plan(replace(snapshot, claims={**snapshot.claims, name: old})).steps
    assert (rechecked(proof), proof.current) == ([(kinds.CLAIM, name)], old)
    assert "an-earlier-one" in str(journal.changes)


def test_a_live_setting_is_changed_only_on_proof_that_a_pod_lacks_it():
    world = scenes.ready()
    scenes.edit(world, config={"cassandraYaml": {"concurrent_compactors": 3}})
    proof, _ = world.run_until(lambda _: world.record.operations).steps
    (operation,) = world.record.operations
    assert operation.type == "Reconfigure"
    assert rechecked(proof) == [(kinds.POD, *operation.pods)]


def test_a_refused_proof_leaves_its_pod_counted_and_holds_up_nothing():
    world = scenes.ready(specs.datacenter(size=6), concurrency="Rack")
    world.kubelet.crash(scenes.B)
    world.tick()
    snapshot, outcomes = world.snapshot(), WriteOutcomes()
    proof = Confirm(kinds.POD, snapshot.pods[scenes.B])
    assert proof in planner.plan(snapshot).steps
    outcomes.refused(proof, "Rejected", "a policy forbids it")
    outcomes.refused(Patch(kinds.POD, proof.current, {"metadata": {}}), "Rejected", "that too")
    plan = planner.plan(replace(snapshot, failed_writes=outcomes.standing()))
    (narrowing,) = (each for each in plan.steps if each.kind == kinds.BUDGET)
    assert proof not in plan.steps
    assert scenes.B not in str(narrowing.changes)


def test_a_service_that_has_this_spec_is_patched_only_after_the_record():
    world = scenes.ready()
    old = world.snapshot().config_maps
    scenes.edit(world, serviceMetadata={"labels": {"team": "a"}})
    assert planner.plan(world.snapshot()).steps[0].kind == kinds.SERVICE
    scenes.run(world, 4)
    world.store.patch(kinds.SERVICE, "shop-dc1", {"metadata": {"labels": {"team": "b"}}})
    steps = planner.plan(replace(world.snapshot(), config_maps=old)).steps
    assert [each.kind for each in steps] == [kinds.CONFIG_MAP, kinds.SERVICE]
