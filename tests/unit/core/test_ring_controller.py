"""When the ring's controller may plan without asking the members, and what it keeps."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from services.cassandra.controller import RingController
from services.cassandra.observe.observer import Observer
from shared.api import kinds
from shared.api.labels import MACHINE_POOL
from shared.api.objects import Key, key_of
from shared.api.report import State
from tests.unit.core.memory_kube import MemoryKube
from tests.unit.ring.world import scenes

LABELS = {"labels": {"team": "shop"}}


class Scene:
    def __init__(self):
        self.world = scenes.ready()
        self.asked = self.recoveries = 0
        self.kinds_present = set()
        cache = SimpleNamespace(
            of_cluster=lambda kind, *_: list(self.world.store.all(kind).values()),
            has_any=lambda kind, _: kind in self.kinds_present,
            recoveries=lambda _: self.recoveries,
        )
        settings = SimpleNamespace(helper_image=self.world.helper_image, truncate_seconds=600)
        context = SimpleNamespace(cache=cache, settings=settings, kube=MemoryKube())
        self.controller = RingController(context)

    async def ask(self, snapshot, _):
        self.asked += 1
        truth = self.world.snapshot()
        return replace(snapshot, views=truth.views, cql=truth.cql)

    async def plan(self):
        return self.controller.plan(await self.controller.observe(self.world.owner))


@pytest.fixture
async def scene(monkeypatch):
    scene = Scene()
    monkeypatch.setattr(Observer, "_with_ring", scene.ask)
    assert (await scene.plan()).report.state is State.READY
    scene.asked = 0
    yield scene
    await scene.controller.close()


async def test_an_edit_of_a_service_waits_for_no_member_and_claims_no_readiness(scene):
    scenes.edit(scene.world, serviceMetadata=LABELS)
    plan = await scene.plan()
    assert (scene.asked, plan.steps[0].kind) == (0, kinds.SERVICE)
    assert plan.report.state is State.RECONCILING
    await scene.plan()
    assert scene.asked == 1


@pytest.mark.parametrize("fields", [{"heapSize": "3Gi"}, {"antiAffinity": "Preferred"}])
async def test_any_other_edit_is_planned_from_fresh_views(scene, fields):
    scenes.edit(scene.world, **fields)
    await scene.plan()
    assert scene.asked == 1


async def test_views_are_not_reused_once_a_pod_has_changed(scene):
    scenes.edit(scene.world, serviceMetadata=LABELS)
    scene.world.store.patch(kinds.POD, scenes.A, {"metadata": {"annotations": {"a": "b"}}})
    await scene.plan()
    assert scene.asked == 1


async def test_the_first_role_brings_on_a_observation_and_later_ones_no_pass(scene):
    controller, key = scene.controller, key_of(scene.world.owner)
    role = {"metadata": {"namespace": key.namespace, "name": "app"}, "spec": {"cluster": key.name}}
    assert controller.observations.of(scene.world.owner) is None
    assert controller.keys(kinds.ROLE, role) == [key]
    scene.kinds_present.add(kinds.ROLE)
    await scene.plan()
    assert controller.observations.of(scene.world.owner).state.cql_contact
    assert controller.keys(kinds.ROLE, role) == []


async def test_roles_wait_for_an_observation_from_after_an_outage(scene):
    observations, woken = scene.controller.observations, []
    scene.kinds_present.add(kinds.ROLE)
    await scene.plan()
    observations.listeners.append(woken.append)
    scene.recoveries += 1
    assert observations.of(scene.world.owner) is None
    await scene.plan()
    assert observations.of(scene.world.owner) and woken == [key_of(scene.world.owner)]


async def test_an_oversized_cluster_does_not_hide_a_machine_from_the_others(scene):
    huge = {"metadata": {"namespace": "ns", "name": "huge"}}
    scene.controller.context.cache.list = lambda _: [huge]
    node = {"metadata": {"name": "node", "labels": {MACHINE_POOL: "pool"}}}
    assert scene.controller.keys(kinds.NODE, node) == [Key("ns", "huge")]
