"""Cluster API's real CRDs, and a stand-in for the controllers behind them."""

import threading
from contextlib import contextmanager, suppress

from services.lab.client import ApiError
from services.machine_scaler.providers.cluster_api import CLUSTER, GROUP, MACHINE
from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.merging import overlay
from shared.api.objects import annotations_of, is_deleting, name_of
from tests.support import go_modules
from tests.support.machines import TAINT

INFRASTRUCTURE, BOOTSTRAP = f"infrastructure.{GROUP}", f"bootstrap.{GROUP}"
DEV_MACHINE = Kind("DevMachine", f"{INFRASTRUCTURE}/v1beta2", "devmachines")
DEV_TEMPLATE = Kind("DevMachineTemplate", f"{INFRASTRUCTURE}/v1beta2", "devmachinetemplates")
KUBEADM = Kind("KubeadmConfig", f"{BOOTSTRAP}/v1beta2", "kubeadmconfigs")
KUBEADM_TEMPLATE = Kind("KubeadmConfigTemplate", f"{BOOTSTRAP}/v1beta2", "kubeadmconfigtemplates")
PROVIDER_KINDS = (DEV_MACHINE, DEV_TEMPLATE, KUBEADM, KUBEADM_TEMPLATE)
_SOURCES = (
    (go_modules.CLUSTER_API, "core", GROUP),
    (go_modules.CLUSTER_API, "bootstrap/kubeadm", BOOTSTRAP),
    (go_modules.CLUSTER_API_TESTS, "infrastructure/docker", INFRASTRUCTURE),
)

BACKEND = {"backend": {"inMemory": {"vm": {"provisioning": {"startupDuration": "10s"}}}}}
COMMANDS = {"preKubeadmCommands": ["echo $(hostname)"]}
CLASS_SPEC = {
    "provider": "cluster-api",
    "clusterApi": {
        "clusterName": "prod",
        "version": "v1.34.3",
        "failureDomains": {"west-1": "1"},
        "infrastructureTemplate": {
            "apiGroup": INFRASTRUCTURE,
            "kind": DEV_TEMPLATE.name,
            "name": "vm",
        },
        "bootstrapTemplate": {"apiGroup": BOOTSTRAP, "kind": KUBEADM_TEMPLATE.name, "name": "join"},
    },
}


def crds(*wanted):
    """With the label that a release's kustomization adds."""
    found = []
    for module, place, group in _SOURCES:
        files = [
            f"{place}/config/crd/bases/{group}_{k.plural}.yaml"
            for k in wanted
            if k.api_version.startswith(group)
        ]
        found += go_modules.manifests(module, *files) if files else ()
    contract = {"metadata": {"labels": {f"{GROUP}/v1beta2": "v1beta2"}}}
    return [overlay(each, contract) for each in found]


def create_templates(kube, namespace, **cluster):
    marks = {"labels": {"team": "db"}, "annotations": {"note": "kept"}}
    for kind, name, spec in (
        (CLUSTER, "prod", {"paused": False, **cluster}),
        (DEV_TEMPLATE, "vm", {"template": {"metadata": marks, "spec": BACKEND}}),
        (KUBEADM_TEMPLATE, "join", {"template": {"spec": COMMANDS}}),
    ):
        kube.create(kind, {"metadata": {"name": name}, "spec": spec}, namespace)


@contextmanager
def stand_in(lab, namespace):
    """Gives each Cluster API Machine a lab node and a providerID, and takes them away again."""
    kube, stop, nodes = lab.kube, threading.Event(), set()

    def serve(machine, ending=False):
        name = name_of(machine)
        node = f"{namespace}-{name}"[:63]
        is_held = any(key.startswith("pre-drain.delete.hook.") for key in annotations_of(machine))
        if (is_deleting(machine) and not is_held) or ending:
            lab.kill_node(node)
            kube.patch(MACHINE, name, {"metadata": {"finalizers": None}}, namespace)
        elif "providerID" not in machine["spec"]:
            kube.patch(MACHINE, name, {"metadata": {"finalizers": [f"machine.{GROUP}"]}}, namespace)
            nodes.add(node)
            lab.add_node(node, taints=[f"{TAINT['key']}:{TAINT['effect']}"])
            identity = {"spec": {"providerID": f"in-memory:///{node}"}}
            kube.patch(kinds.NODE, node, identity)
            kube.patch(MACHINE, name, identity, namespace)

    def follow():
        while not stop.wait(0.2):
            with suppress(ApiError):
                for machine in kube.list(MACHINE, namespace):
                    serve(machine)

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        for machine in kube.list(MACHINE, namespace):
            serve(machine, ending=True)
        for node in nodes:
            lab.kill_node(node)
