"""Converging a component's children."""

from copy import deepcopy
from datetime import timedelta

import pytest

from shared.api import kinds, labels
from shared.api.objects import labels_of, name_of
from shared.api.report import State
from shared.api.steps import Delete, Ownership
from shared.workloads import build, containers, plans, reports
from shared.workloads.changes import WRITTEN_TEMPLATE
from tests.support.workloads import Shelf, merged

NAME = "demo-grafana"
DELETING = {"metadata": {"deletionTimestamp": "2026-03-20T12:00:00Z"}}


def plan(shelf, env="a", size="1Gi", storage_class=None, **settings):
    view = shelf.view()
    if not view.active:
        return plans.withdraw(view)
    spec = view.spec.grafana
    image = spec.image or view.pinned["image"]
    main = containers.container("main", image, env={"A": env}, resources=spec.resources)
    wanted = [
        build.secret(view, NAME, {"password": view.fresh_password()}),
        build.claim(view, NAME, size, storage_class),
        build.keyspace(view, NAME, "boards"),
        build.role(view, NAME, "boards"),
        build.config_map(view, NAME, {env: "x"}),
        build.deployment(
            view, NAME, [main], user=1, settings=settings, pod_template=spec.pod_template
        ),
        build.service(view, NAME, {"http": 80}),
        *build.ingress(view, spec.ingress, {"/": (NAME, 80)}),
    ]
    return plans.plan(view, wanted, reports.workload_problem(view, wanted) or reports.ready("Up."))


def settle(shelf):
    shelf.apply(plan(shelf))
    assert plan(shelf).steps == ()


@pytest.fixture
def shelf():
    shelf = Shelf("grafana", {"image": "app:1"})
    shelf.edit(grafana={"resources": {"requests": {"memory": "1Gi"}}, "ingress": {"enabled": True}})
    settle(shelf)
    shelf.run_pod(NAME)
    return shelf


def container(shelf):
    return shelf.objects[kinds.DEPLOYMENT][NAME]["spec"]["template"]["spec"]["containers"][0]


def names(shelf):
    return {(kind.name, name) for kind, each in shelf.objects.items() for name in each}


def test_what_the_api_server_adds_causes_no_write(shelf):
    shelf.change(kinds.SERVICE, NAME, {"spec": {"clusterIP": "10.0.0.1", "type": "ClusterIP"}})
    shelf.objects[kinds.SERVICE][NAME]["spec"]["ports"][0]["nodePort"] = 30000
    shelf.change(kinds.INGRESS, NAME, {"spec": {"ingressClassName": "default"}})
    shelf.change(kinds.ROLE, NAME, {"spec": {"grants": None}})
    shelf.change(kinds.SECRET, NAME, {"data": None})  # as on the bus
    assert (plan(shelf).steps, plan(shelf).report.state) == ((), State.READY)


def test_a_new_release_restarts_nothing_and_rides_along_with_the_next_change(shelf):
    shelf.defaults = {"image": "app:2"}
    shelf.edit(grafana={"resources": {"requests": {"memory": "1024Mi"}, "limits": {}}})
    steps = shelf.apply(plan(shelf, env="b", added_later=False))
    assert [each.kind for each in steps] == [kinds.CONFIG_MAP]
    assert shelf.objects[kinds.CONFIG_MAP][NAME]["data"] == {"b": "x"}

    changed = plan(shelf, env="b", added_later=True)
    assert (changed.report.state, changed.report.reason) == (State.RECONCILING, "Updating")
    shelf.apply(changed)
    assert (container(shelf)["image"], container(shelf)["env"][0]["value"]) == ("app:1", "b")


@pytest.mark.parametrize(
    "change",
    [
        {"image": "mine:1"},
        {"resources": {"requests": {"memory": "2Gi"}}},
        {"podTemplate": {"spec": {"nodeSelector": {"a": "b"}}}},
    ],
)
def test_a_users_change_reaches_the_pods_and_can_be_taken_back(shelf, change):
    before, spec = shelf.objects[kinds.DEPLOYMENT][NAME]["spec"], shelf.owner["spec"]
    shelf.edit(grafana=change)
    assert [each.kind for each in shelf.apply(plan(shelf))] == [kinds.DEPLOYMENT]
    shelf.owner["spec"] = spec
    shelf.apply(plan(shelf))
    assert shelf.objects[kinds.DEPLOYMENT][NAME]["spec"] == before


