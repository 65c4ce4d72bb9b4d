"""Status and retention follow what the storage holds."""

import pytest

from services.medusa import orders
from shared.api import kinds
from shared.api.backup_record import REFRESH
from shared.api.sidecar import Action, Result, SidecarRequest
from shared.runtime.sidecar import OrderFailed, OrderUnanswered
from tests.unit.medusa.scene import NIGHTLY, PODS, Scene, Stored

HARMS = {
    "emptied": lambda storage: storage.pop("b"),
    "a part deleted": lambda storage: storage["b"].parts.remove(PODS[0]),
}


@pytest.mark.parametrize("pod_format", [1, 2])
@pytest.mark.parametrize("harm", HARMS)
def test_a_backup_that_vanishes_is_lost(harm, pod_format):
    scene = Scene(pod_format).add("a").run().add("b").run()
    HARMS[harm](scene.storage)
    assert scene.run(minutes=3).phases() == {"a": "Succeeded", "b": "Failed"}
    assert scene.backups["b"]["status"]["lost"]
    assert scene.report.backups.last_name == "a"
    assert list(scene.degraded()) == ["BackupsLost"]

    scene.outcomes, scene.slow = {}, {Action.CATALOG}  # a restart forgets no loss
    assert list(scene.run().degraded()) == ["BackupsLost"]
    scene.slow = set()
    assert scene.add("b", discard=True).run().degraded() == {}


def test_a_backup_whose_files_come_back_is_no_longer_lost():
    scene = Scene().add("a").run()
    files = scene.storage.pop("a")
    scene.run(minutes=3).storage["a"] = files
    assert scene.run(minutes=3).phases() == {"a": "Succeeded"}


def test_another_backup_of_the_same_name_is_not_this_one():
    scene = Scene().add("a").run()
    scene.storage["a"].id = "another"
    assert scene.run(minutes=3).backups["a"]["status"]["lost"]


def test_a_second_attempt_is_neither_lost_nor_kept_for_ever_once_its_entry_has_forgotten_it():
    scene = Scene().add("a").run()
    scene.storage["a"].id += "-1"
    assert scene.run(minutes=3).phases() == {"a": "Succeeded"}
    assert scene.add("a", discard=True).run().storage == {}


@pytest.mark.parametrize("trouble", ["failing", "silent", "slow"])
def test_a_storage_that_does_not_answer_loses_nothing(trouble):
    scene = Scene().add("a").run()
    getattr(scene, trouble).add(Action.CATALOG)
    assert scene.run(30, hours=1).phases() == {"a": "Succeeded"}
    assert (scene.report.backups.last_name, scene.degraded()) == ("a", {})


def test_a_listing_from_before_a_backup_does_not_judge_it():
    scene = Scene()
    scene.slow = {Action.CATALOG}
    assert scene.add("a").run().phases() == {"a": "Succeeded"}


def test_a_new_default_store_is_not_ready_before_it_has_been_listed():
    scene = Scene(storage=None)
    scene.shelf.run_pod("demo-medusa-store")
    scene.add("a").run().storage.clear()
    scene.shelf.change(kinds.POD, "pod", {"metadata": {"uid": "its successor"}})
    reports = [scene.run(1).report for _ in range(8)]
    assert all(each is None or each.backups.last_name is None for each in reports)
    assert list(scene.degraded()) == ["BackupsLost"]


def test_retention_does_not_count_a_lost_backup_as_kept():
    scene = Scene(schedules=[NIGHTLY]).run(days=1).run(days=1)
    oldest, lost = scene.backups
    del scene.storage[lost]
    assert oldest in scene.run(30, days=1).storage
    assert lost in scene.backups
    assert not {oldest, lost} & scene.run(30, days=1).backups.keys()


def test_retention_waits_while_the_storage_cannot_be_listed():
    scene = Scene(schedules=[{**NIGHTLY, "keep": 1}]).run(days=1)
    scene.failing = {Action.CATALOG}
    assert len(scene.run(40, days=1).storage) == 2
    assert "BackupsUnverified" in [each.reason for each in scene.report.warnings]


def test_the_catalog_has_backups_without_a_resource_and_answers_a_refresh():
    scene = Scene().add("a").run()
    del scene.backups["a"]
    scene.storage["older"] = Stored("x", set(PODS), set(PODS))
    asking = {"metadata": {"annotations": {REFRESH: "now"}}}
    scene.shelf.change(kinds.CONFIG_MAP, "demo-medusa-catalog", asking)
    assert [each.name for each in scene.run(3).catalog.backups] == ["a", "older"]
    assert (scene.catalog.refresh, scene.report.backups.last_name) == ("now", "a")
    assert scene.run(hours=1).steps == []


class OldSidecar:
    def __init__(self, **errors):
        self.errors = errors

    async def carry_out(self, _, order):
        assert order.verb is Action.INSPECT
        if error := self.errors.get(order.backup):
            raise OrderFailed(error)
        return Result()


async def test_only_an_old_sidecars_own_verdicts_count_as_losses():
    sidecar = OldSidecar(
        b="the storage holds no backup named b",
        c="backup c is incomplete: pod did not finish its part",
        d="ClientError: AccessDenied",
    )
    order = SidecarRequest(verb=Action.CATALOG, id="1")
    found = await orders.inspect_each(sidecar, {}, order, "abc", lambda: False)
    assert [bool(each.fault) for each in found.backups] == [False, True, True]
    with pytest.raises(OrderFailed, match="AccessDenied"):
        await orders.inspect_each(sidecar, {}, order, "ad", lambda: False)
    with pytest.raises(OrderUnanswered, match="restore"):
        await orders.inspect_each(sidecar, {}, order, "a", lambda: True)
