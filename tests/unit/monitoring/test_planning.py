"""The plans of Prometheus and Grafana, against a store that only keeps what is written."""

import json
import re
from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from pydantic import ValidationError

from services.lab.state import free_ports
from services.monitoring.planning import grafana, prometheus, scraping
from services.monitoring.planning.snapshot import Snapshot
from shared.api import kinds, labels, monitoring
from shared.api.report import State
from shared.api.steps import Create, Delete, Patch
from shared.kube.ownership import stamped
from shared.workloads.view import View
from tests.support.monitoring import running_in

START = datetime(2026, 1, 1, tzinfo=UTC)
PLANNERS = {"prometheus": prometheus, "grafana": grafana}
SERVERS = {"prometheus": monitoring.PROMETHEUS, "grafana": monitoring.GRAFANA}
SENT = {
    monitoring.DASHBOARD: "DashboardSynchronized",
    monitoring.DATASOURCE: "DatasourceSynchronized",
}
each_component = pytest.mark.parametrize("component", PLANNERS)


def merged(obj, patch):
    if not isinstance(patch, dict):
        return patch
    kept = dict(obj) if isinstance(obj, dict) else {}
    changed = kept | {key: merged(kept.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in changed.items() if value is not None}


class World:
    def __init__(self, component, crds=False, **spec):
        self.component, self.crds, self.now = component, crds, START
        self.objects, self.health, self.up = {}, {}, {}
        self.defaults = PLANNERS[component].DEFAULTS
        self.owner = {
            "metadata": {"namespace": "shops", "name": "shop", "uid": "u", "generation": 1},
            "spec": {
                "cassandra": {"version": "5.0.6", "datacenters": [{"name": "dc1", "size": 2}]},
                component: {"enabled": True, **spec},
            },
        }

    def edit(self, **spec):
        self.owner["spec"][self.component] |= spec
        return self

    def plan(self):
        view = View(
            self.owner, self.component, self.now, self.objects, self.defaults, self.health, "x"
        )
        return PLANNERS[self.component].plan(Snapshot(view, self.crds, self.up, "helper:1"))

    def settle(self):
        for step in self.plan().steps:
            shelf = self.objects.setdefault(step.kind, {})
            if isinstance(step, Delete):
                del shelf[step.current["metadata"]["name"]]
                continue
            born = {"metadata": {"creationTimestamp": self.now.isoformat()}}
            current = step.current if isinstance(step, Patch) else born
            body = step.obj if isinstance(step, Create) else step.changes
            obj = merged(
                current, stamped(body, current, step.ownership, kinds.K8SSANDRA, self.owner)
            )
            shelf[obj["metadata"]["name"]] = obj
        assert self.plan().steps == ()
        return self

    def one(self, kind, suffix=""):
        return self.objects.get(kind, {}).get(f"shop-{self.component}{suffix}")

    def add_pod(self, name, metadata):
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": self.now.isoformat()}
        pod = {
            "metadata": {**metadata, "name": name, "uid": name},
            "status": {"conditions": [ready]},
        }
        self.objects.setdefault(kinds.POD, {})[name] = pod

    def running(self):
        self.settle()
        if deployment := self.one(kinds.DEPLOYMENT):
            metadata = deployment["spec"]["template"]["metadata"]
        else:
            spec = self.one(SERVERS[self.component])["spec"]
            metadata = spec.get("podMetadata") or spec["deployment"]["spec"]["template"]["metadata"]
        self.add_pod("server", metadata)
        self.health["server"] = None
        for kind, condition in SENT.items():
            for each in self.objects.get(kind, {}).values():
                each["status"] = {"conditions": [{"type": condition, "status": "True"}]}
        return self

    def says(self):
        report = self.plan().report
        return report.state, report.reason


@each_component
@pytest.mark.parametrize(
    ("crds", "wish", "delegated"),
    [(False, "Auto", False), (True, "Auto", True), (True, "Never", False), (True, "Always", True)],
)
def test_who_runs_it(component, crds, wish, delegated):
    world = World(component, crds, useOperator=wish).running()
    assert bool(world.one(SERVERS[component])) == delegated
    assert bool(world.one(kinds.DEPLOYMENT)) != delegated
    assert world.says() == (State.READY, "Ready")
    pod = world.objects[kinds.POD]["server"]
    assert world.one(kinds.SERVICE)["spec"]["selector"].items() <= pod["metadata"]["labels"].items()


@each_component
def test_an_operator_installed_later_takes_over_only_when_asked(component):
    world = World(component).running()
    claim = world.one(kinds.CLAIM)
    world.crds = True
    assert world.plan().steps == ()

    world.edit(useOperator="Always").settle()
    assert not world.one(kinds.DEPLOYMENT)
    assert world.one(kinds.CLAIM) == claim
    assert f'"claimName": "shop-{component}"' in json.dumps(world.one(SERVERS[component])["spec"])
    world.crds = False  # nobody looks them up once the choice is settled
    assert world.edit(useOperator="Auto").plan().steps == ()


@each_component
def test_insisting_on_an_absent_operator_leaves_what_runs(component):
    world = World(component).running().edit(useOperator="Always")
    assert world.says() == (State.STALLED, "OperatorMissing")
    assert world.plan().steps == ()


@each_component
def test_crds_without_their_operator_are_named(component):
    world = World(component, crds=True).settle()
    assert world.says() == (State.RECONCILING, "WaitingForOperator")
    world.now += timedelta(minutes=3)
    assert world.says() == (State.STALLED, "OperatorSilent")


@pytest.mark.parametrize(
    ("component", "kind", "suffix", "condition", "status"),
    [
        ("prometheus", monitoring.PROMETHEUS, "", "Reconciled", "False"),
        ("grafana", monitoring.DASHBOARD, "-members", "DashboardSynchronized", "False"),
        ("grafana", monitoring.DATASOURCE, "", "InvalidSpec", "True"),
    ],
)
def test_the_operators_complaint_is_passed_on(component, kind, suffix, condition, status):
    world = World(component, crds=True).running()
    said = {"type": condition, "status": status, "message": "no room"}
    world.one(kind, suffix)["status"] = {"conditions": [said]}
    assert world.says() == (State.STALLED, "OperatorFailing")
    assert "no room" in world.plan().report.message
    said["observedGeneration"] = 99
    assert world.says()[0] != State.STALLED


def test_grafana_is_not_ready_until_the_operator_has_logged_in_and_sent_everything():
    world = World("grafana", crds=True).running()
    unmatched = {"type": "NoMatchingInstance", "status": "True"}
    world.one(monitoring.DASHBOARD, "-members")["status"] = {"conditions": [unmatched]}
    world.one(monitoring.GRAFANA)["status"] = {"lastMessage": "failed to authenticate"}
    assert world.says() == (State.RECONCILING, "WaitingForOperator")
    world.now += timedelta(minutes=4)
    assert world.says() == (State.STALLED, "OperatorFailing")
    assert "failed to authenticate" in world.plan().report.message
    assert "Secret shop-grafana-admin" in world.plan().report.message
    assert world.running().says() == (State.READY, "Ready")


@pytest.mark.parametrize(
    ("asked", "limit"),
    [
        ({"requests": {"memory": "1Gi"}}, None),
        ({"requests": {"memory": "2Gi"}}, "2Gi"),
        ({"requests": {"memory": "2Gi"}, "limits": {"memory": "3Gi"}}, "3Gi"),
    ],
)
def test_grafana_operators_memory_limit_is_never_below_the_request(asked, limit):
    spec = World("grafana", crds=True, resources=asked).settle().one(monitoring.GRAFANA)["spec"]
    (container,) = spec["deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["resources"].get("limits", {}).get("memory") == limit


@each_component
@pytest.mark.parametrize("crds", [False, True])
def test_a_failed_health_check_unreadies(component, crds):
    world = World(component, crds).running()
    world.health["server"] = "GET / gave HTTP 503."
    assert world.says() == (State.STALLED, "Unhealthy")


@each_component
@pytest.mark.parametrize("crds", [False, True])
def test_a_new_release_restarts_nothing_and_an_edit_does(component, crds, monkeypatch):
    world = World(component, crds).settle()
    kind = SERVERS[component] if crds else kinds.DEPLOYMENT
    before = deepcopy(world.one(kind))
    world.defaults = {**world.defaults, "image": "later:9", "memory": "9Gi", "retention": "9d"}
    monkeypatch.setattr(PLANNERS[component], "_USER", 4321)
    assert world.settle().one(kind) == before
    world.edit(resources={"requests": {"cpu": "0.1", "memory": "0.25Gi"}})
    assert world.settle().one(kind) == before

    world.edit(podTemplate={"spec": {"priorityClassName": "high"}}).settle()
    after = json.dumps(world.one(kind)["spec"])
    assert '"priorityClassName": "high"' in after
    assert "4321" in after
    assert "later:9" not in after


@each_component
@pytest.mark.parametrize("crds", [False, True])
def test_disabling_keeps_only_the_data(component, crds):
    world = World(component, crds, ingress={"enabled": True, "host": "a.example"}).settle()
    assert world.one(kinds.INGRESS)["spec"]["rules"][0]["host"] == "a.example"
    world.edit(enabled=False).settle()
    left = {kind for kind, shelf in world.objects.items() if shelf}
    assert kinds.CLAIM in left
    assert left <= {kinds.CLAIM, kinds.SECRET, kinds.CONFIG_MAP}


def test_ready_means_that_the_ring_is_scraped():
    world = World("prometheus").running()
    for name in ("m-0", "m-1"):
        world.add_pod(name, {"labels": labels.component_labels("shop", "cassandra")})
    world.add_pod("api", {"labels": labels.component_labels("shop", "stargate")})
    assert world.says() == (State.RECONCILING, "AwaitingScrape")
    world.up = {"m-0": True}
    assert world.says() == (State.READY, "Ready")
    assert not world.plan().report.degraded

    world.now += timedelta(minutes=5)
    (concern,) = world.plan().report.degraded
    assert "scrape m-1." in concern.message
    world.up = {"m-0": False, "m-1": False, "api": False}
    assert world.says() == (State.STALLED, "ScrapeFailing")
    assert "api, m-0, m-1" in world.plan().report.message
    world.running()  # a Prometheus that has only just started gets time too
    assert world.says() == (State.RECONCILING, "AwaitingScrape")
    world.up = None
    assert world.says() == (State.STALLED, "Unhealthy")


def test_a_lower_size_throws_no_samples_away_and_a_higher_one_must_be_real():
    def limit():
        return re.search(r"retention.size=(\d+)MB", json.dumps(world.one(kinds.DEPLOYMENT)))[1]

    world = World("prometheus", storage={"size": "10Gi"}).settle()
    world.one(kinds.CLAIM)["status"] = {"phase": "Bound", "capacity": {"storage": "10Gi"}}
    assert limit() == "8192"
    assert world.edit(storage={"size": "1Gi"}).plan().steps == ()
    world.edit(storage={"size": "100Gi"}).settle()
    assert limit() == "8192"
    world.one(kinds.CLAIM)["status"]["capacity"] = {"storage": "100Gi"}
    world.settle()
    assert limit() == "81920"


@each_component
def test_an_edit_that_the_operator_does_not_carry_through_is_not_ready(component):
    world = World(component, crds=True).running()
    world.now += timedelta(days=1)
    world.edit(image="another:v1.2.3").settle()
    assert world.says() == (State.RECONCILING, "WaitingForOperator")
    unmet = {"type": "Available", "status": "False", "message": "over quota"}
    world.one(SERVERS[component])["status"] = {"conditions": [unmet]}
    world.now += timedelta(minutes=3)
    assert world.says() == (State.STALLED, "OperatorFailing")
    assert "over quota" in world.plan().report.message
    assert world.running().says() == (State.READY, "Ready")


def test_real_prometheus_accepts_the_config(tmp_path):
    receiver = f"127.0.0.1:{free_ports(1)[0]}"
    world = World("prometheus", scrapeSeconds=2, alertmanagers=[receiver]).settle()
    for name, text in world.one(kinds.CONFIG_MAP)["data"].items():
        (tmp_path / name).write_text(text)
    with running_in(tmp_path) as server:
        loaded = yaml.safe_load(server.api("status/config")["yaml"])
        (group,) = server.api("rules")["groups"]
    assert loaded["global"]["external_labels"] == {"namespace": "shops", "cluster": "shop"}
    assert [job["scrape_interval"] for job in loaded["scrape_configs"]] == ["2s"] * 3
    assert loaded["alerting"]["alertmanagers"][0]["static_configs"] == [{"targets": [receiver]}]
    assert len(group["rules"]) == len(scraping.ALERT_GROUPS["groups"][0]["rules"])


def test_grafana_alone_says_that_it_has_nothing_to_query():
    world = World("grafana").running()
    assert [each.reason for each in world.plan().report.warnings] == ["NoPrometheus"]
    world.owner["spec"]["prometheus"] = {"enabled": True, "login": False}
    assert (world.plan().steps, world.plan().report.warnings) == ((), ())

    url = "https://metrics.example/a#b:'c'"
    provisioned = world.edit(prometheusUrl=url).settle().one(kinds.CONFIG_MAP)["data"]
    assert yaml.safe_load(provisioned["datasources"])["datasources"][0]["url"] == url


@pytest.mark.parametrize("url", ["http://a/$__file{/etc/passwd}", "http://me:pw@a", "file:///a"])
def test_a_url_that_would_not_stay_text_is_refused(url):
    with pytest.raises(ValidationError, match="prometheusUrl"):
        monitoring.Grafana.model_validate({"prometheusUrl": url})
