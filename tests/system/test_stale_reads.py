"""The real cassandra service, restarted onto an API server that answers from the past."""

import json

import pytest

from shared.api import kinds, labels
from shared.api.objects import annotations_of, is_deleting, uid_of
from tests.support.cluster import Cluster, ceiling_of, datacenter

REFUSED = "ringkeeper_stale_refused_total"
OWNER = {"k8ssandras"}


@pytest.fixture
def cluster(kube, namespace):
    return Cluster(kube, namespace)


def budget(cluster):
    return cluster.kube.get(kinds.BUDGET, cluster.name, cluster.namespace)


def restart(stack, proxy, *, wipe):
    stack.kill()
    if wipe:
        stack.stop_nats(wipe=True)
        stack.start_nats()
    stack.start(env=proxy.environment(), wait=False)


def await_refusal(stack, cluster, **which):
    cluster.until(lambda: stack.metric(REFUSED, **which))

    def logged():
        lines = [line for line in stack.logs().split("\n")[:-1] if "refused a stale view" in line]
        return any(which.items() <= json.loads(line).items() for line in lines)

    cluster.until(logged)


def changes(proxy, plural):
    return [each for each in proxy.writes() if each.plural == plural]


@pytest.mark.parametrize(
    ("stale", "wipe", "reads", "service", "check"),
    [
        pytest.param(None, False, False, "watcher", "list", id="stale watcher"),
        pytest.param(OWNER, True, False, "cassandra", "owner", id="and a wiped bus"),
        pytest.param(OWNER, True, True, "cassandra", "fence", id="and stale reads"),
        pytest.param(
            {*OWNER, "configmaps"},
            True,
            True,
            "cassandra",
            "precondition",
            id="and a stale journal",
        ),
    ],
)
def test_a_raised_limit_is_never_put_back(
    stack, proxy, cluster, stale, wipe, reads, service, check
):
    stack.start()
    cluster.create(datacenter(size=5), maxPodUnavailable=1).idle()
    first, then = budget(cluster), proxy.now()
    assert ceiling_of(first) == 1
    cluster.edit(maxPodUnavailable=4).ready()
    raised = budget(cluster)
    assert (uid_of(raised), ceiling_of(raised)) == (uid_of(first), 4)

    proxy.serve_past(then, only=stale, reads=reads)
    restart(stack, proxy, wipe=wipe)
    await_refusal(stack, cluster, service=service, check=check)
    cluster.edit(maxPodUnavailable=3)
    before = stack.metric(REFUSED, service=service)
    cluster.until(lambda: stack.metric(REFUSED, service=service) > before)
    assert not changes(proxy, "poddisruptionbudgets")

    proxy.catch_up()
    cluster.ready()
    last = budget(cluster)
    assert (uid_of(last), ceiling_of(last)) == (uid_of(first), 3)
    # Kubernetes writes the budget's status, so a write may have met a conflict first.
    accepted = [each for each in changes(proxy, "poddisruptionbudgets") if each.status != 409]
    assert len(accepted) == 1, "it had no other value in between"


def test_an_unstamped_budget_is_adopted_without_a_gap(stack, proxy, cluster):
    selector = labels.component_selector(cluster.name, "cassandra")
    body = {
        "metadata": {"name": cluster.name, "labels": selector},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": selector}},
    }
    found = cluster.kube.create(kinds.BUDGET, body, cluster.namespace)
    stack.start(env=proxy.environment())
    cluster.create().ready()
    adopted = budget(cluster)
    assert uid_of(adopted) == uid_of(found)
    assert annotations_of(adopted)[labels.OWNER_UID] == uid_of(cluster.get())
    assert adopted["spec"]["minAvailable"] == 2
    assert {each.verb for each in changes(proxy, "poddisruptionbudgets")} == {"patch"}


