"""The ring planner's share in keyspaces: what it does to them, and in which order."""

from dataclasses import replace

import pytest

from services.cassandra.data import keyspaces
from services.cassandra.model.ring import Keyspace
from services.cassandra.planning.forecast import forecast
from shared.api import kinds
from shared.api.steps import Confirm, SetStatus
from tests.unit.data.shop import Shop
from tests.unit.ring.world import scenes
from tests.unit.ring.world.specs import datacenter


def test_a_rise_is_one_replica_in_all_and_then_a_repair():
    has, asks = {"dc1": 1, "dc2": 1}, {"dc1": 3, "dc2": 2}
    shop = Shop(datacenter(), datacenter("dc2"), has=has, asks=asks).settle()
    assert shop.trace() == [
        *({"dc1": 2, "dc2": 1}, "repair"),
        *({"dc1": 2, "dc2": 2}, "repair"),
        *({"dc1": 3, "dc2": 2}, "repair"),
    ]


@pytest.mark.parametrize("passes", range(1, 12))
def test_no_crash_lets_a_second_rise_come_before_the_repair(passes):
    shop = Shop(has={"dc1": 1}, asks={"dc1": 3})
    scenes.run(shop, passes)
    shop.reconcile(crash_after=1)
    assert shop.settle().trace() == [{"dc1": 2}, "repair", {"dc1": 3}, "repair"]


def test_a_fall_is_repaired_before_and_cleaned_up_after():
    shop = Shop(has={"dc1": 3}, asks={"dc1": 1}).settle()
    assert shop.trace() == ["repair", {"dc1": 2}, "repair", {"dc1": 1}, "cleanup"]


@pytest.mark.parametrize("outage", ["seen", "unseen"])
def test_an_outage_since_the_repair_makes_a_fall_wait_for_another(outage):
    shop = Shop(has={"dc1": 3}, asks={"dc1": 2})
    shop.run_until(lambda _: [each.action for each in shop.record.maintenance] == ["lower"])
    if outage == "seen":
        shop.silent.add(scenes.A)
        scenes.run(shop, 3)
        shop.silent.clear()
    else:
        shop.store.delete(kinds.POD, scenes.A)
        for _ in range(15):
            shop.tick()
    shop.started.clear()
    assert shop.settle().trace() == ["repair", {"dc1": 2}, "cleanup"]


def test_a_rise_whose_repair_keeps_failing_can_be_taken_back():
    shop = Shop(has={"dc1": 1}, asks={"dc1": 2})
    work = shop.jobs._work
    shop.jobs._work = lambda each, process: (
        "No space left on device"
        if (each.action, each.keyspaces) == ("repair", ("orders",))
        else work(each, process)
    )
    shop.run_until(lambda _: shop.status()["reason"] == "StatementFailing")
    assert "set replication to {dc1: 1}" in shop.status()["message"]
    scenes.resize(shop, 4)
    shop.ask(dc1=1)
    assert (shop.settle().replicas, len(shop.record.local_members)) == ({"dc1": 1}, 4)


def test_a_lasting_disagreement_on_the_schema_is_reported():
    shop = Shop()
    resource = shop.store.get(kinds.KEYSPACE, "orders")
    shop.store.update(kinds.KEYSPACE, {**resource, "status": shop.status()})
    view = shop.cassandra.view
    shop.cassandra.view = lambda process: replace(view(process), schema=process.pod)
    assert "agree on its schema" in shop.status()["message"]


def test_replicas_that_were_given_up_are_cleaned_up_before_they_come_back():
    shop = Shop(has={"dc1": 3}, asks={"dc1": 2})
    shop.run_until(lambda _: shop.replicas == {"dc1": 2})
    shop.ask(dc1=3)
    assert shop.settle().trace() == ["repair", {"dc1": 2}, "cleanup", {"dc1": 3}, "repair"]


def test_a_join_does_not_let_replicas_come_back_before_their_cleanup():
    shop = Shop(has={"dc1": 3}, asks={"dc1": 2})
    shop.run_until(lambda _: shop.replicas == {"dc1": 2})
    shop.ask(dc1=3)
    scenes.resize(shop, 4)
    assert shop.settle().trace() == [
        *("repair", {"dc1": 2}, "cleanup"),
        *({"dc1": 3}, "repair"),
    ]


def test_a_move_fills_the_new_datacenter_before_it_leaves_the_old():
    shop = Shop(datacenter(), datacenter("dc2"), has={"dc1": 1}, asks={"dc2": 1}).settle()
    assert shop.trace() == [{"dc1": 1, "dc2": 1}, "repair", {"dc2": 1}, "cleanup"]


def test_a_move_to_a_datacenter_that_does_not_serve_yet_gives_up_nothing():
    shop = Shop(has={"dc1": 3}, asks={"dc1": 3})
    scenes.edit(shop, datacenters=[datacenter(), datacenter("dc2", 2)])
    shop.ask(dc2=2)
    assert shop.settle().trace() == [
        {"dc1": 3, "dc2": 2},
        "rebuild",
        "repair",
        {"dc2": 2},
        "cleanup",
    ]


def test_a_fall_that_is_taken_back_does_not_happen():
    shop = Shop(has={"dc1": 3}, asks={"dc1": 1})
    shop.run_until(lambda _: shop.record.maintenance)
    shop.ask(dc1=3)
    assert shop.settle().trace() == ["repair"]


def test_nothing_changes_while_a_member_is_down():
    shop = Shop(has={"dc1": 1}, asks={"dc1": 2})
    shop.silent.add(scenes.A)
    scenes.run(shop)
    assert shop.trace() == []
    assert scenes.A in shop.status()["message"]


