"""Prometheus and Grafana are two components, which succeed or fail apart."""

from collections.abc import Iterable, Mapping
from typing import Never

import aiohttp

from services.monitoring.planning import delegation, grafana, prometheus
from services.monitoring.planning.delegation import (
    GRAFANA_OPERATOR,
    PROMETHEUS_OPERATOR,
    Operator,
)
from services.monitoring.planning.snapshot import Snapshot
from shared.api import kinds, monitoring
from shared.api.objects import Obj
from shared.api.steps import Plan
from shared.kube.client import Kube
from shared.kube.errors import NotFound
from shared.runtime.component import COMPONENT_KINDS, Check, ComponentController, url_of
from shared.workloads.view import View

_KINDS = tuple(kind for kind in COMPONENT_KINDS if kind not in (kinds.KEYSPACE, kinds.ROLE))


class PrometheusController(ComponentController[Snapshot, Never]):
    component = "prometheus"
    watches = (*_KINDS, *monitoring.ACCESS_KINDS, *PROMETHEUS_OPERATOR.kinds)
    defaults = prometheus.DEFAULTS

    def checks(self, pod: Obj) -> Iterable[Check]:
        return (Check(prometheus.PORT, prometheus.READY_PATH),)

    async def observe(self, owner: Obj) -> Snapshot:
        view = await self.view(owner)
        exist = await _crds_exist(self.context.kube, view, PROMETHEUS_OPERATOR)
        healthy = view.healthy_pods
        if not healthy:
            return Snapshot(view, exist)
        # One failure may be a blip.
        up = await self._scraped(healthy[0]) or await self._scraped(healthy[-1])
        return Snapshot(view, exist, up)

    def plan(self, snapshot: Snapshot) -> Plan[Never]:
        return prometheus.plan(snapshot)

    async def _scraped(self, pod: Obj) -> Mapping[str, bool] | None:
        """Not from /api/v1/targets, which repeats every annotation of every pod."""
        url = url_of(pod, prometheus.PORT) / "api/v1/query" % {"query": "max by (pod) (up)"}
        try:
            async with self.session.get(url, allow_redirects=False) as response:
                found = (await response.json())["data"]["result"]
            return {each["metric"].get("pod", ""): each["value"][1] == "1" for each in found}
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            return None


class GrafanaController(ComponentController[Snapshot, Never]):
    component = "grafana"
    watches = (*_KINDS, *GRAFANA_OPERATOR.kinds)
    defaults = grafana.DEFAULTS

    def checks(self, pod: Obj) -> Iterable[Check]:
        # It needs no login: ours may have been changed since, and failed ones lock the account.
        return (Check(grafana.PORT, grafana.HEALTH_PATH),)

    async def observe(self, owner: Obj) -> Snapshot:
        view = await self.view(owner)
        exist = await _crds_exist(self.context.kube, view, GRAFANA_OPERATOR)
        return Snapshot(view, exist)

    def plan(self, snapshot: Snapshot) -> Plan[Never]:
        return grafana.plan(snapshot)


async def _crds_exist(kube: Kube, view: View, operator: Operator) -> bool:
    """Any failure but a 404 is raised, since a guess would settle the choice for good."""
    if not view.active or delegation.settled_choice(view, operator) is not None:
        return False
    try:
        group = await kube.request("GET", f"/apis/{operator.kinds[0].api_version}")
    except NotFound:
        return False
    return {kind.plural for kind in operator.kinds} <= {each["name"] for each in group["resources"]}
