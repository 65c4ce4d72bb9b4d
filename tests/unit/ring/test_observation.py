"""Asking a large ring for little gives what asking everyone for all would, or changes nothing.

The real controller and clients ask the simulator's ports, on loopback.
"""

import asyncio
import math
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import pytest

from services.cassandra import controller
from services.cassandra.clients import views as client
from services.cassandra.clients.jolokia import Jolokia
from services.cassandra.clients.views import Detail
from services.cassandra.controller import RingController
from services.cassandra.model.ring import NoAnswer
from services.cassandra.observe import liveness, observer, probes
from services.cassandra.observe.views import LARGE_RING, PART, SAMPLE, SMALL_RING, read_views
from services.cassandra.planning.planner import IDLE_POLL
from services.lab.simulator.jolokia import MANAGEMENT
from services.lab.simulator.model import gossip
from services.lab.simulator.model.faults import Effect
from services.lab.simulator.model.state import Process
from services.lab.simulator.model.world import World
from shared.api import kinds, node
from shared.api.objects import key_of
from shared.api.report import State
from shared.bus.kind_store import MANY
from shared.runtime import compute
from tests.bench import stand_in
from tests.bench.enlarged import Objects
from tests.bench.idle_pass import Ring, deliver, described
from tests.support.waiting import PATIENCE_SECONDS
from tests.unit.ring.world import checks, scenes
from tests.unit.ring.world.store import merge_patch
from tests.unit.ring.world.world import CLUSTER

MEDIUM = SMALL_RING + 3
LARGE = max(LARGE_RING, MANY) + 3
PARTS = math.ceil(LARGE / PART)
_NEW = {"metadata": {"resourceVersion": "1000000"}}


@dataclass
class Scene:
    objects: Objects
    ring: Ring
    world: World
    processes: list[Process]
    asked: list[tuple[str, bool]]  # each address, and whether for the whole ring

    @property
    def pods(self):
        return self.objects.of[kinds.POD]

    @property
    def cache(self):
        return self.ring.controller.context.cache

    async def run_pass(self):
        """Returns the plan, and the addresses that were asked for it."""
        self.asked.clear()
        return await self.ring.run_pass(), {address for address, _ in self.asked}

    async def both_ways(self):
        """Returns the views, once they are known to be what asking everyone for all gives."""
        access = self.ring.controller._memories[key_of(self.objects.owner)].observer.access
        everyones = {}
        for name, pod in self.pods.items():
            detail = Detail.FORMAT_1 if node.pod_format(pod) == 1 else Detail.WHOLE
            everyones[name] = await (await access.management(pod)).view(detail)
        self.asked.clear()
        assert await read_views(access, self.pods) == everyones
        return everyones


@pytest.fixture(scope="module")
def specimen():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checks, "check_ready", lambda world: None)  # it expects a ring with logins
        store = scenes.ready(auth={"enabled": False}, tls={"internode": False}).store
    watched = (kinds.K8SSANDRA, *RingController.watches)
    return Objects(CLUSTER, {kind: store.all(kind) for kind in watched})


@pytest.fixture
def at_rest(specimen, tmp_path, monkeypatch):
    asked, send = [], Jolokia.send

    async def noted(self, requests, *, timeout):
        whole = any(each.get("attribute") == "EndpointToHostId" for each in requests)
        asked.append((self._address.partition(":")[0], whole))
        return await send(self, requests, timeout=timeout)

    monkeypatch.setattr(Jolokia, "send", noted)
    # The members answer from this process, so a pause of it would make them all look hung.
    monkeypatch.setattr(client, "VIEW_SECONDS", PATIENCE_SECONDS)

    @asynccontextmanager
    async def scene(size):
        objects = specimen.enlarged(size)
        async with stand_in.serving(described(objects), tmp_path) as (world, processes):
            objects.give_addresses({each.pod.name: each.address for each in processes})
            ring = Ring(objects)
            try:
                await ring.warm_up()
                yield Scene(objects, ring, world, processes, asked)
            finally:
                await ring.controller.close()

    return scene


async def test_only_a_few_members_are_asked_for_the_whole_ring(at_rest):
    async with at_rest(MEDIUM) as scene:
        views = await scene.both_ways()
        assert {len(view.live) for view in views.values()} == {MEDIUM}
        assert len(scene.asked) == MEDIUM
        assert sum(whole for _, whole in scene.asked) == SAMPLE


