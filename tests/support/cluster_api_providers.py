"""Stand-ins for an infrastructure and a bootstrap provider, under Cluster API's real controllers.

As the contract asks, they touch only what a Machine has claimed, and only their own kinds.
"""

from contextlib import contextmanager, suppress

from services.lab.client import ApiError
from services.machine_scaler.providers.cluster_api import GROUP, MACHINE
from shared.api import kinds
from shared.api import machines as api
from shared.api.objects import is_deleting, key_of, labels_of, name_of
from tests.support.machines_cluster_api import DEV_MACHINE, INFRASTRUCTURE, KUBEADM
from tests.support.waiting import repeating

CONTROL_PLANE = f"{GROUP}/control-plane"
_UNINITIALIZED = f"node.{GROUP}/uninitialized"  # kubeadm's provider sets it, and the core lifts it


@contextmanager
def providers(lab, namespace):
    def serve():
        for kind, reconcile in ((KUBEADM, _bootstrap), (DEV_MACHINE, _provision)):
            for each in lab.kube.list(kind, namespace):
                with suppress(ApiError):  # such as a deletion in between; it is tried again
                    reconcile(lab, each)

    try:
        with repeating(serve):
            yield
    finally:
        for each in lab.kube.list(DEV_MACHINE, namespace):
            lab.kill_node(name_of(each))


def _bootstrap(lab, config):
    if "dataSecretName" not in config.get("status", {}) and _machine_of(lab, config):
        status = {"dataSecretName": name_of(config), "initialization": {"dataSecretCreated": True}}
        _patch(lab, KUBEADM, config, status=status)


def _provision(lab, instance):
    name = name_of(instance)
    if is_deleting(instance):
        lab.kill_node(name)
        _patch(lab, DEV_MACHINE, instance, metadata={"finalizers": None})
        return
    machine = "initialization" not in instance.get("status", {}) and _machine_of(lab, instance)
    if not machine or "dataSecretName" not in machine["spec"]["bootstrap"]:
        return
    _patch(lab, DEV_MACHINE, instance, metadata={"finalizers": [f"{INFRASTRUCTURE}/vm"]})
    is_worker = CONTROL_PLANE not in labels_of(machine)
    taint = _UNINITIALIZED if is_worker else "node-role.kubernetes.io/control-plane"
    zone = machine["spec"].get("failureDomain")
    lab.add_node(name, {api.ZONE: zone} if zone else {}, [f"{taint}:NoSchedule"])
    identity = {"providerID": f"in-memory:///{name}"}
    lab.kube.patch(kinds.NODE, name, {"spec": identity})
    _patch(lab, DEV_MACHINE, instance, spec=identity)
    _patch(lab, DEV_MACHINE, instance, status={"initialization": {"provisioned": True}})


def _machine_of(lab, obj):
    owners = obj["metadata"].get("ownerReferences", ())
    name = next((each["name"] for each in owners if each["kind"] == MACHINE.name), None)
    return name and lab.kube.find(MACHINE, name, key_of(obj).namespace)


def _patch(lab, kind, obj, **changes):
    subresource = "status" if "status" in changes else ""
    lab.kube.patch(kind, name_of(obj), changes, key_of(obj).namespace, subresource=subresource)
