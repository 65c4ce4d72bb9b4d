"""One Grafana for each cluster. Its login, volume and Service are the same whoever runs it."""

import re
from collections.abc import Iterator
from typing import Never

import yaml

from services.monitoring.dashboards import cassandra
from services.monitoring.planning import delegation, grafana_sync, login, prometheus
from services.monitoring.planning.delegation import GRAFANA_OPERATOR
from services.monitoring.planning.snapshot import Snapshot
from shared.api import kinds, labels, monitoring, names
from shared.api.fields import Resources
from shared.api.merging import overlay
from shared.api.objects import Obj, uid_of
from shared.api.quantity import amount
from shared.api.report import Concern, Report
from shared.api.steps import Plan
from shared.workloads import build, containers, reports
from shared.workloads.build import Child
from shared.workloads.platform import with_cluster_dns
from shared.workloads.view import View

PORT = 3000
HEALTH_PATH = "/api/health"
DEFAULTS = {"image": monitoring.GRAFANA_IMAGE, "cpu": "100m", "memory": "256Mi", "storage": "1Gi"}

_USER = 472
_DATA_DIR = "/var/lib/grafana"
_DASHBOARD_DIR = "/etc/grafana/dashboards"
_OPERATORS_LIMIT = amount("1Gi")
_GZIP = "GF_SERVER_ENABLE_GZIP"
_LEAKING_IMAGE = re.compile(r"grafana:13\.0\.[0-7]\b")
_ENVIRONMENT = {
    "GF_ANALYTICS_REPORTING_ENABLED": "false",
    "GF_ANALYTICS_CHECK_FOR_UPDATES": "false",
    # Grafana 13 turned gzip on, and leaks memory with it until 13.0.8, 13.1.5 and 13.2.1. A cluster
    # keeps the image that it was first given, so a newer default does not cure that.
    _GZIP: "false",
}
_SOURCE_VARIABLES = {"PROMETHEUS_USERNAME": "username", "PROMETHEUS_PASSWORD": "password"}
_NO_DATA = Concern(
    reason="NoPrometheus",
    message="Grafana has nothing to query. Enable prometheus, or set grafana.prometheusUrl.",
)
_NO_URL = _NO_DATA.copy_with(
    message="Grafana has nothing to query. Set grafana.prometheusUrl to your existing Prometheus."
)


def plan(snapshot: Snapshot) -> Plan[Never]:
    return delegation.plan(snapshot, GRAFANA_OPERATOR, _wanted)


def _wanted(snapshot: Snapshot, delegates: bool) -> tuple[list[Child], Report]:
    view, spec = snapshot.view, snapshot.view.spec.grafana
    if delegates:
        workload = _delegated(view)
        # Dashboards cannot be in step before the server runs, so its trouble comes first.
        problem = delegation.problem(view, GRAFANA_OPERATOR, workload)
        problem = problem or grafana_sync.problem(view, workload)
    else:
        workload = _plain(view)
        problem = reports.workload_problem(view, workload)
    admin = {"username": "admin", "password": view.fresh_password()}
    size = spec.storage.size or view.pinned["storage"]
    wanted = [
        build.secret(view, view.name("admin"), admin),
        build.claim(view, view.name(), size, spec.storage.storage_class_name),
        build.config_map(view, view.name("dashboards"), cassandra.FILES),
        *workload,
        build.service(view, view.name(), {"http": PORT}),
        *build.ingress(view, spec.ingress, {"/": (view.name(), PORT)}),
    ]
    report = problem or reports.ready(f"Serving {len(cassandra.FILES)} dashboards.")
    has_data = spec.prometheus_url or view.spec.prometheus.runs_server
    no_data = _NO_URL if view.spec.prometheus.existing else _NO_DATA
    warnings = (*(() if has_data else (no_data,)), *_leak_warnings(view))
    return wanted, report.copy_with(warnings=warnings)


def _leak_warnings(view: View) -> Iterator[Concern]:
    """An upgrade of Ringkeeper restarts no pod, so one from an earlier release still has gzip on.

    grafana-operator turns gzip off by itself.
    """
    deployment = view.get(kinds.DEPLOYMENT, view.name())
    for each in deployment["spec"]["template"]["spec"]["containers"] if deployment else ():
        is_set = any(variable["name"] == _GZIP for variable in each.get("env", ()))
        if _LEAKING_IMAGE.search(each["image"]) and not is_set:
            yield Concern(
                reason="GrafanaLeaksMemory",
                message="This release of Grafana leaks memory while gzip is on. Set grafana.image "
                f"to {monitoring.GRAFANA_IMAGE}, which restarts Grafana once.",
            )


def _source_login(view: View) -> tuple[str, str] | None:
    """The Secret that Grafana logs in to Prometheus with, and what tells it from a successor."""
    spec, own = view.spec.grafana, view.spec.prometheus
    if spec.prometheus_secret_ref:
        return spec.prometheus_secret_ref.name, spec.prometheus_secret_ref.name
    if spec.prometheus_url or not (own.runs_server and own.login) or login.lacking(view):
        return None
    name = login.secret_name(view.cluster, "reader")
    if (secret := view.get(kinds.SECRET, name)) is None:
        raise delegation.Waiting(f"Waiting for Secret {name}.")
    return name, uid_of(secret)