async def test_a_member_that_disagrees_keeps_its_own_view(at_rest):
    async with at_rest(MEDIUM) as scene:
        gossip.leave(alone := scene.processes[4])
        alone.island = {alone}
        views = await scene.both_ways()
        assert views.pop(alone.pod.name).live == {alone.address}
        assert {len(view.live) for view in views.values()} == {MEDIUM - 1}


async def test_a_hung_member_is_given_no_view(at_rest, monkeypatch):
    async with at_rest(MEDIUM) as scene:
        hung, send = scene.processes[4], Jolokia.send

        async def patient_with_the_rest(self, requests, *, timeout):
            is_hung = self._address.partition(":")[0] == hung.address
            return await send(self, requests, timeout=timeout if is_hung else PATIENCE_SECONDS)

        monkeypatch.setattr(Jolokia, "send", patient_with_the_rest)
        monkeypatch.setattr(client, "VIEW_SECONDS", 1.0)
        scene.world.faults.add(hung.pod, Effect.DROP, MANAGEMENT, None)
        views = await scene.both_ways()
        assert [name for name in views if isinstance(views[name], NoAnswer)] == [hung.pod.name]


async def test_pods_of_format_1_are_asked_only_what_they_allow(at_rest):
    async with at_rest(MEDIUM) as scene:
        for process in scene.processes[::2]:
            process.launch = replace(process.launch, pod_format=1)
            del scene.pods[process.pod.name]["metadata"]["annotations"][node.POD_FORMAT]
        views = await scene.both_ways()
        assert {len(view.members) for view in views.values()} == {MEDIUM}


async def test_a_large_ring_at_rest_is_asked_a_part_at_a_time(at_rest):
    async with at_rest(LARGE) as scene:
        passes = [await scene.run_pass() for _ in range(PARTS)]
        assert all(plan.report.state is State.READY for plan, _ in passes)
        assert all(len(asked) <= PART for _, asked in passes)
        assert len(set().union(*(asked for _, asked in passes))) == LARGE


async def test_a_failed_ping_has_everyone_asked_and_ends_the_long_pauses(at_rest, monkeypatch):
    failed = asyncio.Event()

    async def ping(address):
        if is_silent := address == scene.processes[4].address:
            failed.set()
        return not is_silent

    monkeypatch.setattr(controller, "ping", ping)
    monkeypatch.setattr(liveness, "PERIOD_SECONDS", 0)
    async with at_rest(LARGE) as scene:
        monkeypatch.setattr(controller, "IDLE_PACE", 1 / 250)
        assert (await scene.run_pass())[0].wake_after == 250
        background = asyncio.create_task(scene.ring.controller.background())
        await failed.wait()
        background.cancel()
        plan, asked = await scene.run_pass()
        assert (plan.wake_after, len(asked)) == (IDLE_POLL, LARGE)


@pytest.mark.parametrize(
    "spec",
    [
        {"maintenanceWindows": [{"cron": "0 2 * * 6", "duration": "4h"}]},
        {"cassandra": {"storage": {"maxSize": "1Ti"}}},
    ],
)
async def test_a_ring_with_deadlines_keeps_its_pace_in_a_large_fleet(at_rest, monkeypatch, spec):
    monkeypatch.setattr(controller, "IDLE_PACE", 1 / 250)
    async with at_rest(3) as scene:
        edited = merge_patch(scene.objects.owner, {"spec": spec, **_NEW})
        deliver(scene.cache, kinds.K8SSANDRA, edited)
        await scene.run_pass()
        assert scene.ring.controller._memories[key_of(edited)].least_pause == 0


@pytest.mark.parametrize(("looks", "is_ready"), [(2, True), (99, False)])
async def test_only_a_lasting_difference_in_the_schema_makes_the_ring_unready(
    at_rest, monkeypatch, looks, is_ready
):
    async def differing(access, running):
        views = await read_views(access, running)
        made.append(views)
        ahead = {scenes.A: replace(views[scenes.A], schema="with a new table")}
        return views | ahead if len(made) <= looks else views

    async with at_rest(3) as scene:
        made = []
        monkeypatch.setattr(observer, "SCHEMA_PAUSES", (0, 0, 0))
        monkeypatch.setattr(observer, "read_views", differing)
        plan, _ = await scene.run_pass()
        assert (plan.report.state is State.READY) is is_ready
        made.clear()
        await scene.run_pass()
        assert is_ready or len(made) == 1


