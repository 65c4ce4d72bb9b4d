"""Reaper's planner."""

import base64
import json
from dataclasses import replace
from datetime import timedelta

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from services.cassandra.model.intent import DEFAULTS
from services.reaper import commands
from services.reaper.facts import Inventory, Keyspace, Run, Schedule, Snapshot
from services.reaper.planning import credentials, manifests, planner
from shared.api import kinds, node
from shared.api.objects import name_of
from shared.api.record import DATA_KEY, RingRecord
from shared.api.report import State
from shared.api.steps import KubeStep, Patch
from tests.support.workloads import NOW, Shelf

NAME, MEMBER = "demo-reaper", "demo-dc1-rack1-0"
DAY = timedelta(days=1)
LOGIN = {"username": "user", "password": "s3cret-word"}
SHOP = {"shop": Keyspace(3, {"items": 864000})}
WORK = {
    "owner": "ringkeeper/demo",
    "cluster_name": "demo",
    "keyspace_name": "shop",
    "repair_unit_id": "unit",
}
JOIN = {"type": "Join", "cause": "size", "since": NOW, "footprint": {"changesOwnership": True}}


def schedule(**changes):
    terms = {
        "id": "s",
        "state": "ACTIVE",
        "creation_time": NOW - DAY,
        "next_activation": NOW + DAY,
        "scheduled_days_between": 7,
        "intensity": 0.8999999761581421,
        "repair_parallelism": "DATACENTER_AWARE",
        "segment_count_per_node": 40,
        "adaptive": True,
    }
    return Schedule(**WORK | terms | changes)


def run(days_ago, **changes):
    began = NOW - days_ago * DAY
    times = {"creation_time": began, "start_time": began, "end_time": began + DAY / 24}
    return Run(**WORK | {"id": "r", "state": "DONE"} | times | changes)


def serving(name, **changes):
    return {
        "service": f"demo-{name}",
        "racks": {"rack1": f"demo-{name}-rack1"},
        "state": "Serving",
    } | changes