def test_a_template_cannot_take_a_pod_out_of_its_deployment(shelf):
    shelf.edit(grafana={"podTemplate": {"metadata": {"labels": {labels.CLUSTER: "other"}}}})
    shelf.apply(plan(shelf))
    spec = shelf.objects[kinds.DEPLOYMENT][NAME]["spec"]
    assert spec["selector"]["matchLabels"].items() <= spec["template"]["metadata"]["labels"].items()


def test_an_ingress_loses_what_the_spec_loses_and_keeps_what_others_added(shelf):
    asked = {"host": "a.example.com", "tlsSecretName": "web", "annotations": {"mine": "1"}}
    shelf.edit(grafana={"ingress": asked})
    shelf.apply(plan(shelf))
    assert shelf.objects[kinds.INGRESS][NAME]["spec"]["tls"][0]["hosts"] == ["a.example.com"]
    shelf.change(kinds.INGRESS, NAME, {"metadata": {"annotations": {"theirs": "1"}}})
    shelf.edit(grafana={"ingress": dict.fromkeys(asked)})
    shelf.apply(plan(shelf))
    ingress = shelf.objects[kinds.INGRESS][NAME]
    assert (ingress["spec"].keys(), ingress["spec"]["rules"][0].keys()) == ({"rules"}, {"http"})
    assert ingress["metadata"]["annotations"].keys() & {"mine", "theirs"} == {"theirs"}
    shelf.edit(grafana={"ingress": {"enabled": False}})
    shelf.apply(plan(shelf))
    assert not shelf.objects[kinds.INGRESS]


def test_a_claim_grows_last_and_never_shrinks(shelf):
    shelf.change(kinds.CLAIM, NAME, {"status": {"phase": "Bound"}})
    smaller = plan(shelf, size="512Mi")
    assert (smaller.steps, [each.reason for each in smaller.report.warnings]) == (
        (),
        ["VolumeLarger"],
    )
    steps = plan(shelf, size="2Gi", changed=True).steps
    assert [each.kind for each in steps] == [kinds.DEPLOYMENT, kinds.CLAIM]


@pytest.mark.parametrize("change", [{"size": "512Mi"}, {"storage_class": "fast"}])
def test_only_a_claim_that_never_had_a_volume_is_made_again(shelf, change):
    pending = {"spec": {"storageClassName": "default"}, "status": {"phase": "Pending"}}
    shelf.change(kinds.CLAIM, NAME, pending)
    assert plan(shelf).steps == ()
    assert [type(each) for each in plan(shelf, **change).steps] == [Delete]
    for has_volume in ({"spec": {"volumeName": "v"}}, {"status": {"phase": "Bound"}}):
        shelf.change(kinds.CLAIM, NAME, has_volume)
        assert Delete not in map(type, plan(shelf, **change).steps)


def test_a_claim_that_stays_unbound_stalls_and_is_named(shelf):
    unbound = {"message": "pod has unbound immediate PersistentVolumeClaims"}
    shelf.run_pod(NAME, {"conditions": [UNSCHEDULED | unbound]})
    volumes = {"volumes": [containers.claim_volume("data", "the-claim")]}
    born = {"creationTimestamp": shelf.now.isoformat()}
    shelf.change(kinds.POD, "pod", {"metadata": born, "spec": volumes})
    assert plan(shelf).report.state is State.RECONCILING
    shelf.now += timedelta(minutes=5)
    report = plan(shelf).report
    assert (report.state, "the-claim" in report.message) == (State.STALLED, True)


def test_of_two_ingresses_for_one_route_the_younger_goes_and_says_why(shelf):
    other = {"metadata": {"name": "demo-a", "labels": {labels.COMPONENT: "reaper"}}}
    shelf.change(kinds.INGRESS, "demo-a", merged(shelf.objects[kinds.INGRESS][NAME], other))
    for _ in range(2):
        shelf.apply(stalled := plan(shelf))
        assert (stalled.report.reason, [*shelf.objects[kinds.INGRESS]]) == (
            "IngressConflict",
            ["demo-a"],
        )
    shelf.edit(grafana={"ingress": {"host": "b.example.com"}})
    shelf.apply(plan(shelf))
    assert (plan(shelf).report.state, len(shelf.objects[kinds.INGRESS])) == (State.READY, 2)