def change_a_pod(scene):
    deliver(scene.cache, kinds.POD, merge_patch(scene.pods[scenes.A], _NEW))


def change_the_schema(scene):
    scene.processes[0].ring.schema_changes += 1


def lose_a_member(scene):
    gossip.leave(scene.processes[4])


def spoil_the_budget(scene):
    spoilt = merge_patch(scene.objects.of[kinds.BUDGET][CLUSTER], {"spec": {"minAvailable": 1}})
    deliver(scene.cache, kinds.BUDGET, merge_patch(spoilt, _NEW))


def shrink_a_volume(scene):
    """No step follows from it, only another report."""
    claim = next(iter(scene.objects.of[kinds.CLAIM].values()))
    smaller = merge_patch(claim, {"status": {"capacity": {"storage": "1Gi"}}})
    deliver(scene.cache, kinds.CLAIM, merge_patch(smaller, _NEW))


def add_a_role(scene):
    metadata = {"namespace": "test", "name": "app", "uid": "role"}
    role = {"metadata": metadata, "spec": {"cluster": CLUSTER}}
    deliver(scene.cache, kinds.ROLE, merge_patch(role, _NEW))


@pytest.mark.parametrize(
    "event",
    [change_a_pod, change_the_schema, lose_a_member, spoil_the_budget, shrink_a_volume, add_a_role],
)
async def test_everyone_is_asked_at_once_after_any_change(at_rest, event):
    async with at_rest(LARGE) as scene:
        assert len((await scene.run_pass())[1]) <= PART
        event(scene)
        assert len((await scene.run_pass())[1]) == LARGE


async def test_a_step_is_planned_from_what_everyone_says_now(at_rest):
    async with at_rest(LARGE) as scene:
        _, just_asked = await scene.run_pass()
        silent = next(each for each in scene.processes if each.address in just_asked)
        scene.world.faults.add(silent.pod, Effect.FAIL, MANAGEMENT, None)
        spoil_the_budget(scene)
        snapshot = await scene.ring.controller.observe(scene.objects.owner)
        assert isinstance(snapshot.views[silent.pod.name], NoAnswer)
        assert scene.ring.controller.plan(snapshot).steps


async def test_what_only_one_member_shows_is_found_on_its_turn(at_rest):
    async with at_rest(LARGE) as scene:
        scene.world.faults.add(scene.processes[4].pod, Effect.FAIL, MANAGEMENT, None)
        plans = [(await scene.run_pass())[0] for _ in range(PARTS)]
        assert plans[-1].report is None or plans[-1].report.state is not State.READY
        assert len((await scene.run_pass())[1]) == LARGE


async def test_a_large_clusters_objects_are_decoded_once(at_rest):
    async with at_rest(LARGE) as scene:
        first = scene.cache.of_cluster(kinds.POD, "test", CLUSTER)
        for number in range(300):  # other clusters' events go through the same decoder
            other = {"metadata": {"namespace": "other", "name": f"map{number}", "uid": "map"}}
            deliver(scene.cache, kinds.CONFIG_MAP, merge_patch(other, _NEW))
        again = scene.cache.of_cluster(kinds.POD, "test", CLUSTER)
        assert all(one is other for one, other in zip(first, again, strict=True))


async def test_a_large_rings_logins_are_not_all_tried_again_in_one_pass(at_rest, monkeypatch):
    monkeypatch.setattr(probes, "RECHECKED_TOGETHER", 1)
    async with at_rest(MEDIUM) as scene:
        observer = scene.ring.controller._memories[key_of(scene.objects.owner)].observer
        due = [each.due for each in observer.probes._answers.values()]
        assert len(due) == MEDIUM
        assert max(due) - min(due) > probes.RECHECK_SECONDS


async def test_the_loop_does_not_wait_for_the_plan_of_an_owner_that_was_slow(monkeypatch):
    monkeypatch.setattr(compute, "PATIENCE_SECONDS", 5)
    compute.cost.set(compute.Cost(was_slow=True))
    loop_ran = threading.Event()
    asyncio.get_running_loop().call_soon(loop_ran.set)
    assert await compute.compute(lambda: loop_ran.wait(2))
