"""A ring's objects that have lost their labels are found by name, and labelled again."""

from dataclasses import replace

import pytest

from services.cassandra.observe import unlabelled
from services.cassandra.observe.unannotated import find_lost_annotations
from services.cassandra.planning import planner
from shared.api import kinds, labels
from shared.api.merging import overlay
from shared.api.objects import labels_of, name_of
from shared.api.steps import Patch
from tests.unit.ring.world.scenes import ready

POD, CLAIM, RECORD = "shop-dc1-b-0", "data-shop-dc1-b-0", "shop-ring"
RACK, SECRET = "shop-dc1-b", "shop-management"
HELD_IN = {
    kinds.POD: "pods",
    kinds.CLAIM: "claims",
    kinds.CONFIG_MAP: "config_maps",
    kinds.STATEFUL_SET: "stateful_sets",
    kinds.SECRET: "secrets",
}


class OneObject:
    def __init__(self, obj):
        self._obj = obj

    async def get(self, kind, key, metadata_only=False):
        return self._obj if key.name == name_of(self._obj) else None


async def observed(world, kind, name, **changes):
    """The snapshot of a cache that has lost sight of this object."""
    snapshot = world.snapshot()
    visible = dict(getattr(snapshot, HELD_IN[kind]))
    obj = visible.pop(name)
    spec = {**obj.get("spec", {}), "subdomain": changes.pop("subdomain", "shop-gossip")}
    obj = {**obj, "metadata": {**obj["metadata"], "labels": {}, **changes}, "spec": spec}
    finder = unlabelled.Unlabelled(OneObject(obj))
    snapshot = await finder.with_record(replace(snapshot, **{HELD_IN[kind]: visible}))
    return await finder.with_members(snapshot, world.record)


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr(unlabelled, "ASK_AFTER_SECONDS", 0)
    return ready()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (kinds.POD, POD),
        (kinds.CLAIM, CLAIM),
        (kinds.CONFIG_MAP, RECORD),
        (kinds.STATEFUL_SET, RACK),
        (kinds.SECRET, SECRET),
    ],
)
async def test_stripped_labels_are_put_back_and_nothing_else_is_done(world, kind, name):
    steps = planner.plan(await observed(world, kind, name)).steps
    (patch,) = (each for each in steps if isinstance(each, Patch))
    assert name_of(patch.current) == name
    assert labels_of(patch.changes).items() <= labels_of(world.store.get(kind, name)).items()
    assert labels_of(patch.changes)[labels.CLUSTER] == "shop"


@pytest.mark.parametrize(
    ("kind", "name", "changes"),
    [
        (kinds.POD, POD, {"subdomain": "another"}),
        (kinds.CLAIM, CLAIM, {"uid": "another"}),
        (kinds.CONFIG_MAP, RECORD, {"annotations": {}}),
        (kinds.SECRET, SECRET, {"annotations": {labels.OWNER_UID: "another"}}),
    ],
)
async def test_a_namesake_is_left_alone(world, kind, name, changes):
    assert name not in getattr(await observed(world, kind, name, **changes), HELD_IN[kind])


async def test_a_pod_is_found_when_its_stateful_set_has_gone(world):
    snapshot = world.snapshot
    others = {name: each for name, each in snapshot().stateful_sets.items() if name != RACK}
    world.snapshot = lambda: replace(snapshot(), stateful_sets=others)
    assert POD in (await observed(world, kinds.POD, POD)).pods


async def test_a_pod_is_found_when_its_rack_has_been_stopped(world):
    world.store.patch(kinds.STATEFUL_SET, RACK, {"spec": {"replicas": 0}})
    assert POD in (await observed(world, kinds.POD, POD)).pods


async def test_a_secret_is_found_though_the_pods_that_mount_it_have_lost_their_labels_too(world):
    class Everything:
        async def get(self, kind, key, metadata_only=False):
            obj = world.store.get(kind, key.name)
            changes = {"metadata": {"labels": None}, "spec": {"subdomain": "shop-gossip"}}
            return obj and overlay(obj, changes)

    blind = replace(world.snapshot(), pods={}, secrets={})
    found = await unlabelled.Unlabelled(Everything()).with_members(blind, world.record)
    assert SECRET in found.secrets


async def test_a_pod_gets_the_labels_of_its_template_back(world):
    steps = planner.plan(await observed(world, kinds.POD, POD)).steps
    (patch,) = (each for each in steps if isinstance(each, Patch))
    assert labels_of(patch.changes)["istio.io/dataplane-mode"] == "none"


def test_a_pod_that_left_its_datacenters_service_is_put_back_in_it(world):
    world.store.patch(kinds.POD, POD, {"metadata": {"labels": {labels.DATACENTER: None}}})
    assert labels_of(world.settle().store.get(kinds.POD, POD))[labels.DATACENTER] == "dc1"


@pytest.mark.parametrize(("revision", "found"), [("latest", [POD]), ("earlier", [])])
async def test_only_a_pod_of_the_latest_revision_gets_its_annotations_back(world, revision, found):
    world.store.patch(kinds.STATEFUL_SET, RACK, {"status": {"updateRevision": "latest"}})
    metadata = {"annotations": None, "labels": {"controller-revision-hash": revision}}
    pod = world.store.patch(kinds.POD, POD, {"metadata": metadata})
    live = pod | {"spec": world.store.get(kinds.STATEFUL_SET, RACK)["spec"]["template"]["spec"]}
    assert [*await find_lost_annotations(OneObject(live), world.snapshot())] == found


def test_a_record_whose_stamp_is_no_generation_is_planned_for(world):
    stamp = {"annotations": {labels.OWNER_GENERATION: "9" * 20}}
    world.store.patch(kinds.CONFIG_MAP, RECORD, {"metadata": stamp})
    assert planner.plan(world.snapshot()).report is not None
