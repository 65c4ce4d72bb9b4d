"""Cluster API's real CRDs, and a stand-in for the controllers behind them."""

import json
import os
import shutil
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from services.lab import cache, tools
from services.lab.client import ApiError
from services.lab.commands import run
from services.machine_scaler.providers.cluster_api import CLUSTER, GROUP, MACHINE
from shared.api import kinds
from shared.api.kinds import CRD, Kind
from shared.api.objects import has_condition, is_deleting, name_of
from tests.support.machines import TAINT
from tests.support.waiting import eventually

VERSION = "1.14.2"
INFRASTRUCTURE, BOOTSTRAP = f"infrastructure.{GROUP}", f"bootstrap.{GROUP}"
DEV_MACHINE = Kind("DevMachine", f"{INFRASTRUCTURE}/v1beta2", "devmachines")
DEV_TEMPLATE = Kind("DevMachineTemplate", f"{INFRASTRUCTURE}/v1beta2", "devmachinetemplates")
KUBEADM = Kind("KubeadmConfig", f"{BOOTSTRAP}/v1beta2", "kubeadmconfigs")
KUBEADM_TEMPLATE = Kind("KubeadmConfigTemplate", f"{BOOTSTRAP}/v1beta2", "kubeadmconfigtemplates")
KINDS = (MACHINE, CLUSTER, DEV_MACHINE, DEV_TEMPLATE, KUBEADM, KUBEADM_TEMPLATE)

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


def _group(kind):
    return kind.api_version.partition("/")[0]


def _download(folder):
    go = tools.conda(f"go-{tools.GO}", f"go-nocgo=={tools.GO}") / "bin/go"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        env = {key: value for key, value in os.environ.items() if key != "GOROOT"}
        env |= {"GOMODCACHE": f"{scratch}/modules", "GOFLAGS": "-modcacherw", "GOWORK": "off"}
        modules = (f"sigs.k8s.io/cluster-api{part}@v{VERSION}" for part in ("", "/test"))
        run(go, "mod", "download", *modules, cwd=Path(scratch), env=env)
        for kind in KINDS:
            file = f"{_group(kind)}_{kind.plural}.yaml"
            (source,) = Path(scratch).glob(f"modules/sigs.k8s.io/**/config/crd/bases/{file}")
            crd = yaml.load(source.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            (folder / f"{kind.plural}.json").write_text(json.dumps(crd))
        shutil.rmtree(f"{scratch}/modules")


@contextmanager
def installed(kube):
    folder = cache.entry(f"cluster-api-crds-{VERSION}", _download)
    crds = [json.loads((folder / f"{kind.plural}.json").read_text()) for kind in KINDS]
    try:
        for crd in crds:
            # A release's kustomization adds this label.
            crd["metadata"]["labels"] = {f"{GROUP}/v1beta2": "v1beta2"}
            kube.apply(CRD, crd)
        eventually(
            lambda: all(has_condition(kube.get(CRD, name_of(c)), "Established") for c in crds)
        )
        yield
    finally:
        for crd in crds:
            kube.delete(CRD, name_of(crd))
        eventually(lambda: not any(kube.find(CRD, name_of(crd)) for crd in crds))


def create_templates(kube, namespace):
    marks = {"labels": {"team": "db"}, "annotations": {"note": "kept"}}
    for kind, name, spec in (
        (CLUSTER, "prod", {"paused": False}),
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
        if is_deleting(machine) or ending:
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
