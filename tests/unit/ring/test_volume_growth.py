"""Data volumes that grow by themselves, up to storage.maxSize."""

from dataclasses import replace

import pytest

from services.cassandra.model.commands import ExpandClaim, Job
from services.cassandra.model.ring import DiskReading, Space
from services.cassandra.planning.safety.validation import first_faults
from shared.api import kinds
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.quantity import amount
from tests.unit.ring.world import specs
from tests.unit.ring.world.scenes import (
    FOURTH,
    A,
    B,
    edit,
    edit_top,
    keep_down,
    pod_uids,
    resize,
    run,
    until_reason,
)
from tests.unit.ring.world.world import World


class Measured(World):
    """A reading stays as it was taken until the test takes another."""

    def __init__(self, max_size="30Gi"):
        super().__init__(specs.cluster(storage={"size": "10Gi", "maxSize": max_size}))
        self.readings, self.problem = {}, None
        self.settle()

    def snapshot(self):
        return replace(super().snapshot(), disks=self.readings, credentials_problem=self.problem)

    def measure(self, pod, size, used, seconds_until_full=None):
        whole = int(amount(size)) * 97 // 100
        space = Space(whole, int(whole * (1 - used)))
        self.readings = {pod: DiskReading(space, seconds_until_full=seconds_until_full)}
        run(self, 12)

    def size_of(self, pod):
        return self.store.get(kinds.CLAIM, f"data-{pod}")["status"]["capacity"]["storage"]

    def warnings(self):
        return [each.reason for each in self.report.warnings if each.reason.startswith("Volume")]


@pytest.mark.parametrize(
    ("used", "seconds", "size"),
    [
        (0.79, None, "10Gi"),
        (0.81, None, "15Gi"),
        (0.6, 900, "10Gi"),
        (0.6, 60, "15Gi"),
        (0.2, 60, "10Gi"),
    ],
)
def test_a_volume_grows_once_when_it_is_nearly_full_or_soon_will_be(used, seconds, size):
    world = Measured()
    before = pod_uids(world)
    world.measure(A, "10Gi", used, seconds)
    assert (world.settle().size_of(A), world.size_of(B), pod_uids(world)) == (size, "10Gi", before)
    assert run(world, 3) == []


def test_it_grows_up_to_the_limit_and_says_so():
    world = Measured("20Gi")
    world.measure(A, "10Gi", 0.85)
    assert world.warnings() == []
    world.measure(A, "15Gi", 0.85)
    world.measure(A, "20Gi", 0.95)
    assert (world.settle().size_of(A), world.warnings()) == ("20Gi", ["VolumesAtMaxSize"])
    assert [(e.node, e.cause) for e in world.record.history if e.type == "GrowVolumes"] == [
        (A, "its volume is 85% full, so its rack's volumes grow from 10Gi to 15Gi"),
        (A, "its volume is 85% full, so its rack's volumes grow from 15Gi to 20Gi"),
    ]


def test_a_size_that_is_not_enforced_does_not_grow():
    world = Measured()
    world.measure(A, "500Gi", 0.9)
    assert (world.size_of(A), world.warnings()) == ("10Gi", ["VolumeSizeNotEnforced"])


def test_later_members_get_the_grown_size_also_without_a_limit():
    world = Measured()
    world.measure(A, "10Gi", 0.85)
    edit(world, storage={"maxSize": None})
    world.add_task("replace", pod=A)
    resize(world, 4)
    steps = run(world, 150)
    assert (world.settle().size_of(A), world.size_of(FOURTH)) == ("15Gi", "15Gi")
    assert not [each for each in steps if isinstance(getattr(each, "command", None), ExpandClaim)]


def test_nothing_holds_it_up():
    world = Measured()
    edit_top(world, maintenanceWindows=[{"cron": "0 0 1 6 *", "duration": "1h"}])
    keep_down(world, B)
    run(world, 3)
    edit(world, version="4.0.17")
    world.problem = "its Secret is empty"
    world.measure(A, "10Gi", 0.85)
    assert world.size_of(A) == "15Gi"


def test_the_advice_on_a_class_that_cannot_expand_works(monkeypatch):
    world = Measured()
    with monkeypatch.context() as patch:
        refusal = Job(world.store.now, "only dynamically provisioned pvc can be resized")
        patch.setattr(world.jobs, "start", lambda s: world.jobs.states.update({s.name: refusal}))
        world.measure(A, "10Gi", 0.85)
        until_reason(world, "ExpansionFailed")
    assert world.report.message.endswith("or remove storage.maxSize.")
    edit(world, storage={"maxSize": None})
    assert (world.settle().size_of(A), world.record.grown_volumes) == ("10Gi", {})


def test_a_limit_below_the_size_is_refused_where_it_is_written():
    datacenter = {**specs.datacenter(), "storage": {"size": "50Gi"}}
    spec = K8ssandraSpec.model_validate(specs.cluster(datacenter, storage={"maxSize": "20Gi"}))
    (fault,) = first_faults(spec, "shop")
    assert fault.path == ("cassandra", "storage", "maxSize")
    assert "below storage.size, which is 50Gi" in fault.message


def test_a_rack_keeps_its_size_when_the_spec_goes_below_it():
    world = Measured("100Gi")
    edit(world, storage={"size": "50Gi"})
    edit(world.settle(), storage={"size": "10Gi"})
    resize(world, 4)
    assert world.settle().size_of(FOURTH) == "50Gi"


def test_a_rack_does_not_outgrow_a_volume_that_is_being_saved():
    world = Measured()
    world.store.delete(kinds.CLAIM, f"data-{A}")
    world.measure(A, "10Gi", 0.85)
    assert world.record.grown_volumes == {}
