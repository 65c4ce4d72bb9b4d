"""What users do. Each workload is one action, and begins where the one before it ended."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from shared.api import drills, kinds, names
from shared.api.backup_record import catalog_name, read_catalog
from shared.api.objects import (
    condition_of,
    generation_of,
    has_condition,
    is_deleting,
    name_of,
    uid_of,
)
from shared.api.record import read_record
from shared.api.windows import exactly
from tests.faults import adopting, joining, sites
from tests.faults.site import MACHINE_CLASS, Site
from tests.support import medusa
from tests.support.cluster import datacenter
from tests.support.machines import Fleet
from tests.support.waiting import eventually

ANY_NUMBER = 99
SECOND = datacenter("dc2", 1, rebuild={"keyspaces": {"shop": 1}})
ITEMS = {"keyspace": "shop", "table": "items", "replace": True}
ARCHIVING = {"medusa": {"enabled": True, "pointInTime": {"enabled": True}}}
LEAP_DAY = {"name": "rare", "cron": "0 0 29 2 *"}
COPY = "staging"


def _nothing(_: Site) -> None:
    pass


def _current(site: Site, kind=kinds.K8SSANDRA, name="demo"):
    """The resource, if its status speaks of its spec."""
    obj = site.history.get(kind, name) or {}
    return (
        obj if obj and obj.get("status", {}).get("observedGeneration") == generation_of(obj) else {}
    )


def is_idle(site: Site, name: str = "demo") -> bool:
    stored = site.history.get(kinds.CONFIG_MAP, names.record_name(name))
    if not (stored and _current(site, name=name).get("status", {}).get("ready")):
        return False
    try:
        record = read_record(stored)
    except ValueError:  # someone has spoiled it, and the status has yet to say so
        return False
    return not (record.foremost_operation or record.maintenance)


def sites_are_idle(*clusters: str) -> Callable[[Site], bool]:
    return lambda site: all(is_idle(site, c) and sites.has_let_go(site, c) for c in clusters)


def is_stalled(site: Site) -> bool:
    return has_condition(_current(site), "Stalled")


def is_gone(site: Site) -> bool:
    """Kubernetes collects claims and other children in its own time, some after the last pod."""
    if any(map(site.history.all, (kinds.K8SSANDRA, kinds.STATEFUL_SET, kinds.POD))):
        return False
    left = site.history.objects.copy().values()
    owners = {ref["uid"] for each in left for ref in each["metadata"].get("ownerReferences", ())}
    return owners <= set(map(uid_of, left)) and not any(map(is_deleting, left))


def has_succeeded(kind) -> Callable[[Site], bool]:
    def check(site: Site) -> bool:
        phases = {each.get("status", {}).get("phase") for each in site.history.all(kind)}
        return phases == {"Succeeded"} and is_idle(site)

    return check


def is_backed_up(site: Site) -> bool:
    """The listing that follows a backup writes the catalog once more, after its status."""
    catalog = read_catalog(site.history.get(kinds.CONFIG_MAP, catalog_name("demo")))
    is_listed = catalog and catalog.backups and not any(each.fault for each in catalog.backups)
    return bool(is_listed) and has_succeeded(kinds.RING_BACKUP)(site)


def has_windows(count: int) -> Callable[[Site], bool]:
    """The last of which still grows, from a backup that Ringkeeper has made for it."""

    def check(site: Site) -> bool:
        found = _current(site).get("status", {}).get("backups", {}).get("recoverable", ())
        is_open = len(found) == count and "until" not in found[-1]
        return is_open and has_succeeded(kinds.RING_BACKUP)(site)

    return check


def _drills(site: Site) -> drills.DrillRecord:
    return drills.read_drills(site.history.get(kinds.CONFIG_MAP, drills.record_name("demo")))


def has_drilled(site: Site) -> bool:
    """Whether it passed is in the record, which is compared with the clean run's."""
    record = _drills(site)
    return bool(record.proof or record.failure) and not record.run and is_idle(site)


def machines_are_ready(site: Site) -> bool:
    ready = condition_of(_current(site, kinds.MACHINE_DEPLOYMENT, "workers"), "Ready")
    return bool(ready and ready["status"] == "True")


@dataclass(frozen=True)
class Workload:
    name: str
    act: Callable[[Site], object]
    is_done: Callable[[Site], bool] = is_idle
    prepare: Callable[[Site], object] = _nothing  # before any fault is armed
    most_down: int = 1
    discards_data: bool = False
    has_fresh_twin: bool = True  # its spec, deployed fresh, must give the same objects
    undoes_last: bool = False  # it must end as the workload before it began
    rows: range | None = None  # what the table must hold at its end
    rows_in: str = "demo"
    is_setup: bool = False  # it has no fault points


@dataclass(frozen=True)
class Story:
    name: str
    controllers: tuple[str, ...]
    workloads: tuple[Workload, ...]
    is_sampled: bool = True  # by `make test-long`, which has no time for more


