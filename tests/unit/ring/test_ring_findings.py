"""The findings that need the ring, and what a forecast says of single replicas and restoreFrom."""

from dataclasses import replace
from itertools import product

import pytest

from services.cassandra.model.ring import Keyspace
from services.cassandra.model.snapshot import Certificates, SecretFacts
from services.cassandra.planning import ring_findings, status
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.forecast import forecast
from shared.api import kinds
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.placement import BY_DATACENTER, SIMPLE, Node, replica_sets
from tests.unit.ring.world import specs
from tests.unit.ring.world.scenes import A, B, edit, ready
from tests.unit.ring.world.world import World

GIB = 2**30
NEWEST = f"4.1.{ring_findings.CHECKED_PATCH['4.1']}"
MONDAY = {"backup": "monday"}


def checkup(world, **facts):
    spec = K8ssandraSpec.model_validate(world.spec()).cassandra
    state = ClusterState(replace(world.snapshot(), **facts), spec, world.record)
    return ring_findings.checkup(state, status.report(state, None).warnings)


def reasons(world, **facts):
    return [each.reason for each in checkup(world, **facts).findings]


def load(world, gibibytes):
    world.cassandra.processes[A].disk.load = int(gibibytes * GIB)


def preview(world):
    return forecast(world.snapshot(), world.record)


@pytest.mark.parametrize(
    ("size", "racks", "keyspace", "found"),
    [
        (3, "abc", Keyspace(BY_DATACENTER, {"dc1": 3}), []),
        (4, "abcd", Keyspace(BY_DATACENTER, {"dc1": 3}), []),
        (3, "abc", Keyspace(BY_DATACENTER, {"dc1": 1}), ["OneReplica"]),
        (3, "abc", Keyspace(SIMPLE, {"replication_factor": 3}), [SIMPLE]),
        (3, "abc", Keyspace(SIMPLE, {"replication_factor": 1}), [SIMPLE, "OneReplica"]),
        (3, "a", Keyspace(BY_DATACENTER, {"dc1": 3}), ["TooFewRacks"]),
        (4, "ab", Keyspace(BY_DATACENTER, {"dc1": 3}), ["TooFewRacks"]),
        (4, "abc", Keyspace(BY_DATACENTER, {"dc1": 3}), ["UnevenRacks"]),
    ],
)
def test_replication_is_judged_against_the_racks(size, racks, keyspace, found):
    world = ready(specs.datacenter(size=size, racks=racks), version=NEWEST)
    world.cassandra.keyspaces["orders"] = keyspace
    assert reasons(world) == found
    assert all("orders" in each.message and each.cure for each in checkup(world).findings)


