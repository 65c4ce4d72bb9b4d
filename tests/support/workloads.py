"""A component's children in memory, for planners that are tested without a cluster."""

import copy
import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from shared.api import kinds
from shared.api.objects import name_of
from shared.api.steps import Create, Delete, KubeStep, Patch, PatchOwner
from shared.kube.ownership import stamped
from shared.workloads.view import View
from tests.support.cluster import manifest

NOW = datetime(2026, 3, 20, 12, tzinfo=UTC)

_serials = itertools.count(1)


def merged(base, patch):
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


@dataclass
class Shelf:
    component: str
    defaults: dict = field(default_factory=dict)
    now: datetime = NOW
    health: dict = field(default_factory=dict)

    def __post_init__(self):
        self.objects = defaultdict(dict)
        self.owner = merged(
            manifest(spec={self.component: {"enabled": True}}),
            {"metadata": {"uid": "owner", "namespace": "ns", "generation": 1}},
        )

    def edit(self, **spec):
        self.owner = merged(self.owner, {"spec": spec})

    def change(self, kind, name, patch):
        self.objects[kind][name] = merged(self.objects[kind].get(name), patch)

    def view(self):
        objects = {kind: dict(each) for kind, each in self.objects.items()}
        entropy = str(next(_serials))
        return View(
            self.owner, self.component, self.now, objects, self.defaults, self.health, entropy
        )

    def apply(self, plan):
        """Carry out the plan's Kubernetes steps, and return them."""
        steps = [each for each in plan.steps if isinstance(each, KubeStep)]
        for step in steps:
            match step:
                case Create(kind, obj, hold):
                    body = stamped(obj, obj, hold, kinds.K8SSANDRA, self.owner)
                    born = {"metadata": {"uid": str(next(_serials)), "generation": 1}}
                    self.change(kind, name_of(obj), merged(body, born))
                case Patch(kind, current, changes, hold):
                    body = stamped(changes, current, hold, kinds.K8SSANDRA, self.owner)
                    if kind == kinds.DEPLOYMENT:
                        generation = current["metadata"].get("generation", 1) + 1
                        body = merged(body, {"metadata": {"generation": generation}})
                    self.change(kind, name_of(current), body)
                case Delete(kind, current):
                    del self.objects[kind][name_of(current)]
                case PatchOwner(changes):
                    self.owner = merged(self.owner, changes)
        return steps

    def run_pod(self, deployment, status=None):
        template = self.objects[kinds.DEPLOYMENT][deployment]["spec"]["template"]
        running = {"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
        pod = merged(template, {"metadata": {"name": "pod"}, "status": status or running})
        self.objects[kinds.POD]["pod"] = pod
        self.health = {} if status else {"pod": None}
