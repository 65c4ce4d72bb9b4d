"""The contract that every provider keeps, and what is particular to Cluster API."""

import asyncio

import pytest

from services.machine_scaler import providers
from services.machine_scaler.providers.base import FAILURES, ProviderError
from services.machine_scaler.providers.cluster_api import (
    CLUSTER,
    GROUP,
    HOOK,
    MACHINE,
    SKIP_DRAINING,
)
from services.machine_scaler.settings import ScalerSettings
from shared.api import kinds
from shared.api.machines import HOLD_PREFIX, MachineSettings
from shared.api.merging import overlay
from shared.api.objects import annotations_of, labels_of, name_of
from shared.kube.client import Kube
from tests.support import machines_cluster_api as capi
from tests.support.crds import installed
from tests.support.machines import SCALER, TAINT

pytestmark = [pytest.mark.long, pytest.mark.exclusive]

SETTINGS = MachineSettings.model_validate(
    {"class": {"name": "small"}, "failureDomain": "west-1", "nodeTemplate": {"taints": [TAINT]}}
)


@pytest.fixture(scope="module")
def _crds(kube):
    with installed(kube, capi.crds(MACHINE, CLUSTER, *capi.PROVIDER_KINDS)):
        yield


@pytest.fixture
def cluster_api(_crds, kube, namespace):
    capi.create_templates(kube, namespace)
    return capi.CLASS_SPEC


@pytest.fixture
async def provider_for(lab, namespace, proxy):
    async with await Kube.connect(proxy.kubeconfig) as client:

        def provider(spec, name="small"):
            machine_class = {"metadata": {"name": name, "namespace": namespace}, "spec": spec}
            return providers.for_class(machine_class, client, ScalerSettings(lab_dir=lab.directory))

        yield provider


@pytest.fixture(params=["lab", "cluster-api"])
def spec(request, lab, namespace, fleet):
    if request.param == "lab":
        yield {"provider": "lab"}
    else:
        spec = request.getfixturevalue("cluster_api")
        with capi.stand_in(lab, namespace):
            yield spec


async def repeat(call):
    async with asyncio.timeout(60):
        while not (result := await call()):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
    return result


async def booted(provider, name):
    async def identity():
        return (await provider.find(name)).provider_id

    return await repeat(identity)


async def test_the_contract(spec, provider_for, proxy, kube):
    provider, neighbour = provider_for(spec), provider_for(spec, "large")

    def nodes(identity):
        return [
            each for each in kube.list(kinds.NODE) if each["spec"].get("providerID") == identity
        ]

    assert (await provider.find("one"), await provider.list()) == (None, [])
    assert await provider.delete("one")

    # The last write of a creation is lost, and then the creation is repeated.
    proxy.fail(500, lambda r: r.method != "GET" and r.plural in ("nodes", "machines"), times=1)
    with pytest.raises(FAILURES):
        await provider.create("one", SETTINGS)
    assert await provider.find("one") is None
    for _ in range(2):
        await provider.create("one", SETTINGS)
    identity = await booted(provider, "one")
    assert len(nodes(identity)) == 1
    assert [(each.name, each.provider_id) for each in await provider_for(spec).list()] == [
        ("one", identity)
    ]

    assert (await neighbour.find("one"), await neighbour.list()) == (None, [])
    assert await neighbour.delete("one")
    assert (await provider.find("one")).provider_id == identity

    proxy.fail(503)
    for call in (provider.find("one"), provider.list(), provider.delete("one")):
        with pytest.raises(FAILURES):
            await call
    proxy.heal()

    await repeat(lambda: provider.delete("one"))
    assert (await provider.find("one"), await provider.list(), nodes(identity)) == (None, [], [])
    assert await provider.delete("one")


