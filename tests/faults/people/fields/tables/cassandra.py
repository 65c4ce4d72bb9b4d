"""The fields of a K8ssandra that concern its ring."""

from tests.faults.people.fields import scenes
from tests.faults.people.fields.tables import common
from tests.faults.people.fields.tables.common import BAD_KEY, BAD_VALUE
from tests.faults.people.fields.values import Entry, Late, Table, Value, under, within

EVERY, DC1, RACK_A = "demo-", "demo-dc1-", "demo-dc1-a-"
_DC = "cassandra.datacenters[]"
_HOST = "00000000-0000-0000-0000-000000000001"
_ONE_MORE = {f"/{_DC}.size": 4}  # rack a gets it
_NEWCOMER = "demo-dc1-a-1"


def _inherited(restarts: str) -> Table:
    def setting(value):
        return {"concurrent_reads": value}

    return {
        "image": common.image("cassandra", "4.1.9", "4.1.9-jammy", restarts=restarts),
        "heapSize": Entry(
            [Value("512Mi", "512"), Value("768Mi", "768")],
            ["1Mi"],
            [Value("100Ti", "Insufficient memory")],
            restarts=restarts,
        ),
        **common.resources(restarts=restarts),
        "storage.size": Entry(
            [Value("2Gi", "2Gi"), Value("3Gi", "3Gi")],
            [Value("0Gi", "storage.size")],
            [Value("1Gi", "cannot shrink")],
            lasting=True,
        ),
        "storage.maxSize": Entry(["5Gi", "6Gi"], ["10Mi"], latent="until a volume fills"),
        "storage.storageClassName": Entry(
            [Value("fast", "fast"), Value("standard", "standard")],
            unworkable=[Value("missing", "StorageClass missing", _ONE_MORE)],
            restarts=_NEWCOMER,
        ),
        "storage.commitLog.size": Entry(
            [Value("1Gi", "1Gi"), Value("2Gi", "2Gi")],
            ["1Mi"],
            [Value("1Gi", "cannot shrink")],
            restarts=restarts,
        ),
        "storage.commitLog.storageClassName": Entry(
            [Value("fast", "fast"), Value("standard", "standard")],
            unworkable=[Value("missing", "StorageClass missing", _ONE_MORE)],
            restarts=restarts,
        ),
        "storage.subPath": Entry(
            [Value("one", "subPath.*one"), Value("two", "subPath.*two")],
            scene="creation",
            anew=True,
            fixed="subPath cannot change",
        ),
        "config.cassandraYaml": Entry(
            [Value(setting(48), "48"), Value(setting(64), "64")],
            [setting("lots"), {"concurent_reads": 8}],
            [Value(setting(1), "concurrent_reads")],
            restarts=restarts,
        ),
        "config.jvmOptions.additionalOptions": Entry(
            [Value(["-Dshop=1"], "-Dshop=1"), Value(["-Dshop=2"], "-Dshop=2")],
            [["-XX:+Bogus"]],
            restarts=restarts,
        ),
        "config.logLevels": Entry(
            [Value({"ROOT": "WARN"}, "WARN"), Value({"ROOT": "ERROR"}, "ERROR")],
            [{"no logger": "INFO"}],
            restarts=restarts,
        ),
        "podTemplate": common.pod_template("cassandra", restarts=restarts),
    }


def _tokens() -> Entry:
    good = [Value(4, r"\b4\b"), Value(8, r"\b8\b")]
    return Entry(good, scene="creation", anew=True, fixed="numTokens")


_TLS = {
    "enabled": Entry([True, False], restarts=EVERY, rolls=3),
    "requireClientCertificate": Entry(
        [True, False],
        [Value(True, also={"enabled": False})],
        needs={"enabled": True},
        restarts=EVERY,
        rolls=3,
    ),
    "internode": Entry(
        [False, True], [Value(False, also={"enabled": True})], restarts=EVERY, rolls=3
    ),
    "caSecretRef.name": Entry(
        [Value("ca", "secret"), Value("ca-too", "secret")],
        unworkable=[Value("missing", "Secret missing"), Value("s3", "Secret s3")],
        scene="creation",
        anew=True,
        latent="the certificates are checked in tests/system/ring/test_tls.py",
    ),
    "clusterDomain": Entry(["one.example", "two.example"], latent="it is in the certificate"),
}

_RESTORE_FROM = {
    "backup": Entry(
        [Value("monday", "monday"), Value("tuesday", "tuesday")],
        unworkable=[Value("missing", "missing")],
    ),
    **under("storage", common.source_storage("monday")),
    "restoreAuth": Entry([Value(True, "monday"), Value(False, "monday")]),
}

