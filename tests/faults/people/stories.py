"""The clusters that people and platforms meddle with, at rest and at work."""

from dataclasses import replace

from shared.api import kinds, machines, monitoring
from shared.api.medusa import NETWORK_POLICY
from shared.api.services import SERVICES
from tests.faults import workloads
from tests.faults.site import Site
from tests.faults.witness import WATCHED
from tests.faults.workloads import (
    ANY_NUMBER,
    SETUP,
    Story,
    Workload,
    is_backed_up,
    is_idle,
    machines_are_ready,
    request,
)
from tests.support import data, medusa
from tests.support.cluster import datacenter, racks
from tests.support.machines import Fleet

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


def _create(spec: dict | None = None, **cassandra):
    def create(site: Site) -> None:
        for number in range(_NODES):
            add_node(site, f"{site.namespace}-node-{number}")
        placed = {
            "nodeSelector": {machines.INVENTORY: site.namespace},
            "tolerations": [{"key": _PRIVATE, "operator": "Exists"}],
        }
        dc1 = datacenter(racks=racks("a", "b", "c"))
        site.cluster.create(
            dc1, spec=spec, podTemplate={"spec": placed}, antiAffinity="Required", **cassandra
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


def _switch(*, enabled: bool):
    spec = {name: each | {"enabled": enabled} for name, each in _EVERYTHING.items()}
    return lambda site: site.kube.patch(kinds.K8SSANDRA, "demo", {"spec": spec}, site.namespace)


def _has_everything(site: Site) -> bool:
    managed = (*site.history.all(kinds.KEYSPACE), *site.history.all(kinds.ROLE))
    return is_idle(site) and all(
        each.get("status", {}).get("reason") == "Ready" for each in managed
    )


def _make_fleet(site: Site) -> None:
    _of("machines").workloads[0].act(site)
    Fleet(site.kube, site.namespace).edit_template(healthTimeout="10s")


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
FLEET = Story("fleet", ("machine-scaler",), (Workload("fleet", _make_fleet, machines_are_ready),))
# For the harness's own tests, which have no time for the components.
RING_ALONE = Story(
    "ring",
    workloads.RING,
    (Workload("its ring", _create()), Workload("ring", _fill, rows=ROWS)),
)
AT_REST = (WHOLE, FLEET)

# The ring's own operations are enumerated on a model, in tests.faults.model.
AT_WORK = (
    Story(
        "components",
        WHOLE.controllers,
        (
            Workload("a ring for them", _create(version="4.0.17"), **SETUP, most_down=ANY_NUMBER),
            _work("turn-on", _switch(enabled=True), prepare=_fill),
            _work("turn-off", _switch(enabled=False)),
        ),
    ),
    Story(
        "tables",
        _of("backups").controllers,
        (
            Workload("a ring with rows", _create(medusa.ENABLED), **SETUP, most_down=ANY_NUMBER),
            _work(
                "backup",
                request(kinds.RING_BACKUP, "monday"),
                is_backed_up,
                prepare=_fill,
                most_down=0,
            ),
            replace(_of("backups").workloads[-1], has_fresh_twin=False),
        ),
    ),
    _of("machines"),
)
