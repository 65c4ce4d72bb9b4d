"""One namespace with its own NATS, proxies and Ringkeeper, kept running as a kubelet would."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from services.lab.client import is_ready
from services.lab.lab import Lab
from shared.api import kinds, names
from shared.api.objects import name_of
from shared.runtime.watchdog import DEPOSED
from tests.faults.gate import ApiSide, Gate, Switchboard
from tests.faults.relay import Relay
from tests.faults.witness import Witness
from tests.faults.zygote import Forked, Zygote
from tests.support.cluster import Cluster
from tests.support.labs import fresh_namespace
from tests.support.proxy import ApiProxy
from tests.support.simulator import Simulator
from tests.support.stack import Stack

WATCHER, SECOND_WATCHER, CONTROLLERS = "watcher", "second-watcher", "controllers"
MACHINE_CLASS = "small"
LEASE_SECONDS = 5
BRISK = {"RINGKEEPER_TRUNCATE_SECONDS": "10"}  # a simulated TRUNCATE takes no time
ELECTIONS = {"RINGKEEPER_LEADER_ELECTION": "true", "RINGKEEPER_LEASE_SECONDS": str(LEASE_SECONDS)}


@dataclass(frozen=True)
class Ground:
    """What all sites share."""

    lab: Lab
    witness: Witness
    zygote: Zygote
    directory: Path


@dataclass(frozen=True)
class Instance:
    process: Forked
    port: int


class Site:
    def __init__(self, ground: Ground, namespace: str, directory: Path) -> None:
        self.ground, self.namespace, self.directory = ground, namespace, directory
        self.kube = ground.lab.kube
        self.history = ground.witness.histories[namespace]
        self.simulator = Simulator(ground.lab.url("simulator"), namespace)
        self.cluster = Cluster(self.kube, namespace)
        self.stack = Stack(ground.lab, namespace, directory)
        self.relay = Relay(self.stack.nats.port)
        self.proxy = ApiProxy(ground.lab, directory)
        self.gate = Gate()
        self.moment = ""  # that a workload is to go back to
        self.proxy.gate = ApiSide(self.gate)
        self.instances: dict[str, Instance] = {}
        self.breaches: list[str] = []  # of invariants, as the site and its faults notice them
        self.edits: list[int] = []  # etcd's version just after each thing that the user did
        self.has_closed = threading.Event()
        self._lock = threading.RLock()

    def open(self, exits: ExitStack, controllers: Sequence[str], env: Mapping[str, str]) -> None:
        witness = self.ground.witness
        witness.inventories[names.machine_pool(self.namespace, MACHINE_CLASS)] = self.namespace
        exits.callback(self._remove_nodes)
        exits.callback(self.simulator.stop_foreign)
        exits.enter_context(self.stack)
        exits.enter_context(self.proxy)
        self._switchboard = exits.enter_context(Switchboard(self.gate, self.directory))
        self.simulator.tap(self._switchboard.server_port)
        exits.callback(self.simulator.tap, None)
        relayed = f"{self.stack.nats_url.rpartition(':')[0]}:{witness.call(self.relay.open())}"
        exits.callback(lambda: witness.call(self.relay.close()))
        common = self.stack.environment() | self.proxy.environment() | BRISK | dict(env)
        common["RINGKEEPER_NAMESPACE"] = self.namespace
        self._programs = {
            WATCHER: (["watcher"], common | {"RINGKEEPER_LEADER_ELECTION": "false"}),
            CONTROLLERS: (controllers, common | {"RINGKEEPER_NATS_URL": relayed}),
        }
        self._spares = exits.enter_context(ExitStack())
        exits.callback(self.close)
        self.edits.append(self.proxy.now())
        self.start(WATCHER, CONTROLLERS)

    def start(self, *roles: str) -> None:
        with self._lock:
            for role in (role for role in roles if role in self._programs):
                services, env = self._programs[role]
                port = self.stack.ports.reserve()
                process = self.ground.zygote.run(
                    services,
                    env | {"RINGKEEPER_HTTP_PORT": str(port)},
                    self.directory / f"{role}.log",
                    self._switchboard.shim,
                )
                self.instances[role] = Instance(process, port)

    def kill(self, *roles: str) -> None:
        with self._lock:
            for role in roles:
                if instance := self.instances.pop(role, None):
                    instance.process.kill()

    def close(self) -> None:
        self.has_closed.set()
        with self._lock:
            self._programs = {}
            self.kill(*self.instances)

    def add_watcher(self) -> ApiProxy:
        """Start a second one, and return the proxy that is its alone."""
        proxy = self._spares.enter_context(ApiProxy(self.ground.lab, self.directory))
        services, env = self._programs[WATCHER]
        self._programs[SECOND_WATCHER] = services, env | proxy.environment()
        self.start(SECOND_WATCHER)
        return proxy

    def remove_watcher(self) -> None:
        self.kill(SECOND_WATCHER)
        self._spares.close()

    def revive(self) -> None:
        with self._lock:
            for role, instance in self.instances.copy().items():
                if (code := instance.process.poll()) is not None:
                    if code != DEPOSED:  # which a busy machine can cause
                        self.breaches.append(f"the {role} exited with code {code}")
                    self.start(role)

    def is_ready(self) -> bool:
        return all(is_ready(each.port) for each in self.instances.copy().values())

    def _remove_nodes(self) -> None:
        for node in self.history.all(kinds.NODE):
            self.ground.lab.kill_node(name_of(node))


@contextmanager
def new_site(
    ground: Ground, controllers: Sequence[str], env: Mapping[str, str] | None = None
) -> Iterator[Site]:
    with ExitStack() as exits:
        namespace = exits.enter_context(fresh_namespace(ground.lab.kube))
        exits.callback(ground.witness.histories.pop, namespace)
        (directory := ground.directory / namespace).mkdir(parents=True)
        site = Site(ground, namespace, directory)
        site.open(exits, controllers, env or {})
        yield site
