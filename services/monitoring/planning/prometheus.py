"""One Prometheus for each cluster. Its volume and its Service are the same whoever runs it."""

import re
from collections.abc import Iterator
from typing import Any, Never

import yaml

from services.monitoring.planning import coverage, delegation, existing, login, scraping
from services.monitoring.planning.delegation import PROMETHEUS_OPERATOR
from services.monitoring.planning.snapshot import Snapshot
from shared.api import kinds, labels, monitoring
from shared.api.merging import overlay
from shared.api.objects import Obj
from shared.api.quantity import MIB, amount
from shared.api.report import Report
from shared.api.steps import Plan
from shared.workloads import build, containers, intent, kept_pods, reports
from shared.workloads.build import Child
from shared.workloads.view import View

PORT = login.PORT
READY_PATH = "/-/ready"
DEFAULTS = {
    "image": monitoring.PROMETHEUS_IMAGE,
    "cpu": "100m",
    "memory": "256Mi",
    "storage": "10Gi",
    "retention": "15d",
    "scrapeSeconds": "15",
}

_USER = 65534
_CONFIG_DIR = "/etc/prometheus"
_DATA_DIR = "/prometheus"
_ON_LOOPBACK = f"--web.listen-address={login.LOOPBACK}"
_RELOAD_FLAG_SINCE = (3, 13)  # which warns that the feature of the same meaning is deprecated
_FULLEST_PERCENT = 80  # of the volume; compaction needs the rest


def plan(snapshot: Snapshot) -> Plan[Never]:
    return delegation.plan(snapshot, PROMETHEUS_OPERATOR, _wanted)


def _wanted(snapshot: Snapshot, delegates: bool) -> tuple[list[Child], Report]:
    view, spec = snapshot.view, snapshot.view.spec.prometheus
    if spec.existing:
        return existing.wanted(snapshot, delegates)
    render = _delegated if delegates else _plain
    workload, current = render(view, None), login.lacking(view)
    # One of an earlier release, without a login, gets it when its pod is replaced anyway.
    is_unchanged = current and intent.same_intent(current, _intent_holder(workload[-1]))
    is_upgraded = current and is_unchanged and not login.was_declined(current)
    kept = kept_pods.find(view) if spec.login and is_upgraded else None
    if spec.login and not kept:
        if danger := next(open_ports(spec.pod_template), None):
            raise delegation.InvalidSpec(f"prometheus.podTemplate: {danger}.")
        workload = render(view, snapshot.helper_image)
    if delegates:
        problem = delegation.objection(view, PROMETHEUS_OPERATOR, Reconciled=False)
        problem = problem or delegation.problem(view, PROMETHEUS_OPERATOR, workload)
    else:
        problem = reports.workload_problem(view, workload)
    if spec.login and snapshot.login_problem:
        problem = reports.stalled("CredentialsUnusable", snapshot.login_problem)
    service = build.service(view, view.name(), {"http": PORT})
    front = login.front(view, snapshot.helper_image) if kept and spec.ingress.enabled else []
    wanted = [
        *_access(view),
        *(login.secrets(view) if spec.login else ()),
        build.claim(view, view.name(), _size(view), spec.storage.storage_class_name),
        *workload,
        kept_pods.with_note(service, kept) if kept else service,
        *front,
        *build.ingress(view, spec.ingress, {"/": (front[-1].name if front else view.name(), PORT)}),
    ]
    report = problem or coverage.report(view, snapshot.up, _seconds(view))
    return wanted, report.copy_with(warnings=(login.waits_for_restart(view, kept),) if kept else ())


def _intent_holder(workload: Child) -> Obj:
    return workload.obj["spec"]["template"] if workload.kind == kinds.DEPLOYMENT else workload.obj


def open_ports(template: Obj) -> Iterator[str]:
    """What the user's overlay would open without a login."""
    for each in _overlays(template):
        if "args" in each and _ON_LOOPBACK not in str(each["args"]):
            yield f"its args would put Prometheus in front of the login; add {_ON_LOOPBACK}"


def _overlays(template: Obj) -> Iterator[Obj]:
    """What the user's `podTemplate`, which may have any shape, says of the server's container."""
    spec = template.get("spec")
    found = spec.get("containers") if isinstance(spec, dict) else None
    for each in found if isinstance(found, list) else ():
        if isinstance(each, dict) and each.get("name") == "prometheus":
            yield each


def _access(view: View) -> list[Child]:
    """Discovery needs the pods of this namespace, and nothing else."""
    name = view.name()
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": view.namespace}],
    }
    return [
        build.child(view, monitoring.SERVICE_ACCOUNT, name, {}),
        build.child(view, monitoring.RBAC_ROLE, name, {"rules": [rule]}),
        build.child(view, monitoring.ROLE_BINDING, name, binding),
    ]