def request(kind, name, **spec):
    obj = {"metadata": {"name": name}, "spec": {"cluster": "demo", **spec}}
    return lambda site: site.kube.create(kind, obj, site.namespace)


def edit(*datacenters, **changes):
    return lambda site: site.cluster.edit(*datacenters, **changes)


def _create(**spec):
    return lambda site: site.cluster.create(spec=spec)


def _delete(site: Site) -> None:
    site.kube.delete(kinds.K8SSANDRA, "demo", site.namespace)


def concurrent_reads(value):
    return edit(config={"cassandraYaml": {"concurrent_reads": value}})


def _apply_again(site: Site) -> None:
    site.cluster.create(config={"cassandraYaml": {"concurrent_reads": 48}})


def _fill(site: Site) -> None:
    medusa.create_table(site.cluster, "shop", 2)
    medusa.write(site.cluster, "shop", range(5))


def _spoil(site: Site) -> None:
    site.cluster.cql("TRUNCATE shop.items", "DELETE FROM shop.items WHERE id = 1")
    medusa.write(site.cluster, "shop", range(5, 8))


def _make_a_mistake(site: Site) -> None:
    """The table is newer than the base backup."""
    _fill(site)
    site.moment = exactly(datetime.now(UTC))
    site.cluster.cql("DELETE FROM shop.items WHERE id = 1")
    medusa.write(site.cluster, "shop", range(5, 8))


def _go_back(site: Site) -> None:
    request(kinds.RING_RESTORE, "back", pointInTime=site.moment)(site)


def _bring_a_turn(site: Site) -> None:
    """In place of waiting for the clock: the drill was last served before a leap day."""
    record = _drills(site)
    served = {
        name: each.copy_with(until=each.until - timedelta(days=8 * 366))
        for name, each in record.served.items()
    }
    data = {drills.DATA_KEY: record.copy_with(served=served).encode()}
    site.kube.patch(kinds.CONFIG_MAP, drills.record_name("demo"), {"data": data}, site.namespace)


def _make_a_copy(site: Site) -> None:
    copy = replace(site.cluster, name=COPY)
    copy.create(datacenter("test", 1), spec=medusa.ENABLED, restoreFrom={"backup": "monday"})


def _fleet(site: Site) -> Fleet:
    return Fleet(site.kube, site.namespace)


def _make_machines(site: Site) -> None:
    machine_class = {"metadata": {"name": MACHINE_CLASS}, "spec": {"provider": "lab"}}
    site.kube.create(kinds.MACHINE_CLASS, machine_class, site.namespace)
    _fleet(site).create(2)


def _occupy_machines(site: Site) -> None:
    for machine in _fleet(site).machines().values():
        _fleet(site).run_pod(machine, name := name_of(machine.obj))
        # A witness that is still finding its way back would count the pod as the workload's.
        eventually(partial(site.history.get, kinds.POD, name))


RING = ("cassandra", "aggregator")
_ALL_GO = {"is_done": is_gone, "most_down": ANY_NUMBER, "has_fresh_twin": False}
_SHARED = {"most_down": 0, "has_fresh_twin": False}
_BOTH_IDLE = sites_are_idle(sites.WEST, sites.EAST)
SETUP = {"is_setup": True, "has_fresh_twin": False}

