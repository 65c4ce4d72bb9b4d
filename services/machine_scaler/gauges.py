"""Machines as Prometheus gauges, read from the cache. A deployment's series end when it does."""

from collections import defaultdict
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from services.machine_scaler.planning.machine import Machine
from shared.api import kinds
from shared.api.machines import DEPLOYMENT_LABEL, MachinePhase
from shared.api.objects import Key, has_condition, key_of, labels_of
from shared.bus.cache import Cache


class Gauges(Collector):
    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def collect(self) -> Iterator[GaugeMetricFamily]:
        phases = _family("machines", "Machines in each phase.", "phase")
        wanted = _family("machines_wanted", "Machines that the spec asks for.")
        ready = _family("machines_ready", "Machines that are running and healthy.")
        halted = _family("machine_replacement_halted", "1 while too many fail to replace any.")
        for key, replicas, machines in self._deployments() if self._cache.synced else ():
            for phase in MachinePhase:
                phases.add_metric((*key, phase), sum(each.phase is phase for each in machines))
            wanted.add_metric(key, replicas)
            ready.add_metric(key, sum(each.phase is MachinePhase.RUNNING for each in machines))
            halted.add_metric(key, any(has_condition(each.obj, "Frozen") for each in machines))
        yield from (phases, wanted, ready, halted)

    def _deployments(self) -> Iterator[tuple[Key, int, list[Machine]]]:
        machines = defaultdict(list)
        for each in self._cache.list(kinds.MACHINE):
            deployment = labels_of(each).get(DEPLOYMENT_LABEL, "")
            machines[Key(key_of(each).namespace, deployment)].append(Machine(each))
        for each in self._cache.list(kinds.MACHINE_DEPLOYMENT):
            yield key_of(each), each.get("spec", {}).get("replicas", 1), machines[key_of(each)]


def _family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(
        f"ringkeeper_{name}", meaning, labels=("namespace", "deployment", *labels)
    )
