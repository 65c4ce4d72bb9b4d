"""What surrounds the resource whose fields are tried. A scene serves many fields in turn."""

import base64
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from services.cassandra.tls import certificates
from services.lab.client import STORAGE_CLASS
from services.lab.provisioner import DEFAULT_CLASS
from services.machine_scaler.providers.cluster_api import CLUSTER, MACHINE
from shared.api import kinds, names
from shared.api.kinds import Kind
from shared.api.objects import name_of
from shared.api.windows import exactly
from shared.workloads.pods import is_ready
from tests.faults import joining, workloads
from tests.faults.people.fields.values import Late
from tests.faults.site import Site
from tests.support import crds, machines, machines_cluster_api, medusa
from tests.support.cluster import datacenter, manifest, racks
from tests.support.outside import Balancers
from tests.support.reaper import Reaper, pods_of

RING = ("cassandra", "aggregator")
SCALER = ("machine-scaler",)
OFFSITE = {"provider": "s3", "bucket": "offsite", "prefix": "one", "secretRef": {"name": "s3"}}
Preparation = Callable[[Site, ExitStack], object]


@dataclass(frozen=True)
class Scene:
    kind: Kind
    spec: Mapping  # of the subject, before a field is set
    services: Sequence[str] = RING
    before: Sequence[Preparation] = ()  # the subject exists
    after: Sequence[Preparation] = ()
    name: str = "demo"
    # The spec of a Machine for a class of this name. Only that shows whether the class works.
    user: Callable[[str], Mapping] | None = None
    facts: Callable[[Site], Iterable[str]] = lambda _: ()  # that no watched object shows
    is_exclusive: bool = False  # it changes the whole lab, so one site has all its fields


def watch_nodes(site: Site, machine_class: str) -> None:
    pool = names.machine_pool(site.namespace, machine_class)
    site.ground.witness.inventories[pool] = site.namespace


def old_seed(site: Site) -> str:
    return site.simulator.ring().member(joining.OLD).address


def a_moment_ago(site: Site) -> str:
    site.cluster.until(lambda: workloads.has_windows(1)(site))
    medusa.write(site.cluster, "shop", range(5))
    return exactly(datetime.now(UTC))


def furnish(site: Site) -> None:
    """The Secrets and classes that good values name."""
    kube = site.kube
    kube.apply(STORAGE_CLASS, DEFAULT_CLASS | {"metadata": {"name": "fast"}})
    secrets = {
        "gcs": {"credentials": json.dumps(_GOOGLE_KEY)},
        "azure": {"storage_account": "shop", "key": "a2V5"},
    }
    for suffix in ("", "-too"):
        authority = certificates.new_authority("Example", datetime.now(UTC))
        pem = certificates.pem([authority.certificate]).decode()
        secrets |= {
            f"ca{suffix}": {"ca.crt": pem, "tls.crt": pem, "tls.key": authority.key_pem.decode()},
            f"login{suffix}": {"username": f"login{suffix}-user", "password": f"secret{suffix}"},
            f"password{suffix}": {"password": f"secret{suffix}"},
            f"s3{suffix}": {"credentials": medusa.S3_KEYS.format("AKIAEXAMPLE", f"key{suffix}")},
        }
    for name, values in secrets.items():
        data = {key: base64.b64encode(text.encode()).decode() for key, text in values.items()}
        kube.create(kinds.SECRET, {"metadata": {"name": name}, "data": data}, site.namespace)


_GOOGLE_KEY = {"type": "service_account", "client_email": "a@example.com", "private_key": "key"}


def _spec(*datacenters, spec=None, version="4.1.9", **cassandra) -> dict:
    return manifest("", *datacenters, spec=spec, version=version, **cassandra)["spec"]


_ONE = datacenter(size=1, racks=racks("a"))
_BOTH = datacenter(racks=racks("a", "b", "c")), datacenter("dc2", 1)
_DISPOSABLE = {"deletionPolicy": "Delete"}
_BACKED_UP = {"medusa": {"enabled": True, "storage": OFFSITE}}


def _ring(*datacenters, **more) -> Preparation:
    obj = {"metadata": {"name": "demo"}, "spec": _spec(*datacenters, **more)}
    return lambda site, _: site.cluster.apply(obj).idle()


def _tables(site: Site, _: ExitStack) -> None:
    medusa.create_table(site.cluster, "shop", min(3, len(site.simulator.members())))
    site.cluster.cql("CREATE TABLE shop.orders (id int PRIMARY KEY, note text)")
    medusa.write(site.cluster, "shop", range(5))


def _stock(site: Site, _: ExitStack) -> None:
    """A keyspace without tables gains replicas without consent."""
    site.cluster.cql("CREATE TABLE stock.items (id int PRIMARY KEY)")


def _roles(site: Site, _: ExitStack) -> None:
    site.cluster.cql("CREATE ROLE readers", "CREATE ROLE writers")


def _backups(site: Site, _: ExitStack) -> None:
    for name in ("monday", "tuesday"):
        medusa.back_up(site.cluster, name).ends("Succeeded")


def _balancers(site: Site, exits: ExitStack) -> None:
    exits.enter_context(Balancers(site.kube, site.namespace))


def _old_ring(site: Site, _: ExitStack) -> None:
    joining.prepare_old_ring(site)


def _classes(site: Site, _: ExitStack) -> None:
    for name in ("small", "large"):
        obj = {"metadata": {"name": name}, "spec": {"provider": "lab"}}
        watch_nodes(site, name)
        site.kube.create(kinds.MACHINE_CLASS, obj, site.namespace)


