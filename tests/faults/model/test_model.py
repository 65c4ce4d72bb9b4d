"""A sample of the model's points, the points that once failed, and proof that each oracle sees."""

import os
from functools import cache

import pytest

from services.cassandra.observe import observer
from services.cassandra.planning.resources import relabelling
from services.cassandra.planning.scheduler import admission
from shared.api import claims
from tests.faults.model import rights, stand_ins
from tests.faults.model.operations import OPERATIONS
from tests.faults.model.oracles import COPY, QUORUM, RESTART, STUCK
from tests.faults.model.sweep import Recording, sample

SEED = int(os.environ.get("RINGKEEPER_TEST_SEED", "1"))
SAMPLED = 8  # of each operation


async def _none_found(*_):
    return {}


# By oracle: a point, and the protection that it needs, with what takes its place.
PROTECTIONS = {
    COPY: (
        "roll @0: delete PersistentVolumeClaim data-shop-dc1-b-0",
        (claims, "endangered", lambda *_: []),
    ),
    QUORUM: (
        "roll @0: power-off shop-dc1-b-0",
        (admission._Disruption, "admit", lambda _, candidates: candidates[:1]),
    ),
    RESTART: (
        "grow-volumes @3 (rest): replace Pod shop-dc1-b-0",
        (observer, "find_lost_annotations", _none_found),
    ),
    STUCK: (
        "grow-volumes @3 (rest): strip Pod shop-dc1-b-0",
        (relabelling, "label_steps", lambda _: ()),
    ),
}


@pytest.fixture(scope="module")
def points_of():
    by_name = {each.name: each for each in OPERATIONS}
    with stand_ins.installed():
        yield cache(lambda name: [*Recording(by_name[name]).points()])


@pytest.fixture
def violation_at(points_of):
    def run(name):
        (point,) = (each for each in points_of(name.partition(" ")[0]) if each.name == name)
        return point.run(whole=True)[1]

    return run


@pytest.mark.parametrize("operation", [each.name for each in OPERATIONS])
def test_a_sample_of_the_points_passes(points_of, operation):
    violations = {p.name: p.run()[1] for p in sample(points_of(operation), SAMPLED, SEED)}
    assert {name: str(each) for name, each in violations.items() if each} == {}


@pytest.mark.parametrize("oracle", PROTECTIONS)
def test_a_violation_is_reported_without_a_protection(violation_at, monkeypatch, oracle):
    point, replacement = PROTECTIONS[oracle]
    assert violation_at(point) is None
    monkeypatch.setattr(*replacement)
    assert violation_at(point).oracle == oracle


@pytest.mark.parametrize(
    "point",
    [
        "add-datacenter @1: undo patch Secret shop-tls",
        "add-datacenter @4: change StatefulSet shop-dc2-a metadata",
        "create @1: delete K8ssandra shop",
        "create @4: delete ConfigMap shop-ring with no backup",
        "create @5: power-off shop-dc1-a-0 for good",
        "create @6: delete PersistentVolumeClaim data-shop-dc1-a-0",
        "create @12: delete ConfigMap shop-ring with no backup",
        "delete-and-apply @0: undo patch K8ssandra shop",
        "delete-and-apply @2: undo patch K8ssandra shop",
        "grow @0: undo patch ConfigMap shop-ring",
        "grow @1: power-off shop-dc1-a-1",
        "grow @1: delete PersistentVolumeClaim data-shop-dc1-a-1",
        "grow @3: undo patch Pod shop-dc1-a-1",
        "grow @4: delete Node host-4",
        "grow @8: wipe shop-dc1-a-0",
        "grow-volumes @2: undo patch PersistentVolumeClaim data-shop-dc1-a-0",
        "grow-volumes @3 (rest): change Pod shop-dc1-a-0 spec.containers.0.image=by-hand",
        "grow-volumes @3 (rest): change Secret shop-management data.password=YnktaGFuZA==",
        "grow-volumes @3 (rest): replace StatefulSet shop-dc1-a",
        "remove-datacenter @0: delete ConfigMap shop-ring with no backup",
        "remove-datacenter @5: strip Pod shop-dc2-a-0",
        "replace @5: change Secret shop-management contents",
        "replace @9: wipe shop-dc1-b-0",
        "restore @0: power-off shop-dc1-a-0",
        "restore @4: strip Node host-3",
        "restore @9: delete ConfigMap shop-ring with no backup",
        "roll @5: undo patch PodDisruptionBudget shop",
        "roll @8: delete Secret shop-tls",
        "roll-by-rack @3: change Pod shop-dc1-a-1 contents",
        "shrink @3: power-off shop-dc1-a-0",
        "shrink @3: change Secret shop-management contents",
        "shrink @3: strip Pod shop-dc1-a-1",
        "shrink @3: wipe shop-dc1-a-0",
        "stop-and-start @0: power-off shop-dc1-a-0",
        "stop-and-start @1: delete PersistentVolumeClaim data-shop-dc1-a-0",
        "tasks @1: undo patch RingTask restart",
        "tls @4: change Secret shop-tls contents",
        "tls @32: replace Secret shop-tls",
        "tls @69 (rest): change Pod shop-dc1-a-0 metadata.annotations.ringkeeper.dev/pod-format=1",
    ],
)
def test_a_point_that_once_failed_passes(violation_at, point):
    assert violation_at(point) is None


def test_a_right_that_the_chart_lacks_is_reported(violation_at, monkeypatch):
    point, _ = PROTECTIONS[STUCK]
    assert violation_at(point) is None
    monkeypatch.setattr(rights, "GRANTED", rights.GRANTED - {("get", "pods")})
    assert "no right to get pods" in str(violation_at(point))