# Addresses are masked in what is compared.
_NETWORKS = [Value(["10.1.0.0/16"], "/16"), Value(["10.2.0.0/24"], "/24")]
_JOIN = {
    "seeds": Entry(
        [Value([Late("127.0.0.1", scenes.old_seed)], "call rebuild")],
        [["seed:7000"]],
        [
            Value(
                [Late("127.0.0.1", scenes.old_seed)], "clusterName", {"/cassandra.clusterName": "x"}
            )
        ],
        scene="old ring",
        anew=True,
    ),
    "allowFrom": Entry(_NETWORKS, [["10.1.0.1/16"]], scene="joined"),
}
_SITE = {
    "name": Entry([Value("west", "west"), Value("east", "east")]),
    "allowFrom": Entry(_NETWORKS, [["10.1.0.1/16"]], needs={"name": "west"}),
    "breakLock": Entry(["a", "b"], needs={"name": "west"}, latent="until a site holds that lock"),
}

# Only `ringkeeper adopt` writes good values, in the story `adopt`. Here a user copies them.
_ADOPTION = {
    "/cassandra.adopt": {
        "members": [
            {
                "hostId": _HOST,
                "datacenter": "dc1",
                "rack": "a",
                "pod": "old-0",
                "service": "old",
                "volume": "old",
            }
        ],
        "podLabels": {"app": "old"},
    },
    "/cassandra.auth.superuserSecretRef.name": "demo-superuser",
    "/cassandra.tls.internode": False,
}


def _adopted(value, *refused) -> Entry:
    return Entry(
        [],
        [Value(each, says, _ADOPTION) for each, says in refused],
        [Value(value, "adopt cannot be added", _ADOPTION)],
    )


_ADOPT = {
    "members[].hostId": _adopted(_HOST),
    "members[].datacenter": _adopted("dc1", ("other", "to adopt")),
    "members[].rack": _adopted("a", ("other", "to adopt")),
    "members[].pod": _adopted("old-1"),
    "members[].service": _adopted("older"),
    "members[].volume": _adopted("older"),
    "moved": _adopted(1, (2, "moved")),
    "podLabels": _adopted({"app": "older"}, (BAD_KEY, "podLabels")),
    "managementPort": _adopted(8080),
}

_BALANCED = {"type": "LoadBalancer"}
_EXPOSE = {
    "type": Entry(["LoadBalancer", "HostNetwork"], ["NodePort"], restarts=DC1),
    "clients": Entry([True], [False], needs=_BALANCED, latent="it is the default"),
    "peers": Entry(
        [False],
        [Value(True, also={"/cassandra.tls.internode": False})],
        needs=_BALANCED,
        latent="it is the default, and simulated members gossip on their pods' addresses only",
    ),
    "annotations": Entry([{"a": "one"}, {"a": "two"}], [BAD_KEY], needs=_BALANCED),
    "sourceRanges": Entry(_NETWORKS, [["everyone"]], needs=_BALANCED),
    "externalTrafficPolicy": Entry(["Local", "Cluster"], needs=_BALANCED),
}

_KEYSPACES = {"shop": 1}
_DATACENTER = {
    **_inherited(DC1),
    "name": Entry(
        [Value("east", "east"), Value("West_1", "West_1")], ["class"], scene="creation", anew=True
    ),
    "size": Entry(
        [4, 5],
        [Value(3, also={"nodesPerRacks": 1})],
        [Value(2, "shop"), Value(0, "shop")],
        scene="tables",
        restarts=r"demo-dc1-[ab]-1",
    ),
    "nodesPerRacks": Entry(
        [Value(2, also={"size": None}), Value(1, also={"size": None})],
        [1],
        [Value(0, "shop", {"size": None})],
        scene="tables",
        restarts=r"demo-dc1-.-1",
    ),
    "numTokens": _tokens(),
    "stopped": Entry([Value(True, "DatacenterStopped"), False], restarts=DC1, most_down=3),
    **under("racks[]", _inherited(RACK_A)),
    "racks[].name": Entry(
        [Value("east", "east"), Value("West_1", "West_1")], scene="creation", anew=True
    ),
    "racks[].nodeSelector": Entry(
        [{"kubernetes.io/os": "linux"}, {"lab.ringkeeper.dev/simulated": "true"}],
        [BAD_KEY, BAD_VALUE],
        [Value({"disk": "missing"}, common.NO_NODE)],
        restarts=RACK_A,
    ),
    "machines.className": Entry(
        [Value("small", "small"), Value("large", "large")],
        unworkable=[Value("missing", "missing")],
        scene="creation",
        anew=True,
    ),
    # The first datacenter of this scene is a new one, which has no members yet.
    "rebuild.sourceDatacenter": Entry(
        [Value("dc1", "rebuild", {"size": 1})],
        ["dc2"],
        scene="growing",
        lasting=True,
    ),
    "rebuild.keyspaces": Entry(
        [Value(_KEYSPACES, "shop", {"size": 1})],
        scene="growing",
        lasting=True,
    ),
    **under("expose", _EXPOSE, scene="one member"),
}