class Scene(Shelf):
    def __init__(self):
        super().__init__("reaper", manifests.DEFAULTS)
        self.secrets = dict.fromkeys((NAME, f"{NAME}-admin", "demo-jmx"), LOGIN)
        self.record()
        member = {
            "metadata": {"name": MEMBER},
            "spec": {"volumes": [{"name": node.JMX_VOLUME}]},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        self.change(kinds.POD, MEMBER, member)
        self.apply(self.plan())
        for kind in (kinds.KEYSPACE, kinds.ROLE):
            self.change(kind, NAME, {"status": {"ready": True, "observedGeneration": 1}})

    def record(self, **changes):
        fields = {
            "cluster_name": "Demo",
            "auth": True,
            "version": "5.0.6",
            "highest_version": "5.0.6",
            "defaults": DEFAULTS,
            "phase": "Running",
            "datacenters": {"dc1": serving("dc1")},
            "members": {
                pod: {"pod": pod, "claim_uid": pod} for pod in (MEMBER, "demo-dc2-rack1-0")
            },
        }
        data = {DATA_KEY: RingRecord(**fields | changes).encode()}
        self.change(
            kinds.CONFIG_MAP, "demo-ring", {"metadata": {"name": "demo-ring"}, "data": data}
        )

    def plan(self, *work, keyspaces=SHOP, clusters=("demo",), **more):
        schedules = tuple(each for each in work if isinstance(each, Schedule))
        runs = tuple(each for each in work if isinstance(each, Run))
        secrets = dict(self.secrets)
        if stored := self.objects[kinds.SECRET].get(f"{NAME}-env"):
            values = stored["data"].items()
            secrets[f"{NAME}-env"] = {k: base64.b64decode(v).decode() for k, v in values}
        inventory = Inventory(frozenset(clusters), schedules, runs)
        snapshot = Snapshot(self.view(), secrets, inventory, keyspaces=keyspaces)
        return planner.plan(replace(snapshot, **more))

    def calls(self, *work, **options):
        plan = self.plan(*work, **options)
        self.apply(plan)
        return [each for each in plan.steps if not isinstance(each, KubeStep)]

    def states(self, *work):
        return [(each.work.id, each.state) for each in self.calls(*work)]


@pytest.fixture
def scene():
    scene = Scene()
    scene.apply(scene.plan(keyspaces=None))
    scene.run_pod(NAME)
    return scene


@pytest.mark.parametrize(
    "hinder",
    [
        lambda s: s.record(phase="Securing"),
        lambda s: s.record(upgrade={"target": "5.0.7", "since": NOW}),
        lambda s: s.change(kinds.POD, MEMBER, {"status": None}),
        lambda s: s.change(kinds.POD, MEMBER, {"spec": {"volumes": []}}),
        lambda s: s.change(kinds.ROLE, NAME, {"status": {"ready": False}}),
        lambda s: s.change(kinds.KEYSPACE, NAME, {"metadata": {"generation": 2}}),
        lambda s: s.secrets.pop("demo-jmx"),
        lambda s: s.record(cluster_name="商店"),
        lambda s: s.record(joined={}),
    ],
)
def test_it_is_not_deployed_before_all_is_ready_for_it(hinder):
    scene = Scene()
    hinder(scene)
    scene.apply(plan := scene.plan())
    assert not scene.objects[kinds.DEPLOYMENT]
    assert plan.report.state is not State.READY


def test_a_settled_reaper_is_ready_and_gets_no_step(scene):
    scene.apply(scene.plan(schedule()))
    plan = scene.plan(schedule())
    assert (plan.steps, plan.report.state, plan.report.warnings) == ((), State.READY, ())
    assert plan.report.message == "Reaper has repair schedules for 1 keyspace."
    assert LOGIN["password"] not in json.dumps(scene.objects[kinds.DEPLOYMENT])


def test_the_first_site_repairs_the_whole_ring_through_its_own_members(scene):
    scene.record(site={"name": "west"})
    keyspaces = {
        "shop": Keyspace(6, {"items": 864000}, frozenset({"dc1", "east"})),
        "far": Keyspace(3, {"items": 864000}, frozenset({"east"})),
    }
    assert [each.keyspace for each in scene.calls(keyspaces=keyspaces)] == ["shop"]
    (warning,) = scene.plan(schedule(), keyspaces=keyspaces).report.warnings
    assert warning.reason == "NotRepairedHere" and "no replica of far" in warning.message
    (main,) = scene.objects[kinds.DEPLOYMENT][NAME]["spec"]["template"]["spec"]["containers"][:1]
    assert {"name": "REAPER_DATACENTER_AVAILABILITY", "value": "LOCAL"} in main["env"]


@pytest.mark.parametrize(
    "site",
    [
        {"other_holder": "east"},
        {"members": {"h": {"datacenter": "east", "rack": "a", "address": "a", "release": "4.1.9"}}},
    ],
)
def test_repairs_pause_while_another_site_changes_the_ring(scene, site):
    scene.record(site={"name": "west", **site})
    assert scene.states(schedule()) == [("s", "PAUSED")]


def test_it_is_ready_only_once_registered_and_scheduled(scene):
    register, add = scene.calls(clusters=())
    assert (register, add.keyspace) == (commands.Register("demo-reaper-jmx"), "shop")
    assert scene.plan(clusters=()).report.reason == "Registering"
    assert scene.plan().report.reason == "Scheduling"
    refusals = {commands.REGISTRATION: "HTTP 400"}
    assert scene.plan(clusters=(), refusals=refusals).report.reason == "RegistrationFailed"


def test_a_new_password_restarts_it_and_keeps_its_signing_key(scene):
    before = scene.objects[kinds.SECRET][f"{NAME}-env"]["data"]
    scene.secrets[NAME] = LOGIN | {"password": "other"}
    steps = scene.apply(scene.plan(keyspaces=None))
    assert [each.kind for each in steps] == [kinds.SECRET, kinds.CONFIG_MAP, kinds.DEPLOYMENT]
    after = scene.objects[kinds.SECRET][f"{NAME}-env"]["data"]
    assert {key for key in after if after[key] != before[key]} == {"REAPER_CASS_AUTH_PASSWORD"}


def test_it_changes_datacenter_only_when_its_own_stops_serving(scene):
    scene.record(datacenters={"a": serving("a"), "dc1": serving("dc1")})
    assert scene.plan(keyspaces=None).steps == ()
    scene.record(datacenters={"a": serving("a"), "dc1": serving("dc1", state="Leaving")})
    scene.apply(scene.plan(schedule()))
    assert "demo-a" in json.dumps(scene.objects[kinds.DEPLOYMENT])


@given(st.text(st.characters(codec="utf-8")))
def test_any_password_comes_through_the_images_yaml(text):
    escaped = credentials.yaml_text(text)
    assert yaml.safe_load(f'"{escaped}"') == text
    assert "$" not in escaped


@pytest.mark.parametrize(
    ("name", "keyspace", "days"),
    [
        ("shop", Keyspace(3, {"a": 864000, "b": 432000}), 3),
        ("shop", Keyspace(3, {"a": 864000, "b": 0}), 7),
        ("shop", Keyspace(3, {"a": 60}), 1),
        ("shop", Keyspace(1, {"a": 60}), 7),
        ("reaper_db", Keyspace(3, {"a": 864000, "leader": 600}), 7),
        ("system_traces", Keyspace(3, {"a": 0}), None),
        ("shop", Keyspace(3, {}), None),
    ],
)
def test_a_keyspace_is_scheduled_within_its_gc_grace(scene, name, keyspace, days):
    calls = scene.calls(keyspaces={name: keyspace})
    assert [each.terms.days for each in calls] == ([days] if days else [])


def test_only_our_own_schedule_is_dropped_and_only_on_proof(scene):
    assert scene.calls(schedule(), keyspaces=None) == []
    assert scene.calls(schedule(), keyspaces={}) == [commands.DropSchedule(schedule())]
    theirs = schedule(owner="dba", scheduled_days_between=2)
    assert scene.calls(theirs) == scene.calls(theirs, keyspaces={}) == []


def test_a_registration_that_came_with_a_backup_is_removed_and_a_persons_is_not(scene):
    assert scene.calls(schedule(owner="ringkeeper/source")) == [commands.Unregister("demo")]
    assert scene.calls(schedule(), schedule(cluster_name="old")) == [commands.Unregister("old")]
    assert scene.calls(schedule(), schedule(cluster_name="other", owner="dba")) == []


def test_a_turn_that_reaper_skipped_is_made_up_once(scene):
    skipped = schedule(creation_time=NOW - 8 * DAY, next_activation=NOW + 6 * DAY)
    assert scene.calls(skipped, run(8)) == [commands.StartRun(skipped)]
    assert scene.calls(skipped, run(8), run(0.5, state="ABORTED")) == []
    assert scene.calls(skipped, run(8, state="RUNNING")) == []
    assert scene.calls(skipped.model_copy(update={"state": "PAUSED"}), run(8)) == []
    assert scene.states(skipped, run(0.5, state="NOT_STARTED")) == [("r", "RUNNING")]
    assert scene.calls(schedule(next_activation=NOW + DAY / 24)) == []  # yet to have a turn


@pytest.mark.parametrize(
    "busy",
    [
        {"operations": [JOIN]},
        {"operations": [JOIN | {"type": "Decommission"}]},
        {"operations": [JOIN | {"type": "Replace"}]},
        {"upgrade": {"target": "5.0.7", "since": NOW}},
        {"datacenters": {"dc1": serving("dc1"), "dc2": serving("dc2", state="Rebuilding")}},
        {"datacenters": {"dc1": serving("dc1"), "dc2": serving("dc2", stopped=True)}},
    ],
)
def test_only_what_we_paused_is_resumed(scene, busy):
    theirs = schedule(id="theirs", owner="dba", state="PAUSED")
    scene.record(**busy)
    scene.change(kinds.KEYSPACE, NAME, {"status": {"ready": False}})
    work = run(0, state="RUNNING"), schedule(), theirs
    journal, *_ = scene.plan(*work).steps
    assert (type(journal), name_of(journal.current)) == (Patch, f"{NAME}-pauses")
    assert scene.states(*work) == [("s", "PAUSED"), ("r", "PAUSED")]

    paused = run(0, state="PAUSED"), schedule(state="PAUSED"), theirs
    assert scene.states(*paused) == []
    scene.record()
    assert scene.calls(inventory=None) == []
    assert scene.states(*paused) == scene.states(*paused) == [("s", "ACTIVE"), ("r", "RUNNING")]
    assert scene.states(*work) == scene.states(*paused) == []


def test_a_spec_that_kubernetes_may_refuse_comes_after_the_pause(scene):
    scene.apply(scene.plan(schedule()))
    scene.record(operations=[JOIN])
    scene.edit(reaper={"podTemplate": {"spec": {"priority": "x"}}, "ingress": {"enabled": True}})
    order = [getattr(each, "kind", type(each)) for each in scene.plan(schedule()).steps]
    assert order[:2] == [kinds.CONFIG_MAP, commands.SetState]
    assert order[2:] == [kinds.CONFIG_MAP, kinds.DEPLOYMENT, kinds.INGRESS]


@pytest.mark.parametrize("state", ["Joining", "Leaving"])
def test_a_datacenter_without_members_pauses_nothing(scene, state):
    scene.record(datacenters={"dc1": serving("dc1"), "empty": serving("empty", state=state)})
    assert scene.states(schedule()) == []


def test_our_pauses_that_come_back_with_a_backup_are_resumed_once(scene):
    paused = schedule(state="PAUSED"), run(0, state="PAUSED")
    assert scene.states(*paused) == []
    assert [each.reason for each in scene.plan(*paused).report.warnings] == ["SchedulePaused"]
    scene.record(restores=1)
    assert scene.states(*paused) == [("s", "ACTIVE"), ("r", "RUNNING")]
    assert scene.states(schedule()) == scene.states(*paused) == []


def test_a_deadline_needs_no_schedule_and_outlasts_reapers_memory_of_a_run(scene):
    scene.edit(reaper={"repairs": {"enabled": False}})
    scene.calls()
    scene.now += 11 * DAY
    assert [each.reason for each in scene.plan().report.degraded] == ["RepairOverdue"]
    scene.calls(run(-10, column_families={"items"}))
    (repair,) = scene.plan(run(5, column_families={"items"})).report.repairs
    assert (repair.last_repaired, repair.due_by) == (run(-10).end_time, NOW + 20 * DAY)


def test_it_is_not_ready_while_it_reaches_no_member(scene):
    assert scene.plan(schedule(), jmx_problem="HTTP 500").report.reason == "JmxFailing"


def test_repairs_stay_paused_between_two_operations_but_not_for_a_restart(scene):
    scene.record(operations=[JOIN | {"type": "Restart", "footprint": {"down": [MEMBER]}}])
    assert scene.states(schedule()) == []
    scene.record(operations=[JOIN])
    scene.states(schedule())
    past = {"id": "1", "started": NOW, "finished": NOW, "outcome": "Succeeded"}
    scene.record(history=[JOIN | past])
    assert scene.states(schedule(state="PAUSED")) == []
    scene.now += timedelta(minutes=1)
    assert scene.states(schedule(state="PAUSED")) == [("s", "ACTIVE")]


@pytest.mark.parametrize(
    ("runs", "concerns"),
    [
        ([run(8)], []),
        ([run(9)], ["RepairDue"]),
        ([run(10.01)], ["RepairOverdue"]),  # though it finished less than ten days ago
        ([], ["RepairOverdue"]),
        ([run(11), run(1, state="ERROR")], ["RepairOverdue"]),
        ([run(11), run(1, incremental_repair=True)], ["RepairOverdue"]),
        ([run(11), run(1, datacenters={"dc1"})], ["RepairOverdue"]),
        ([run(11), run(1, repair_unit_id="x", column_families={"one"})], ["RepairOverdue"]),
        ([run(11), run(1, repair_unit_id="x", column_families={"items"})], []),
    ],
)
def test_it_warns_before_gc_grace_runs_out_and_counts_only_full_repairs(scene, runs, concerns):
    report = scene.plan(schedule(creation_time=NOW - 20 * DAY), *runs).report
    assert [each.reason for each in (*report.warnings, *report.degraded)] == concerns
    assert report.state is State.READY


def test_the_report_has_each_keyspaces_last_repair_and_deadline(scene):
    (repair,) = scene.plan(schedule(), run(9), run(2)).report.repairs
    assert (repair.last_repaired, repair.due_by) == (run(2).end_time, NOW + 8 * DAY)
    assert scene.plan(schedule(), keyspaces=None).report.repairs is None


def test_a_stalled_role_is_named_and_not_the_pod_that_fails_for_it(scene):
    stalled = {"type": "Stalled", "status": "True", "message": "Its Secret is unusable."}
    status = {"ready": False, "message": stalled["message"], "conditions": [stalled]}
    scene.change(kinds.ROLE, NAME, {"status": status})
    scene.run_pod(NAME, {"phase": "Running"})
    report = scene.plan(keyspaces=None).report
    assert (report.state, report.reason) == (State.STALLED, "WaitingForRole")


@pytest.mark.parametrize(("length", "is_kept"), [(64, True), (6, False)])
def test_a_signing_key_that_reaper_would_refuse_is_replaced(scene, length, is_kept):
    scene.secrets[f"{NAME}-env"] = {"JWT_SECRET": (key := "k" * length)}
    made = credentials.environment(Snapshot(scene.view(), scene.secrets))
    assert (base64.b64decode(made.obj["data"]["JWT_SECRET"]).decode() == key) == is_kept


def test_a_heap_that_cannot_work_leaves_the_pod_and_its_repairs_alone(scene):
    before = scene.objects[kinds.DEPLOYMENT][NAME]
    scene.edit(reaper={"heapSize": "1Mi"})
    assert scene.plan().report.message.startswith("reaper.heapSize comes to 1Mi")
    assert scene.calls()
    assert scene.objects[kinds.DEPLOYMENT][NAME] == before


def test_a_reaper_that_already_runs_on_such_a_heap_is_looked_after(scene, monkeypatch):
    scene.edit(reaper={"heapSize": "1Gi", "resources": {"limits": {"memory": "1Gi"}}})
    with monkeypatch.context() as release:
        release.setattr(planner, "heap_fault", lambda *_: None)
        scene.calls()
    scene.secrets[NAME] = LOGIN | {"password": "other"}
    plan = scene.plan(keyspaces=None)
    assert plan.report.reason != "InvalidSpec"
    assert kinds.DEPLOYMENT in [each.kind for each in scene.apply(plan)]