def test_the_rule_for_racks_agrees_with_the_placement_of_replicas():
    for sizes, factor in product([(3,), (2, 2), (3, 1), (2, 2, 1), (3, 3, 3), (2,) * 4], (3, 4, 5)):
        if factor > sum(sizes):
            continue
        # Tokens in runs by rack are the worst case.
        racks = [str(rack) for rack, size in enumerate(sizes) for _ in range(size)]
        nodes = [Node(f"{rack}-{n}", "dc1", rack, (n,)) for n, rack in enumerate(racks)]
        ranges = replica_sets(nodes, BY_DATACENTER, {"dc1": factor})
        left = min(sum(name[0] != lost for name in each) for each in ranges for lost in racks)
        assert ring_findings._rack_holds_quorum(list(sizes), factor) == (left <= factor // 2)


def test_growing_data_changes_the_findings_once():
    world, seen = ready(version=NEWEST), []
    for gibibytes in (1, 4.9, 5.1, 4.8, 5.2, 9, 4.6, 4.4, 4.9):
        load(world, gibibytes)
        seen.append(checkup(world))
        stored = {"checkup": seen[-1].wire()}
        world.store.update(kinds.K8SSANDRA, {**world.owner, "status": stored})
    roomy, filling = seen[0], seen[2]
    assert seen == [roomy] * 2 + [filling] * 5 + [roomy] * 2
    assert (roomy.findings, [each.reason for each in filling.findings]) == ((), ["DiskFilling"])


def test_a_larger_volume_cures_a_filling_disk():
    world = ready(version=NEWEST)
    load(world, 6)
    assert reasons(world) == ["DiskFilling"]
    edit(world, storage={"size": "20Gi"})
    assert reasons(world.settle()) == []


def test_what_cannot_be_seen_is_unchecked_and_not_passed():
    world = ready(version=NEWEST)
    assert checkup(world).unchecked == ()
    world.silent = {B}
    assert [(each.check, each.datacenter) for each in checkup(world).unchecked] == [
        ("Disks", "dc1")
    ]
    world.silent = set(world.record.local_members)
    assert [each.check for each in checkup(world).unchecked] == ["Replication", "Disks"]


def test_shared_hosts_certificates_and_an_old_patch_are_found():
    world = ready(version="4.1.9")
    for pod in (A, B):
        world.store.patch(kinds.POD, pod, {"spec": {"nodeName": "crowded"}})
    expiring = Certificates(warning="The CA expires soon.")
    hosts, certificates, release = checkup(world, certificates=expiring).findings
    assert "crowded" in hosts.message
    assert certificates.message == expiring.warning
    assert (release.reason, "4.1.9" in release.message) == ("NewerPatch", True)


def test_a_forecast_names_single_replicas_where_members_restart():
    world = ready(specs.datacenter(), specs.datacenter("dc2"))
    world.cassandra.set_replication("orders", {"dc1": 3, "dc2": 1})
    assert preview(world).notes == ()
    edit(world, datacenters=[{**specs.datacenter(), "heapSize": "2Gi"}, specs.datacenter("dc2")])
    assert (len(preview(world).restarts), preview(world).notes) == (3, ())
    for change in ({"heapSize": "2Gi"}, {"heapSize": "1Gi", "tls": {"enabled": True}}):
        edit(world, **change)
        (note,) = preview(world).notes
        assert note.startswith("dc2 has only one replica of orders, so some rows are unavailable")


def test_a_forecast_counts_the_restarts_of_a_change_to_tls():
    world = ready()
    edit(world, tls={"enabled": True})
    assert [each.fields for each in preview(world).restarts] == [("tls",)] * 3
    assert [step for step in preview(world).steps if "in turn" not in step] == []


def test_a_forecast_names_the_secrets_that_a_spec_would_wait_for():
    world = ready()
    snapshot = replace(world.snapshot(), login_secrets=SecretFacts(superuser_problem="No login."))
    assert forecast(snapshot, world.record).notes == ()  # a generated one is made again
    edit(world, auth={"superuserSecretRef": {"name": "dba"}})
    snapshot = replace(
        world.snapshot(),
        certificates=Certificates(problem="No CA."),
        login_secrets=snapshot.login_secrets,
    )
    assert forecast(snapshot, world.record).notes == (
        "The cluster would stall: No CA.",
        "The cluster would stall: No login.",
    )


def test_a_forecast_of_a_new_cluster_includes_its_restore():
    foreseen = preview(World({**specs.cluster(restoreFrom=MONDAY), "medusa": {"enabled": True}}))
    assert foreseen.steps[-1] == "Restore backup monday before any client is served."
    assert foreseen.refusals == ()
    assert "Backup monday was not read" in foreseen.notes[0]


def test_a_forecast_refuses_a_restore_without_medusa():
    (refusal,) = preview(World(specs.cluster(restoreFrom=MONDAY))).refusals
    assert "medusa.enabled" in refusal.message


def test_a_forecast_says_that_a_running_ring_is_not_restored():
    world = ready()
    edit(world, restoreFrom=MONDAY)
    world.apply({**world.spec(), "medusa": {"enabled": True}})
    assert not any("monday" in step for step in preview(world).steps)
    assert "restoreFrom has no effect" in preview(world).notes[0]


@pytest.mark.parametrize(("size", "waits"), [(1, False), (2, True)])
def test_a_forecast_waits_for_approval_only_if_members_are_left_after_the_canary(size, waits):
    world = ready(specs.datacenter(size=size, racks="a"))
    edit(world, version="4.1.99", upgrade={"canary": True})
    steps = forecast(world.snapshot(), world.record).steps
    assert any(each.startswith("Restart") for each in steps)
    assert any("approvedVersion" in each for each in steps) is waits
