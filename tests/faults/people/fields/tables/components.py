"""The fields of a K8ssandra's components. Each has a ring of one member to itself."""

from tests.faults.people.fields.scenes import OFFSITE
from tests.faults.people.fields.tables import common
from tests.faults.people.fields.tables.cassandra import EVERY
from tests.faults.people.fields.tables.common import BAD_KEY, IN_ORDERS, S3_URL
from tests.faults.people.fields.values import Entry, Table, Value, under

_SHOWN = {"enabled": True, "host": "shop.example.com"}
_INGRESS = {
    "enabled": Entry([True, False]),
    "host": Entry(["a.example.com", "b.example.com"], ["a..b", "10.0.0.1"], needs=_SHOWN),
    "className": Entry(["nginx", "traefik"], ["a..b"], needs=_SHOWN),
    "tlsSecretName": Entry(["ca", "ca-too"], ["a..b"], needs=_SHOWN),
    "annotations": Entry([{"a": "one"}, {"a": "two"}], [BAD_KEY], needs=_SHOWN),
}


def _component(container: str, image: str, *tags: str, restarts: str = "") -> Table:
    return {
        "enabled": Entry([False, True], restarts=restarts),
        "image": common.image(image, *tags),
        **common.resources(),
        "podTemplate": common.pod_template(container),
        **under("ingress", _INGRESS),
    }


def _heap() -> Entry:
    return Entry(
        [Value("640Mi", "640"), Value("768Mi", "768")],
        ["1Mi", Value("2Gi", also={"resources.limits": {"memory": "1Gi"}})],
        [Value("100Ti", "Insufficient memory")],
    )


def _volume() -> Table:
    return {
        "size": Entry(
            [Value("20Gi", "20Gi"), Value("30Gi", "30Gi")],
            [common.warned("0Gi")],
            [Value("15Gi", "cannot shrink", ends="Ready")],
            lasting=True,
        ),
        "storageClassName": Entry(
            [Value("fast", "fast"), Value("standard", "standard")],
            ["a..b"],
            [Value("missing", "StorageClass missing", ends="Reconciling")],
            anew=True,
        ),
    }


_REPAIRS = {
    "enabled": Entry([False, True]),
    "daysBetween": Entry([Value(3, "between"), Value(5, "between")]),
    "intensityPercent": Entry([Value(50, r"0\.5"), Value(25, r"0\.25")]),
    "parallelism": Entry([Value("SEQUENTIAL", "SEQUENTIAL"), Value("PARALLEL", "PARALLEL")]),
    "segmentsPerNode": Entry([Value(17, "17"), Value(19, "19")]),
    "excludedKeyspaces": Entry([Value(["shop"], "shop"), Value(["reaper_db"], "reaper_db")]),
}
_REAPER = {
    **_component("reaper", "cassandra-reaper", "4.2.3", "4.2.4", restarts=EVERY),
    "heapSize": _heap(),
    "adminSecretRef.name": Entry(
        [Value("login", "logs in with login$"), Value("login-too", "logs in with login-too")],
        unworkable=[Value("missing", "Secret missing"), Value("s3", "Secret s3")],
    ),
    **under("repairs", _REPAIRS),
}


def _api(image: str) -> Table:
    return {
        "enabled": Entry([False, True]),
        "image": common.image(f"stargateio/{image}", "v2.1.0", "v2.1.1"),
        **common.resources(),
    }


_SIZED = {"datacenters": [{"name": "dc1", "size": 1}]}
_STARGATE = {
    **_component("coordinator", "stargateio/coordinator-4_1", "v2.1.0", "v2.1.1", restarts=EVERY),
    "size": Entry([2, 0]),
    "datacenters[].name": Entry(
        [Value("dc1", also={"datacenters[].size": 2})],
        unworkable=[Value("nowhere", "nowhere", ends="Ready")],
        needs=_SIZED,
    ),
    "datacenters[].size": Entry([2, 0], needs=_SIZED),
    "heapSize": _heap(),
    **under("rest", _api("restapi")),
    **under("graphql", _api("graphqlapi")),
    **under("documents", _api("docsapi")),
    "ingressDatacenter": Entry(
        ["dc1"],
        unworkable=[Value("nowhere", "nowhere", ends="Ready")],
        needs={"ingress": _SHOWN},
        latent="it is the default in a ring of one datacenter",
    ),
}

