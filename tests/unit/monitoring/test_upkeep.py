"""Repair and backup times, from a report to the status, the gauges and the console."""

from datetime import timedelta

from services.aggregator.gauges import Gauges
from services.cli.disk_view import disk_table
from services.cli.screen import show
from services.cli.status_view import cluster_screen, fleet_screen
from shared.api.conditions import read_status
from shared.api.objects import key_of
from shared.api.report import BackupSummary, KeyspaceRepair, MemberDisk, State
from shared.workloads.ring_listing import ring_listing
from tests.unit.aggregator.test_planner import JOIN, START, World

DAY = timedelta(days=1)
BACKUPS = BackupSummary(last_name="nightly", last_finished=START - 2 * DAY, due_by=START - DAY)


def repaired(keyspaces):
    world = World(reaper={"enabled": True}, medusa={"enabled": True})
    world.alive |= {"reaper": True, "medusa": True}
    repairs = tuple(
        KeyspaceRepair(
            keyspace=f"ks{n}", last_repaired=START - n * DAY, due_by=START + (9 - n) * DAY
        )
        for n in range(1, keyspaces + 1)
    )
    world.report(State.RECONCILING, operation=JOIN).report(component="reaper", repairs=repairs)
    world.report(component="medusa", backups=BACKUPS).settle()
    return world


def samples(world):
    gauges = Gauges()
    gauges.statuses[key_of(world.owner)] = read_status(world.owner)
    return [sample for family in gauges.collect() for sample in family.samples]


def test_they_outlast_an_outage_and_go_with_their_component():
    world = repaired(2)
    before = read_status(world.owner)
    world.report(State.STALLED, "reaper").report(State.STALLED, "medusa").settle()
    after = read_status(world.owner)
    assert (len(after.repairs), after.repairs, after.backups) == (2, before.repairs, BACKUPS)
    world.owner["spec"] |= {"reaper": {}, "medusa": {}}
    world.metadata["generation"] += 1
    world.settle()
    assert not {"repairs", "backups"} & world.owner["status"].keys()


def test_gauges_give_the_worst_keyspace_and_do_not_multiply():
    values = {
        each.name.removeprefix("ringkeeper_cluster_"): each.value for each in samples(repaired(3))
    }
    assert values["repair_time_seconds"] == (START - 3 * DAY).timestamp()
    assert values["repair_due_time_seconds"] == (START + 6 * DAY).timestamp()
    assert values["backup_due_time_seconds"] == BACKUPS.due_by.timestamp()
    assert values["operation_start_time_seconds"] == JOIN.since.timestamp()
    assert len(samples(repaired(200))) == len(samples(repaired(1)))


def test_the_console_shows_the_most_urgent(capsys):
    cluster = repaired(7).owner
    show(cluster_screen(cluster, ring_listing(cluster, (), None), (), START))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    shown = lines[lines.index("Repair and backup") + 1 :]
    assert shown[:2] == ["Backup nightly 2d ago overdue by 1d", "Repair ks7 7d ago due in 2d"]
    assert shown[-1] == "and 2 more, due later"
    show(fleet_screen([cluster], START))
    assert "7d ago 2d ago" in " ".join(capsys.readouterr().out.split())


def test_the_console_shows_each_members_disk(capsys):
    roomy = {"pod": "a-0", "loadBytes": 2**30, "diskSizeBytes": 2**34, "diskFreeBytes": 2**32}
    disks = [roomy | {"ownership": 0.5}, {"pod": "a-1", "loadBytes": 2**20}]
    show(disk_table([MemberDisk.model_validate(each) for each in disks], START))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[-2:] == ["a-0 1 GiB 4 GiB 75% 50.0%", "a-1 1 MiB unknown"]