def test_nothing_changes_before_an_upgrade_is_over():
    shop = Shop(has={"dc1": 1}, asks={"dc1": 1})
    scenes.edit(shop, version="5.0.6", upgrade={"canary": True})
    shop.run_until(lambda _: shop.report.reason == "AwaitingApproval")
    shop.ask(dc1=2)
    scenes.run(shop)
    assert shop.replicas == {"dc1": 1}


def test_the_repair_of_a_dropped_keyspace_is_not_pending_for_ever():
    shop = Shop(has={"dc1": 1}, asks={"dc1": 2})
    shop.run_until(lambda _: shop.replicas == {"dc1": 2})
    shop.jobs._work = lambda *_: "Keyspace orders does not exist"
    del shop.cassandra.keyspaces["orders"]
    assert shop.settle().record.history[-1].detail == "keyspace orders no longer exists"


def test_one_that_follows_grows_and_shrinks_with_the_ring():
    shop = Shop(datacenter(size=2), has={"dc1": 2})
    scenes.resize(shop, 4)
    assert shop.settle().replicas == {"dc1": 3}
    shop.started.clear()
    scenes.resize(shop, 1)
    assert forecast(shop.snapshot(), shop.record).refusals == ()
    assert shop.settle().trace() == [
        *("repair", {"dc1": 2}, "repair", {"dc1": 1}),
        "cleanup",
        "decommission",
    ]


@pytest.mark.parametrize(
    ("size", "first"),
    [(3, "Decommission"), (1, "Repair orders, lower it to 1 replica in dc1, and clean up.")],
)
def test_a_forecast_names_the_replicas_that_a_shrink_costs(size, first):
    shop = Shop(datacenter(size=4), has={"dc1": 3}).settle()
    scenes.resize(shop, size)
    assert forecast(shop.snapshot(), shop.record).steps[0].startswith(first)


def test_one_that_follows_keeps_its_replicas_while_the_shrink_is_refused():
    shop = Shop(has={"dc1": 3})
    shop.cassandra.set_replication("by_hand", {"dc1": 3})
    scenes.resize(shop, 2)
    scenes.run(shop)
    assert (shop.report.reason, shop.trace()) == ("ReplicationTooHigh", [])


def test_one_that_follows_reaches_a_new_datacenter_and_leaves_an_old_one():
    shop = Shop(datacenter(size=1), has={"dc1": 1})
    scenes.edit(shop, datacenters=[datacenter("dc2")])
    assert shop.settle().trace() == [
        *({"dc1": 1, "dc2": 1}, "rebuild"),  # three empty replicas of four would be a QUORUM
        *({"dc1": 1, "dc2": 2}, "repair"),
        *({"dc1": 1, "dc2": 3}, "repair"),
        *({"dc2": 3}, "decommission"),
    ]


def test_a_stated_factor_that_does_not_fit_stalls_the_shrink_until_it_is_lowered():
    shop = Shop(has={"dc1": 3}, asks={"dc1": 3})
    scenes.resize(shop, 2)
    scenes.run(shop)
    assert (shop.report.reason, shop.status()["reason"]) == ("ReplicationTooHigh", "TooFewMembers")
    shop.ask(dc1=2)
    assert shop.settle().trace() == ["repair", {"dc1": 2}, "cleanup", "decommission"]


@pytest.mark.parametrize(
    ("racks", "factor", "outcome"),
    [("a", 2, "Ready"), ("ab", 1, "Ready"), ("ab", 3, "Ready"), ("ab", 2, "StrategyDiffers")],
)
def test_simple_strategy_is_converted_only_where_no_row_moves(racks, factor, outcome):
    shop = Shop(datacenter(racks=racks))
    shop.cassandra.keyspaces["orders"] = Keyspace("SimpleStrategy", {"replication_factor": factor})
    assert shop.settle().status()["reason"] == outcome
    assert shop.trace()[:1] == ([{"dc1": factor}] if outcome == "Ready" else [])


def test_it_is_ready_only_once_its_repair_is_done():
    shop = Shop(has={"dc1": 1}, asks={"dc1": 2})
    shop.run_until(lambda _: shop.replicas == {"dc1": 2})
    assert shop.status()["reason"] == "Replicating"
    assert shop.settle().status()["ready"]


def test_a_new_keyspace_is_made_whole_behind_the_fence():
    status, confirm, create = Shop(datacenter(size=4), datacenter("dc2", 2)).keyspace_plan().steps
    assert (type(status), type(confirm)) == (SetStatus, Confirm)
    assert create == keyspaces.CreateKeyspace("orders", {"dc1": 3, "dc2": 2})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda shop: shop.ask(elsewhere=1), "UnknownDatacenter"),
        (lambda shop: shop.ask(dc1=4), "TooFewMembers"),
        (lambda shop: scenes.edit_top(shop, paused=True), "Paused"),
        (lambda shop: scenes.edit(shop, version="5.0.6"), "ClusterNotReady"),
        (lambda shop: (scenes.resize(shop, 4), shop.ask(dc1=4)), "ClusterNotReady"),
        (lambda s: (scenes.resize(s, 4), scenes.until_operation(s, "Join")), "ClusterNotReady"),
    ],
)
def test_a_new_keyspace_waits_and_says_why(change, reason):
    shop = Shop()
    change(shop)
    (step,) = shop.keyspace_plan().steps
    assert step.status["reason"] == reason


def test_a_keyspace_is_not_repaired_over_and_over_while_a_removed_member_has_no_successor():
    shop = Shop(has={"dc1": 3}).settle()
    scenes.keep_down(shop, scenes.B)
    scenes.run(shop, 8)
    shop.kubelet._schedule = lambda _: None
    scenes.ended(shop, shop.add_task("removenode", pod=scenes.B))
    scenes.run(shop, 60)
    assert not [each for each in shop.record.history if "fewer replicas" in each.cause]