_CASSANDRA = {
    **_inherited(EVERY),
    "version": Entry(
        [Value("4.1.10", "4.1.10"), Value("5.0.6", "5.0.6")],
        unworkable=[Value("4.1.9", "5.0.6"), Value("5.0.99", "5.0.99")],
        restarts=EVERY,
        lasting=True,
    ),
    "clusterName": Entry(
        [Value("Shop One", "Shop One"), Value("ça va", "va")],
        scene="creation",
        anew=True,
        fixed="immutable",
    ),
    "auth.enabled": Entry(
        [Value(False, "auth.*[Ff]alse"), Value(True, "superuser")],
        scene="creation",
        anew=True,
        fixed="immutable",
    ),
    "auth.superuserSecretRef.name": Entry(
        [Value("login", "login-user"), Value("login-too", "login-too-user")],
        unworkable=[Value("missing", "Secret missing"), Value("s3", "Secret s3")],
        scene="one member",
    ),
    **under("tls", _TLS),
    **under(
        "restoreFrom",
        _RESTORE_FROM,
        needs={
            "/medusa.enabled": True,
            "backup": "monday",
            "storage": scenes.OFFSITE,
        },
        scene="copying",
        anew=True,
    ),
    **under("join", _JOIN),
    **under("site", _SITE, scene="one member"),
    **under("adopt", _ADOPT, scene="one member"),
    "numTokens": _tokens(),
    "maxPodUnavailable": Entry([2, 3]),
    "concurrency": Entry(["Rack", "Member"], latent="until members restart"),
    "antiAffinity": Entry(["Required", "Preferred"], scene="one member", restarts=EVERY),
    "replaceLostMembers": Entry([True, False], latent="until a member is lost"),
    "upgrade.canary": Entry(
        [
            Value(True, "AwaitingApproval", {"version": "4.1.10"}, ends="Reconciling"),
            Value(False, also={"version": "4.1.10"}),
        ],
        restarts=EVERY,
        lasting=True,
    ),
    "upgrade.approvedVersion": Entry(
        [
            Value("4.1.9", "AwaitingApproval", {"version": "4.1.10"}, ends="Reconciling"),
            Value("4.1.10", also={"version": "4.1.10"}),
        ],
        needs={"upgrade.canary": True},
        restarts=EVERY,
        lasting=True,
    ),
    "serviceMetadata.labels": Entry(
        [Value({"team": "one"}, "one"), Value({"team": "two"}, "two")],
        [BAD_KEY, BAD_VALUE, common.warned({"ringkeeper.dev/cluster": "other"})],
    ),
    "serviceMetadata.annotations": Entry(
        [Value({"team": "one"}, "one"), Value({"team": "two"}, "two")],
        [BAD_KEY, common.warned({"ringkeeper.dev/owner-uid": "other"})],
    ),
    **under("datacenters[]", _DATACENTER),
}

_SHUT = {"cron": "0 0 29 2 *", "duration": "5m"}
_UNTIL_A_RESTART = "until a restart is due"
_WINDOWS = {
    **common.recurring(_UNTIL_A_RESTART),
    "duration": Entry(["1h", "2h30m"], ["1m", "0s"], latent=_UNTIL_A_RESTART),
}

TABLE = within(
    "ring",
    {
        **under("cassandra", _CASSANDRA),
        **under("maintenanceWindows[]", _WINDOWS, needs={"/maintenanceWindows": [_SHUT]}),
        "networkPolicy.enabled": Entry([False, True]),
        "platformAssignsUser": Entry([True, False], restarts=EVERY),
        "paused": Entry(
            [Value(True, "Paused", {"cassandra.heapSize": "512Mi"}, ends="Reconciling"), False]
        ),
        "unlockNextOperation": Entry([True, False], latent="until an operation is refused"),
        "deletionPolicy": Entry(["Delete", "Retain"], latent="until the resource is deleted"),
    },
)
