"""What the API server refuses at `kubectl apply`, and that `ringkeeper validate` agrees."""

import json

import pytest

from services.cli.manifests import load
from services.lab.client import ApiError
from shared.api.crds import all_crds
from shared.api.k8ssandra import MAX_DATACENTER_SIZE, MAX_DATACENTERS, MAX_NODES, MAX_RACKS
from shared.api.kinds import (
    K8SSANDRA,
    MACHINE,
    MACHINE_CLASS,
    RING_BACKUP,
    RING_RESTORE,
    RING_TASK,
    ROLE,
)
from tests.support.labs import fresh_namespace

KINDS = {
    kind.name: kind
    for kind in (K8SSANDRA, MACHINE, MACHINE_CLASS, RING_BACKUP, RING_RESTORE, RING_TASK, ROLE)
}
TEMPLATE = {"apiGroup": "example.com", "kind": "MachineTemplate", "name": "big"}


def resource(kind, spec, **metadata):
    head = {"apiVersion": kind.api_version, "kind": kind.name}
    return {**head, "metadata": {"name": "shop", **metadata}, "spec": spec}


def dc(name="dc1", **fields):
    return {"name": name, **({} if "nodesPerRacks" in fields else {"size": 3}), **fields}


def cluster(*datacenters, metadata=None, spec=None, **fields):
    cassandra = {"version": "5.0.6", "datacenters": list(datacenters) or [dc()], **fields}
    return resource(K8SSANDRA, {"cassandra": cassandra, **(spec or {})}, **(metadata or {}))


def task(**fields):
    return resource(RING_TASK, {"cluster": "shop", "type": "flush", **fields})


def grant(permission, **scope):
    return resource(ROLE, {"cluster": "shop", "grants": [{"permissions": [permission], **scope}]})


def backup(name="monday", **fields):
    return resource(RING_BACKUP, {"cluster": "shop", **fields}, name=name)


def restore(table, **fields):
    tables = [{"keyspace": "shop", **table}]
    return resource(RING_RESTORE, {"cluster": "shop", "backup": "b", "tables": tables, **fields})


def restore_at(**fields):
    spec = {"cluster": "shop", "pointInTime": "2026-03-01T13:00:00.25+01:00", **fields}
    return resource(RING_RESTORE, spec)


def machine_class(**fields):
    return resource(MACHINE_CLASS, {"provider": "cluster-api", **fields})


def machine(**fields):
    return resource(MACHINE, {"class": {"name": "small"}, **fields})


def racks(count, **fields):
    return [{"name": f"r{index}", **fields} for index in range(count)]


def volume(size):
    return {"storage": {"size": size}}


def largest(size):
    names = (f"{'d' * 60}{index}" for index in range(MAX_DATACENTERS))
    return cluster(*(dc(name, racks=racks(MAX_RACKS, **volume(size))) for name in names))


ACCEPTED = {
    "smallest": cluster(),
    "names as people write them": cluster(dc("DC_East"), clusterName="Shop Orders"),
    "a long name": cluster(metadata={"name": "n" * 63}),
    "nodes per rack": cluster(dc(nodesPerRacks=2, racks=racks(3))),
    "an emptied datacenter": cluster(dc(), dc("dc2", size=0)),
    "4.0": cluster(version="4.0.17"),
    "4.1": cluster(version="4.1.10"),
    "nulls": cluster(dc(racks=None), storage=None, resources={"requests": {"cpu": None}}),
    "quantities": cluster(resources={"requests": {"cpu": 2, "memory": "4Gi"}}),
    "most nodes": cluster(dc(size=MAX_DATACENTER_SIZE), dc("dc2", size=MAX_DATACENTER_SIZE)),
    "most datacenters and racks": largest("1Gi"),
    "a task": task(keyspaces=["shop"], datacenter="DC_East"),
    "a replace": task(type="replace", pod="shop-dc1-rack1-0"),
    "a task for a table": task(keyspaces=["shop"], tables=["items"]),
    "a moment": restore_at(),
    "a rebuild": task(type="rebuild", sourceDatacenter="dc1"),
}

