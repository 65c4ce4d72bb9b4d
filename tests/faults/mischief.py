"""Random edits and kills for the soak. None waits for the one before it to take effect."""

import random
import time
from collections import Counter
from contextlib import suppress

from shared.api import kinds
from shared.api.objects import name_of
from tests.faults.site import CONTROLLERS, WATCHER, Site
from tests.support.cluster import Cluster, datacenter
from tests.support.simulator import SimulatorError

CLUSTERS = 3
COMPONENTS = ("reaper", "medusa", "prometheus", "grafana")


class Mischief:
    def __init__(self, site: Site, seed: str, *, kills_services: bool) -> None:
        self.site, self._random = site, random.Random(seed)
        self.deeds: Counter[str] = Counter()
        self.deleted: list[str] = []
        self.clusters = [self._create(number) for number in range(CLUSTERS)]
        self._edits = [self.resize] * 3 + [self.reconfigure, self.toggle, self.flush, self.renew]
        self._kills = [self.delete_pod, self.kill_cassandra, self.kill_nats, self.expire_watches]
        self._kills += [self.kill_service] * 4 + [self.wipe_nats] if kills_services else []

    def act(self) -> None:
        deed = self._random.choice(self._random.choice((self._edits, self._kills)))
        deed(self._random.choice(self.clusters))
        self.deeds[deed.__name__] += 1

    def resize(self, cluster: Cluster) -> None:
        second = [datacenter("dc2", 1)] if self._random.random() < 0.25 else []
        cluster.edit(datacenter(size=self._random.randint(3, 5)), *second)

    def reconfigure(self, cluster: Cluster) -> None:
        cluster.edit(config={"cassandraYaml": {"concurrent_reads": self._random.randint(8, 64)}})

    def toggle(self, cluster: Cluster) -> None:
        component = self._random.choice(COMPONENTS)
        enabled = cluster.get()["spec"].get(component, {}).get("enabled")
        cluster.edit(spec={component: {"enabled": not enabled}})

    def flush(self, cluster: Cluster) -> None:
        for task in self.site.history.all(kinds.RING_TASK):
            if task.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                self.site.kube.delete(kinds.RING_TASK, name_of(task), self.site.namespace)
        cluster.start_task("flush")

    def renew(self, cluster: Cluster) -> None:
        """Under a new name, so that whatever is kept by name would pile up. The first stays."""
        if index := self.clusters.index(cluster):
            self.site.kube.delete(kinds.K8SSANDRA, cluster.name, cluster.namespace)
            self.clusters[index] = self._create(CLUSTERS + len(self.deleted))
            self.deleted.append(cluster.name)

    def delete_pod(self, cluster: Cluster) -> None:
        if pods := sorted(cluster.uids()):
            cluster.delete_pod(self._random.choice(pods))

    def kill_cassandra(self, cluster: Cluster) -> None:
        pods = [pod for pod in self.site.simulator.modes() if pod.startswith(f"{cluster.name}-")]
        with suppress(SimulatorError, IndexError):  # none runs just now
            self.site.simulator.crash(self._random.choice(sorted(pods)))

    def kill_nats(self, _: Cluster, wipe: bool = False) -> None:
        self.site.stack.stop_nats(wipe=wipe)
        time.sleep(self._random.random())
        self.site.stack.start_nats()

    def wipe_nats(self, cluster: Cluster) -> None:
        self.kill_nats(cluster, wipe=True)

    def expire_watches(self, _: Cluster) -> None:
        self.site.proxy.expire_watches()

    def kill_service(self, _: Cluster) -> None:
        role = self._random.choice((WATCHER, CONTROLLERS, CONTROLLERS))
        self.site.kill(role)
        self.site.start(role)

    def _create(self, number: int) -> Cluster:
        cluster = Cluster(self.site.kube, self.site.namespace, f"ring{number}", timeout=300)
        return cluster.create(spec={"deletionPolicy": "Delete"})