def _plain(view: View, proxy: str | None) -> list[Child]:
    """`proxy` is the image of the login's proxy, or None for no login."""
    spec, name = view.spec.prometheus, view.name()
    data = {
        "prometheus.yml": scraping.config_file(view, _seconds(view)),
        scraping.ALERTS_FILE: scraping.ALERTS,
    }
    main = containers.container(
        "prometheus",
        _image(view),
        args=(
            f"--config.file={_CONFIG_DIR}/prometheus.yml",
            f"--storage.tsdb.path={_DATA_DIR}",
            f"--storage.tsdb.retention.time={_retention(view)}",
            f"--storage.tsdb.retention.size={_most_stored(view)}",
            _reload_flag(view),  # so that a new release's alerts arrive without a restart
            *([_ON_LOOPBACK] if proxy is not None else ()),
        ),
        ports={"http": PORT},
        mounts={_CONFIG_DIR: "settings", _DATA_DIR: "data"},
        resources=delegation.resources(view, spec),
        ready=(PORT, READY_PATH) if proxy is None else None,  # the proxy's probe passes through
    )
    deployment = build.deployment(
        view,
        name,
        [main],
        user=_USER,
        settings=_settings(view, proxy),
        volumes=[containers.config_volume("settings", name), containers.claim_volume("data", name)],
        pod_spec={
            "serviceAccountName": name,
            "automountServiceAccountToken": True,
            **(login.pod_spec(view, proxy) if proxy is not None else {}),
        },
        pod_template=spec.pod_template,
    )
    return [build.config_map(view, name, data), deployment]


def _reload_flag(view: View) -> str:
    """An unknown flag is fatal and an unknown feature is not, so only a known release gets it."""
    overlaid = (each.get("image") for each in _overlays(view.spec.prometheus.pod_template))
    release = re.search(r":v(\d+)\.(\d+)", str(next(filter(None, overlaid), _image(view))))
    if release and (int(release[1]), int(release[2])) >= _RELOAD_FLAG_SINCE:
        return "--config.auto-reload"
    return "--enable-feature=auto-reload-config"


def _delegated(view: View, proxy: str | None) -> list[Child]:
    spec, name, image = view.spec.prometheus, view.name(), _image(view)
    ours = {"matchLabels": labels.component_selector(view.cluster, view.component)}
    release = re.search(r":(v\d+\.\d+\.\d+)", image)
    receivers = yaml.safe_dump(scraping.alertmanagers(view))
    secret = build.secret(view, view.name("alerting"), {"config": receivers}, revision=receivers)
    body: dict[str, Any] = {
        "image": image,
        "version": release and release[1],  # the operator chooses flags by it
        "replicas": 1,
        "serviceAccountName": name,
        "podMonitorSelector": ours,
        "ruleSelector": ours,
        "externalLabels": scraping.identity(view),
        "scrapeInterval": f"{_seconds(view)}s",
        "evaluationInterval": f"{_seconds(view)}s",
        "retention": _retention(view),
        "retentionSize": _most_stored(view),
        "additionalAlertManagerConfigs": {"name": secret.name, "key": "config"},
        "resources": delegation.resources(view, spec).wire(),
        "securityContext": containers.pod_security(_USER),
        # In place of `storage`, whose claim could neither grow nor follow the deletionPolicy.
        "volumes": [containers.claim_volume("data", name)],
        "containers": [
            {"name": "prometheus", "volumeMounts": [{"name": "data", "mountPath": _DATA_DIR}]}
        ],
    }
    if proxy is not None:
        body = overlay(body, {**login.pod_spec(view, proxy), "listenLocal": True})
    # The resource has a pod's fields under the same names.
    body = overlay(view.for_platform(overlay({}, body)), spec.pod_template.get("spec") or {})
    marks = delegation.pod_marks(view, spec, _settings(view, proxy))
    body["podMetadata"] = overlay(spec.pod_template.get("metadata") or {}, marks)
    return [
        secret,
        *(scraping.pod_monitor(view, component) for component in scraping.PATHS),
        build.child(view, monitoring.PROMETHEUS_RULE, name, {"spec": scraping.ALERT_GROUPS}),
        delegation.server(view, PROMETHEUS_OPERATOR, body, marks),
    ]


def _settings(view: View, proxy: str | None) -> Obj:
    is_kept = view.spec.prometheus.login and proxy is None
    return {
        **({} if is_kept else {login.SETTING: proxy is not None}),
        "retention": _retention(view),
        "mostStored": _most_stored(view),
        "scrapeSeconds": _seconds(view),
        "alertmanagers": sorted(view.spec.prometheus.alertmanagers),
    }


def _image(view: View) -> str:
    return view.spec.prometheus.image or view.pinned["image"]


def _seconds(view: View) -> int:
    return view.spec.prometheus.scrape_seconds or int(view.pinned["scrapeSeconds"])


def _retention(view: View) -> str:
    return view.spec.prometheus.retention or view.pinned["retention"]


def _size(view: View) -> str:
    return view.spec.prometheus.storage.size or view.pinned["storage"]


def _most_stored(view: View) -> str:
    """A lower size in the spec throws no samples away, and a higher one counts once it is real."""
    room, claim = amount(_size(view)), view.get(kinds.CLAIM, view.name()) or {}
    if capacity := (claim.get("status") or {}).get("capacity", {}).get("storage"):
        held = amount(claim["spec"]["resources"]["requests"]["storage"])
        room = min(max(held, amount(_size(view))), amount(capacity))
    return f"{max(1, room * _FULLEST_PERCENT // (100 * MIB))}MB"
