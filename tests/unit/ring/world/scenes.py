"""Short ways to bring a world to the moment that a test is about."""

from dataclasses import replace

from services.cassandra.manifests.pod import RENDERING
from services.cassandra.model.commands import RunWork, StartJob
from shared.api import kinds, node
from shared.api.objects import name_of, uid_of
from shared.api.steps import Delete, Evict
from tests.unit.ring.world import specs
from tests.unit.ring.world.store import merge_patch
from tests.unit.ring.world.world import World

A, B, C = "shop-dc1-a-0", "shop-dc1-b-0", "shop-dc1-c-0"  # the default ring
FOURTH = "shop-dc1-a-1"


def ready(*datacenters, **fields):
    return World(specs.cluster(*datacenters, **fields)).settle()


def edit(world, **fields):
    world.apply(merge_patch(world.spec(), {"cassandra": fields}))


def edit_top(world, **fields):
    world.apply({**world.spec(), **fields})


def resize(world, size):
    edit(world, datacenters=[specs.datacenter(size=size)])


def run(world, passes=25):
    """Return every step that was planned."""
    steps = []
    for _ in range(passes):
        steps += world.reconcile().steps
        world.tick()
    return steps


def until_operation(world, kind):
    world.run_until(
        lambda _: world.record.foremost_operation and world.record.foremost_operation.type == kind
    )


def until_reason(world, reason):
    world.run_until(lambda _: world.report.reason == reason)


def pod_uids(world):
    return {name: uid_of(pod) for name, pod in world.store.all(kinds.POD).items()}


def restarted(world, before):
    return sorted(name for name, uid in before.items() if pod_uids(world).get(name) != uid)


def deleted(steps, kind):
    return [name_of(s.current) for s in steps if isinstance(s, Delete) and s.kind == kind]


def evicted(steps):
    return [name_of(step.pod) for step in steps if isinstance(step, Evict) and not step.dry_run]


def actions(steps):
    commands = [step.command for step in steps if isinstance(step, StartJob)]
    return [each.work.action for each in commands if isinstance(each, RunWork)]


def task_status(world, name):
    return world.store.get(kinds.RING_TASK, name)["status"]


def commands(steps, kind):
    return [s.command for s in steps if isinstance(s, StartJob) and isinstance(s.command, kind)]


def as_format_1(world, *pods):
    """These pods, or all, are from release 0.1.0."""
    marks = {node.POD_FORMAT: None, RENDERING: "of 0.1.0"}
    for name in pods or world.store.all(kinds.POD):
        world.store.patch(kinds.POD, name, {"metadata": {"annotations": marks}})


def ended(world, task):
    world.run_until(
        lambda _: world.store.get(kinds.RING_TASK, task).get("status", {}).get("finished")
    )
    return task_status(world, task)


def keep_down(world, pod):
    world.kubelet.crash(pod)
    world.kubelet.delay_restart(pod, 10**8)


def cut_off(world, name, monkeypatch):
    """Its pod stays ready, while it and its peers see each other as down."""
    view, alone = world._view, frozenset({world.cassandra.member_in(name).address})

    def partitioned(pod):
        live = alone if pod["metadata"]["name"] == name else view(pod).live - alone
        return replace(view(pod), live=live)

    monkeypatch.setattr(world, "_view", partitioned)