def test_disabling_keeps_data_credentials_pins_and_others_objects(shelf):
    foreign = merged(shelf.objects[kinds.SERVICE][NAME], {"metadata": {"annotations": None}})
    shelf.change(kinds.SERVICE, "theirs", merged(foreign, {"metadata": {"name": "theirs"}}))
    before = names(shelf)
    shelf.edit(grafana={"enabled": False})
    shelf.apply(plan(shelf))
    gone = ("ConfigMap", "Deployment", "Ingress", "Service")
    assert before - names(shelf) == {(kind, NAME) for kind in gone}
    assert plan(shelf).steps == ()


def test_waiting_deletes_nothing(shelf):
    assert plans.plan(shelf.view(), (), reports.waiting("A", "b"), complete=False).steps == ()


@pytest.mark.parametrize("change", [{"enabled": False}, {"image": "app:9"}])
def test_paused_changes_nothing(shelf, change):
    shelf.edit(paused=True)
    assert plan(shelf).report.state is State.READY
    shelf.edit(grafana=change)
    assert plan(shelf).steps == ()


@pytest.mark.parametrize(("policy", "erased"), [("Retain", 0), ("Delete", 3)])
def test_the_last_deletion_policy_decides(shelf, policy, erased):
    shelf.edit(deletionPolicy="Delete")
    shelf.apply(plan(shelf))
    shelf.edit(deletionPolicy=policy, grafana={"enabled": False})
    shelf.owner = merged(shelf.owner, DELETING)
    *erasures, _ = shelf.apply(plan(shelf))
    assert (len(erasures), shelf.owner["metadata"]["finalizers"]) == (erased, [])


def test_a_later_namesake_adopts_what_was_kept_without_rewriting_it(shelf):
    shelf.owner = merged(shelf.owner, {"metadata": {"uid": "later"}})
    steps = plan(shelf).steps
    assert not any(each.changes for each in steps)
    kept = {
        (each.kind, name_of(each.current)) for each in steps if each.ownership is Ownership.RETAINED
    }
    assert kept == {
        (kinds.SECRET, NAME),
        (kinds.CLAIM, NAME),
        (kinds.CONFIG_MAP, f"{NAME}-defaults"),
    }


def test_a_disabled_components_role_gets_its_owner_back(shelf):
    shelf.edit(grafana={"enabled": False})
    settle(shelf)
    shelf.change(kinds.ROLE, NAME, {"metadata": {"ownerReferences": None}})
    settle(shelf)
    assert shelf.objects[kinds.ROLE][NAME]["metadata"]["ownerReferences"]


def test_a_datacenters_service_is_left_alone(shelf):
    marks = {labels.COMPONENT: "cassandra", labels.DATACENTER: "grafana"}
    shelf.change(kinds.SERVICE, NAME, {"metadata": {"labels": marks}})
    assert (plan(shelf).steps, plan(shelf).report.reason) == ((), "NameTaken")


@pytest.mark.parametrize("value", ["cassandra", "database"])
@pytest.mark.parametrize("kind", [kinds.SERVICE, kinds.DEPLOYMENT, kinds.CLAIM, kinds.ROLE])
def test_an_edited_component_label_is_put_back(shelf, kind, value):
    shelf.change(kind, NAME, {"metadata": {"labels": {labels.COMPONENT: value}}})
    settle(shelf)
    assert labels_of(shelf.objects[kind][NAME])[labels.COMPONENT] == "grafana"


def test_text_is_not_expanded_by_the_kubelet():
    made = containers.container("main", "app", args=["$(A)"], env={"B": "$$ $(A)"})
    assert (made["args"], made["env"][0]["value"]) == (["$$(A)"], "$$$$ $$(A)")


UNSCHEDULED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
NO_IMAGE = {"waiting": {"reason": "ImagePullBackOff", "message": "cannot pull app:1"}}
CRASHED = {"terminated": {"exitCode": 3, "message": "bad setting"}}


