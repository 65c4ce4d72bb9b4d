"""The policies, judged as a network plugin would judge them."""

from dataclasses import replace

import pytest

from services.cassandra.network import planner, rules
from shared.api import kinds, labels
from shared.api.objects import name_of
from shared.api.steps import Confirm, ConfirmAbsent, Create, Delete, Ownership, Patch
from shared.kube.ownership import stamped

RINGKEEPER = {"app.kubernetes.io/name": "ringkeeper"}
APP = {"app": "orders"}


def pod(component, datacenter="dc1", cluster="shop"):
    place = {labels.DATACENTER: datacenter, labels.RACK: "a"}
    return labels.component_labels(cluster, component) | place


MEMBER, FAR_MEMBER, COORDINATOR = pod("cassandra"), pod("cassandra", "dc2"), pod("stargate")


def snapshot(*users_selectors, calls_from=("namespace",), **spec):
    owner = {
        "metadata": {"namespace": "shops", "name": "shop", "uid": "u", "generation": 1},
        "spec": {"cassandra": {"datacenters": [{"name": "dc1"}]}, **spec},
    }
    pods = [{"metadata": {"labels": each}} for each in (MEMBER, FAR_MEMBER, COORDINATOR)]
    peers = rules.ringkeeper_peers(calls_from, "ringkeeper")
    return planner.Snapshot(owner, {}, pods, users_selectors, peers)


def made(scene):
    steps = planner.plan(scene).steps
    assert all(isinstance(each, Create) for each in steps)
    blank = {"metadata": {}}
    found = (
        stamped(each.obj, blank, Ownership.OWNED, kinds.K8SSANDRA, scene.owner) for each in steps
    )
    return {name_of(each): each for each in found}


def admits(policies, caller, target, port, namespace="shops"):
    def is_peer(peer):
        place = peer.get("namespaceSelector", {}).get("matchLabels", {"": "shops"})
        is_there = [*place.values()] == [namespace]
        return "ipBlock" not in peer and is_there and rules.selects(peer["podSelector"], caller)

    def covers(each):
        return each["protocol"] == "TCP" and each["port"] <= port <= each.get(
            "endPort", each["port"]
        )

    return any(
        any(map(covers, rule["ports"])) and ("from" not in rule or any(map(is_peer, rule["from"])))
        for policy in policies.values()
        if rules.selects(policy["spec"]["podSelector"], target)
        for rule in policy["spec"]["ingress"]
    )


def test_strangers_reach_every_port_but_the_internal_ones():
    policies = made(snapshot())
    internal = [(MEMBER, {7000, 7198, 7199, 8778, 8779}), (COORDINATOR, {7000, 7199, 8091})]
    ports = {1, 65535, *range(6990, 9500)}
    for stranger in (APP, pod("cassandra", cluster="other"), RINGKEEPER):
        for target, closed in internal:
            assert {p for p in ports if not admits(policies, stranger, target, p)} == closed


def test_each_of_ours_reaches_what_it_needs():
    policies = made(snapshot())
    for one in (FAR_MEMBER, COORDINATOR):
        assert admits(policies, one, MEMBER, 7000)
        assert admits(policies, MEMBER, one, 7000)
    assert all(admits(policies, pod("reaper"), MEMBER, port) for port in (7198, 7199))
    assert all(admits(policies, RINGKEEPER, MEMBER, port, "ringkeeper") for port in (8778, 8779))
    assert not admits(policies, MEMBER, MEMBER, 7000, "elsewhere")


def test_ringkeeper_outside_the_cluster_is_never_cut_off():
    policies = made(snapshot(calls_from=()))
    assert [admits(policies, APP, MEMBER, port) for port in (8778, 8779, 7000)] == [1, 1, 0]
    known = made(snapshot(calls_from=("192.0.2.0/24",)))["shop-members"]["spec"]["ingress"]
    assert [{"ipBlock": {"cidr": "192.0.2.0/24"}}] in [each.get("from") for each in known]


@pytest.mark.parametrize(
    ("selector", "still_open"),
    [
        ({}, []),
        ({"matchLabels": {labels.DATACENTER: "dc1"}}, [FAR_MEMBER]),
        ({"matchExpressions": [{"key": labels.CLUSTER, "operator": "Exists"}]}, []),
        ({"matchLabels": APP}, [MEMBER, FAR_MEMBER]),
    ],
)
def test_a_users_policy_is_not_widened(selector, still_open):
    policies = made(snapshot(selector))
    assert [
        each for each in (MEMBER, FAR_MEMBER) if admits(policies, APP, each, 9042)
    ] == still_open
    assert admits(policies, FAR_MEMBER, MEMBER, 7000)


def test_a_default_deny_policy_leaves_cql_to_ringkeeper_and_reaper():
    policies = made(snapshot({}))
    assert admits(policies, RINGKEEPER, MEMBER, 9042, "ringkeeper")
    assert admits(policies, pod("reaper"), MEMBER, 9042)
    assert not admits(policies, APP, MEMBER, 9042)
    assert not admits(made(snapshot({}, calls_from=())), APP, MEMBER, 9042)


def test_no_two_places_share_a_policys_name():
    places = [("a", "dc", "r"), ("a-dc-r",), ("a", "b-c", "d"), ("a", "b", "c-d")]
    found = {planner.policy_name(cluster, "cassandra", *place) for cluster, *place in places}
    assert len(found) == len(places)


@pytest.mark.parametrize(
    "spec",
    [
        {"networkPolicy": {"enabled": False}},
        {"reaper": {"podTemplate": {"spec": {"hostNetwork": 1}}}},
    ],
)
def test_they_stay_as_they_are_until_unwanted(spec):
    policies = made(snapshot())
    assert planner.plan(replace(snapshot(), policies=policies)).steps == ()
    assert planner.plan(replace(snapshot(paused=True, **spec), policies=policies)).steps == ()
    steps = planner.plan(replace(snapshot(**spec), policies=policies)).steps
    assert [type(each) for each in steps] == [Delete, Delete]


@pytest.mark.parametrize("record", [{"metadata": {"name": "shop-ring"}}, None])
def test_other_sites_are_shut_out_only_by_a_current_record(record):
    policies = made(replace(snapshot(), foreign=["192.0.2.1/32"]))
    proof, *rest = planner.plan(replace(snapshot(), policies=policies, record=record)).steps
    absent = ConfirmAbsent(kinds.CONFIG_MAP, "shop-ring")
    assert proof == (Confirm(kinds.CONFIG_MAP, record) if record else absent)
    assert {type(each) for each in rest} == {Patch}