def _empty_group(site: Site, _: ExitStack) -> None:
    """A class's capacity shows on the deployments that use it."""
    group = machines.deployment(0, class_name="subject")
    assert name_of(site.kube.create(kinds.MACHINE_DEPLOYMENT, group, site.namespace))


def _cluster_api(site: Site, exits: ExitStack) -> None:
    wanted = machines_cluster_api.crds(MACHINE, CLUSTER, *machines_cluster_api.PROVIDER_KINDS)
    exits.enter_context(crds.installed(site.kube, wanted))
    machines_cluster_api.create_templates(site.kube, site.namespace)
    exits.enter_context(machines_cluster_api.stand_in(site.ground.lab, site.namespace))
    exits.callback(site.close)


def _repair_schedules(site: Site) -> list[str]:
    pods = pods_of(site.cluster, "reaper").values()
    if [*map(is_ready, pods)] != [True]:
        return []
    secret = site.cluster.get()["spec"]["reaper"].get("adminSecretRef", {}).get("name")
    reaper = Reaper(site.cluster, admin_secret=secret) if secret else Reaper(site.cluster)
    terms = [(name, *term) for name, each in reaper.schedules().items() for term in each.items()]
    lines = [f"{name} {key} {value}" for name, key, value in terms if "activation" not in key]
    return [*lines, f"Reaper logs in with {secret}"]


def _their_machines(site: Site) -> list[str]:
    return [json.dumps(each["spec"]) for each in site.kube.list(MACHINE, site.namespace)]


def _component(name: str, service: str, **spec) -> Scene:
    spec = _spec(_ONE, spec={name: {"enabled": True, **spec}, **_DISPOSABLE})
    return Scene(kinds.K8SSANDRA, spec, (*RING, service))


def _request(kind: Kind, services, *before: Preparation, **spec) -> Scene:
    return Scene(kind, {"cluster": "demo", **spec}, services, before, name="subject")


def _machines(kind: Kind, spec: Mapping, *before: Preparation, **more) -> Scene:
    return Scene(kind, spec, SCALER, (_classes, *before), name="subject", **more)


_MEDUSA = (*RING, "medusa")
_WITH_BACKUPS = _ring(_ONE, spec=_BACKED_UP), _tables, _backups
_JOINING = _spec(
    _ONE,
    version="5.0.6",
    clusterName="demo",
    join={"seeds": [Late("127.0.0.1", old_seed)]},
    auth={"superuserSecretRef": {"name": "dba"}},
)
_GROUP = machines.deployment(1, "subject")["spec"]
_MACHINE = _GROUP["template"]["spec"]

SCENES = {
    "ring": Scene(kinds.K8SSANDRA, _spec(*_BOTH)),
    "tables": Scene(kinds.K8SSANDRA, _spec(*_BOTH), after=(_tables,)),
    "one member": Scene(kinds.K8SSANDRA, _spec(_ONE), before=(_balancers,)),
    "growing": Scene(kinds.K8SSANDRA, _spec(datacenter("dc2", 0), _ONE), after=(_tables,)),
    "creation": Scene(
        kinds.K8SSANDRA, _spec(_ONE, spec=_DISPOSABLE), (*RING, *SCALER), (_classes,), name="copy"
    ),
    "copying": Scene(
        kinds.K8SSANDRA, _spec(_ONE, spec=_DISPOSABLE), _MEDUSA, _WITH_BACKUPS, name="copy"
    ),
    "old ring": Scene(kinds.K8SSANDRA, _JOINING, before=(_old_ring,), name="copy"),
    "joined": Scene(kinds.K8SSANDRA, _JOINING, before=(_old_ring,)),
    "reaper": replace(_component("reaper", "reaper"), after=(_tables,), facts=_repair_schedules),
    "stargate": _component("stargate", "stargate"),
    "medusa": _component("medusa", "medusa"),
    "prometheus": _component("prometheus", "monitoring", scrapeSeconds=1),
    "grafana": _component("grafana", "monitoring"),
    "task": _request(kinds.RING_TASK, RING, _ring(*_BOTH), _tables, type="flush"),
    "keyspace": replace(
        _request(kinds.KEYSPACE, RING, _ring(_BOTH[0]), name="stock"), after=(_stock,)
    ),
    "role": _request(kinds.ROLE, RING, _ring(_ONE), _tables, _roles),
    "backup": _request(kinds.RING_BACKUP, _MEDUSA, *_WITH_BACKUPS[:2]),
    "restore": _request(
        kinds.RING_RESTORE, _MEDUSA, *_WITH_BACKUPS, backup="monday", tables=[workloads.ITEMS]
    ),
    "archive": _request(
        kinds.RING_RESTORE, _MEDUSA, _ring(_ONE, spec=workloads.ARCHIVING), _tables, backup="monday"
    ),
    "class": _machines(kinds.MACHINE_CLASS, {"provider": "lab"}, _empty_group),
    "cluster api": _machines(
        kinds.MACHINE_CLASS,
        machines_cluster_api.CLASS_SPEC,
        _cluster_api,
        facts=_their_machines,
        is_exclusive=True,
        user=lambda name: _MACHINE | {"class": {"name": name}, "failureDomain": "west"},
    ),
    "deployment": _machines(kinds.MACHINE_DEPLOYMENT, _GROUP),
    "set": _machines(kinds.MACHINE_SET, _GROUP),
    "machine": _machines(kinds.MACHINE, _MACHINE),
}