@pytest.mark.parametrize(
    ("status", "reason", "words"),
    [
        ({"conditions": [UNSCHEDULED | {"message": "no memory"}]}, "Unschedulable", "no memory"),
        ({"containerStatuses": [{"name": "main", "state": NO_IMAGE}]}, "PodFailing", "pull app:1"),
        ({"containerStatuses": [{"name": "main", "state": CRASHED}]}, "PodFailing", "bad setting"),
        ({"phase": "Running"}, "Starting", "readiness probe"),
        ({"phase": "Failed", "reason": "Evicted"}, "Starting", "0 of 1"),
    ],
)
def test_the_report_says_why_a_pod_is_not_ready(shelf, status, reason, words):
    shelf.run_pod(NAME, status)
    report = plan(shelf).report
    assert (report.reason, words in report.message) == (reason, True)


def test_the_report_names_a_pod_that_will_not_go(shelf):
    shelf.change(kinds.POD, "pod", DELETING)
    assert "pod is still terminating" in plan(shelf).report.message


def test_a_ready_pod_counts_only_once_it_has_passed_its_health_check(shelf):
    shelf.health = {}
    assert plan(shelf).report.state is State.RECONCILING
    shelf.health = {"pod": "GET / gave HTTP 503."}
    assert (plan(shelf).report.state, plan(shelf).report.reason) == (State.STALLED, "Unhealthy")


def test_an_edited_deployment_is_put_back_and_a_rollout_restart_is_kept(shelf):
    deployment = shelf.objects[kinds.DEPLOYMENT][NAME]
    written = deepcopy(deployment["spec"])
    written["template"]["metadata"]["annotations"]["restartedAt"] = "noon"
    deployment["spec"] = deepcopy(written) | {"strategy": {"type": "Recreate"}}
    container(shelf)["image"] = "app:by-hand"
    deployment["metadata"]["generation"] += 1
    assert plan(shelf).report.reason == "Updating"
    settle(shelf)
    assert shelf.objects[kinds.DEPLOYMENT][NAME]["spec"] == written


def test_what_a_webhook_changes_in_our_own_write_is_left(shelf):
    shelf.edit(grafana={"image": "app:3"})
    shelf.apply(plan(shelf))
    container(shelf)["image"] = "mirror/app:3"
    settle(shelf)
    assert container(shelf)["image"] == "mirror/app:3"


def test_a_child_that_lost_its_owner_reference_gets_it_back(shelf):
    owners = shelf.objects[kinds.SERVICE][NAME]["metadata"].pop("ownerReferences")
    settle(shelf)
    assert shelf.objects[kinds.SERVICE][NAME]["metadata"]["ownerReferences"] == owners


def test_a_template_that_another_release_wrote_is_left_after_an_edit(shelf):
    metadata = shelf.objects[kinds.DEPLOYMENT][NAME]["metadata"]
    metadata["annotations"][WRITTEN_TEMPLATE] = "another@1"
    metadata["generation"] += 1
    container(shelf)["image"] = "app:of-that-release"
    assert plan(shelf).steps == ()


def test_a_pinned_default_that_is_unusable_gives_way_and_the_others_stay(shelf):
    shelf.defaults = {
        "image": "app:2",
        "cpu": "1",
        "keep": "15d",
        "pollSeconds": "15",
        "size": "1Gi",
    }
    usable = {"image": "app:1", "cpu": "500m"}
    edits = {**usable, "keep": "a week", "pollSeconds": "1k", "size": "1 GB"}
    shelf.change(kinds.CONFIG_MAP, f"{NAME}-defaults", {"data": edits})
    settle(shelf)
    assert shelf.objects[kinds.CONFIG_MAP][f"{NAME}-defaults"]["data"] == shelf.defaults | usable


@pytest.mark.parametrize(("updated", "reason"), [(1, "Ready"), (0, "Updating")])
def test_a_pod_that_has_lost_its_annotations_is_judged_by_its_deployment(shelf, updated, reason):
    shelf.change(kinds.POD, "pod", {"metadata": {"annotations": None}})
    status = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": updated}
    shelf.change(kinds.DEPLOYMENT, NAME, {"status": status})
    assert plan(shelf).report.reason == reason
