"""The fields of the machine resources."""

from dataclasses import replace

from tests.faults.people.fields.tables.common import BAD_KEY, BAD_VALUE, warned
from tests.faults.people.fields.values import Entry, Table, Value, under, within
from tests.support.machines import TAINT
from tests.support.machines_cluster_api import BOOTSTRAP, INFRASTRUCTURE

_ANY = "."
_TAINTED = {"nodeTemplate.taints": [{"key": "team", "effect": "NoSchedule"}, TAINT]}
_ONE_TWO = [Value({"team": "one"}, "one"), Value({"team": "two"}, "two")]


def _settings(**identity) -> Table:
    """`identity` is for the fields that only a new machine can have."""
    return {
        "class.name": Entry(
            [Value("large", "large"), Value("small", "small")],
            unworkable=[Value("missing", "missing")],
            **identity,
        ),
        "version": Entry([Value("v1.34.1", "v1.34.1"), Value("v1.34.2", "v1.34.2")], **identity),
        "failureDomain": Entry(
            [Value("west", "west"), Value("east", "east")], ["no such zone"], **identity
        ),
        "nodeTemplate.labels": Entry(_ONE_TWO, [BAD_KEY, BAD_VALUE]),
        "nodeTemplate.annotations": Entry(_ONE_TWO, [BAD_KEY]),
        "nodeTemplate.taints[].key": Entry(["one", "two"], ["a/b/c"], needs=_TAINTED),
        "nodeTemplate.taints[].value": Entry(["one", "two"], ["-"], needs=_TAINTED),
        "nodeTemplate.taints[].effect": Entry(["PreferNoSchedule", "NoExecute"], needs=_TAINTED),
        "drainTimeout": Entry(["1h", "0s"], latent="until a machine is drained"),
        "healthTimeout": Entry(["1h", "2h"], latent="until a Node is unhealthy"),
        "creationTimeout": Entry(["1h", "2h"], ["0s"], latent="until a machine is made"),
    }


def _group(**identity) -> Table:
    return {
        "replicas": Entry([2, 0], restarts=_ANY),
        "selector.matchLabels": Entry(_ONE_TWO, [BAD_KEY], anew=True, fixed="immutable"),
        "template.metadata.labels": Entry(
            _ONE_TWO, [BAD_KEY, BAD_VALUE, warned({"pool": "other"})]
        ),
        "template.metadata.annotations": Entry(_ONE_TWO, [BAD_KEY]),
        **under("template.spec", _settings(**identity)),
        "minReadySeconds": Entry([1, 2], latent="until a machine is made"),
    }


_UNTIL_A_ROLL = "until machines roll"
_DEPLOYMENT = {
    **_group(restarts=_ANY),
    "strategy.type": Entry(["RollingUpdate"], latent="it is the only one"),
    "strategy.rollingUpdate.maxSurge": Entry([2, "50%"], [warned(0)], latent=_UNTIL_A_ROLL),
    "strategy.rollingUpdate.maxUnavailable": Entry([1, "50%"], latent=_UNTIL_A_ROLL),
    "paused": Entry([True, False], latent=_UNTIL_A_ROLL),
}
_FIXED = _settings(anew=True, fixed="immutable")
_MACHINE = {
    **_FIXED,
    "version": replace(_FIXED["version"], latent="a lab has one version of Kubernetes"),
    "providerID": Entry([], unworkable=[Value("lab:///other", "providerID")]),
}


def _only(value, *unworkable) -> Entry:
    """The scene has one of each object that a class can name."""
    bad = [Value(each, each) for each in unworkable]
    return Entry([value], [], bad, scene="cluster api", anew=True, fixed="only capacity")


def _template(group: str, kind: str, name: str) -> Table:
    return {
        "apiGroup": _only(group, "missing.example.com"),
        "kind": _only(kind, "MissingTemplate"),
        "name": _only(name, "missing"),
    }


def _of_cluster_api(*good: Value, **more) -> Entry:
    return Entry(good, scene="cluster api", anew=True, fixed="only capacity", **more)


_NO_TEMPLATE = {"bootstrapTemplate": None}
_CLUSTER_API = {
    "clusterName": _only("prod", "missing"),
    **under("infrastructureTemplate", _template(INFRASTRUCTURE, "DevMachineTemplate", "vm")),
    **under("bootstrapTemplate", _template(BOOTSTRAP, "KubeadmConfigTemplate", "join")),
    "bootstrapDataSecretName": _of_cluster_api(
        *(Value(each, each, _NO_TEMPLATE) for each in ("login", "login-too")), refused=["login"]
    ),
    "version": _of_cluster_api(Value("v1.34.1", "v1.34.1"), Value("v1.34.2", "v1.34.2")),
    "failureDomains": _of_cluster_api(
        Value({"west": "first"}, "first"), Value({"west": "second"}, "second")
    ),
}
_SIZED = {"capacity": {"cpu": "4", "memory": "16Gi"}}
_CLASS = {
    "provider": Entry(["lab"], [Value("cluster-api", "clusterApi")], anew=True),
    **under("clusterApi", _CLUSTER_API),
    "capacity.cpu": Entry(["8", 16], needs=_SIZED),
    "capacity.memory": Entry(["32Gi", "64Gi"], needs=_SIZED),
    "capacity.ephemeralDisk": Entry(["100Gi", "1Ti"], needs=_SIZED),
    "capacity.maxPods": Entry([50, 110], needs=_SIZED),
}

TABLES = {
    "MachineClass": within("class", _CLASS),
    "MachineDeployment": within("deployment", _DEPLOYMENT),
    "MachineSet": within("set", _group(anew=True)),
    "Machine": within("machine", _MACHINE),
}