_STORAGE = {
    "provider": Entry(
        [Value(each, also={"secretRef.name": each}) for each in ("gcs", "azure")],
        [Value("azure", "secretRef", {"secretRef": None})],
        [Value("gcs", "Secret s3")],
    ),
    "bucket": Entry(["near", "far"], unworkable=[Value("missing", "missing")]),
    "prefix": Entry(["two", "three"]),
    "secretRef.name": Entry(
        ["s3-too", "s3"],
        unworkable=[Value("missing", "Secret missing"), Value("login", "Secret login")],
        latent=IN_ORDERS,
    ),
    "endpoint": Entry(
        [S3_URL, f"{S3_URL}:9000"],
        [common.warned(f"{S3_URL}:99999")],
        [Value("http://missing.default.svc:8333", "missing")],
    ),
    "region": Entry(["eu-west-1", "us-west-2"], latent=IN_ORDERS),
    "account": Entry(
        [], unworkable=[Value("shop", "credentials", {"provider": "azure", "secretRef": None})]
    ),
    "verifyTls": Entry([False, True], needs={"endpoint": S3_URL}, latent=IN_ORDERS),
    "caSecretRef.name": Entry(
        ["ca", "ca-too"],
        [Value("ca", "caSecretRef", {"verifyTls": False})],
        [Value("missing", "Secret missing"), Value("login", "Secret login")],
        needs={"endpoint": S3_URL},
        latent=IN_ORDERS,
    ),
}
_STORE = {
    "image": common.image("seaweedfs", "4.18", "4.19"),
    **_volume(),
    **common.resources(),
    "podTemplate": common.pod_template("store"),
}
_RARE = {"name": "rare", "cron": "0 0 29 2 *"}
_UNTIL_DUE = "until it is due"
_SCHEDULE = {
    **common.recurring(_UNTIL_DUE),
    "name": Entry(["one", "two"], latent=_UNTIL_DUE),
    "mode": Entry(["Full", "Differential"], latent=_UNTIL_DUE),
    "keep": Entry([1, 2], latent=_UNTIL_DUE),
    "maxAgeDays": Entry([1, 2], latent=_UNTIL_DUE),
}
_DRILL = {
    **common.recurring(_UNTIL_DUE),
    "name": Entry(["one", "two"], latent=_UNTIL_DUE),
    "podLabels": Entry([{"a": "one"}, {"a": "two"}], [common.warned(BAD_KEY)], latent=_UNTIL_DUE),
}
_MEDUSA = {
    "enabled": Entry([False, True], restarts=EVERY),
    "image": common.image("medusa", "0.31.0", "0.31.1", restarts=EVERY),
    **common.resources(restarts=EVERY),
    **under("storage", _STORAGE, needs={"/medusa.storage": OFFSITE}),
    **under("store", _STORE),
    **under("schedules[]", _SCHEDULE, needs={"/medusa.schedules": [_RARE]}),
    **under("drills[]", _DRILL, needs={"/medusa.drills": [_RARE]}),
    "pointInTime.enabled": Entry([True, False], restarts=EVERY),
    "pointInTime.keepDays": Entry([1, 2], latent="until a day has passed"),
    "bandwidth": Entry(["10Mi", "20Mi"], [common.warned("0Mi")], latent=IN_ORDERS),
}


def _delegable() -> Table:
    return {
        "useOperator": Entry(
            ["Never", "Auto"],
            unworkable=[Value("Always", "useOperator")],
            latent="the operators' CRDs are not installed here",
        ),
        **under("storage", _volume()),
    }


_PROMETHEUS = {
    **_component("prometheus", "prometheus/prometheus", "v3.13.1", "v3.13.2"),
    **_delegable(),
    "podTemplate": common.pod_template("prometheus", needs={"useOperator": "Never"}),
    "existing.labels": Entry(
        [Value({"release": each}, f"release {each}") for each in ("one", "two")],
        [BAD_KEY, Value({"release": "one"}, "existing", {"retention": "1d"})],
    ),
    "scrapeSeconds": Entry([Value(2, "2s"), Value(3, "3s")]),
    "retention": Entry([Value("36h", "36h"), Value("4w", "4w")]),
    "alertmanagers": Entry(
        [Value(["one.default.svc:9093"], "one"), Value(["https://two.default.svc/a"], "two")],
        [common.warned(["one.default.svc:99999"])],
    ),
    "tableMetrics": Entry([Value(["one"], "one"), Value(["two"], "two")]),
    "login": Entry([False, Value(True, "login_proxy")]),
}
_URL = "http://one.default.svc:9090"
_GRAFANA = {
    **_component("grafana", "grafana/grafana", "13.0.8", "13.0.9"),
    **_delegable(),
    "prometheusUrl": Entry([Value(_URL, "one"), Value("https://two.default.svc", "two")]),
    "prometheusSecretRef.name": Entry(
        [Value("login", "login"), Value("login-too", "login-too")],
        unworkable=[Value("missing", "missing"), Value("s3", "s3")],
        needs={"prometheusUrl": _URL},
    ),
}

TABLE = {
    **under("reaper", _REAPER, scene="reaper"),
    **under("stargate", _STARGATE, scene="stargate"),
    **under("medusa", _MEDUSA, scene="medusa"),
    **under("prometheus", _PROMETHEUS, scene="prometheus"),
    **under("grafana", _GRAFANA, scene="grafana"),
}
