"""A ring at rest is left alone while any one kind is seen as it was at an earlier step."""

from dataclasses import replace

import pytest

from services.cassandra.model.commands import ExpandClaim, StartJob
from services.cassandra.model.ring import NoAnswer
from services.cassandra.planning import planner
from shared.api import kinds, names
from shared.api.objects import name_of, uid_of, version_of
from shared.api.report import State
from shared.api.steps import (
    Confirm,
    ConfirmAbsent,
    Create,
    Delete,
    Evict,
    Patch,
    Recheck,
    SetStatus,
)
from tests.unit.ring.test_expose import BALANCED, Cloud
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.world import CLUSTER, World

pytestmark = pytest.mark.long

KINDS = ("pods", "claims", "stateful_sets", "services", "budgets", "config_maps", "tasks")
ONE, SECOND = specs.datacenter(), specs.datacenter("dc2", 1, "a")


def editing(**fields):
    return lambda world: scenes.edit(world, **fields)


STORIES = {
    "create": (),
    "grow and shrink": (lambda world: scenes.resize(world, 4), editing(datacenters=[ONE])),
    "roll": (editing(heapSize="2Gi"),),
    "live setting": (editing(config={"cassandraYaml": {"concurrent_compactors": 3}}),),
    "upgrade": (editing(version="5.0.6"),),
    "replace": (lambda world: world.add_task("replace", pod=scenes.B),),
    "datacenter": (editing(datacenters=[ONE, SECOND]), editing(datacenters=[ONE])),
    "added datacenter": (editing(datacenters=[ONE, SECOND]),),
    "grow": (lambda world: scenes.resize(world, 4),),
    "stop and start": (editing(datacenters=[{**ONE, "stopped": True}]), editing(datacenters=[ONE])),
    "commit log": (editing(storage={"size": "10Gi", "commitLog": {"size": "1Gi"}}),),
    "volumes": (editing(storage={"size": "20Gi"}),),
}


def seen_with(present, past, kind):
    found = dict(getattr(past, kind))
    if kind == "config_maps":  # an old record is the fence's business
        record = names.record_name(CLUSTER)
        found[record] = present.config_maps[record]
    if kind != "pods":
        return replace(present, **{kind: found})
    views = {
        name: present.views[name]
        if name in present.pods and uid_of(present.pods[name]) == uid_of(found[name])
        else NoAnswer("timed out")
        for name in past.views
    }
    return replace(present, pods=found, views=views)


def first_change(store, steps):
    """The first step that would change anything, unless the API server refuses one before it."""
    for step in steps:
        match step:
            case ConfirmAbsent(kind, name):
                if store.get(kind, name):
                    return None
            case Recheck(kind, name, seen):
                stored = store.get(kind, name)
                if (stored and version_of(stored)) != (seen and version_of(seen)):
                    return None
            case Create(kind, obj):
                return None if store.get(kind, name_of(obj)) else step
            case Confirm() | Patch() | Delete() | Evict() | SetStatus():
                kind, seen = (
                    (kinds.POD, step.pod) if isinstance(step, Evict) else (step.kind, step.current)
                )
                stored = store.get(kind, name_of(seen))
                if stored is None or version_of(stored) != version_of(seen):
                    return None
                if not isinstance(step, Confirm):
                    return step
            case StartJob(_, ExpandClaim()):
                pass  # to the size that the claim has
            case _:
                return step
    return None


def changes_by_lagging(world, acts, kinds_that_lag=KINDS):
    pasts = []

    def has_settled(plan):
        pasts.append(world.snapshot())
        return world.is_settled(plan) or (plan.report and plan.report.state is State.SUSPENDED)

    world.run_until(has_settled)
    for act in acts:
        act(world)
        world.run_until(has_settled)
    world.store.seconds += 24 * 3600
    present, changes = world.settle().snapshot(), {}
    for kind in kinds_that_lag:
        for index, past in enumerate(pasts):
            if index == 0 or getattr(past, kind) != getattr(pasts[index - 1], kind):
                steps = planner.plan(seen_with(present, past, kind)).steps
                if change := first_change(world.store, steps):
                    changes[kind, index] = change
    return changes


@pytest.mark.parametrize("story", STORIES)
def test_no_kind_that_lags_brings_on_a_change(story):
    assert changes_by_lagging(World(specs.cluster()), STORIES[story]) == {}


def test_old_pods_neither_close_a_members_port_nor_bring_back_a_load_balancer():
    acts = (lambda world: world.ask(BALANCED, size=4), lambda world: world.ask(BALANCED))
    assert changes_by_lagging(Cloud(), acts, ["pods"]) == {}