# Each with the words that the server and `validate` must both use.
GCS_WITH_A_CA = {"provider": "gcs", "bucket": "backups", "caSecretRef": {"name": "ca"}}
REFUSED = {
    "client certificates without TLS": (
        cluster(tls={"requireClientCertificate": True}),
        "requireClientCertificate needs enabled: true",
    ),
    "TLS without gossip": (
        cluster(tls={"enabled": True, "internode": False}),
        "internode cannot be false beside enabled: true",
    ),
    "a CA for a provider that takes none": (
        cluster(spec={"medusa": {"storage": GCS_WITH_A_CA}}),
        "caSecretRef needs provider s3",
    ),
    "no datacenters": (cluster(datacenters=None), "spec.cassandra.datacenters"),
    "an empty list of them": (cluster(datacenters=[]), "spec.cassandra.datacenters"),
    "two datacenters of one name": (cluster(dc(), dc(size=1)), "spec.cassandra.datacenters[1]"),
    "two racks of one name": (cluster(dc(racks=racks(1) * 2)), "datacenters[0].racks[1]"),
    "an empty list of racks": (cluster(dc(racks=[])), "datacenters[0].racks"),
    "a negative size": (cluster(dc(size=-1)), "datacenters[0].size"),
    "negative nodes per rack": (cluster(dc(nodesPerRacks=-1)), "datacenters[0].nodesPerRacks"),
    "both sizes": (cluster(dc(size=3, nodesPerRacks=1)), "exactly one of size and nodesPerRacks"),
    "neither size": (cluster({"name": "dc1"}), "exactly one of size and nodesPerRacks"),
    "an old version": (cluster(version="3.11.17"), "spec.cassandra.version"),
    "a release line": (cluster(version="4.1"), "spec.cassandra.version"),
    "a number for a version": (cluster(version=4.1), "spec.cassandra.version"),
    "a version and a newline": (cluster(version="5.0.6\n"), "spec.cassandra.version"),
    "no version": (cluster(version=None), "spec.cassandra.version"),
    "too many datacenters": (
        cluster(*(dc(f"dc{index}") for index in range(MAX_DATACENTERS + 1))),
        "spec.cassandra.datacenters",
    ),
    "too many racks": (cluster(dc(racks=racks(MAX_RACKS + 1))), "datacenters[0].racks"),
    "too large a datacenter": (cluster(dc(size=MAX_DATACENTER_SIZE + 1)), "datacenters[0].size"),
    "too many nodes": (
        cluster(dc(nodesPerRacks=MAX_NODES // 3 + 1, racks=racks(3))),
        f"a cluster has at most {MAX_NODES} nodes",
    ),
    "too long a name": (cluster(metadata={"name": "n" * 64}), "at most 63 characters"),
    "a capital in the name": (cluster(metadata={"name": "Shop"}), "metadata.name"),
    "a space in a label": (cluster(metadata={"labels": {"a": "b c"}}), "metadata.labels"),
    "a space in a label's key": (cluster(metadata={"labels": {"a b": "c"}}), "metadata.labels"),
    "a misspelt field": (cluster(heapsize="1Gi"), "spec.cassandra.heapsize"),
    "snake case": (cluster(heap_size="1Gi"), "spec.cassandra.heap_size"),
    "a quoted number": (cluster(dc(size="3")), "datacenters[0].size"),
    "true for a number": (cluster(dc(size=True)), "datacenters[0].size"),
    "a quoted flag": (cluster(spec={"paused": "true"}), "spec.paused"),
    "a size with no unit": (cluster(**volume("10")), "spec.cassandra.storage.size"),
    "a fraction of a cpu": (cluster(resources={"requests": {"cpu": 0.5}}), "requests.cpu"),
    "an unknown policy": (cluster(spec={"deletionPolicy": "retain"}), "spec.deletionPolicy"),
    "no budget": (cluster(maxPodUnavailable=0), "spec.cassandra.maxPodUnavailable"),
    "an unknown task": (task(type="vacuum"), "spec.type"),
    "a task for no cluster": (task(cluster=None), "spec.cluster"),
    "a replace of no pod": (task(type="replace"), "replace needs a pod"),
    "a fence of no pod": (task(type="fence"), "fence needs a pod"),
    "a rebuild from nowhere": (task(type="rebuild"), "rebuild needs a sourceDatacenter"),
    "a removal of nothing": (task(type="removenode"), "removenode needs a pod"),
    "a removal of no site": (task(type="removesite"), "removesite needs lostDatacenters"),
    "a removal of part of a site": (
        task(type="removesite", lostDatacenters=["dc2"], rack="a"),
        "removesite takes no datacenter, rack, pod or keyspaces",
    ),
    "a table of no keyspace": (task(tables=["items"]), "tables need exactly one keyspace"),
    "a restart of a table": (
        task(type="restart", keyspaces=["shop"], tables=["items"]),
        "tables are only for",
    ),
    "a clearsnapshot of all": (task(type="clearsnapshot"), "clearsnapshot needs a tag"),
    "a Prometheus that exists, with a retention": (
        cluster(spec={"prometheus": {"enabled": True, "existing": {}, "retention": "7d"}}),
        "with existing, Ringkeeper runs no Prometheus",
    ),
    "a label of ours for that Prometheus": (
        cluster(spec={"prometheus": {"existing": {"labels": {"ringkeeper.dev/cluster": "x"}}}}),
        "none that Ringkeeper sets",
    ),
    "a member of the operator's role": (
        resource(ROLE, {"cluster": "shop", "memberOf": ["ringkeeper-operator"]}),
        "own roles take no members",
    ),
    "Stargate on 5.0": (cluster(spec={"stargate": {"enabled": True}}), "no Stargate release"),
    "Azure with no login": (
        cluster(spec={"medusa": {"storage": {"provider": "azure", "bucket": "backups"}}}),
        "azure needs",
    ),
    "a grant on a bare table": (grant("SELECT", table="t"), "a table needs its keyspace"),
    "CREATE on a table": (grant("CREATE", keyspace="k", table="t"), "CREATE does not apply"),
    "a reserved backup name": (backup("data"), "Medusa keeps shared files"),
    "too long a backup name": (backup("n" * 201), "at most 200 characters"),
    "an existing backup kept": (backup(existing=True), "existing goes only with discard"),
    "a copy that replaces": (restore({"as": "old", "replace": True}), "either as or replace"),
    "grants with a table": (restore({}, restoreAuth=True), "restoreAuth goes only with"),
    "a backup and a moment": (restore_at(backup="b"), "either backup or pointInTime"),
    "a table at a moment": (restore_at(tables=[{"keyspace": "shop"}]), "cannot go with tables"),
    "grants at a moment": (restore_at(restoreAuth=True), "cannot go with storage or restoreAuth"),
    "Cluster API unconfigured": (machine_class(), "clusterApi is needed"),
    "no bootstrap": (
        machine_class(clusterApi={"clusterName": "c", "infrastructureTemplate": TEMPLATE}),
        "exactly one of bootstrapTemplate",
    ),
}


def with_rack(rack=None, datacenter=None, **fields):
    return cluster(dc(racks=racks(1, **(rack or {})), **(datacenter or {})), **fields)


SHRINKS = "a volume cannot shrink: the storage.size of a"
REFUSED_EDITS = {
    "a new clusterName": (cluster(clusterName="A"), cluster(clusterName="B"), "clusterName"),
    "setting clusterName": (cluster(), cluster(clusterName="B"), "spec.cassandra.clusterName"),
    "unsetting it": (cluster(clusterName="A"), cluster(), "spec.cassandra.clusterName"),
    "auth off": (cluster(), cluster(auth={"enabled": False}), "spec.cassandra.auth.enabled"),
    "auth on": (cluster(auth={"enabled": False}), cluster(), "spec.cassandra.auth.enabled"),
    "the cluster's volumes": (cluster(**volume("2Gi")), cluster(**volume("2G")), SHRINKS),
    "below the default": (cluster(), cluster(**volume("1Gi")), SHRINKS),
    "back to the default": (cluster(**volume("20Gi")), cluster(), SHRINKS),
    "a datacenter's": (cluster(dc(**volume("2Gi"))), cluster(dc(**volume("1Gi"))), SHRINKS),
    "a datacenter's, by overriding": (cluster(), cluster(dc(**volume("1Gi"))), SHRINKS),
    "a rack's": (with_rack(volume("2Gi")), with_rack(volume("1Gi")), f"{SHRINKS} rack"),
    "a rack's, by overriding": (with_rack(), with_rack(volume("1Gi")), f"{SHRINKS} rack"),
    "a rack's, by inheriting": (with_rack(volume("20Gi")), with_rack(), f"{SHRINKS} rack"),
    "a task": (task(), task(type="compact"), "a task cannot be edited"),
    "a machine's version": (machine(), machine(version="v1.34.1"), "version is immutable"),
    "a machine's zone": (
        machine(failureDomain="a"),
        machine(failureDomain="b"),
        "failureDomain is",
    ),
}

ACCEPTED_EDITS = {
    "a machine's timeout": (machine(version="v1"), machine(version="v1", drainTimeout="1h")),
    "spelling out clusterName": (cluster(), cluster(clusterName="shop")),
    "growing": (cluster(**volume("999Mi")), cluster(**volume("1Gi"))),
    "the same size in other words": (cluster(**volume("1Gi")), cluster(**volume("1024Mi"))),
    "moving a size to another level": (with_rack(volume("20Gi")), with_rack(**volume("20Gi"))),
    "a smaller new datacenter": (
        cluster(),
        cluster(dc("a", racks=racks(1), **volume("1Gi")), dc()),
    ),
    "a smaller new rack": (
        with_rack(),
        cluster(dc(racks=[{"name": "new", **volume("1Gi")}, *racks(1)])),
    ),
    "taking a size back, unlocked": (
        with_rack(volume("20Gi"), **volume("20Gi")),
        with_rack(spec={"unlockNextOperation": True}),
    ),
    "the largest spec, within CEL's budget": (largest("1Gi"), largest("2Gi")),
}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=list(table))


def offline_problems(body, tmp_path):
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(body))
    return load([str(path)]).problems


