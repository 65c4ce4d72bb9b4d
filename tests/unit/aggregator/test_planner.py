"""The aggregator's planner, on a virtual clock."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.aggregator import pacing
from services.aggregator.planner import plan
from services.aggregator.snapshot import Heard, Snapshot
from services.aggregator.verdicts import GRACE_SECONDS
from shared.api.report import (
    Concern,
    DatacenterCounts,
    OperationStatus,
    PastOperation,
    Report,
    State,
)

START = datetime(2026, 1, 1, tzinfo=UTC)
COUNTS = (DatacenterCounts(name="dc1", size=3, members=3, up=2, updated=3),)
JOIN = OperationStatus(id="7", type="Join", node="shop-3", cause="size is 4", since=START)


def past(outcome="Succeeded", finished=START + timedelta(seconds=30)):
    facts = JOIN.model_dump(include={"id", "type", "node", "cause"})
    return PastOperation(**facts, started=START, finished=finished, outcome=outcome)


class World:
    """One cluster, and an API server that stores what the planner writes."""

    def __init__(self, **spec):
        cassandra = {"version": "5.0.6", "datacenters": [{"name": "dc1", "size": 3}]}
        self.metadata = {
            "namespace": "default",
            "name": "shop",
            "uid": "u1",
            "generation": 1,
            "resourceVersion": "1",
            "creationTimestamp": "2026-01-01T00:00:00Z",
        }
        self.owner = {"metadata": self.metadata, "spec": {"cassandra": cassandra, **spec}}
        self.reports = {}
        self.alive = {"watcher": True, "cassandra": True, "reaper": False}
        self.connected = True
        self.steady_for = 3600
        self.now = START
        self.events = []

    def report(self, state=State.READY, component="cassandra", uid="u1", behind=0, **fields):
        fields = {"reason": f"Is{state}", "message": f"It is {state}.", **fields}
        generation = self.metadata["generation"] - behind
        self.reports[component] = Heard(uid, generation, Report(state=state, **fields))
        return self

    def plan(self):
        return plan(
            Snapshot(
                self.owner, self.reports, self.alive, self.connected, self.steady_for, self.now
            )
        )

    def settle(self):
        self.now += timedelta(seconds=1, microseconds=5)
        if steps := self.plan().steps:
            write, announce = steps
            self.owner["status"] = write.status
            self.metadata["resourceVersion"] = str(int(self.metadata["resourceVersion"]) + 1)
            self.events += announce.events
        self.now += timedelta(seconds=1)
        assert not self.plan().steps, "a second pass must write nothing"
        return self.owner["status"]

    def condition(self, name):
        return next(each for each in self.settle()["conditions"] if each["type"] == name)

    def true_conditions(self):
        return {each["type"] for each in self.settle()["conditions"] if each["status"] == "True"}

    def told(self):
        self.settle()
        events, self.events = self.events, []
        return [(each["type"], each["reason"]) for each in events]


@pytest.fixture
def ready():
    world = World().report(datacenters=COUNTS)
    assert world.told() == [("Normal", "Ready")]
    return world


@pytest.mark.parametrize(
    ("state", "conditions"),
    [
        (State.READY, {"Ready"}),
        (State.RECONCILING, {"Reconciling"}),
        (State.STALLED, {"Stalled"}),
        (State.SUSPENDED, set()),
    ],
)
def test_a_report_becomes_conditions(state, conditions):
    world = World().report(state, datacenters=COUNTS)
    assert world.true_conditions() == conditions
    assert world.settle()["ready"] is (state is State.READY)
    assert world.settle()["members"] == "2/3"
    assert world.condition("Ready")["reason"] == f"Is{state}"


@pytest.mark.parametrize("steady_for", [0, 3600])
def test_a_new_generation_is_not_ready_until_it_is_reported(ready, steady_for):
    ready.metadata["generation"], ready.steady_for = 2, steady_for
    status = ready.settle()
    assert (status["ready"], status["observedGeneration"], status["members"]) == (False, 2, "2/3")
    assert {each["observedGeneration"] for each in status["conditions"]} == {2}
    assert ready.true_conditions() == {"Reconciling"}
    assert ready.told() == [("Normal", "NotReady")]
    assert ready.report().settle()["ready"]


def test_a_namesakes_report_counts_for_nothing():
    status = World().report(uid="earlier", datacenters=COUNTS).settle()
    assert (status["ready"], status["datacenters"]) == (False, [])


def test_a_report_from_the_future_means_that_our_view_is_stale(ready):
    assert not ready.report(State.STALLED, behind=-1).plan().steps


def test_observed_generation_never_goes_down(ready):
    ready.owner["status"]["observedGeneration"] = 5
    assert ready.report(State.STALLED).settle()["observedGeneration"] == 5


def test_transition_time_moves_only_with_the_status():
    world = World().report(State.RECONCILING)
    since = world.condition("Ready")["lastTransitionTime"]
    changed = world.report(State.STALLED).condition("Ready")
    assert (changed["reason"], changed["lastTransitionTime"]) == ("IsStalled", since)
    assert world.report().condition("Ready")["lastTransitionTime"] > since


@pytest.mark.parametrize(
    ("silent", "reason"), [("cassandra", "ServiceSilent"), ("watcher", "WatcherSilent")]
)
def test_a_silent_service_unreadies_the_cluster_and_is_named(ready, silent, reason):
    ready.alive[silent] = False
    assert ready.condition("Ready")["reason"] == reason
    assert f"{silent} service" in ready.condition("Ready")["message"]
    assert ready.told() == [("Warning", "NotReady"), ("Warning", "Stalled")]


def test_only_enabled_components_count():
    world = World(reaper={"enabled": True}).report(State.RECONCILING)
    assert world.true_conditions() == {"Stalled"}
    assert world.condition("Ready")["message"].startswith("reaper: The reaper service is absent")
    assert "cassandra: It is Reconciling." in world.condition("Ready")["message"]
    world.owner["spec"]["reaper"]["enabled"] = False
    world.report(State.STALLED, "reaper").report()
    assert world.settle()["ready"]
    assert list(world.settle()["components"]) == ["cassandra"]


@pytest.mark.parametrize(
    ("loss", "reason"),
    [({"connected": False}, "BusUnreachable"), ({"reports": {}}, "AwaitingReport")],
)
def test_a_restart_gets_a_grace_period(ready, loss, reason):
    vars(ready).update(loss, steady_for=1)
    assert (ready.plan().steps, ready.plan().wake_after) == ((), GRACE_SECONDS - 1)
    ready.steady_for = GRACE_SECONDS
    assert ready.condition("Ready")["reason"] == reason
    assert (ready.settle()["ready"], ready.settle()["members"]) == (False, "2/3")


def test_a_restart_does_not_revive_a_dead_services_report(ready):
    ready.alive["cassandra"] = False
    ready.settle()
    ready.alive["cassandra"], ready.steady_for = None, 0
    assert not ready.settle()["ready"]


def test_a_cluster_being_deleted_is_not_ready(ready):
    ready.metadata["deletionTimestamp"] = "2026-01-02T00:00:00Z"
    assert ready.condition("Ready")["reason"] == "Deleting"


def test_an_unreadable_spec_stalls_and_an_unreadable_status_is_replaced(ready):
    ready.owner["spec"]["cassandra"]["resources"] = {"requests": {"cpu": -1}}
    ready.owner["status"] = {"conditions": "nonsense"}
    assert "spec.cassandra.resources.requests.cpu" in ready.condition("Stalled")["message"]


def test_degraded_stands_beside_ready(ready):
    concern = Concern(reason="SharedHost", message="Two members share a host.")
    ready.report(degraded=(concern,), warnings=(concern,))
    assert ready.true_conditions() == {"Ready", "Degraded"}
    assert ready.settle()["warnings"] == [concern.wire()]
    assert ready.told() == [("Warning", "Degraded")]


@pytest.mark.parametrize(
    ("outcome", "severity"),
    [("Succeeded", "Normal"), ("Failed", "Warning"), ("Abandoned", "Warning")],
)
def test_an_operation_is_told_once_at_each_end(ready, outcome, severity):
    assert ready.report(operation=JOIN).told() == [("Normal", "OperationStarted")]
    assert ready.report(operation=JOIN.copy_with(progress="50%")).told() == []
    ready.report(recent_operations=(past(outcome),))
    assert ready.told() == [(severity, f"Operation{outcome}")]
    assert ready.report(recent_operations=(past(outcome),), message="Other words.").told() == []


def test_an_inherited_history_is_not_told_again(ready):
    assert ready.report(recent_operations=(past(finished=START - timedelta(1)),)).told() == []


def test_events_are_named_by_what_happened():
    def names(delay):
        world = World().report(operation=JOIN)
        world.now += timedelta(hours=delay)
        for state in (State.STALLED, State.READY, State.STALLED):
            world.settle()
            world.report(state)
        world.settle()
        return [each["metadata"]["name"] for each in world.events]

    assert names(0) == names(5)
    assert len(set(names(0))) == len(names(0)) == 7


MOVES = st.one_of(
    st.tuples(st.sampled_from(["cassandra", "reaper"]), st.sampled_from(State), st.integers(0, 1)),
    st.tuples(st.sampled_from(["watcher", "cassandra", "reaper"]), st.booleans()),
    st.just(()),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(MOVES, max_size=15))
def test_ready_means_that_everyone_alive_said_so_of_this_generation(moves):
    world = World(reaper={"enabled": True}).report().report(component="reaper")
    world.alive["reaper"] = True
    for move in moves:
        match move:
            case (component, state, behind):
                world.report(state, component, behind=behind)
            case (service, alive):
                world.alive[service] = alive
            case _:
                world.metadata["generation"] += 1
        said = {(heard.generation, heard.report.state) for heard in world.reports.values()}
        proved = all(world.alive.values()) and said == {(world.metadata["generation"], State.READY)}
        assert world.settle()["ready"] is proved
        assert len(world.true_conditions()) <= 1


def plan_in_crowd(world, unwritten_for, reconciling=200):
    facts = world.owner, world.reports, world.alive, world.connected, world.steady_for, world.now
    return plan(Snapshot(*facts, unwritten_for=unwritten_for, reconciling=reconciling))


def test_an_edit_gets_a_moment_for_its_report(ready):
    ready.metadata["generation"] += 1
    held = plan_in_crowd(ready, 0)
    assert not held.steps
    assert held.wake_after == pacing.REPORT_SECONDS
    assert plan_in_crowd(ready, held.wake_after).steps
    assert plan_in_crowd(ready.report(State.RECONCILING), 0).steps


def test_in_a_crowd_only_progress_waits(ready):
    assert plan_in_crowd(ready.report(State.RECONCILING), 0).steps
    ready.settle()
    held = plan_in_crowd(ready.report(State.RECONCILING, message="Further."), 1)
    assert not held.steps
    assert plan_in_crowd(ready, 1 + held.wake_after).steps
    assert plan_in_crowd(ready, 0, reconciling=pacing.CROWD).steps
    degraded = {"degraded": (Concern(reason="MembersDown", message="One."),)}
    assert plan_in_crowd(ready.report(State.RECONCILING, **degraded), 0).steps
    for state in (State.READY, State.STALLED, State.SUSPENDED):
        assert plan_in_crowd(ready.report(state), 0).steps


def test_a_new_cluster_gets_its_first_status_at_once_even_in_a_crowd():
    """kstatus, and so Flux, takes a resource without a status for a healthy one."""
    assert plan_in_crowd(World(), pacing.REPORT_SECONDS).steps


@pytest.mark.parametrize(
    ("state", "behind", "is_alive", "is_ready"),
    [
        (State.STALLED, 0, True, False),
        (State.STALLED, 1, True, True),
        (State.STALLED, 0, False, True),
        (State.RECONCILING, 0, True, True),
    ],
)
@pytest.mark.parametrize(("name", "service"), [("reaper",) * 2, ("machines", "machine-scaler")])
def test_a_disabled_component_counts_while_its_removal_is_stalled(
    name, service, state, behind, is_alive, is_ready
):
    world = World().report().report(state, name, behind=behind)
    world.alive[service] = is_alive
    status = world.settle()
    assert (status["ready"], name not in status["components"]) == (is_ready, is_ready)
