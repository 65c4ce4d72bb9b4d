"""Whether grafana-operator has sent the dashboards and the data source to a running Grafana.

One that it cannot even try to send, for want of a login or a Secret, has no `Synchronized`
condition at all. So only a true one counts.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from services.monitoring.planning import delegation
from services.monitoring.planning.delegation import GRAFANA_OPERATOR
from shared.api import monitoring
from shared.api.objects import condition_of
from shared.api.report import Report
from shared.workloads import reports
from shared.workloads.build import Child
from shared.workloads.view import View

_SENT = {
    monitoring.DATASOURCE: "DatasourceSynchronized",
    monitoring.DASHBOARD: "DashboardSynchronized",
}
# The operator's login fails while Grafana starts, and it waits up to two minutes to try again.
_PATIENCE = timedelta(minutes=3)


def problem(view: View, wanted: Iterable[Child]) -> Report | None:
    failures = dict.fromkeys(_SENT.values(), False)
    if objection := delegation.objection(view, GRAFANA_OPERATOR, InvalidSpec=True, **failures):
        return objection
    for each in wanted:
        current = view.get(each.kind, each.name) or {}
        if each.kind in _SENT and not delegation.current_condition(current, _SENT[each.kind], True):
            message = f"Waiting for {GRAFANA_OPERATOR.name} to send {each.kind.name} {each.name}."
            return _failed_login(view) or reports.waiting("WaitingForOperator", message)
    return None


def _failed_login(view: View) -> Report | None:
    server = view.get(monitoring.GRAFANA, delegation.server_name(view)) or {}
    said = (server.get("status") or {}).get("lastMessage")
    readiness = (condition_of(pod, "Ready") or {} for pod in view.healthy_pods)
    ready_since = [datetime.fromisoformat(each["lastTransitionTime"]) for each in readiness]
    if not said or view.now - max(ready_since, default=view.now) < _PATIENCE:
        return None
    advice = f"It must reach Grafana, and Secret {view.name('admin')} must hold Grafana's password."
    return delegation.failing(GRAFANA_OPERATOR, monitoring.GRAFANA, server, f"{said}. {advice}")