def edit(kube, namespace, before, after):
    kind = KINDS[before["kind"]]
    kube.create(kind, before, namespace)
    try:
        change = [{"op": "replace", "path": "/spec", "value": after["spec"]}]
        return kube.patch(kind, "shop", change, namespace)
    finally:
        kube.delete(kind, "shop", namespace)


@pytest.fixture(scope="module")
def namespace(kube):
    with fresh_namespace(kube) as name:
        yield name


@cases(ACCEPTED)
def test_both_accept(kube, namespace, tmp_path, case):
    assert kube.create(KINDS[case["kind"]], case, namespace, dry_run=True)["metadata"]["uid"]
    assert offline_problems(case, tmp_path) == []


@cases(REFUSED)
def test_both_refuse_and_name_the_field(kube, namespace, tmp_path, case):
    body, words = case
    with pytest.raises(ApiError) as refusal:
        kube.create(KINDS[body["kind"]], body, namespace, dry_run=True)
    assert words in refusal.value.message
    (problem,) = offline_problems(body, tmp_path)
    assert words in str(problem)


@cases(REFUSED_EDITS)
def test_an_edit_is_refused(kube, namespace, case):
    before, after, words = case
    kube.create(KINDS[after["kind"]], after, namespace, dry_run=True)
    with pytest.raises(ApiError) as refusal:
        edit(kube, namespace, before, after)
    assert words in refusal.value.message


@cases(ACCEPTED_EDITS)
def test_an_edit_is_accepted(kube, namespace, case):
    assert edit(kube, namespace, *case)["metadata"]["generation"] == 2


def rules_in(node):
    if isinstance(node, dict):
        yield from node.get("x-kubernetes-validations", ())
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from rules_in(child)


def test_every_rule_that_applies_at_creation_has_a_case_above():
    """`validate` runs no CEL, so a new rule needs a twin in its model. This finds a missing one."""
    messages = {rule["message"] for rule in rules_in(all_crds()) if "oldSelf" not in rule["rule"]}
    assert messages
    for message in messages:
        assert any(words in message for _, words in REFUSED.values()), message
