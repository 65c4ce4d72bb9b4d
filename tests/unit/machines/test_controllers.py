"""What the controllers add to the planners: whom an event wakes, and what a pass remembers."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from services.machine_scaler import providers
from services.machine_scaler.controllers.groups import DeploymentController, SetController
from services.machine_scaler.controllers.machines import MachineController
from services.machine_scaler.controllers.ring import RingMachinesController
from services.machine_scaler.planning import lifecycle
from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.instances import Instance
from services.machine_scaler.settings import ScalerSettings
from shared.api import kinds, labels
from shared.api.machines import NODE_MACHINE
from shared.api.objects import Key, condition_of, key_of, labels_of, name_of
from shared.api.steps import SetStatus
from tests.support.cluster import datacenter, manifest
from tests.unit.machines.world import NAME, World

OVER_QUOTA = "exceeded quota: few"


class Cache:
    def __init__(self, store):
        self.store = store

    def get(self, kind, key):
        return self.store.get(kind, key.name)

    def list(self, kind, namespace=None):
        return [*self.store.all(kind).values()]

    def of_cluster(self, kind, namespace, cluster):
        return [each for each in self.list(kind) if labels_of(each).get(labels.CLUSTER) == cluster]


class Kube:
    def __init__(self, store):
        self.store = store

    async def listing(self, kind, namespace, selector):
        return SimpleNamespace(items=[*self.store.all(kind).values()], version=self.store.version)


def context_of(world):
    return SimpleNamespace(cache=Cache(world.store), kube=Kube(world.store))


async def ready_after_a_pass(world, controller):
    """Of all that the pass plans, only its status is written."""
    (owner,) = world.all(controller.kind)
    for step in controller.plan(await controller.observe(owner)).steps:
        if isinstance(step, SetStatus):
            owner = world.store.update(step.kind, {**owner, "status": step.status})
    return condition_of(owner, "Ready")


@pytest.mark.parametrize(
    ("sort", "before"), [(DeploymentController, []), (SetController, [kinds.MACHINE_DEPLOYMENT])]
)
async def test_a_refused_write_shows_in_status_until_it_is_allowed(sort, before):
    world = World(2).settle(only=before)
    controller = sort(context_of(world), ScalerSettings())
    controller.refusals[key_of(*world.all(controller.kind))] = OVER_QUOTA
    ready = await ready_after_a_pass(world, controller)
    assert (ready["reason"], ready["message"]) == ("Rejected", OVER_QUOTA)
    world.settle(only=before)
    assert condition_of(world.deployment, "Ready")["message"] == OVER_QUOTA

    controller.refusals.clear()
    assert (await ready_after_a_pass(world, controller))["reason"] == "Scaling"


@pytest.mark.parametrize("stage", ["running", "deleted", "destroyed"])
def test_a_machine_says_which_write_is_refused_and_tries_it_again(stage):
    world = World(1).settle()
    name = name_of(*world.all(kinds.MACHINE))
    if stage != "running":
        world.delete(kinds.MACHINE, name)
    state = replace(world.state(name), destroyed=stage == "destroyed")
    usual = [each for each in lifecycle.plan(state).steps if not isinstance(each, SetStatus)]
    refused = replace(state, refusal=Verdict(False, "Rejected", OVER_QUOTA))
    status, *steps = lifecycle.plan(refused).steps
    assert status.status["lastOperation"]["description"] == OVER_QUOTA
    assert steps == usual


async def test_an_edited_annotation_does_not_part_a_machine_from_its_node(monkeypatch):
    world = World(2).settle()
    machine, other = world.all(kinds.MACHINE)
    node = world.state(name_of(machine)).node

    async def find(name):
        return Instance(name, node["spec"]["providerID"])

    async def node_if_it_names(name):
        marks = {"metadata": {"annotations": {NODE_MACHINE: name}}}
        world.store.patch(kinds.NODE, name_of(node), marks)
        return (await controller.observe(machine)).node

    monkeypatch.setattr(providers, "for_class", lambda *_: SimpleNamespace(find=find))
    controller = MachineController(context_of(world), ScalerSettings())
    assert name_of(await node_if_it_names("no-such-machine")) == name_of(node)
    assert await node_if_it_names(name_of(other)) is None


async def test_a_deletion_that_a_restore_takes_back_is_forgotten(monkeypatch):
    async def delete(name):
        return True

    monkeypatch.setattr(providers, "for_class", lambda *_: SimpleNamespace(delete=delete))
    world = World(1).settle()
    controller = MachineController(context_of(world), ScalerSettings())
    (before,) = world.all(kinds.MACHINE)
    world.delete(kinds.MACHINE, name_of(before))
    state = world.state(name_of(before))
    await controller.perform(state.destruction, state)
    # Or its next deletion would skip the holds, the drain and the provider.
    assert not (await controller.observe(before)).destroyed


def clusters_with_and_without_machines():
    world = World(0)
    controller = RingMachinesController(context_of(world))
    world.store.create(kinds.K8SSANDRA, manifest("plain", datacenter()))
    world.store.create(
        kinds.K8SSANDRA, manifest("own", datacenter(machines={"className": "small"}))
    )
    return world, controller


def test_a_pod_wakes_only_a_cluster_that_has_or_wants_machines():
    world, controller = clusters_with_and_without_machines()

    def woken(cluster):
        metadata = {"name": "pod", "namespace": "test", "labels": {labels.CLUSTER: cluster}}
        return [*controller.keys(kinds.POD, {"metadata": metadata})]

    assert (woken("plain"), woken("absent"), woken("own")) == ([], [], [Key("test", "own")])
    left_over = {"metadata": {"labels": {labels.CLUSTER: "plain"}}}
    world.store.patch(kinds.MACHINE_DEPLOYMENT, NAME, left_over)
    assert woken("plain") == [Key("test", "plain")]


def test_the_going_of_the_last_deployment_wakes_a_cluster_that_has_given_up_its_machines():
    _, controller = clusters_with_and_without_machines()
    gone = {"metadata": {"name": "gone", "namespace": "test", "labels": {labels.CLUSTER: "plain"}}}
    assert [*controller.keys(kinds.MACHINE_DEPLOYMENT, gone)] == [Key("test", "plain")]
    assert [controller.is_off(Key("test", name)) for name in ("plain", "own")] == [True, False]