def test_a_replayed_deletion_spares_the_new_cluster(stack, proxy, cluster):
    def create():
        cluster.create(datacenter(size=1), spec={"deletionPolicy": "Delete"}).idle()

    def holdings():
        held = (kinds.CLAIM, kinds.SECRET, kinds.CONFIG_MAP, kinds.STATEFUL_SET, kinds.POD)
        return [cluster.uids(kind) for kind in held]

    stack.start()
    create()
    deleted = cluster.kube.request(
        "DELETE",
        f"/apis/{kinds.K8SSANDRA.api_version}/namespaces/{cluster.namespace}/k8ssandras/demo",
    )
    assert is_deleting(deleted)
    cluster.until(lambda: not cluster.kube.find(kinds.K8SSANDRA, "demo", cluster.namespace))
    cluster.until(lambda: not any(holdings()))
    create()
    before = holdings()
    assert all(before)

    proxy.serve_past(int(deleted["metadata"]["resourceVersion"]), only=OWNER, reads=True)
    restart(stack, proxy, wipe=True)
    await_refusal(stack, cluster, service="cassandra")
    assert not proxy.seen("delete")
    proxy.catch_up()
    cluster.edit(maxPodUnavailable=2).ready()
    assert holdings() == before
    assert not any(map(is_deleting, cluster.children(kinds.CLAIM).values()))


@pytest.mark.long
def test_a_replayed_removal_spares_a_new_datacenter_of_that_name(stack, proxy, cluster):
    first, second = datacenter(size=1), datacenter("dc2", 1)
    stack.start()
    cluster.create(first, second).idle().edit(first).idle()
    then = proxy.now()
    claims = cluster.edit(first, second).idle().uids(kinds.CLAIM)

    proxy.serve_past(then, only=OWNER, reads=True)
    restart(stack, proxy, wipe=True)
    await_refusal(stack, cluster, service="cassandra")
    proxy.catch_up()
    assert cluster.edit(maxPodUnavailable=2).idle().uids(kinds.CLAIM) == claims
    assert len(cluster.history("Decommission")) == 1


@pytest.mark.long
@pytest.mark.parametrize("reads", [False, True], ids=["stale watcher", "and stale reads"])
def test_a_stale_spec_recreates_nothing(stack, proxy, cluster, reads):
    owned = (kinds.STATEFUL_SET, kinds.SERVICE, kinds.BUDGET)
    stack.start()
    cluster.create(datacenter(size=1)).idle()
    then = proxy.now()
    cluster.delete()
    cluster.until(lambda: not any(cluster.children(kind) for kind in owned))

    proxy.serve_past(then, only=OWNER, reads=reads)
    restart(stack, proxy, wipe=True)
    await_refusal(stack, cluster, service="cassandra")
    assert {each.plural for each in proxy.seen("create")} <= {"events"}
    assert not any(cluster.children(kind) for kind in owned)


def test_nothing_is_done_after_an_outage_until_the_watcher_has_listed_again(stack, proxy, cluster):
    stack.start("watcher", env=proxy.environment())
    stack.start("cassandra", "aggregator")
    cluster.create(datacenter(size=2)).idle()
    proxy.fail(503, lambda request: request.plural == "persistentvolumeclaims")
    proxy.cut_watches()
    cluster.until(lambda: any(each.status == 503 for each in proxy.requests))
    cluster.edit(maxPodUnavailable=2)
    await_refusal(stack, cluster, check="outage")
    assert ceiling_of(budget(cluster)) == 1
    proxy.heal()
    assert ceiling_of(budget(cluster.ready())) == 2


def test_an_idle_ready_cluster_causes_no_write(stack, proxy, cluster):
    def passes():
        return stack.metric("ringkeeper_reconcile_total", service="cassandra", outcome="done")

    stack.start()
    cluster.create().idle()
    cluster.until(lambda: not cluster.status().get("operation"))
    stack.stop()
    # A restart, renewed watches, a relist and a further pass: all that idleness ever brings.
    brisk = {"RINGKEEPER_WATCH_SECONDS": "4", "RINGKEEPER_RELIST_SECONDS": "6"}
    stack.start(env=proxy.environment() | brisk)
    cluster.until(lambda: len(proxy.seen("list", "k8ssandras")) >= 2)
    before = passes()
    nudge = {"metadata": {"annotations": {"example.com/note": "look again"}}}
    cluster.kube.patch(kinds.POD, min(cluster.uids()), nudge, cluster.namespace)
    cluster.until(lambda: passes() > before)
    assert cluster.status()["ready"]
    assert [each for each in proxy.writes() if each.plural != "leases"] == []
