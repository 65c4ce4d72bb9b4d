"""Pods that a user or a platform has a say in, and what status says of a pod in trouble."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from services.cassandra.model.snapshot import Certificates
from services.cassandra.node import files
from services.cassandra.observe.unmatched_pods import find_unmatched
from services.cassandra.planning import planner
from services.cassandra.tls import issuing
from shared.api import kinds
from shared.workloads.platform import without_user
from shared.workloads.pods import failure_of
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.kubelet import settings_of
from tests.unit.ring.world.scenes import A
from tests.unit.ring.world.world import World

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def template(*datacenters, top=None, **fields):
    world = World(specs.cluster(*datacenters, **fields) | (top or {}))
    world.run_until(lambda _: world.store.all(kinds.STATEFUL_SET))
    return world.store.get(kinds.STATEFUL_SET, "shop-dc1-a")["spec"]["template"]


def test_an_empty_list_may_be_given_at_two_levels():
    empty = {"spec": {"tolerations": []}}
    spec = template({**specs.datacenter(), "podTemplate": empty}, podTemplate=empty)["spec"]
    assert len(spec["tolerations"]) == 1  # for the rack's own machines


def test_the_users_anti_affinity_is_added_to_ours():
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "queue"}}}
    theirs = {"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}}
    spec = template(antiAffinity="Required", podTemplate=theirs)["spec"]
    first, second = spec["affinity"]["podAntiAffinity"][REQUIRED]
    assert (first, second["topologyKey"]) == (term, "kubernetes.io/hostname")


def test_equal_requests_and_limits_hold_for_every_container():
    resources = {"requests": {"cpu": "2000m"}, "limits": {"cpu": "2", "memory": "4Gi"}}
    spec = template(resources=resources, top={"medusa": {"enabled": True}})["spec"]
    (init,), (cassandra, sidecar) = spec["initContainers"], spec["containers"]
    assert init["resources"] == cassandra["resources"]
    assert sidecar["resources"]["requests"] == sidecar["resources"]["limits"]


@pytest.mark.parametrize(
    ("stated", "policy"), [(None, "ClusterFirstWithHostNet"), ("None", "None")]
)
def test_the_hosts_network_keeps_cluster_dns(stated, policy):
    theirs = {"spec": {"hostNetwork": True, **({"dnsPolicy": stated} if stated else {})}}
    assert template(podTemplate=theirs)["spec"]["dnsPolicy"] == policy


def test_a_platform_that_assigns_the_user_is_asked_for_none():
    spec = template(top={"platformAssignsUser": True, "medusa": {"enabled": True}})["spec"]
    assert spec == without_user(spec) != template(top={"medusa": {"enabled": True}})["spec"]
    assert "runAsUser" not in str(spec) and spec["securityContext"]["runAsNonRoot"]


def test_audit_logs_are_bounded_unless_the_user_says_how():
    def options(**stated):
        made = template(config={"cassandraYaml": {"audit_logging_options": stated}})
        return files.cassandra_yaml(settings_of(made), files.Layout())

    assert "max_log_size: 1073741824" in options(enabled=True)
    assert "max_log_size: 4096" in options(enabled=True, max_log_size=4096)


def test_a_healthy_roll_never_suggests_a_replacement(monkeypatch):
    world = scenes.ready()
    scenes.edit(world, heapSize="2Gi")
    monkeypatch.setattr(world.kubelet, "_gate", lambda pod, container: None)
    world.run_until(lambda _: "for Cassandra to start" in world.report.message)
    assert "replace" not in world.report.message


def test_a_cordoned_node_is_named_and_no_stall_at_first():
    world = scenes.ready()
    world.cassandra.stop(A, cleanly=True)
    message = "0/3 nodes are available: 1 node(s) were unschedulable."
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    status = {"conditions": [{**refusal, "message": message}], "containerStatuses": []}
    world.store.patch(kinds.POD, A, {"status": status})
    for seconds, reason in ((30, "MembersDown"), (900, "PodUnschedulable")):
        world.store.seconds += seconds
        world.run_until(lambda plan: plan.report)
        assert (world.report.reason, "Uncordon" in world.report.message) == (reason, True)


@pytest.mark.parametrize(("zone", "reason"), [("a", "MembersDown"), ("typo", "PodUnschedulable")])
async def test_a_cordon_elsewhere_is_not_blamed_for_a_bad_selector(zone, reason):
    class OneNode:
        async def listing(self, kind, metadata_only):
            return SimpleNamespace(items=[{"metadata": {"labels": {"zone": "a", "disk": "ssd"}}}])

    world = scenes.ready()
    world.cassandra.stop(A, cleanly=True)
    message = "0/1 nodes are available: 1 node(s) were unschedulable."
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    status = {"conditions": [{**refusal, "message": message}], "containerStatuses": []}
    world.store.patch(kinds.POD, A, {"spec": {"nodeSelector": {"zone": zone}}, "status": status})
    world.store.seconds += 30
    world.run_until(lambda plan: plan.report)

    snapshot = world.snapshot()
    unmatched = await find_unmatched(OneNode(), snapshot.pods)
    report = planner.plan(replace(snapshot, unmatched=unmatched)).report
    assert (report.reason, "Uncordon" in report.message) == (reason, zone == "a")


def test_a_long_crash_message_starts_with_a_whole_word():
    ended = {"terminated": {"exitCode": 1, "message": "exception " * 40 + "the cause"}}
    pod = {"status": {"containerStatuses": [{"name": "cassandra", "state": ended}]}}
    assert "code 1: … exception " in failure_of(pod)
    assert failure_of(pod).endswith("the cause")


class NoSecrets:
    async def get(self, kind, key):
        return None


async def test_a_new_authority_is_made_once_however_many_passes_come_before_its_secret():
    world, issuer = scenes.ready(), issuing.Issuer(NoSecrets())
    scenes.edit(world, tls={"enabled": True})
    snapshot = replace(world.snapshot(), pods={})
    first, second = [await issuer.review(snapshot, world.record) for _ in range(2)]
    later = replace(snapshot, now=snapshot.now + timedelta(hours=1))
    assert first.issue == second.issue != (await issuer.review(later, world.record)).issue


async def test_the_certificate_names_the_clusters_own_domain(monkeypatch):
    asked = []
    monkeypatch.setattr(issuing, "review", lambda needs, *_: asked.append(needs) or Certificates())
    world = scenes.ready()
    scenes.edit(world, tls={"enabled": True, "clusterDomain": "corp.test"})
    await issuing.Issuer(NoSecrets()).review(world.snapshot(), world.record)
    endings = {host.partition(".svc.")[2] for host in asked[0].hosts}
    assert endings == {"", "corp.test"}