async def test_cluster_api_gets_copies_of_the_templates(
    cluster_api, provider_for, kube, namespace, proxy
):
    provider = provider_for(cluster_api)
    await provider.create("one", SETTINGS)
    assert kube.get(MACHINE, "one", namespace)["spec"] == {
        "clusterName": "prod",
        "version": "v1.34.3",
        "failureDomain": "1",
        "bootstrap": {
            "configRef": {"apiGroup": capi.BOOTSTRAP, "kind": "KubeadmConfig", "name": "one"}
        },
        "infrastructureRef": {"apiGroup": capi.INFRASTRUCTURE, "kind": "DevMachine", "name": "one"},
    }
    assert annotations_of(kube.get(MACHINE, "one", namespace)) == HOOK
    copy = kube.get(capi.DEV_MACHINE, "one", namespace)
    assert copy["spec"] == capi.BACKEND
    assert "ownerReferences" not in copy["metadata"]
    assert {"team": "db", f"{GROUP}/cluster-name": "prod"}.items() <= labels_of(copy).items()
    assert {"note": "kept", f"{GROUP}/cloned-from-name": "vm"}.items() <= annotations_of(
        copy
    ).items()
    assert kube.get(capi.KUBEADM, "one", namespace)["spec"].items() >= capi.COMMANDS.items()

    with pytest.raises(ProviderError, match="lacks this class's label"):
        await provider_for(cluster_api, "large").create("one", SETTINGS)

    proxy.fail(500, lambda request: request.verb == "delete", times=1)
    with pytest.raises(FAILURES):
        await provider.delete("one")
    assert annotations_of(kube.get(MACHINE, "one", namespace)) == SKIP_DRAINING
    await repeat(lambda: provider.delete("one"))
    assert [kube.list(kind, namespace) for kind in (MACHINE, capi.DEV_MACHINE, capi.KUBEADM)] == [
        []
    ] * 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"clusterName": "staging"}, "no Cluster staging"),
        ({"infrastructureTemplate": {"name": "huge"}}, "no DevMachineTemplate huge"),
        (
            {"infrastructureTemplate": {"kind": "AWSMachineTemplate"}},
            "AWSMachineTemplate.* not installed",
        ),
    ],
)
async def test_cluster_api_names_what_is_missing(
    cluster_api, provider_for, kube, namespace, change, words
):
    provider = provider_for(overlay(cluster_api, {"clusterApi": change}))
    with pytest.raises(ProviderError, match=words):
        await provider.create("one", SETTINGS)
    await repeat(lambda: provider.delete("one"))
    assert kube.list(capi.KUBEADM, namespace) == []


def test_a_deployment_scales_through_cluster_api(cluster_api, lab, kube, namespace, stack, fleet):
    machine_class = {"metadata": {"name": "cloud"}, "spec": cluster_api}
    kube.create(kinds.MACHINE_CLASS, machine_class, namespace)
    stack.start("watcher", SCALER)
    with capi.stand_in(lab, namespace):
        fleet.create(2, class_name="cloud", settings={"nodeTemplate": {"labels": {"role": "db"}}})
        fleet.until(lambda: fleet.condition()["status"] == "True")
        nodes = [each.node_name for each in fleet.machines().values()]
        fleet.until(
            lambda: [labels_of(kube.get(kinds.NODE, name))["role"] for name in nodes] == ["db"] * 2
        )
        assert {name_of(each) for each in kube.list(MACHINE, namespace)} == fleet.machines().keys()

        fleet.scale(0).until(lambda: not fleet.machines())
        assert not any(kube.find(kinds.NODE, name) for name in nodes)
        assert kube.list(MACHINE, namespace) == kube.list(capi.DEV_MACHINE, namespace) == []


def test_a_deletion_in_cluster_api_waits_for_ringkeepers_own(
    cluster_api, lab, kube, namespace, stack, fleet
):
    def hooked():
        return HOOK.items() <= annotations_of(kube.get(MACHINE, machine.name, namespace)).items()

    machine_class = {"metadata": {"name": "cloud"}, "spec": cluster_api}
    kube.create(kinds.MACHINE_CLASS, machine_class, namespace)
    stack.start("watcher", SCALER, env={"RINGKEEPER_ORPHAN_SECONDS": "1"})
    with capi.stand_in(lab, namespace):
        fleet.create(1, class_name="cloud").until(lambda: fleet.condition()["status"] == "True")
        machine = fleet.first()
        as_released = {"metadata": {"annotations": dict.fromkeys(HOOK)}}
        kube.patch(MACHINE, machine.name, as_released, namespace)
        fleet.until(hooked)

        fleet.annotate(machine, {f"{HOLD_PREFIX}test": "yes"})
        kube.delete(MACHINE, machine.name, namespace)
        fleet.waits(machine, "Held")
        assert hooked()
        assert kube.find(kinds.NODE, machine.node_name)
        fleet.annotate(machine, {f"{HOLD_PREFIX}test": None})
        fleet.until(lambda: not kube.find(MACHINE, machine.name, namespace))
