"""Machine resources as a user and an autoscaler see them, in either kind of lab."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from services.lab.client import Kube
from services.machine_scaler.planning.machine import Machine
from services.machine_scaler.planning.nodes import machine_of
from shared.api import kinds, names
from shared.api import machines as api
from shared.api.merging import overlay
from shared.api.objects import condition_of, has_condition, key_of, labels_of, name_of, uid_of
from shared.api.phrases import clock
from tests.support.waiting import PATIENCE_SECONDS, eventually

# No other test's pod may land on a machine that is about to be destroyed.
TAINT = {"key": "test.ringkeeper.dev/machine", "effect": "NoSchedule"}
SCALER = "machine-scaler"


def time_in(seconds=0):
    return clock(datetime.now(UTC) + timedelta(seconds=seconds))


def deployment(replicas, name="workers", class_name="small", settings=None, **spec):
    template = {"class": {"name": class_name}, "nodeTemplate": {"taints": [TAINT]}}
    return {
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"pool": name}},
            "template": {"spec": overlay(template, settings or {})},
            **spec,
        },
    }


def nodes_of(kube, namespace):
    """The lab's Nodes that were made for this namespace's classes."""
    classes = kube.list(kinds.MACHINE_CLASS, namespace)
    inventories = {names.machine_pool(namespace, name_of(each)) for each in classes}
    found = kube.list(kinds.NODE)
    return {name_of(n): n for n in found if labels_of(n).get(api.INVENTORY) in inventories}


@contextmanager
def lab_classes(lab, stack):
    """Classes `small` and `large`. Their nodes leave the lab, whatever the test did."""
    for name in ("small", "large"):
        machine_class = {"metadata": {"name": name}, "spec": {"provider": "lab"}}
        lab.kube.create(kinds.MACHINE_CLASS, machine_class, stack.namespace)
    try:
        yield
    finally:
        stack.stop()  # not a kill, which would leave a `lab node add` running
        mine = {names.machine_pool(stack.namespace, name) for name in ("small", "large")}
        made = [name_of(n) for n in lab.nodes() if labels_of(n).get(api.INVENTORY) in mine]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lab.kill_node, made))


def describe(kube, namespace):
    machines = map(Machine, kube.list(kinds.MACHINE, namespace))
    groups = kube.list(kinds.MACHINE_DEPLOYMENT, namespace) + kube.list(
        kinds.MACHINE_SET, namespace
    )
    return "\n".join(
        [
            *(f"{each.phase} on {each.node_name}: {each.doing}" for each in machines),
            *(
                f"{g['kind']} {name_of(g)} {g['spec'].get('replicas')}: {g.get('status')}"
                for g in groups
            ),
        ]
    )


@dataclass
class Fleet:
    kube: Kube
    namespace: str
    name: str = "workers"
    timeout: float = PATIENCE_SECONDS

    def create(self, replicas, **fields):
        manifest = deployment(replicas, self.name, **fields)
        self.kube.create(kinds.MACHINE_DEPLOYMENT, manifest, self.namespace)
        return self

    def get(self):
        return self.kube.get(kinds.MACHINE_DEPLOYMENT, self.name, self.namespace)

    def edit(self, annotations=None, **spec):
        changes = {"metadata": {"annotations": annotations or {}}, "spec": spec}
        self.kube.patch(kinds.MACHINE_DEPLOYMENT, self.name, changes, self.namespace)
        return self

    def edit_template(self, **settings):
        return self.edit(template={"spec": settings})

    def scale(self, replicas):
        """As cluster-autoscaler does it."""
        changes = {"spec": {"replicas": replicas}}
        kind = kinds.MACHINE_DEPLOYMENT
        self.kube.patch(kind, self.name, changes, self.namespace, subresource="scale")
        return self

    def _own(self, kind):
        return self.kube.list(kind, self.namespace, labels={api.DEPLOYMENT_LABEL: self.name})

    def sets(self):
        return self._own(kinds.MACHINE_SET)

    def machines(self):
        return {name_of(each): Machine(each) for each in self._own(kinds.MACHINE)}

    def machine(self, name):
        return Machine(self.kube.get(kinds.MACHINE, name, self.namespace))

    def first(self):
        """The one that a scale-down would remove last, were nothing marked."""
        machines = self.machines().values()
        return min(
            machines,
            key=lambda m: (m.obj["metadata"]["creationTimestamp"], [-ord(c) for c in m.name]),
        )

    def annotate(self, machine, annotations):
        changes = {"metadata": {"annotations": annotations}}
        self.kube.patch(kinds.MACHINE, machine.name, changes, self.namespace)

    def delete(self, machine):
        self.kube.delete(kinds.MACHINE, machine.name, self.namespace)

    def cordon(self, machine):
        self.kube.patch(kinds.NODE, machine.node_name, {"spec": {"unschedulable": True}})

    def nodes(self):
        return nodes_of(self.kube, self.namespace)

    def node_uids(self):
        return {name: uid_of(node) for name, node in self.nodes().items()}

    def condition(self, name="Ready"):
        found = self.get()
        assert found["status"]["observedGeneration"] == found["metadata"]["generation"]
        condition = condition_of(found, name)
        assert condition
        return condition

    def until(self, check):
        __tracebackhide__ = True
        try:
            return eventually(check, timeout=self.timeout, interval=0.2)
        except AssertionError as error:
            error.add_note(describe(self.kube, self.namespace))
            raise

    def waits(self, machine, reason):
        """Wait until the machine gives this reason, and return its words."""

        def waiting():
            found = self.machine(machine.name)
            return found.reason == reason and found

        return self.until(waiting).doing

    def is_usable(self, count, without=()):
        machines, nodes = self.machines(), self.nodes()
        assert self.condition()["status"] == "True"
        assert len(machines) == count
        assert not {each.name for each in without} & machines.keys()
        assert {each.node_name for each in machines.values()} == nodes.keys()
        # A machine may be Running before the write that marks its Node has gone through.
        assert all(machine_of(nodes[m.node_name]) == key_of(m.obj) for m in machines.values())
        assert all(has_condition(node, "Ready") for node in nodes.values())
        assert not any(node["spec"].get("unschedulable") for node in nodes.values())
        return True

    def usable(self, count, without=()):
        """Wait for exactly `count` machines, each with an open Node and no Node besides."""
        self.until(lambda: self.is_usable(count, without))
        return self

    def run_pod(self, machine, name="app", **metadata):
        spec = {
            "nodeName": machine.node_name,
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "app", "image": "app"}],
        }
        pod = {"metadata": {"name": name, "labels": {"app": name}, **metadata}, "spec": spec}
        self.kube.create(kinds.POD, pod, self.namespace)
        self.until(lambda: has_condition(self.kube.get(kinds.POD, name, self.namespace), "Ready"))

    def pod(self, name="app"):
        return self.kube.find(kinds.POD, name, self.namespace)