def _datasource(view: View, username: str, password: str) -> Obj:
    """The last two are the placeholders that the login takes the place of."""
    secure = {"basicAuthUser": username, "secureJsonData": {"basicAuthPassword": password}}
    own = view.host(names.child_name(view.cluster, "prometheus"))
    return {
        "name": "Prometheus",
        "type": "prometheus",
        "access": "proxy",
        "url": view.spec.grafana.prometheus_url or f"http://{own}:{prometheus.PORT}",
        "isDefault": True,
        **({"basicAuth": True, **secure} if _source_login(view) else {}),
        # Grafana keeps $__rate_interval at four times this or more.
        "jsonData": {"timeInterval": f"{max(15, view.spec.prometheus.scrape_seconds or 0)}s"},
    }


def _login(view: View) -> dict[str, Obj]:
    return {
        "GF_SECURITY_ADMIN_USER": containers.from_secret(view.name("admin"), "username"),
        "GF_SECURITY_ADMIN_PASSWORD": containers.from_secret(view.name("admin"), "password"),
    }


def _plain(view: View) -> list[Child]:
    spec, name, source = view.spec.grafana, view.name(), _source_login(view)
    datasource = _datasource(view, *(f"${each}" for each in _SOURCE_VARIABLES))
    given = {
        k: containers.from_secret(source[0], v) for k, v in _SOURCE_VARIABLES.items() if source
    }
    provider = {"name": "ringkeeper", "type": "file", "options": {"path": _DASHBOARD_DIR}}
    provisioning = {
        "datasources": {"datasources": [{**datasource, "uid": "prometheus"}]},
        "dashboards": {"providers": [provider]},
    }
    data = {key: yaml.safe_dump({"apiVersion": 1, **each}) for key, each in provisioning.items()}
    items = [{"key": key, "path": f"{key}/ringkeeper.yaml"} for key in data]
    home = {"GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH": f"{_DASHBOARD_DIR}/{cassandra.HOME}"}
    main = containers.container(
        "grafana",
        spec.image or view.pinned["image"],
        env={**_login(view), **given, **_ENVIRONMENT, **home},
        ports={"http": PORT},
        mounts={
            "/etc/grafana/provisioning": "provisioning",
            _DASHBOARD_DIR: "dashboards",
            _DATA_DIR: "data",
            "/tmp": "tmp",
        },
        resources=delegation.resources(view, spec),
        ready=(PORT, HEALTH_PATH),
    )
    deployment = build.deployment(
        view,
        name,
        [main],
        user=_USER,
        # Grafana reads dashboards again every few seconds, and data sources only at its start.
        settings={
            "url": datasource["url"],
            **datasource["jsonData"],
            "login": source and source[1],
        },
        volumes=[
            {"name": "provisioning", "configMap": {"name": name, "items": items}},
            containers.config_volume("dashboards", view.name("dashboards")),
            containers.claim_volume("data", name),
            containers.scratch_volume("tmp"),
        ],
        pod_template=spec.pod_template,
    )
    return [build.config_map(view, name, data), deployment]


def _with_room(resources: Resources) -> Resources:
    """The operator adds a memory limit of its own, and Kubernetes refuses one below the request."""
    request = resources.requests.get("memory")
    if request is None or "memory" in resources.limits or amount(request) <= _OPERATORS_LIMIT:
        return resources
    return resources.copy_with(limits={**resources.limits, "memory": request})


def _delegated(view: View) -> list[Child]:
    spec, name = view.spec.grafana, view.name()
    main = containers.container(
        "grafana",
        spec.image or view.pinned["image"],
        env={**_login(view), **_ENVIRONMENT},
        resources=_with_room(delegation.resources(view, spec)),
        more={"securityContext": {"runAsUser": _USER, "runAsGroup": _USER}},
    )
    template: Obj = {
        "spec": {
            "securityContext": containers.pod_security(_USER),
            "containers": [main],
            "volumes": [containers.claim_volume("grafana-data", name)],  # the operator's name
        }
    }
    template = {"spec": view.for_platform(template["spec"])}
    marks = delegation.pod_marks(view, spec)
    for each in (spec.pod_template, {"metadata": marks}):
        template = overlay(template, each)
    server = {
        "disableDefaultAdminSecret": True,
        "deployment": {
            "spec": {"strategy": {"type": "Recreate"}, "template": with_cluster_dns(template)}
        },
    }
    ours = {
        "instanceSelector": {"matchLabels": labels.component_selector(view.cluster, view.component)}
    }
    dashboards = {
        view.name(key.removesuffix(".json")): {"name": view.name("dashboards"), "key": key}
        for key in cassandra.FILES
    }
    datasource = _datasource(view, "${username}", "${password}")
    source: Obj = {**ours, "uid": "prometheus", "datasource": datasource}
    if found := _source_login(view):
        paths = {"username": "basicAuthUser", "password": "secureJsonData.basicAuthPassword"}
        values = [
            {"targetPath": path, "valueFrom": containers.from_secret(found[0], key)}
            for key, path in paths.items()
        ]
        source = {**source, "valuesFrom": values}
    return [
        delegation.server(view, GRAFANA_OPERATOR, server, marks),
        build.child(view, monitoring.DATASOURCE, name, {"spec": source}),
        *(
            build.child(view, monitoring.DASHBOARD, each, {"spec": {**ours, "configMapRef": place}})
            for each, place in dashboards.items()
        ),
    ]
