"""The findings of the spec, and how the status joins them to the ring's."""

import pytest

from shared.api.checkup import Checkup, Finding, Unchecked
from shared.api.report import BackupSummary
from tests.support.findings import production
from tests.unit.aggregator.test_planner import START, World
from tests.unit.ring.world.store import merge_patch

TAKEN = BackupSummary(last_name="monday", last_finished=START)


def world_of(changes=None, backups=TAKEN):
    world = World(**merge_patch(production(), changes or {}))
    world.alive |= {"reaper": True, "medusa": True}
    world.report(component="reaper").report(component="medusa", backups=backups)
    return world.report(checkup=Checkup())


def found(world):
    findings = world.settle()["checkup"]["findings"]
    assert all(each["message"] and each["cure"] for each in findings)
    return [" ".join(filter(None, (each["reason"], each.get("datacenter")))) for each in findings]


def datacenter(size, *racks):
    return {"cassandra": {"datacenters": [{"name": "dc1", "size": size, "racks": list(racks)}]}}


def endpoint(url):
    return {"medusa": {"storage": {"endpoint": url}}}


def filling(datacenter):
    words = {"message": "It fills.", "cure": "Grow it."}
    return Finding(check="Disks", datacenter=datacenter, reason="DiskFilling", **words)


@pytest.mark.parametrize(
    ("changes", "reasons"),
    [
        ({}, []),
        ({"reaper": None}, ["NoRepair"]),
        ({"reaper": {"repairs": {"enabled": False}}}, ["NoRepair"]),
        ({"reaper": None, "cassandra": {"site": {"name": "west"}}}, ["NoRepair"]),
        ({"medusa": None}, ["NoBackup"]),
        ({"medusa": {"schedules": None}}, ["NoBackupSchedule"]),
        ({"medusa": {"storage": None}}, ["BackupsInCluster"]),
        (endpoint("http://minio.store.svc:9000"), ["BackupsInCluster"]),
        (endpoint("https://minio.store.svc.cluster.local/"), ["BackupsInCluster"]),
        (endpoint("https://svc.example.com"), []),
        (endpoint("https://[::::]:9000"), []),
        ({"cassandra": {"tls": None}}, ["ClientsUnencrypted"]),
        ({"cassandra": {"auth": {"enabled": False}}}, ["NoAuthentication"]),
        (datacenter(2, {"name": "a"}), ["TooFewMembers dc1"]),
        (datacenter(0, {"name": "a"}, {"name": "b"}), []),
        (datacenter(4, {"name": "a"}, {"name": "b"}), ["RacksNotApart dc1"]),
    ],
)
def test_each_lack_is_found_and_leaves_the_cluster_ready(changes, reasons):
    world = world_of(changes)
    assert found(world) == reasons
    assert world.true_conditions() == {"Ready"}
    assert world.settle()["warnings"] == []
    assert world.told() == [("Normal", "Ready")]


def test_a_site_that_joined_cannot_tell_whether_the_ring_is_repaired():
    joined = {"site": {"name": "east"}, "join": {"seeds": ["a"]}}
    world = world_of({"reaper": None, "cassandra": joined})
    assert found(world) == []
    assert [each["check"] for each in world.settle()["checkup"]["unchecked"]] == ["Repair"]


def test_a_schedule_is_no_backup():
    assert found(world_of(backups=BackupSummary())) == ["NoBackupYet"]
    (missed,) = world_of(backups=None).settle()["checkup"]["unchecked"]
    assert missed["check"] == "Backup"


def test_a_ring_that_was_never_reported_on_is_unchecked():
    unchecked = world_of().report(checkup=None).settle()["checkup"]["unchecked"]
    assert {"Replication", "Disks"} <= {each["check"] for each in unchecked}


def test_a_finding_goes_only_once_its_check_has_been_made():
    world = world_of({"reaper": None}).report(checkup=Checkup.of(filling("a"), filling("b")))
    assert found(world) == ["NoRepair", "DiskFilling a", "DiskFilling b"]
    world.report(checkup=None)
    world.owner["spec"]["reaper"] = {"enabled": True}
    assert found(world) == ["DiskFilling a", "DiskFilling b"]
    world.report(
        checkup=Checkup.of(Unchecked(check="Disks", datacenter="b", message="It is down."))
    )
    assert found(world) == ["DiskFilling b"]
    assert found(world.report(checkup=Checkup())) == []


def test_a_value_that_has_no_effect_is_a_warning():
    world = world_of({"medusa": {"bandwidth": "0Mi"}})
    (warning,) = world.settle()["warnings"]
    assert warning["reason"] == "InvalidField"
    assert warning["message"].startswith("medusa.bandwidth: ")
    assert world.true_conditions() == {"Ready"}