STORIES = (
    Story(
        "adopt",
        RING,
        (
            Workload(
                "take-back",
                lambda site: adopting.adopt(site, "--take-back"),
                partial(adopting.has_ended, adopted=False),
                prepare=adopting.move_one_member,
                has_fresh_twin=False,
            ),
            Workload(
                "adopt",
                adopting.adopt,
                lambda site: adopting.has_ended(site, adopted=True) and is_idle(site),
                has_fresh_twin=False,
            ),
        ),
        is_sampled=False,
    ),
    Story(
        "join",
        RING,
        (
            Workload(
                "join",
                joining.join,
                prepare=joining.prepare_old_ring,
                most_down=0,
                has_fresh_twin=False,
            ),
            Workload(
                "take-over",
                joining.take_over,
                prepare=joining.retire_old_ring,
                most_down=0,
                has_fresh_twin=False,
            ),
        ),
        is_sampled=False,
    ),
    Story(
        "sites",
        RING,
        (
            Workload("first-site", sites.form_ring, most_down=ANY_NUMBER, **SETUP),
            Workload("share", sites.share, sites_are_idle(sites.WEST), **_SHARED),
            Workload("second-site", sites.join, _BOTH_IDLE, **_SHARED),
            Workload("take-turns", sites.grow_both, _BOTH_IDLE, **_SHARED),
        ),
        is_sampled=False,
    ),
    Story(
        "ring",
        RING,
        (
            Workload("create", _create(deletionPolicy="Delete"), most_down=ANY_NUMBER),
            Workload("delete", _delete, discards_data=True, **_ALL_GO),
            Workload("recreate", _create(), most_down=ANY_NUMBER),
            Workload(
                "add-datacenter",
                edit(datacenter(), SECOND),
                prepare=lambda site: site.cluster.keyspace(dc1=3),
            ),
            Workload(
                "remove-datacenter",
                edit(datacenter()),
                prepare=lambda site: site.cluster.keyspace(verb="ALTER", dc1=3),
            ),
            Workload("grow", edit(datacenter(size=4))),
            Workload("shrink", edit(datacenter(size=3))),
            Workload(
                "replace",
                request(kinds.RING_TASK, "replace", type="replace", pod="demo-dc1-rack1-1"),
                has_succeeded(kinds.RING_TASK),
            ),
            Workload("roll", concurrent_reads(48)),
            Workload("bad-spec", concurrent_reads(1), is_stalled, has_fresh_twin=False),
            Workload("roll-back", concurrent_reads(48), undoes_last=True),
            Workload("delete-retaining", _delete, **_ALL_GO),
            Workload("apply-again", _apply_again, most_down=ANY_NUMBER),
        ),
    ),
    Story(
        "backups",
        (*RING, "medusa"),
        (
            Workload(
                "a ring with Medusa",
                lambda site: site.cluster.create(datacenter(size=2), spec=medusa.ENABLED),
                most_down=ANY_NUMBER,
                is_setup=True,
            ),
            Workload(
                "backup",
                request(kinds.RING_BACKUP, "monday"),
                is_backed_up,
                prepare=_fill,
                most_down=0,
            ),
            Workload(
                "restore",
                request(kinds.RING_RESTORE, "back", backup="monday"),
                has_succeeded(kinds.RING_RESTORE),
                prepare=lambda site: medusa.write(site.cluster, "shop", range(5, 8)),
                most_down=ANY_NUMBER,
                rows=range(5),
            ),
            Workload(
                "restore-table",
                request(kinds.RING_RESTORE, "items", backup="monday", tables=[ITEMS]),
                has_succeeded(kinds.RING_RESTORE),
                prepare=_spoil,
                most_down=0,
                rows=range(5),
            ),
        ),
    ),
    Story(
        "point-in-time",
        (*RING, "medusa"),
        (
            Workload(
                "a ring that archives",
                lambda site: site.cluster.create(datacenter(size=2), spec=ARCHIVING),
                has_windows(1),
                most_down=ANY_NUMBER,
                **SETUP,
            ),
            Workload(
                "restore-at",
                _go_back,
                lambda site: has_succeeded(kinds.RING_RESTORE)(site) and has_windows(2)(site),
                prepare=_make_a_mistake,
                most_down=ANY_NUMBER,
                has_fresh_twin=False,
                rows=range(5),
            ),
        ),
        is_sampled=False,
    ),
    Story(
        "recovery",
        (*RING, "medusa"),
        (
            Workload(
                "a ring with a drill",
                lambda site: site.cluster.create(
                    datacenter(size=2), spec={"medusa": {"enabled": True, "drills": [LEAP_DAY]}}
                ),
                lambda site: is_idle(site) and bool(_drills(site).served),
                most_down=ANY_NUMBER,
                **SETUP,
            ),
            Workload(
                "its backup",
                request(kinds.RING_BACKUP, "monday"),
                is_backed_up,
                prepare=_fill,
                **SETUP,
            ),
            Workload(
                "drill",
                _bring_a_turn,
                has_drilled,
                prepare=lambda site: medusa.write(site.cluster, "shop", range(5, 8)),
                most_down=ANY_NUMBER,
                discards_data=True,
                has_fresh_twin=False,
                rows=range(8),
            ),
            Workload("a third member", edit(datacenter(size=3)), **SETUP),
            Workload(
                "restore-resized",
                request(kinds.RING_RESTORE, "back", backup="monday"),
                has_succeeded(kinds.RING_RESTORE),
                prepare=_spoil,
                most_down=0,
                has_fresh_twin=False,
                rows=range(5),
            ),
            Workload(
                "restore-copy",
                _make_a_copy,
                lambda site: is_idle(site) and is_idle(site, COPY),
                most_down=ANY_NUMBER,
                has_fresh_twin=False,
                rows=range(5),
                rows_in=COPY,
            ),
        ),
        is_sampled=False,
    ),
    Story(
        "machines",
        ("machine-scaler",),
        (
            Workload(
                "two machines",
                _make_machines,
                machines_are_ready,
                has_fresh_twin=False,
                is_setup=True,
            ),
            Workload(
                "machines-down",
                lambda site: _fleet(site).scale(1),
                machines_are_ready,
                prepare=_occupy_machines,
                has_fresh_twin=False,
            ),
            Workload(
                "machines-up",
                lambda site: _fleet(site).scale(2),
                machines_are_ready,
                has_fresh_twin=False,
            ),
        ),
    ),
)
