"""A member that a bad value keeps down takes its correction without delay."""

from tests.unit.ring.world import scenes
from tests.unit.ring.world.kubelet import NO_SUCH_VOLUME, NOWHERE


def test_a_pod_that_waits_for_a_volume_is_not_waited_for_once_that_is_taken_back():
    world = scenes.ready()
    scenes.edit(world, podTemplate={"spec": {"nodeSelector": NOWHERE}})
    world.run_until(lambda _: world.record.failed_restart)
    scenes.edit(world, podTemplate={"spec": {"nodeSelector": None, "volumes": [NO_SUCH_VOLUME]}})
    world.run_until(lambda _: "kubectl describe pod" in world.report.message)
    scenes.edit(world, podTemplate=None)
    began = world.store.seconds
    assert world.settle().store.seconds - began < 120
