"""The clusters that people and platforms meddle with, at rest and at work."""

from dataclasses import replace

from shared.api import kinds, machines, monitoring
from shared.api.medusa import NETWORK_POLICY
from shared.api.objects import labels_of
from shared.api.services import SERVICES
from tests.faults import workloads
from tests.faults.site import Site
from tests.faults.witness import WATCHED
from tests.faults.workloads import (
    ANY_NUMBER,
    RING,
    SETUP,
    Story,
    Workload,
    concurrent_reads,
    edit,
    has_succeeded,
    is_backed_up,
    is_idle,
    request,
)
from tests.support import data, medusa
from tests.support.cluster import datacenter, racks

KINDS = (*WATCHED, kinds.INGRESS, NETWORK_POLICY, *monitoring.ACCESS_KINDS)
ROWS = range(5)
_NODES = 6
_PRIVATE = "test/private"
_EVERYTHING = {
    "reaper": {"enabled": True},
    "stargate": {"enabled": True},
    "medusa": {"enabled": True, "schedules": [workloads.LEAP_DAY]},
    "prometheus": {"enabled": True},
    "grafana": {"enabled": True, "ingress": {"enabled": True}},
}


def add_node(site: Site, name: str) -> None:
    """No other namespace's pod runs on it, so it can be lost alone."""
    own = {machines.INVENTORY: site.namespace}
    site.ground.witness.inventories[site.namespace] = site.namespace
    site.ground.lab.add_node(name, own, taints=[f"{_PRIVATE}=yes:NoSchedule"])


def is_private(site: Site, node: dict) -> bool:
    return labels_of(node).get(machines.INVENTORY) == site.namespace


def _dc1(size: int = 3) -> dict:
    return datacenter(size=size, racks=racks("a", "b", "c"))


def _create(spec: dict | None = None, **cassandra):
    def create(site: Site) -> None:
        for number in range(_NODES):
            add_node(site, f"{site.namespace}-node-{number}")
        placed = {
            "nodeSelector": {machines.INVENTORY: site.namespace},
            "tolerations": [{"key": _PRIVATE, "operator": "Exists"}],
        }
        site.cluster.create(
            _dc1(), spec=spec, podTemplate={"spec": placed}, antiAffinity="Required", **cassandra
        )

    return create


def _fill(site: Site) -> None:
    medusa.create_table(site.cluster, "shop", 3)
    medusa.write(site.cluster, "shop", ROWS)


def _make_requests(site: Site) -> None:
    data.put_password(site.cluster, "app-login", "first")
    data.keyspace(site.cluster, "orders")
    data.role(site.cluster, "app", secretRef={"name": "app-login"})
    request(kinds.RING_TASK, "flush", type="flush")(site)


def _has_everything(site: Site) -> bool:
    managed = (*site.history.all(kinds.KEYSPACE), *site.history.all(kinds.ROLE))
    return is_idle(site) and all(
        each.get("status", {}).get("reason") == "Ready" for each in managed
    )


def _of(name: str) -> Story:
    return next(each for each in workloads.STORIES if each.name == name)


def _work(name: str, act, is_done=is_idle, **more) -> Workload:
    return Workload(name, act, is_done, has_fresh_twin=False, rows=ROWS, **more)


# The last workload of each says when the cluster is at rest, and names its points.
WHOLE = Story(
    "whole",
    tuple(each for each in SERVICES if each not in ("watcher", "machine-scaler")),
    (
        Workload("its ring", _create(_EVERYTHING, version="4.0.17", tls={"enabled": True})),
        Workload("its backup", request(kinds.RING_BACKUP, "monday"), is_backed_up, _fill),
        Workload("whole", _make_requests, _has_everything, rows=ROWS),
    ),
)
FLEET = replace(
    _of("machines"), name="fleet", workloads=(replace(_of("machines").workloads[0], name="fleet"),)
)
AT_REST = (WHOLE, FLEET)

AT_WORK = (
    Story(
        "racks",
        RING,
        (
            Workload("form", _create(), most_down=ANY_NUMBER, has_fresh_twin=False),
            Workload("its rows", _fill, **SETUP),
            _work("roll", concurrent_reads(48)),
            _work("grow", edit(_dc1(4))),
            _work("shrink", edit(_dc1(3))),
            _work(
                "replace",
                request(kinds.RING_TASK, "replace", type="replace", pod="demo-dc1-b-0"),
                has_succeeded(kinds.RING_TASK),
            ),
            _work("add-datacenter", edit(_dc1(), workloads.SECOND)),
            _work(
                "remove-datacenter",
                edit(_dc1()),
                prepare=lambda site: site.cluster.keyspace(verb="ALTER", dc1=3),
            ),
        ),
    ),
    _of("backups"),
    _of("machines"),
)
